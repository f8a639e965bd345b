# Written by .ci/stubs from the options' classes. Do not edit.
# ruff: noqa
"""Fluorescence and reflectance from a fibre probe: the tissue class of a site, and the wavelengths worth measuring."""

import collections.abc
import gpupath.io.manifest
import gpupath.pipeline.rows
import gpupath.records.model
import gpupath.records.validation
import gpupath.spectra.facts
import gpupath.spectra.measurement
import gpupath.spectra.results
import gpupath.spectra.selection.summaries
import gpupath.spectra.settings
import gpupath.spectra.study
import os
import pandas
import pathlib
import typing
from gpupath.spectra.exports import EXPORTS
from gpupath.spectra.settings import NAME
from gpupath.spectra.facts import Facts
from gpupath.spectra.measurement import Measurement
from gpupath.spectra.acquisition import Plan
from gpupath.spectra.results import Result
from gpupath.spectra.settings import Search
from gpupath.spectra.settings import Settings
from gpupath.spectra.settings import Simulation
from gpupath.spectra.study import Study
from gpupath.spectra.settings import Training
from gpupath.spectra.reading import companions
from gpupath.spectra.simulation.rig import rehearsal
from gpupath.spectra.simulation.rig import scene
from gpupath.spectra.check import self_check
from gpupath.spectra.site_file import write_site

__all__ = [
    "EXPORTS",
    "NAME",
    "UNUSED_IN_TRAINING",
    "Facts",
    "Measurement",
    "PerSpecimen",
    "Plan",
    "Result",
    "Search",
    "Settings",
    "Simulation",
    "Study",
    "Training",
    "analyze",
    "companions",
    "evaluate",
    "read",
    "read_study",
    "rehearsal",
    "scene",
    "search",
    "self_check",
    "simulate",
    "summarise",
    "train",
    "write_site",
]
UNUSED_IN_TRAINING = ("intensity",)
PerSpecimen = Facts

def analyze(
    source: typing.Any,
    model: gpupath.records.model.Model | str | os.PathLike[str] | None = None,
    device: str = "auto",
    *,
    channels: collections.abc.Sequence[float | str] | None = None,
    emission_nm: typing.Any = None,
    settings: gpupath.spectra.settings.Settings | None = None,
    facts: gpupath.spectra.facts.Facts | None = None,
    rayleigh_nm: float = 15.0,
    raman_nm: float = 8.0,
    crop: collections.abc.Sequence[float] | None = None,
    repair_spikes: bool = False,
    preprocessing: collections.abc.Sequence[str] | None = None,
    calibrated_level: bool = False,
    scale_to_peak: bool = True,
    standards_hours: float = 2.0,
    quality_checks: bool = True,
    margin: float = 0.1,
    rows: typing.Optional[typing.Literal["emission", "excitation", "spectra"]] = None,
    spectrum_number: int | None = None,
    unit: str | None = None,
    separations_mm: str | None = None,
    blank: pathlib.Path | str | None = None,
    standards: pathlib.Path | str | None = None,
    exposure_s: collections.abc.Sequence[float] | None = None,
    power_mw: collections.abc.Sequence[float] | None = None,
    saturation_counts: float | None = None,
) -> gpupath.spectra.results.Result:
    """Calibrate and check one site and, with a model, classify it.

    Args:
        source: a file or folder, a `Measurement`, or an array (channel, emission).
        model: from `train`, or its path. Its settings apply, and contradicting one is an error.
        device: `auto`, `cpu` or `cuda`. One site is so little work that it is NumPy on all of them.
        channels: with an array, each row's excitation in nm or its name.
        emission_nm: with an array, its axis.

    Returns:
        The calibrated spectra, and the verdict or the reasons why there is none.

    Example:
        >>> result = spectra.analyze("site.csv", "model.h5", blank="water.csv")
        >>> result.verdict.label, result.pairs"""

