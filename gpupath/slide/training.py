"""Training a model on outlined slides, and testing it on new ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpupath.device import choose
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.manifest import Row
from gpupath.keywords import takes
from gpupath.learn import folds
from gpupath.learn.selection import effect_size
from gpupath.options import split
from gpupath.pipeline import Measure, ModelLike
from gpupath.pipeline.analysis import open_model
from gpupath.pipeline.copies import Cohort, refuse_copies, refuse_trained_subjects
from gpupath.pipeline.rows import Grouping, study_rows
from gpupath.pipeline.study import evaluation_protocol, in_process, new_model
from gpupath.pipeline.training import as_decided
from gpupath.records import Model, Validation
from gpupath.slide.examples import gather, read_marks
from gpupath.slide.measure.features import FEATURES
from gpupath.slide.select.selector import fit, labels_of
from gpupath.slide.select.validation import measured, score, validate
from gpupath.slide.settings import CLASSES, NAME, Choices, Facts, PerSpecimen, Settings, Training


@takes(settings=Settings, facts=Facts, choices=Choices, training=Training)
def train(
    study: PathLike | Sequence[Row], device: str = "auto", measure: Measure | None = None, **options: Any
) -> Model:
    """Learn which objects are suitable cells from outlined slides, and validate on held-out subjects.

    Args:
        study: A manifest with `path`, `subject` and `annotations` (GeoJSON outlines with classes), or its rows.
        device: `auto`, `cpu` or `cuda`.
        measure: Analyses the slides, for instance on a cluster. By default they are analysed in this process.

    Example:
        >>> slide.train("study/manifest.csv", max_features=10).save("model.h5")
    """
    given_settings, facts, given_training = split(options, Settings, PerSpecimen, Training)
    settings, training = Settings.parse(given_settings), Training.parse(given_training)
    training.check(CLASSES)
    on = choose(device).device
    rows = study_rows(NAME, study, ["annotations"], training)
    marks, subjects = read_marks(rows), [str(row.subject) for row in rows]
    examples = gather(rows, marks, (measure or in_process(NAME, device))(rows, None, given_settings | facts))
    # One slide may be listed with several sets of outlines, so it is each object that counts once.
    cohort = Cohort.of(subjects, [None] * len(rows), examples.signatures)
    known = examples.table.assign(subject=cohort.groups[examples.table["slide"]])
    copies = known.assign(slide=cohort.firsts[known["slide"]]).duplicated(["slide", "y_px", "x_px", "suitable"])
    examples = replace(examples, table=known[~copies].reset_index(drop=True))

    table = examples.table[measured(examples.table)]
    suitable = table["suitable"].to_numpy()
    if len(table) < len(examples.table) / 2:
        raise Error(
            f"Only {len(table)} of {len(examples.table)} outlines match an object. They must be in the slide-map's "
            "pixels, and go round whole objects: cells that overlap are one."
        )
    with cohort.explaining():
        folds.require_subjects(labels_of(suitable), table["subject"].to_numpy(str))
    selector = fit(table, suitable, table["subject"], max_features=training.max_features, device=on)
    circumstances = [examples.circumstances[number] for number in examples.table["slide"]]
    validation = validate(examples.table, selector, training, circumstances)
    validation.protocol += cohort.note
    validation.tables["missed"] = examples.missed
    effects = effect_size(table.loc[suitable, FEATURES], table.loc[~suitable, FEATURES])
    return new_model(
        NAME,
        classes=CLASSES,
        feature_names=selector.features,
        parameters=selector.to_tree() | {"sharpness": np.array(examples.sharpness)},
        settings=settings,
        training=training,
        validation=validation,
        subjects=subjects,
        signatures=examples.signatures,
        study=study,
        facts=facts,
        simulated=examples.simulated,
        device=device,
        tables={"effect_sizes": pd.DataFrame({"feature": FEATURES, "effect_size": effects})},
    )


@takes(facts=Facts, choices=Choices, grouping=Grouping)
def evaluate(
    study: PathLike | Sequence[Row],
    model: ModelLike,
    device: str = "auto",
    measure: Measure | None = None,
    **options: Any,
) -> Validation:
    """Test a model on the outlined objects of new subjects. One that is not detected counts as wrong.

    Args:
        study: A manifest like that of `train`, with none of the model's subjects.
        model: From `train`, or its file.
        device: `auto`, `cpu` or `cuda`.
        measure: As for `train`.

    Example:
        >>> slide.evaluate("new/manifest.csv", "model.h5").balanced_accuracy
    """
    facts, grouping = split(options, PerSpecimen, Grouping)
    model = open_model(model, NAME)
    rows = study_rows(NAME, study, ["annotations"], Grouping.parse(grouping))
    subjects = [str(row.subject) for row in rows]
    refuse_trained_subjects(model, subjects)
    examples = gather(rows, read_marks(rows), (measure or in_process(NAME, device))(rows, model, facts))
    refuse_copies(model, [row.name for row in rows], examples.signatures)
    table = examples.table
    protocol = evaluation_protocol(model, "objects", table["subject"].tolist())
    validation = score(protocol, table, table["probability"].to_numpy(), np.asarray(table["unusual"] > 0))
    validation.tables["missed"] = examples.missed
    return replace(as_decided(model, validation), by_subject=None)
