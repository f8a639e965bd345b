"""`session.csv`: a row for each specimen of a run. It is a manifest, which lacks only its labels."""

import csv
import io
import threading
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from gpupath.errors import Error
from gpupath.io.manifest import as_cell
from gpupath.io.store.atomic import whole
from gpupath.io.tables.delimited import inert, plain, read_table
from gpupath.live.outcome import Outcome
from gpupath.records import Verdict

NAME = "session.csv"
FAILED, STOPPED, UNFINISHED, MEASURED = "failed", "stopped", "unfinished", "measured"
"""The verdicts of a specimen that has an error, that the operator stopped, whose run has not got to it or was killed,
and that had no model."""

_OF_A_VERDICT = ("verdict", "probability", "reasons", "cautions")
_COLUMNS = ("path", "subject", "label", "site", "started", *_OF_A_VERDICT, "note", "name", "result")
"""None may have the name of a fact of acquisition, such as `time`, or the manifest would give that fact."""


class Log:
    """The file is replaced whole at each change, so a kill leaves it readable. Any thread may use this.

    What somebody else saves in it meanwhile, such as labels or further columns, is kept.
    """

    def __init__(self, folder: Path, facts: Mapping[str, Any]) -> None:
        self.path = folder / NAME
        self.changes = 0
        """Counts them, so that a reader can tell when to look again."""
        self._facts = {name: as_cell(value) for name, value in facts.items()}
        self._columns = [*_COLUMNS, *self._facts]
        self._rows: dict[str, dict[str, str]] = {}
        """By their path."""
        self._lines: dict[str, str] = {}
        self._unsaved: dict[str, dict[str, str] | None] = {}
        """The cells that are to change in each row, or None for one that is to go."""
        self._stamp: tuple[int, int] | None = None
        self._lock = threading.Lock()
        self._read()

    @property
    def rows(self) -> list[dict[str, str]]:
        """Oldest first. They are not to be changed."""
        return list(self._rows.values())

    def begin(self, outcome: Outcome, started: float) -> None:
        """Enter a specimen that has no verdict yet. If the file cannot be written, `conclude` will say so."""
        cells = dict.fromkeys((*_OF_A_VERDICT, "result"), "") | {
            "name": outcome.name,
            "subject": outcome.subject or "",
            "site": outcome.site or "",
            "started": datetime.fromtimestamp(started).astimezone().isoformat(timespec="seconds"),
            "verdict": UNFINISHED,
        }
        path = self._path_of(outcome)
        former = self._rows.get(path, cells)
        if any(plain(former[name]) != plain(cells[name]) for name in ("subject", "site")):
            cells |= {"label": "", "note": ""}  # a watched file now holds another specimen
        with suppress(Error):
            self._change(outcome, cells | self._facts | {"path": path})

    def conclude(self, outcome: Outcome) -> None:
        """Enter a specimen's verdict, or its failure."""
        failure = {"verdict": STOPPED if outcome.stopped else FAILED, "reasons": outcome.error}
        cells = _cells_of(outcome.result.verdict) if outcome.result else failure
        self._change(outcome, cells | {"result": outcome.saved.name if outcome.saved else ""})

    def annotate(self, outcome: Outcome, note: str) -> None:
        """Replace a specimen's note."""
        self._change(outcome, {"note": note})

    def drop(self, outcome: Outcome) -> None:
        """Take out a specimen that has no data."""
        with suppress(Error):
            self._change(outcome, None)

    def _path_of(self, outcome: Outcome) -> str:
        path = outcome.recording
        return "" if path is None else path.name if path.parent == self.path.parent else str(path)

    def _change(self, outcome: Outcome, cells: dict[str, Any] | None) -> None:
        key = self._path_of(outcome)
        with self._lock:
            if key not in self._rows and "path" not in (cells or ()):
                return
            self._unsaved[key] = cells and {**(self._unsaved.get(key) or {}), **cells}
            try:
                self._read()
            finally:
                self._apply()
            with whole(self.path, overwrite=True) as draft:
                text = "".join([_line(self._columns), *self._lines.values()])
                draft.write_text(text, "utf-8", errors="backslashreplace", newline="")
                stamp = _stamp_of(draft)
            self._stamp, self._unsaved = stamp, {}

    def _apply(self) -> None:
        for key, cells in self._unsaved.items():
            if cells is None:
                self._rows.pop(key, None)
                self._lines.pop(key, None)
            else:
                self._put(self._rows.get(key, {"path": key}) | cells)
        self.changes += 1

    def _put(self, row: dict[str, str]) -> None:
        self._rows[row["path"]] = row = dict.fromkeys(self._columns, "") | row
        self._lines[row["path"]] = _line([row[name] for name in self._columns])

    def _read(self) -> None:
        """Take up the file, if it is not as this run left it."""
        if (stamp := _stamp_of(self.path)) not in (None, self._stamp):
            table = read_table(self.path, ["path"])
            if "started" not in table and "time" not in self._facts:  # as gpupath 0.2 wrote it
                table = table.rename(columns={"time": "started"})
            self._columns = list(dict.fromkeys([*self._columns, *table.columns]))
            self._rows, self._lines, self._stamp = {}, {}, stamp
            for row in table.to_dict("records"):
                self._put(row)


def _cells_of(verdict: Verdict) -> dict[str, Any]:
    probability = "" if verdict.reasons or verdict.probability is None else f"{verdict.probability:.4f}"
    words = {"reasons": "; ".join(verdict.reasons), "cautions": "; ".join(verdict.cautions)}
    return {"verdict": verdict.label or MEASURED, "probability": probability, **words}


def _line(cells: list[str]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(map(inert, cells))
    return text.getvalue()


def _stamp_of(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        return (found := path.stat()).st_size, found.st_mtime_ns
    return None