def evaluate(
    study: gpupath.spectra.study.Study | str | os.PathLike[str] | collections.abc.Sequence[gpupath.io.manifest.Row],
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
    facts: gpupath.spectra.facts.Facts | None = None,
    grouping: gpupath.pipeline.rows.Grouping | None = None,
    rows: typing.Optional[typing.Literal["emission", "excitation", "spectra"]] = None,
    spectrum_number: int | None = None,
    unit: str | None = None,
    separations_mm: str | None = None,
    blank: pathlib.Path | str | None = None,
    standards: pathlib.Path | str | None = None,
    exposure_s: collections.abc.Sequence[float] | None = None,
    power_mw: collections.abc.Sequence[float] | None = None,
    saturation_counts: float | None = None,
    row_subjects: bool = False,
    label_column: str = "label",
    subject_column: str = "subject",
) -> gpupath.records.validation.Validation:
    """Test a model on subjects that it has not seen. Each site gets the call that `analyze` would give it.

    Args:
        study: a manifest with `path`, `label` and `subject`; or a `Study`.
        model: from `train`, or its path.
        device: `auto`, `cpu` or `cuda`.
        measure: gives the rows' results from elsewhere, such as a cluster.

    Example:
        >>> spectra.evaluate("new/manifest.csv", "model.h5").recall"""

def read(
    path: str | os.PathLike[str],
    *,
    facts: gpupath.spectra.facts.Facts | None = None,
    rows: typing.Optional[typing.Literal["emission", "excitation", "spectra"]] = None,
    spectrum_number: int | None = None,
    unit: str | None = None,
    separations_mm: str | None = None,
    blank: pathlib.Path | str | None = None,
    standards: pathlib.Path | str | None = None,
    exposure_s: collections.abc.Sequence[float] | None = None,
    power_mw: collections.abc.Sequence[float] | None = None,
    saturation_counts: float | None = None,
) -> gpupath.spectra.measurement.Measurement:
    """A site file, a recording, a CSV or workbook, an instrument's export, or a folder with one file a channel.

    Keywords are `Facts`. Nothing is calibrated yet."""

def read_study(
    manifest: str | os.PathLike[str] | collections.abc.Sequence[gpupath.io.manifest.Row],
    row_subjects: bool = False,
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
    settings: gpupath.spectra.settings.Settings | None = None,
    facts: gpupath.spectra.facts.Facts | None = None,
    grouping: gpupath.pipeline.rows.Grouping | None = None,
    rayleigh_nm: float = 15.0,
    raman_nm: float = 8.0,
    crop: collections.abc.Sequence[float] | None = None,
    repair_spikes: bool = False,
    preprocessing: collections.abc.Sequence[str] | None = None,
    calibrated_level: bool = False,
    scale_to_peak: bool = True,
    standards_hours: float = 2.0,
    quality_checks: bool = True,
    margin: float = 0.1,
    rows: typing.Optional[typing.Literal["emission", "excitation", "spectra"]] = None,
    spectrum_number: int | None = None,
    unit: str | None = None,
    separations_mm: str | None = None,
    blank: pathlib.Path | str | None = None,
    standards: pathlib.Path | str | None = None,
    exposure_s: collections.abc.Sequence[float] | None = None,
    power_mw: collections.abc.Sequence[float] | None = None,
    saturation_counts: float | None = None,
    label_column: str = "label",
    subject_column: str = "subject",
) -> gpupath.spectra.study.Study:
    """Read, calibrate and check the sites of a manifest once, for any number of searches and trainings.

    Args:
        manifest: a table with a site a row, and the columns `path`, `label` and `subject`.
        row_subjects: take each row that names no subject as a subject of its own.
        measure: gives the rows' results from elsewhere, such as a cluster.

    Returns:
        The sites, on the axis that most of them have.

    Example:
        >>> study = spectra.read_study("study/manifest.csv")
        >>> study.intensity.shape  # (site, channel, emission)"""

