"""Transcripts with a scripted instrument on loopback, through PyVISA."""

import contextlib
import socket
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpupath import Error
from gpupath.live.drivers import blocks, link
from gpupath.live.drivers.visa import Visa
from gpupath.live.instrument import InstrumentError

HELLO = [("*IDN?", b"ACME,1\n")]
BYTES = {"frame": "F?", "shape": [4], "dtype": "uint8"}
HANG_UP = object()


class Script:
    """Expects these commands in order, over any number of connections, and gives these replies."""

    def __init__(self, transcript, ending):
        self.left, self.unexpected, self._ending = list(transcript), [], ending
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.resource = f"TCPIP::127.0.0.1::{self._listener.getsockname()[1]}::SOCKET"
        self.thread = threading.Thread(target=self._serve, daemon=True)
        self.thread.start()

    def _serve(self):
        with self._listener:
            while self.left:
                with self._listener.accept()[0] as client, contextlib.suppress(OSError):
                    self._talk(client)

    def _talk(self, client):
        pending = b""
        while data := client.recv(4096):
            *lines, pending = (pending + data).split(self._ending)
            for line in lines:
                command, reply = self.left.pop(0) if self.left else (None, None)
                if line.decode() != command:
                    self.unexpected.append((line, command))
                if reply is HANG_UP:
                    return
                if reply:
                    client.sendall(reply)


@pytest.fixture(params=["socket", "visa calls"])
def talk(request, monkeypatch):
    """Opens an instrument on a script, and fails the test on anything left unsent or sent besides."""
    if request.param == "visa calls":
        monkeypatch.setattr(link, "_socket_of", lambda resource: None)
    opened = []

    def open_instrument(transcript, **keys):
        script = Script(transcript, keys.get("write_termination", "\n").encode())
        instrument = Visa.parse({"resource": script.resource, "timeout_s": 0.3, **keys}).open("it", None)
        opened.append((script, instrument))
        return instrument

    yield open_instrument
    for script, instrument in opened:
        instrument.close()
        script.thread.join(10)
        assert (script.left, script.unexpected) == ([], [])


def frame_of(instrument):
    frame = np.empty(*instrument.frame)
    instrument.read_into(frame)
    return frame.tolist()


@pytest.mark.parametrize(
    ("reply", "keys", "values"),
    [
        (b"#14\n\n\xff\n\n", {}, [10, 10, 255, 10]),
        (b"#9000000004#1\r\0\n", {}, [35, 49, 13, 0]),
        (b"#0\n\1\2\3\n", {}, [10, 1, 2, 3]),
        (b"#14\1\2\3\n", {"block_termination": False}, [1, 2, 3, 10]),
        (b"#14\1\2\xff\xfe\n", {"shape": [2], "dtype": "int16", "byte_order": "big"}, [258, -2]),
        (b"#14\1\2\xff\xfe\n", {"shape": [2], "dtype": "uint16", "byte_order": "little"}, [513, 65279]),
        (b"+1.0E+0, 2,3,4\r\n", {"format": "text"}, [1, 2, 3, 4]),
    ],
)
def test_frames_are_read_twice_running(talk, reply, keys, values):
    instrument = talk([*HELLO, ("F?", reply), ("F?", reply)], **BYTES | keys)
    assert [frame_of(instrument), frame_of(instrument)] == [values, values]


def test_a_stage_with_a_dialect_of_its_own_needs_no_code(talk):
    transcript = [("V", b"v7\r"), ("RES 1", b"R\r"), ("$", b"0\r"), ("G 1500,-2.50", b"R\r"), ("$", b"3\r")]
    stage = talk(
        [*transcript, ("$", b"0\r")],
        write_termination="\r",
        read_termination="\r",
        identify="V",
        setup="RES 1",
        set=["G {x_um},{y_um:.2f}", "Z {z_um}"],
        scale={"x_um": 1000},
        acknowledgement="R",
        done="$",
        done_reply="0",
        busy_reply="3",
    )
    stage.start({"x_um": 1.5, "y_um": -2.5, "z_um": 0.0}, {"y_um"})
    stage.wait()


