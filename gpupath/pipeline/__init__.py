"""What a pipeline is to the rest of gpupath, and the steps that all three share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, TypeAlias, cast

import numpy as np

from gpupath import PIPELINES
from gpupath.device import Device
from gpupath.errors import Error, suggestion
from gpupath.io.files import PathLike
from gpupath.io.manifest import Row
from gpupath.io.records import Model, Result, Validation
from gpupath.options import Options
from gpupath.pipeline.acquisition import Plan

ModelLike: TypeAlias = Model | PathLike

Measure: TypeAlias = Callable[[Sequence[Row], Model | None, Mapping[str, Any]], Iterator[Result]]
"""Gives the result of each row, in order, under a model and options. `train` and `evaluate` take one, so that
their specimens can be measured on a cluster or found ready on the disk."""


class Pipeline(Protocol):
    """The names that the module `gpupath.NAME` provides. `live`, `batch` and `cli` use no others."""

    NAME: str
    Settings: type[Options]
    """How specimens are analysed. They travel with a model."""
    Facts: type[Options]
    """How a specimen was acquired. They never come from a model."""
    Training: type[Options]
    """How a model is fitted and validated."""
    Simulation: type[Options]
    Plan: type[Plan]
    """How a specimen is acquired live: the `[scan]` table of a rig file."""
    UNUSED_IN_TRAINING: tuple[str, ...]
    """The arrays of a result that `train` and `evaluate` never look at, and that need not be stored for them."""

    def read(self, path: PathLike, **facts: Any) -> Any:
        """A specimen, on the host."""

    def companions(self, path: Path) -> list[Path]:
        """The files and folders besides `path` that `read` takes the specimen from."""

    def analyze(self, source: Any, model: ModelLike | None = None, device: str = "auto", **options: Any) -> Result:
        """From a path, an array or what `read` gave, to a result. Options are `Settings` and `Facts`."""

    def train(self, study: Any, device: str = "auto", measure: Measure | None = None, **options: Any) -> Model:
        """Fit and validate a model on a manifest. Options are `Settings`, `Facts` and `Training`."""

    def evaluate(
        self,
        study: Any,
        model: ModelLike,
        device: str = "auto",
        measure: Measure | None = None,
        **options: Any,
    ) -> Validation:
        """Test a model on new subjects. Options are `Facts` and `row_subjects`."""

    def simulate(self, folder: PathLike, **options: Any) -> Path:
        """Write a simulated, labelled study and give its manifest. Options are `Simulation`."""

    def self_check(self, device: Device) -> dict[str, np.ndarray]:
        """Run every kernel of the pipeline on a small fixed input, and give the outputs by step."""


def get(name: str) -> Pipeline:
    """The pipeline of this name."""
    if name not in PIPELINES:
        raise Error(f"There is no pipeline {name!r}. {suggestion(name, PIPELINES)}")
    return cast(Pipeline, import_module(f"gpupath.{name}"))
