"""A short route for the stage."""

import numpy as np

_MOST_PASSES = 50


def travel_order(points_um: np.ndarray) -> np.ndarray:
    """Indices that visit points along a short open path: nearest neighbours first, then 2-opt.

    The path starts at whichever of its ends comes first among the points.

    Args:
        points_um: (n, 2).

    Example:
        >>> slide.travel_order([[0, 0], [0, 20], [0, 10]]).tolist()
        [0, 2, 1]
    """
    points = np.asarray(points_um, float).reshape(-1, 2) @ (1, 1j)
    if len(points) < 3:
        return np.arange(len(points))
    order = _nearest_first(points)
    for _ in range(_MOST_PASSES):
        if not _uncross(points, order):
            break
    return order if order[0] < order[-1] else order[::-1]


def _nearest_first(points: np.ndarray) -> np.ndarray:
    order = [int(np.abs(points - points.mean()).argmax())]
    left = points.copy()
    for _ in range(len(points) - 1):
        left[order[-1]] = np.inf
        order.append(int(np.abs(left - points[order[-1]]).argmin()))
    return np.array(order)


def _uncross(points: np.ndarray, order: np.ndarray) -> bool:
    """From each stop, reverse the stretch of `order` whose reversal saves most. Says whether any did."""
    shortened = False
    for start in range(len(order) - 1):
        path = points[order]
        ends = path[start:]
        # Reversing start..end changes the leg into the stretch and the leg out of it, where there are such legs.
        saving = np.append(np.abs(np.diff(ends)) - np.abs(ends[1:] - ends[0]), 0)
        if start:
            saving += abs(ends[0] - path[start - 1]) - np.abs(ends - path[start - 1])
        if saving.max() > 1e-6:
            end = start + int(saving.argmax()) + 1
            order[start:end] = order[start:end][::-1].copy()
            shortened = True
    return shortened
