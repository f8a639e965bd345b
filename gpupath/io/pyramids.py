"""Pyramidal OME-TIFF, written a tile at a time."""

import math
from collections.abc import Callable, Iterator
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import tifffile
from numpy.typing import DTypeLike

from gpupath import progress
from gpupath.io.files import PathLike, whole
from gpupath.io.tiffs import ome_metadata

TILE = 512
_STRIP = 8 * TILE
"""The width that is asked for at once."""
_BUFFER_BYTES = 2**24


def write_pyramid(
    path: PathLike,
    region: Callable[[int, int, int, int], np.ndarray],
    shape: tuple[int, int, int],
    dtype: DTypeLike,
    pixel_um: float,
    *,
    labels: bool = False,
    simulated: bool = False,
    overwrite: bool = False,
) -> None:
    """Write an image of `shape` (y, x, 1 or 3 colours), whose pixels `region(y0, y1, x0, x1)` gives once each.

    Each level is half the last, down to one tile: the mean of four pixels, or for `labels` one of them. TIFF wants a
    level finished before the next, so the halved tiles wait in a temporary file beside the output.
    """
    height, width, colours = shape
    count = max(0, math.ceil(math.log2(max(height, width) / TILE)))
    tiles = _first_level(region, shape, dtype)
    with (
        whole(path, overwrite) as draft,
        tifffile.TiffWriter(draft, bigtiff=True, ome=True) as file,
        TemporaryFile(dir=draft.parent) as spill,
    ):
        first = {"subifds": count, "metadata": ome_metadata("YXS" if colours > 1 else "YX", [pixel_um] * 2, simulated)}
        for level in range(count + 1):
            halves = _Halves(spill, math.ceil(height / TILE), math.ceil(width / TILE), colours, dtype)
            file.write(
                halves.keep(tiles, labels),
                shape=(height, width, colours) if colours > 1 else (height, width),
                dtype=dtype,
                tile=(TILE, TILE),
                photometric="rgb" if colours > 1 else "minisblack",
                compression="zlib",
                compressionargs={"level": 1},
                resolution=(1e4 / pixel_um / 2**level,) * 2,
                resolutionunit="CENTIMETER",
                buffersize=_BUFFER_BYTES,
                **({"subfiletype": 1, "metadata": None} if level else first),  # type: ignore[arg-type]
            )
            tiles, height, width = halves.joined(), math.ceil(height / 2), math.ceil(width / 2)


def _first_level(
    region: Callable[[int, int, int, int], np.ndarray], shape: tuple[int, int, int], dtype: DTypeLike
) -> Iterator[np.ndarray]:
    height, width, colours = shape
    for y in progress.track(range(0, height, TILE), "Writing the pyramid"):
        for x in range(0, width, _STRIP):
            rows, columns = min(TILE, height - y), min(_STRIP, width - x)
            strip = region(y, y + rows, x, x + columns).reshape(rows, columns, colours).astype(dtype, copy=False)
            strip = np.pad(strip, [(0, -rows % TILE), (0, -columns % TILE), (0, 0)], "edge")
            yield from np.split(strip, strip.shape[1] // TILE, axis=1)


class _Halves:
    """The tiles of one level at half their size, at the end of a file."""

    def __init__(self, file: IO[bytes], rows: int, columns: int, colours: int, dtype: DTypeLike) -> None:
        self._file, self._start, self._grid = file, file.seek(0, 2), (rows, columns)
        self._half = np.dtype((dtype, (TILE // 2, TILE // 2, colours)))

    def keep(self, tiles: Iterator[np.ndarray], labels: bool) -> Iterator[np.ndarray]:
        """Pass `tiles` on, keeping each at half its size."""
        import cv2

        for number, tile in enumerate(tiles):
            half = tile[::2, ::2] if labels else cv2.resize(tile, (TILE // 2,) * 2, interpolation=cv2.INTER_AREA)
            self._file.seek(self._start + number * self._half.itemsize)
            self._file.write(half.tobytes())
            yield tile

    def joined(self) -> Iterator[np.ndarray]:
        """The tiles of the next level, each of four halves."""
        rows, columns = self._grid
        for row in range(0, rows, 2):
            for column in range(0, columns, 2):
                yield np.vstack([np.hstack([self._read(r, c) for c in (column, column + 1)]) for r in (row, row + 1)])

    def _read(self, row: int, column: int) -> np.ndarray:
        """One half. Beyond the image it is the nearest one's edge, so that a mean there takes in nothing foreign."""
        rows, columns = self._grid
        number = min(row, rows - 1) * columns + min(column, columns - 1)
        self._file.seek(self._start + number * self._half.itemsize)
        (half,) = np.frombuffer(self._file.read(self._half.itemsize), self._half)
        return np.broadcast_to(half[-(row == rows) :, -(column == columns) :], half.shape)
