"""Frames as instruments send them: IEEE 488.2 binary blocks, or lines of numbers."""

from collections.abc import Callable

import numpy as np

from gpupath.live.instrument import InstrumentError, excerpt

Fill = Callable[[memoryview], None]
"""Reads exactly as many bytes as a buffer holds into it."""


def read_block(fill: Fill, frame: np.ndarray, swap: bool, terminator: bytes) -> None:
    """Read one block straight into `frame`, by length, so that no byte value means anything."""

    def take(size: int) -> bytes:
        buffer = bytearray(size)
        fill(memoryview(buffer))
        return bytes(buffer)

    start = take(2)
    if start[:1] != b"#" or not start[1:].isdigit():
        raise InstrumentError(f"the reply begins {excerpt(start)}, which is not the start of a binary block")
    if digits := int(start[1:]):  # `#0` gives no length, and the frame's own must do
        length = take(digits)
        if not length.isdigit():
            raise InstrumentError(f"the block gives its length as {excerpt(length)}")
        if int(length) != frame.nbytes:
            raise InstrumentError(
                f"the block has {int(length):,} bytes, and a frame of shape {list(frame.shape)} and dtype "
                f"{frame.dtype} has {frame.nbytes:,}"
            )
    fill(frame.reshape(-1).view(np.uint8).data)
    try:
        end = take(len(terminator))
    except InstrumentError as error:
        raise InstrumentError(
            f"{error}, after a whole block. If its blocks end with no terminator, set block_termination = false"
        ) from error
    if end != terminator:
        raise InstrumentError(f"the block is followed by {excerpt(end)}, so it is not as long as it says")
    if swap:
        frame.byteswap(inplace=True)


def read_numbers(line: bytes, frame: np.ndarray) -> None:
    """Put a line of numbers with commas between them into `frame`."""
    try:
        numbers = np.array([float(part) for part in line.split(b",")])
    except ValueError:
        raise InstrumentError(f"the reply {excerpt(line)} is not made of numbers") from None
    if numbers.size != frame.size:
        raise InstrumentError(f"the reply has {numbers.size} numbers, not {frame.size}")
    with np.errstate(all="ignore"):
        frame[...] = numbers.reshape(frame.shape)
    # SCPI sends 9.9e37 for infinity and 9.91e37 for no number.
    if not (np.abs(numbers) < 9.9e37).all() or (frame.dtype.kind != "f" and (frame.ravel() != numbers).any()):
        raise InstrumentError(f"the reply {excerpt(line)} holds a value that is no {frame.dtype} measurement")
