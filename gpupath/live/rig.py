"""The rig file: where specimens come from, and how they are acquired."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import Field

from gpupath.errors import Error, suggestion
from gpupath.io.files import PathLike
from gpupath.io.manifest import PATH_COLUMNS
from gpupath.io.store.recording import is_recording
from gpupath.io.toml import read_toml
from gpupath.live.drivers import driver
from gpupath.live.drivers.micromanager import MicroManager
from gpupath.live.drivers.ocean import Ocean
from gpupath.live.drivers.simulated import Behaviour
from gpupath.live.drivers.visa import Visa
from gpupath.live.folder import Watching
from gpupath.live.instrument import Description
from gpupath.live.replay import Replaying
from gpupath.options import Options, split
from gpupath.pipeline import Pipeline
from gpupath.pipeline.acquisition import Plan, Scene, beside

T = TypeVar("T", bound=Options)

_DRIVERS: dict[str, type[Description]] = {
    "visa": Visa,
    "micromanager": MicroManager,
    "ocean": driver.description_of(Ocean),
}
_SOURCES = {"instruments": ("scan", "simulation"), "folder": ("facts",), "replay": ()}
"""Each source's table, and the others that go with it."""


class _Tables(Options):
    instruments: dict[str, dict[str, Any]] | None = Field(None, min_length=1, max_length=32)
    scan: dict[str, Any] | None = None
    simulation: dict[str, Any] | None = None
    folder: dict[str, Any] | None = None
    facts: dict[str, Any] | None = None
    replay: dict[str, Any] | None = None
    buffers: int = Field(8, ge=2, le=1024)


@dataclass(frozen=True)
class Setup:
    """Instruments, and what they are to do."""

    plan: Plan
    instruments: dict[str, Description]
    scene: Callable[[int, tuple[int, ...]], Scene]
    """What simulated instruments see, from the specimen's number and the shape of a frame."""
    behaviour: Behaviour


@dataclass(frozen=True)
class Rig:
    """A rig file whose every key has been checked."""

    path: Path
    source: Setup | Watching | Replaying
    facts: dict[str, Any] = field(default_factory=dict)
    """How the files of a watched folder were acquired."""
    buffers: int = 8
    """The frames that the ring holds."""


def read_rig(path: PathLike, steps: Pipeline, inputs: Mapping[str, Any] | None = None) -> Rig:
    """Read a rig file for a pipeline, whose plan takes `inputs`. A recording stands for a rig that replays it."""
    rig = _read(Path(path).absolute(), steps, inputs or {})
    if inputs and not isinstance(rig.source, Setup):
        raise Error(f"{', '.join(inputs)} would steer instruments, and {path} has none. Leave it out.")
    return rig


def _read(path: Path, steps: Pipeline, inputs: Mapping[str, Any]) -> Rig:
    if is_recording(path):
        return Rig(path, Replaying(recordings=path.name))
    values = read_toml(path, verbatim=["channel"])
    with _within(path):
        tables = _parse(_Tables, values)
        given = tables.model_fields_set - {"buffers"}
        sources = sorted(given & _SOURCES.keys())
        if len(sources) != 1:
            raise Error("A rig has exactly one of the tables `instruments`, `folder` and `replay`.")
        for name in sorted(given - {sources[0], *_SOURCES[sources[0]]}):
            raise Error(f"The table `{name}` has no meaning beside `{sources[0]}`.")
    if tables.replay is not None:
        with _within(path, "replay"):
            return Rig(path, _parse(Replaying, tables.replay), buffers=tables.buffers)
    if tables.folder is not None:
        with _within(path, "folder"):
            watching = _parse(Watching, tables.folder)
        with _within(path, "facts"):
            return Rig(path, watching, _facts(steps.PerSpecimen, tables.facts or {}, path.parent))
    return Rig(path, _setup(path, tables, steps, inputs), buffers=tables.buffers)


def _setup(path: Path, tables: _Tables, steps: Pipeline, inputs: Mapping[str, Any]) -> Setup:
    with _within(path, "scan"):
        plan = _parse(steps.Plan, tables.scan or {})
    plan = plan.given(plan.Inputs.parse(inputs))
    instruments = {}
    for name, table in (tables.instruments or {}).items():
        with _within(path, f"instruments.{name}"):
            keys = dict(table)
            instruments[name] = _parse(_description(str(keys.pop("driver", "visa")).lower()), keys)
    with _within(path, "simulation"):
        behaviour, simulation = split(tables.simulation or {}, Behaviour, steps.Simulation)
        scene = partial(steps.scene, plan, _parse(steps.Simulation, simulation))
        return Setup(plan, instruments, scene, _parse(Behaviour, behaviour))


def _description(name: str) -> type[Description]:
    if name in _DRIVERS:
        return _DRIVERS[name]
    others = {each.lower(): each for each in driver.installed()}
    if name not in others:
        raise Error(f"There is no driver {name!r}. {suggestion(name, [*_DRIVERS, *others])}")
    return driver.load(others[name])


def _facts(kind: type[Options], table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    facts = {
        name: str(beside(folder, value)) if name in PATH_COLUMNS and isinstance(value, str) else value
        for name, value in table.items()
    }
    kind.parse(facts)
    return facts


def _parse(kind: type[T], table: Mapping[str, Any]) -> T:
    """`kind.parse`, which here also names the nearest right key inside a list of tables."""
    values = dict(table)
    for name, items in values.items():
        inner = get_args(kind.model_fields[name].annotation)[:1] if name in kind.model_fields else ()
        if isinstance(items, list) and inner and isinstance(inner[0], type) and issubclass(inner[0], Options):
            values[name] = [_parse(inner[0], item) if isinstance(item, dict) else item for item in items]
    return kind.parse(values)


@contextmanager
def _within(path: Path, table: str = "") -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Error(f"{path}{f', [{table}]' if table else ''}: {error}") from None
