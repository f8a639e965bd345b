"""A site whose shape the training sites do not explain: a slight shift of its axis is undone, and the rest named."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpupath.learn import pca
from gpupath.spectra.classify.layout import Layout

_SITES, _COMPONENTS = 200, 12
"""How many training sites describe the usual shapes, and by how many components at most."""
_GAIN, _SLIGHT_GAIN = 2.5, 2.0
"""How many times smaller a shift must make the misfit, to be named and to be undone."""
_LEANING = 0.2
"""The least share of the misfit that the slope must explain. A shift that is undone explains half."""
_SLIGHT, _SLIGHT_STEP = 0.9, 0.1
"""In points: the largest shift that is undone, and how finely it is found."""
_FURTHEST, _TRIED = 0.1, 64
"""The largest shift, as a share of the axis, and the number that are tried each way."""
_ROUNDS = 3
_GAP = 1.5
"""In usual steps of the axis."""
_CATMULL_ROM = np.array([[0, -1, 2, -1], [2, 0, -5, 3], [0, 1, 4, -3], [0, 0, -1, 1]]) / 2
"""The weights of four neighbours, as polynomials in the way from the second to the third."""
_FOREIGN, _LEAST_FOREIGN = 100.0, 0.01
"""A site is foreign if its misfit is this many times the largest in training, and this share of its variance."""
_FEWEST_SITES = 30
"""Fewer sites fit their own components too well to call any other foreign."""


class Aligned(NamedTuple):
    """Sites as a model reads them."""

    x: np.ndarray
    """(site, feature)."""
    shifts: np.ndarray
    """By how much each was moved, in the unit of the axis."""
    reasons: list[list[str]]
    """Why each one's shape allows no class."""


class _Moves(NamedTuple):
    """Shifts of the features along their axis, by cubic interpolation that crosses no gap."""

    shifts: np.ndarray
    sources: np.ndarray
    """(neighbour, shift, feature): the four features around the place that moves to each."""
    weights: np.ndarray
    known: np.ndarray
    """(shift, feature): false where that place was not measured."""

    @classmethod
    def of(cls, layout: Layout, shifts: np.ndarray) -> "_Moves":
        places, known, joined = [], [], []
        for start, axis in zip(layout.starts, layout.axes, strict=False):
            wanted, steps = axis + shifts[:, None], np.diff(axis)
            joined.append(np.r_[steps < _GAP * np.median(steps), False])
            place = np.interp(wanted, axis, np.arange(len(axis))).round(3)
            inside = np.abs(wanted.clip(axis[0], axis[-1]) - wanted) < 1e-3 * np.median(steps)
            known.append(inside & (joined[-1][place.astype(int)] | (place % 1 == 0)))
            places.append(start + place)
        t, at = np.modf(np.hstack(places))
        to_next, second = np.concatenate(joined), at.astype(int)
        third = second + to_next[second]
        sources = np.array([second - to_next[second - 1], second, third, third + to_next[third]])
        return cls(shifts, sources, np.tensordot(_CATMULL_ROM, [t**0, t, t**2, t**3], 1), np.hstack(known))


