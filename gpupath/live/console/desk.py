"""What the operator has asked for, and the doing of it. Pages ask from the server's thread; `run` acquires."""

import math
import threading
import time
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field, NonNegativeInt

from gpupath.errors import Error
from gpupath.live.bench import Bench
from gpupath.live.console.review import Review
from gpupath.live.interrupts import Stop, Stopped
from gpupath.live.session import Session
from gpupath.options import Options
from gpupath.pipeline.acquisition import SPECIMEN, Course, Shot, Step

PREVIEW_S = 60.0
"""The longest that a preview keeps the light on."""
SILENCE_S = 3.0
"""A page that has not been heard from for this long is gone."""
_PREVIEW_FRAME_S = 0.08
_POLL_S = 0.1


class Request(Options):
    """A page's message."""

    do: Literal[
        "name", "start", "confirm", "stop", "preview", "move", "leave", "standards", "end", "note", "veto", "restore"
    ]
    subject: str = Field("", max_length=200)
    site: str = Field("", max_length=200)
    specimen: str = ""
    text: str = Field("", max_length=2000)
    number: NonNegativeInt = 0
    """Of a prompt, of a preview's step, or of an object."""


@dataclass(eq=False)
class Visitor:
    """An open page."""

    heard: float = field(default_factory=time.monotonic)


@dataclass
class _Job:
    kind: Literal["specimen", "preview", "standards"]
    visitor: Visitor | None = None
    subject: str = ""
    site: str = ""
    after: str | None = None
    """For a specimen, the name of the one before it."""
    stop: Stop = field(default_factory=Stop)
    asked: float = field(default_factory=time.monotonic)