def test_a_move_that_the_instrument_refuses_fails(talk):
    transcript = [*HELLO, ("W 3", None), ("*OPC?", b"1\n"), ("E?", b'-222,"Data out of range"\n')]
    wheel = talk(transcript, set="W {channel}", values={"channel": {"330": 3}}, errors="E?")
    wheel.start({"channel": 330.0}, {"channel"})
    with pytest.raises(InstrumentError, match="Data out of range"):
        wheel.wait()


def test_a_late_reply_that_outlives_its_connection_is_never_the_next_frame(talk):
    late = b"#14\1\n\1\1\n"
    instrument = talk([*HELLO, ("F?", None), ("*IDN?", late + b"ACME,1\n"), ("F?", b"#14\2\2\2\2\n")], **BYTES)
    with pytest.raises(InstrumentError, match="no whole reply"):
        frame_of(instrument)
    with pytest.raises(InstrumentError, match="has not recovered"):
        frame_of(instrument)
    instrument.recover()
    assert frame_of(instrument) == [2, 2, 2, 2]


def test_a_light_on_a_link_that_is_out_of_step_is_turned_off_at_once_and_again(talk):
    off = [("OFF", None), ("*OPC?", b"1\n")]
    transcript = [*HELLO, *off, ("ON", None), ("*OPC?", b"1\n"), ("F?", b"#14\1"), ("OFF", None), *HELLO, *off]
    instrument = talk(transcript, on="ON", off="OFF", **BYTES)
    instrument.light(True)
    with pytest.raises(InstrumentError):
        frame_of(instrument)
    instrument.light(False)


def test_an_instrument_that_stays_away_ends_the_run(talk):
    instrument = talk([*HELLO, ("P?", HANG_UP)], readings={"power": "P?"}, recovery_s=0.1)
    with pytest.raises(InstrumentError):
        instrument.readings()
    with pytest.raises(Error, match="did not come back") as raised:
        instrument.recover()
    assert not isinstance(raised.value, InstrumentError)


@pytest.mark.parametrize("reply", [b"9.91E37\n", b"nan\n", b"1,5\n", b"OVER\n", b"\n"])
def test_a_reading_must_be_one_measured_number(talk, reply):
    with pytest.raises(InstrumentError, match="at 'P\\?'"):
        talk([*HELLO, ("P?", reply)], readings={"power": "P?"}).readings()


def filler(data):
    left = bytearray(data)

    def fill(buffer):
        if len(buffer) > len(left):
            raise InstrumentError("no more")
        buffer[:] = left[: len(buffer)]
        del left[: len(buffer)]

    return fill


@given(st.binary(min_size=1, max_size=200), st.integers(3, 9))
def test_any_bytes_pass_through_a_block(data, digits):
    frame = np.empty(len(data), np.uint8)
    blocks.read_block(filler(f"#{digits}{len(data):0{digits}}".encode() + data + b"\n"), frame, False, b"\n")
    assert frame.tobytes() == data


pieces = st.sampled_from([b"#", b"1", b"4", b"0", b"9", b"\n", b"-", b"+", b" ", b"\xb2", b",", b"e99", b"999999999"])


@settings(max_examples=400)
@given(st.sampled_from([b"", b"#", b"#14", b"#0", b"1,2,3,"]), st.lists(pieces | st.binary(max_size=3), max_size=8))
def test_any_reply_is_its_own_frame_or_an_error(start, rest):
    reply, frame = start + b"".join(rest), np.zeros(4, np.uint8)
    with contextlib.suppress(InstrumentError):
        blocks.read_block(filler(reply), frame, False, b"\n")
        assert reply[2 + int(reply[1:2]) :][:5] == frame.tobytes() + b"\n"
    with contextlib.suppress(InstrumentError):
        blocks.read_numbers(reply, frame)
        assert frame.tolist() == [float(part) for part in reply.split(b",")]
