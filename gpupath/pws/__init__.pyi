# Written by .ci/stubs from the options' classes. Do not edit.
# ruff: noqa
"""From partial wave spectroscopy (PWS) cubes of a slide's cells to their disorder strength, and the subject's class."""

import collections.abc
import gpupath.io.manifest
import gpupath.pipeline.rows
import gpupath.pws.cubes
import gpupath.pws.maps
import gpupath.pws.results
import gpupath.pws.settings
import gpupath.records.model
import gpupath.records.validation
import numpy
import numpy.typing
import os
import pathlib
import typing
from gpupath.pws.results import EXPORTS
from gpupath.pws.settings import NAME
from gpupath.pws.maps import Analyzer
from gpupath.pws.cubes import Cube
from gpupath.pws.settings import Facts
from gpupath.pws.maps import Maps
from gpupath.pws.acquisition import Plan
from gpupath.pws.results import Result
from gpupath.pws.settings import Settings
from gpupath.pws.settings import Simulation
from gpupath.pws.cubes import Specimen
from gpupath.pws.settings import Spectral
from gpupath.pws.settings import Training
from gpupath.pws.reading import companions
from gpupath.pws.simulation.rig import rehearsal
from gpupath.pws.simulation.rig import scene
from gpupath.pws.check import self_check

__all__ = [
    "EXPORTS",
    "NAME",
    "UNUSED_IN_TRAINING",
    "Analyzer",
    "Cube",
    "Facts",
    "Maps",
    "PerSpecimen",
    "Plan",
    "Result",
    "Settings",
    "Simulation",
    "Specimen",
    "Spectral",
    "Training",
    "analyze",
    "companions",
    "disorder",
    "evaluate",
    "read",
    "rehearsal",
    "scene",
    "self_check",
    "simulate",
    "train",
]
UNUSED_IN_TRAINING = ("sigma", "ld", "reflectance", "labels")
PerSpecimen = Facts

def analyze(
    source: str | os.PathLike[str] | gpupath.pws.cubes.Specimen,
    model: gpupath.records.model.Model | str | os.PathLike[str] | None = None,
    device: str = "auto",
    *,
    settings: gpupath.pws.settings.Settings | None = None,
    facts: gpupath.pws.settings.Facts | None = None,
    band_nm: collections.abc.Sequence[float] = (510.0, 690.0),
    cutoff_per_nm: float = 0.2,
    filter_order: int = 2,
    trend_order: int = 0,
    lags: int = 7,
    subtract_lowest: bool = False,
    dust_um: float = 0.75,
    max_saturated: float = 0.002,
    min_sharpness: float = 0.4,
    max_motion: float = 1.0,
    max_noise: float = 0.8,
    max_drift: float = 0.05,
    max_ripple: float = 0.3,
    max_reference_age_h: float = 8.0,
    min_relative_sharpness: float = 0.8,
    min_ld_defined: float = 0.5,
    min_cells: int = 5,
    margin: float = 0.2,
    reference: pathlib.Path | str | None = None,
    roi: str | None = None,
    wavelengths_nm: collections.abc.Sequence[float] | None = None,
    dark_counts: float | None = None,
    linearity: collections.abc.Sequence[float] | None = None,
    exposure_ms: float | None = None,
    reference_exposure_ms: float | None = None,
    pixel_um: float | None = None,
    bit_depth: int | None = None,
    axes: str | None = None,
) -> gpupath.pws.results.Result:
    """Measure the disorder strength of one slide's cells and, with a model, classify its subject.

    Args:
        source: a path that `read` takes, or a `Specimen`.
        model: a model from `train`, or its path.
        device: `auto`, `cpu` or `cuda`.
        options: those of `Settings` and, for a path, of `Facts`.

    Returns:
        `objects` has a row a cell: its `sigma`, `ld` and `reflectance`, its quality, and why it was `withheld`, if it
        was. `features` are the means over the cells that are `used`, and over the unsuitable ones.

    Example:
        >>> result = pws.analyze("slide-07", "model.h5")
        >>> result.verdict.label, result.features["ld_mean"]"""

