"""The slide-map: one corrected image of the whole slide, made a region at a time and never held whole."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpupath.device import CPU, Array, Device
from gpupath.kernels.place import place
from gpupath.slide.stitch.shading import WHITE
from gpupath.slide.stitch.tiles import TileCache


class Doubts(NamedTuple):
    """What is wrong with a slide-map, or not known about it."""

    rejections: Sequence[str] = ()
    """Reasons not to trust it at all."""
    stage: Sequence[str] = ()
    """Reasons to send no stage by it."""
    layout: bool = False
    """For want of the stage's axes, the tiles may also lie in the wrong order. What lies in one tile is unharmed."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SlideMap:
    """A slide, as `read` gives it. Its methods may be called from several threads."""

    shape: tuple[int, int]
    pixel_um: float
    tiles: pd.DataFrame
    """A row a tile: `name`, its corner `y_px` and `x_px`, `registered`, `status`, `stage_y_um` and `stage_x_um`."""
    facts: dict[str, Any]
    """The `Facts` that reopen it, as JSON values."""
    path: Path | None
    simulated: bool
    to_stage_matrix: np.ndarray
    """3 x 2: a row of pixel (y, x, 1) times this is the stage's (y, x) in micrometres."""
    pieces: TileCache
    boxes: np.ndarray
    """The y0, y1, x0, x1 of each part of the map. Where they overlap, the later one shows."""
    sources: np.ndarray
    """For each box, the piece that it shows, and the y and x in that piece at which it starts."""
    gain: np.ndarray
    find_checksum: Callable[[], str | None]
    find_doubts: Callable[[], Doubts]
    find_fill: Callable[[int], np.ndarray] | None = None
    """For one large image: the boxes of the map that a piece fills with one colour, because they were not scanned."""
    measured_overlap: list[float] | None = None
    """For a grid whose overlap was not given: the share of a tile that its neighbours repeat, along y and x."""
    earlier_checksums: Callable[[pd.DataFrame], Iterable[str | None]] = lambda tiles: ()
    """For such a grid: what a result of format 1 may have in place of `checksum`, given its table of `tiles`."""
    _gains: dict[Device, Array] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __repr__(self) -> str:
        return f"SlideMap({self.shape[0]} x {self.shape[1]} pixels of {self.pixel_um:g} um, tiles: {len(self.tiles)})"

    @property
    def channels(self) -> int:
        """1 for grey, 3 for RGB."""
        return self.pieces.shape[2]

    @cached_property
    def checksum(self) -> str | None:
        """Of the pixels and positions; None if the pixels were never on the host. Reads any tile not yet read."""
        return self.find_checksum()

    @cached_property
    def doubts(self) -> Doubts:
        """What is wrong with the map, or not known about it. Looks at tiles from all over the slide."""
        return self.find_doubts()

    @property
    def rejections(self) -> list[str]:
        """Reasons not to trust the map, such as a failed stitch and its likely cause."""
        return list(self.doubts.rejections)

    def region(self, y0: int, y1: int, x0: int, x1: int, device: Device = CPU) -> Array:
        """Corrected pixels on `device`, as uint8 (y, x, channels). Glass, and all that was not imaged, is `WHITE`."""
        channels = self.channels
        low, high = np.maximum([y0, x0], 0), np.minimum([y1, x1], self.shape)
        starts, stops = np.maximum(self.boxes[:, ::2], low), np.minimum(self.boxes[:, 1::2], high)
        hit = np.flatnonzero((stops > starts).all(axis=1))
        pieces = self.pieces.fetch(self.sources[hit, 0].tolist(), device)
        with self._lock:
            if device not in self._gains:
                self._gains[device] = device.upload(self.gain.reshape(len(self.gain), -1))
        rows = device.xp.empty((y1 - y0, (x1 - x0) * channels), np.uint8)
        if (high - low).tolist() != [y1 - y0, x1 - x0] or len(_within(self._gaps, y0, y1, x0, x1)):
            rows.fill(WHITE)
        # The size of each part, where it starts in its piece, and where in the region.
        parts = np.hstack([stops - starts, starts - self.boxes[:, ::2] + self.sources[:, 1:], starts - (y0, x0)])[hit]
        for piece, part in zip(pieces, (parts * ((1, channels) * 3)).tolist(), strict=True):
            device.launch(place, piece.reshape(len(piece), -1), self._gains[device], *part, rows)
        region = rows.reshape(y1 - y0, x1 - x0, channels)
        for top, bottom, left, right in (self._fills(y0, y1, x0, x1) - (y0, y0, x0, x0)).tolist():
            region[top:bottom, left:right] = WHITE
        return region

    def upcoming(self, y0: int, y1: int) -> list[int]:
        """The pieces that show in these rows, from the top, as far as their cache can hold them at once."""
        hit = np.flatnonzero((self.boxes[:, 0] < y1) & (self.boxes[:, 1] > y0) & (y0 < y1))
        pieces = self.sources[hit[np.argsort(self.boxes[hit, 0], kind="stable")], 0]
        return list(dict.fromkeys(pieces.tolist()))[: self.pieces.capacity]

    def prepare(self, piece: int) -> None:
        """Do the host's work on a piece before `region` needs it: decode and hash it, and look for a fill."""
        self.pieces[piece]
        if self.find_fill:
            self.find_fill(piece)

    def unscanned(self, y0: int, y1: int, x0: int, x1: int) -> np.ndarray:
        """Boxes (n, 4) of y0, y1, x0, x1 that together are what was not imaged of this part of the map."""
        return np.vstack([_within(self._gaps, y0, y1, x0, x1), self._fills(y0, y1, x0, x1)])

    def _fills(self, y0: int, y1: int, x0: int, x1: int) -> np.ndarray:
        if self.find_fill is None:
            return np.empty((0, 4), int)
        top, bottom, left, right = self.boxes.T
        pieces = np.flatnonzero((top < y1) & (bottom > y0) & (left < x1) & (right > x0)).tolist()
        return _within(np.vstack([np.empty((0, 4), int), *map(self.find_fill, pieces)]), y0, y1, x0, x1)

    def to_stage(self, y_px: ArrayLike, x_px: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The stage's y and x, in micrometres, that bring these pixels onto the optical axis.

        Where `doubts.stage` has a reason, they rest on an assumed origin or assumed axes.
        """
        y, x = np.broadcast_arrays(np.asarray(y_px, float), np.asarray(x_px, float))
        stage = np.stack([y, x, np.ones_like(y)], axis=-1) @ self.to_stage_matrix
        return stage[..., 0], stage[..., 1]

    def covered(self, y0: ArrayLike, y1: ArrayLike, x0: ArrayLike, x1: ArrayLike) -> np.ndarray:
        """Whether each box lies wholly on imaged ground."""
        top, bottom, left, right = np.broadcast_arrays(y0, y1, x0, x1)
        whole = np.array((top >= 0) & (left >= 0) & (bottom <= self.shape[0]) & (right <= self.shape[1]))
        for gap in self.unscanned(top.min(), bottom.max(), left.min(), right.max()) if whole.any() else ():
            whole &= (bottom <= gap[0]) | (top >= gap[1]) | (right <= gap[2]) | (left >= gap[3])
        return whole

    def on_seam(self, y0: np.ndarray, y1: np.ndarray, x0: np.ndarray, x1: np.ndarray) -> np.ndarray:
        """Whether each box reaches into more than one tile."""
        touched = sum(
            (y1 > top) & (y0 < bottom) & (x1 > left) & (x0 < right) for top, bottom, left, right in self.boxes
        )
        return np.asarray(touched > 1)

    @cached_property
    def _gaps(self) -> np.ndarray:
        """Boxes that together are what no tile shows, from a sweep down the map."""
        boxes = np.clip(self.boxes, 0, np.repeat(self.shape, 2))
        boxes = boxes[np.argsort(boxes[:, 2])]
        since: dict[tuple[int, int], int] = {}
        gaps = []
        for y in np.union1d(boxes[:, :2], [0, self.shape[0]]).tolist():
            row = boxes[(boxes[:, 0] <= y) & (y < boxes[:, 1])]
            lefts, rights = np.append(0, np.maximum.accumulate(row[:, 3])), np.append(row[:, 2], self.shape[1])
            bare = (lefts < rights) & (y < self.shape[0])
            spans = set(zip(lefts[bare].tolist(), rights[bare].tolist(), strict=True))
            gaps += [(start, y, *span) for span, start in since.items() if span not in spans]
            since = {span: since.get(span, y) for span in spans}
        return np.array(gaps, int).reshape(-1, 4)


def _within(boxes: np.ndarray, y0: int, y1: int, x0: int, x1: int) -> np.ndarray:
    """The parts of these boxes that lie inside another."""
    cut = np.clip(boxes, (y0, y0, x0, x0), (y1, y1, x1, x1))
    return cut[(cut[:, 1] > cut[:, 0]) & (cut[:, 3] > cut[:, 2])]
