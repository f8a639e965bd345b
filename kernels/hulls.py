"""Each object's convex hull as its extent along fixed directions, and the sums that give its centroid.

An object arrives as its runs along x, because only the two ends of a run can be corners of the hull.
"""

import numpy as np

from gpupath.kernels import Launch, kernel

DIRECTIONS = 64


def _objects(edges: np.ndarray, runs: np.ndarray, firsts: np.ndarray, *_: object) -> int:
    return len(firsts)


@kernel(items=_objects, launch=lambda *args: Launch((_objects(*args),), (DIRECTIONS,)))
def hull_extents(
    start: int,
    stop: int,
    edges: np.ndarray,
    runs: np.ndarray,
    firsts: np.ndarray,
    height: int,
    width: int,
    directions: np.ndarray,
    extents: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Run r lies between `edges[r]` and `edges[r + 1]`, flat indices into (z, height, width + 1).

    Object k has the `runs` from `firsts[k]` up to the next object's. `extents[k]` (2, 64) gets its least and its
    greatest projection on `directions` (3, 64), and `sums[k]`, zero at first, its voxel count and twice the sums of
    z, y and x.
    """
    for k in range(start, stop):
        low, high = extents[k, 0], extents[k, 1]
        for d in range(DIRECTIONS):
            low[d], high[d] = np.inf, -np.inf
        for i in range(firsts[k], firsts[k + 1] if k + 1 < len(firsts) else len(runs)):
            edge = edges[runs[i]]
            length = edges[runs[i] + 1] - edge
            row, x = edge // (width + 1), edge % (width + 1)
            z, y = row // height, row % height
            sums[k, 0] += length
            sums[k, 1] += length * 2 * z
            sums[k, 2] += length * 2 * y
            sums[k, 3] += length * (2 * x + length - 1)
            for d in range(DIRECTIONS):
                base = np.float32(z) * directions[0, d] + np.float32(y) * directions[1, d]
                left = base + np.float32(x) * directions[2, d]
                right = base + np.float32(x + length - 1) * directions[2, d]
                low[d] = min(low[d], min(left, right))
                high[d] = max(high[d], max(left, right))
