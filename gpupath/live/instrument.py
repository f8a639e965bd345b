"""What a rig may ask of an instrument, whatever its driver."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from gpupath.errors import Error, suggestion
from gpupath.options import Options
from gpupath.pipeline.acquisition import Step

Seconds = Annotated[float, Field(gt=0, le=3600)]
ANY_CONTROL = "*"


class InstrumentError(Error):
    """An instrument failed to answer as it should. The specimen is lost, and the next one may succeed."""


class Instrument(ABC):
    """An open instrument. It may do any of: take controls, give readings, give frames, switch a light."""

    identity: str
    """What it calls itself. The word `simulated` in it marks every recording as simulated."""
    frame: tuple[tuple[int, ...], np.dtype]
    """The shape and type of a frame, if it gives frames."""
    ceiling: float | None = None
    """The value at which a spectrometer saturates, and below, each pixel's wavelength, if it knows them."""
    wavelengths_nm: np.ndarray | None = None

    @abstractmethod
    def start(self, step: Step, changed: Collection[str]) -> None:
        """Begin to bring the `changed` controls to their values in `step`."""

    @abstractmethod
    def wait(self) -> None:
        """Wait until what `start` began has ended."""

    @abstractmethod
    def read_into(self, frame: np.ndarray) -> None:
        """Take a frame."""

    @abstractmethod
    def light(self, on: bool) -> None:
        """Switch the light, if this instrument has one, and see that it was done."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the instrument."""

    def readings(self) -> dict[str, float]:
        return {}

    def discard(self) -> None:  # noqa: B027 (most detectors have no queue)
        """Drop the frames that are waiting to be read."""

    def recover(self) -> None:  # noqa: B027 (most drivers have no link of their own to mend)
        """Get ready for a specimen, whatever happened to the last one."""


class Description(Options):
    """An `instruments.NAME` table: the keys that all drivers have."""

    limits: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """The lowest and highest value of a control. One that moves a stage must have them."""
    values: dict[str, dict[str, float | str]] = Field(default_factory=dict)
    """For a control, what to send in place of each of the scan's values, such as a filter's slot."""
    stale_after: tuple[str, ...] = ("exposure_ms",)
    """The controls after whose change the next frames still show the former state, or `*` for any."""
    stale_frames: int = Field(1, ge=0, le=100)
    """How many frames are dropped then."""
    timeout_s: Seconds = 10.0

    @abstractmethod
    def controls(self, wanted: Collection[str]) -> frozenset[str]:
        """The controls that it takes, in a scan that has those in `wanted`."""

    @abstractmethod
    def gives_frames(self) -> bool:
        """Whether this is the detector."""

    def reading_names(self) -> tuple[str, ...]:
        return ()

    @abstractmethod
    def open(self, name: str, folder: Path) -> Instrument:
        """Connect. Paths are relative to `folder`."""

    def check(self, control: str, value: float | str) -> None:
        """Refuse a value that the instrument must not be sent."""
        if control.endswith("_um") and control not in self.limits:
            raise Error(f"It moves {control}, so state how far it may go: limits = {{ {control} = [LOW, HIGH] }}.")
        if control in self.limits:
            low, high = sorted(self.limits[control])
            if isinstance(value, str) or not low <= value <= high:
                raise Error(f"The scan needs {control} = {as_text(value)}, outside its limits of {low:g} to {high:g}.")
        self.translate(control, value)

    def translate(self, control: str, value: float | str) -> float | str:
        """What is sent for a value of the scan."""
        if control not in self.values:
            return value
        table = {key.casefold(): item for key, item in self.values[control].items()}
        if (key := as_text(value).casefold()) not in table:
            raise Error(f"values.{control} has no entry for {as_text(value)!r}. {suggestion(key, table)}")
        return table[key]


def cause_of(error: Exception) -> str:
    """On one line: our own message as it is, and any other with its kind."""
    text = " ".join(str(error).split())
    return text if isinstance(error, Error) else f"{type(error).__name__}: {text}"


def as_text(value: float | str) -> str:
    """A number without needless digits."""
    return value if isinstance(value, str) else f"{value:.12g}"


def excerpt(reply: bytes) -> str:
    """The start of a reply, fit to be shown in a terminal."""
    return repr(re.sub(r"[^ -~]", "?", reply[:60].decode("latin-1")))
