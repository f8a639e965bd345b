"""From a slide's cubes to a verdict on its subject."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpupath import device as devices
from gpupath.device import Array
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.keywords import takes
from gpupath.learn import rejection
from gpupath.learn.classifier import Classifier
from gpupath.pipeline import ModelLike, provenance
from gpupath.pipeline.analysis import Analysis
from gpupath.pipeline.quality import measured_otherwise, out_of_focus
from gpupath.pws import quality
from gpupath.pws.cubes import Cube, Specimen, grid_step
from gpupath.pws.maps import Analyzer, Maps, band_planes, unlike
from gpupath.pws.reading import read
from gpupath.pws.results import IMAGES, Result
from gpupath.pws.settings import NAME, Facts, Settings
from gpupath.records import Verdict
from gpupath.records.anonymity import unnamed

FEATURES = ("sigma_mean", "ld_mean")
"""What the classifier sees of a specimen."""

_METHOD_VERSION = 1
_PIXELS, _BAND = "pixels in um", "a band of"
_SAME_PIXEL = 0.02
"""By what share two calibrations of one pixel size may differ. Objectives of 60x and 63x differ by 0.05."""
_EXTRA_NOISE = 0.2
"""The most variance that noise beyond the training slides' may add, as a share of sigma's. It adds 10 % to sigma."""
_NUMBERS = [*Maps._fields, "ld_defined", "saturated", "sharpness", "motion", "substrate", "noise"]
_SAMPLED = (slice(None, None, 8),) * 3


@takes(settings=Settings, facts=Facts)
def analyze(
    source: PathLike | Specimen, model: ModelLike | None = None, device: str = "auto", **options: Any
) -> Result:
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
        >>> result.verdict.label, result.features["ld_mean"]
    """
    run = Analysis(NAME, Settings, Facts, model, device, options)
    settings, on = run.settings, run.device
    with run.stage("read"):
        specimen = _specimen_of(source, run.given_facts)
    with run.stage("reference"):
        reference = specimen.reference
        analyzer = Analyzer(reference, specimen.stray, settings, device)
        step = grid_step(reference.counts.shape[1:], reference.pixel_um)
        bare = reference.sampled(step)
        reference_faults = quality.reference_faults(bare, settings)
        undefined = Maps(*on.xp.full((3, *reference.counts.shape[1:]), np.nan, np.float32))

    rows: list[dict[str, Any]] = []
    planes: list[tuple[Array, ...]] = []
    samples: dict[str, np.ndarray] = {}
    simulated, given_outlines = reference.simulated, False
    read_next = run.stage("read")(partial(next, iter(specimen.cubes), None))
    while cube := read_next():
        simulated, given_outlines = simulated or cube.simulated, given_outlines or cube.mask is not None
        with run.stage("maps"):
            maps = undefined if unlike(cube, reference) else analyzer(cube)
        with run.stage("quality"):
            sample = cube.sampled(step)
            labels, measures, faults = _inspected(cube, sample, reference, bare, settings)
            checksum = provenance.checksum(sample.counts)
            faults += ["a copy of another cube"] * (checksum in samples) + reference_faults
            samples[checksum] = sample.counts[_SAMPLED].astype(float)
        with run.stage("cells"):
            given, ids = on.upload(labels), on.xp.zeros(labels.shape, np.int32)
            for number in np.unique(labels[labels > 0]).tolist() or [-1]:
                ids[inside := given == number] = len(rows) + 1
                own = {"id": len(rows) + 1, "cube": cube.name, "plane": len(planes), **_means(maps, inside)}
                rows.append({**own, **measures, "suitable": True, **cube.known, "withheld": "; ".join(faults)})
            planes.append((*maps, ids))
    if not rows:
        raise Error(f"{specimen.path or 'The specimen'} has no whole cube.")

    with run.stage("classify"):
        cells = _table(rows, settings)
        features = _features(cells)
        method = _method(specimen, settings, given_outlines)
        reasons = [*specimen.rejections(), *_too_few(cells, settings.min_cells)]
        verdict = Verdict.of({}, reasons)
        if run.model:
            verdict = judge(run.model.parameters, features, method, reasons, settings.margin)
    facts = {
        **Facts.parse(run.given_facts).model_dump(mode="json", exclude_none=True),
        **specimen.facts,
        "shape": list(reference.counts.shape),
        "pixel_um": reference.pixel_um,
        "instrument": reference.instrument,
        "taken": reference.taken and reference.taken.isoformat(),
        "method": method,
    }
    return run.result(
        Result,
        verdict,
        cells,
        path=specimen.path,
        checksum=provenance.checksum(np.array(sorted(samples))),
        sample=max(samples.values(), key=np.var),
        simulated=simulated,
        facts=facts,
        features=features,
        tables={"specimens": unnamed(run.model.tables["specimens"])} if run.model else {},
        arrays={name: on.xp.stack(each) for name, each in zip(IMAGES, zip(*planes, strict=True), strict=True)},
    )


