"""What the probe gives at one site: a spectrum for each channel, with the standards that calibrate them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpupath.device import to_host
from gpupath.errors import Error, suggestion

Channel: TypeAlias = float | str
"""A number is a fluorescence excitation in nm. A name is reflectance if it has a separation, or else plain."""

UNTITLED = "spectrum"
"""What the readers call a lone spectrum that has no title."""

STANDARDS = ("blank", "microspheres", "rhodamine", "response")

_WIDEST_GAP = 3.01
"""In steps of a spectrum's own axis. So up to two points that are missing in a row are interpolated."""
_REACH, _END_SHARE = 0.9, 0.003
"""How far a spectrum reaches beyond its last point: in steps, and as a share of its length."""


@dataclass(frozen=True, eq=False, repr=False)
class Measurement:
    """The spectra of one site, or of one standard. Arrays may be given as anything that NumPy takes.

    Example:
        >>> dark = spectra.Measurement([330, "R0"], nm, dark_counts)  # counts are (channel, emission)
        >>> site = spectra.Measurement([330, "R0"], nm, counts, separations_mm={"R0": 0.25}, standards={"blank": dark})
        >>> spectra.analyze(site).intensity
    """

    channels: tuple[Channel, ...]
    """For each row of `intensity`, its excitation in nm or its name."""
    emission_nm: np.ndarray
    """The axis of all channels, in `unit`. It is kept ascending."""
    intensity: np.ndarray
    """(channel, emission), NaN where a channel was not measured."""
    unit: str = "nm"
    separations_mm: Mapping[str, float] = field(default_factory=dict)
    """The reflectance channels, each with the distance between its source and detector fibres."""
    exposure_s: np.ndarray | None = None
    """For each channel. Giving it declares that `intensity` holds raw counts."""
    power_mw: np.ndarray | None = None
    """For each channel, the photodiode's reading; NaN where there is none."""
    saturation_counts: float | None = None
    """The highest count that the detector gives."""
    taken: datetime | None = None
    standards: Mapping[str, "Measurement"] = field(default_factory=dict)
    """Any of `STANDARDS`. `response` has one channel: a calibrated lamp's counts over its certified spectrum."""
    repeat: np.ndarray | None = None
    """The first channel, measured again after the last. It shows whether the probe has moved."""
    rejections: tuple[str, ...] = ()
    """What went wrong in the acquisition. Each becomes a reason to withhold the verdict."""
    simulated: bool = False
    path: Path | None = None

    def __post_init__(self) -> None:
        channels = as_channels(self.channels)
        axis, order = as_axis(self.emission_nm)
        values: dict[str, Any] = {"channels": channels, "emission_nm": axis}
        values["intensity"] = as_numbers("intensity", self.intensity, (len(channels), len(axis)))[:, order]
        if self.repeat is not None:
            values["repeat"] = as_numbers("repeat", self.repeat, axis.shape)[order]
        for name in ("exposure_s", "power_mw"):
            if (given := getattr(self, name)) is not None:
                values[name] = as_numbers(name, given, (len(channels),))
        if self.exposure_s is not None and not (values["exposure_s"] > 0).all():
            raise Error(f"Every exposure must be positive, and exposure_s is {values['exposure_s'].tolist()}.")
        for name in self.separations_mm.keys() - {each for each in channels if isinstance(each, str)}:
            raise Error(f"separations_mm describes {name!r}, which is not one of the named channels.")
        for name in self.standards.keys() - set(STANDARDS):
            raise Error(f"There is no standard called {name!r}. {suggestion(name, STANDARDS)}")
        if self.taken is not None and self.taken.tzinfo is None:
            values["taken"] = self.taken.astimezone()
        values["standards"] = {name: each._on_axis(axis, self.unit, name) for name, each in self.standards.items()}
        for name, value in values.items():
            object.__setattr__(self, name, value)

    @cached_property
    def excitation_nm(self) -> np.ndarray:
        """Of each channel; NaN where it is not fluorescence."""
        return excitations(self.channels)

    def _on_axis(self, axis: np.ndarray, unit: str, name: str) -> Self:
        if self.unit != unit:
            raise Error(f"The {name} standard has its axis in {self.unit}, and the site in {unit}.")
        if np.array_equal(self.emission_nm, axis):
            return self
        return replace(
            self,
            emission_nm=axis,
            intensity=resample(self.emission_nm, self.intensity, axis, tolerant=True),
            repeat=None,
        )

    def __repr__(self) -> str:
        axis = f"{self.emission_nm[0]:g} to {self.emission_nm[-1]:g} {self.unit}"
        return f"<measurement of {len(self.channels)} channels, {axis}, standards: {list(self.standards)}>"


