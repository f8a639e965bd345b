"""Registration's work on strips of tiles, many strips at once.

Strips lie in the first corner of the planes of one float32 array (strip, y, x), which is zero elsewhere. The int32
`sizes` (strip, 2) has each one's height and width.
"""

import numpy as np

from gpupath.kernels import Launch, cover, inlined, kernel

_MARGIN = 6
"""The reach of `band_pass`: two pixels for the Gaussian, and four for the mean."""
_G0, _G1, _G2 = np.array([0.40261995, 0.24420134, 0.054488685], np.float32)
"""A Gaussian with a sigma of one pixel, from its centre outwards."""
_RED, _GREEN, _BLUE = np.array([0.299, 0.587, 0.114], np.float32)
_UNIT = np.float32(2**14)
"""Squares are summed as whole multiples of its inverse, which is exact in any order."""
_FAINT = 16
"""The square of faint noise, in those units. It keeps perfectly flat glass from dividing by zero."""


def _strips(strips: np.ndarray, *_: object) -> int:
    return len(strips)


@kernel(
    items=lambda tile, y0, x0, height, width, out: min(height, width, 1),
    launch=lambda tile, y0, x0, height, width, out: cover((width, height), (32, 8)),
    types=("uint8", "uint16", "float32"),
)
def cut_grey(
    start: int, stop: int, tile: np.ndarray, y0: int, x0: int, height: int, width: int, out: np.ndarray
) -> None:
    """The luminance of a box of a grey or RGB `tile` (y, x, channel), into the plane `out`."""
    channels = tile.shape[2]
    rows = tile.reshape(len(tile), -1)
    for y in range(height):
        row, grey = rows[y0 + y, x0 * channels :], out[y]
        if channels == 3:
            for x in range(width):
                red, green, blue = row[np.uint64(3 * x)], row[np.uint64(3 * x + 1)], row[np.uint64(3 * x + 2)]
                grey[x] = _RED * np.float32(red) + _GREEN * np.float32(green) + _BLUE * np.float32(blue)
        else:
            for x in range(width):
                grey[x] = row[x]


@inlined
def _mirrored(index: int, size: int) -> int:
    """Beyond either end, the line goes on as its mirror image."""
    return max(size - 1 - abs(size - 1 - abs(index)), 0)


