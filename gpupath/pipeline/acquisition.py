"""What a pipeline tells `live`: the steps of a specimen, what its frames mean, and what simulated instruments see.

A plan whose steps are all known beforehand needs only `steps`, `ceiling` and `specimen`. One that chooses a step from
the frames so far, or ends when it has enough, also has a `course`:

    class Plan(CameraPlan):
        tags = ("place",)

        def steps(self, frame_shape):  # the longest that a specimen can be
            sweep = [{"z_um": z_um} for z_um in self.depths_um]
            return [{"place": n, "x_um": x, **z} for n, x in enumerate(self.places_um) for z in [*sweep, sweep[0]]]

        def course(self, header):
            for place, x_um in enumerate(self.places_um):
                sharpness = {}
                for z_um in self.depths_um:
                    shot = yield {"place": place, "x_um": x_um, "z_um": z_um}
                    sharpness[z_um] = shot.frame.var()
                shot = yield {"z_um": max(sharpness, key=sharpness.get)}
                if is_good(shot.frame):
                    return  # the recording is complete, with fewer frames than `steps`

Every control that is a number, and every tag, is recorded with each frame as a reading of the same name. So `specimen`
learns what a frame shows from `recording.readings()`, or from `recording.follow()` while frames still come.
"""

import re
from abc import abstractmethod
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import tomli_w
from numpy.typing import DTypeLike
from pydantic import Field, PositiveFloat

from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.store.atomic import whole
from gpupath.io.store.recording import Header, Recording, read_recording
from gpupath.options import Options

Step: TypeAlias = Mapping[str, float | str]
"""The value of each control for one frame, such as `{"z_um": 12.0}`. A control that is left out stays as it was."""

Scene: TypeAlias = Callable[[Step], tuple[np.ndarray, Mapping[str, float]]]
"""A simulated specimen: the frame and the readings that instruments give at a step, whose `target` is `specimen` or
the name of a standard."""

SPECIMEN = "specimen"
MOST_FRAMES = 100_000


class Shot(NamedTuple):
    """What a step gave."""

    frame: np.ndarray
    """On the host and read-only. Its memory is used again after the next step, so copy what is to be kept."""
    readings: Mapping[str, float]


Course: TypeAlias = Generator[Step, Shot, None]
"""Yields a specimen's steps one by one, and is sent what each gave."""


class Requirement(NamedTuple):
    """A standard that must have been measured before a specimen."""

    steps: list[Step]
    valid_s: float
    """It is measured again when it is older."""
    instruction: str | None
    """What the operator is to do, unless the steps do it all."""


