"""Where a spectrum begins and ends: numbers that touch it and are no points, and a point that passes for titles."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gpupath.errors import Error
from gpupath.io.spectra.axes import FEWEST_POINTS, is_consecutive, is_ordered, is_round
from gpupath.io.spectra.blocks import SPACES, Block
from gpupath.io.spectra.headers import is_unit, names_axis, trimmed
from gpupath.io.spectra.traces import SHORTEST_NM
from gpupath.io.tables.numerals import is_blank, is_number

_NEXT_STEPS, _STRAY_STEPS = 2, 5
"""In the longest of an axis' last steps: how far beyond its end a next point is expected, and how far one may lie."""
_MOST_STRAYS = 3
"""Lines of settings, at each end."""
_FAILED_FORMULA = re.compile(r"#[A-Z/0]+[!?]|-?[Ii]nf")


def own_rows(values: np.ndarray) -> np.ndarray:
    """A table (row, column) without any padding at its ends, and without a line that gives its size."""
    for strip in (_without_size, _without_padding, _without_size):  # a size may count the padding, or not
        for _ in ("top", "bottom"):
            values = (strip(values) if len(values) > 2 else values)[::-1]
    return values


def _without_padding(values: np.ndarray) -> np.ndarray:
    """The first rows are padding if they hold one number throughout, 0 or less, and do not carry on the axis."""
    if not (fill := values[0, 0]) <= 0:
        return values
    count = int(((values == fill) | np.isnan(values)).all(axis=1).argmin())
    return values[count:] if count > 1 or (count and not _carries_on(values)) else values


def _without_size(values: np.ndarray) -> np.ndarray:
    """The first row may be the number of the others, alone or with that of the columns or of the spectra."""
    stated, width = values[0][~np.isnan(values[0])].tolist(), values.shape[1]
    sizes = [[len(values) - 1, *columns] for columns in ([], [width], [width - 1])]
    return values[1:] if (stated in sizes or stated[::-1] in sizes) and not _carries_on(values) else values


def _carries_on(values: np.ndarray) -> bool:
    """Whether the first row lies next to the others on their axis: the first column that starts in order."""
    near = values[1 : 1 + FEWEST_POINTS]
    column = next((place for place, each in enumerate(near.T) if is_ordered(each)), 0)
    return _extends(values[0, column], near[:, column], _NEXT_STEPS)


def _extends(position: float, axis: np.ndarray, steps: int) -> bool:
    """Whether `position` lies beyond either end of `axis`, by no more than so many of the steps there."""
    rising = np.sort(axis)
    end = rising[:FEWEST_POINTS] if position < rising[0] else -rising[: -FEWEST_POINTS - 1 : -1]
    gap = max(rising[0] - position, position - rising[-1])
    return bool(0 < gap <= steps * np.diff(end).max(initial=0))


