"""The 100 features of an object. docs/methods/slide.md defines each.

A family is the features that come from the same sums. Only the families of the wanted features are computed.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np

from gpupath.device import Array, Device
from gpupath.errors import Error, suggestion
from gpupath.kernels.objects import DIRECTIONS, LEVELS, RADIUS
from gpupath.slide.measure import nuclei
from gpupath.slide.measure.pixels import ANGLES, DENSITY, DIRECTION_UNIT, NUCLEAR, UNIT, ObjectPixels
from gpupath.slide.measure.statistics import Histograms, Moments

Family = Callable[[ObjectPixels], Iterable[np.ndarray]]

FAMILIES: dict[Family, list[str]] = {}

PAPER_FEATURES = ["eccentricity", "solidity", "variance", "kurtosis", "entropy", "energy", "gabor_variance"]
"""The seven that the paper's search chose."""

REVISION = 2
"""Of the features' definitions. A model keeps the revision that it was trained with."""

_FINE = 2**20
"""Fractions are summed as whole multiples of its inverse, which is exact in whatever order a library adds."""


def compute(pixels: ObjectPixels, names: Sequence[str]) -> np.ndarray:
    """(object, feature), NaN where a feature is undefined."""
    columns: dict[str, np.ndarray] = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        for family, members in FAMILIES.items():
            if set(members) & set(names):
                columns.update(zip(members, family(pixels), strict=True))
    table = np.column_stack([columns[name] for name in names]).astype(float)
    return np.where(np.isfinite(table), table, np.nan)


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if name not in FEATURES:
            raise Error(f"There is no feature {name!r}. {suggestion(name, FEATURES)}")


def _family(names: str) -> Callable[[Family], Family]:
    """Name the columns that a family yields, in order."""

    def register(family: Family) -> Family:
        FAMILIES[family] = names.split()
        return family

    return register


