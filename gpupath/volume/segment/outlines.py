"""From the pieces of nuclei to a label image, voxel by voxel.

An untaught outline lies on the object's edge: where the unblurred object would end. How a lab draws, wider or
narrower, across or along z, is a set of `weights` that is learned from its labels.
"""

from typing import NamedTuple

import numpy as np

from gpupath import device
from gpupath.device import Array
from gpupath.errors import Error
from gpupath.kernels import outlines, rays
from gpupath.volume.segment.candidates import Candidates, directions
from gpupath.volume.segment.frames import inverted

TERMS = (
    "margin",
    "margin_by_size",
    "margin_by_contrast",
    "upwards",
    "axial",
    "axial_by_size",
    "axial_by_contrast",
    "depth",
    "height",
)
"""What a voxel's score is a weighted sum of. `depth` is 1 less its radius in the ellipsoid, and `height` its value
above the edge's, in contrasts. The others shift the outline: all round, on the upper side, and along z."""
ON_THE_EDGE = np.array([0, 0, 0, 0, 0, 0, 0, 1.0, 0.7])
"""The untaught weights. With more for `height`, outlines leak into dark texture and nuclei measure too large."""


class Pieces(NamedTuple):
    """Candidates that make up nuclei."""

    rows: np.ndarray
    ids: np.ndarray
    """Of each one's nucleus, from 1."""


def trace(candidates: Candidates, rows: np.ndarray) -> Array:
    """`rays.TRACED` for each of these rows, on the device: where the object's own edge lies, and what it is like."""
    on, grid = device.of(candidates.linear), candidates.grid
    traced = on.xp.empty((len(rows), len(rays.TRACED)), np.float32)
    geometry = grid.scale, directions(rays.RAYS, grid.flat), candidates.frames[rows]
    on.launch(rays.trace_edges, candidates.linear, *(on.upload(each, np.float32) for each in geometry), traced)
    return traced


def covariates(candidates: Candidates, rows: np.ndarray) -> np.ndarray:
    """(row, 3): 1, and the size and the contrast against the typical nucleus's."""
    relative = [candidates.features[f"relative_{name}"][rows].clip(-1.5, 1) for name in ("size", "contrast")]
    return np.column_stack([np.ones(len(rows)), *relative])


def draw(candidates: Candidates, pieces: Pieces, weights: np.ndarray = ON_THE_EDGE) -> Array:
    """An int32 label image (z, y, x) of the stack's shape, on the candidates' device."""
    on, grid = device.of(candidates.linear), candidates.grid
    if pieces.ids.max(initial=0) >= 1 << outlines.ID_BITS:
        limit = (1 << outlines.ID_BITS) - 1
        raise Error(f"There are {pieces.ids.max():,} nuclei, and the limit is {limit:,}. Crop the stack.")
    labels = on.xp.zeros(grid.shape, np.int32)
    if not len(pieces.rows):
        return labels
    frames, shifts = grid.to_voxels(candidates.frames[pieces.rows]), covariates(candidates, pieces.rows)
    upwards, depth, height = weights[[3, 7, 8]]
    margin, axial = shifts @ weights[:3] + depth, shifts @ weights[4:7]
    reach = (margin + abs(upwards) + axial.clip(0) + height * outlines.HIGHEST) / depth
    scores = np.broadcast_arrays(margin, upwards, axial, -depth, height, reach.clip(outlines.CORE, outlines.FARTHEST))
    half_widths = np.linalg.norm(frames[:, :, :3], axis=2)
    forms = np.column_stack([inverted(frames)[0].reshape(-1, 9), frames[:, :, 3], half_widths, *scores])
    place = np.concatenate([1 / grid.bins, 0.5 / grid.bins - 0.5])
    forms, ids, place = on.upload(forms, np.float32), on.upload(pieces.ids, np.int32), on.upload(place, np.float32)
    on.launch(outlines.paint_outlines, forms, trace(candidates, pieces.rows), ids, candidates.linear, place, labels)
    labels &= (1 << outlines.ID_BITS) - 1
    return labels
