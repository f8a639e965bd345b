"""Specimens for `train` and `evaluate`, measured once and kept."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from gpupath import progress
from gpupath.batch import cluster, dispatch
from gpupath.batch.job import Job, Planner, Receipt, Task
from gpupath.batch.worker import analyse
from gpupath.device import threads
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.manifest import Row
from gpupath.io.store import hdf5
from gpupath.io.store.atomic import check_writable
from gpupath.pipeline import Measure, load
from gpupath.pipeline.rows import naming
from gpupath.records import Model, Result

_MEASURED = "measured"
"""Files here are named by fingerprint and appear whole, so any number of trainings may share the folder."""

_WORTH_A_CLUSTER_S = 30.0


@contextmanager
def stored(
    pipeline: str,
    folder: PathLike,
    device: str = "auto",
    *,
    scheduler: cluster.Scheduler | None = None,
    workers: int | None = None,
) -> Iterator[Measure]:
    """A `measure` for `train` and `evaluate` that keeps its results in `folder`, and reuses those that are current.

    `folder` may be that of a batch. Unless a `scheduler` or `workers` are given, specimens are measured in this
    process, and workers are started only once the rest would take half a minute.
    """
    cluster.check(scheduler, workers)
    with ExitStack() as stack:

        @cache
        def started() -> cluster.Cluster:
            return stack.enter_context(cluster.started(pipeline, device, math.inf, scheduler, workers))

        def receipts(job: Job, tasks: list[Task]) -> Generator[tuple[Task, Receipt]]:
            done, fastest_s = 0, math.inf
            while done < len(tasks) and scheduler is None and workers is None:
                # The first specimen also loads the kernels, and so says little of the others.
                if done > 1 and fastest_s * (len(tasks) - done) > _WORTH_A_CLUSTER_S and threads.count() > 1:
                    break
                receipt = analyse(job, tasks[done])
                yield tasks[done], receipt
                done, fastest_s = done + 1, min(fastest_s, receipt.seconds)
            if rest := tasks[done:]:
                yield from dispatch.receipts(started(), job, rest, len(rest))

        def analysed(planner: Planner, missing: Mapping[str, tuple[Task, Row]]) -> None:
            check_writable(planner.folder / _MEASURED / "any")
            with (
                planner.job(device, planner.folder / _MEASURED, planner.steps.UNUSED_IN_TRAINING) as job,
                closing(receipts(job, [task for task, _ in missing.values()])) as finishing,
            ):
                for task, receipt in progress.track(finishing, "Measuring specimens", len(missing)):
                    if receipt.error:
                        raise Error(f"{missing[task.file][1].name}: {receipt.error}")

        def measure(rows: Sequence[Row], model: Model | None, options: Mapping[str, Any]) -> Iterator[Result]:
            planner = Planner(pipeline, model, options, Path(folder))
            found = [(row, *_find(planner, row)) for row in rows]
            if missing := {task.file: (task, row) for row, task, ready in found if not ready}:
                analysed(planner, missing)
            for row, task, ready in progress.track(found, "Reading results"):
                try:
                    result = _read(planner, ready or task.file)
                except Error:  # it is damaged, which shows only now that all of it is read
                    analysed(planner, {task.file: (task, row)})
                    result = _read(planner, task.file)
                yield result

        yield measure


def _find(planner: Planner, row: Row) -> tuple[Task, str | None]:
    """The row's task, and its file if that is ready: an earlier training's, or else a batch's."""
    with naming(row):
        of_batch = planner.task(row)
    own = of_batch._replace(file=f"{_MEASURED}/{of_batch.fingerprint}.h5")
    if (planner.folder / own.file).is_file():
        return own, own.file
    with suppress(Error), hdf5.opened(planner.folder / of_batch.file) as file:
        if hdf5.read_metadata(file)["provenance"].get("fingerprint") == own.fingerprint:
            return own, of_batch.file
    return own, None


def _read(planner: Planner, file: str) -> Result:
    result = load(planner.folder / file, without=[f"arrays/{name}" for name in planner.steps.UNUSED_IN_TRAINING])
    assert isinstance(result, Result)
    return result
