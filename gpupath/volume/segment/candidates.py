"""Candidate nuclei: the ellipsoid that grows from each promising supervoxel, and the evidence for it."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from gpupath import device
from gpupath.device import Array
from gpupath.kernels import rays
from gpupath.volume.segment import rule
from gpupath.volume.segment.working import Grid, block_means, smooth


@dataclass(frozen=True, eq=False)
class Candidates:
    """Host tables with a row for each candidate. Many candidates are near copies, grown from one nucleus."""

    grid: Grid
    frames: np.ndarray
    """(candidate, 3, 4): [A | c] takes the unit ball to the ellipsoid, in the stack's voxels (z, y, x)."""
    relief: np.ndarray
    """(candidate, ray): how far the edge lies outside the ellipsoid, as a share of its radius."""
    glow: np.ndarray
    """(candidate, 3): the factor by which the outline is longer than the ellipsoid along z, y and x."""
    features: rule.Features
    """The evidence, and the automatic rule's `score`."""

    def __len__(self) -> int:
        return len(self.frames)


@cache
def directions(count: int, flat: bool) -> np.ndarray:
    """Evenly spread unit vectors (z, y, x), on a circle or a sphere, each followed by its six products."""
    steps = np.arange(count) + 0.5
    z = np.zeros(count) if flat else 1 - 2 * steps / count
    angle = steps * np.pi * (2 / count if flat else 3 - np.sqrt(5))
    y, x = np.sqrt(1 - z * z) * [np.sin(angle), np.cos(angle)]
    return np.column_stack([z, y, x, z * z, y * y, x * x, 2 * z * y, 2 * z * x, 2 * y * x])


def propose(binned: Array, centres: Array, grid: Grid, bright: bool) -> Candidates:
    """Grow candidates from the supervoxels' `centres`: rows of z, y and x in working voxels, ending in the entropy."""
    smoothed, noise = smooth(binned, grid, bright)
    frames, sums, relief, entropy = _grow(smoothed, noise, centres, grid)
    mean = dict(zip(rays.SUMS, np.divide(sums.T, sums[:, 0], order="C"), strict=True))
    black, has_air = (0.0, False) if bright else _darkness(smoothed, grid)
    inverses, determinants = inverted(frames)
    measured = _shape(frames, determinants, grid.flat) | _evidence(mean, black)
    measured |= {"seen": np.log(sums[:, 0] / rays.RAYS), "entropy": entropy}
    features = rule.assess(measured, frames[:, 0, 3], has_air, _grain(smoothed, grid), grid)
    frames[:, :, :3] += _shrinkage(inverses, grid)
    frames, glow = grid.to_voxels(frames), np.ones((len(frames), 3))
    if bright and not grid.flat:
        glow = _glow(frames, mean, measured["contrast"], rule.weights(features))
    return Candidates(grid, frames, relief, glow, features)


