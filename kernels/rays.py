"""Ellipsoids fitted to bright blobs, by casting rays from a point inside to the edge.

Lengths are in nominal radii, and `scale` (z, y, x) is that radius in voxels. An ellipsoid is a 3 x 4 frame [A | c]:
the ray in the unit direction u passes through c + t A u, and meets the surface at t = 1. In a single plane the
directions have no z. The image's edge voxels repeat outwards, and only edges inside the image count.
"""

import numpy as np

from gpupath.kernels import Launch, compiled, cover, inlined, kernel

RAYS, SEED_RAYS = 64, 16
SUMS = ("rays", "facing", "fitting", "inside", "inside2", "outside", "noise", "slope", "far", "axial", "axial_far")
"""What `survey` adds up over the rays that meet the surface inside the image."""

_REACHES = (0.6, 0.5, 0.4, 0.3, 0.25, 0.25)
_STEP, _STEPS = 0.1, 16
_STIFFNESS, _ROUNDING = 0.64, 0.05
_SMALLEST, _LARGEST = 0.3, 2.4
_SUM_COUNT = len(SUMS)


def _block_each(_: np.ndarray, __: np.ndarray, ___: np.ndarray, frames: np.ndarray, *____: object) -> Launch:
    return Launch((len(frames),), (RAYS,))


def _frame_count(_: np.ndarray, __: np.ndarray, ___: np.ndarray, frames: np.ndarray, *____: object) -> int:
    return len(frames)


@inlined
def _between(position: float, size: int) -> tuple[np.uint64, np.uint64, float]:
    position = min(max(position, 0.0), size - 1.0)
    low = int(position)
    return np.uint64(low), np.uint64(min(low + 1, size - 1)), position - low


@inlined
def _nearest(image: np.ndarray, z: float, y: float, x: float) -> float:
    depth, height, width = image.shape
    return np.float64(image[_between(z + 0.5, depth)[0], _between(y + 0.5, height)[0], _between(x + 0.5, width)[0]])


@compiled
def _sample(image: np.ndarray, z: float, y: float, x: float) -> float:
    """Trilinear interpolation."""
    z0, z1, dz = _between(z, image.shape[0])
    y0, y1, dy = _between(y, image.shape[1])
    x0, x1, dx = _between(x, image.shape[2])
    a = image[z0, y0, x0] + dx * (image[z0, y0, x1] - image[z0, y0, x0])
    b = image[z0, y1, x0] + dx * (image[z0, y1, x1] - image[z0, y1, x0])
    c = image[z1, y0, x0] + dx * (image[z1, y0, x1] - image[z1, y0, x0])
    d = image[z1, y1, x0] + dx * (image[z1, y1, x1] - image[z1, y1, x0])
    a, c = a + dy * (b - a), c + dy * (d - c)
    return a + dz * (c - a)


Ray = tuple[float, float, float, float, float, float]
Point = tuple[float, float, float]


@compiled
def _ray(frame: np.ndarray, u: np.ndarray, scale: np.ndarray) -> Ray:
    """Its origin and its step for a unit of t, in voxels."""
    return (
        frame[0, 3] * scale[0],
        frame[1, 3] * scale[1],
        frame[2, 3] * scale[2],
        (frame[0, 0] * u[0] + frame[0, 1] * u[1] + frame[0, 2] * u[2]) * scale[0],
        (frame[1, 0] * u[0] + frame[1, 1] * u[1] + frame[1, 2] * u[2]) * scale[1],
        (frame[2, 0] * u[0] + frame[2, 1] * u[1] + frame[2, 2] * u[2]) * scale[2],
    )


@compiled
def _along(ray: Ray, t: float) -> Point:
    return ray[0] + t * ray[3], ray[1] + t * ray[4], ray[2] + t * ray[5]


@compiled
def _within(image: np.ndarray, point: Point) -> bool:
    z, y, x = point
    return 0 <= z <= image.shape[0] - 1 and 0 <= y <= image.shape[1] - 1 and 0 <= x <= image.shape[2] - 1


@compiled
def _edge(image: np.ndarray, ray: Ray, reach: float, profile: np.ndarray) -> tuple[float, float]:
    """The t - 1 and the height of the steepest fall on a ray, favouring those within `reach` of the surface."""
    for k in range(_STEPS):
        profile[k] = _sample(image, *_along(ray, 1 + _STEP * (k - 7.5)))
    best = offset = height = 0.0
    for k in range(2, _STEPS - 2):
        before, fall, after = profile[k - 2] - profile[k], profile[k - 1] - profile[k + 1], profile[k] - profile[k + 2]
        at = _STEP * (k - 7.5)
        merit = fall / (reach * reach + at * at)
        if (merit > best) & (fall >= before) & (fall > after):
            best, height = merit, fall
            offset = at + 0.5 * _STEP * (before - after) / (before - 2 * fall + after)
    return offset, height if _within(image, _along(ray, 1 + offset)) else 0.0


