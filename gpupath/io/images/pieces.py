"""A two-dimensional image that is read a piece at a time, and the pages of a TIFF as one."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from gpupath.device import CPU, Array, memory
from gpupath.errors import Error

_PIECE = (1024, 2048)


@dataclass(frozen=True)
class LargeImage:
    """One image, not yet read."""

    shape: tuple[int, int]
    piece_shape: tuple[int, int]
    """The grid of pieces that is cheap to read."""
    read: Callable[[int, int, int, int], Array]
    """From y0, y1, x0, x1 on that grid, to (y, x) or (y, x, 3) pixels. Safe to call from several threads."""
    pixel_um: float | None = None
    simulated: bool = False
    scanned: np.ndarray | None = None
    """The boxes that were imaged, where that is not all of it. They then are the pieces."""

    @classmethod
    def of(cls, image: Array) -> "LargeImage":
        """An array on either device, in bands of whole rows, which need no copy."""
        band = max(1, math.prod(_PIECE) // image.shape[1])
        return cls(image.shape[:2], (band, image.shape[1]), lambda y0, y1, x0, x1: image[y0:y1, x0:x1])

    def boxes(self) -> np.ndarray:
        """Each piece's y0, y1, x0, x1. None is wider than the first."""
        if self.scanned is not None:
            widest = int(np.argmax(self.scanned[:, 3] - self.scanned[:, 2]))
            return np.vstack([self.scanned[widest], np.delete(self.scanned, widest, axis=0)])
        y, x = (np.arange(0, size, step) for size, step in zip(self.shape, self.piece_shape, strict=True))
        starts = np.stack(np.meshgrid(y, x, indexing="ij"), axis=-1).reshape(-1, 2)
        return np.stack([starts, np.minimum(starts + self.piece_shape, self.shape)], axis=-1).reshape(-1, 4)


