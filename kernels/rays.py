"""Ellipsoids fitted to bright blobs, by casting rays from a point inside to the edge.

Lengths are in nominal radii, and `scale` (z, y, x) is that radius in voxels. An ellipsoid is a 3 x 4 frame [A | c]:
the ray in the unit direction u passes through c + t A u, and meets the surface at t = 1. In a single plane the
directions have no z. The image's edge voxels repeat outwards, and only edges inside the image count.
"""

import numpy as np

from gpupath.kernels import Launch, compiled, cover, inlined, kernel

RAYS, SEED_RAYS = 64, 16
SUMS = (
    *("rays", "facing", "fitting", "inside", "inside2", "outside", "noise", "slope"),
    *("lateral", "lateral_far", "axial", "axial_far"),
)
"""What `survey` adds up over the rays that meet the surface inside the image. The last four leave out rays that run
into a neighbour, and share the others out by their direction."""

_ROUNDS = ((0.6, 0.0), (0.5, 0.45), (0.35, 0.55), (0.25, 0.55), (0.25, 0.0))
"""How far from the surface each round looks, and the share of its edges that must lie within a step of the fit."""
_STEP, _STEPS = 0.1, 16
_STIFFNESS = 0.64
"""Holds back a change that few rays speak for, as at the border."""
_SMALLEST, _LARGEST = 0.3, 2.4
_SUM_COUNT, _POINTS = len(SUMS), _STEPS * RAYS


def _frame_count(*args: np.ndarray) -> int:
    return len(args[3])


def _block_each(*args: np.ndarray) -> Launch:
    return Launch((_frame_count(*args),), (RAYS,))


@inlined
def _nearest(image: np.ndarray, z: float, y: float, x: float) -> float:
    depth, height, width = image.shape
    z, y, x = min(max(z, 0.0), depth - 1.0), min(max(y, 0.0), height - 1.0), min(max(x, 0.0), width - 1.0)
    return np.float64(image[np.uint64(z + 0.5), np.uint64(y + 0.5), np.uint64(x + 0.5)])


@inlined
def _within(image: np.ndarray, z: float, y: float, x: float) -> bool:
    return (min(z, y, x) >= 0) & (z <= image.shape[0] - 1) & (y <= image.shape[1] - 1) & (x <= image.shape[2] - 1)


@compiled
def _sample(image: np.ndarray, points: np.ndarray, corners: np.ndarray) -> None:
    """Interpolate at the float32 `points` (z, y, x; point), leaving the values in place of z.

    Finding each point's cell is a pass of its own, because that much can be vectorised.
    """
    corners[:] = 0
    for axis in range(3):
        size, places = image.shape[axis], points[axis]
        last, last_cell = np.float32(size - 1), np.float32(max(size - 2, 0))
        for n in range(len(places)):
            place = min(max(places[n], np.float32(0)), last)
            cell = min(np.floor(place), last_cell)
            places[n], corners[n] = place - cell, corners[n] * size + np.int32(cell)
    depth, height, width = image.shape
    flat = image.reshape(image.size)
    dz, dy, dx = np.uint64((depth > 1) * height * width), np.uint64((height > 1) * width), np.uint64(width > 1)
    for n in range(points.shape[1]):
        i, z, y, x = np.uint64(corners[n]), points[0, n], points[1, n], points[2, n]
        a = flat[i] + x * (flat[i + dx] - flat[i])
        b = flat[i + dy] + x * (flat[i + dy + dx] - flat[i + dy])
        c = flat[i + dz] + x * (flat[i + dz + dx] - flat[i + dz])
        d = flat[i + dz + dy] + x * (flat[i + dz + dy + dx] - flat[i + dz + dy])
        a, c = a + y * (b - a), c + y * (d - c)
        points[0, n] = a + z * (c - a)


