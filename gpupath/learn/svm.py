"""The support vector machine for two classes: tuned on the host, fitted on the device, kept as arrays."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from gpupath.device import CPU, Device
from gpupath.learn.backend import confirm, estimator, library
from gpupath.learn.folds import Fold
from gpupath.learn.probability import balanced_weights

KernelName = Literal["linear", "poly", "rbf"]

_MOST_PRODUCTS = 4000
"""The most cases whose products are all kept in memory."""


class Candidate(NamedTuple):
    """One choice of hyper-parameters. `gamma` is in units of 1 / the number of features; `poly` is cubic."""

    kernel: KernelName
    cost: float
    gamma: float = 1.0


class Svm(NamedTuple):
    """A fitted machine. `Svm(**svm._asdict())` is how it is stored and restored."""

    kernel: KernelName
    gamma: float
    support: np.ndarray
    weights: np.ndarray
    intercept: float

    def score(self, x: np.ndarray) -> np.ndarray:
        """Positive for the positive class."""
        return similarity(self.kernel, self.gamma, x, self.support) @ self.weights + self.intercept


def similarity(kernel: KernelName, gamma: float, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The kernel's value between each row of `a` and each row of `b`."""
    products, scale = a @ b.T, gamma / a.shape[1]
    if kernel == "linear":
        return products
    if kernel == "poly":
        return (scale * products + 1) ** 3
    return np.exp(-scale * ((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * products).clip(0))


def fit(x: np.ndarray, positive: np.ndarray, candidate: Candidate, device: Device = CPU) -> Svm:
    """Fit with both classes weighing the same."""
    kernel, cost, gamma = candidate
    machine = _fitted(device, x, positive, kernel=kernel, C=cost, gamma=gamma / x.shape[1], degree=3, coef0=1.0)
    support, weights = x[machine.support_], np.ravel(machine.dual_coef_)
    if kernel == "linear":
        support, weights = (weights @ support)[None], np.ones(1)
    kept = Svm(kernel, gamma, support, weights, float(np.ravel(machine.intercept_)[0]))
    confirm(device, x, kept.score, machine.decision_function)
    return kept


def fit_linear(x: np.ndarray, positive: np.ndarray, cost: float, device: Device = CPU) -> Svm:
    """`fit` of a linear machine on many features. On the host, BLAS takes the products, which libsvm is slow at."""
    if library(device) == "cuml" or len(x) > _MOST_PRODUCTS:
        return fit(x, positive, Candidate("linear", cost), device)
    machine = _fitted(CPU, x @ x.T, positive, kernel="precomputed", C=cost)
    return Svm("linear", 1.0, machine.dual_coef_ @ x[machine.support_], np.ones(1), float(machine.intercept_[0]))


def tune(
    x: np.ndarray, positive: np.ndarray, folds: Sequence[Fold], candidates: Sequence[Candidate]
) -> tuple[Candidate, np.ndarray]:
    """The candidate with the best balanced accuracy over `folds` (the first, in a tie), and its held-out scores."""
    usable = [fold for fold in folds if 0 < positive[fold.train].sum() < len(fold.train)]
    scores = np.zeros((len(candidates), len(x)))
    for kernel, gamma in dict.fromkeys((each.kernel, each.gamma) for each in candidates):
        gram = similarity(kernel, gamma, x, x)
        rows = [row for row, each in enumerate(candidates) if (each.kernel, each.gamma) == (kernel, gamma)]

        def score_fold(fold: Fold, gram: np.ndarray = gram, rows: list[int] = rows) -> None:
            inner = gram[np.ix_(fold.train, fold.train)]
            for row in rows:
                machine = _fitted(CPU, inner, positive[fold.train], kernel="precomputed", C=candidates[row].cost)
                outer = gram[np.ix_(fold.test, fold.train[machine.support_])]
                scores[row, fold.test] = outer @ machine.dual_coef_[0] + machine.intercept_[0]

        CPU.map(score_fold, usable)
    best = int(np.argmax((((scores > 0) == positive) @ balanced_weights(positive)).round(9)))
    return candidates[best], scores[best]


def _fitted(device: Device, x: np.ndarray, positive: np.ndarray, **parameters: Any) -> Any:
    from sklearn import config_context

    with config_context(assume_finite=True, skip_parameter_validation=True):
        machine = estimator(device, "svm", "SVC")(**parameters)
        return machine.fit(x, positive.astype(np.int32), sample_weight=balanced_weights(positive))
