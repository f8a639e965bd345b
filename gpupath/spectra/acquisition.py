"""A site as a live sequence of channels, with its standards."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field, PositiveFloat, model_validator

from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.recording import Header, Recording
from gpupath.options import Options
from gpupath.pipeline import acquisition
from gpupath.pipeline.acquisition import SPECIMEN, Requirement, Scene, Step
from gpupath.spectra import simulator
from gpupath.spectra.measurement import Channel, Measurement, as_channels
from gpupath.spectra.optics import CLASSES, band
from gpupath.spectra.reading import read
from gpupath.spectra.settings import NAME, Simulation
from gpupath.spectra.site_file import write_site

_STANDARDS_VALID_S = 110 * 60
"""Calibration allows two hours, and a site is started some time after its standards have been checked."""
_INSTRUCTIONS = {
    "blank": "Put the probe in the water blank.",
    "microspheres": "Put the probe on the microspheres.",
    "rhodamine": "Put the probe on the rhodamine.",
}
_POWER = "power_mw"


class Exposure(Options):
    """One channel of the sequence."""

    channel: Channel
    """An excitation in nm, or a name."""
    exposure_ms: PositiveFloat
    separation_mm: PositiveFloat | None = None
    """Makes a named channel reflectance."""
    range_nm: tuple[float, float] | None = None
    """The part of the detector's axis that counts in this channel, if not all of it."""


