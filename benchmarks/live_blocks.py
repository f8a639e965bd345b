"""A camera's binary block into a ring buffer over loopback, beside PyVISA's `query_binary_values`."""

import multiprocessing
import socket
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pyvisa
from common import arguments, record, seconds

from gpupath import device
from gpupath.live.drivers.visa import Visa


def serve(listener: socket.socket, replies: dict[bytes, bytes]) -> None:
    """An instrument with its replies ready, in a process of its own."""
    while True:
        with listener.accept()[0] as client, client.makefile("rb") as commands:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for command in commands:
                client.sendall(replies[command.strip()])


def compare(resource: str, query: str, sent: np.ndarray, buffer: np.ndarray, name: str) -> None:
    keys = {"resource": resource, "frame": query, "shape": sent.shape, "dtype": "uint16", "byte_order": "little"}
    with closing(Visa.parse(keys).open("camera", Path())) as camera:
        ours = seconds(partial(camera.read_into, buffer), repeats=50)
    assert np.array_equal(buffer, sent)
    buffer[...] = 0
    with pyvisa.ResourceManager("@py").open_resource(resource, read_termination="\n", timeout=60_000) as peer:

        def read() -> None:
            buffer[...] = peer.query_binary_values(query, "H", container=np.ndarray).reshape(sent.shape)

        theirs = seconds(read, warm=False, repeats=1 if query == "FEEDS?" else 9)
    assert np.array_equal(buffer, sent)
    speeds = f"{sent.nbytes / ours / 1e6:,.0f} against {sent.nbytes / theirs / 1e6:,.1f} MB/s"
    record(f"VISA block to ring buffer, {name}", theirs / ours, "x", at_least=10, note=speeds)


def bare_socket(address: tuple[str, int], size: int) -> None:
    """The limit of any reader: the same reply received, and nothing done with it."""
    buffer = bytearray(size)
    with socket.create_connection(address) as client:
        taken = seconds(lambda: (client.sendall(b"PLAIN?\n"), client.recv_into(buffer, size, socket.MSG_WAITALL)), 50)
    record("the same block at a bare socket", size / taken / 1e6, "MB/s")


def main() -> None:
    options = arguments(__doc__)
    shape = (128, 160) if options.quick else (1024, 1280)
    noise = np.random.default_rng(options.seed).integers(0, 256, (shape[0], 2 * shape[1]), np.uint8)
    frames = {
        "RANDOM?": ("random bytes", noise),
        "FEEDS?": ("every byte a line feed", np.full_like(noise, 0x0A)),
        "PLAIN?": ("no byte a line feed", np.where(noise == 0x0A, 0, noise)),
    }
    replies = {query.encode(): b"#9%09d%s\n" % (data.nbytes, data.tobytes()) for query, (_, data) in frames.items()}
    buffer = device.choose(options.device).device.pinned(shape, np.uint16)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        context = multiprocessing.get_context("spawn")
        server = context.Process(target=serve, args=(listener, replies | {b"*IDN?": b"simulated\n"}), daemon=True)
        server.start()
        for query, (name, data) in frames.items():
            resource = f"TCPIP::127.0.0.1::{listener.getsockname()[1]}::SOCKET"
            compare(resource, query, data.view("<u2"), buffer, name)
        bare_socket(listener.getsockname(), len(replies[b"PLAIN?"]))
        server.terminate()


if __name__ == "__main__":
    main()
