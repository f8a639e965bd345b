"""What a session may ask of a source of frames."""

from collections.abc import Callable, Generator, Mapping
from typing import Protocol, TypeAlias

import numpy as np

from gpupath.io.store.recording import Header

Frames: TypeAlias = Generator[Mapping[str, float], None, None]
"""Yields a frame's readings when the frame is in its buffer. Closing it leaves the rig safe."""


class Source(Protocol):
    header: Header
    """What specimens will be like, for a rehearsal."""

    def begin(self, number: int) -> Header | None:
        """Get ready for a specimen, and say what it will hold. None if there are no more."""

    def frames(self, next_buffer: Callable[[], np.ndarray]) -> Frames:
        """Acquire the specimen that was begun."""

    def close(self) -> None: ...
