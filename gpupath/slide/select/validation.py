"""How well objects are classified on held-out subjects, and how the paper's alternatives do on the same folds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from gpupath import progress
from gpupath.device import CPU
from gpupath.learn import folds, svm, validation
from gpupath.learn.classifier import RBF_GRID, TunedSvm
from gpupath.learn.folds import Fold
from gpupath.learn.probability import sigmoid
from gpupath.learn.svm import Candidate
from gpupath.pipeline.training import Circumstances
from gpupath.records import Validation
from gpupath.slide.measure.features import PAPER_FEATURES
from gpupath.slide.select.selector import TRIAL, Scale, Selector, fit, labels_of, standardised
from gpupath.slide.settings import CLASSES, Training

Rival = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From training features, classes and subjects, and test features, to scores from 0 to 1."""

_PAPER_FOLDS = 4


def measured(table: pd.DataFrame) -> np.ndarray:
    """The known objects that have features: those that were detected, and are not too large."""
    return np.asarray(table["too_large"] == 0)


def score(protocol: str, table: pd.DataFrame, probability: np.ndarray, unusual: np.ndarray | None = None) -> Validation:
    """The figures for all known objects, from the probability that each is suitable."""
    labels, subjects = labels_of(table["suitable"].to_numpy()), table["subject"].to_numpy(str)
    unusual = np.zeros(len(table), bool) if unusual is None else unusual
    return _placed(validation.score(protocol, CLASSES, labels, subjects, _shares(table, probability), unusual), table)


def validate(
    table: pd.DataFrame, final: Selector, training: Training, known: Sequence[Circumstances] = ()
) -> Validation:
    """Repeat the whole fit, search included, without each fold's subjects. `final` was fitted on them all.

    `known` has the circumstances of each object's slide.
    """
    labels, subjects = labels_of(table["suitable"].to_numpy()), table["subject"].to_numpy(str)
    grouped = folds.grouped(table["suitable"].to_numpy(), subjects, training.folds)
    protocol, outer = training.folds_by_column(known, subjects) or (f"{len(grouped)} folds of whole subjects", grouped)
    selectors = []

    def predict(fold: Fold) -> tuple[np.ndarray, np.ndarray]:
        train, test = _measured_rows(table, fold.train), table.iloc[fold.test]
        selectors.append(
            selector := fit(train, train["suitable"], train["subject"], max_features=training.max_features)
        )
        return _shares(test, selector.probability(test)), selector.unfamiliar(test) & measured(test)

    figures = training.validated(f"{len(table)} objects, {protocol}", labels, subjects, outer, predict, known)
    figures = replace(_placed(figures, table), by_subject=None)  # a class is an object's, and no subject's
    if training.comparisons:
        figures.others, figures.tables["curves"] = _comparisons(table, outer, selectors)
        figures.others["Leave one object out (optimistic)"] = _leave_one_out(table[measured(table)], final)
    return figures


def _measured_rows(table: pd.DataFrame, cases: np.ndarray) -> pd.DataFrame:
    return table.iloc[cases[measured(table)[cases]]]


def _shares(table: pd.DataFrame, probability: np.ndarray) -> np.ndarray:
    """(object, class). One that is too large is called unsuitable; one that was not detected gets no call."""
    probability = np.where(measured(table), probability, np.where(table["found"], 0, np.nan))
    return np.column_stack([probability, 1 - probability])


def _placed(figures: Validation, table: pd.DataFrame) -> Validation:
    """With each call's slide and place, and a word on the objects that got none."""
    places = table.filter(["specimen", "name", "y_px", "x_px"]).reset_index(drop=True)
    figures.predictions = figures.predictions.sort_values("case", ignore_index=True).join(places, on="case")
    if missed := int((~table["found"]).sum()):
        figures.protocol += f"; {missed} not detected, counted as wrong"
    return figures


def _comparisons(
    table: pd.DataFrame, outer: Sequence[Fold], selectors: Sequence[Selector]
) -> tuple[dict[str, Validation], pd.DataFrame]:
    """Other classifiers on each fold's features, and the figures for each number of features."""
    scores = {name: pd.Series(0.0, table.index) for name in [*_RIVALS, _SEVEN]}
    curves = []
    for fold, selector in zip(progress.track(outer, "Comparing"), selectors, strict=False):
        train, test = (_measured_rows(table, cases) for cases in fold)
        if len(test):
            for name, rival in _RIVALS.items():
                scores[name][test.index] = _scores(rival, selector.features, train, test)
            scores[_SEVEN][test.index] = seven_features(train, test)
            curves += _curves(selector, train, test)
    others = {
        name: score("the same folds" + " and features" * (name in _RIVALS), table, each.to_numpy())
        for name, each in scores.items()
    }
    return others, _pooled(pd.concat(curves))


