"""Face-connected pieces of equal value, by union-find, and making each label one piece.

`parents` holds flat voxel indices, and a piece's root is its first voxel. Each device links first what is cheap for
it (`link_near`), then the rest (`link_far`); the roots that come out are the same.
"""

from typing import Any

import numpy as np

from gpupath.kernels import Launch, compiled, cover, inlined, intrinsic, kernel

_BANDS = 16


def _rows(values: np.ndarray, *_: object) -> int:
    return values.shape[0] * values.shape[1]


def _thread_a_voxel(values: np.ndarray, *_: object) -> Launch:
    return cover((values.size,), (256,))


def _atomic_addition(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Atomically add to an element of a flat array, and give what it held."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [args[1]]), args[2], "monotonic")

    return array.dtype(array, index, array.dtype), generate


_fetch_add: Any = intrinsic(_atomic_addition)


@inlined
def _root(parents: np.ndarray, voxel: int) -> int:
    while parents[np.uint64(voxel)] != voxel:
        above = parents[np.uint64(parents[np.uint64(voxel)])]
        parents[np.uint64(voxel)] = above
        voxel = above
    return voxel


@compiled
def _link_rows(values: np.ndarray, parents: np.ndarray, first: int, width: int, back: int, found: np.ndarray) -> None:
    """Link the row at `first` to the one `back` voxels earlier, once for each stretch in which they agree."""
    row, other = values[first : first + width], values[first - back : first - back + width]
    count = int(row[0] == other[0])
    found[0] = 0
    for x in range(1, width):  # without branches, which would be mispredicted
        found[np.uint64(count)] = x
        count += (row[x] == other[x]) & ((row[x] != row[x - 1]) | (other[x] != other[x - 1]))
    for i in range(count):
        a, b = _root(parents, first + found[i]), _root(parents, first + found[i] - back)
        parents[np.uint64(max(a, b))] = min(a, b)


@kernel(items=lambda *_: _BANDS, launch=_thread_a_voxel)
def link_near(start: int, stop: int, values: np.ndarray, parents: np.ndarray) -> None:
    """Fill `parents`, linking voxels within bands of rows."""
    depth, height, width = values.shape
    flat, found = values.reshape(-1), np.empty(width + 1, np.int32)
    for band in range(start, stop):
        top = band * depth * height // _BANDS
        for row in range(top, (band + 1) * depth * height // _BANDS):
            run = first = row * width
            line, heads = flat[first : first + width], parents[first : first + width]
            heads[0] = run
            for x in range(1, width):
                run = max(run, (first + x) * (line[x] != line[x - 1]))
                heads[x] = run
            if row % height and row > top:
                _link_rows(flat, parents, first, width, width, found)
            if row - height >= top:
                _link_rows(flat, parents, first, width, width * height, found)


@kernel(items=lambda *_: 1, launch=_thread_a_voxel)
def link_far(start: int, stop: int, values: np.ndarray, parents: np.ndarray) -> None:
    """Make the links that `link_near` left: those between bands."""
    depth, height, width = values.shape
    flat, found = values.reshape(-1), np.empty(width + 1, np.int32)
    for band in range(1, _BANDS):
        top = band * depth * height // _BANDS
        if top % height:
            _link_rows(flat, parents, top * width, width, width, found)
        for row in range(max(top, height), min(top + height, (band + 1) * depth * height // _BANDS)):
            _link_rows(flat, parents, row * width, width, width * height, found)


@kernel(items=_rows, launch=_thread_a_voxel, merge={"largest": np.maximum})
def weigh_pieces(
    start: int, stop: int, labels: np.ndarray, parents: np.ndarray, sizes: np.ndarray, largest: np.ndarray
) -> None:
    """Point every voxel at its root, and keep each label's largest piece in `largest` as size << 32 | root.

    `sizes` starts as zeros. The piece of the very first voxel counts as the largest, having nothing before it to join.
    """
    width, flat = labels.shape[2], labels.reshape(-1)
    starts = np.zeros(width + 1, np.int32)
    for row in range(start, stop):
        first = row * width
        line, count = flat[first : first + width], 1
        for x in range(1, width):
            starts[np.uint64(count)] = x
            count += line[x] != line[x - 1]
        starts[count] = width
        for run in range(count):
            root, length = first + starts[run], starts[run + 1] - starts[run]
            while parents[np.uint64(root)] != root:
                root = parents[np.uint64(root)]
            for x in range(np.uint64(first + starts[run]), np.uint64(first + starts[run + 1])):
                parents[x] = root
            size = _fetch_add(sizes, root, length) + length if root else 2**31 - 1
            label = line[starts[run]]
            largest[label] = max(largest[label], size << 32 | root)


@kernel(items=_rows, launch=_thread_a_voxel)
def absorb_pieces(
    start: int,
    stop: int,
    labels: np.ndarray,
    parents: np.ndarray,
    largest: np.ndarray,
    greys: np.ndarray,
    ids: np.ndarray,
    joined: np.ndarray,
) -> None:
    """Write `ids[label]` to `joined`, with each lesser piece given to a neighbour.

    It goes to the label nearest in `greys` among those that touch its root from before, so chains always end.
    """
    _, height, width = labels.shape
    flat = labels.reshape(-1)
    for voxel in range(np.uint64(start * width), np.uint64(stop * width)):
        root, label = np.int64(parents[voxel]), flat[voxel]
        while largest[np.uint32(label)] & 0xFFFFFFFF != root:
            nearest, least = root, np.inf
            for back, inside in ((1, root % width), (width, root // width % height), (width * height, root)):
                if inside and root >= back and abs(greys[flat[root - back]] - greys[label]) < least:
                    nearest, least = root - back, abs(greys[flat[root - back]] - greys[label])
            root, label = np.int64(parents[nearest]), flat[nearest]
        joined[voxel] = ids[np.uint32(label)]
