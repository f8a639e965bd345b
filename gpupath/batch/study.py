"""Specimens for `train` and `evaluate`, measured once and kept."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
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
from gpupath.io.store.atomic import check_writable
from gpupath.pipeline import Measure, load
from gpupath.pipeline.rows import naming
from gpupath.records import Model, Result

_MEASURED = "measured"
"""Files here are named by fingerprint and never change, so any number of trainings may share the folder."""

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

        def measure(rows: Sequence[Row], model: Model | None, options: Mapping[str, Any]) -> Iterator[Result]:
            planner = Planner(pipeline, model, options, Path(folder))
            found = [_find(planner, row) for row in rows]
            missing = {task.file: (task, row) for row, (task, ready) in zip(rows, found, strict=True) if not ready}
            if missing:
                check_writable(planner.folder / _MEASURED / "any")
                with (
                    planner.job(device, planner.folder / _MEASURED, planner.steps.UNUSED_IN_TRAINING) as job,
                    closing(receipts(job, [task for task, _ in missing.values()])) as finishing,
                ):
                    for task, receipt in progress.track(finishing, "Measuring specimens", len(missing)):
                        if receipt.error:
                            raise Error(f"{missing[task.file][1].name}: {receipt.error}")
            for task, _ in progress.track(found, "Reading results"):
                result = load(planner.folder / task.file)
                assert isinstance(result, Result)
                yield result

        yield measure


def _find(planner: Planner, row: Row) -> tuple[Task, bool]:
    """The row's task, and whether its file is ready: an earlier training's, or else a batch's."""
    with naming(row):
        of_batch = planner.task(row)
    own = of_batch._replace(file=f"{_MEASURED}/{of_batch.fingerprint}.h5")
    ready = next(
        (task for task in (own, of_batch) if _fingerprint(planner.folder / task.file) == task.fingerprint), None
    )
    return ready or own, ready is not None


def _fingerprint(result: Path) -> str | None:
    try:
        return load(result).provenance.get("fingerprint")
    except Error:  # missing or damaged, so it is measured again
        return None
