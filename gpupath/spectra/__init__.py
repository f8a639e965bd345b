"""Fluorescence and reflectance from a fibre probe: the tissue class of a site, and the wavelengths worth measuring."""

from gpupath.spectra.acquisition import Plan
from gpupath.spectra.analysis import analyze
from gpupath.spectra.check import self_check
from gpupath.spectra.measurement import Measurement
from gpupath.spectra.reading import companions, read
from gpupath.spectra.searching import search
from gpupath.spectra.settings import NAME, Facts, Search, Settings, Simulation, Training
from gpupath.spectra.simulator import simulate
from gpupath.spectra.site_file import write_site
from gpupath.spectra.study import Study, read_study
from gpupath.spectra.summaries import summarise
from gpupath.spectra.training import evaluate, train

UNUSED_IN_TRAINING = ("intensity",)

__all__ = [
    "NAME",
    "UNUSED_IN_TRAINING",
    "Facts",
    "Measurement",
    "Plan",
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
    "search",
    "self_check",
    "simulate",
    "summarise",
    "train",
    "write_site",
]
