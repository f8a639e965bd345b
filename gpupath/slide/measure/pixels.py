"""Objects among their pixels: the images that features are taken from, and the integer sums over each object.

Images stay on the device and are made when first needed. Sums come back to the host, a row an object.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpupath import device
from gpupath.device import Array
from gpupath.kernels import Kernel, objects
from gpupath.kernels.runs import paint_runs
from gpupath.slide.detect.masks import Masks
from gpupath.slide.measure.statistics import Histograms
from gpupath.slide.stitch.shading import WHITE

UNIT = 100
"""Optical density (the natural logarithm of the glass's level over the pixel's) is held in hundredths."""
DENSITY = np.round(-UNIT * np.log(np.clip(np.arange(256), 1, WHITE) / WHITE)).clip(0, 255).astype(np.uint8)
NUCLEAR = 45
"""A spot that rises further above its surroundings is no part of the cytoplasm."""

DIRECTION_UNIT = 1024
ANGLES = np.arange(objects.DIRECTIONS) * 2 * np.pi / objects.DIRECTIONS
_DIRECTIONS = np.round(DIRECTION_UNIT * np.array([np.sin(ANGLES), np.cos(ANGLES)])).astype(np.int32)
_WIDEST_NUCLEUS_UM = 15
FARTHEST_PX = 40
"""No feature looks farther outside an object. It is less than the blocks' halo."""


class Shape(NamedTuple):
    """What `kernels.objects.shape_sums` gives."""

    corners: np.ndarray
    sums: np.ndarray


class ObjectPixels:
    """`colour` (y, x, channel) and `levels` (y, x) are the image in which `masks` lie."""

    def __init__(self, colour: Array, levels: Array, masks: Masks, pixel_um: float) -> None:
        self.device = on = device.of(levels)
        self.colour, self.levels, self.masks, self.pixel_um = colour, on.xp.ascontiguousarray(levels), masks, pixel_um
        self._runs, self._offsets = on.upload(masks.runs), on.upload(masks.offsets)

    @cached_property
    def density(self) -> Array:
        """Optical density, which adds up where things lie on one another."""
        return self.device.ops.take(self.device.upload(DENSITY), self.levels)

    @cached_property
    def coarse(self) -> Array:
        """The density without what is under three pixels wide: granules, bacteria, fibres and wrinkles."""
        return self.opened(self.density, 3)

    @cached_property
    def spots(self) -> Array:
        """What rises above its surroundings and is no wider than a nucleus."""
        side = min(int(_WIDEST_NUCLEUS_UM / self.pixel_um) | 1, FARTHEST_PX - 5)
        return self.coarse - self.opened(self.coarse, side)

    @cached_property
    def wide_spots(self) -> Array:
        """The spots without what is under five pixels wide, such as the lobes of a leukocyte's nucleus."""
        return self.opened(self.spots, 5)

    @cached_property
    def body(self) -> Array:
        body, ones = self.device.xp.zeros(self.levels.shape, np.uint8), self.device.xp.ones(len(self._runs), np.int32)
        self.device.launch(paint_runs, body, self._runs, ones)
        return body

    @cached_property
    def core(self) -> Array:
        """The objects without their outermost three pixels."""
        return self.device.ops.minimum_filter(self.body, 2 * objects.RADIUS + 1, mode="constant")

    @cached_property
    def cytoplasm(self) -> Array:
        """The core, but for nuclei and three pixels around them."""
        near = self.device.ops.maximum_filter(self.spots, 2 * objects.RADIUS + 1, mode="nearest")
        return self.core & (near <= NUCLEAR).view(np.uint8)

    @cached_property
    def shape(self) -> Shape:
        corners = self.device.xp.empty((len(self.masks), 2, objects.DIRECTIONS), np.int32)
        sums = self._sums(objects.shape_sums, (12,), np.int64, self.device.upload(_DIRECTIONS), corners)
        return Shape(self.device.download(corners), self.device.download(sums))

    @cached_property
    def grey_counts(self) -> np.ndarray:
        """(object, 256): the histogram of the levels."""
        return self.histograms(self.levels, self.body)[:, 0]

    @cached_property
    def cytoplasm_counts(self) -> np.ndarray:
        """(object, 256): the histogram of the density of the cytoplasm."""
        return self.histograms(self.density, self.cytoplasm)[:, 0]

    @cached_property
    def sheet(self) -> np.ndarray:
        """The density of one layer of each object's cytoplasm: its lower tercile, in hundredths."""
        return np.maximum(Histograms(self.cytoplasm_counts).quantile(1 / 3), 1)

    def histograms(self, image: Array, zone: Array, shift: int = 0) -> np.ndarray:
        """(object, channel, bin), in bins of 2 ** `shift` values."""
        image = self.device.xp.ascontiguousarray(image).reshape(*zone.shape, -1)
        shape = (image.shape[2], 256 >> shift)
        return self.device.download(self._sums(objects.histograms, shape, np.int32, zone, image, shift))

    def cooccurrences(self, distance: int) -> Array:
        """(object, level, level) for the density of the core. Being large, the tables stay on the device."""
        return self._sums(objects.cooccurrences, (objects.LEVELS,) * 2, np.int32, self.core, self.density, distance)

    def blobs(self, image: Array, lows: np.ndarray | int, levels: int) -> np.ndarray:
        """(object, 7): the sums of `kernels.objects.blob_sums`, as means over the thresholds."""
        thresholds = self.device.upload(np.broadcast_to(lows, len(self.masks)), np.int32)
        sums = self._sums(objects.blob_sums, (7,), np.int64, image * self.body, thresholds, levels)
        return self.device.download(sums) / levels

    def responses(self, bank: np.ndarray, zone: Array) -> np.ndarray:
        """(object, pair, 4): the sums of `kernels.objects.filter_sums` for the density."""
        arguments = (zone, self.density, self.device.upload(bank))
        return self.device.download(self._sums(objects.filter_sums, (len(bank), 4), np.int64, *arguments))

    def around(self, distances_um: list[int]) -> np.ndarray:
        """(object, distance, 32): the density at points this far outside the hull. Beyond the image it is zero."""
        steps = np.minimum(np.array(distances_um) / self.pixel_um, FARTHEST_PX)[:, None, None] / DIRECTION_UNIT
        origins = self.masks.runs[self.masks.offsets[:-1], :2]
        hull = self.shape.corners[:, None, :, ::2] + origins[:, None, :, None]
        y, x = np.moveaxis(hull + np.round(steps * _DIRECTIONS[:, ::2]).astype(int), 2, 0)
        height, width = self.levels.shape
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        levels = self.levels.reshape(-1)[self.device.upload((y * width + x) * inside)]
        return DENSITY[self.device.download(levels)] * inside

    def opened(self, image: Array, side: int) -> Array:
        ops = self.device.ops
        return ops.maximum_filter(ops.minimum_filter(image, side, mode="nearest"), side, mode="nearest")

    def _sums(self, kernel: Kernel, shape: tuple[int, ...], dtype: type, *arguments: Any) -> Array:
        sums = self.device.xp.zeros((len(self.masks), *shape), dtype)
        self.device.launch(kernel, self._runs, self._offsets, *arguments, sums)
        return sums
