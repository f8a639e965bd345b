"""A site as a live sequence of channels, with its standards."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field, PositiveFloat, model_validator

from gpupath.errors import Error
from gpupath.io.store.recording import Header, Recording
from gpupath.options import Options
from gpupath.pipeline import acquisition
from gpupath.pipeline.acquisition import SPECIMEN, Requirement, Step
from gpupath.spectra.measurement import Channel, Measurement, as_channels
from gpupath.spectra.settings import NAME
from gpupath.spectra.site_file import read_measurement

_STANDARDS_VALID_S = 110 * 60
"""Calibration allows two hours, and a site is started some time after its standards have been checked."""
_INSTRUCTIONS = {
    "blank": "Put the probe in the water blank.",
    "microspheres": "Put the probe on the microspheres.",
    "rhodamine": "Put the probe on the rhodamine.",
}
POWER = "power_mw"
_SHIFT, _NM_PER_CM = "1/cm", 1e7


class Exposure(Options):
    """One channel of the sequence."""

    channel: Channel
    """An excitation in nm, or a name."""
    exposure_ms: PositiveFloat
    separation_mm: PositiveFloat | None = None
    """Makes a named channel reflectance."""
    range_nm: tuple[float, float] | None = None
    """The part of the detector's axis that counts in this channel, if not all of it."""
    range: tuple[float, float] | None = None
    """The same, for an axis in any unit."""


