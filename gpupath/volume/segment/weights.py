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
    5.75,
    [
        Term("gradient_alignment", "below", 1.0, 15.84),
        Term("enclosure", "below", 1.0, 8.11),
        Term("blob_significance", "below", 2.0, 1.89),
        Term("plane_prominence", "below", 1.5, 8.64),
        Term("whole_size", "below", 0.0, 5.66),
        Term("visible", "below", 0.0, 2.19),
        Term("air", "above", 0.0, 16.98),
    ],
)
"""That a candidate is a nucleus, judged by itself. It only decides what is typical of a stack's nuclei."""

NUCLEUS = Table(
    9.48,
    [
        Term("typical_clarity", "below", 1.0, 3.24),
        Term("height", "above", 0.3, 3.06),
        Term("modulation", "below", -1.0, 2.56),
        Term("relative_modulation", "above", 0.0, 5.73),
        Term("gradient_alignment", "below", 1.0, 9.19),
        Term("edge_fit", "below", 1.0, 4.43),
        Term("enclosure", "below", 1.0, 9.6),
        Term("prominence", "below", 1.8, 1.73),
        Term("plane_prominence", "below", 2.2, 3.68),
        Term("visible", "below", 0.0, 2.19),
        Term("partly_air", "above", 0.0, 5.65),
        Term("relative_size", "below", 0.0, 7.05),
        Term("relative_brightness", "below", 0.0, 2.26),
        Term("typical_prominence", "above", 2.0, 1.13),
    ],
)
"""That a candidate is a nucleus, or a good part of one. `rule.assess` describes the features.

`height` and `relative_brightness` refuse haze, and `partly_air` air. One set alone shows each, so leaving sets out
cannot show their worth.
"""

JOIN = Table(
    4.49,
    [
        Term("neck", "below", 1.2, 6.95),
        Term("step", "above", 0.0, 2.87),
        Term("sharpness", "below", 0.0, 4.27),
    ],
)
"""That two neighbouring pieces belong to one nucleus. `joining.contacts` describes the features."""