def judge(
    parameters: Mapping[str, Any],
    features: Mapping[str, float],
    method: Mapping[str, Any],
    reasons: Sequence[str],
    margin: float,
) -> Verdict:
    """The verdict under a model's `parameters`, on a specimen against which `reasons` may speak already."""
    classifier, x = Classifier.from_tree(parameters["classifier"]), np.array([[features[name] for name in FEATURES]])
    if (otherwise := differences(parameters["method"], method)) or np.isnan(x).any():
        return Verdict.of({}, [*reasons, *otherwise])
    shares, classes = classifier.predict_proba(x)[0], classifier.classes_.tolist()
    return Verdict.of(
        dict(zip(classes, shares, strict=True)),
        reasons
        or out_of_focus(features["sharpness"], parameters["sharpness"])
        or _noisier(features, parameters["noise"])
        or rejection.out_of_range(classifier.excess(x)[0], FEATURES)
        or rejection.near_threshold(shares, classes, margin),
    )


def differences(trained: Mapping[str, Any], method: Mapping[str, Any]) -> list[str]:
    """The reason why a slide's features cannot be set beside those that were measured as `trained` says, or none."""
    # A model of release 0.2.0 kept neither its pixel size nor its band.
    now = {name: value for name, value in method.items() if name in trained or name not in (_PIXELS, _BAND)}
    if now.get(_PIXELS) and trained[_PIXELS] and math.isclose(now[_PIXELS], trained[_PIXELS], rel_tol=_SAME_PIXEL):
        now[_PIXELS] = trained[_PIXELS]
    return measured_otherwise(trained, now)


def _method(specimen: Specimen, settings: Settings, given_outlines: bool) -> dict[str, Any]:
    """What changes sigma or Ld and is no setting. A model gives no class to a slide that differs in any of it."""
    reference, wavelengths = specimen.reference, np.asarray(specimen.reference.wavelengths_nm)
    first, last = band_planes(wavelengths, settings)
    return {
        "outlines": "given" if given_outlines else "found",
        "stray light": "subtracted" if specimen.stray else "left in",
        "reference": "blurred" if reference.pixel_um and settings.dust_um else "not blurred",
        "steps in nm": round(float(np.diff(wavelengths).mean()), 1),
        _BAND: f"{last - first + 1} wavelengths from {wavelengths[first]:.0f} to {wavelengths[last]:.0f} nm",
        _PIXELS: reference.pixel_um and float(f"{reference.pixel_um:.4g}"),
        "version": _METHOD_VERSION,
    }


def _noisier(features: Mapping[str, float], trained: float) -> list[str]:
    """Noise raises sigma, as cancer does."""
    if features["noise"] ** 2 - trained**2 > _EXTRA_NOISE * features["sigma_mean"] ** 2:
        return [f"too noisy: its noise is {features['noise']:.2g}, and the training slides' was at most {trained:.2g}"]
    return []


def _specimen_of(source: PathLike | Specimen, facts: Mapping[str, Any]) -> Specimen:
    if isinstance(source, str | os.PathLike):
        return read(source, **facts)
    if not isinstance(source, Specimen):
        raise Error("Give a path, or arrays as pws.Specimen([pws.Cube(...), ...], reference). Or see pws.disorder.")
    for name in facts:
        raise Error(f"{name} says how files are to be read. Give it to pws.read, or set it in each pws.Cube.")
    return source


