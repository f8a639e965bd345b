"""The Dask cluster that a run uses: one that exists, or one on this machine that lasts as long as the run."""

from __future__ import annotations

import logging
import multiprocessing
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import gpupath
from gpupath.batch import worker
from gpupath.device import CPU, choose, threads
from gpupath.errors import Error

if TYPE_CHECKING:
    from distributed import Client

Scheduler: TypeAlias = "str | Client"
"""An address, a scheduler file, or a client that is connected already."""

_LOOPBACK = "127.0.0.1"
_BYTES_A_WORKER = 2**30
_TASKS_A_GPU = 4
"""While one specimen is on the GPU, the others are read, compressed or saved, which takes several times as long."""

_SHORT_LOGS = {"distributed.admin.low-level-log-length": 10}
"""Dask keeps the last thousand messages of each connection, and with them every task that they carried."""
_LOCAL_CONFIG = {
    **_SHORT_LOGS,
    "distributed.scheduler.allowed-failures": 1,
    "distributed.worker.profile.enabled": False,
    # Dask would put these variables in this process's own environment, and leave them there.
    "distributed.nanny.pre-spawn-environ": {},
}
_NO_PAGES: dict[str, Any] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
"""Dask serves its status over plain HTTP, to anyone on the machine."""


class Cluster(NamedTuple):
    client: Client
    threads: int | None
    """For each task. None leaves it to the workers."""


def check(scheduler: Scheduler | None, workers: int | None, dashboard: int | None = None) -> None:
    """Refuse a contradiction before any work is done."""
    if scheduler is not None and (workers, dashboard) != (None, None):
        raise Error("workers and dashboard are for a cluster on this machine. Leave them out, or leave out scheduler.")
    if workers is not None and workers < 1:
        raise Error(f"workers is {workers}: it must be 1 or more.")


def start_fork_server(pipeline: str) -> bool:
    """Begin to import the workers' libraries in the background, once for all of them. False where there is no fork."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return False
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(["distributed", worker.__name__, f"gpupath.{pipeline}"])
    same_modules = {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with _environment(worker.ONE_THREAD | same_modules):
        forkserver.ensure_running()
    return True


def started(
    pipeline: str,
    device: str,
    specimens: float,
    scheduler: Scheduler | None = None,
    workers: int | None = None,
    dashboard: int | None = None,
) -> AbstractContextManager[Cluster]:
    """The cluster of `scheduler`, or else a new one on this machine with no more workers than `specimens`."""
    return _local(pipeline, device, specimens, workers, dashboard) if scheduler is None else _existing(scheduler)


@contextmanager
def _existing(scheduler: Scheduler) -> Iterator[Cluster]:
    """Connect, and refuse workers of another version. One that joins later is checked by its first task."""
    from distributed import Client

    def version() -> str | None:  # a local function travels as code, so it runs where gpupath is missing
        try:
            return str(__import__("gpupath").__version__)
        except ImportError:
            return None

    with ExitStack() as stack:
        client = scheduler if isinstance(scheduler, Client) else stack.enter_context(_connect(scheduler))
        for address, found in client.run(version, on_error="ignore").items():
            worker.require_version(gpupath.__version__, found, f"The worker {address}")
        yield Cluster(client, None)


@contextmanager
def _local(
    pipeline: str, device: str, specimens: float, workers: int | None, dashboard: int | None
) -> Iterator[Cluster]:
    """A worker for each GPU or for each core, together using each core once.

    They listen on loopback only, and take orders only from holders of a certificate that this process makes.
    """
    forking = start_fork_server(pipeline)
    chosen = choose(device).device
    on_gpu = chosen is not CPU

    import dask.config
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster

    cores = min(threads.count(), CPU_COUNT)
    options: dict[str, Any] = {
        "host": _LOOPBACK,
        "security": True,
        "dashboard_address": f"{_LOOPBACK}:{dashboard or 0}",
        "scheduler_kwargs": {"dashboard": dashboard is not None},
        "threads_per_worker": _TASKS_A_GPU if on_gpu else 1,
        "memory_limit": 0,  # a fixed share each would refuse a large specimen that the machine can hold
        "preload": [*dask.config.get("distributed.worker.preload"), worker.__name__],
        "silence_logs": logging.CRITICAL,
    }
    kind = LocalCluster
    if on_gpu and find_spec("dask_cuda"):
        if workers and workers > chosen.count():
            raise Error(f"workers is {workers}, and there are {chosen.count()} GPU(s): each worker needs its own.")
        from dask_cuda import LocalCUDACluster

        kind, forking = LocalCUDACluster, False
        options |= {"n_workers": workers, "device_memory_limit": None}
    else:
        fitting = 1 if on_gpu else min(cores, max(1, CPU.free_bytes() // _BYTES_A_WORKER))
        options["n_workers"] = min(workers or fitting, specimens)
    method = {"distributed.worker.multiprocessing-method": "forkserver" if forking else "spawn"}
    pages = {} if dashboard else _NO_PAGES
    with dask.config.set(_LOCAL_CONFIG | method | pages), ExitStack() as stack:
        try:
            cluster = stack.enter_context(kind(**options))
        except (OSError, RuntimeError, ValueError) as error:
            raise Error(
                f"The workers could not start ({error}). They import the main script, so in one of your own put "
                "the call under `if __name__ == '__main__':`."
            ) from error
        client = stack.enter_context(Client(cluster, set_as_default=False))
        yield Cluster(client, max(1, cores // len(cluster.workers)))


def _connect(scheduler: str) -> Client:
    import dask.config
    from distributed import Client

    is_file = scheduler.endswith(".json")
    if is_file and not Path(scheduler).is_file():
        raise Error(f"There is no scheduler file {scheduler}.")
    try:
        with dask.config.set(_SHORT_LOGS):
            return Client(**{"scheduler_file" if is_file else "address": scheduler}, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"There is no connection to the scheduler {scheduler}: {error}") from error


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
