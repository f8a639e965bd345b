"""From scored candidates to a label image: the best of those that overlap is kept, and its outline is drawn."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from gpupath.device import Array, Device
from gpupath.errors import Error
from gpupath.kernels import compiled, outlines, rays
from gpupath.volume.segment.candidates import Candidates, directions, inverted

_APART = 0.7
"""Two nuclei are distinct if their centres are this share of their summed radii apart, along the line between them."""
_NOISE_IN_LOBES = 1.0
"""Noise puts about as much into a relief's lobes as into what is left of it."""


def winners(candidates: Candidates, scores: np.ndarray, least: float = 0.0) -> np.ndarray:
    """The rows that score above `least` and overlap no better winner, best first."""
    rows = np.flatnonzero(scores > least)
    rows = rows[np.argsort(candidates.frames[rows, 2, 3])]
    frames, order = candidates.frames[rows], np.argsort(-scores[rows], kind="stable")
    reach = np.sqrt(np.einsum("nij,nij->ni", frames[:, :, :3], frames[:, :, :3]))
    x, margin = frames[:, 2, 3], _APART * (reach[:, 2] + reach[:, 2].max(initial=0))
    beaten = np.zeros(len(rows), bool)
    near = np.searchsorted(x, x[:, None] + [-1, 1] * margin[:, None])
    _suppress(order, near, frames[:, :, 3].copy(), reach, np.ascontiguousarray(inverted(frames)[0]), beaten)
    return rows[order[~beaten[order]]]


def best_of(candidates: Candidates, accepted: np.ndarray) -> np.ndarray:
    """The `accepted` rows that overlap none of more merit, best first."""
    return winners(candidates, np.where(accepted, candidates.features["merit"], -np.inf), -np.inf)


@compiled
def _suppress(
    order: np.ndarray,
    near: np.ndarray,
    centres: np.ndarray,
    reach: np.ndarray,
    inverses: np.ndarray,
    beaten: np.ndarray,
) -> None:
    for best in order:
        if beaten[best]:
            continue
        for other in range(near[best, 0], near[best, 1]):
            y = centres[other, 1] - centres[best, 1]
            if other == best or abs(y) > reach[best, 1] + reach[other, 1]:
                continue
            z, x, radii = centres[other, 0] - centres[best, 0], centres[other, 2] - centres[best, 2], 0.0
            for row in (best, other):
                square = 1e-12
                for k in range(3):
                    square += (inverses[row, k, 0] * z + inverses[row, k, 1] * y + inverses[row, k, 2] * x) ** 2
                radii += 1 / np.sqrt(square)
            beaten[other] |= _APART * radii > 1


@cache
def _terms(flat: bool) -> tuple[np.ndarray, np.ndarray]:
    """The polynomial's terms on each ray (ray, term), and their least-squares inverse."""
    terms = (directions(rays.RAYS, flat)[:, None, :3] ** np.array(outlines.POWERS)).prod(axis=2)
    return terms, np.linalg.pinv(terms, 1e-6)


def _lobes(relief: np.ndarray, flat: bool) -> np.ndarray:
    """The polynomial that follows each relief's coarse lobes, less what noise would explain, and its limit."""
    terms, inverse = _terms(flat)
    polynomials = np.einsum("nr,tr->nt", relief, inverse)
    smooth = np.einsum("nt,rt->nr", polynomials, terms)
    noise = _NOISE_IN_LOBES * ((relief - smooth) ** 2).sum(axis=1) / ((smooth**2).sum(axis=1) + 1e-12)
    limits = 1.2 * np.abs(smooth).max(axis=1)  # it may rise a little further between the rays
    lobes = np.column_stack([polynomials, limits]) * (1 - noise).clip(0)[:, None]
    lobes[:, -1] = lobes[:, -1].clip(0, outlines.LARGEST_RELIEF)
    return lobes


def outline_frames(candidates: Candidates, rows: np.ndarray) -> np.ndarray:
    """The frames of these rows as they are drawn."""
    frames = candidates.frames[rows]
    frames[:, :, :3] *= candidates.glow[rows, :, None]
    return frames


def holding(candidates: Candidates, point: ArrayLike) -> np.ndarray:
    """The rows whose ellipsoid holds a point (z, y, x), in voxels."""
    point, across = np.asarray(point, float), candidates.frames[:, 2]
    rows = np.flatnonzero((across[:, 3] - point[2]) ** 2 < np.einsum("nk,nk->n", across[:, :3], across[:, :3]))
    frames = outline_frames(candidates, rows)
    in_ball = np.linalg.solve(frames[:, :, :3], point[:, None] - frames[:, :, 3:])
    return rows[(in_ball**2).sum(axis=(1, 2)) < 1]


def draw(on: Device, candidates: Candidates, rows: np.ndarray) -> Array:
    """An int32 label image (z, y, x) on a device, in which `rows[i]` has the id i + 1."""
    if len(rows) >= 1 << outlines.ID_BITS:
        raise Error(
            f"There are {len(rows):,} nuclei, and the limit is {(1 << outlines.ID_BITS) - 1:,}. Crop the stack."
        )
    shape, frames = candidates.grid.shape, outline_frames(candidates, rows)
    axes, centres = frames[:, :, :3], frames[:, :, 3]
    inverses, _ = inverted(frames)
    to_ball = np.concatenate([inverses, -np.einsum("nij,nj->ni", inverses, centres)[..., None]], axis=2)
    lobes = _lobes(candidates.relief[rows], candidates.grid.flat)
    reach = (1 + lobes[:, -1:]) * np.linalg.norm(axes, axis=2)
    boxes = np.hstack([np.ceil(centres - reach).clip(0, shape), np.floor(centres + reach + 1).clip(0, shape)])
    labels = on.xp.zeros(shape, np.int32)
    if len(rows):
        forms = on.upload(np.hstack([to_ball.reshape(-1, 12), lobes]))
        on.launch(outlines.paint_outlines, forms, on.upload(boxes, np.int32), labels)
        labels &= (1 << outlines.ID_BITS) - 1
    return labels
