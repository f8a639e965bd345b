"""The pictures that a result keeps in place of its slide-map: an overview, and crops of telling objects."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpupath.device import Array
from gpupath.kernels.resample import CELL
from gpupath.slide.blocks import RowBuffer
from gpupath.slide.detect import background

CROP_UM = 128
"""The side of an object's picture."""
_OVERVIEW_PX = 1600
_SHOWN = 12
"""Crops in each gallery."""
_MOST_CANDIDATES = 120


class _Entry(NamedTuple):
    number: int
    score: float
    eligible: bool


class Gallery:
    """Gathers the pictures on the device, while the buffer passes.

    No object is in two of the galleries `best`, `worst` and `least certain`. The `best` cells that will be selected,
    and `_SHOWN` that would take the place of vetoed ones, are kept too, as `candidate` if they are in none.
    """

    def __init__(self, buffer: RowBuffer, best: int) -> None:
        self._buffer, self._candidates = buffer, min(best + _SHOWN, _MOST_CANDIDATES)
        self.overview_step = 1
        """The side of an overview's pixel, in the buffer's pixels."""
        while self.overview_step < CELL and max(buffer.height, buffer.width) > _OVERVIEW_PX * self.overview_step:
            self.overview_step *= 2
        side = min(round(CROP_UM / buffer.pixel_um), background.REACH)
        self._crop_shape = np.minimum(side, [buffer.height, buffer.width])
        self._strips: list[Array] = []
        self._kept: dict[_Entry, str] = {}
        self._crops: dict[int, tuple[Array, int, int]] = {}

    def add(
        self, rows: slice, objects: np.ndarray, centres: np.ndarray, scores: np.ndarray, eligible: np.ndarray
    ) -> None:
        """Take in a row of blocks, and its objects' numbers, centres, scores from 0 to 1, and fitness to visit."""
        strip = self._buffer.colour[rows]
        self._strips.append(strip.copy() if self.overview_step == 1 else background.shrink(strip, self.overview_step))
        new = map(_Entry, objects.tolist(), np.nan_to_num(scores).tolist(), eligible.tolist())
        self._kept = self._deal([*self._kept, *new])
        self._crops = {
            number: self._crops.get(number) or self._crop(centres[np.searchsorted(objects, number)])
            for number, _, _ in self._kept
        }

    def finish(self, ids: np.ndarray) -> tuple[dict[str, Array], pd.DataFrame]:
        """The arrays `overview` and `crops`, and for each crop its `gallery`, `id`, and corner `y_px` and `x_px`."""
        buffer, xp = self._buffer, self._buffer.device.xp
        crops = xp.empty((len(self._kept), *self._crop_shape.tolist(), buffer.slide_map.channels), np.uint8)
        rows = []
        for index, (entry, name) in enumerate(self._kept.items()):
            crops[index], y, x = self._crops[entry.number]
            rows.append((name, ids[entry.number], y * buffer.factor, x * buffer.factor))
        table = pd.DataFrame(rows, columns=["gallery", "id", "y_px", "x_px"])
        return {"overview": xp.concatenate(self._strips), "crops": crops}, table

    def _deal(self, entries: list[_Entry]) -> dict[_Entry, str]:
        """The entries that are worth keeping, each with its gallery. With few, each gallery takes a third."""
        entries.sort(key=lambda entry: (-entry.score, entry.number))
        share = min(_SHOWN, -(-len(entries) // 3))
        rest = entries[share:][::-1]
        galleries = {
            "best": entries[:share],
            "worst": rest[:share],
            "least certain": sorted(rest[share:], key=lambda entry: (abs(entry.score - 0.5), entry.number))[:share],
        }
        kept = {entry: name for name, shown in galleries.items() for entry in shown}
        candidates = [entry for entry in entries if entry.eligible][: self._candidates]
        return kept | {entry: "candidate" for entry in candidates if entry not in kept}

    def _crop(self, centre: np.ndarray) -> tuple[Array, int, int]:
        buffer, (height, width) = self._buffer, self._crop_shape.tolist()
        last = (buffer.top + len(buffer.colour) - height, buffer.width - width)
        y, x = np.clip(centre - self._crop_shape / 2, (buffer.top, 0), last).astype(int).tolist()
        return buffer.colour[y - buffer.top : y - buffer.top + height, x : x + width].copy(), y, x
