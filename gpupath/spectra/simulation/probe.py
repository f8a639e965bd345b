"""A simulated fibre-probe instrument with the paper's 20 channels: raw counts, their standards, and its faults."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from gpupath.errors import Error, suggestion
from gpupath.spectra.calibrate.scatter import raman_nm
from gpupath.spectra.measurement import Channel, Measurement
from gpupath.spectra.settings import Simulation
from gpupath.spectra.simulation import optics
from gpupath.spectra.simulation.optics import Tissue, band

Artefact = Literal["slip", "saturation", "spike"]

EXCITATION_NM = np.arange(330.0, 481.0, 10.0)
SEPARATIONS_MM = {"R0": 0.25, "R1": 1.1, "R2": 2.1, "R3": 3.0}
CHANNELS: tuple[Channel, ...] = (*EXCITATION_NM.tolist(), *SEPARATIONS_MM)
EMISSION_NM = np.union1d(np.arange(355.0, 655.1, 2.5), np.arange(380.0, 700.1, 5.0))
SATURATION_COUNTS = 65535.0
BIAS_COUNTS = 600.0
READ_NOISE_COUNTS = 6.0

_EXCITATION = EXCITATION_NM[:, None]
_SEPARATION = np.array([*SEPARATIONS_MM.values()])[:, None]
_FLUORESCENCE, _REFLECTANCE = slice(len(EXCITATION_NM)), slice(len(EXCITATION_NM), None)
_MEASURED = np.vstack(
    [
        (EMISSION_NM % 5 == 0) & (np.maximum(380, _EXCITATION + 10) <= EMISSION_NM),
        np.tile(EMISSION_NM <= 655, (len(SEPARATIONS_MM), 1)),
    ]
)
_RESPONSE = 0.15 + 0.85 * band(EMISSION_NM, 540, 110) * (1 + 0.04 * np.sin(EMISSION_NM / 9))
_XENON = 0.5 + 0.5 * band(EMISSION_NM, 520, 120) + 0.25 * band(EMISSION_NM, 468, 6)
_POWER_MW = np.r_[0.4 + 0.8 * band(EXCITATION_NM, 470, 80), np.ones(len(SEPARATIONS_MM))]
_MICROSPHERES = optics.reflectance(np.array(0.002), 1.8 * (EMISSION_NM / 500) ** -0.8, _SEPARATION)
_GAIN = 6000.0
"""Counts a second for a unit of fluorescence at 1 mW."""
_START = datetime(2024, 1, 8, 9, tzinfo=UTC)
_FURTHER_SITES = ("HGSIL", "LGSIL", "CN", "HGSIL", "LGSIL", "CN", "SN", "HGSIL", "LGSIL", "SN")
"""Every subject has one normal squamous site. The others have these classes, in these shares."""


class Site(NamedTuple):
    measurement: Measurement
    truth: np.ndarray
    """What a perfect calibration would give (channel, emission)."""
    label: str
    subject: str
    fault: Artefact | None


def _spectra(tissue: Tissue) -> np.ndarray:
    """Fluorescence in counts a second and mW, and reflectance relative to the microspheres."""
    diffuse = optics.reflectance(
        optics.absorption(tissue, EMISSION_NM), optics.scattering(tissue, EMISSION_NM), _SEPARATION
    )
    return np.vstack([_GAIN * optics.fluorescence(tissue, _EXCITATION, EMISSION_NM), diffuse / _MICROSPHERES])


_THROUGHPUT = _RESPONSE * np.vstack([np.ones((len(EXCITATION_NM), len(EMISSION_NM))), 2e6 * _XENON * _MICROSPHERES])


def _exposures() -> np.ndarray:
    """Those that bring typical tissue to a fifth of the detector's range, and the microspheres to at most 70 %."""
    peak = (_spectra(Tissue()) * _THROUGHPUT).max(axis=1)
    peak[_REFLECTANCE] = _THROUGHPUT[_REFLECTANCE].max(axis=1) / 3.5
    return (0.2 * SATURATION_COUNTS / (peak * _POWER_MW)).round(3)


def _scatter() -> np.ndarray:
    """The excitation's own light in both orders of the grating, and the Raman line of water."""
    rayleigh = 2 * band(EMISSION_NM, _EXCITATION, 3) + 0.1 * band(EMISSION_NM, 2 * _EXCITATION, 3)
    light = _GAIN * (rayleigh + 0.02 * band(EMISSION_NM, raman_nm(_EXCITATION), 3))
    return np.pad(light, ((0, len(SEPARATIONS_MM)), (0, 0)))


EXPOSURE_S = _exposures()
_SCATTER = _scatter()