@compiled
def _workspace() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each ray's step for a unit of t; its points; their corners; and its edge's t - 1 and height."""
    return np.empty((3, RAYS)), np.empty((3, _POINTS), np.float32), np.empty(_POINTS, np.int64), np.empty((2, RAYS))


@compiled
def _cast(image: np.ndarray, scale: np.ndarray, rays: np.ndarray, frame: np.ndarray, reach: float, work: tuple) -> None:
    """Find the steepest fall on each ray, favouring those within `reach` of the surface."""
    steps, points, corners, edges = work
    for axis in range(3):
        a, b, c, origin = frame[axis, 0], frame[axis, 1], frame[axis, 2], frame[axis, 3] * scale[axis]
        for i in range(RAYS):
            steps[axis, i] = (a * rays[i, 0] + b * rays[i, 1] + c * rays[i, 2]) * scale[axis]
        for k in range(_STEPS):
            for i in range(RAYS):
                points[axis, k * RAYS + i] = origin + (1 + _STEP * (k - 7.5)) * steps[axis, i]
    _sample(image, points, corners)
    profile, best, where = points[0], points[1], points[2]
    for i in range(RAYS):
        best[i] = where[i] = 0
    for k in range(2, _STEPS - 2):
        at = _STEP * (k - 7.5)
        favour, near = np.float32(1 / (reach * reach + at * at)), profile[(k - 2) * RAYS :]
        for i in range(RAYS):
            before, fall = near[i] - near[i + 2 * RAYS], near[i + RAYS] - near[i + 3 * RAYS]
            better = (fall * favour > best[i]) & (fall >= before) & (fall > near[i + 2 * RAYS] - near[i + 4 * RAYS])
            best[i], where[i] = fall * favour if better else best[i], np.float32(k) if better else where[i]
    z, y, x = frame[0, 3] * scale[0], frame[1, 3] * scale[1], frame[2, 3] * scale[2]
    for i in range(RAYS):
        offset = height = 0.0
        if where[i]:
            n = int(where[i]) * RAYS + i
            before, after = profile[n - 2 * RAYS] - profile[n], profile[n] - profile[n + 2 * RAYS]
            height = np.float64(profile[n - RAYS] - profile[n + RAYS])
            offset = _STEP * (where[i] - 7.5 + 0.5 * (before - after) / (before - 2 * height + after))
        t = 1 + offset
        edges[0, i] = offset
        edges[1, i] = height * _within(image, z + t * steps[0, i], y + t * steps[1, i], x + t * steps[2, i])


@kernel(items=_frame_count, launch=lambda *args: cover((_frame_count(*args),), (128,)))
def size_seeds(
    start: int, stop: int, image: np.ndarray, scale: np.ndarray, rays: np.ndarray, frames: np.ndarray
) -> None:
    """Make each frame the sphere about its centre that is most evenly darker outside; or leave A zero if none is."""
    ring = np.empty(SEED_RAYS)
    for seed in range(start, stop):
        z, y, x = frames[seed, 0, 3] * scale[0], frames[seed, 1, 3] * scale[1], frames[seed, 2, 3] * scale[2]
        total, last, best, radius, t = _nearest(image, z, y, x), 0.0, 1e-9, 0.0, 0.3
        for shell in range(6):
            count, mean, spread = 0, 0.0, 0.0
            for i in range(SEED_RAYS):
                a, b, c = z + t * rays[i, 0] * scale[0], y + t * rays[i, 1] * scale[1], x + t * rays[i, 2] * scale[2]
                if _within(image, a, b, c):
                    ring[count] = _nearest(image, a, b, c)
                    count, mean = count + 1, mean + ring[count]
            if count == 0:
                break
            mean /= count
            for i in range(count):
                spread += abs(ring[i] - mean)
            evidence = total / max(shell, 1) - mean - spread / count
            if shell >= 2 and evidence > best:
                best, radius = evidence, 0.8 * t
            total, last, t = total + last, mean, t * 1.4
        for axis in range(3):
            frames[seed, axis, axis] = radius


@compiled
def _solve(system: np.ndarray) -> None:
    """Gauss-Jordan elimination of a positive definite [M | b], which leaves the solution in the last column."""
    for pivot in range(9):
        inverse = 1 / system[pivot, pivot]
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
    size = 0.0
    for row in range(first_axis, 3):
        z, y, x = frame[row, 0], frame[row, 1], frame[row, 2]
        for k in range(4):
            frame[row, k] += z * system[_TERM[0][k], 9] + y * system[_TERM[1][k], 9] + x * system[_TERM[2][k], 9]
            size += frame[row, k] * frame[row, k] * (k < 3)
    return _SMALLEST * _SMALLEST < size / (3 - first_axis) < _LARGEST * _LARGEST


@kernel(items=_frame_count, launch=_block_each)
def fit_ellipsoids(
    start: int, stop: int, image: np.ndarray, scale: np.ndarray, rays: np.ndarray, frames: np.ndarray
) -> None:
    """Move each frame onto the edges around it. One whose edges disagree, or that loses a nucleus's size, gets A = 0.

    A row of `rays` is z, y, x, zz, yy, xx, 2zy, 2zx and 2yx of a direction: the nine ways in which a small change of
    an ellipsoid moves its surface. Each round finds an edge on every ray and fits these terms to the offsets, by
    least squares that are reweighted against weak edges and outliers.
    """
    work, misses, system, products = _workspace(), np.empty(RAYS), np.empty((9, 10)), np.empty((RAYS, 90))
    offsets, heights, flat = work[3][0], work[3][1], system.reshape(90)
    for i in range(len(rays)):
        for entry in range(len(flat)):
            products[i, entry] = rays[i, entry // 10] * rays[i, entry % 10] if entry % 10 < 9 else 0.0
    for index in range(start, stop):
        frame = frames[index]
        for reach, quorum in _ROUNDS:
            _cast(image, scale, rays, frame, reach, work)
            total, found = 1e-12, 0
            for i in range(len(rays)):
                misses[i] = offsets[i] / reach
                for term in range(9):
                    products[i, 10 * term + 9] = rays[i, term] * offsets[i]
                total, found = total + heights[i], found + (heights[i] > 0)
            for again in range(2):
                for entry in range(len(flat)):
                    flat[entry] = _STIFFNESS * (entry % 11 == 0)
                for i in range(len(rays)):
                    trust = 1 / (1 + misses[i] * misses[i])
                    weight = min(heights[i] * found / total, 1.0) * trust * (trust if again else 1.0)
                    for entry in range(len(flat)):
                        flat[entry] += weight * products[i, entry]
                _solve(system)
                agreeing = 0
                for i in range(len(rays)):
                    miss = offsets[i]
                    for term in range(9):
                        miss -= rays[i, term] * system[term, 9]
                    misses[i], agreeing = 2 * miss / reach, agreeing + ((heights[i] > 0) & (abs(miss) < _STEP))
            if agreeing < quorum * found or not _move(frame, system, int(image.shape[0] == 1)):
                for entry in range(9):
                    frame[entry // 3, entry % 3] = 0
                break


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
    noise: np.ndarray,
    sums: np.ndarray,
    relief: np.ndarray,
) -> None:
    """Add up `SUMS` for each frame, into zeros, and give each ray's `relief`: how far the edge is off the surface."""
    work, around = _workspace(), np.empty((3, 6 * RAYS), np.float32)
    steps, points, corners, edges = work
    profile, sides = points[0].reshape(_STEPS, RAYS), around[0].reshape(6, RAYS)
    for index in range(start, stop):
        frame = frames[index]
        _cast(image, scale, rays, frame, 0.25, work)
        for axis in range(3):
            for side in range(6):
                shift = (side // 2 == axis) * (0.15 if side % 2 else -0.15) * scale[axis]
                for i in range(len(rays)):
                    around[axis, side * RAYS + i] = frame[axis, 3] * scale[axis] + steps[axis, i] + shift
        _sample(image, around, corners)
        z, y, x = frame[0, 3] * scale[0], frame[1, 3] * scale[1], frame[2, 3] * scale[2]
        for i in range(len(rays)):
            u, dz, dy, dx, offset, height = rays[i], steps[0, i], steps[1, i], steps[2, i], edges[0, i], edges[1, i]
            if not _within(image, z + dz, y + dy, x + dx):
                continue
            gz, gy = np.float64(sides[0, i] - sides[1, i]), np.float64(sides[2, i] - sides[3, i])
            gx = np.float64(sides[4, i] - sides[5, i])
            nz, ny, nx = _cofactor(frame, u, 0), _cofactor(frame, u, 1), _cofactor(frame, u, 2)
            length2 = nz * nz + ny * ny + nx * nx
            slope = (gz * nz + gy * ny + gx * nx) / np.sqrt(length2)
            upright = nz * nz / length2
            far = np.float64(min(profile[12, i], profile[14, i]))
            inside = inside2 = rough = 0.0
            for k in range(5):
                value = np.float64(profile[k, i])
                inside, inside2 = inside + 0.2 * value, inside2 + 0.2 * value * value
            for t in (0.6, 1.4):
                rough += 0.5 * _nearest(noise, z + t * dz, y + t * dy, x + t * dx)
            clear = np.float64(profile[14, i] - profile[10, i] < 0.2 * (inside - profile[10, i]))
            axial, lateral = clear * (upright * upright), clear * (1 - upright * upright)
            values = (
                1.0,
                slope / np.sqrt(gz * gz + gy * gy + gx * gx + 1e-18),
                (height > 0) / (1 + 100 * offset * offset),
                inside,
                inside2,
                0.5 * (profile[10, i] + profile[11, i]),
                rough,
                slope,
                lateral,
                lateral * far,
                axial,
                axial * far,
            )
            for k in range(_SUM_COUNT):
                sums[index, k] += values[k]
            relief[index, i] = (height > 0) * offset / (1 + 16 * offset * offset)
