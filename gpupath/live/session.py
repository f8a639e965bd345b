"""A live run: this thread acquires, a second records and uploads, and a third analyses and saves."""

import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from gpupath import pipeline as pipelines
from gpupath.device import CPU, choose
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.store.atomic import check_writable
from gpupath.io.store.recording import SUFFIX, Header, Recorder, Recording
from gpupath.live import interrupts
from gpupath.live.arrival import Arrival
from gpupath.live.bench import Bench, Operator
from gpupath.live.folder import Folder, Watching
from gpupath.live.instrument import InstrumentError, cause_of
from gpupath.live.interrupts import Stop, Stopped
from gpupath.live.log import Log
from gpupath.live.outcome import BY_STOP, Outcome, Status
from gpupath.live.replay import Replay, Replaying
from gpupath.live.rig import read_rig
from gpupath.live.ring import Ring
from gpupath.live.source import Source
from gpupath.options import split
from gpupath.pipeline import ModelLike
from gpupath.pipeline.acquisition import Course, Plan
from gpupath.pipeline.analysis import open_model, settings_for
from gpupath.records import Result

_HELD = 2
"""Specimens kept in memory: one being analysed and one arriving. Any more wait on the disk."""
_OUTPUT = re.compile(r".*-(\d+)\.(raw|result)\.h5")


