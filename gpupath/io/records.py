"""What the pipelines give back: verdicts, results, validations and models. All are plain data."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache, cached_property
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
import xxhash

from gpupath.device import Array
from gpupath.errors import Error
from gpupath.io import hdf5
from gpupath.io.files import PathLike, refuse_source
from gpupath.io.summaries import card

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
            text = "measured; a class needs a model trained on labels"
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
        refuse_source(path, self.provenance.get("input"))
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

    def _repr_html_(self) -> str:
        facts = {
            "Probabilities": ", ".join(f"{name} {share:.2f}" for name, share in self.verdict.probabilities.items()),
            "Objects": f"{len(self.objects):,}",
            "Input": f"{self.provenance.get('input') or 'an array'}{_simulated(self.provenance.get('simulated'))}",
            "Device": self.provenance.get("device", {}).get("hardware"),
            "Time": f"{sum(self.timings.values()):.2f} s",
        }
        return card(f"{self.pipeline.capitalize()} result: {self.verdict}", facts, self.objects)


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

    def _repr_html_(self) -> str:
        facts = {
            "Classes": ", ".join(self.classes),
            "Subjects": f"{len(self.subjects):,}{_simulated(self.simulated)}",
            "Features": len(self.feature_names),
            "Validation": self.validation,
            "Created": self.provenance.get("created"),
            "Identity": self.identity,
        }
        return card(f"{self.pipeline.capitalize()} model", facts)


def load(path: PathLike) -> Model | Result:
    """Open a saved model or result."""
    with hdf5.opened(path) as file:
        kind = hdf5.require_kind(file, "model", "result")
        return _built(Model if kind == "model" else Result, hdf5.read_tree(file), f"{path} is damaged: its {kind}")


def _simulated(simulated: bool | None) -> str:
    return " (simulated)" if simulated else ""


def _tree(value: Any) -> Any:
    if is_dataclass(value):
        return {each.name: _tree(getattr(value, each.name)) for each in fields(value)}
    return {key: _tree(item) for key, item in value.items()} if isinstance(value, dict) else value


def _built(kind: Any, value: Any, where: str) -> Any:
    """`value` as the annotated type `kind`, so that a damaged file is refused when it is opened and not when used."""
    container, parts = get_origin(kind) or kind, get_args(kind)
    if container is UnionType:
        return None if value is None else _built(parts[0], value, where)
    if is_dataclass(kind):
        hints = _hints(container)
        if isinstance(value, dict) and value.keys() == hints.keys():
            return container(**{name: _built(hints[name], item, f"{where}'s {name}") for name, item in value.items()})
    elif container in (list, tuple):
        if isinstance(value, list):
            return container(_built(parts[0], item, where) for item in value)
    elif container is dict:
        if isinstance(value, dict):
            return {key: _built(parts[1], item, where) for key, item in value.items()}
    elif kind is Any or isinstance(value, int | float if kind is float else kind):
        return value
    raise Error(f"{where} lacks a part, or has one of the wrong kind.")


_hints = cache(get_type_hints)
