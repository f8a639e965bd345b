"""What a run's folder has finished, and the rows of the present run. It is SQLite, so that memory stays level."""

import json
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from gpupath.batch.job import RESULTS, Planner, Receipt, Task, stamp
from gpupath.errors import Error
from gpupath.io.manifest import Row
from gpupath.pipeline.rows import with_recorded_subject
from gpupath.pipeline.runs import STATE

# Exclusive locking lets the write-ahead log work on a network file system.
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS finished (file PRIMARY KEY, fingerprint, stamp, outcome);
CREATE TEMP TABLE listed (name, place, label, subject, file, error, cells);
CREATE TEMP TABLE pending (file PRIMARY KEY, task);
CREATE TEMP TABLE failed (file PRIMARY KEY, error);
"""


class Entry(NamedTuple):
    """A row of the source, and what became of it."""

    name: str
    place: str
    label: str | None
    subject: str | None
    file: str | None
    receipt: Receipt
    cells: dict[str, str]
    """The rest of its row."""


class Ledger:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.columns: dict[str, None] = {}
        """The names of the rows' other cells."""

    def enter(self, rows: Iterable[Row], planner: Planner, row_subjects: bool = False) -> None:
        """List the rows, and mark as pending those with no result of the same fingerprint."""
        execute = self._database.execute
        execute("BEGIN")
        for row in rows:
            file = error = None
            try:
                row = with_recorded_subject(row)
                task = planner.task(row)
            except Error as problem:
                error = _text(str(problem))
            else:
                file = task.file
                if not self._is_finished(task, planner.folder):
                    execute("INSERT OR IGNORE INTO pending VALUES (?, ?)", (file, json.dumps(task)))
            others = row.columns | ({"annotations": str(row.annotations)} if row.annotations else {})
            self.columns |= dict.fromkeys(others)
            name = _text(row.name)
            subject = row.subject or (name if row_subjects else None)
            cells = (name, _text(row.place), row.label, subject, file, error, json.dumps(others))
            execute("INSERT INTO listed VALUES (?, ?, ?, ?, ?, ?, ?)", cells)
        execute("COMMIT")

    def pending(self) -> tuple[Iterator[Task], int]:
        """The tasks to do, and how many they are."""
        (count,) = self._database.execute("SELECT count(*) FROM pending").fetchone()
        tasks = self._database.execute("SELECT task FROM pending ORDER BY rowid")
        return (Task(*json.loads(task)) for (task,) in tasks), count

    def record(self, task: Task, receipt: Receipt) -> None:
        """A result is remembered at once. A failure is not, so that the next run tries again."""
        if receipt.error:
            self._database.execute("INSERT INTO failed VALUES (?, ?)", (task.file, _text(receipt.error)))
        else:
            values = (task.file, task.fingerprint, receipt.stamp, json.dumps(astuple(receipt)))
            self._database.execute("INSERT OR REPLACE INTO finished VALUES (?, ?, ?, ?)", values)

    def entries(self, number: int | None = None) -> Iterator[Entry]:
        """Every row, in the order of the source; or that of one `number`, from 1."""
        query = f"""
            SELECT name, place, label, subject, file, coalesce(listed.error, failed.error), outcome, cells
            FROM listed LEFT JOIN failed USING (file) LEFT JOIN finished USING (file)
            {f"WHERE listed.rowid = {number:d}" if number else ""} ORDER BY listed.rowid
        """
        for name, place, label, subject, file, error, saved, cells in self._database.execute(query):
            receipt = Receipt(error) if error else Receipt(*json.loads(saved))
            yield Entry(name, place, label, subject, file, receipt, json.loads(cells))

    def _is_finished(self, task: Task, folder: Path) -> bool:
        """The result must also be the file that was recorded: not deleted, cut short, or replaced by a killed run."""
        query = "SELECT stamp FROM finished WHERE file = ? AND fingerprint = ?"
        found = self._database.execute(query, (task.file, task.fingerprint)).fetchone()
        try:
            return bool(found) and found[0] == stamp(folder / task.file)
        except OSError:
            return False


@contextmanager
def opened(folder: Path) -> Iterator[Ledger]:
    """Hold `folder` against other runs, and clear away what a killed one left. The system frees a dead run's lock."""
    state = folder / STATE
    state.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(state / "lock", blocking=False))
        except Timeout:
            raise Error(f"Another run is using {folder}. Wait for it to end, or choose another folder.") from None
        for ticket in state.glob(".*.partial"):
            shutil.rmtree(ticket, ignore_errors=True)
        for draft in (*folder.glob(".*.partial"), *(folder / RESULTS).glob(".*.partial")):
            draft.unlink(missing_ok=True)
        file = state / "ledger.sqlite"
        try:
            database = stack.enter_context(closing(sqlite3.connect(file, isolation_level=None)))
            database.executescript(_SCHEMA)
            yield Ledger(database)
        except sqlite3.OperationalError as error:
            raise Error(f"{file} could not be written: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise Error(f"{file} is damaged ({error}). Delete it, and every specimen is analysed again.") from error


def _text(text: str) -> str:
    """A file's name need not be valid Unicode."""
    return text.encode(errors="backslashreplace").decode()
