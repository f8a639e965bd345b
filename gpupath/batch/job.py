"""What is asked of a worker, what it answers, and the fingerprint that says whether it need be asked again."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

import gpupath
from gpupath import pipeline
from gpupath.errors import Error
from gpupath.io.manifest import Row
from gpupath.io.store.atomic import new_draft
from gpupath.options import split
from gpupath.pipeline import ModelLike, provenance
from gpupath.pipeline.analysis import open_model, settings_for
from gpupath.pipeline.rows import row_options
from gpupath.records import Model

RESULTS = "results"
"""The folder, inside a run's, that holds a result for each specimen."""

_KEPT = 256


class Job(NamedTuple):
    """What all the tasks of a run share. Workers find the model, as they do the specimens, on the disk."""

    version: str
    pipeline: str
    device: str
    settings: dict[str, Any]
    folder: Path
    ticket: Path
    """A folder that exists only while the run is alive. A worker that cannot see it does nothing."""
    model: Path | None
    omitted: tuple[str, ...]
    """The arrays that are not saved."""


class Task(NamedTuple):
    """One specimen to analyse."""

    path: str
    facts: dict[str, Any]
    file: str
    """Where the result goes, inside the job's folder."""
    fingerprint: str


@dataclass(slots=True)
class Receipt:
    """The few values of a result that the table and the summary need, or else why there is no result."""

    error: str = ""
    suspect: bool = False
    """The worker died or memory ran out, which may have been the doing of another specimen."""
    label: str | None = None
    probability: float | None = None
    probabilities: dict[str, float] = field(default_factory=dict)
    reasons: str = ""
    objects: int | None = None
    checksum: str | None = None
    simulated: bool = False
    stamp: str = ""
    """Of the saved file."""
    hardware: str = ""
    seconds: float = 0.0
    sketch: list[float] | None = None
    features: dict[str, float] = field(default_factory=dict)
    thumbnail: str = ""
    """A small JPEG, in base 64."""
    cautions: str = ""


class RealPaths:
    """`os.path.realpath` for the many files of one run, which looks at each folder once and not for each file in it."""

    def __init__(self) -> None:
        self._of_folder = lru_cache(_KEPT)(os.path.realpath)

    def of(self, path: Path) -> str:
        folder, name = os.path.split(path)
        if name in ("", ".", "..") or os.path.islink(path):  # noqa: PTH114 (it takes any name without an error)
            return os.path.realpath(path)
        return os.path.join(self._of_folder(folder), name)  # noqa: PTH118


class Planner:
    """A pipeline, a model and options, checked once, from which each row gets its task."""

    def __init__(self, name: str, model: ModelLike | None, options: Mapping[str, Any], folder: Path) -> None:
        self.steps = pipeline.get(name)
        self.folder = folder.resolve()
        self.model: Model | None = None if model is None else open_model(model, name)
        settings, self._facts = split(options, self.steps.Settings, self.steps.PerSpecimen)
        self.settings = settings_for(self.steps.Settings, settings, self.model).model_dump(mode="json")
        self.steps.PerSpecimen.parse(self._facts)
        trained = self.model and (self.model.identity, self.model.simulated)
        self._common = _digest(gpupath.__version__, provenance.code_checksum(name), name, trained, self.settings)
        self._parsed, self._real_paths = lru_cache(_KEPT)(self._parse), RealPaths()

    def _parse(self, cells: tuple[tuple[str, str], ...]) -> tuple[dict[str, Any], list[Path]]:
        """The facts of a row with these cells of its own, and the files that they name. Most rows have the same."""
        given = self.steps.PerSpecimen.parse(self._facts | dict(cells))
        paths = {name: os.path.realpath(value) for name, value in given if isinstance(value, Path)}
        return given.model_dump(mode="json", exclude_unset=True) | paths, list(map(Path, paths.values()))

    def task(self, row: Row) -> Task:
        """Raises `gpupath.Error` if the row's cells are wrong, or a file of it is missing."""
        facts, named = self._parsed(tuple(row_options(self.steps.NAME, row, {}).items()))
        path = self._real_paths.of(row.path)
        try:
            others = [] if row.path.is_dir() else self.steps.companions(row.path)
            inputs = [row.path, *named, *others]
            stamps = [(file.name, stamp(file)) for each in inputs for file in files_of(each, self.folder)]
        except FileNotFoundError as error:
            raise Error(f"There is no file {error.filename}.") from error
        except (OSError, ValueError) as error:
            raise Error(f"{row.path} cannot be read: {getattr(error, 'strerror', error)}.") from error
        stem = re.sub(r"[^\w.-]+", "_", row.path.name.rsplit(".", 1)[0].removesuffix(".ome")).strip(".")[:50]
        place = _digest(path, {name: value for name, value in facts.items() if name in row.columns})[:12]
        return Task(str(row.path), facts, f"{RESULTS}/{stem}-{place}.h5", _digest(self._common, path, facts, stamps))

    @contextmanager
    def job(self, device: str, scratch: Path, omitted: tuple[str, ...] = ()) -> Iterator[Job]:
        """The job, which workers take for as long as this block lasts."""
        ticket = new_draft(scratch.resolve())
        ticket.mkdir(parents=True)
        try:
            model = None if self.model is None else ticket / "model.h5"
            if self.model and model:
                self.model.save(model)
            yield Job(gpupath.__version__, self.steps.NAME, device, self.settings, self.folder, ticket, model, omitted)
        finally:
            shutil.rmtree(ticket, ignore_errors=True)


def stamp(file: Path) -> str:
    """A file's size and the time that it last changed."""
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def files_of(path: Path, skipped: Path) -> Iterator[Path]:
    """Every file of an input, in a fixed order: itself or, for a folder, those in it that are not hidden."""
    if not path.is_dir():
        yield path
    elif path.resolve() != skipped:
        for entry in sorted(path.iterdir()):
            loops = entry.is_symlink() and path.resolve().is_relative_to(os.path.realpath(entry))
            if not (entry.name.startswith(".") or loops) and entry.exists():
                yield from files_of(entry, skipped)


def _digest(*values: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(values, sort_keys=True).encode())
