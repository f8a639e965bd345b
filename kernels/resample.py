"""To a coarser grid by the mean of each square, and back by bilinear interpolation."""

import numpy as np

from gpupath.kernels import Launch, cover, kernel

CELL = 16
"""The side of the squares on which `flatten` is given its gains."""


def _thread_a_value(out: np.ndarray) -> Launch:
    return cover((out.size // len(out), len(out)), (64, 4))


@kernel(items=lambda image, factor, out: len(out), launch=lambda image, factor, out: _thread_a_value(out))
def shrink(start: int, stop: int, image: np.ndarray, factor: int, out: np.ndarray) -> None:
    """The rounded mean of each `factor` x `factor` square of the uint8 `image` (y, x, channel).

    `factor` is at most `CELL`. The image's edges repeat outwards.
    """
    height, width, channels = image.shape
    rows, means = image.reshape(height, -1), out.reshape(len(out), -1)
    count = out.shape[1] * factor * channels
    columns, squares = np.empty(count + factor * channels, np.uint16), np.empty(count, np.uint16)
    rounded = np.empty(count, np.uint8)
    share = np.float32(1) / np.float32(factor * factor)
    # Every loop but the last runs along whole rows, so that it vectorises; the last keeps what is wanted.
    for y in range(start, stop):
        mean = means[y]
        if channels == 3 and factor == 2:  # the usual case, whose constant strides let every loop vectorise
            above, below = rows[2 * y], rows[min(2 * y + 1, height - 1)]
            for i in range(len(above) - 3):
                left, right = np.uint16(above[i] + below[i]), np.uint16(above[i + 3] + below[i + 3])
                rounded[i] = np.uint16(left + right + 2) >> 2
            for i in range(len(above) - 3, len(above)):
                rounded[i] = (above[i] + below[i] + 1) >> 1
            for x in range(out.shape[1]):
                mean[3 * x], mean[3 * x + 1], mean[3 * x + 2] = rounded[6 * x], rounded[6 * x + 1], rounded[6 * x + 2]
            continue
        columns[:] = 0
        for step in range(factor):
            row = rows[min(y * factor + step, height - 1)]
            for i in range(len(row)):
                columns[i] += row[i]
        for i in range(width * channels, count):
            columns[i] = columns[i - channels]
        squares[:] = 0
        for step in range(factor):
            shifted = columns[step * channels :]
            for i in range(count):
                squares[i] += shifted[i]
        for i in range(count):
            rounded[i] = np.int32(np.float32(squares[i]) * share + np.float32(0.5))
        for channel in range(channels):
            for x in range(out.shape[1]):
                mean[np.uint64(x * channels + channel)] = rounded[np.uint64(x * factor * channels + channel)]


@kernel(items=lambda *args: len(args[-1]), launch=lambda *args: _thread_a_value(args[-1]))
def flatten(start: int, stop: int, image: np.ndarray, gains: np.ndarray, top: int, out: np.ndarray) -> None:
    """The sum of the channels (one or three) of `image`, from its row `top` on, times a gain, as the uint8 `out`.

    The float32 `gains` hold at the centres of the image's `CELL` x `CELL` squares, with one more square all round.
    A sum counts as one at the least, so that a field with no light is even, not black.
    """
    _, width, channels = image.shape
    rows = image.reshape(len(image), -1)
    line = np.empty(gains.shape[1] * CELL, np.float32)
    sums = np.empty(width, np.float32)
    for y in range(start, stop):
        cell, within = divmod(top + y + CELL // 2, CELL)
        down = np.float32(2 * within + 1) / np.float32(2 * CELL)
        right = gains[cell, 0] + down * (gains[cell + 1, 0] - gains[cell, 0])
        for i in range(gains.shape[1] - 1):
            left, right = right, gains[cell, i + 1] + down * (gains[cell + 1, i + 1] - gains[cell, i + 1])
            for x in range(CELL):
                line[np.uint64(i * CELL + x)] = left + np.float32(2 * x + 1) / np.float32(2 * CELL) * (right - left)
        row, gain, flat = rows[top + y], line[CELL // 2 :], out[y]
        if channels == 3:
            for x in range(width):
                sums[x] = np.int32(row[np.uint64(3 * x)] + row[np.uint64(3 * x + 1)] + row[np.uint64(3 * x + 2)])
        else:
            for x in range(width):
                sums[x] = row[x]
        for x in range(width):
            flat[x] = min(np.int32(max(sums[x], np.float32(1)) * gain[x] + np.float32(0.5)), np.int32(255))
