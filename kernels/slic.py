"""The iterations of SLIC.

Seeds stand on a grid, and each supervoxel searches within one grid step of its seed. So all the voxels of a *cell*,
the box between eight seeds, choose among the same eight centres. Less a term common to the eight, the squared
distance to a centre is linear in the voxel: it is scored in integers, with the centre's number in the low three
bits, so that one minimum gives the winner and breaks ties.

A voxel's features are the bytes of one word: uint16 for grey and entropy, uint32 for L, a, b and entropy.
`grid` holds the step and the first seed's position, each for z, y and x.
`centres` holds a row a seed: its position relative to the seed, then its features. `weights` holds a weight a column.
"""

import numpy as np

from gpupath.kernels import Launch, compiled, cover, inlined, kernel

STEP, FIRST = range(2)
MOVEMENT_UNIT = 1024
"""`movement` counts in this fraction of a voxel."""

_SCALE = 64.0
_NEVER = 2**31 - 8
_WORDS = ("uint16", "uint32")


def _cell_rows(features: np.ndarray, grid: np.ndarray, centres: np.ndarray, *_: object) -> int:
    return (centres.shape[0] + 1) * (centres.shape[1] + 1)


def _thread_a_cell_and_plane(features: np.ndarray, grid: np.ndarray, centres: np.ndarray, *_: object) -> Launch:
    return cover(((centres.shape[1] + 1) * (centres.shape[2] + 1), features.shape[0]), (128, 1))


@inlined
def _channels(features: np.ndarray) -> int:
    return np.iinfo(features.dtype).bits // 8


@inlined
def _span(grid: np.ndarray, axis: int, cell: int, extent: int) -> tuple[int, int, int]:
    """A cell's origin, which is the seed before it, and its voxels inside the image."""
    origin = grid[FIRST, axis] + (cell - 1) * grid[STEP, axis]
    return origin, max(origin, 0), min(origin + grid[STEP, axis], extent)


