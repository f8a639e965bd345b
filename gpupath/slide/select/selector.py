"""From a table of features to the probability that each object is a suitable cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpupath.device import CPU, Device
from gpupath.errors import Error
from gpupath.learn import selection
from gpupath.learn.classifier import Classifier, standardisation
from gpupath.learn.rejection import FAR_OUTSIDE
from gpupath.learn.svm import Candidate
from gpupath.records import Model
from gpupath.slide.measure.features import FEATURES
from gpupath.slide.settings import CLASSES

TUNING_FOLDS = 10
TRIAL = Candidate("rbf", 3.0, 0.3)
"""The machine with which features are pruned, and their numbers compared."""
_SPARE = 10
"""How many more features the search hands to the pruning than the model may use."""


class Scale(NamedTuple):
    """Makes features comparable, and draws in their tails so that gross faults do not hide mild ones."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Self:
        mean, deviation = standardisation(x)
        low, centre, high = np.quantile(np.where(np.isfinite(x), x, mean), [0.25, 0.5, 0.75], axis=0)
        return cls(centre, np.maximum(high - low, deviation / 10))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.arcsinh((x - self.centre) / self.spread)


@dataclass(frozen=True, eq=False)
class Selector:
    """The chosen features, and the classifier on them."""

    features: list[str]
    scale: Scale
    classifier: Classifier
    subsets: list[list[str]]
    """The features that it would have had with one, two and so on."""

    def probability(self, table: pd.DataFrame) -> np.ndarray:
        """That each row is a suitable cell. An undefined feature counts as typical."""
        return self.classifier.predict_proba(self.scaled(table))[:, 0].round(9)

    def unfamiliar(self, table: pd.DataFrame) -> np.ndarray:
        """Whether a row has a feature that is undefined, or far outside all that training saw."""
        x = self.scaled(table)
        return np.isnan(x).any(axis=1) | (self.classifier.excess(x) > FAR_OUTSIDE).any(axis=1)

    def scaled(self, table: pd.DataFrame) -> np.ndarray:
        if missing := [name for name in self.features if name not in table]:
            raise Error(f"The model needs features that the table lacks: {', '.join(missing)}.")
        return self.scale(table[self.features].to_numpy(float))

    def to_tree(self) -> dict[str, Any]:
        """A model's `parameters`; `features` are its `feature_names`."""
        return {"scale": self.scale._asdict(), "classifier": self.classifier.to_tree(), "subsets": self.subsets}

    @classmethod
    def of(cls, model: Model) -> Self:
        tree: Mapping[str, Any] = model.parameters
        classifier = Classifier.from_tree(tree["classifier"])
        if unknown := sorted(set(model.feature_names) - set(FEATURES)):
            raise Error(f"The model uses features that this gpupath does not measure: {', '.join(unknown)}.")
        if len(model.feature_names) != len(classifier.mean_):
            raise Error(f"The model names {len(model.feature_names)} features, but has {len(classifier.mean_)}.")
        return cls(model.feature_names, Scale(**tree["scale"]), classifier, tree["subsets"])


def fit(
    table: pd.DataFrame,
    suitable: ArrayLike,
    subjects: ArrayLike | None = None,
    *,
    features: Sequence[str] | None = None,
    max_features: int = 10,
    device: Device = CPU,
) -> Selector:
    """Choose among `features` (by default, those of the 100 that `table` has), then tune and fit the RBF SVM.

    Its inner folds keep `subjects` whole, if there are two or more with objects of each class.
    """
    suitable = np.asarray(suitable, bool)
    if min(suitable.sum(), (~suitable).sum()) < 2:
        raise Error(f"Fitting needs two objects of each class, and {suitable.sum()} of {len(suitable)} are suitable.")
    CPU.require(24 * len(table) ** 2, f"Training on {len(table):,} objects")
    names = np.array([name for name in FEATURES if name in table] if features is None else features)
    groups = np.zeros(len(table)) if subjects is None else np.asarray(subjects)
    if min(len(np.unique(groups[side])) for side in (suitable, ~suitable)) < 2:
        groups = np.arange(len(table))
    x = table[names].to_numpy(float)
    scale = Scale.of(x)
    z = standardised(scale(x))
    scatter = selection.scatter(z, suitable).shrunk(len(names) / sum(z.shape))
    shortlist = selection.floating_search(scatter, max_features + _SPARE)[-1]
    subsets = selection.prune(z, suitable, shortlist, TRIAL)
    chosen = subsets[:max_features][-1]
    classifier = Classifier(inner_folds=TUNING_FOLDS, device=device).fit(
        scale(x)[:, chosen], labels_of(suitable), groups
    )
    own_scale = Scale(scale.centre[chosen], scale.spread[chosen])
    return Selector(names[chosen].tolist(), own_scale, classifier, [names[subset].tolist() for subset in subsets])


def labels_of(suitable: np.ndarray) -> np.ndarray:
    return np.where(suitable, *CLASSES)


def standardised(x: np.ndarray, like: np.ndarray | None = None) -> np.ndarray:
    """`x` with the mean and the deviation of `like`, or its own, taken out. What is undefined becomes zero."""
    mean, deviation = standardisation(x if like is None else like)
    return np.nan_to_num((x - mean) / deviation)