def disorder(
    cube: numpy.typing.NDArray[typing.Any],
    reference: numpy.typing.NDArray[typing.Any],
    *,
    wavelengths_nm: collections.abc.Sequence[float] | numpy.ndarray,
    dark_counts: float = 0.0,
    linearity: collections.abc.Sequence[float] = (1.0,),
    exposure_ms: float = 1.0,
    reference_exposure_ms: float | None = None,
    pixel_um: float | None = None,
    stray: numpy.typing.NDArray[typing.Any] | None = None,
    device: str = "auto",
    spectral: gpupath.pws.settings.Spectral | None = None,
    band_nm: collections.abc.Sequence[float] = (510.0, 690.0),
    cutoff_per_nm: float = 0.2,
    filter_order: int = 2,
    trend_order: int = 0,
    lags: int = 7,
    subtract_lowest: bool = False,
    dust_um: float = 0.75,
) -> gpupath.pws.maps.Maps:
    """Each pixel's sigma, disorder strength and reflectance. For many cubes with one reference, use `Analyzer`.

    Args:
        cube: the camera's counts, (wavelength, y, x), as a NumPy or a CuPy array.
        reference: the same of bare substrate.
        wavelengths_nm: of the planes, rising or falling; or the first, the last and the step.
        dark_counts: what a pixel reads with no light.
        linearity: the camera's correction, as the coefficients of x, x^2, ... where x is the counts above the dark.
        exposure_ms: of the cube.
        reference_exposure_ms: by default the cube's.
        pixel_um: the size of a pixel. Without it, the reference is not blurred against dust.
        stray: counts from a sample that reflects nothing, at the reference's exposure. They are taken off both.
        device: `auto`, `cpu` or `cuda`.
        options: those of `Spectral`.

    Returns:
        `sigma`, `ld` and `reflectance`, each (y, x). They stay on the device: `gpupath.device.to_host` fetches one.

    Example:
        >>> maps = pws.disorder(cube, reference, wavelengths_nm=range(500, 701, 2), dark_counts=100)
        >>> float(maps.sigma[cell].mean())"""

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
    facts: gpupath.pws.settings.Facts | None = None,
    grouping: gpupath.pipeline.rows.Grouping | None = None,
    reference: pathlib.Path | str | None = None,
    roi: str | None = None,
    wavelengths_nm: collections.abc.Sequence[float] | None = None,
    dark_counts: float | None = None,
    linearity: collections.abc.Sequence[float] | None = None,
    exposure_ms: float | None = None,
    reference_exposure_ms: float | None = None,
    pixel_um: float | None = None,
    bit_depth: int | None = None,
    axes: str | None = None,
    row_subjects: bool = False,
    label_column: str = "label",
    subject_column: str = "subject",
) -> gpupath.records.validation.Validation:
    """Test a model on subjects that it was not trained on. Options are those of `Facts` and `Grouping`.

    Example:
        >>> pws.evaluate("new/manifest.csv", "model.h5").balanced_accuracy"""

def read(
    path: str | os.PathLike[str],
    *,
    facts: gpupath.pws.settings.Facts | None = None,
    reference: pathlib.Path | str | None = None,
    roi: str | None = None,
    wavelengths_nm: collections.abc.Sequence[float] | None = None,
    dark_counts: float | None = None,
    linearity: collections.abc.Sequence[float] | None = None,
    exposure_ms: float | None = None,
    reference_exposure_ms: float | None = None,
    pixel_um: float | None = None,
    bit_depth: int | None = None,
    axes: str | None = None,
) -> gpupath.pws.cubes.Specimen:
    """Open one slide's cubes. Only the reference is read at once, and each other cube when it is reached.

    Args:
        path: a folder of pwspy's folders (`Cell1`, `Cell2`, ...) or of stacks; one such folder or stack; or a
            `.raw.h5` recording. In a folder, `Reference` is the reference and `Stray` the stray light, and a
            `cells.csv` may give for each `cube` its `slide_id` and whether it is `suitable`.
        facts: those of `Facts`. Stacks need `wavelengths_nm` and `dark_counts`.

    Example:
        >>> specimen = pws.read("slide-07", reference="slide-07/Cell999")"""

def simulate(
    folder: str | os.PathLike[str],
    *,
    simulation: gpupath.pws.settings.Simulation | None = None,
    seed: int = 0,
    subjects: int = 10,
    cells: int = 8,
    unsuitable: int = 4,
    difference: float = 0.2,
    side_px: int = 64,
) -> pathlib.Path:
    """Write a simulated study into a new folder, and give its `manifest.csv`. Options are those of `Simulation`.

    Each cell's folder has its true outline as `ROI_true.tif`, and each slide's `cells.csv` says which are suitable.

    Example:
        >>> model = pws.train(pws.simulate("study", subjects=8))"""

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
    settings: gpupath.pws.settings.Settings | None = None,
    facts: gpupath.pws.settings.Facts | None = None,
    training: gpupath.pws.settings.Training | None = None,
    band_nm: collections.abc.Sequence[float] = (510.0, 690.0),
    cutoff_per_nm: float = 0.2,
    filter_order: int = 2,
    trend_order: int = 0,
    lags: int = 7,
    subtract_lowest: bool = False,
    dust_um: float = 0.75,
    max_saturated: float = 0.002,
    min_sharpness: float = 0.4,
    max_motion: float = 1.0,
    max_noise: float = 0.8,
    max_drift: float = 0.05,
    max_ripple: float = 0.3,
    max_reference_age_h: float = 8.0,
    min_relative_sharpness: float = 0.8,
    min_ld_defined: float = 0.5,
    min_cells: int = 5,
    margin: float = 0.2,
    reference: pathlib.Path | str | None = None,
    roi: str | None = None,
    wavelengths_nm: collections.abc.Sequence[float] | None = None,
    dark_counts: float | None = None,
    linearity: collections.abc.Sequence[float] | None = None,
    exposure_ms: float | None = None,
    reference_exposure_ms: float | None = None,
    pixel_um: float | None = None,
    bit_depth: int | None = None,
    axes: str | None = None,
    row_subjects: bool = False,
    label_column: str = "label",
    subject_column: str = "subject",
    positive: str | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    hold_out: str | None = None,
    learning_curve: bool = False,
    folds: int = 5,
) -> gpupath.records.model.Model:
    """Fit a classifier to each slide's mean sigma and Ld, and validate it on subjects that are left out.

    Args:
        study: a manifest with a slide a row (`path`, `label`, `subject`), or its rows.
        device: `auto`, `cpu` or `cuda`.
        measure: gives the rows' results; by default they are measured here, one after another.
        options: those of `Settings`, `Facts` and `Training`.

    Returns:
        A model. Its table `effect_sizes` compares the classes on suitable cells, and on unsuitable ones.

    Example:
        >>> model = pws.train("study/manifest.csv", positive="cancer")"""
