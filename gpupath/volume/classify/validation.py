"""A study as measured stacks, and how a classifier does on the subjects that it has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from gpupath.device import CPU, Device
from gpupath.errors import Error
from gpupath.io.manifest import Row
from gpupath.learn.classifier import Classifier
from gpupath.learn.folds import Fold, require_subjects
from gpupath.pipeline.quality import out_of_focus
from gpupath.pipeline.study import calls, labels_and_subjects
from gpupath.pipeline.training import Circumstances, Validating, circumstances
from gpupath.records import Validation
from gpupath.records.signature import Signature
from gpupath.volume.classify.classifier import WeightedLinearSvm, judge
from gpupath.volume.classify.method import Method, method_of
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
    method: Method = field(default_factory=dict)
    sharpness: float = np.nan
    circumstances: Circumstances = field(default_factory=dict)

    @classmethod
    def of(cls, row: Row, result: Result) -> Self:
        """From the result of a row."""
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
            method_of(result),
            result.sharpness,
            circumstances(row, result),
        )


def require_usable(study: Sequence[Measured]) -> None:
    """Refuse a study that mixes planes with stacks, or methods, or of which too little is fit to learn from."""
    if len({len(each.nuclei) for each in study}) > 1:
        plane = next(each for each in study if 3 not in each.nuclei)
        raise Error(f"{plane.row.name} is a single plane, and others are stacks. A model takes one kind.")
    if other := next((each for each in study if each.method != study[0].method), None):
        ways = (f"those of {each.row.name} are {each.method['nuclei']}" for each in (study[0], other))
        raise Error(f"A model needs all of its nuclei to come about in one way, but {' and '.join(ways)}.")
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


def sharpnesses(study: Sequence[Measured]) -> np.ndarray:
    """Those of the stacks that nothing is wrong with, in ascending order."""
    return np.sort([each.sharpness for each in study if not each.reasons and each.sharpness > 0])


def validate(
    protocol: str,
    folds: Sequence[Fold],
    study_for: Callable[[Fold], Sequence[Measured]],
    margin: float,
    training: Validating | None = None,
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
            sharp, verdicts = sharpnesses([study[case] for case in fold.train]), []
            for each in (study[case] for case in fold.test):
                reasons = [*each.reasons, *out_of_focus(each.sharpness, sharp)]
                verdicts.append(judge(classifier, each.statistics[dimensions], reasons, margin))
            return calls(verdicts, classes)

        known = [each.circumstances for each in first] if dimensions == max(first[0].nuclei) else []
        return (training or Validating()).validated(protocol, labels, subjects, folds, predict, known, margin)

    return with_baseline(*map(in_dimensions, first[0].nuclei))


def with_baseline(validation: Validation, baseline: Validation | None = None) -> Validation:
    """With the figures of the 2-D baseline, if there is one, among its `others`."""
    return replace(validation, others={BASELINE: baseline} if baseline else {})
