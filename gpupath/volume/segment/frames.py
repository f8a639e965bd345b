"""Geometry of ellipsoids on the host. A frame [A | c], of the shape (3, 4), takes the unit ball to an ellipsoid."""

import numpy as np
from numpy.typing import ArrayLike

from gpupath.kernels import compiled

APART = 0.7
"""Two candidates are distinct if their `separation` is at least this."""


def inverted(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse and the determinant of each frame's A, by cofactors: LAPACK is ten times slower at this size."""
    a = np.ascontiguousarray(frames[:, :, :3].transpose(1, 2, 0))
    others = ((1, 2), (2, 0), (0, 1))
    adjugate = np.array([[a[i, k] * a[j, m] - a[i, m] * a[j, k] for i, j in others] for k, m in others])
    determinants = (a[0] * adjugate[:, 0]).sum(axis=0)
    return (adjugate / determinants).transpose(2, 0, 1), determinants


def holding(frames: np.ndarray, point: ArrayLike) -> np.ndarray:
    """The rows whose ellipsoid holds a point (z, y, x)."""
    point, across = np.asarray(point, float), frames[:, 2]
    rows = np.flatnonzero((across[:, 3] - point[2]) ** 2 < np.einsum("nk,nk->n", across[:, :3], across[:, :3]))
    in_ball = np.einsum("nij,nj->ni", inverted(frames[rows])[0], point - frames[rows, :, 3])
    return rows[(in_ball**2).sum(axis=1) < 1]


def close_pairs(frames: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of rows (pair, 2) whose separation is under `limit`, and that separation.

    It is the distance between their centres over the sum of their radii along that line: 1 for two balls that touch.
    """
    order = np.argsort(frames[:, 2, 3], kind="stable")
    frames = frames[order]
    reach = limit * np.sqrt(np.einsum("nij,nij->ni", frames[:, :, :3], frames[:, :, :3]))
    x = frames[:, 2, 3]
    ends = np.searchsorted(x, x + reach[:, 2] + reach[:, 2].max(initial=0))
    found = _close_pairs(ends, frames[:, :, 3].copy(), reach, np.ascontiguousarray(inverted(frames)[0]), limit)
    return order[found[:, :2].astype(int)], found[:, 2]


@compiled
def _close_pairs(
    ends: np.ndarray, centres: np.ndarray, reach: np.ndarray, inverses: np.ndarray, limit: float
) -> np.ndarray:
    found, count = np.empty((len(ends) + 1, 3)), 0
    for one in range(len(ends)):
        for other in range(one + 1, ends[one]):
            z, y = centres[other, 0] - centres[one, 0], centres[other, 1] - centres[one, 1]
            if abs(y) > reach[one, 1] + reach[other, 1] or abs(z) > reach[one, 0] + reach[other, 0]:
                continue
            x, radii = centres[other, 2] - centres[one, 2], 0.0
            for row in (one, other):
                square = 1e-12
                for k in range(3):
                    square += (inverses[row, k, 0] * z + inverses[row, k, 1] * y + inverses[row, k, 2] * x) ** 2
                radii += 1 / np.sqrt(square)
            if limit * radii > 1:
                if count == len(found):
                    found = np.concatenate((found, found))
                found[count, 0], found[count, 1], found[count, 2] = one, other, 1 / radii
                count += 1
    return found[:count]


def winners(frames: np.ndarray, scores: np.ndarray, least: float = 0.0, apart: float = APART) -> np.ndarray:
    """The rows that score above `least` and are so far `apart` from every better winner, best first."""
    rows = np.flatnonzero(scores > least)
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    pairs = np.sort(close_pairs(frames[rows], apart)[0], axis=1)
    beaten = np.zeros(len(rows), bool)
    _suppress(pairs[np.argsort(pairs[:, 0])], beaten)
    return rows[~beaten]


@compiled
def _suppress(pairs: np.ndarray, beaten: np.ndarray) -> None:
    for n in range(len(pairs)):
        beaten[pairs[n, 1]] |= not beaten[pairs[n, 0]]
