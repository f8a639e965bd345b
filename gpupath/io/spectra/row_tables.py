"""A spectrum a row, under a row that holds the axis: how studies are published, and how maps are exported.

Such a table looks much like an excitation-emission matrix. What tells them apart is the columns beside the numbered
ones: a matrix has just one, and it holds wavelengths.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpupath.errors import Error
from gpupath.io.spectra import axes, edges, sites
from gpupath.io.spectra.blocks import SPACES, parse_rows, split_line
from gpupath.io.spectra.headers import (
    find_unit,
    is_excitation,
    is_unit,
    names_axis,
    names_channels,
    names_counter,
    separator_of_titles,
    trimmed,
)
from gpupath.io.spectra.traces import MAX_VALUES, Contents, Origins
from gpupath.io.tables.delimited import LINE, TITLE_LINES, column_name, csv_rows, lines_of
from gpupath.io.tables.numerals import Ambiguous, is_blank, is_number, unspaced, with_points

LAYOUT = "a spectrum a row"

_SETTING = re.compile(r"[^,;\t|:=]*+[:=][^,;|]{0,60}")
_TWO_NUMBERS = re.compile(r"\d[^,;\t|]{0,9}?[,;\t| ]++[^,;\t|]{0,16}?\d")
_NUMBERED = re.compile(r"([^\W\d]{0,30}[ .]?)??([-+]?\d[\d.,]*(?:[eE][-+]?\d+)?)[ _]?(nm|cm\D{1,3}[1¹]|1/cm|[uµ]m|eV)?")
"""A title such as `400`, `X400.5`, `wl_400` or `400 cm-1`, in three parts."""
_FROM_MATLAB = re.compile(r"^(x\d+)_(?=\d+$)")
"""It writes the title 400.5 as `x400_5`."""
_NAMES_SPECTRA = re.compile(
    r"(?:\w+_)?(?:id|label|class|subject|patient|time|timestamp|seconds|frame|position|depth)(?:_\w+)?"
    r"|t|[txyz]_(?:s|ms|min|[umn]m)|(?:sample|specimen|spectrum|site|scan)_?(?:id|no|number|name)|(?:subject|patient)\w+"
)
_MAY_NAME_SPECTRA = re.compile(r"sample|specimen|spectrum|site|scan|name|no|row")
"""Instruments put these in the corner of a matrix, too."""
_LETTER = re.compile(r"[^\W\d_eE]")
_JUMP = 3
"""A first step this many times the usual one is no step of an axis."""
_JOINT = "\x1f"
"""Stands between the cells of a row that had quotes."""


class _Header(NamedTuple):
    line: int
    """Counted from 1."""
    separator: str
    titles: list[str]
    start: int
    """The first of the numbered columns."""
    numbers: list[str]
    prefix: str
    suffix: str

    @property
    def stop(self) -> int:
        return self.start + len(self.numbers)

    @property
    def others(self) -> list[str]:
        """The titles that are not numbered."""
        return self.titles[: self.start] + self.titles[self.stop :]

    @property
    def axis(self) -> np.ndarray:
        return _floats(self.numbers, self.separator)


class _Row(NamedTuple):
    line: int
    cells: list[str]
    """Of the columns that are not numbered."""
    numbers: str
    """The others, not yet split."""
    width: int
    """How many cells it has, without the empty ones that pad it."""


def read_row_table(text: str, path: Path, told: bool) -> Contents | None:
    """The table, or None if the text has another layout. `told` is whether the caller knows that it has this one."""
    if not (header := _find_header(text, told)):
        return None
    rows, notes, fault = _body(text, path, header)
    header, rows, axis_title = _with_axis_row(header, rows)
    titles = header.others
    columns = {
        name: cells
        for name, cells in zip(sites.column_names(titles), zip(*(row.cells for row in rows), strict=True), strict=False)
        if any(cells)
    }
    above = [line.rstrip() for line in islice(lines_of(text), header.line - 1)]
    nearby = [axis_title, *titles, *split_line(above[-1] if above else "", header.separator)[: header.start + 1]]
    unit, stated = find_unit("\n".join(above), header.suffix, header.prefix.strip("_ ."), *filter(names_axis, nearby))
    if not rows or not (told or _holds_spectra(path, header, rows, notes, unit)):
        return None
    if fault:
        raise fault
    _check_titles(path, header, titles)
    axis, values = _values(path, header, rows)
    if header.start:
        edges.refuse_lost_column(path, titles[: header.start], [row.cells[header.start - 1] for row in rows], values)
    if unit is None and axis[0] < 10 and axes.is_consecutive(axis):
        unit, stated = "pixel", "the titles, which only count the columns"
    if channel := next((name for name, cells in columns.items() if all(map(_names_excitation, cells))), None):
        columns = {"channel" if name == channel else name: cells for name, cells in columns.items()}
    return sites.series(Origins(LAYOUT, f"line {header.line}", stated, ""), axis, values, unit, columns)


def _find_header(text: str, told: bool) -> _Header | None:
    """The first line with a run of numbered titles that has numbers under it, unless it plainly heads a matrix."""
    for index, line in enumerate(islice(LINE.finditer(text), TITLE_LINES)):
        if _SETTING.fullmatch(line[0]) or not _TWO_NUMBERS.search(line[0]):
            continue
        separator = separator_of_titles(line[0])
        titles = trimmed(split_line(line[0], separator))
        begun = len(titles) > 1 and is_number(titles[0]) and is_number(titles[-1])
        if begun and len(titles) < axes.FEWEST_POINTS and not told:
            return None
        below = (trimmed(split_line(each[0], separator)) for each in islice(LINE.finditer(text, line.end()), 4))
        first = next((cells for cells in below if sum(map(_is_value, cells[:9] + cells[-9:])) > 2), [])
        missing = max(len(first) - len(titles), 0)  # R leaves out the title of its row names
        if first and missing <= (3 if separator == SPACES else 1):
            titles = [""] * missing + titles
            if not told and _heads_matrix(titles, first) and find_unit(text[: line.start()])[0] in (None, "nm"):
                return None
            header = _numbered(index + 1, separator, titles)
            if header and any(map(_is_value, first[header.start : header.stop])):
                return header
        if begun:
            return None
    return None


def _heads_matrix(titles: list[str], first: list[str]) -> bool:
    """The common case, told without reading on: wavelengths across, and one more under a corner that allows it."""
    if len(titles) < 3 or is_number(titles[0]) or not all(map(is_excitation, (titles[1], titles[-1], first[0]))):
        return False
    corner = column_name(titles[0])
    return not (_NAMES_SPECTRA.fullmatch(corner) or _MAY_NAME_SPECTRA.fullmatch(corner)) and is_number(first[0])


def _numbered(line: int, separator: str, titles: list[str]) -> _Header | None:
    tidy = (_FROM_MATLAB.sub(r"\1.", unspaced(title[:60])) for title in titles)
    parts = list(map(_NUMBERED.fullmatch, tidy))
    runs = groupby(range(len(parts)), lambda place: (part := parts[place]) and (part[1] or "", part[3] or ""))
    affixes, run = max(((key, list(run)) for key, run in runs if key), key=lambda each: len(each[1]), default=("", []))
    numbers = [part[2] for place in run if (part := parts[place])]
    axis = _floats(numbers, separator)
    if len(axis) > 2 and axis[0] == 0 and axis[1] > _JUMP * abs(axis[2] - axis[1]):  # MATLAB's empty corner
        titles, run, numbers, axis = [*titles[: run[0]], "", *titles[run[1] :]], run[1:], numbers[1:], axis[1:]
    if len(axis) < 2 or not (axes.is_ordered(axis) or axes.is_even(axis)):
        return None
    return _Header(line, separator, ["" if is_blank(title) else title for title in titles], run[0], numbers, *affixes)


def _floats(cells: list[str], separator: str) -> np.ndarray:
    """Numbers, well enough to judge them by; or none if any cell is not one."""
    text = " ".join(cells)
    try:
        try:
            return np.array(with_points(text, separator).split(), float)
        except Ambiguous:
            return np.array(text.replace(",", ".").split(), float)
    except ValueError:
        return np.empty(0)


def _body(text: str, path: Path, header: _Header) -> tuple[list[_Row], list[str], Error | None]:
    """The rows under the header; the first cell of those that only hold units or a note; and why they ended early."""
    rows: list[_Row] = []
    notes: list[str] = []
    own = header.others
    try:
        for row in _split_rows(text, path, header):
            # Units stand above the first spectrum, and a note may stand anywhere.
            if re.search(r"\d", row.numbers) and (rows or re.search(r"(?:^|[,;\t])[ +-]*\.?\d", row.numbers)):
                if not (any(own) and row.cells == own):
                    rows.append(row)
            elif any(row.cells[1:]) and (rows or (not notes and all(map(is_blank, _cells(row.numbers))))):
                rows.append(row)  # nothing was measured
            elif any(row.cells) and all(cell and is_blank(cell) for cell in _cells(row.numbers)):
                rows.append(row)
            else:
                notes += row.cells[:1]
    except Error as error:
        return rows, notes, error
    has_total = len(rows) > 2 and sites.is_summary([cell for cell in rows[-1].cells if not is_number(cell)])
    return rows[: len(rows) - has_total], notes, None


def _split_rows(text: str, path: Path, header: _Header) -> Iterator[_Row]:
    """Only the few cells that are not numbered are split off, as there may be millions of the others."""
    mark, points, others = header.separator, len(header.numbers), len(header.others)
    lines: Iterator[tuple[int, str]] = enumerate(text.split("\n")[header.line :], header.line + 1)
    if '"' in text or mark not in ",;\t":
        quoted = csv_rows(text, path, mark, header.line)
        lines, mark = ((line, _JOINT.join(cells)) for line, cells in quoted), _JOINT
    for line, row in lines:
        width = row.count(mark) + 1
        *before, numbers = (row + mark * (header.stop - width)).split(mark, header.start)
        numbers, *after = numbers.rsplit(mark, max(width - header.start - points, 0))
        cells = trimmed([cell.strip() for cell in before + after])
        numbers = numbers.replace(_JOINT, ";" if header.separator == ";" else "\t")
        width = points + len(cells) if len(cells) > others else min(width, points + others)
        yield _Row(line, (cells + [""] * others)[:others], numbers, width)


def _with_axis_row(header: _Header, rows: list[_Row]) -> tuple[_Header, list[_Row], str]:
    """Titles such as MATLAB's `Var2` only count the columns, and the first row under them may be the axis."""
    if rows and rows[0].cells and axes.is_count(header.axis):
        words, numbers = [cell for cell in rows[0].cells if not is_blank(cell)], _cells(rows[0].numbers)
        axis = _floats(numbers, header.separator)
        if all(map(names_axis, words)) and len(axis) == len(header.numbers) and axes.is_even(axis):
            return header._replace(line=rows[0].line, numbers=numbers, prefix=""), rows[1:], " ".join(words)
    return header, rows, ""


