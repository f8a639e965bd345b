"""Which object to ask about next: the one that the labels so far say least about."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpupath.learn import svm
from gpupath.learn.probability import sigmoid
from gpupath.slide import FEATURES
from gpupath.slide.select.selector import TRIAL, Scale, standardised

_HANDOVER = 20
"""The number of labels at which they count as much as the model that the result was made with."""
_ODDS_AT_MARGIN = 3.0
"""The log odds that an SVM's score of one is taken for."""


class Learner:
    """The slide classifier's SVM on every feature that a table has, with no search, so that a fit takes milliseconds.

    `earlier` are tables of other slides' labelled objects, with the column `suitable`. Those that lack a feature of
    `table` are passed over.
    """

    def __init__(self, table: pd.DataFrame, earlier: Sequence[pd.DataFrame] = ()) -> None:
        self.features = [name for name in FEATURES if name in table]
        earlier = [each for each in earlier if set(self.features) <= set(each)]
        x = np.vstack([each[self.features].to_numpy(float) for each in (table, *earlier)])
        self._z, self._earlier = np.split(standardised(Scale.of(x)(x)), [len(table)])
        self._classes = np.concatenate([np.empty(0, bool), *(each["suitable"] for each in earlier)])
        given = table["probability"].to_numpy(float).clip(1e-6, 1 - 1e-6)
        self._given = np.log(given / (1 - given)) if np.isfinite(given).all() else None
        self._odds = self._given

    @property
    def probability(self) -> np.ndarray:
        """Roughly, that each row is suitable. NaN until there is a model, or a label of each class."""
        return np.full(len(self._z), np.nan) if self._odds is None else sigmoid(self._odds)

    def fit(self, rows: np.ndarray, suitable: np.ndarray) -> None:
        """Learn from all of the labels that the table's rows have so far, and from the earlier ones."""
        self._odds = self._given
        z, classes = np.vstack([self._earlier, self._z[rows]]), np.concatenate([self._classes, suitable])
        if 0 < classes.sum() < len(classes):
            odds = _ODDS_AT_MARGIN * svm.fit(z, classes, TRIAL).score(self._z)
            share = len(z) ** 2 / (len(z) ** 2 + _HANDOVER**2)
            self._odds = odds if self._given is None else share * odds + (1 - share) * self._given

    def least_certain(self, seen: np.ndarray) -> int | None:
        """A row that is not among `seen`, or None if there is none. With nothing to go by, the order is random."""
        if len(seen) == len(self._z):
            return None
        certainty = np.random.default_rng(0).random(len(self._z)) if self._odds is None else np.abs(self._odds)
        certainty[seen] = np.inf
        return int(certainty.argmin())
