"""Reading users' files: limits on their size, and errors that name them."""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NoReturn, TypeAlias

from gpupath.device import CPU
from gpupath.errors import Error
from gpupath.io import workbooks
from gpupath.io.formats import identify, refuse_other, refuse_unread

PathLike: TypeAlias = str | os.PathLike[str]


MAX_PARSED_BYTES = 2**30
"""Of a file that is parsed whole: a table, spectra, annotations or settings."""

_TEXT_PROBE = 256
_NOT_TEXT = re.compile(r"[\x01-\x08]|(?:[^\0]\0){3}")
"""What starts a binary file, or UTF-16. Zero bytes alone do not tell: AvaSoft pads its text headers with them."""

_PARSED_GROWTH = 16
"""Bytes of memory that a byte of such a file may come to."""
_WORKBOOK_GROWTH = 4
"""Likewise, for a byte of a workbook once it is unpacked."""

_RAW_BYTES = re.compile(r"""\bb(['"]).*?(?:(?<!\\)\1|$)|\S*(?:\\x[0-9a-f]{2}|[^ -~\w])\S*""")
"""What a library's message quotes from the file: a bytes literal, or a word that is not text."""
_UNSUPPORTED = re.compile(r"not (?:yet )?(?:supported|implemented)|unsupported (?:compress|codec)", re.IGNORECASE)


def read_bytes(path: PathLike) -> bytes:
    """The bytes of a file that is to be parsed whole."""
    with _reading(path):
        return Path(path).read_bytes()


def read_text(path: PathLike, errors: str = "strict", sheet: Callable[[str], bool] | None = None) -> str:
    """The text of a UTF-8 file, or a workbook's sheet as CSV. Any other format is an error that names it.

    `sheet` tells the text that is wanted from that of a workbook's other sheets. By default it has several columns.
    """
    with _reading(path):
        if workbooks.is_workbook(Path(path)):
            return _sheet(Path(path), sheet or (lambda text: bool(re.search(r"[^,\n],[^,\n].*\n.", text))))
        try:
            text = Path(path).read_text(encoding="utf-8-sig", errors=errors)
        except UnicodeDecodeError:
            _refuse_as_text(path)
        if _NOT_TEXT.search(text, 0, _TEXT_PROBE):
            _refuse_as_text(path)
        return text


def _sheet(path: Path, wanted: Callable[[str], bool]) -> str:
    found = _sheets(path, version_of(path))
    names = [name for name, text in found.items() if len(found) > 1 and wanted(text)]
    if len(names) > 1:
        raise Error(f"{path} has such a table on each of the sheets {', '.join(names)}. Hide or delete all but one.")
    return found[names[0]] if names else next(iter(found.values()), "")


@lru_cache(maxsize=1)
def _sheets(path: Path, _version: object) -> dict[str, str]:
    """Kept, as finding out what kind of table a workbook holds may take more than one look."""
    with parsing(path, "a workbook"):
        if (size := workbooks.unpacked_bytes(path)) > MAX_PARSED_BYTES:
            raise Error(
                f"{path} unpacks to {size:,} bytes or cells, and the limit is {MAX_PARSED_BYTES:,}. Delete the rows "
                "and columns beyond the table, or save it as CSV."
            )
        require_memory(_WORKBOOK_GROWTH * size, f"Reading {path}")
        return dict(workbooks.sheets(path))


def version_of(path: PathLike) -> tuple[int, ...]:
    """What changes whenever a file does, as the key to what was parsed from it."""
    with _reading(path):
        status = Path(path).stat()
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _refuse_as_text(path: PathLike) -> NoReturn:
    refuse_unread(path)
    if found := identify(path):
        raise Error(f"{path} is {found.name}, and a text file is needed here.")
    with Path(path).open("rb") as file:
        head = file.read(_TEXT_PROBE)
    advice = "Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')."
    if re.match(rb"\xff\xfe|\xfe\xff|(?:[^\0]\0){8}|(?:\0[^\0]){8}", head):
        raise Error(f"{path} is UTF-16 text, not UTF-8. {advice}")
    if b"\0" in head:
        raise Error(f"{path} is not text, nor in a binary format that gpupath knows. Export it as text (CSV).")
    raise Error(f"{path} is not UTF-8 text. {advice}")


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
    except (OSError, ValueError) as error:
        raise Error(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from error


def require_memory(needed_bytes: int, what: str) -> None:
    """Refuse what cannot fit in the host's memory. Asking takes longer than reading a small file, so those pass."""
    if needed_bytes > 2**24:
        CPU.require(needed_bytes, what)


@contextmanager
def parsing(path: PathLike, kind: str) -> Iterator[None]:
    """Put around a library that parses a user's file, which may raise anything. The error gives the true cause.

    That is another format, a part of this format that the library lacks, or else damage.
    """
    try:
        yield
    except Error:
        raise
    except (PermissionError, FileNotFoundError, IsADirectoryError) as error:
        raise Error(f"{error.filename or path} cannot be read: {error.strerror or error}.") from error
    except MemoryError as error:
        raise Error(f"There is not enough memory to read {path}.") from error
    except Exception as error:
        refuse_other(path, kind)
        cause = _RAW_BYTES.sub("...", " ".join(f"{type(error).__name__}: {error}"[:200].split())).rstrip(".: ")
        if isinstance(error, NotImplementedError | ImportError) or _UNSUPPORTED.search(cause):
            raise Error(
                f"{path} cannot be read as {kind}: it uses a part of its format that is not supported ({cause}). "
                "Export it again: an image as uncompressed OME-TIFF, a spectrum as text."
            ) from error
        doubt = "damaged or cut short" if identify(path) else "damaged, cut short or of another kind"
        raise Error(f"{path} cannot be read as {kind}: it is {doubt} ({cause}).") from error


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
