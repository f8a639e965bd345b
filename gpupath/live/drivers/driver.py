"""Instruments that are reached through a Python library: one small class each, found by its entry point."""

import inspect
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field, create_model

from gpupath.errors import Error
from gpupath.live.instrument import ANY_CONTROL, Description, Instrument, InstrumentError, cause_of
from gpupath.pipeline.acquisition import Step

GROUP = "gpupath.drivers"


class Driver:
    """The base of your own instrument's class. Write only the methods for what the instrument does.

    The arguments of `__init__`, which connects, are the keys of its table in the rig file, and are checked by their
    annotations. Any exception fails one specimen: the light is put out, and before the next specimen the object is
    closed and made anew. Methods are called from one thread, and should each give up after a while by themselves.

    Example:
        >>> class Shutter(Driver):
        ...     def __init__(self, port: str):
        ...         self.link = serial.Serial(port, timeout=2)
        ...     def light(self, on):
        ...         self.link.write(b"1" if on else b"0")

        With `shutter = "mylab:Shutter"` among a package's entry points in the group `gpupath.drivers`, a rig file
        may say `driver = "shutter"` and `port = "COM3"`.
    """

    controls: ClassVar[tuple[str, ...]] = ()
    """What `set` takes, such as `exposure_ms` or `z_um`. It gets those that the scan has."""
    reading_names: ClassVar[tuple[str, ...]] = ()
    """What `readings` gives."""
    stale_frames: ClassVar[int] = 0
    """For a detector that runs freely: how many frames may have begun before a change, and are dropped after it."""

    identity: str = ""
    """Its model and serial number. The word `simulated` marks every recording as simulated."""
    shape: tuple[int, ...]
    """Of a detector's frames: (pixels,), (y, x) or (y, x, 3)."""
    dtype: DTypeLike
    ceiling: float | None = None
    """The value at which a spectrometer saturates, if it knows."""
    wavelengths_nm: np.ndarray | None = None
    """Of each of a spectrometer's pixels, if it knows."""

    def set(self, control: str, value: Any) -> None:
        """Bring a control to a value, which is within the rig's `limits`, and return when it is there."""

    def read_into(self, frame: np.ndarray) -> None:
        """Take a frame, and put it into this array. A class that has this method is the rig's detector."""

    def discard(self) -> None:
        """Empty the detector's queue of frames, if it keeps one. Called before the stale frames are dropped."""

    def readings(self) -> dict[str, float]:
        """The numbers that are recorded with the frame that is about to be taken."""
        return {}

    def light(self, on: bool) -> None:
        """Switch the light. It is switched off at each connection too."""

    def close(self) -> None:
        """Let go of the instrument."""


class _Keys(Description):
    """The keys that every driver has. A subclass adds the arguments of one driver's `__init__`."""

    kind: ClassVar[type[Driver]]
    stale_after: tuple[str, ...] = (ANY_CONTROL,)

    def controls(self, wanted: Collection[str]) -> frozenset[str]:
        return frozenset(self.kind.controls).intersection(wanted)

    def gives_frames(self) -> bool:
        return self.kind.read_into is not Driver.read_into

    def reading_names(self) -> tuple[str, ...]:
        return self.kind.reading_names

    def open(self, name: str, folder: Path) -> Instrument:
        arguments = {key: getattr(self, key) for key in _arguments(self.kind)}
        return _Driven(name, self, {k: folder / v if isinstance(v, Path) else v for k, v in arguments.items()})


def description_of(kind: type[Driver]) -> type[Description]:
    """The class of a driver's table in the rig file."""
    fields: dict[str, Any] = {"stale_frames": (int, Field(kind.stale_frames, ge=0, le=100))}
    for name, each in _arguments(kind).items():
        annotation = Any if each.annotation is each.empty else each.annotation
        fields[name] = (annotation, ... if each.default is each.empty else each.default)
    keys = create_model(kind.__name__, __base__=_Keys, **fields)
    keys.kind = kind
    return keys


def installed() -> set[str]:
    """The names of the drivers that other packages provide."""
    return entry_points(group=GROUP).names


def load(name: str) -> type[Description]:
    """The table's class for one of those that are `installed`."""
    entry = entry_points(group=GROUP)[name]
    try:
        kind = entry.load()
    except Exception as error:  # a vendor's library may fail in any way
        raise Error(f"The driver {name!r} ({entry.value}) cannot be loaded: {cause_of(error).rstrip('.')}.") from error
    if not (isinstance(kind, type) and issubclass(kind, Driver)):
        raise Error(f"The driver {name!r} ({entry.value}) is not a subclass of gpupath.live.Driver.")
    return description_of(kind)


def _arguments(kind: type[Driver]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(kind, eval_str=True).parameters)


class _Driven(Instrument):
    """A `Driver`, as a rig uses it."""

    def __init__(self, name: str, keys: _Keys, arguments: dict[str, Any]) -> None:
        self._name, self._keys, self._arguments = name, keys, arguments
        self._driver: Driver | None = None
        self._failed = False
        try:
            with self._connect() as driver:
                self.identity = driver.identity or keys.kind.__name__
                if keys.gives_frames():
                    self.frame = tuple(map(int, driver.shape)), np.dtype(driver.dtype)
                    self.ceiling, self.wavelengths_nm = driver.ceiling, driver.wavelengths_nm
        except BaseException:
            self.close()
            raise

    def start(self, step: Step, changed: Collection[str]) -> None:
        for control in (each for each in self._keys.kind.controls if each in changed):
            with self._using() as driver:
                driver.set(control, self._keys.translate(control, step[control]))

    def wait(self) -> None:
        """`set` has waited."""

    def discard(self) -> None:
        with self._using() as driver:
            driver.discard()

    def read_into(self, frame: np.ndarray) -> None:
        with self._using() as driver:
            driver.read_into(frame)

    def readings(self) -> dict[str, float]:
        if not self._keys.kind.reading_names:
            return {}
        with self._using() as driver:
            values = driver.readings()
            return {name: float(values[name]) for name in driver.reading_names}

    def light(self, on: bool) -> None:
        if self._keys.kind.light is Driver.light:
            return
        try:
            with self._using() as driver:
                driver.light(on)
        except InstrumentError:
            if on:
                raise
            self.recover()  # which ends by turning the light off

    def recover(self) -> None:
        if self._failed:
            self.close()
            with self._connect() as driver:
                if (identity := driver.identity or self._keys.kind.__name__) != self.identity:
                    raise Error(f"it was {self.identity}, and is now {identity}")
            self._failed = False

    def close(self) -> None:
        driver, self._driver = self._driver, None
        if driver:
            with suppress(Exception):  # it may be unplugged
                driver.close()

    @contextmanager
    def _connect(self) -> Iterator[Driver]:
        with self._explained():
            self._driver = self._keys.kind(**self._arguments)
            self._driver.light(False)
            yield self._driver

    @contextmanager
    def _using(self) -> Iterator[Driver]:
        if self._driver is None:
            raise InstrumentError(f"{self._name} has not recovered from an earlier failure.")
        with self._explained():
            yield self._driver

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """After a call that failed or was cut short, the instrument's state is unknown."""
        try:
            yield
        except BaseException as error:
            self._failed = True
            if isinstance(error, Exception):
                raise InstrumentError(f"{self._name}: {cause_of(error).rstrip('.')}.") from error
            raise
