"""A slide-map at every zoom, of which only what is looked at is read."""

from typing import Any

import cv2
import dask.array as da
import numpy as np

from gpupath.slide import SlideMap
from gpupath.slide.results import Result

_BLOCK_PX = 1024
"""The side of a block that is read at once, in the slide-map's pixels, and the most that the last level may have."""


class _Level:
    """The slide-map with squares of `step` pixels merged, as much of an array as Dask needs."""

    ndim, dtype = 3, np.dtype(np.uint8)

    def __init__(self, slide_map: SlideMap, step: int) -> None:
        self._map, self._step = slide_map, step
        self.shape = (*(-(-size // step) for size in slide_map.shape), slide_map.channels)

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        box = [end * self._step for part in key[:2] for end in (part.start, part.stop)]
        return _shrunk(self._map.region(*box), self._step)

    def lazy(self) -> da.Array:
        side = max(_BLOCK_PX // self._step, 1)
        # With a `getitem` of our own, Dask asks for whole blocks and nothing else.
        options = {"getitem": _Level.__getitem__, "name": False, "meta": np.empty((0, 0, 0), np.uint8)}
        return da.from_array(self, (side, side, -1), **options)


def pyramid(slide_map: SlideMap, result: Result) -> list[Any]:
    """Levels (y, x) or (y, x, 3), each about half as large as the last. The coarse ones are the result's overview."""
    count = max(1, int(result.features["overview_px"]).bit_length() - 1)
    levels: list[Any] = [_Level(slide_map, 2**level).lazy() for level in range(count)]
    overview = result.arrays["overview"]
    if overview.size < levels[-1].size:
        levels.append(overview)
    while max(overview.shape) > _BLOCK_PX and min(overview.shape[:2]) > 1:
        levels.append(overview := _shrunk(overview, 2))
    return [level[..., 0] if slide_map.channels == 1 else level for level in levels]


def _shrunk(image: np.ndarray, step: int) -> np.ndarray:
    height, width = image.shape[0] // step, image.shape[1] // step
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA).reshape(height, width, -1)