def search(
    study: gpupath.spectra.study.Study | str | os.PathLike[str] | collections.abc.Sequence[gpupath.io.manifest.Row],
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
    settings: gpupath.spectra.settings.Settings | None = None,
    facts: gpupath.spectra.facts.Facts | None = None,
    search: gpupath.spectra.settings.Search | None = None,
    rayleigh_nm: float = 15.0,
    raman_nm: float = 8.0,
    crop: collections.abc.Sequence[float] | None = None,
    repair_spikes: bool = False,
    preprocessing: collections.abc.Sequence[str] | None = None,
    calibrated_level: bool = False,
    scale_to_peak: bool = True,
    standards_hours: float = 2.0,
    quality_checks: bool = True,
    margin: float = 0.1,
    rows: typing.Optional[typing.Literal["emission", "excitation", "spectra"]] = None,
    spectrum_number: int | None = None,
    unit: str | None = None,
    separations_mm: str | None = None,
    blank: pathlib.Path | str | None = None,
    standards: pathlib.Path | str | None = None,
    exposure_s: collections.abc.Sequence[float] | None = None,
    power_mw: collections.abc.Sequence[float] | None = None,
    saturation_counts: float | None = None,
    row_subjects: bool = False,
    label_column: str = "label",
    subject_column: str = "subject",
    channels: collections.abc.Sequence[str] | None = None,
    max_channels: int = 3,
    variance_levels: collections.abc.Sequence[float] = (0.65, 0.75, 0.85, 0.95),
    covariance: typing.Literal["own", "pooled"] = "own",
    band_width: float | None = None,
    seed: int = 0,
    permutations: int = 50,
    pairs: collections.abc.Sequence[str] | None = None,
    positive: str | None = None,
    top: int = 25,
) -> pandas.DataFrame:
    """Score every combination of channels for each pair of classes. A study of one channel has its bands scored.

    All the figures are optimistic, since the same sites choose and test. `train` gives one that is not.

    Args:
        study: a manifest with `path`, `label` and `subject`; or a `Study`.
        device: `auto`, `cpu` or `cuda`.
        measure: gives the rows' results from elsewhere, such as a cluster.

    Returns:
        A row for each pair, combination and variance level, the best of each pair first:

        - `negative`, `positive`, `channels` and `variance_level` say which.
        - `retained` components reach the level, and `components`, counted from 1, were chosen in that order.
        - `sensitivity` and `specificity` are on the sites that chose them. `shuffled` is the mean of their sum under
          shuffled labels, `merit` the true sum less that, and `rank` the place by merit within the pair and level.
        - `loo_sensitivity` and `loo_specificity` leave one site out, for the `top` ranks.

        Where no class is known to be positive, the pair is `first` and `second`, and the figures are `recall_CLASS`
        and `loo_recall_CLASS`. `attrs["left_out"]` lists the flagged sites.

    Example:
        >>> spectra.search("study/manifest.csv", positive="cancer", max_channels=2).head()"""

def simulate(
    folder: str | os.PathLike[str],
    *,
    simulation: gpupath.spectra.settings.Simulation | None = None,
    seed: int = 0,
    subjects: int = 161,
    sites: int | None = None,
    fault_share: float = 0.03,
) -> pathlib.Path:
    """Write a simulated study of raw site files, with a rig file for simulated instruments.

    Args:
        folder: a new or empty one.

    Returns:
        The path of its manifest.

    Example:
        >>> model = spectra.train(spectra.simulate("study", subjects=40))"""