def _inspected(
    cube: Cube, sample: Cube, reference: Cube, bare: Cube, settings: Settings
) -> tuple[np.ndarray, dict[str, float], list[str]]:
    """A cube's cells as a label image, its measures of quality, and its faults. `sample` and `bare` are on the grid."""
    shape = reference.counts.shape[1:]
    step = grid_step(shape, reference.pixel_um)
    if difference := unlike(cube, reference):
        return np.zeros(shape, np.int32), {}, [difference]
    given = None if cube.mask is None else np.asarray(cube.mask, np.int32)
    outline, measures, faults = quality.inspect(
        sample, bare, settings, None if given is None else given[::step, ::step]
    )
    if given is not None:
        return given, measures, [*cube.faults, *(faults if given.any() else ["it has no outline"])]
    y, x = (((np.arange(size) + step // 2) // step).clip(0, (size - 1) // step) for size in shape)
    return outline[y][:, x].astype(np.int32), measures, [*cube.faults, *faults]


def _means(maps: Maps, inside: Array) -> dict[str, float]:
    """Over one cell. Ld counts where the autocorrelation falls, and `ld_defined` is the share of such pixels."""
    xp, lit, defined = devices.of(inside).xp, inside & (maps.sigma >= 0), inside & (maps.ld > 0)
    counted = ((maps.sigma, lit), (maps.ld, defined), (maps.reflectance, lit))
    totals = [xp.where(where, values, 0).sum(dtype=float) for values, where in counted]
    counts = [each.sum(dtype=float) for each in (lit, defined, lit, inside)]
    sums = devices.to_host(xp.stack([*totals, *counts]))
    with np.errstate(invalid="ignore"):
        means = dict(zip(Maps._fields, sums[:3] / sums[3:6], strict=True))
        return {**means, "area_px": int(sums[6]), "ld_defined": sums[4] / sums[6]}


def _table(rows: Sequence[Mapping[str, Any]], settings: Settings) -> pd.DataFrame:
    """The cells, with the faults that show only in their values or beside the slide's other cells."""
    cells = pd.DataFrame(rows)
    cells = cells.reindex(columns=list(dict.fromkeys(["id", "cube", "plane", *_NUMBERS, *cells.columns])))
    sound = cells["withheld"] == ""
    sharpest = cells.loc[sound & cells["suitable"], "sharpness"].quantile(0.75)
    blurred = sound & cells["suitable"] & (cells["sharpness"] < settings.min_relative_sharpness * sharpest)
    cells.loc[blurred, "withheld"] = "out of focus: it is less sharp than the slide's other cells"
    patchy = cells["ld"].isna() | (cells["suitable"] & (cells["ld_defined"] < settings.min_ld_defined))
    cells.loc[sound & patchy, "withheld"] = "no Ld: its fringes are too fast. Try fewer --lags, or --subtract-lowest"
    return cells.assign(used=cells["suitable"] & (cells["withheld"] == ""))


def _features(cells: pd.DataFrame) -> dict[str, float]:
    used, unsuitable = cells[cells["used"]], cells[~cells["suitable"] & (cells["withheld"] == "")]
    return {
        **{f"{name}_mean": float(used[name].mean()) for name in Maps._fields},
        **{name: float(used[name].mean()) for name in ("sharpness", "noise")},
        "cells": len(used),
        **{f"unsuitable_{name}_mean": float(unsuitable[name].mean()) for name in ("sigma", "ld")},
    }


def _too_few(cells: pd.DataFrame, needed: int) -> list[str]:
    if (good := cells["used"].sum()) >= needed:
        return []
    faults = cells.loc[~cells["used"], "withheld"].replace("", "unsuitable")
    kinds = Counter(kind for each in faults for kind in sorted({part.partition(":")[0] for part in each.split("; ")}))
    why = ", ".join(f"{kind} ({count})" for kind, count in kinds.most_common())
    return [f"too few good cells: {good} of {len(cells)}, and {needed} are needed{why and f'. Left out: {why}'}"]
