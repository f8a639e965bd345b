"""Reasons to give a stack no class that its pixels or its nuclei show, whatever the model.

The scan is judged on a sample of its lines, each with the line before and the line after it. Those two have the same
structure and independent noise, so the mean of their product is the structure's alone.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpupath import device
from gpupath.device import Array
from gpupath.pipeline.quality import sample_of, saturated_share
from gpupath.volume.measure.features import counted, dimensions_of
from gpupath.volume.segment.prepare import Spacing
from gpupath.volume.settings import Settings

_SAMPLED_VOXELS, _FEWEST_LINES, _SEGMENT = 600_000, 16, 8
"""About how many voxels are sampled; at least how many lines of a plane; and how many voxels are averaged along one."""
_FINE_VOXELS = 100_000
"""Those of the sample that show the sharpness and the lines' offset."""
_OFFSETS = np.arange(-12, 13)
_SHORTEST_LINE = 2 * len(_OFFSETS)
_LAGS = 2 ** np.arange(6)
_FINE_UM, _COARSE = 0.8, 4
"""Sharpness sets detail of this size, or of one pixel, against detail that is so many times larger."""
_SURE = 6.0
"""Standard errors."""
_ABRUPT = 0.1
"""Tissue fades from plane to plane. A fall to this share at one step is the instrument's."""
_MOST_STUCK = 0.03
"""Of the steps between planes. A nucleus's volume is overstated by as much."""


class Scan(NamedTuple):
    """What the pixels say of how a stack was taken."""

    saturated_share: float
    sharpness: float
    """Fine detail over coarse detail, as amplitudes without the noise. NaN where there is too little of either."""
    faults: list[str]


def inspect_scan(image: Array, spacing_um: Spacing, bit_depth: int | None, max_saturated: float) -> Scan:
    """Look for clipping, a stuck focus, blank planes and offset lines in a stack (z, y, x) or (z, y, x, 3)."""
    on, (depth, height, width) = device.of(image), image.shape[:3]
    sample = sample_of(image)[:: 1 if image.size < 4096 else 11]
    products = _products(image, sample) if height >= 4 and width >= _SHORTEST_LINE else []
    means = [on.xp.stack([each.mean(axis=1), each.std(axis=1) / math.sqrt(each.shape[1])]) for each in products]
    sample, *means = on.download_each([sample, *means])  # waits for the device
    saturated = saturated_share(image, bit_depth, sample=sample)
    faults = [f"saturated: {saturated:.1%} of the voxels are at the sensor's limit"] * (saturated > max_saturated)
    if not means:
        return Scan(saturated, math.nan, faults)

    structure, change, detail, *mismatches = (each.astype(float) for each in means)
    blank = _collapsed(*structure)
    if blank.any():
        faults.append(f"blank planes: {blank.sum()} inside the stack, from plane {blank.argmax()}")
    elif (stuck := _stuck(structure[0], *change)).sum() > max(1, _MOST_STUCK * len(stuck)):
        faults.append(f"stuck focus: {stuck.sum()} of the {depth} planes repeat the one before")
    faults += [fault for each in mismatches for fault in _offset_lines(*each)][:1]
    return Scan(saturated, _sharpness(detail[0] + 2 * detail[1], spacing_um[2]), faults)


