"""A fixed ring of pinned buffers, between the thread that acquires frames and the one that stores them."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np
from numpy.typing import DTypeLike

from gpupath.device import CPU, Device
from gpupath.device.base import Transfer


class Ring:
    """A buffer is given out again only when its frame is in the recording and its upload has ended."""

    def __init__(self, device: Device, size: int, frame_shape: tuple[int, ...], dtype: DTypeLike) -> None:
        CPU.require(size * np.dtype(dtype).itemsize * int(np.prod(frame_shape)), f"A ring of {size} frames")
        self.buffers = device.pinned((size, *frame_shape), dtype)
        self._uses: list[Future[Transfer | None] | None] = [None] * size
        self._next = 0
        self._storer = ThreadPoolExecutor(1, thread_name_prefix="gpupath recorder")

    def take(self) -> np.ndarray:
        """The next buffer, once it is free. A failure to store an earlier frame is raised here."""
        self._free(self._next)
        return self.buffers[self._next]

    def hand_over(self, store: Callable[[np.ndarray], Transfer | None]) -> None:
        """Have the buffer that was taken last stored, after those before it."""
        self._uses[self._next] = self._storer.submit(store, self.buffers[self._next])
        self._next = (self._next + 1) % len(self._uses)

    def drain(self) -> None:
        """Wait until every buffer is free, and raise the first failure, if any."""
        wait([use for use in self._uses if use])
        try:
            for offset in range(len(self._uses)):
                self._free((self._next + offset) % len(self._uses))
        finally:
            self._uses = [None] * len(self._uses)

    def close(self) -> None:
        self._storer.shutdown()

    def _free(self, slot: int) -> None:
        if use := self._uses[slot]:
            if transfer := use.result():
                transfer.synchronize()
            self._uses[slot] = None
