"""The stack at the resolution at which nuclei are looked for, which follows their diameter and not the voxel's size."""

import math
from typing import NamedTuple

import numpy as np

from gpupath import device
from gpupath.device import Array
from gpupath.errors import Error
from gpupath.kernels import bins, blur
from gpupath.volume.segment.prepare import Spacing, scaled

_VOXELS_ACROSS = 10
"""Voxels are binned as long as at least this many span a nucleus."""
_FEWEST_ACROSS, MOST_ACROSS = 3, 2000
"""How many of the stack's voxels a nucleus may span."""
FINE, MEDIUM, COARSE = 1 / 7, 1 / 4.5, 1 / 3.5
"""The smoothing's sigma, in radii: as a rule, and for stacks that are too noisy for that."""


class Grid(NamedTuple):
    """How the working image lies on the stack."""

    shape: tuple[int, int, int]
    """The stack's."""
    bins: np.ndarray
    """The stack's voxels in a working voxel, along z, y and x."""
    scale: np.ndarray
    """The nominal radius in working voxels, along z, y and x."""
    smoothing: float = FINE

    @classmethod
    def of(cls, shape: tuple[int, ...], spacing_um: Spacing, diameter_um: float) -> "Grid":
        across = diameter_um / np.array(spacing_um)
        if across[1:].min() < _FEWEST_ACROSS or across.max() > MOST_ACROSS:
            raise Error(
                f"A nucleus of {diameter_um:g} um would be {across[2]:.3g} pixels wide and {across[0]:.3g} deep. "
                f"It must be at least {_FEWEST_ACROSS} wide, and at most {MOST_ACROSS} either way. "
                "Check diameter_um and spacing_um."
            )
        sizes = (across / _VOXELS_ACROSS).clip(1, shape[:3]).astype(int)
        if shape[0] - 1 < across[0] / 2:  # too thin to show the top or the bottom of a nucleus
            sizes[0] = shape[0]
        return cls((shape[0], shape[1], shape[2]), sizes, across / 2 / sizes)

    @property
    def flat(self) -> bool:
        """The working image is a single plane."""
        return bool(self.shape[0] // self.bins[0] == 1)

    @property
    def sigma(self) -> np.ndarray:
        """The smoothing, in working voxels. Within a plane it is never so slight that noise could not be told by it."""
        return np.maximum(self.smoothing * self.scale, [0, 0.5, 0.5]) * [not self.flat, 1, 1]

    @property
    def coarseness(self) -> float:
        """How many times wider the blobs that noise makes are than under `FINE` smoothing. Voxels blur too."""
        ours, fine = ((grid.sigma[int(self.flat) :] ** 2).mean() for grid in (self, self._replace(smoothing=FINE)))
        return math.sqrt((ours + 1 / 12) / (fine + 1 / 12))

    def to_voxels(self, frames: np.ndarray) -> np.ndarray:
        """Frames (see `kernels.rays`) from radii to the stack's voxels. Flat ones pass through all of its planes."""
        frames = frames * (self.scale * self.bins)[:, None]
        frames[:, :, 3] += (self.bins - 1) / 2
        if self.flat:
            frames[:, 0, 0] = 100 * self.shape[0]
        return frames


def block_means(image: Array, sizes: np.ndarray, limits: Array | None = None) -> Array:
    """The mean of the image in each whole block of `sizes` (z, y, x) voxels, `scaled` by any `limits`."""
    on = device.of(image)
    if limits is not None and image.dtype.name not in bins.mean_bins.types:
        image, limits = scaled(image, limits), None
    limits = on.upload([0, 1] if limits is None else limits, np.float32)
    channels = image.reshape(*image.shape[:3], -1)
    means = on.xp.empty((*(image.shape[:3] // sizes).tolist(), channels.shape[3]), np.float32)
    on.launch(bins.mean_bins, channels, limits, *sizes.tolist(), means)
    return means if image.ndim == 4 else means[..., 0]


def enlarge(labels: Array, grid: Grid) -> Array:
    """Working labels at the stack's size."""
    on = device.of(labels)
    large = on.xp.empty(grid.shape, np.int32)
    on.launch(bins.repeat_bins, labels, *grid.bins.tolist(), large)
    return large


def smooth(binned: Array, grid: Grid, bright: bool) -> tuple[Array, Array]:
    """The smoothed grey image, negated if nuclei are dark, and at each voxel an estimate of the noise left in it."""
    on = device.of(binned)
    grey = binned if binned.ndim == 3 else (binned[..., 0] + binned[..., 1] + binned[..., 2]) / 3
    signal = grey if bright else -grey
    filters = [_gaussian(sigma) for sigma in grid.sigma]
    smoothed, taps = signal, on.upload(np.concatenate(filters), np.float32)
    for axis, each in enumerate(filters):
        if len(each) > 1:
            source, smoothed = smoothed, on.xp.empty_like(signal)
            on.launch(blur.blur_axis, source, taps[: len(each)], axis, smoothed)
        taps = taps[len(each) :]
    # Of white noise, the filter leaves the variance `kept`, and takes out the variance `1 - 2 * centre + kept`.
    centre, kept = math.prod(each.max() for each in filters), math.prod((each**2).sum() for each in filters)
    noise = signal - smoothed
    on.xp.abs(noise, out=noise)
    noise *= np.float32(math.sqrt(math.pi / 2 * kept / (1 - 2 * centre + kept)))
    return smoothed, noise


def _gaussian(sigma: float) -> np.ndarray:
    reach = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (sigma or 1)) ** 2)
    return taps / taps.sum()
