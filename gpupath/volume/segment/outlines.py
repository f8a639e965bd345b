"""From the pieces of nuclei to a label image, voxel by voxel.

An untaught outline lies on the object's edge: where the unblurred object would end. How a lab draws, wider or
narrower, across or along z, is a set of `weights` that is learned from its labels.
"""

import math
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
ON_THE_EDGE = np.array([0, 0, 0, 0, 0, 0, 0, 1.0, 1.0])
"""The untaught weights."""

_NEAR_THE_SURFACE = 0.2
"""An edge this far from the ellipsoid, as a share of its radius, counts half."""
_STIFFNESS = np.diag([1e-6, 1, 1, 1, 0.5])
"""Keeps the edge's value alike in all directions, where few rays say otherwise."""
_MOST_BLUR = 0.3
"""In radii. An edge that seems wider is a slope of the object's own."""


class Pieces(NamedTuple):
    """Candidates that make up nuclei."""

    rows: np.ndarray
    ids: np.ndarray
    """Of each one's nucleus, from 1."""


class Edges(NamedTuple):
    """Where the objects' edges lie around some candidates."""

    frames: np.ndarray
    """The candidates' ellipsoids, scaled onto the edge."""
    levels: np.ndarray
    """(piece, 5): the image's value on the edge, as weights of `level_terms`."""
    contrasts: np.ndarray
    covariates: np.ndarray
    """(piece, 3): 1, and the size and contrast against the typical nucleus's."""


def level_terms(ways: np.ndarray) -> np.ndarray:
    """(ray, 5): 1, z, y, x and z z of `directions`."""
    return np.column_stack([np.ones(len(ways)), ways[:, :4]])


def trace(candidates: Candidates, rows: np.ndarray) -> Edges:
    """Find the steepest edge around each of these rows, and undo the inward shift that blur gives a curved one."""
    on, grid = device.of(candidates.linear), candidates.grid
    frames, ways = candidates.frames[rows], directions(rays.RAYS, grid.flat)
    traced = on.xp.empty((len(rows), len(rays.TRACED), rays.RAYS), np.float32)
    geometry = (on.upload(each, np.float32) for each in (grid.scale, ways, frames))
    on.launch(rays.trace_edges, candidates.linear, *geometry, traced)
    offsets, falls, values, contrasts = on.download(traced).astype(float).transpose(1, 0, 2)  # waits for the device

    # A ray counts less if its edge is far off, or unlike the others in height, as at a droplet or a neighbour.
    usual = np.take_along_axis(np.sort(falls), (rays.RAYS - 1 - (falls > 0).sum(axis=1) // 2)[:, None], axis=1) + 1e-12
    counts = np.minimum(falls / usual, (usual / (falls + 1e-12)) ** 2) / (1 + (offsets / _NEAR_THE_SURFACE) ** 2) + 1e-9
    offset, fall, contrast = (np.average(each, axis=1, weights=counts) for each in (offsets, falls, contrasts))
    fall = fall.clip(1e-9)
    contrast = np.maximum(contrast, fall)
    terms = level_terms(ways)
    normal = (counts @ (terms[:, :, None] * terms[:, None]).reshape(rays.RAYS, -1)).reshape(-1, 5, 5) + _STIFFNESS
    levels = np.linalg.solve(normal, ((counts * values) @ terms)[..., None])[..., 0]

    # Blur of variance v draws the steepest edge of a ball inwards by v over its radius, and a disc's by half of that.
    slope = fall / 0.2
    blur = np.minimum(contrast / slope / math.sqrt(2 * math.pi), _MOST_BLUR)
    shift = blur**2 * (0.5 if grid.flat else 1)
    levels[:, 0] -= shift * slope
    frames[:, :, :3] *= (1 + offset + shift)[:, None, None]
    relative = [candidates.features[f"relative_{name}"][rows].clip(-1.5, 1) for name in ("size", "contrast")]
    return Edges(frames, levels, contrast, np.column_stack([np.ones(len(rows)), *relative]))


def draw(candidates: Candidates, pieces: Pieces, weights: np.ndarray = ON_THE_EDGE) -> Array:
    """An int32 label image (z, y, x) of the stack's shape, on the candidates' device."""
    on, grid = device.of(candidates.linear), candidates.grid
    if pieces.ids.max(initial=0) >= 1 << outlines.ID_BITS:
        limit = (1 << outlines.ID_BITS) - 1
        raise Error(f"There are {pieces.ids.max():,} nuclei, and the limit is {limit:,}. Crop the stack.")
    labels = on.xp.zeros(grid.shape, np.int32)
    if not len(pieces.rows):
        return labels
    edges = trace(candidates, pieces.rows)
    frames = grid.to_voxels(edges.frames)
    inverses, centres = inverted(frames)[0], frames[:, :, 3]
    to_ball = np.concatenate([inverses, -np.einsum("nij,nj->ni", inverses, centres)[..., None]], axis=2)
    upwards, depth, height = weights[[3, 7, 8]]
    margin, axial = edges.covariates @ weights[:3] + depth, edges.covariates @ weights[4:7]
    reach = ((margin + abs(upwards) + axial.clip(0) + height * outlines.HIGHEST) / depth).clip(0, outlines.FARTHEST)
    scores = np.broadcast_arrays(1 / edges.contrasts, margin, upwards, axial, -depth, height, reach)
    forms = np.column_stack([to_ball.reshape(-1, 12), edges.levels, *scores, centres])
    extent = reach[:, None] * np.linalg.norm(frames[:, :, :3], axis=2)
    corners = (np.ceil(centres - extent).clip(0, grid.shape), np.floor(centres + extent + 1).clip(0, grid.shape))
    boxes, place = np.column_stack([*corners, pieces.ids]), np.concatenate([1 / grid.bins, 0.5 / grid.bins - 0.5])
    forms, boxes, place = on.upload(forms, np.float32), on.upload(boxes, np.int32), on.upload(place, np.float32)
    on.launch(outlines.paint_outlines, forms, boxes, candidates.linear, place, labels)
    labels &= (1 << outlines.ID_BITS) - 1
    return labels
