"""Candidate nuclei: the ellipsoid that grows from each promising supervoxel, and the evidence for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from gpupath import device
from gpupath.device import Array, to_host
from gpupath.kernels import rays, seeds
from gpupath.volume.segment import rule
from gpupath.volume.segment.frames import holding, inverted
from gpupath.volume.segment.working import Grid, block_means, smooth

_SEED_CELL = 1.0
"""In a stack, only the strongest seed is grown in each cube of this many radii. The others would give copies of it."""
_TO_THE_BORDER = 0.4
"""A seed within this many radii of the border starts on it, where the cap of a nucleus that it cuts is widest."""
_LEAST_PROMINENCE, _LEAST_AT_THE_BORDER = np.float32(1.8), np.float32(1.0)
"""A seed's contrast must be this many times the image's grain. A cap that the border cuts shows less of its own."""
_LEAST_OUTLINE, _LEAST_SIGNAL = 1.1, (2.2, 3.6)
"""A candidate needs this `outline` (see `rule`), and a contrast of so many times the noise: in a stack, in a plane."""
_LARGEST_START = 0.9
"""In radii. A seed that starts small stops at the edge of its own nucleus, and not at that of a pair."""
_SPOTS_KEPT, _SECOND_START = 0.2, 1.4
"""A stain marks spots of chromatin, on whose edges a fit would settle. So among bright nuclei rays see only this share
of a spot, and each ellipsoid is grown again from so many times its size."""
_LIKE_IN_SIZE = 0.35
"""The logarithm of a ratio of diameters."""
_EMPTY = 0.25
"""A box is empty if it has less than this share of the usual light."""
_SPACE = (4, 5)
"""The side in radii of a box that a nucleus of twice the diameter does not fill: in a stack, in a plane."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """Host tables with a row for each candidate. Many candidates are near copies, grown from one nucleus."""

    grid: Grid
    frames: np.ndarray
    """(candidate, 3, 4): [A | c] takes the unit ball to the ellipsoid, in nominal radii (z, y, x)."""
    features: rule.Features
    """The evidence, and the automatic rule's `score`."""
    levels: np.ndarray
    """(candidate, 2): the mean of `searched` inside it, and just outside."""
    searched: Array
    """The smoothed working image in which they were found, on the device. Nuclei are bright in it."""
    linear: Array
    """The same without a square root, so that its edges lie where the objects' do."""

    def __len__(self) -> int:
        return len(self.frames)


@cache
def directions(count: int, flat: bool) -> np.ndarray:
    """Evenly spread unit vectors (z, y, x), on a circle or a sphere, each followed by its six products.

    Each half of them is evenly spread too.
    """
    steps = np.concatenate([np.arange(0, count, 2), np.arange(1, count, 2)]) + 0.5
    z = np.zeros(count) if flat else 1 - 2 * steps / count
    angle = steps * np.pi * (2 / count if flat else 3 - np.sqrt(5))
    y, x = np.sqrt(1 - z * z) * [np.sin(angle), np.cos(angle)]
    return np.column_stack([z, y, x, z * z, y * y, x * x, 2 * z * y, 2 * z * x, 2 * y * x]).astype(np.float32)


def propose(binned: Array, darkest: Array, centres: Array, grid: Grid, bright: bool) -> Candidates:
    """Grow candidates from the supervoxels' `centres`: rows of z, y and x in working voxels, ending in the entropy.

    `darkest` is the value of `binned` that stands for no light.
    """
    on = device.of(binned)
    # Stained nuclei differ tenfold in brightness and hold brighter spots, which the square root evens out.
    searched, noise = smooth(on.xp.sqrt(on.xp.maximum(binned - darkest, 0)) if bright else binned, grid, bright)
    linear = smooth(binned, grid, bright)[0] if bright else searched
    context = _context(searched, grid)
    seeded, spheres = _seeds(searched, noise, context[0], centres, grid)
    grown = _grow(searched, noise, spheres, grid, bright)
    frames, sums, entropy, context = on.download_each([*grown, centres[seeded, -1], context])  # waits for the device
    rows = np.flatnonzero(_worth_a_look(sums, grid))
    frames, sums, entropy = frames[rows].astype(float), sums[rows].astype(float), entropy[rows % max(len(entropy), 1)]
    grain, top, emptiest, usual, emptiest_space = context.tolist()
    mean = dict(zip(rays.SUMS, np.divide(sums.T, sums[:, 0], order="C"), strict=True))
    has_air = not bright and emptiest - emptiest_space < _EMPTY * (emptiest - usual)
    black = 0.0 if bright else emptiest if has_air else top
    measured = _shape(frames, grid) | _evidence(mean, black, grain, grid)
    measured |= {"visible": np.log(sums[:, 0] / rays.RAYS), "entropy": entropy}
    measured["has_spaces"] = np.full(len(rows), has_air)
    levels = np.column_stack([mean["inside"], mean["outside"]]) + mean["core"][:, None]
    return Candidates(grid, frames, rule.assess(measured, frames[:, 0, 3], grid.flat), levels, searched, linear)


