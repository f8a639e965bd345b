"""Geometry on a label image (z, y, x). A region is an array of flat indices into it."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

Voxel: TypeAlias = tuple[int, ...]


def under(labels: np.ndarray, voxel: Voxel) -> np.ndarray:
    """The region that has the label of `voxel`."""
    return np.flatnonzero(labels == labels[voxel])


def voxels_of(region: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """(voxel, 3)."""
    return np.column_stack(np.unravel_index(region, shape))


def middle(region: np.ndarray, shape: Sequence[int]) -> Voxel:
    """The region's own voxel that is nearest to its centroid."""
    voxels = voxels_of(region, shape)
    return tuple(voxels[((voxels - voxels.mean(axis=0)) ** 2).sum(axis=1).argmin()].tolist())


def neighbour(labels: np.ndarray, region: np.ndarray) -> int:
    """The label that shares the most faces with the region, or 0 if none touches it."""
    steps = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    around = (voxels_of(region, labels.shape)[:, None] + steps).clip(0, np.array(labels.shape) - 1)
    met = labels[tuple(around.T)]
    ids, faces = np.unique(met[met > 0], return_counts=True)
    return int(ids[faces.argmax()]) if len(ids) else 0


def boundaries(labels: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """One, as uint8, where the label differs from the one before it along any of `axes`."""
    edges = np.zeros(labels.shape, bool)
    for axis in axes:
        along = labels.swapaxes(0, axis)
        edges.swapaxes(0, axis)[1:] |= along[1:] != along[:-1]
    return edges.view(np.uint8)


def far_side(
    region: np.ndarray, shape: Sequence[int], spacing_um: Sequence[float], near: Voxel, far: Voxel
) -> np.ndarray:
    """The part of the region that is closer, in microns, to `far` than to `near`."""
    offsets = voxels_of(region, shape) - np.add(near, far) / 2
    return region[offsets @ (np.subtract(far, near) * np.square(spacing_um)) > 0]


def fitted_around(proposed: np.ndarray, current: np.ndarray, kept: np.ndarray, refused: np.ndarray) -> np.ndarray:
    """`proposed`, without its labels in `refused`, and with the labels `kept` of `current` laid over it.

    A proposed nucleus that lies a third or more inside kept ones is a copy of them, and goes too. The others take the
    id that `current` has there, where they can, so that they keep their colour on the screen.
    """
    fixed, region = np.isin(current, kept[kept > 0]), np.flatnonzero(proposed)
    new, old = proposed.ravel()[region], current.ravel()[region]
    sizes = np.bincount(new, minlength=1)
    stays = 3 * np.bincount(new[fixed.ravel()[region]], minlength=len(sizes)) < sizes
    stays[refused] = False

    ids = np.arange(len(sizes)) + current.max()
    pairs, shared = np.unique(old.astype(np.int64) * len(sizes) + new, return_counts=True)
    olds, news = np.divmod(pairs, len(sizes))
    heirs = np.flatnonzero((olds > 0) & (2 * shared > sizes[news]) & stays[news])
    heirs = heirs[np.unique(olds[heirs], return_index=True)[1]]
    ids[news[heirs]] = olds[heirs]

    labels = np.zeros_like(current)
    labels.flat[region] = (ids * stays)[new]
    np.copyto(labels, current, where=fixed)
    return labels