def _holds_spectra(path: Path, header: _Header, rows: list[_Row], notes: list[str], unit: str | None) -> bool:
    """Whether each row is a spectrum, and not the points of several at one wavelength, nor a row of a matrix."""
    if sum(row.width >= header.stop for row in rows) * 2 <= len(rows) or any(map(is_unit, notes)):
        return False
    filled = [place for place in range(header.start) if any(row.cells[place] for row in rows)]
    titles = list(map(column_name, header.others))
    named = any(map(_NAMES_SPECTRA.fullmatch, titles))
    if len(header.numbers) < axes.FEWEST_POINTS and not (named or (filled and axes.are_wavelengths(header.axis))):
        return False
    if not filled:
        return named or any(_LETTER.search(cell) for cell in rows[-1].cells) or _is_bare_axis(header, rows)
    *earlier, title = (titles[place] for place in filled)
    down = _floats([cell for row in rows if is_number(cell := row.cells[filled[-1]])], header.separator)
    if 2 * len(down) <= len(rows) or (earlier and down.min() == down.max()):
        return True  # the column is of text, or is a setting such as the laser's wavelength
    if earlier and not (_says_axis(title) and all(map(names_counter, earlier))):
        return not any(map(names_axis, [*earlier, title]))
    if not _says_axis(title) and _ends_in_labels(header, rows, down):
        return True
    if (found := _names_rows(header, title, down, named, unit)) is None:
        raise axes.undecided(path, down, header.axis)
    return found


