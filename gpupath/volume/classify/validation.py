"""A study as measured stacks, and how a classifier does on the subjects that it has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from gpupath.device import CPU, Device
from gpupath.errors import Error
from gpupath.io.manifest import Row
from gpupath.learn.classifier import Classifier
from gpupath.learn.folds import Fold, require_subjects
from gpupath.learn.validation import cross_validate
from gpupath.records import Validation, Verdict
from gpupath.records.signature import Signature
from gpupath.volume.classify.classifier import WeightedLinearSvm, judge
from gpupath.volume.measure.features import FEATURES, counted, dimensions_of, measure_sections, statistics
from gpupath.volume.results import Result

BASELINE = "2-D baseline"


@dataclass(frozen=True, eq=False)
class Measured:
    """What a study keeps of one result. Nuclei and statistics come by their number of dimensions."""

    row: Row
    nuclei: dict[int, pd.DataFrame]
    statistics: dict[int, dict[str, float]]
    reasons: tuple[str, ...]
    signature: Signature
    simulated: bool

    @classmethod
    def of(cls, row: Row, result: Result) -> Self:
        tables = {dimensions_of(result.objects): result.objects}
        if 3 in tables:
            tables[2] = measure_sections(result.nuclei, result.spacing_um)
        return cls(
            row,
            {key: table.loc[counted(table), list(FEATURES[key])] for key, table in tables.items()},
            {key: statistics(table) for key, table in tables.items()},
            result.verdict.reasons,
            result.signature,
            result.simulated,
        )


def labels_and_subjects(rows: Sequence[Row]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([row.label for row in rows], str), np.array([row.subject for row in rows], str)


def require_usable(study: Sequence[Measured]) -> None:
    """Refuse a study that mixes planes with stacks, or of which too little is fit to learn from."""
    if len({len(each.nuclei) for each in study}) > 1:
        plane = next(each for each in study if 3 not in each.nuclei)
        raise Error(f"{plane.row.name} is a single plane, and others are stacks. A model takes one kind.")
    unfit = [each for each in study if each.reasons]
    labels, subjects = labels_and_subjects([each.row for each in study if not each.reasons])
    try:
        if lost := sorted({str(each.row.label) for each in unfit} - set(labels)):
            raise Error(f"The class {lost[0]!r} has no usable stack.")
        require_subjects(labels, subjects)
    except Error as error:
        if not unfit:
            raise
        cause = f"{len(unfit)} of {len(study)} stacks are indeterminate, such as {unfit[0].row.name}"
        raise Error(f"{error} {cause} ({unfit[0].reasons[0]}).") from None


def learn(study: Sequence[Measured], dimensions: int, device: Device = CPU) -> Classifier:
    """A classifier from the stacks that nothing is wrong with."""
    usable = [each for each in study if not each.reasons]
    x = np.array([list(each.statistics[dimensions].values()) for each in usable])
    return Classifier(WeightedLinearSvm(), device=device).fit(x, *labels_and_subjects([each.row for each in usable]))


def calls(verdicts: Sequence[Verdict], classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities (case, class), NaN where there was no call, and which cases are indeterminate."""
    shares = [[verdict.probabilities.get(name, np.nan) for name in classes] for verdict in verdicts]
    return np.array(shares), np.array([bool(verdict.reasons) for verdict in verdicts])


def validate(
    protocol: str, folds: Sequence[Fold], study_for: Callable[[Fold], Sequence[Measured]], margin: float
) -> Validation:
    """Cross-validate, with the 2-D baseline beside stacks. `study_for` gives the study as a fold measures it."""
    first = study_for(folds[0])
    labels, subjects = labels_and_subjects([each.row for each in first])
    classes = np.unique(labels).tolist()

    def in_dimensions(dimensions: int) -> Validation:
        def predict(fold: Fold) -> tuple[np.ndarray, np.ndarray]:
            study = study_for(fold)
            classifier = learn([study[case] for case in fold.train], dimensions)
            if classifier.classes_.tolist() != classes:
                raise Error("A fold has no usable stack of some class to learn from. Give more --folds, or subjects.")
            tested = [study[case] for case in fold.test]
            return calls([judge(classifier, e.statistics[dimensions], e.reasons, margin) for e in tested], classes)

        return cross_validate(protocol, labels, subjects, folds, predict)

    return with_baseline(*map(in_dimensions, first[0].nuclei))


def with_baseline(validation: Validation, baseline: Validation | None = None) -> Validation:
    return replace(validation, others={BASELINE: baseline} if baseline else {})
