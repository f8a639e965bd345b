"""From a table of features to the probability that each object is a suitable cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpupath.device import CPU, Device, choose
from gpupath.errors import Error
from gpupath.learn import selection
from gpupath.learn.classifier import Classifier, standardisation
from gpupath.learn.rejection import FAR_OUTSIDE
from gpupath.learn.svm import Candidate
from gpupath.records import Model
from gpupath.slide.measure.features import FEATURES, FIRST_REVISION, REVISION
from gpupath.slide.settings import CLASSES

Columns: TypeAlias = pd.DataFrame | Mapping[str, np.ndarray]
"""A table, a row an object. Plain arrays by name are far quicker to use than pandas."""

TUNING_FOLDS = 10
TRIAL = Candidate("rbf", 3.0, 0.3)
"""The machine with which features are pruned, and their numbers compared."""
_SPARE = 10
"""How many more features the search hands to the pruning than the model may use."""
_NUCLEATED = 0.9
_DIGITS = 9
_BOOKKEEPING = [
    *("id", "rank", "probability", "visit", "stage_x_um", "stage_y_um", "y_px", "x_px"),
    *("at_border", "too_large", "unusual", "no_nucleus", "suitable", "subject", "slide"),
]
"""Columns of a result, and of `label_objects`, that are no measurements."""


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
    nucleated: bool = True
    """Nearly all the suitable objects that it was fitted on had a nucleus, so one without is never selected."""
    threshold: float = 0.5
    """The probability from which an object counts as suitable."""

    def probability(self, table: Columns) -> np.ndarray:
        """That each row is a suitable cell. An undefined feature counts as typical."""
        return self.classifier.predict_proba(self.scaled(table))[:, 0].round(_DIGITS)

    def unfamiliar(self, table: Columns) -> np.ndarray:
        """Whether a row has a feature that is undefined, or far outside all that training saw."""
        x = self.scaled(table)
        return np.isnan(x).any(axis=1) | (self.classifier.excess(x) > FAR_OUTSIDE).any(axis=1)

    def lacks_nucleus(self, table: Columns) -> np.ndarray:
        """Whether a row has no nucleus, where suitable cells have one. It needs the column `nucleus_count`."""
        return (
            np.asarray(table["nucleus_count"]) < 0.5 if self.nucleated else np.zeros(len(table[self.features[0]]), bool)
        )

    def scaled(self, table: Columns) -> np.ndarray:
        if missing := [name for name in self.features if name not in table]:
            raise Error(f"The model needs features that the table lacks: {', '.join(missing)}.")
        return self.scale(np.column_stack([np.asarray(table[name], float) for name in self.features]))

    def to_tree(self) -> dict[str, Any]:
        """A model's `parameters`; `features` are its `feature_names`."""
        learned = {"scale": self.scale._asdict(), "classifier": self.classifier.to_tree(), "subsets": self.subsets}
        return learned | {"nucleated": self.nucleated, "revision": REVISION}

    @classmethod
    def of(cls, model: Model) -> Self:
        tree: Mapping[str, Any] = model.parameters
        classifier = Classifier.from_tree(tree["classifier"])
        if unknown := sorted(set(model.feature_names) - set(FEATURES)):
            raise Error(f"The model uses features that this gpupath does not measure: {', '.join(unknown)}.")
        if len(model.feature_names) != len(classifier.mean_):
            raise Error(f"The model names {len(model.feature_names)} features, but has {len(classifier.mean_)}.")
        if (revision := tree.get("revision", 1)) > REVISION:
            raise Error("The model's features were measured by a later gpupath. Upgrade, or train it again with this.")
        names = [FIRST_REVISION.get(name, name) if revision == 1 else name for name in model.feature_names]
        threshold = 0.5 if model.threshold is None else model.threshold
        if model.threshold is not None and model.validation and model.validation.positive != CLASSES[0]:
            threshold = round(1 - threshold + 10**-_DIGITS, _DIGITS)  # at the other class's threshold, it is called
        return cls(names, Scale(**tree["scale"]), classifier, tree["subsets"], tree.get("nucleated", True), threshold)