class Session:
    """An open rig, with kernels compiled and the model tried. Use it in a `with` block.

    Args:
        pipeline: Such as `volume`.
        rig: A rig file, or a recording to replay.
        out: The folder for each specimen's recording and result, and for `session.csv`.
        model: Without one, specimens are measured and given no class.
        device: `auto`, `cpu` or `cuda`.
        resume: Lets the numbers go on from an earlier run in `out`.
        operator: Is given an instruction to present a standard, and returns when it has been carried out.
        on_outcome: Is called from the analysing thread the moment that a specimen has a verdict or has failed, and
            again if its result then cannot be saved.
        settings: The pipeline's `Settings`, and any inputs of its `Plan`.

    Example:
        >>> with live.Session("spectra", "rig.toml", "run", model="model.h5") as session:
        ...     print(session.acquire(subject="017", site="6 o'clock").result())
    """

    def __init__(
        self,
        pipeline: str,
        rig: PathLike,
        out: PathLike,
        model: ModelLike | None = None,
        device: str = "auto",
        *,
        resume: bool = False,
        operator: Operator | None = None,
        on_outcome: Callable[[Outcome], object] = lambda outcome: None,
        **settings: Any,
    ) -> None:
        self._steps = steps = pipelines.get(pipeline)
        self._settings, inputs = split(settings, steps.Settings, steps.Plan.Inputs)
        self.rig = read_rig(rig, steps, inputs)
        self.out = Path(out).absolute()
        self._number = _last_number(self.out, resume)
        self.log = Log(self.out, self.rig.facts)
        self.model = None if model is None else open_model(model, pipeline)
        settings_for(steps.Settings, self._settings, self.model)
        self.choice, self._device_name = choose(device), device
        self._on_outcome = on_outcome
        self._held = threading.Semaphore(_HELD)
        self._ring: Ring | None = None
        self._arriving: tuple[str, Arrival] | None = None
        self.newest = ""
        """The name of the specimen that was begun last."""
        self._latest: Recorder | None = None
        self._unanswered: dict[str, Callable[[], float]] = {}
        self._analyst = ThreadPoolExecutor(1, thread_name_prefix="gpupath analyst")
        with ExitStack() as opened:
            opened.callback(self._analyst.shutdown)
            opened.callback(self._close_ring)
            self.source = self._open(operator, opened)
            self._analyst.submit(self._rehearse).result()
            self._close = opened.pop_all().close

    def acquire(
        self, subject: str | None = None, site: str | None = None, *, stop: Stop | None = None, wait: bool = True
    ) -> Future[Outcome] | None:
        """Acquire and record one specimen, and give the future of its outcome; or None when a replay has ended.

        If an instrument fails, the outcome says so and the session can go on. A full disk, a link that stays dead,
        Ctrl-C and a `stop` that is pressed are raised, with the light off and the recording closed. Without `wait`, a
        watched folder that has no specimen ready gives None.
        """
        if isinstance(self.source, Folder):
            if (found := self.source.next(subject, site, wait)) is None:
                return None
            (path, subject, site), now = found, time.perf_counter()
            outcome = Outcome(self._name(subject, site, path.stem.removesuffix(".ome")), subject, site, path)
            self.log.begin(outcome, time.time())
            return self._submit(outcome, partial(self._analyze, path, **self.rig.facts), lambda: now)
        with interrupts.deferred(stop):
            try:
                header = self.source.begin(self._number + 1)
            except InstrumentError as error:
                failed = Outcome(self._name(subject, site), subject, site, error=str(error))
                return self._analyst.submit(self._announce, failed)
            if header is None:
                return None
            header = replace(header, subject=subject or header.subject, site=site or header.site)
            return self._record(self.source, header)

    def calibrate(self, stop: Stop | None = None) -> None:
        """Measure the standards now, which `acquire` otherwise does when they are due."""
        with interrupts.deferred(stop):
            self._bench().calibrate(self._number + 1)

    def preview(self, course: Course, stop: Stop | None = None) -> None:
        """Take the steps that `course` yields, with the light on, and send it each `Shot`. Nothing is recorded."""
        with interrupts.deferred(stop):
            self._bench().preview(self._number + 1, course)

    def wait(self) -> None:
        """Wait until every specimen so far has its outcome."""
        self._analyst.submit(lambda: None).result()

    @property
    def instruments(self) -> dict[str, str]:
        """What each open instrument calls itself."""
        return self.source.header.instruments if isinstance(self.source, Bench) else {}

    @property
    def watches(self) -> bool:
        """Whether `acquire` waits for another program to write a specimen."""
        return isinstance(self.source, Folder)

    @property
    def latest(self) -> Recording | None:
        """The frames so far of the specimen that is being recorded, or of the last. Safe to ask from any thread."""
        return self._latest.recording() if self._latest else None

    @property
    def status(self) -> Status:
        """Safe to ask from any thread."""
        name, arrival = self._arriving or ("", None)
        since = [at() for other, at in self._unanswered.copy().items() if other != name]
        behind = len(since), time.perf_counter() - min(since) if since else 0.0
        if arrival is None:
            return Status("", 0, 0, {}, *behind)
        return Status(name, arrival.arrived, arrival.header.shape[0], dict(arrival.flags), *behind)

    def close(self) -> None:
        """Let go of the instruments, and wait for the specimens that have no verdict yet. Ctrl-C leaves them out."""
        try:
            self._close()
        finally:
            self._analyst.shutdown(cancel_futures=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, operator: Operator | None, opened: ExitStack) -> Source | Folder:
        source, path = self.rig.source, self.rig.path
        if isinstance(source, Watching):
            return Folder(source, path.parent, self.out, self.log.rows)
        if isinstance(source, Replaying):
            return Replay(source, path.parent, self._steps.Plan)
        return opened.enter_context(closing(Bench(source, path, operator)))

    def _bench(self) -> Bench:
        if not isinstance(self.source, Bench):
            raise Error(f"{self.rig.path} has no instruments.")
        return self.source

    def _rehearse(self) -> None:
        self._steps.self_check(self.choice.device)  # some kernels run only on some specimens
        if isinstance(self.source, Folder):
            return
        header = self.source.header
        self._ring_for(header)
        try:
            result = self._analyze(self._steps.rehearsal(self._steps.Plan.parse(header.plan), header))
        except Error as error:
            raise type(error)(f"The specimens of {self.rig.path} could not be analysed. {error}") from error
        for reason in result.verdict.reasons if self.model else ():
            if reason.startswith("measured otherwise"):
                raise Error(f"The model would give no class to any specimen of {self.rig.path}. They are {reason}.")

    def _analyze(self, specimen: Any, **facts: Any) -> Result:
        return self._steps.analyze(specimen, self.model, self._device_name, **self._settings, **facts)

    def _name(self, subject: str | None, site: str | None, otherwise: str = "specimen") -> str:
        self._number += 1
        words = "-".join(filter(None, (subject, site))) or otherwise
        stem = re.sub(r"[^\w-]+", "_", words).strip("_-")[:50]
        self.newest = f"{stem or 'specimen'}-{self._number:04d}"
        return self.newest

    def _ring_for(self, header: Header) -> Ring:
        frame = header.shape[1:]
        if not self._ring or (self._ring.buffers.shape[1:], self._ring.buffers.dtype) != (frame, header.dtype):
            self._close_ring()
            self._ring = Ring(self.choice.device, self.rig.buffers, frame, header.dtype)
        return self._ring

    def _close_ring(self) -> None:
        if self._ring:
            self._ring.close()
            self._ring = None

    def _record(self, source: Source, header: Header) -> Future[Outcome]:
        plan, ring = self._steps.Plan.parse(header.plan), self._ring_for(header)
        name = self._name(header.subject, header.site)
        recorder = Recorder(self.out / f"{name}{SUFFIX}", header)
        device = self.choice.device if plan.on_device else CPU
        held = header.nbytes <= device.free_bytes() // 8 and self._held.acquire(blocking=False)
        arrival = Arrival(recorder, device if held else None, plan)
        self._arriving, self._latest = (name, arrival), recorder
        outcome = Outcome(name, header.subject, header.site, recorder.path)
        self.log.begin(outcome, header.started)
        future = self._submit(outcome, partial(self._follow, plan, arrival), lambda: arrival.last_frame_at)
        if held:
            future.add_done_callback(lambda _: self._held.release())
        reason = ""
        try:
            _stream(source, ring, arrival)
        except InstrumentError as error:
            reason = str(error)
        except BaseException as error:
            cut_short = BY_STOP if isinstance(error, Stopped) else "It was interrupted."
            reason = str(error) if isinstance(error, Exception) else cut_short
            raise
        finally:
            self._arriving = None
            try:
                arrival.end(reason)
            finally:
                recorder.close(reason)
                if not recorder.count:
                    self.log.drop(outcome)
        return future

    def _follow(self, plan: Plan, arrival: Arrival) -> Result:
        """Analyse a specimen as its frames arrive. If some never do, that is the error that counts."""
        try:
            return self._analyze(plan.specimen(arrival))
        finally:
            arrival.wait()

    def _submit(self, outcome: Outcome, analyze: Callable[[], Result], since: Callable[[], float]) -> Future[Outcome]:
        self._unanswered[outcome.name] = since
        return self._analyst.submit(self._conclude, outcome, analyze)

    def _conclude(self, outcome: Outcome, analyze: Callable[[], Result]) -> Outcome:
        try:
            result = analyze()
        except Exception as error:  # whatever is wrong with one analysis, the recording of the others goes on
            del self._unanswered[outcome.name]
            return self._logged(self._announce(replace(outcome, error=cause_of(error))))
        lag_s = time.perf_counter() - self._unanswered.pop(outcome.name)()
        result.provenance["live"] = {"subject": outcome.subject, "site": outcome.site, "lag_s": lag_s}
        outcome = replace(outcome, result=result, lag_s=lag_s)
        try:
            self._announce(outcome)
        finally:
            try:
                result.save(path := self.out / f"{outcome.name}.result.h5")
                outcome = replace(outcome, saved=path)
            except Error as error:
                outcome = self._announce(replace(outcome, error=str(error)))
        return self._logged(outcome)

    def _logged(self, outcome: Outcome) -> Outcome:
        try:
            self.log.conclude(outcome)
        except Error as error:
            return outcome if outcome.error else self._announce(replace(outcome, error=str(error)))
        return outcome

    def _announce(self, outcome: Outcome) -> Outcome:
        self._on_outcome(outcome)
        return outcome


def _stream(source: Source, ring: Ring, arrival: Arrival) -> None:
    try:
        with closing(source.frames(ring.take)) as frames:
            for index, readings in enumerate(frames):
                arrival.last_frame_at = time.perf_counter()
                ring.hand_over(partial(arrival.store, index, readings))
    finally:
        ring.drain()
    arrival.finish()


def _last_number(out: Path, resume: bool) -> int:
    check_writable(out / ".any")
    numbers = [int(match[1]) for path in out.glob("*.h5") if (match := _OUTPUT.fullmatch(path.name))]
    if numbers and not resume:
        raise Error(f"{out} holds an earlier run. Choose another folder, or add to it with --resume (resume=True).")
    return max(numbers, default=0)
