"""From probabilities to a call: at an operating point, for a whole subject, and never from a model that guesses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from gpupath.records.validation import Validation
from gpupath.records.verdict import GUESSING, INDETERMINATE, TOO_CLOSE, Verdict

_MIXED_SHARE = 0.1
"""Where more of a study's repeated subjects have specimens of several classes, a class is a site's, not a subject's."""
_STANDS_ALONE = "each specimen stands alone: in training, one subject's specimens differed in class"


def called(probabilities: np.ndarray, positive: int, threshold: float | np.ndarray) -> np.ndarray:
    """For each row, the `positive` class if it reaches the threshold, or else the likeliest of the others."""
    others = np.where(np.arange(probabilities.shape[1]) == positive, -1, probabilities)
    return np.where(probabilities[:, positive] >= threshold, positive, others.argmax(axis=1))


def has_mixed_subjects(predictions: pd.DataFrame) -> bool:
    """Whether one subject's specimens commonly differ in class."""
    subjects = predictions.groupby("subject")[["case", "label"]].nunique()
    return bool((subjects.loc[subjects["case"] > 1, "label"] > 1).mean() > _MIXED_SHARE)


@dataclass(frozen=True)
class Decision:
    """What a model's validation means for its verdicts. Plain values, so that a result can keep them."""

    positive: str | None = None
    threshold: float | None = None
    accuracy: float = 1.0
    lowest: float = 1.0
    """The balanced accuracy, and the lower end of its interval."""
    chance: float = 0.0

    @classmethod
    def of(cls, validation: Validation | None) -> Self:
        if validation is None:
            return cls()
        figures = validation.balanced_accuracy, validation.interval[0], validation.chance
        return cls(validation.positive, validation.threshold, *figures)

    @property
    def guesses(self) -> bool:
        """Whether the model did no better than chance, and so gives no class."""
        return self.accuracy <= self.chance

    @property
    def doubts(self) -> list[str]:
        """What every verdict says of a model whose interval includes chance."""
        figures = f"balanced accuracy {self.accuracy:.0%}, interval from {self.lowest:.0%}"
        return [f"the model may be no better than chance: {figures}"] * (self.lowest <= self.chance < self.accuracy)

    def __call__(self, verdict: Verdict) -> Verdict:
        """`verdict` at the operating point, withheld if the model guesses and cautioned if it may."""
        if not verdict.probabilities:
            return verdict
        names, cautions, reasons = list(verdict.probabilities), list(verdict.cautions), verdict.reasons
        if self.threshold is not None and self.positive in names:
            shares = np.array([list(verdict.probabilities.values())])
            label = names[called(shares, names.index(self.positive), self.threshold)[0]]
            verdict = replace(verdict, label=label, probability=verdict.probabilities[label])
            cautions.append(f"{self.positive} is called from a probability of {self.threshold:.2f}")
        if self.guesses:
            reasons += (f"{GUESSING}: balanced accuracy {self.accuracy:.0%} in its validation",)
        cautions += self.doubts
        label = INDETERMINATE if reasons else str(verdict.label)
        return replace(verdict, label=label, reasons=reasons, cautions=tuple(cautions))


@dataclass(frozen=True)
class SubjectDecision(Decision):
    """The same for the mean of a subject's specimens."""

    margin: float = 0.0
    validated: bool = False
    """Training tested such means, and the figures are theirs."""
    mixed: bool = False
    """In training, one subject's specimens differed in class."""

    @classmethod
    def for_subjects(cls, validation: Validation | None, margin: float) -> Self:
        if validation is None:
            return cls(margin=margin)
        own = validation.by_subject if validation.balanced_accuracy > validation.chance else None
        mixed = has_mixed_subjects(validation.predictions)
        return replace(cls.of(own or validation), margin=margin, validated=own is not None, mixed=mixed)

    def of_all(self, verdicts: Sequence[Verdict]) -> Verdict:
        """A subject's verdict. A specimen with a fault is left out; one that was only too close to call counts."""
        # Subjects have a threshold of their own, which was validated also on those with one specimen.
        if len(verdicts) == 1 and (verdicts[0].faults or not self.validated):
            return verdicts[0]
        return replace(self._of_mean(verdicts), simulated_model=any(each.simulated_model for each in verdicts))

    def _of_mean(self, verdicts: Sequence[Verdict]) -> Verdict:
        if self.mixed:  # the mean of one diseased site and three healthy ones would be a confident "healthy"
            return Verdict.of({}, [_STANDS_ALONE])
        sound = [each.probabilities for each in verdicts if each.probabilities and not each.faults]
        if not sound:
            return Verdict.of({}, [f"none of the {len(verdicts)} specimens has a class"])
        if len(sound[0]) < 2:  # such as a slide's chance of being adequate
            return Verdict.of({}, ["each specimen stands alone: its verdict is not a choice among the classes"])
        means = {name: float(np.mean([each[name] for each in sound])) for name in sound[0]}
        ranked = sorted(means, key=means.__getitem__, reverse=True)[:2]
        close = len(ranked) == 2 and means[ranked[0]] - means[ranked[1]] < self.margin
        verdict = Verdict.of(
            means, [f"{TOO_CLOSE}: " + ", ".join(f"{name} {means[name]:.2f}" for name in ranked)] * close
        )
        cautions = ("a mean of several specimens, which training did not test",) * (not self.validated)
        return self(replace(verdict, cautions=cautions))
