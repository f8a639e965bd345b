"""A spectral cube as the camera gave it, and a slide's cubes with their reference."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np

from gpupath import device
from gpupath.device import Array, Device
from gpupath.errors import Error
from gpupath.io.arrays import as_array

_MOST_WAVELENGTHS = 2000
_GRID_UM = 1.0
_GRID_POINTS, _MOST_GRID_POINTS = 64, 256
"""Across a field of unknown scale, which is taken to be a little wider than a cell; and across any field."""


@dataclass(frozen=True, eq=False)
class Cube:
    """One sweep of the tunable filter over one field.

    Example:
        >>> cube = pws.Cube(counts, range(500, 701, 2), dark_counts=100, pixel_um=0.13)
    """

    counts: Array = field(repr=False)
    """(wavelength, y, x), on either device."""
    wavelengths_nm: Sequence[float] | np.ndarray = field(repr=False)
    """Of every plane; or the first, the last and the step."""
    dark_counts: float = 0.0
    linearity: Sequence[float] = (1.0,)
    """The coefficients of x, x^2 and so on, where x is the counts above the dark."""
    exposure_ms: float = 1.0
    pixel_um: float | None = None
    bit_depth: int | None = None
    taken: datetime | None = None
    instrument: str = ""
    name: str = ""
    mask: np.ndarray | None = field(default=None, repr=False)
    """(y, x): a number of its own for each cell to measure, and 0 elsewhere. With none, the cell is found."""
    known: Mapping[str, Any] = field(default_factory=dict)
    """Further columns for its cell's row, such as `suitable` and `slide_id`."""
    faults: tuple[str, ...] = ()
    """Reasons to withhold its cell that the pixels do not show."""
    aimed: bool = False
    """The stage was sent to a cell, so one away from the centre is some other."""
    simulated: bool = False

    def __post_init__(self) -> None:
        what = f"The cube {self.name}".strip()
        counts, wavelengths = as_array(self.counts, what), np.asarray(self.wavelengths_nm, float)
        if wavelengths.shape == (3,):
            wavelengths = sweep(*wavelengths)
        if counts.ndim != 3 or not counts.size or wavelengths.shape != counts.shape[:1]:
            raise Error(
                f"{what} has the shape {counts.shape}, and there are {wavelengths.size} wavelengths. "
                "It must be (wavelength, y, x). For files in another order, give --axes (axes=), as in YXZ."
            )
        if wavelengths[0] > wavelengths[-1]:
            counts, wavelengths = counts[::-1], wavelengths[::-1]
        if not (np.diff(wavelengths, prepend=0) > 0).all():
            raise Error(f"{what} must have positive wavelengths that rise, or fall, from each plane to the next.")
        if not (
            self.exposure_ms > 0 and np.isfinite([self.dark_counts, *self.linearity]).all() and any(self.linearity)
        ):
            raise Error(f"{what} needs a positive exposure_ms, a finite dark_counts and a linearity that is not zero.")
        if self.pixel_um is not None and not self.pixel_um > 0:
            raise Error(f"{what} has pixel_um={self.pixel_um}, which must be positive.")
        if self.mask is not None and np.shape(self.mask) != counts.shape[1:]:
            raise Error(f"{what} has planes of {counts.shape[1:]}, and its mask has the shape {np.shape(self.mask)}.")
        vars(self).update(counts=counts, wavelengths_nm=wavelengths)

    @property
    def camera(self) -> list[float]:
        """The dark count, then the polynomial that gives counts per millisecond, from its highest power down."""
        return [self.dark_counts, *(each / self.exposure_ms for each in self.linearity[::-1])]

    def rates(self, planes: slice = slice(None)) -> Array:
        """The light in these planes as float32 counts per millisecond."""
        dark, highest, *lower = map(np.float32, self.camera)
        light = self.counts[planes].astype(np.float32) - dark
        rates = highest * light
        for coefficient in lower:
            rates = (rates + coefficient) * light
        return rates

    def uploaded(self, on: Device) -> Self:
        """The cube on a device, in a type that the kernel takes. NaN is refused."""
        kind = np.uint16 if np.can_cast(self.counts.dtype, np.uint16) else np.float32
        counts = on.upload(self.counts, kind)
        if self.counts.dtype.kind == "f" and not on.xp.isfinite(counts.sum()):
            undefined = int(on.xp.count_nonzero(~on.xp.isfinite(counts)))
            raise Error(f"The cube {self.name}".strip() + f" has {undefined:,} values that are NaN or infinite.")
        return replace(self, counts=counts)

    def sampled(self, step: int) -> Self:
        """One pixel in `step` along each side of each plane, on the host."""
        return replace(self, counts=np.array(device.to_host(self.counts[:, ::step, ::step])), mask=None)


def sweep(first_nm: float, last_nm: float, step_nm: float) -> np.ndarray:
    """Evenly spaced wavelengths, both ends included."""
    steps = abs(last_nm - first_nm) / step_nm if step_nm else 0
    if not 1 <= steps <= _MOST_WAVELENGTHS or abs(steps - round(steps)) > 1e-6:
        raise Error(
            f"Steps of {step_nm:g} nm must lead from {first_nm:g} to {last_nm:g} nm, in {_MOST_WAVELENGTHS} at most."
        )
    return np.linspace(first_nm, last_nm, round(steps) + 1).round(6)


def grid_step(shape: Sequence[int], pixel_um: float | None) -> int:
    """Every how many pixels a cube is sampled to outline and judge its cell: about every micron."""
    wanted = _GRID_UM / pixel_um if pixel_um else max(shape) / _GRID_POINTS
    return max(round(wanted), max(shape) // _MOST_GRID_POINTS, 1)


@dataclass(frozen=True)
class Lazily:
    """Cubes that are read one at a time, each time that they are gone through. A slide's would fill the memory."""

    read: Callable[[], Iterator[Cube]]

    def __iter__(self) -> Iterator[Cube]:
        return self.read()


@dataclass(frozen=True, eq=False)
class Specimen:
    """One slide's cubes.

    Example:
        >>> result = pws.analyze(pws.Specimen([first, second, third], reference), min_cells=3)
    """

    cubes: Iterable[Cube]
    """One for each cell."""
    reference: Cube
    """Of bare substrate."""
    stray: Cube | None = None
    """Of a sample that reflects nothing: the instrument's own reflections."""
    path: Path | None = None
    rejections: Callable[[], Sequence[str]] = tuple
    """Gives reasons to withhold the verdict that the cubes do not show, once they have all come."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What else its result is to keep about the acquisition."""
