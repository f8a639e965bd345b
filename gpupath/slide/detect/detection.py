"""The object chain: from grey levels to the mask of everything stained. Every step is local and in integers."""

from functools import reduce

import numpy as np

from gpupath import device
from gpupath.device import Array
from gpupath.kernels import reconstruction
from gpupath.kernels.runs import paint_runs
from gpupath.kernels.stain import mark_glass
from gpupath.slide.detect.masks import find_pieces, find_runs
from gpupath.slide.stitch.shading import WHITE

_RIPPLE = 2
"""The h of the h-maxima and h-minima transforms, in grey levels. They reach as many pixels."""
_HOLE = 16
"""Holes up to this many pixels across are filled. A larger one is glass within a ring of cells."""

HALO = 48
"""The mask at a pixel depends on no level farther away: 4 for ripples, 4 for edges and the rim, 12 for the flood,
`_HOLE`, and 8 for necks."""


def foreground(levels: Array, contrast: float) -> Array:
    """The boolean mask of the objects in uint8 `levels`, whose glass is `WHITE`."""
    return _cut_necks(_fill_holes(_outside(_stain(levels), max(2, round(contrast * WHITE)))))


def _stain(levels: Array) -> Array:
    """How far each level lies below the glass, once peaks and pits of low contrast are levelled."""
    levels = device.of(levels).xp.ascontiguousarray(levels)
    for _ in ("peaks", "pits"):
        levels = ~_reconstruct(levels, _RIPPLE, levels, _RIPPLE)
    return (WHITE - levels) * (levels < WHITE)


def _outside(stain: Array, least: int) -> Array:
    """The glass, flooded up to each object's rim and along the pale seams between neighbours."""
    on = device.of(stain)
    down, across = (on.ops.sobel(stain, axis, output=np.int16, mode="nearest") for axis in (0, 1))
    strongest = on.ops.maximum_filter(stain, 5, mode="nearest")
    banks = on.ops.minimum_filter(strongest, 5, mode="nearest")
    glass, floodable = on.xp.empty_like(stain), on.xp.empty_like(stain)
    on.launch(mark_glass, stain, down, across, strongest, banks, least, glass, floodable)
    return _reconstruct(glass, 0, floodable, reconstruction.MOST_STEPS).view(bool)


def _fill_holes(outside: Array) -> Array:
    """The uint8 mask of all but the large pieces of `outside`."""
    runs, mask = find_runs(outside), (~outside).view(np.uint8)
    _, extents = find_pieces(runs)
    device.of(mask).launch(paint_runs, mask, runs, (extents <= _HOLE).astype(np.int32))
    return mask


def _cut_necks(mask: Array) -> Array:
    """Open by a disc of seven pixels, without letting what came apart grow together again in the last step."""
    on = device.of(mask)

    def erode(image: Array, *boxes: tuple[int, int]) -> Array:
        return reduce(on.xp.minimum, (on.ops.minimum_filter(image, box, mode="nearest") for box in boxes))

    def dilate(image: Array, *boxes: tuple[int, int]) -> Array:
        return reduce(on.xp.maximum, (on.ops.maximum_filter(image, box, mode="nearest") for box in boxes))

    inner = dilate(erode(mask, (7, 3), (5, 5), (3, 7)), (5, 3), (3, 5))
    gaps = erode(dilate(inner, (3, 3)), (3, 3)) ^ inner
    return dilate(inner, (3, 1), (1, 3)) > gaps


def _reconstruct(marker: Array, drop: int, limit: Array, steps: int) -> Array:
    on = device.of(marker)
    out = on.xp.empty(marker.shape, np.uint8)
    on.launch(reconstruction.reconstruct, marker, drop, limit, steps, out)
    return out
