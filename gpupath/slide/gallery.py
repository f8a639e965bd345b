"""The pictures that a result keeps in place of its slide-map: an overview, and crops of telling objects."""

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
_GALLERIES = np.array(["best", "worst", "least certain", "candidate"])
_ENTRY = np.dtype([("number", int), ("score", float), ("eligible", bool), ("gallery", int)])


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
        self._kept = np.empty(0, _ENTRY)
        self._crops: dict[int, tuple[Array, list[int]]] = {}

    def add(
        self, rows: slice, objects: np.ndarray, centres: np.ndarray, scores: np.ndarray, eligible: np.ndarray
    ) -> None:
        """Take in a row of blocks, and its objects' numbers, centres, scores from 0 to 1, and fitness to visit."""
        strip = self._buffer.colour[rows]
        self._strips.append(strip.copy() if self.overview_step == 1 else background.shrink(strip, self.overview_step))
        new = np.zeros(len(objects), _ENTRY)
        new["number"], new["score"], new["eligible"] = objects, np.nan_to_num(scores), eligible
        self._kept = self._deal(np.concatenate([self._kept, new]))
        fresh = np.flatnonzero(np.isin(objects, self._kept["number"]))
        crops = self._crops | dict(zip(objects[fresh].tolist(), self._cropped(centres[fresh]), strict=True))
        self._crops = {number: crops[number] for number in self._kept["number"].tolist()}

    def finish(self, ids: np.ndarray) -> tuple[dict[str, Array], pd.DataFrame]:
        """The arrays `overview` and `crops`, and for each crop its `gallery`, `id`, and corner `y_px` and `x_px`."""
        buffer, xp = self._buffer, self._buffer.device.xp
        pictures = [picture for picture, _ in self._crops.values()]
        shape = (0, *self._crop_shape.tolist(), buffer.slide_map.channels)
        crops = xp.stack(pictures) if pictures else xp.empty(shape, np.uint8)
        y, x = np.array([corner for _, corner in self._crops.values()], int).reshape(-1, 2).T * buffer.factor
        galleries = _GALLERIES[self._kept["gallery"]]
        table = pd.DataFrame({"gallery": galleries, "id": ids[self._kept["number"]], "y_px": y, "x_px": x})
        return {"overview": xp.concatenate(self._strips), "crops": crops}, table

    def _deal(self, entries: np.ndarray) -> np.ndarray:
        """The entries that are worth keeping, each with its gallery. With few, each gallery takes a third."""
        entries = entries[np.lexsort((entries["number"], -entries["score"]))]
        share, ranks = min(_SHOWN, -(-len(entries) // 3)), np.arange(len(entries))
        worst, middle = np.split(ranks[share:][::-1], [share])
        unsure = middle[np.lexsort((entries["number"][middle], abs(entries["score"][middle] - 0.5)))]
        shown = [ranks[:share], worst, unsure[:share]]
        dealt = [*shown, np.setdiff1d(ranks[entries["eligible"]][: self._candidates], np.concatenate(shown))]
        kept = entries[np.concatenate(dealt)]
        kept["gallery"] = np.repeat(range(len(dealt)), [len(each) for each in dealt])
        return kept

    def _cropped(self, centres: np.ndarray) -> list[tuple[Array, list[int]]]:
        """The picture around each centre, and its first corner."""
        buffer, (height, width) = self._buffer, self._crop_shape.tolist()
        last = (buffer.top + len(buffer.colour) - height, buffer.width - width)
        corners = np.clip(centres - self._crop_shape / 2, (buffer.top, 0), last).astype(int).tolist()
        return [(buffer.colour[y - buffer.top :][:height, x : x + width].copy(), [y, x]) for y, x in corners]
