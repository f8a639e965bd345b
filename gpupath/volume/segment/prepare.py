"""Any image in one form, so that its type, scale, offset, byte order and layout change no result."""

import math
from collections.abc import Sequence

import numpy as np

from gpupath import device
from gpupath.device import Array
from gpupath.errors import Error
from gpupath.io.arrays import as_array

Spacing = tuple[float, float, float]


def prepare(image: Array) -> Array:
    """`image` as contiguous float32 from 0 to 1, on its own device. A constant image becomes zeros.

    Args:
        image: (y, x), (z, y, x), or (z, y, x, 3) for colour. Three axes are never taken for colour, so one colour
            plane is (1, y, x, 3).

    Returns:
        (z, y, x) or (z, y, x, 3).
    """
    return scaled(*checked(image))


def checked(image: Array) -> tuple[Array, Array]:
    """The image, contiguous and with a z axis; and on its device its least value and the span of its values, or 1."""
    on = device.of(image)
    xp = on.xp
    image = on.upload(as_array(image, "The image"))
    if image.dtype.kind not in "biuf":
        raise Error(f"The image holds {image.dtype} values: it must hold real numbers.")
    if image.size == 0 or not (image.ndim in (2, 3) or image.shape[3:] == (3,)):
        raise Error(f"The image's shape is {image.shape}: it must be (y, x), (z, y, x) or (z, y, x, 3), and not empty.")
    low, high = image.min().astype(float), image.max().astype(float)
    if image.dtype.kind == "f" and not (xp.isfinite(low) & xp.isfinite(high)):  # waits for the device
        count = int(xp.count_nonzero(~xp.isfinite(image)))
        raise Error(f"The image has {count:,} NaN or infinite values. Replace them, or crop them away.")
    return image[None] if image.ndim == 2 else image, xp.stack([low, high - low + (high == low)])


def scaled(image: Array, limits: Array) -> Array:
    """As float32: the image less the first of `limits`, over the second."""
    xp = device.of(image).xp
    exact = np.result_type(image.dtype, np.float32)
    shares = xp.empty(image.shape, np.float32)
    xp.subtract(image, limits[0].astype(exact), out=shares, dtype=exact, casting="same_kind")
    shares /= limits[1].astype(np.float32)
    return shares


def voxel_size(spacing_um: Sequence[float], planes: int) -> Spacing:
    """`spacing_um` as (z, y, x), checked. A single plane may give only (y, x)."""
    try:
        sizes = [float(size) for size in spacing_um]
    except (TypeError, ValueError):
        sizes = []
    if len(sizes) == 2 and planes == 1:
        sizes.insert(0, min(sizes))
    if len(sizes) != 3 or not all(0 < size < math.inf for size in sizes):
        raise Error(
            f"spacing_um is {spacing_um!r}: it must be three positive numbers (z, y, x), or two for a single plane. "
            "One colour plane has the shape (1, y, x, 3)."
        )
    return sizes[0], sizes[1], sizes[2]
