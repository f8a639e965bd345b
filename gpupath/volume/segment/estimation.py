"""The nuclei's diameter and polarity from the image: each of several is tried, and the best supported is taken."""

import math
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from gpupath import device
from gpupath.volume.segment import rule, working
from gpupath.volume.segment.candidates import Candidates
from gpupath.volume.segment.frames import holding, winners
from gpupath.volume.segment.search import Polarity, Search

Choice = tuple[float, Polarity]
"""A diameter in microns, and a polarity."""
WRONG_SETTINGS = "wrong settings"
USUAL: Choice = (9.0, "dark")
"""The choice for an image that shows no nuclei at all: those of the paper's tissue."""

_TRIED_UM = USUAL[0] * 2 ** (0.75 * np.arange(-2, 8))
_FEWEST_PIXELS, _FEWEST_WITNESSES = 5, 2
"""How many pixels a tried diameter must span; and how many nuclei it takes to contradict a given choice."""
_TRIAL_VOXELS, _TRIAL_DEPTH = 200_000, 8
"""A trial looks at the middle of the image: this many working voxels, and this many radii along z."""
_BLOCKS, _EMPTY = 32, 0.1
"""It looks elsewhere if, in so many blocks along each axis, the middle has under this share of the mean structure."""
_DOWN_TO, _UP_TO = 0.65, 1.7
"""In a mix of sizes, a search finds the nuclei between these multiples of its diameter."""
_SIZE_PENALTY = 0.75
"""Support is the share of the image that nuclei fill, over this power of their diameter. Without it, a few spaces or
whole organoids would outweigh the nuclei; with much more, droplets would."""
_BLUR_HIDES = 1.08
"""A candidate lies on the steepest edge, which blur draws inwards by about this factor."""
_PLENTY, _CLEAR_SCORE, _STEP = 10, 5.5, 1.25
"""Nothing else is tried on a stack where `USUAL` finds so many nuclei, so clear, and within a step of its size."""
_SEVERAL = 4
"""So few bodies give a quarter of their support: they may be whole clusters of nuclei."""
_BLACK_DISCOUNT = 0.5
"""Of the score of a body with no light at all, which is as likely a space or a gap between bright nuclei."""
_LEAST_NUCLEUS, _HOLLOW_SHARE = 0.4, 0.3
"""Bright bodies are cells if this share of them hold a dark one, of at least so much of their diameter."""
_CONTESTED = 1 / 3
"""An estimated polarity is unsure if the other has this share of its support."""
_DOUBTFUL_SCORE, _DOUBTFUL_SIZE = 4.0, 1.45
"""A given choice is tried against others if its typical nucleus scores less, or is off its diameter by this factor."""
_PLAINLY_OFF, _BETTER_SIZE, _BETTER_POLARITY = 2.1, 2.0, 4.0
"""It is contradicted by a diameter that is this far off, or by the other polarity, with so many times its support.
The polarity needs more, because the cytoplasm around dark nuclei passes for bright ones."""


class Trial(NamedTuple):
    """What one choice finds."""

    tried_um: float
    polarity: Polarity
    frames_um: np.ndarray
    """The nuclei's ellipsoids."""
    diameters_um: np.ndarray
    """Within the planes, since blur draws nuclei out along z. A long nucleus counts as its pieces."""
    scores: np.ndarray
    """The rule's, times the share of each nucleus that is in view."""
    support: float
    """The evidence for this choice: see `_SIZE_PENALTY`."""
    rival_um: float = 0.0
    """The largest typical diameter that another trial of this polarity found, with half of the support."""
    doubts: tuple[str, ...] = ()
    """Of an estimate: the reason not to trust its polarity, if the other is nearly as well supported."""

    @classmethod
    def of(
        cls,
        candidates: Candidates,
        rows: np.ndarray,
        search: Search,
        tried_um: float,
        polarity: Polarity,
        corner: ArrayLike = 0,
    ) -> "Trial":
        """From distinct `rows` of the candidates of a part of an image, whose first voxel is `corner`."""
        grid, rows = candidates.grid, rows[candidates.features["score"][rows] > 0]
        size, score, visible = (candidates.features[name][rows] for name in ("size", "score", "visible"))
        if polarity == "dark":
            score = np.where(candidates.features["lightness"][rows] < rule.BLACK, _BLACK_DISCOUNT * score, score)
        diameters, counts = tried_um * np.exp(size), np.exp(visible)
        extent = np.multiply(grid.shape, search.spacing_um)[int(grid.flat) :]
        filled = counts * diameters ** len(extent) * math.pi / (4 if grid.flat else 6) / extent.prod()
        several = (counts.sum() / (counts.sum() + _SEVERAL)) ** 2
        frames = grid.to_voxels(candidates.frames[rows])
        frames[:, :, 3] += corner
        support = several * float((score**2 * filled / diameters**_SIZE_PENALTY).sum())
        across = diameters * np.exp(-candidates.features["height"][rows] / 2)
        return cls(tried_um, polarity, frames * np.array(search.spacing_um)[:, None], across, score * counts, support)

    @property
    def score(self) -> float:
        """The typical nucleus's."""
        return rule.median(self.scores, self.scores**2)

    @property
    def diameter_um(self) -> float:
        """The typical nucleus's, or 0 if there is none."""
        return _BLUR_HIDES * rule.median(self.diameters_um, self.scores**2)

    @property
    def plain(self) -> bool:
        """It finds plenty of clear nuclei."""
        return len(self.scores) >= _PLENTY and self.score > _CLEAR_SCORE

    @property
    def choice(self) -> Choice:
        """What to search for: the typical diameter, unless that would lose the large nuclei of a mix, or the small."""
        diameters, counts = _BLUR_HIDES * self.diameters_um, self.scores**2
        small, large = rule.quantile(diameters, counts, 0.25), rule.quantile(diameters, counts * diameters**3, 0.9)
        least, most = max(large, self.rival_um) / _UP_TO, small / _DOWN_TO
        return min(max(self.diameter_um, least), most), self.polarity


