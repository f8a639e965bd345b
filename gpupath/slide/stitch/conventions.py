"""Why tiles do not fit together: a sample of neighbours is tried under every other convention."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gpupath.device import Array
from gpupath.slide.scan import Convention
from gpupath.slide.stitch.matching import LEAST_OVERLAP_PX, Match, match, match_move, match_seam, neighbours, overlap_px
from gpupath.slide.stitch.tiles import TileCache

Layout: TypeAlias = tuple[Mapping[str, bool], np.ndarray]
"""Options that differ from those given, and the tiles' corners under them."""

_PAIRS_AN_AXIS, _MOST_PAIRS_AN_AXIS = 12, 60
"""The second where the first leave the axes in doubt."""
_DECISIVE_SEAMS, _CLOSE_SEAM = 4, 0.7
PROOF = 2
"""The lead in `Support.evidence` by which one layout rules out another."""
_LEAST_MEASURED = 0.03
"""Tiles that were meant to abut overlap by this much through the stage's errors alone."""
_UNSETTLED = (
    ", but too few objects cross their edges to show that this is all: learn the stage's axes from a crowded scan "
    "before you state them"
)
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


class Support(NamedTuple):
    """How a sample of neighbours bears out a layout."""

    fits: int
    misfits: int
    suspect: bool
    """Along one axis, most that show anything do not fit."""
    unproven: bool
    """Along one axis none fits, as when a wrong layout lays the scan's bare outer edges on each other."""
    abutting: bool
    """Seams agree by chance more often than overlaps do, and fail when an object ends in the gap."""
    decisive: bool
    """Along both axes, more fit than chance could make."""
    evidence: int
    """Two for each overlap or close seam that fits, one for a rough seam, and less one for each misfit."""

    @property
    def fails(self) -> bool:
        return self.misfits > (3 * self.fits + 5 if self.abutting else max(self.fits, 2))

    def lead(self, rival: "Support") -> int:
        """In evidence. There is none without more fits: a wrong layout that lays glass on glass has no misfits."""
        return (self.evidence - rival.evidence) * (self.fits > rival.fits)


def support(
    tiles: TileCache,
    corners: np.ndarray,
    most: int = _PAIRS_AN_AXIS,
    known: Mapping[tuple[int, int], Match] | None = None,
) -> Support:
    """Compare some of the neighbours that these corners make: at `most` so many along each axis.

    `known` has the comparisons that registration has already made at these corners.
    """
    pairs, axes = _sample(corners, tiles.shape, most)
    offsets = corners[pairs[:, 1]] - corners[pairs[:, 0]]
    abutting = overlap_px(offsets, tiles.shape) < LEAST_OVERLAP_PX

    keys = [(first, second) for first, second in pairs.tolist()]
    found = {index: known[key] for index, key in enumerate(keys) if known and key in known}
    new = np.setdiff1d(np.arange(len(pairs)), list(found))
    overlaps, edges = new[~abutting[new]], new[abutting[new]]
    found.update(zip(overlaps, match(tiles, pairs[overlaps], offsets[overlaps], tiles.home), strict=True))
    seam_matches = tiles.home.map(
        lambda index: match_seam(tiles[keys[index][0]], tiles[keys[index][1]], offsets[index]), edges
    )
    found.update(zip(edges, seam_matches, strict=True))
    matches = [found[index] for index in range(len(pairs))]
    fits = np.bincount(axes, [each.fits for each in matches], 2)
    misfits = np.bincount(axes, [each.telling for each in matches], 2) - fits
    suspect, unproven = bool((misfits > fits).any()), not fits[axes].all()
    seams = bool(2 * abutting.sum() > len(pairs))
    decisive = bool(((fits >= (_DECISIVE_SEAMS if seams else 1)) & (fits > 2 * misfits)).all())
    evidence = sum(each.fits and each.lead > _CLOSE_SEAM for each in matches) + int(fits.sum() - misfits.sum())
    return Support(int(fits.sum()), int(misfits.sum()), suspect, unproven, seams, decisive, evidence)


