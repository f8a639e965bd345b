"""From raw counts to spectra that no longer depend on the instrument. Each step runs if its standard is there.

A site is a few thousand numbers, less work than one launch on a GPU, so this is NumPy on either device.
"""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpupath.errors import Error
from gpupath.spectra.calibrate import scatter
from gpupath.spectra.measurement import Channel, Measurement, name_of, names
from gpupath.spectra.settings import Settings

_DIMMEST_REFERENCE = 1e-4
"""A point of a reference below this share of its peak is masked, not divided by."""
_RHODAMINE_PEAK_NM = (560.0, 640.0)
_RHODAMINE_YIELD = 2.0
"""Concentrated rhodamine absorbs all light, so its yield is the same at each excitation to within this factor."""


class Calibrated(NamedTuple):
    intensity: np.ndarray
    """Fluorescence in counts a second and mW; reflectance relative to the microspheres. Scatter is still in it."""
    net: np.ndarray
    """The counts less the blank."""
    scatter: np.ndarray
    """Where to mask: the scatter, and what is cropped."""
    applied: list[str]
    ages_h: dict[str, float | None]
    """Of the standards that expire; None where a time is unknown."""
    rejections: list[str]


def calibrate(site: Measurement, settings: Settings) -> Calibrated:
    """Apply every standard that the site has, and check that each still counts."""
    standards, fluorescent = site.standards, ~np.isnan(site.excitation_nm)
    zones = scatter.zones(site.excitation_nm, site.emission_nm, site.unit, settings)
    if (cropped := scatter.cropped(site.emission_nm, settings)).all():
        axis = f"{site.emission_nm[0]:g} to {site.emission_nm[-1]:g} {site.unit}"
        raise Error(f"crop={settings.crop} leaves nothing of an axis from {axis}.")
    net = _less_blank(site, "site", np.arange(len(site.channels)), standards.get("blank"))
    net[scatter.zeroed(site.intensity, zones, fluorescent)] = np.nan
    intensity = net / _dose(site)[:, None]
    steps = {
        "blank": "blank" in standards,
        "exposure": site.exposure_s is not None,
        "power": site.power_mw is not None and not np.isnan(site.power_mw).all(),
        "response": "response" in standards and fluorescent.any(),
        "microspheres": "microspheres" in standards and not fluorescent.all(),
        "rhodamine": "rhodamine" in standards and fluorescent.any(),
    }
    applied = [name for name, possible in steps.items() if possible]
    rejections = []
    if steps["power"] and (unread := fluorescent & ~(_known(site, "power_mw") > 0)).any():
        rejections.append(f"no power reading: channel {_listed(site, unread)}")
    if steps["response"]:
        intensity[fluorescent] /= _response(site)
    if steps["microspheres"]:
        rows, reflectance = _reflectance(site, net)
        intensity[rows] = reflectance
    if steps["rhodamine"]:
        rejections += _rhodamine_rejections(site, zones)
    ages = {name: _age_h(site, standards[name]) for name in ("blank", "microspheres", "rhodamine") if steps[name]}
    for name, age in ages.items():
        if age is not None and age > settings.standards_hours:
            rejections.append(
                f"stale standard: {name} taken {age:.1f} h from the site, limit {settings.standards_hours:g} h"
            )
    return Calibrated(intensity, net, zones | cropped, applied, ages, rejections)


def _known(measurement: Measurement, name: str) -> np.ndarray:
    """The exposures or powers, NaN where there is none."""
    values = getattr(measurement, name)
    return np.full(len(measurement.channels), np.nan) if values is None else np.where(values > 0, values, np.nan)


def _dose(measurement: Measurement) -> np.ndarray:
    return _product(_known(measurement, "exposure_s"), _known(measurement, "power_mw"))


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """What is not known counts as one."""
    return np.where(np.isnan(first), 1, first) * np.where(np.isnan(second), 1, second)


def _listed(measurement: Measurement, which: np.ndarray) -> str:
    return names(measurement.channels[row] for row in np.flatnonzero(which))


def _rows_in(standard: Measurement, name: str, of: Measurement, rows: np.ndarray) -> np.ndarray:
    """Where a standard has these rows of a measurement."""
    if standard.channels == of.channels:
        return rows
    if len(standard.channels) == len(of.channels) == 1 and isinstance(standard.channels[0], str):
        return np.zeros(len(rows), int)  # a lone spectrum goes by whatever its file calls it
    place = {channel: row for row, channel in enumerate(standard.channels)}
    wanted = [of.channels[row] for row in rows]
    if missing := [channel for channel in wanted if channel not in place]:
        raise Error(f"The {name} standard lacks the channel(s) {names(missing)}. Measure it on every channel.")
    return np.array([place[channel] for channel in wanted], int)


