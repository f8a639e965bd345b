"""What simulated instruments see, and the made-up specimen that a live run rehearses on."""

import math
from pathlib import Path

import numpy as np

from gpupath.device import CPU
from gpupath.io.files import PathLike
from gpupath.io.store.recording import Header
from gpupath.pipeline import acquisition
from gpupath.pipeline.acquisition import Scene, Step
from gpupath.slide.acquisition import Plan
from gpupath.slide.reading import read
from gpupath.slide.settings import Simulation
from gpupath.slide.simulation.scanning import simulated_slide
from gpupath.slide.simulation.smear import AREA_PER_OBJECT_UM2, draw_smear
from gpupath.slide.stitch.slidemap import SlideMap
from gpupath.slide.stitch.tiles import Tiles


def rehearsal(plan: Plan, header: Header) -> SlideMap:
    """A small slide like those of the rig."""
    if (blank := header.files.get("blank")) is not None:  # read only to see that it suits the camera
        read(Tiles([np.ones(header.shape[1:], header.dtype)], np.zeros((1, 2)), blank), pixel_um=plan.pixel_um)
    drawn_um = float(np.clip(plan.pixel_um, 0.2, 2))
    side = round(160 / drawn_um)
    small = {"objects": 4, "pixel_um": drawn_um, "tile_shape": (side, side), "overlap": min(plan.overlap, 0.5)}
    tiles, _ = simulated_slide(Simulation.parse(small))
    images = [_as_frame(tiles.images[n], header.shape[1:]).astype(header.dtype) for n in range(len(tiles.images))]
    return read(Tiles(images, tiles.positions_um * plan.pixel_um / drawn_um), pixel_um=plan.pixel_um)


def scene(plan: Plan, simulation: Simulation, number: int, frame_shape: tuple[int, ...]) -> Scene:
    """What the simulated instruments see of the `number`th specimen."""
    tile_shape, positions = (frame_shape[0], frame_shape[1]), plan.positions(frame_shape)
    origin = positions.min(axis=0) - np.multiply(tile_shape, plan.pixel_um / 2)
    height, width = (np.round(np.ptp(positions, axis=0) / plan.pixel_um).astype(int) + tile_shape).tolist()
    CPU.require(4 * height * width, f"Simulating a slide of {height} x {width} pixels")
    objects = max(int(height * width * plan.pixel_um**2 / AREA_PER_OBJECT_UM2) - 4, 0)
    smear = draw_smear((height, width), objects, plan.pixel_um, (simulation.seed, number, 1))
    misses = np.random.default_rng([simulation.seed, number])

    def look(step: Step) -> tuple[np.ndarray, dict[str, float]]:
        if step["target"] == "blank":
            return _as_frame(smear.blank(tile_shape), frame_shape), {}
        y_um, x_um = [step["y_um"], step["x_um"]] - origin + simulation.stage_error_um * misses.uniform(-1, 1, 2)
        return _as_frame(smear.capture(y_um, x_um, tile_shape), frame_shape), {}

    return look


def _as_frame(rgb: np.ndarray, frame_shape: tuple[int, ...]) -> np.ndarray:
    """As a colour camera gives it, or a grey one."""
    return rgb if len(frame_shape) == 3 else rgb[..., 1]


def write_rig(folder: PathLike, simulation: Simulation) -> Path:
    """Write the `rig.toml` of a simulated microscope that gives slides like those of `simulation`."""
    side_um = round(math.sqrt((simulation.objects + 4) * AREA_PER_OBJECT_UM2))
    plan = Plan(
        corner_um=(0, 0),
        opposite_um=(side_um, side_um),
        pixel_um=simulation.pixel_um,
        overlap=simulation.overlap,
        blank_um=(-5000, 0),
    )
    instruments = {
        "camera": {"frame": "FETC?", "shape": [*simulation.tile_shape, 3], "dtype": "uint8"},
        "xy_stage": {
            "set": "CONF:X_UM {x_um};:CONF:Y_UM {y_um}",
            "limits": {"x_um": [-37_500, 37_500], "y_um": [-12_500, 12_500]},
        },
    }
    kept = simulation.model_dump(include={"seed", "stage_error_um"})
    return acquisition.write_simulated_rig(folder, plan, kept, instruments)
