"""Which tiles are neighbours, and whether and where two of them fit together.

Only the strips along their common edge are looked at, those of many pairs at once. A box is (2, 2): its first corner,
and the corner just past its last pixel.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from gpupath import device
from gpupath.device import Array, Device, to_host
from gpupath.slide.stitch.strips import PEAK_RADIUS_PX, Peaks, Strips, find_peaks, shift_scores
from gpupath.slide.stitch.tiles import TileCache

LEAST_OVERLAP_PX = 8

_DEEPEST_PX = 160
"""Of a wider overlap, only the middle is compared."""
_WIDEST_MOVED_PX = 1024
_LEAST_SHARED_PX = 4
_LEAST_SCORE = 5.0
"""In standard deviations of the scores at other shifts."""
_LEAST_LEAD = 1.35
"""Over the next peak."""
_CLEAR_LEAD, _SURE_LEAD = 3.0, 6.0
"""Chance does not reach the first, nor dust the second."""
_FEATURE = 0.02
"""The contrast, as a share of the brightness, of something that should be recognised."""
_TELLING_PX, _TELLING_ALONE_PX = 50, 200
"""So many pixels with such features, in both tiles or in just one, should have made a match."""


class Match(NamedTuple):
    """The comparison of two tiles."""

    fits: bool
    telling: bool
    """There was something to compare, so a failure to fit means that the tiles do not belong together."""
    offset: tuple[float, float] = (np.nan, np.nan)
    """Of the second tile from the first."""
    lead: float = 0.0
    """How much better they fit there than anywhere else (over 1), or how alike a seam's two sides are (up to 1)."""


