"""Ellipsoids fitted to bright blobs, by casting rays from a point inside to the edge. All of it is in float32.

Lengths are in nominal radii, and `scale` (z, y, x) is that radius in voxels. An ellipsoid is a 3 x 4 frame [A | c]:
the ray in the unit direction u passes through c + t A u, and meets the surface at t = 1. In a single plane the
directions have no z. The image's edge voxels repeat outwards, and only edges inside the image count. A frame whose A
is zero has been given up, and every kernel passes over it. With `spots_kept` under 1, only that share is seen of
whatever is brighter than the blob's inside, so the edge of a spot within it is not taken for its own.
"""

from typing import Any

import numpy as np

from gpupath.kernels import Launch, compiled, inlined, kernel

RAYS = 64
SUMS = ("rays", "alignment", "fit", "inside", "inside2", "outside", "contrast2", "core", "noise", "slope")
"""What `survey` adds up over the rays that meet the surface inside the image."""
TRACED = ("size", "level", "contrast")
"""What `trace_edges` gives for a frame: the factor that puts it on the object's edge, the image's value there, and the
fall across that edge."""

_F: Any = np.float32
_ZERO, _HALF, _ONE, _TWO = _F(0), _F(0.5), _F(1), _F(2)
_ROUNDS = ((32, _F(0.6), _F(0)), (32, _F(0.5), _F(0.4)), (32, _F(0.35), _F(0.5)), (RAYS, _F(0.25), _F(0.5)))
"""Each round's number of rays, how far from the surface it looks, and the share of its edges that must then lie within
a step of the fit. The first 32 directions must be evenly spread by themselves."""
_STEP, _STEPS, _SURFACE = _F(0.1), 16, _F(7.5)
"""The samples along a ray, and where among them the surface lies."""
_CORE = 4
"""The first samples, which show the inside."""
_NEAR = _F(0.25)
_NEAR_THE_SURFACE = _F(0.2)
"""A traced edge this far from the surface counts half."""
_MOST_BLUR = _F(0.3)
"""An edge that seems wider is a slope of the object's own."""
_BLUR_BY_FALL = _F(0.2 / np.sqrt(2 * np.pi))
"""A Gaussian blur's sigma, if the whole of an edge's contrast is its steepest fall over two steps."""
_STIFFNESS = _F(0.01)
"""For each ray. It holds back a change that few rays speak for, as at the border."""
_SMALLEST2, _LARGEST2 = _F(0.3**2), _F(2.4**2)
_SUM_COUNT, _POINTS = len(SUMS), _STEPS * RAYS


def _frame_count(*args: np.ndarray) -> int:
    return len(args[3])


def _block_each(*args: np.ndarray) -> Launch:
    return Launch((_frame_count(*args),), (RAYS,))


@inlined
def nearest(image: np.ndarray, z: float, y: float, x: float) -> float:
    """The value of the voxel nearest to a point."""
    depth, height, width = image.shape
    k = np.uint64(min(max(z, _ZERO), _F(depth - 1)) + _HALF)
    j = np.uint64(min(max(y, _ZERO), _F(height - 1)) + _HALF)
    i = np.uint64(min(max(x, _ZERO), _F(width - 1)) + _HALF)
    return image[k, j, i]  # type: ignore[index, return-value, unused-ignore]


@inlined
def within(image: np.ndarray, z: float, y: float, x: float) -> bool:
    """Whether a point lies in the image."""
    return (min(z, y, x) >= 0) & (z <= image.shape[0] - 1) & (y <= image.shape[1] - 1) & (x <= image.shape[2] - 1)


@compiled
def interpolate(image: np.ndarray, points: np.ndarray, count: int, corners: np.ndarray) -> None:
    """Interpolate at the first `count` of the `points` (z, y, x; point), leaving the values in place of z.

    Finding each point's cell is a pass of its own, because that much can be vectorised.
    """
    corners[:count] = 0
    for axis in range(3):
        size, places = np.uint32(image.shape[axis]), points[axis]
        last, last_cell = _F(size - 1), _F(max(size - 2, 0))
        for n in range(count):
            place = min(max(places[n], _ZERO), last)
            cell = min(np.floor(place), last_cell)
            places[n], corners[n] = place - cell, corners[n] * size + np.int32(cell)
    depth, height, width = image.shape
    flat = image.reshape(image.size)
    dz, dy, dx = np.uint64((depth > 1) * height * width), np.uint64((height > 1) * width), np.uint64(width > 1)
    for n in range(count):
        i, z, y, x = np.uint64(corners[n]), points[0, n], points[1, n], points[2, n]
        a = flat[i] + x * (flat[i + dx] - flat[i])
        b = flat[i + dy] + x * (flat[i + dy + dx] - flat[i + dy])
        c = flat[i + dz] + x * (flat[i + dz + dx] - flat[i + dz])
        d = flat[i + dz + dy] + x * (flat[i + dz + dy + dx] - flat[i + dz + dy])
        a, c = a + y * (b - a), c + y * (d - c)
        points[0, n] = a + z * (c - a)


