"""A whole simulated stack to its verdict: time against scikit-image's entropy and SLIC alone, memory, and scaling."""

import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from common import arguments, peak_bytes, record, seconds
from skimage.filters import rank
from skimage.segmentation import slic
from skimage.transform import downscale_local_mean

from gpupath import Model, device, volume
from gpupath.volume.segment.working import Grid
from gpupath.volume.simulation.tissue import SPACING_UM

GIVEN = {"spacing_um": SPACING_UM, "diameter_um": 9, "polarity": "dark"}
SLAB = 4
"""scikit-image is timed on a quarter of the rows, and its time multiplied."""


def peer(image: np.ndarray, supervoxels: int) -> None:
    """The same bins, grey levels, number of supervoxels and iterations as ours."""
    bins = Grid.of(image.shape, SPACING_UM, GIVEN["diameter_um"]).bins
    binned = downscale_local_mean(image, tuple(bins))
    grey = (binned * (255 / binned.max())).astype(np.uint8)
    rank.entropy(grey // 32, np.ones((3, 3, 3), bool))
    slic(grey, supervoxels, compactness=0.1, max_num_iter=10, spacing=bins * SPACING_UM, channel_axis=None)


def small_model(folder: Path) -> Model:
    manifest = volume.simulate(folder / "study", seed=1, subjects=3, shape=(40, 112, 112), spacing_um=(1, 0.8, 0.8))
    return volume.train(manifest, "cpu", diameter_um=9, polarity="dark")


def processor_time_a_voxel(image: np.ndarray) -> float:
    start = time.process_time()
    volume.analyze(image, device="cpu", **GIVEN)
    return (time.process_time() - start) / image.size


def bytes_a_voxel(image: np.ndarray) -> float:
    """With the image itself. Freed memory can hide a need from the resident size, and a library's from the tracer."""
    tracemalloc.start()
    resident = peak_bytes(lambda: volume.analyze(image, device="cpu", **GIVEN))
    traced = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return image.itemsize + max(resident, traced) / image.size


def on_cpu(image: np.ndarray, model: Model, folder: Path) -> None:
    result = volume.analyze(image, model, "cpu", spacing_um=SPACING_UM)
    ours = seconds(lambda: volume.analyze(image, model, "cpu", spacing_um=SPACING_UM), 3, warm=False)
    stages = ", ".join(f"{name} {1000 * spent:.0f}" for name, spent in result.timings.items())
    record(f"CPU: stack of {image.shape} to verdict", ours, "s", note=f"{len(result.objects)} nuclei; ms: {stages}")
    slab, count = image[:, : image.shape[1] // SLAB], int(result.supervoxels.max()) // SLAB
    theirs = SLAB * seconds(lambda: peer(slab, count), repeats=1, warm=False)
    note = f"{theirs:.1f} s, from 1/{SLAB} of the stack"
    record("  against scikit-image's entropy + SLIC alone, binned alike", theirs / ours, "x", note=note)
    guessing = seconds(lambda: volume.analyze(image, device="cpu", spacing_um=SPACING_UM), repeats=1, warm=False)
    record("  with no model, estimating the diameter and the polarity", guessing, "s")
    saving = seconds(lambda: result.save(folder / "result.h5", overwrite=True), repeats=1, warm=False)
    note = f"{(folder / 'result.h5').stat().st_size / 1e6:.0f} MB"
    record("  saving the result, as a share of computing it", saving / ours, "x", note=note)

    # A fifth of the stack, and two of it end to end: ten times the voxels at the same density of nuclei.
    fifth, double = np.ascontiguousarray(image[:, : image.shape[1] // 5]), np.concatenate([image] * 2, axis=1)
    growth = processor_time_a_voxel(double) / processor_time_a_voxel(fifth)
    record("  processor time a voxel at ten times the voxels", growth, "x", at_most=1.25)
    record("  peak memory, with the image", bytes_a_voxel(image), "B/voxel", at_most=24)
    growth = bytes_a_voxel(double) / bytes_a_voxel(fifth)
    record("  memory a voxel at ten times the voxels", growth, "x", at_most=1.25)


def on_gpu(image: np.ndarray, model: Model, gpu: device.Device) -> None:
    pinned = gpu.pinned(image.shape, image.dtype)
    pinned[...] = image
    for what, stack, target in (("pinned stack", pinned, 12), ("stack in ordinary memory", image, None)):
        analyze = partial(volume.analyze, stack, model, "cuda", spacing_um=SPACING_UM)
        taken = seconds(analyze, 21)
        stages = ", ".join(f"{name} {1000 * spent:.1f}" for name, spent in analyze().timings.items())
        record(f"GPU: {what} to verdict", 1000 * taken, "ms", at_most=target, note=stages)


def main(folder: Path) -> None:
    options = arguments(__doc__)
    image = volume.simulate_stack(options.seed, (40, 160, 160) if options.quick else (80, 512, 512)).image
    model, on = small_model(folder), device.choose(options.device).device
    if on is device.CPU:
        on_cpu(image, model, folder)
    else:
        on_gpu(image, model, on)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
