"""Objects among their pixels: the images that features are taken from, and the integer sums over each object.

Images and sums are made on the device when first needed. Sums have a row an object.
"""

from typing import Any

import numpy as np

from gpupath import device
from gpupath.device import Array
from gpupath.kernels import Kernel, objects
from gpupath.kernels.runs import paint_runs
from gpupath.slide.concurrency import lazy
from gpupath.slide.detect.masks import Masks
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


class ObjectPixels:
    """`colour` (y, x, channel) and `levels` (y, x) are the image in which `masks` lie."""

    def __init__(self, colour: Array, levels: Array, masks: Masks, pixel_um: float) -> None:
        self.device = on = device.of(levels)
        self.colour, self.levels, self.masks, self.pixel_um = colour, on.xp.ascontiguousarray(levels), masks, pixel_um
        self._runs, self._offsets = on.upload(masks.runs), on.upload(masks.offsets)

    @lazy
    def density(self) -> Array:
        """Optical density, which adds up where things lie on one another."""
        return self.device.ops.take(self.device.upload(DENSITY), self.levels)

    @lazy
    def coarse(self) -> Array:
        """The density without what is under three pixels wide: granules, bacteria, fibres and wrinkles."""
        return self.opened(self.density, 3)

    @lazy
    def spots(self) -> Array:
        """What rises above its surroundings and is no wider than a nucleus."""
        side = min(int(_WIDEST_NUCLEUS_UM / self.pixel_um) | 1, FARTHEST_PX - 5)
        return self.coarse - self.opened(self.coarse, side)

    @lazy
    def wide_spots(self) -> Array:
        """The spots without what is under five pixels wide, such as the lobes of a leukocyte's nucleus."""
        return self.opened(self.spots, 5)

    @lazy
    def body(self) -> Array:
        body, ones = self.device.xp.zeros(self.levels.shape, np.uint8), self.device.xp.ones(len(self._runs), np.int32)
        self.device.launch(paint_runs, body, self._runs, ones)
        return body

    @lazy
    def core(self) -> Array:
        """The objects without their outermost three pixels."""
        return self.device.ops.minimum_filter(self.body, 2 * objects.RADIUS + 1, mode="constant")

    @lazy
    def cytoplasm(self) -> Array:
        """The core, but for nuclei and three pixels around them."""
        near = self.device.ops.maximum_filter(self.spots, 2 * objects.RADIUS + 1, mode="nearest")
        return self.core & (near <= NUCLEAR).view(np.uint8)

    @lazy
    def shape(self) -> tuple[Array, Array]:
        """The corners and the sums of `kernels.objects.shape_sums`."""
        corners = self.device.xp.empty((len(self.masks), 2, objects.DIRECTIONS), np.int32)
        return corners, self._sums(objects.shape_sums, (12,), np.int64, self.device.upload(_DIRECTIONS), corners)

    @lazy
    def cytoplasm_counts(self) -> Array:
        """(object, 256): the histogram of the density of the cytoplasm."""
        return self.histogram(self.density, self.cytoplasm)

    def histogram(self, image: Array, zone: Array, shift: int = 0) -> Array:
        """(object, bin), or (object, channel, bin) if `image` has channels, in bins of 2 ** `shift` values."""
        planes = self.device.xp.ascontiguousarray(image).reshape(*zone.shape, -1)
        counts = self._sums(objects.histograms, (planes.shape[2], 256 >> shift), np.int32, zone, planes, shift)
        return counts.reshape(len(counts), *image.shape[2:], -1)

    def cooccurrences(self, distance: int) -> Array:
        """(object, level, level) for the density of the core."""
        return self._sums(objects.cooccurrences, (objects.LEVELS,) * 2, np.int32, self.core, self.density, distance)

    def blobs(self, image: Array, lows: np.ndarray | int, levels: int) -> Array:
        """(object, 7): the sums of `kernels.objects.blob_sums`, as means over the thresholds."""
        thresholds = self.device.upload(np.broadcast_to(lows, len(self.masks)), np.int32)
        return self._sums(objects.blob_sums, (7,), np.int64, image * self.body, thresholds, levels) / levels

    def responses(self, bank: np.ndarray, zone: Array) -> Array:
        """(object, pair, 4): the sums of `kernels.objects.filter_sums` for the density."""
        return self._sums(objects.filter_sums, (len(bank), 4), np.int64, zone, self.density, self.device.upload(bank))

    def around(self, distances_um: list[int]) -> Array:
        """(object, distance, 32): the level at points this far outside the hull. Beyond the image is glass."""
        on, (height, width) = self.device, self.levels.shape
        steps = np.minimum(np.array(distances_um) / self.pixel_um, FARTHEST_PX)[:, None, None] / DIRECTION_UNIT
        hull = self.shape[0][:, None, :, ::2] + self._runs[self._offsets[:-1]][:, None, :2, None]
        points = hull + on.upload(np.round(steps * _DIRECTIONS[:, ::2]), np.int64)
        y, x = points[:, :, 0], points[:, :, 1]
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        return on.xp.where(inside, self.levels.reshape(-1)[(y * width + x) * inside], np.uint8(WHITE))

    def opened(self, image: Array, side: int) -> Array:
        ops = self.device.ops
        return ops.maximum_filter(ops.minimum_filter(image, side, mode="nearest"), side, mode="nearest")

    def _sums(self, kernel: Kernel, shape: tuple[int, ...], dtype: type, *arguments: Any) -> Array:
        sums = self.device.xp.zeros((len(self.masks), *shape), dtype)
        self.device.launch(kernel, self._runs, self._offsets, *arguments, sums)
        return sums
