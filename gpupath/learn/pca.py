"""Principal components: fitted on the device, kept as arrays."""

from typing import NamedTuple

import numpy as np

from gpupath.device import CPU, Device
from gpupath.learn.backend import confirm, estimator, library

_FEW = 20
"""With this many cases and features for each component, finding only those is much quicker, and as exact."""


class Pca(NamedTuple):
    mean: np.ndarray
    axes: np.ndarray
    """(component, feature), of unit length, each with its largest weight positive."""

    def scores(self, x: np.ndarray) -> np.ndarray:
        return (x - self.mean) @ self.axes.T


def fit(x: np.ndarray, components: np.ndarray, device: Device = CPU) -> Pca:
    """The principal components of `x` (case, feature) with these indices."""
    mean = x.mean(axis=0)
    if not len(components) or x.shape[1] == 1:  # cuML refuses one feature
        return Pca(mean, np.ones((len(components), x.shape[1])))
    count = int(components.max()) + 1
    few = library(device) == "sklearn" and _FEW * count < min(x.shape)
    solver = {"svd_solver": "arpack", "random_state": 0} if few else {"svd_solver": "full"}
    fitted = estimator(device, "decomposition", "PCA")(n_components=count, **solver).fit(x)
    axes = np.asarray(fitted.components_)
    confirm(device, x, Pca(mean, axes).scores, fitted.transform)
    axes = axes[components]
    largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return Pca(mean, axes * np.sign(largest)[:, None])


def leading_axes(x: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` orthonormal columns (feature, axis) that span nearly the most of `x` (case, feature), on the host.

    They are exact where `x` has no more cases or features than that, and else from a seeded power iteration.
    """
    if x.shape[1] <= count:
        return np.eye(x.shape[1])
    if len(x) <= count:
        return np.linalg.qr(x.T)[0]
    start = x.T @ np.random.default_rng(0).standard_normal((len(x), count))
    return np.linalg.qr(x.T @ (x @ start))[0]
