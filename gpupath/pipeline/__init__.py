"""What a pipeline is to the rest of gpupath, and the steps that all of them share."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, TypeAlias, cast

import numpy as np

from gpupath import PIPELINES, records
from gpupath.device import Device
from gpupath.errors import Error, suggestion
from gpupath.io.files import PathLike
from gpupath.io.manifest import Row
from gpupath.io.store import hdf5
from gpupath.io.store.recording import Header
from gpupath.options import Options
from gpupath.pipeline.acquisition import Plan, Scene
from gpupath.pipeline.exports import Writer
from gpupath.records import Model, Validation
from gpupath.records.storage import from_tree

ModelLike: TypeAlias = Model | PathLike

Measure: TypeAlias = Callable[[Sequence[Row], Model | None, Mapping[str, Any]], Iterator[Any]]
"""Gives the `Result` of each row, in order, under a model and options. `train` and `evaluate` take one, so that
their specimens can be measured on a cluster or found ready on the disk."""


class Pipeline(Protocol):
    """The names that the module `gpupath.NAME` provides. `live`, `batch` and `cli` use no others."""

    NAME: str
    Settings: type[Options]
    """How specimens are analysed. They travel with a model."""
    PerSpecimen: type[Options]
    """What a row of a manifest may give: the `Facts` of acquisition, and any choices. They never come from a model."""
    Training: type[Options]
    """How a model is fitted and validated."""
    Simulation: type[Options]
    Plan: type[Plan]
    """How a specimen is acquired live: the `[scan]` table of a rig file."""
    Result: type[records.Result]
    """What `analyze` gives, and `load` for a saved one."""
    EXPORTS: Mapping[str, Writer]
    """The formats that a result is exported in, by the file's ending."""
    UNUSED_IN_TRAINING: tuple[str, ...]
    """The arrays of a result that `train` and `evaluate` never look at, and that need not be stored for them."""

    def read(self, path: PathLike, **facts: Any) -> Any:
        """A specimen, on the host."""

    def companions(self, path: Path) -> list[Path]:
        """The other files and folders that `read` takes the specimen from. For a folder, none means all of it."""

    def analyze(
        self, source: Any, model: ModelLike | None = None, device: str = "auto", **options: Any
    ) -> records.Result:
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

    def scene(self, plan: Any, simulation: Any, number: int, frame_shape: tuple[int, ...]) -> Scene:
        """The `number`th specimen of simulated instruments, of a subject that no simulated study has."""

    def rehearsal(self, plan: Any, header: Header) -> Any:
        """A small made-up specimen like the rig's, whose analysis compiles the kernels and tries the model."""

    def self_check(self, device: Device) -> dict[str, np.ndarray]:
        """Run every kernel of the pipeline on a small fixed input, and give the outputs by step."""


def get(name: str) -> Pipeline:
    """The pipeline of this name."""
    if name not in PIPELINES:
        raise Error(f"There is no pipeline {name!r}. {suggestion(name, PIPELINES)}")
    return cast(Pipeline, import_module(f"gpupath.{name}"))


def load(path: PathLike, images: bool = True, without: Collection[str] = ()) -> Model | records.Result:
    """Open a saved model or result, of this release or of any earlier one.

    Args:
        path: an `.h5` file from `save`, `analyze --out`, `train`, `batch` or `live`.
        images: whether to read a result's stacks and pictures too. Its tables alone come many times sooner.
        without: any other `arrays` and `tables` of a result to leave out, as in `["arrays/nuclei", "tables"]`.

    Returns:
        A `Model`, or the `Result` of the file's pipeline, with its arrays on the host.

    Example:
        >>> result = gpupath.load("result.h5")
        >>> result.verdict.label, len(result.objects)
    """
    with hdf5.opened(path) as file:
        kind = hdf5.require_kind(file, "model", "result")
        tree = hdf5.read_tree(file) if kind == "model" else hdf5.read_tree(file, images, without)
    for part in ("arrays", "tables") if without or not images else ():
        if isinstance(tree.get(part), dict):
            tree[part] = {name: value for name, value in tree[part].items() if value is not None}
    name = str(tree.get("pipeline"))
    record = Model if kind == "model" else get(name).Result if name in PIPELINES else records.Result
    return from_tree(record, tree, f"{path} is damaged: its {kind}")