def refuse_strays(path: Path, axis: np.ndarray) -> None:
    """A row at either end that lies apart from the axis may as well be a line of settings, or an end mark."""
    steps = np.diff(axis)
    if not steps.size or not np.isfinite(steps).all():
        return
    least, most = sorted((steps.min(), steps.max()), key=abs)
    if least and 0 < most / least <= _STRAY_STEPS:
        return  # the common case
    axis = axis[np.r_[True, steps != 0]]
    edge = min(_MOST_STRAYS, (len(axis) - FEWEST_POINTS) // 2)
    for end, own in (("starts", axis), ("ends", axis[::-1])):
        for row in reversed(range(edge)):
            rest = own[row + 1 : -edge]
            # The far end's rows are not yet judged, but in a table that was sorted as text this one may follow them.
            beside = any(_extends(own[row], each, _STRAY_STEPS) for each in (rest, own[row + 1 :]))
            if is_ordered(rest[:FEWEST_POINTS]) and not beside:
                raise Error(
                    f"{path} {end} with numbers that lie apart from its axis: {own[row]:g} is next to "
                    f"{rest[0]:g}, {rest[1]:g}, {rest[2]:g} and so on. Remove that line; or, if it is a point of "
                    "the spectrum, give --rows emission (rows=)."
                )


def refuse_lost_point(path: Path, block: Block, values: np.ndarray) -> None:
    """The line above a table's `values` may be no titles or setting, but a first point that lacks its wavelength."""
    width, rows = values.shape[1], [trimmed(row) for row in block.titles(2)]
    if len(values) < len(block.values):
        rows = [["", *(f"{number:.15g}" for number in block.values[0, 1 - width :])], rows[0]]
    row, above = (each[-width:] if not any(each[:-width]) else [] for each in rows)
    under_titles = len(above) == width and names_axis(above[0])
    if block.separator == SPACES and under_titles and len(row) == width - 1:
        row = ["", *row]
    if len(row) != width or not all(map(is_number, row[1:])) or names_axis(row[0]):
        return
    if (under_titles or _is_spoilt_number(row[0])) and _may_be_point(row, above if under_titles else [], values[:, 1:]):
        cause = f"has {row[0]!r} for its wavelength" if row[0] else "has no wavelength"
        raise Error(
            f"{path}: the first row of numbers, with the value {row[1]}, {cause}. Fill that in, or remove the row. "
            "If it holds the titles of the columns, start it with `wavelength`."
        )


def refuse_lost_column(path: Path, titles: Sequence[str], cells: Sequence[str], spectra: np.ndarray) -> None:
    """With a spectrum a row, the `cells` before `spectra` (site, point) may be first points that lack their wavelength.

    `titles` are those of the columns before the spectra. An index, and the places of a map, have none at all.
    """
    if not (any(titles) and _is_spoilt_number(titles[-1]) and all(map(is_number, cells))):
        return
    numbers, first = _floats(cells), spectra[:, :FEWEST_POINTS]
    near = abs(numbers - first[:, 0]) <= _STRAY_STEPS * abs(np.diff(first)).max(axis=1)
    if near.all() and not is_consecutive(numbers):
        raise Error(
            f"{path}: the column before the spectra holds numbers like theirs, and its title is {titles[-1]!r}. "
            "Give it its wavelength, or a name, or remove it."
        )


def _floats(cells: Sequence[str]) -> np.ndarray:
    """Numbers, well enough to judge them by. One with its thousands marked is NaN."""
    plain = (cell.replace(",", ".").replace("−", "-") for cell in cells)
    return np.array([cell if cell.count(".") < 2 else np.nan for cell in plain], float)


def _is_spoilt_number(cell: str) -> bool:
    """Whether a cell is empty, holds a failed formula, or has no more letters than digits, as `4O0` has."""
    mistyped = sum(map(str.isalpha, cell)) <= sum(map(str.isdigit, cell)) and not cell.endswith((":", "="))
    return mistyped or is_blank(cell) or _FAILED_FORMULA.fullmatch(cell) is not None


def _may_be_point(row: Sequence[str], titles: Sequence[str], spectra: np.ndarray) -> bool:
    """Whether a row's numbers could be values of `spectra` (point, channel). `titles` are any that stand above it."""
    numbers = _floats(row[1:])
    excitations = is_round(numbers) and numbers.min() >= SHORTEST_NM
    if len(numbers) > 1:
        are_titles = is_round(numbers) or (len(numbers) > 2 and is_ordered(numbers))
        if excitations or (are_titles and (not titles or len(numbers) >= FEWEST_POINTS)):
            return False
    elif not is_round(numbers) and _is_spoilt_number(row[0]):
        return True
    elif list(row) == ["", "0"] and not titles:
        return False  # pandas' title for a column that has none
    if excitations and titles and is_unit(titles[0]):  # where Origin puts an excitation, so only a close value counts
        spectra = spectra[:FEWEST_POINTS]
    low, high = np.fmin.reduce(spectra), np.fmax.reduce(spectra)
    return bool(((2 * low - high <= numbers) & (numbers <= 2 * high - low)).all())
