"""Operating points, and one verdict a subject. Both are worked out from held-out calls alone."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpupath.learn.validation import probabilities_of, score
from gpupath.records import Validation
from gpupath.records.decision import called, has_mixed_subjects


class Aim(NamedTuple):
    """What an operating point is to reach on new subjects: one of the two."""

    sensitivity: float | None = None
    specificity: float | None = None

    def threshold(self, scores: np.ndarray, positive: np.ndarray) -> float:
        """The order statistic that a new case passes with at least the wanted chance, if there are cases enough."""
        share, sign = (self.sensitivity, 1) if self.sensitivity else (self.specificity or 0, -1)
        own = np.sort(sign * scores[(positive == (sign > 0)) & ~np.isnan(scores)])
        if not len(own):
            return 0.5
        edge = float(sign * own[max(math.floor((1 - share) * (len(own) + 1) + 1e-9), 1) - 1])
        return edge if sign > 0 else math.nextafter(edge, 2)


def aimed(validation: Validation, aim: Aim) -> Validation:
    """The figures when each fold is called at the threshold that the other subjects' held-out calls give."""
    calls = validation.predictions
    # A case that was left out in many folds is still one case, or a few would seem to assure a high aim.
    _, firsts, case_of = np.unique(calls["case"], return_index=True, return_inverse=True)
    scores = calls[f"p_{validation.positive}"].groupby(case_of).mean().to_numpy()
    positive, thresholds = (calls["label"] == validation.positive).to_numpy()[firsts], np.empty(len(calls))
    subject_of = np.unique(calls["subject"].to_numpy(str), return_inverse=True)[1]
    for fold in calls.groupby("fold" if "fold" in calls else "subject").indices.values():
        others = ~np.isin(subject_of[firsts], subject_of[fold])
        thresholds[fold] = aim.threshold(scores[others], positive[others])
    return replace(at_threshold(validation, thresholds), threshold=aim.threshold(scores, positive))


def at_threshold(validation: Validation, threshold: float | np.ndarray) -> Validation:
    """The same calls, with the positive class called from this probability on."""
    calls, shares = validation.predictions, probabilities_of(validation)
    labels, subjects = (calls[name].to_numpy() for name in ("label", "subject"))
    chosen = called(shares, validation.classes.index(str(validation.positive)), threshold)
    withheld, cases = calls["indeterminate"].to_numpy(), calls["case"].to_numpy()
    new = score(validation.protocol, validation.classes, labels, subjects, shares, withheld, cases, chosen)
    figures = ("confusion", "balanced_accuracy", "interval", "accuracy", "recall", "determinate_accuracy")
    return replace(
        validation,
        **{name: getattr(new, name) for name in figures},
        predictions=calls.assign(called=new.predictions["called"].to_numpy()),
        threshold=threshold if isinstance(threshold, float) else None,
    )


def by_subject(validation: Validation, margin: float) -> Validation | None:
    """The figures for each subject's mean probabilities. None unless subjects have several specimens of one class."""
    calls = validation.predictions
    if calls["case"].nunique() == calls["subject"].nunique() or has_mixed_subjects(calls):
        return None
    calls = calls[calls.groupby("subject")["label"].transform("nunique") == 1]
    names, shares = [f"p_{name}" for name in validation.classes], calls.filter(regex="^p_").to_numpy(float)
    # What was withheld though it was not close has a fault, and is left out as `Model.subject_verdict` leaves it out.
    sound = calls[~calls["indeterminate"].to_numpy() | _close(shares, margin)]
    keys = ["fold", "subject"] if "fold" in calls else ["subject"]
    table = calls.groupby(keys)[["label"]].first().join(sound.groupby(keys)[names].mean()).reset_index()
    shares, subjects = table[names].to_numpy(float), table["subject"].to_numpy(str)
    distinct, cases = np.unique(subjects, return_inverse=True)
    protocol = f"{len(distinct)} subjects, each by the mean of its specimens' probabilities"
    figures = score(
        protocol, validation.classes, table["label"].to_numpy(), subjects, shares, _close(shares, margin), cases
    )
    figures.predictions = figures.predictions.join(table.filter(["fold"]))
    return replace(figures, positive=validation.positive)


def _close(probabilities: np.ndarray, margin: float) -> np.ndarray:
    return np.diff(np.sort(probabilities, axis=1)[:, -2:])[:, 0] < margin
