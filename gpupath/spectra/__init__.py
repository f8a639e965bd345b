"""Fluorescence and reflectance from a fibre probe: the tissue class of a site, and the wavelengths worth measuring."""

from gpupath.spectra.acquisition import Plan
from gpupath.spectra.analysis import analyze
from gpupath.spectra.check import self_check
from gpupath.spectra.exports import EXPORTS
from gpupath.spectra.facts import Facts
from gpupath.spectra.measurement import Measurement
from gpupath.spectra.reading import companions, read
from gpupath.spectra.results import Result
from gpupath.spectra.selection.searching import search
from gpupath.spectra.selection.summaries import summarise
from gpupath.spectra.settings import NAME, Search, Settings, Simulation, Training
from gpupath.spectra.simulation.rig import rehearsal, scene
from gpupath.spectra.simulation.study import simulate
from gpupath.spectra.site_file import write_site
from gpupath.spectra.study import Study, read_study
from gpupath.spectra.training import evaluate, train

PerSpecimen = Facts
UNUSED_IN_TRAINING = ("intensity",)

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
