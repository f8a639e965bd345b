"""No output replaces a file that it was made from, even when asked to overwrite."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.store import hdf5

_NEVER_READ_FROM_A_FOLDER = (".html", ".geojson")


def refuse_source(path: PathLike, sources: Iterable[PathLike | None]) -> None:
    """Refuse an output that is one of `sources`, or a file in one that is a folder.

    `sources` is only gone through if the output exists, so it may be a generator that takes time.
    """
    path = Path(path)
    if not path.is_file():
        return
    for source in (Path(each) for each in sources if each):
        with suppress(OSError):  # the source has gone
            if source.samefile(path):
                raise Error(f"{path} is the input, and is never replaced. Choose another name for the output.")
            if source.is_dir() and _lies_in(path, source) and not _is_an_output(path):
                raise Error(f"{path} is part of the input {source}, and is never replaced. Choose another name.")


def files_behind(paths: Iterable[PathLike | None], companions: Callable[[Path], list[Path]]) -> Iterator[Path]:
    """Each path with its pipeline's `companions`. A folder stands for all that is in it, unless they say which."""
    for path in (Path(each) for each in paths if each):
        others = []
        with suppress(Error, OSError):
            others = companions(path)
        yield from others if others and path.is_dir() else [path, *others]


def table_checksums(paths: Iterable[Path]) -> list[str]:
    """Of the CSV files among `paths`, as far as they can be read."""
    found = set()
    with suppress(Error, OSError):
        for path in dict.fromkeys(each for each in paths if each.suffix.lower() == ".csv" and each.is_file()):
            with path.open("rb") as file:
                found.add(hashlib.file_digest(file, "sha256").hexdigest()[:16])
    return sorted(found)


def _lies_in(path: Path, folder: Path) -> bool:
    """Also by a link, whichever way it points."""
    return any(each.exists() and each.samefile(path) for each in folder.rglob("*"))


def _is_an_output(path: Path) -> bool:
    with suppress(Error), hdf5.opened(path) as file:
        return hdf5.kind_of(file) in ("result", "model")
    return path.suffix.lower() in _NEVER_READ_FROM_A_FOLDER
