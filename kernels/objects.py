"""Integer sums over each object's pixels, from which features are made. Only the objects' own pixels are visited.

Object k is the runs `offsets[k]` to `offsets[k + 1]` (see `runs.py`), in raster order. A pixel counts where the uint8
`zone` is one. Positions are measured from the object's first pixel. Every output starts as zeros.
"""

import numpy as np

from gpupath.kernels import Launch, kernel

DIRECTIONS = 64
LEVELS = 32
"""Of a co-occurrence table."""
RADIUS = 3
"""Of the filters of `filter_sums`."""

_SIDE = 2 * RADIUS + 1
_BATCH = 1024


def _objects(runs: np.ndarray, offsets: np.ndarray, *_: object) -> int:
    return len(offsets) - 1


def _block_an_object(runs: np.ndarray, offsets: np.ndarray, *_: object) -> Launch:
    return Launch((len(offsets) - 1,), (32, 4))


@kernel(items=_objects, launch=_block_an_object)
def shape_sums(
    start: int,
    stop: int,
    runs: np.ndarray,
    offsets: np.ndarray,
    directions: np.ndarray,
    corners: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`corners[k]` (2, 64) gets the y and x of the pixel farthest along each of the integer `directions` (2, 64).

    `sums[k]` gets the sums of 1, y, x, yy, xy and xx; the pixels whose neighbour up-left, up and up-right is in the
    object; and the sum, the sum of squares and the largest of the depths of the runs' ends inside the hull.
    """
    keys, extents = np.empty(DIRECTIONS, np.int64), np.empty(DIRECTIONS, np.int64)
    down, across = directions[0], directions[1]
    for k in range(start, stop):
        own, total = runs[offsets[k] : offsets[k + 1]], sums[k]
        y0, x0 = own[0, 0], own[0, 1]
        keys[:] = -1
        for end in range(2 * len(own)):
            y, x = own[end >> 1, 0] - y0, own[end >> 1, 1 + (end & 1)] - (end & 1) - x0
            for d in range(DIRECTIONS):
                keys[d] = max(keys[d], (y * down[d] + x * across[d]) << 32 | end)
        for d in range(DIRECTIONS):
            end, extents[d] = keys[d] & 0xFFFFFFFF, keys[d] >> 32
            corners[k, 0, d], corners[k, 1, d] = own[end >> 1, 0] - y0, own[end >> 1, 1 + (end & 1)] - (end & 1) - x0
        for run in range(len(own)):
            y, first, last = own[run, 0] - y0, own[run, 1] - x0, own[run, 2] - x0 - 1
            count = last - first + 1
            x = (first + last) * count // 2
            total[0] += count
            total[1] += y * count
            total[2] += x
            total[3] += y * y * count
            total[4] += y * x
            total[5] += first * last * count + (count - 1) * count * (2 * count - 1) // 6
            above = run - 1
            while above >= 0 and own[above, 0] >= own[run, 0] - 1:
                if own[above, 0] < own[run, 0]:
                    for shift in range(3):
                        right = min(own[above, 2], own[run, 2] + shift - 1)
                        total[6 + shift] += max(right - max(own[above, 1], own[run, 1] + shift - 1), 0)
                above -= 1
            for x in (first, last):
                depth = 1 << 40
                for d in range(DIRECTIONS):
                    depth = min(depth, extents[d] - y * down[d] - x * across[d])
                total[9] += depth
                total[10] += depth * depth
                total[11] = max(total[11], depth)


@kernel(items=_objects, launch=_block_an_object)
def histograms(
    start: int,
    stop: int,
    runs: np.ndarray,
    offsets: np.ndarray,
    zone: np.ndarray,
    image: np.ndarray,
    shift: int,
    counts: np.ndarray,
) -> None:
    """Count the values of `image` (y, x, channel), less their low `shift` bits, in `counts` (object, channel, bin)."""
    for k in range(start, stop):
        for run in range(offsets[k], offsets[k + 1]):
            y = runs[run, 0]
            inside, values = zone[y], image[y]
            for channel in range(image.shape[2]):
                bins = counts[k, channel]
                for x in range(np.uint64(runs[run, 1]), np.uint64(runs[run, 2])):
                    bins[np.uint64(values[x, channel] >> shift)] += inside[x]


@kernel(items=_objects, launch=_block_an_object)
def cooccurrences(
    start: int,
    stop: int,
    runs: np.ndarray,
    offsets: np.ndarray,
    zone: np.ndarray,
    image: np.ndarray,
    distance: int,
    counts: np.ndarray,
) -> None:
    """In `counts` (object, level, level), pair each pixel with those `distance` to its right and below it.

    A pixel's level is a quarter of its value, up to `LEVELS`.
    """
    height, width = image.shape
    for k in range(start, stop):
        table = counts[k]
        for run in range(offsets[k], offsets[k + 1]):
            y = runs[run, 0]
            if y + distance < height:
                inside, values, right, below = zone[y], image[y], image[y, distance:], image[y + distance]
                for x in range(np.uint64(runs[run, 1]), np.uint64(max(min(runs[run, 2], width - distance), 0))):
                    level = np.uint64(min(values[x] >> 2, LEVELS - 1))
                    table[level, np.uint64(min(right[x] >> 2, LEVELS - 1))] += inside[x]
                    table[level, np.uint64(min(below[x] >> 2, LEVELS - 1))] += inside[x]


@kernel(items=_objects, launch=_block_an_object)
def blob_sums(
    start: int,
    stop: int,
    runs: np.ndarray,
    offsets: np.ndarray,
    image: np.ndarray,
    lows: np.ndarray,
    levels: int,
    sums: np.ndarray,
) -> None:
    """Weigh each pixel by how many of the `levels` thresholds from `lows[k]` upwards it exceeds.

    `sums[k]` gets the weighted sums of 1, y, x, yy, xy and xx, and the sum over the thresholds of the Euler number
    (blobs less holes) of what exceeds them: pixels, less pairs, plus squares of four.
    """
    height, width = image.shape
    for k in range(start, stop):
        total, low, y0, x0 = sums[k], lows[k], runs[offsets[k], 0], runs[offsets[k], 1]
        for run in range(offsets[k], offsets[k + 1]):
            y = runs[run, 0]
            row, below, has_below = image[y], image[min(y + 1, height - 1)], y + 1 < height
            mass = across = square = euler = 0
            for x in range(runs[run, 1], runs[run, 2]):
                if row[np.uint64(x)] > low:
                    weight = min(row[x] - low, levels)
                    after, has_right = min(x + 1, width - 1), x + 1 < width
                    right = min(weight, max(row[after] - low, 0)) * has_right
                    down = min(weight, max(below[x] - low, 0)) * has_below
                    euler += weight - right - down + min(right, down, max(below[after] - low, 0))
                    mass += weight
                    across += weight * (x - x0)
                    square += weight * (x - x0) * (x - x0)
            total[0] += mass
            total[1] += mass * (y - y0)
            total[2] += across
            total[3] += mass * (y - y0) * (y - y0)
            total[4] += across * (y - y0)
            total[5] += square
            total[6] += euler


@kernel(items=_objects, launch=_block_an_object)
def filter_sums(
    start: int,
    stop: int,
    runs: np.ndarray,
    offsets: np.ndarray,
    zone: np.ndarray,
    image: np.ndarray,
    bank: np.ndarray,
    sums: np.ndarray,
) -> None:
    """A pixel's response to a pair of filters of the int16 `bank` (pair, 2, 7, 7) is the length of their two outputs.

    `sums` (object, pair, 4) gets the pixels' count and the responses' sum, sum of squares and largest. Each output
    must fit an int16. Pixels within `RADIUS` of a run's ends, or of the image's top or bottom, do not count.
    """
    # Runs are laid end to end, each with the rows above and below it, so that the loops are long and vectorise.
    room = _BATCH + image.shape[1] + 64
    rows, inside = np.zeros((_SIDE, room + _SIDE), np.int16), np.zeros(room + _SIDE, np.int16)
    outputs = np.empty((2, room), np.int16)
    for k in range(start, stop):
        used = 0
        for run in range(offsets[k], offsets[k + 1]):
            y, first, last = runs[run, 0], runs[run, 1], runs[run, 2]
            if RADIUS <= y < len(image) - RADIUS and last - first >= _SIDE:
                for dy in range(_SIDE):
                    source, target = image[y + dy - RADIUS, first:last], rows[dy, used:]
                    for x in range(len(source)):
                        target[x] = source[x]
                source, target = zone[y, first + RADIUS : last - RADIUS], inside[used:]
                for x in range(len(source)):
                    target[x] = source[x]
                used += last - first
            if used < _BATCH and run + 1 < offsets[k + 1]:
                continue
            used = (used + 63) // 64 * 64
            for pair in range(len(bank)):
                for half in range(2):
                    output = outputs[half]
                    output[:used] = 0
                    for dy in range(_SIDE):
                        row, (a, b, c, d, e, f, g) = rows[dy], bank[pair, half, dy]
                        for x in range(used):
                            near = a * row[x] + b * row[x + 1] + c * row[x + 2] + d * row[x + 3]
                            output[x] += near + e * row[x + 4] + f * row[x + 5] + g * row[x + 6]
                count = total = squares = largest = 0
                for x in range(used):
                    one, other = np.float32(outputs[0, x]), np.float32(outputs[1, x])
                    response = np.int32(np.sqrt(one * one + other * other)) * inside[x]
                    count += inside[x]
                    total += response
                    squares += response * response
                    largest = max(largest, response)
                sums[k, pair, 0] += count
                sums[k, pair, 1] += total
                sums[k, pair, 2] += squares
                sums[k, pair, 3] = max(sums[k, pair, 3], largest)
            inside[:used] = 0
            used = 0
