"""A folder that a vendor's program writes specimens into."""

import os
import re
import signal
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import psutil
from pydantic import Field, PositiveInt, field_validator

from gpupath.errors import Error
from gpupath.options import Options
from gpupath.pipeline.acquisition import beside

_POLL_S = 0.05
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", "~")
_NETWORKED = ("nfs", "cifs", "smb")
"""File systems that refuse a lease unless their server has granted one, whether or not anybody is writing."""
_FIELD = re.compile(r"(\{subject\}|\{site\}|\*)")


class Watching(Options):
    """The table `folder`."""

    path: str
    pattern: str = "*"
    """The names of the files or folders that are specimens, in any letter case."""
    settle_s: float = Field(2.0, gt=0, le=3600)
    """How long a specimen must have stayed the same."""
    files: PositiveInt | None = None
    """How many files a specimen has, if it is a folder."""
    existing: bool = True
    """Whether what is there at the start counts too."""
    names: str | None = None
    """Where a specimen's name has its subject and site, such as `{subject}_{site}_*.tif`."""

    @field_validator("names")
    @classmethod
    def _has_fields(cls, names: str) -> str:
        fields = [each for each in _FIELD.findall(names) if each != "*"]
        stray = {"{", "}"} & {*_FIELD.sub("", names)}
        if stray or not fields or len(set(fields)) < len(fields) or re.search(r"[}*]\{|\}\*", names):
            raise ValueError("It must have {subject}, {site} or both, each once and set off by a character such as _")
        return names

    def named_in(self, name: str) -> dict[str, str]:
        """The subject and the site in a name. Neither may hold a character that borders a field, so none is guessed."""
        parts = _FIELD.split(self.names or "")
        borders = "".join((parts[n - 1][-1:] + parts[n + 1][:1]) for n in range(1, len(parts), 2) if parts[n] != "*")
        field = f"[^{re.escape(''.join(each for each in borders if not each.isalnum()))}/]+"
        special = {"*": ".*", "{subject}": f"(?P<subject>{field})", "{site}": f"(?P<site>{field})"}
        pattern = "".join(special.get(part) or re.escape(part) for part in parts)
        longest, shortest = (re.fullmatch(each, name, re.I) for each in (pattern, pattern.replace(".*", ".*?")))
        return longest.groupdict() if longest and shortest and longest.groupdict() == shortest.groupdict() else {}


class Found(NamedTuple):
    """A specimen that is whole."""

    path: Path
    subject: str | None
    site: str | None


class _Sighting(NamedTuple):
    files: dict[Path, tuple[int, int]]
    """Each one's size and time of change."""
    since: float
    whose: tuple[str | None, str | None] | None
    """The subject and the site that were named when it first appeared."""
    taken: bool = False