class Plan(Options):
    """How a specimen is acquired: the `scan` table of a rig file."""

    pipeline: ClassVar[str]
    frame_axes: ClassVar[int]
    """2 for images, 1 for spectra."""
    on_device: ClassVar[bool] = True
    """Whether `specimen` takes frames that are on the device already."""
    tags: ClassVar[tuple[str, ...]] = ()
    """Keys of a step that need no instrument, such as the number of the cell that a frame shows."""
    Inputs: ClassVar[type[Options]] = Options
    """What a run is given besides its rig file. Each field is an option of `live` and a keyword of `Session`."""

    def given(self, inputs: Any) -> Self:
        """The plan for a run with these `Inputs`. It is asked once, before any instrument is opened.

        Copy what is needed of them into the plan's own fields, as `self.model_copy(update=...)` does. The plan is
        stored in each recording, which then needs no other file, and it is the plan that simulated instruments get.
        """
        return self

    def for_detector(self, wavelengths_nm: np.ndarray | None, ceiling: float | None) -> Self:
        """The plan with what the detector says of itself, if the rig file does not. None is what it does not know."""
        return self

    @abstractmethod
    def steps(self, frame_shape: tuple[int, ...]) -> list[Step]:
        """A step for each frame, in order. With a `course` of its own, those of the longest specimen.

        They name every control, are checked against the instruments' limits before anything moves, and their number
        is the room that a recording takes.
        """

    def course(self, header: Header) -> Course:
        """The steps that one specimen really takes, which by default are `steps`.

        `header` has the frames' shape and type, and the standards. This runs between frames on the acquiring thread,
        with the light on, so it should be quick. It may end early, and the specimen is then complete. A step outside
        an instrument's limits is never sent: it fails the specimen, as does an `Error` that is raised here.
        """
        for step in self.steps(header.shape[1:]):  # noqa: UP028 (a list cannot be sent anything)
            yield step

    @property
    def adaptive(self) -> bool:
        """Whether it has a `course` of its own, so that a specimen's length is known only at its end."""
        return type(self).course is not Plan.course

    def standards(self) -> dict[str, Requirement]:
        """The standards to measure, by name."""
        return {}

    def readings(self) -> tuple[str, ...]:
        """The readings that some instrument must give with each frame."""
        return ()

    def files(self, folder: Path) -> dict[str, np.ndarray]:
        """The content of the files that this plan names, relative to `folder`."""
        return {}

    @abstractmethod
    def ceiling(self, dtype: DTypeLike) -> float:
        """The value at which the detector saturates."""

    @abstractmethod
    def specimen(self, recording: Recording) -> Any:
        """What `analyze` takes. Live, it is called before the first frame, and frames wait until they have arrived.

        For an `adaptive` plan, `count`, `complete` and `rejections` wait for the specimen's end too.
        """

    @classmethod
    def suits(cls, frame_shape: tuple[int, ...]) -> bool:
        """Whether frames may have this shape. An image may be RGB."""
        return len(frame_shape) == cls.frame_axes or (cls.frame_axes == 2 and frame_shape[2:] == (3,))

    @classmethod
    def open(cls, path: PathLike, verify: bool = True) -> tuple[Self, Recording]:
        """A recording of this pipeline, and the plan that it was made by.

        To `verify` it reads every frame. A caller that goes on to take all `frames()` need not, since that does too.
        """
        recording = read_recording(path)
        header = recording.header
        if header.pipeline != cls.pipeline:
            raise Error(f"{path} is a {header.pipeline} recording, and cannot be used by the {cls.pipeline} pipeline.")
        if not recording.count:
            raise Error(f"{path} is incomplete: it holds no frames. {recording.reason}".strip())
        plan = cls.parse(header.plan)
        if not cls.suits(header.shape[1:]) or len(plan.steps(header.shape[1:])) != header.shape[0]:
            raise Error(f"{path} is damaged: its frames do not match its scan.")
        if verify:
            recording.verify()
        return plan, recording


class CameraPlan(Plan):
    """A plan whose frames are images."""

    frame_axes = 2

    exposure_ms: PositiveFloat | None = None
    bit_depth: Annotated[int, Field(ge=1, le=32)] | None = None
    """The sensor's, if it is less than that of the frames."""

    def ceiling(self, dtype: DTypeLike) -> float:
        return full_scale(self.bit_depth, dtype)

    def step_at(self, **positions_um: float) -> Step:
        """The step for one frame at this place."""
        exposure = {"exposure_ms": self.exposure_ms} if self.exposure_ms else {}
        return {name: round(position, 6) for name, position in positions_um.items()} | exposure


def beside(folder: Path, name: str) -> Path:
    """A path from a rig file in `folder`, written on any system."""
    return folder / name.replace("\\", "/")


def full_scale(bit_depth: int | None, dtype: DTypeLike) -> float:
    """The largest value of a sensor: by its depth if that is known, or else by the type of its frames."""
    if bit_depth:
        return 2.0**bit_depth - 1
    return float(np.iinfo(dtype).max) if np.dtype(dtype).kind in "ui" else np.inf


def write_simulated_rig(
    folder: PathLike, plan: Plan, simulation: Mapping[str, Any], instruments: Mapping[str, Any]
) -> Path:
    """Write `rig.toml` for simulated instruments, with the light source and the holder that every such rig has."""
    instruments = {
        **instruments,
        "light": {"on": "OUTP ON", "off": "OUTP OFF"},
        "holder": {"set": "CONF:NUMBER {number};:CONF:TARGET {target}", "errors": "SYST:ERR?", "timeout_s": 300},
    }
    tables = {
        "scan": plan.model_dump(mode="json", exclude_defaults=True, exclude_none=True),
        "instruments": {name: {"resource": "simulated", **keys} for name, keys in instruments.items()},
        "simulation": simulation,
    }
    advice = (
        f"# Simulated instruments. Try: gpupath {plan.pipeline} live rig.toml --count 3 --out run\n"
        "# For real ones, give each its VISA resource and its own commands, and remove the table `simulation`.\n\n"
    )
    # tomli-w gives each number of an array a line of its own, and this file is for people to edit.
    text = re.sub(
        r"\[\n([-\d\s.,e]+),\n *\]", lambda numbers: f"[{' '.join(numbers[1].split())}]", tomli_w.dumps(tables)
    )
    path = Path(folder) / "rig.toml"
    with whole(path) as draft:
        draft.write_text(advice + text, encoding="utf-8")
    return path
