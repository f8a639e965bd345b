"""The one pool of CPU threads. Kernels release the GIL, and Numba's own threading is never used."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import threadpool_limits

from gpupath.errors import Error

R = TypeVar("R")


@cache
def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count() -> int:
    """The number of threads in use: `GPUPATH_THREADS`, or else every core that the process may run on."""
    value = os.environ.get("GPUPATH_THREADS") or str(_cores())
    if not value.isdecimal() or int(value) < 1:
        raise Error(f"GPUPATH_THREADS is {value!r}: it must be a whole number, 1 or more.")
    return int(value)


@cache
def _pool(helpers: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because threads do not survive a fork.
    return ThreadPoolExecutor(helpers, thread_name_prefix="gpupath")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """For work that mixes kernels with small matrix products: BLAS's idle threads spin, and starve the pool."""
    with threadpool_limits(1, "blas"):
        yield


def together(work: Callable[[], R], most: int) -> list[R]:
    """Run `work`, which takes its tasks from a shared source, on up to `most` threads.

    The caller works too and never waits for a helper that has not started, so calls may nest.
    """
    helpers = count() - 1
    # A cancelled task stays queued while the pool is busy, so it must not hold `work` and its arrays itself.
    held = [work]
    futures = [_pool(helpers, os.getpid()).submit(lambda: held[0]()) for _ in range(min(helpers, most - 1))]
    try:
        own = work()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
        held.clear()
    return [own, *(future.result() for future in started)]
