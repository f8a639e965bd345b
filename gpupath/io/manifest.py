"""A manifest: a CSV with one specimen a row."""

from dataclasses import dataclass, field
from pathlib import Path

from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.tables import read_table

PATH_COLUMNS = ("annotations", "nuclei", "blank", "positions", "standards")
"""Besides `path`, the columns that name a file, relative to the manifest."""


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


def read_manifest(path: PathLike) -> list[Row]:
    """The manifest's rows. Labels or subjects that differ only in letter case are one."""
    table = read_table(path, ["path"])
    folder = Path(path).absolute().parent
    spellings: dict[tuple[str, str], str] = {}
    rows = []
    for line, values in zip(table.index, table.to_numpy().tolist(), strict=True):
        cells = {name: value for name, value in zip(table.columns, values, strict=True) if value}
        if "path" not in cells:
            raise Error(f"{path}, line {line}: the path is empty.")
        name = cells["path"]
        for column in cells.keys() & {"path", *PATH_COLUMNS}:
            cells[column] = str(folder / cells[column].replace("\\", "/"))
        for column in cells.keys() & {"label", "subject"}:
            cells[column] = spellings.setdefault((column, cells[column].casefold()), cells[column])
        annotations = Path(cells.pop("annotations")) if "annotations" in cells else None
        rows.append(
            Row(
                Path(cells.pop("path")),
                name,
                cells.pop("label", None),
                cells.pop("subject", None),
                annotations,
                cells,
            )
        )
    if not rows:
        raise Error(f"{path} lists no specimens.")
    return rows