def _less_blank(measurement: Measurement, name: str, rows: np.ndarray, blank: Measurement | None) -> np.ndarray:
    if blank is None:
        return measurement.intensity[rows]
    blank_rows = _rows_in(blank, "blank", measurement, rows)
    own, dark = _known(measurement, "exposure_s")[rows], _known(blank, "exposure_s")[blank_rows]
    for index in np.flatnonzero(np.abs(own / dark - 1) > 1e-3):
        raise Error(
            f"The blank was exposed for {dark[index]:g} s in channel {name_of(measurement.channels[rows[index]])}, "
            f"and the {name} for {own[index]:g} s. A blank counts only at its own exposure: measure it again."
        )
    return measurement.intensity[rows] - blank.intensity[blank_rows]


def _usable(reference: np.ndarray) -> np.ndarray:
    peak = np.fmax.reduce(reference, axis=-1, keepdims=True)
    return np.where(reference > _DIMMEST_REFERENCE * np.abs(peak), reference, np.nan)


def _response(site: Measurement) -> np.ndarray:
    if "response" not in site.standards:
        return np.ones(len(site.emission_nm))
    response = site.standards["response"]
    if len(response.channels) != 1:
        raise Error(f"The response standard must be one spectrum, and it has {len(response.channels)} channels.")
    return _usable(response.intensity[0])


def _reflectance(site: Measurement, net: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that the microspheres calibrate, and their ratios to it."""
    spheres = site.standards["microspheres"]
    wanted = {*site.separations_mm, *spheres.channels} if len(site.channels) > 1 else set(site.channels)
    rows = np.flatnonzero([isinstance(channel, str) and channel in wanted for channel in site.channels])
    if not len(rows):
        raise Error(f"The microspheres have the channels {names(spheres.channels)}, and the site has none of them.")
    own = _rows_in(spheres, "microspheres", site, rows)
    reference = _less_blank(spheres, "microspheres", own, site.standards.get("blank"))
    reference[spheres.intensity[own] >= (spheres.saturation_counts or site.saturation_counts or np.inf)] = np.nan
    doses = [_known(spheres, name)[own] / _known(site, name)[rows] for name in ("exposure_s", "power_mw")]
    return rows, net[rows] / _usable(reference) * _product(*doses)[:, None]


def _rhodamine_rejections(site: Measurement, zones: np.ndarray) -> list[str]:
    """The positive control must peak where rhodamine does, and as high at one excitation as at the others."""
    control = site.standards["rhodamine"]
    low, high = _RHODAMINE_PEAK_NM
    rows = np.flatnonzero(site.excitation_nm < low - 30)
    own = _rows_in(control, "rhodamine", site, rows)
    counts = np.where(zones[rows], np.nan, control.intensity[own])
    if not len(rows) or site.unit != "nm":
        return []
    # So bright a standard may need a shorter exposure than the blank's, so its own baseline is taken off.
    light = (counts - np.fmin.reduce(counts, axis=1, keepdims=True)) / _response(site) / _dose(control)[own, None]
    light[np.isnan(light)] = 0
    peak_nm, height = site.emission_nm[light.argmax(axis=1)], light.max(axis=1)
    usual = statistics.median(height.tolist())
    failed = np.zeros(len(site.channels), bool)
    failed[rows] = (peak_nm < low) | (peak_nm > high)
    if control.power_mw is not None:
        failed[rows] |= (height * _RHODAMINE_YIELD < usual) | (height > _RHODAMINE_YIELD * usual)
    return [f"failed control: the rhodamine is off in channel {_listed(site, failed)}"] if failed.any() else []


def _age_h(site: Measurement, standard: Measurement) -> float | None:
    return abs((site.taken - standard.taken).total_seconds()) / 3600 if site.taken and standard.taken else None


def level_steps(channels: Sequence[Channel]) -> list[str]:
    """The steps that make the level of raw counts in these channels comparable from day to day."""
    named = [isinstance(channel, str) for channel in channels]
    return [*["power"] * (not all(named)), *["microspheres"] * any(named)]


def mismatch(
    applied: Sequence[str], usual: Sequence[str], channels: Sequence[Channel], uses_level: bool = False
) -> list[str]:
    """A reason if these channels of a site were calibrated otherwise than those of the training sites.

    Spectra that had no step at all are taken as calibrated elsewhere, unless the model uses their level.
    """
    named = [isinstance(channel, str) for channel in channels]
    idle = {*["microspheres"] * (not any(named)), *["response", "rhodamine"] * all(named)}
    if not usual or not (applied or uses_level):
        return []
    if missing := [step for step in usual if step not in {*applied, *idle}]:
        return [f"missing standard: no {', '.join(missing)}, which the training sites had"]
    extra = [step for step in applied if step not in {*usual, *idle, "rhodamine"}]
    return [f"other calibration: the training sites had no {', '.join(extra)}"] if extra else []