class Folder:
    """It is polled, because a network share sends no events. A specimen that changes later is given again.

    `earlier` are the rows of the run that this one resumes. Their specimens keep their subjects, and only those that
    have no result are given again.
    """

    def __init__(self, watching: Watching, folder: Path, out: Path, earlier: Iterable[Mapping[str, str]]) -> None:
        self.path = beside(folder, watching.path).resolve()
        if not self.path.is_dir():
            raise Error(f"There is no folder {self.path} to watch.")
        self._out = out.resolve()
        if self._out == self.path:
            raise Error(f"{out} is the watched folder. Choose another for the results.")
        self._watching = watching
        self._seen: dict[Path, _Sighting] = {}
        self._networked = _file_system(self.path).startswith(_NETWORKED)
        self._whose: tuple[str | None, str | None] | None = None
        self._due = 0.0
        self._look()
        self._seen = {path: seen._replace(taken=not watching.existing) for path, seen in self._seen.items()}
        for row in earlier:
            if (seen := self._seen.get(path := Path(row["path"]))) and not _changed_since(seen, row["started"]):
                whose = row["subject"] or None, row["site"] or None
                self._seen[path] = seen._replace(whose=whose, taken=seen.taken or bool(row["result"]))

    def next(self, subject: str | None, site: str | None, wait: bool = True) -> Found | None:
        """The oldest specimen that is whole. What appears from now on is of this subject and site, unless named."""
        if self._whose not in (None, (subject, site)):
            self._look()  # what is there by now belongs to the former
        self._whose = subject, site
        while wait or time.monotonic() >= self._due:
            time.sleep(max(self._due - time.monotonic(), 0))
            start = time.monotonic()
            self._look()
            if ready := [path for path in self._seen if self._is_ready(path, start)]:
                path = min(ready, key=lambda each: (max(at for _, at in self._seen[each].files.values()), each))
                self._seen[path] = self._seen[path]._replace(taken=True)
                (subject, site), named = self._seen[path].whose or self._whose, self._watching.named_in(path.name)
                return Found(path, named.get("subject", subject), named.get("site", site))
            self._due = time.monotonic() + max(_POLL_S, 10 * (time.monotonic() - start))
        return None

    def _look(self) -> None:
        seen = {}
        for path in self.path.iterdir():
            if _counts(path) and fnmatch(path.name.lower(), self._watching.pattern.lower()) and path != self._out:
                try:
                    parts = filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]
                    files = {part: ((stat := part.stat()).st_size, stat.st_mtime_ns) for part in parts}
                except FileNotFoundError:  # renamed as we looked
                    continue
                former = self._seen.get(path)
                whose = former.whose if former and not former.taken else None
                if former and former.files == files:
                    seen[path] = former._replace(whose=whose or self._whose)
                else:
                    seen[path] = _Sighting(files, time.monotonic(), whose or self._whose)
        self._seen = seen

    def _is_ready(self, path: Path, now: float) -> bool:
        files, since, _, taken = self._seen[path]
        if taken or now - since < self._watching.settle_s:
            return False
        sizes = [size for part, (size, _) in files.items() if _counts(part)]
        if not (sizes and all(sizes)) or any(part.name.lower().endswith(_UNFINISHED) for part in files):
            return False
        if path.is_dir() and self._watching.files is None:
            raise Error(
                f"{path} is a folder. Say under [folder] how many `files` make a specimen, or give a `pattern`."
            )
        if path.is_dir() and len(sizes) < (self._watching.files or 1):
            return False
        if self._networked:
            return all(_on_the_server(part) == stamp for part, stamp in files.items())
        return not any(map(_being_written, files))


def _changed_since(seen: _Sighting, started: str) -> bool:
    with suppress(ValueError):  # a spreadsheet may have rewritten the time
        end_of_second = datetime.fromisoformat(started).timestamp() + 1
        return any(at_ns / 1e9 > end_of_second for _, at_ns in seen.files.values())
    return False


def _file_system(folder: Path) -> str:
    mounts = [each for each in psutil.disk_partitions(all=True) if folder.is_relative_to(each.mountpoint)]
    return max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype if mounts else ""


def _on_the_server(path: Path) -> tuple[int, int] | None:
    """A file's size and time of change. A client keeps old ones for up to a minute, unless the file is opened."""
    try:
        with path.open("rb") as file:
            return (stat := os.fstat(file.fileno())).st_size, stat.st_mtime_ns
    except OSError:  # its writer has locked it, or renamed it
        return None


def _counts(path: Path) -> bool:
    name = path.name.lower()
    return not (name.startswith((".", "~$")) or name.endswith(_UNFINISHED) or name in ("thumbs.db", "desktop.ini"))


def _being_written(path: Path) -> bool:
    """Whether a program has the file open to write, as far as the system will say."""
    try:
        if sys.platform == "win32":
            path.rename(path)
        elif sys.platform == "linux":
            import fcntl

            with path.open("rb") as file:
                # A writer that came during the lease would send SIGIO, which kills. SIGURG is ignored.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError) or getattr(error, "winerror", None) == 32
    return False
