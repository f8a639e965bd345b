"""One pass down a slide-map, a row of blocks at a time, in memory that does not grow with its height.

Each pixel is read once. Blocks overlap by the chain's reach, so their masks are those of the whole image. An object
that reaches a row's lower edge is carried into the next as runs, and so comes out once and whole, whatever its size.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpupath import progress
from gpupath.device import CPU, Array, Device, threads
from gpupath.kernels.resample import CELL
from gpupath.slide.concurrency import beside
from gpupath.slide.detect import background
from gpupath.slide.detect.detection import HALO, foreground
from gpupath.slide.detect.masks import Masks, find_pieces, find_runs
from gpupath.slide.measure import sums
from gpupath.slide.measure.pixels import ObjectPixels
from gpupath.slide.settings import Settings
from gpupath.slide.stitch.shading import WHITE
from gpupath.slide.stitch.slidemap import SlideMap

_ASPECT = 32
"""A block is at most this many times as wide as high."""
_NARROWEST_PX = 8 * HALO
"""A row is cut into a block for each thread, if that leaves them this wide."""
_READ_ROWS = {"cpu": 512, "cuda": 4096}
"""Of the slide-map, at once: to stay in the processor's cache, or to need few launches."""
_BYTES_A_PIXEL = 12
_PALE_SIZE = 2.5
"""A pale object under this many times the smallest is a scrap."""
_DARK, _DARK_PIXELS, _STAINED = WHITE * 2 // 3, 10, WHITE * 4 // 5
"""An object is pale unless this many of its pixels are as dark as a nucleus, or most of them are well stained."""