def seven_features(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """The scores of the paper's classifier: a tuned RBF SVM on its seven features, standardised."""
    x, new = (part[PAPER_FEATURES].to_numpy(float) for part in (train, test))
    classes, subjects = train["suitable"].to_numpy(), train["subject"].to_numpy(str)
    return _machine(list(RBF_GRID), standardised(x), classes, subjects, standardised(new, x))


def _scores(rival: Rival, names: list[str], train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    x, new = (part[names].to_numpy(float) for part in (train, test))
    scale = Scale.of(x)
    classes, subjects = train["suitable"].to_numpy(), train["subject"].to_numpy(str)
    return rival(standardised(scale(x)), classes, subjects, standardised(scale(new), scale(x)))


def _machine(
    candidates: list[Candidate], x: np.ndarray, suitable: np.ndarray, subjects: np.ndarray, new: np.ndarray
) -> np.ndarray:
    inner = folds.grouped(suitable, subjects, _PAPER_FOLDS) if len(candidates) > 1 else []
    return sigmoid(TunedSvm(candidates).fit_with_held_out(x, suitable, inner, CPU)[0].score(new))


def _neighbours(x: np.ndarray, suitable: np.ndarray, _: np.ndarray, new: np.ndarray) -> np.ndarray:
    from sklearn.neighbors import KNeighborsClassifier

    return KNeighborsClassifier(min(3, len(x))).fit(x, suitable).predict_proba(new)[:, 1]


def _forest(x: np.ndarray, suitable: np.ndarray, _: np.ndarray, new: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(51, max_features="sqrt", class_weight="balanced", random_state=0)
    return forest.fit(x, suitable).predict_proba(new)[:, 1]


_SEVEN = "The paper's seven features"
_RIVALS: dict[str, Rival] = {
    "Linear SVM": partial(_machine, [Candidate("linear", cost) for cost in (0.1, 1.0)]),
    "Polynomial SVM": partial(_machine, [Candidate("poly", cost, 0.3) for cost in (0.3, 3.0)]),
    "3 nearest neighbours": _neighbours,
    "Random forest": _forest,
}


def _curves(selector: Selector, train: pd.DataFrame, test: pd.DataFrame) -> list[pd.DataFrame]:
    """One fold's scores, on its training and on its test objects, for each number of features."""
    both = pd.concat([train, test])
    known = {"data": np.repeat(["training", "test"], [len(train), len(test)]), "suitable": both["suitable"].to_numpy()}
    rival = partial(_machine, [TRIAL])
    return [
        pd.DataFrame({"features": size, **known, "score": _scores(rival, subset, train, both)})
        for size, subset in enumerate(selector.subsets, 1)
    ]


def _pooled(scores: pd.DataFrame) -> pd.DataFrame:
    from sklearn.metrics import recall_score, roc_auc_score, zero_one_loss

    rows = []
    for (size, data), part in scores.groupby(["features", "data"]):
        truth, called = part["suitable"], part["score"] >= 0.5
        figures = zero_one_loss(truth, called), recall_score(truth, called), roc_auc_score(truth, part["score"])
        rows.append((size, data, *figures))
    return pd.DataFrame(rows, columns=["features", "data", "error", "sensitivity", "auc"])


def _leave_one_out(table: pd.DataFrame, final: Selector) -> Validation:
    """The paper's protocol. Leaving out an object that is no support vector changes nothing, so needs no new fit."""
    z, suitable = standardised(final.scaled(table)), table["suitable"].to_numpy()
    inner = folds.grouped(suitable, table["subject"].to_numpy(str), _PAPER_FOLDS)
    best, _ = svm.tune(z, suitable, inner, RBF_GRID)
    scores = svm.fit(z, suitable, best).score(z)
    support = np.flatnonzero(np.where(suitable, scores, -scores) < 1.01)
    singles = [Fold(np.delete(np.arange(len(z)), case), np.array([case])) for case in support]
    scores[support] = svm.tune(z, suitable, singles, [best])[1][support]
    protocol = "detected objects only, with features and parameters chosen on all of them, and subjects split"
    return score(protocol, table, sigmoid(scores))
