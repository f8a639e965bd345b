"""Candidate nuclei: the ellipsoid that grows from each promising supervoxel, and the evidence for it."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gpupath import device
from gpupath.device import Array
from gpupath.kernels import rays
from gpupath.volume.working import Grid

FEATURES = (
    "facing",
    "fitting",
    "seen",
    "size",
    "elongation",
    "evenness",
    "significance",
    "contrast",
    "lightness",
    "brightness",
    "sharpness",
    "entropy",
)


@dataclass(frozen=True, eq=False)
class Candidates:
    """Host tables with a row for each candidate. Many candidates are near copies, grown from one nucleus."""

    grid: Grid
    frames: np.ndarray
    """(candidate, 3, 4): [A | c] takes the unit ball to the ellipsoid, in the stack's voxels (z, y, x)."""
    relief: np.ndarray
    """(candidate, ray): how far the edge lies outside the ellipsoid, as a share of its radius."""
    glow: np.ndarray
    """The factor by which the outline is longer than the ellipsoid along z."""
    features: np.ndarray
    """(candidate, feature), in the order of `FEATURES`."""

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


def propose(smoothed: Array, noise: Array, centres: Array, grid: Grid, bright: bool) -> Candidates:
    """Grow candidates from the supervoxels' `centres`: rows of z, y and x in working voxels, ending in the entropy."""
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
    alive = xp.flatnonzero((sums[:, 0] >= 3) & (sums[:, 1] > 0.6 * sums[:, 0]) & (sums[:, 3] > sums[:, 5]))
    frames, sums, relief, entropy = (on.download(table[alive]) for table in (frames, sums, relief, entropy))
    black = 0.0 if bright else float(smoothed.max())
    mean = dict(zip(rays.SUMS, (sums / sums[:, :1]).T, strict=True))
    features = _features(frames, mean, sums[:, 0] / rays.RAYS, entropy, black, grid.flat)
    DEBUG.update(mean)
    frames = _unshrink(frames, grid)
    glow = _glow(frames, mean, grid) if bright and not grid.flat else np.ones(len(frames))
    return Candidates(grid, grid.to_voxels(frames), relief, glow, features)


DEBUG = {}


def _features(frames, mean, seen, entropy, black, flat):
    axes = frames[:, int(flat) :, int(flat) : 3]
    size = np.abs(np.linalg.det(axes)) ** (1 / axes.shape[1]) + 1e-9
    contrast = mean["inside"] - mean["outside"]
    spread = np.sqrt((mean["inside2"] - mean["inside"] ** 2).clip(0))
    inside, outside = np.abs(mean["inside"] - black), np.abs(mean["outside"] - black)
    columns = {
        "facing": mean["facing"],
        "fitting": mean["fitting"],
        "seen": np.log(seen),
        "size": np.log(size),
        "elongation": np.log(np.sqrt((axes**2).sum(axis=2).mean(axis=1)) / size),
        "evenness": np.log(contrast / (spread + 0.01 * contrast)),
        "significance": np.log(contrast / (mean["noise"] + 0.001 * contrast)),
        "contrast": np.log(contrast),
        "lightness": np.log(0.1 + inside / np.maximum(inside, outside)),
        "brightness": np.log(inside + 0.1 * contrast),
        "sharpness": np.log((mean["slope"] / contrast).clip(0.01)),
        "entropy": entropy,
    }
    return np.column_stack([columns[name] for name in FEATURES])


def _unshrink(frames: np.ndarray, grid: Grid) -> np.ndarray:
    """Blur of variance v draws the edge of a ball inwards, taking 2 v from its squared radius, and v from a disc's."""
    variance = (grid.sigma**2 + 0.25 + 0.25 / grid.bins**2) / grid.scale**2 * (1 if grid.flat else 2)
    axes = frames[:, :, :3]
    # To first order, A A' grows by diag(variance).
    grown = axes + 0.5 * variance[:, None] * np.linalg.inv(axes).transpose(0, 2, 1)
    return np.concatenate([grown, frames[:, :, 3:]], axis=2)


def _glow(frames, mean, grid, k=2.0):
    axial, lateral = (0.12 * mean[f"{way}drop"] / mean[f"{way}slope"].clip(1e-9) for way in ("axial_", ""))
    excess = np.sqrt((axial**2 - lateral**2 - (grid.scale[0] ** -2 - grid.scale[1] ** -2) / 4).clip(0))
    return 1 + (k * excess / np.linalg.norm(frames[:, 0, :3], axis=1)).clip(0, 0.7)
