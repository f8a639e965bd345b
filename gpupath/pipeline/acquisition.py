"""What a pipeline tells `live`: the steps of a specimen, what its frames mean, and what simulated instruments see."""

import re
from abc import abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import tomli_w
from numpy.typing import DTypeLike
from pydantic import Field, PositiveFloat

from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.store.atomic import whole
from gpupath.io.store.recording import Recording, read_recording
from gpupath.options import Options

Step: TypeAlias = Mapping[str, float | str]
"""The value of each control for one frame, such as `{"z_um": 12.0}`."""

Scene: TypeAlias = Callable[[Step], tuple[np.ndarray, Mapping[str, float]]]
"""A simulated specimen: the frame and the readings that instruments give at a step, whose `target` is `specimen` or
the name of a standard."""

SPECIMEN = "specimen"
MOST_FRAMES = 100_000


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

    @abstractmethod
    def steps(self, frame_shape: tuple[int, ...]) -> list[Step]:
        """A step for each frame, in order."""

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
        """What `analyze` takes. Live, it is called before the first frame, and frames wait until they have arrived."""

    @classmethod
    def suits(cls, frame_shape: tuple[int, ...]) -> bool:
        """Whether frames may have this shape. An image may be RGB."""
        return len(frame_shape) == cls.frame_axes or (cls.frame_axes == 2 and frame_shape[2:] == (3,))

    @classmethod
    def open(cls, path: PathLike) -> tuple[Self, Recording]:
        """A recording of this pipeline, and the plan that it was made by."""
        recording = read_recording(path)
        header = recording.header
        if header.pipeline != cls.pipeline:
            raise Error(f"{path} is a {header.pipeline} recording, and cannot be used by the {cls.pipeline} pipeline.")
        if not recording.count:
            raise Error(f"{path} is incomplete: it holds no frames. {recording.reason}".strip())
        plan = cls.parse(header.plan)
        if not cls.suits(header.shape[1:]) or len(plan.steps(header.shape[1:])) != header.shape[0]:
            raise Error(f"{path} is damaged: its frames do not match its scan.")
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
