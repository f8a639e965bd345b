"""Why tiles do not fit together: a sample of neighbours is tried under every other convention."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from gpupath.device import CPU
from gpupath.slide.matching import LEAST_OVERLAP_PX, Match, match, match_seam, neighbours, overlap_px
from gpupath.slide.scan import Convention
from gpupath.slide.tiles import TileCache

Layout: TypeAlias = tuple[Mapping[str, bool], np.ndarray]
"""Options that differ from those given, and the tiles' corners under them."""

_PAIRS_AN_AXIS = 8
_MEANINGS = {
    "flip_y": ("stage y is not flipped", "stage y is flipped"),
    "flip_x": ("stage x is not flipped", "stage x is flipped"),
    "swap_axes": ("x and y are not swapped", "x and y are swapped"),
    "serpentine": ("every line was scanned in the same direction", "the scan was serpentine"),
    "columns_first": ("rows come first", "columns come first"),
}


def alternatives(given: Mapping[str, bool]) -> Iterator[dict[str, bool]]:
    """Every way to change some of these options, the smallest changes first."""
    for count in range(1, len(given) + 1):
        for names in itertools.combinations(given, count):
            yield {name: not given[name] for name in names}


def of_axes(stage_px: np.ndarray, given: Convention) -> Iterator[Layout]:
    """The layouts of these stage positions under the other conventions for the axes."""
    for changes in alternatives(given._asdict()):
        yield changes, stage_px @ given._replace(**changes).matrix


def support(tiles: TileCache, corners: np.ndarray) -> tuple[int, int]:
    """Of a sample of neighbours, how many fit together, and how many plainly do not."""

    def compare(pair: np.ndarray) -> Match:
        offset = corners[pair[1]] - corners[pair[0]]
        method = match if overlap_px(offset, tiles.shape) >= LEAST_OVERLAP_PX else match_seam
        return method(tiles[pair[0]], tiles[pair[1]], offset)

    matches = CPU.map(compare, np.concatenate(_sample(corners, tiles.shape)))
    return sum(each.fits for each in matches), sum(each.telling and not each.fits for each in matches)


def likely_cause(
    tiles: TileCache, corners: np.ndarray, tally: tuple[int, int], layouts: Iterable[Layout]
) -> str | None:
    """The change of convention under which clearly more neighbours fit than at `corners`, whose `support` is `tally`."""
    fits, misfits = tally
    if 4 * misfits < max(fits + misfits, 1):
        return None
    pairs = np.concatenate(_sample(corners, tiles.shape))
    # Seams agree by chance more often than overlaps do.
    abutting = np.median(overlap_px(corners[pairs[:, 1]] - corners[pairs[:, 0]], tiles.shape)) < LEAST_OVERLAP_PX
    best, most = None, fits + abutting
    for changes, others in layouts:
        fits, left = support(tiles, others)
        if fits > most and 3 * left <= fits and left < misfits:
            best, most = changes, fits
            if not left and fits >= len(pairs) - 1:
                break
    return best and " and ".join(f"{_MEANINGS[name][value]} ({name}={value})" for name, value in best.items())


def measure_overlap(tiles: TileCache, corners: np.ndarray) -> np.ndarray | None:
    """The share, along y and x, that neighbours repeat, from a wide search up to 45 %; None if they repeat nothing."""
    size = np.array(tiles.shape[:2])
    shares = np.full(2, np.nan)
    for axis, pairs in enumerate(_sample(corners, tiles.shape)):

        def search(pair: np.ndarray, axis: int = axis) -> Match:
            offset = corners[pair[1]] - corners[pair[0]]
            offset[axis] = np.sign(offset[axis]) * 0.77 * size[axis]
            return match(tiles[pair[0]], tiles[pair[1]], offset, round(0.22 * size[axis]))

        found = [1 - abs(each.offset[axis]) / size[axis] for each in CPU.map(search, pairs) if each.fits]
        if found and 3 * len(found) > len(pairs):
            shares[axis] = np.median(found)
    return None if np.isnan(shares).all() else np.where(np.isnan(shares), np.nanmax(shares), shares)


def _sample(corners: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
    """A few pairs from all over the slide: those one above the other, and those side by side."""
    pairs = neighbours(corners, shape)
    axes = np.argmax(np.abs(corners[pairs[:, 1]] - corners[pairs[:, 0]]) / shape[:2], axis=1)
    groups = [pairs[axes == axis] for axis in (0, 1)]
    return [group[spread(len(group), _PAIRS_AN_AXIS)] for group in groups]


def spread(count: int, most: int) -> np.ndarray:
    """Up to `most` indices, evenly spaced among `count`."""
    taken = min(count, most)
    return ((np.arange(taken) + 0.5) * count / max(taken, 1)).astype(int)
