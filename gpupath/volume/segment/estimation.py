"""The nuclei's diameter and polarity from the image: each of several is tried, and the best supported is taken."""

import math
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from gpupath import device
from gpupath.volume.segment import rule
from gpupath.volume.segment.candidates import Candidates
from gpupath.volume.segment.frames import holding, winners
from gpupath.volume.segment.search import Polarity, Search

USUAL: tuple[float, Polarity] = (9.0, "dark")
"""The diameter in microns and the polarity for an image that shows no nuclei at all: those of the paper's tissue."""

_TRIED_UM = USUAL[0] * 2 ** (0.75 * np.arange(-2, 8))
_FEWEST_PIXELS, _FEWEST_WITNESSES = 5, 2
_TRIAL_VOXELS, _TRIAL_DEPTH = 200_000, 8
"""A trial looks at the middle of the image: this many working voxels, and this many radii along z."""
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
_DOUBTFUL_SCORE, _DOUBTFUL_SIZE = 4.0, 1.45
"""A given choice is tried against others if its typical nucleus scores less, or is off its diameter by this factor."""
_PLAINLY_OFF, _PLAINLY_BETTER = 2.1, 2.0
"""It is contradicted by one of the other polarity, or this far off its diameter, that has so many times its support."""


class Trial(NamedTuple):
    """What one choice finds."""

    tried_um: float
    polarity: Polarity
    frames_um: np.ndarray
    """The nuclei's ellipsoids."""
    diameters_um: np.ndarray
    """Within the planes, since blur draws nuclei out along z. A long nucleus counts as its pieces."""
    scores: np.ndarray
    support: float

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


def estimate(search: Search, diameter_um: float | None = None, polarity: Polarity | None = None) -> Trial | None:
    """The best supported of the choices that agree with what is given. None if no choice finds a nucleus."""
    spacing, shape = np.array(search.spacing_um), np.array(search.image.shape[:3])
    possible = (_FEWEST_PIXELS * spacing[1:].max() <= _TRIED_UM) & ((shape * spacing)[1:].min() / 1.5 >= _TRIED_UM)
    if shape[0] > 1 and not diameter_um and polarity != "bright" and USUAL[0] in _TRIED_UM[possible]:
        usual = _trial(search, *USUAL)
        if len(usual.scores) >= _PLENTY and usual.score > _CLEAR_SCORE and _off(usual.diameter_um, USUAL[0]) < _STEP:
            return usual
    polarities = [polarity] if polarity else get_args(Polarity)
    trials = [
        _trial(search, tried, each)
        for tried in ([diameter_um] if diameter_um else _TRIED_UM[possible])
        for each in polarities
    ]
    best = max(trials, key=lambda each: each.support, default=None)
    if best is None or not best.support:
        return None
    nuclei = [each for each in trials if each.polarity == "dark" and best.polarity == "bright" and _hold(best, each)]
    return max(nuclei, key=lambda each: each.support, default=best)


def settled(choices: Sequence[tuple[float, Polarity] | None]) -> tuple[float, Polarity]:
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
        return []
    best = estimate(search)
    if best is None or len(best.scores) < _FEWEST_WITNESSES or best.support < _PLAINLY_BETTER * given.support:
        return []
    if (polarity, best.polarity) == ("dark", "bright") and off < _DOUBTFUL_SIZE**2 and _lie_in(given, best):
        return []  # the image suits whole cells better, but their nuclei were asked for
    better = [f"diameter_um={rounded(best.diameter_um):g}"] * (_off(best.diameter_um, diameter_um) >= _PLAINLY_OFF)
    better += [f"polarity={best.polarity}"] * (best.polarity != polarity)
    sought = f"{polarity} nuclei of {diameter_um:g} um were looked for"
    return [f"wrong settings: {sought}, and the image suits {' and '.join(better)}"] if better else []


def _off(one: float, other: float) -> float:
    return max(one / other, other / one) if one else math.inf


def _trial(search: Search, diameter_um: float, polarity: Polarity) -> Trial:
    grid, shape = search.grid(diameter_um), np.array(search.image.shape[:3])
    counts = shape // grid.bins
    counts[0] = min(counts[0], int(_TRIAL_DEPTH * grid.scale[0]) + 1)
    counts[1:] = (counts[1:] * min(1, math.sqrt(_TRIAL_VOXELS / counts.prod()))).clip(1)
    corner = (shape - counts * grid.bins) // 2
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
