"""From partial wave spectroscopy (PWS) cubes of a slide's cells to their disorder strength, and the subject's class."""

from gpupath.pws.acquisition import Plan
from gpupath.pws.analysis import analyze
from gpupath.pws.check import self_check
from gpupath.pws.cubes import Cube, Specimen
from gpupath.pws.maps import Analyzer, Maps, disorder
from gpupath.pws.reading import companions, read
from gpupath.pws.results import EXPORTS, Result
from gpupath.pws.settings import NAME, Facts, Settings, Simulation, Spectral, Training
from gpupath.pws.simulation.rig import rehearsal, scene
from gpupath.pws.simulation.study import simulate
from gpupath.pws.training import evaluate, train

PerSpecimen = Facts
UNUSED_IN_TRAINING = ("sigma", "ld", "reflectance", "labels")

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
