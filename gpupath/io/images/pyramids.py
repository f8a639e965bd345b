"""Pyramidal OME-TIFF, written a tile at a time."""

import math
import os
from collections.abc import Callable, Iterator
from itertools import product
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import tifffile
from numpy.typing import DTypeLike

from gpupath import progress
from gpupath.io.files import PathLike
from gpupath.io.images.tiffs import ome_metadata
from gpupath.io.store.atomic import whole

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
            halves = _Halves(spill, math.ceil(width / TILE))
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
                **({"subfiletype": 1, "metadata": None} if level else first),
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
            yield from np.split(strip, range(TILE, columns, TILE), axis=1)


class _Halves:
    """The tiles of one level at half their size, at the end of a file."""

    def __init__(self, file: IO[bytes], columns: int) -> None:
        self._file, self._columns = file, columns
        self._offsets: list[int] = []

    def keep(self, tiles: Iterator[np.ndarray], labels: bool) -> Iterator[np.ndarray]:
        """Pass `tiles` on, keeping each at half its size."""
        for tile in tiles:
            self._offsets.append(self._file.seek(0, os.SEEK_END))
            np.save(self._file, np.ascontiguousarray(tile[::2, ::2]) if labels else _averaged(tile))
            yield tile

    def joined(self) -> Iterator[np.ndarray]:
        """The tiles of the next level, each of up to four halves."""
        grid = np.reshape(self._offsets, (-1, self._columns))
        for row, column in product(range(0, len(grid), 2), range(0, self._columns, 2)):
            offsets = grid[row : row + 2, column : column + 2].tolist()
            yield np.vstack([np.hstack(list(map(self._read, pair))) for pair in offsets])

    def _read(self, offset: int) -> np.ndarray:
        self._file.seek(offset)
        return np.load(self._file)


def _averaged(tile: np.ndarray) -> np.ndarray:
    import cv2

    even = cv2.copyMakeBorder(tile, 0, len(tile) % 2, 0, tile.shape[1] % 2, cv2.BORDER_REPLICATE)
    return np.atleast_3d(cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
