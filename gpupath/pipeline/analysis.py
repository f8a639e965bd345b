"""One specimen's pass through a pipeline: its options, model, device, timings and result."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from gpupath.device import Array, choose
from gpupath.errors import Error
from gpupath.io.manifest import PATH_COLUMNS
from gpupath.options import Options, split
from gpupath.pipeline import ModelLike, load, provenance
from gpupath.records import Model, Result, Verdict
from gpupath.records.signature import sketch

S = TypeVar("S", bound=Options)
R = TypeVar("R", bound=Result)


def open_model(model: ModelLike, pipeline: str) -> Model:
    """`model`, read if it is a path, after checking that it belongs to `pipeline`."""
    record = load(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(record, Model):
        raise Error(f"{model} is not a model. `gpupath {pipeline} train` makes one.")
    if record.pipeline != pipeline:
        raise Error(f"This is a {record.pipeline} model, and cannot be used by the {pipeline} pipeline.")
    return record


def settings_for(kind: type[S], given: Mapping[str, Any], model: Model | None) -> S:
    """The model's settings if there is a model, which `given` must not contradict; or else `given`."""
    if model is None:
        return kind.parse(given)
    trained = kind.parse(model.settings)
    asked = kind.parse({**model.settings, **given}) if given else trained
    for name in sorted(given.keys() - set(kind.NEVER_FROM_A_MODEL)):
        if getattr(asked, name) != getattr(trained, name):
            raise Error(
                f"The model was trained with {name}={getattr(trained, name)!r}, not {getattr(asked, name)!r}. "
                "Leave the option out, or train a model with it."
            )
    return asked


class Analysis(Generic[S]):
    """What every `analyze` begins and ends with."""

    def __init__(
        self,
        pipeline: str,
        settings: type[S],
        facts: type[Options],
        model: ModelLike | None,
        device: str,
        options: Mapping[str, Any],
    ) -> None:
        given_settings, self.given_facts = split(options, settings, facts)
        self.pipeline = pipeline
        self.model = None if model is None else open_model(model, pipeline)
        self.settings = settings_for(settings, given_settings, self.model)
        given = [model, *map(options.get, PATH_COLUMNS)]
        self._sources = [str(Path(each).absolute()) for each in given if isinstance(each, str | os.PathLike)]
        self._choice = choose(device)
        self.device = self._choice.device
        self._timings: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage. Nothing waits for a GPU here, so its last kernels may count towards the next one."""
        start = time.perf_counter()
        with self.device.guarded():
            yield
        self._timings[name] = self._timings.get(name, 0.0) + time.perf_counter() - start

    def result(
        self,
        kind: type[R],
        verdict: Verdict,
        objects: pd.DataFrame,
        *,
        path: Path | None,
        checksum: str | None,
        sample: np.ndarray | None = None,
        simulated: bool,
        facts: Mapping[str, Any],
        features: Mapping[str, float] | None = None,
        tables: Mapping[str, pd.DataFrame] | None = None,
        arrays: Mapping[str, Array] | None = None,
    ) -> R:
        """The finished result, of the pipeline's own `kind`.

        `path`, `checksum` and `simulated` describe the input. `sample` is up to a few thousand numbers that are
        particular to the specimen, whatever form it was saved in: a copy of it is known by them.
        """
        model = self.model
        return kind(
            pipeline=self.pipeline,
            verdict=model.decide(verdict) if model else verdict,
            objects=objects,
            features=dict(features or {}),
            tables=dict(tables or {}),
            arrays=dict(arrays or {}),
            settings=self.settings.model_dump(mode="json"),
            facts=dict(facts),
            timings=self._timings,
            provenance={
                "input": path and str(path.absolute()),
                "sources": self._sources,
                "checksum": checksum,
                "sketch": sketch(sample),
                "simulated": simulated,
                "model": model and _describe(model),
                **provenance.environment(self._choice),
            },
        )


def _describe(model: Model) -> dict[str, Any]:
    return {
        "identity": model.identity,
        "classes": model.classes,
        "subjects": len(model.subjects),
        "simulated": model.simulated,
        "created": model.provenance["created"],
        "balanced_accuracy": model.validation and model.validation.balanced_accuracy,
        "subject_decision": dict(vars(model.subject_decision)),
    }
