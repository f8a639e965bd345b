"""The arithmetic of registration: strips of many tiles are band-passed and correlated at once, on the tiles' device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpupath import device
from gpupath.device import Array
from gpupath.kernels import strips as kernels

PEAK_RADIUS_PX = 5

_SIGMA_OVER_MEDIAN = 1.4826
_LEAST_NOISE = 1e-3
_LEVELLED_FROM = 4
"""In standard deviations of the noise. Stronger edges are levelled off, lest one nucleus outvote everything else."""


class Strips:
    """A box of each of several tiles, without its noise and its shading, as a share of its brightness.

    Args:
        tiles: Each (y, x, channel), on one device.
        boxes: (n, 2, 2): the first corner of each box, and the corner just past its last pixel.
        shape: To which `detail` is padded. By default, that of the largest box.
    """

    def __init__(self, tiles: Sequence[Array], boxes: np.ndarray, shape: Sequence[int] | None = None) -> None:
        on, sizes = device.of(tiles[0]), boxes[:, 1] - boxes[:, 0]
        self.largest: list[int] = sizes.max(axis=0).tolist()
        greys = on.xp.zeros((len(tiles), *self.largest), np.float32)
        for tile, box, grey in zip(tiles, np.hstack([boxes[:, 0], sizes]).tolist(), greys, strict=True):
            on.launch(kernels.cut_grey, tile, *box, grey)
        self.sizes = on.upload(sizes, np.int32)
        brightness = abs(greys.sum(axis=(1, 2))) / on.upload(sizes.prod(axis=1), np.float32)
        self.detail = on.xp.zeros((len(tiles), *(shape or self.largest)), np.float32)
        """(n, y, x), with zeros beyond each box."""
        on.launch(kernels.band_pass, greys, self.sizes, 1 / on.xp.maximum(brightness, 1e-30), self.detail)

    def noise(self) -> Array:
        """The standard deviation of each strip's detail where it shows nothing."""
        return _noise(self.detail, self.sizes)


class Peaks(NamedTuple):
    """The best of the shifts of each pair of strips."""

    places: np.ndarray
    """(n, 2): its index among the shifts, to a fraction of a pixel. NaN on their border, where it is no peak."""
    leads: np.ndarray
    """Its score over that of the next peak."""
    heights: np.ndarray
    """Its score in standard deviations of all scores."""


def shift_scores(tiles: Sequence[Sequence[Array]], boxes: np.ndarray, lowest: np.ndarray, counts: np.ndarray) -> Array:
    """(pair, y, x): how well the second strip of each pair fits with its first pixel at each place on the first strip.

    The score is the normalised correlation over just the pixels that the strips then share, times the root of their
    number. Transforms are padded, so it is the score in real space at every shift.

    Args:
        tiles: The first tile of each pair, and the second of each.
        boxes: (2, pair, 2, 2): their strips.
        lowest: (pair, 2): the first shift.
        counts: (pair, 2): the number of shifts. Beyond them, scores are zero.
    """
    on, (size, other_size) = device.of(tiles[0][0]), boxes[:, :, 1] - boxes[:, :, 0]
    needed = np.max([size, other_size, size - lowest, other_size + lowest + counts - 1], axis=(0, 1))
    both = [Strips(*side, [_fast_length(each) for each in needed]) for side in zip(tiles, boxes, strict=True)]
    squares = [on.xp.empty((len(size), each.largest[0] + 1, each.largest[1]), np.int32) for each in both]
    for each, own in zip(both, squares, strict=True):
        on.launch(kernels.compress, each.detail, each.sizes, _LEVELLED_FROM * each.noise(), own)
    products = on.ops.circular_correlation(both[0].detail, both[1].detail)
    # A spare row keeps the pairs apart when `find_peaks` filters them as one image.
    rows, columns = counts.max(axis=0).tolist()
    scores = on.xp.zeros((len(size), rows + 1, columns), np.float32)
    layouts = on.upload(np.stack([size, other_size, lowest, counts], axis=1), np.int32)
    on.launch(kernels.score_shifts, products, *squares, layouts, scores)
    return scores


def find_peaks(scores: Array, counts: np.ndarray) -> Peaks:
    """The peaks of `shift_scores`. Waits for the device."""
    on, (pairs, height, width) = device.of(scores), scores.shape
    xp, flat = on.xp, scores.reshape(pairs, -1)
    best = flat.argmax(axis=1)[:, None]
    near_y = abs(xp.arange(height) - best // width) <= PEAK_RADIUS_PX
    near_x = abs(xp.arange(width) - best % width) <= PEAK_RADIUS_PX
    highest = on.ops.maximum_filter(scores.reshape(-1, width), 3, mode="nearest").reshape(scores.shape)
    rival = (scores * ((scores == highest) & ~(near_y[:, :, None] & near_x[:, None]))).max(axis=(1, 2))
    around = xp.take_along_axis(flat, (best + on.upload([0, -width, -1, width, 1])) % (height * width), axis=1)
    found = on.download(xp.column_stack([best, rival, _noise(scores, on.upload(counts, np.int32)), around]))
    index, top = np.column_stack(np.divmod(found[:, 0], width)), found[:, 3:4]
    before, after = found[:, 4:6], found[:, 6:8]
    vertex = 0.5 * (before - after) / np.minimum(before - 2 * top + after, -1e-12)  # of a parabola through the three
    inside = ((index > 0) & (index < counts - 1)).all(axis=1, keepdims=True)
    return Peaks(np.where(inside, index + vertex, np.nan), top[:, 0] / found[:, 1].clip(1e-6), top[:, 0] / found[:, 2])


def _noise(strips: Array, sizes: Array) -> Array:
    on = device.of(strips)
    medians = on.xp.empty(len(strips), np.float32)
    on.launch(kernels.median_magnitudes, strips, sizes, medians)
    return on.xp.maximum(_SIGMA_OVER_MEDIAN * medians, _LEAST_NOISE)


def _fast_length(least: int) -> int:
    """A length whose transform is quick: one with only small prime factors, and mostly twos."""
    import cv2

    return 16 * cv2.getOptimalDFTSize(-(-int(least) // 16))
