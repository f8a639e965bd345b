"""A thousand small simulated stacks in one session: no frame may be lost, and memory must stay level."""

import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from common import arguments, record

from gpupath import device, live, volume
from gpupath.io.store.recording import read_recording
from gpupath.live.rig import read_rig
from gpupath.volume.simulation.rig import write_rig


def frames_lost(folder: Path, count: int) -> int:
    """Those that are missing from their recording, or differ from what the simulator draws again."""
    setup, lost = read_rig(folder / "rig.toml", volume).source, 0
    for number in range(1, count + 1):
        recording = read_recording(folder / "out" / f"specimen-{number:04d}.raw.h5")
        shape = recording.header.shape[1:]
        scene, steps = setup.scene(number, shape), setup.plan.steps(shape)
        kept = sum(
            np.array_equal(frame, scene(step)[0]) for frame, step in zip(recording.frames(), steps, strict=False)
        )
        lost += len(steps) - kept
    return lost


def main() -> None:
    options = arguments(__doc__)
    count, process, chosen = 20 if options.quick else 1000, psutil.Process(), device.choose(options.device).device
    with TemporaryDirectory() as name:
        folder = Path(name)
        rig = write_rig(folder, volume.Simulation(seed=options.seed, shape=(12, 48, 48), spacing_um=(2.0, 1.0, 1.0)))
        samples, failed, start = [], 0, time.perf_counter()
        for outcome in live.run("volume", rig, folder / "out", device=options.device, count=count):
            failed += outcome.error is not None
            free = chosen.free_bytes() if chosen.name == "cuda" else 0
            samples.append((process.memory_info().rss / 2**20, -free / 2**20))
        record(f"{count} stacks of 12 x 48 x 48", count / (time.perf_counter() - start), "a second")
        record("specimens that failed", failed, at_most=0)
        record("frames lost or changed", frames_lost(folder, count), at_most=0)
    tenth = count // 10
    for what, values in zip(("host memory", "GPU memory"), zip(*samples, strict=True), strict=True):
        if any(values):
            growth = statistics.median(values[-tenth:]) - statistics.median(values[tenth : 2 * tenth])
            record(f"growth of {what}, second tenth of the run to last", growth, "MiB", at_most=10)


if __name__ == "__main__":
    main()
