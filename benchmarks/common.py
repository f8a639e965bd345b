"""What the benchmarks share: their options, a timer, peak memory, and one form of output."""

import argparse
import json
import os
import statistics
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

from gpupath import device


def arguments(description: str | None) -> argparse.Namespace:
    """The options that every benchmark takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="the folder of real data; without it those figures are left out")
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--seed", type=int, default=int(time.time()) % 100_000, help="fresh by default")
    parser.add_argument("--quick", action="store_true", help="small inputs, to see that the script runs")
    options = parser.parse_args()
    print(f"# {device.choose(options.device).device.describe()}, seed {options.seed}", flush=True)
    return options


def seconds(work: Callable[[], object], repeats: int = 5, warm: bool = True, on: device.Device = device.CPU) -> float:
    """The median wall time of `work`, up to the end of the device's work, after one untimed call if `warm`."""
    times = []
    for _ in range(warm + repeats):
        start = time.perf_counter()
        work()
        on.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm:])


def peak_bytes(work: Callable[[], object]) -> int:
    """How far the process's resident memory rises during `work`, sampled every 2 ms."""
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.002):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return max(samples) - samples[0]


class Figure(NamedTuple):
    what: str
    value: float
    unit: str
    target: str
    met: bool | None
    note: str


def record(
    what: str,
    value: float,
    unit: str = "",
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    note: str = "",
) -> None:
    """Print one figure beside its target, and add it to the JSON lines file `GPUPATH_FIGURES` if that is set."""
    target, met = "", None
    if at_least is not None:
        target, met = f">= {at_least:g}", bool(value >= at_least)
    if at_most is not None:
        target, met = f"<= {at_most:g}", bool(value <= at_most)
    verdict = {None: "", True: "met", False: "MISSED"}[met]
    print(f"{what:<64} {value:>10.4g} {unit:<9} {target:<9} {verdict:<6} {note}".rstrip(), flush=True)
    if path := os.environ.get("GPUPATH_FIGURES"):
        with Path(path).open("a", encoding="utf-8") as file:
            print(json.dumps(Figure(what, float(value), unit, target, met, note)._asdict()), file=file)
