"""What the pipelines give back: verdicts, results, validations and models. All are plain data."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from gpupath.device import Array
from gpupath.errors import Error
from gpupath.io import hdf5
from gpupath.io.files import PathLike

INDETERMINATE = "indeterminate"


@dataclass(frozen=True)
class Verdict:
    """The call on one specimen."""

    label: str | None = None
    """A class; `indeterminate` if there are reasons; None if there was no model and nothing is wrong."""
    probability: float | None = None
    """Of the likeliest class, also where the verdict is indeterminate."""
    reasons: tuple[str, ...] = ()
    """Why no class is given."""
    probabilities: dict[str, float] = field(default_factory=dict, hash=False)
    simulated_model: bool = False
    """The model was trained on simulated data."""

    @classmethod
    def of(cls, probabilities: Mapping[str, float], reasons: Sequence[str] = ()) -> Verdict:
        """The likeliest class, unless there is a reason to withhold it."""
        shares = {name: float(share) for name, share in probabilities.items()}
        best = max(shares, key=shares.__getitem__, default=None)
        return cls(INDETERMINATE if reasons else best, max(shares.values(), default=None), tuple(reasons), shares)

    def __str__(self) -> str:
        if self.reasons:
            text = f"{INDETERMINATE}: {'; '.join(self.reasons)}"
        elif self.label is None:
            text = "measured, but not classified: no model was given"
        else:
            text = self.label + ("" if self.probability is None else f" (probability {self.probability:.2f})")
        return text + " [model trained on simulated data]" * self.simulated_model


@dataclass(eq=False, repr=False)
class Result:
    """Everything that was found in one specimen."""

    pipeline: str
    verdict: Verdict
    objects: pd.DataFrame
    """A row for each nucleus, object or pair of classes."""
    features: dict[str, float]
    """The specimen's own numbers."""
    tables: dict[str, pd.DataFrame]
    arrays: dict[str, Array]
    """Images and spectra. They stay on the device until saved; `gpupath.device.to_host` fetches one."""
    settings: dict[str, Any]
    facts: dict[str, Any]
    """How the specimen was acquired."""
    timings: dict[str, float]
    """Seconds by stage."""
    provenance: dict[str, Any]
    """`input`, `checksum`, `simulated`, `model`, `device`, `versions` and `created`."""

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        hdf5.write_tree(path, "result", _tree(self), overwrite)

    def summary(self) -> dict[str, Any]:
        """The verdict and where it came from, ready for JSON."""
        return {
            "pipeline": self.pipeline,
            "input": self.provenance["input"],
            **_tree(self.verdict),
            "objects": len(self.objects),
            "device": self.provenance["device"],
            "seconds": sum(self.timings.values()),
        }

    def __repr__(self) -> str:
        return f"<{self.pipeline} result with {len(self.objects)} objects, {self.verdict}>"


@dataclass(eq=False, repr=False)
class Validation:
    """How a classifier did on subjects that it had not seen. Every case gets a call in the headline figures."""

    protocol: str
    classes: list[str]
    confusion: np.ndarray
    """Calls, by true class (rows) and called class (columns). A last column counts cases that got no call."""
    balanced_accuracy: float
    interval: list[float]
    """95 % for the balanced accuracy, from resampling subjects."""
    accuracy: float
    recall: dict[str, float]
    auc: float
    """For more than two classes, the mean of each against the rest."""
    indeterminate_share: float
    determinate_accuracy: float
    predictions: pd.DataFrame
    """A row a call: `case`, `subject`, `label`, `called`, `indeterminate` and `p_CLASS`."""
    others: dict[str, Validation] = field(default_factory=dict)
    """Baselines and other protocols, by name."""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON: one that is undefined is None."""
        tree = {key: value for key, value in _tree(self).items() if key not in ("predictions", "tables")}
        tree |= {
            "confusion": self.confusion.tolist(),
            "others": {k: v.summary() for k, v in self.others.items()},
        }
        return dict(json.loads(json.dumps(tree), parse_constant=lambda _: None))

    def __repr__(self) -> str:
        low, high = self.interval
        rest = f", and {self.determinate_accuracy:.1%} of the rest are right" if self.indeterminate_share < 1 else ""
        lines = [
            f"Balanced accuracy {self.balanced_accuracy:.1%} (95% interval {low:.1%} to {high:.1%}), "
            f"AUC {self.auc:.3f}; {self.protocol}.",
            "Right by class: " + ", ".join(f"{name} {share:.1%}" for name, share in self.recall.items()) + ".",
            f"{self.indeterminate_share:.1%} would be indeterminate{rest}.",
            *(f"{name}: balanced accuracy {other.balanced_accuracy:.1%}." for name, other in self.others.items()),
        ]
        return "\n".join(lines)


@dataclass(eq=False, repr=False)
class Model:
    """A trained classifier as plain arrays, with the settings that its features were measured under."""

    pipeline: str
    classes: list[str]
    feature_names: list[str]
    parameters: dict[str, Any]
    """Nested arrays and plain values, laid out by the pipeline."""
    settings: dict[str, Any]
    validation: Validation | None
    """None only for a model that names no classes."""
    subjects: list[str]
    """Whom it was trained on."""
    simulated: bool
    tables: dict[str, pd.DataFrame]
    provenance: dict[str, Any]
    """`training`, `checksums` of the specimens, `fitted_by`, `device`, `versions` and `created`."""

    @cached_property
    def identity(self) -> str:
        """A checksum of all that decides a prediction."""
        digest = xxhash.xxh3_64()

        def add_array(array: np.ndarray | np.generic) -> Any:
            if isinstance(array, np.generic) or array.dtype.kind not in "biuf":
                return array.tolist()
            digest.update(array.tobytes())
            return array.shape

        parts = [self.pipeline, self.classes, self.feature_names, self.parameters, self.settings]
        digest.update(json.dumps(parts, sort_keys=True, default=add_array).encode())
        return digest.hexdigest()

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        hdf5.write_tree(path, "model", _tree(self), overwrite)

    def __repr__(self) -> str:
        data = "simulated " * self.simulated
        return f"<{self.pipeline} model for {self.classes}, trained on {len(self.subjects)} {data}subjects>"


def load(path: PathLike) -> Model | Result:
    """Open a saved model or result."""
    with hdf5.opened(path) as file:
        kind = hdf5.kind_of(file)
        if kind not in ("model", "result"):
            found = f"a {kind}" if kind else "another program's file"
            raise Error(f"{path} is {found}, not a gpupath model or result.")
        try:
            tree = hdf5.read_tree(file)
            return _model(tree) if kind == "model" else _result(tree)
        except (TypeError, ValueError, AttributeError) as error:
            raise Error(f"{path} is damaged: it does not hold a whole {kind} ({error}).") from error


def _tree(value: Any) -> Any:
    if is_dataclass(value):
        return {each.name: _tree(getattr(value, each.name)) for each in fields(value)}
    return {key: _tree(item) for key, item in value.items()} if isinstance(value, dict) else value


def _result(tree: dict[str, Any]) -> Result:
    verdict = tree.pop("verdict")
    return Result(verdict=Verdict(reasons=tuple(verdict.pop("reasons")), **verdict), **tree)


def _model(tree: dict[str, Any]) -> Model:
    validation = tree.pop("validation")
    return Model(validation=validation and _validation(validation), **tree)


def _validation(tree: dict[str, Any]) -> Validation:
    return Validation(others={name: _validation(other) for name, other in tree.pop("others").items()}, **tree)
