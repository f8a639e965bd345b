"""Recipes: smoothing, baseline removal, derivatives and scaling, of each channel of each site on its own.

Nothing here is learned, so a study is preprocessed once for all its folds. Every step works on the real axis, so
channels may be ragged, unevenly spaced or masked in places.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpupath.spectra.classify.baseline import baselines, stiffness
from gpupath.spectra.classify.layout import Layout
from gpupath.spectra.settings import steps_of

_WINDOW_SHARE, _LEAST_WINDOW = 1 / 40, 5
"""The default window of the local parabolas: a share of the channel, and at least some points."""
_DERIVATIVES = {"smooth": 0, "derivative": 1, "derivative2": 2}


class Preprocessor:
    """Applies recipes to the features of one layout, and keeps the filters that it has built for them."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._built: dict[tuple[str, float | None], np.ndarray] = {}

    def __call__(self, x: np.ndarray, recipe: str) -> np.ndarray:
        """Features (site, feature) after a recipe such as `baseline+snv`. A channel that lacks a point is all NaN.

        Beside the recipes of the settings there are the paper's `scaled` and the SVM's `shapes`.
        """
        return self.joined(x, [recipe])

    def joined(self, x: np.ndarray, recipes: Sequence[str]) -> np.ndarray:
        """The features of each recipe in turn."""
        if list(recipes) == ["scaled"]:
            return self.layout.scaled(x)
        x = self.layout.level_free(x)
        if list(recipes) == ["shapes"]:
            return self.layout.shapes(x)
        return np.hstack([reduce(lambda x, step: self._step(x, *step), steps_of(recipe), x) for recipe in recipes])

    def _step(self, x: np.ndarray, step: str, width: float | None) -> np.ndarray:
        layout = self.layout
        if step == "none":
            return x
        if step == "centre":
            return layout.centred(x)
        if step == "snv":
            return layout.snv(x)[0]
        if step in ("area", "peak"):
            sizes = np.abs(x) * (self._spacing() if step == "area" else 1)
            totals = (np.add if step == "area" else np.maximum).reduceat(sizes, layout.starts[:-1], axis=1)
            return x / np.where(totals > 0, totals, np.nan)[:, layout.channel_of]
        if np.isnan(x).any():
            lacking = np.isnan(layout.means(x))[:, layout.channel_of]
            return np.where(lacking, np.nan, self._step(np.where(lacking, 0, x), step, width))
        if (step, width) not in self._built:
            axes = layout.axes
            self._built[step, width] = (
                np.hstack([stiffness(axis, width) for axis in axes])
                if step == "baseline"
                else _local_parabolas(axes, width, _DERIVATIVES[step])
            )
        built = self._built[step, width]
        return x - baselines(x, built, layout.starts) if step == "baseline" else _filtered(x, built)

    def _spacing(self) -> np.ndarray:
        """The width that each point stands for: the way to its nearer neighbour, so that a gap adds nothing."""
        return np.concatenate([_nearest(axis) for axis in self.layout.axes])


def _local_parabolas(axes: Sequence[np.ndarray], width: float | None, derivative: int) -> np.ndarray:
    """Savitzky and Golay's filter for any spacing, for `_filtered`. No window reaches across a wide gap."""
    blocks = []
    for axis in axes:
        count, step = len(axis), np.median(np.diff(axis))
        size = max(round(width / step), 3) if width else max(int(_WINDOW_SHARE * count), _LEAST_WINDOW)
        size = min(size | 1, count)
        windows = (np.arange(count) - size // 2).clip(0, count - size)[:, None] + np.arange(size)
        reach = size * np.maximum(step, _nearest(axis))
        offsets = (axis[windows] - axis[:, None]) / reach[:, None]
        powers = np.stack([np.ones_like(offsets), offsets, offsets**2 / 2], axis=1) * (np.abs(offsets) < 1)[:, None]
        inverse = np.linalg.pinv(powers @ powers.transpose(0, 2, 1), hermitian=True)
        weights = (inverse[:, [derivative]] @ powers)[:, 0] / reach[:, None] ** derivative
        blocks.append(np.zeros((count, 2 * size - 1)))
        np.put_along_axis(blocks[-1], windows - np.arange(count)[:, None] + size - 1, weights, axis=1)
    widest = max(block.shape[1] for block in blocks)
    return np.vstack([np.pad(block, [(0, 0), ((widest - block.shape[1]) // 2,) * 2]) for block in blocks])


def _filtered(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each feature as a sum of those around it, by its own `weights` (feature, neighbour)."""
    margin = np.zeros((len(x), weights.shape[1] // 2))
    return np.einsum("sfn,fn->sf", sliding_window_view(np.hstack([margin, x, margin]), weights.shape[1], 1), weights)


def _nearest(axis: np.ndarray) -> np.ndarray:
    steps = np.diff(axis)
    return np.minimum(np.r_[np.inf, steps], np.r_[steps, np.inf])