def _products(image: Array, sample: Array) -> list[Array]:
    """Arrays whose rows' means show the planes' structure and change, the detail, and the mismatch of lines."""
    (depth, height), middle, spread = image.shape[:2], sample.mean(dtype=float), sample.astype(float).std()
    spread += spread == 0
    before, line, after = _lines(image, _SAMPLED_VOXELS, middle, spread)
    fine = _few([before, line, after])
    products = [*_planes(before, after), _detail(fine[0], fine[2]), _mismatch(*fine)]
    if height >= _SHORTEST_LINE:  # a stack that was saved transposed, as by MATLAB, has its scan lines as columns
        columns = image[:: -(-depth * height * _FEWEST_LINES // _FINE_VOXELS)].swapaxes(1, 2)
        products.append(_mismatch(*_few(_lines(columns, _FINE_VOXELS, middle, spread))))
    return products


def _lines(image: Array, voxels: int, middle: Array, spread: Array) -> list[Array]:
    """Even lines of about so many voxels, and the next and the next but one: each (plane, line, x), near unit size."""
    xp, (depth, height, width) = device.of(image).xp, image.shape[:3]
    stride = max(2, (height // max(voxels // (depth * width), _FEWEST_LINES)) // 2 * 2)
    lines = [image[:, first : height - 2 + first : stride] for first in range(3)]
    lines = [each if image.ndim == 3 else each.sum(axis=3, dtype=float) for each in lines]
    return [xp.subtract(each, middle, dtype=float).astype(np.float32) / spread.astype(np.float32) for each in lines]


def _few(lines: list[Array]) -> list[Array]:
    """About `_FINE_VOXELS` of each, as (line, x)."""
    return [each.reshape(-1, each.shape[2])[:: -(-each.size // _FINE_VOXELS)] for each in lines]


def _offset_lines(mismatch: np.ndarray, errors: np.ndarray) -> list[str]:
    """The fault, if lines surely match their neighbours better when they are moved by more than a pixel."""
    best = int(mismatch.argmin())
    pixels = abs(_OFFSETS[best])
    if pixels <= 1 or -mismatch[best] <= _SURE * errors[best]:
        return []
    apart = f"{pixels} or more" if pixels == _OFFSETS[-1] else pixels
    return [f"offset lines: alternate lines lie {apart} pixels apart, as in a bidirectional scan"]


def _planes(before: Array, after: Array) -> tuple[Array, Array]:
    """Products (plane or step, sample) whose means are the variance of each plane's structure, and of its change."""
    depth, _, width = before.shape
    weights = device.of(before).xp.full(_SEGMENT, 1 / _SEGMENT, np.float32)
    whole = width // _SEGMENT * _SEGMENT
    a, b = ((each[..., :whole].reshape(-1, _SEGMENT) @ weights).reshape(depth, -1) for each in (before, after))
    a, b = a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)
    return a * b, (a[1:] - a[:-1]) * (b[1:] - b[:-1])


def _detail(before: Array, after: Array) -> Array:
    """(lag, line): the mean product of the two lines' second differences."""
    means = []
    for lag in _LAGS[before.shape[1] > 2 * _LAGS].tolist():
        a, b = (2 * each[:, lag:-lag] - each[:, : -2 * lag] - each[:, 2 * lag :] for each in (before, after))
        means.append((a * b).mean(axis=1))
    return device.of(before).xp.stack(means)


def _mismatch(before: Array, line: Array, after: Array) -> Array:
    """(offset, line): how much worse a line matches its two neighbours when it is moved by that offset."""
    xp, reach = device.of(line).xp, int(_OFFSETS[-1])
    around = (before + after)[:, reach:-reach] / 2
    moved = xp.lib.stride_tricks.as_strided(line, (len(_OFFSETS), *around.shape), (line.strides[1], *line.strides))
    misses = moved - around
    costs = xp.abs(misses, out=misses).mean(axis=2)
    return costs - costs[reach]


def _stuck(structure: np.ndarray, change: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Which steps change nothing, right beside one that does. A step into the dark, as at the ends, shows nothing."""
    lit = np.minimum(structure[1:], structure[:-1]) > 3 * _ABRUPT * np.maximum(structure[1:], structure[:-1])
    return _collapsed(change * lit, errors, at_the_ends=True) & lit & (change <= _SURE / 2 * errors)


def _collapsed(values: np.ndarray, errors: np.ndarray, at_the_ends: bool = False) -> np.ndarray:
    """Which values lie in a run that falls abruptly from both its sides, or from its only side if `at_the_ends`."""
    found, firm = np.zeros(len(values), bool), np.where(values > _SURE / 2 * errors, values, 0)
    for flip in (1, -1):
        own, walls, marks = (values + errors)[::flip], firm[::flip], found[::flip]
        for wall in np.flatnonzero((walls[:-1] > 0) & (own[1:] < _ABRUPT * walls[:-1])).tolist():
            length = int(np.append(values[::flip][wall + 1 :] < 2 * _ABRUPT * walls[wall], False).argmin())
            end = wall + 1 + length
            if at_the_ends if end == len(values) else own[end - 1] < _ABRUPT * walls[end]:
                marks[wall + 1 : end] = True
    return found


def _sharpness(detail: np.ndarray, pixel_um: float) -> float:
    """From the most `detail` that the noise allows at each lag, so that a dim stack does not pass for a blurred one."""
    lag = max(_FINE_UM / pixel_um, 1)
    if not detail[-1] > 0:
        return math.nan
    logs = np.log(detail.clip(1e-4 * detail.max()))
    fine, coarse = np.interp(np.log([lag, _COARSE * lag]), np.log(_LAGS[: len(detail)]), logs)
    return math.exp((fine - coarse) / 2)


def reasons(nuclei: pd.DataFrame, statistics: Mapping[str, float], settings: Settings) -> list[str]:
    """What is wrong with a stack that has these nuclei and these statistics."""
    whole = int(counted(nuclei).sum())
    if nuclei.empty:
        return ["empty: no nuclei were found"]
    if whole < settings.min_nuclei:
        thin = dimensions_of(nuclei) == 3 and len(nuclei) >= settings.min_nuclei and nuclei["on_border"].all()
        cause = ". The border cuts them all: take a deeper stack, or analyse one plane" * bool(thin)
        return [f"too few nuclei: {whole} whole of {len(nuclei)} found, and {settings.min_nuclei} are needed{cause}"]
    if not all(map(math.isfinite, statistics.values())):
        return ["no arrangement: the nuclei are too few or lie too flat to be triangulated"]
    return []
