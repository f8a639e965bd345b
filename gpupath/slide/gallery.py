"""The pictures that a result keeps in place of its slide-map: an overview, and crops of telling objects."""

import numpy as np
import pandas as pd

from gpupath.device import Array
from gpupath.kernels.resample import CELL
from gpupath.slide.blocks import Window
from gpupath.slide.detect import background

_OVERVIEW_PX = 1600
_CROP_UM = 128
_KEPT = 12
"""Crops in each gallery."""


class Gallery:
    """Gathers them on the device, while the window passes."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self.overview_step = 1
        """The side of an overview's pixel, in the window's pixels."""
        while self.overview_step < CELL and max(window.height, window.width) > _OVERVIEW_PX * self.overview_step:
            self.overview_step *= 2
        side = min(round(_CROP_UM / window.pixel_um), background.GLASS_REACH)
        self._crop_shape = np.minimum(side, [window.height, window.width])
        self._strips: list[Array] = []
        self._leaders: dict[str, list[tuple[float, int]]] = {"best": [], "worst": [], "least certain": []}
        self._crops: dict[int, tuple[Array, int, int]] = {}

    def add(self, rows: slice, objects: np.ndarray, centres: np.ndarray, scores: np.ndarray) -> None:
        """Take in a band: its rows of the window, and its objects' numbers, centres and scores from 0 to 1."""
        strip = self._window.colour[rows]
        self._strips.append(strip.copy() if self.overview_step == 1 else background.shrink(strip, self.overview_step))
        for (name, leaders), keys in zip(self._leaders.items(), (-scores, scores, abs(scores - 0.5)), strict=True):
            first = np.argsort(keys, kind="stable")[:_KEPT]
            rivals = zip(keys[first].tolist(), objects[first].tolist(), strict=True)
            self._leaders[name] = sorted([*leaders, *rivals])[:_KEPT]
        wanted = {number for leaders in self._leaders.values() for _, number in leaders}
        self._crops = {
            number: self._crops.get(number) or self._crop(centres[np.searchsorted(objects, number)])
            for number in wanted
        }

    def finish(self, ids: np.ndarray) -> tuple[dict[str, Array], pd.DataFrame]:
        """The arrays `overview` and `crops`, and for each crop its `gallery`, `id`, and corner `y_px` and `x_px`."""
        window, xp = self._window, self._window.device.xp
        shown = [(name, number) for name, leaders in self._leaders.items() for _, number in leaders]
        crops = xp.empty((len(shown), *self._crop_shape.tolist(), window.slide_map.channels), np.uint8)
        rows = []
        for index, (name, number) in enumerate(shown):
            crops[index], y, x = self._crops[number]
            rows.append((name, ids[number], y * window.factor, x * window.factor))
        table = pd.DataFrame(rows, columns=["gallery", "id", "y_px", "x_px"])
        return {"overview": xp.concatenate(self._strips), "crops": crops}, table

    def _crop(self, centre: np.ndarray) -> tuple[Array, int, int]:
        window, (height, width) = self._window, self._crop_shape.tolist()
        last = (window.top + len(window.colour) - height, window.width - width)
        y, x = np.clip(centre - self._crop_shape / 2, (window.top, 0), last).astype(int).tolist()
        return window.colour[y - window.top : y - window.top + height, x : x + width].copy(), y, x
