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
import numpy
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
    segmenter: collections.abc.Callable[[numpy.ndarray, tuple[float, ...]], typing.Any] | str | None = None,
    settings: gpupath.volume.settings.Settings | None = None,
    facts: gpupath.volume.settings.Facts | None = None,
    entropy_levels: int = 8,
    entropy_neighbourhood: typing.Literal["3x3", "3x3x3"] = "3x3x3",
    max_iterations: int = 10,
    tolerance: float = 0.2,
    compactness: float = 20.0,
    entropy_weight: float = 8.0,
    supervoxels_across: float = 3.0,
    diameter_um: float | None = None,
    polarity: typing.Optional[typing.Literal["dark", "bright"]] = None,
    min_nuclei: int = 10,
    max_saturated: float = 0.02,
    margin: float = 0.2,
    spacing_um: collections.abc.Sequence[float] | None = None,
    channel: int | str | None = None,
    series: int | str | None = None,
    time: int | str | None = None,
    axes: str | None = None,
    bit_depth: int | None = None,
    measure_channels: collections.abc.Sequence[str] | None = None,
) -> gpupath.volume.results.Result:
    """Find and measure the nuclei of one stack and, with a model, name the tumour type.

    Args:
        source: a path; what `read` gave; or a NumPy or CuPy array, (z, y, x), (y, x) or (z, y, x, 3), which needs
            `spacing_um`.
        model: a model from `train`, or its path. It gives no class to nuclei that came about otherwise than its own.
        device: `auto`, `cpu` or `cuda`.
        nuclei: a finished label image or its path, which is measured in place of finding nuclei.
        segmenter: a `function(image, spacing_um)` that gives a label image, or its `module:name`, to find them by.

    Returns:
        `objects` is the table of `measure_nuclei`, and `features` its statistics. The `image`, the `nuclei` and the
        `supervoxels` are (z, y, x) and still on the device. An array that was given on that device is not copied, so
        save the result before writing to it again.

    Example:
        >>> result = volume.analyze("stack.ome.tif", model="model.h5")
        >>> result.verdict, result.objects["volume_um3"].mean()"""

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
    segmenter: collections.abc.Callable[[numpy.ndarray, tuple[float, ...]], typing.Any] | str | None = None,
    facts: gpupath.volume.settings.Facts | None = None,
    grouping: gpupath.pipeline.rows.Grouping | None = None,
    spacing_um: collections.abc.Sequence[float] | None = None,
    channel: int | str | None = None,
    series: int | str | None = None,
    time: int | str | None = None,
    axes: str | None = None,
    bit_depth: int | None = None,
    nuclei: pathlib.Path | str | None = None,
    measure_channels: collections.abc.Sequence[str] | None = None,
    row_subjects: bool = False,
    label_column: str = "label",
    subject_column: str = "subject",
) -> gpupath.records.validation.Validation:
    """Test a model on subjects that it was not trained on.

    Args:
        study: the path of a manifest with a `label` in every row, or its rows.
        model: from `train`, or its path.
        device: `auto`, `cpu` or `cuda`.
        measure: gives the results of rows, in place of analysing them in this process.
        segmenter: the one that the model was trained with, if any.

    Example:
        >>> volume.evaluate("new/manifest.csv", "model.h5").balanced_accuracy"""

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
    supervoxels_across: float = 3.0,
    diameter_um: float | None = None,
    polarity: typing.Optional[typing.Literal["dark", "bright"]] = None,
) -> numpy.typing.NDArray[numpy.int32]:
    """Label the nuclei of an image. Their diameter and polarity are estimated, unless they are given.

    Args:
        image: (y, x), (z, y, x) or (z, y, x, 3), of any type and scale, on either device.
        spacing_um: the voxel's size as (z, y, x), or (y, x) for a single plane.
        selector: one that was fitted to labels or clicks, in place of the automatic one.

    Returns:
        int32 labels with the image's spatial shape, on its device; 0 is the background.

    Example:
        >>> image, _, spacing_um = volume.simulate_stack(seed=1, shape=(32, 128, 128))
        >>> labels = volume.find_nuclei(image, spacing_um=spacing_um)"""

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
    measure_channels: collections.abc.Sequence[str] | None = None,
) -> gpupath.io.images.stacks.Stack:
    """Read a stack from a file, a folder of numbered slices or a `.raw.h5` recording.

    Args:
        path: of the file or folder.
        spacing_um: the voxel size as (z, y, x), in place of the file's.
        channel: by name or by number from 0. Like `series` and `time`, it is needed only where there are several.
        series: the scene or dataset.
        time: the time point.

    Returns:
        A stack whose `image` is (z, y, x) or (z, y, x, 3), on the host, with its `spacing_um`.

    Example:
        >>> stack = volume.read("stack.czi", channel="CARS")
        >>> stack.image.shape, stack.spacing_um"""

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
    segmenter: collections.abc.Callable[[numpy.ndarray, tuple[float, ...]], typing.Any] | str | None = None,
    settings: gpupath.volume.settings.Settings | None = None,
    facts: gpupath.volume.settings.Facts | None = None,
    training: gpupath.volume.settings.Training | None = None,
    entropy_levels: int = 8,
    entropy_neighbourhood: typing.Literal["3x3", "3x3x3"] = "3x3x3",
    max_iterations: int = 10,
    tolerance: float = 0.2,
    compactness: float = 20.0,
    entropy_weight: float = 8.0,
    supervoxels_across: float = 3.0,
    diameter_um: float | None = None,
    polarity: typing.Optional[typing.Literal["dark", "bright"]] = None,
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
    measure_channels: collections.abc.Sequence[str] | None = None,
    row_subjects: bool = False,
    label_column: str = "label",
    subject_column: str = "subject",
    positive: str | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    hold_out: str | None = None,
    learning_curve: bool = False,
    max_pairings: int = 400,
    folds: int = 5,
) -> gpupath.records.model.Model:
    """Fit a model to a manifest, and validate it on subjects that are left out.

    Rows with a `label` teach the tumour type, and rows with `annotations` teach which nuclei to choose and how to
    outline them. No fold is taught by the annotations of the subjects that it is tested on. With no labels at all, the
    model is a selector alone. A diameter or polarity that is not given is settled once, and travels with the model.

    Args:
        study: the path of a manifest, or its rows.
        device: `auto`, `cpu` or `cuda`.
        measure: gives the results of rows, in place of analysing them in this process.
        segmenter: as for `analyze`. The model records its name, and never imports it.

    Example:
        >>> model = volume.train("study/manifest.csv")
        >>> model.validation.balanced_accuracy, model.settings["diameter_um"]"""
