"""Held-out calls, and the figures that describe them."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from gpupath import progress
from gpupath.errors import Error
from gpupath.learn.folds import Fold
from gpupath.records import Validation

_RESAMPLES = 2000


def cross_validate(
    protocol: str,
    labels: np.ndarray,
    subjects: np.ndarray,
    folds: Sequence[Fold],
    predict: Callable[[Fold], tuple[np.ndarray, np.ndarray]],
) -> Validation:
    """Score `predict`, which learns from a fold's training cases alone.

    For the fold's test cases it gives the probabilities of the sorted classes, and which would be indeterminate.
    """
    classes = np.unique(labels)
    for fold in folds:
        if missing := np.setdiff1d(classes, labels[fold.train]).tolist():
            raise Error(f"The class {missing[0]!r} has too few subjects to appear in every fold's training set.")
    answers = [predict(fold) for fold in progress.track(folds, "Validating")]
    probabilities, indeterminate = (np.concatenate(part) for part in zip(*answers, strict=True))
    cases = np.concatenate([fold.test for fold in folds])
    figures = score(protocol, classes.tolist(), labels[cases], subjects[cases], probabilities, indeterminate, cases)
    figures.predictions["fold"] = np.repeat(np.arange(len(folds)) + 1, [len(fold.test) for fold in folds])
    return figures


def score(
    protocol: str,
    classes: Sequence[str],
    labels: np.ndarray,
    subjects: np.ndarray,
    probabilities: np.ndarray,
    indeterminate: np.ndarray,
    cases: np.ndarray | None = None,
    called: np.ndarray | None = None,
) -> Validation:
    """The figures for a set of calls. A case whose probabilities are NaN got no call, and counts as wrong.

    `called` is the index of each call's class; by default the likeliest.
    """
    truth = class_indices(labels, classes)
    cases = np.arange(len(truth)) if cases is None else cases
    missed = np.isnan(probabilities).any(axis=1)
    called = np.where(missed, len(classes), probabilities.argmax(axis=1) if called is None else called)
    right, indeterminate = called == truth, np.asarray(indeterminate, bool) | missed
    confusion = np.zeros((len(classes), len(classes) + 1), np.int64)
    _, firsts, case_of = np.unique(cases, return_index=True, return_inverse=True)
    votes = np.zeros((len(firsts), len(classes) + 1), np.int32)
    np.add.at(votes, (case_of, called), 1)
    np.add.at(confusion, (truth[firsts], votes.argmax(axis=1)), 1)
    present = np.unique(truth)
    recall = {str(classes[k]): float(right[truth == k].mean()) for k in present}
    shares = worst_if_missed(probabilities, truth)
    predictions = pd.DataFrame(
        {
            "case": cases,
            "subject": np.asarray(subjects, str),
            "label": np.array(classes, object)[truth],
            "called": np.array([*classes, ""], object)[called],
            "indeterminate": indeterminate,
            **{f"p_{name}": probabilities[:, k] for k, name in enumerate(classes)},
        }
    )
    return Validation(
        protocol=protocol,
        classes=[str(name) for name in classes],
        confusion=confusion,
        balanced_accuracy=float(np.mean(list(recall.values()))),
        interval=_interval(truth, right, subjects, cases),
        accuracy=float(right.mean()),
        recall=recall,
        auc=float(np.mean([auc(shares[:, k], truth == k) for k in present])),
        indeterminate_share=float(indeterminate.mean()),
        determinate_accuracy=float("nan") if indeterminate.all() else float(right[~indeterminate].mean()),
        predictions=predictions,
    )


def worst_if_missed(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """A case with no call is given 0 for its true class and 1 for the others."""
    wrong = np.arange(probabilities.shape[1]) != truth[:, None]
    return np.where(np.isnan(probabilities).any(axis=1, keepdims=True), wrong, probabilities)


def probabilities_of(validation: Validation) -> np.ndarray:
    """(call, class)."""
    return validation.predictions[[f"p_{name}" for name in validation.classes]].to_numpy(float)


def class_indices(labels: Sequence[str] | np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Each label's place in `classes`, whatever its letter case."""
    place = {str(name).casefold(): index for index, name in enumerate(classes)}
    place |= {str(name): index for index, name in enumerate(classes)}
    indices = np.array([place.get(str(label), place.get(str(label).casefold(), -1)) for label in labels], int)
    if (indices < 0).any():
        raise Error(
            f"The label {str(labels[int(indices.argmin())])!r} is not one of the model's classes, {list(classes)}."
        )
    return indices


def auc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive case outscores a negative one, ties counting half. NaN without both."""
    return weighted_auc(ranks_of(scores), positive, 1.0) if 0 < positive.sum() < len(positive) else float("nan")


def ranks_of(scores: np.ndarray) -> np.ndarray:
    """From 0, with one rank for equal scores."""
    return np.unique(scores, return_inverse=True)[1]


def weighted_auc(ranks: np.ndarray, positive: np.ndarray, weights: np.ndarray | float) -> float:
    """`auc` from the scores' ranks, with a weight for each case. A bootstrap ranks once and calls this many times."""
    hits, others = np.bincount(ranks, weights * positive), np.bincount(ranks, weights * ~positive)
    return float((hits * (others.cumsum() - others / 2)).sum() / (hits.sum() * others.sum()))


def _interval(truth: np.ndarray, right: np.ndarray, subjects: np.ndarray, cases: np.ndarray) -> list[float]:
    """The subjects' bootstrap, and never narrower than Jeffreys' interval for as many independent cases.

    The bootstrap alone would give 100 % to 100 % to any handful of cases that were all right.
    """
    rng = np.random.default_rng(0)
    subject_of, class_of = (np.unique(values, return_inverse=True)[1] for values in (subjects, truth))
    tally = np.zeros((2, subject_of.max() + 1, class_of.max() + 1))
    np.add.at(tally[0], (subject_of, class_of), right)
    np.add.at(tally[1], (subject_of, class_of), 1)
    # Subjects with the same tally are interchangeable, so drawing kinds keeps the memory level.
    kinds, counts = np.unique(tally, axis=1, return_counts=True)
    hits, totals = rng.multinomial(counts.sum(), counts / counts.sum(), _RESAMPLES) @ kinds
    whole = (totals > 0).all(axis=1)
    distinct = np.bincount(class_of[np.unique(cases, return_index=True)[1]])
    correct = distinct * tally[0].sum(axis=0) / tally[1].sum(axis=0)
    independent = rng.beta(correct + 0.5, distinct - correct + 0.5, (_RESAMPLES, len(distinct)))
    draws = (hits[whole] / totals[whole], independent)
    bounds = np.array([np.quantile(recalls.mean(axis=1), [0.025, 0.975]) for recalls in draws])
    return [float(bounds.min()), float(bounds.max())]