@kernel(items=_frame_count, launch=lambda _, __, ___, frames: cover((len(frames),), (128,)))
def size_seeds(
    start: int, stop: int, image: np.ndarray, scale: np.ndarray, rays: np.ndarray, frames: np.ndarray
) -> None:
    """Make each frame the sphere about its centre that is most evenly darker outside; or leave A zero if none is."""
    ring = np.empty(SEED_RAYS)
    for seed in range(start, stop):
        z, y, x = frames[seed, 0, 3] * scale[0], frames[seed, 1, 3] * scale[1], frames[seed, 2, 3] * scale[2]
        total, last, best, radius, t = _nearest(image, z, y, x), 0.0, 1e-5, 0.0, 0.3
        for shell in range(6):
            count, mean, spread = 0, 0.0, 0.0
            for i in range(SEED_RAYS):
                point = _along((z, y, x, rays[i, 0] * scale[0], rays[i, 1] * scale[1], rays[i, 2] * scale[2]), t)
                if _within(image, point):
                    ring[count] = _nearest(image, point[0], point[1], point[2])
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
    """Move each frame onto the edges around it. One that grows too large or too small gets A = 0.

    A row of `rays` is z, y, x, zz, yy, xx, 2zy, 2zx and 2yx of a direction: the nine ways in which a small change of
    an ellipsoid moves its surface. Each round finds an edge on every ray and fits these terms to the offsets, by
    least squares that are reweighted against weak edges and outliers.
    """
    offsets, heights, misses = np.empty(RAYS), np.empty(RAYS), np.empty(RAYS)
    profile, system, products = np.empty(_STEPS), np.empty((9, 10)), np.empty((RAYS, 90))
    flat = system.reshape(90)
    for i in range(RAYS):
        for entry in range(90):
            products[i, entry] = rays[i, entry // 10] * rays[i, entry % 10] if entry % 10 < 9 else 0.0
    for index in range(start, stop):
        frame = frames[index]
        for reach in _REACHES:
            total, found = 1e-12, 0
            for i in range(RAYS):
                offsets[i], heights[i] = _edge(image, _ray(frame, rays[i], scale), reach, profile)
                misses[i] = offsets[i] / reach
                total, found = total + heights[i], found + (heights[i] > 0)
            for again in range(2):
                for entry in range(90):
                    flat[entry] = _STIFFNESS * (entry % 11 == 0)
                for i in range(RAYS):
                    trust = 1 / (1 + misses[i] * misses[i])
                    weight = min(heights[i] * found / total, 1.0) * trust * (trust if again else 1.0)
                    for term in range(9):
                        products[i, 10 * term + 9] = rays[i, term] * offsets[i]
                    for entry in range(90):
                        flat[entry] += weight * products[i, entry]
                _solve(system)
                for i in range(RAYS):
                    miss = offsets[i]
                    for term in range(9):
                        miss -= rays[i, term] * system[term, 9]
                    misses[i] = 2 * miss / reach
            if not _move(frame, system, int(image.shape[0] == 1)):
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
    profile = np.empty(_STEPS)
    for index in range(start, stop):
        frame = frames[index]
        for i in range(RAYS):
            u = rays[i]
            ray = _ray(frame, u, scale)
            z, y, x = _along(ray, 1.0)
            if not _within(image, (z, y, x)):
                continue
            offset, height = _edge(image, ray, 0.25, profile)
            dz, dy, dx = 0.15 * scale[0], 0.15 * scale[1], 0.15 * scale[2]
            gz = _sample(image, z - dz, y, x) - _sample(image, z + dz, y, x)
            gy = _sample(image, z, y - dy, x) - _sample(image, z, y + dy, x)
            gx = _sample(image, z, y, x - dx) - _sample(image, z, y, x + dx)
            nz, ny, nx = _cofactor(frame, u, 0), _cofactor(frame, u, 1), _cofactor(frame, u, 2)
            length2 = nz * nz + ny * ny + nx * nx
            slope = (gz * nz + gy * ny + gx * nx) / np.sqrt(length2)
            axial = nz * nz / length2
            far = min(profile[12], profile[14])
            inside = inside2 = 0.0
            for k in range(5):
                inside, inside2 = inside + profile[k] / 5, inside2 + profile[k] * profile[k] / 5
            z, y, x = _along(ray, 0.6)
            rough = _nearest(noise, z, y, x)
            z, y, x = _along(ray, 1.4)
            values = (
                1.0,
                slope / np.sqrt(gz * gz + gy * gy + gx * gx + 1e-18),
                (height > 0) / (1 + 100 * offset * offset),
                inside,
                inside2,
                0.5 * (profile[10] + profile[11]),
                0.5 * (rough + _nearest(noise, z, y, x)),
                slope,
                far,
                axial * axial,
                axial * axial * far,
            )
            for k in range(_SUM_COUNT):
                sums[index, k] += values[k]
            relief[index, i] = (height > 0) * offset / (1 + 16 * offset * offset)
