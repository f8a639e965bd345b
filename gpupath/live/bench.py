"""A rig's instruments, working together through a plan's steps."""

import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpupath.errors import Error, suggestion
from gpupath.io.store.recording import Header, Standard
from gpupath.live import interrupts
from gpupath.live.drivers.simulated import SimulatedRig
from gpupath.live.drivers.visa import SIMULATED, Visa
from gpupath.live.instrument import Description, Instrument, InstrumentError
from gpupath.live.rig import Setup
from gpupath.live.source import Frames
from gpupath.pipeline.acquisition import SPECIMEN, Course, Requirement, Shot, Step

Operator = Callable[[str], object]
"""Shows an instruction, and returns when it has been carried out."""

_OF_EVERY_SCAN = ("number", "target")
"""Controls that an instrument may take, such as a holder that brings specimens and standards."""


class Bench:
    def __init__(self, setup: Setup, path: Path, operator: Operator | None) -> None:
        self._descriptions = setup.instruments
        self._operator = operator
        self._instruments: dict[str, Instrument] = {}
        self._standards: dict[str, Standard] = {}
        self._number = 0
        self._at_standard = False
        self._plan = plan = setup.plan
        self._detector = _detector(setup.instruments, path)
        self.simulated = SimulatedRig(lambda number: setup.scene(number, shape), setup.behaviour)
        with ExitStack() as opened:
            opened.callback(self.simulated.close)
            self._open(self._detector, path.parent, opened)
            shape, dtype = self._instruments[self._detector].frame
            if not plan.suits(shape):
                raise Error(f"{path}: {plan.pipeline} needs {plan.frame_axes}-D frames, not {list(shape)}.")
            self._steps, self._requirements = plan.steps(shape), plan.standards()
            self._has_holder = any("target" in each.controls(()) for each in self._descriptions.values())
            readings = self._check(path, plan.readings())
            files = plan.files(path.parent)
            for name in self._descriptions:
                if name != self._detector:
                    self._open(name, path.parent, opened)
            self.close = opened.pop_all().close
        identities = {name: instrument.identity for name, instrument in self._instruments.items()}
        self.header = Header(
            plan.pipeline,
            plan.model_dump(mode="json"),
            (len(self._steps), *shape),
            dtype.str,
            readings,
            files=files,
            instruments=identities,
            simulated=any(SIMULATED in identity.lower() for identity in identities.values()),
        )

    def begin(self, number: int) -> Header:
        self._number = number
        with interrupts.allowed():
            for instrument in self._instruments.values():
                instrument.recover()
        for name, requirement in self._requirements.items():
            if name not in self._standards or time.time() - self._standards[name].started >= requirement.valid_s:
                self._standards[name] = self._measure(name, requirement)
        if self._at_standard:
            self._ask("Go back to the specimen.")
            self._at_standard = False
        self._begun = replace(self.header, standards=dict(self._standards), started=time.time())
        return self._begun

    def frames(self, next_buffer: Callable[[], np.ndarray]) -> Frames:
        return self._run(SPECIMEN, self._checked(self._plan.course(self._begun)), next_buffer)

    def _checked(self, course: Course) -> Course:
        """The same steps, of which none that the instruments cannot or must not do gets through."""
        shot = None
        for taken in range(len(self._steps) + 1):
            try:
                step = course.send(shot)  # type: ignore[arg-type]
                if taken == len(self._steps):
                    raise Error(f"The scan wants more than the {taken} frames that it planned.")
                for control, value in step.items():
                    if control not in self._takers:
                        raise Error(f"The scan sets {control}, which is in none of its planned steps.")
                    for description in self._takers[control]:
                        description.check(control, value)
            except StopIteration:
                return
            except Error as error:
                raise InstrumentError(str(error)) from error
            shot = yield step

    def _open(self, name: str, folder: Path, opened: ExitStack) -> None:
        description = self._descriptions[name]
        if isinstance(description, Visa) and description.resource.lower() == SIMULATED:
            description = self.simulated.serve(name, description)
        self._instruments[name] = opened.enter_context(closing(description.open(name, folder)))

    def _check(self, path: Path, needed: Collection[str]) -> tuple[str, ...]:
        """Refuse a scan that the instruments cannot or must not do, before anything moves. Gives the readings."""
        steps: list[Step] = [{"number": 1, "target": SPECIMEN}, *self._steps]
        for name, requirement in self._requirements.items():
            steps += [{"target": name}, *requirement.steps]
            if requirement.instruction and not (self._operator or self._has_holder):
                raise Error(
                    f"The standard {name!r} needs an operator, and this run has none. Run it in a terminal without "
                    "--count (in Python, give `operator`), or add an instrument that takes {target}."
                )
        wanted = _values_by_control(steps)
        self._takers = _check_controls(self._descriptions, wanted, self._plan.tags, path)
        readings = ("time_s", *(name for each in self._descriptions.values() for name in each.reading_names()))
        for name in (*needed, *readings):
            if readings.count(name) != 1:
                raise Error(f'{path}: exactly one instrument must have readings = {{ {name} = "QUERY?" }}.')
        numbers = [name for name, values in wanted.items() if not any(isinstance(value, str) for value in values)]
        self._noted = [name for name in numbers if name not in (*_OF_EVERY_SCAN, *readings)]
        return (*readings, *self._noted)

    def _ask(self, instruction: str) -> None:
        if self._operator:
            with interrupts.allowed():
                self._operator(instruction)

    def _measure(self, name: str, requirement: Requirement) -> Standard:
        if requirement.instruction and not self._has_holder:
            self._at_standard = True
            self._ask(requirement.instruction)
        started = time.time()
        frames = np.empty((len(requirement.steps), *self.header.shape[1:]), self.header.dtype)
        rows = list(self._run(name, (step for step in requirement.steps), iter(frames).__next__))
        return Standard(frames, {key: np.array([row[key] for row in rows]) for key in self.header.readings}, started)

    def _run(self, target: str, course: Course, next_buffer: Callable[[], np.ndarray]) -> Frames:
        detector, description = self._instruments[self._detector], self._descriptions[self._detector]
        former: Step = {}
        start = shot = None
        try:
            while (each := _next(course, shot)) is not None:
                step = {**former, "number": self._number, "target": target, **each}
                changed = {name for name, value in step.items() if former.get(name) != value}
                former, buffer = step, next_buffer()
                with interrupts.allowed():
                    self._move(step, changed)
                    if start is None:
                        start = time.perf_counter()
                        for instrument in self._instruments.values():
                            instrument.light(True)
                    for _ in range(description.stale_frames * bool(changed.intersection(description.stale_after))):
                        detector.read_into(buffer)
                    readings = {key: v for one in self._instruments.values() for key, v in one.readings().items()}
                    detector.read_into(buffer)
                noted = {name: float(step.get(name, math.nan)) for name in self._noted}
                shot = Shot(buffer.view(), {"time_s": time.perf_counter() - start, **readings, **noted})
                shot.frame.flags.writeable = False
                yield shot.readings
        finally:
            self._darken()

    def _move(self, step: Step, changed: Collection[str]) -> None:
        for instrument in self._instruments.values():
            instrument.start(step, changed)
        for instrument in self._instruments.values():
            instrument.wait()

    def _darken(self) -> None:
        failures = []
        for instrument in self._instruments.values():
            try:
                instrument.light(False)
            except Error as error:
                failures.append(str(error))
        if failures:
            raise Error(f"THE LIGHT MAY STILL BE ON. {' '.join(failures)}")


