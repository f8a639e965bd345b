"""A manifest: a table with one specimen a row, which names its file or, for a spectrum, may hold it."""

import csv
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path

from gpupath.errors import Error, suggestion
from gpupath.io import workbooks
from gpupath.io.files import PathLike
from gpupath.io.spectra.axes import FEWEST_POINTS
from gpupath.io.spectra.reading import read_sites
from gpupath.io.tables.delimited import (
    Cells,
    column_name,
    has_header,
    missing_header,
    spellings,
    split_cells,
    table_text,
)

PATH_COLUMNS = ("annotations", "nuclei", "blank", "reference", "positions", "standards")
"""Besides `path`, the columns that name a file, relative to the manifest."""

SPECTRUM_NUMBER = "spectrum_number"
"""The column, and the acquisition fact, that says which spectrum of its file a row is."""

TABLE_ENDINGS = (".csv", ".tsv", ".txt", *workbooks.ENDINGS)
SERIES_ENDINGS = (".mat", ".wdf")
"""Of the files that are no tables, and may hold a study or a map of spectra all the same."""

_TITLES_NEEDED = "If each row is a spectrum, put the axis above its points, and the title `id` above its name."
"""In place of the advice to give `--rows`, which is a fact of one specimen and cannot make a study."""
_DRIVE = re.compile(r"[A-Za-z]:/")


@dataclass(frozen=True, slots=True)
class Row:
    """One specimen."""

    path: Path
    name: str
    """The path as the manifest gives it; for one of several spectra in a file, with its number: `study.csv #3`."""
    label: str | None = None
    subject: str | None = None
    annotations: Path | None = None
    columns: dict[str, str] = field(default_factory=dict)
    """The other cells that are not empty. A pipeline takes its acquisition facts from these."""

    @property
    def place(self) -> str:
        """Where its data is. Rows that differ in this are different specimens."""
        return _with_number(str(self.path), self.columns)


def read_manifest(path: PathLike, facts: Collection[str] = (), columns: Mapping[str, str] | None = None) -> list[Row]:
    """The rows of a manifest, or of a table with a spectrum a row.

    Labels or subjects that differ only in letter case or spacing are one.

    Args:
        path: a CSV or a workbook.
        facts: the further columns that the caller reads, so that a misspelt one is an error and is not passed over.
        columns: the table's own names for `label` and `subject`.
    """
    return list(iter_manifest(path, facts, columns))


def iter_manifest(
    path: PathLike, facts: Collection[str] = (), columns: Mapping[str, str] | None = None
) -> Iterator[Row]:
    """The rows of `read_manifest`, made one at a time. The whole file is checked before this returns."""
    renamed = {column_name(own): usual for usual, own in (columns or {}).items() if own != usual}
    takes_spectra = SPECTRUM_NUMBER in facts or not facts
    text = "" if takes_spectra and Path(path).suffix.lower() in SERIES_ENDINGS else table_text(path, ["path"])
    optional = ["label", "subject"]
    if takes_spectra and not _names_files(text, path):
        # Such a table was not written for gpupath, so its `Row` is no misspelling of `rows`.
        text = _listing_of_sites(Path(path), renamed, text)
    else:
        optional += ["annotations", *(name for name in facts if name != SPECTRUM_NUMBER)]

    def split() -> Cells:
        cells = split_cells(text, path, ["path", *renamed], optional)
        displaced = {usual: f"other_{usual}" for usual in renamed.values()}
        return cells._replace(names=[(displaced | renamed).get(name, name) for name in cells.names])

    labels, subjects = _survey(path, split())
    names, _, rows = split()
    folder = Path(path).absolute().parent
    other_files = [column for column in PATH_COLUMNS if column in names and (column in facts or not facts)]

    def row(values: list[str]) -> Row:
        cells = {name: value for name, value in zip(names, values, strict=True) if name and value}
        name, annotations = cells.pop("path"), cells.pop("annotations", None)
        label, subject = labels.get(cells.pop("label", "")), subjects.get(cells.pop("subject", ""))
        others = cells | {column: str(locate(folder, cells[column])) for column in other_files if column in cells}
        marks = locate(folder, annotations) if annotations else None
        return Row(locate(folder, name), _with_number(name, cells), label, subject, marks, others)

    return (row(values) for _, values in rows)


def locate(folder: Path, cell: str) -> Path:
    """The file that a cell names, in a table that lies in `folder`."""
    cell = cell.replace("\\", "/")
    return Path(cell) if _DRIVE.match(cell) else folder / cell


def as_cell(fact: object) -> str:
    """A fact of acquisition as the cell of a manifest that gives it back."""
    if isinstance(fact, Mapping):
        return "; ".join(f"{name}={value}" for name, value in fact.items())
    return ", ".join(map(str, fact)) if isinstance(fact, list | tuple) else str(fact)


def _with_number(name: str, cells: Mapping[str, str]) -> str:
    return f"{name} #{cells[SPECTRUM_NUMBER]}" if SPECTRUM_NUMBER in cells else name


def _names_files(text: str, path: PathLike) -> bool:
    """Whether it is a manifest. A table of spectra may have a `path` too, to the files that it was made from."""
    if not has_header(text, ["path"]):
        return False
    if not re.search(rf"(?im)^(?=.*path).*?(?:[,;\t|]\"?[\d.]+\"?){{{FEWEST_POINTS}}}", text[: 2**16]):
        return True
    names, _, rows = split_cells(text[: 2**20], path, ["path"])
    first = next(rows, None)
    return not first or locate(Path(path).parent, first[1][names.index("path")]).exists()


def _listing_of_sites(path: Path, renamed: Collection[str], text: str) -> str:
    """A manifest of the spectra in a file. `text` is the file's own, if it is a table."""
    try:
        if not (sites := read_sites(path)):
            raise Error(f"{path} holds the spectra of one site, and a study needs a row for each.")
    except Error as error:
        if text and not has_header(text, ["path"]):
            cause = re.sub(r"Say what the rows are.*|Add one;.*", _TITLES_NEEDED, str(error))
            raise Error(f"{missing_header(text, path, ['path'])} Nor is it a study in one table: {cause}") from error
        raise
    titles = list(sites[0].columns)
    if missing := sorted(set(renamed).difference(map(column_name, titles))):
        raise Error(f"{path} has no column {missing[0]!r}. {suggestion(missing[0], map(column_name, titles))}")
    own = [f"other {title}" if column_name(title) in ("path", SPECTRUM_NUMBER) else title for title in titles]
    listing = StringIO()
    writer = csv.writer(listing, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerow(["path", SPECTRUM_NUMBER, *own])
    writer.writerows([path.name, number, *site.columns.values()] for number, site in enumerate(sites, 1))
    return listing.getvalue()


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
