"""A first run: for each pipeline, simulate a study, train on it, and classify a specimen from another study."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from gpupath import PIPELINES, pipeline
from gpupath.io.manifest import read_manifest
from gpupath.pipeline.rows import row_options
from gpupath.records import Model, Result


class _Size(NamedTuple):
    """Options that keep one pipeline's part small."""

    subjects: int
    simulation: dict[str, Any]
    training: dict[str, Any]


_SIZES = {
    "volume": _Size(10, {"shape": (40, 112, 112), "spacing_um": (1.0, 0.8, 0.8)}, {}),
    "slide": _Size(4, {"objects": 60}, {"folds": 2, "max_features": 7, "min_cells": 10}),
    "spectra": _Size(80, {}, {"max_channels": 2}),
    "pws": _Size(8, {"cells": 5, "unsuitable": 1, "side_px": 32}, {"positive": "cancer"}),
}


class Example(NamedTuple):
    model: Model
    result: Result
    truth: str | None
    """The class that the simulator gave the specimen, where specimens have one."""


def run(folder: Path, device: str = "auto", names: Iterable[str] = PIPELINES) -> Iterator[Example]:
    """Each named pipeline's example as it is ready. Studies, models and results are kept under `folder`."""
    for name in names:
        steps, own = pipeline.get(name), folder / name
        subjects, simulation, training = _SIZES[name]
        model = steps.train(steps.simulate(own / "study", seed=1, subjects=subjects, **simulation), device, **training)
        model.save(own / "model.h5")
        row = read_manifest(steps.simulate(own / "new", seed=2, subjects=1, **simulation))[0]
        result = steps.analyze(row.path, model, device, **row_options(name, row, {}))
        result.save(own / "result.h5")
        yield Example(model, result, row.label)
