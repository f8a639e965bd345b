# Written by .ci/stubs from the options' classes. Do not edit.
# ruff: noqa
"""Tiles of a stained smear: a slide-map, its objects, and a ranked stage list of the cells that are fit for PWS."""

import collections.abc
import gpupath.device.base
import gpupath.io.manifest
import gpupath.pipeline.rows
import gpupath.records.model
import gpupath.records.validation
import gpupath.slide.results
import gpupath.slide.settings
import gpupath.slide.stitch.slidemap
import numpy.typing
import os
import pandas
import pathlib
import typing
from gpupath.slide.exports import EXPORTS
from gpupath.slide.measure.features import FEATURES
from gpupath.slide.settings import NAME
from gpupath.slide.settings import Choices
from gpupath.slide.settings import Facts
from gpupath.slide.settings import PerSpecimen
from gpupath.slide.acquisition import Plan
from gpupath.slide.results import Result
from gpupath.slide.select.selector import Selector
from gpupath.slide.settings import Settings
from gpupath.slide.settings import Simulation
from gpupath.slide.stitch.slidemap import SlideMap
from gpupath.slide.stitch.tiles import Tiles
from gpupath.slide.settings import Training
from gpupath.slide.reading import companions
from gpupath.learn.selection import effect_size
from gpupath.slide.select.selector import fit
from gpupath.slide.examples import label_objects
from gpupath.slide.results import label_region
from gpupath.slide.results import outlines
from gpupath.slide.scan import plan_scan
from gpupath.slide.stitch.registration import register_tiles
from gpupath.slide.simulation.rig import rehearsal
from gpupath.slide.results import reopen
from gpupath.slide.simulation.rig import scene
from gpupath.slide.check import self_check
from gpupath.slide.select.travel import travel_order
from gpupath.slide.results import write_positions

__all__ = [
    "EXPORTS",
    "FEATURES",
    "NAME",
    "UNUSED_IN_TRAINING",
    "Choices",
    "Facts",
    "PerSpecimen",
    "Plan",
    "Result",
    "Selector",
    "Settings",
    "Simulation",
    "SlideMap",
    "Tiles",
    "Training",
    "analyze",
    "companions",
    "detect_objects",
    "effect_size",
    "evaluate",
    "fit",
    "label_objects",
    "label_region",
    "measure_objects",
    "outlines",
    "plan_scan",
    "read",
    "register_tiles",
    "rehearsal",
    "reopen",
    "scene",
    "self_check",
    "simulate",
    "train",
    "travel_order",
    "write_positions",
]
UNUSED_IN_TRAINING = ("overview", "crops")

def analyze(
    source: typing.Any,
    model: gpupath.records.model.Model | str | os.PathLike[str] | None = None,
    device: str = "auto",
    *,
    settings: gpupath.slide.settings.Settings | None = None,
    facts: gpupath.slide.settings.Facts | None = None,
    choices: gpupath.slide.settings.Choices | None = None,
    resolution_um: float = 1.4,
    contrast: float = 0.04,
    smallest_um: float = 14.0,
    largest_um: float = 400.0,
    block_px: int = 1024,
    pixel_um: float | None = None,
    positions: pathlib.Path | str | None = None,
    blank: pathlib.Path | str | None = None,
    grid: collections.abc.Sequence[int] | None = None,
    overlap: float | None = None,
    serpentine: bool = False,
    columns_first: bool = False,
    flip_y: bool | None = None,
    flip_x: bool | None = None,
    swap_axes: bool | None = None,
    origin_um: collections.abc.Sequence[float] | None = None,
    xy_stage: str | None = None,
    registration: bool = True,
    series: int | None = None,
    channels: collections.abc.Sequence[int] | None = None,
    best: int = 30,
    min_cells: int = 10,
) -> gpupath.slide.results.Result:
    """Find and measure a slide's objects. With a model, rank them and choose the best cells.

    Args:
        source: Anything that `read` takes: a folder of tiles, an image file, a recording, an array, or `Tiles`.
        model: From `train`, or its file. With none, all 100 features are measured and no cell is chosen.
        device: `auto`, `cpu` or `cuda`.

    Example:
        >>> result = slide.analyze("scans/patient7", "model.h5", best=20)
        >>> result.verdict.label, result.cells[["stage_x_um", "stage_y_um"]]"""