class Plan(acquisition.Plan):
    """A spectrum in each channel, and the first once more to show whether the probe has moved."""

    pipeline = NAME
    frame_axes = 1
    on_device = False

    channels: tuple[Exposure, ...] = Field(min_length=1, max_length=1000)
    emission_nm: Annotated[tuple[float, ...], Field(min_length=2)] | None = None
    """The wavelength of each of the detector's pixels; or of its first and last, if they are evenly spaced.

    It may be left out for a spectrometer that knows them.
    """
    axis: Annotated[tuple[float, ...], Field(min_length=2)] | None = None
    """The same in `unit`, where that is not nm."""
    unit: str = Field(default="nm", min_length=1)
    """Of the spectra's axis, as the model has it, such as `1/cm`."""
    laser_nm: PositiveFloat | None = None
    """With the unit `1/cm` and no `axis`: the wavelengths become Raman shifts from this line."""
    calibrate_with: tuple[Literal["blank", "microspheres", "rhodamine"], ...] = ("blank", "microspheres", "rhodamine")
    """The standards to measure, of those that these channels have a use for."""
    response: str | None = None
    """A file with one spectrum: a calibrated lamp's counts over its certified values."""
    power: bool = True
    """An instrument gives the reading `power_mw` with each spectrum."""
    repeat: bool = True
    saturation_counts: PositiveFloat | None = None
    """By default what the spectrometer says, or else the largest value that the frames can hold."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        as_channels(each.channel for each in self.channels)
        return self

    @model_validator(mode="after")
    def _one_axis(self) -> Self:
        if self.axis and (self.emission_nm or self.laser_nm):
            raise ValueError("Give either `axis`, or wavelengths as emission_nm with or without laser_nm")
        if self.laser_nm and self.unit != _SHIFT:
            raise ValueError(f'laser_nm gives Raman shifts, so it needs unit = "{_SHIFT}"')
        if self.unit != "nm" and not (self.axis or self.laser_nm):
            raise ValueError(f"An axis in {self.unit} needs its values as `axis`, or for Raman shifts, laser_nm")
        if self.unit != "nm" and any(each.range_nm for each in self.channels):
            raise ValueError(f"The axis is in {self.unit}, so give `range` in place of range_nm")
        return self

    @property
    def tags(self) -> tuple[str, ...]:  # type: ignore[override]
        """A probe with one channel needs no instrument to select it."""
        return ("channel",) * (len(self.channels) == 1)

    def for_detector(self, wavelengths_nm: np.ndarray | None, ceiling: float | None) -> Self:
        known: dict[str, Any] = {"saturation_counts": self.saturation_counts or ceiling}
        if wavelengths_nm is not None and not (self.axis or self.emission_nm):
            known["emission_nm"] = tuple(map(float, wavelengths_nm))
        return self.model_copy(update=known)

    def steps(self, frame_shape: tuple[int, ...]) -> list[Step]:
        self.axis_of(frame_shape[0])
        return _steps(self.sequence(SPECIMEN))

    def axis_of(self, pixels: int) -> np.ndarray:
        """Where each of the detector's pixels lies, in `unit`."""
        name, given = ("axis", self.axis) if self.axis else ("emission_nm", self.emission_nm)
        if given is None:
            raise Error("The scan needs emission_nm, or `axis` and `unit`, as the detector does not give its own.")
        if len(given) not in (2, pixels):
            raise Error(f"{name} has {len(given)} values, and a spectrum has {pixels}.")
        axis = np.array(given) if len(given) == pixels else np.linspace(given[0], given[1], pixels)
        return _NM_PER_CM / self.laser_nm - _NM_PER_CM / axis if self.laser_nm else axis

    def standards(self) -> dict[str, Requirement]:
        sequences = {name: self.sequence(name) for name in self.calibrate_with}
        return {
            name: Requirement(_steps(sequence), _STANDARDS_VALID_S, _INSTRUCTIONS[name])
            for name, sequence in sequences.items()
            if sequence
        }

    def readings(self) -> tuple[str, ...]:
        return (POWER,) * self.power

    def files(self, folder: Path) -> dict[str, np.ndarray]:
        if self.response is None:
            return {}
        lamp = read_measurement(acquisition.beside(folder, self.response))
        if len(lamp.channels) != 1 or lamp.unit != self.unit:
            raise Error(f"The response {self.response} must be one spectrum over {self.unit}, and it is {lamp}.")
        return {"response": np.vstack([lamp.emission_nm, lamp.intensity])}

    def ceiling(self, dtype: DTypeLike) -> float:
        return self.saturation_counts or acquisition.full_scale(None, dtype)

    def specimen(self, recording: Recording) -> Measurement:
        header = recording.header
        standards = {
            name: self.reader(name, header, started)(frames, readings)
            for name, (frames, readings, started) in header.standards.items()
        }
        facts = {
            "standards": standards | response_of(header),
            "rejections": recording.rejections,
            "path": recording.path,
        }
        return self.reader(SPECIMEN, header, header.started, **facts)(recording.frames(), recording.readings())

    def sequence(self, target: str) -> list[Exposure]:
        """The exposures of the specimen, or of a standard."""
        if target == "microspheres":
            return [each for each in self.channels if each.separation_mm]
        if target == "rhodamine":
            return [each for each in self.channels if not isinstance(_channel(each), str)]
        return [*self.channels, *self.channels[: target == SPECIMEN and self.repeat and len(self.channels) > 1]]

    def reader(
        self, target: str, header: Header, started: float, **facts: Any
    ) -> Callable[[np.ndarray, Mapping[str, np.ndarray]], Measurement]:
        """What turns frames and readings into a measurement. All that needs no frame is done now, ahead of them."""
        sequence, axis, ceiling = self.sequence(target), self.axis_of(header.shape[1]), self.ceiling(header.dtype)
        low, high = np.sort([each.range or each.range_nm or (-np.inf, np.inf) for each in sequence]).T[..., None]
        counts = (low <= axis) & (axis <= high)
        rows, power = np.full(counts.shape, np.nan), np.full(len(sequence), np.nan)
        own = sequence[: len(self.channels)]
        measurement = partial(
            Measurement,
            tuple(map(_channel, own)),
            axis,
            unit=self.unit,
            separations_mm={str(_channel(each)): each.separation_mm for each in own if each.separation_mm},
            exposure_s=np.array([each.exposure_ms for each in own]) / 1000,
            saturation_counts=ceiling if np.isfinite(ceiling) else None,
            taken=datetime.fromtimestamp(started, UTC),
            simulated=header.simulated,
            **facts,
        )

        def finish(frames: np.ndarray, readings: Mapping[str, np.ndarray]) -> Measurement:
            taken = len(frames)  # the channels that an incomplete recording lacks stay as not measured
            np.copyto(rows[:taken], frames, where=counts[:taken])
            if self.power:
                power[:taken] = readings[POWER]
            repeat = rows[-1] if taken > len(own) else None
            power_mw = power[: len(own)] if self.power else None
            return measurement(intensity=rows[: len(own)], power_mw=power_mw, repeat=repeat)

        return finish


def _channel(exposure: Exposure) -> Channel:
    return as_channels([exposure.channel])[0]


def _steps(sequence: Sequence[Exposure]) -> list[Step]:
    return [{"channel": _channel(each), "exposure_ms": each.exposure_ms} for each in sequence]


def response_of(header: Header) -> dict[str, Measurement]:
    """The lamp response in a recording, as a standard, if it has one."""
    if "response" not in header.files:
        return {}
    axis, response = header.files["response"]
    return {"response": Measurement(("response",), axis, response[None], header.plan.get("unit", "nm"))}
