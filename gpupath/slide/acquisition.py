"""A slide as a live raster scan."""

import math
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from gpupath.device import CPU, Array
from gpupath.io.files import PathLike
from gpupath.io.recording import Header, Recording
from gpupath.io.slides import read_tile
from gpupath.pipeline import acquisition
from gpupath.pipeline.acquisition import SPECIMEN, Requirement, Scene, Step
from gpupath.slide.reading import read
from gpupath.slide.scan import plan_scan
from gpupath.slide.settings import NAME, Simulation
from gpupath.slide.simulator import simulated_slide
from gpupath.slide.slidemap import SlideMap
from gpupath.slide.tiles import Tiles

_FACTS = {"pixel_um", "flip_y", "flip_x", "swap_axes", "xy_stage", "best", "min_cells"}


class _Images:
    """A recording's frames as a list, each read when it is needed."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def __len__(self) -> int:
        return self._recording.count

    def __getitem__(self, index: int) -> Array:
        return self._recording.frame(index)


class Plan(acquisition.CameraPlan):
    """Tiles that cover a rectangle, row by row and to and fro. Pairs are in the order y, x."""

    pipeline = NAME

    corner_um: tuple[float, float]
    """Where the scan starts."""
    opposite_um: tuple[float, float]
    pixel_um: PositiveFloat
    overlap: float = Field(0.0, ge=0, lt=0.9)
    blank: str | None = None
    """A file with an image of bare glass."""
    blank_um: tuple[float, float] | None = None
    """Or a place on each slide that is bare, where a blank is taken first."""
    flip_y: bool = False
    """This and the rest are those of `Facts`."""
    flip_x: bool = False
    swap_axes: bool = False
    xy_stage: str | None = None
    best: PositiveInt | None = None
    min_cells: PositiveInt | None = None

    @model_validator(mode="after")
    def _one_blank(self) -> Self:
        if self.blank and self.blank_um:
            raise ValueError("Give either blank or blank_um, not both")
        return self

    def steps(self, frame_shape: tuple[int, ...]) -> list[Step]:
        return [self.step_at(y_um=y_um, x_um=x_um) for y_um, x_um in self._positions(frame_shape).tolist()]

    def standards(self) -> dict[str, Requirement]:
        if self.blank_um is None:
            return {}
        y_um, x_um = self.blank_um
        return {"blank": Requirement([self.step_at(y_um=y_um, x_um=x_um)], 0, None)}

    def files(self, folder: Path) -> dict[str, np.ndarray]:
        return {"blank": read_tile(acquisition.beside(folder, self.blank))} if self.blank else {}

    def specimen(self, recording: Recording, **facts: Any) -> SlideMap:
        header = recording.header
        tiles = Tiles(
            _Images(recording),
            self._positions(header.shape[1:])[: recording.count],
            header.standards["blank"].frames[0] if "blank" in header.standards else header.files.get("blank"),
            simulated=header.simulated,
            path=recording.path,
            checksum=recording.checksum,
            doubts=recording.doubts,
        )
        return read(tiles, **self.model_dump(include=_FACTS) | facts)

    def rehearsal(self, header: Header) -> SlideMap:
        if (blank := header.files.get("blank")) is not None:  # read only to see that it suits the camera
            read(Tiles([np.ones(header.shape[1:], header.dtype)], np.zeros((1, 2)), blank), pixel_um=self.pixel_um)
        drawn_um = float(np.clip(self.pixel_um, 0.2, 2))
        side = round(160 / drawn_um)
        small = {"objects": 4, "pixel_um": drawn_um, "tile_shape": (side, side), "overlap": min(self.overlap, 0.5)}
        tiles, _ = simulated_slide(Simulation.parse(small))
        images = [_as_frame(tiles.images[n], header.shape[1:]).astype(header.dtype) for n in range(len(tiles.images))]
        return read(Tiles(images, tiles.positions_um * self.pixel_um / drawn_um), pixel_um=self.pixel_um)

    def scene(self, simulation: Simulation, number: int, frame_shape: tuple[int, ...]) -> Scene:
        from gpupath.slide.smear import AREA_PER_OBJECT_UM2, draw_smear

        tile_shape, positions = (frame_shape[0], frame_shape[1]), self._positions(frame_shape)
        origin = positions.min(axis=0) - np.multiply(tile_shape, self.pixel_um / 2)
        height, width = (np.round(np.ptp(positions, axis=0) / self.pixel_um).astype(int) + tile_shape).tolist()
        CPU.require(4 * height * width, f"Simulating a slide of {height} x {width} pixels")
        objects = max(int(height * width * self.pixel_um**2 / AREA_PER_OBJECT_UM2) - 4, 0)
        smear = draw_smear((height, width), objects, self.pixel_um, (simulation.seed, number, 1))
        misses = np.random.default_rng([simulation.seed, number])

        def look(step: Step) -> tuple[np.ndarray, dict[str, float]]:
            if step["target"] != SPECIMEN:
                return _as_frame(smear.blank(tile_shape), frame_shape), {}
            y_um, x_um = [step["y_um"], step["x_um"]] - origin + simulation.stage_error_um * misses.uniform(-1, 1, 2)
            return _as_frame(smear.capture(y_um, x_um, tile_shape), frame_shape), {}

        return look

    def _positions(self, frame_shape: tuple[int, ...]) -> np.ndarray:
        height, width = frame_shape[:2]
        along_the_stage = (width, height) if self.swap_axes else (height, width)
        return plan_scan(
            self.corner_um, self.opposite_um, pixel_um=self.pixel_um, tile_shape=along_the_stage, overlap=self.overlap
        )


def _as_frame(rgb: np.ndarray, frame_shape: tuple[int, ...]) -> np.ndarray:
    """As a colour camera gives it, or a grey one."""
    return rgb if len(frame_shape) == 3 else rgb[..., 1]


def from_recording(path: PathLike, **facts: Any) -> SlideMap:
    """The slide-map of a recording, whose tiles are read as they are needed. `facts` replace what it says."""
    plan, recording = Plan.open(path)
    return plan.specimen(recording, **facts)


def write_rig(folder: PathLike, simulation: Simulation) -> Path:
    """Write the `rig.toml` of a simulated microscope that gives slides like those of `simulation`."""
    from gpupath.slide.smear import AREA_PER_OBJECT_UM2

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
