"""A recording that is still being made. Analysis reads it like any other, and waits for the frames that it needs."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from gpupath.device import Array, Device
from gpupath.device.base import Transfer
from gpupath.errors import Error
from gpupath.io.store.recording import Recorder, Recording
from gpupath.pipeline.acquisition import Plan


class Arrival(Recording):
    """With a `device`, the frames gather in an array there that no other specimen uses. Without, they are read back
    from the disk."""

    def __init__(self, recorder: Recorder, device: Device | None, plan: Plan) -> None:
        header = recorder.header
        self.path, self.header, self.reason = recorder.path, header, ""
        self.arrived = 0
        self.last_frame_at = time.perf_counter()
        """When the latest frame reached the ring."""
        self.flags: Counter[str] = Counter()
        """How many frames were `saturated` and how many `empty`."""
        self._recorder = recorder
        self._ceiling = plan.ceiling(header.dtype)
        self._adaptive = plan.adaptive
        self._expected = header.shape[0]
        self._device = device
        self._transfer: Transfer | None = None
        self._changed = threading.Condition()
        if device:
            self._frames = device.xp.empty(header.shape, header.dtype)
            device.synchronize()  # kernels may still be using this memory, and uploads do not queue behind them

    @property
    def count(self) -> int:  # type: ignore[override]
        if self._adaptive:
            self.wait()
        return self._expected

    @property
    def complete(self) -> bool:
        """If some frames never come, waiting for them raises."""
        return self.count > 0

    def store(self, index: int, readings: Mapping[str, float], frame: np.ndarray) -> Transfer | None:
        """Record a frame and start its upload. Analysis sees it only once it is recorded."""
        if self._device:
            self._transfer = self._device.begin_upload(frame, self._frames[index])
        self._recorder.append(index, frame, readings)
        least, most = (np.fmin, np.fmax) if frame.dtype.kind == "f" else (np.minimum, np.maximum)
        low, high = least.reduce(frame, None), most.reduce(frame, None)
        if high >= self._ceiling or low == high:
            self.flags = self.flags + Counter(["saturated" if high >= self._ceiling else "empty"])
        with self._changed:
            self.arrived += 1
            self._changed.notify_all()
        return self._transfer

    def finish(self) -> None:
        """The plan wants no more frames than those that have been stored."""
        self._recorder.finish()
        with self._changed:
            self._expected = self.arrived
            self._changed.notify_all()

    def end(self, reason: str) -> None:
        """No more frames will come. `reason` says why, if some are missing."""
        with self._changed:
            self.reason = reason or "the source had no more"
            self._changed.notify_all()
        if self._transfer:  # last, because it raises if the device has failed
            self._transfer.synchronize()

    def wait(self, count: float = math.inf) -> None:
        """Wait until `count` frames, or all that the specimen has, are in the recording and on the device."""
        with self._changed:
            self._changed.wait_for(lambda: self.arrived >= min(count, self._expected) or self.reason)
        if self.arrived < min(count, self._expected):
            raise Error(f"incomplete, with {self.arrived} of {self._expected} frames: {self.reason}")
        if self._transfer:
            self._transfer.synchronize()

    def frame(self, index: int) -> Array:
        self.wait(index + 1)
        if not 0 <= index < self.arrived:
            raise IndexError(f"{self.path} has no frame {index}")
        return self._frames[index] if self._device else self._recorder.recording().frame(index)

    def frames(self) -> Array:
        self.wait()
        return self._frames[: self.arrived] if self._device else self._recorder.recording().frames()

    def readings(self) -> dict[str, np.ndarray]:
        self.wait()
        return self._recorder.recording().readings()

    def follow(self) -> Iterator[dict[str, float]]:
        for index in range(self.header.shape[0]):
            self.wait(index + 1)
            if index < self.arrived:
                yield self._recorder.readings_of(index)

    def checksum(self) -> str:
        self.wait()
        return self._recorder.recording().checksum()