class Plan(acquisition.Plan):
    """A spectrum in each channel, and the first once more to show whether the probe has moved."""

    pipeline = NAME
    frame_axes = 1
    on_device = False

    channels: tuple[Exposure, ...] = Field(min_length=1, max_length=1000)
    emission_nm: tuple[float, ...] = Field(min_length=2)
    """The wavelength of each of the detector's pixels; or of its first and last, if they are evenly spaced."""
    calibrate_with: tuple[Literal["blank", "microspheres", "rhodamine"], ...] = ("blank", "microspheres", "rhodamine")
    """The standards to measure, of those that these channels have a use for."""
    response: str | None = None
    """A file with one spectrum: a calibrated lamp's counts over its certified values."""
    power: bool = True
    """An instrument gives the reading `power_mw` with each spectrum."""
    repeat: bool = True
    saturation_counts: PositiveFloat | None = None
    """By default the largest value that the frames can hold."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        as_channels(each.channel for each in self.channels)
        return self

    def steps(self, frame_shape: tuple[int, ...]) -> list[Step]:
        if len(self.emission_nm) not in (2, frame_shape[0]):
            raise Error(f"emission_nm has {len(self.emission_nm)} values, and a spectrum has {frame_shape[0]}.")
        return _steps(self._sequence(SPECIMEN))

    def standards(self) -> dict[str, Requirement]:
        sequences = {name: self._sequence(name) for name in self.calibrate_with}
        return {
            name: Requirement(_steps(sequence), _STANDARDS_VALID_S, _INSTRUCTIONS[name])
            for name, sequence in sequences.items()
            if sequence
        }

    def readings(self) -> tuple[str, ...]:
        return (_POWER,) * self.power

    def files(self, folder: Path) -> dict[str, np.ndarray]:
        if self.response is None:
            return {}
        lamp = read(acquisition.beside(folder, self.response))
        if len(lamp.channels) != 1 or lamp.unit != "nm":
            raise Error(f"The response {self.response} must be one spectrum over nm, and it is {lamp}.")
        return {"response": np.vstack([lamp.emission_nm, lamp.intensity])}

    def ceiling(self, dtype: DTypeLike) -> float:
        return self.saturation_counts or acquisition.full_scale(None, dtype)

    def specimen(self, recording: Recording) -> Measurement:
        header = recording.header
        standards = {
            name: self._reader(name, header, started)(frames, readings)
            for name, (frames, readings, started) in header.standards.items()
        }
        facts = {"standards": standards | _response(header), "doubts": recording.doubts, "path": recording.path}
        return self._reader(SPECIMEN, header, header.started, **facts)(recording.frames(), recording.readings())

    def rehearsal(self, header: Header) -> Measurement:
        pixels = header.shape[1]
        top = min(self.ceiling(header.dtype), 60_000)

        def measure(target: str, share: float, **facts: Any) -> Measurement:
            count = len(self._sequence(target))
            frames = np.tile(top * (0.01 + share * band(np.arange(pixels), pixels / 2, pixels / 3)), (count, 1))
            return self._reader(target, header, 0.0, **facts)(frames, {_POWER: np.ones(count)})

        standards = {name: measure(name, 0.0 if name == "blank" else 0.5) for name in self.standards()}
        return measure(SPECIMEN, 0.3, standards=standards | _response(header))

    def scene(self, simulation: Simulation, number: int, frame_shape: tuple[int, ...]) -> Scene:
        visit = simulator.Visit((simulation.seed, number, 1))
        seen = {SPECIMEN: visit.site(list(CLASSES)[(number - 1) % len(CLASSES)]).measurement, **visit.standards}
        moved_on = False

        def look(step: Step) -> tuple[np.ndarray, dict[str, float]]:
            nonlocal moved_on
            sample: Any = seen[str(step["target"])]
            row = sample.channels.index(step["channel"])
            at_site = step["target"] == SPECIMEN
            counts = sample.repeat if at_site and moved_on and row == 0 else sample.intensity[row]
            moved_on |= at_site and row > 0
            longer = float(step["exposure_ms"]) / 1000 / sample.exposure_s[row]
            counts = (simulator.BIAS_COUNTS + (counts - simulator.BIAS_COUNTS) * longer).round()
            return counts.clip(0, simulator.SATURATION_COUNTS), {_POWER: sample.power_mw[row]}

        return look

    def _sequence(self, target: str) -> list[Exposure]:
        if target == "microspheres":
            return [each for each in self.channels if each.separation_mm]
        if target == "rhodamine":
            return [each for each in self.channels if not isinstance(_channel(each), str)]
        return [*self.channels, *self.channels[: target == SPECIMEN and self.repeat and len(self.channels) > 1]]

    def _reader(
        self, target: str, header: Header, started: float, **facts: Any
    ) -> Callable[[np.ndarray, Mapping[str, np.ndarray]], Measurement]:
        """What turns frames and readings into a measurement. All that needs no frame is done now, ahead of them."""
        sequence, pixels, ceiling = self._sequence(target), header.shape[1], self.ceiling(header.dtype)
        axis = np.array(self.emission_nm)
        axis = axis if len(axis) == pixels else np.linspace(axis[0], axis[1], pixels)
        low, high = np.sort([each.range_nm or (-np.inf, np.inf) for each in sequence]).T[..., None]
        counts = (low <= axis) & (axis <= high)
        rows, power = np.full(counts.shape, np.nan), np.full(len(sequence), np.nan)
        own = sequence[: len(self.channels)]
        measurement = partial(
            Measurement,
            tuple(map(_channel, own)),
            axis,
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
                power[:taken] = readings[_POWER]
            repeat = rows[-1] if taken > len(own) else None
            power_mw = power[: len(own)] if self.power else None
            return measurement(intensity=rows[: len(own)], power_mw=power_mw, repeat=repeat)

        return finish


def _channel(exposure: Exposure) -> Channel:
    return as_channels([exposure.channel])[0]


def _steps(sequence: Sequence[Exposure]) -> list[Step]:
    return [{"channel": _channel(each), "exposure_ms": each.exposure_ms} for each in sequence]


def _response(header: Header) -> dict[str, Measurement]:
    if "response" not in header.files:
        return {}
    axis, response = header.files["response"]
    return {"response": Measurement(("response",), axis, response[None])}


def from_recording(path: PathLike) -> Measurement:
    """The site in a recording, with its standards."""
    plan, recording = Plan.open(path)
    return plan.specimen(recording)


def write_rig(folder: PathLike, simulation: Simulation) -> Path:
    """Write the `rig.toml` of a simulated probe, and the lamp response that it names."""
    write_site(Path(folder) / "response.h5", simulator.Visit().standards["response"])
    plan = Plan(
        channels=tuple(
            Exposure(
                channel=channel,
                exposure_ms=round(1000 * exposure_s),
                separation_mm=simulator.SEPARATIONS_MM.get(str(channel)),
            )
            for channel, exposure_s in zip(simulator.CHANNELS, simulator.EXPOSURE_S, strict=True)
        ),
        emission_nm=tuple(simulator.EMISSION_NM),
        response="response.h5",
        saturation_counts=simulator.SATURATION_COUNTS,
    )
    frames = {"frame": "FETC?", "shape": [len(plan.emission_nm)], "dtype": "float32", "byte_order": "big"}
    instruments = {
        "spectrometer": {"set": "CONF:EXPOSURE_MS {exposure_ms}", **frames},
        "filter_wheel": {"set": "CONF:CHANNEL {channel}"},
        "power_meter": {"readings": {_POWER: "MEAS:POWER_MW?"}},
    }
    return acquisition.write_simulated_rig(folder, plan, {"seed": simulation.seed}, instruments)
