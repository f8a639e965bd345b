"""The spheres from which ellipsoids are grown. Lengths and frames are as in `rays`."""

from typing import Any

import numpy as np

from gpupath.kernels import cover, kernel
from gpupath.kernels.rays import nearest, within

RAYS = 16
_F: Any = np.float32
_ZERO = _F(0)
_LEAST_SIGNAL = _F(2)
"""A seed must stand this many times the noise above its surroundings."""


@kernel(
    items=lambda *args: len(args[3]),
    launch=lambda *args: cover((len(args[3]),), (128,)),
    merge={"strongest": np.maximum},
)
def size_seeds(
    start: int,
    stop: int,
    image: np.ndarray,
    scale: np.ndarray,
    rays: np.ndarray,
    frames: np.ndarray,
    noise: np.ndarray,
    least: np.ndarray,
    cells: np.ndarray,
    strongest: np.ndarray,
) -> None:
    """Make each frame the sphere about its centre that is most evenly darker outside; or leave A zero if none is.

    Its contrast must pass the `noise` and its own `least`. Each seed lies in one of the `cells`, whose `strongest`
    becomes the greatest of its seeds' words: the evidence's bits << 32 | seed.
    """
    ring, best = np.empty(RAYS, _F), np.empty(1, _F)
    for seed in range(start, stop):
        z, y, x = frames[seed, 0, 3] * scale[0], frames[seed, 1, 3] * scale[1], frames[seed, 2, 3] * scale[2]
        total, last, radius, t, best[0] = nearest(image, z, y, x), _ZERO, _ZERO, _F(0.3), _F(1e-9)
        rough, met = _ZERO, 0
        for shell in range(6):
            count, mean, spread = 0, _ZERO, _ZERO
            for i in range(RAYS):
                a, b, c = z + t * rays[i, 0] * scale[0], y + t * rays[i, 1] * scale[1], x + t * rays[i, 2] * scale[2]
                if within(image, a, b, c):
                    ring[count] = nearest(image, a, b, c)
                    count, mean = count + 1, mean + ring[count]
                    if shell == 1:
                        rough, met = rough + nearest(noise, a, b, c), met + 1
            if count == 0:
                break
            mean /= _F(count)
            for i in range(count):
                spread += abs(ring[i] - mean)
            contrast = total / _F(max(shell, 1)) - mean
            evidence = contrast - _F(0.8) * spread / _F(count)
            if (
                shell >= 2
                and evidence > best[0]
                and contrast > least[seed]
                and contrast * _F(met) > _LEAST_SIGNAL * rough
            ):
                best[0], radius = evidence, _F(0.8) * t
            total, last, t = total + last, mean, t * _F(1.4)
        for axis in range(3):
            frames[seed, axis, axis] = radius
        if radius:
            strongest[cells[seed]] = max(strongest[cells[seed]], np.int64(best.view(np.int32)[0]) << 32 | seed)
