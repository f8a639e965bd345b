"""Connected pieces of a mask that is held as runs, which are some hundred times fewer than its pixels.

`runs` is int32 (run, 3): a row, the first column, and the column after the last, in raster order. A piece is known by
its first run, its root. Runs are connected where they share an edge.
"""

import numpy as np

from gpupath.kernels import Launch, cover, kernel


def _thread_a_run(runs: np.ndarray, *_: object) -> Launch:
    return cover((len(runs),), (128,))


@kernel(items=lambda runs, *_: min(len(runs), 1), launch=_thread_a_run)
def link_runs(start: int, stop: int, runs: np.ndarray, parents: np.ndarray) -> None:
    """Union-find: `parents` starts as 0, 1, 2, ... and ends with a path from each run to its root."""
    above, run = 0, 0
    while run < len(runs):
        gap = runs[run, 0] - runs[above, 0]
        if gap == 1 and runs[above, 1] < runs[run, 2] and runs[run, 1] < runs[above, 2]:
            a, b = above, run
            while parents[a] != a:
                parents[a] = parents[parents[a]]
                a = parents[a]
            while parents[b] != b:
                b = parents[b]
            parents[run] = parents[max(a, b)] = min(a, b)
        if gap > 1 or (gap == 1 and runs[above, 2] < runs[run, 2]):
            above += 1
        else:
            run += 1


@kernel(items=lambda runs, *_: min(len(runs), 1), launch=_thread_a_run)
def bound_pieces(
    start: int, stop: int, runs: np.ndarray, parents: np.ndarray, roots: np.ndarray, bounds: np.ndarray
) -> None:
    """Fill `roots`. `bounds` starts as a copy of `runs`; a root's row ends as its piece's last row and columns."""
    for run in range(len(runs)):
        root = roots[run] = run if parents[run] == run else roots[parents[run]]
        bounds[root, 0] = runs[run, 0]
        bounds[root, 1] = min(bounds[root, 1], runs[run, 1])
        bounds[root, 2] = max(bounds[root, 2], runs[run, 2])


@kernel(
    items=lambda image, runs, values: len(runs),
    launch=lambda image, runs, values: Launch((-(-len(runs) // 4),), (32, 4)),
    types=("uint8", "int32"),
)
def paint_runs(start: int, stop: int, image: np.ndarray, runs: np.ndarray, values: np.ndarray) -> None:
    """Give each run's pixels the run's int32 value, unless that is zero."""
    for run in range(start, stop):
        if values[run]:
            image[runs[run, 0], runs[run, 1] : runs[run, 2]] = values[run]