def detect_objects(
    image: numpy.typing.NDArray[typing.Any],
    *,
    pixel_um: float,
    settings: gpupath.slide.settings.Settings | None = None,
    resolution_um: float = 1.4,
    contrast: float = 0.04,
    smallest_um: float = 14.0,
    largest_um: float = 400.0,
    block_px: int = 1024,
) -> numpy.typing.NDArray[typing.Any]:
    """Find the objects of one image. Cells that overlap are one object.

    Args:
        image: Grey (y, x) or RGB (y, x, 3), from NumPy or CuPy, with objects darker than the glass.
        pixel_um: The size of a pixel on the slide.

    Returns:
        int32 labels (y, x) on the image's device, from 1 in raster order.

    Example:
        >>> labels = slide.detect_objects(image, pixel_um=0.5)"""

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
    facts: gpupath.slide.settings.Facts | None = None,
    choices: gpupath.slide.settings.Choices | None = None,
    grouping: gpupath.pipeline.rows.Grouping | None = None,
    pixel_um: float | None = None,
    positions: pathlib.Path | str | None = None,
    blank: pathlib.Path | str | None = None,
    grid: collections.abc.Sequence[int] | None = None,
    overlap: float | None = None,
    serpentine: bool = False,
    columns_first: bool = False,
    flip_y: bool | None = None,
    flip_x: bool | None = None,
    swap_axes: bool | None = None,
    origin_um: collections.abc.Sequence[float] | None = None,
    xy_stage: str | None = None,
    registration: bool = True,
    series: int | None = None,
    channels: collections.abc.Sequence[int] | None = None,
    best: int = 30,
    min_cells: int = 10,
    row_subjects: bool = False,
    label_column: str = "label",
    subject_column: str = "subject",
) -> gpupath.records.validation.Validation:
    """Test a model on the outlined objects of new subjects. One that is not detected counts as wrong.

    Args:
        study: A manifest like that of `train`, with none of the model's subjects.
        model: From `train`, or its file.
        device: `auto`, `cpu` or `cuda`.
        measure: As for `train`.

    Example:
        >>> slide.evaluate("new/manifest.csv", "model.h5").balanced_accuracy"""

def measure_objects(
    image: numpy.typing.NDArray[typing.Any],
    labels: numpy.typing.NDArray[typing.Any],
    *,
    pixel_um: float,
    features: collections.abc.Sequence[str] = [
        "area_um2",
        "equivalent_diameter_um",
        "major_axis_um",
        "minor_axis_um",
        "eccentricity",
        "ellipse_fill",
        "perimeter_um",
        "circularity",
        "convex_area_um2",
        "solidity",
        "convexity",
        "notch_depth_um",
        "notch_mean_um",
        "notch_spread_um",
        "max_feret_um",
        "min_feret_um",
        "feret_ratio",
        "rectangularity",
        "radius_ratio",
        "triangularity",
        "squareness",
        "pentagonality",
        "straight_edge",
        "sharpest_corner",
        "mean",
        "variance",
        "skewness",
        "kurtosis",
        "histogram_entropy",
        "uniformity",
        "grey_p05",
        "grey_p25",
        "median",
        "grey_p75",
        "grey_p95",
        "total_density_um2",
        "red_share",
        "green_share",
        "blue_share",
        "red_variation",
        "green_variation",
        "blue_variation",
        "saturation",
        "contrast",
        "dissimilarity",
        "homogeneity",
        "correlation",
        "energy",
        "entropy",
        "far_contrast",
        "far_dissimilarity",
        "far_homogeneity",
        "far_correlation",
        "far_energy",
        "far_entropy",
        "gabor_mean",
        "gabor_variance",
        "gabor_peak",
        "gabor_anisotropy",
        "coarse_gabor_mean",
        "coarse_gabor_variance",
        "coarse_gabor_peak",
        "coarse_gabor_anisotropy",
        "gradient_mean",
        "gradient_spread",
        "gradient_peak",
        "ridge_mean",
        "ridge_spread",
        "ridge_peak",
        "speck_count",
        "speck_area_um2",
        "cytoplasm_density",
        "cytoplasm_share",
        "cytoplasm_variation",
        "cytoplasm_skewness",
        "bimodality",
        "layering",
        "thickest",
        "rim_ratio",
        "rim_peak",
        "rim_variation",
        "doubled_share",
        "doubled_offset",
        "nucleus_count",
        "nucleus_area_um2",
        "nucleus_scatter",
        "nucleus_offset",
        "spot_count",
        "spot_area_um2",
        "spot_scatter",
        "spot_offset",
        "wide_spot_count",
        "wide_spot_area_um2",
        "wide_spot_scatter",
        "wide_spot_offset",
        "crowding_3um",
        "crowding_6um",
        "crowding_12um",
        "crowding_24um",
        "surround_density",
    ],
    settings: gpupath.slide.settings.Settings | None = None,
    resolution_um: float = 1.4,
    contrast: float = 0.04,
    smallest_um: float = 14.0,
    largest_um: float = 400.0,
    block_px: int = 1024,
) -> pandas.DataFrame:
    """Measure labelled objects. A feature is NaN where an object is too small or too even to have it.

    Args:
        image: Grey (y, x) or RGB (y, x, 3), from NumPy or CuPy.
        labels: Integers (y, x), with 0 for the glass: from `detect_objects`, or your own.
        pixel_um: The size of a pixel on the slide.
        features: Those of `FEATURES` that are wanted.

    Returns:
        A row for each label: its `id`, and the features.

    Example:
        >>> slide.measure_objects(image, labels, pixel_um=0.5, features=["area_um2", "solidity"])"""

