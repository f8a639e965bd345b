"""Paint pieces of nuclei into a label image, deciding each voxel by its place in an ellipsoid and by its own value.

A row of `forms` (float32) holds, in this order:

- 9: the matrix that takes a voxel's offset from the centre (z, y, x) into the unit ball. With that ball grown by the
  traced size (see `rays.TRACED`), the voxel lies at r in the direction u;
- 3, and 3: the centre, and the ellipsoid's half-widths, in voxels;
- 5: the voxel's score, as weights of 1, uz, uz uz, r and its height. That is its value above the traced level, in
  traced contrasts, up to `HIGHEST`;
- 1: the greatest r at which the score can be positive.

A voxel is painted if its score is positive, or if it lies within r = `CORE`. Beyond r = 1 its height is the least on
its way back to the surface, so no piece leaps over a gap. Where pieces overlap, a voxel goes to the one that it lies
deepest in: the depth is written above the id's bits, and the largest word stays.
"""

import numpy as np

from gpupath.kernels import Launch, compiled, inlined, kernel
from gpupath.kernels.rays import interpolate

ID_BITS = 22
CORE, HIGHEST = np.float32(0.7), np.float32(0.5)
STRIDE = np.float32(0.15)
"""In r, of the way back to the surface."""
FARTHEST = np.float32(2.5)
_F, _BATCH = np.float32, 1024
_Y, _X, _R, _SHAPE, _WAY = range(5)
"""Of a voxel that waits for its value: its place; its score without its height; and the r at which it looks next."""


@inlined
def _word(r: float, number: int) -> np.int32:
    return np.int32(_F(200) * (FARTHEST - r)) << ID_BITS | number


@compiled
def _decide(
    waiting: np.ndarray,
    count: int,
    z: int,
    piece: tuple,
    image: np.ndarray,
    place: np.ndarray,
    words: np.ndarray,
    work: tuple,
) -> None:
    """Paint or drop the first `count` waiting voxels of a plane. Each pass takes the undecided one stride back."""
    (centre_z, centre_y, centre_x, level, gain, number), (points, corners) = piece, work
    while count:
        for k in range(count):
            share = waiting[_WAY, k] / waiting[_R, k]
            points[0, k] = (centre_z + share * (_F(z) - centre_z)) * place[0] + place[3]
            points[1, k] = (centre_y + share * (waiting[_Y, k] - centre_y)) * place[1] + place[4]
            points[2, k] = (centre_x + share * (waiting[_X, k] - centre_x)) * place[2] + place[5]
        interpolate(image, points, count, corners)
        undecided = 0
        for k in range(count):
            if not waiting[_SHAPE, k] + (points[0, k] - level) * gain > 0:
                continue
            waiting[_WAY, k] -= STRIDE
            if waiting[_WAY, k] > 1:
                for row in range(len(waiting)):
                    waiting[row, undecided] = waiting[row, k]
                undecided += 1
            else:
                y, x = np.uint32(waiting[_Y, k]), np.uint32(waiting[_X, k])
                words[z, y, x] = max(words[z, y, x], _word(waiting[_R, k], number))
        count = undecided


@kernel(items=lambda *args: len(args[-1]), launch=lambda forms, *_: Launch((len(forms),), (256,)))
def paint_outlines(
    start: int,
    stop: int,
    forms: np.ndarray,
    traced: np.ndarray,
    ids: np.ndarray,
    image: np.ndarray,
    place: np.ndarray,
    words: np.ndarray,
) -> None:
    """Paint each form with its id, into zeroed `words`.

    A voxel lies in `image` at its index times `place[:3]` plus `place[3:]`.
    """
    _, height, width = words.shape
    room = _BATCH + width
    radii, shapes, waiting = np.empty(width, _F), np.empty(width, _F), np.empty((5, room), _F)
    work = np.empty((3, room), _F), np.empty(room, np.uint32)
    for index in range(len(forms)):
        az, ay, ax, bz, by, bx, cz, cy, cx, centre_z, centre_y, centre_x, half_z, half_y, _ = forms[index, :15]
        margin, upwards, axial, by_r, by_height, reach = forms[index, 15:]
        size, level, contrast = traced[index]
        limit, shrink, curvature = reach * size, _F(1) / size, ax * ax + bx * bx + cx * cx
        piece = centre_z, centre_y, centre_x, level, by_height / contrast, ids[index]
        for z in range(max(int(centre_z - limit * half_z), start), min(int(centre_z + limit * half_z) + 1, stop)):
            count = 0
            for y in range(max(int(centre_y - limit * half_y), 0), min(int(centre_y + limit * half_y) + 1, height)):
                dz, dy = _F(z) - centre_z, _F(y) - centre_y
                a0, b0, c0 = az * dz + ay * dy, bz * dz + by * dy, cz * dz + cy * dy
                middle = -(a0 * ax + b0 * bx + c0 * cx) / curvature
                nearest = (a0 + ax * middle) ** 2 + (b0 + bx * middle) ** 2 + (c0 + cx * middle) ** 2
                half = np.sqrt(max(limit * limit - nearest, _F(0)) / curvature)
                first = max(0, int(centre_x + middle - half))
                length = min(width, int(centre_x + middle + half) + 2) - first
                for n in range(length):
                    dx = _F(np.int32(first + n)) - centre_x
                    a, b, c = a0 + ax * dx, b0 + bx * dx, c0 + cx * dx
                    distance = np.sqrt(a * a + b * b + c * c + _F(1e-12))
                    up, r = a / distance, distance * shrink
                    radii[n], shapes[n] = r, margin + upwards * up + axial * (up * up) + by_r * r
                for n in range(length):
                    if radii[n] < CORE:
                        words[z, y, first + n] = max(words[z, y, first + n], _word(radii[n], ids[index]))
                    elif radii[n] < reach and shapes[n] + by_height * HIGHEST > 0:
                        waiting[_Y, count], waiting[_X, count], waiting[_SHAPE, count] = y, first + n, shapes[n]
                        waiting[_R, count] = waiting[_WAY, count] = radii[n]
                        count += 1
                if count > _BATCH:
                    _decide(waiting, count, z, piece, image, place, words, work)
                    count = 0
            _decide(waiting, count, z, piece, image, place, words, work)
