"""Outputs appear whole or not at all, and never overwrite unasked."""

import os
import platform
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count
from pathlib import Path

import psutil
import xxhash

from gpupath.errors import Error
from gpupath.io.files import PathLike

_HOST = xxhash.xxh32_hexdigest(platform.node().encode())
_DRAFT = re.compile(r"\.(?:(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-)?[0-9a-f]{12}\.partial")
_ABANDONED_S = 7 * 24 * 3600
"""Another machine's draft that has not changed for this long has no writer."""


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
    draft = new_draft(path.parent)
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


def new_draft(folder: Path) -> Path:
    """An unused, hidden name in `folder`. It names this process, so that a later one can clear up after a kill."""
    _clear_abandoned(folder.absolute())
    return folder / f".{_HOST}-{os.getpid()}-{secrets.token_hex(6)}.partial"


@lru_cache(256)
def _clear_abandoned(folder: Path) -> None:
    """Once a folder, since a batch writes thousands of files into one."""
    for draft in folder.glob(".*.partial"):
        with suppress(OSError):  # it is another user's, or has just gone
            if (name := _DRAFT.fullmatch(draft.name)) and (
                not psutil.pid_exists(int(name["process"]))
                if name["host"] == _HOST
                else time.time() - draft.stat().st_mtime > _ABANDONED_S
            ):
                (shutil.rmtree if draft.is_dir() else os.unlink)(draft)
