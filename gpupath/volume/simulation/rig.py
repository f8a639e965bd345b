"""What simulated instruments see, and the made-up specimen that a live run rehearses on."""

from pathlib import Path

import numpy as np

from gpupath.io.files import PathLike
from gpupath.io.store.recording import Header
from gpupath.pipeline import acquisition
from gpupath.pipeline.acquisition import Scene, Step
from gpupath.volume.acquisition import Plan
from gpupath.volume.settings import Simulation
from gpupath.volume.simulation.subjects import CLASSES, simulate_subject
from gpupath.volume.simulation.tissue import BIT_DEPTH, simulate_stack
from gpupath.volume.specimen import Specimen

_REHEARSED_UM = (24, 48, 48)


_STUDY_SUBJECTS = 1000
"""The most that a simulated study has in a class. Live specimens are numbered after them."""


def rehearsal(plan: Plan, header: Header) -> Specimen:
    """A small stack like those of the rig."""
    planes, height, width = np.clip(np.divide(_REHEARSED_UM, plan.spacing_um), 2, 128).astype(int).tolist()
    drawn_um = tuple(np.clip(plan.spacing_um, 0.05, 4).tolist())
    image = simulate_stack(0, (min(planes, plan.planes), height, width), spacing_um=drawn_um).image
    if len(header.shape) == 4:
        image = image[..., None].repeat(3, axis=3)
    return Specimen(image.astype(header.dtype), plan.spacing_um, plan.bit_depth, True, None)


def scene(plan: Plan, simulation: Simulation, number: int, frame_shape: tuple[int, ...]) -> Scene:
    """What the simulated instruments see of the `number`th specimen."""
    like_the_scan = {"shape": (plan.planes, *frame_shape), "spacing_um": plan.spacing_um}
    simulation = Simulation.parse(simulation.model_dump() | like_the_scan)
    image = simulate_subject(simulation, CLASSES[(number - 1) % len(CLASSES)], _STUDY_SUBJECTS + number).image

    def look(step: Step) -> tuple[np.ndarray, dict[str, float]]:
        plane = round((float(step["z_um"]) - plan.start_um) / plan.step_um)
        return image[plane] if 0 <= plane < len(image) else np.zeros_like(image[0]), {}

    return look


def write_rig(folder: PathLike, simulation: Simulation) -> Path:
    """Write the `rig.toml` of a simulated microscope that gives stacks like those of `simulation`."""
    planes, *frame_shape = simulation.shape
    plan = Plan(planes=planes, spacing_um=simulation.spacing_um, start_um=0.0, bit_depth=BIT_DEPTH)
    instruments = {
        "camera": {"frame": "FETC?", "shape": frame_shape, "dtype": "uint16", "byte_order": "little"},
        "z_stage": {"set": "CONF:Z_UM {z_um}", "limits": {"z_um": [0, max(200, planes * plan.spacing_um[0])]}},
    }
    return acquisition.write_simulated_rig(folder, plan, {"seed": simulation.seed}, instruments)
