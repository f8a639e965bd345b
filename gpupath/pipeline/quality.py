"""Reasons to withhold a verdict that hold for any kind of specimen: clipping, lost focus, and another method."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpupath import device
from gpupath.device import Array

_SAMPLES = 1 << 16
_HOT = 0.001
"""The share of the values that may lie above the clipping level, as hot pixels and burnt-in text do."""
_PILE_UP = 2.5
"""How many times fuller than the two levels below it a clipped level is. A smooth, noiseless peak gives 2.4."""
_FEWEST_CLIPPED, _FEWEST_LEVELS = 5, 6
"""Fewer equal values may be chance, and an array with fewer levels, such as a mask, has no histogram to judge."""
_SPREADS = 4.0
"""How many of their own standard deviations below the training specimens' sharpness a specimen may lie."""


def sample_of(array: Array) -> Array:
    """Up to about 131,000 of the values, evenly spread, as a flat view on the array's device."""
    values = array.reshape(-1)
    # A stride with no factor in common with the size visits all columns and channels alike.
    strides = range(max(values.size // _SAMPLES, 1), values.size + 2)
    return values[:: next(stride for stride in strides if math.gcd(stride, values.size) == 1)]


def saturated_share(array: Array, bit_depth: int | None = None, *, sample: np.ndarray | None = None) -> float:
    """The share of the values that the sensor clipped, from 0 to 1.

    Clipping piles values up at the top of the histogram, whatever offset, sign or gain they were saved with. Values at
    a sensor's full scale, such as 4095, count even with no pile-up. NaN is never clipped.

    Args:
        array: real numbers of any shape, on either device. It costs one wait for a GPU, and two if it is clipped.
        bit_depth: the sensor's, where it is known.
        sample: `sample_of(array)` on the host, if the caller has fetched that already.

    Example:
        >>> saturated_share(np.arange(1000.0).clip(0, 899.5))
        0.1
    """
    on = device.of(array)
    values = on.download(sample_of(array)) if sample is None else sample
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if not len(levels):
        return 0.0
    top = int(np.searchsorted(np.cumsum(counts), (1 - _HOT) * counts.sum()))
    if top >= _FEWEST_LEVELS and counts[top] >= max(_FEWEST_CLIPPED, _PILE_UP * counts[top - 2 : top].mean()):
        limit = levels[top]
    elif _is_full_scale(float(levels[-1]), array.dtype, bit_depth):
        limit = levels[-1]
    else:
        return 0.0
    return int(on.xp.count_nonzero(array >= limit)) / array.size


def _is_full_scale(top: float, dtype: np.dtype, bit_depth: int | None) -> bool:
    """Whether a value is the greatest that a sensor can give.

    In binary that value is a one for each of the sensor's bits, less one for a sign, and then the zeros of any
    shift to the left: 4095 or 65520 for 12 bits. With no depth given, any from 8 bits up is believed. The type's
    own limit always counts, and for floats that is 1.
    """
    if top == (np.iinfo(dtype).max if dtype.kind in "iu" else 1):
        return True
    ones = re.fullmatch("(1+)0*", f"{int(top):b}") if top.is_integer() else None
    if ones is None:
        return False
    return len(ones[1]) >= (bit_depth - (dtype.kind == "i") if bit_depth else 8)


def out_of_focus(sharpness: float, trained: Sequence[float] | np.ndarray, tolerance: float = 0.15) -> list[str]:
    """The reason to give no class to a specimen that is much less sharp than those a model was trained on, or none.

    Args:
        sharpness: a positive measure that falls with blur and ignores gain, such as one over the edges' width.
            NaN, where there is nothing to measure, gives no reason.
        trained: the same measure of each training specimen. With none, as in an older model, there is no reason.
        tolerance: the share by which a specimen may always fall short of the least sharp of them. It may fall
            further where they vary: to four standard deviations below their mean, on a logarithmic scale.

    Example:
        >>> out_of_focus(0.5, [0.98, 1.0, 1.02])
        ["out of focus: its sharpness is 0.5, and the training specimens' was 0.98 to 1.02"]
    """
    known = np.asarray(trained, float)
    known = known[known > 0]
    if not len(known):
        return []
    logs = np.log(known)
    if not sharpness < min((1 - tolerance) * known.min(), math.exp(logs.mean() - _SPREADS * logs.std())):
        return []
    span = f"{known.min():.3g} to {known.max():.3g}"
    return [f"out of focus: its sharpness is {sharpness:.3g}, and the training specimens' was {span}"]


def measured_otherwise(trained: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """The reason to give no class to a specimen whose features were measured otherwise than a model's, or none.

    Args:
        trained: how the model's features were measured, as plain values: the method, its version, and so on.
        now: the same for this specimen. A name that only one of the two has is a difference.

    Example:
        >>> measured_otherwise({"nuclei": "given"}, {"nuclei": "found"})
        ["measured otherwise: the model was trained with nuclei 'given', and here it is 'found'"]
    """
    differences = [
        f"{name} {trained.get(name)!r}, and here it is {now.get(name)!r}"
        for name in {**trained, **now}
        if trained.get(name) != now.get(name)
    ]
    return [f"measured otherwise: the model was trained with {'; with '.join(differences)}"] if differences else []
