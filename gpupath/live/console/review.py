"""What follows a verdict: its words, the subject's running verdict, notes, vetoes and reports."""

import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from gpupath import views
from gpupath.errors import Error
from gpupath.io.tables.delimited import plain
from gpupath.live.instrument import cause_of
from gpupath.live.log import FAILED, MEASURED, STOPPED
from gpupath.live.outcome import Outcome
from gpupath.live.session import Session
from gpupath.pipeline import load
from gpupath.records import Result, Verdict
from gpupath.records.verdict import GUESSING, TOO_CLOSE

_MOST_ROWS = 100
"""The page's table has the latest. session.csv has all."""
_SHOWN = ("name", "subject", "site", "started", "verdict", "probability", "note", "result")
_OTHERWISE = "Measure again, here or at a site nearby."
_AFTER_A_FAULT = "Put right what is named here, and measure again."
_AFTER_A_STOP = "Press Start to measure again."
_LOW_PRIORITY = psutil.BELOW_NORMAL_PRIORITY_CLASS if sys.platform == "win32" else 5


class Review:
    """Its work is done in order on a thread of its own, so that neither the analysis nor the server waits for it."""

    def __init__(self, pipeline: str, session: Session) -> None:
        self.outcome: Outcome | None = None
        """The latest."""
        self.card: dict[str, Any] | None = None
        """The same in words."""
        self.gallery: dict[str, Any] | None = None
        self.trouble = ""
        """Why a note, a veto or a running verdict came to nothing."""
        self._session = session
        _, self.findings = views.find(pipeline)
        self._verdicts: dict[str, Verdict] = {}
        """By the specimen's name, for the current subject."""
        self._handed: dict[Path, tuple[Outcome, int]] = {}
        """By its file, each result that was handed on (without the result itself), and that file's time of change."""
        self._table: tuple[int, dict[str, Any]] = (-1, {})
        self._clerk = ThreadPoolExecutor(1, thread_name_prefix="gpupath review")

    def tell(self, outcome: Outcome) -> None:
        """A specimen has its verdict, or has failed."""
        self._submit(self._show, outcome)

    def expect(self, future: Future[Outcome]) -> None:
        """Once this result is saved, it is handed on, and may be vetoed."""
        future.add_done_callback(lambda done: None if done.cancelled() else self._submit(self._hand_on, done.result()))

    def annotate(self, name: str, note: str) -> None:
        for row in self._rows(name):
            outcome = Outcome(name, recording=self._session.out / row["path"])
            self._submit(self._session.log.annotate, outcome, note.strip())

    def veto(self, name: str, id: int, vetoed: bool) -> None:
        self._submit(self._veto, name, id, vetoed)

    def follow(self) -> None:
        """Take up the vetoes that napari has saved in any result of this run. Call it now and then."""
        for path in list(self._handed):
            self._submit(self._follow, path)

    def table(self) -> dict[str, Any]:
        """This run's specimens, the latest first."""
        log = self._session.log
        if self._table[0] != (changes := log.changes):
            rows = log.rows
            shown = [{name: row[name] for name in _SHOWN} for row in rows[: -_MOST_ROWS - 1 : -1]]
            self._table = changes, {"count": len(rows), "rows": shown}
        return self._table[1]

    def report(self, name: str) -> bytes:
        """A specimen's report, which is kept beside its result. Another process draws it, at a low priority."""
        results = [self._session.out / Path(row["result"]).name for row in self._rows(name) if row["result"]]
        if not results or not results[0].is_file():
            raise Error("This specimen has no result.")
        page = results[0].with_suffix(".html")
        if not page.exists() or page.stat().st_mtime_ns < results[0].stat().st_mtime_ns:
            command = [sys.executable, "-P", "-m", "gpupath", "report", str(results[0]), "--overwrite"]
            with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
                with suppress(psutil.Error):
                    process.nice(_LOW_PRIORITY)
                complaint = process.communicate()[1].decode(errors="replace").strip()
            if process.returncode:
                raise Error(" ".join(["The report could not be made.", *complaint.splitlines()[-1:]]))
        return page.read_bytes()

    def wait(self) -> None:
        """Wait until all that was asked so far is done."""
        self._clerk.submit(lambda: None).result()

    def close(self) -> None:
        self._clerk.shutdown()

    def _rows(self, name: str) -> list[dict[str, str]]:
        return [row for row in self._session.log.rows if row["name"] == name]

    def _submit(self, work: Callable[..., object], *arguments: Any) -> None:
        def attempt() -> None:
            try:
                work(*arguments)
            except Exception as error:  # the page is the only place to say so
                self.trouble = cause_of(error)

        self._clerk.submit(attempt)

    def _show(self, outcome: Outcome) -> None:
        if not self.outcome or outcome.name != self.outcome.name:
            self.gallery = None
        self.outcome, self.card = outcome, self._words(outcome)
        if running := self._running(outcome):
            self.card = self.card | {"running": running}

    def _words(self, outcome: Outcome) -> dict[str, Any]:
        card = {"name": outcome.name, "subject": outcome.subject, "site": outcome.site}
        if outcome.stopped:
            return card | {"kind": "stopped", "headline": STOPPED, "reasons": [(outcome.error, _AFTER_A_STOP)]}
        if outcome.result is None:
            return card | {"kind": "failed", "headline": FAILED, "reasons": [(outcome.error, _AFTER_A_FAULT)]}
        verdict, advice = outcome.result.verdict, self.findings.advice
        if any(why.startswith(GUESSING) for why in verdict.reasons):  # then no other site would be called either
            advice = {**advice, TOO_CLOSE: advice[GUESSING]}
        return card | {
            "kind": "withheld" if verdict.reasons else "class" if verdict.label else "measured",
            "headline": verdict.label or MEASURED,
            "reasons": [(why, next((advice[k] for k in advice if k in why), _OTHERWISE)) for why in verdict.reasons],
            "probabilities": [] if verdict.reasons else list(verdict.probabilities.items()),
            "cautions": [*verdict.cautions, *["the model was trained on simulated data"] * verdict.simulated_model],
            "trouble": outcome.error,
        }

    def _running(self, outcome: Outcome) -> dict[str, Any] | None:
        """The verdict from all of this subject's specimens so far, also those of the run that this one resumes."""
        model, subject = self._session.model, outcome.subject and plain(outcome.subject)
        if not (model and model.classes and subject and self.findings.of_subjects):
            return None
        verdicts = {}
        for row in self._session.log.rows:
            if row["result"] and row["name"] != outcome.name and plain(row["subject"]) == subject:
                verdicts[row["name"]] = self._verdicts.get(row["name"]) or self._load(row["result"]).verdict
        self._verdicts = verdicts | ({outcome.name: outcome.result.verdict} if outcome.result else {})
        if not self._verdicts:
            return None
        counts = Counter(each.label for each in self._verdicts.values())
        tally = ", ".join(f"{count} {label}" for label, count in counts.most_common())
        if model.subject_decision.mixed:
            return {"headline": tally, "detail": "This model calls sites, not subjects."}
        verdict = model.subject_verdict(self._verdicts.values())
        said = outcome.result.verdict.cautions if outcome.result else ()
        return {
            "headline": verdict.label,
            "detail": "; ".join(verdict.reasons) or f"probability {verdict.probability:.2f}",
            "tally": tally,
            "cautions": [each for each in verdict.cautions if each not in said],
        }

    def _load(self, file: str | Path) -> Result:
        if not isinstance(result := load(self._session.out / file), Result):
            raise Error(f"{file} is not a result.")
        return result

    def _hand_on(self, outcome: Outcome) -> None:
        if outcome.saved:
            findings = self.findings(outcome.result)
            said, choices = findings.hand_on(self._session.out / outcome.name), findings.choices()
            if said:
                self._handed[outcome.saved] = replace(outcome, result=None), outcome.saved.stat().st_mtime_ns
            if self.outcome and self.outcome.name == outcome.name:
                self.outcome = outcome
                self.gallery = {"name": outcome.name, "choices": choices, "said": said} if choices or said else None

    def _veto(self, name: str, id: int, vetoed: bool) -> None:
        outcome = self.outcome
        if not (outcome and outcome.name == name and outcome.saved):
            return
        findings = self.findings(self._load(outcome.saved))  # from the file, which napari may have changed
        if id in (choices := {each.id: each.vetoed for each in findings.choices()}):
            result = findings.with_vetoes([each for each, out in (choices | {id: vetoed}).items() if out])
            result.save(outcome.saved, overwrite=True)
            self._revise(replace(outcome, result=result))

    def _follow(self, path: Path) -> None:
        outcome, before = self._handed[path]
        if path.exists() and (now := path.stat().st_mtime_ns) != before:
            self._handed[path] = outcome, now  # a file that cannot be read is tried once
            self._revise(replace(outcome, result=self._load(path)))

    def _revise(self, outcome: Outcome) -> None:
        if self.outcome and self.outcome.name == outcome.name:
            self._show(outcome)
        self._hand_on(outcome)
        self._session.log.conclude(outcome)
