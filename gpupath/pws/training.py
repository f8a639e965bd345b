"""Training a model on a manifest, and testing one on new subjects."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpupath.device import CPU, Device, choose
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.manifest import Row
from gpupath.keywords import takes
from gpupath.learn import folds
from gpupath.learn.classifier import Classifier, TunedSvm
from gpupath.learn.folds import Fold
from gpupath.learn.selection import effect_size
from gpupath.learn.svm import Candidate
from gpupath.learn.validation import class_indices, score
from gpupath.options import split
from gpupath.pipeline import Measure, ModelLike
from gpupath.pipeline.analysis import open_model
from gpupath.pipeline.copies import Cohort, refuse_copies, refuse_trained_subjects
from gpupath.pipeline.rows import Grouping, study_rows
from gpupath.pipeline.study import calls, evaluation_protocol, in_process, labels_and_subjects, name_cases, new_model
from gpupath.pipeline.training import as_decided, circumstances
from gpupath.pws.analysis import FEATURES, differences, judge
from gpupath.pws.settings import NAME, Facts, Settings, Training
from gpupath.records import Model, Result, Validation

_LINEAR = TunedSvm([Candidate("linear", cost=1.0)])
"""Two features that rise together need no more, and a few dozen subjects could not choose a kernel."""


@takes(settings=Settings, facts=Facts, training=Training)
def train(
    study: PathLike | Sequence[Row], device: str = "auto", measure: Measure | None = None, **options: Any
) -> Model:
    """Fit a classifier to each slide's mean sigma and Ld, and validate it on subjects that are left out.

    Args:
        study: a manifest with a slide a row (`path`, `label`, `subject`), or its rows.
        device: `auto`, `cpu` or `cuda`.
        measure: gives the rows' results; by default they are measured here, one after another.
        options: those of `Settings`, `Facts` and `Training`.

    Returns:
        A model. Its table `effect_sizes` compares the classes on suitable cells, and on unsuitable ones.

    Example:
        >>> model = pws.train("study/manifest.csv", positive="cancer")
    """
    given_settings, facts, given_training = split(options, Settings, Facts, Training)
    training = Training.parse(given_training)
    settings, rows = training.settled(Settings.parse(given_settings)), study_rows(NAME, study, ["label"], training)
    labels, subjects = labels_and_subjects(rows)
    positive = training.check(labels)
    folds.require_subjects(labels, subjects)
    measured = _without_maps((measure or in_process(NAME, device))(rows, None, given_settings | facts))
    method, signatures = measured[0].facts["method"], [each.signature for each in measured]
    for row, each in zip(rows, measured, strict=True):
        if differences(method, each.facts["method"]):
            raise Error(f"{row.name} was measured with {each.facts['method']}, and {rows[0].name} with {method}.")
    cohort = Cohort.of(subjects.tolist(), labels.tolist(), signatures)
    kept = np.flatnonzero(cohort.kept)
    slides, labels, subjects = [measured[index] for index in kept], labels[kept], cohort.groups[kept]
    names, reasons = [rows[index].name for index in kept], [each.verdict.reasons for each in slides]
    table, usable = pd.DataFrame(each.features for each in slides), np.array([not each for each in reasons])
    with cohort.explaining():
        _require_usable(names, reasons, labels[usable], subjects[usable])

    def learn(cases: np.ndarray, on: Device = CPU) -> dict[str, Any]:
        cases = cases[usable[cases]]
        if missing := set(labels) - set(labels[cases]):
            raise Error(f"The class {str(missing.pop())!r} has too few usable slides to appear in every fold.")
        own = table.loc[cases]
        classifier = Classifier(_LINEAR, device=on).fit(own[list(FEATURES)].to_numpy(), labels[cases], subjects[cases])
        quality = {"sharpness": np.sort(own["sharpness"]), "noise": float(own["noise"].max())}
        return {"classifier": classifier.to_tree(), "method": method, **quality}

    def predict(fold: Fold) -> tuple[np.ndarray, np.ndarray]:
        learned = learn(fold.train)
        verdicts = [judge(learned, slides[case].features, method, reasons[case], settings.margin) for case in fold.test]
        return calls(verdicts, sorted(set(labels)))

    known = [circumstances(rows[index], measured[index]) for index in kept]
    grouped = folds.grouped(labels, subjects, training.folds)
    by_subject = (f"whole subjects left out, {len(grouped)} folds", grouped)
    protocol, splits = training.folds_by_column(known, subjects) or by_subject
    validation = training.validated(protocol + cohort.note, labels, subjects, splits, predict, known, settings.margin)
    name_cases(validation, names, reasons, kept)
    table.insert(0, "label", labels)
    return new_model(
        NAME,
        classes=validation.classes,
        feature_names=FEATURES,
        parameters=learn(np.arange(len(slides)), choose(device).device),
        settings=settings,
        training=training,
        validation=validation,
        subjects=[str(row.subject) for row in rows],
        signatures=signatures,
        simulated=any(each.simulated for each in measured),
        device=device,
        tables={
            "specimens": table[usable].reset_index(drop=True),
            "effect_sizes": _effect_sizes(table[usable], subjects[usable], positive),
        },
        study=study,
        facts=facts,
    )


@takes(facts=Facts, grouping=Grouping)
def evaluate(
    study: PathLike | Sequence[Row],
    model: ModelLike,
    device: str = "auto",
    measure: Measure | None = None,
    **options: Any,
) -> Validation:
    """Test a model on subjects that it was not trained on. Options are those of `Facts` and `Grouping`.

    Example:
        >>> pws.evaluate("new/manifest.csv", "model.h5").balanced_accuracy
    """
    (facts, grouping), model = split(options, Facts, Grouping), open_model(model, NAME)
    rows = study_rows(NAME, study, ["label"], Grouping.parse(grouping))
    labels, subjects = labels_and_subjects(rows)
    class_indices(labels, model.classes)
    refuse_trained_subjects(model, subjects.tolist())
    slides, names = _without_maps((measure or in_process(NAME, device))(rows, model, facts)), [r.name for r in rows]
    refuse_copies(model, names, [each.signature for each in slides])
    protocol, verdicts = evaluation_protocol(model, "slides", subjects.tolist()), [each.verdict for each in slides]
    validation = score(protocol, model.classes, labels, subjects, *calls(verdicts, model.classes))
    name_cases(validation, names, [each.reasons for each in verdicts], np.arange(len(rows)))
    return as_decided(model, validation)


def _without_maps(results: Iterable[Result]) -> list[Result]:
    """A study's maps would fill the memory."""
    return [replace(each, arrays={}) for each in results]


def _require_usable(
    names: list[str], reasons: Sequence[Sequence[str]], labels: np.ndarray, subjects: np.ndarray
) -> None:
    try:
        folds.require_subjects(labels, subjects)
    except Error as error:
        faulty = [f"{name}: {own[0]}" for name, own in zip(names, reasons, strict=True) if own]
        why = f" {len(faulty)} slides cannot be used, such as {faulty[0]}." if faulty else ""
        raise Error(f"{error}{why}") from None


def _effect_sizes(table: pd.DataFrame, subjects: np.ndarray, positive: str | None) -> pd.DataFrame:
    """Of one class against each other. Subjects are the units, since the cells of one are alike."""
    means, rows = table.groupby(["label", subjects]).mean(), []
    first = positive or min(table["label"])
    for other in sorted(set(table["label"]) - {first}):
        for cells, prefix in (("suitable", ""), ("unsuitable", "unsuitable_")):
            groups = [means.loc[label, [prefix + name for name in FEATURES]].dropna() for label in (first, other)]
            sigma, ld = effect_size(*groups)
            rows.append((first, other, cells, sum(map(len, groups)), sigma, ld))
    return pd.DataFrame(rows, columns=["class", "against", "cells", "subjects", "sigma", "ld"])
