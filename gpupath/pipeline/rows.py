"""A study as rows: listed, checked, and each with its subject and its own facts."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.manifest import PATH_COLUMNS, Row, read_manifest
from gpupath.io.store.recording import is_recording, read_recording
from gpupath.io.store.sources import files_behind
from gpupath.io.tables.delimited import plain
from gpupath.options import Options
from gpupath.pipeline import get
from gpupath.records import INDETERMINATE

_RECORDED = "recorded_subject"


class Grouping(Options):
    """Where a study's table has its labels and its subjects."""

    row_subjects: bool = False
    """Take each row that names no subject as a subject of its own."""
    label_column: str = "label"
    """The column that holds each specimen's class."""
    subject_column: str = "subject"
    """The column that says whose each specimen is."""

    @property
    def columns(self) -> dict[str, str]:
        """The table's own name for each of the two."""
        return {"label": self.label_column, "subject": self.subject_column}


def listed_rows(pipeline: str, study: PathLike | Sequence[Row], grouping: Grouping | None = None) -> list[Row]:
    """The rows of a manifest, or those that were given."""
    if isinstance(study, str | os.PathLike):
        return read_manifest(study, get(pipeline).PerSpecimen.model_fields, (grouping or Grouping()).columns)
    rows = list(study) if isinstance(study, Iterable) else []
    if not rows or not all(isinstance(row, Row) for row in rows):
        raise Error(
            f"The study is a {type(study).__name__} that is not made of a manifest's rows. Give the path of a "
            "manifest.csv, or rows from gpupath.io.manifest.read_manifest."
        )
    return rows


def study_rows(pipeline: str, study: PathLike | Sequence[Row], needs: Collection[str], grouping: Grouping) -> list[Row]:
    """The rows of a study, checked before any is measured. Each has a subject, and the columns in `needs`."""
    rows = listed_rows(pipeline, study, grouping)
    for index, row in enumerate(rows):
        with naming(row):
            rows[index] = with_recorded_subject(row)
    if grouping.row_subjects:
        rows = [replace(row, subject=row.subject or row.place) for row in rows]
    for row in rows:
        if row.subject is None:
            raise Error(
                f"{row.name} has no subject. Validation keeps each subject's specimens together, so fill in a "
                "`subject` column; or, if every row is a different subject, give --row-subjects (row_subjects=True)."
            )
        for column in needs:
            if getattr(row, column) is None:
                raise Error(f"{row.name} has nothing in the manifest's column `{column}`.")
        if row.label and row.label.casefold() == INDETERMINATE:
            raise Error(f"{row.name} is labelled {row.label!r}, which is a verdict and cannot be a class.")
        for path in filter(None, (row.path, row.annotations)):
            if not path.exists():
                raise Error(f"The manifest names {path}, which does not exist.")
    return rows


def with_recorded_subject(row: Row) -> Row:
    """A recording knows its subject: the row takes that one, and may name another only if it shows that it knows."""
    if not is_recording(row.path) or not row.path.is_file():
        return row
    recorded = read_recording(row.path).header.subject
    if recorded and row.subject and plain(recorded) != plain(row.columns.get(_RECORDED, row.subject)):
        raise Error(
            f"It was recorded from the subject {recorded!r}, and the manifest gives the subject {row.subject!r}. If "
            f"the manifest is right, put the recording's own name in a column `{_RECORDED}`."
        )
    return replace(row, subject=row.subject or recorded)


@dataclass
class StudySources:
    """Gives the manifest, and every file that it or the general `facts` name. They are found once, when needed."""

    pipeline: str
    study: PathLike | Sequence[Row]
    facts: Mapping[str, Any]

    def __call__(self) -> Iterator[Path]:
        yield from self._paths

    @cached_property
    def _paths(self) -> list[Path]:
        rows, paths = self.study, []
        if isinstance(rows, str | os.PathLike):
            paths.append(Path(rows))
            rows = listed_rows(self.pipeline, rows) if Path(rows).exists() else ()
        cells = [self.facts, *({**row.columns, "path": row.path, "annotations": row.annotations} for row in rows)]
        named = (each.get(column) for each in cells for column in ("path", *PATH_COLUMNS))
        distinct = dict.fromkeys(each for each in named if isinstance(each, str | os.PathLike))
        return [*paths, *files_behind(distinct, get(self.pipeline).companions)]


def row_options(pipeline: str, row: Row, options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, with the acquisition facts of this row's own cells in place of the general ones."""
    facts = get(pipeline).PerSpecimen.model_fields
    return {**options, **{name: value for name, value in row.columns.items() if name in facts}}


@contextmanager
def naming(row: Row) -> Iterator[None]:
    """Begin any error in this block with the row's name."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{row.name}: {error}") from error
