"""The sheets of a workbook as CSV text, so that everything that reads a CSV reads a workbook in the same way."""

import csv
import re
import zipfile
from collections.abc import Iterator
from io import StringIO
from pathlib import Path

from gpupath.errors import Error

ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LAST_CELL = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d+)"')


def is_workbook(path: Path) -> bool:
    """By its ending and its first bytes, as some instruments call their text exports .xls."""
    if path.suffix.lower() not in ENDINGS:
        return False
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def unpacked_bytes(path: Path) -> int:
    """The size that a workbook declares: that of its parts, or a byte for each cell up to the last one in use."""
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        cells = 0
        for name in archive.namelist():
            with archive.open(name) as part:
                if last := _LAST_CELL.search(part.read(4096)):
                    columns = sum((letter - ord("@")) * 26**power for power, letter in enumerate(last[1][::-1]))
                    cells += columns * int(last[2])
        return max(cells, sum(part.file_size for part in archive.infolist()))


def sheets(path: Path) -> Iterator[tuple[str, str]]:
    """The name and the text of each sheet that is not hidden or empty. A line of the text is that row of the sheet."""
    import python_calamine as calamine

    try:
        book = calamine.CalamineWorkbook.from_path(path)
    except calamine.PasswordError:
        raise Error(f"{path} is protected by a password. Save a copy without one.") from None
    with book:
        for entry in book.sheets_metadata:
            if entry.visible != calamine.SheetVisibleEnum.Visible or entry.typ != calamine.SheetTypeEnum.WorkSheet:
                continue
            sheet = book.get_sheet_by_name(entry.name, load_merged_cells=path.suffix.lower() != ".ods")
            if rows := sheet.to_python(skip_empty_area=False):
                # Cells that are merged down a column, as a subject's often are, hold their value on every row.
                for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
                    for row in rows[top + 1 : bottom + 1] if column < len(rows[0]) else ():
                        row[column] = rows[top][column]
                text = StringIO()
                csv.writer(text, lineterminator="\n").writerows(map(_as_shown, row) for row in rows)
                yield entry.name, text.getvalue()


def _as_shown(cell: object) -> object:
    """A workbook has no whole numbers, and the subject 7 is not `7.0`."""
    if isinstance(cell, str):
        return " ".join(cell.splitlines())
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
