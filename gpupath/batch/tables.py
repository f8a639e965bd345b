"""results.csv, and how it differs from an earlier run's. Both are written a row at a time."""

import csv
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from gpupath.batch.ledger import Entry
from gpupath.errors import Error
from gpupath.io.files import read_text
from gpupath.io.store.atomic import whole
from gpupath.io.tables.delimited import inert, split_cells
from gpupath.pipeline.runs import BATCH_TABLE, RENAMED, is_probability

TABLE, CHANGES = BATCH_TABLE, "changes.csv"
FAILED, UNCLASSIFIED = "failed", "not classified"


class Change(NamedTuple):
    path: str
    before: str
    after: str
    probability_before: float | None
    probability_after: float | None
    expected: str | None
    why: str
    """The reasons of an indeterminate verdict, or the cause of a failure."""


def verdict_of(entry: Entry) -> str:
    return FAILED if entry.receipt.error else entry.receipt.label or UNCLASSIFIED


def columns(classes: Sequence[str], others: Iterable[str]) -> list[str]:
    """Those of results.csv, which ends with the `others` of the manifest."""
    more = ["result", "objects", "subject", "expected", "simulated_model", *(f"p_{name}" for name in classes)]
    own = ["path", "status", "label", "probability", "reasons", "error", *more, "cautions"]
    return [*own, *(RENAMED * (name in own or is_probability(name)) + name for name in others)]


def cells(entry: Entry, classes: Sequence[str], others: Iterable[str], simulated_model: bool) -> list[Any]:
    """A row of results.csv. It holds no times, so that the same work always gives the same table."""
    receipt = entry.receipt
    status, file = (FAILED, None) if receipt.error else ("ok", entry.file)
    more = [
        file,
        receipt.objects,
        entry.subject,
        entry.label,
        simulated_model,
        *map(receipt.probabilities.get, classes),
        receipt.cautions,
        *map(entry.cells.get, others),
    ]
    return [entry.name, status, receipt.label, receipt.probability, receipt.reasons, receipt.error, *more]


@contextmanager
def writing(path: Path, header: Sequence[str]) -> Iterator[Callable[[Sequence[Any]], None]]:
    """Give a function that adds a row to a CSV, which appears whole at the end. Text stays text."""
    with whole(path, overwrite=True) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        yield lambda row: writer.writerow(map(inert, row))


class Earlier:
    """The verdicts of an earlier run."""

    def __init__(self, database: sqlite3.Connection, table: Path) -> None:
        self._database = database
        wanted = ("path", "result", "status", "label", "probability")
        names, _, rows = split_cells(read_text(table), table, wanted)
        places = [names.index(name) for name in wanted]
        database.execute("CREATE TABLE earlier (path, result, verdict, probability)")
        for line, row in rows:
            path, result, status, label, probability = (row[place] for place in places)
            try:
                share = float(probability.replace(",", ".")) if probability else None
            except ValueError:
                raise Error(f"{table}, line {line}: probability is {probability!r}, which is not a number.") from None
            verdict = FAILED if status == FAILED else label or UNCLASSIFIED
            database.execute("INSERT INTO earlier VALUES (?, ?, ?, ?)", (path, result, verdict, share))
        database.executescript("CREATE INDEX by_path ON earlier (path); CREATE INDEX by_result ON earlier (result)")

    def compare(self, entry: Entry) -> Change | None:
        """Then and now, or None if that run did not have the specimen.

        A result's name stands for one file and its row's facts. Where the archive has moved or the row failed, the path
        in the source serves instead, if it belongs to one specimen.
        """
        for column, value in (("result", entry.file), ("path", entry.name)):
            query = f"SELECT DISTINCT verdict, probability FROM earlier WHERE {column} = ? LIMIT 2"
            if len(found := self._database.execute(query, (value,)).fetchall()) == 1:
                ((before, share),), now = found, entry.receipt
                why = now.error or now.reasons
                return Change(entry.name, before, verdict_of(entry), share, now.probability, entry.label, why)
        return None


@contextmanager
def earlier_run(folder: Path) -> Iterator[Earlier]:
    """Read the run in `folder` now, since it may be the one that is about to be replaced."""
    table = folder if folder.is_file() else folder / TABLE
    if not table.is_file():
        raise Error(f"{folder} holds no {TABLE} to compare with. Name the folder of an earlier run that finished.")
    with closing(sqlite3.connect("")) as database:  # a temporary file
        yield Earlier(database, table)