class Visit:
    """One subject at the instrument: the standards of that session, and then any number of sites."""

    def __init__(self, seed: Any = 0, taken: datetime = _START, subject: str = "simulated") -> None:
        self._rng = np.random.default_rng(seed)
        self._taken, self._subject = taken, subject
        self._own = self._rng.normal(0, optics.BETWEEN_SUBJECTS)
        self._lamp = _POWER_MW * self._rng.lognormal(0, 0.08)
        rhodamine = _SCATTER + 0.4 * _GAIN * band(EMISSION_NM, 595, 18)
        before = taken - timedelta(minutes=self._rng.uniform(10, 90))
        self.standards = {
            "blank": self._standard(_SCATTER, slice(None), before),
            "microspheres": self._standard(_SCATTER + 1, _REFLECTANCE, before),
            "rhodamine": self._standard(rhodamine, _FLUORESCENCE, before),
            "response": Measurement(("response",), EMISSION_NM, _RESPONSE[None], taken=_START, simulated=True),
        }

    def site(self, label: str = "SN", fault: Artefact | None = None) -> Site:
        """Measure a new site of this class."""
        if label not in optics.CLASSES:
            raise Error(f"The simulator has no class {label!r}. {suggestion(label, optics.CLASSES)}")
        rng = self._rng
        tissue = Tissue(*(optics.CLASSES[label] * np.exp(self._own + rng.normal(0, optics.BETWEEN_SITES))))
        truth = _spectra(tissue) * rng.lognormal(0, 0.08)  # the probe's contact
        light = truth + rng.lognormal(0, 0.3) * _SCATTER
        again = light[0].copy()
        if fault == "slip":  # from some channel on, the probe has lifted
            kept = rng.uniform(0.3, 0.7)
            light[rng.integers(1, len(CHANNELS)) :] *= kept
            again *= kept
        power = self._power()
        expected = self._expected(light, power)
        if fault == "saturation":  # one channel is overexposed
            row = expected[rng.integers(len(CHANNELS))]
            row *= rng.uniform(1.05, 2) * SATURATION_COUNTS / np.nanmax(row)
        counts = self._detect(expected)
        if fault == "spike":  # a cosmic ray
            row, column = rng.choice(np.argwhere(_MEASURED))
            counts[row, column] = min(counts[row, column] + rng.integers(2_000, 20_000), SATURATION_COUNTS)
        light[0] = again
        measurement = Measurement(
            CHANNELS,
            EMISSION_NM,
            counts,
            separations_mm=SEPARATIONS_MM,
            exposure_s=EXPOSURE_S,
            power_mw=power,
            saturation_counts=SATURATION_COUNTS,
            taken=self._taken,
            standards=self.standards,
            repeat=self._detect(self._expected(light, power)[0]),
            simulated=True,
        )
        return Site(measurement, np.where(_MEASURED, truth, np.nan), label, self._subject, fault)

    def _standard(self, light: np.ndarray, rows: slice, taken: datetime) -> Measurement:
        power = self._power()
        return Measurement(
            CHANNELS[rows],
            EMISSION_NM,
            self._detect(self._expected(light, power))[rows],
            exposure_s=EXPOSURE_S[rows],
            power_mw=power[rows],
            saturation_counts=SATURATION_COUNTS,
            taken=taken,
            simulated=True,
        )

    def _power(self) -> np.ndarray:
        return self._lamp * self._rng.lognormal(0, 0.02, len(CHANNELS))

    @staticmethod
    def _expected(light: np.ndarray, power: np.ndarray) -> np.ndarray:
        """Mean counts above the bias: the sample, the probe's own glow and the dark current."""
        glow = 60 * band(EMISSION_NM, 450, 70) * _RESPONSE
        rate = (light * _THROUGHPUT + glow) * power[:, None] + 5
        return np.where(_MEASURED, rate * EXPOSURE_S[:, None], np.nan)

    def _detect(self, expected: np.ndarray) -> np.ndarray:
        counts = self._rng.poisson(np.nan_to_num(expected)) + self._rng.normal(
            BIAS_COUNTS, READ_NOISE_COUNTS, expected.shape
        )
        return np.where(np.isnan(expected), np.nan, counts.round().clip(0, SATURATION_COUNTS))


def sites(simulation: Simulation) -> Iterator[Site]:
    """Every site of a simulated study, subject by subject."""
    rng = np.random.default_rng(simulation.seed)
    labels = [["SN"] for _ in range(simulation.subjects)]
    for index, place in enumerate(
        rng.permutation(3 * simulation.subjects)[: simulation.site_count - simulation.subjects]
    ):
        labels[place // 3].append(_FURTHER_SITES[index % len(_FURTHER_SITES)])
    for number, own in enumerate(labels, 1):
        visit = Visit((simulation.seed, number), _START + timedelta(days=number), f"sim{simulation.seed}-{number:03}")
        for label in own:
            yield visit.site(
                label, rng.choice(get_args(Artefact)).item() if rng.random() < simulation.fault_share else None
            )
