"""The subjects of a simulated study."""

import math

import numpy as np

from gpupath.device import CPU
from gpupath.volume.settings import Simulation
from gpupath.volume.simulation.tissue import SEMI_MAJOR_UM, Tissue, simulate_stack

CLASSES = tuple(SEMI_MAJOR_UM)


def simulate_subject(simulation: Simulation, label: str, number: int) -> Tissue:
    """The stack of the `number`th subject of a class. A study counts its own from 1 to `simulation.subjects`."""
    voxels = math.prod(simulation.shape)
    CPU.require(int(voxels * (20 + 8 * math.prod(simulation.spacing_um))), f"Simulating {simulation.shape} voxels")
    seed = np.random.SeedSequence([simulation.seed, CLASSES.index(label), number])
    return simulate_stack(seed, simulation.shape, label, simulation.spacing_um)
