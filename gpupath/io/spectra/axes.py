"""Telling an axis of wavelengths from ids, seconds and positions, where only the numbers can."""

from pathlib import Path

import numpy as np

from gpupath.errors import Error
from gpupath.io.spectra.traces import SHORTEST_NM

FEWEST_POINTS = 8
"""Fewer numbers may be in order, or evenly spaced, by chance."""

_EVEN_SHARE = 0.8
"""Of an axis' steps, the share that must be near their median. The rest are gaps, and the seams between detectors."""
_EVEN_FACTOR = 2.0


def is_ordered(values: np.ndarray) -> bool:
    """Whether they never fall, or never rise."""
    steps = np.diff(values)
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def is_even(values: np.ndarray) -> bool:
    """Whether they are many, and once sorted are about evenly spaced."""
    if len(values) < FEWEST_POINTS:
        return False
    steps = np.diff(np.sort(values))
    usual = np.median(steps)
    return bool(np.mean((steps > usual / _EVEN_FACTOR) & (steps < usual * _EVEN_FACTOR)) >= _EVEN_SHARE)


def is_consecutive(values: np.ndarray) -> bool:
    """Whether they are whole numbers that rise by one."""
    return bool(values[0] % 1 == 0 and (np.diff(values) == 1).all())


def is_count(values: np.ndarray) -> bool:
    """Whether they start at 0, as seconds do, or count from a number that is too small for a wavelength."""
    return bool(values[0] == 0 or (values[0] < SHORTEST_NM and is_consecutive(values)))


def are_wavelengths(values: np.ndarray) -> bool:
    """Whether they could be, in nm."""
    return bool(values.min() >= SHORTEST_NM)


def undecided(path: Path, down: np.ndarray, across: np.ndarray) -> Error:
    """The error for a matrix that could lie either way."""
    return Error(
        f"{path} has {down.min():g} to {down.max():g} down its rows and {across.min():g} to {across.max():g} across, "
        "and does not say what they are. Say what the rows are with --rows (rows=): `emission` or `excitation` for an "
        "excitation-emission matrix, or `spectra` for a spectrum a row. Numbers that only name spectra are known as "
        "such under the title `id`, or above columns as `id 1001`."
    )
