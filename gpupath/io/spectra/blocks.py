"""The block of numbers in an instrument's text export, whatever stands above and below it."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpupath.errors import Error
from gpupath.io.spectra.axes import FEWEST_POINTS
from gpupath.io.spectra.traces import MAX_VALUES
from gpupath.io.tables.numerals import Ambiguous, is_blank, is_number, number, with_points

# A row of numbers starts with one, and has a second cell. Empty rows do not end a block.
_ROW = r'[ \t,;"]*+[-+]?\.?\d[\d.]*+(?:[eE][-+]?\d++)?"?[ \t,;]'
_START = re.compile(rf"\n{_ROW}")
_END = re.compile(rf'\n(?![0-9])(?!{_ROW}|[ \t,;"]*+\n)')
SPACES = " "
"""The separator of a table whose cells are set apart by any number of spaces."""


class Block(NamedTuple):
    values: np.ndarray
    """(row, column), NaN where a cell is empty."""
    above: str
    """The text before the block."""
    separator: str

    def titles(self, count: int) -> list[list[str]]:
        """The cells of the last `count` lines above the block that hold any, the nearest first."""
        found: list[list[str]] = []
        for line in reversed(self.above[-(2**20) :].rsplit("\n", count + 20)[1:]):
            if len(found) < count and line.strip(' \t,;"'):
                found.append(split_line(line, self.separator))
        return found + [[]] * (count - len(found))


def read_block(text: str, path: Path) -> Block:
    """The longest run of rows of numbers. A second run like it is an error, as part of the data would be lost."""
    text = f"\n{text}\n"
    runs, end = [], 0
    while start := _START.search(text, end):
        stop = _END.search(text, start.end())
        end = stop.start() if stop else len(text)
        last = text.rfind("\n", 0, end)
        # Only its first digit kept the last line in the run, and it may be a date.
        runs.append((start.start() + 1, end if _START.match(text, last) else last))
    if not runs:
        raise Error(
            f"{path} holds no table of numbers. It needs a column of wavelengths and a column for each spectrum, or "
            "a row of wavelengths and a row for each."
        )
    first, end = max(runs, key=lambda run: run[1] - run[0])
    body = text[first:end].rstrip("\n")
    separator = _separator(text, first + len(body.rstrip(' \t,;"\n')))
    top, _, rest = body.partition("\n")
    if (below := _START.search(body)) and _indent(top, separator) > _indent(body[below.start() + 1 :], separator):
        first, body = first + len(top) + 1, rest  # a row of titles with an empty corner
    values = parse_rows(body, separator, path, text.count("\n", 0, first))

    # The line under the block is looked at too: it may be a row whose first cell is mistyped or empty.
    for place in [end + 1, *(start for start, _ in runs if start != first)]:
        row = text[place : text.find("\n", place)]
        cells = [cell for cell in split_line(row, separator) if cell]
        if place == end + 1 and len(cells) == 1 and _indent(row, separator) == _indent(body, separator) + 1:
            cells.insert(0, "")
        labelled = place == end + 1 and not (cells and (is_blank(cells[0]) or cells[0][0].isdigit()))
        if len(cells) == values.shape[1] > 1 + labelled and all(map(is_number, cells[1:])):
            line = text.count("\n", 0, end + 1 if place > first else text.rfind("\n", 0, first - 1) + 1)
            raise Error(f"{path}, line {line} interrupts the table of numbers. Keep one table in a file.")
    for run in runs:
        if run[1] != end and text.count("\n", *run) >= max(FEWEST_POINTS, len(values) // 2):
            line = text.count("\n", 0, run[0])
            raise Error(f"{path} has a second table of numbers, at line {line}. Keep one table in a file.")
    return Block(values, text[: first - 1], separator)


def parse_rows(body: str, separator: str, path: Path, first_line: int) -> np.ndarray:
    """Rows of numbers as (row, column), without the empty columns at the right."""
    inner = separator
    if separator != "," or '"' in body:
        if '"' in body or separator == ", ":
            body, inner = "\n".join("\t".join(split_line(line, separator)) for line in body.split("\n")), "\t"
        try:
            body = with_points(body, separator)
        except Ambiguous as error:
            line = first_line + body.count("\n", 0, error.position)
            raise Error(f"{path}, line {line}: {error}.") from None
    lines = body.split("\n")
    try:
        if inner == SPACES:
            return np.loadtxt(lines, comments=None, ndmin=2)
        return np.loadtxt(_filled(lines, inner), delimiter=inner, comments=None, ndmin=2)
    except ValueError:
        return _parse_cells(lines, inner, path, first_line)


def _filled(lines: list[str], separator: str) -> list[str]:
    """Mend, for NumPy's fast reader, the gaps that the first row shows: a margin, and unmeasured columns."""
    if lines[0].endswith(separator):
        lines = [line.rstrip(separator) for line in lines]
    if 2 * separator in lines[0]:
        lines = [line.replace(2 * separator, f"{separator}nan{separator}") for line in lines]
    return lines


def _parse_cells(lines: Sequence[str], separator: str, path: Path, first_line: int) -> np.ndarray:
    """The slow way, for a table with gaps or a fault."""
    rows = {first_line + index: line.split(separator.strip(" ") or None) for index, line in enumerate(lines)}
    filled = {line: max((i + 1 for i, cell in enumerate(row) if cell.strip()), default=0) for line, row in rows.items()}
    rows = {line: row for line, row in rows.items() if filled[line]}
    width = max(filled.values())
    if width * len(rows) > MAX_VALUES:
        raise Error(f"{path} has {len(rows):,} rows of up to {width:,} cells. The limit is {MAX_VALUES:,} values.")
    values = np.empty((len(rows), width))
    for index, (line, row) in enumerate(rows.items()):
        if index == 0 and len(row) == width - 1:
            row = ["", *row]  # a row of titles with no corner cell
        if len(row) < width:
            widest = max(filled, key=filled.__getitem__)
            raise Error(f"{path}, line {line} has {len(row)} cells, and line {widest} has {width}.")
        for column, cell in enumerate(row[:width]):
            try:
                values[index, column] = number(cell)
            except ValueError:
                raise Error(f"{path}, line {line}: {cell.strip()[:40]!r} is not a number.") from None
    return values


def _indent(row: str, separator: str) -> int:
    """How many empty cells a row starts with."""
    start = row[:1000]
    return 0 if separator == SPACES else start.removesuffix(start.lstrip(' \t,;"')).count(separator[0])


def _separator(text: str, place: int) -> str:
    """That of the row of numbers around `place`."""
    row = text[text.rfind("\n", 0, place) + 1 : text.find("\n", place)]
    row = re.sub(r'"[^"]*"', "0", row).strip(" ")
    if ";" in row or "\t" in row:
        return ";" if ";" in row else "\t"
    if ", " in row and re.search(r"\d,\d", row) and "." not in row:
        return ", "
    return SPACES if re.search(r"\d +[-+.\dnN]", row) else ","


def split_line(line: str, separator: str) -> list[str]:
    """The cells of one line."""
    if '"' not in line or len(line) > csv.field_size_limit():
        return [cell.strip() for cell in line.split(None if separator == SPACES else separator)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator[0], skipinitialspace=True))]
