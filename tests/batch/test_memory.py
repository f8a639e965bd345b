"""Real stacks through a worker in this process, where its memory can be watched and limited."""

import gc
import tracemalloc

import distributed
import numpy as np
import pandas as pd

from gpupath import batch
from gpupath.device import CPU
from gpupath.io.images.stacks import write_stack

FREE_BYTES = 5_000_000


def test_memory_levels_off_over_many_shapes_and_a_stack_too_large_fails_alone(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(type(CPU), "free_bytes", lambda _: FREE_BYTES)

    def run(name, shapes):
        (folder := tmp_path / name).mkdir()
        for number, shape in enumerate(shapes):
            write_stack(folder / f"{number}.ome.tif", rng.integers(0, 200, shape, np.uint8), (1, 1, 1))
        pd.DataFrame({"path": [file.name for file in folder.iterdir()]}).to_csv(folder / "manifest.csv", index=False)
        summary = batch.run("volume", folder / "manifest.csv", folder / "out", device="cpu", scheduler=client)
        gc.collect()
        return summary

    shapes = [(6 + number % 5, 24 + number, 40) for number in range(24)]
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with distributed.Client(processes=False, protocol="tcp://", **options) as client:
        run("warm", shapes[:2])
        tracemalloc.start()
        try:
            summary = run("many", [*shapes[2:], (30, 100, 100)])
            arrays = tracemalloc.take_snapshot().filter_traces(
                [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]
            )
        finally:
            tracemalloc.stop()
    ((name, cause),) = summary.failures
    assert name == "22.ome.tif" and "needs 7,200,000 bytes" in cause and "5,000,000 are free" in cause
    assert sum(trace.size for trace in arrays.traces) < 3 * np.prod(shapes[-1])
