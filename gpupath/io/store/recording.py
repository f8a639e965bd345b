"""A recording: one specimen's raw frames, in an HDF5 file that can be read at every moment.

Appending through the HDF5 library is not safe against a kill. So the file is laid out whole before the first frame,
with contiguous datasets, and from then on only their bytes change: a frame, its readings, and last the count.
"""

import math
import mmap
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import xxhash

from gpupath.device import Array
from gpupath.errors import Error
from gpupath.io.files import PathLike, require_memory
from gpupath.io.store import hdf5
from gpupath.io.store.atomic import whole

SUFFIX = ".raw.h5"

_COUNT = np.dtype("<i8")
_READING = np.dtype("<f8")
_CHECKSUM = np.dtype("S32")
_REASON = np.dtype("S512")


class Standard(NamedTuple):
    """Frames of something other than the specimen, such as a blank."""

    frames: np.ndarray
    readings: dict[str, np.ndarray]
    started: float


@dataclass(frozen=True)
class Header:
    """All that is known before the first frame."""

    pipeline: str
    plan: dict[str, Any]
    """The rig's `scan` table."""
    shape: tuple[int, ...]
    """The most frames that it can hold, then the shape of one."""
    dtype: str
    readings: tuple[str, ...] = ("time_s",)
    """The numbers that come with each frame. `time_s` counts from the start of the specimen."""
    standards: dict[str, Standard] = field(default_factory=dict)
    files: dict[str, np.ndarray] = field(default_factory=dict)
    """The content of the files that the plan names, so that a recording needs no other file."""
    instruments: dict[str, str] = field(default_factory=dict)
    """What each instrument calls itself."""
    simulated: bool = False
    subject: str | None = None
    site: str | None = None
    started: float = 0.0
    """Seconds since 1970, UTC."""

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.shape[1:]) * np.dtype(self.dtype).itemsize

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.frame_bytes


@dataclass(eq=False)
class Recording:
    """A recording to read. Frames stay on the disk until they are asked for."""

    path: Path
    header: Header
    count: int
    """Frames recorded."""
    reason: str
    """Why it ended early, if the run lived to say so."""
    _frames_offset: int = field(repr=False)
    _readings: np.ndarray = field(repr=False)
    _checksum: str = field(repr=False)

    @property
    def complete(self) -> bool:
        """Whether it has every frame that its plan asked for, which may be fewer than it has room for."""
        return self.count == self.header.shape[0] or bool(self._checksum)

    @property
    def rejections(self) -> tuple[str, ...]:
        """Reasons to withhold a verdict."""
        return () if self.complete else (f"incomplete: {self.count} of {self.header.shape[0]} frames were recorded",)

    def frame(self, index: int) -> Array:
        if not 0 <= index < self.count:
            raise IndexError(f"{self.path} has no frame {index}")
        return self.read_into(np.empty(self.header.shape[1:], self.header.dtype), index)

    def frames(self) -> Array:
        """All recorded frames as one array. They are checked as by `verify`."""
        require_memory(self.count * self.header.frame_bytes, f"Reading {self.path}")
        frames = self.read_into(np.empty((self.count, *self.header.shape[1:]), self.header.dtype), 0)
        self._confirm(lambda: xxhash.xxh3_128_hexdigest(frames.data))
        return frames

    def readings(self) -> dict[str, np.ndarray]:
        """Each reading, a value a frame."""
        return dict(zip(self.header.readings, self._readings[: self.count].T, strict=True))

    def follow(self) -> Iterator[dict[str, float]]:
        """Each frame's readings in turn. Live, each comes as soon as its frame can be had."""
        for row in self._readings[: self.count].tolist():
            yield dict(zip(self.header.readings, row, strict=True))

    def checksum(self) -> str:
        """XXH3 of the frames' bytes. That of a complete recording was taken as they arrived."""
        return self._checksum if self.complete else self._checksum_on_disk()

    def verify(self) -> None:
        """Refuse a complete recording whose frames are not those that arrived."""
        self._confirm(self._checksum_on_disk)

    def _confirm(self, checksum: Callable[[], str]) -> None:
        if self.complete and checksum() != self._checksum:
            raise Error(f"{self.path} is damaged: its frames are no longer those that were recorded.")

    def _checksum_on_disk(self) -> str:
        digest = xxhash.xxh3_128()
        for index in range(self.count):
            digest.update(self.frame(index).data)
        return digest.hexdigest()

    def read_into(self, frames: np.ndarray, index: int) -> np.ndarray:
        """Fill a contiguous array with one frame or more, from this one on."""
        with self.path.open("rb") as file:
            file.seek(self._frames_offset + index * self.header.frame_bytes)
            if file.readinto(frames.reshape(-1).view(np.uint8).data) != frames.nbytes:
                raise Error(f"{self.path} has been cut short since it was opened.")
        return frames


