"""A run's specimens for its page, those least like the others first."""

from array import array
from collections.abc import Iterator

import numpy as np

from gpupath.batch.ledger import Ledger
from gpupath.batch.tables import verdict_of

MOST = 20_000
"""A page shows no more thumbnails than this."""

_MAD_TO_SD = 1.4826
_LONG_TAILED = ("skewness", "kurtosis")
"""One odd object takes these far from the median, in a specimen like any other."""


def cards(book: Ledger) -> Iterator[tuple[int, str, str, float, str]]:
    """Each specimen's row, verdict, oddest feature with its robust z-score, and thumbnail."""
    names: list[str] = []
    numbers, values = array("I"), array("f")
    for number, entry in enumerate(book.entries(), 1):
        if entry.receipt.thumbnail:
            names = names or [name for name in entry.receipt.features if not name.endswith(_LONG_TAILED)] or [""]
            numbers.append(number)
            values.extend(entry.receipt.features.get(name, np.nan) for name in names)
    if not numbers:
        return
    scores = _robust_scores(np.asarray(values).reshape(len(numbers), -1))
    oddest = np.abs(scores).argmax(axis=1)
    for index in np.argsort(-np.abs(scores).max(axis=1), kind="stable")[:MOST]:
        (entry,), feature = book.entries(numbers[index]), oddest[index]
        yield numbers[index], verdict_of(entry), names[feature], float(scores[index, feature]), entry.receipt.thumbnail


def _robust_scores(values: np.ndarray) -> np.ndarray:
    """By the median and its absolute deviation; where most values are equal, by the standard deviation."""
    known = np.ma.masked_invalid(values)
    offsets = known - np.ma.median(known, axis=0)
    spread = _MAD_TO_SD * np.ma.median(np.abs(offsets), axis=0)
    return np.ma.filled(offsets / np.ma.where(spread > 0, spread, known.std(axis=0)), 0)
