"""A stack as a live z-sweep."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.recording import Header, Recording
from gpupath.pipeline import acquisition
from gpupath.pipeline.acquisition import MOST_FRAMES, Scene, Step
from gpupath.volume.reading import Specimen, specimen_of
from gpupath.volume.settings import NAME, Simulation
from gpupath.volume.simulator import CLASSES, simulate_subject
from gpupath.volume.tissue import BIT_DEPTH, simulate_stack

_REHEARSED_UM = (24, 48, 48)
_STUDY_SUBJECTS = 1000
"""The most that a simulated study has in a class. Live specimens are numbered after them."""


class Plan(acquisition.CameraPlan):
    """A frame at each of evenly spaced depths."""

    pipeline = NAME

    planes: int = Field(ge=1, le=MOST_FRAMES)
    spacing_um: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    """The step between planes, and a pixel's size in y and x."""
    start_um: float
    """The z stage's position for the first plane."""
    descending: bool = False
    """The stage's position falls from plane to plane."""

    def steps(self, frame_shape: tuple[int, ...]) -> list[Step]:
        return [self.step_at(z_um=self.start_um + plane * self._step_um) for plane in range(self.planes)]

    def specimen(self, recording: Recording) -> Specimen:
        return Specimen(
            recording.frames(),
            self.spacing_um,
            self.bit_depth,
            recording.header.simulated,
            recording.path,
            recording.checksum(),
            recording.doubts,
        )

    def rehearsal(self, header: Header) -> Specimen:
        planes, height, width = np.clip(np.divide(_REHEARSED_UM, self.spacing_um), 2, 128).astype(int).tolist()
        drawn_um = tuple(np.clip(self.spacing_um, 0.05, 4).tolist())
        image = simulate_stack(0, (min(planes, self.planes), height, width), spacing_um=drawn_um).image
        if len(header.shape) == 4:
            image = image[..., None].repeat(3, axis=3)
        return Specimen(image.astype(header.dtype), self.spacing_um, self.bit_depth, True, None)

    def scene(self, simulation: Simulation, number: int, frame_shape: tuple[int, ...]) -> Scene:
        like_the_scan = {"shape": (self.planes, *frame_shape), "spacing_um": self.spacing_um}
        simulation = Simulation.parse(simulation.model_dump() | like_the_scan)
        image = simulate_subject(simulation, CLASSES[(number - 1) % len(CLASSES)], _STUDY_SUBJECTS + number).image

        def look(step: Step) -> tuple[np.ndarray, dict[str, float]]:
            plane = round((float(step["z_um"]) - self.start_um) / self._step_um)
            return image[plane] if 0 <= plane < len(image) else np.zeros_like(image[0]), {}

        return look

    @property
    def _step_um(self) -> float:
        return -self.spacing_um[0] if self.descending else self.spacing_um[0]


def from_recording(path: PathLike, **facts: Any) -> Specimen:
    """The stack in a recording. `spacing_um` and `bit_depth` replace what it says."""
    for name in sorted(facts.keys() - {"spacing_um", "bit_depth", "nuclei"}):
        raise Error(f"{path} is a recording of one stack, so it has no {name} to choose.")
    plan, recording = Plan.open(path)
    return specimen_of(plan.specimen(recording), facts)


def write_rig(folder: PathLike, simulation: Simulation) -> Path:
    """Write the `rig.toml` of a simulated microscope that gives stacks like those of `simulation`."""
    planes, *frame_shape = simulation.shape
    plan = Plan(planes=planes, spacing_um=simulation.spacing_um, start_um=0.0, bit_depth=BIT_DEPTH)
    instruments = {
        "camera": {"frame": "FETC?", "shape": frame_shape, "dtype": "uint16", "byte_order": "little"},
        "z_stage": {"set": "CONF:Z_UM {z_um}", "limits": {"z_um": [0, max(200, planes * plan.spacing_um[0])]}},
    }
    return acquisition.write_simulated_rig(folder, plan, {"seed": simulation.seed}, instruments)
