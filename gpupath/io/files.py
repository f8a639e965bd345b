"""Files on the disk. Outputs appear whole or not at all, and never overwrite unasked."""

import os
import re
import secrets
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import count, pairwise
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


def check_writable(path: PathLike, overwrite: bool = False) -> Path:
    """Refuse an output path now, before the work that would fill it."""
    path = Path(path)
    if path.is_dir():
        raise Error(f"{path} is a folder: name a file to write.")
    if path.exists() and not overwrite:
        raise Error(f"{path} exists already. Choose another name, or replace it with --overwrite (overwrite=True).")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise Error(f"{path} cannot be written: {folder} is not a folder that you may write to.")
    return path


def refuse_source(path: PathLike, *sources: PathLike | None) -> None:
    """Asking to overwrite never reaches a file that the output is made from."""
    if Path(path).exists() and any(each and Path(each).exists() and Path(each).samefile(path) for each in sources):
        raise Error(f"{path} is the input, and is never replaced. Choose another name for the output.")


def new_folder(path: PathLike) -> Path:
    """Make a folder for a set of outputs. One that already holds something is refused."""
    path = Path(path)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise Error(f"{path} exists and is not an empty folder. Choose another name.")
    check_writable(path / "any")
    path.mkdir(parents=True, exist_ok=True)
    return path


def numbered_names(path: Path) -> Iterator[Path]:
    """`a.h5`, `a-2.h5`, `a-3.h5` and so on."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in count(2))


def unused(path: Path) -> Path:
    """The first of `numbered_names` that nothing has yet."""
    return next(each for each in numbered_names(path) if not each.exists())


@contextmanager
def whole(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Yield a draft path to write, and move the draft to `path` once it is safely on the disk."""
    path = check_writable(path, overwrite)
    draft = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        check_writable(path, overwrite)
        draft.replace(path)
    except OSError as error:
        raise Error(f"{path} could not be written: {os.strerror(error.errno) if error.errno else error}.") from error
    finally:
        draft.unlink(missing_ok=True)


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
