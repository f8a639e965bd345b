"""Principal components: fitted on the device, kept as arrays."""

from typing import NamedTuple

import numpy as np

from gpupath.device import CPU, Device
from gpupath.learn.backend import estimator


class Pca(NamedTuple):
    mean: np.ndarray
    axes: np.ndarray
    """(component, feature), of unit length, each with its largest weight positive."""

    def scores(self, x: np.ndarray) -> np.ndarray:
        return (x - self.mean) @ self.axes.T


def fit(x: np.ndarray, components: np.ndarray, device: Device = CPU) -> Pca:
    """The principal components of `x` (case, feature) with these indices."""
    if not len(components):
        return Pca(x.mean(axis=0), np.zeros((0, x.shape[1])))
    fitted = estimator(device, "decomposition", "PCA")(n_components=int(components.max()) + 1, svd_solver="full").fit(x)
    axes = np.asarray(fitted.components_)[components]
    largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return Pca(x.mean(axis=0), axes * np.sign(largest)[:, None])
