"""The ellipsoid that best fits each nucleus's convex hull, in two or three dimensions.

A hull is known by its width along every direction u, and the squared half-width of an ellipsoid is u'Au, which is
linear in A. So the device measures the widths, and one matrix product and an eigen-decomposition give the axes.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpupath import device
from gpupath.device import Array
from gpupath.kernels.hulls import DIRECTIONS, hull_extents
from gpupath.volume.measure.runs import Runs

_SHORTFALL = {2: 1.269, 3: 1.023}
"""The hull of n points that fill an ellipsoid is short by this times n ** (-2 / (dimensions + 1)) of its width, in
every direction: the mean depth of the cap that holds no point."""

_POLAR_CAP = 0.88
"""The cosine within which no direction comes to the most coarsely sampled axis. There a width only counts planes."""


class Ellipsoids(NamedTuple):
    """A row for each nucleus, by ascending id, on the host."""

    voxels: np.ndarray
    centres_um: np.ndarray
    """Centroids, from the centre of the first voxel."""
    axes_um: np.ndarray
    """Full lengths, longest first. NaN for a shape with no thickness, such as a disc in one plane."""
    directions: np.ndarray
    """(nucleus, axis, coordinate): a unit vector along each axis, or NaN."""
    on_border: np.ndarray


def hulls(runs: Runs, spacing_um: tuple[float, ...]) -> tuple[Array, Array]:
    """What `hull_extents` gives for each nucleus, on the device: its extents and its sums."""
    on, count = device.of(runs.edges), len(runs.ids)
    extents, sums = on.xp.empty((count, 2, DIRECTIONS), np.float32), on.xp.zeros((count, 4), np.int64)
    directions = on.upload(_probes(spacing_um)[0])
    on.launch(hull_extents, runs.edges, runs.order, runs.firsts, *runs.shape[-2:], directions, extents, sums)
    return extents, sums


def fit_ellipsoids(
    extents: np.ndarray, sums: np.ndarray, shape: tuple[int, ...], spacing_um: tuple[float, ...]
) -> Ellipsoids:
    """Fit the `hulls` of a label image of this shape, (z, y, x) or (y, x), with a spacing for each of its axes."""
    dimensions, spacing, solver = len(shape), np.array(spacing_um), _probes(spacing_um)[1]
    voxels = sums[:, 0]
    first, last = extents[:, 0, 3 - dimensions : 3], extents[:, 1, 3 - dimensions : 3]

    half_widths = (extents[:, 1, 3:] - extents[:, 0, 3:]).astype(float) / 2
    forms = np.einsum("nu,iju->nij", half_widths**2, solver)
    squares, vectors = np.linalg.eigh(forms)
    axes = 2 * np.sqrt(squares[:, ::-1].clip(0))
    flat = (first == last).any(axis=1) | (axes[:, -1] < spacing.min() / 2)
    axes *= 1 + _SHORTFALL[dimensions] * voxels[:, None] ** (-2 / (dimensions + 1))
    vectors = vectors.transpose(0, 2, 1)[:, ::-1]
    # An eigenvector's sign is arbitrary, so one rule fixes it: the largest component is positive.
    vectors = vectors * np.sign(np.take_along_axis(vectors, np.abs(vectors).argmax(axis=2, keepdims=True), axis=2))
    axes[flat] = vectors[flat] = np.nan

    centres = sums[:, -dimensions:] / (2 * voxels[:, None]) * spacing
    on_border = ((first == 0) | (last == np.array(shape) - 1)).any(axis=1)
    return Ellipsoids(voxels, centres, axes, vectors, on_border)


@lru_cache(maxsize=8)
def _probes(spacing_um: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's directions, and the least-squares map from their squared half-widths to the matrix A.

    The first three directions are the array's axes, in voxels, and give the bounding box. The others are spread
    evenly, and give microns.
    """
    dimensions, steps = len(spacing_um), np.arange(DIRECTIONS - 3) + 0.5
    if dimensions == 2:
        turn = np.pi * steps / len(steps)
        units = np.column_stack([np.sin(turn), np.cos(turn)])
    else:
        height, turn = _POLAR_CAP * steps / len(steps), np.pi * (3 - math.sqrt(5)) * steps
        ring = np.sqrt(1 - height**2)
        units = np.column_stack([height, ring * np.cos(turn), ring * np.sin(turn)])
        units = np.roll(units, np.argmax(spacing_um), axis=1)
    directions = np.eye(3, DIRECTIONS, dtype=np.float32)
    directions[-dimensions:, 3:] = (units * spacing_um).T
    products = (units[:, :, None] * units[:, None, :]).reshape(len(units), -1)
    return directions, np.linalg.pinv(products, rcond=1e-9).reshape(dimensions, dimensions, -1)
