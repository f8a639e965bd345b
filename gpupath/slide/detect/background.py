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


def flatten(colour: Array, top: int, out: Array, unscanned: np.ndarray) -> None:
    """Write the grey levels of `colour`, from its row `top` on, to `out`, scaled so that the glass is `WHITE`.

    The boxes `unscanned` (n, 4), where `colour` is `WHITE`, say nothing about the light, and come out as glass.
    """
    on = device.of(colour)
    coarse = shrink(colour, CELL).sum(axis=2, dtype=np.float32)
    if len(unscanned):
        lost = _shares(unscanned, colour.shape[:2])
        rescale = np.where(lost < 0.5, 1 / np.maximum(1 - lost, 0.5), 0)
        coarse = (coarse - on.upload(lost * WHITE * colour.shape[2], np.float32)) * on.upload(rescale, np.float32)
    gains = on.xp.pad(WHITE / on.xp.maximum(_background(coarse), 1), 1, mode="edge")
    on.launch(resample.flatten, colour, gains, top, out)
    for y0, y1, x0, x1 in np.maximum(unscanned - (top, top, 0, 0), 0).tolist():
        if y0 < min(y1, len(out)):
            out[y0:y1, x0:x1] = WHITE


def _shares(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The share of each square of an image of this shape that the boxes cover."""
    y, x = (np.append(np.arange(0, size, CELL), size) for size in shape)
    covered = np.zeros((len(y) - 1, len(x) - 1))
    for y0, y1, x0, x1 in boxes.tolist():
        rows, columns = slice(y0 // CELL, -(-y1 // CELL)), slice(x0 // CELL, -(-x1 // CELL))
        covered[rows, columns] += np.outer(np.diff(y.clip(y0, y1))[rows], np.diff(x.clip(x0, x1))[columns])
    return np.minimum(covered / np.outer(np.diff(y), np.diff(x)), 1)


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
