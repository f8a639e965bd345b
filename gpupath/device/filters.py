"""The kernels of `kernels.filters` behind SciPy's signatures, for 2-D images on a GPU."""

from typing import Literal

import numpy as np

from gpupath import device
from gpupath.device import Array
from gpupath.kernels import filters

Size = int | tuple[int, int]
Mode = Literal["nearest", "constant"]


def maximum_filter(input: Array, size: Size, *, mode: Mode) -> Array:
    """`scipy.ndimage.maximum_filter`."""
    return _extreme(input, size, True, mode)


def minimum_filter(input: Array, size: Size, *, mode: Mode) -> Array:
    """`scipy.ndimage.minimum_filter`."""
    return _extreme(input, size, False, mode)


def sobel(input: Array, axis: int, *, output: type[np.int16], mode: Literal["nearest"]) -> Array:
    """`scipy.ndimage.sobel`, from uint8 or int16."""
    on = device.of(input)
    out = on.xp.empty(input.shape, output)
    on.launch(filters.sobel, on.xp.ascontiguousarray(input), axis, out)
    return out


def _extreme(image: Array, size: Size, largest: bool, mode: Mode) -> Array:
    sides = size if isinstance(size, tuple) else (size, size)
    if max(sides) > filters.WIDEST or not all(side % 2 for side in sides):
        raise ValueError(f"a box's sides must be odd and at most {filters.WIDEST}, not {sides}")
    on = device.of(image)
    out = on.xp.empty(image.shape, image.dtype)
    on.launch(filters.box_extreme, on.xp.ascontiguousarray(image), *sides, int(largest), int(mode == "nearest"), out)
    return out