class RowBuffer:
    """The rows of a slide-map that are in use, with its pixels merged. It only moves down."""

    def __init__(self, slide_map: SlideMap, settings: Settings, on: Device) -> None:
        self.slide_map, self.device = slide_map, on
        self.factor = settings.factor(slide_map.pixel_um)
        self.pixel_um = self.factor * slide_map.pixel_um
        self.height, self.width = (-(-size // self.factor) for size in slide_map.shape)
        widest = min(on.ops.widest_px, _ASPECT * settings.block_px)
        blocks, workers = math.ceil(self.width / widest), threads.count() if on is CPU else 1
        blocks = max(blocks, min(math.ceil(blocks / workers) * workers, self.width // _NARROWEST_PX))
        self.block_width = math.ceil(self.width / blocks)
        self.stacked = min(on.ops.stacked, widest // self.block_width)
        """How many rows of blocks are taken as one. That needs no more memory than the widest block does."""
        slide_map.pieces.span(slide_map.shape[1], self.stacked)
        self.top = 0
        self.colour = on.xp.empty((0, self.width, slide_map.channels), np.uint8)
        """From the row `top`, and somewhat further down than `levels`."""
        self.levels = on.xp.empty((0, self.width), np.uint8)

    def move(self, top: int, bottom: int) -> None:
        """Hold the levels of at least the rows `top` to `bottom`."""
        read, flattened = self.top + len(self.colour), self.top + len(self.levels)
        top = max(0, min(top, flattened - background.REACH)) // CELL * CELL
        bottom = min(math.ceil(bottom / CELL) * CELL, self.height)
        ahead = min(bottom + background.REACH, self.height)
        self.device.require(
            _BYTES_A_PIXEL * (ahead - top) * self.width, f"A band of {ahead - top:,} x {self.width:,} pixels"
        )
        self.slide_map.pieces.home.map(self.slide_map.prepare, self.upcoming(ahead - read))
        self.colour, self.levels = self._moved(self.colour, top, ahead), self._moved(self.levels, top, bottom)
        self.top = top
        if read < ahead:
            self._read(read, ahead)
        if flattened < bottom:
            first = max(0, flattened - background.REACH)
            boxes = self.slide_map.unscanned(first * self.factor, ahead * self.factor, 0, self.slide_map.shape[1])
            unscanned = -(-boxes // self.factor) - (first, first, 0, 0)
            background.flatten(self.colour[first - top :], flattened - first, self.levels[flattened - top :], unscanned)

    def upcoming(self, rows: int) -> list[int]:
        """The slide-map's pieces that this many more rows will need."""
        read = self.top + len(self.colour)
        return self.slide_map.upcoming(read * self.factor, min(read + rows, self.height) * self.factor)

    def _pixels(self, masks: Masks) -> ObjectPixels:
        y0, x0 = np.maximum(masks.boxes[:, ::2].min(axis=0) - HALO, (self.top, 0)).tolist()
        y1, x1 = (masks.boxes[:, 1::2].max(axis=0) + HALO).tolist()
        y1 = min(y1, self.top + len(self.levels))
        held = slice(y0 - self.top, y1 - self.top), slice(x0, x1)
        return ObjectPixels(self.colour[held], self.levels[held], masks.moved(-y0, -x0), self.pixel_um)

    def gather(self, tables: Sequence[sums.Table], masks: Masks) -> list[np.ndarray]:
        """These tables for one or more objects, from the pixels of one block's objects at a time."""
        block_of = masks.boxes[:, 2] // self.block_width
        parts = [np.flatnonzero(block_of == block) for block in np.unique(block_of)]
        found = self.device.map(lambda part: sums.gather(tables, self._pixels(masks[part])), parts)
        order = np.argsort(np.concatenate(parts))
        return [np.concatenate(each)[order] for each in zip(*found, strict=True)]

    def _moved(self, image: Array, top: int, bottom: int) -> Array:
        kept = image[top - self.top :]
        moved = self.device.xp.empty((bottom - top, *image.shape[1:]), np.uint8)
        moved[: len(kept)] = kept
        return moved

    def _read(self, y0: int, y1: int) -> None:
        (height, width), factor = self.slide_map.shape, self.factor
        rows, step = math.ceil(_READ_ROWS[self.device.name] / factor), self.block_width

        def read_piece(corner: tuple[int, int]) -> None:
            y, x = corner
            bottom = min(y + rows, y1)
            box = (y * factor, min(bottom * factor, height), x * factor, min((x + step) * factor, width))
            piece = background.shrink(self.slide_map.region(*box, self.device), factor)
            self.colour[y - self.top : bottom - self.top, x : x + step] = piece

        self.device.map(read_piece, [(y, x) for y in range(y0, y1, rows) for x in range(0, self.width, step)])


class BlockRow(NamedTuple):
    """A row of blocks, and the objects that end in it."""

    rows: slice
    """Its place in the buffer's images."""
    objects: Masks
    too_large: Masks


class BlockDetector:
    """Finds the objects of one row of blocks after another."""

    def __init__(self, slide_map: SlideMap, settings: Settings, on: Device) -> None:
        self.buffer, self._settings = RowBuffer(slide_map, settings, on), settings
        self._row_px = self.buffer.stacked * settings.block_px
        self._largest_px = int(settings.largest_um / self.buffer.pixel_um)
        self._unfinished = np.empty((0, 3), np.int32)

    def tops(self) -> Iterator[int]:
        """The top of each row of blocks. For each in turn, call `read` and then `detect`."""
        return progress.track(range(0, self.buffer.height, self._row_px), "Finding objects")

    def read(self, top: int) -> None:
        self.buffer.move(top - self._largest_px - HALO, top + self._row_px + HALO)

    def reading_ahead(self, work: Callable[[], None]) -> None:
        """Do `work`, while other threads decode what the next `read` needs."""
        slide_map = self.buffer.slide_map
        pieces = self.buffer.upcoming(self._row_px) if slide_map.pieces.home is CPU else []
        beside(work, [partial(slide_map.prepare, piece) for piece in pieces])

    def send_ahead(self) -> None:
        """Start the next row's pixels on their way to a GPU. Call it before work that only the host does."""
        self.buffer.slide_map.pieces.send(self.buffer.upcoming(self._row_px), self.buffer.device)

    def detect(self, top: int) -> BlockRow:
        buffer, on = self.buffer, self.buffer.device
        bottom = min(top + self._row_px, buffer.height)
        new = find_runs(self._mask(top - buffer.top, bottom - buffer.top))
        new[:, 0] += top
        runs = on.xp.concatenate([on.upload(self._unfinished), new])
        found = on.download(on.xp.column_stack([runs, *find_pieces(runs)]))
        goes_on = np.zeros(len(found), bool)
        goes_on[found[found[:, 0] == bottom - 1, 3]] = bottom < buffer.height
        goes_on = goes_on[found[:, 3]]
        self._unfinished, ended = found.compress(goes_on, axis=0)[:, :3], found.compress(~goes_on, axis=0)
        large = ended[:, 4] > self._largest_px
        parts = ended.compress(~large, axis=0), ended.compress(large, axis=0)
        objects, too_large = (Masks.grouped(part[:, :3], part[:, 3]) for part in parts)
        return BlockRow(slice(top - buffer.top, bottom - buffer.top), self._without_dust(objects), too_large)

    def _mask(self, y0: int, y1: int) -> Array:
        buffer = self.buffer
        mask = buffer.device.xp.empty((y1 - y0, buffer.width), bool)
        step = buffer.block_width

        def fill_block(x0: int) -> None:
            y, x = max(y0 - HALO, 0), max(x0 - HALO, 0)
            block = foreground(buffer.levels[y : y1 + HALO, x : x0 + step + HALO], self._settings.contrast)
            mask[:, x0 : x0 + step] = block[y0 - y : y1 - y, x0 - x : x0 - x + step]

        buffer.device.map(fill_block, range(0, buffer.width, step))
        return mask

    def _without_dust(self, masks: Masks) -> Masks:
        least = math.pi / 4 * (self._settings.smallest_um / self.buffer.pixel_um) ** 2
        kept = masks.areas >= least
        small = np.flatnonzero(kept & (masks.areas < least * _PALE_SIZE**2))
        if len(small):
            darker = self.buffer.gather([sums.grey], masks[small])[0].cumsum(axis=1)
            kept[small] = (darker[:, _DARK - 1] >= _DARK_PIXELS) | (2 * darker[:, _STAINED - 1] > darker[:, -1])
        return masks[kept]
