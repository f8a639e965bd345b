"""A manifest: a CSV with one specimen a row."""

import re
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gpupath.errors import Error
from gpupath.io.files import PathLike, read_text
from gpupath.io.tables.delimited import Cells, column_name, spellings, split_cells

PATH_COLUMNS = ("annotations", "nuclei", "blank", "positions", "standards")
"""Besides `path`, the columns that name a file, relative to the manifest."""

_DRIVE = re.compile(r"[A-Za-z]:/")


@dataclass(frozen=True, slots=True)
class Row:
    """One specimen."""

    path: Path
    name: str
    """The path as the manifest gives it."""
    label: str | None = None
    subject: str | None = None
    annotations: Path | None = None
    columns: dict[str, str] = field(default_factory=dict)
    """The other cells that are not empty. A pipeline takes its acquisition facts from these."""


def read_manifest(path: PathLike, facts: Collection[str] = (), columns: Mapping[str, str] | None = None) -> list[Row]:
    """The manifest's rows. Labels or subjects that differ only in letter case or spacing are one.

    `facts` are the further columns that the caller reads, so that a misspelt one is an error and is not passed over.
    `columns` gives the table's own names for `label` and `subject`.
    """
    return list(iter_manifest(path, facts, columns))


def iter_manifest(
    path: PathLike, facts: Collection[str] = (), columns: Mapping[str, str] | None = None
) -> Iterator[Row]:
    """The rows of `read_manifest`, made one at a time. The whole file is checked before this returns."""
    text = read_text(path)
    renamed = {column_name(own): usual for usual, own in (columns or {}).items() if own != usual}

    def split() -> Cells:
        cells = split_cells(text, path, ["path", *renamed], ["label", "subject", "annotations", *facts])
        displaced = {usual: f"other_{usual}" for usual in renamed.values()}
        return cells._replace(names=[(displaced | renamed).get(name, name) for name in cells.names])

    labels, subjects = _survey(path, split())
    names, _, rows = split()
    folder = Path(path).absolute().parent
    other_files = [column for column in PATH_COLUMNS if column in names]

    def locate(cell: str) -> Path:
        cell = cell.replace("\\", "/")
        return Path(cell) if _DRIVE.match(cell) else folder / cell

    def row(values: list[str]) -> Row:
        cells = {name: value for name, value in zip(names, values, strict=True) if name and value}
        name, annotations = cells.pop("path"), cells.pop("annotations", None)
        label, subject = labels.get(cells.pop("label", "")), subjects.get(cells.pop("subject", ""))
        others = cells | {column: str(locate(cells[column])) for column in other_files if column in cells}
        return Row(locate(name), name, label, subject, locate(annotations) if annotations else None, others)

    return (row(values) for _, values in rows)


def _survey(path: PathLike, cells: Cells) -> tuple[dict[str, str], dict[str, str]]:
    """Check every row, and give the spellings of the labels and of the subjects."""
    seen: dict[str, list[str]] = {"label": [], "subject": []}
    columns = [(cells.names.index(name), values) for name, values in seen.items() if name in cells.names]
    place, line = cells.names.index("path"), 0
    for line, row in cells.rows:
        if not row[place]:
            raise Error(f"{path}, line {line}: the path is empty.")
        for index, values in columns:
            values.append(sys.intern(row[index]))
    if not line:
        raise Error(f"{path} lists no specimens.")
    return spellings(seen["label"]), spellings(seen["subject"])
