"""Objects as runs of pixels: a row, the first column, and the column after the last."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpupath import device
from gpupath.device import Array, Device
from gpupath.kernels.runs import bound_pieces, link_runs, paint_runs
from gpupath.slide.concurrency import lazy


def find_runs(image: Array) -> Array:
    """The runs of equal, non-zero values of a 2-D image, as int32 (run, 3) in raster order. Waits for the device."""
    xp = device.of(image).xp
    height, width = image.shape
    changes = xp.empty((height, width + 1), bool)
    changes[:, 0], changes[:, width] = image[:, 0] != 0, image[:, -1] != 0
    xp.not_equal(image[:, 1:], image[:, :-1], out=changes[:, 1:width])
    edges = xp.flatnonzero(changes)
    if image.dtype == bool:
        starts, stops = edges[::2], edges[1::2]
    else:
        y, x = edges[:-1] // (width + 1), edges[:-1] % (width + 1)
        opening = xp.flatnonzero((x < width) & (image[y, xp.minimum(x, width - 1)] != 0))
        starts, stops = edges[opening], edges[opening + 1]
    return xp.stack([starts // (width + 1), starts % (width + 1), stops % (width + 1)], axis=1).astype(np.int32)


def find_pieces(runs: Array) -> tuple[Array, Array]:
    """For each run, the first run of its connected piece, and that piece's height and width, whichever is more."""
    on = device.of(runs)
    parents, roots, bounds = on.xp.arange(len(runs), dtype=np.int32), on.xp.empty(len(runs), np.int32), runs.copy()
    on.launch(link_runs, runs, parents)
    on.launch(bound_pieces, runs, parents, roots, bounds)
    return roots, on.xp.maximum(bounds[:, 0] + 1 - runs[:, 0], bounds[:, 2] - bounds[:, 1])[roots]


@dataclass(frozen=True, eq=False)
class Masks:
    """Objects, on the host. Object k is `runs[offsets[k] : offsets[k + 1]]`, in raster order."""

    runs: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of_sizes(cls, runs: np.ndarray, sizes: np.ndarray) -> Self:
        return cls(runs, np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32))

    @classmethod
    def grouped(cls, runs: np.ndarray, keys: np.ndarray) -> Self:
        """An object for each key, in ascending order."""
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        return cls(runs.take(order, axis=0), np.append(firsts, len(runs)).astype(np.int32))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls.of_sizes(np.concatenate([part.runs for part in parts]), np.concatenate([p.sizes for p in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        sizes, firsts = self.sizes[which], self.offsets[:-1][which]
        places = np.arange(sizes.sum()) + np.repeat(firsts - sizes.cumsum() + sizes, sizes)
        return self.of_sizes(self.runs.take(places, axis=0), sizes)

    @property
    def sizes(self) -> np.ndarray:
        """How many runs each object has."""
        return np.diff(self.offsets)

    @lazy
    def areas(self) -> np.ndarray:
        return self._reduce(np.add, self.runs[:, 2] - self.runs[:, 1])

    @lazy
    def boxes(self) -> np.ndarray:
        """(object, 4): y0, y1, x0, x1."""
        rows = [self.runs[self.offsets[:-1], 0], self.runs[self.offsets[1:] - 1, 0] + 1]
        columns = [self._reduce(np.minimum, self.runs[:, 1]), self._reduce(np.maximum, self.runs[:, 2])]
        return np.column_stack([*rows, *columns])

    @property
    def centres(self) -> np.ndarray:
        """(object, 2): the mean y and x of its pixels' indices."""
        y, first, stop = self.runs.T.astype(np.int64)
        sums = [self._reduce(np.add, (stop - first) * twice) for twice in (2 * y, first + stop - 1)]
        return np.column_stack(sums) / (2 * self.areas[:, None])

    def moved(self, down: int, across: int) -> Self:
        return type(self)(self.runs + np.array([down, across, across], np.int32), self.offsets)

    def paint(self, values: np.ndarray, box: Sequence[int], on: Device, dtype: type = np.int32) -> Array:
        """The part y0, y1, x0, x1 of the image in which each object has its value and the rest is zero."""
        y0, y1, x0, x1 = box
        runs = self.moved(-y0, -x0).runs
        runs[:, 1:] = runs[:, 1:].clip(0, x1 - x0)
        shown = np.repeat(values, self.sizes) * ((runs[:, 0] >= 0) & (runs[:, 0] < y1 - y0))
        image = on.xp.zeros((y1 - y0, x1 - x0), dtype)
        on.launch(paint_runs, image, on.upload(runs), on.upload(shown, np.int32))
        return image

    def _reduce(self, ufunc: np.ufunc, values: np.ndarray) -> np.ndarray:
        return ufunc.reduceat(values, self.offsets[:-1], dtype=np.int64)
