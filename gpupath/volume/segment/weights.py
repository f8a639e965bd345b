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
    5.33,
    [
        Term("gradient_alignment", "below", 1.0, 14.73),
        Term("enclosure", "below", 1.0, 9.6),
        Term("blob_significance", "below", 2.0, 1.74),
        Term("plane_prominence", "below", 1.5, 8.57),
        Term("whole_size", "below", 0.0, 5.45),
        Term("visible", "below", 0.0, 2.05),
        Term("air", "above", 0.0, 15.97),
    ],
)
"""That a candidate is a nucleus, judged by itself. It only decides what is typical of a stack's nuclei."""

NUCLEUS = Table(
    8.25,
    [
        Term("typical_clarity", "below", 1.0, 3.28),
        Term("lifted_modulation", "below", -1.0, 4.08),
        Term("relative_modulation", "above", 0.0, 5.53),
        Term("gradient_alignment", "below", 1.0, 8.99),
        Term("edge_fit", "below", 1.0, 4.63),
        Term("enclosure", "below", 1.0, 8.93),
        Term("plane_prominence", "below", 2.2, 3.18),
        Term("visible", "below", 0.0, 2.02),
        Term("partly_air", "above", 0.0, 3.07),
        Term("relative_size", "below", 0.0, 5.85),
        Term("relative_brightness", "below", 0.0, 3.09),
        Term("typical_prominence", "above", 2.0, 0.57),
    ],
)
"""That a candidate is a nucleus, or a good part of one. `rule.assess` describes the features.

`relative_brightness` refuses haze, which one set alone shows, so leaving sets out cannot show its worth. Without
`partly_air`, `relative_modulation` would have to refuse air, and would take the darkest true nuclei with it.
"""

JOIN = Table(
    6.77,
    [
        Term("neck", "below", 1.2, 4.65),
        Term("step", "above", 0.0, 2.62),
        Term("sharpness", "below", 0.0, 3.29),
        Term("separation", "above", 0.7, 4.41),
        Term("smaller", "above", -1.0, 3.11),
    ],
)
"""That two neighbouring pieces belong to one nucleus. `joining.contacts` describes the features."""
