"""Each kernel's time as the pipelines launch it at full size, beside its floor; and where the rest of the time goes.

A kernel's floor is the bytes of its arguments over the measured copy bandwidth. That is too high for one that touches
a part of an image, and too low for one that computes much or reads its input many times.
On the CPU these are the twins.
"""

import cProfile
import pstats
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from common import arguments, record, seconds
from gpu_workloads import workloads

from gpupath import device
from gpupath.kernels import Kernel

COPIED_BYTES = 2**28


class Stopwatch:
    """Times launches on one device."""

    def __init__(self, on: device.Device) -> None:
        self.on = on
        self._source, self._target = on.xp.ones(COPIED_BYTES, np.uint8), on.xp.ones(COPIED_BYTES, np.uint8)
        self.bytes_a_second = 2 * COPIED_BYTES / min(self.seconds(self._copy) for _ in range(5))

    def _copy(self) -> None:
        self._target[...] = self._source

    def seconds(self, start_work: Callable[[], None]) -> float:
        if self.on is device.CPU:
            start = time.perf_counter()
            start_work()
            return time.perf_counter() - start
        cuda = self.on.xp.cuda
        before, after = cuda.Event(), cuda.Event()
        self._copy()  # keeps the GPU busy while Python prepares the launch, and empties its cache
        before.record()
        start_work()
        after.record()
        after.synchronize()
        return cuda.get_elapsed_time(before, after) / 1000

    def kernels(self, work: Callable[[], object]) -> dict[str, np.ndarray]:
        """For each kernel that `work` launches, its launches, seconds and floor in seconds."""
        launch, rows = self.on.launch, defaultdict(list)

        def timed(kernel: Kernel, *args: Any) -> None:
            floor = sum(getattr(arg, "nbytes", 0) for arg in args) / self.bytes_a_second
            rows[kernel.name].append((1, self.seconds(lambda: launch(kernel, *args)), floor))

        with mock.patch.object(self.on, "launch", timed):
            work()
        return {name: np.sum(each, axis=0) for name, each in rows.items()}


def print_host_time(work: Callable[[], object], count: int = 14) -> None:
    """The functions of the calling thread with the most time of their own. A wait counts where it happens."""
    with cProfile.Profile() as profile:
        work()
    functions = sorted(pstats.Stats(profile).stats.items(), key=lambda item: -item[1][2])
    for (file, _, name), (calls, _, own, whole, _) in functions[:count]:
        print(f"  host {Path(file).stem}.{name[:48]}: {1000 * own:.1f} ms of {1000 * whole:.1f}, {calls} calls")


def main() -> None:
    options = arguments(__doc__)
    on = device.choose(options.device).device
    stopwatch = Stopwatch(on)
    record("copy bandwidth, read and written", stopwatch.bytes_a_second / 1e9, "GB/s")
    for title, work in workloads(options, options.device):
        record(title, 1000 * seconds(work, 1 if on is device.CPU else 3, on=on), "ms")
        for stage, taken in getattr(work(), "timings", {}).items():
            record(f"  stage {stage}", 1000 * taken, "ms")
        for name, (launches, taken, floor) in sorted(stopwatch.kernels(work).items(), key=lambda row: -row[1][1]):
            record(f"  kernel {name}", 1000 * taken, "ms", note=f"{taken / floor:.1f} x its floor, {launches:.0f} runs")
        print_host_time(work)


if __name__ == "__main__":
    main()
