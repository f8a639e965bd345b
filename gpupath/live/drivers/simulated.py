"""Simulated instruments: TCP servers on loopback that speak SCPI, and look at a pipeline's simulated specimens.

*IDN?  *OPC?  SYST:ERR?       as the standard has them
CONF:NAME value               sets the control NAME; CONF:NUMBER brings a new specimen
OUTP ON | OFF                 the light, without which frames are black
MEAS:NAME?                    the reading NAME
FETC?                         a frame. The first after a change of exposure still has the former one.
"""

import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from gpupath.errors import Error
from gpupath.live.drivers.visa import Visa
from gpupath.options import Options
from gpupath.pipeline.acquisition import SPECIMEN, Scene


class Fault(Options):
    """Something that goes wrong with one frame."""

    kind: Literal["late", "stall", "drop", "short", "no_terminator"]
    """The reply comes after the timeout; stops half way; the link closes half way; the block has half its length;
    or nothing follows it."""
    specimen: PositiveInt = 1
    frame: NonNegativeInt = 0
    """Counts the frames asked for, stale ones too."""


class Behaviour(Options):
    """The keys of the table `simulation` that are about the instruments. Its others are the pipeline's."""

    frame_s: float = Field(0.0, ge=0, le=60)
    """How long a frame takes."""
    faults: tuple[Fault, ...] = ()


class SimulatedRig:
    """The state that the simulated instruments of one rig share, and a server for each."""

    def __init__(self, scenes: Callable[[int], Scene], behaviour: Behaviour) -> None:
        self.light = False
        self._scenes = scenes
        self._behaviour = behaviour
        self._scene: Scene | None = None
        self._step: dict[str, float | str] = {"target": SPECIMEN}
        self._stale: dict[str, float | str] = {}
        self._number = self._frames = 0
        self._errors: list[str] = []
        self._servers: list[_Server] = []
        self._closed = threading.Event()

    def serve(self, name: str, visa: Visa) -> Visa:
        """Start a server for this instrument, and give its description with the server's address."""
        server = _Server(("127.0.0.1", 0), _Connection)
        server.rig, server.name, server.visa = self, name, visa
        self._servers.append(server)
        threading.Thread(target=server.serve_forever, args=[0.05], name=f"simulated {name}", daemon=True).start()
        return visa.model_copy(update={"resource": f"TCPIP::127.0.0.1::{server.server_address[1]}::SOCKET"})

    def close(self) -> None:
        self._closed.set()
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def obey(self, command: str, name: str, visa: Visa, client: socket.socket) -> None:
        word, _, argument = command.strip().lstrip(":").partition(" ")
        reply = None
        try:
            match word.upper().split(":"):
                case ["*IDN?"]:
                    reply = f"gpupath,simulated {name},0,1"
                case ["*OPC?"]:
                    reply = "1"
                case ["SYST", "ERR?"]:
                    reply = self._errors.pop() if self._errors else '0,"No error"'
                case ["OUTP"]:
                    self.light = argument.upper() in ("ON", "1")
                case ["CONF", control]:
                    self._configure(control.lower(), argument)
                case ["MEAS", reading]:
                    reply = repr(float(self._look(self._step)[1][reading.lower().removesuffix("?")]))
                case ["FETC?"]:
                    self._send_frame(visa, client)
                case _:
                    self._errors[:] = ['-113,"Undefined header"']
        except (Error, KeyError, ValueError) as error:
            self._errors[:] = [f'-200,"{error}"']
            reply = self._errors[0] if word.endswith("?") else None
        if reply is not None:
            client.sendall((reply + visa.read_termination).encode())

    def _configure(self, control: str, argument: str) -> None:
        if control == "number":
            if int(argument) != self._number:
                self._scene = None  # its memory is free before the next is drawn
                self._scene, self._number = self._scenes(int(argument)), int(argument)
            self._frames = 0
            return
        if control == "exposure_ms" and control in self._step:
            self._stale.setdefault(control, self._step[control])
        try:
            self._step[control] = float(argument)
        except ValueError:
            self._step[control] = argument

    def _look(self, step: Mapping[str, float | str]) -> tuple[np.ndarray, Mapping[str, float]]:
        if self._scene is None:
            raise Error("There is no specimen")
        return self._scene(step)

    def _send_frame(self, visa: Visa, client: socket.socket) -> None:
        frame, _ = self._look({**self._step, **self._stale})
        self._stale = {}
        fault = None
        if self._step["target"] == SPECIMEN:
            here = (self._number, self._frames)
            fault = next((each.kind for each in self._behaviour.faults if (each.specimen, each.frame) == here), None)
            self._frames += 1
        dtype = np.dtype(visa.dtype).newbyteorder(visa.byte_order or "=")
        frame = (frame if self.light else np.zeros_like(frame)).astype(dtype, copy=False)
        if visa.format == "text":
            reply = ",".join(map(repr, frame.ravel().tolist())).encode()
        else:
            data = frame.tobytes()[: frame.nbytes // 2 if fault == "short" else None]
            reply = f"#{len(str(len(data)))}{len(data)}".encode() + data
        if visa.block_termination and fault != "no_terminator":
            reply += visa.read_termination.encode()
        if delay_s := 1.5 * visa.timeout_s if fault == "late" else self._behaviour.frame_s:
            self._closed.wait(delay_s)
        client.sendall(reply[: len(reply) // 2] if fault in ("stall", "drop") else reply)
        if fault == "drop":
            client.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingTCPServer):
    daemon_threads = True
    rig: SimulatedRig
    name: str
    visa: Visa


class _Connection(StreamRequestHandler):
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        server, pending = self.server, b""
        with suppress(OSError):  # the client may leave at any time
            while data := self.connection.recv(4096):
                *lines, pending = (pending + data).split(server.visa.write_termination.encode())
                for line in lines:
                    for command in line.decode("latin-1").split(";"):
                        server.rig.obey(command, server.name, server.visa, self.connection)
