"""One pass down a slide-map, a band of blocks at a time, in memory that does not grow with its height.

Each pixel is read once. Blocks overlap by the chain's reach, so their masks are those of the whole image. An object
that reaches a band's last row is carried into the next as runs, and so comes out once and whole, whatever its size.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpupath import progress
from gpupath.device import Array, Device
from gpupath.kernels.resample import CELL
from gpupath.slide import glass
from gpupath.slide.detection import HALO, foreground
from gpupath.slide.masks import Masks, find_pieces, find_runs
from gpupath.slide.scene import Scene
from gpupath.slide.settings import Settings
from gpupath.slide.shading import WHITE
from gpupath.slide.slidemap import SlideMap

_BLOCK_ASPECT = 4
_READ_PX = 2048
"""The width of the pieces in which the slide-map is read."""
_PALE_SIZE = 2.5
_DARK = WHITE * 2 // 3
"""A nucleus is darker than this."""
_DARK_PIXELS = 10


class Window:
    """The rows of a slide-map that are in use, with its pixels merged. It only moves down."""

    def __init__(self, slide_map: SlideMap, settings: Settings, on: Device) -> None:
        self.slide_map, self.device = slide_map, on
        self.factor = settings.factor(slide_map.pixel_um)
        self.pixel_um = self.factor * slide_map.pixel_um
        self.height, self.width = (-(-size // self.factor) for size in slide_map.shape)
        self.top = 0
        self.colour = on.xp.empty((0, self.width, slide_map.channels), np.uint8)
        """From the row `top`, and somewhat further down than `levels`."""
        self.levels = on.xp.empty((0, self.width), np.uint8)

    def move(self, top: int, bottom: int) -> None:
        """Hold the levels of at least the rows `top` to `bottom`."""
        read, flattened = self.top + len(self.colour), self.top + len(self.levels)
        top = max(0, min(top, flattened - glass.GLASS_REACH)) // CELL * CELL
        bottom = min(math.ceil(bottom / CELL) * CELL, self.height)
        ahead = min(bottom + glass.GLASS_REACH, self.height)
        self.device.require(12 * (ahead - top) * self.width, f"A band of {ahead - top:,} x {self.width:,} pixels")
        self.colour, self.levels = self._moved(self.colour, top, ahead), self._moved(self.levels, top, bottom)
        self.top = top
        if read < ahead:
            self._read(read, ahead)
        if flattened < bottom:
            first = max(0, flattened - glass.GLASS_REACH)
            glass.flatten(self.colour[first - top :], flattened - first, self.levels[flattened - top :])

    def scene(self, masks: Masks) -> Scene:
        """The pixels around these objects, which must lie within the window."""
        rows = masks.boxes[:, :2] if len(masks) else np.array([self.top])
        first, last = max(int(rows.min()) - HALO, self.top), min(int(rows.max()) + HALO, self.top + len(self.levels))
        held = slice(first - self.top, last - self.top)
        return Scene(self.colour[held], self.levels[held], first, self.pixel_um, masks)

    def _moved(self, image: Array, top: int, bottom: int) -> Array:
        kept = image[top - self.top :]
        moved = self.device.xp.empty((bottom - top, *image.shape[1:]), np.uint8)
        moved[: len(kept)] = kept
        return moved

    def _read(self, y0: int, y1: int) -> None:
        (height, width), factor = self.slide_map.shape, self.factor
        step = math.ceil(_READ_PX / factor)

        def read_piece(corner: tuple[int, int]) -> None:
            y, x = corner
            bottom = min(y + 2 * step, y1)
            box = (y * factor, min(bottom * factor, height), x * factor, min((x + step) * factor, width))
            piece = glass.shrink(self.slide_map.region(*box, self.device), factor)
            self.colour[y - self.top : bottom - self.top, x : x + step] = piece

        self.device.map(read_piece, [(y, x) for y in range(y0, y1, 2 * step) for x in range(0, self.width, step)])


class Band(NamedTuple):
    """A row of blocks, and the objects that end in it."""

    rows: slice
    """Its place in the window's images."""
    objects: Masks
    too_large: Masks


class Sweep:
    """Finds the objects of one band after another."""

    def __init__(self, slide_map: SlideMap, settings: Settings, on: Device) -> None:
        self.window, self._settings = Window(slide_map, settings, on), settings
        self._largest_px = int(settings.largest_um / self.window.pixel_um)
        self._unfinished = np.empty((0, 3), np.int32)

    def tops(self) -> Iterator[int]:
        """The first row of each band. For each in turn, call `read` and then `detect`."""
        return progress.track(range(0, self.window.height, self._settings.block_px), "Finding objects")

    def read(self, top: int) -> None:
        self.window.move(top - self._largest_px - HALO, top + self._settings.block_px + HALO)

    def detect(self, top: int) -> Band:
        window, on = self.window, self.window.device
        bottom = min(top + self._settings.block_px, window.height)
        new = find_runs(self._mask(top - window.top, bottom - window.top))
        new[:, 0] += top
        runs = on.xp.concatenate([on.upload(self._unfinished), new])
        found = on.download(on.xp.column_stack([runs, *find_pieces(runs)]))
        goes_on = np.zeros(len(found), bool)
        goes_on[found[found[:, 0] == bottom - 1, 3]] = bottom < window.height
        goes_on = goes_on[found[:, 3]]
        self._unfinished, ended = found[goes_on, :3], found[~goes_on]
        large = ended[:, 4] > self._largest_px
        objects, too_large = (Masks.grouped(part[:, :3], part[:, 3]) for part in (ended[~large], ended[large]))
        return Band(slice(top - window.top, bottom - window.top), self._without_dust(objects), too_large)

    def _mask(self, y0: int, y1: int) -> Array:
        window = self.window
        mask = window.device.xp.empty((y1 - y0, window.width), bool)
        step = math.ceil(window.width / math.ceil(window.width / (_BLOCK_ASPECT * self._settings.block_px)))

        def fill_block(x0: int) -> None:
            y, x = max(y0 - HALO, 0), max(x0 - HALO, 0)
            block = foreground(window.levels[y : y1 + HALO, x : x0 + step + HALO], self._settings.contrast)
            mask[:, x0 : x0 + step] = block[y0 - y : y1 - y, x0 - x : x0 - x + step]

        window.device.map(fill_block, range(0, window.width, step))
        return mask

    def _without_dust(self, masks: Masks) -> Masks:
        least = math.pi / 4 * (self._settings.smallest_um / self.window.pixel_um) ** 2
        kept = masks.areas >= least
        small = np.flatnonzero(kept & (masks.areas < least * _PALE_SIZE**2))
        if len(small):
            kept[small] = self.window.scene(masks[small]).grey_counts[:, :_DARK].sum(axis=1) >= _DARK_PIXELS
        return masks[kept]
