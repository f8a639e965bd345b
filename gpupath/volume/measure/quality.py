"""Reasons to give a stack no class, whatever the model."""

import math
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from gpupath import device
from gpupath.device import Array
from gpupath.volume.measure.features import counted
from gpupath.volume.settings import Settings


def saturated_share(image: Array, bit_depth: int | None) -> float:
    """The share of the voxels at the sensor's limit."""
    top = image.max()
    if not _is_full_scale(float(top), image.dtype, bit_depth):  # waits for the device
        return 0.0
    return int(device.of(image).xp.count_nonzero(image == top)) / image.size


def _is_full_scale(top: float, dtype: np.dtype, bit_depth: int | None) -> bool:
    """Whether the greatest value in an image is the greatest that its sensor can give.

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


def reasons(nuclei: pd.DataFrame, statistics: Mapping[str, float], saturated: float, settings: Settings) -> list[str]:
    """What is wrong with a stack that has these nuclei, these statistics and this share of saturated voxels."""
    found, whole = [], int(counted(nuclei).sum())
    if saturated > settings.max_saturated:
        found.append(f"saturated: {saturated:.1%} of the voxels are at the sensor's limit")
    if nuclei.empty:
        found.append("empty: no nuclei were found")
    elif whole < settings.min_nuclei:
        found.append(f"too few nuclei: {whole} whole of {len(nuclei)} found, and {settings.min_nuclei} are needed")
    elif not all(map(math.isfinite, statistics.values())):
        found.append("no arrangement: the nuclei are too few or lie too flat to be triangulated")
    return found