def estimate(search: Search, diameter_um: float | None = None, polarity: Polarity | None = None) -> Trial | None:
    """The best supported of the choices that agree with what is given. None if no choice finds a nucleus."""
    spacing, shape = np.array(search.spacing_um), np.array(search.image.shape[:3])
    possible = (_FEWEST_PIXELS * spacing[1:].max() <= _TRIED_UM) & ((shape * spacing)[1:].min() / 1.5 >= _TRIED_UM)
    possible &= working.MOST_ACROSS * spacing.min() >= _TRIED_UM
    if shape[0] > 1 and not diameter_um and polarity != "bright" and USUAL[0] in _TRIED_UM[possible]:
        usual = _trial(search, *USUAL)
        if usual.plain and _off(usual.diameter_um, USUAL[0]) < _STEP:
            return usual
    polarities, structure = [polarity] if polarity else get_args(Polarity), _structure(search)
    trials = [
        _trial(search, tried, each, structure)
        for tried in ([diameter_um] if diameter_um else _TRIED_UM[possible])
        for each in polarities
    ]
    best = max(trials, key=lambda each: each.support, default=None)
    if best is None or not best.support:
        return None
    nuclei = [each for each in trials if each.polarity == "dark" and best.polarity == "bright" and _hold(best, each)]
    best = max(nuclei, key=lambda each: each.support, default=best)
    rivals = [each for each in trials if each.polarity == best.polarity and 2 * each.support >= best.support]
    other = max((each.support for each in trials if each.polarity != best.polarity), default=0)
    unsure = f"unsure polarity: {best.polarity} nuclei were taken, but the other kind is plausible too. Give polarity"
    doubts = (unsure,) if not nuclei and other >= _CONTESTED * best.support else ()
    return best._replace(rival_um=max(each.diameter_um for each in rivals), doubts=doubts)


def settled(choices: Sequence[Choice | None]) -> Choice:
    """One diameter and polarity from the estimates of one stack or of several."""
    found = [each for each in choices if each]
    if not found:
        return USUAL
    polarity = max(get_args(Polarity), key=[kind for _, kind in found].count)
    return rounded(float(np.median([size for size, kind in found if kind == polarity]))), polarity


def rounded(diameter_um: float) -> float:
    """To a step of a quarter. No more matters to the search, and like stacks then get the same value."""
    return float(f"{USUAL[0] * _STEP ** round(math.log(diameter_um / USUAL[0], _STEP)):.2g}")


def contradiction(search: Search, given: Trial, *, size_estimated: bool = False) -> list[str]:
    """The reason to withhold a verdict if the image plainly shows other nuclei than were looked for, or none.

    Finding bodies of the diameter says nothing for the polarity if the size was estimated: droplets would do.
    """
    diameter_um, polarity = given.tried_um, given.polarity
    off = _off(given.diameter_um, diameter_um)
    if not size_estimated and off < _DOUBTFUL_SIZE and given.score > _DOUBTFUL_SCORE:
        return [] if len(given.scores) >= _PLENTY else _outnumbered(search, given)
    best = estimate(search)
    if best is None or len(best.scores) < _FEWEST_WITNESSES:
        return []
    lead = _BETTER_SIZE if best.polarity == polarity else _BETTER_POLARITY
    # Nuclei of under half the diameter may still be found, and so support it, but they come out too small.
    too_large = best.polarity == polarity and diameter_um > 2 * given.diameter_um
    if best.support < lead * given.support and not too_large:
        return []
    if (polarity, best.polarity) == ("dark", "bright") and off < _DOUBTFUL_SIZE**2 and _lie_in(given, best):
        return []  # the image suits whole cells better, but their nuclei were asked for
    return mismatch((diameter_um, polarity), best.choice, "the image suits")


