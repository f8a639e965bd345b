"""From the last frame to the verdict, beside a warm `analyze` of the same data. The instruments are simulated.

Each site comes from the instruments. A stack or a slide takes long to simulate, so one is recorded and then replayed
at its own pace. The paper's stack size is used on a GPU, and a smaller one on the CPU.
"""

import os
import re
import shutil
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from common import arguments, record

from gpupath import Result, device, live, pipeline

STUDIES = {
    "volume": {"subjects": 3, "shape": (24, 96, 96), "spacing_um": (1.5, 1.0, 1.0)},
    "slide": {"subjects": 3, "objects": 40, "tile_shape": (256, 320), "overlap": 0.0, "stage_error_um": 0.0},
    "spectra": {"subjects": 40},
}
FRAME_S = {"volume": 0.001, "slide": 0.004, "spectra": 0.0}
COMPARED_EVERY = 3
GPU_MS = {"volume": 50, "spectra": 5}


def same(one: Result, other: Result) -> bool:
    return one.verdict == other.verdict and one.objects.equals(other.objects)


def rig_for(name: str, folder: Path, count: int, full_size: bool, where: str) -> Path:
    rig = folder / "rig.toml"
    text = rig.read_text() + f"frame_s = {FRAME_S[name]}\n"
    if name == "volume" and full_size:
        for key, value in {"planes": 80, "shape": [512, 512], "spacing_um": [1.0, 0.4, 0.4]}.items():
            text = re.sub(rf"{key} = .*", f"{key} = {value}", text)
    rig.write_text(text)
    if name == "spectra":
        return rig
    (first,) = live.run(name, rig, folder / "first", device=where, count=1)
    for copy in range(1, count):
        os.link(first.recording, folder / "first" / f"copy-{copy}.raw.h5")
    rig.write_text('[replay]\nrecordings = "first"\n')
    return rig


def measure(name: str, folder: Path, count: int, seed: int, where: str, full_size: bool) -> None:
    steps, on_gpu = pipeline.get(name), device.choose(where).device.name == "cuda"
    model = steps.train(steps.simulate(folder, seed=seed, **STUDIES[name]), where)
    lags, peers, differing = [], {}, 0
    with live.Session(name, rig_for(name, folder, count, full_size, where), folder / "out", model, where) as session:
        for index in range(count):
            outcome = session.acquire().result()
            lags.append(outcome.lag_s)
            sources = {"of its recording": outcome.recording}
            if name != "slide":  # which is never in memory whole
                sources["of it in memory"] = steps.read(outcome.recording)
            for what, source in sources.items() if index % COMPARED_EVERY == 0 else ():
                start = time.perf_counter()
                result = steps.analyze(source, model, where)
                peers.setdefault(what, []).append(time.perf_counter() - start)
                differing += not same(result, outcome.result)
            shutil.rmtree(folder / "out")
        size = " x ".join(map(str, session.source.header.shape))
    lag = statistics.median(lags)
    limit = GPU_MS.get(name) if on_gpu else None
    record(f"{name}: last frame to verdict, median of {count}", 1000 * lag, "ms", at_most=limit, note=size)
    record(f"{name}: last frame to verdict, worst of {count}", 1000 * max(lags), "ms")
    for what, times in peers.items():
        peer = statistics.median(times)
        record(f"{name}: that over a warm analyze {what}", lag / peer, "x", at_most=1.2, note=f"{1000 * peer:.3g} ms")
    record(f"{name}: analyses that differ from live in verdict or objects", differing, at_most=0)


def main() -> None:
    options = arguments(__doc__)
    full_size = device.choose(options.device).device.name == "cuda" and not options.quick
    count = 3 if options.quick else 30 if full_size else 100
    for name in STUDIES:
        with TemporaryDirectory() as folder:
            measure(name, Path(folder), count, options.seed, options.device, full_size)


if __name__ == "__main__":
    main()
