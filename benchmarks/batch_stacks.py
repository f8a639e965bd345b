"""A batch of full-size stacks from disk, with results saved, on the workers that `batch` starts by itself.

The stacks are simulated, and are hard links to a few files, so they are read from the system's cache. Results go to the
temporary folder, about 50 MB each: TMPDIR chooses the disk.
"""

import tempfile
import time
from pathlib import Path

from batch_throughput import archive, results_of
from common import arguments, record

from gpupath import batch, device, volume
from gpupath.batch.thumbnails import thumbnail
from gpupath.io.manifest import read_manifest
from gpupath.pipeline import provenance

SETTINGS = {"diameter_um": 9, "polarity": "dark"}
"""What a model would bring."""


def processor_ms(work):
    """Of all this process's threads, on the second call."""
    work()
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start)


def host_share(path, on):
    """What the host does for one stack, whichever device analyses it."""
    stack, saved = volume.read(path), path.with_name("result.h5")
    result = volume.analyze(stack, None, on, **SETTINGS)
    parts = {
        "reading": processor_ms(lambda: volume.read(path)),
        "checksum": processor_ms(lambda: provenance.checksum(stack.image)),
        "saving": processor_ms(lambda: result.save(saved, overwrite=True)),
        "thumbnail": processor_ms(lambda: thumbnail(result)),
    }
    note = ", ".join(f"{name} {spent:.0f}" for name, spent in parts.items()) + f"; {saved.stat().st_size / 1e6:.0f} MB"
    record("the host's processor time for a stack, besides the analysis", sum(parts.values()), "ms", note=note)


def main(scratch):
    options = arguments(__doc__)
    on_gpu = device.choose(options.device).device is not device.CPU
    shape, count = (24, 96, 96) if options.quick else (80, 512, 512), 200 if on_gpu and not options.quick else 16
    manifest = volume.simulate(scratch / "study", seed=options.seed, subjects=1, shape=shape)
    host_share(read_manifest(manifest)[0].path, options.device)
    folder = archive(manifest, count)
    summary = batch.run("volume", folder, results_of(folder), None, options.device, **SETTINGS)
    assert summary.analysed == count, summary.failures
    # The first quarter also waits for the workers to load their libraries and kernels.
    ends = sorted(file.stat().st_mtime for file in results_of(folder).glob("results/*.h5"))[count // 4 :]
    rate, note = (len(ends) - 1) / (ends[-1] - ends[0]), f"{count / summary.seconds:.1f} with the start and the summary"
    record(f"a batch of {count} stacks of {shape}, saved", rate, "stacks/s", at_least=20 if on_gpu else None, note=note)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