def on_the_host(candidates: Candidates) -> Candidates:
    """With their working images fetched from the device."""
    return replace(candidates, searched=to_host(candidates.searched), linear=to_host(candidates.linear))


def with_one_at(candidates: Candidates, voxel: Sequence[int]) -> Candidates:
    """A single candidate of about the typical size around a voxel of the stack, however little the image shows there.

    It is the ellipsoid that grows from a typical ball at or beside the voxel; or, if none does, that ball.
    """
    on, grid, features = device.of(candidates.searched), candidates.grid, candidates.features
    radius = np.exp(rule.median(features["size"], rule.typical_weights(features)))
    centre = (np.array(voxel) - (grid.bins - 1) / 2) / (grid.bins * grid.scale) * [not grid.flat, 1, 1]
    starts = centre + 0.4 * radius * np.vstack([np.zeros(3), directions(seeds.RAYS, grid.flat)[:, :3]])
    balls = np.stack([np.column_stack([radius * np.eye(3), start]) for start in starts])
    scale, ways, frames = (
        on.upload(each, np.float32) for each in (grid.scale, directions(rays.RAYS, grid.flat), balls)
    )
    on.launch(rays.fit_ellipsoids, candidates.searched, scale, ways, frames, 1.0)
    grown = on.download(frames).astype(float)
    grown = grown[grown[:, 2, 2] != 0]
    grown = grown[holding(grown, centre)]
    off = np.abs(_shape(grown, grid)["size"] - np.log(radius))
    frame = grown[off.argmin()] if off.min(initial=np.inf) < _LIKE_IN_SIZE else balls[0]
    return replace(candidates, frames=frame[None], features={name: np.zeros(1) for name in features})


def _seeds(image: Array, noise: Array, grain: Array, centres: Array, grid: Grid) -> tuple[Array, Array]:
    """The rows of `centres` that stand out from their surroundings, and the frame of a sphere around each."""
    on = device.of(image)
    xp, scale = on.xp, on.upload(grid.scale, np.float32)
    frames = xp.zeros((len(centres), 3, 4), np.float32)
    places, ends = (
        (centres[:, :3] / scale).astype(np.float32),
        on.upload((np.array(image.shape) - 1) / grid.scale, np.float32),
    )
    first, last = places < _TO_THE_BORDER, places > ends - _TO_THE_BORDER
    frames[:, :, 3] = xp.where(first, 0, xp.where(last, ends, places))
    least = grain * xp.where((first | last)[:, int(grid.flat) :].any(axis=1), _LEAST_AT_THE_BORDER, _LEAST_PROMINENCE)
    if grid.flat:
        cells, cell_count = xp.arange(len(centres), dtype=np.int32), len(centres)
    else:
        depth, height, width = (np.array(image.shape) / grid.scale / _SEED_CELL + 2).astype(int).tolist()
        z, y, x = (frames[:, :, 3] / np.float32(_SEED_CELL) + 0.99).astype(np.int32).T
        cells, cell_count = (z * height + y) * width + x, depth * height * width
    strongest = xp.zeros(cell_count, np.int64)
    on.launch(
        seeds.size_seeds,
        image,
        scale,
        on.upload(directions(seeds.RAYS, grid.flat)),
        frames,
        noise,
        least,
        cells,
        strongest,
    )
    rows = strongest[xp.flatnonzero(strongest)] & 0xFFFFFFFF  # waits for the device
    frames = frames[rows]
    frames[:, :, :3] = frames[:, :, :3].clip(0, _LARGEST_START)
    return rows, frames


