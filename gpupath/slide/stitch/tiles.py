"""Tiles, wherever they come from, and the cache that keeps a slide's memory bounded."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from gpupath import device
from gpupath.device import CPU, Array, Device
from gpupath.errors import Error
from gpupath.pipeline import provenance
from gpupath.slide.concurrency import lazy

_BAND_PX = 2048
"""The cache holds this many rows across the whole slide, and the tiles that they cut."""
_LEAST_BYTES = 2**27


class Images(Protocol):
    """A list of images, or anything that makes them on demand."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Array:
        """Grey or RGB, on either device. May block until the tile is there, and be called again, from any thread."""


@dataclass(frozen=True, eq=False)
class Tiles:
    """The tiles of one scan, all of one shape and type."""

    images: Images
    positions_um: np.ndarray
    """(n, 2): the stage's y and x at each tile's centre."""
    blank: Array | None = None
    names: Sequence[str] | None = None
    simulated: bool = False
    path: Path | None = None
    checksum: Callable[[], str] | None = None
    """For a source that hashes its own tiles."""
    rejections: Sequence[str] = ()
    """What went wrong in the acquisition. Read only once every tile has been used."""
    on_stage: bool = True
    """The positions are the stage's own, and not just places in a grid or a picture."""


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether this is the shape of one grey, RGB or RGBA image."""
    return 0 not in shape and (len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4)))


def as_pixels(image: Array, name: str) -> Array:
    """`image` on its own device as contiguous (y, x, 1 or 3) values of uint8, uint16 or float32."""
    place = device.of(image)
    image = np.asarray(image) if place is CPU else image
    if not is_image(image.shape) or image.dtype.kind not in "buif":
        raise Error(f"{name} is {image.dtype} of the shape {image.shape}: it must be numbers, as (y, x) or (y, x, 3).")
    if image.dtype.kind == "f" and (bad := image.size - int(place.xp.isfinite(image).sum())):
        raise Error(f"{name} has {bad:,} values that are NaN or infinite.")
    dtype = image.dtype.type if image.dtype.char in "BH" else np.float32
    return place.upload(image[..., None] if image.ndim == 2 else image[..., :3], dtype)


class _Recent:
    """The most recently used arrays, up to a size. Threads that want the same one wait for a single load."""

    def __init__(self, count: int, limit_bytes: int) -> None:
        self.limit_bytes, self._bytes = limit_bytes, 0
        self._held: OrderedDict[int, Array] = OrderedDict()
        self._lock, self._loading = threading.Lock(), [threading.Lock() for _ in range(count)]

    def __contains__(self, index: int) -> bool:
        return index in self._held

    def get(self, index: int, load: Callable[[int], Array]) -> Array:
        with self._loading[index]:
            with self._lock:
                if index in self._held:
                    self._held.move_to_end(index)
                    return self._held[index]
            array = load(index)
            with self._lock:
                self._held[index] = array
                self._bytes += array.nbytes
                while self._bytes > self.limit_bytes:
                    self._bytes -= self._held.popitem(last=False)[1].nbytes
            return array


class TileCache:
    """Tiles as `as_pixels` gives them, checked and hashed, each decoded and uploaded once while it is in use."""

    def __init__(
        self, images: Images, names: Sequence[str], on: Device | None = None, *, alike: bool = True, hashed: bool = True
    ) -> None:
        self.names = names
        self._images, self._alike, self._hashed = images, alike, hashed
        self._digests: dict[int, str | None] = {}
        self._source = _Recent(len(names), _LEAST_BYTES)
        self._uploaded: dict[Device, _Recent] = {}
        self._lock = threading.Lock()
        self._on = on

    @lazy
    def _first(self) -> tuple[tuple[int, int, int], np.dtype, Device]:
        first = self[0]
        return first.shape, first.dtype, device.of(first)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of the first tile."""
        return self._first[0]

    @property
    def dtype(self) -> np.dtype:
        return self._first[1]

    @property
    def home(self) -> Device:
        """Where the source puts the tiles. A sample of them is looked at there, which saves uploading it.

        Work on many goes through its `map`. Another thread would not have the caller's GPU and stream.
        """
        return self._first[2]

    @property
    def device(self) -> Device:
        """Where the tiles are registered."""
        return self._on or self.home

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Array:
        """A tile, on the device where its source put it."""
        return self._source.get(int(index), self._load)

    def span(self, width: int, bands: int = 1) -> None:
        """Make room for a pass over a slide of this width, so many rows of blocks at a time."""
        height, tile_width, channels = self.shape
        rows, columns = bands * _BAND_PX + height, width + (tile_width < width) * tile_width
        band = rows * columns * channels * self.dtype.itemsize
        self._source.limit_bytes = max(_LEAST_BYTES, min(band, CPU.free_bytes() // 4))

    @property
    def capacity(self) -> int:
        """How many tiles of the first one's size the cache holds."""
        return self._source.limit_bytes // (math.prod(self.shape) * self.dtype.itemsize)

    def send(self, indices: Sequence[int], target: Device) -> None:
        """Start those of these tiles that have been read on their way to `target`."""
        if target is not CPU:
            self.fetch([index for index in indices if index in self._source], target)

    def fetch(self, indices: Sequence[int], target: Device, again: bool = False) -> list[Array]:
        """These tiles on `target`. Those not yet read are decoded on all CPU threads.

        If they will be wanted `again` in a later pass, a GPU keeps as many as fit in a quarter of its free memory.
        """
        with self._lock:
            if target not in self._uploaded:
                most_bytes = math.inf if again and target is not CPU else self._source.limit_bytes
                self._uploaded[target] = _Recent(len(self), int(min(most_bytes, target.free_bytes() // 4)))
        uploaded = self._uploaded[target]
        wanted = [index for index in indices if index not in uploaded]
        read = dict(zip(wanted, self.home.map(self.__getitem__, wanted), strict=True))
        away = [index for index, tile in read.items() if device.of(tile) is not target]
        sent = dict(zip(away, target.upload_each([read.pop(index) for index in away]), strict=True))

        def upload(index: int) -> Array:
            return sent[index] if index in sent else target.upload(self[index])

        return [read[index] if index in read else uploaded.get(index, upload) for index in indices]

    def checksum(self, places: np.ndarray) -> str | None:
        """Of the tiles and their `places`; None if some tile was never on the host."""
        unread = [index for index in range(len(self)) if index not in self._digests]
        self.home.map(lambda index: self[index].shape, unread)
        digests = [self._digests[index] for index in range(len(self))]
        return None if None in digests else provenance.checksum(np.array(digests, "S"), places)

    def _load(self, index: int) -> Array:
        tile = as_pixels(self._images[index], self.names[index])
        if index and self._alike and (tile.shape, tile.dtype) != (self.shape, self.dtype):
            raise Error(
                f"{self.names[index]} is {describe(tile.shape)} {tile.dtype}, but {self.names[0]} is "
                f"{describe(self.shape)} {self.dtype}. All tiles must be alike."
            )
        if index not in self._digests:
            self._digests[index] = provenance.checksum(tile) if self._hashed and device.of(tile) is CPU else None
        return tile


def describe(shape: tuple[int, ...]) -> str:
    """A tile's size, for messages."""
    return f"{shape[0]} x {shape[1]} {'RGB' if shape[2] == 3 else 'grey'}"
