"""How a classifier did on subjects that it had not seen."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gpupath.records.storage import to_tree


@dataclass(eq=False, repr=False)
class Validation:
    """How a classifier did on subjects that it had not seen. Every case gets a call in the headline figures."""

    protocol: str
    classes: list[str]
    confusion: np.ndarray
    """Calls, by true class (rows) and called class (columns). A last column counts cases that got no call."""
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
    """A row a call: `case`, `subject`, `label`, `called`, `indeterminate` and `p_CLASS`."""
    others: dict[str, Validation] = field(default_factory=dict)
    """Baselines and other protocols, by name."""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON: one that is undefined is None."""
        tree = {key: value for key, value in to_tree(self).items() if key not in ("predictions", "tables")}
        tree |= {
            "confusion": self.confusion.tolist(),
            "others": {k: v.summary() for k, v in self.others.items()},
        }
        return dict(json.loads(json.dumps(tree), parse_constant=lambda _: None))

    def __repr__(self) -> str:
        low, high = self.interval
        rest = f", and {self.determinate_accuracy:.1%} of the rest are right" if self.indeterminate_share < 1 else ""
        lines = [
            f"Balanced accuracy {self.balanced_accuracy:.1%} (95% interval {low:.1%} to {high:.1%}), "
            f"AUC {self.auc:.3f}; {self.protocol}.",
            "Right by class: " + ", ".join(f"{name} {share:.1%}" for name, share in self.recall.items()) + ".",
            f"{self.indeterminate_share:.1%} would be indeterminate{rest}.",
            *(f"{name}: balanced accuracy {other.balanced_accuracy:.1%}." for name, other in self.others.items()),
        ]
        return "\n".join(lines)