def summarise(
    study: gpupath.spectra.study.Study | str | os.PathLike[str] | collections.abc.Sequence[gpupath.io.manifest.Row],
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
    settings: gpupath.spectra.settings.Settings | None = None,
    facts: gpupath.spectra.facts.Facts | None = None,
    search: gpupath.spectra.settings.Search | None = None,
    rayleigh_nm: float = 15.0,
    raman_nm: float = 8.0,
    crop: collections.abc.Sequence[float] | None = None,
    repair_spikes: bool = False,
    preprocessing: collections.abc.Sequence[str] | None = None,
    calibrated_level: bool = False,
    scale_to_peak: bool = True,
    standards_hours: float = 2.0,
    quality_checks: bool = True,
    margin: float = 0.1,
    rows: typing.Optional[typing.Literal["emission", "excitation", "spectra"]] = None,
    spectrum_number: int | None = None,
    unit: str | None = None,
    separations_mm: str | None = None,
    blank: pathlib.Path | str | None = None,
    standards: pathlib.Path | str | None = None,
    exposure_s: collections.abc.Sequence[float] | None = None,
    power_mw: collections.abc.Sequence[float] | None = None,
    saturation_counts: float | None = None,
    row_subjects: bool = False,
    label_column: str = "label",
    subject_column: str = "subject",
    channels: collections.abc.Sequence[str] | None = None,
    max_channels: int = 3,
    variance_levels: collections.abc.Sequence[float] = (0.65, 0.75, 0.85, 0.95),
    covariance: typing.Literal["own", "pooled"] = "own",
    band_width: float | None = None,
    seed: int = 0,
    permutations: int = 50,
    pairs: collections.abc.Sequence[str] | None = None,
    positive: str | None = None,
    top: int = 25,
) -> gpupath.spectra.selection.summaries.Findings:
    """Run `search`, with the same arguments, and sum it up in tables.

    Example:
        >>> findings = spectra.summarise("study/manifest.csv", positive="cancer")
        >>> findings.tables["best_sets"], findings.tables["bands"].head(3)"""

def train(
    study: gpupath.spectra.study.Study | str | os.PathLike[str] | collections.abc.Sequence[gpupath.io.manifest.Row],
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
    settings: gpupath.spectra.settings.Settings | None = None,
    facts: gpupath.spectra.facts.Facts | None = None,
    training: gpupath.spectra.settings.Training | None = None,
    rayleigh_nm: float = 15.0,
    raman_nm: float = 8.0,
    crop: collections.abc.Sequence[float] | None = None,
    repair_spikes: bool = False,
    preprocessing: collections.abc.Sequence[str] | None = None,
    calibrated_level: bool = False,
    scale_to_peak: bool = True,
    standards_hours: float = 2.0,
    quality_checks: bool = True,
    margin: float = 0.1,
    rows: typing.Optional[typing.Literal["emission", "excitation", "spectra"]] = None,
    spectrum_number: int | None = None,
    unit: str | None = None,
    separations_mm: str | None = None,
    blank: pathlib.Path | str | None = None,
    standards: pathlib.Path | str | None = None,
    exposure_s: collections.abc.Sequence[float] | None = None,
    power_mw: collections.abc.Sequence[float] | None = None,
    saturation_counts: float | None = None,
    row_subjects: bool = False,
    label_column: str = "label",
    subject_column: str = "subject",
    positive: str | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    hold_out: str | None = None,
    learning_curve: bool = False,
    channels: collections.abc.Sequence[str] | None = None,
    max_channels: int = 3,
    variance_levels: collections.abc.Sequence[float] = (0.65, 0.75, 0.85, 0.95),
    covariance: typing.Literal["own", "pooled"] = "own",
    band_width: float | None = None,
    seed: int = 0,
    classifier: typing.Literal["auto", "average", "lda", "pls", "mahalanobis", "svm"] = "auto",
    best_channels: int | None = None,
    best_bands: int | None = None,
    folds: int = 5,
    priors: str | None = None,
) -> gpupath.records.model.Model:
    """Fit a model, and validate it on folds of whole subjects in which everything is learned again.

    Flagged sites are never learned from, but they are tested, and count in the headline figures.

    Args:
        study: a manifest with `path`, `label` and `subject`; or a `Study`.
        device: `auto`, `cpu` or `cuda`.
        measure: gives the rows' results from elsewhere, such as a cluster.

    Returns:
        The model. Its `validation` has the figures, and its `tables["bands"]` the wavelengths that matter.

    Example:
        >>> model = spectra.train("study/manifest.csv", positive="cancer", crop=(600, 1800))
        >>> model.validation.sensitivity, model.tables["bands"].head(3)"""
