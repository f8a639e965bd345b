"""The leading principal components of many combinations of channels, by Lanczos' iteration.

The search needs a handful of components from each of thousands of matrices, so a full eigen-decomposition would be
mostly waste. For the centred data X of one combination, the iteration builds an orthonormal basis in which X X' is
tridiagonal, one product with X at a time, and stops once every wanted eigenvector is exact to `tolerance`.
"""

import numpy as np

from gpupath.kernels import Launch, compiled, kernel

GROUP = 4
"""Each channel's columns are padded with zeros to a multiple of this."""
UNFINISHED = -1
VECTOR_SUMS = {"reassoc", "contract"}
"""Lets the compiler reorder a sum into vector lanes. The order is fixed once compiled, so runs still repeat."""

_THREADS = 256
_EXHAUSTED = 1e-14


def _launch(columns: np.ndarray, spans: np.ndarray, *_: object) -> Launch:
    return Launch((len(spans),), (_THREADS,))


@compiled
def aligned(rows: int, sites: int) -> np.ndarray:
    """Zeros that begin on a cache line. A vector load that straddles two lines takes twice as long."""
    store = np.zeros(rows * sites + 8)
    first = -(np.int64(store.ctypes.data) // 8) % 8
    return store[first : first + rows * sites].reshape(rows, sites)


def _dot(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    total = 0.0
    for site in range(a.shape[1]):
        total += a[i, site] * b[j, site]
    return total


def _add(factor: float, source: np.ndarray, i: int, target: np.ndarray, j: int) -> None:
    for site in range(source.shape[1]):
        target[j, site] += factor * source[i, site]


def _multiply(columns: np.ndarray, first: int, last: int, vector: np.ndarray, product: np.ndarray) -> None:
    """Add X X' `vector` to `product`, reading each column once from memory."""
    for j in range(first, last, GROUP):
        a = b = c = d = 0.0
        at = np.uint64(j), np.uint64(j + 1), np.uint64(j + 2), np.uint64(j + 3)
        for i in range(len(vector)):
            a += columns[at[0], i] * vector[i]
            b += columns[at[1], i] * vector[i]
            c += columns[at[2], i] * vector[i]
            d += columns[at[3], i] * vector[i]
        for i in range(len(vector)):
            product[i] += a * columns[at[0], i] + b * columns[at[1], i] + c * columns[at[2], i] + d * columns[at[3], i]


def _diagonalise(values: np.ndarray, beside: np.ndarray, size: int, vectors: np.ndarray) -> None:
    """Implicit QL on a tridiagonal matrix. Eigenvalues replace `values`, unsorted; `vectors` gets a row for each."""
    for i in range(size):
        for j in range(size):
            vectors[i, j] = i == j
    beside[size - 1] = 0
    for low in range(size):
        for _ in range(60):
            high = low
            while abs(beside[high]) > 1e-16 * (abs(values[high]) + abs(values[min(high + 1, size - 1)])):
                high += 1
            if high == low:
                break
            g = (values[low + 1] - values[low]) / (2 * beside[low])
            g = values[high] - values[low] + beside[low] / (g + np.copysign(np.sqrt(g * g + 1), g))
            sine, cosine, shift = 1.0, 1.0, 0.0
            for i in range(high - 1, low - 1, -1):
                f, b = sine * beside[i], cosine * beside[i]
                beside[i + 1] = r = np.sqrt(f * f + g * g)
                sine, cosine = (f / r, g / r) if r > 0 else (0.0, 1.0)
                g = values[i + 1] - shift
                r = (values[i] - g) * sine + 2 * cosine * b
                shift = sine * r
                values[i + 1], g = g + shift, cosine * r - b
                for j in range(size):
                    upper, lower = vectors[i, j], vectors[i + 1, j]
                    vectors[i, j], vectors[i + 1, j] = cosine * upper - sine * lower, sine * upper + cosine * lower
            values[low] -= shift
            beside[low], beside[high] = g, 0


_dot, _add, _multiply = (compiled(each, fastmath=VECTOR_SUMS) for each in (_dot, _add, _multiply))
_diagonalise = compiled(_diagonalise)


@compiled
def _wanted(
    values: np.ndarray, size: int, total: float, levels: np.ndarray, order: np.ndarray, counts: np.ndarray
) -> int:
    """Put the largest eigenvalues' places in `order`, up to the highest level, and count those for each level."""
    found, explained = 0, 0.0
    for i in range(size):
        order[i] = i
    for level in range(len(levels)):
        while found < size and explained <= levels[level] * total:
            for i in range(found + 1, size):
                if values[order[i]] > values[order[found]]:
                    order[i], order[found] = order[found], order[i]
            explained += values[order[found]]
            found += 1
        counts[level] = found
    return found


@kernel(items=lambda columns, spans, *_: len(spans), launch=_launch)
def lanczos(
    start: int,
    stop: int,
    columns: np.ndarray,
    spans: np.ndarray,
    totals: np.ndarray,
    mixture: np.ndarray,
    levels: np.ndarray,
    tolerance: np.float64,
    steps: int,
    scratch: np.ndarray,
    scores: np.ndarray,
    counts: np.ndarray,
) -> None:
    """The components of each combination, up to each of the ascending `levels` of its sum of squares in `totals`.

    `columns` (column, site) is centred, and `spans` (combination, channel, 2) gives each combination's ranges of
    it. The iteration starts from the `mixture` of columns. `scores` (combination, room, site) gets the components
    at unit length, and `counts` (combination, level) their number, or `UNFINISHED` for want of room or of `steps`.
    `scratch` (combination, `scratch_size`) is for the GPU.
    """
    room, sites = scores.shape[1:]
    basis, rest, vectors = aligned(steps, sites), aligned(1, sites), np.empty((steps, steps))
    diagonal, lengths, values, beside = np.empty(steps), np.empty(steps), np.empty(steps), np.empty(steps)
    order = np.empty(steps, np.int32)
    for item in range(start, stop):
        total, own = totals[item], spans[item]
        for i in range(sites):
            rest[0, i] = 0
        for channel in range(len(own)):
            for j in range(own[channel, 0], own[channel, 1]):
                _add(mixture[j], columns, j, rest, 0)
        length = np.sqrt(_dot(rest, 0, rest, 0))
        size = found = 0
        check, trace, done = steps, 0.0, length == 0
        while not done and size < steps:
            for i in range(sites):
                basis[size, i], rest[0, i] = rest[0, i] * (1 / length), 0
            for channel in range(len(own)):
                _multiply(columns, own[channel, 0], own[channel, 1], basis[size], rest[0])
            diagonal[size] = _dot(basis, size, rest, 0)
            _add(-diagonal[size], basis, size, rest, 0)
            if size:
                _add(-length, basis, size - 1, rest, 0)
            size += 1
            for j in range(size):  # rounding would otherwise bring back the directions already found
                _add(-_dot(basis, j, rest, 0), basis, j, rest, 0)
            lengths[size - 1] = length = np.sqrt(_dot(rest, 0, rest, 0))
            trace += diagonal[size - 1]
            if check == steps and trace > levels[-1] * total:
                check = size + 1 + int(-np.log10(tolerance) / 2)
            done = length <= _EXHAUSTED * total
            if done or size == min(check, steps):
                for j in range(size):
                    values[j], beside[j] = diagonal[j], lengths[j]
                _diagonalise(values, beside, size, vectors)
                found = _wanted(values, size, total, levels, order, counts[item])
                error = 0.0
                for j in range(found):
                    error = max(error, length * abs(vectors[order[j], size - 1]) / values[order[j]])
                done = done or (trace > levels[-1] * total and error <= tolerance)
                check = size + 2 + size // 8
        if not done or not 0 < found <= room:
            for level in range(len(levels)):
                counts[item, level] = UNFINISHED if size else 0
            continue
        for component in range(found):
            for i in range(sites):
                scores[item, component, i] = 0
            for j in range(size):
                _add(vectors[order[component], j], basis, j, scores[item], component)


def scratch_size(steps: int, sites: int, width: int) -> int:
    """What one block needs: the basis, the eigenvectors, seven short vectors, and a weight for each of its columns."""
    return (steps + 1) * sites + steps * steps + 7 * steps + width