class Desk:
    def __init__(self, pipeline: str, session: Session, review: Review, subject: str, site: str) -> None:
        self.pipeline, self.session, self.review = pipeline, session, review
        self.bench = session.source if isinstance(session.source, Bench) else None
        self.shot: tuple[Shot, Step] | None = None
        """The preview's latest frame, while there is a preview."""
        self._subject, self._site = subject, site
        self._place = self.bench.header.shape[0] // 2 if self.bench else 0
        self._job: _Job | None = None
        self._next: _Job | None = None
        self._prompt: tuple[int, str] | None = None
        self._prompts = 0
        self._notice = ""
        self._ended = self._exhausted = self._paused = False
        self._changed = threading.Condition()

    def run(self, count: int | None) -> None:
        """The acquiring thread's loop."""
        left = math.inf if count is None else count
        while left and not self._ended and not (self._exhausted and count):
            with self._changed:
                if not self._next and count and not self._paused and not self.session.watches:
                    self._next = self._specimen()
                self._changed.wait_for(lambda: self._next or self._ended, _POLL_S)
                self._job, self._next = self._next, None
            try:
                left -= self._do(self._job)
            except Stopped:
                pass
            except Error as error:  # an operator may be able to free the disk or mend the link
                if count or self.session.watches:
                    raise
                self._notice = str(error)
            finally:
                self._job = self.shot = self._prompt = None

    def instruct(self, instruction: str) -> None:
        """Show a prompt, and wait until a page confirms that very one."""
        self._prompts += 1
        with self._changed:
            self._prompt = self._prompts, instruction
        while self._prompt:
            if self._job and self._job.stop.pressed:
                raise Stopped
            time.sleep(_POLL_S / 5)

    def obey(self, request: Request, visitor: Visitor) -> None:
        """Never waits. A request that makes no sense now, such as a second Start, does nothing."""
        with self._changed:
            match request.do:
                case "name" | "start":
                    self._subject, self._site = request.subject.strip(), request.site.strip()
                    if request.do == "start" and not (self.session.watches or self._exhausted):
                        self._ask(self._specimen())
                case "confirm" if self._prompt and self._prompt[0] == request.number:
                    self._prompt = None
                case "preview" | "standards" if self.bench:
                    self._ask(_Job(request.do, visitor))
                case "move" if self.bench:
                    self._place = min(request.number, self.bench.header.shape[0] - 1)
                case "leave" if self._job and (self._job.kind, self._job.visitor) == ("preview", visitor):
                    self._job.stop.press()
                case "stop":
                    self._next, self._paused = None, True
                    if self._job:
                        self._job.stop.press()
                case "end" if not self._is_busy():
                    self._next, self._ended = None, True
                    if self._job:
                        self._job.stop.press()
                case "note":
                    self.review.annotate(request.specimen, request.text)
                case "veto" | "restore":
                    self.review.veto(request.specimen, request.number, request.do == "veto")
            self._changed.notify_all()

    def guard(self) -> None:
        """End a preview whose page has gone or whose time is up. Call it often."""
        job, now = self._job, time.monotonic()
        if job and job.visitor and job.kind == "preview" and not job.stop.pressed:
            if now - job.asked > PREVIEW_S:
                self._notice = f"The preview ended after {PREVIEW_S:g} s, to spare the specimen."
                job.stop.press()
            elif now - job.visitor.heard > SILENCE_S:
                job.stop.press()

    def status(self) -> dict[str, Any]:
        """What changes from moment to moment."""
        job, status, bench = self._job or self._next, self.session.status, self.bench
        idle = "watching" if self.session.watches else "exhausted" if self._exhausted else "ready"
        target, card = bench.target if bench else None, self.review.card
        return {
            "phase": job.kind if job else idle,
            "standard": None if target == SPECIMEN else target,
            "superseded": bool(card and (card["name"] != self.session.newest or (job and job.after == card["name"]))),
            "prompt": self._prompt,
            "notice": self._notice or self.review.trouble,
            "subject": self._subject,
            "site": self._site,
            "lit": bool(bench and bench.lit),
            "place": self._place,
            "preview_left_s": math.ceil(job.asked + PREVIEW_S - time.monotonic()) if job and self.shot else None,
            **status._replace(lag_s=int(status.lag_s))._asdict(),
        }

    def rig(self) -> dict[str, Any]:
        """What changes seldom."""
        session, bench = self.session, self.bench
        faults = dict(bench.faults) if bench else {}
        header = getattr(session.source, "header", None)
        requirements = bench.requirements if bench else {}
        ages = {name: bench.age_s(name) for name in requirements if bench}
        left_s = [each.valid_s - ages[name] for name, each in requirements.items() if each.valid_s]
        return {
            "pipeline": self.pipeline,
            "device": session.choice.device.describe(),
            "simulated": bool(header and header.simulated),
            "classes": session.model.classes if session.model else None,
            "steps": bench.header.shape[0] if bench else 0,
            "instruments": [(name, text, faults.get(name)) for name, text in session.instruments.items()],
            "standards": [
                (name, *_age(ages[name], each.valid_s), each.instruction) for name, each in requirements.items()
            ],
            "next_standards": _validity(min(left_s)) if left_s else None,
        }

    def _specimen(self) -> _Job:
        return _Job("specimen", None, self._subject, self._site, self.session.newest)

    def _is_busy(self) -> bool:
        return any(job and job.kind != "preview" for job in (self._job, self._next))

    def _ask(self, job: _Job) -> None:
        if not self._is_busy():
            if self._job:  # a preview gives way
                self._job.stop.press()
            self._next, self._paused = job, self._paused and job.kind != "specimen"
            self._notice = self.review.trouble = ""

    def _do(self, job: _Job | None) -> bool:
        """Whether a specimen was taken."""
        if job is None:
            return self.session.watches and self._acquire(self._subject, self._site, None)
        if job.kind == "specimen":
            self._exhausted = not self._acquire(job.subject, job.site, job.stop)
            return not self._exhausted
        if job.kind == "standards":
            self.session.calibrate(job.stop)
        elif self.bench:
            self.session.preview(self._previewing(self.bench, job), job.stop)
        return False

    def _acquire(self, subject: str, site: str, stop: Stop | None) -> bool:
        if future := self.session.acquire(subject or None, site or None, stop=stop, wait=False):
            self.review.expect(future)
        return future is not None

    def _previewing(self, bench: Bench, job: _Job) -> Course:
        while not job.stop.pressed:
            due, step = time.monotonic() + _PREVIEW_FRAME_S, bench.place(self._place)
            self.shot = (yield step), step
            time.sleep(max(due - time.monotonic(), 0))
            self.guard()  # here too, so that the light does not depend on the server


def _age(age_s: float, valid_s: float) -> tuple[str, bool]:
    """A standard's age in words, and whether the next specimen will wait for it."""
    if not valid_s:
        return "taken with each specimen", False
    if math.isinf(age_s):
        return "not measured yet", True
    return f"{age_s // 60:.0f} min old" + ", expired" * (age_s >= valid_s), age_s >= valid_s


def _validity(left_s: float) -> tuple[str, bool]:
    """The same for all of the standards together, from the time until the first of them expires."""
    return (f"good for {math.ceil(left_s / 60)} min more", False) if left_s > 0 else ("due at the next Start", True)
