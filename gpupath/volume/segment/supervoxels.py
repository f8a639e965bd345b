"""Supervoxels: SLIC on colour, position and local entropy (Achanta et al. 2012)."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from gpupath import device
from gpupath.device import Array
from gpupath.errors import Error
from gpupath.kernels import components, slic
from gpupath.kernels.slic_features import pack_features
from gpupath.keywords import takes
from gpupath.volume.segment.entropy import EntropySettings, entropy_of, quantised
from gpupath.volume.segment.prepare import prepare, voxel_size

LARGEST_STEP = 128
"""In voxels. With the limit on compactness, it keeps the kernels' 32-bit scores and sums from overflowing."""


class SupervoxelSettings(EntropySettings):
    max_iterations: Annotated[int, Field(ge=1, le=1000)] = 10
    """The most times that voxels are assigned to supervoxels."""
    tolerance: Annotated[float, Field(ge=0, le=1000)] = 0.2
    """Iterations stop once the centres move less than this: L1 distance in voxels, averaged over the centres."""
    compactness: Annotated[float, Field(ge=1, le=200)] = 20.0
    """The difference in grey level, of 255, that weighs as much as a distance of one grid step."""
    entropy_weight: Annotated[float, Field(ge=0, le=50)] = 8.0
    """The difference in grey level, of 255, that weighs as much as one bit of entropy."""


class Supervoxels(NamedTuple):
    labels: Array
    """int32 (z, y, x), numbered from 1 without gaps. Each label is one face-connected piece."""
    centres: Array
    """Row `label` holds its cluster's z, y and x in voxels, its grey levels, and its entropy times `entropy_weight`.

    There is a row for each seed, so that nothing waits for the count; row 0 and those past the last label are unused.
    """


@takes(settings=SupervoxelSettings)
def supervoxels(image: Array, spacing_um: Sequence[float], size_um: float, **settings: Any) -> Array:
    """Cut an image into compact, connected regions of like colour and entropy.

    Args:
        image: (y, x), (z, y, x) or (z, y, x, 3), of any type and scale, on either device.
        spacing_um: the voxel's size as (z, y, x).
        size_um: the step of the grid of seeds.
        settings: the fields of `SupervoxelSettings`, such as `max_iterations`.

    Returns:
        int32 labels from 1, with the image's spatial shape, on its device.
    """
    parsed = SupervoxelSettings.parse(settings)
    if not 0 < size_um < np.inf:
        raise Error(f"size_um is {size_um!r}: it must be a positive number.")
    greys = quantised(prepare(image))
    labels = cluster(greys, voxel_size(spacing_um, greys.shape[1]), size_um, parsed).labels
    return labels[0] if np.ndim(image) == 2 else labels


def cluster(greys: Array, spacing_um: Sequence[float], size_um: float, settings: SupervoxelSettings) -> Supervoxels:
    """The supervoxels of what `quantised` gave. Nothing here waits for a kernel to end."""
    on = device.of(greys)
    xp, shape = on.xp, greys.shape[1:]
    step, first, counts = _grid(shape, spacing_um, size_um)
    seed_count, size = int(counts.prod()), 4 + len(greys)
    per_voxel = np.minimum(np.asarray(spacing_um) / size_um, 1)
    weights = on.upload(np.concatenate([(settings.compactness * per_voxel) ** 2, np.ones(size - 3)]))
    grid = on.upload(np.stack([step, first]), np.int32)

    features = xp.empty(shape, np.uint16 if len(greys) == 1 else np.uint32)
    across_planes = int(spacing_um[0] < 2 * spacing_um[2])
    on.launch(pack_features, features, greys, across_planes, entropy_of(greys, settings), settings.entropy_weight)
    centres = xp.zeros((*counts, size))
    seeds = tuple(slice(start, None, stride) for start, stride in zip(first, step, strict=True))
    centres[..., 3:] = features[seeds].copy().view(np.uint8).reshape(*counts, -1)

    # Once an iteration moves too little, the later ones find that in `movement` and do nothing.
    settled = np.int64(settings.tolerance * slic.MOVEMENT_UNIT * seed_count)
    movement = xp.full(settings.max_iterations, settled, np.int64)
    movement[1:] = 0
    sums = xp.zeros((*counts, size + 1), np.int64)
    for iteration in range(1, settings.max_iterations):
        on.launch(slic.sum_members, features, grid, centres, weights, movement[iteration - 1 :], settled, sums)
        on.launch(slic.move_centres, sums.reshape(-1, size + 1), centres.reshape(-1, size), movement[iteration:])
    labels = xp.empty(shape, np.int32)
    on.launch(slic.assign, features, grid, centres, weights, labels)
    del features

    centres[..., :3] += xp.moveaxis(xp.indices(counts.tolist()), 0, -1) * grid[slic.STEP] + grid[slic.FIRST]
    return _one_piece_each(labels, centres.reshape(-1, size))


def _grid(shape: Sequence[int], spacing_um: Sequence[float], size_um: float) -> tuple[np.ndarray, ...]:
    """The step, the first seed and the number of seeds along each axis, in voxels, with the grid centred."""
    extent = np.asarray(shape)
    step = np.rint(size_um / np.asarray(spacing_um)).clip(1, extent).astype(int)
    if step.max() > LARGEST_STEP:
        raise Error(
            f"Supervoxels of {size_um:g} um would be {step.max()} voxels wide, and the limit is {LARGEST_STEP}. "
            "Check spacing_um, or bin the stack."
        )
    first = (extent - 1) % step // 2
    return step, first, (extent - 1) // step + 1


def _one_piece_each(labels: Array, centres: Array) -> Supervoxels:
    """Each label keeps its largest piece, and its other pieces join neighbours of a similar grey."""
    on = device.of(labels)
    xp = on.xp
    parents = xp.empty(labels.size, np.int32)
    on.launch(components.link_near, labels, parents)
    on.launch(components.link_far, labels, parents)
    sizes, largest = xp.zeros(labels.size, np.int32), xp.zeros(len(centres), np.int64)
    on.launch(components.weigh_pieces, labels, parents, sizes, largest)
    ids, joined = xp.cumsum(largest > 0, dtype=np.int32), sizes
    on.launch(components.absorb_pieces, labels, parents, largest, centres[:, 3].copy(), ids, joined)
    seed_of_label = xp.searchsorted(ids, xp.arange(len(centres) + 1, dtype=np.int32)).clip(0, len(centres) - 1)
    return Supervoxels(joined.reshape(labels.shape), centres[seed_of_label])
