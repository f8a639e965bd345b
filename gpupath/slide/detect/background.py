"""Grey levels relative to the glass nearby, so that uneven light neither makes objects nor changes their features."""

import numpy as np

from gpupath import device
from gpupath.device import Array
from gpupath.kernels import resample
from gpupath.kernels.resample import CELL
from gpupath.slide.stitch.shading import WHITE

_RADIUS = 5
"""In squares of `CELL` pixels. The glass is carried across anything up to twice as wide."""
_STEEPEST = 0.035
"""The most by which the light falls from one square to the next. More is the edge of an object."""
_UNSEEN_SLOPE = 0.012
"""By how much the light is taken to fall in a square under an object."""
_SUNK = 0.92

REACH = (2 * _RADIUS + 1) * CELL
"""A pixel's level depends on no pixel farther away."""


def shrink(image: Array, factor: int) -> Array:
    """The mean of each `factor` x `factor` square of a contiguous uint8 (y, x, channel) image."""
    if factor == 1:
        return image
    on = device.of(image)
    height, width, channels = image.shape
    out = on.xp.empty((-(-height // factor), -(-width // factor), channels), np.uint8)
    on.launch(resample.shrink, image, factor, out)
    return out


def flatten(colour: Array, top: int, out: Array) -> None:
    """Write the grey levels of `colour`, from its row `top` on, to `out`, scaled so that the glass is `WHITE`."""
    on = device.of(colour)
    background = _background(shrink(colour, CELL).sum(axis=2, dtype=np.float32))
    gains = on.xp.pad(WHITE / on.xp.maximum(background, 1), 1, mode="edge")
    on.launch(resample.flatten, colour, gains, top, out)


def _background(coarse: Array) -> Array:
    """The upper envelope of the brightness: objects only darken.

    A closing follows any slope of the light exactly, but sinks into an object that is wider than its window or fills
    a corner. Where it lies under `_SUNK` of the light that is carried in from the glass around, that is taken.
    """
    on = device.of(coarse)
    xp, ops, side = on.xp, on.ops, 2 * _RADIUS + 1
    spread = ops.maximum_filter(xp.pad(coarse, _RADIUS, mode="edge"), side, mode="nearest")
    closed = ops.minimum_filter(spread, side, mode="nearest")[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS]
    # Each square passes on the share of the light that it keeps of its brightest neighbour's, unless that is a step.
    kept = coarse / xp.maximum(ops.maximum_filter(coarse, 3, mode="nearest"), 1)
    kept = xp.where(kept < 1 - _STEEPEST, np.float32(1 - _UNSEEN_SLOPE), kept)
    for _ in range(2 * _RADIUS):
        coarse = xp.maximum(coarse, ops.maximum_filter(coarse, 3, mode="nearest") * kept)
    return xp.where(closed < _SUNK * coarse, coarse, closed)
