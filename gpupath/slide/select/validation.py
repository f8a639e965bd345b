"""How well objects are classified on held-out subjects, and how the paper's alternatives do on the same folds."""

from collections.abc import Callable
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
    """The figures for all known objects. One that is too large is called unsuitable; one not detected gets no call."""
    probability = np.where(measured(table), probability, np.where(table["found"], 0, np.nan))
    labels, subjects = labels_of(table["suitable"].to_numpy()), table["subject"].to_numpy(str)
    unusual = np.zeros(len(table), bool) if unusual is None else unusual
    if missed := int((~table["found"]).sum()):
        protocol += f"; {missed} not detected, counted as wrong"
    figures = validation.score(
        protocol, CLASSES, labels, subjects, np.column_stack([probability, 1 - probability]), unusual
    )
    figures.predictions = figures.predictions.join(
        table.filter(["specimen", "name", "y_px", "x_px"]).reset_index(drop=True)
    )
    return figures


def validate(table: pd.DataFrame, final: Selector, training: Training) -> Validation:
    """Repeat the whole fit, search included, without each fold's subjects. `final` was fitted on them all."""
    cases = np.flatnonzero(measured(table))
    outer = folds.grouped(table["suitable"].to_numpy()[cases], table["subject"].to_numpy(str)[cases], training.folds)
    outer = [Fold(cases[fold.train], cases[fold.test]) for fold in outer]
    protocol = f"{len(table)} objects, {len(outer)} folds of whole subjects"
    probability, unusual = np.zeros(len(table)), np.zeros(len(table), bool)
    rivals = {name: np.zeros(len(table)) for name in [*_RIVALS, _SEVEN] if training.comparisons}
    curves = []
    for fold in progress.track(outer, "Validating"):
        train, test = table.iloc[fold.train], table.iloc[fold.test]
        selector = fit(train, train["suitable"], train["subject"], max_features=training.max_features)
        probability[fold.test], unusual[fold.test] = selector.probability(test), selector.unfamiliar(test)
        if training.comparisons:
            for name, rival in _RIVALS.items():
                rivals[name][fold.test] = _scores(rival, selector.features, train, test)
            rivals[_SEVEN][fold.test] = seven_features(train, test)
            curves += _curves(selector, train, test)

    figures = score(protocol, table, probability, unusual)
    if training.comparisons:
        figures.others = {name: score(protocol, table, scores) for name, scores in rivals.items()}
        figures.others["Leave one object out (optimistic)"] = _leave_one_out(table.iloc[cases], final)
        figures.tables["curves"] = _pooled(pd.concat(curves))
    return figures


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
