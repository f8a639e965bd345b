"""Knowing a specimen again, though it has been renamed, rescaled or saved in another form."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

_RATES = np.sqrt([2, 3, 5, 7, 11, 13])
"""Of the chirps that data is projected on. Stored sketches depend on them."""
_FEWEST_VALUES = 8
_SAME = 1e-4
"""Sketches this close are of the same data. Rounding to five digits moves one by less, and noise by far more."""


class Signature(NamedTuple):
    """What one specimen's data is known by. Either part may be unknown."""

    checksum: str | None
    sketch: Sequence[float] | None = None


def sketch(values: np.ndarray | None) -> list[float] | None:
    """Six numbers that stay nearly the same when `values` are rounded, scaled or offset. None if they tell nothing."""
    flat = np.asarray(() if values is None else values, float).ravel()
    flat = np.where(np.isfinite(flat), flat, 0)
    if len(flat) < _FEWEST_VALUES or not np.ptp(flat):
        return None
    flat -= flat.mean()
    return (np.einsum("kn,n->k", _chirps(len(flat)), flat) / np.sqrt((flat * flat).sum())).tolist()


def first_copies(signatures: Sequence[Signature]) -> np.ndarray:
    """For each specimen, the index of the first one that holds the same data: its own, unless it is a copy."""
    from scipy.spatial import KDTree

    first: dict[object, int] = {}
    links = [
        (index, first.setdefault(key, index))
        for index, each in enumerate(signatures)
        for key in (each.checksum, each.sketch and tuple(each.sketch))
        if key
    ]
    if sketches := [key for key in first if isinstance(key, tuple)]:
        links += [(first[sketches[a]], first[sketches[b]]) for a, b in KDTree(sketches).query_pairs(_SAME)]
    return first_linked(len(signatures), links)


def first_linked(count: int, links: Sequence[tuple[int, int]]) -> np.ndarray:
    """For each of `count` things, the first that a chain of `links` joins it to."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    graph = coo_matrix((np.ones(len(links)), np.array(links, int).reshape(-1, 2).T), shape=(count, count))
    _, firsts, group = np.unique(connected_components(graph)[1], return_index=True, return_inverse=True)
    return firsts[group]


@lru_cache(1)
def _chirps(length: int) -> np.ndarray:
    """As good as random directions, and the same on every machine."""
    return np.cos(_RATES[:, None] * np.arange(1.0, length + 1) ** 2)
