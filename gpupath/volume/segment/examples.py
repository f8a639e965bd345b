"""What a label image or a user's clicks say about a stack's candidates, and about the voxels around them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpupath import device
from gpupath.device import to_host
from gpupath.errors import Error
from gpupath.kernels import outlines as painting
from gpupath.kernels import rays
from gpupath.volume.segment import outlines
from gpupath.volume.segment.candidates import Candidates, directions
from gpupath.volume.segment.frames import holding, inverted, winners

HOPELESS = -8.0
"""Candidates with a lower score are too plainly wrong to teach anything, even if a marked nucleus has no better one."""
SPECK = -0.5
"""The `relative_size` under which a candidate around a marked point is a speck in the nucleus, and not the nucleus."""
_MATCH = 0.2
"""The IoU from which a candidate is the labelled nucleus. It is low, as labs draw off the edge."""
_NEARLY_BEST, _FAR_FROM_BEST = 0.7, 0.5
"""Shares of the best IoU that any candidate has with a nucleus."""
_PIECE = 0.7
"""A candidate that lies so far within a nucleus may be a piece of it, and is not taught to be wrong."""
_NEAR_COPY = 0.15
"""Wrong candidates that are further apart each teach, or a refused blob would come back as a poorer fit to it."""
_MOST_OUTLINES = 150
_RADII = np.arange(painting.CORE + painting.STRIDE / 2, painting.FARTHEST, painting.STRIDE)


class Voxels(NamedTuple):
    """Points in and around the labelled nuclei of one stack."""

    terms: np.ndarray = np.empty((0, len(outlines.TERMS)))
    """(point, term): the values of `outlines.TERMS`."""
    inside: np.ndarray = np.empty(0, bool)
    volumes: np.ndarray = np.empty(0)
    """What each point stands for, as a share of its ellipsoid."""


class Examples(NamedTuple):
    """Small host tables, with a row for each distinct candidate of one stack that was marked."""

    features: dict[str, np.ndarray]
    """Those rows of `Candidates.features`."""
    is_nucleus: np.ndarray
    voxels: Voxels = Voxels()
    """Which teach the outline. Points alone give none."""


class Overlaps(NamedTuple):
    """How each candidate lies on a label image."""

    label: np.ndarray
    """The one that fills most of it, or 0."""
    filled: np.ndarray
    """The share of it that this label fills."""
    iou: np.ndarray

    def verdicts(self) -> tuple[np.ndarray, np.ndarray]:
        """Which candidates are right, and which are wrong. Some are neither."""
        _, number = np.unique(self.label, return_inverse=True)
        best = np.zeros(len(number))
        np.maximum.at(best, number, self.iou)
        best = best[number]
        beside = (self.iou < _MATCH) & (self.filled < 0.5)
        return (self.iou > _MATCH) & (self.iou >= _NEARLY_BEST * best), beside | (self.iou < _FAR_FROM_BEST * best)


def examples_from_labels(candidates: Candidates, labels: ArrayLike) -> Examples:
    """Examples of the choice and of the outline, from a label image in which every nucleus is outlined.

    Args:
        candidates: `segment(...).candidates` of the stack.
        labels: whole numbers (z, y, x) or (y, x), with 0 for the background.
    """
    labels = _of_the_stack(candidates, labels)
    lying = overlaps(candidates, labels)
    right, wrong = lying.verdicts()
    return _examples(candidates, right, wrong & (lying.filled < _PIECE), labels)


def examples_from_points(
    candidates: Candidates,
    points: ArrayLike,
    is_nucleus: ArrayLike,
    complete: bool = False,
    labels: ArrayLike | None = None,
) -> Examples:
    """Examples of the choice, from points that lie in nuclei or in things that are none.

    Args:
        candidates: `segment(...).candidates` of the stack.
        points: (point, 3) as z, y, x, in voxels.
        is_nucleus: for each point.
        complete: every nucleus has a point. Otherwise what has none is unknown.
        labels: a label image in which the marked nuclei are outlined as they should be, to teach the outline too.
    """
    points, is_nucleus = np.asarray(points, float), np.asarray(is_nucleus, bool)
    if points.size != 3 * is_nucleus.size or not np.isfinite(points).all():
        raise Error(f"There are {is_nucleus.size} marks for points of shape {points.shape}: each needs z, y and x.")
    right, wrong = np.zeros((2, len(candidates)), bool)
    frames = candidates.grid.to_voxels(candidates.frames)
    for point, mark in zip(points.reshape(-1, 3), is_nucleus.ravel(), strict=True):
        (right if mark else wrong)[holding(frames, point)] = True
    spared, right = right, right & (candidates.features["relative_size"] > SPECK)
    outlined = None if labels is None else _of_the_stack(candidates, labels)
    return _examples(candidates, right & ~wrong, (wrong | complete) & ~spared, outlined)


def _of_the_stack(candidates: Candidates, labels: ArrayLike) -> np.ndarray:
    labels, shape = to_host(labels), candidates.grid.shape
    labels = labels[None] if labels.ndim == 2 else labels
    if labels.shape != shape:
        raise Error(f"The label image's shape is {labels.shape}, and its stack's is {shape}.")
    return labels


def _examples(candidates: Candidates, right: np.ndarray, wrong: np.ndarray, labels: np.ndarray | None) -> Examples:
    """One row for each group of near copies, so that a nucleus counts once however many supervoxels it has."""
    features = candidates.features
    yes = winners(candidates.frames, np.where(right, features["score"], HOPELESS), HOPELESS)
    no = winners(candidates.frames, np.where(wrong, features["score"], HOPELESS), HOPELESS, _NEAR_COPY)
    rows = np.concatenate([yes, no])
    voxels = Voxels() if labels is None or not len(yes) else _voxels(candidates, yes, labels)
    return Examples({name: values[rows] for name, values in features.items()}, right[rows], voxels)


def _labels_at(labels: np.ndarray, frames: np.ndarray, ball: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The label at each point of `ball` in each frame, and whether that lies within the image."""
    voxels = np.rint(ball @ frames[:, :, :3].transpose(0, 2, 1) + frames[:, None, :, 3]).astype(int)
    within = ((voxels >= 0) & (voxels < labels.shape)).all(axis=2)
    return labels[tuple(voxels.clip(0, np.array(labels.shape) - 1).transpose(2, 0, 1))] * within, within