@_family(
    """area_um2 equivalent_diameter_um major_axis_um minor_axis_um eccentricity ellipse_fill perimeter_um circularity
    convex_area_um2 solidity convexity notch_depth_um notch_mean_um notch_spread_um"""
)
def _outline(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    (corners, sums), um, runs = pixels.shape, pixels.pixel_um, pixels.masks.sizes
    body = Moments(sums)
    area = body.mass
    yield area * um**2
    yield 2 * np.sqrt(area / np.pi) * um
    yield 4 * np.sqrt(body.major) * um
    yield 4 * np.sqrt(body.minor) * um
    yield np.sqrt(1 - body.minor / body.major)
    yield area / (4 * np.pi * np.sqrt(body.major * body.minor))
    # Crofton's formula, from how often lines in four directions enter the object.
    perimeter = np.pi / 4 * (runs + area - sums[:, 7] + (2 * area - sums[:, 6] - sums[:, 8]) / np.sqrt(2))
    yield perimeter * um
    yield 4 * np.pi * area / perimeter**2
    # Pick's theorem counts the pixels whose centres lie in the hull.
    y, x = np.moveaxis(corners.astype(np.int64), 1, 0)
    dy, dx = np.roll(y, -1, axis=1) - y, np.roll(x, -1, axis=1) - x
    convex = np.maximum((np.abs((y * dx - x * dy).sum(axis=1)) + np.gcd(dy, dx).sum(axis=1)) / 2 + 1, area)
    yield convex * um**2
    yield area / convex
    yield (np.hypot(dy, dx).sum(axis=1) + np.pi) / perimeter
    mean, square = sums[:, 9:11].T / (2 * runs)
    yield from np.array([sums[:, 11], mean, np.sqrt((square - mean**2).clip(0))]) * (um / DIRECTION_UNIT)


@_family(
    """max_feret_um min_feret_um feret_ratio rectangularity radius_ratio triangularity squareness pentagonality
    straight_edge sharpest_corner"""
)
def _hull(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    corners, body = pixels.shape.corners, Moments(pixels.shape.sums)
    y, x = np.moveaxis(corners - body.centre[..., None], 1, 0)
    support = y * np.sin(ANGLES) + x * np.cos(ANGLES) + 0.5
    widths = support[:, : DIRECTIONS // 2] + support[:, DIRECTIONS // 2 :]
    yield widths.max(axis=1) * pixels.pixel_um
    yield widths.min(axis=1) * pixels.pixel_um
    yield widths.min(axis=1) / widths.max(axis=1)
    yield body.mass / (widths[:, : DIRECTIONS // 4] * widths[:, DIRECTIONS // 4 :]).min(axis=1)
    yield support.min(axis=1) / support.max(axis=1)
    for order in (3, 4, 5):
        yield 2 * np.abs((support * np.exp(1j * order * ANGLES)).sum(axis=1)) / support.sum(axis=1)
    for turn, extreme in ((2, np.max), (DIRECTIONS // 4, np.min)):
        chords = np.hypot(np.roll(y, turn, axis=1) - y, np.roll(x, turn, axis=1) - x)
        yield extreme(chords, axis=1) / widths.mean(axis=1)


@_family(
    """mean variance skewness kurtosis histogram_entropy uniformity grey_p05 grey_p25 median grey_p75 grey_p95
    total_density_um2"""
)
def _histogram(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    grey = Histograms(pixels.grey_counts)
    yield from (grey.mean, grey.variance, grey.skewness, grey.kurtosis, grey.entropy, grey.expect(grey.shares))
    yield from (grey.quantile(share) for share in (0.05, 0.25, 0.5, 0.75, 0.95))
    yield grey.expect(DENSITY / UNIT) * pixels.masks.areas * pixels.pixel_um**2


@_family("red_share green_share blue_share red_variation green_variation blue_variation saturation")
def _colour(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    counts = pixels.histograms(pixels.colour, pixels.body, shift=3)
    channels = Histograms(np.broadcast_to(counts, (len(counts), 3, counts.shape[2])), step=8)
    yield from channels.mean.T / channels.mean.sum(axis=1)
    yield from (np.sqrt(channels.variance) / channels.mean).T
    yield 1 - channels.mean.min(axis=1) / channels.mean.max(axis=1)


@cache
def _pair_weights(on: Device) -> Array:
    i, j = np.indices((LEVELS, LEVELS)).reshape(2, -1)
    weights = [np.ones_like(i), (i - j) ** 2, abs(i - j), _FINE // (1 + (i - j) ** 2), i, i * i, i * j]
    return on.upload(np.column_stack(weights), np.float64)


def _cooccurrence(pixels: ObjectPixels, distance: int) -> Iterable[np.ndarray]:
    on = pixels.device
    counts = pixels.cooccurrences(distance)
    counts = (counts + counts.transpose(0, 2, 1)).reshape(len(counts), -1).astype(np.float64)
    logarithms = on.xp.rint(on.xp.log2(on.xp.maximum(counts, 1)) * _FINE)
    others = [(counts * counts).sum(axis=1), (counts * logarithms).sum(axis=1)]
    sums = on.download(on.xp.column_stack([counts @ _pair_weights(on), *others]))
    total = sums[:, 0]
    contrast, dissimilarity, homogeneity, mean, square, product, energy, information = sums[:, 1:].T / total
    yield from (contrast, dissimilarity, homogeneity / _FINE, (product - mean**2) / (square - mean**2))
    yield from (np.sqrt(energy / total), np.log2(total) - information / _FINE)


@_family("contrast dissimilarity homogeneity correlation energy entropy")
def _near_texture(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    return _cooccurrence(pixels, 1)


@_family("far_contrast far_dissimilarity far_homogeneity far_correlation far_energy far_entropy")
def _far_texture(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    return _cooccurrence(pixels, RADIUS)


def _bank(filters: np.ndarray, envelope: np.ndarray) -> np.ndarray:
    """Complex filters (pair, 7, 7) as int16 pairs that sum to zero, with positive weights that add up to about 100."""
    filters = envelope * (filters - np.sum(filters * envelope, axis=(1, 2), keepdims=True) / envelope.sum())
    pairs = np.stack([filters.real, filters.imag], axis=1)
    pairs = np.round(pairs * 200 / np.abs(pairs).sum(axis=(2, 3)).max(axis=1)[:, None, None, None])
    pairs[..., RADIUS, RADIUS] -= pairs.sum(axis=(2, 3))
    return pairs.astype(np.int16)


def _places(pixels: ObjectPixels) -> np.ndarray:
    """x + iy of a filter's taps, in micrometres; or in units of the nearest size that seven pixels can resolve."""
    y, x = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1]
    return (x + 1j * y) * np.clip(pixels.pixel_um, 0.7, 1.4)


def _responses(pixels: ObjectPixels, bank: np.ndarray, zone: Array) -> np.ndarray:
    """The mean, the mean square and the largest response (3, object, pair), in optical density."""
    count, total, squares, largest = np.moveaxis(pixels.responses(bank, zone), 2, 0)
    return np.array([total / count, squares / count / (100 * UNIT), largest * count / count]) / (100 * UNIT)


def _gabor(pixels: ObjectPixels, wavelength_um: float) -> Iterable[np.ndarray]:
    places = _places(pixels)
    along = (places * np.exp(-0.25j * np.pi * np.arange(4))[:, None, None]).real
    bank = _bank(np.exp(2j * np.pi * along / wavelength_um), np.exp(-0.5 * np.abs(places / 1.7) ** 2))
    mean, square, largest = _responses(pixels, bank, pixels.core)
    yield from (mean.mean(axis=1), square.mean(axis=1) - mean.mean(axis=1) ** 2, largest.max(axis=1))
    yield np.hypot(square[:, 0] - square[:, 2], square[:, 1] - square[:, 3]) / square.sum(axis=1)


@_family("gabor_mean gabor_variance gabor_peak gabor_anisotropy")
def _fine_gabor(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    return _gabor(pixels, 4)


@_family("coarse_gabor_mean coarse_gabor_variance coarse_gabor_peak coarse_gabor_anisotropy")
def _coarse_gabor(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    return _gabor(pixels, 8)


@_family("gradient_mean gradient_spread gradient_peak ridge_mean ridge_spread ridge_peak")
def _roughness(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    places = _places(pixels)
    bank = _bank(np.array([places, places**2]), np.exp(-0.5 * np.abs(places / 1.3) ** 2))
    mean, square, largest = _responses(pixels, bank, pixels.cytoplasm)
    sheet = pixels.sheet / UNIT
    for pair in range(2):
        spread = np.sqrt((square[:, pair] - mean[:, pair] ** 2).clip(0))
        yield from (mean[:, pair] / sheet, spread / mean[:, pair], largest[:, pair] / sheet)


@_family("speck_count speck_area_um2")
def _specks(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    sums = pixels.blobs((pixels.density - pixels.coarse) * pixels.cytoplasm, 10, 10)
    yield from (sums[:, 6], sums[:, 0] * pixels.pixel_um**2)


@_family(
    """cytoplasm_density cytoplasm_share cytoplasm_variation cytoplasm_skewness bimodality layering thickest
    rim_ratio rim_peak rim_variation"""
)
def _layers(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    cytoplasm, sheet = Histograms(pixels.cytoplasm_counts), pixels.sheet
    yield from (sheet / UNIT, pixels.cytoplasm_counts.sum(axis=1) / pixels.masks.areas)
    yield from (np.sqrt(cytoplasm.variance) / sheet, cytoplasm.skewness, cytoplasm.bimodality)
    yield from (cytoplasm.quantile(0.9) / sheet, cytoplasm.quantile(0.99) / sheet)
    rim = Histograms(pixels.histograms(pixels.coarse, pixels.body ^ pixels.core, shift=1)[:, 0], step=2)
    yield from (rim.quantile(0.5) / sheet, rim.quantile(0.97) / sheet, np.sqrt(rim.variance) / rim.mean)


@_family("doubled_share doubled_offset")
def _doubling(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    body = Moments(pixels.shape.sums)
    lows = np.nan_to_num(1.5 * pixels.sheet, nan=255).round()
    doubled = Moments(pixels.blobs(pixels.coarse * (pixels.spots <= NUCLEAR), lows, 4))
    yield doubled.mass / body.mass
    yield np.nan_to_num(doubled.distance(body)) * doubled.mass / body.mass**1.5


def _blobs(pixels: ObjectPixels, sums: np.ndarray) -> Iterable[np.ndarray]:
    blobs, body = Moments(sums), Moments(pixels.shape.sums)
    yield from (sums[:, 6], blobs.mass * pixels.pixel_um**2)
    yield np.nan_to_num(np.sqrt(2 * np.pi * (blobs.major + blobs.minor) / blobs.mass))
    yield np.nan_to_num(blobs.distance(body) / np.sqrt(body.mass / np.pi))


@_family("nucleus_count nucleus_area_um2 nucleus_scatter nucleus_offset")
def _nuclei(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    return _blobs(pixels, nuclei.sums(pixels))


@_family("spot_count spot_area_um2 spot_scatter spot_offset")
def _spots(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    return _blobs(pixels, pixels.blobs(pixels.spots, 20, 15))


@_family("wide_spot_count wide_spot_area_um2 wide_spot_scatter wide_spot_offset")
def _wide_spots(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    return _blobs(pixels, pixels.blobs(pixels.wide_spots, 15, 20))


@_family("crowding_3um crowding_6um crowding_12um crowding_24um surround_density")
def _isolation(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    density = pixels.around([3, 6, 12, 24])
    yield from (density > 8).mean(axis=2).T
    yield density.mean(axis=(1, 2)) / UNIT


FEATURES = [name for names in FAMILIES.values() for name in names]


@_family("dense_spot_count dense_spot_area_um2 dense_spot_scatter dense_spot_offset")
def _dense_spots(pixels: ObjectPixels) -> Iterable[np.ndarray]:
    return _blobs(pixels, pixels.blobs(pixels.spots, NUCLEAR, 20))


FIRST_REVISION = dict(zip(FAMILIES[_nuclei], FAMILIES[_dense_spots], strict=True))
"""What a model of revision 1 means by these names. It is measured as it was then, and so gives the same answers."""
