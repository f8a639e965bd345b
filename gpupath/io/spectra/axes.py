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


def is_axis(values: np.ndarray) -> bool:
    """Whether they are many, in order and about evenly spaced, as no spectrum is."""
    return is_ordered(values) and is_even(values)


def is_consecutive(values: np.ndarray) -> bool:
    """Whether they are whole numbers that rise by one."""
    return bool(values[0] % 1 == 0 and (np.diff(values) == 1).all())


def is_round(values: np.ndarray) -> bool:
    """Whether they are such as someone would set, and not such as are measured."""
    return not (values % 0.25).any()


def is_index(values: np.ndarray) -> bool:
    """Whether they count from 0 or 1."""
    return values[0] in (0, 1) and is_consecutive(values)


def is_count(values: np.ndarray) -> bool:
    """Whether they start at 0, as seconds do, or count from a number that is too small for a wavelength."""
    return bool(values[0] == 0 or (values[0] < SHORTEST_NM and is_consecutive(values)))


def are_wavelengths(values: np.ndarray) -> bool:
    """Whether they could be, in nm."""
    return bool(values.min() >= SHORTEST_NM)


def lies_in_rows(down: np.ndarray, across: np.ndarray, named: bool, unit: str | None) -> bool | None:
    """Whether `across` is the axis, where one column of numbers is beside it. None if that cannot be told.

    `named` is whether a title says that the numbers name spectra. The title in a corner may mean either of the two.
    """
    if 2 * len(np.unique(down)) <= len(down) and not are_wavelengths(down):
        return True  # classes or subjects
    if is_count(across) and not is_count(down) and (is_even(down) or not named):
        return None if named and is_consecutive(down) else False
    if named or (is_count(down) and not is_count(across)):
        return True
    if is_count(down):
        return None
    wider, light_down, light_across = len(across) > len(down), are_wavelengths(down), are_wavelengths(across)
    if light_down and light_across:
        return unit not in (None, "nm") and wider
    if len(down) > 1 and not is_ordered(down) and not is_even(down):
        return True
    if light_across:
        return True if wider or down.max() < SHORTEST_NM else None
    if light_down:
        return False if not wider or across.max() < SHORTEST_NM else None
    return wider if max(len(down), len(across)) >= 2 * min(len(down), len(across)) else None


def undecided(path: Path, down: np.ndarray, across: np.ndarray) -> Error:
    """The error for a matrix that could lie either way."""
    return Error(
        f"{path} has {down.min():g} to {down.max():g} down its rows and {across.min():g} to {across.max():g} across, "
        "and does not say what they are. Say what the rows are with --rows (rows=): `emission` or `excitation` for an "
        "excitation-emission matrix, or `spectra` for a spectrum a row. Numbers that only name spectra are known as "
        "such under the title `id`, or above columns as `id 1001`."
    )