def as_channels(values: Iterable[Any]) -> tuple[Channel, ...]:
    """Numbers, also those written as text, as floats; and all else as names."""
    channels = tuple(_as_channel(value) for value in values)
    if not channels or len(set(channels)) < len(channels):
        raise Error(f"There must be at least one channel, and none twice. They are: {names(channels) or 'none'}.")
    return channels


def as_text(value: Any) -> str:
    """A name as text. h5py gives names as bytes."""
    return (value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)).strip()


def _as_channel(value: Any) -> Channel:
    try:
        number = round(float(value), 3)
    except ValueError:
        return as_text(value)
    return number if math.isfinite(number) and number > 0 else as_text(value)


def name_of(channel: Channel) -> str:
    return channel if isinstance(channel, str) else f"{channel:g}"


def names(channels: Iterable[Channel], separator: str = ", ") -> str:
    return separator.join(map(name_of, channels))


def is_lone(channels: Sequence[Channel], separations_mm: Mapping[str, float]) -> bool:
    """Whether these are one plain spectrum: neither fluorescence nor reflectance at a stated separation."""
    return len(channels) == 1 and isinstance(channels[0], str) and not separations_mm


def shown(channels: Sequence[Channel], separations_mm: Mapping[str, float]) -> list[Channel]:
    """Channels as tables and pages name them. A lone spectrum's title is often its sample's, or a person's."""
    return [UNTITLED] if is_lone(channels, separations_mm) else list(channels)


def excitations(channels: Sequence[Channel]) -> np.ndarray:
    return np.array([np.nan if isinstance(channel, str) else channel for channel in channels])


def as_axis(values: ArrayLike) -> tuple[np.ndarray, np.ndarray | slice]:
    """An axis in ascending order, and the index that brings spectra into that order."""
    axis = as_numbers("emission_nm", values, (np.size(values),))
    order: np.ndarray | slice = slice(None) if (axis[1:] > axis[:-1]).all() else np.argsort(axis)
    axis = axis[order]
    if len(axis) < 2 or not (axis[1:] > axis[:-1]).all():
        raise Error("emission_nm must be two numbers or more, all different.")
    return axis, order


def as_numbers(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`values` as float64 on the host. NaN passes, as not measured."""
    try:
        array = np.asarray(to_host(values), float)
    except (TypeError, ValueError) as error:
        raise Error(f"{name} must be an array of numbers ({error}).") from error
    if array.shape != shape:
        raise Error(f"{name} has the shape {array.shape}, and the channels and the axis call for {shape}.")
    if infinite := np.count_nonzero(np.isinf(array)):
        raise Error(f"{name} holds {infinite} infinite values. Mark what was not measured as NaN.")
    return array


def resample(axis: np.ndarray, spectra: np.ndarray, target: np.ndarray, tolerant: bool = False) -> np.ndarray:
    """Spectra (row, axis) on another axis. NaN beyond a row's ends and inside its wide gaps.

    Axes differ a little between days and instruments. If `tolerant`, a point stands for nearly a step to each side,
    and the two ends of a finely sampled row for a little more.
    """
    resampled = np.full((len(spectra), len(target)), np.nan)
    for row, spectrum in zip(resampled, spectra, strict=True):
        measured = ~np.isnan(spectrum)
        x, y = axis[measured], spectrum[measured]
        if len(x) < 2:
            continue
        steps = np.diff(x)
        usual = np.median(steps)
        # Axes that were stored in single precision, or printed, end a rounding error apart.
        reach = max(1e-6 * max(abs(x[0]), abs(x[-1])), tolerant * _REACH * usual)
        slack = max(reach, tolerant * _END_SHARE * len(x) * usual)
        inside = (target >= x[0] - slack) & (target <= x[-1] + slack)
        around = np.minimum(np.r_[steps[1:], np.inf], np.r_[np.inf, steps[:-1]])
        for gap in np.flatnonzero(steps > _WIDEST_GAP * np.maximum(around, usual)):
            inside &= (target <= x[gap] + reach) | (target >= x[gap + 1] - reach)
        row[inside] = _cubic(x, y, target[inside].clip(x[0], x[-1]))
    return resampled


def _cubic(x: np.ndarray, y: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Hermite's interpolation. Straight lines would blunt narrow bands, which is enough to change a class."""
    left = (x.searchsorted(at, "right") - 1).clip(0, len(x) - 2)
    step, rise, slopes = x[left + 1] - x[left], y[left + 1] - y[left], np.gradient(y, x)
    t = (at - x[left]) / step
    bend = (1 - t) * (slopes[left] * step - rise) - t * (slopes[left + 1] * step - rise)
    return y[left] + t * rise + t * (1 - t) * bend
