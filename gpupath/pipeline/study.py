"""From a manifest to measured specimens, and from a fit to a model: what `train` and `evaluate` share."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd

from gpupath import progress
from gpupath.device import choose
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.manifest import Row, read_manifest
from gpupath.learn.backend import fitted_by
from gpupath.options import Options
from gpupath.pipeline import Measure, get, provenance
from gpupath.records import INDETERMINATE, Model, Result, Validation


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


def refuse_repeats(names: Sequence[str], subjects: Sequence[str], checksums: Sequence[str | None]) -> None:
    """One specimen under two subjects would sit on both sides of a fold."""
    first: dict[str, int] = {}
    for index, checksum in enumerate(checksums):
        twin = first.setdefault(checksum, index) if checksum else index
        if subjects[twin] != subjects[index]:
            raise Error(f"{names[twin]} and {names[index]} hold the same data, but belong to different subjects.")


def refuse_seen(model: Model, subjects: Collection[str], checksums: Collection[str | None] = ()) -> None:
    """A model is never evaluated on a subject, or on a renamed specimen, that it was trained on."""
    trained = {subject.casefold() for subject in model.subjects}
    if seen := sorted({subject for subject in subjects if subject.casefold() in trained}):
        listed = ", ".join(seen[:5]) + ", ..." * (len(seen) > 5)
        raise Error(f"The model was trained on {len(seen)} of these subjects ({listed}). Evaluate it on new ones.")
    if repeats := set(checksums) & set(model.provenance["checksums"]):
        raise Error(f"The model was trained on {len(repeats)} of these specimens, under other subjects' names.")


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
    checksums: Collection[str | None],
    simulated: bool,
    device: str,
    tables: Mapping[str, pd.DataFrame] | None = None,
) -> Model:
    """A model with its provenance."""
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
        provenance={
            "training": training.model_dump(mode="json"),
            "checksums": sorted(set(filter(None, checksums))),
            "fitted_by": fitted_by(choice.device),
            **provenance.environment(choice),
        },
    )
