"""From a manifest to measured specimens, and from a fit to a model: what `train` and `evaluate` share."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpupath import progress
from gpupath.device import choose
from gpupath.io.manifest import Row
from gpupath.learn.backend import fitted_by
from gpupath.options import Options
from gpupath.pipeline import Measure, get, provenance
from gpupath.pipeline.rows import StudySources, naming, row_options
from gpupath.records import Model, Result, Validation, Verdict
from gpupath.records.signature import Signature


def in_process(pipeline: str, device: str) -> Measure:
    """Measures specimens one after another, in this process."""

    def measure(rows: Sequence[Row], model: Model | None, options: Mapping[str, Any]) -> Iterator[Result]:
        for row in progress.track(rows, "Measuring specimens"):
            with naming(row):
                result = get(pipeline).analyze(row.path, model, device, **row_options(pipeline, row, options))
            yield result

    return measure


def labels_and_subjects(rows: Sequence[Row]) -> tuple[np.ndarray, np.ndarray]:
    """Two arrays of text, with an entry for each row."""
    return np.array([row.label for row in rows], str), np.array([row.subject for row in rows], str)


def calls(verdicts: Sequence[Verdict], classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities (case, class), NaN where there was no call, and which cases are indeterminate."""
    shares = [[verdict.probabilities.get(name, np.nan) for name in classes] for verdict in verdicts]
    return np.array(shares), np.array([bool(verdict.reasons) for verdict in verdicts])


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
    count = len(set(subjects))
    whose = f"{count} new subjects" if count > 1 else "one new subject, for whom alone the intervals hold"
    return f"{len(subjects)} {cases} of {whose}{caution}"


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
        sources=StudySources(pipeline, study if isinstance(study, str | os.PathLike | Sequence) else (), facts or {}),
        provenance={
            "training": training.model_dump(mode="json"),
            "checksums": sorted({each.checksum for each in signatures if each.checksum}),
            "sketches": np.array(sorted({tuple(each.sketch) for each in signatures if each.sketch})),
            "fitted_by": fitted_by(choice.device),
            **provenance.environment(choice),
        },
    )
