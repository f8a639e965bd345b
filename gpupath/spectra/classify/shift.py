"""Notices a site whose shape the training sites do not explain, and whether a shift of its axis would."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpupath.learn import pca
from gpupath.spectra.classify.layout import Layout

_SITES, _COMPONENTS = 200, 12
"""How many training sites describe the usual shapes, and by how many components at most."""
_GAIN = 2.5
"""How many times smaller a shift must make the misfit. Interpolating alone, which smooths the noise, gives up to 2."""
_FURTHEST, _TRIED = 0.1, 64
"""The largest shift, as a share of the axis, and the number that are tried each way."""
_ROUNDS = 3
_FOREIGN, _LEAST_FOREIGN = 100.0, 0.01
"""A site is foreign if its misfit is this many times the largest in training, and this share of its variance."""
_FEWEST_SITES = 30
"""Fewer sites fit their own components too well to call any other foreign."""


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

    def rejections(self, x: np.ndarray) -> list[list[str]]:
        """For each site (site, feature), a reason if a shift makes it fit much better, or if it fits very badly."""
        shapes = self.layout.snv(x)[0]
        misfits = (shapes - shapes @ self.axes @ self.axes.T) ** 2
        unusual = misfits.mean(axis=1) > max(_GAIN * self.misfits[0], 1e-12)
        return [self._search(*site) if odd else [] for odd, *site in zip(unusual, shapes, misfits, strict=True)]

    def _search(self, shape: np.ndarray, misfit: np.ndarray) -> list[str]:
        shifts, sources, known = self._moves
        moved, uncovered = np.interp(sources, np.arange(len(shape)), shape), np.nonzero(~known)
        for _ in range(_ROUNDS):  # what a shift uncovers at the ends is filled in from the fit
            fitted = moved @ self.axes @ self.axes.T
            fitted += self.layout.means(moved).repeat(self.layout.sizes, axis=1)
            moved[uncovered] = fitted[uncovered]
        left = ((moved - fitted) ** 2).sum(axis=1) / (known @ misfit + 1e-300)
        left[known.mean(axis=1) < 0.5] = np.inf
        if left.min() * _GAIN > 1:
            if misfit.mean() > max(_FOREIGN * self.misfits[1], _LEAST_FOREIGN):
                return [f"unlike the training data: {misfit.mean():.0%} of its shape is in no training site"]
            return []
        shift = f"{shifts[left.argmin()]:+.2g} {self.layout.unit}"
        return [f"shifted axis: the spectra lie about {shift} from the training sites'; check the calibration"]

    @cached_property
    def _moves(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The shifts, and for each (shift, feature) the place among the features that moves there, if `known`."""
        axes = self.layout.axes
        steps = [np.median(np.diff(axis)) for axis in axes]
        most = max(_FURTHEST * np.ptp(self.layout.emission_of) / min(steps), 1)
        sizes = np.unique(np.linspace(1, most, _TRIED).round()) * min(steps)
        shifts, sources, known = np.r_[-sizes, sizes], [], []
        for start, axis, step in zip(self.layout.starts, axes, steps, strict=False):
            wanted = axis + shifts[:, None]
            sources.append(np.interp(wanted, axis, start + np.arange(len(axis))))
            nearest = sources[-1].round().astype(int) - start
            known.append(np.abs(axis[nearest] - wanted) < 0.6 * step)
        return shifts, np.hstack(sources), np.hstack(known)
