"""The figures that a paper reports of a validation, each with a 95 % interval from resampling subjects.

A bootstrap is too sure of few cases, and certain of a perfect score. So each interval is widened, where need be, to
the one that as many independent cases would give: Jeffreys' for shares, and Newcombe's for an AUC.
"""

from collections.abc import Callable
from itertools import chain

import numpy as np
import pandas as pd

from gpupath.errors import Error
from gpupath.learn.validation import class_indices, probabilities_of, ranks_of, weighted_auc, worst_if_missed
from gpupath.records import Validation

_RESAMPLES = 1000
_BOUNDS, _Z = (0.025, 0.975), 1.96
_COLUMNS = ["figure", "value", "low", "high"]

Figure = Callable[[np.ndarray], float]
"""From a weight for each call to a figure."""


class _Calls:
    """A validation's calls, and its figures as functions of their weights."""

    def __init__(self, validation: Validation) -> None:
        calls = validation.predictions
        self.truth = class_indices(calls["label"].tolist(), validation.classes)
        self.called = pd.Index(validation.classes).get_indexer(calls["called"])
        self.shares = worst_if_missed(probabilities_of(validation), self.truth)
        self.present = np.unique(self.truth)
        self._cases = calls["case"].to_numpy()
        # Numbered as they come, so that their names change no interval. A lone subject's cases are resampled instead.
        self._subjects = pd.factorize(calls["subject" if calls["subject"].nunique() > 1 else "case"])[0]

    def resampled(self, *figures: Figure) -> np.ndarray:
        """(figure, resample), with the study itself first. NaN where a resample lacks a class."""
        rng, count = np.random.default_rng(0), self._subjects.max() + 1
        drawn = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(_RESAMPLES))
        resamples = (each[self._subjects] for each in chain([np.ones(count)], drawn))
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.transpose([[figure(weights) for figure in figures] for weights in resamples])

    def share(self, right: np.ndarray, among: np.ndarray) -> Figure:
        return lambda weights: weights[right & among].sum() / weights[among].sum()

    def independent(self, share: float, among: np.ndarray, seed: int) -> np.ndarray:
        """Draws of a share from Jeffreys' posterior."""
        count = self.count(among)
        return np.random.default_rng(seed).beta(share * count + 0.5, (1 - share) * count + 0.5, _RESAMPLES)

    def count(self, among: np.ndarray) -> int:
        return len(np.unique(self._cases[among]))

    def balanced_accuracy(self) -> Figure:
        recalls = [self.share(self.called == k, self.truth == k) for k in self.present]
        return lambda weights: sum(recall(weights) for recall in recalls) / len(recalls)

    def auc(self) -> Figure:
        """The mean over the classes of each against the rest."""
        ranked = [(ranks_of(self.shares[:, k]), self.truth == k) for k in self.present]
        return lambda weights: sum(weighted_auc(*each, weights) for each in ranked) / len(ranked)

    def brier(self) -> Figure:
        """From 0 to 1 for any number of classes."""
        errors = ((self.shares - np.eye(self.shares.shape[1])[self.truth]) ** 2).sum(axis=1) / 2
        return lambda weights: (weights * errors).sum() / weights.sum()


