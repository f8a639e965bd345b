"""Instruments that take text commands over VISA. The commands are data in the rig file."""

import math
import re
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from gpupath.errors import Error, suggestion
from gpupath.live.drivers import blocks, link
from gpupath.live.instrument import Description, Instrument, InstrumentError, Seconds, as_text, excerpt
from gpupath.pipeline.acquisition import Step

SIMULATED = "simulated"

_PLACEHOLDER = re.compile(r"\{(\w+)(?::(\.\d[feg]))?\}")
_MOST_FRAME_BYTES = 2**30


def _plain(command: str) -> str:
    if not (command.isascii() and command.isprintable()):
        raise ValueError("A command is one line of plain ASCII")
    return command


Command = Annotated[str, AfterValidator(_plain)]
Commands = Annotated[tuple[Command, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Terminator = Annotated[str, Field(pattern=r"^[\x01-\x7f]{1,4}$")]


class Visa(Description):
    """An `instruments.NAME` table with no `driver`, or with `driver = "visa"`."""

    resource: str
    """A VISA resource name, or `simulated`."""
    library: str = "@py"
    """pyvisa-py; or `@ivi`, or the path of a vendor's library."""
    attributes: dict[str, int | float | bool] = Field(default_factory=dict)
    """PyVISA's own, such as `baud_rate`."""
    write_termination: Terminator = "\n"
    read_termination: Terminator = "\n"
    recovery_s: Seconds = 30.0
    """How long to keep trying to get a failed link back in step."""

    identify: Command = Field("*IDN?", min_length=1)
    """A query whose reply never changes."""
    setup: Commands = ()
    """Sent on every connection."""
    set: Commands = ()
    """Each names controls in braces, and is sent when one of them changes."""
    scale: dict[str, float] = Field(default_factory=dict)
    """For a control, the instrument's units in one of the scan's."""
    acknowledgement: Command | None = None
    """What the instrument replies to every command, if anything."""
    done: Command = "*OPC?"
    """The query that tells whether commands have been carried out. Empty if there is none."""
    done_reply: Command = "1"
    busy_reply: Command = "0"
    errors: Command = ""
    """The query for the error queue, such as `SYST:ERR?`. A reply that does not begin with 0 fails the specimen."""
    on: Commands = ()
    off: Commands = ()
    readings: dict[str, Command] = Field(default_factory=dict)
    """Queries that give one number with each frame, by the reading's name."""

    trigger: Commands = ()
    """Sent before each `frame` query."""
    frame: Command = ""
    """The query that gives a frame."""
    shape: tuple[PositiveInt, ...] = Field((), max_length=3)
    dtype: Literal["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"] | None = None
    format: Literal["block", "text"] = "block"
    byte_order: Literal["little", "big"] | None = None
    block_termination: bool = True
    """Whether `read_termination` follows a block."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if bool(self.on) != bool(self.off):
            raise ValueError("A light needs both `on` and `off`")
        for command in self.set:
            if not _PLACEHOLDER.search(command) or {"{", "}"} & {*_PLACEHOLDER.sub("", command)}:
                raise ValueError(f"The command {command!r} must name its controls as in {{z_um}} or {{z_um:.3f}}")
        for name in self.scale.keys() - self.controls(()):
            raise ValueError(f"scale names {name!r}, which no command takes. {suggestion(name, self.controls(()))}")
        if self.frame:
            if not self.shape or self.dtype is None:
                raise ValueError("A detector needs the `shape` and the `dtype` of its frames")
            size = np.dtype(self.dtype).itemsize
            if math.prod(self.shape) * size > _MOST_FRAME_BYTES:
                raise ValueError(f"A frame may have at most {_MOST_FRAME_BYTES:,} bytes")
            if self.format == "block" and size > 1 and self.byte_order is None:
                raise ValueError('A detector needs its `byte_order`, "little" or "big"')
        return self

    def controls(self, wanted: Collection[str]) -> frozenset[str]:
        return frozenset(name for command in self.set for name in _controls_in(command))

    def gives_frames(self) -> bool:
        return bool(self.frame)

    def reading_names(self) -> tuple[str, ...]:
        return tuple(self.readings)

    def open(self, name: str, folder: Path) -> Instrument:
        return VisaInstrument(name, self)

    def translate(self, control: str, value: float | str) -> float | str:
        value = super().translate(control, value)
        if not isinstance(value, str):
            return value * self.scale.get(control, 1)
        if not re.fullmatch(r"[\w.+-]+", value, re.ASCII):
            raise Error(f"The {control} {value!r} cannot be part of a command. Say what to send under `values`.")
        return value

    def command(self, template: str, step: Step) -> str:
        """One of `set`, with the step's values in it."""

        def fill(match: re.Match[str]) -> str:
            value = self.translate(match[1], step[match[1]])
            return format(value, match[2]) if match[2] and not isinstance(value, str) else as_text(value)

        return _PLACEHOLDER.sub(fill, template)


def _controls_in(command: str) -> frozenset[str]:
    return frozenset(match[1] for match in _PLACEHOLDER.finditer(command))


class VisaInstrument(Instrument):
    """After any failed or interrupted exchange the link is out of step, and is not used until it has recovered."""

    def __init__(self, name: str, visa: Visa) -> None:
        self._name = f"{name} ({visa.resource})"
        self._visa = visa
        self._commands = [(command, _controls_in(command)) for command in visa.set]
        self._unconfirmed = False
        if visa.frame:
            self.frame = visa.shape, np.dtype(visa.dtype)
        self._in_step = False
        try:
            self._link = self._connect()
            try:
                self.identity = self._query(visa.identify).decode("latin-1")
                self._set_up()
            except BaseException:
                self.close()
                raise
        except InstrumentError as error:
            raise InstrumentError(f"{self._name}: {error}.") from error

    def start(self, step: Step, changed: Collection[str]) -> None:
        for template, controls in self._commands:
            if not controls.isdisjoint(changed) and controls <= step.keys():
                command = self._visa.command(template, step)
                with self._exchange(command):
                    self._send(command)

    def wait(self) -> None:
        if self._unconfirmed:
            with self._exchange(self._visa.done or self._visa.errors):
                self._confirm()

    def read_into(self, frame: np.ndarray) -> None:
        visa = self._visa
        with self._exchange(visa.frame):
            for command in visa.trigger:
                self._send(command)
            self._confirm()
            if visa.format == "text":
                blocks.read_numbers(self._query(visa.frame), frame)
                return
            self._write(visa.frame)
            swap = visa.byte_order not in (None, sys.byteorder)
            blocks.read_block(self._link.fill, frame, swap, self._link.terminator * visa.block_termination)

    def readings(self) -> dict[str, float]:
        values, number = {}, np.empty(1)
        for name, query in self._visa.readings.items():
            with self._exchange(query):
                blocks.read_numbers(self._query(query), number)
            values[name] = float(number[0])
        return values

    def light(self, on: bool) -> None:
        commands = self._visa.on if on else self._visa.off
        if not commands:
            return
        if on:
            self._carry_out(commands)
            return
        with suppress(InstrumentError):
            self._carry_out(commands)
            return
        with suppress(InstrumentError):  # at once, as recovering takes time
            for command in commands:
                self._link.write(command)
        self.recover()  # which ends by turning the light off

    def recover(self) -> None:
        if self._in_step and self._link.quiet():
            return
        self._in_step = False
        deadline = time.monotonic() + self._visa.recovery_s
        while not self._in_step:
            self._link.close()
            try:
                self._link = self._connect()
                self._resynchronise(deadline)
                self._set_up()
            except InstrumentError as error:
                if time.monotonic() > deadline:
                    waited = f"{self._visa.recovery_s:g} s"
                    raise Error(f"{self._name} did not come back within {waited}: {error}.") from error
                time.sleep(0.1)

    def close(self) -> None:
        self._link.close()

    def _connect(self) -> link.Link:
        visa = self._visa
        ends = {"read_termination": visa.read_termination, "write_termination": visa.write_termination}
        return link.connect(visa.library, visa.resource, {**visa.attributes, **ends}, visa.timeout_s)

    def _resynchronise(self, deadline: float) -> None:
        """Drop all that comes before the instrument's name. It answers in order, so no late reply can follow."""
        self._link.clear()
        self._link.write(self._visa.identify)
        name, tail = self.identity.encode("latin-1"), b""
        while not tail.removesuffix(self._link.terminator).rstrip().endswith(name):
            if time.monotonic() > deadline:
                raise InstrumentError("it keeps sending")
            tail = tail[-len(name) :] + self._link.line()

    def _set_up(self) -> None:
        for command in (*self._visa.setup, *self._visa.off):
            self._send(command)
        self._confirm()
        self._in_step = True

    def _carry_out(self, commands: tuple[str, ...]) -> None:
        with self._exchange(commands[0]):
            for command in commands:
                self._send(command)
            self._confirm()

    @contextmanager
    def _exchange(self, command: str) -> Iterator[None]:
        if not self._in_step:
            raise InstrumentError(f"{self._name} has not recovered from an earlier failure.")
        self._in_step = False
        try:
            yield
        except InstrumentError as error:
            raise InstrumentError(f"{self._name}, at {command!r}: {error}.") from error
        self._in_step = True

    def _write(self, command: str) -> None:
        if not self._link.quiet():
            raise InstrumentError("the link is closed, or holds a reply that nothing asked for")
        self._link.write(command)

    def _query(self, command: str) -> bytes:
        self._write(command)
        if not (reply := self._link.line().removesuffix(self._link.terminator).strip()):
            raise InstrumentError(f"the reply to {command!r} is empty")
        return reply

    def _send(self, command: str) -> None:
        expected = self._visa.acknowledgement
        self._unconfirmed = True
        if expected is None:
            self._write(command)
        elif (reply := self._query(command)) != expected.encode():
            raise InstrumentError(f"the reply is {excerpt(reply)}, not {expected!r}")

    def _confirm(self) -> None:
        """Wait until the commands sent so far have been carried out."""
        if not self._unconfirmed:
            return
        visa = self._visa
        deadline = time.monotonic() + visa.timeout_s
        while visa.done and (reply := self._query(visa.done).removeprefix(b"+")) != visa.done_reply.encode():
            if reply != visa.busy_reply.encode():
                raise InstrumentError(f"the reply to {visa.done!r} is {excerpt(reply)}, not {visa.done_reply!r}")
            if time.monotonic() > deadline:
                raise InstrumentError(f"it is still busy after {visa.timeout_s:g} s")
            time.sleep(0.002)
        if visa.errors and not re.match(rb"[+-]?0+(,|$)", reply := self._query(visa.errors)):
            raise InstrumentError(f"it reports the error {excerpt(reply)}")
        self._unconfirmed = False