class Recorder:
    """Writes one new recording. Its room on the disk is taken at once, so a full disk shows before any frame."""

    def __init__(self, path: PathLike, header: Header) -> None:
        self.path = Path(path)
        self.header = header
        self.count = 0
        self._readings = np.full((header.shape[0], len(header.readings)), np.nan, _READING)
        self._digest = xxhash.xxh3_128()
        self._checksum = ""
        self._offsets = _lay_out(self.path, header)
        self._file = self.path.open("r+b", buffering=0)

    def append(self, index: int, frame: np.ndarray, readings: Mapping[str, float]) -> None:
        """Record the next frame. Once this returns, the frame outlives the process."""
        header = self.header
        if index != self.count or self._checksum:
            raise Error(f"{self.path} holds {self.count} of {header.shape[0]} frames, and cannot take frame {index}.")
        if frame.shape != header.shape[1:] or frame.dtype != header.dtype:
            raise Error(f"{self.path} takes {header.dtype} {header.shape[1:]}, not {frame.dtype} {frame.shape}.")
        frame = np.ascontiguousarray(frame)
        self._readings[index] = [readings[name] for name in header.readings]
        self._write("frames", frame, index)
        self._write("readings", self._readings[index], index)
        self._digest.update(frame.data)
        if index + 1 == header.shape[0]:
            self._seal(index + 1)
        self._write("count", np.array(index + 1, _COUNT))
        self.count += 1

    def finish(self) -> None:
        """The plan wants no more frames: the recording is complete, and gives back the room that it did not use."""
        if self._checksum:
            return
        self._seal(self.count)
        self._write("ended_early", np.array(1, _COUNT))
        start, stop = (
            self._offsets["frames"] + n * self.header.frame_bytes for n in (self.count, self.header.shape[0])
        )
        start += -start % mmap.ALLOCATIONGRANULARITY
        size = (stop - start) // mmap.PAGESIZE * mmap.PAGESIZE
        if size > 0 and hasattr(mmap, "MADV_REMOVE"):  # punches a hole, on the file systems that can have one
            with suppress(OSError), mmap.mmap(self._file.fileno(), size, offset=start) as unused:
                unused.madvise(mmap.MADV_REMOVE)

    def readings_of(self, index: int) -> dict[str, float]:
        """The readings of one recorded frame."""
        return dict(zip(self.header.readings, self._readings[index].tolist(), strict=True))

    def recording(self) -> Recording:
        """The frames so far, without opening the file again."""
        offset = self._offsets["frames"]
        return Recording(self.path, self.header, self.count, "", offset, self._readings, self._checksum)

    def close(self, reason: str = "") -> None:
        """Put everything on the disk itself. `reason` says why frames are missing."""
        with self._file:
            if reason:
                self._write("reason", np.array(reason.encode(), _REASON))
            try:
                os.fsync(self._file.fileno())
            except OSError as error:
                raise self._unwritten(error) from error

    def _seal(self, count: int) -> None:
        self._write("checksum", np.array(self._digest.hexdigest(), _CHECKSUM))
        self._write("readings_checksum", np.array(xxhash.xxh3_128_hexdigest(self._readings[:count].data), _CHECKSUM))
        self._checksum = self._digest.hexdigest()

    def _write(self, dataset: str, values: np.ndarray, index: int = 0) -> None:
        data = values.reshape(-1).view(np.uint8)
        try:
            self._file.seek(self._offsets[dataset] + index * data.size)
            while data.size:
                data = data[self._file.write(data.data) :]
        except OSError as error:
            raise self._unwritten(error) from error

    def _unwritten(self, error: OSError) -> Error:
        return Error(f"{self.path} could not be written after {self.count} frames: {error.strerror}.")