def overlaps(candidates: Candidates, labels: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Overlaps:
    """Estimated at points that are spread evenly through each candidate's ellipsoid."""
    flat, count = candidates.grid.flat, 96
    ball = directions(count, flat)[:, :3] * ((np.arange(count)[:, None] * 37 % count + 0.5) / count) ** (1 / (3 - flat))
    frames = candidates.grid.to_voxels(candidates.frames[rows])
    met, within = _labels_at(labels, frames, ball)
    votes = (met[:, :, None] == met[:, None]).sum(axis=2) * (met > 0)
    label, shared = met[np.arange(len(met)), votes.argmax(axis=1)], votes.max(axis=1) / count
    ids, sizes = np.unique(labels[labels > 0], return_counts=True)
    size, volume = np.append(sizes, 1)[np.searchsorted(ids, label)], np.pi * np.abs(inverted(frames)[1])
    volume *= len(labels) / frames[:, 0, 0] if flat else 4 / 3
    common, seen = np.minimum(shared * volume, size), within.mean(axis=1).clip(1 / count)
    return Overlaps(label, shared / seen, common / (seen * volume + size - common))


def _voxels(candidates: Candidates, rows: np.ndarray, labels: np.ndarray) -> Voxels:
    """Points along the rays of these rows, with the terms that `kernels.outlines` would score them by."""
    on, grid = device.of(candidates.linear), candidates.grid
    rows = rows[:: -(-len(rows) // _MOST_OUTLINES)]
    own, ways = overlaps(candidates, labels, rows).label, directions(rays.RAYS, grid.flat)
    size, level, contrast = on.download(outlines.trace(candidates, rows)).T[..., None, None]
    frames = candidates.frames[rows]
    frames[:, :, :3] *= size
    ball = (ways[:, None, :3] * _RADII[:, None]).reshape(-1, 3)
    sampled = on.xp.empty((len(rows), len(ball)), np.float32)
    geometry = (on.upload(each, np.float32) for each in (grid.scale, ball, frames))
    on.launch(rays.sample_frames, candidates.linear, *geometry, sampled)
    heights = (on.download(sampled).reshape(len(rows), rays.RAYS, -1) - level) / contrast
    heights[..., _RADII > 1] = np.minimum.accumulate(heights[..., _RADII > 1], axis=2)

    covariates, up = outlines.covariates(candidates, rows).T[..., None, None], ways[:, :1]
    columns = [*covariates, up, *(covariates * up**2), 1 - _RADII, heights.clip(max=painting.HIGHEST)]
    met, within = (each.reshape(heights.shape) for each in _labels_at(labels, grid.to_voxels(frames), ball))
    inside = met == own[:, None, None]
    known = within & (inside | (met == 0)) & (own > 0)[:, None, None]  # a neighbour's voxels are its own affair
    volumes = np.broadcast_to((3 - grid.flat) * _RADII ** (2 - grid.flat) * painting.STRIDE / rays.RAYS, known.shape)
    return Voxels(np.stack(np.broadcast_arrays(*columns), axis=-1)[known], inside[known], volumes[known])
