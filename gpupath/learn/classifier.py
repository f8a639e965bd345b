"""The one estimator: standardise, score each pair of classes, calibrate the scores, and couple the pairs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpupath.device import CPU, Device
from gpupath.learn import folds, probability, svm
from gpupath.learn.folds import Fold
from gpupath.learn.mahalanobis import OnComponents
from gpupath.learn.svm import Candidate, Svm

RBF_GRID = tuple(Candidate("rbf", cost, gamma) for gamma in (0.1, 0.3, 1.0, 3.0) for cost in (1.0, 10.0, 100.0))
"""From smooth to flexible, so that a tie goes to the smoother."""

Machine: TypeAlias = Svm | OnComponents
"""Plain arrays whose `score` is above zero for the positive class. Any linear rule is kept as a linear `Svm`."""


class Pair(NamedTuple):
    """The training cases of two classes."""

    classes: tuple[int, int]
    """Their places among the sorted classes."""
    cases: np.ndarray
    """Indices among all cases. The fields below count within these."""
    positive: np.ndarray
    """True for the second class."""
    subjects: np.ndarray
    inner: Sequence[Fold]


class Scorer(ABC):
    """A way to tell the classes of every pair apart, which may share work between the pairs."""

    standardises: ClassVar[bool] = True
    """Whether it takes standardised features, or features at their own scale."""
    shares_folds: ClassVar[bool] = False
    """Whether all pairs must have the same inner folds."""

    @abstractmethod
    def fit_pairs(self, z: np.ndarray, pairs: Sequence[Pair], device: Device) -> Sequence[tuple[Machine, np.ndarray]]:
        """For each pair its machine, and each of its cases' score from one that was fitted without the case's fold."""


class PairScorer(Scorer):
    """A way to tell two classes apart. `z` is (case, feature), standardised, and `positive` marks one class's cases."""

    def fit_pairs(self, z: np.ndarray, pairs: Sequence[Pair], device: Device) -> list[tuple[Svm, np.ndarray]]:
        return [self.fit_with_held_out(z[pair.cases], pair.positive, pair.inner, device) for pair in pairs]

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


