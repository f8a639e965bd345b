"""Training a model on a manifest, and testing one on new subjects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from gpupath import progress
from gpupath.device import choose
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.manifest import Row
from gpupath.keywords import takes
from gpupath.learn import folds
from gpupath.learn.classifier import Classifier
from gpupath.learn.folds import Fold
from gpupath.learn.validation import class_indices, score
from gpupath.options import split
from gpupath.pipeline import Measure, ModelLike
from gpupath.pipeline.analysis import open_model
from gpupath.pipeline.copies import Cohort, refuse_copies, refuse_trained_subjects
from gpupath.pipeline.rows import Grouping, listed_rows, study_rows
from gpupath.pipeline.study import calls, evaluation_protocol, in_process, labels_and_subjects, name_cases, new_model
from gpupath.pipeline.training import as_decided
from gpupath.records import Model, Validation
from gpupath.volume import teaching
from gpupath.volume.classify.classifier import judge, require_features
from gpupath.volume.classify.validation import Measured, learn, require_usable, sharpnesses, validate, with_baseline
from gpupath.volume.measure.features import FEATURES, statistic_names
from gpupath.volume.segment import estimation
from gpupath.volume.segmenter import Segmenter
from gpupath.volume.selector import Selector
from gpupath.volume.settings import NAME, Facts, Settings, Training
from gpupath.volume.teaching import Annotated

_CLASSIFIERS = ("classifier", "baseline")
"""Their names in a model's parameters. A model of single planes has no baseline."""
_DENSITY_BINS = 48


@takes(settings=Settings, facts=Facts, training=Training)
def train(
    study: PathLike | Sequence[Row],
    device: str = "auto",
    measure: Measure | None = None,
    *,
    segmenter: Segmenter | str | None = None,
    **options: Any,
) -> Model:
    """Fit a model to a manifest, and validate it on subjects that are left out.

    Rows with a `label` teach the tumour type, and rows with `annotations` teach which nuclei to choose and how to
    outline them. No fold is taught by the annotations of the subjects that it is tested on. With no labels at all, the
    model is a selector alone. A diameter or polarity that is not given is settled once, and travels with the model.

    Args:
        study: the path of a manifest, or its rows.
        device: `auto`, `cpu` or `cuda`.
        measure: gives the results of rows, in place of analysing them in this process.
        segmenter: as for `analyze`. The model records its name, and never imports it.

    Example:
        >>> model = volume.train("study/manifest.csv")
        >>> model.validation.balanced_accuracy, model.settings["diameter_um"]
    """
    given_settings, facts, given_training = split(options | {"segmenter": segmenter}, Settings, Facts, Training)
    training, on = Training.parse(given_training), choose(device).device
    settings = training.settled(Settings.parse(given_settings))
    _check_general(facts)
    rows = _training_rows(study, training, settings)
    teachers = [teaching.annotated(row, facts) for row in rows if row.annotations]
    # The classifier learns from the nuclei that it will meet. Those of an annotated row only teach how to find them.
    labelled = [_without_nuclei(row) if row.annotations else row for row in rows if row.label]
    labels, subjects = labels_and_subjects(labelled)
    if labelled:
        folds.require_subjects(labels, subjects)
        training.check(labels)
    searched = [] if settings.segmenter else [row for row in rows if row.annotations or not row.columns.get("nuclei")]
    estimated = cache(partial(teaching.estimated, searched, settings, facts, on))
    examples = cache(lambda index, settled: teaching.examples(teachers[index].row, settled, facts, on))

    @cache
    def finder(taught: tuple[int, ...]) -> Model:
        """A model with no classes: the settings and the selector that these teachers give."""
        own, settled = [teachers[index] for index in taught], settings
        if shown := [each.choice for each in own if each.choice]:
            settled = settings.completed(*estimation.settled(shown))
        elif searched and settings.unknown:
            settled = estimated()
        lessons = [examples(index, settled) for index in progress.track(taught, "Learning from annotations")]
        parameters = {"selector": Selector.fit(lessons).to_tree()} if own else {}
        return model_of(settled, classes=[], feature_names=[], parameters=parameters, validation=None, **_origin(own))

    def model_of(settled: Settings, **parts: Any) -> Model:
        kept = settled.model_copy(update=dict.fromkeys(settled.NEVER_FROM_A_MODEL))
        return new_model(NAME, settings=kept, training=training, device=device, study=study, facts=facts, **parts)

    @cache
    def measured(taught: tuple[int, ...]) -> list[Measured]:
        model = finder(taught)
        asked = model.settings | facts | ({"segmenter": settings.segmenter} if settings.segmenter else {})
        results = (measure or in_process(NAME, device))(labelled, model if taught else None, asked)
        return [Measured.of(row, result) for row, result in zip(labelled, results, strict=True)]

    everyone = tuple(range(len(teachers)))
    if not labelled:
        return finder(everyone)
    sources: list[Measured | Annotated] = [*measured(everyone), *teachers]
    cohort = Cohort.of(*zip(*((each.row.subject, each.row.label, each.signature) for each in sources), strict=True))
    kept = np.flatnonzero(cohort.kept[: len(labelled)])
    labels, subjects, taught_by = labels[kept], cohort.groups[kept], cohort.groups[len(labelled) :]

    def counted(taught: tuple[int, ...]) -> list[Measured]:
        own = (measured(taught)[index] for index in kept)
        return [replace(each, row=replace(each.row, subject=name)) for each, name in zip(own, subjects, strict=True)]

    def allowed(fold: Fold) -> tuple[int, ...]:
        return tuple(np.flatnonzero(~np.isin(taught_by, subjects[fold.test])).tolist())

    stacks = counted(everyone)
    with cohort.explaining():
        require_usable(stacks)
    by_column = training.folds_by_column([each.circumstances for each in stacks], subjects)
    protocol, splits = by_column or _folds(labels, subjects, training, allowed)
    protocol += ", each with its own selector" * bool(teachers) + cohort.note
    validation = validate(protocol, splits, lambda fold: counted(allowed(fold)), settings.margin, training)
    tables = _tables(stacks, validation)
    name_cases(validation, [each.row.name for each in stacks], [each.reasons for each in stacks], kept)

    fitted = dict(zip(_CLASSIFIERS, (learn(stacks, each, on).to_tree() for each in stacks[0].nuclei), strict=False))
    how = {"method": dict(stacks[0].method), "sharpness": sharpnesses(stacks)}
    return model_of(
        Settings.parse(finder(everyone).settings),
        classes=validation.classes,
        feature_names=statistic_names(max(stacks[0].nuclei)),
        parameters=finder(everyone).parameters | fitted | how,
        validation=validation,
        tables=tables,
        **_origin(sources),
    )


