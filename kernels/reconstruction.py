"""Morphological reconstruction by dilation, of bounded reach.

Each step replaces a pixel by the largest of its 3 x 3 neighbourhood, but no more than its limit. A fixed number of
steps makes the result local, and lets a tile take them all without leaving the cache.
"""

import numpy as np

from gpupath.kernels import Launch, cover, kernel

MOST_STEPS = 12

_TILE = (64, 32)
_STRIP = 128


@kernel(
    items=lambda marker, *_: -(-len(marker) // _STRIP),
    launch=lambda marker, *_: Launch(cover(marker.shape[::-1], _TILE).grid, (32, 8)),
)
def reconstruct(
    start: int, stop: int, marker: np.ndarray, drop: int, limit: np.ndarray, steps: int, out: np.ndarray
) -> None:
    """Grow the uint8 `marker` less `drop`, nowhere above `limit`, by 1 to `MOST_STEPS` steps into `out`."""
    (height, width), lowest = marker.shape, np.uint8(drop)
    # Row y of step s + 1 is made as soon as row y + 1 of step s exists, so each step keeps only three rows.
    recent = np.zeros((steps + 1, 3, width), np.uint8)
    tallest, widest = np.zeros(width + 2, np.uint8), np.empty(width, np.uint8)
    left, middle, right = tallest[:width], tallest[1 : width + 1], tallest[2:]
    for strip in range(start, stop):
        top, bottom = strip * _STRIP, min((strip + 1) * _STRIP, height)
        for front in range(top - steps, bottom + steps):
            for step in range(steps + 1):
                y = front - step
                if y < top - steps + step:
                    break
                row = out[y] if step == steps else recent[step, y % 3]
                if not 0 <= y < height:
                    row[:] = 0
                elif step == 0:
                    source = marker[y]
                    for x in range(width):
                        row[x] = max(source[x], lowest) - lowest
                else:
                    a, b, c, most = recent[step - 1, 0], recent[step - 1, 1], recent[step - 1, 2], limit[y]
                    for x in range(width):
                        middle[x] = max(a[x], b[x], c[x])
                    for x in range(width):  # joined with the next loop, this one does not vectorise
                        widest[x] = max(left[x], middle[x], right[x])
                    for x in range(width):
                        row[x] = min(widest[x], most[x])
