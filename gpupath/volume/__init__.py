"""From a label-free z-stack to its nuclei, their shape and arrangement, and the tumour type."""

from gpupath.volume.acquisition import Plan
from gpupath.volume.analysis import analyze, revise
from gpupath.volume.check import self_check
from gpupath.volume.clustering import supervoxels
from gpupath.volume.entropy import local_entropy
from gpupath.volume.features import measure_nuclei
from gpupath.volume.nuclei import find_nuclei
from gpupath.volume.reading import companions, read
from gpupath.volume.settings import NAME, Facts, Settings, Simulation, Training
from gpupath.volume.simulator import simulate
from gpupath.volume.tissue import simulate_stack
from gpupath.volume.training import evaluate, train

UNUSED_IN_TRAINING = ("image", "supervoxels")

__all__ = [
    "NAME",
    "UNUSED_IN_TRAINING",
    "Facts",
    "Plan",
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
    "revise",
    "self_check",
    "simulate",
    "simulate_stack",
    "supervoxels",
    "train",
]
