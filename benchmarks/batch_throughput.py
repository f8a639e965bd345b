"""What Dask costs a batch: throughput against a plain loop, scaling, the driver's memory, and resuming.

Specimens are simulated, and are hard links to a few files, so both sides read from the system's cache.
"""

import subprocess
import sys
import tempfile
from functools import partial
from itertools import count, cycle
from pathlib import Path

import psutil
from common import arguments, peak_bytes, record, seconds

from gpupath import batch, device, pipeline, spectra, volume
from gpupath.batch import cluster, worker
from gpupath.batch.job import Receipt
from gpupath.io.manifest import read_manifest

LOOPED_SPECTRA = 1000
"""The loop's rate is taken from this many of the sites."""

_numbers = count()


def archive(manifest, size):
    """`size` different files with the contents of a study's."""
    folder = manifest.parent / f"archive-{next(_numbers)}"
    folder.mkdir()
    for number, row in zip(range(size), cycle(read_manifest(manifest))):
        (folder / f"{number}-{row.path.name}").hardlink_to(row.path)
    return folder


def results_of(folder):
    return folder.with_name(f"{folder.name}-results")


def loop_rate(name, manifest, size, model, on):
    """Specimens a second that this process reads, analyses and saves, with all its threads."""
    folder, steps = archive(manifest, size), pipeline.get(name)
    files = sorted(folder.iterdir())
    steps.analyze(files[0], model, on).save(results_of(folder) / "warm.h5")

    def loop():
        for file in files:
            steps.analyze(file, model, on).save(results_of(folder) / f"{file.name}.h5")

    return size / seconds(loop, 1, warm=False)


def batch_rate(name, manifest, size, model, on, workers=None):
    """The same for a whole `batch.run`, table and summary included, on workers that have run before; and its folder."""
    with cluster.started(name, on, size, workers=workers) as (client, _):

        def run(folder):
            summary = batch.run(name, folder, results_of(folder), model, on, scheduler=client)
            assert summary.analysed == summary.rows, summary.failures

        run(archive(manifest, 3 * len(client.nthreads())))
        folder = archive(manifest, size)
        return size / seconds(lambda: run(folder), 1, warm=False), folder


def answer_at_once(classes):
    """On a worker: make up each outcome, so that the driver sees 100,000 specimens in seconds."""
    shares = dict.fromkeys(classes, 1 / len(classes))
    outcome = Receipt(label=classes[0], probability=0.9, probabilities=shares, checksum="0" * 32, seconds=0.01)
    worker.analyse = lambda job, task: outcome


def memory(manifest, model, sizes):
    """The peak of the process that holds the driver and the scheduler. Rows have labels, and two share a subject."""
    site, peaks = read_manifest(manifest)[0].name, []
    with cluster.started("spectra", "cpu", 2) as (client, _):
        client.run(answer_at_once, model.classes)
        for size in sizes:
            listed = manifest.with_name(f"{size}.csv")
            with listed.open("w", encoding="utf-8") as file:
                file.write("path,label,subject,saturation_counts\n")  # the last makes each row a task of its own
                file.writelines(f"{site},{model.classes[n % 2]},new-{n // 2},{10**5 + n}\n" for n in range(size))
            before = psutil.Process().memory_info().rss
            run = partial(batch.run, "spectra", listed, results_of(listed), model, "cpu", scheduler=client)
            peaks.append((before + peak_bytes(run)) / 2**20)
    note = f"{peaks[0]:.0f} to {peaks[1]:.0f} MiB; workers answer without analysing"
    record(f"driver's memory, {sizes[1]:,} rows / {sizes[0]:,}", peaks[1] / peaks[0], "x", at_most=1.25, note=note)


def command_s(*words):
    command = [sys.executable, "-m", "gpupath", *map(str, words)]
    return seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), 1, warm=False)


def main():
    options = arguments(__doc__)
    on, (stacks, sites, rows) = options.device, (6, 100, 3000) if options.quick else (100, 10_000, 100_000)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        probed = spectra.simulate(folder / "spectra", seed=options.seed, subjects=40)
        model = spectra.train(probed, on, max_channels=1, folds=2)
        model.save(folder / "model.h5")
        memory(probed, model, (1000, rows))

        plain = loop_rate("spectra", probed, min(sites, LOOPED_SPECTRA), model, on)
        rate, finished = batch_rate("spectra", probed, sites, model, on)
        note = f"{rate:.0f} and {plain:.0f} a second"
        record(f"{sites:,} spectra, batch / in-process loop", rate / plain, "x", at_least=0.9, note=note)
        common = ["--model", folder / "model.h5", "--device", on]
        resume_s = command_s("spectra", "batch", finished, "--out", results_of(finished), *common)
        record(f"resuming a finished run of {sites:,}, the whole command", resume_s, "s", at_most=10)
        few = archive(probed, 4)
        one_s = command_s("spectra", "analyze", next(few.iterdir()), *common)
        few_s = command_s("spectra", "batch", few, "--out", results_of(few), *common)
        record("the command on 4 spectra, over analyze on one", few_s - one_s, "s", note=f"{few_s:.1f} s in all")

        stacked = volume.simulate(folder / "volume", seed=options.seed, subjects=1, shape=(32, 256, 256))
        plain = loop_rate("volume", stacked, stacks, None, on)
        rate, _ = batch_rate("volume", stacked, stacks, None, on)
        note = f"{rate:.1f} and {plain:.1f} a second, of 32 x 256 x 256"
        record(f"{stacks} stacks, batch / in-process loop", rate / plain, "x", at_least=0.9, note=note)
        if device.choose(on).device is device.CPU:
            one, two = (batch_rate("volume", stacked, n * stacks // 4, None, on, n)[0] for n in (1, 2))
            record(
                "two one-thread workers / one", two / one, "x", at_least=1.7, note=f"{two:.1f} and {one:.1f} a second"
            )


if __name__ == "__main__":
    main()
