"""One site, from raw counts to a verdict."""

import os
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from gpupath.errors import Error
from gpupath.keywords import takes
from gpupath.learn import probability
from gpupath.pipeline import ModelLike, provenance
from gpupath.pipeline.analysis import Analysis
from gpupath.records import Model, Verdict
from gpupath.spectra.calibrate.calibration import mismatch
from gpupath.spectra.calibrate.preparation import prepare
from gpupath.spectra.calibrate.quality import reasons_against
from gpupath.spectra.classify.classifier import SiteClassifier
from gpupath.spectra.classify.pairs import in_order
from gpupath.spectra.classify.shift import offset_words
from gpupath.spectra.facts import Facts
from gpupath.spectra.measurement import Channel, Measurement, name_of, names, shown
from gpupath.spectra.reading import read, with_facts
from gpupath.spectra.results import Result
from gpupath.spectra.settings import NAME, Settings

_PAIR_COLUMNS = ["negative", "positive", "probability", "channels"]
_NAMED_CHANNELS = 6


@takes(settings=Settings, facts=Facts)
def analyze(
    source: Any,
    model: ModelLike | None = None,
    device: str = "auto",
    *,
    channels: Sequence[Channel] | None = None,
    emission_nm: Any = None,
    **options: Any,
) -> Result:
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
        >>> result.verdict.label, result.pairs
    """
    run = Analysis(NAME, Settings, Facts, model, device, options)
    with run.stage("read"):
        site = _site(source, channels, emission_nm, run.given_facts)
    with run.stage("calibrate"):
        checked, calibrated, repaired_points = prepare(site, run.settings)
        masked = np.where(calibrated.scatter, np.nan, calibrated.intensity)
    with run.stage("check"):
        reasons = reasons_against(checked, calibrated, run.settings.quality_checks)
    probabilities, pairs, tables, cautions = {}, None, {}, tuple[str, ...]()
    if run.model is not None:
        with run.stage("classify"):
            classifier = SiteClassifier.of(run.model)
            x = classifier.layout.features(site.channels, site.emission_nm, site.unit, calibrated.intensity[None])
            x, (shift,), _ = aligned = classifier.aligned(x)
            cautions = (f"{offset_words(shift, site.unit)}, and were aligned",) if shift else ()
            usual, channels = run.model.parameters["calibration"], classifier.layout.channels
            reasons += mismatch(calibrated.applied, usual, channels, run.settings.calibrated_level)
            pairwise = classifier.pairwise(x)
            shares = classifier.probabilities(pairwise)
            (reasons,) = classifier.rejections(aligned, shares, [reasons], run.settings)
            if not (reasons and classifier.layout.unreadable(x)[0]):
                probabilities = dict(zip(classifier.classes, shares[0], strict=True))
                pairs = _pairs(classifier, pairwise[0], run.model.validation.positive if run.model.validation else None)
            tables = {"comparison": _comparison(run.model, classifier, site, x)}
    peaks = np.fmax.reduce(masked, axis=1).tolist()
    return run.result(
        Result,
        Verdict.of(probabilities, reasons, cautions),
        _no_pairs().copy() if pairs is None else pairs,
        path=site.path,
        checksum=provenance.checksum(site.emission_nm, site.intensity),
        sample=site.intensity,
        simulated=site.simulated,
        facts={
            "channels": list(site.channels),
            "unit": site.unit,
            "separations_mm": dict(site.separations_mm),
            "taken": site.taken and site.taken.isoformat(timespec="seconds"),
            "calibration": calibrated.applied,
            "standard_ages_h": calibrated.ages_h,
            "repaired_points": repaired_points,
        },
        features={
            f"peak_{name_of(channel)}": peak
            for channel, peak in zip(shown(site.channels, site.separations_mm), peaks, strict=True)
        },
        tables=tables,
        arrays={"emission_nm": site.emission_nm, "intensity": masked, "unmasked": calibrated.intensity},
    )


def _site(source: Any, channels: Sequence[Channel] | None, emission_nm: Any, facts: dict[str, Any]) -> Measurement:
    is_array = not isinstance(source, str | os.PathLike | Measurement)
    if (channels is not None, emission_nm is not None) != (is_array, is_array):
        raise Error("Give both channels and emission_nm with an array of spectra, and neither with anything else.")
    if isinstance(source, str | os.PathLike):
        return read(source, **facts)
    site = source if channels is None else Measurement(tuple(channels), emission_nm, source)
    return with_facts(site, Facts.parse(facts)) if facts else site


@cache
def _no_pairs() -> pd.DataFrame:
    return pd.DataFrame(columns=_PAIR_COLUMNS, dtype=str).astype({"probability": float})


def _pairs(classifier: SiteClassifier, pairwise: np.ndarray, sought: str | None) -> pd.DataFrame:
    """For each pair of classes, the probability that the site is the positive one if it is either."""
    table, places, turned = _pair_rows(tuple(classifier.classes), classifier.channels_by_pair, sought)
    table = table.copy()
    table.isetitem(_PAIR_COLUMNS.index("probability"), np.where(turned, 1 - pairwise[places], pairwise[places]))
    return table


@lru_cache
def _pair_rows(
    classes: tuple[str, ...], channels: tuple[tuple[Channel, ...], ...], sought: str | None
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """What is the same at every site: the table's text, each row's place among the pairs, and whether it is turned."""
    pairs, rows = probability.pairs(len(classes)), []
    for negative, positive in combinations(in_order(classes, sought), 2):
        first, second = classes.index(negative), classes.index(positive)
        place = pairs.index((min(first, second), max(first, second)))
        used = names(channels[place]) if len(channels[place]) <= _NAMED_CHANNELS else f"all {len(channels[place])}"
        rows.append((negative, positive, np.nan, used, place, first > second))
    table = pd.DataFrame(rows, columns=[*_PAIR_COLUMNS, "place", "turned"])
    return table[_PAIR_COLUMNS], table["place"].to_numpy(), table["turned"].to_numpy()


def _comparison(model: Model, classifier: SiteClassifier, site: Measurement, x: np.ndarray) -> pd.DataFrame:
    """The site's scaled features beside each class's mean. `channel` counts the site's channels from 0."""
    layout = classifier.layout
    places = np.array(layout.rows_in(site.channels))
    values = [places[layout.channel_of], layout.emission_of, layout.scaled(x), model.parameters["class_means"]]
    columns = _comparison_columns(*classifier.classes).copy()
    return pd.DataFrame(np.vstack(values, dtype=np.float32).T, columns=columns, copy=False)


@lru_cache
def _comparison_columns(*classes: str) -> pd.Index:
    return pd.Index(["channel", "emission_nm", "site", *(f"mean_{name}" for name in classes)])
