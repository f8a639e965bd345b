"""A slide as a live raster scan."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from gpupath.device import Array, Device
from gpupath.io.images.slides import read_tile
from gpupath.io.store.recording import Recording
from gpupath.pipeline import acquisition
from gpupath.pipeline.acquisition import Requirement, Step
from gpupath.slide.scan import Convention, plan_scan
from gpupath.slide.settings import NAME, PerSpecimen
from gpupath.slide.stitch import conventions
from gpupath.slide.stitch.slidemap import SlideMap
from gpupath.slide.stitch.stitching import from_tiles
from gpupath.slide.stitch.tiles import Tiles, as_pixels

_FACTS = {"pixel_um", "flip_y", "flip_x", "swap_axes", "xy_stage", "best", "min_cells"}
_PROBE_PX = np.array([24.0, 64.0])
"""A move along the stage's y and x that looks different under each of the eight conventions."""
_PROBED = (0.5, 0.35, 0.65)
"""Where it is made, as shares of the scan's diagonal: some of these places may be bare."""
_TURNED = "the camera is turned, so the scan left gaps between its tiles: set swap_axes = true and the flips in the rig"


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
    flip_y: bool | None = None
    """This and the rest are those of `Facts`. If no axis is stated, small moves before each scan show them."""
    flip_x: bool | None = None
    swap_axes: bool | None = None
    xy_stage: str | None = None
    best: PositiveInt | None = None
    min_cells: PositiveInt | None = None

    @model_validator(mode="after")
    def _one_blank(self) -> Self:
        if self.blank and self.blank_um:
            raise ValueError("Give either blank or blank_um, not both")
        return self

    def steps(self, frame_shape: tuple[int, ...]) -> list[Step]:
        return [self.step_at(y_um=y_um, x_um=x_um) for y_um, x_um in self.positions(frame_shape).tolist()]

    def standards(self) -> dict[str, Requirement]:
        places = {"blank": [self.blank_um]} if self.blank_um else {}
        if all(getattr(self, name) is None for name in Convention._fields):
            diagonal = np.subtract(self.opposite_um, self.corner_um)
            ends = np.array([[-0.5], [0.5]]) * _PROBE_PX * self.pixel_um
            places["axes"] = [
                place for share in _PROBED for place in (self.corner_um + share * diagonal + ends).tolist()
            ]
        return {
            name: Requirement([self.step_at(y_um=y_um, x_um=x_um) for y_um, x_um in own], 0, None)
            for name, own in places.items()
        }

    def files(self, folder: Path) -> dict[str, np.ndarray]:
        return {"blank": read_tile(acquisition.beside(folder, self.blank))} if self.blank else {}

    def specimen(self, recording: Recording, device: Device | None = None, **facts: Any) -> SlideMap:
        header = recording.header
        own_blank = header.standards["blank"].frames[0] if "blank" in header.standards else header.files.get("blank")
        tiles = Tiles(
            _Images(recording),
            self.positions(header.shape[1:])[: recording.count],
            facts.pop("blank") if hasattr(facts.get("blank"), "shape") else own_blank,
            simulated=header.simulated,
            path=recording.path,
            checksum=recording.checksum,
            rejections=recording.rejections,
        )
        known = PerSpecimen.parse(self.model_dump(include=_FACTS) | facts)
        if "axes" in header.standards and not known.states_axes:
            frames = [as_pixels(frame, "A frame that shows the axes") for frame in header.standards["axes"].frames]
            if shown := conventions.from_moves(zip(frames[::2], frames[1::2], strict=True), _PROBE_PX):
                known = known.model_copy(update=shown._asdict())
                if shown.swap_axes and header.shape[1] != header.shape[2]:
                    tiles = replace(tiles, rejections=[_TURNED])
        return from_tiles(tiles, known, device)

    def positions(self, frame_shape: tuple[int, ...]) -> np.ndarray:
        """The stage's (y, x) for each tile, in microns."""
        height, width = frame_shape[:2]
        along_the_stage = (width, height) if self.swap_axes else (height, width)
        return plan_scan(
            self.corner_um, self.opposite_um, pixel_um=self.pixel_um, tile_shape=along_the_stage, overlap=self.overlap
        )
