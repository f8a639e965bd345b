"""A slide's cubes as a live run: at each cell a focus sweep, then a sweep of the tunable filter."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby, islice
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from gpupath import device
from gpupath.device import Array
from gpupath.errors import Error
from gpupath.io.store.recording import Header, Recording
from gpupath.options import Options
from gpupath.pipeline import acquisition
from gpupath.pipeline.acquisition import MOST_FRAMES, Course, Requirement, Shot, Step
from gpupath.pws import quality, route
from gpupath.pws.cubes import Cube, Lazily, Specimen, grid_step, sweep
from gpupath.pws.route import Target
from gpupath.pws.settings import NAME, Limits

REFERENCE = "reference"
_FOCUSING, _IN_FOCUS, _NO_FOCUS = 0, 1, 2
"""Values of the tag `phase`: a frame of the focus sweep; one of a cube; and one of a cube whose focus was not found."""


class Inputs(Options):
    """What a run is given besides its rig file."""

    cells: Path | None = None
    """A slide's result, whose selected cells are visited in place of the rig file's."""
    landmarks: Path | None = None
    """For a slide that was put back: a CSV with the id of two or three of its cells, and their x_um and y_um now."""


class Plan(acquisition.CameraPlan):
    """A cube of each cell in turn, until enough are good."""

    pipeline = NAME
    tags = ("cell", "phase")
    Inputs = Inputs

    sweep_nm: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (500.0, 700.0, 2.0)
    """The filter's first wavelength, its last, and the step."""
    pixel_um: PositiveFloat
    dark_counts: NonNegativeFloat
    linearity: tuple[float, ...] = (1.0,)
    z_um: float
    """The z stage's position in the middle of each focus sweep, and for the reference."""
    focus_step_um: PositiveFloat = 1.0
    focus_steps: int = Field(default=5, ge=1, le=100)
    """On either side of `z_um`."""
    reference_um: tuple[float, float] | None = None
    """The stage's y and x at bare substrate, for each slide's reference. Without it, the operator goes there."""
    offset_um: tuple[float, float] = (0.0, 0.0)
    """What the stage's y and x gain when a cell is centred under this objective, and not the slide-map's."""
    enough: int = Field(default=30, ge=1)
    """The run ends when so many cells are good."""
    spares: int = Field(default=10, ge=0)
    """How many of a slide's next best cells may follow the selected ones."""
    cells: Annotated[tuple[Target, ...], Field(max_length=1000)] = ()
    """Where the cells are, for a run with no slide's result. No offset is added."""
    slide_checksum: str | None = None
    """Of the slide whose result gave the cells. A run sets it."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if len(self.cells) * (len(self._wavelengths) + len(self._depths)) > MOST_FRAMES:
            raise ValueError(f"The scan has more than {MOST_FRAMES:,} frames")
        return self

    def given(self, inputs: Any) -> Self:
        if inputs.cells is None:
            if inputs.landmarks or not self.cells:
                raise Error("There are no cells to visit. Give a slide's result with --cells (cells=).")
            return self
        slide = route.open_slide(inputs.cells)
        cells = route.targets(slide, self.spares, self.offset_um, inputs.landmarks)
        return self.parse(self.model_dump() | {"cells": cells, "slide_checksum": slide.checksum})

    @classmethod
    def suits(cls, frame_shape: tuple[int, ...]) -> bool:
        return len(frame_shape) == 2

    def standards(self) -> dict[str, Requirement]:
        place = dict(zip(("y_um", "x_um"), self.reference_um or (), strict=False))
        steps = [self.step_at(**place, z_um=self.z_um, wavelength_nm=each) for each in self._wavelengths]
        instruction = None if place else "Go to bare substrate, with no cell in view."
        return {REFERENCE: Requirement(steps, 0, instruction)}

    def steps(self, frame_shape: tuple[int, ...]) -> list[Step]:
        return [
            step
            for cell in range(len(self.cells))
            for step in (*self._focusing(cell), *self._sweeping(cell, self.z_um, _IN_FOCUS))
        ]

    def course(self, header: Header) -> Course:
        grid, limits, good = grid_step(header.shape[1:], self.pixel_um), Limits(), 0
        bare = self._reference(header).sampled(grid)
        for fault in quality.reference_faults(bare, limits):
            raise Error(f"No cell was visited, because of a {fault}.")
        for cell in range(len(self.cells)):
            frames = yield from _sampled(self._focusing(cell), grid)
            z_um, phase = self._best_focus(frames, bare)
            frames = yield from _sampled(self._sweeping(cell, z_um, phase), grid)
            good += phase == _IN_FOCUS and not quality.inspect(self._cube(frames, header), bare, limits)[2]
            if good == self.enough:
                return

    def specimen(self, recording: Recording) -> Specimen:
        header, length = recording.header, len(self._wavelengths)

        def cubes() -> Iterator[Cube]:
            for (cell, phase), run in groupby(enumerate(recording.follow()), _tags):
                shots = [] if phase == _FOCUSING else list(islice(run, length))
                if len(shots) == length:
                    frames, first = [recording.frame(index) for index, _ in shots], shots[0][1]
                    target = self.cells[cell].model_dump(include={"id", "rank", "probability"}, exclude_none=True)
                    yield replace(
                        self._cube(device.of(frames[0]).xp.stack(frames), header, header.started + first["time_s"]),
                        name=f"visit {cell + 1}",
                        known={f"slide_{name}": value for name, value in target.items()}
                        | {name: first[name] for name in ("x_um", "y_um", "z_um")},
                        faults=("out of focus: it was sharpest at an end of the focus sweep",) * (phase == _NO_FOCUS),
                    )

        facts = self.model_dump(include={"slide_checksum"}, exclude_none=True)
        return Specimen(
            Lazily(cubes), self._reference(header), None, recording.path, lambda: recording.rejections, facts
        )

    @property
    def _wavelengths(self) -> list[float]:
        return sweep(*self.sweep_nm).tolist()

    @property
    def _depths(self) -> list[float]:
        return [self.z_um + self.focus_step_um * step for step in range(-self.focus_steps, self.focus_steps + 1)]

    def _at(self, cell: int, z_um: float, wavelength_nm: float, phase: int) -> Step:
        place = self.step_at(x_um=self.cells[cell].x_um, y_um=self.cells[cell].y_um, z_um=z_um)
        return {**place, "wavelength_nm": wavelength_nm, "cell": cell, "phase": phase}

    def _focusing(self, cell: int) -> list[Step]:
        middle = sorted(self._wavelengths)[len(self._wavelengths) // 2]
        return [self._at(cell, z_um, middle, _FOCUSING) for z_um in self._depths]

    def _sweeping(self, cell: int, z_um: float, phase: int) -> list[Step]:
        return [self._at(cell, z_um, each, phase) for each in self._wavelengths]

    def _best_focus(self, frames: np.ndarray, bare: Cube) -> tuple[float, int]:
        """Where neighbouring pixels differ most, between the steps by a parabola. It never lies outside the sweep."""
        lamp = bare.counts[len(bare.counts) // 2]
        ratio = (frames - self.dark_counts) / np.maximum(lamp - self.dark_counts, 1)
        contrast = sum(np.square(np.diff(ratio, axis=axis)).mean(axis=(1, 2)) for axis in (1, 2))
        best = int(np.argmax(contrast))
        if best in (0, len(frames) - 1):
            return self._depths[best], _NO_FOCUS
        before, top, after = np.asarray(contrast)[best - 1 : best + 2].tolist()
        return self._depths[best] + self.focus_step_um * (after - before) / (4 * top - 2 * (before + after)), _IN_FOCUS

    def _cube(self, counts: Array, header: Header, time_s: float | None = None) -> Cube:
        camera = self.model_dump(include={"dark_counts", "linearity", "pixel_um", "bit_depth"})
        taken = None if time_s is None else datetime.fromtimestamp(time_s, UTC)
        return Cube(counts, self._wavelengths, **camera, taken=taken, aimed=True, simulated=header.simulated)

    def _reference(self, header: Header) -> Cube:
        return self._cube(header.standards[REFERENCE].frames, header, header.standards[REFERENCE].started)


def _sampled(steps: list[Step], grid: int) -> Generator[Step, Shot, np.ndarray]:
    """Take these steps, and give their frames on the grid."""
    frames = []
    for step in steps:
        shot = yield step
        frames.append(shot.frame[::grid, ::grid].copy())
    return np.array(frames)


def _tags(numbered: tuple[int, Mapping[str, float]]) -> tuple[int, int]:
    return int(numbered[1]["cell"]), int(numbered[1]["phase"])