def is_recording(path: PathLike) -> bool:
    """Whether `path` is named as a recording is."""
    return os.fspath(path).lower().endswith(SUFFIX)


def read_recording(path: PathLike) -> Recording:
    """Open a recording, complete or not."""
    with hdf5.opened(path) as file:
        hdf5.require_kind(file, "recording")
        try:
            return _recording(Path(path), file)
        except (TypeError, ValueError, AttributeError, IndexError) as error:
            raise Error(f"{path} is damaged: it does not hold a whole recording ({error}).") from error


def _recording(path: Path, file: h5py.File) -> Recording:
    tree, frames = hdf5.read_tree(file), file["frames"]
    ended_early = "ended_early" in file and bool(file["ended_early"][()])
    count = int(file["count"][()])  # these two first, as a run may be adding frames
    if frames.dtype.kind not in "uif" or frames.ndim < 2 or frames.id.get_offset() is None:
        raise ValueError("the frames are not one contiguous array of numbers")
    if not frames.dtype.isnative:
        raise ValueError("its frames have another machine's byte order")
    if not 0 <= count <= len(frames) or frames.nbytes > path.stat().st_size:
        raise ValueError(f"it counts {count} frames")
    tree["readings"] = tuple(tree["readings"])
    if file["readings"].shape != (len(frames), len(tree["readings"])) or "time_s" not in tree["readings"]:
        raise ValueError("the readings do not match the frames")
    tree["standards"] = {name: Standard(**parts) for name, parts in tree["standards"].items()}
    header = Header(shape=frames.shape, dtype=frames.dtype.str, **tree)
    reason, checksum = (file[name][()].decode(errors="replace") for name in ("reason", "checksum"))
    readings = file["readings"][:count]
    complete = ended_early or count == len(frames)
    sealed = complete and "readings_checksum" in file  # format 1 has none
    if sealed and file["readings_checksum"][()] != xxhash.xxh3_128_hexdigest(readings.data).encode():
        raise ValueError("its readings are no longer those that were recorded")
    return Recording(path, header, count, reason, frames.id.get_offset(), readings, checksum if complete else "")


def _lay_out(path: Path, header: Header) -> dict[str, int]:
    """Make the file with no frames in it, and give the position of each dataset that will change."""
    if path.exists():
        raise Error(f"{path} exists already, and a recording is never replaced. Choose another name.")
    tree = {name: value for name, value in vars(header).items() if name not in ("shape", "dtype")}
    tree["standards"] = {name: standard._asdict() for name, standard in header.standards.items()}
    with whole(path) as draft:
        if (free := shutil.disk_usage(draft.parent).free) < header.nbytes:
            raise Error(f"The disk is full: {path} needs {header.nbytes:,} bytes, and {free:,} are free.")
        with hdf5.created(draft) as file:
            hdf5.store_tree(file, "recording", tree)
            file["count"] = np.zeros((), _COUNT)
            file["ended_early"] = np.zeros((), _COUNT)
            file["checksum"] = np.zeros((), _CHECKSUM)
            file["readings_checksum"] = np.zeros((), _CHECKSUM)
            file["reason"] = np.zeros((), _REASON)
            file["readings"] = np.full((header.shape[0], len(header.readings)), np.nan, _READING)
            early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            file.create_dataset("frames", header.shape, header.dtype, dcpl=early, fill_time="never")
            names = ("count", "ended_early", "checksum", "readings_checksum", "reason", "readings", "frames")
            offsets = {name: file[name].id.get_offset() for name in names}
        if hasattr(os, "posix_fallocate"):
            with draft.open("r+b") as raw:
                os.posix_fallocate(raw.fileno(), offsets["frames"], header.nbytes)
    return offsets
