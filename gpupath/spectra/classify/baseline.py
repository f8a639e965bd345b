"""Asymmetric least squares (Eilers and Boelens): a stiff curve under a spectrum, which its peaks barely lift."""

import numpy as np

from gpupath.device import CPU
from gpupath.kernels import compiled, for_little_work

_SHARE, _LEAST = 1 / 30, 1.5
"""The default length over which a baseline is stiff: a share of the channel, and at least some points.

In points, its fourth power is the usual smoothness, lambda.
"""
_STIFFEST = 1000.0
"""In points. Beyond it, double precision cannot solve for a baseline."""
_ABOVE, _ROUNDS = 0.01, 10
"""The weight of the points above a baseline, and the most rounds of weighing them."""
_FEW_POINTS = 10_000
_BATCH_POINTS = 2**15


def stiffness(axis: np.ndarray, width: float | None) -> np.ndarray:
    """The penalty on a curve's second derivative, as the diagonal and the two below it (3, point)."""
    bands = np.zeros((3, len(axis)))
    if len(axis) < 3:
        return bands
    step = np.median(np.diff(axis))
    points = min(max(width / step if width else _SHARE * len(axis), _LEAST), _STIFFEST)
    steps = (np.diff(axis) / step).clip(0.25)
    left, right = steps[:-1], steps[1:]
    terms = np.array([1 / left, -1 / left - 1 / right, 1 / right]) * points**2 / np.sqrt((left + right) / 2)
    for below in range(3):
        for first in range(3 - below):
            bands[below, first : first + len(left)] += terms[first] * terms[first + below]
    return bands


def baselines(x: np.ndarray, bands: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Of features (site, feature), given each channel's `stiffness` side by side, and the layout's `starts`."""
    x = np.ascontiguousarray(x, float)
    curves, step = np.empty_like(x), max(_BATCH_POINTS // x.shape[1], 1)
    if x.size <= _FEW_POINTS:
        for_little_work(_fit)(x, bands, starts, curves)
    else:
        CPU.map(lambda at: _fit(x[at : at + step], bands, starts, curves[at : at + step]), range(0, len(x), step))
    return curves


@compiled
def _fit(x: np.ndarray, bands: np.ndarray, starts: np.ndarray, curves: np.ndarray) -> None:
    """Solve (penalty + weights) curve = weights y as L D L', and weigh again, until no weight changes.

    LAPACK's banded solver takes five times as long, since it makes two calls to BLAS for each point.
    """
    weights, near, far = np.empty((3, x.shape[1]))  # the last two are L's diagonals, by their column
    for site in range(len(x)):
        y, curve = x[site], curves[site]
        weights[:] = 1
        for channel in range(len(starts) - 1):
            first, stop = starts[channel], starts[channel + 1]
            for _ in range(_ROUNDS):
                # What the two points before have left to subtract from this row, and the one before from the next.
                diagonal = beside = right = next_diagonal = next_right = 0.0
                for i in range(first, stop):
                    inverse = 1 / (bands[0, i] + weights[i] - diagonal)
                    below, further, solved = bands[1, i] - beside, bands[2, i], weights[i] * y[i] - right
                    to_next, to_far = below * inverse, further * inverse
                    near[i], far[i], curve[i] = to_next, to_far, solved * inverse
                    diagonal, beside, right = (
                        next_diagonal + below * to_next,
                        below * to_far,
                        next_right + solved * to_next,
                    )
                    next_diagonal, next_right = further * to_far, solved * to_far
                one = two = 0.0
                changed = False
                for i in range(stop - 1, first - 1, -1):
                    one, two = curve[i] - far[i] * two - near[i] * one, one
                    weight = _ABOVE if y[i] > one else 1 - _ABOVE
                    changed |= weight != weights[i]
                    curve[i], weights[i] = one, weight
                if not changed:
                    break