@takes(facts=Facts, grouping=Grouping)
def evaluate(
    study: PathLike | Sequence[Row],
    model: ModelLike,
    device: str = "auto",
    measure: Measure | None = None,
    *,
    segmenter: Segmenter | str | None = None,
    **options: Any,
) -> Validation:
    """Test a model on subjects that it was not trained on.

    Args:
        study: the path of a manifest with a `label` in every row, or its rows.
        model: from `train`, or its path.
        device: `auto`, `cpu` or `cuda`.
        measure: gives the results of rows, in place of analysing them in this process.
        segmenter: the one that the model was trained with, if any.

    Example:
        >>> volume.evaluate("new/manifest.csv", "model.h5").balanced_accuracy
    """
    facts, grouping = split(options, Facts, Grouping)
    _check_general(facts)
    model = open_model(model, NAME)
    if not model.classes:
        raise Error("This model is a nucleus selector alone: it names no classes, so there is nothing to evaluate.")
    rows = study_rows(NAME, study, ["label"], Grouping.parse(grouping))
    labels, subjects = labels_and_subjects(rows)
    class_indices(labels, model.classes)
    refuse_trained_subjects(model, subjects.tolist())

    # Measured without the classifiers, so that each of the two then raises its own rejections.
    asked = facts | ({"segmenter": segmenter} if segmenter else {})
    results = (measure or in_process(NAME, device))(rows, replace(model, classes=[]), asked)
    stacks = [Measured.of(row, result) for row, result in zip(rows, results, strict=True)]
    refuse_copies(model, [row.name for row in rows], [each.signature for each in stacks])
    for each in stacks:
        require_features(model, max(each.nuclei), each.row.name)

    def tested(name: str, dimensions: int) -> Validation:
        classifier, margin = Classifier.from_tree(model.parameters[name]), model.settings["margin"]
        verdicts = [judge(classifier, each.statistics[dimensions], each.reasons, margin) for each in stacks]
        protocol = evaluation_protocol(model, "specimens", subjects.tolist())
        figures = score(protocol, model.classes, labels, subjects, *calls(verdicts, model.classes))
        name_cases(figures, [row.name for row in rows], [each.reasons for each in stacks], np.arange(len(rows)))
        return as_decided(model, figures)

    return with_baseline(*map(tested, _CLASSIFIERS, stacks[0].nuclei))