@kernel(items=_strips, launch=lambda greys, *_: Launch(cover(greys.shape[::-1], (32, 32, 1)).grid, (32, 8)))
def band_pass(start: int, stop: int, greys: np.ndarray, sizes: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """A Gaussian blur of each strip, less the 9 x 9 mean of that blur, times the strip's float32 scale."""
    longest = greys.shape[2] + 2 * _MARGIN
    line, smooth = np.empty(longest, np.float32), np.empty((9, longest), np.float32)
    for k in range(start, stop):
        (height, width), grey, scale = sizes[k], greys[k], scales[k]
        inner = line[_MARGIN:]
        for y in range(-4, height + 4):
            a, b, c = grey[_mirrored(y - 2, height)], grey[_mirrored(y - 1, height)], grey[_mirrored(y, height)]
            d, e = grey[_mirrored(y + 1, height)], grey[_mirrored(y + 2, height)]
            for x in range(width):
                inner[x] = _G2 * (a[x] + e[x]) + _G1 * (b[x] + d[x]) + _G0 * c[x]
            for x in range(1, _MARGIN + 1):
                line[_MARGIN - x] = inner[_mirrored(-x, width)]
                inner[width - 1 + x] = inner[_mirrored(width - 1 + x, width)]
            row = smooth[(y + 4) % 9]
            for x in range(width + 8):
                row[x] = _G2 * (line[x] + line[x + 4]) + _G1 * (line[x + 1] + line[x + 3]) + _G0 * line[x + 2]
            if y < 4:
                continue
            for x in range(width + 8):
                total = np.float32(0)
                for step in range(9):
                    total += smooth[step, x]
                line[x] = total
            middle, detail = smooth[y % 9, 4:], out[k, y - 4]
            for x in range(width):
                total = np.float32(0)
                for step in range(9):
                    total += line[x + step]
                detail[x] = (middle[x] - total * np.float32(1 / 81)) * scale


@kernel(items=_strips, launch=lambda strips, *_: Launch((len(strips),), (512,)))
def median_magnitudes(start: int, stop: int, strips: np.ndarray, sizes: np.ndarray, medians: np.ndarray) -> None:
    """The median of the absolute values in every third row and column of each strip.

    Positive floats are in the order of their bits, so the median is found a bit at a time.
    """
    for k in range(start, stop):
        bits = np.abs(strips[k, : sizes[k, 0] : 3, : sizes[k, 1] : 3]).ravel().view(np.int32)
        median = np.int32(0)
        for place in range(30, -1, -1):
            trial, below = np.int32(median | 1 << place), np.int32(0)
            for i in range(len(bits)):
                below = np.int32(below + (bits[i] < trial))
            if below <= len(bits) // 2:
                median = trial
        medians.view(np.int32)[k] = median


@kernel(items=_strips, launch=lambda strips, sizes, levels, squares: cover(squares.shape[::-2], (128, 1)))
def compress(
    start: int, stop: int, strips: np.ndarray, sizes: np.ndarray, levels: np.ndarray, squares: np.ndarray
) -> None:
    """Replace each value v by v / (|v| + its strip's level).

    The int32 `squares[k, y, x]` gets the sum of the new values' squares in column x, over the rows before y.
    """
    for k in range(start, stop):
        (height, width), level = sizes[k], levels[k]
        squares[k, 0] = 0
        for y in range(height):
            row, above, below = strips[k, y], squares[k, y], squares[k, y + 1]
            for x in range(width):
                row[x] /= abs(row[x]) + level
            for x in range(width):
                below[x] = above[x] + np.int32(row[x] * row[x] * _UNIT + np.float32(0.5))


@inlined
def _column_sums(squares: np.ndarray, top: int, bottom: int, first: int, stop: int) -> int:
    upper, lower, total = squares[top, first:stop], squares[bottom, first:stop], 0
    for x in range(len(upper)):
        total += lower[x] - upper[x]
    return total


@kernel(items=_strips, launch=lambda *args: cover(args[-1].shape[1::-1], (32, 1)))
def score_shifts(
    start: int,
    stop: int,
    products: np.ndarray,
    squares: np.ndarray,
    other_squares: np.ndarray,
    layouts: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Normalise the circular correlations `products` of pairs of strips by the `squares` of the pixels that they share.

    The int32 `layouts[k]` (4, 2) has, along y and x, the first strip's size, the other's, the first shift, and the
    number of shifts. At a shift, the other strip's first pixel lies there on the first. `scores` gets the normalised
    correlation at each, times the root of the number of shared pixels.
    """
    _, period_y, period_x = products.shape
    for k in range(start, stop):
        (height, width), (other_height, other_width), (first_y, first_x), (rows, columns) = layouts[k]
        own, other = squares[k], other_squares[k]
        for row in range(rows):
            dy = first_y + row
            top, bottom = max(dy, 0), min(dy + other_height, height)
            energy = _column_sums(own, top, bottom, max(first_x, 0), min(first_x + other_width, width))
            other_energy = _column_sums(
                other, top - dy, bottom - dy, max(-first_x, 0), min(width - first_x, other_width)
            )
            line = products[k, dy % period_y]
            for column in range(columns):
                dx = first_x + column
                count = (bottom - top) * (min(dx + other_width, width) - max(dx, 0))
                both = np.float32(energy + _FAINT * count) * np.float32(other_energy + _FAINT * count)
                scores[k, row, column] = line[dx + period_x * (dx < 0)] * _UNIT * np.sqrt(np.float32(count) / both)
                # One step to the right: at each end of the shared part, one strip gains or loses a column.
                if dx < 0:
                    other_energy += other[bottom - dy, -dx - 1] - other[top - dy, -dx - 1]
                else:
                    energy -= own[bottom, dx] - own[top, dx]
                if dx + other_width < width:
                    energy += own[bottom, dx + other_width] - own[top, dx + other_width]
                else:
                    other_energy -= other[bottom - dy, width - dx - 1] - other[top - dy, width - dx - 1]
