"""Outlines, and the way between them and pixels.

Coordinates are (y, x) in pixels from the image's corner, as in QuPath: pixel (0, 0) spans 0 to 1 on each axis.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpupath.io.files import require_memory


@dataclass(frozen=True, eq=False)
class Outline:
    """One marked region in one plane."""

    polygons: Sequence[Sequence[np.ndarray]]
    """For each piece, its outer ring and then its holes, each as (corner, 2)."""
    label: str | None = None
    plane: int = 0
    name: str | None = None
    measurements: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def from_mask(cls, mask: np.ndarray, origin: Sequence[int] = (0, 0), **fields: Any) -> Outline:
        """Follow the pixel edges of a 2-D mask whose corner is at `origin`, so that `mask` gives it back exactly."""
        import cv2

        # At twice the size, each border pixel stands for one corner of an original pixel.
        count, pieces = cv2.connectedComponents((mask != 0).view(np.uint8).repeat(2, 0).repeat(2, 1), connectivity=4)
        polygons = []
        for piece in range(1, count):
            contours, _ = cv2.findContours((pieces == piece).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
            rings = [(contour.reshape(-1, 2)[:, ::-1] + 1) // 2 + np.asarray(origin) for contour in contours]
            polygons.append([ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)] for ring in rings])
        return cls(polygons, **fields)

    def mask(self, shape: Sequence[int]) -> tuple[tuple[slice, slice], np.ndarray]:
        """The outline's box within an image of `shape` (y, x), and the pixels of the box whose centres it holds."""
        corners = np.concatenate([ring for polygon in self.polygons for ring in polygon])
        low, high = (_first_pixel(bound, 0, shape[:2]) for bound in (corners.min(axis=0), corners.max(axis=0)))
        height, width = (high - low).tolist()
        require_memory(3 * height * width, f"An outline of {height:,} x {width:,} pixels")
        inside = np.zeros((height, width), bool)
        for polygon in self.polygons:
            inside |= _fill([ring - low for ring in polygon], height, width)
        return (slice(int(low[0]), int(high[0])), slice(int(low[1]), int(high[1]))), inside


def _first_pixel(coordinate: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """The first pixel whose centre is at or after `coordinate`."""
    return np.clip(np.ceil(coordinate - 0.5), low, high).astype(np.int64)


def _fill(rings: Sequence[np.ndarray], height: int, width: int) -> np.ndarray:
    """The even-odd rule: each edge flips every row that it crosses, from the crossing onwards."""
    y0, x0 = np.concatenate(rings).T
    y1, x1 = np.concatenate([np.roll(ring, 1, axis=0) for ring in rings]).T
    first = _first_pixel(np.minimum(y0, y1), 0, height)
    counts = _first_pixel(np.maximum(y0, y1), 0, height) - first
    require_memory(64 * int(counts.sum()), f"An outline of {len(y0):,} corners")
    edge = np.repeat(np.arange(len(y0)), counts)
    row = np.arange(len(edge)) + (first - counts.cumsum() + counts)[edge]
    crossing = x0[edge] + (row + 0.5 - y0[edge]) / (y1 - y0)[edge] * (x1 - x0)[edge]
    flips = np.zeros((height, width + 1), bool)
    np.logical_xor.at(flips, (row, _first_pixel(crossing, 0, width)), True)
    return np.logical_xor.accumulate(flips, axis=1)[:, :width]
