"""One VISA connection: commands out, lines and exact counts of bytes in."""

import logging
import os
import select
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from gpupath.live.instrument import InstrumentError

_LONGEST_LINE = 2**22
_EXAMPLES = "TCPIP::HOST::5025::SOCKET, USB0::0x1234::0x5678::SERIAL::INSTR, ASRL/dev/ttyUSB0::INSTR or ASRL3::INSTR"


def connect(library: str, resource: str, attributes: Mapping[str, Any], timeout_s: float) -> "Link":
    """Open a resource by its name. Nothing is ever searched for."""
    import pyvisa
    from pyvisa_py.protocols import hislip

    # It prints as it connects. Redirecting stdout meanwhile would take other threads' verdicts with it.
    vars(hislip)["print"] = logging.getLogger("pyvisa").debug
    milliseconds = max(round(1000 * timeout_s), 1)
    try:
        manager = pyvisa.ResourceManager(library)
        if manager.resource_info(resource).resource_class is None:
            raise ValueError(f"its `resource` is neither `simulated` nor a VISA resource name, such as {_EXAMPLES}")
        opened = manager.open_resource(resource, open_timeout=milliseconds, timeout=milliseconds, **attributes)
    except Exception as error:  # pyvisa-py raises the base class
        raise InstrumentError(f"it cannot be opened ({' '.join(str(error).split())})") from error
    if (raw := _socket_of(opened)) is None:
        return Link(opened, timeout_s)
    if code := raw.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        opened.close()
        raise InstrumentError(f"it cannot be opened ({os.strerror(code)})")
    return SocketLink(opened, timeout_s, raw)


def _socket_of(resource: Any) -> socket.socket | None:
    """The socket under a SOCKET resource of pyvisa-py."""
    session = getattr(resource.visalib, "sessions", {}).get(resource.session)
    interface = getattr(session, "interface", None)
    return interface if isinstance(interface, socket.socket) else None


class Link:
    """Any resource, through VISA's own calls."""

    def __init__(self, resource: Any, timeout_s: float) -> None:
        self._resource = resource
        self._timeout_s = timeout_s
        self.terminator = resource.read_termination.encode()

    def write(self, command: str) -> None:
        with self._explained():
            self._resource.write(command)

    def line(self) -> bytes:
        """The next reply, with its terminator."""
        with self._explained():
            return bytes(self._resource.read_raw())

    def fill(self, buffer: memoryview) -> None:
        """Read as many bytes as `buffer` holds."""
        from pyvisa.constants import ResourceAttribute, StatusCode

        resource = self._resource
        with self._explained(), resource.ignore_warning(StatusCode.success_max_count_read):
            resource.set_visa_attribute(ResourceAttribute.termchar_enabled, False)
            try:
                while len(buffer):
                    data, _ = resource.visalib.read(resource.session, min(len(buffer), 2**18))
                    if not data:
                        raise TimeoutError
                    buffer[: len(data)] = data
                    buffer = buffer[len(data) :]
            finally:
                resource.set_visa_attribute(ResourceAttribute.termchar_enabled, True)

    def clear(self) -> None:
        """Ask the instrument to drop what it was about to send, where the interface has a way to."""
        with suppress(InstrumentError), self._explained():
            self._resource.clear()

    def quiet(self) -> bool:
        """False if the link is known to have closed, or to hold bytes that nobody asked for."""
        return True

    def close(self) -> None:
        with suppress(InstrumentError), self._explained():
            self._resource.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each backend and bus has its own
            timed_out = isinstance(error, TimeoutError) or getattr(error, "abbreviation", "") == "VI_ERROR_TMO"
            cause = f"no whole reply came in {self._timeout_s:g} s" if timed_out else f"the link failed ({error})"
            raise InstrumentError(cause) from error


class SocketLink(Link):
    """A SOCKET resource of pyvisa-py, read at its socket.

    PyVISA has no call that reads into a buffer, takes a closed link for a slow one, and cannot set TCP_NODELAY,
    without which a command that follows another waits 40 ms.
    """

    def __init__(self, resource: Any, timeout_s: float, raw: socket.socket) -> None:
        super().__init__(resource, timeout_s)
        self._socket = raw
        self._pending = b""
        with self._explained():
            raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._scratch = memoryview(bytearray(4096))

    def line(self) -> bytes:
        deadline = time.monotonic() + self._timeout_s
        while self.terminator not in self._pending and len(self._pending) < _LONGEST_LINE:
            self._pending += self._scratch[: self._receive(self._scratch, deadline)]
        text, terminator, self._pending = self._pending.partition(self.terminator)
        return text + terminator

    def fill(self, buffer: memoryview) -> None:
        deadline = time.monotonic() + self._timeout_s
        if not self._pending and 0 < len(buffer) < len(self._scratch):  # one call brings a block's whole header
            self._pending = bytes(self._scratch[: self._receive(self._scratch, deadline)])
        done = min(len(buffer), len(self._pending))
        buffer[:done], self._pending = self._pending[:done], self._pending[done:]
        while done < len(buffer):
            done += self._receive(buffer[done:], deadline)

    def clear(self) -> None:
        """A socket has no way to."""

    def quiet(self) -> bool:
        return not self._pending and not select.select([self._socket], [], [], 0)[0]

    def _receive(self, buffer: memoryview, deadline: float) -> int:
        with self._explained():
            if (left_s := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            self._socket.settimeout(left_s)
            if size := self._socket.recv_into(buffer):
                return size
            raise ConnectionError("the instrument closed it")