def piece_shape(chunk: Sequence[int]) -> tuple[int, int]:
    """Whole chunks, to about the area of `_PIECE`."""
    width = chunk[1] * max(1, _PIECE[1] // chunk[1])
    return chunk[0] * max(1, math.prod(_PIECE) // width // chunk[0]), width


def is_colour(page: tifffile.TiffPage) -> bool:
    """Whether a page's samples are colours, and not channels."""
    return page.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)


@contextmanager
def held_open(page: Any) -> Iterator[None]:
    """Open a page's file for a while. tifffile keeps the other files of a set closed."""
    handle = page.parent.filehandle
    closed = handle.closed
    handle.open()
    try:
        yield
    finally:
        if closed:
            handle.close()


def correct_photometric(page: Any) -> None:
    """Bio-Formats marks all colour JPEG as YCbCr, also where it stores red, green and blue as separate planes."""
    separate = page.planarconfig == tifffile.PLANARCONFIG.SEPARATE and page.photometric == tifffile.PHOTOMETRIC.YCBCR
    if separate and "Bio-Formats" in page.software:
        page.photometric, page.subsampling = tifffile.PHOTOMETRIC.RGB, (1, 1)


def check_page(path: Path, page: Any) -> None:
    """Refuse a page that is cut short, or whose colours would not come out as RGB or grey."""
    kind = page.keyframe.photometric
    jpeg = page.keyframe.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
    decoded = jpeg and page.keyframe.planarconfig == tifffile.PLANARCONFIG.CONTIG
    if kind > tifffile.PHOTOMETRIC.PALETTE and not (kind == tifffile.PHOTOMETRIC.YCBCR and decoded):
        raise Error(f"{path} stores its colours as {getattr(kind, 'name', kind)}. Save it as RGB or grey.")
    if is_cut_short(page):
        raise Error(f"{path} is cut short: some of its pixels are missing.")


def is_cut_short(page: Any) -> bool:
    """Whether a page's pixels reach past the end of its file."""
    return bool(max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > page.parent.filehandle.size)


def as_shown(page: tifffile.TiffPage) -> Callable[[np.ndarray], np.ndarray]:
    """The function from a page's (y, x, sample) values to grey or RGB."""
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE:
        palette = np.asarray(page.colormap).T
        return lambda samples: palette[samples[..., 0]]
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
        return lambda samples: ~samples[..., 0]
    return lambda samples: samples[..., :3] if samples.shape[2] >= 3 else samples[..., 0]


class Plane:
    """One page of a TIFF. It keeps no file open, so threads share nothing."""

    def __init__(self, path: Path, page: Any) -> None:
        check_page(path, page)
        key = page.keyframe
        self._path, self._offsets, self._counts = page.parent.filehandle.path, page.dataoffsets, page.databytecounts
        self._decode, self._tables = key.decode, {"jpegtables": page.jpegtables, "jpegheader": key.jpegheader}
        self._shape = (key.shaped[0], *key.shaped[2:])  # separate samples, y, x, interleaved samples
        self._dtype = key.dtype.newbyteorder(page.parent.byteorder)
        self._plain = page.is_contiguous and key.predictor == 1 and key.fillorder == 1
        stored = (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, key.imagewidth)
        self.chunk = (1, 1) if self._plain else stored
        CPU.require(2 * math.prod(self.chunk) * key.samplesperpixel * self._dtype.itemsize, f"One strip of {path}")

    def scanned(self, pieces: np.ndarray) -> np.ndarray | None:
        """The boxes that are left of `pieces` without the tiles that the file leaves out; None if it has them all."""
        if self._plain or all(self._counts):
            return None
        (separate, height, width, _), (tall, wide) = self._shape, self.chunk
        stored = np.reshape(self._counts, (separate, -(-height // tall), -(-width // wide))).min(axis=0) > 0
        boxes = []
        for y0, y1, x0, x1 in pieces.tolist():
            within = stored[y0 // tall : -(-y1 // tall), x0 // wide : -(-x1 // wide)]
            if within.all():
                boxes.append((y0, y1, x0, x1))
                continue
            for y, row in zip(range(y0, y1, tall), within, strict=True):
                runs = x0 + wide * np.flatnonzero(np.diff(row, prepend=False, append=False)).reshape(-1, 2)
                boxes += [(y, min(y + tall, y1), start, min(stop, x1)) for start, stop in runs.tolist()]
        if not boxes:
            raise Error(f"{self._path} holds none of its tiles.")
        return np.array(boxes)

    def read(self, y0: int, y1: int, x0: int, x1: int) -> np.ndarray:
        """(y, x, sample), from a corner on the grid of chunks."""
        if self._plain:
            planes = np.array(np.memmap(self._path, self._dtype, "r", self._offsets[0], self._shape)[:, y0:y1, x0:x1])
        else:
            planes = self._decode_chunks(y0, y1, x0, x1)
        return np.moveaxis(planes, 0, 2).reshape(y1 - y0, x1 - x0, -1)

    def _decode_chunks(self, y0: int, y1: int, x0: int, x1: int) -> np.ndarray:
        (separate, height, width, interleaved), (tall, wide) = self._shape, self.chunk
        rows, columns = -(-height // tall), -(-width // wide)
        planes = memory.empty((separate, y1 - y0, x1 - x0, interleaved), self._dtype.newbyteorder("="))
        with Path(self._path).open("rb") as file:
            for sample, y, x in itertools.product(range(separate), range(y0, y1, tall), range(x0, x1, wide)):
                index = (sample * rows + y // tall) * columns + x // wide
                target = planes[sample, y - y0 : y - y0 + tall, x - x0 : x - x0 + wide]
                if self._counts[index]:
                    file.seek(self._offsets[index])
                    chunk = self._decode(file.read(self._counts[index]), index, **self._tables)[0]
                    target[...] = chunk[0, : target.shape[0], : target.shape[1]]
                else:  # a scanner leaves out the glass that it did not image
                    target[...] = np.iinfo(planes.dtype).max if planes.dtype.kind in "iu" else 1
        return planes