def _outnumbered(search: Search, few: Trial) -> list[str]:
    """A few good bodies may be the gaps between the nuclei, of which the other polarity then finds plenty."""
    other = _trial(search, few.tried_um, "dark" if few.polarity == "bright" else "bright")
    if not other.plain or other.support < _BETTER_POLARITY * few.support:
        return []
    if few.polarity == "dark" and _lie_in(few, other):
        return []
    return mismatch((few.tried_um, few.polarity), other.choice, "the image suits")


def mismatch(sought: Choice, better: Choice, source: str) -> list[str]:
    """The reason to withhold a verdict if what was `sought` is plainly not what this `source` speaks for, or none."""
    (diameter_um, polarity), (better_um, better_polarity) = sought, better
    changes = [f"diameter_um={rounded(better_um):g}"] * (_off(better_um, diameter_um) >= _PLAINLY_OFF)
    changes += [f"polarity={better_polarity}"] * (better_polarity != polarity)
    looked_for = f"{polarity} nuclei of {diameter_um:g} um were looked for"
    return [f"{WRONG_SETTINGS}: {looked_for}, and {source} {' and '.join(changes)}"] if changes else []


def _off(one: float, other: float) -> float:
    return max(one / other, other / one) if one else math.inf


def _structure(search: Search) -> np.ndarray:
    """A coarse map (z, y, x) of where the image shows anything: how each block differs from those beside it."""
    sizes = -(-np.array(search.image.shape[:3]) // _BLOCKS)
    means = device.to_host(working.block_means(search.image, sizes, search.limits))  # waits for the device
    means = np.pad(means.reshape(*means.shape[:3], -1).mean(axis=3), [(0, 0), (1, 1), (1, 1)], "edge")
    return (np.diff(means[:, :, 1:-1], 2, axis=1) + np.diff(means[:, 1:-1], 2, axis=2)) ** 2


def _placed(size: np.ndarray, shape: np.ndarray, structure: np.ndarray | None) -> np.ndarray:
    """The first voxel of a part of this `size`: the middle one, or if that is empty the nearest that is not."""
    room = shape - size
    if structure is None:
        return room // 2
    means = structure
    for axis, blocks in enumerate(np.ceil(size / shape * structure.shape).astype(int)):
        means = sliding_window_view(means, blocks, axis).mean(axis=-1)
    last = np.array(means.shape) - 1
    if means[tuple(last // 2)] >= _EMPTY * means.mean():
        return room // 2
    filled = np.argwhere(means >= (means.mean() + means.max()) / 2)
    return filled[((filled - last / 2) ** 2).sum(axis=1).argmin()] * room // last.clip(1)


def _trial(search: Search, diameter_um: float, polarity: Polarity, structure: np.ndarray | None = None) -> Trial:
    grid, shape = search.grid(diameter_um), np.array(search.image.shape[:3])
    counts = shape // grid.bins
    counts[0] = min(counts[0], int(_TRIAL_DEPTH * grid.scale[0]) + 1)
    counts[1:] = (counts[1:] * min(1, math.sqrt(_TRIAL_VOXELS / counts.prod()))).clip(1)
    corner = _placed(counts * grid.bins, shape, structure)
    part = search.image[tuple(map(slice, corner.tolist(), (corner + counts * grid.bins).tolist()))]
    part = device.of(part).xp.ascontiguousarray(part)
    candidates, _ = search._replace(image=part).run(diameter_um, polarity)
    rows = winners(candidates.frames, candidates.features["score"])
    return Trial.of(candidates, rows, search, diameter_um, polarity, corner)


def _hold(bright: Trial, dark: Trial) -> bool:
    """Whether the bright bodies are cells with the dark ones as nuclei, not nuclei with smaller nucleoli."""
    if not _LEAST_NUCLEUS < dark.diameter_um / bright.diameter_um < 1:
        return False
    holders = {row for centre in dark.frames_um[:, :, 3] for row in holding(bright.frames_um, centre).tolist()}
    return bool((bright.scores[list(holders)] ** 2).sum() > _HOLLOW_SHARE * (bright.scores**2).sum())


def _lie_in(dark: Trial, bright: Trial) -> bool:
    """Whether a good share of the dark bodies lie within bright ones, and not in the gaps between them."""
    within = [len(holding(bright.frames_um, centre)) > 0 for centre in dark.frames_um[:, :, 3]]
    return bool((dark.scores[within] ** 2).sum() > _HOLLOW_SHARE * (dark.scores**2).sum())