@dataclass(frozen=True, eq=False)
class Shapes:
    """The space in which the training sites' spectra lie, each at mean 0 and deviation 1."""

    layout: Layout
    axes: np.ndarray
    """(feature, component), orthonormal."""
    misfits: np.ndarray
    """The median and the largest, over the training sites, of the mean square that `axes` leave."""

    @classmethod
    def of(cls, layout: Layout, x: np.ndarray) -> "Shapes":
        shapes = np.nan_to_num(layout.snv(x[:: -(-len(x) // _SITES)])[0])
        count = max(min(_COMPONENTS, len(shapes) // 2, x.shape[1] // 6), 1)
        span = pca.leading_axes(shapes, 2 * count)
        axes = span @ np.linalg.svd(shapes @ span, full_matrices=False)[2][:count].T
        misfits = ((shapes - shapes @ axes @ axes.T) ** 2).mean(axis=1)
        return cls(layout, axes, np.array([np.median(misfits), misfits.max() if len(x) >= _FEWEST_SITES else 1]))

    def aligned(self, x: np.ndarray) -> Aligned:
        """Move each site (site, feature) by any fraction of a point that makes it fit much better.

        There is then a reason against it if a larger shift would, or if it fits very badly.
        """
        shapes, means, spreads = self.layout.snv(x)
        misfits, found = self._misfits(shapes), Aligned(x.copy(), np.zeros(len(x)), [[] for _ in x])
        usual, channel_of = max(self.misfits[0], 1e-12), self.layout.channel_of
        for site in np.flatnonzero(misfits.mean(axis=1) > _SLIGHT_GAIN * usual):
            shape, misfit = shapes[site], misfits[site]
            shift, gain, moved = self._best(self._slight, shape, misfit) if self._leans(shape) else (0, 0, shape)
            if gain > _SLIGHT_GAIN and abs(shift) < self._slight.shifts.max():
                found.x[site], found.shifts[site] = moved * spreads[site, channel_of] + means[site, channel_of], shift
                shape, misfit = moved, self._misfits(moved)
            if misfit.mean() > _GAIN * usual:
                found.reasons[site] = self._reasons(shape, misfit)
        return found

    def _misfits(self, shapes: np.ndarray) -> np.ndarray:
        return (shapes - shapes @ self.axes @ self.axes.T) ** 2

    def _leans(self, shape: np.ndarray) -> bool:
        """Whether the misfit is at all like the spectra's slope, as that of a slight shift is. It saves a search."""
        fitted = shape @ self.axes @ self.axes.T
        before, after, inverse_span = self._differences
        slope = (fitted[after] - fitted[before]) * inverse_span
        slope -= slope @ self.axes @ self.axes.T
        left = shape - fitted
        return (left @ slope) ** 2 > _LEANING * (left @ left) * (slope @ slope)

    @cached_property
    def _differences(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each feature's two neighbours, and one over the distance between them."""
        before, _, after, _ = _Moves.of(self.layout, np.zeros(1)).sources[:, 0]
        span = self.layout.emission_of[after] - self.layout.emission_of[before]
        return before, after, 1 / np.where(span > 0, span, np.inf)

    def _reasons(self, shape: np.ndarray, misfit: np.ndarray) -> list[str]:
        shift, gain, _ = self._best(self._whole, shape, misfit)
        if gain >= _GAIN:
            return [f"shifted axis: {offset_words(shift, self.layout.unit)}; check the calibration"]
        if misfit.mean() > max(_FOREIGN * self.misfits[1], _LEAST_FOREIGN):
            return [f"unlike the training data: {misfit.mean():.0%} of its shape is in no training site"]
        return []

    def _best(self, moves: _Moves, shape: np.ndarray, misfit: np.ndarray) -> tuple[float, float, np.ndarray]:
        """The shift that fits best, how many times smaller it makes the misfit, and the shape after it."""
        moved, uncovered = (moves.weights * shape[moves.sources]).sum(axis=0), np.nonzero(~moves.known)
        for _ in range(_ROUNDS):  # what a shift uncovers at the ends is filled in from the fit
            fitted = moved @ self.axes @ self.axes.T
            fitted += self.layout.means(moved).repeat(self.layout.sizes, axis=1)
            moved[uncovered] = fitted[uncovered]
        left = ((moved - fitted) ** 2).sum(axis=1) / (moves.known @ misfit + 1e-300)
        left[moves.known.mean(axis=1) < 0.5] = np.inf
        best = left.argmin()
        return moves.shifts[best], 1 / max(left[best], 1e-300), moved[best]

    @cached_property
    def _step(self) -> float:
        return min(np.median(np.diff(axis)) for axis in self.layout.axes)

    @cached_property
    def _slight(self) -> _Moves:
        """The last each way is not undone: a shift that is too large fits best there."""
        sizes = _SLIGHT_STEP * np.arange(1, round(_SLIGHT / _SLIGHT_STEP) + 2) * self._step
        return _Moves.of(self.layout, np.r_[-sizes, sizes])

    @cached_property
    def _whole(self) -> _Moves:
        most = max(_FURTHEST * np.ptp(self.layout.emission_of) / self._step, 1)
        sizes = np.unique(np.linspace(1, most, _TRIED).round()) * self._step
        return _Moves.of(self.layout, np.r_[-sizes, sizes])


def offset_words(shift: float, unit: str) -> str:
    """A shift, as a verdict tells of it."""
    return f"the spectra lie about {shift:+.2g} {unit} from the training sites'"
