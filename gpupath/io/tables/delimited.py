"""CSV as people and spreadsheets save it. A workbook comes here as the CSV of one sheet."""

import csv
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpupath.errors import Error
from gpupath.io.files import PathLike, read_text, require_memory
from gpupath.io.store.atomic import whole
from gpupath.io.tables.numerals import Ambiguous, is_number, number, with_points

_SEPARATORS = ",;\t|"
TITLE_LINES = 200
"""How far down a header is looked for."""
LINE = re.compile(r".*\n|.+")
_HEAD_CHARACTERS = 2**20
_FENCE = re.compile(r"(`{3,}|~{3,})\w*")
"""What stands around a table that was pasted from Markdown."""
_WORD = re.compile(r"[^\W\d]")
_CELL_BYTES = 24
_FORMULA = tuple("=+-@\t\r")


class Cells(NamedTuple):
    """A table as text."""

    names: list[str]
    """Of the columns. One with no name is an empty string."""
    separator: str
    rows: Iterator[tuple[int, list[str]]]
    """Each row that is not empty, with its line number."""


def read_table(path: PathLike, required: Collection[str], optional: Collection[str] = ()) -> pd.DataFrame:
    """The table under the first row that names the `required` columns, all as text, indexed by line number.

    Column names come back in lower case with underscores, and cells without surrounding spaces. Other columns are
    kept, but one that looks like a misspelling of a missing `optional` column is an error.
    """
    return as_table(split_cells(table_text(path, required), path, required, optional))


def table_text(path: PathLike, required: Collection[str]) -> str:
    """The text of a CSV or, of a workbook, that of the sheet which has the `required` columns."""
    return read_text(path, sheet=lambda text: has_header(text, required))


def has_header(text: str, required: Collection[str]) -> bool:
    """Whether a row near the top names the `required` columns."""
    head = text[:_HEAD_CHARACTERS].casefold()
    # Most tables that lack them are told without splitting rows, which may have thousands of cells.
    return all(name.partition("_")[0] in head for name in required) and _find_header(text, required) is not None


def missing_header(text: str, path: PathLike, required: Collection[str]) -> str:
    """The message for a table that lacks such a row, with any misspelling that it has."""
    seen = {name for _, _, names in _possible_headers(text) for name in names if _WORD.match(name)}
    hints = [
        f" Is {near[0]!r} meant to be {name!r}?"
        for name in required
        if name not in seen and (near := get_close_matches(name, seen, n=1, cutoff=0.7))
    ]
    return f"{path} has no header row with the columns: {', '.join(required)}.{''.join(hints)}"


def as_table(cells: Cells) -> pd.DataFrame:
    """The named columns of `cells`."""
    body = dict(cells.rows)
    table = pd.DataFrame(list(body.values()), index=list(body), columns=cells.names, dtype=str)
    table = table.drop(columns="", errors="ignore")
    table.attrs["separator"] = cells.separator
    return table


def split_cells(text: str, path: PathLike, required: Collection[str], optional: Collection[str] = ()) -> Cells:
    """What `read_table` reads, a row at a time."""
    if not (found := _find_header(text, required)):
        raise Error(missing_header(text, path, required))
    skipped, separator = found
    lines = csv_rows(text, path, separator, skipped)
    _, header = next(lines)
    names = [column_name(cell) for cell in header]
    # Columns that the caller does not read keep their signs where only those tell them apart, as in CD4+ and CD4-.
    alike = {name for name, count in Counter(names).items() if name and count > 1} - {*required, *optional}
    names = [plain(cell) if name in alike else name for name, cell in zip(names, header, strict=True)]
    _check_names(names, path, required, optional)
    require_memory(_CELL_BYTES * len(names) * text.count("\n"), f"Reading {path}")

    def rows() -> Iterator[tuple[int, list[str]]]:
        width = len(names)
        for line, row in lines:
            if any(row[width:]):
                raise Error(
                    f"{path}, line {line} has {len(row)} cells, and the header has {width}. "
                    f"Put quotes around a cell that holds {separator!r}."
                )
            if any(row) and row != header and (any(row[1:]) or not _FENCE.fullmatch(row[0])):
                yield line, row if len(row) == width else (row + [""] * width)[:width]

    return Cells(names, separator, rows())


def column_name(cell: str) -> str:
    """`Spacing (µm)` as `spacing_um`."""
    return re.sub(r"[\W_]+", "_", cell.casefold().replace("μ", "u")).strip("_")


