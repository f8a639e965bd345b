"""From a label-free z-stack to its nuclei, their shape and arrangement, and the tumour type."""

from gpupath.volume.acquisition import Plan
from gpupath.volume.analysis import analyze, revise
from gpupath.volume.check import self_check
from gpupath.volume.exports import EXPORTS
from gpupath.volume.measure.features import measure_nuclei
from gpupath.volume.nuclei import find_nuclei
from gpupath.volume.reading import companions, read
from gpupath.volume.results import Result
from gpupath.volume.segment.entropy import local_entropy
from gpupath.volume.segment.supervoxels import supervoxels
from gpupath.volume.settings import NAME, Facts, Settings, Simulation, Training
from gpupath.volume.simulation.rig import rehearsal, scene
from gpupath.volume.simulation.study import simulate
from gpupath.volume.simulation.tissue import simulate_stack
from gpupath.volume.training import evaluate, train

PerSpecimen = Facts
UNUSED_IN_TRAINING = ("image", "supervoxels")

__all__ = [
    "EXPORTS",
    "NAME",
    "UNUSED_IN_TRAINING",
    "Facts",
    "PerSpecimen",
    "Plan",
    "Result",
    "Settings",
    "Simulation",
    "Training",
    "analyze",
    "companions",
    "evaluate",
    "find_nuclei",
    "local_entropy",
    "measure_nuclei",
    "read",
    "rehearsal",
    "revise",
    "scene",
    "self_check",
    "simulate",
    "simulate_stack",
    "supervoxels",
    "train",
]