def standardisation(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of each column's defined values. A constant column has scale one."""
    defined = np.isfinite(x)
    if len(x) and defined.all():
        mean, spread = x.mean(axis=0, dtype=float), x.std(axis=0, dtype=float)
    else:
        count = defined.sum(axis=0).clip(1)
        mean = np.where(defined, x, 0).sum(axis=0, dtype=float) / count
        spread = np.sqrt((np.where(defined, x - mean, 0) ** 2).sum(axis=0) / count)
    return mean, np.where(spread > 1e-12 * np.abs(mean), spread, 1.0)


class Envelope:
    """Standardises features (case, feature), and tells how far a new case lies outside the training cases.

    What is learned is in the attributes that end in an underscore, and those are what is stored.
    """

    mean_: np.ndarray
    scale_: np.ndarray
    low_: np.ndarray
    high_: np.ndarray
    """With `low_`, the range of each standardised feature in training."""

    def learn_range(self, x: np.ndarray) -> Self:
        """From the training cases. Undefined values are passed over."""
        self.mean_, self.scale_ = standardisation(x)
        self.low_, self.high_ = (self.standardised(end.reduce(x)) for end in (np.fmin, np.fmax))
        return self

    def standardised(self, x: np.ndarray) -> np.ndarray:
        """At mean 0 and deviation 1. An undefined feature counts as the training mean."""
        return np.where(np.isfinite(x), (x - self.mean_) / self.scale_, 0.0)

    def excess(self, x: np.ndarray) -> np.ndarray:
        """How far each feature (case, feature) lies outside its training range, in standard deviations."""
        z = self.standardised(x)
        return np.maximum(self.low_ - z, z - self.high_).clip(0)

    def to_tree(self) -> dict[str, Any]:
        """What was learned, as plain values and arrays, for a model's `parameters`."""
        return {name.removesuffix("_"): value for name, value in vars(self).items() if name.endswith("_")}

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> Self:
        """The fitted object that `to_tree` describes."""
        fitted = cls()
        vars(fitted).update({f"{name}_": value for name, value in tree.items()})
        return fitted


class Classifier(Envelope):
    """Class probabilities from a table of features, with scikit-learn's `fit`, `predict_proba` and `classes_`.

    Once fitted it is plain arrays, and predicts in NumPy whatever fitted it.

    Args:
        scorer: how each pair of classes is told apart; by default a tuned RBF SVM.
        inner_folds: how many folds of whole subjects tune the scorer and calibrate its scores.
        device: where the final machines are fitted: by cuML on a GPU that has it, and else by scikit-learn.
        shrink: trust the calibration only as far as the number of subjects allows, for studies with many cases each.

    Example:
        >>> classifier = Classifier().fit(x, labels, subjects)
        >>> classifier.classes_[classifier.predict_proba(new).argmax(axis=1)]
    """

    classes_: np.ndarray
    machines_: list[Any]
    """A `Machine` for each pair of classes, of the kind that the scorer gives."""
    sigmoids_: np.ndarray
    """Slope and offset for each pair of classes."""
    standardises_: bool = True
    held_out: list[tuple[Pair, np.ndarray]]
    """Each pair with its inner folds' scores, after `fit`. It is not stored."""

    def __init__(
        self, scorer: Scorer | None = None, inner_folds: int = 5, device: Device = CPU, shrink: bool = False
    ) -> None:
        self.scorer, self.inner_folds, self.device, self.shrink = scorer or TunedSvm(), inner_folds, device, shrink

    def fit(
        self, x: np.ndarray, y: ArrayLike, subjects: ArrayLike | None = None, inner: Sequence[Fold] | None = None
    ) -> Self:
        """Learn everything from these cases alone.

        Args:
            x: (case, feature).
            y: each case's class.
            subjects: each case's subject. Without them, each case is a subject of its own.
            inner: folds for all pairs to share. Without them, each pair has its own.
        """
        labels, groups = np.asarray(y), np.arange(len(x)) if subjects is None else np.asarray(subjects)
        self.classes_, self.standardises_ = np.unique(labels), self.scorer.standardises
        if inner is None and self.scorer.shares_folds:
            inner = folds.grouped(labels, groups, self.inner_folds)
        pairs = pairs_of(labels, groups, self.inner_folds if inner is None else inner)
        machines, scores = zip(*self.scorer.fit_pairs(self.learn_range(x)._input(x), pairs, self.device), strict=True)
        self.machines_, self.held_out = list(machines), list(zip(pairs, scores, strict=True))
        self.sigmoids_ = np.array([probability.fit_sigmoid(own, pair.positive) for pair, own in self.held_out])
        if self.shrink:
            counts = np.array([len(np.unique(groups[labels == name])) for name in self.classes_])
            self.sigmoids_ = probability.shrunk(self.sigmoids_, scores, counts)
        return self

    def predict_pairs(self, x: np.ndarray) -> np.ndarray:
        """(case, pair): the probability of each pair's second class against its first, under equal priors."""
        z = self._input(x)
        scores = np.column_stack([machine.score(z) for machine in self.machines_])
        return probability.sigmoid(scores * self.sigmoids_[:, 0] + self.sigmoids_[:, 1])

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        """(case, class), under equal priors. An undefined feature counts as the training mean."""
        return probability.couple(self.predict_pairs(x), len(self.classes_))

    def to_tree(self) -> dict[str, Any]:
        machines = [each._asdict() for each in self.machines_]
        return super().to_tree() | {"classes": self.classes_.tolist(), "machines": machines}

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> Self:
        machines = [Svm(**each) if "kernel" in each else OnComponents(**each) for each in tree["machines"]]
        return super().from_tree({**tree, "classes": np.array(tree["classes"]), "machines": machines})

    def _input(self, x: np.ndarray) -> np.ndarray:
        if self.standardises_:
            return self.standardised(x)
        return x if np.isfinite(x).all() else np.where(np.isfinite(x), x, self.mean_)


def pairs_of(labels: np.ndarray, subjects: np.ndarray, inner: int | Sequence[Fold]) -> list[Pair]:
    """Every pair of the sorted classes: with this many folds of its own, or with its part of these folds."""
    classes, found = np.unique(labels), []
    for first, second in probability.pairs(len(classes)):
        cases = np.flatnonzero(np.isin(labels, classes[[first, second]]))
        positive = labels[cases] == classes[second]
        if isinstance(inner, int):
            own = folds.grouped(positive, subjects[cases], inner)
        else:
            own = [Fold(*(np.flatnonzero(np.isin(cases, part)) for part in fold)) for fold in inner]
        found.append(Pair((first, second), cases, positive, subjects[cases], own))
    return found
