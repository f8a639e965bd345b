"""Reading users' files: limits on their size, errors that name them, and the order of numbered ones."""

import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

from gpupath.device import CPU
from gpupath.errors import Error

PathLike: TypeAlias = str | os.PathLike[str]


MAX_PARSED_BYTES = 2**30
"""Of a file that is parsed whole: a table, spectra, annotations or settings."""

_PARSED_GROWTH = 16
"""Bytes of memory that a byte of such a file may come to."""


def read_bytes(path: PathLike) -> bytes:
    """The bytes of a file that is to be parsed whole."""
    with _reading(path):
        return Path(path).read_bytes()


def read_text(path: PathLike, errors: str = "strict") -> str:
    """The text of a UTF-8 file."""
    with _reading(path):
        return Path(path).read_text(encoding="utf-8-sig", errors=errors)


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise Error(f"{path} is not a file.")
        if status.st_size > MAX_PARSED_BYTES:
            raise Error(f"{path} has {status.st_size:,} bytes. The limit for such a file is {MAX_PARSED_BYTES:,}.")
        require_memory(_PARSED_GROWTH * status.st_size, f"Reading {path}")
        yield
    except UnicodeDecodeError as error:
        raise Error(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8').") from error
    except (OSError, ValueError) as error:
        raise Error(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from error


def require_memory(needed_bytes: int, what: str) -> None:
    """Refuse what cannot fit in the host's memory. Asking takes longer than reading a small file, so those pass."""
    if needed_bytes > 2**24:
        CPU.require(needed_bytes, what)


@contextmanager
def parsing(path: PathLike, kind: str) -> Iterator[None]:
    """Put around a library that parses a user's file: on a damaged one, it may raise anything."""
    try:
        yield
    except Error:
        raise
    except PermissionError as error:
        raise Error(f"{path} cannot be read: {error.strerror}.") from error
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"[:200].rstrip(".: ")
        raise Error(
            f"{path} cannot be read as {kind}: it is damaged, cut short or of another kind ({cause})."
        ) from error


def optional(module: str, package: str, path: PathLike) -> ModuleType:
    """Import the library of the extra `formats` that `path` needs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise Error(
            f"Reading {path} needs a library that is not installed. Run `pip install {package}`, or, for all "
            "formats, `pip install '.[formats]'` in gpupath's source folder."
        ) from error


def listing(folder: Path, endings: Collection[str]) -> list[Path]:
    """The files of a folder that have one of these endings and are not hidden. There must be some."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in endings and not file.name.startswith(".")]
    if not files:
        raise Error(f"{folder} holds no files that end in {', '.join(endings)}.")
    return sorted(files)


def _varying_numbers(files: list[Path]) -> list[str] | None:
    """For each file, the number in its name, if the names differ in one number and in nothing else."""
    parts = [re.split(r"(\d+(?:\.\d+)?)", file.stem.casefold()) for file in files]
    if len(set(map(len, parts))) > 1:
        return None
    varying = [(index, column) for index, column in enumerate(zip(*parts, strict=True)) if len(set(column)) > 1]
    return list(varying[0][1]) if len(varying) == 1 and varying[0][0] % 2 else None


def numbered(folder: Path, endings: Collection[str]) -> list[Path]:
    """The files of a folder in the order of the number in their names, which must rise by one with no gap."""
    files = listing(folder, endings)
    found = ["0"] if len(files) == 1 else _varying_numbers(files)
    if found is None:
        raise Error(
            f"The names in {folder} ({files[0].name} to {files[-1].name}) must differ in one number, that of the "
            "slice, and in nothing else. Keep each stack and channel in a folder of its own."
        )
    ordered = sorted(zip(map(float, found), files, strict=True))
    for (number, file), (following, next_file) in pairwise(ordered):
        if following != number + 1:
            raise Error(f"{folder} has no slice {number + 1:g}: {file.name} is followed by {next_file.name}.")
    return [file for _, file in ordered]
