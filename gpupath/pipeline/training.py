"""What every `train` and `evaluate` makes of its held-out calls: operating points, subjects' verdicts, confounders.

A pipeline's `Training` derives from `Validating`. Its `train` then:

1. takes `settings = training.settled(settings)`, and calls `training.check(labels)` before measuring anything;
2. keeps `circumstances(row, result)` of each specimen, and lists one for each case (`{}` where nothing is known);
3. takes `protocol, folds = training.folds_by_column(known, subjects) or ITS_OWN`;
4. gets its validation from `training.validated(...)`, in the place of `learn.validation.cross_validate`.

Its `evaluate` passes its figures through `as_decided`. `Analysis.result` applies the model's decision to each verdict.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Self, TypeVar

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from gpupath import progress
from gpupath.errors import Error, suggestion
from gpupath.io.manifest import PATH_COLUMNS, SPECTRUM_NUMBER, Row
from gpupath.io.store.recording import is_recording, read_recording
from gpupath.io.tables.delimited import column_name, plain
from gpupath.learn import confounders, operating
from gpupath.learn.folds import Fold, thinned
from gpupath.learn.validation import cross_validate
from gpupath.options import Options
from gpupath.pipeline.rows import Grouping
from gpupath.records import Model, Result, Validation
from gpupath.records.decision import Decision

S = TypeVar("S", bound=Options)
Predict = Callable[[Fold], tuple[np.ndarray, np.ndarray]]
Circumstances = Mapping[str, str]

_Share = Annotated[float, Field(gt=0, lt=1)]
_OF_FILES = {
    "instrument": "instrument",
    "spacing_um": "voxel size",
    "pixel_um": "pixel size",
    "shape": "size",
    "bit_depth": "bit depth",
    "channels": "set of channels",
}
"""The facts of a result that tell of the instrument, and what each is called."""
_NO_CIRCUMSTANCES = {*PATH_COLUMNS, SPECTRUM_NUMBER, "result", "verdict", "probability", "recorded_subject"}
_LEARNING_SHARES = (0.25, 0.5, 0.75)
_LEARNING_FOLDS = 10


class Validating(Grouping):
    """The base of each pipeline's `Training`."""

    positive: str | None = None
    """The class that is sought, such as the disease. Sensitivity and specificity are given only for a known one."""
    sensitivity: _Share | None = None
    """Call the positive class from the probability that finds this share of it, such as 0.9."""
    specificity: _Share | None = None
    """Or from the probability that spares this share of the others."""
    hold_out: str | None = None
    """Validate on each value of this column of the manifest in turn, such as centre; or on each day."""
    learning_curve: bool = False
    """Also validate on a quarter, a half and three quarters of the training subjects."""

    @model_validator(mode="after")
    def _one_aim(self) -> Self:
        if self.sensitivity and self.specificity:
            raise ValueError("Give sensitivity or specificity, not both: one threshold decides the two")
        if self.aim and not self.positive:
            raise ValueError("An operating point needs the class that is sought: give --positive CLASS (positive=)")
        return self

    @property
    def aim(self) -> operating.Aim | None:
        """What the operating point is to reach, if one is asked for."""
        return operating.Aim(self.sensitivity, self.specificity) if self.sensitivity or self.specificity else None

    def settled(self, settings: S) -> S:
        """At an operating point a probability near one half is not a close call, so there is no `margin`."""
        if self.aim is None or not dict(settings).get("margin"):
            return settings
        if "margin" in settings.model_fields_set:
            raise Error("margin withholds calls near a probability of one half, and an operating point moves that.")
        return settings.model_copy(update={"margin": 0.0})

    def check(self, labels: Sequence[str] | np.ndarray) -> str | None:
        """The positive class as the study spells it. It must be one of the labels."""
        classes = {plain(name): str(name) for name in labels}
        if self.positive and plain(self.positive) not in classes:
            raise Error(
                f"positive is {self.positive!r}, which is no class. {suggestion(self.positive, classes.values())}"
            )
        return self.positive and classes[plain(self.positive)]

    def folds_by_column(self, known: Sequence[Circumstances], subjects: np.ndarray) -> tuple[str, list[Fold]] | None:
        """A protocol and a fold for each value of `hold_out`; None without it. No subject is on both sides."""
        if self.hold_out is None:
            return None
        names = {column_name(name): name for name in sorted({name for each in known for name in each})[::-1]}
        wanted = column_name(self.hold_out)
        column = names.get(wanted) or names.get(f"the_file_s_{wanted}")
        if column is None:
            raise Error(f"hold_out is {self.hold_out!r}, and the study has no such column. {suggestion(wanted, names)}")
        values = np.array([plain(each.get(column, "")) for each in known])
        if "" in values or len(set(values)) < 2:
            raise Error(f"To hold out {self.hold_out}, every specimen needs a value, and there must be two or more.")
        tests = [values == value for value in np.unique(values)]
        folds = [Fold(np.flatnonzero(~np.isin(subjects, subjects[test])), np.flatnonzero(test)) for test in tests]
        return f"each of {len(folds)} values of {column} left out", folds

    def validated(
        self,
        protocol: str,
        labels: np.ndarray,
        subjects: np.ndarray,
        folds: Sequence[Fold],
        predict: Predict,
        known: Sequence[Circumstances] = (),
        margin: float = 0.0,
    ) -> Validation:
        """Cross-validate `predict`, which a learning curve calls again after the `folds`, and conclude."""
        for fold in folds if self.hold_out else ():
            if lacking := np.setdiff1d(labels, labels[fold.train]).tolist():
                raise Error(
                    f"Every subject of the class {lacking[0]!r} has one value of {self.hold_out}, so with that left "
                    f"out there is none to learn from. This study cannot tell {self.hold_out} from the class."
                )
        validation = cross_validate(protocol, labels, subjects, folds, predict)
        if self.learning_curve:
            validation.tables["learning_curve"] = _learning_curve(validation, labels, subjects, folds, predict)
        return self.conclude(validation, known, margin)

    def conclude(self, validation: Validation, known: Sequence[Circumstances] = (), margin: float = 0.0) -> Validation:
        """Held-out calls at the operating point, with the subjects' verdicts and the check for confounders."""
        validation = replace(validation, positive=self.check(validation.classes))
        of_subjects = operating.by_subject(validation, margin)
        if self.aim:
            validation = operating.aimed(validation, self.aim)
            of_subjects = of_subjects and operating.aimed(of_subjects, self.aim)
        if any(known):
            validation.tables["confounders"] = table = confounders.confounders(validation, pd.DataFrame(list(known)))
            validation.cautions = confounders.cautions(table)
        return replace(validation, by_subject=of_subjects)


