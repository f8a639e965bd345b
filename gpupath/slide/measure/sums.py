"""The tables from which features are made. Each is a function of a block's pixels, with a row an object."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from gpupath.device import Array, Device
from gpupath.kernels.objects import LEVELS, RADIUS
from gpupath.slide.measure.pixels import NUCLEAR, ObjectPixels
from gpupath.slide.measure.statistics import Histograms

Table = Callable[[ObjectPixels], Array]

FINE = 2**20
"""Fractions are summed as whole multiples of its inverse, which is exact in whatever order a library adds."""


def gather(tables: Sequence[Table], pixels: ObjectPixels) -> list[np.ndarray]:
    """These tables on the host. They come back together, so that a GPU is not waited for after each."""
    return pixels.device.download_each([table(pixels) for table in tables])


def corners(pixels: ObjectPixels) -> Array:
    return pixels.shape[0]


def shape(pixels: ObjectPixels) -> Array:
    return pixels.shape[1]


def grey(pixels: ObjectPixels) -> Array:
    return pixels.histogram(pixels.levels, pixels.body)


def colour(pixels: ObjectPixels) -> Array:
    return pixels.histogram(pixels.colour, pixels.body, shift=3)


def cytoplasm(pixels: ObjectPixels) -> Array:
    return pixels.cytoplasm_counts


def rim(pixels: ObjectPixels) -> Array:
    return pixels.histogram(pixels.coarse, pixels.body ^ pixels.core, shift=1)


def layer(cytoplasm_counts: np.ndarray) -> np.ndarray:
    """The density of one layer of each object's cytoplasm: its lower tercile, in hundredths."""
    return np.maximum(Histograms(cytoplasm_counts).quantile(1 / 3), 1)


def doubled(pixels: ObjectPixels) -> Array:
    """What is over one and a half layers thick, nuclei apart. Waits for the device, to learn each object's layer."""
    image = pixels.coarse * (pixels.spots <= NUCLEAR)
    with np.errstate(divide="ignore", invalid="ignore"):
        lows = np.nan_to_num(1.5 * layer(pixels.device.download(pixels.cytoplasm_counts)), nan=255).round()
    return pixels.blobs(image, lows, 4)


def specks(pixels: ObjectPixels) -> Array:
    return pixels.blobs((pixels.density - pixels.coarse) * pixels.cytoplasm, 10, 10)


def spots(pixels: ObjectPixels) -> Array:
    return pixels.blobs(pixels.spots, 20, 15)


def wide_spots(pixels: ObjectPixels) -> Array:
    return pixels.blobs(pixels.wide_spots, 15, 20)


def dense_spots(pixels: ObjectPixels) -> Array:
    return pixels.blobs(pixels.spots, NUCLEAR, 20)


def surroundings(pixels: ObjectPixels) -> Array:
    return pixels.around([3, 6, 12, 24])


def _texture(distance: int, pixels: ObjectPixels) -> Array:
    """(object, 9): the sums of a symmetric co-occurrence table under `_pair_weights`, itself, and its logarithm."""
    xp, counts = pixels.device.xp, pixels.cooccurrences(distance)
    counts = (counts + counts.transpose(0, 2, 1)).reshape(len(counts), -1).astype(np.float64)
    logarithms = xp.rint(xp.log2(xp.maximum(counts, 1)) * FINE)
    others = [(counts * counts).sum(axis=1), (counts * logarithms).sum(axis=1)]
    return xp.column_stack([counts @ _pair_weights(pixels.device), *others])


near_texture, far_texture = partial(_texture, 1), partial(_texture, RADIUS)


@cache
def _pair_weights(on: Device) -> Array:
    i, j = np.indices((LEVELS, LEVELS)).reshape(2, -1)
    weights = [np.ones_like(i), (i - j) ** 2, abs(i - j), FINE // (1 + (i - j) ** 2), i, i * i, i * j]
    return on.upload(np.column_stack(weights), np.float64)


def _gabor(wavelength_um: float, pixels: ObjectPixels) -> Array:
    """The core's responses to waves in four directions."""
    places = _places(pixels.pixel_um)
    along = (places * np.exp(-0.25j * np.pi * np.arange(4))[:, None, None]).real
    bank = _bank(np.exp(2j * np.pi * along / wavelength_um), np.exp(-0.5 * np.abs(places / 1.7) ** 2))
    return pixels.responses(bank, pixels.core)


fine_gabor, coarse_gabor = partial(_gabor, 4), partial(_gabor, 8)


def roughness(pixels: ObjectPixels) -> Array:
    """The cytoplasm's responses to a slope, and to a ridge."""
    places = _places(pixels.pixel_um)
    bank = _bank(np.array([places, places**2]), np.exp(-0.5 * np.abs(places / 1.3) ** 2))
    return pixels.responses(bank, pixels.cytoplasm)


def _bank(filters: np.ndarray, envelope: np.ndarray) -> np.ndarray:
    """Complex filters (pair, 7, 7) as int16 pairs that sum to zero, with positive weights that add up to about 100."""
    filters = envelope * (filters - np.sum(filters * envelope, axis=(1, 2), keepdims=True) / envelope.sum())
    pairs = np.stack([filters.real, filters.imag], axis=1)
    pairs = np.round(pairs * 200 / np.abs(pairs).sum(axis=(2, 3)).max(axis=1)[:, None, None, None])
    pairs[..., RADIUS, RADIUS] -= pairs.sum(axis=(2, 3))
    return pairs.astype(np.int16)


def _places(pixel_um: float) -> np.ndarray:
    """x + iy of a filter's taps, in micrometres; or in units of the nearest size that seven pixels can resolve."""
    y, x = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1]
    return (x + 1j * y) * np.clip(pixel_um, 0.7, 1.4)