def _detector(descriptions: Mapping[str, Description], path: Path) -> str:
    names = [name for name, description in descriptions.items() if description.gives_frames()]
    if len(names) != 1:
        raise Error(f"{path}: exactly one instrument must give frames, and {' and '.join(names) or 'none'} would.")
    return names[0]


def _next(course: Course, shot: Shot | None) -> Step | None:
    try:
        return course.send(shot)  # type: ignore[arg-type]
    except StopIteration:
        return None


def _values_by_control(steps: Iterable[Step]) -> dict[str, dict[float | str, None]]:
    """The distinct values of each control, in order."""
    wanted: dict[str, dict[float | str, None]] = {}
    for step in steps:
        for control, value in step.items():
            wanted.setdefault(control, {})[value] = None
    return wanted


def _check_controls(
    descriptions: Mapping[str, Description],
    wanted: Mapping[str, Iterable[float | str]],
    tags: Collection[str],
    path: Path,
) -> dict[str, list[Description]]:
    """Refuse values that no instrument takes, or that one must not be sent. Gives those that take each control."""
    takers: dict[str, list[Description]] = {name: [] for name in (*_OF_EVERY_SCAN, *tags)}
    for name, description in descriptions.items():
        controls = description.controls(wanted)
        for control in controls:
            takers.setdefault(control, []).append(description)
        stale_after = description.stale_after if "stale_after" in description.model_fields_set else ()
        try:
            for control in sorted({*controls, *stale_after} - wanted.keys()):
                raise Error(f"The scan has no control {control!r}. {suggestion(control, wanted)}")
            stated = {*description.limits, *description.values}
            for control in sorted(stated - description.controls(stated)):
                if control in wanted:
                    raise Error(f'Nothing sends it {control}. Give it a command such as set = "SET {{{control}}}".')
                raise Error(f"It takes no control {control!r}. {suggestion(control, controls or wanted)}")
            for control in sorted(controls):
                for value in wanted[control]:
                    description.check(control, value)
        except Error as error:
            raise Error(f"{path}, [instruments.{name}]: {error}") from None
    for control in sorted(wanted.keys() - takers.keys()):
        raise Error(f'{path}: no instrument takes {control}. Give one a command such as set = "SET {{{control}}}".')
    return takers