def circumstances(row: Row, result: Result) -> dict[str, str]:
    """All else that is known of a specimen: the row's other cells, and its file's day, instrument and scale."""
    stated = {words: result.facts[name] for name, words in _OF_FILES.items() if result.facts.get(name)}
    if (axis := result.arrays.get("emission_nm")) is not None:
        stated["axis"] = f"{len(axis)} points from {axis[0]:.6g} to {axis[-1]:.6g}"
    if taken := result.facts.get("taken"):
        stated["day"] = taken[:10]
    if is_recording(row.path):
        header = read_recording(row.path).header
        stated |= {"day": datetime.fromtimestamp(header.started, UTC).date(), "instrument": header.instruments}
    cells = {name: value for name, value in row.columns.items() if name not in _NO_CIRCUMSTANCES}
    return cells | {f"the file's {words}": str(value) for words, value in stated.items()}


def as_decided(model: Model, validation: Validation) -> Validation:
    """The figures of new calls under the model's own operating point, with one verdict a subject beside them."""
    trained = model.validation
    validation = replace(validation, positive=trained.positive if trained else None, cautions=model.cautions)
    of_subjects = operating.by_subject(validation, model.settings.get("margin", 0))
    if trained and trained.threshold is not None:
        validation = operating.at_threshold(validation, trained.threshold)
        of_subjects = of_subjects and operating.at_threshold(
            of_subjects, (trained.by_subject or trained).threshold or 0.0
        )
    if of_subjects and model.subject_decision.guesses:
        of_subjects = _withheld(of_subjects)
    return replace(_withheld(validation) if Decision.of(trained).guesses else validation, by_subject=of_subjects)


def _withheld(validation: Validation) -> Validation:
    calls = validation.predictions.assign(indeterminate=True)
    return replace(validation, predictions=calls, indeterminate_share=1.0, determinate_accuracy=np.nan)


def _learning_curve(
    validation: Validation, labels: np.ndarray, subjects: np.ndarray, folds: Sequence[Fold], predict: Predict
) -> pd.DataFrame:
    """The balanced accuracy against the mean number of training subjects, on the same test cases."""
    numbers = np.unique(np.linspace(0, len(folds) - 1, _LEARNING_FOLDS).round().astype(int))
    rows = []
    for share in progress.track(_LEARNING_SHARES, "Learning curve"):
        smaller = [thinned(folds[number], labels, subjects, share) for number in numbers]
        rows.append((smaller, cross_validate("", labels, subjects, smaller, predict)))
    points = [
        (np.mean([len(set(subjects[fold.train])) for fold in used]), figures.balanced_accuracy, *figures.interval)
        for used, figures in [*rows, (folds, validation)]
    ]
    return pd.DataFrame(points, columns=["subjects", "balanced_accuracy", "low", "high"])