@compiled
def _workspace() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each ray's step for a unit of t; its points; their corners; and its edge's t - 1, fall and nearest sample."""
    return np.empty((3, RAYS), _F), np.empty((3, _POINTS), _F), np.empty(_POINTS, np.uint32), np.empty((3, RAYS), _F)


@compiled
def _level_spots(profile: np.ndarray, kept: float) -> None:
    """Of whatever rises above the inside's usual value, leave only the share `kept`."""
    usual = _F(np.inf)
    for _ in range(2):  # the second mean is of values that the first has capped
        total = _ZERO
        for i in range(profile.shape[1]):
            core = _ZERO
            for k in range(_CORE):
                core += min(profile[k, i], usual)
            total += core
        usual = total / _F(_CORE * profile.shape[1])
    for k in range(_STEPS):
        for i in range(profile.shape[1]):
            profile[k, i] = min(profile[k, i], usual + kept * (profile[k, i] - usual))


@compiled
def _cast(
    image: np.ndarray,
    scale: np.ndarray,
    rays: np.ndarray,
    frame: np.ndarray,
    count: int,
    reach: float,
    spots_kept: float,
    work: tuple,
) -> None:
    """Find the steepest fall on each of the first `count` rays, favouring those within `reach` of the surface."""
    steps, points, corners, edges = work
    for axis in range(3):
        a, b, c, origin = frame[axis, 0], frame[axis, 1], frame[axis, 2], frame[axis, 3] * scale[axis]
        for i in range(count):
            steps[axis, i] = (a * rays[i, 0] + b * rays[i, 1] + c * rays[i, 2]) * scale[axis]
        for k in range(_STEPS):
            t = _ONE + _STEP * (_F(k) - _SURFACE)
            shell = points[axis, k * count :]
            for i in range(count):
                shell[i] = origin + t * steps[axis, i]
    interpolate(image, points, _STEPS * count, corners)
    profile, best, where = points[0, : _STEPS * count].reshape(_STEPS, count), points[1], edges[2]
    if spots_kept < 1:
        _level_spots(profile, spots_kept)
    for i in range(count):
        best[i] = where[i] = 0
    for k in range(2, _STEPS - 2):
        at = _STEP * (_F(k) - _SURFACE)
        favour = _ONE / (reach * reach + at * at)
        for i in range(count):
            before, fall = profile[k - 2, i] - profile[k, i], profile[k - 1, i] - profile[k + 1, i]
            better = (fall * favour > best[i]) & (fall >= before) & (fall > profile[k, i] - profile[k + 2, i])
            best[i], where[i] = fall * favour if better else best[i], _F(k) if better else where[i]
    z, y, x = frame[0, 3] * scale[0], frame[1, 3] * scale[1], frame[2, 3] * scale[2]
    for i in range(count):
        offset = fall = _ZERO
        if where[i]:
            k = int(where[i])
            before, after = profile[k - 2, i] - profile[k, i], profile[k, i] - profile[k + 2, i]
            fall = profile[k - 1, i] - profile[k + 1, i]
            offset = _STEP * (where[i] - _SURFACE + _HALF * (before - after) / ((before - fall) + (after - fall)))
        t = _ONE + offset
        edges[0, i] = offset
        edges[1, i] = fall if within(image, z + t * steps[0, i], y + t * steps[1, i], x + t * steps[2, i]) else _ZERO


@compiled
def _solve(system: np.ndarray) -> None:
    """Gauss-Jordan elimination of a positive definite [M | b], which leaves the solution in the last column."""
    for pivot in range(9):
        inverse = _ONE / system[pivot, pivot]
        for column in range(pivot, 10):
            system[pivot, column] *= inverse
        for row in range(9):
            factor = system[row, pivot]
            if row != pivot:
                for column in range(pivot, 10):
                    system[row, column] -= factor * system[pivot, column]


_TERM = ((3, 6, 7, 0), (6, 4, 8, 1), (7, 8, 5, 2))
"""Which of the nine terms changes each entry of a frame."""


