"""A folder that a vendor's program writes specimens into."""

import signal
import sys
import time
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from pydantic import Field, PositiveInt

from gpupath.errors import Error
from gpupath.options import Options
from gpupath.pipeline.acquisition import beside

_POLL_S = 0.05
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", "~")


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


class _Sighting(NamedTuple):
    files: dict[Path, tuple[int, int]]
    """Each one's size and time of change."""
    since: float
    taken: bool = False


class Folder:
    """It is polled, because a network share sends no events. A specimen that changes later is given again."""

    def __init__(self, watching: Watching, folder: Path, out: Path) -> None:
        self.path = beside(folder, watching.path).resolve()
        if not self.path.is_dir():
            raise Error(f"There is no folder {self.path} to watch.")
        self._out = out.resolve()
        if self._out == self.path:
            raise Error(f"{out} is the watched folder. Choose another for the results.")
        self._watching = watching
        self._seen: dict[Path, _Sighting] = {}
        self._look()
        self._seen = {path: seen._replace(taken=not watching.existing) for path, seen in self._seen.items()}

    def next(self) -> Path:
        """Wait for a specimen that is whole, and give the oldest."""
        while True:
            start = time.monotonic()
            self._look()
            if ready := [path for path in self._seen if self._is_ready(path, start)]:
                path = min(ready, key=lambda each: (max(at for _, at in self._seen[each].files.values()), each))
                self._seen[path] = self._seen[path]._replace(taken=True)
                return path
            time.sleep(max(_POLL_S, 10 * (time.monotonic() - start)))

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
                seen[path] = former if former and former.files == files else _Sighting(files, time.monotonic())
        self._seen = seen

    def _is_ready(self, path: Path, now: float) -> bool:
        files, since, taken = self._seen[path]
        if taken or now - since < self._watching.settle_s:
            return False
        sizes = [size for part, (size, _) in files.items() if _counts(part)]
        if not (sizes and all(sizes)) or any(part.name.lower().endswith(_UNFINISHED) for part in files):
            return False
        if path.is_dir() and self._watching.files is None:
            raise Error(
                f"{path} is a folder. Say under [folder] how many `files` make a specimen, or give a `pattern`."
            )
        return (path.is_file() or len(sizes) >= (self._watching.files or 1)) and not any(map(_being_written, files))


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
