"""What runs on a worker. It reads the specimens and writes their results itself, and sends back a few numbers."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

from threadpoolctl import threadpool_limits

import gpupath
from gpupath import pipeline
from gpupath.batch.job import Job, Receipt, Task, files_of, stamp
from gpupath.batch.thumbnails import thumbnail
from gpupath.device import Device, choose
from gpupath.errors import DeviceError, Error
from gpupath.pipeline.analysis import open_model

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
"""For linear algebra libraries as they load. gpupath's own pool is the only one that a worker needs."""

_AHEAD_BYTES = 2**28
"""Of one specimen."""

_model = lru_cache(2)(open_model)


def dask_setup(_worker: object) -> None:
    """Dask calls this in each local worker. Ctrl-C reaches all the processes, and is for the driver to act on."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def work(job: Job, tasks: Sequence[Task], threads: int | None) -> list[Receipt]:
    """A group's receipts. What would fail for every specimen alike is raised instead, and ends the run."""
    require_version(job.version, gpupath.__version__, "A worker")
    _limit_threads(threads)
    device, receipts = choose(job.device).device, []
    if threads:  # our own worker, in which dask-cuda has imported cuDF, which allocates with no pool
        device.use_memory_pool()
    with _reading_ahead(tasks[1:], job.folder):
        for task in tasks:
            receipts.append(analyse(job, task))
            if receipts[-1].error:
                _exit_if_broken(device)
    return receipts


def require_version(wanted: str, found: str | None, who: str) -> None:
    """Results of two versions must not be mixed."""
    if found != wanted:
        has = f"gpupath {found}" if found else "no gpupath"
        raise Error(f"{who} has {has}, and this is gpupath {wanted}. Install the same version on every machine.")


def analyse(job: Job, task: Task) -> Receipt:
    """Analyse one specimen and save its result."""
    if not job.ticket.is_dir():
        raise Error(
            f"A worker cannot see {job.folder}. Every machine needs the specimens and this folder, at one path."
        )
    start = time.perf_counter()
    model = _model(job.model, job.pipeline) if job.model else None
    try:
        result = pipeline.get(job.pipeline).analyze(Path(task.path), model, job.device, **job.settings, **task.facts)
    except Exception as error:  # one specimen fails alone, whatever the cause
        return _failure(error)
    arrays = {name: array for name, array in result.arrays.items() if name not in job.omitted}
    origin, verdict, file = result.provenance, result.verdict, job.folder / task.file
    try:
        replace(result, arrays=arrays, provenance=origin | {"fingerprint": task.fingerprint}).save(file, overwrite=True)
    except Error:  # the disk is full or gone
        raise
    except Exception as error:
        return _failure(error)
    return Receipt(
        label=verdict.label,
        probability=verdict.probability,
        probabilities=verdict.probabilities,
        reasons="; ".join(verdict.reasons),
        cautions="; ".join(verdict.cautions),
        objects=len(result.objects),
        checksum=origin["checksum"],
        sketch=origin["sketch"],
        simulated=bool(origin["simulated"]),
        features={} if job.omitted else result.features,
        thumbnail="" if job.omitted else thumbnail(result),
        stamp=stamp(file),
        hardware=origin["device"]["hardware"],
        seconds=time.perf_counter() - start,
    )


def _failure(error: Exception) -> Receipt:
    if isinstance(error, MemoryError):
        return Receipt(f"Out of memory. {error}".strip(), suspect=True)
    if isinstance(error, Error):
        return Receipt(str(error), suspect=isinstance(error, DeviceError))
    return Receipt(f"{type(error).__name__}: {error}")


def _exit_if_broken(device: Device) -> None:
    """After some faults a CUDA context fails every call. Only a new process mends it, which Dask's nanny starts."""
    try:
        device.synchronize()
    except RuntimeError:
        os._exit(1)


@cache
def _limit_threads(threads: int | None) -> None:
    """On someone else's cluster each task has one core, unless the worker was started with GPUPATH_THREADS."""
    count = str(threads or os.environ.get("GPUPATH_THREADS") or 1)
    os.environ.update(ONE_THREAD, GPUPATH_THREADS=count, OPENCV_FOR_THREADS_NUM=count)
    threadpool_limits(1)
    if opencv := sys.modules.get("cv2"):
        opencv.setNumThreads(int(count))


@contextmanager
def _reading_ahead(tasks: Sequence[Task], folder: Path) -> Iterator[None]:
    """Draw the later specimens from the disk or the network into the system's cache while the first is analysed."""
    over = threading.Event()

    def read() -> None:
        buffer = bytearray(2**20)
        for task in tasks:
            left = _AHEAD_BYTES
            with suppress(OSError):  # the analysis meets the same fault, and reports it
                for path in filter(Path.is_file, files_of(Path(task.path), folder)):
                    if over.is_set() or left <= 0:
                        break
                    with path.open("rb", buffering=0) as file:
                        while left > 0 and (count := file.readinto(buffer)):
                            left -= count

    threading.Thread(target=read, name="gpupath read-ahead", daemon=True).start()
    try:
        yield
    finally:
        over.set()