def leads(tiles: TileCache, corners: np.ndarray, given: Support, others: Sequence[np.ndarray]) -> np.ndarray:
    """By how much evidence these `corners`, whose support is `given`, beat each of the `others`."""
    if not given.decisive and len(corners) > _PAIRS_AN_AXIS:
        given = support(tiles, corners, _MOST_PAIRS_AN_AXIS)
    if given.decisive or not given.fits:
        return np.full(len(others), PROOF * given.decisive)
    return np.array([given.lead(support(tiles, each, _MOST_PAIRS_AN_AXIS)) for each in others])


def from_moves(pairs: Iterable[tuple[Array, Array]], move_px: np.ndarray) -> Convention | None:
    """The convention that pairs of frames show, between which the stage moved by `move_px` along its y and x.

    The two distances must differ. None if no pair shows anything, or if they disagree.
    """
    every = [Convention(*flags) for flags in itertools.product([False, True], repeat=3)]
    expected = np.array([move_px @ convention.matrix for convention in every])
    leeway = min(*np.abs(move_px), np.ptp(np.abs(move_px)) / 2)
    shown = set()
    for first, second in pairs:
        found = match_move(first, second, round(np.abs(move_px).max() + leeway))
        shown |= {every[index] for index in np.flatnonzero(np.abs(expected - found.offset).max(axis=1) < leeway)}
    return shown.pop() if len(shown) == 1 else None


def likely_cause(tiles: TileCache, given: Support, layouts: Iterable[Layout], for_a_stage: bool = False) -> str:
    """The change of convention under which clearly more neighbours fit than under the `given` one, or else nothing.

    Whoever follows it states the axes. So `for_a_stage` it also says when the tiles do not show all of them.
    """
    if not (given.suspect or (given.unproven and not given.abutting)):
        return ""
    tried = [(changes, support(tiles, corners)) for changes, corners in layouts]
    least = given.fits + (given.abutting or not given.suspect)
    better = [
        (changes, other)
        for changes, other in tried
        if other.fits > least and not other.suspect and other.misfits < max(given.misfits, 1)
    ]
    if not better:
        return ""
    changes, best = max(better, key=lambda each: each[1].fits)
    cause = " and ".join(f"{_MEANINGS[name][value]} ({name}={value})" for name, value in changes.items())
    unsettled = not best.decisive and any(best.lead(other) < PROOF for _, other in tried if other is not best)
    return cause + _UNSETTLED * (for_a_stage and unsettled)


def measure_overlap(tiles: TileCache, corners: np.ndarray) -> np.ndarray:
    """The share, along y and x, that neighbours repeat, from a wide search up to 45 %."""
    size = np.array(tiles.shape[:2])
    pairs, axes = _sample(corners, tiles.shape, _PAIRS_AN_AXIS // 2)
    shares = np.zeros(2)
    for axis in (0, 1):
        own = pairs[axes == axis]
        offsets = (corners[own[:, 1]] - corners[own[:, 0]]).astype(float)
        offsets[:, axis] = np.sign(offsets[:, axis]) * 0.77 * size[axis]
        matches = match(tiles, own, offsets, tiles.home, round(0.22 * size[axis]))
        found = np.array([1 - abs(each.offset[axis]) / size[axis] for each in matches if each.fits])
        clear = found[found > _LEAST_MEASURED]
        if 4 * len(clear) > len(own):
            shares[axis] = np.median(clear)
    return np.where(shares > 0, shares, shares.max())


def _sample(corners: np.ndarray, shape: tuple[int, ...], most: int = _PAIRS_AN_AXIS) -> tuple[np.ndarray, np.ndarray]:
    """A few pairs from all over the slide, and for each 0 if one is above the other or 1 if they are side by side."""
    pairs = neighbours(corners, shape)
    axes = np.argmax(np.abs(corners[pairs[:, 1]] - corners[pairs[:, 0]]) / shape[:2], axis=1)
    groups = (np.flatnonzero(axes == axis) for axis in (0, 1))
    chosen = np.concatenate([group[spread(len(group), most)] for group in groups])
    return pairs[chosen], axes[chosen]


def spread(count: int, most: int) -> np.ndarray:
    """Up to `most` indices, evenly spaced among `count`."""
    taken = min(count, most)
    return ((np.arange(taken) + 0.5) * count / max(taken, 1)).astype(int)
