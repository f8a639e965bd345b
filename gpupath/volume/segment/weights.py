"""The weights of the automatic rule. `benchmarks/volume_rule.py` fits them, and prints these tables."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np


class Term(NamedTuple):
    """The log-odds fall by `weight` for each unit by which a feature lies on that `side` of the `knot`."""

    feature: str
    side: Literal["below", "above"]
    knot: float
    weight: float

    def excess(self, features: Mapping[str, np.ndarray]) -> np.ndarray:
        """How far each row lies on the wrong side of the knot."""
        return ((features[self.feature] - self.knot) * (1 if self.side == "above" else -1)).clip(0)


class Table(NamedTuple):
    """An additive model of log-odds."""

    best: float
    """Those of a row that falls short in nothing."""
    terms: Sequence[Term]

    def log_odds(self, features: Mapping[str, np.ndarray]) -> np.ndarray:
        """Of each row."""
        return self.best - np.sum([term.weight * term.excess(features) for term in self.terms], axis=0)


CLARITY = Table(
    5.78,
    [
        Term("gradient_alignment", "below", 1.0, 15.99),
        Term("enclosure", "below", 1.0, 7.95),
        Term("blob_significance", "below", 2.0, 2.03),
        Term("plane_prominence", "below", 1.5, 9.0),
        Term("whole_size", "below", 0.0, 5.53),
        Term("visible", "below", 0.0, 2.16),
        Term("air", "above", 0.0, 17.12),
    ],
)
"""That a candidate is a nucleus, judged by itself. It only decides what is typical of a stack's nuclei."""

NUCLEUS = Table(
    9.53,
    [
        Term("typical_clarity", "below", 1.0, 2.82),
        Term("height", "above", 0.3, 2.94),
        Term("modulation", "below", -1.0, 2.1),
        Term("relative_modulation", "above", 0.0, 5.85),
        Term("gradient_alignment", "below", 1.0, 9.11),
        Term("edge_fit", "below", 1.0, 4.45),
        Term("enclosure", "below", 1.0, 9.68),
        Term("blob_significance", "below", 2.0, 0.88),
        Term("prominence", "below", 1.8, 1.92),
        Term("plane_prominence", "below", 2.2, 3.66),
        Term("visible", "below", 0.0, 2.06),
        Term("partly_air", "above", 0.0, 5.9),
        Term("relative_size", "below", 0.0, 6.43),
        Term("relative_brightness", "below", 0.0, 2.34),
        Term("typical_outline", "below", 1.6, 5.92),
        Term("typical_prominence", "above", 2.0, 0.88),
    ],
)
"""That a candidate is a nucleus, or a good part of one. `rule.assess` describes the features."""

JOIN = Table(
    5.04,
    [
        Term("neck", "below", 1.2, 6.43),
        Term("step", "above", 0.0, 2.56),
        Term("separation", "above", 0.7, 2.48),
        Term("sharpness", "below", 0.0, 4.01),
    ],
)
"""That two neighbouring pieces belong to one nucleus. `joining.contacts` describes the features."""
