"""Finding and measuring the objects of one image, as plain functions of arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpupath import device
from gpupath.device import Array
from gpupath.errors import Error
from gpupath.io.arrays import as_array
from gpupath.keywords import takes
from gpupath.slide.blocks import BlockDetector, RowBuffer
from gpupath.slide.detect.masks import Masks, find_runs
from gpupath.slide.measure.features import FEATURES, Objects, check_names, compute, tables_for
from gpupath.slide.reading import read
from gpupath.slide.settings import Settings

_MOST_OBJECTS = 8192
"""Measured at once: their tables grow with their number."""


@takes(settings=Settings)
def detect_objects(image: Array, *, pixel_um: float, **settings: Any) -> Array:
    """Find the objects of one image. Cells that overlap are one object.

    Args:
        image: Grey (y, x) or RGB (y, x, 3), from NumPy or CuPy, with objects darker than the glass.
        pixel_um: The size of a pixel on the slide.

    Returns:
        int32 labels (y, x) on the image's device, from 1 in raster order.

    Example:
        >>> labels = slide.detect_objects(image, pixel_um=0.5)
    """
    on, slide_map = device.of(image), read(image, pixel_um=pixel_um)
    detector = BlockDetector(slide_map, Settings.parse(settings), on)
    parts = []
    for top in detector.tops():
        detector.read(top)
        block_row = detector.detect(top)
        parts += [block_row.objects, block_row.too_large]
    masks = Masks.joined(parts)
    return label_image(
        masks, numbers(masks), detector.buffer.factor, (0, slide_map.shape[0], 0, slide_map.shape[1]), on
    )


@takes(settings=Settings)
def measure_objects(
    image: Array, labels: Array, *, pixel_um: float, features: Sequence[str] = FEATURES, **settings: Any
) -> pd.DataFrame:
    """Measure labelled objects. A feature is NaN where an object is too small or too even to have it.

    Args:
        image: Grey (y, x) or RGB (y, x, 3), from NumPy or CuPy.
        labels: Integers (y, x), with 0 for the glass: from `detect_objects`, or your own.
        pixel_um: The size of a pixel on the slide.
        features: Those of `FEATURES` that are wanted.

    Returns:
        A row for each label: its `id`, and the features.

    Example:
        >>> slide.measure_objects(image, labels, pixel_um=0.5, features=["area_um2", "solidity"])
    """
    check_names(features)
    on, slide_map = device.of(image), read(image, pixel_um=pixel_um)
    labels = on.upload(as_array(labels, "labels"))
    if labels.dtype.kind == "f" and bool(((labels == on.xp.rint(labels)) & (abs(labels) < np.float64(2**31))).all()):
        labels = labels.astype(np.int32)
    if labels.shape != slide_map.shape or labels.dtype.kind not in "biu" or int(labels.min()) < 0:
        raise Error(
            f"labels are {labels.dtype} of the shape {labels.shape}: they must be whole numbers, none negative, in "
            f"the image's shape {slide_map.shape}."
        )
    buffer = RowBuffer(slide_map, Settings.parse(settings), on)
    buffer.move(0, buffer.height)
    ids, masks = _merged(labels, buffer.factor)
    return pd.DataFrame({"id": ids} | dict(zip(features, measure(buffer, masks, features).T, strict=True)))


def measure(buffer: RowBuffer, masks: Masks, features: Sequence[str]) -> np.ndarray:
    """(object, feature), for objects that lie within the buffer."""
    rows = np.empty((len(masks), len(features)))
    tables = tables_for(features)
    from_the_left = np.argsort(masks.boxes[:, 2], kind="stable")
    for first in range(0, len(masks), _MOST_OBJECTS):
        part = from_the_left[first : first + _MOST_OBJECTS]
        own = masks[part]
        sums = dict(zip(tables, buffer.gather(tables, own), strict=True))
        rows[part] = compute(Objects(own, buffer.pixel_um, sums), features)
    return rows


def numbers(masks: Masks) -> np.ndarray:
    """An id for each object: from 1, in the raster order of their first pixels."""
    y, x = masks.runs[masks.offsets[:-1], :2].T
    return np.argsort(np.lexsort((x, y))) + 1


def label_image(masks: Masks, ids: np.ndarray, factor: int, box: Sequence[int], on: device.Device) -> Array:
    """The part y0, y1, x0, x1 of the label image, in the slide-map's own pixels, of masks in merged ones."""
    y0, y1, x0, x1 = box
    top, bottom, left, right = masks.boxes.T * factor
    near = np.flatnonzero((top < y1) & (bottom > y0) & (left < x1) & (right > x0))
    shown = masks[near]
    runs = (shown.runs * factor).repeat(factor, axis=0)
    runs[:, 0] += np.arange(len(runs), dtype=np.int32) % factor
    return Masks(runs, shown.offsets * factor).paint(ids[near], box, on)


def _merged(labels: Array, factor: int) -> tuple[np.ndarray, Masks]:
    """The ids in a label image, and their masks in merged pixels. Each keeps at least one pixel."""
    on = device.of(labels)

    def runs_and_ids(image: Array) -> tuple[np.ndarray, np.ndarray]:
        runs = find_runs(image)
        return on.download(runs), on.download(image[runs[:, 0], runs[:, 1]]).astype(np.int64)

    # Each square takes the label of its middle pixel; the last ones may be cut short.
    y, x = (np.minimum(np.arange(0, size, factor) + (factor - 1) // 2, size - 1) for size in labels.shape)
    runs, owners = runs_and_ids(labels[on.upload(y)].take(on.upload(x), axis=1))
    fine, fine_owners = runs_and_ids(labels)
    ids, firsts = np.unique(fine_owners, return_index=True)
    lost = ~np.isin(ids, owners)
    points = fine[firsts[lost]][:, [0, 1, 1]] // factor + np.array([0, 0, 1], np.int32)
    return ids, Masks.grouped(np.concatenate([runs, points]), np.concatenate([owners, ids[lost]]))
