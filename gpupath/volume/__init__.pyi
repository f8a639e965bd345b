# Written by .ci/stubs from the options' classes. Do not edit.
# ruff: noqa
"""From a label-free z-stack to its nuclei, their shape and arrangement, and the tumour type."""

import collections.abc
import gpupath.io.images.stacks
import gpupath.io.manifest
import gpupath.pipeline.rows
import gpupath.records.model
import gpupath.records.validation
import gpupath.volume.nuclei
import gpupath.volume.results
import gpupath.volume.segment.supervoxels
import gpupath.volume.selector
import gpupath.volume.settings
import numpy.typing
import os
import pathlib
import typing
from gpupath.volume.exports import EXPORTS
from gpupath.volume.settings import NAME
from gpupath.volume.settings import Facts
from gpupath.volume.acquisition import Plan
from gpupath.volume.results import Result
from gpupath.volume.settings import Settings
from gpupath.volume.settings import Simulation
from gpupath.volume.settings import Training
from gpupath.volume.reading import companions
from gpupath.volume.segment.entropy import local_entropy
from gpupath.volume.measure.features import measure_nuclei
from gpupath.volume.simulation.rig import rehearsal
from gpupath.volume.analysis import revise
from gpupath.volume.simulation.rig import scene
from gpupath.volume.check import self_check
from gpupath.volume.simulation.tissue import simulate_stack

__all__ = [
    "EXPORTS",
    "NAME",
    "UNUSED_IN_TRAINING",
    "Facts",
    "PerSpecimen",
    "Plan",
    "Result",
    "Settings",
    "Simulation",
    "Training",
    "analyze",
    "companions",
    "evaluate",
    "find_nuclei",
    "local_entropy",
    "measure_nuclei",
    "read",
    "rehearsal",
    "revise",
    "scene",
    "self_check",
    "simulate",
    "simulate_stack",
    "supervoxels",
    "train",
]
UNUSED_IN_TRAINING = ("image", "supervoxels")
PerSpecimen = Facts

def analyze(
    source: str | os.PathLike[str] | gpupath.io.images.stacks.Stack | numpy.typing.NDArray[typing.Any],
    model: gpupath.records.model.Model | str | os.PathLike[str] | None = None,
    device: str = "auto",
    *,
    nuclei: str | os.PathLike[str] | numpy.typing.NDArray[typing.Any] | None = None,
    settings: gpupath.volume.settings.Settings | None = None,
    facts: gpupath.volume.settings.Facts | None = None,
    entropy_levels: int = 8,
    entropy_neighbourhood: typing.Literal["3x3", "3x3x3"] = "3x3x3",
    max_iterations: int = 10,
    tolerance: float = 0.2,
    compactness: float = 20.0,
    entropy_weight: float = 8.0,
    diameter_um: float = 9.0,
    polarity: typing.Literal["dark", "bright"] = "dark",
    supervoxels_across: float = 3.0,
    min_nuclei: int = 10,
    max_saturated: float = 0.02,
    margin: float = 0.2,
    spacing_um: collections.abc.Sequence[float] | None = None,
    channel: int | str | None = None,
    series: int | str | None = None,
    time: int | str | None = None,
    axes: str | None = None,
    bit_depth: int | None = None,
) -> gpupath.volume.results.Result:
    """Find and measure the nuclei of one stack and, with a model, name the tumour type.

    Args:
        source: a path; what `read` gave; or a NumPy or CuPy array, (z, y, x), (y, x) or (z, y, x, 3).
        model: a model from `train`, or its path.
        device: `auto`, `cpu` or `cuda`.
        nuclei: a finished label image or its path, which is measured in place of finding nuclei.
        options: those of `Settings` and `Facts`. An array needs `spacing_um`.

    Returns:
        `objects` is the table of `measure_nuclei`, and `features` its statistics. `arrays` holds the `image`, the
        `nuclei` and, where nuclei were found, the `supervoxels`, all (z, y, x) and still on the device. An array
        that was given on that device is not copied, so save the result before writing to it again."""

def evaluate(
    study: str | os.PathLike[str] | collections.abc.Sequence[gpupath.io.manifest.Row],
    model: gpupath.records.model.Model | str | os.PathLike[str],
    device: str = "auto",
    measure: collections.abc.Callable[
        [
            collections.abc.Sequence[gpupath.io.manifest.Row],
            gpupath.records.model.Model | None,
            collections.abc.Mapping[str, typing.Any],
        ],
        collections.abc.Iterator[typing.Any],
    ]
    | None = None,
    *,
    facts: gpupath.volume.settings.Facts | None = None,
    grouping: gpupath.pipeline.rows.Grouping | None = None,
    spacing_um: collections.abc.Sequence[float] | None = None,
    channel: int | str | None = None,
    series: int | str | None = None,
    time: int | str | None = None,
    axes: str | None = None,
    bit_depth: int | None = None,
    nuclei: pathlib.Path | str | None = None,
    row_subjects: bool = False,
    label_column: str = "label",
    subject_column: str = "subject",
) -> gpupath.records.validation.Validation:
    """Test a model on subjects that it was not trained on. Options are those of `Facts`, and `row_subjects`."""