def fit(
    table: pd.DataFrame,
    suitable: ArrayLike,
    subjects: ArrayLike | None = None,
    *,
    features: Sequence[str] | None = None,
    max_features: int = 10,
    positive: str = CLASSES[0],
    device: Device | str = "cpu",
) -> Selector:
    """Choose the features that tell suitable objects from the rest, then tune and fit an RBF SVM on them.

    Args:
        table: A row an object, from `measure_objects` or with columns of your own.
        suitable: For each row, true or false, 1 or 0, or the name of its class.
        subjects: Each row's subject. Inner folds keep subjects whole, if two or more have objects of each class.
        features: The columns to choose among. By default, gpupath's own features if most columns are those; or else
            every column of numbers, but for one that repeats `suitable` or `subjects`.
        max_features: How many of them the selector may use.
        positive: The class that counts as suitable, where classes are named. Case and a subclass after a colon are
            ignored.
        device: Where the SVM is fitted: `auto`, `cpu` or `cuda`.

    Example:
        >>> selector = slide.fit(table, table["kind"], table["patient"], positive="isolated")
        >>> selector.probability(new_table)
    """
    suitable = _as_truth(suitable, positive)
    if len(suitable) != len(table) or (subjects is not None and np.shape(subjects) != suitable.shape):
        raise Error(f"The table has {len(table)} rows: `suitable` and `subjects` need one value for each.")
    if min(suitable.sum(), (~suitable).sum()) < 2:
        raise Error(f"Fitting needs two objects of each class, and {suitable.sum()} of {len(suitable)} are suitable.")
    CPU.require(24 * len(table) ** 2, f"Training on {len(table):,} objects")
    names = np.array(_usable(table, suitable, subjects) if features is None else features, object)
    if not len(names) or not set(names) <= set(table.select_dtypes(["number", "bool"])):
        raise Error(f"Features must be columns of numbers in the table, and these are {names.tolist()}.")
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
    on = choose(device).device if isinstance(device, str) else device
    classifier = Classifier(inner_folds=TUNING_FOLDS, device=on).fit(scale(x)[:, chosen], labels_of(suitable), groups)
    own_scale = Scale(scale.centre[chosen], scale.spread[chosen])
    nucleated = "nucleus_count" in table and (table["nucleus_count"][suitable] >= 0.5).mean() >= _NUCLEATED
    subsets_by_name = [names[subset].tolist() for subset in subsets]
    return Selector(names[chosen].tolist(), own_scale, classifier, subsets_by_name, bool(nucleated))


def _as_truth(suitable: ArrayLike, positive: str) -> np.ndarray:
    values = pd.Series(np.asarray(suitable, object))
    if values.isna().any():
        raise Error(f"Row {values.isna().argmax()} has no class. Leave such rows out.")
    if values.isin([0, 1]).all():
        return values.to_numpy(bool)
    classes = values.astype(str).str.partition(":")[0].str.strip().str.casefold()
    if not (truth := classes == str(positive).casefold()).any():
        raise Error(f"No row has the class {positive!r}. Name one of {sorted(set(classes))[:8]} with positive=.")
    return truth.to_numpy(bool)


def _usable(table: pd.DataFrame, suitable: np.ndarray, subjects: ArrayLike | None) -> list[str]:
    """The columns that are taken for features when none are named."""
    numbers = table.select_dtypes("number").drop(columns=_BOOKKEEPING, errors="ignore")
    if 2 * len(ours := [name for name in FEATURES if name in numbers]) >= numbers.shape[1]:
        return ours
    known = [pd.factorize(np.asarray(each))[0] for each in (suitable, subjects) if each is not None]
    repeats = [each for each in known if each.max() < len(each) - 1]  # any measurement tells all rows apart
    return [name for name in numbers if not any((pd.factorize(numbers[name])[0] == each).all() for each in repeats)]


def labels_of(suitable: np.ndarray) -> np.ndarray:
    return np.where(suitable, *CLASSES)


def standardised(x: np.ndarray, like: np.ndarray | None = None) -> np.ndarray:
    """`x` with the mean and the deviation of `like`, or its own, taken out. What is undefined becomes zero."""
    mean, deviation = standardisation(x if like is None else like)
    return np.nan_to_num((x - mean) / deviation)
