"""Recordings as a source of frames."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np

from gpupath.errors import Error
from gpupath.io.store.recording import Header, is_recording
from gpupath.live import interrupts
from gpupath.live.instrument import InstrumentError
from gpupath.live.source import Frames
from gpupath.options import Options
from gpupath.pipeline.acquisition import Plan, beside


class Replaying(Options):
    """The table `replay`."""

    recordings: str
    """A recording, or a folder of them."""
    pace: Literal["recorded", "full"] = "recorded"
    """Frames come at the times at which they were recorded, or as fast as they can."""


class Replay:
    def __init__(self, replaying: Replaying, folder: Path, plan: type[Plan]) -> None:
        path = beside(folder, replaying.recordings)
        paths = sorted(filter(is_recording, path.iterdir())) if path.is_dir() else [path]
        if not paths:
            raise Error(f"{path} holds no recordings.")
        self._paths = iter(paths)
        self._plan = plan
        self._paced = replaying.pace == "recorded"
        for index, each in enumerate(paths):  # a run may have failed on its first specimens
            try:
                _, self._recording = plan.open(each)
                break
            except Error:
                if index + 1 == len(paths):
                    raise
        self.header = self._recording.header

    def begin(self, number: int) -> Header | None:
        if (path := next(self._paths, None)) is None:
            return None
        try:
            _, self._recording = self._plan.open(path)
        except Error as error:
            raise InstrumentError(str(error)) from error
        return self._recording.header

    def frames(self, next_buffer: Callable[[], np.ndarray]) -> Frames:
        recording, start = self._recording, time.perf_counter()
        readings = recording.readings()
        for index, time_s in enumerate(readings["time_s"]):
            buffer = next_buffer()
            with interrupts.allowed():
                recording.read_into(buffer, index)
                if self._paced and (early_s := start + time_s - time.perf_counter()) > 0:
                    time.sleep(min(early_s, 3600))
            yield {name: values[index] for name, values in readings.items()}
        if not recording.complete:
            raise InstrumentError(f"{recording.path.name} ends here. {recording.reason}".strip())

    def close(self) -> None:
        """No file is held open."""
