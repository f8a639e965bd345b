"""How a classifier did on subjects that it had not seen."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gpupath.records.storage import ADDED, to_tree
from gpupath.records.verdict import INDETERMINATE

_WITHHELD = "withheld"
_GUESSING = "The accuracy is no better than chance. A model that validates so in training gives no class."


@dataclass(eq=False, repr=False)
class Validation:
    """How a classifier did on subjects that it had not seen. Every case gets a call in the headline figures."""

    protocol: str
    classes: list[str]
    confusion: np.ndarray
    """Cases, by true class (rows) and called class (columns). A last column counts those that got no call.

    A case that was left out in several folds counts once, with its commonest call.
    """
    balanced_accuracy: float
    interval: list[float]
    """95 % for the balanced accuracy, from resampling subjects."""
    accuracy: float
    recall: dict[str, float]
    auc: float
    """For more than two classes, the mean of each against the rest."""
    indeterminate_share: float
    determinate_accuracy: float
    predictions: pd.DataFrame
    """A row a call: `case`, `subject`, `label`, `called`, `indeterminate` and `p_CLASS`; in training, `fold`."""
    others: dict[str, Validation] = field(default_factory=dict)
    """Baselines and other protocols, by name."""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    positive: str | None = field(default=None, metadata=ADDED)
    """The class that is sought, where that is known."""
    threshold: float | None = field(default=None, metadata=ADDED)
    """The probability of `positive` from which the model calls it. With None, it calls the likeliest class."""
    by_subject: Validation | None = field(default=None, metadata=ADDED)
    """The same for one verdict a subject, where subjects have several specimens of one class."""
    cautions: list[str] = field(default_factory=list, metadata=ADDED)
    """Why the figures may mislead: chiefly, what else in the study predicts the class."""

    @property
    def chance(self) -> float:
        """The balanced accuracy of guessing."""
        return 1 / len(self.classes)

    @property
    def sensitivity(self) -> float | None:
        """The share of the `positive` cases that were called so. None where no class is known to be positive."""
        return self.recall.get(self.positive) if self.positive else None

    @property
    def specificity(self) -> float | None:
        """The share of the other cases that were called something else."""
        called = self.predictions.loc[self.predictions["label"] != self.positive, "called"]
        return float((~called.isin([self.positive, ""])).mean()) if self.positive and len(called) else None

    def confusion_table(self) -> pd.DataFrame:
        """A row a true class, and each case once: under the class that it was given, or else as `withheld`."""
        calls = self.predictions
        withheld = INDETERMINATE if _WITHHELD in self.classes else _WITHHELD
        given = calls["called"].where(~calls["indeterminate"], withheld)
        votes = pd.crosstab([calls["label"], calls["case"]], given).reindex(columns=[*self.classes, withheld])
        verdicts = votes.fillna(0).idxmax(axis=1)
        counts = pd.crosstab(verdicts.index.get_level_values(0), verdicts.to_numpy())
        return counts.reindex(index=self.classes, columns=votes.columns, fill_value=0).rename_axis(
            index="true class", columns=None
        )

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON: one that is undefined is None."""
        tree = {key: value for key, value in to_tree(self).items() if key not in ("predictions", "tables")}
        tree |= {
            "confusion": self.confusion.tolist(),
            "others": {k: v.summary() for k, v in self.others.items()},
            "by_subject": self.by_subject and self.by_subject.summary(),
            "sensitivity": self.sensitivity,
            "specificity": self.specificity,
        }
        return dict(json.loads(json.dumps(tree), parse_constant=lambda _: None))

    def __repr__(self) -> str:
        low, high = self.interval
        rest = f", and {self.determinate_accuracy:.1%} of the rest are right" if self.indeterminate_share < 1 else ""
        area = "" if np.isnan(self.auc) else f", AUC {self.auc:.3f}"
        absent = " or ".join(name for name in self.classes if name not in self.recall)
        lines = [
            f"Balanced accuracy {self.balanced_accuracy:.1%} (95% interval {low:.1%} to {high:.1%}){area}; "
            f"{self.protocol}." + f" No case was of {absent}, which is left untested." * bool(absent),
            *self.cautions,
            *[_GUESSING] * (self.balanced_accuracy <= self.chance),
            self._by_class(),
            f"{self.indeterminate_share:.1%} would be indeterminate{rest}.",
            *(f"{name}: balanced accuracy {other.balanced_accuracy:.1%}." for name, other in self.others.items()),
        ]
        if subjects := self.by_subject:
            lines.append(
                f"One verdict a subject: balanced accuracy {subjects.balanced_accuracy:.1%} "
                f"(95% interval {subjects.interval[0]:.1%} to {subjects.interval[1]:.1%}); {subjects.protocol}."
            )
        return "\n".join(lines)

    def _by_class(self) -> str:
        text = "Right by class: " + ", ".join(f"{name} {share:.1%}" for name, share in self.recall.items()) + "."
        if self.sensitivity is None or self.specificity is None:
            return text
        point = "" if self.threshold is None else f", called from a probability of {self.threshold:.2f}"
        figures = f"sensitivity {self.sensitivity:.1%}, specificity {self.specificity:.1%}"
        return f"{text} For {self.positive}{point}: {figures}."
