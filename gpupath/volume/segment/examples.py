"""What a label image or a user's clicks say about a stack's candidates."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpupath.device import to_host
from gpupath.errors import Error
from gpupath.volume.segment import outlines
from gpupath.volume.segment.candidates import Candidates, directions

HOPELESS = -6.0
"""Candidates of less merit are too plainly wrong to teach anything, even if a marked nucleus has no better one."""


class Examples(NamedTuple):
    """Small host tables, with a row for each distinct candidate of one stack that was marked."""

    features: dict[str, np.ndarray]
    """Those rows of `Candidates.features`."""
    is_nucleus: np.ndarray


def examples_from_labels(candidates: Candidates, labels: ArrayLike) -> Examples:
    """From a label image in which every nucleus is outlined. A candidate is right if it matches one at IoU 0.5."""
    labels, shape = to_host(labels), candidates.grid.shape
    labels = labels[None] if labels.ndim == 2 else labels
    if labels.shape != shape:
        raise Error(f"The label image's shape is {labels.shape}, and its stack's is {shape}.")
    overlap = overlaps(candidates, labels)
    return _examples(candidates, overlap > 0.5, overlap < 0.3)


def examples_from_points(
    candidates: Candidates, points: ArrayLike, is_nucleus: ArrayLike, complete: bool = False
) -> Examples:
    """From points (z, y, x), in voxels, that lie in nuclei or in things that are none.

    What has no point is unknown, unless the points are `complete`: then every nucleus has one.
    """
    points, is_nucleus = np.asarray(points, float), np.asarray(is_nucleus, bool)
    if points.size != 3 * is_nucleus.size or not np.isfinite(points).all():
        raise Error(f"There are {is_nucleus.size} marks for points of shape {points.shape}: each needs z, y and x.")
    right, wrong = np.zeros((2, len(candidates)), bool)
    for point, mark in zip(points.reshape(-1, 3), is_nucleus.ravel(), strict=True):
        (right if mark else wrong)[outlines.holding(candidates, point)] = True
    return _examples(candidates, right & ~wrong, (wrong | complete) & ~right)


def _examples(candidates: Candidates, right: np.ndarray, wrong: np.ndarray) -> Examples:
    """One row for each group of near copies, so that a nucleus counts once however many supervoxels it has."""
    features = candidates.features
    plausible = features["merit"] > HOPELESS
    rows = np.concatenate([outlines.best_of(candidates, kind & plausible) for kind in (right, wrong)])
    return Examples({name: values[rows] for name, values in features.items()}, right[rows])


def overlaps(candidates: Candidates, labels: np.ndarray) -> np.ndarray:
    """Each candidate's IoU with the label nearest its centre, estimated at points spread evenly through it."""
    flat, count = candidates.grid.flat, 96
    ball = directions(count, flat)[:, :3] * ((np.arange(count)[:, None] * 37 % count + 0.5) / count) ** (1 / (3 - flat))
    frames = outlines.outline_frames(candidates, np.arange(len(candidates)))
    voxels = np.rint(np.einsum("nij,pj->npi", frames[:, :, :3], ball) + frames[:, None, :, 3]).astype(int)
    inside = ((voxels >= 0) & (voxels < labels.shape)).all(axis=2)
    met = labels[tuple(voxels.clip(0, np.array(labels.shape) - 1).transpose(2, 0, 1))] * inside
    central = met[np.arange(len(met)), np.where(inside, np.linalg.norm(ball, axis=1), 1).argmin(axis=1)]
    ids, sizes = np.unique(labels[labels > 0], return_counts=True)
    size = np.append(sizes, 1)[np.searchsorted(ids, central)]
    if flat:
        volume = np.pi * np.abs(np.linalg.det(frames[:, 1:, 1:3])) * len(labels)
    else:
        volume = 4 / 3 * np.pi * np.abs(np.linalg.det(frames[:, :, :3]))
    shared = np.minimum(((met == central[:, None]) & (met > 0)).mean(axis=1) * volume, size)
    return shared / (inside.mean(axis=1) * volume + size - shared)
