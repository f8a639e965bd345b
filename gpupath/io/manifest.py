"""A manifest: a CSV with one specimen a row."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from gpupath.errors import Error
from gpupath.io.files import PathLike, read_text
from gpupath.io.tables import spellings, split_cells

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


def read_manifest(path: PathLike, facts: Collection[str] = ()) -> list[Row]:
    """The manifest's rows. Labels or subjects that differ only in letter case or spacing are one.

    `facts` are the further columns that the caller reads, so that a misspelt one is an error and is not passed over.
    """
    names, _, rows = split_cells(read_text(path), path, ["path"], ["label", "subject", "annotations", *facts])
    folder = Path(path).absolute().parent
    specimens = []
    for line, values in rows:
        specimens.append({name: value for name, value in zip(names, values, strict=True) if name and value})
        if "path" not in specimens[-1]:
            raise Error(f"{path}, line {line}: the path is empty.")
    if not specimens:
        raise Error(f"{path} lists no specimens.")
    labels, subjects = (spellings(cells.get(column) for cells in specimens) for column in ("label", "subject"))
    other_files = [column for column in PATH_COLUMNS if column in names]

    def locate(cell: str) -> Path:
        cell = cell.replace("\\", "/")
        return Path(cell) if _DRIVE.match(cell) else folder / cell

    def row(cells: dict[str, str]) -> Row:
        name, annotations = cells.pop("path"), cells.pop("annotations", None)
        label, subject = labels.get(cells.pop("label", "")), subjects.get(cells.pop("subject", ""))
        others = cells | {column: str(locate(cells[column])) for column in other_files if column in cells}
        return Row(locate(name), name, label, subject, locate(annotations) if annotations else None, others)

    return [row(cells) for cells in specimens]