def neighbours(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The (n, 2) pairs of tiles that overlap or abut along at least a third of an edge."""
    size = np.array(shape[:2])
    order = np.argsort(corners[:, 0], kind="stable")
    ordered = corners[order]
    ends = np.searchsorted(ordered[:, 0], ordered[:, 0] + 1.01 * size[0] + 1, side="right")
    reaches, pairs = ends - np.arange(len(ends)), [np.empty((0, 2), int)]
    for lag in range(1, reaches.max(initial=0)):
        first = np.flatnonzero(reaches > lag)
        shared = size - np.abs(ordered[first + lag] - ordered[first])
        near = (shared >= -0.01 * size - 1).all(axis=1) & (shared > size / 3).any(axis=1)
        pairs.append(first[near, None] + (0, lag))
    return order[np.unique(np.concatenate(pairs), axis=0)]


def overlap_px(offsets: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The depth of the strip that tiles share at these (n, 2) offsets."""
    return (shape[:2] - np.abs(offsets)).min(axis=-1)


def match(
    tiles: TileCache, pairs: np.ndarray, offsets: np.ndarray, on: Device, reach: int | None = None
) -> list[Match]:
    """For each of the (n, 2) `pairs`, find the second tile within `reach` pixels of its offset from the first."""
    size, expected = np.array(tiles.shape[:2]), np.round(offsets).astype(int)
    reach = reach or max(32, round(0.04 * size.max()))
    shared = _shared(size, expected, max(_DEEPEST_PX, 2 * reach))
    boxes = np.clip(np.array([shared, shared - expected[:, None]]) + np.array([[-reach], [reach]]), 0, size)
    extent, other_extent = boxes[:, :, 1] - boxes[:, :, 0]
    centres = expected + boxes[1, :, 0] - boxes[0, :, 0]  # the shifts of the strips at which the tiles are expected
    lowest = np.maximum(centres - reach, _LEAST_SHARED_PX - other_extent)
    counts = np.minimum(centres + reach, extent - _LEAST_SHARED_PX) + 1 - lowest
    # What lies in the middle of the overlap is in both tiles, whatever the stage's error.
    middles = _shared(size, expected, np.maximum(np.ptp(shared, axis=1).min(axis=1) // 3, 3))
    matches = [Match(False, False)] * len(pairs)

    def compare(batch: np.ndarray) -> None:
        both = [tiles.fetch(side.tolist(), on, again=True) for side in pairs[batch].T]
        peaks = find_peaks(shift_scores(both, boxes[:, batch], lowest[batch], counts[batch]), counts[batch])
        found = (expected - centres + lowest)[batch] + peaks.places
        fits = _fits(both, found, peaks)
        for index, offset, lead in zip(batch[fits], found[fits].tolist(), peaks.leads[fits].tolist(), strict=True):
            matches[index] = Match(True, True, tuple(offset), lead)
        if len(rest := batch[~fits]):
            for index, telling in zip(rest, _telling(_chosen(both, ~fits), middles[rest], expected[rest]), strict=True):
                matches[index] = Match(False, bool(telling))

    usable = np.flatnonzero(counts.min(axis=1) > 2 * PEAK_RADIUS_PX + 1)
    on.map(compare, _batches(usable, extent[usable] + 2 * reach, on.ops.batch_px))
    return matches


def match_move(first: Array, second: Array, reach: int) -> Match:
    """Find `second` within `reach` pixels of `first`, which is nearly the same field, after the stage has moved."""
    size = np.array(first.shape[:2])
    spare = np.maximum(size - _WIDEST_MOVED_PX, 0) // 2
    if min(size - 2 * spare) < reach + LEAST_OVERLAP_PX:
        return Match(False, False)
    both, counts = [[first], [second]], np.full((1, 2), 2 * reach + 1)
    scores = shift_scores(both, np.array([[[spare, size - spare]]] * 2), np.full((1, 2), -reach), counts)
    still = slice(reach - 2 * PEAK_RADIUS_PX, reach + 2 * PEAK_RADIUS_PX + 1)
    scores[:, still, still] = 0  # dust on the optics does not move
    peaks = find_peaks(scores, counts)
    if _fits(both, peaks.places - reach, peaks)[0]:
        return Match(True, True, tuple(peaks.places[0] - reach), float(peaks.leads[0]))
    return Match(False, False)


def match_seam(first: Array, second: Array, offset: np.ndarray) -> Match:
    """Whether what reaches the edge of `first` goes on in `second`, for tiles that abut."""
    across = int(np.argmax(np.abs(offset) / first.shape[:2]))
    slip = round(offset[1 - across])
    ends = (slice(-2, None), slice(2))[:: 1 if offset[across] > 0 else -1]
    profiles = []
    for tiles, end, start in zip(((first, second), (second, first)), ends, (slip, -slip), strict=True):
        along = slice(max(start, 0), first.shape[1 - across] + min(start, 0))
        own, other = (_profile(_grey(tile[(end, along)[:: 1 - 2 * across]]).mean(axis=across)) for tile in tiles)
        profiles.append(own * (np.abs(own - other) > 0.3 * np.abs(own)))  # dust is the same in both
    a, b = profiles
    if max(a.std(), b.std()) < _FEATURE or len(a) < 64:
        return Match(False, False)
    best = np.correlate(np.pad(a, 12), b).max() / max(a @ a, b @ b)
    return Match(bool(best > 0.45), True, lead=float(best))


def _shared(size: np.ndarray, offsets: np.ndarray, deepest: int | np.ndarray) -> np.ndarray:
    """The boxes of the first tiles that the second ones overlap; of an overlap deeper than `deepest`, the middle."""
    starts, stops = np.maximum(offsets, 0), np.minimum(offsets + size, size)
    thin = np.eye(2, dtype=int)[np.argmin(stops - starts, axis=1)]
    spare = thin * (np.maximum((stops - starts).min(axis=1) - deepest, 0) // 2)[:, None]
    return np.stack([starts + spare, stops - spare], axis=1)


def _batches(indices: np.ndarray, shapes: np.ndarray, most_px: int) -> list[np.ndarray]:
    """Groups of pairs whose strips lie the same way. They keep the pairs' order, in which tiles are cached."""
    count = 2 * max(1, most_px // shapes.prod(axis=1).max(initial=1))
    keys = np.arange(len(indices)) // count * 2 + shapes.argmin(axis=1)
    return [indices[keys == key] for key in np.unique(keys)]


def _chosen(both: Sequence[Sequence[Array]], which: np.ndarray) -> list[list[Array]]:
    return [list(compress(side, which)) for side in both]


def _fits(both: Sequence[Sequence[Array]], offsets: np.ndarray, peaks: Peaks) -> np.ndarray:
    """Whether each peak stands clear of all other shifts, and is borne out by the pixels unless it is very clear."""
    fits = ~np.isnan(offsets[:, 0]) & (peaks.leads > _LEAST_LEAD) & (peaks.heights > _LEAST_SCORE)
    if (weak := fits & (peaks.leads <= _SURE_LEAD)).any():
        fits[weak] = _confirmed(_chosen(both, weak), np.round(offsets[weak]).astype(int), peaks.leads[weak])
    return fits


def _confirmed(both: Sequence[Sequence[Array]], offsets: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """Whether what stands out in either tile is in the other too, and is not just dust on the optics.

    One speck of dust can look like another, but then the tiles fit as well with their places exchanged.
    """
    (firsts, seconds), on = both, device.of(both[0][0])
    boxes = _shared(np.array(firsts[0].shape[:2]), offsets, _DEEPEST_PX)
    own, other_boxes = Strips(firsts, boxes), boxes - offsets[:, None]
    a, b = own.detail, Strips(seconds, other_boxes).detail
    strong = on.xp.maximum(abs(a), abs(b)) > on.xp.maximum(4 * own.noise(), _FEATURE)[:, None, None]
    terms = [a * b, a * b * strong, (a * a + b * b) * strong]
    terms.append(Strips(seconds, boxes).detail * Strips(firsts, other_boxes).detail)
    product, strong_product, energy, exchanged = on.download(on.xp.stack([each.sum(axis=(1, 2)) for each in terms]))
    return ((2 * strong_product >= 0.4 * energy) | (leads > _CLEAR_LEAD)) & (exchanged < 0.5 * product)


def _telling(both: Sequence[Sequence[Array]], boxes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Whether these boxes of the first tiles, or the same ground in the second, show something to match.

    What the other tile has at the same pixels is dust on the optics, and does not count.
    """
    on, counts = device.of(both[0][0]), []
    for (tiles, others), own_boxes in ((both, boxes), (both[::-1], boxes - offsets[:, None])):
        own = Strips(tiles, own_boxes)
        least = (5 * own.noise()).clip(_FEATURE, 3 * _FEATURE)[:, None, None]
        contrast = on.xp.minimum(abs(own.detail), abs(own.detail - Strips(others, own_boxes).detail))
        counts.append((contrast > least).sum(axis=(1, 2)))
    features = on.download(on.xp.stack(counts))
    return (features.min(axis=0) > _TELLING_PX) | (features.max(axis=0) > _TELLING_ALONE_PX)


def _grey(part: Array) -> np.ndarray:
    import cv2

    pixels = to_host(part).astype(np.float32)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.shape[2] == 3 else pixels[..., 0]


def _profile(line: np.ndarray) -> np.ndarray:
    import cv2

    fine, broad = (cv2.GaussianBlur(line[None], (0, 0), sigma, sigmaY=0.1)[0] for sigma in (3, 40))
    return (fine - broad) / max(abs(float(line.mean())), 1e-30)
