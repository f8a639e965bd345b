"""A run over an archive: list the specimens, analyse those that are not finished, and sum up."""

from __future__ import annotations

import os
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpupath import progress
from gpupath.batch import cluster, dispatch, gallery, ledger, sources, tables
from gpupath.batch.accuracy import Accuracy
from gpupath.batch.job import Planner
from gpupath.batch.stalls import TIME_LIMIT_S
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.store.atomic import check_writable, whole
from gpupath.io.store.sources import refuse_source
from gpupath.keywords import takes
from gpupath.pipeline import ModelLike
from gpupath.pipeline.rows import Grouping
from gpupath.pipeline.runs import BATCH_SOURCE, STATE
from gpupath.records import INDETERMINATE

if TYPE_CHECKING:
    from gpupath.report.batch import Summary

PAGE = "summary.html"

_LISTED = 200
"""Of each kind, the rows that a summary keeps. The CSV files have them all."""


@takes(grouping=Grouping)
def run(
    pipeline: str,
    source: sources.Source,
    out: PathLike,
    model: ModelLike | None = None,
    device: str = "auto",
    *,
    scheduler: cluster.Scheduler | None = None,
    workers: int | None = None,
    dashboard: int | None = None,
    compare: PathLike | None = None,
    time_limit_s: float = TIME_LIMIT_S,
    **options: Any,
) -> Summary:
    """Analyse every specimen that `out` has no current result for, and write results.csv and summary.html there.

    A specimen that fails does not raise: see `Summary.failed`.

    Args:
        pipeline: `volume`, `slide`, `spectra` or `pws`.
        source: a manifest, a folder, a pattern such as `data/**/*.tif`, or a list of paths.
        out: a new folder, or that of an earlier run.
        model: a model from `train`, or its path.
        device: `auto`, `cpu` or `cuda`, as each worker sees it.
        scheduler: an existing Dask cluster, as its address, its scheduler file or a `distributed.Client`.
        workers: how many to start on this machine. By default, one for each GPU or else for each core.
        dashboard: a port on 127.0.0.1 for Dask's dashboard.
        compare: an earlier run's folder, which may be `out`. The verdicts that differ go into changes.csv.
        time_limit_s: a specimen fails if its worker gives no answer for this long.
        options: those of the pipeline's `Settings` and `Facts`.
    """
    start, out, source = time.perf_counter(), Path(out), sources.locate(source)
    cluster.check(scheduler, workers, dashboard)
    if not time_limit_s > 0:
        raise Error(f"time_limit_s is {time_limit_s}: it must be more than 0.")
    grouping = Grouping.parse({name: options.pop(name, None) for name in Grouping.model_fields})
    planner = Planner(pipeline, model, options, out)
    rows = sources.rows_of(source, planner.steps, out, grouping)
    _check_folder(out, [source if isinstance(source, str | os.PathLike) and Path(source).is_file() else None])
    with ExitStack() as stack:
        earlier = None if compare is None else stack.enter_context(tables.earlier_run(Path(compare)))
        book = stack.enter_context(ledger.opened(out))
        book.enter(progress.track(rows, "Looking for finished results"), planner, grouping.row_subjects)
        with whole(out / BATCH_SOURCE, overwrite=True) as draft:
            draft.write_bytes(os.fsencode(Path(source if isinstance(source, str | os.PathLike) else "").absolute()))
        tasks, count = book.pending()
        if count and scheduler is None:
            cluster.start_fork_server(pipeline)
        # Here, so that workers never load the plotting library, and the driver does while it would wait for them.
        from gpupath.report.batch import Summary, write_summary

        named = os.fspath(source) if isinstance(source, str | os.PathLike) else f"{len(source):,} files"
        summary = Summary(pipeline, named, out, planner.model, planner.settings, compare)
        if count:
            with (
                cluster.started(pipeline, device, count, scheduler, workers, dashboard) as using,
                planner.job(device, out / STATE) as job,
                closing(dispatch.receipts(using, job, tasks, count, time_limit_s)) as receipts,
            ):
                began = time.perf_counter()
                for task, receipt in progress.track(receipts, "Analysing", count):
                    book.record(task, receipt)
                    if not receipt.error:
                        summary.hardware[receipt.hardware] += 1
                summary.working_s = time.perf_counter() - began
        _sum_up(summary, book, earlier)
        summary.seconds = time.perf_counter() - start
        write_summary(summary, out / PAGE, gallery.cards(book))
    return summary


def _check_folder(out: Path, sources: list[PathLike | None]) -> None:
    """A run replaces its own outputs, and nobody else's."""
    is_ours = (out / STATE).is_dir()
    for name in (tables.TABLE, tables.CHANGES, PAGE):
        if (out / name).exists() and not is_ours:
            raise Error(f"{out} holds a {name} that no batch wrote there. Choose another folder.")
        refuse_source(out / name, sources)
        check_writable(out / name, overwrite=True)


def _sum_up(summary: Summary, book: ledger.Ledger, earlier: tables.Earlier | None) -> None:
    """Write the tables and fill in `summary`, in one pass over the rows."""
    model, out = summary.model, summary.folder
    # A verdict's classes need not be the model's, which may be those of objects.
    classes = next(filter(None, (list(entry.receipt.probabilities) for entry in book.entries())), []) if model else []
    accuracy = Accuracy(model) if model and classes and set(classes) == set(model.classes) else None
    with ExitStack() as stack:
        add_row = stack.enter_context(tables.writing(out / tables.TABLE, tables.columns(classes, book.columns)))
        add_change = (
            stack.enter_context(tables.writing(out / tables.CHANGES, tables.Change._fields)) if earlier else None
        )
        for number, entry in enumerate(book.entries(), 1):
            receipt = entry.receipt
            add_row(tables.cells(entry, classes, book.columns, bool(model and model.simulated)))
            summary.simulated += receipt.simulated
            listed = partial(_list, summary, entry, number)
            if receipt.error:
                summary.failed += 1
                listed(summary.failures, (entry.name, receipt.error))
            else:
                summary.verdicts[tables.verdict_of(entry)] += 1
            if receipt.label == INDETERMINATE:
                listed(summary.rejections, (entry.name, receipt.reasons))
            if accuracy:
                accuracy.add(entry)
            if earlier and add_change and (change := earlier.compare(entry)):
                summary.transitions[change.before, change.after] += 1
                if change.before != change.after:
                    add_change(change)
                    listed(summary.changes, change._asdict())
    if not earlier:
        (out / tables.CHANGES).unlink(missing_ok=True)
    if accuracy:
        summary.validation, summary.left_out = accuracy.validation(), accuracy.left_out


def _list(summary: Summary, entry: ledger.Entry, number: int, listed: list[Any], item: Any) -> None:
    if len(listed) < _LISTED:
        listed.append(item)
        summary.places.setdefault(entry.name, (number, entry.subject))
