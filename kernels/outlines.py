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

from gpupath.kernels import Launch, kernel
from gpupath.kernels.rays import interpolate

ID_BITS = 22
CORE, HIGHEST = np.float32(0.7), np.float32(0.5)
STRIDE = np.float32(0.15)
"""In r, of the way back to the surface."""
FARTHEST = np.float32(2.5)
_F, _SETTLED = np.float32, np.float32(-1)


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
    points, corners, xs = np.empty((3, width), _F), np.empty(width, np.uint32), np.empty(width, np.uint32)
    radii, shapes, ways = np.empty(width, _F), np.empty(width, _F), np.empty(width, _F)
    at_z, at_y, at_x = points[0], points[1], points[2]
    for index in range(len(forms)):
        centre_z, centre_y, centre_x, half_z, half_y, _ = forms[index, 9:15]
        margin, upwards, axial, by_r, by_height, reach = forms[index, 15:]
        size, level, contrast = traced[index]
        az, ay, ax, bz, by, bx, cz, cy, cx = forms[index, :9]
        limit, shrink, gain = reach * size, _F(1) / size, by_height / contrast
        curvature = ax * ax + bx * bx + cx * cx
        for z in range(max(int(centre_z - limit * half_z), start), min(int(centre_z + limit * half_z) + 1, stop)):
            for y in range(max(int(centre_y - limit * half_y), 0), min(int(centre_y + limit * half_y) + 1, height)):
                dz, dy = _F(z) - centre_z, _F(y) - centre_y
                a0, b0, c0 = az * dz + ay * dy, bz * dz + by * dy, cz * dz + cy * dy
                middle = -(a0 * ax + b0 * bx + c0 * cx) / curvature
                nearest = (a0 + ax * middle) ** 2 + (b0 + bx * middle) ** 2 + (c0 + cx * middle) ** 2
                half = np.sqrt(max(limit * limit - nearest, _F(0)) / curvature)
                first = max(0, int(centre_x + middle - half))
                length, count = min(width, int(centre_x + middle + half) + 2) - first, 0
                for n in range(length):
                    dx = _F(np.int32(first + n)) - centre_x
                    a, b, c = a0 + ax * dx, b0 + bx * dx, c0 + cx * dx
                    distance = np.sqrt(a * a + b * b + c * c + _F(1e-12))
                    up, r = a / distance, distance * shrink
                    radii[n], shapes[n] = r, margin + upwards * up + axial * (up * up) + by_r * r
                for n in range(length):
                    xs[count], ways[count] = n, _SETTLED if radii[n] < CORE else radii[n]
                    count += (radii[n] < CORE) | (radii[n] < reach) & (shapes[n] + by_height * HIGHEST > 0)
                while count:  # each pass takes the voxels that are still undecided one stride back
                    pending = 0
                    for k in range(count):
                        n, way = xs[k], ways[k]
                        if way == _SETTLED:
                            word = np.int32(_F(200) * (FARTHEST - radii[n])) << ID_BITS | ids[index]
                            words[z, y, first + n] = max(words[z, y, first + n], word)
                        else:
                            share = way / radii[n]
                            at_z[pending] = (centre_z + share * dz) * place[0] + place[3]
                            at_y[pending] = (centre_y + share * dy) * place[1] + place[4]
                            at_x[pending] = (centre_x + share * (_F(first + n) - centre_x)) * place[2] + place[5]
                            xs[pending], ways[pending], pending = n, way, pending + 1
                    count = 0
                    if pending:
                        interpolate(image, points, pending, corners)
                    for k in range(pending):
                        n, way = xs[k], ways[k] - STRIDE
                        xs[count], ways[count] = n, way if way > 1 else _SETTLED
                        count += shapes[n] + (at_z[k] - level) * gain > 0
