"""Feeding tasks to Dask: in groups, a few at a time, and once more alone where a worker died or memory ran out."""

import logging
import math
import secrets
import time
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from gpupath.batch.cluster import Cluster
from gpupath.batch.job import Job, Receipt, Task
from gpupath.batch.stalls import TIME_LIMIT_S, Watch
from gpupath.batch.worker import work
from gpupath.errors import Error

_GROUP_S = 1.0
"""Long enough that Dask's few milliseconds a task are nothing, and short enough that a kill loses little."""
_FEWEST, _MOST = 4, 256
"""Specimens in a group while many remain. All but a group's first are read ahead."""
_GROUPS_A_SLOT = 2
"""One that runs and one that waits, so that no worker waits for the driver."""
_CENSUS_S = 2.0

_KILLED = "The worker died each time that it took this specimen, also when it ran alone: out of memory, or a crash."
_STALLED = "There was no answer in {:g} s, so its worker was stopped. If it needs longer, raise --time-limit-s."

_log = logging.getLogger("gpupath")


def receipts(
    cluster: Cluster, job: Job, tasks: Iterable[Task], count: int, time_limit_s: float = TIME_LIMIT_S
) -> Generator[tuple[Task, Receipt]]:
    """Each of the `count` tasks with its receipt, as they finish."""
    # Dask blames every task that a dead worker held, and memory may have gone to a neighbour. Only a specimen that
    # fails with nothing beside it is itself the cause.
    suspects = []
    for task, receipt in _feed(cluster, job, iter(tasks), count, time_limit_s, alone=False):
        if receipt.suspect:
            suspects.append(task)
        else:
            yield task, receipt
    yield from _feed(cluster, job, iter(suspects), len(suspects), time_limit_s, alone=True)


def group_size(seconds: float | None, remaining: int, window: int) -> int:
    """How many specimens travel together, if each takes `seconds`. Groups shrink at the end, to finish together."""
    if seconds is None:
        return 1
    by_time = min(max(round(_GROUP_S / max(seconds, 1e-6)), _FEWEST), _MOST)
    return min(by_time, math.ceil(remaining / (2 * window)))


def _feed(
    cluster: Cluster, job: Job, tasks: Iterator[Task], left: int, limit_s: float, alone: bool
) -> Iterator[tuple[Task, Receipt]]:
    from distributed import KilledWorker
    from distributed.client import ClosedClientError

    client, census, watch = cluster.client, _Census(cluster), Watch(cluster.client, limit_s)
    watched = time.monotonic()
    finished: SimpleQueue[Any] = SimpleQueue()
    flying: dict[Any, list[Task]] = {}
    seconds = None
    try:
        while left or flying:
            slots = census.slots()
            window = 1 if alone else _GROUPS_A_SLOT * max(slots, 1)
            while left and len(flying) < window:
                group = list(islice(tasks, 1 if alone else group_size(seconds, left, window)))
                left -= len(group)
                key = f"gpupath_{job.pipeline}-{secrets.token_hex(16)}"
                future = client.submit(partial(work, job, group, cluster.threads), key=key, priority=left)
                flying[future] = group
                future.add_done_callback(finished.put)
            if time.monotonic() - watched >= _CENSUS_S:
                late = watch.overdue({each.key: group for each, group in flying.items()}, census.threads, seconds or 0)
                for future in [each for each in flying if each.key in late]:
                    group = flying.pop(future)
                    future.cancel()
                    watch.replace(late[future.key])
                    stalled = Receipt(_STALLED.format(limit_s), suspect=len(group) > 1)
                    yield from ((task, stalled) for task in group)
                watched = time.monotonic()
            try:
                future = finished.get(timeout=_CENSUS_S)
                group = flying.pop(future)
            except (Empty, KeyError):  # nothing yet, or a group that was given up
                continue
            try:
                answers = future.result()
            except KilledWorker:
                answers = [Receipt(_KILLED, suspect=True)] * len(group)
            future.release()
            if times := [answer.seconds for answer in answers if not answer.error]:
                seconds = sum(times) / len(times)
            yield from zip(group, answers, strict=True)
    except (CancelledError, ClosedClientError, OSError) as error:
        raise Error(f"The cluster was lost ({error}). What was finished is kept: run this again to go on.") from error
    finally:
        for future in flying:
            future.release()


class _Census:
    """How many tasks the cluster can run at once. Workers come and go."""

    def __init__(self, cluster: Cluster) -> None:
        self._client = cluster.client
        self.threads: dict[str, int] = {}
        """Of each worker."""
        self._slots, self._taken, self._empty = 0, -math.inf, 0

    def slots(self) -> int:
        if time.monotonic() - self._taken >= _CENSUS_S:
            if self._client.status != "running":
                raise ConnectionError("the scheduler closed the connection")
            self.threads = self._client.nthreads()
            self._slots, self._taken = sum(self.threads.values()), time.monotonic()
            self._empty = 0 if self._slots else self._empty + 1
            if self._empty == 3:
                _log.warning("The cluster has no workers. Waiting for one to join; Ctrl-C keeps what is finished.")
        return self._slots