def _grow(image: Array, noise: Array, spheres: Array, grid: Grid, bright: bool) -> tuple[Array, Array]:
    """The ellipsoids that spheres become, and their `rays.SUMS`. Those of a second start follow, in the same order."""
    on = device.of(image)
    geometry = image, on.upload(grid.scale, np.float32), on.upload(directions(rays.RAYS, grid.flat))
    spots_kept = _SPOTS_KEPT if bright else 1.0

    def fitted(frames: Array) -> tuple[Array, Array]:
        sums = on.xp.zeros((len(frames), len(rays.SUMS)), np.float32)
        on.launch(rays.fit_ellipsoids, *geometry, frames, spots_kept)
        on.launch(rays.survey, *geometry, frames, spots_kept, noise, sums)
        return frames, sums

    frames, sums = fitted(spheres)
    if not bright:
        return frames, sums
    larger = frames * _worth_a_look(sums, grid)[:, None, None]
    larger[:, int(grid.flat) :, :3] *= np.float32(_SECOND_START)
    larger, their_sums = fitted(larger)
    return on.xp.concatenate([frames, larger]), on.xp.concatenate([sums, their_sums])


def _worth_a_look(sums: Array, grid: Grid) -> Array:
    """A loose test of each row of `rays.SUMS`, which refuses most of what noise and texture propose."""
    total = dict(zip(rays.SUMS, sums.T, strict=True))
    outlined = total["alignment"] + total["fit"] > _LEAST_OUTLINE * total["rays"]
    return (
        outlined
        & (total["rays"] >= 3)
        & (total["inside"] - total["outside"] > _LEAST_SIGNAL[grid.flat] * grid.coarseness * total["noise"])
    )


def _context(image: Array, grid: Grid) -> Array:
    """Five numbers that describe the image as a whole, on the device.

    They are its grain, the mean difference between points half a radius apart without the largest; its greatest value;
    the greatest and the mean value of boxes a radius wide; and the greatest of boxes too large for a nucleus.
    """
    xp = device.of(image).xp
    dy, dx = np.rint(grid.scale[1:] / 2).astype(int).tolist()
    dz = -(-len(image) // 3)
    points = image[dz // 2 :: dz, ::dy, ::dx]
    steps = xp.abs(xp.concatenate([xp.diff(points, axis=axis).ravel() for axis in (1, 2)] + [points.ravel()[:1] * 0]))
    grain = steps.mean(dtype=float)
    for _ in range(2):
        grain = xp.minimum(steps, 1.5 * grain).mean(dtype=float)
    spaces = boxes = block_means(image, np.rint(grid.scale).clip(1, image.shape).astype(int))
    for _ in range(3):  # the mean of every such box, one axis at a time
        side = min(_SPACE[grid.flat], len(spaces))
        spaces = xp.stack([spaces[k : len(spaces) - side + 1 + k] for k in range(side)], axis=3).mean(axis=3)
        spaces = spaces.transpose(1, 2, 0)
    numbers = (grain, image.max(), boxes.max(), boxes.mean(dtype=float), spaces.max())
    return xp.stack([each.astype(np.float32) for each in numbers])


def _shape(frames: np.ndarray, grid: Grid) -> rule.Features:
    axes, determinants = frames[:, int(grid.flat) :, int(grid.flat) : 3], inverted(frames)[1]
    size = np.log(np.abs(determinants / frames[:, 0, 0] if grid.flat else determinants)) / axes.shape[1]
    extents = np.einsum("nij,nij->ni", axes, axes)
    height = np.zeros(len(size)) if grid.flat else np.log(extents[:, 0]) / 2 - size
    centres, ends = frames[:, 1:, 3], (grid.shape / (grid.bins * grid.scale))[1:]
    inset = np.minimum(centres, ends - centres).min(axis=1)
    return {"size": size, "elongation": np.log(extents.mean(axis=1)) / 2 - size, "height": height, "inset": inset}


def _evidence(mean: dict[str, np.ndarray], black: float, grain: float, grid: Grid) -> rule.Features:
    """From the means over each candidate's rays. `black` is the image's value where there is least light."""
    contrast = mean["inside"] - mean["outside"]
    spread = np.sqrt((mean["inside2"] - mean["inside"] ** 2).clip(0))
    inside, outside = (np.abs(mean[name] + mean["core"] - black) for name in ("inside", "outside"))
    return {
        "gradient_alignment": mean["alignment"],
        "edge_fit": mean["fit"],
        "enclosure": contrast / np.sqrt(mean["contrast2"]),
        "evenness": np.log(contrast / (spread + 0.01 * contrast)),
        "significance": np.log(contrast / (mean["noise"] + 0.001 * contrast) / grid.coarseness),
        "prominence": np.log(contrast / (grain + 0.001 * contrast)),
        "contrast": np.log(contrast),
        "lightness": np.log(0.1 + inside / np.maximum(inside, outside)),
        "modulation": np.log(contrast / np.maximum(np.maximum(inside, outside), contrast)),
        "brightness": np.log(inside + 0.1 * contrast),
        "sharpness": np.log((mean["slope"] / contrast).clip(0.01)),
    }
