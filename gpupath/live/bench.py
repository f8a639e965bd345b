"""A rig's instruments, working together through a plan's steps."""

import itertools
import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpupath.errors import Error, suggestion
from gpupath.io.store.recording import Header, Standard
from gpupath.live import interrupts
from gpupath.live.drivers.simulated import SimulatedRig
from gpupath.live.drivers.visa import SIMULATED, Visa
from gpupath.live.instrument import ANY_CONTROL, Description, Instrument, InstrumentError
from gpupath.live.rig import Setup
from gpupath.live.source import Frames
from gpupath.pipeline.acquisition import SPECIMEN, Course, Requirement, Shot, Step

Operator = Callable[[str], object]
"""Shows an instruction, and returns when it has been carried out."""

_OF_EVERY_SCAN = ("number", "target")
"""Controls that an instrument may take, such as a holder that brings specimens and standards."""


class Unreachable(InstrumentError):
    """Some instruments could not be opened. All that could be tried were."""

    def __init__(self, identities: dict[str, str], faults: dict[str, str]) -> None:
        super().__init__(" ".join(faults.values()))
        self.identities, self.faults = identities, faults


class Bench:
    def __init__(self, setup: Setup, path: Path, operator: Operator | None) -> None:
        self.faults: dict[str, str] = {}
        """What went wrong with each instrument that has not been recovered since."""
        self.lit = False
        """Whether the light may be on."""
        self.target: str | None = None
        """What frames are being taken of: the specimen, or a standard."""
        self._descriptions = setup.instruments
        self._operator = operator
        self._instruments: dict[str, Instrument] = {}
        self._standards: dict[str, Standard] = {}
        self._number = 0
        self._at_standard = False
        self._detector = _detector(setup.instruments, path)
        self.simulated = SimulatedRig(lambda number: setup.scene(number, self.header.shape[1:]), setup.behaviour)
        with ExitStack() as opened:
            opened.callback(self.simulated.close)
            self._open(self._detector, path.parent, opened)
            if not self.faults:  # a scan that must not be done is refused before the others are sent anything
                header = self._prepare(setup, path)
            for name in self._descriptions:
                if name != self._detector:
                    self._open(name, path.parent, opened)
            identities = {name: instrument.identity for name, instrument in self._instruments.items()}
            if self.faults:
                raise Unreachable(identities, self.faults)
            self.close = opened.pop_all().close
        simulated = any(SIMULATED in identity.lower() for identity in identities.values())
        self.header = replace(header, instruments=identities, simulated=simulated)

    def begin(self, number: int) -> Header:
        self._recover(number)
        for name, requirement in self.requirements.items():
            if self.age_s(name) >= requirement.valid_s:
                self._measure(name, requirement)
        if self._at_standard:
            self._ask("Go back to the specimen.")
            self._at_standard = False
        self._begun = replace(self.header, standards=dict(self._standards), started=time.time())
        return self._begun

    def frames(self, next_buffer: Callable[[], np.ndarray]) -> Frames:
        course = self._checked(self.plan.course(self._begun), len(self._steps))
        return self._run(SPECIMEN, course, next_buffer)

    def calibrate(self, number: int) -> None:
        """Measure the standards that serve several specimens, however fresh they are."""
        self._recover(number)
        for name, requirement in self.requirements.items():
            if requirement.valid_s:
                self._measure(name, requirement)

    def preview(self, number: int, course: Course) -> None:
        """Take the frames of any course, each in new memory, for the course alone to see."""
        self._recover(number)
        shape, dtype = self.header.shape[1:], self.header.dtype
        for _ in self._run(SPECIMEN, self._checked(course, math.inf), lambda: np.empty(shape, dtype)):
            pass

    def place(self, index: int) -> Step:
        """Every control's value at one of the planned steps."""
        return {name: value for step in self._steps[: index + 1] for name, value in step.items()}

    def age_s(self, standard: str) -> float:
        """How long ago a standard was measured; infinite if it has not been."""
        return time.time() - self._standards[standard].started if standard in self._standards else math.inf

    def _open(self, name: str, folder: Path, opened: ExitStack) -> None:
        description = self._descriptions[name]
        if isinstance(description, Visa) and description.resource.lower() == SIMULATED:
            description = self.simulated.serve(name, description)
        try:
            self._instruments[name] = opened.enter_context(closing(description.open(name, folder)))
        except Error as error:
            self.faults[name] = str(error)

    def _prepare(self, setup: Setup, path: Path) -> Header:
        """Fit the plan to the detector, and check it."""
        detector = self._instruments[self._detector]
        shape, dtype = detector.frame
        self.plan = plan = setup.plan.for_detector(detector.wavelengths_nm, detector.ceiling)
        if not plan.suits(shape):
            raise Error(f"{path}: {plan.pipeline} needs {plan.frame_axes}-D frames, not {list(shape)}.")
        self._steps, self.requirements = plan.steps(shape), plan.standards()
        self._has_holder = any("target" in each.controls(_OF_EVERY_SCAN) for each in self._descriptions.values())
        readings, scan = self._check(path, plan.readings()), plan.model_dump(mode="json")
        return Header(plan.pipeline, scan, (len(self._steps), *shape), dtype.str, readings, {}, plan.files(path.parent))

    def _check(self, path: Path, needed: Collection[str]) -> tuple[str, ...]:
        """Refuse a scan that the instruments cannot or must not do, before anything moves. Gives the readings."""
        steps: list[Step] = [{"number": 1, "target": SPECIMEN}, *self._steps]
        for name, requirement in self.requirements.items():
            steps += [{"target": name}, *requirement.steps]
            if requirement.instruction and not (self._operator or self._has_holder):
                raise Error(
                    f"The standard {name!r} needs an operator, and this run has none. Run it in a terminal without "
                    "--count (in Python, give `operator`), or add an instrument that takes {target}."
                )
        wanted = _values_by_control(steps)
        self._takers = _check_controls(self._descriptions, wanted, self.plan.tags, path)
        readings = ("time_s", *(name for each in self._descriptions.values() for name in each.reading_names()))
        for name in (*needed, *readings):
            if readings.count(name) != 1:
                raise Error(f'{path}: exactly one instrument must have readings = {{ {name} = "QUERY?" }}.')
        numbers = [name for name, values in wanted.items() if not any(isinstance(value, str) for value in values)]
        self._noted = [name for name in numbers if name not in (*_OF_EVERY_SCAN, *readings)]
        return (*readings, *self._noted)

    def _checked(self, course: Course, most: float) -> Course:
        """The same steps, of which none that the instruments cannot or must not do gets through."""
        shot = None
        for taken in itertools.count():
            try:
                if (step := _next(course, shot)) is None:
                    return
                if taken == most:
                    raise Error(f"The scan wants more than the {taken} frames that it planned.")
                for control, value in step.items():
                    if control not in self._takers:
                        raise Error(f"The scan sets {control}, which is in none of its planned steps.")
                    for description in self._takers[control]:
                        description.check(control, value)
            except Error as error:
                raise InstrumentError(str(error)) from error
            shot = yield step

    def _ask(self, instruction: str) -> None:
        if self._operator:
            with interrupts.allowed():
                self._operator(instruction)

    def _recover(self, number: int) -> None:
        self._number = number
        for name in self._instruments:
            with interrupts.allowed():
                self._call(name, "recover")
            self.faults.pop(name, None)

    def _measure(self, name: str, requirement: Requirement) -> None:
        if requirement.instruction and not self._has_holder:
            self._at_standard = True
            self._ask(requirement.instruction)
        started = time.time()
        frames = np.empty((len(requirement.steps), *self.header.shape[1:]), self.header.dtype)
        rows = list(self._run(name, _fixed(requirement.steps), iter(frames).__next__))
        readings = {key: np.array([row[key] for row in rows]) for key in self.header.readings}
        self._standards[name] = Standard(frames, readings, started)

    def _run(self, target: str, course: Course, next_buffer: Callable[[], np.ndarray]) -> Frames:
        former: Step = {}
        start = shot = None
        try:
            self.target = target
            while (each := _next(course, shot)) is not None:
                step = {**former, "number": self._number, "target": target, **each}
                changed = {name for name, value in step.items() if former.get(name) != value}
                former, buffer = step, next_buffer()
                with interrupts.allowed():
                    self._call_all("start", step, changed)
                    self._call_all("wait")
                    if start is None:
                        start, self.lit = time.perf_counter(), True
                        self._call_all("light", True)
                    self._drop_stale(changed, buffer)
                    readings = {key: value for some in self._call_all("readings") for key, value in some.items()}
                    self._call(self._detector, "read_into", buffer)
                noted = {name: float(step.get(name, math.nan)) for name in self._noted}
                shot = Shot(buffer.view(), {"time_s": time.perf_counter() - start, **readings, **noted})
                shot.frame.flags.writeable = False
                yield shot.readings
        finally:
            self.target = None
            self._darken()

    def _drop_stale(self, changed: set[str], buffer: np.ndarray) -> None:
        detector = self._descriptions[self._detector]
        if changed and not {ANY_CONTROL, *changed}.isdisjoint(detector.stale_after):
            self._call(self._detector, "discard")
            for _ in range(detector.stale_frames):
                self._call(self._detector, "read_into", buffer)

    def _darken(self) -> None:
        failures = []
        for name in self._instruments:
            try:
                self._call(name, "light", False)
            except Error as error:
                failures.append(str(error))
        if failures:
            raise Error(f"THE LIGHT MAY STILL BE ON. {' '.join(failures)}")
        self.lit = False

    def _call(self, name: str, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self._instruments[name], method)(*arguments)
        except Error as error:
            self.faults[name] = str(error)
            raise

    def _call_all(self, method: str, *arguments: Any) -> list[Any]:
        return [self._call(name, method, *arguments) for name in self._instruments]


def _detector(descriptions: Mapping[str, Description], path: Path) -> str:
    names = [name for name, description in descriptions.items() if description.gives_frames()]
    if len(names) != 1:
        raise Error(f"{path}: exactly one instrument must give frames, and {' and '.join(names) or 'none'} would.")
    return names[0]


def _fixed(steps: list[Step]) -> Course:
    for step in steps:  # noqa: UP028 (a list cannot be sent anything)
        yield step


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
            for control in sorted({*controls, *stale_after} - {ANY_CONTROL, *wanted}):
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