def find_nuclei(
    image: numpy.typing.NDArray[typing.Any],
    spacing_um: collections.abc.Sequence[float],
    *,
    selector: gpupath.volume.selector.Selector | None = None,
    settings: gpupath.volume.nuclei.NucleusSettings | None = None,
    entropy_levels: int = 8,
    entropy_neighbourhood: typing.Literal["3x3", "3x3x3"] = "3x3x3",
    max_iterations: int = 10,
    tolerance: float = 0.2,
    compactness: float = 20.0,
    entropy_weight: float = 8.0,
    diameter_um: float = 9.0,
    polarity: typing.Literal["dark", "bright"] = "dark",
    supervoxels_across: float = 3.0,
) -> numpy.typing.NDArray[typing.Any]:
    """Label the nuclei of an image.

    Args:
        image: (y, x), (z, y, x) or (z, y, x, 3), of any type and scale, on either device.
        spacing_um: the voxel's size as (z, y, x), or (y, x) for a single plane.
        selector: one that was fitted to labels or clicks, in place of the automatic one.
        settings: `diameter_um`, `polarity` ("dark" or "bright"), and the other fields of `NucleusSettings`.

    Returns:
        int32 labels with the image's spatial shape, on its device; 0 is the background."""

def read(
    path: str | os.PathLike[str],
    spacing_um: collections.abc.Sequence[float] | None = None,
    channel: int | str | None = None,
    series: int | str | None = None,
    time: int | str | None = None,
    *,
    facts: gpupath.volume.settings.Facts | None = None,
    axes: str | None = None,
    bit_depth: int | None = None,
    nuclei: pathlib.Path | str | None = None,
) -> gpupath.io.images.stacks.Stack:
    """Read a stack from a file, a folder of numbered slices or a `.raw.h5` recording.

    `spacing_um` (z, y, x) replaces the file's. `channel`, `series` and `time` are names or numbers from 0, and are
    needed only where there are several. The other `Facts` are `axes` and `bit_depth`."""

def simulate(
    folder: str | os.PathLike[str],
    *,
    simulation: gpupath.volume.settings.Simulation | None = None,
    seed: int = 0,
    subjects: int = 15,
    shape: collections.abc.Sequence[int] = (48, 256, 256),
    spacing_um: collections.abc.Sequence[float] = (1.0, 0.4, 0.4),
) -> pathlib.Path:
    """Write a simulated study into a new folder, and give its `manifest.csv`. Options are those of `Simulation`.

    `true_nuclei.csv` beside it is the same study with each stack's true label image in the column `nuclei`."""

def supervoxels(
    image: numpy.typing.NDArray[typing.Any],
    spacing_um: collections.abc.Sequence[float],
    size_um: float,
    *,
    settings: gpupath.volume.segment.supervoxels.SupervoxelSettings | None = None,
    entropy_levels: int = 8,
    entropy_neighbourhood: typing.Literal["3x3", "3x3x3"] = "3x3x3",
    max_iterations: int = 10,
    tolerance: float = 0.2,
    compactness: float = 20.0,
    entropy_weight: float = 8.0,
) -> numpy.typing.NDArray[typing.Any]:
    """Cut an image into compact, connected regions of like colour and entropy.

    Args:
        image: (y, x), (z, y, x) or (z, y, x, 3), of any type and scale, on either device.
        spacing_um: the voxel's size as (z, y, x).
        size_um: the step of the grid of seeds.
        settings: the fields of `SupervoxelSettings`, such as `max_iterations`.

    Returns:
        int32 labels from 1, with the image's spatial shape, on its device."""

def train(
    study: str | os.PathLike[str] | collections.abc.Sequence[gpupath.io.manifest.Row],
    device: str = "auto",
    measure: collections.abc.Callable[
        [
            collections.abc.Sequence[gpupath.io.manifest.Row],
            gpupath.records.model.Model | None,
            collections.abc.Mapping[str, typing.Any],
        ],
        collections.abc.Iterator[typing.Any],
    ]
    | None = None,
    *,
    settings: gpupath.volume.settings.Settings | None = None,
    facts: gpupath.volume.settings.Facts | None = None,
    training: gpupath.volume.settings.Training | None = None,
    entropy_levels: int = 8,
    entropy_neighbourhood: typing.Literal["3x3", "3x3x3"] = "3x3x3",
    max_iterations: int = 10,
    tolerance: float = 0.2,
    compactness: float = 20.0,
    entropy_weight: float = 8.0,
    diameter_um: float = 9.0,
    polarity: typing.Literal["dark", "bright"] = "dark",
    supervoxels_across: float = 3.0,
    min_nuclei: int = 10,
    max_saturated: float = 0.02,
    margin: float = 0.2,
    spacing_um: collections.abc.Sequence[float] | None = None,
    channel: int | str | None = None,
    series: int | str | None = None,
    time: int | str | None = None,
    axes: str | None = None,
    bit_depth: int | None = None,
    nuclei: pathlib.Path | str | None = None,
    row_subjects: bool = False,
    label_column: str = "label",
    subject_column: str = "subject",
    max_pairings: int = 400,
    folds: int = 5,
) -> gpupath.records.model.Model:
    """Fit a model to a manifest, and validate it on subjects that are left out.

    Rows with a `label` teach the tumour type, and rows with `annotations` teach the nucleus selector. A fold's selector
    never sees the annotations of the subjects that it is tested on. With no labels at all, the model is a selector
    alone. Options are those of `Settings`, `Facts` and `Training`."""