def read(
    source: typing.Any,
    device: gpupath.device.base.Device | str | None = None,
    *,
    facts: gpupath.slide.settings.Facts | None = None,
    choices: gpupath.slide.settings.Choices | None = None,
    pixel_um: float | None = None,
    positions: pathlib.Path | str | None = None,
    blank: pathlib.Path | str | None = None,
    grid: collections.abc.Sequence[int] | None = None,
    overlap: float | None = None,
    serpentine: bool = False,
    columns_first: bool = False,
    flip_y: bool | None = None,
    flip_x: bool | None = None,
    swap_axes: bool | None = None,
    origin_um: collections.abc.Sequence[float] | None = None,
    xy_stage: str | None = None,
    registration: bool = True,
    series: int | None = None,
    channels: collections.abc.Sequence[int] | None = None,
    best: int = 30,
    min_cells: int = 10,
) -> gpupath.slide.stitch.slidemap.SlideMap:
    """A slide, ready to be read a region at a time. Options are `Facts`; `blank` may also be an array.

    Args:
        source: A folder of tiles or its list of positions; one image file of any size; any file of a tile scan that
            holds its stage positions; a recording; a grey or RGB array on either device; a sequence of such arrays
            with a `grid`; or `Tiles`.
        device: Where tiles that overlap are registered: `auto`, `cpu` or `cuda`. By default, where they are.

    Example:
        >>> pixels = slide.read("scans/patient7", pixel_um=0.5).region(0, 1000, 500, 1500)"""

def simulate(
    folder: str | os.PathLike[str],
    *,
    simulation: gpupath.slide.settings.Simulation | None = None,
    seed: int = 0,
    subjects: int = 10,
    objects: int = 100,
    pixel_um: float = 0.5,
    tile_shape: collections.abc.Sequence[int] = (1024, 1280),
    overlap: float = 0.1,
    stage_error_um: float = 2.0,
) -> pathlib.Path:
    """Write a simulated study, and give its manifest.

    Each slide is a folder of tiles with `positions.csv` and a blank, and a GeoJSON of its objects' true outlines.

    Args:
        folder: A new or empty folder.

    Example:
        >>> model = slide.train(slide.simulate("study", subjects=5, objects=60))"""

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
    settings: gpupath.slide.settings.Settings | None = None,
    facts: gpupath.slide.settings.Facts | None = None,
    choices: gpupath.slide.settings.Choices | None = None,
    training: gpupath.slide.settings.Training | None = None,
    resolution_um: float = 1.4,
    contrast: float = 0.04,
    smallest_um: float = 14.0,
    largest_um: float = 400.0,
    block_px: int = 1024,
    pixel_um: float | None = None,
    positions: pathlib.Path | str | None = None,
    blank: pathlib.Path | str | None = None,
    grid: collections.abc.Sequence[int] | None = None,
    overlap: float | None = None,
    serpentine: bool = False,
    columns_first: bool = False,
    flip_y: bool | None = None,
    flip_x: bool | None = None,
    swap_axes: bool | None = None,
    origin_um: collections.abc.Sequence[float] | None = None,
    xy_stage: str | None = None,
    registration: bool = True,
    series: int | None = None,
    channels: collections.abc.Sequence[int] | None = None,
    best: int = 30,
    min_cells: int = 10,
    row_subjects: bool = False,
    label_column: str = "label",
    subject_column: str = "subject",
    positive: str | None = "suitable",
    sensitivity: float | None = None,
    specificity: float | None = None,
    hold_out: str | None = None,
    learning_curve: bool = False,
    max_features: int = 10,
    folds: int = 5,
    comparisons: bool = True,
) -> gpupath.records.model.Model:
    """Learn which objects are suitable cells from outlined slides, and validate on held-out subjects.

    Args:
        study: A manifest with `path`, `subject` and `annotations` (GeoJSON outlines with classes), or its rows.
        device: `auto`, `cpu` or `cuda`.
        measure: Analyses the slides, for instance on a cluster. By default they are analysed in this process.

    Example:
        >>> slide.train("study/manifest.csv", max_features=10).save("model.h5")"""