def _ends_in_labels(header: _Header, rows: list[_Row], down: np.ndarray) -> bool:
    """Whether columns follow the numbered ones, and are no further spectra over the emissions `down`."""
    after = [cell for cell in rows[-1].cells[header.start :] if not is_blank(cell)]
    return bool(after) and (down.max() < header.axis.max() or not all(map(_is_value, after)) or not axes.is_even(down))


def _is_bare_axis(header: _Header, rows: list[_Row]) -> bool:
    """In a table of nothing but numbers, whether the first row is an axis and the first column is not."""
    across, steps = header.axis, np.abs(np.diff(header.axis))
    if header.prefix.strip("X") or not axes.is_axis(across):
        return False
    down = _floats([header.numbers[0], *(_cells(row.numbers[:100])[0] for row in rows)], header.separator)
    return bool(steps[0] < _JUMP * np.median(steps)) and not axes.is_axis(down)


def _names_rows(header: _Header, title: str, down: np.ndarray, named: bool, unit: str | None) -> bool | None:
    """Whether the one column of numbers beside the numbered ones only names their rows. None if it cannot be told."""
    across = header.axis
    counts_spectra = axes.is_count(down) and axes.are_wavelengths(across)
    if _says_axis(title):  # above ids, it says what the first row is
        return names_axis(title) and counts_spectra and len(down) < len(across)
    if _MAY_NAME_SPECTRA.fullmatch(title) and (axes.is_consecutive(down) or not axes.is_even(down)):
        named = True
    if header.prefix.strip("X") and not named:  # such as S1 and S2, which are more often samples than points
        return counts_spectra
    return axes.lies_in_rows(down, across, named, unit)


