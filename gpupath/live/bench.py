"""A rig's instruments, working together through a plan's steps."""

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
from gpupath.live.instrument import Description, Instrument
from gpupath.live.rig import Setup
from gpupath.live.source import Frames
from gpupath.pipeline.acquisition import SPECIMEN, Requirement, Step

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
        plan = setup.plan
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
        return replace(self.header, standards=dict(self._standards), started=time.time())

    def frames(self, next_buffer: Callable[[], np.ndarray]) -> Frames:
        return self._run(SPECIMEN, self._steps, next_buffer)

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
        _check_controls(self._descriptions, steps, path)
        readings = ("time_s", *(name for each in self._descriptions.values() for name in each.reading_names()))
        for name in (*needed, *readings):
            if readings.count(name) != 1:
                raise Error(f'{path}: exactly one instrument must have readings = {{ {name} = "QUERY?" }}.')
        return readings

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
        rows = list(self._run(name, requirement.steps, iter(frames).__next__))
        return Standard(frames, {key: np.array([row[key] for row in rows]) for key in self.header.readings}, started)

    def _run(self, target: str, steps: list[Step], next_buffer: Callable[[], np.ndarray]) -> Frames:
        detector, description = self._instruments[self._detector], self._descriptions[self._detector]
        former: Step = {}
        start = None
        try:
            for each in steps:
                step = {"number": self._number, "target": target, **each}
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
                yield {"time_s": time.perf_counter() - start, **readings}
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


def _check_controls(descriptions: Mapping[str, Description], steps: Iterable[Step], path: Path) -> None:
    wanted: dict[str, dict[float | str, None]] = {}
    for step in steps:
        for control, value in step.items():
            wanted.setdefault(control, {})[value] = None
    taken = set(_OF_EVERY_SCAN)
    for name, description in descriptions.items():
        controls = description.controls(wanted)
        taken |= controls
        stale_after = description.stale_after if "stale_after" in description.model_fields_set else ()
        try:
            for control in sorted({*controls, *stale_after} - wanted.keys()):
                raise Error(f"The scan has no control {control!r}. {suggestion(control, wanted)}")
            stated = {*description.limits, *description.values}
            for control in sorted(stated - description.controls(stated)):
                raise Error(f"It takes no control {control!r}. {suggestion(control, controls or wanted)}")
            for control in sorted(controls):
                for value in wanted[control]:
                    description.check(control, value)
        except Error as error:
            raise Error(f"{path}, [instruments.{name}]: {error}") from None
    for control in sorted(wanted.keys() - taken):
        raise Error(f'{path}: no instrument takes {control}. Give one a command such as set = "SET {{{control}}}".')
