"""From a manifest to measured specimens, and from a fit to a model: what `train` and `evaluate` share."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpupath import progress
from gpupath.device import choose
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.manifest import PATH_COLUMNS, Row, read_manifest
from gpupath.io.store.recording import is_recording, read_recording
from gpupath.io.store.sources import files_behind
from gpupath.io.tables.delimited import plain
from gpupath.learn.backend import fitted_by
from gpupath.options import Options
from gpupath.pipeline import Measure, get, provenance
from gpupath.records import INDETERMINATE, Model, Result, Validation
from gpupath.records.signature import Signature

_RECORDED = "recorded_subject"


class Grouping(Options):
    """Base of each pipeline's `Training`, and the one option of `evaluate`."""

    row_subjects: bool = False
    """Take each row that names no subject as a subject of its own."""


def listed_rows(pipeline: str, study: PathLike | Sequence[Row]) -> list[Row]:
    """The rows of a manifest, or those that were given."""
    if isinstance(study, str | os.PathLike):
        return read_manifest(study, get(pipeline).PerSpecimen.model_fields)
    rows = list(study) if isinstance(study, Iterable) else []
    if not rows or not all(isinstance(row, Row) for row in rows):
        raise Error(
            f"The study is a {type(study).__name__} that is not made of a manifest's rows. Give the path of a "
            "manifest.csv, or rows from gpupath.io.manifest.read_manifest."
        )
    return rows


def study_rows(pipeline: str, study: PathLike | Sequence[Row], needs: Collection[str], row_subjects: bool) -> list[Row]:
    """The rows of a study, checked before any is measured. Each has a subject, and the columns in `needs`."""
    rows = listed_rows(pipeline, study)
    for index, row in enumerate(rows):
        with naming(row):
            rows[index] = with_recorded_subject(row)
    if row_subjects:
        rows = [replace(row, subject=row.subject or str(row.path)) for row in rows]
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


def study_sources(pipeline: str, study: PathLike | Sequence[Row], facts: Mapping[str, Any]) -> Iterator[Path]:
    """The manifest, and every file that it or the general `facts` name."""
    steps, rows = get(pipeline), study
    if isinstance(rows, str | os.PathLike):
        yield Path(rows)
        rows = listed_rows(pipeline, rows) if Path(rows).exists() else ()
    for cells in (facts, *({**row.columns, "path": row.path, "annotations": row.annotations} for row in rows)):
        named = map(cells.get, ("path", *PATH_COLUMNS))
        yield from files_behind((each for each in named if isinstance(each, str | os.PathLike)), steps.companions)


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


def in_process(pipeline: str, device: str) -> Measure:
    """Measures specimens one after another, in this process."""

    def measure(rows: Sequence[Row], model: Model | None, options: Mapping[str, Any]) -> Iterator[Result]:
        for row in progress.track(rows, "Measuring specimens"):
            with naming(row):
                result = get(pipeline).analyze(row.path, model, device, **row_options(pipeline, row, options))
            yield result

    return measure


def name_cases(
    validation: Validation, specimens: Sequence[str], reasons: Sequence[Sequence[str]], kept: np.ndarray
) -> None:
    """Add to each call its specimen's name and faults, and count cases as the study does, of which some were `kept`."""
    calls = validation.predictions
    calls.insert(1, "specimen", [specimens[case] for case in calls["case"]])
    calls["reasons"] = ["; ".join(reasons[case]) for case in calls["case"]]
    calls["case"] = kept[calls["case"]]


def evaluation_protocol(model: Model, cases: str, subjects: Sequence[str]) -> str:
    """What `evaluate` tested, given what the cases are called and the subject of each."""
    caution = ", with a model of simulated data" if model.simulated else ""
    return f"{len(subjects)} {cases} of {len(set(subjects))} new subjects{caution}"


def new_model(
    pipeline: str,
    *,
    classes: Sequence[str],
    feature_names: Sequence[str],
    parameters: Mapping[str, Any],
    settings: Options,
    training: Options,
    validation: Validation | None,
    subjects: Collection[str],
    signatures: Collection[Signature],
    simulated: bool,
    device: str,
    tables: Mapping[str, pd.DataFrame] | None = None,
    study: object = None,
    facts: Mapping[str, Any] | None = None,
) -> Model:
    """A model with its provenance. It will never be saved over a file of its `study`, or one named in `facts`."""
    choice = choose(device)
    return Model(
        pipeline=pipeline,
        classes=[str(name) for name in classes],
        feature_names=list(feature_names),
        parameters=dict(parameters),
        settings=settings.model_dump(mode="json"),
        validation=validation,
        subjects=sorted({str(subject) for subject in subjects}),
        simulated=simulated,
        tables=dict(tables or {}),
        sources=partial(
            study_sources, pipeline, study if isinstance(study, str | os.PathLike | Sequence) else (), facts or {}
        ),
        provenance={
            "training": training.model_dump(mode="json"),
            "checksums": sorted({each.checksum for each in signatures if each.checksum}),
            "sketches": np.array(sorted({tuple(each.sketch) for each in signatures if each.sketch})),
            "fitted_by": fitted_by(choice.device),
            **provenance.environment(choice),
        },
    )
