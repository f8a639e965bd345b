"""cuCIM's edge detection and morphology behind SciPy's signatures, for 2-D integer images on a GPU."""

from typing import Literal

import numpy as np

from gpupath import device
from gpupath.device import Array

Size = int | tuple[int, int]
Mode = Literal["nearest", "constant"]

_SOBEL_SUM = 4
"""cuCIM divides Sobel's weights by their sum, and SciPy does not. Quarters are exact in float32."""


def maximum_filter(input: Array, size: Size, *, mode: Mode) -> Array:
    """`scipy.ndimage.maximum_filter` with odd sides: a dilation by a rectangle."""
    return _morphology("dilation", input, size, mode)


def minimum_filter(input: Array, size: Size, *, mode: Mode) -> Array:
    """`scipy.ndimage.minimum_filter` with odd sides: an erosion by a rectangle."""
    return _morphology("erosion", input, size, mode)


def sobel(input: Array, axis: int, *, output: type[np.int16], mode: Mode) -> Array:
    """`scipy.ndimage.sobel`. The image goes in as floats, because cuCIM would scale integers to the range 0 to 1."""
    filters = device.of(input).library("cucim.skimage.filters")
    return filters.sobel(input * np.float32(_SOBEL_SUM), axis=axis, mode=mode).astype(output)


def _morphology(name: str, image: Array, size: Size, mode: Mode) -> Array:
    """A footprint given as its shape is filtered an axis at a time; an array would cost a wait for the device."""
    on = device.of(image)
    operation = getattr(on.library("cucim.skimage.morphology"), name)
    return operation(on.xp.ascontiguousarray(image), size if isinstance(size, tuple) else (size, size), mode=mode)
