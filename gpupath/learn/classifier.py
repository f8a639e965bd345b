"""A table of features to class probabilities: standardise, one SVM a pair of classes, calibrate, couple."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpupath.device import CPU, Device
from gpupath.learn import folds, probability, svm
from gpupath.learn.folds import Fold
from gpupath.learn.svm import Candidate, Svm

RBF_GRID = tuple(Candidate("rbf", cost, gamma) for gamma in (0.1, 0.3, 1.0, 3.0) for cost in (1.0, 10.0, 100.0))
"""From smooth to flexible, so that a tie goes to the smoother."""

FitPair = Callable[[np.ndarray, np.ndarray, list[Fold]], tuple[Svm, np.ndarray]]
"""From two classes' standardised cases, which are positive, and folds, to a machine and each case's held-out score."""


@dataclass(frozen=True, eq=False)
class Classifier:
    classes: list[str]
    mean: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """With `low`, the range of each standardised feature in training."""
    machines: list[Svm]
    sigmoids: np.ndarray
    """Slope and offset for each pair of classes."""

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        labels: np.ndarray,
        subjects: np.ndarray,
        candidates: Sequence[Candidate] = RBF_GRID,
        fold_count: int = 5,
        device: Device = CPU,
    ) -> Self:
        """Learn everything from these cases alone; tuning and calibration use folds of whole subjects."""

        def fit_pair(z: np.ndarray, positive: np.ndarray, inner: list[Fold]) -> tuple[Svm, np.ndarray]:
            best, held_out = svm.tune(z, positive, inner, candidates)
            return svm.fit(z, positive, best, device), held_out

        return cls.of_pairs(x, labels, subjects, fit_pair, fold_count)

    @classmethod
    def of_pairs(
        cls, x: np.ndarray, labels: np.ndarray, subjects: np.ndarray, fit_pair: FitPair, fold_count: int = 5
    ) -> Self:
        """As `fit`, with each pair's machine made by `fit_pair`."""
        classes = np.unique(labels)
        mean, scale = standardisation(x)
        z = _standardised(x, mean, scale)
        machines, sigmoids = [], []
        for first, second in probability.pairs(len(classes)):
            cases = np.isin(labels, classes[[first, second]])
            positive = labels[cases] == classes[second]
            machine, held_out = fit_pair(z[cases], positive, folds.grouped(positive, subjects[cases], fold_count))
            machines.append(machine)
            sigmoids.append(probability.fit_sigmoid(held_out, positive))
        return cls(classes.tolist(), mean, scale, z.min(axis=0), z.max(axis=0), machines, np.array(sigmoids))

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        """(case, class), under equal priors. An undefined feature counts as the training mean."""
        z = _standardised(x, self.mean, self.scale)
        scores = np.column_stack([machine.score(z) for machine in self.machines])
        pairwise = probability.sigmoid(scores * self.sigmoids[:, 0] + self.sigmoids[:, 1])
        return probability.couple(pairwise, len(self.classes))

    def excess(self, x: np.ndarray) -> np.ndarray:
        """How far each feature (case, feature) lies outside its training range, in standard deviations."""
        z = _standardised(x, self.mean, self.scale)
        return np.maximum(self.low - z, z - self.high).clip(0)

    def to_tree(self) -> dict[str, Any]:
        """Plain values and arrays, for a model's `parameters`."""
        return {**vars(self), "machines": [machine._asdict() for machine in self.machines]}

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> Self:
        return cls(**{**tree, "machines": [Svm(**machine) for machine in tree["machines"]]})


def standardisation(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of each column's defined values. A constant column has scale one."""
    defined = np.isfinite(x)
    count = defined.sum(axis=0).clip(1)
    mean = np.where(defined, x, 0).sum(axis=0, dtype=float) / count
    spread = np.sqrt((np.where(defined, x - mean, 0) ** 2).sum(axis=0) / count)
    return mean, np.where(spread > 1e-12 * np.abs(mean), spread, 1.0)


def _standardised(x: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(x), (x - mean) / scale, 0.0)
