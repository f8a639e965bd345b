"""All that is done to a site before any model sees it."""

from typing import NamedTuple

from gpupath.spectra.calibrate import scatter
from gpupath.spectra.calibrate.calibration import Calibrated, calibrate
from gpupath.spectra.calibrate.spikes import repaired
from gpupath.spectra.measurement import Measurement
from gpupath.spectra.settings import Settings


class Prepared(NamedTuple):
    site: Measurement
    """With its spikes repaired, if that was asked for."""
    calibrated: Calibrated
    repaired_points: int


def prepare(site: Measurement, settings: Settings) -> Prepared:
    """Repair and calibrate one site."""
    count = 0
    if settings.repair_spikes:
        site, count = repaired(site, scatter.masked(site.excitation_nm, site.emission_nm, site.unit, settings))
    return Prepared(site, calibrate(site, settings), count)
