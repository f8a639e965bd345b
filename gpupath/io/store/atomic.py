"""Outputs appear whole or not at all, and never overwrite unasked."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from gpupath.errors import Error
from gpupath.io.files import PathLike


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
