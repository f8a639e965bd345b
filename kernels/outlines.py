"""Paint pieces of nuclei into a label image, deciding each voxel by its place in an ellipsoid and by its own value.

A row of `forms` (float32) holds, in this order:

- 12: the 3 x 4 matrix that takes a voxel (z, y, x, 1) into the unit ball, where it lies at r in the direction u;
- 5: the value at the nucleus's edge, as weights of 1, uz, uy, ux and uz uz;
- 1: one over the edge's contrast, which turns a value's excess over that at the edge into its `height`;
- 5: the voxel's score, as weights of 1, uz, uz uz, r and its height, which is held between `LOWEST` and `HIGHEST`;
- 1: the greatest r at which the score can be positive;
- 3: the ellipsoid's centre, in voxels.

A voxel with a positive score is painted. Beyond r = 1 its height is the least on its way back to the surface, so no
piece leaps over a gap. Where pieces overlap, a voxel goes to the one that it lies deepest in: the depth is written
above the id's bits, and the largest word stays.
"""

import numpy as np

from gpupath.kernels import Launch, kernel
from gpupath.kernels.rays import interpolate

ID_BITS = 22
LOWEST, HIGHEST = np.float32(-0.3), np.float32(0.5)
STRIDE = np.float32(0.15)
"""In r, of the way back to the surface."""
FARTHEST = np.float32(2.5)
_F, _SETTLED = np.float32, np.float32(-1)


@kernel(items=lambda *args: len(args[-1]), launch=lambda forms, *_: Launch((len(forms),), (256,)))
def paint_outlines(
    start: int, stop: int, forms: np.ndarray, boxes: np.ndarray, image: np.ndarray, place: np.ndarray, words: np.ndarray
) -> None:
    """Paint each form within its box (first z, y, x; one past the last; its id), into zeroed `words`.

    A voxel lies in `image` at its index times `place[:3]` plus `place[3:]`.
    """
    width = words.shape[2]
    points, corners, xs = np.empty((3, width), _F), np.empty(width, np.uint32), np.empty(width, np.uint32)
    radii, shapes, levels, ways = np.empty(width, _F), np.empty(width, _F), np.empty(width, _F), np.empty(width, _F)
    at_z, at_y, at_x = points[0], points[1], points[2]
    for index in range(len(forms)):
        z0, y0, x0, z1, y1, x1, number = boxes[index]
        if z1 <= start or z0 >= stop:
            continue
        az, ay, ax, a1, bz, by, bx, b1, cz, cy, cx, c1 = forms[index, :12]
        level, by_a, by_b, by_c, by_aa, gain, margin, upwards, axial, by_r, by_height, reach = forms[index, 12:24]
        centre_z, centre_y, centre_x = forms[index, 24:]
        curvature = ax * ax + bx * bx + cx * cx
        for z in range(max(z0, start), min(z1, stop)):
            for y in range(y0, y1):
                a0, b0, c0 = az * _F(z) + ay * _F(y) + a1, bz * _F(z) + by * _F(y) + b1, cz * _F(z) + cy * _F(y) + c1
                middle = -(a0 * ax + b0 * bx + c0 * cx) / curvature
                nearest = (a0 + ax * middle) ** 2 + (b0 + bx * middle) ** 2 + (c0 + cx * middle) ** 2
                half = np.sqrt(max(reach * reach - nearest, _F(0)) / curvature)
                first = max(x0, int(middle - half))
                length, count = min(x1, int(middle + half) + 2) - first, 0
                for n in range(length):
                    x = _F(np.int32(first + n))
                    a, b, c = a0 + ax * x, b0 + bx * x, c0 + cx * x
                    r = np.sqrt(a * a + b * b + c * c + _F(1e-12))
                    inverse = _F(1) / r
                    a, b, c = a * inverse, b * inverse, c * inverse
                    radii[n], shapes[n] = r, margin + upwards * a + axial * (a * a) + by_r * r
                    levels[n] = level + by_a * a + by_b * b + by_c * c + by_aa * (a * a)
                for n in range(length):
                    xs[count], ways[count] = n, _SETTLED if shapes[n] + by_height * LOWEST > 0 else radii[n]
                    count += (radii[n] < reach) & (shapes[n] + by_height * HIGHEST > 0)
                while count:  # each pass takes the voxels that are still undecided one stride back
                    pending = 0
                    for k in range(count):
                        n, way = xs[k], ways[k]
                        if way == _SETTLED:
                            word = np.int32(_F(200) * (FARTHEST - radii[n])) << ID_BITS | number
                            words[z, y, first + n] = max(words[z, y, first + n], word)
                        else:
                            share = way / radii[n]
                            at_z[pending] = (centre_z + share * (_F(z) - centre_z)) * place[0] + place[3]
                            at_y[pending] = (centre_y + share * (_F(y) - centre_y)) * place[1] + place[4]
                            at_x[pending] = (centre_x + share * (_F(first + n) - centre_x)) * place[2] + place[5]
                            xs[pending], ways[pending], pending = n, way, pending + 1
                    count = 0
                    if pending:
                        interpolate(image, points, pending, corners)
                    for k in range(pending):
                        n, way = xs[k], ways[k] - STRIDE
                        xs[count], ways[count] = n, way if way > 1 else _SETTLED
                        count += shapes[n] + by_height * ((at_z[k] - levels[n]) * gain) > 0
