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
    5.69,
    [
        Term("gradient_alignment", "below", 1.0, 15.39),
        Term("enclosure", "below", 1.0, 9.6),
        Term("blob_significance", "below", 2.0, 1.94),
        Term("plane_prominence", "below", 1.5, 9.09),
        Term("whole_size", "below", 0.0, 5.82),
        Term("visible", "below", 0.0, 2.09),
        Term("air", "above", 0.0, 16.66),
    ],
)
"""That a candidate is a nucleus, judged by itself. It only decides what is typical of a stack's nuclei."""

NUCLEUS = Table(
    9.12,
    [
        Term("typical_clarity", "below", 1.0, 3.32),
        Term("lifted_modulation", "below", -1.0, 4.44),
        Term("relative_modulation", "above", 0.0, 5.83),
        Term("gradient_alignment", "below", 1.0, 8.84),
        Term("edge_fit", "below", 1.0, 5.5),
        Term("enclosure", "below", 1.0, 9.44),
        Term("plane_prominence", "below", 2.2, 3.56),
        Term("visible", "below", 0.0, 2.19),
        Term("partly_air", "above", 0.0, 4.07),
        Term("relative_size", "below", 0.0, 6.32),
        Term("relative_brightness", "below", 0.0, 2.82),
        Term("typical_prominence", "above", 2.0, 0.76),
    ],
)
"""That a candidate is a nucleus, or a good part of one. `rule.assess` describes the features.

`relative_brightness` refuses haze, which one set alone shows, so leaving sets out cannot show its worth. Without
`partly_air`, `relative_modulation` would have to refuse air, and would take the darkest true nuclei with it.
"""

JOIN = Table(
    6.81,
    [
        Term("neck", "below", 1.2, 4.64),
        Term("step", "above", 0.0, 2.73),
        Term("sharpness", "below", 0.0, 3.23),
        Term("separation", "above", 0.7, 4.37),
        Term("smaller", "above", -1.0, 3.18),
    ],
)
"""That two neighbouring pieces belong to one nucleus. `joining.contacts` describes the features."""
