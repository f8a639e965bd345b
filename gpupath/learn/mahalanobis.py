"""Two classes, and each case to the one at the smaller Mahalanobis distance.

A score is the distance to the negative class less that to the positive class. Far from zero it grows only as a
logarithm, so that one remote case cannot flatten a calibration.
"""

from typing import NamedTuple

import numpy as np


class Mahalanobis(NamedTuple):
    means: np.ndarray
    """(class, feature), the negative class first."""
    whiteners: np.ndarray
    """(class, feature, feature): each takes its class's covariance to the identity."""

    def whitened(self, x: np.ndarray) -> np.ndarray:
        """(class, case, feature): the way from each class's mean to each case, in its standard deviations."""
        return (x - self.means[:, None]) @ self.whiteners

    def score(self, x: np.ndarray) -> np.ndarray:
        to_negative, to_positive = np.linalg.norm(self.whitened(x), axis=2)
        return np.arcsinh(to_negative - to_positive)


class OnComponents(NamedTuple):
    """`Mahalanobis` on some principal components of some of the features."""

    columns: np.ndarray
    centre: np.ndarray
    axes: np.ndarray
    """(component, column)."""
    means: np.ndarray
    whiteners: np.ndarray

    def components(self, x: np.ndarray) -> np.ndarray:
        return (x[:, self.columns] - self.centre) @ self.axes.T

    def score(self, x: np.ndarray) -> np.ndarray:
        return Mahalanobis(self.means, self.whiteners).score(self.components(x))


def fit(x: np.ndarray, positive: np.ndarray, pooled: bool) -> Mahalanobis:
    """With each class's own covariance, or with that of both."""
    members = np.array([~positive, positive], float)
    means = members @ x / members.sum(axis=1, keepdims=True).clip(1)
    centred = (x - means[:, None]) * members[:, :, None]
    scatter = centred.transpose(0, 2, 1) @ centred
    covariances = (scatter + pooled * scatter[::-1]) / _freedom(positive, pooled)[:, None, None]
    variances, axes = np.linalg.eigh(covariances)
    return Mahalanobis(means, axes / np.sqrt(np.maximum(variances, 1e-15 * variances[:, -1:]))[:, None])


def left_out_scores(x: np.ndarray, positive: np.ndarray, pooled: bool) -> np.ndarray:
    """Each case's score from a fit to all the others. Sherman and Morrison's formula saves the refitting."""
    side, cases = positive.astype(int), np.arange(len(x))
    freedom, sizes = _freedom(positive, pooled), np.bincount(side, minlength=2)
    offsets = fit(x, positive, pooled).whitened(x) / np.sqrt(freedom)[:, None, None]
    own, other = offsets[side, cases], offsets[1 - side, cases]
    stretch = (sizes / (sizes - 1).clip(1))[side]
    leverage = (own * own).sum(axis=1)
    kept = (1 - stretch * leverage).clip(1e-12)
    to_own = (freedom[side] - 1) * stretch**2 * leverage / kept
    to_other = (other * other).sum(axis=1) + pooled * stretch * (own * other).sum(axis=1) ** 2 / kept
    to_other *= freedom[1 - side] - pooled
    return np.arcsinh(np.sqrt(to_other) - np.sqrt(to_own)) * (2 * side - 1)


def _freedom(positive: np.ndarray, pooled: bool) -> np.ndarray:
    own = np.bincount(positive, minlength=2) - 1
    return (own + pooled * own[::-1]).clip(1)