@compiled
def _move(frame: np.ndarray, system: np.ndarray, first_axis: int) -> bool:
    """Apply a solved change, and say whether the size is still that of a nucleus."""
    size = _ZERO
    for row in range(first_axis, 3):
        z, y, x = frame[row, 0], frame[row, 1], frame[row, 2]
        for k in range(4):
            frame[row, k] += z * system[_TERM[0][k], 9] + y * system[_TERM[1][k], 9] + x * system[_TERM[2][k], 9]
            size += frame[row, k] * frame[row, k] * _F(k < 3)
    return bool(_SMALLEST2 < size / _F(3 - first_axis) < _LARGEST2)


@kernel(items=_frame_count, launch=_block_each)
def fit_ellipsoids(
    start: int, stop: int, image: np.ndarray, scale: np.ndarray, rays: np.ndarray, frames: np.ndarray, spots_kept: float
) -> None:
    """Move each frame onto the edges around it. One whose edges disagree, or that loses a nucleus's size, gets A = 0.

    A row of `rays` is z, y, x, zz, yy, xx, 2zy, 2zx and 2yx of a direction: the nine ways in which a small change of
    an ellipsoid moves its surface. Each round finds an edge on every ray and fits these terms to the offsets, by
    least squares that are reweighted against weak edges and outliers.
    """
    work, misses, flat, products = _workspace(), np.empty(RAYS, _F), np.empty(96, _F), np.zeros((RAYS, 96), _F)
    offsets, falls, system = work[3][0], work[3][1], flat[:90].reshape(9, 10)
    for i in range(len(rays)):
        for entry in range(system.size):
            products[i, entry] = rays[i, entry // 10] * rays[i, entry % 10] if entry % 10 < 9 else _ZERO
    for index in range(start, stop):
        frame = frames[index]
        for count, reach, quorum in _ROUNDS:
            if frame[2, 2] == 0:
                break
            _cast(image, scale, rays, frame, count, reach, spots_kept, work)
            total, found, agreeing = _F(1e-12), _ZERO, _ZERO
            for i in range(count):
                misses[i] = offsets[i] / reach
                for term in range(9):
                    products[i, 10 * term + 9] = rays[i, term] * offsets[i]
                total, found = total + falls[i], found + _F(falls[i] > 0)
            for again in range(2):
                for entry in range(len(flat)):
                    flat[entry] = _ZERO
                for term in range(9):
                    system[term, term] = _STIFFNESS * _F(count)
                for i in range(count):
                    robust = _ONE / (_ONE + misses[i] * misses[i])
                    weight = min(falls[i] * found / total, _ONE) * robust * (robust if again else _ONE)
                    for entry in range(len(flat)):
                        flat[entry] += weight * products[i, entry]
                _solve(system)
                agreeing = _ZERO
                for i in range(count):
                    miss = offsets[i]
                    for term in range(9):
                        miss -= rays[i, term] * system[term, 9]
                    misses[i], agreeing = _TWO * miss / reach, agreeing + _F((falls[i] > 0) & (abs(miss) < _STEP))
            if agreeing < quorum * found or not _move(frame, system, int(image.shape[0] == 1)):
                for entry in range(9):
                    frame[entry // 3, entry % 3] = 0


@compiled
def _cofactor(frame: np.ndarray, u: np.ndarray, row: int) -> float:
    """One component of the surface's normal, det(A) inv(A)' u."""
    a, b = frame[(row + 1) % 3], frame[(row + 2) % 3]
    return u[0] * (a[1] * b[2] - a[2] * b[1]) + u[1] * (a[2] * b[0] - a[0] * b[2]) + u[2] * (a[0] * b[1] - a[1] * b[0])


@kernel(items=_frame_count, launch=_block_each)
def survey(
    start: int,
    stop: int,
    image: np.ndarray,
    scale: np.ndarray,
    rays: np.ndarray,
    frames: np.ndarray,
    spots_kept: float,
    noise: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add up `SUMS` for each frame, into zeros. Values are taken from that at its centre, which keeps squares small."""
    work, around = _workspace(), np.empty((3, 6 * RAYS), _F)
    steps, points, corners, edges = work
    profile, sides = points[0].reshape(_STEPS, RAYS), around[0].reshape(6, RAYS)
    for index in range(start, stop):
        frame = frames[index]
        if frame[2, 2] == 0:
            continue
        _cast(image, scale, rays, frame, RAYS, _NEAR, spots_kept, work)
        for axis in range(3):
            for side in range(6):
                shift = _F((side // 2 == axis) * (0.15 if side % 2 else -0.15)) * scale[axis]
                for i in range(len(rays)):
                    around[axis, side * RAYS + i] = frame[axis, 3] * scale[axis] + steps[axis, i] + shift
        interpolate(image, around, 6 * RAYS, corners)
        z, y, x = frame[0, 3] * scale[0], frame[1, 3] * scale[1], frame[2, 3] * scale[2]
        core = nearest(image, z, y, x)
        for i in range(len(rays)):
            u, dz, dy, dx, offset = rays[i], steps[0, i], steps[1, i], steps[2, i], edges[0, i]
            if not within(image, z + dz, y + dy, x + dx):
                continue
            gz, gy, gx = sides[0, i] - sides[1, i], sides[2, i] - sides[3, i], sides[4, i] - sides[5, i]
            nz, ny, nx = _cofactor(frame, u, 0), _cofactor(frame, u, 1), _cofactor(frame, u, 2)
            slope = (gz * nz + gy * ny + gx * nx) / np.sqrt(nz * nz + ny * ny + nx * nx)
            inside = inside2 = rough = _ZERO
            for k in range(5):
                value = profile[k, i] - core
                inside, inside2 = inside + _F(0.2) * value, inside2 + _F(0.2) * value * value
            for t in (_F(0.6), _F(1.4)):
                rough += _HALF * nearest(noise, z + t * dz, y + t * dy, x + t * dx)
            outside = _HALF * (profile[10, i] + min(profile[9, i], profile[11, i])) - core  # a rim may be thin
            values = (
                _ONE,
                slope / np.sqrt(gz * gz + gy * gy + gx * gx + _F(1e-18)),
                _F(edges[1, i] > 0) / (_ONE + _F(100) * offset * offset),
                inside,
                inside2,
                outside,
                (inside - outside) * (inside - outside),
                core,
                rough,
                slope,
            )
            for k in range(_SUM_COUNT):
                sums[index, k] += values[k]


@kernel(items=_frame_count, launch=_block_each)
def trace_edges(
    start: int,
    stop: int,
    image: np.ndarray,
    scale: np.ndarray,
    rays: np.ndarray,
    frames: np.ndarray,
    traced: np.ndarray,
) -> None:
    """Write `TRACED` for each frame, from the steepest edges around it.

    A ray counts less if its edge is far off, or unlike the others in height, as at a droplet or a neighbour. Blur of
    variance v draws the steepest edge of a ball inwards by v over its radius, and a disc's by half of that.
    This is undone.
    """
    work = _workspace()
    profile, (offsets, falls, places) = work[1][0].reshape(_STEPS, RAYS), work[3]
    for index in range(start, stop):
        _cast(image, scale, rays, frames[index], RAYS, _NEAR, _ONE, work)
        usual = np.sort(falls)[RAYS - 1 - np.count_nonzero(falls > 0) // 2] + _F(1e-12)
        total = offset = fall = level = contrast = _ZERO
        for i in range(RAYS):
            k, ratio, far = int(places[i]), falls[i] / usual + _F(1e-6), offsets[i] / _NEAR_THE_SURFACE
            weight = min(ratio, _ONE / (ratio * ratio)) / (_ONE + far * far)
            total, offset, fall = total + weight, offset + weight * offsets[i], fall + weight * falls[i]
            level += weight * (profile[k, i] - _HALF * falls[i] * (offsets[i] / _STEP + _SURFACE - _F(k)))
            contrast += weight * (profile[max(k - 4, 0), i] - profile[min(k + 4, _STEPS - 1), i])
        fall = max(fall / total, _F(1e-9))
        contrast = max(contrast / total, fall)
        blur = min(_BLUR_BY_FALL * contrast / fall, _MOST_BLUR)
        shift = blur * blur * (_HALF if image.shape[0] == 1 else _ONE)
        traced[index, 0], traced[index, 2] = _ONE + offset / total + shift, contrast
        traced[index, 1] = level / total - shift * fall / (_TWO * _STEP)


@kernel(items=_frame_count, launch=_block_each)
def sample_frames(
    start: int,
    stop: int,
    image: np.ndarray,
    scale: np.ndarray,
    ball: np.ndarray,
    frames: np.ndarray,
    values: np.ndarray,
) -> None:
    """Interpolate at c + A p for each frame and each point p of `ball` (point, 3), into `values` (frame, point)."""
    points, corners = np.empty((3, len(ball)), _F), np.empty(len(ball), np.uint32)
    for index in range(start, stop):
        for axis in range(3):
            a, b, c, origin = frames[index, axis]
            for n in range(len(ball)):
                points[axis, n] = (
                    origin * scale[axis] + (a * ball[n, 0] + b * ball[n, 1] + c * ball[n, 2]) * scale[axis]
                )
        interpolate(image, points, len(ball), corners)
        for n in range(len(ball)):
            values[index, n] = points[0, n]