def inverted(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse and the determinant of each frame's A, by cofactors: LAPACK is ten times slower at this size."""
    a = np.ascontiguousarray(frames[:, :, :3].transpose(1, 2, 0))
    others = ((1, 2), (2, 0), (0, 1))
    adjugate = np.array([[a[i, k] * a[j, m] - a[i, m] * a[j, k] for i, j in others] for k, m in others])
    determinants = (a[0] * adjugate[:, 0]).sum(axis=0)
    return (adjugate / determinants).transpose(2, 0, 1), determinants


def _grow(smoothed: Array, noise: Array, centres: Array, grid: Grid) -> tuple[np.ndarray, ...]:
    """The frames (in radii), sums, relief and entropy of the seeds that become something, on the host."""
    on = device.of(smoothed)
    xp = on.xp
    scale, every_way = on.upload(grid.scale), on.upload(directions(rays.RAYS, grid.flat))
    frames = xp.zeros((len(centres), 3, 4))
    frames[:, :, 3] = centres[:, :3] / scale
    entropy = centres[:, -1]
    few_ways = on.upload(directions(rays.SEED_RAYS, grid.flat))
    for kernel, ways in ((rays.size_seeds, few_ways), (rays.fit_ellipsoids, every_way)):
        on.launch(kernel, smoothed, scale, ways, frames)
        alive = xp.flatnonzero(frames[:, 2, 2])  # waits for the device
        frames, entropy = frames[alive], entropy[alive]
    sums, relief = xp.zeros((len(frames), len(rays.SUMS))), xp.zeros((len(frames), rays.RAYS), np.float32)
    on.launch(rays.survey, smoothed, scale, every_way, frames, noise, sums, relief)
    alive = xp.flatnonzero(_worth_a_look(dict(zip(rays.SUMS, sums.T, strict=True))))
    table = on.download(xp.concatenate([frames.reshape(-1, 12), sums, entropy[:, None]], axis=1)[alive])
    return table[:, :12].reshape(-1, 3, 4), table[:, 12:-1], on.download(relief[alive]), table[:, -1]


def _worth_a_look(total: dict[str, Array]) -> Array:
    """A loose test, made on the device, that spares the host most of what noise and texture propose."""
    outlined = total["facing"] + total["fitting"] > 1.2 * total["rays"]
    return outlined & (total["rays"] >= 3) & (total["inside"] - total["outside"] > 3 * total["noise"])


def _darkness(smoothed: Array, grid: Grid) -> tuple[float, bool]:
    """Where nuclei are dark: the value with least light, and whether a box too large for a nucleus is empty."""
    on = device.of(smoothed)
    boxes = on.download(block_means(smoothed, np.rint(grid.scale).clip(1, smoothed.shape).astype(int)))
    empty, usual = float(boxes.max()), boxes.mean(dtype=float)
    for _ in range(3):  # every box of so many radii along each axis
        side = min(4 if grid.flat else 3, len(boxes))
        boxes = np.mean([boxes[k : len(boxes) - side + 1 + k] for k in range(side)], axis=0).transpose(1, 2, 0)
    if empty - boxes.max() < 0.25 * (empty - usual):
        return empty, True
    return float(smoothed.max()), False


def _grain(smoothed: Array, grid: Grid) -> float:
    """The median difference between points that are half a radius apart, in up to three planes."""
    dy, dx = np.rint(grid.scale[1:] / 2).astype(int).tolist()
    dz = -(-len(smoothed) // 3)
    points = device.of(smoothed).download(smoothed[dz // 2 :: dz, ::dy, ::dx])
    steps = np.abs(np.concatenate([np.diff(points, axis=axis).ravel() for axis in (1, 2)]))
    return float(np.partition(steps, len(steps) // 2)[len(steps) // 2]) if len(steps) else 0.0


def _shape(frames: np.ndarray, determinants: np.ndarray, flat: bool) -> rule.Features:
    axes = frames[:, int(flat) :, int(flat) : 3]
    size = np.log(np.abs(determinants / frames[:, 0, 0] if flat else determinants)) / axes.shape[1]
    return {"size": size, "elongation": np.log(np.einsum("nij,nij->n", axes, axes) / axes.shape[1]) / 2 - size}


def _evidence(mean: dict[str, np.ndarray], black: float) -> rule.Features:
    """From the means over each candidate's rays. `black` is the smoothed image's value where there is least light."""
    contrast = mean["inside"] - mean["outside"]
    spread = np.sqrt((mean["inside2"] - mean["inside"] ** 2).clip(0))
    inside, outside = np.abs(mean["inside"] - black), np.abs(mean["outside"] - black)
    return {
        "facing": mean["facing"],
        "fitting": mean["fitting"],
        "evenness": np.log(contrast / (spread + 0.01 * contrast)),
        "significance": np.log(contrast / (mean["noise"] + 0.001 * contrast)),
        "contrast": np.log(contrast),
        "lightness": np.log(0.1 + inside / np.maximum(inside, outside)),
        "brightness": np.log(inside + 0.1 * contrast),
        "sharpness": np.log((mean["slope"] / contrast).clip(0.01)),
    }


def _shrinkage(inverses: np.ndarray, grid: Grid) -> np.ndarray:
    """Blur of variance v draws the edge of a ball inwards, taking 2 v from its squared radius, and v from a disc's."""
    # Voxels and the interpolation between them blur too; but coarse ones lose the edge, and no longer move it.
    sampling = np.minimum((0.25 + 0.25 / grid.bins**2) / grid.scale**2, 0.02)
    variance = ((grid.sigma / grid.scale) ** 2 + sampling) * (1 if grid.flat else 2)
    return 0.5 * variance[:, None] * inverses.transpose(0, 2, 1)  # to first order, A A' grows by diag(variance)


def _glow(frames: np.ndarray, mean: dict[str, np.ndarray], contrast: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Light from out of focus trails above and below bright nuclei, and people outline it with them.

    The trail is the share of the contrast that is left, well outside the edge, along z but not across it. It belongs
    to the microscope, and a blur with no long tail gives none. People see a stack at one display setting, which suits
    its brighter nuclei, so the margin that they see grows with a nucleus's `contrast` (a logarithm) against those.
    """
    axial, lateral = (mean[f"{way}_far"] / mean[way].clip(1e-9) for way in ("axial", "lateral"))
    trail = ((axial - lateral) / (mean["inside"] - lateral).clip(1e-9)).clip(-0.4, 0.4)
    heights = np.sqrt(np.einsum("nk,nk->n", frames[:, 0, :3], frames[:, 0, :3]))
    margin = max(4 * rule.mean(trail, weights * (mean["axial"] * mean["lateral"] + 1e-9)), 0)
    shown = contrast - rule.quantile(contrast, weights, 0.9)
    along = margin * (1 + shown) * rule.mean(heights, weights) / heights
    across = margin * (0.2 + 0.3 * shown.clip(-1.5, 0.5))
    return 1 + np.column_stack([along.clip(0, 1.2), across, across])
