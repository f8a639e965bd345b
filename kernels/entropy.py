"""Shannon entropy of the grey levels around each voxel.

Among n values of which the i-th occurs c_i times, H = log2(n) - log2(c_1 c_2 ... c_n) / n. So no histogram is
needed: count equal values, multiply, and take one logarithm. The image's edge voxels repeat outwards.
"""

import numpy as np

from gpupath.kernels import Launch, cover, inlined, kernel

_TILE = (32, 8, 8)


def _launch(greys: np.ndarray, *_: object) -> Launch:
    return Launch(cover(greys.shape[::-1], _TILE).grid, _TILE[:2])


@inlined
def _matches(rows: np.ndarray, value: np.uint8, row: int, x: int) -> np.uint8:
    """How often `value` occurs in the 3 x 3 patch that starts at (row, x)."""
    count = np.uint8(0)
    for r in range(3):
        for dx in range(3):
            count = np.uint8(count + np.uint8(rows[row + r, x + dx] == value))
    return count


@kernel(items=lambda greys, *_: greys.shape[0] * greys.shape[1], launch=_launch)
def entropy(start: int, stop: int, greys: np.ndarray, levels: int, planes: int, bits: np.ndarray) -> None:
    """Entropy of the uint8 `greys`, cut to `levels`, over `planes` (1 or 3) x 3 x 3 voxels, into `bits`."""
    depth, height, width = greys.shape
    n = 9 * planes
    rows = np.empty((3 * planes, width + 2), np.uint8)
    counts = np.empty(width, np.uint8)
    product = np.empty(width, np.float32)
    for item in range(start, stop):
        z, y = divmod(item, height)
        for r in range(3 * planes):
            source = greys[min(max(z + r // 3 - planes // 2, 0), depth - 1), min(max(y + r % 3 - 1, 0), height - 1)]
            for x in range(width):
                rows[r, x + 1] = np.uint16(source[x] * np.uint16(levels)) >> 8
            rows[r, 0], rows[r, width + 1] = rows[r, 1], rows[r, width]
        # The product starts low because 27 ** 27 would overflow.
        product[:] = 2.0**-64
        for i in range(n):
            values = rows[i // 3, i % 3 :]
            counts[:] = 0
            for plane in range(planes):
                for x in range(width):
                    counts[x] += _matches(rows, values[x], 3 * plane, x)
            for x in range(width):
                product[x] *= np.float32(counts[x])
        for x in range(width):
            value = np.log2(np.float32(n)) - (np.log2(product[x]) + np.float32(64)) / np.float32(n)
            bits[z, y, x] = value if value > 0.01 else 0  # no true entropy lies between 0 and 0.2