def statistics(validation: Validation, prevalence: float | None = None) -> pd.DataFrame:
    """The figures of a validation, with their 95 % intervals.

    Args:
        validation: `model.validation`, what `evaluate` gave, or the `by_subject` of either.
        prevalence: the share of the positive class where the model is to be used, for the predictive values.

    Returns:
        A row a `figure`, with its `value`, `low` and `high`. With a positive class there are sensitivity and
        specificity; otherwise, the recall of each class by its name.

    Example:
        >>> gpupath.statistics(spectra.evaluate("new.csv", "model.h5"), prevalence=0.1)
    """
    if prevalence is not None and not (0 < prevalence < 1 and validation.positive):
        raise Error("prevalence must lie between 0 and 1, and needs a model that was trained with --positive CLASS.")
    calls, names = _Calls(validation), validation.classes
    shares = {f"recall of {names[k]}": (calls.called == k, calls.truth == k) for k in calls.present}
    if validation.sensitivity is not None and validation.specificity is not None:
        sought = names.index(str(validation.positive))
        shares = shares if len(names) > 2 else {}
        shares["sensitivity"] = (calls.called == sought, calls.truth == sought)
        shares["specificity"] = ((calls.called != sought) & (calls.called >= 0), calls.truth != sought)
    area, brier, *found = calls.resampled(calls.auc(), calls.brier(), *(calls.share(*each) for each in shares.values()))
    draws = {
        name: (own, calls.independent(own[0], among, seed))
        for seed, ((name, (_, among)), own) in enumerate(zip(shares.items(), found, strict=True))
    }
    if prevalence and "sensitivity" in draws:
        pairs = list(zip(draws["sensitivity"], draws["specificity"], strict=True))
        for name, share, order in (("positive", prevalence, 1), ("negative", 1 - prevalence, -1)):
            own, independent = (_predictive(share, *pair[::order]) for pair in pairs)
            draws[f"{name} predictive value at a prevalence of {prevalence:g}"] = own, independent
    rows = [("balanced accuracy", validation.balanced_accuracy, *validation.interval)]
    rows += [(name, own[0], *_interval(own[1:], independent)) for name, (own, independent) in draws.items()]
    if len(calls.present) > 1:
        counts = [calls.count(calls.truth == k) for k in calls.present]
        low, high = _interval(area[1:])
        floor = _newcombe(area[0], min(counts), sum(counts) - min(counts))
        rows.append(("AUC", area[0], min(low, floor[0]), max(high, floor[1])))
    return pd.DataFrame([*rows, ("Brier score", brier[0], *_interval(brier[1:]))], columns=_COLUMNS)


def differences(first: Validation, second: Validation) -> pd.DataFrame:
    """The first model's figures less the second's, on the same cases, with intervals from the same resamples."""
    keys = ["case", "subject", "label"]
    if not first.predictions[keys].equals(second.predictions[keys]) or first.classes != second.classes:
        raise Error("Two models can be compared only on the same cases, and they must have the same classes.")
    own, other = _Calls(first), _Calls(second)
    figures = {"balanced accuracy": _Calls.balanced_accuracy, "AUC": _Calls.auc, "Brier score": _Calls.brier}
    ours, theirs = (calls.resampled(*(figure(calls) for figure in figures.values())) for calls in (own, other))
    rows = [(name, gain[0], *_interval(gain[1:])) for name, gain in zip(figures, ours - theirs, strict=True)]
    return pd.DataFrame(rows, columns=_COLUMNS).assign(model=ours[:, 0], other=theirs[:, 0])


def _predictive(prevalence: float, sensitivity: np.ndarray, specificity: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return sensitivity * prevalence / (sensitivity * prevalence + (1 - specificity) * (1 - prevalence))


def _interval(*draws: np.ndarray) -> tuple[float, float]:
    """The widest that these sets of draws give."""
    bounds = [np.quantile(each[~np.isnan(each)], _BOUNDS) for each in draws if not np.isnan(each).all()]
    return (float(np.min(bounds)), float(np.max(bounds))) if bounds else (np.nan, np.nan)


def _newcombe(auc: float, positives: int, negatives: int) -> tuple[float, float]:
    """The AUCs that this one is within 1.96 standard errors of (Statistics in Medicine 25, 2006, method 5)."""
    true = np.append(np.linspace(0, 1, 2001), auc)
    spread = ((positives + negatives) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
    inside = true[(true - auc) ** 2 <= _Z**2 * true * (1 - true) * (1 + spread) / (positives * negatives)]
    return float(inside.min()), float(inside.max())
