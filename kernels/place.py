"""Correct a tile's shading and lay it on a region of the slide-map, in one pass.

Rows are flat, with a pixel's channels side by side, so one loop serves grey and RGB.
"""

import numpy as np

from gpupath.kernels import Launch, cover, kernel

_ROWS = 512
"""A CPU work item. One tile is too little work to wake many threads for."""


def _launch(tile: np.ndarray, gain: np.ndarray, height: int, width: int, *_: object) -> Launch:
    return cover((-(-width // 4), height), (128, 2))


@kernel(items=lambda tile, gain, height, *_: -(-height // _ROWS), launch=_launch, types=("uint8", "uint16", "float32"))
def place(
    start: int,
    stop: int,
    tile: np.ndarray,
    gain: np.ndarray,
    height: int,
    width: int,
    from_y: int,
    from_x: int,
    to_y: int,
    to_x: int,
    region: np.ndarray,
) -> None:
    """Round `height` x `width` values of `tile` times `gain` into the uint8 `region`.

    The float32 `gain` has the tile's shape, or is one row that serves them all.
    """
    for y in range(start * _ROWS, min(stop * _ROWS, height)):
        values = tile[from_y + y, from_x:]
        factors = gain[min(from_y + y, len(gain) - 1), from_x:]
        target = region[to_y + y, to_x:]
        for x in range(width):
            value = np.float32(values[x]) * factors[x] + np.float32(0.5)
            target[x] = np.int32(min(max(value, np.float32(0)), np.float32(255)))