def _says_axis(title: str) -> bool:
    return names_axis(title) or names_channels(title) or title == "pixel"


def _cells(numbers: str) -> list[str]:
    """A row's `numbers`, split."""
    return [cell.strip() for cell in numbers.split(_mark_in(numbers))]


def _mark_in(numbers: str) -> str:
    """What stands between a row's `numbers`. A comma is a decimal mark where anything else does."""
    return next((mark for mark in "\t;" if mark in numbers), ",")


def _check_titles(path: Path, header: _Header, others: list[str]) -> None:
    """No part of the spectra may be left among the other columns."""
    if twice := [title for title, count in Counter(filter(None, others)).items() if count > 1]:
        raise Error(f"{path} has two columns named {twice[0]!r}. Remove or rename one.")
    parts = [part for part in map(_NUMBERED.fullmatch, others) if part]
    counts = Counter(part[1] or "" for part in parts)
    if stray := [part[0] for part in parts if not part[1] or counts[part[1]] >= axes.FEWEST_POINTS]:
        raise Error(
            f"{path} has the numbered column {stray[0]!r} apart from those of its axis, {header.titles[header.start]} "
            f"to {header.titles[header.stop - 1]}. Keep them side by side, and give each channel a row of its own, "
            "under a column `channel`."
        )


def _values(path: Path, header: _Header, rows: list[_Row]) -> tuple[np.ndarray, np.ndarray]:
    """The axis and the spectra. They are parsed together, as either may show which mark is the decimal one."""
    points, width = len(header.numbers), len(header.titles)
    if len(rows) * points > MAX_VALUES:
        raise Error(f"{path} has {len(rows):,} spectra of {points:,} points. The limit is {MAX_VALUES:,} values.")
    if odd := next((row for row in rows if not header.stop <= row.width <= width), None):
        raise Error(f"{path}, line {odd.line} has {odd.width} cells, and the header has {width}.")
    mark = _mark_in(rows[0].numbers)
    # Each row keeps its line, for the sake of errors, and starts with a 0, so that an empty one is not passed over.
    lines = [""] * (rows[-1].line - header.line + 1)
    lines[0] = mark.join(["0", *header.numbers])
    for row in rows:
        lines[row.line - header.line] = f"0{mark}{row.numbers}"
    values = parse_rows("\n".join(lines), mark, path, header.line)
    return values[0, 1:], values[1:, 1:]


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_number(unspaced(cell))


def _names_excitation(cell: str) -> bool:
    return "ex" in cell.lower() and is_excitation(cell)