def plain(name: str) -> str:
    """A name without what does not tell it from another: letter case, spacing and the way that accents are coded."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def spellings(names: Iterable[str | None]) -> dict[str, str]:
    """For each name, the commonest of the spellings that differ from it only in letter case or spacing."""
    commonest: dict[str, str] = {}
    chosen = {}
    for name, _ in Counter(filter(None, names)).most_common():
        tidy = " ".join(unicodedata.normalize("NFC", name).split())
        chosen[name] = commonest.setdefault(plain(name), tidy)
    return chosen


def numbers(table: pd.DataFrame, column: str, path: PathLike, blanks: bool = False) -> pd.Series:
    """A column of `read_table` as floats, with a decimal point or a decimal comma. With `blanks`, some may be NaN."""
    cells = [cell.replace("\n", " ") for cell in table[column].tolist()]
    separator = table.attrs.get("separator", ",")
    try:
        text = with_points("\n".join(cells), separator)
    except Ambiguous:
        # The other columns may show which mark is the decimal one.
        text = "\n".join([*cells, *filter(is_number, table.to_numpy().flat)])
        try:
            text = with_points(text, separator)
        except Ambiguous as error:
            row = min(text.count("\n", 0, error.position), len(cells) - 1)
            raise Error(f"{path}, line {table.index[row]}: {error}.") from None
    values = []
    for line, cell, pointed in zip(table.index, cells, text.split("\n"), strict=False):
        try:
            values.append(number(pointed))
            if not (blanks or math.isfinite(values[-1])):
                raise ValueError(cell)
        except ValueError:
            raise Error(f"{path}, line {line}: {column} is {cell[:40]!r}, which is not a number.") from None
    return pd.Series(values, table.index, float, column)


def flags(table: pd.DataFrame, column: str, path: PathLike) -> np.ndarray:
    """A column of `read_table` as booleans."""
    values = table[column].str.casefold().str.replace(r"[.,]0+$", "", regex=True)
    true, false = values.isin(["true", "yes", "y", "1"]), values.isin(["false", "no", "n", "0"])
    if not (true | false).all():
        line = (true | false).idxmin()
        raise Error(f"{path}, line {line}: {column} is {table[column][line]!r}, and must be 1 or 0 (or yes or no).")
    return true.to_numpy(copy=True)


def inert(cell: object) -> object:
    """A cell for a CSV. Text that a spreadsheet would run as a formula stays text, behind an apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA) else cell


def write_table(table: pd.DataFrame, path: PathLike, overwrite: bool = False) -> None:
    """Write a CSV whose cells are all `inert`."""
    safe = table.copy(deep=False)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].astype(object).map(inert)
    with whole(path, overwrite) as draft:
        safe.rename(columns=inert).to_csv(draft, index=False, encoding="utf-8")


def _find_header(text: str, required: Collection[str]) -> tuple[int, str] | None:
    """How many lines come before the header, and what separates its cells."""
    return next(((skipped, mark) for skipped, mark, names in _possible_headers(text) if names >= set(required)), None)


def _possible_headers(text: str) -> Iterator[tuple[int, str, set[str]]]:
    separators = _SEPARATORS
    for skipped, line in enumerate(islice(lines_of(text[:_HEAD_CHARACTERS]), TITLE_LINES)):
        if declared := re.fullmatch(r'"?sep=([^"\n])"?[,;\t]*\n', line, re.IGNORECASE):
            separators = declared[1]
            continue
        for separator in sorted(separators, key=re.sub(r'"[^"]*"', "", line).count, reverse=True):
            yield skipped, separator, set(map(column_name, line.split(separator)))


def _check_names(names: Sequence[str], path: PathLike, required: Collection[str], optional: Collection[str]) -> None:
    if missing := [name for name in required if name not in names]:
        raise Error(f"{path} has no column {missing[0]!r}: check the quotes in its header.")
    known, seen = {*required, *optional}, set()
    absent = known.difference(names)
    for name in filter(None, names):
        if name in seen:
            raise Error(f"{path} has two columns named {name!r}. Remove or rename one.")
        seen.add(name)
        if name not in known and (near := get_close_matches(name, absent, n=1, cutoff=0.8)):
            raise Error(f"{path} has a column {name!r}. Did you mean {near[0]!r}? If not, give it another name.")


def lines_of(text: str) -> Iterator[str]:
    """The lines with their ends, made one at a time. A StringIO would hold four bytes a character."""
    return (found[0] for found in LINE.finditer(text))


def csv_rows(text: str, path: PathLike, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row after the first `skipped` lines, with the line on which it starts."""
    escaped = any(f"'{start}" in text for start in _FORMULA)
    text = re.sub(rf'" +(?={re.escape(separator)}|$)', '"', text, flags=re.MULTILINE)
    reader = csv.reader(islice(lines_of(text), skipped, None), delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for row in reader:
            if escaped:
                row = [cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA) else cell for cell in row]
            yield line, [cell.strip() for cell in row]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise Error(f"{path}, line {line} is not valid CSV ({error}). Look for a quote that is not closed.") from error