@compiled
def _sweep(
    start: int,
    stop: int,
    features: np.ndarray,
    grid: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Give each voxel of some rows of cells to a centre, and fill whichever of `sums` and `labels` is not empty."""
    size = 3 + _channels(features)
    seeds_z, seeds_y, seeds_x = centres.shape[:3]
    # One cell's voxels, laid out flat and padded to whole vectors, so that the loops over them vectorise.
    room = (grid[STEP, 0] * grid[STEP, 1] * grid[STEP, 2] + 63) // 64 * 64
    voxels, words, best = np.zeros((size, room), np.int32), np.zeros(room, features.dtype), np.empty(room, np.int32)
    slopes, totals = np.empty(size, np.int32), np.empty(size, np.int32)
    laid_out = (0, 0, 0, 0, 0, 0)
    for item in range(start, stop):
        cell_z, cell_y = divmod(item, seeds_y + 1)
        origin_z, z0, z1 = _span(grid, 0, cell_z, features.shape[0])
        origin_y, y0, y1 = _span(grid, 1, cell_y, features.shape[1])
        for cell_x in range(seeds_x + 1):
            origin_x, x0, x1 = _span(grid, 2, cell_x, features.shape[2])
            box = (z0 - origin_z, z1 - origin_z, y0 - origin_y, y1 - origin_y, x0 - origin_x, x1 - origin_x)
            count = np.uint64(0)
            for z in range(z0, z1):
                for y in range(y0, y1):
                    for x in range(np.uint64(x0), np.uint64(x1)):
                        words[count] = features[z, y, x]
                        count += np.uint64(1)
            if box != laid_out:
                _lay_out(box, voxels)
                laid_out = box
            for channel in range(size - 3):
                for i in range(room):
                    voxels[3 + channel, i] = words[i] >> 8 * channel & 255
            for i in range(room):
                best[i] = _NEVER if i < count else -_NEVER
            for k in range(8):
                z, y, x = cell_z - 1 + (k >> 2), cell_y - 1 + (k >> 1 & 1), cell_x - 1 + (k & 1)
                if 0 <= z < seeds_z and 0 <= y < seeds_y and 0 <= x < seeds_x:
                    bias = 0.0
                    for d in range(size):
                        at = centres[z, y, x, d] + ((k >> 2 - d & 1) * grid[STEP, d] if d < 3 else 0)
                        slope = np.rint(2 * _SCALE * weights[d] * at)
                        bias += slope * at
                        slopes[d] = -8 * int(slope)
                    _score(features, voxels, slopes, np.int32(8 * int(np.rint(0.5 * bias)) + k), best)
            if labels.size:
                i = 0
                for z in range(z0, z1):
                    for y in range(y0, y1):
                        for x in range(x0, x1):
                            k = best[i] & 7
                            row = (cell_z - 1 + (k >> 2)) * seeds_y + cell_y - 1 + (k >> 1 & 1)
                            labels[z, y, x] = row * seeds_x + cell_x - 1 + (k & 1)
                            i += 1
                continue
            for i in range(room):
                best[i] = best[i] & 7 if i < count else 8
            for k in range(8):
                members = _total(features, voxels, best, np.int32(k), totals)
                if members:
                    z, y, x = cell_z - 1 + (k >> 2), cell_y - 1 + (k >> 1 & 1), cell_x - 1 + (k & 1)
                    for d in range(size):
                        sums[z, y, x, d] += totals[d] - ((k >> 2 - d & 1) * grid[STEP, d] * members if d < 3 else 0)
                    sums[z, y, x, size] += members


@compiled
def _lay_out(box: tuple[int, int, int, int, int, int], voxels: np.ndarray) -> None:
    i = 0
    for z in range(box[0], box[1]):
        for y in range(box[2], box[3]):
            for x in range(box[4], box[5]):
                voxels[0, i], voxels[1, i], voxels[2, i] = z, y, x
                i += 1


@inlined
def _score(features: np.ndarray, voxels: np.ndarray, slopes: np.ndarray, bias: np.int32, best: np.ndarray) -> None:
    colour = _channels(features) > 2
    s0, s1, s2, s3, s4 = slopes[0], slopes[1], slopes[2], slopes[3], slopes[4]
    s5, s6 = (slopes[5], slopes[6]) if colour else (s0, s0)
    for i in range(len(best)):
        score = bias + s0 * voxels[0, i] + s1 * voxels[1, i] + s2 * voxels[2, i] + s3 * voxels[3, i] + s4 * voxels[4, i]
        if colour:
            score += s5 * voxels[5, i] + s6 * voxels[6, i]
        best[i] = min(best[i], np.int32(score))


@inlined
def _total(features: np.ndarray, voxels: np.ndarray, best: np.ndarray, k: np.int32, totals: np.ndarray) -> np.int32:
    members = t0 = t1 = t2 = t3 = t4 = t5 = t6 = np.int32(0)
    for i in range(len(best)):
        mask = np.int32(-np.int32(best[i] == k))
        members = np.int32(members - mask)
        t0, t1 = np.int32(t0 + (voxels[0, i] & mask)), np.int32(t1 + (voxels[1, i] & mask))
        t2, t3 = np.int32(t2 + (voxels[2, i] & mask)), np.int32(t3 + (voxels[3, i] & mask))
        t4 = np.int32(t4 + (voxels[4, i] & mask))
        if _channels(features) > 2:
            t5, t6 = np.int32(t5 + (voxels[5, i] & mask)), np.int32(t6 + (voxels[6, i] & mask))
    totals[0], totals[1], totals[2], totals[3], totals[4] = t0, t1, t2, t3, t4
    if _channels(features) > 2:
        totals[5], totals[6] = t5, t6
    return members


@kernel(items=_cell_rows, launch=_thread_a_cell_and_plane, types=_WORDS, merge={"sums": np.add})
def sum_members(
    start: int,
    stop: int,
    features: np.ndarray,
    grid: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    movement: np.ndarray,
    settled: np.int64,
    sums: np.ndarray,
) -> None:
    """Add each voxel to the `sums` of its nearest centre (the last column counts), unless the centres have settled."""
    if movement[0] >= settled:
        _sweep(start, stop, features, grid, centres, weights, sums, np.empty((0, 0, 0), np.int32))


@kernel(items=_cell_rows, launch=_thread_a_cell_and_plane, types=_WORDS)
def assign(
    start: int,
    stop: int,
    features: np.ndarray,
    grid: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Label each voxel with the flat index of its nearest centre."""
    _sweep(start, stop, features, grid, centres, weights, np.empty((0, 0, 0, 0), np.int64), labels)


@kernel(items=lambda sums, *_: len(sums), launch=lambda sums, *_: cover((len(sums),), (256,)), merge={"moved": np.add})
def move_centres(start: int, stop: int, sums: np.ndarray, centres: np.ndarray, moved: np.ndarray) -> None:
    """Move each centre to the mean of its members, add the L1 distance to `moved`, and clear `sums`."""
    size = centres.shape[1]
    for seed in range(start, stop):
        if sums[seed, size]:
            distance = 0.0
            for d in range(size):
                mean = sums[seed, d] / sums[seed, size]
                distance += abs(mean - centres[seed, d]) if d < 3 else 0.0
                centres[seed, d], sums[seed, d] = mean, 0
            moved[0] += int(distance * MOVEMENT_UNIT)
            sums[seed, size] = 0
