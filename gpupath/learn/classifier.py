"""The one estimator: standardise, score each pair of classes, calibrate the scores, and couple the pairs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpupath.device import CPU, Device
from gpupath.learn import folds, probability, svm
from gpupath.learn.folds import Fold
from gpupath.learn.svm import Candidate, Svm

RBF_GRID = tuple(Candidate("rbf", cost, gamma) for gamma in (0.1, 0.3, 1.0, 3.0) for cost in (1.0, 10.0, 100.0))
"""From smooth to flexible, so that a tie goes to the smoother."""


class PairScorer(ABC):
    """A way to tell two classes apart. `z` is (case, feature), standardised, and `positive` marks one class's cases."""

    @abstractmethod
    def fit(self, z: np.ndarray, positive: np.ndarray, device: Device) -> Svm:
        """A machine whose `score` is above zero for the positive class."""

    def fit_with_held_out(
        self, z: np.ndarray, positive: np.ndarray, inner: Sequence[Fold], device: Device
    ) -> tuple[Svm, np.ndarray]:
        """The machine, and each case's score from one that was fitted without its fold."""
        held_out = np.zeros(len(z))
        for train, test in inner:
            if 0 < positive[train].sum() < len(train):
                held_out[test] = self.fit(z[train], positive[train], CPU).score(z[test])
        return self.fit(z, positive, device), held_out


@dataclass(frozen=True)
class TunedSvm(PairScorer):
    """The SVM that does best over the inner folds; with no folds, the first candidate."""

    candidates: Sequence[Candidate] = RBF_GRID

    def fit(self, z: np.ndarray, positive: np.ndarray, device: Device) -> Svm:
        return svm.fit(z, positive, self.candidates[0], device)

    def fit_with_held_out(
        self, z: np.ndarray, positive: np.ndarray, inner: Sequence[Fold], device: Device
    ) -> tuple[Svm, np.ndarray]:
        best, held_out = svm.tune(z, positive, inner, self.candidates)
        return svm.fit(z, positive, best, device), held_out


class Classifier:
    """Class probabilities from a table of features, with scikit-learn's `fit`, `predict_proba` and `classes_`.

    Once fitted it is plain arrays, and predicts in NumPy whatever fitted it.

    Args:
        scorer: how each pair of classes is told apart; by default a tuned RBF SVM.
        inner_folds: how many folds of whole subjects tune the scorer and calibrate its scores.
        device: where the final machines are fitted.
    """

    classes_: np.ndarray
    mean_: np.ndarray
    scale_: np.ndarray
    low_: np.ndarray
    high_: np.ndarray
    """With `low_`, the range of each standardised feature in training."""
    machines_: list[Svm]
    sigmoids_: np.ndarray
    """Slope and offset for each pair of classes."""

    def __init__(self, scorer: PairScorer | None = None, inner_folds: int = 5, device: Device = CPU) -> None:
        self.scorer, self.inner_folds, self.device = scorer or TunedSvm(), inner_folds, device

    def fit(self, x: np.ndarray, y: ArrayLike, subjects: ArrayLike | None = None) -> Self:
        """Learn everything from these cases alone. With no `subjects`, each case is a subject of its own."""
        labels, groups = np.asarray(y), np.arange(len(x)) if subjects is None else np.asarray(subjects)
        self.classes_, (self.mean_, self.scale_) = np.unique(labels), standardisation(x)
        z = self._standardised(x)
        self.low_, self.high_, self.machines_, sigmoids = z.min(axis=0), z.max(axis=0), [], []
        for first, second in probability.pairs(len(self.classes_)):
            cases = np.isin(labels, self.classes_[[first, second]])
            positive = labels[cases] == self.classes_[second]
            inner = folds.grouped(positive, groups[cases], self.inner_folds)
            machine, held_out = self.scorer.fit_with_held_out(z[cases], positive, inner, self.device)
            self.machines_.append(machine)
            sigmoids.append(probability.fit_sigmoid(held_out, positive))
        self.sigmoids_ = np.array(sigmoids)
        return self

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        """(case, class), under equal priors. An undefined feature counts as the training mean."""
        z = self._standardised(x)
        scores = np.column_stack([machine.score(z) for machine in self.machines_])
        pairwise = probability.sigmoid(scores * self.sigmoids_[:, 0] + self.sigmoids_[:, 1])
        return probability.couple(pairwise, len(self.classes_))

    def excess(self, x: np.ndarray) -> np.ndarray:
        """How far each feature (case, feature) lies outside its training range, in standard deviations."""
        z = self._standardised(x)
        return np.maximum(self.low_ - z, z - self.high_).clip(0)

    def to_tree(self) -> dict[str, Any]:
        """What was learned, as plain values and arrays, for a model's `parameters`."""
        tree = {name.removesuffix("_"): value for name, value in vars(self).items() if name.endswith("_")}
        return tree | {"classes": self.classes_.tolist(), "machines": [each._asdict() for each in self.machines_]}

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> Self:
        """The fitted classifier that `to_tree` describes."""
        parts = {**tree, "classes": np.array(tree["classes"]), "machines": [Svm(**each) for each in tree["machines"]]}
        classifier = cls()
        vars(classifier).update({f"{name}_": value for name, value in parts.items()})
        return classifier

    def _standardised(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(x), (x - self.mean_) / self.scale_, 0.0)


def standardisation(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of each column's defined values. A constant column has scale one."""
    defined = np.isfinite(x)
    count = defined.sum(axis=0).clip(1)
    mean = np.where(defined, x, 0).sum(axis=0, dtype=float) / count
    spread = np.sqrt((np.where(defined, x - mean, 0) ** 2).sum(axis=0) / count)
    return mean, np.where(spread > 1e-12 * np.abs(mean), spread, 1.0)