def _folds(
    labels: np.ndarray, subjects: np.ndarray, training: Training, teachers: Callable[[Fold], tuple[int, ...]]
) -> tuple[str, list[Fold]]:
    """Every pairing, unless they need many selectors: each one means finding every stack's nuclei again."""
    pairs = folds.leave_pair_out(labels, subjects, training.max_pairings)
    if pairs and len(set(map(teachers, pairs))) <= training.folds:
        return f"one subject of each class left out, {len(pairs)} folds", pairs
    groups = folds.grouped(labels, subjects, training.folds)
    return f"whole subjects left out, {len(groups)} folds", groups


def _check_general(facts: Mapping[str, Any]) -> None:
    if Facts.parse(facts).nuclei:
        raise Error("One label image cannot serve every stack. Name each stack's in the manifest's column `nuclei`.")


def _training_rows(study: PathLike | Sequence[Row], grouping: Grouping, settings: Settings) -> list[Row]:
    """The rows, each of which teaches something. A selector alone is not validated, and so needs no subjects."""
    rows = listed_rows(NAME, study, grouping)
    for row in rows:
        if not (row.label or row.annotations):
            raise Error(f"{row.name} has nothing in the manifest's columns `label` and `annotations`.")
        if row.annotations and settings.segmenter:
            raise Error(f"{row.name} has annotations, which teach gpupath's own method. They cannot teach a segmenter.")
    return study_rows(NAME, rows, [], grouping if any(row.label for row in rows) else Grouping(row_subjects=True))


def _without_nuclei(row: Row) -> Row:
    return replace(row, columns={name: value for name, value in row.columns.items() if name != "nuclei"})


def _origin(sources: Sequence[Measured | Annotated]) -> dict[str, Any]:
    return {
        "subjects": [each.row.subject for each in sources],
        "signatures": [each.signature for each in sources],
        "simulated": any(each.simulated for each in sources),
    }


def _tables(stacks: Sequence[Measured], validation: Validation) -> dict[str, pd.DataFrame]:
    """`specimens`: the statistics and mean held-out probabilities of those learned from. `left_out`: the others."""
    shares = validation.predictions.groupby("case")[[f"p_{name}" for name in validation.classes]].mean()
    specimens = pd.DataFrame({"label": each.row.label, **each.statistics[max(each.nuclei)]} for each in stacks)
    left_out = [(each.row.name, "; ".join(each.reasons)) for each in stacks if each.reasons]
    return {
        "specimens": specimens.join(shares)[[not each.reasons for each in stacks]].reset_index(drop=True),
        "left_out": pd.DataFrame(left_out, columns=["path", "reasons"], dtype=str),
        "densities": _densities([each for each in stacks if not each.reasons]),
    }


def _densities(stacks: Sequence[Measured]) -> pd.DataFrame:
    """A histogram of each feature over the nuclei of each class, in 3 and in 2 dimensions."""
    parts = []
    for dimensions in stacks[0].nuclei:
        pooled = pd.concat([each.nuclei[dimensions].assign(label=each.row.label) for each in stacks]).dropna()
        for feature in FEATURES[dimensions] if len(pooled) else ():
            low, high = pooled[feature].quantile([0.002, 0.998])
            edges = np.linspace(low - 1e-3, high + 1e-3, _DENSITY_BINS + 1)
            for label, values in pooled.groupby("label")[feature]:
                density = np.histogram(values, edges)[0] / (len(values) * np.diff(edges))
                key = {"dimensions": dimensions, "feature": feature, "label": label}
                parts.append(pd.DataFrame({**key, "value": (edges[1:] + edges[:-1]) / 2, "density": density}))
    return pd.concat(parts, ignore_index=True)
