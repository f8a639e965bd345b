"""A label image as each nucleus's runs along x, and what an image holds within them."""

from typing import NamedTuple

import numpy as np

from gpupath import device
from gpupath.device import Array
from gpupath.errors import Error
from gpupath.kernels.intensities import LEVELS, object_intensities
from gpupath.pipeline.quality import sample_of

_LEVELS_A_DEVIATION = 4
"""A nucleus's entropy tells this many grey levels apart in one standard deviation of the whole image."""


class Runs(NamedTuple):
    """As `kernels.hulls` takes them. No table is indexed by id, so ids may be of any size."""

    shape: tuple[int, ...]
    """The label image's."""
    ids: Array
    """Ascending, in the label image's type."""
    edges: Array
    order: Array
    firsts: Array


def runs_of(labels: Array) -> Runs:
    """The runs of `labels`, (z, y, x) or (y, x), on its device."""
    on = device.of(labels)
    xp, width = on.xp, labels.shape[-1]
    rows = labels.reshape(-1, width)
    changes = xp.empty((len(rows), width + 1), np.bool_)
    xp.not_equal(rows[:, 1:], rows[:, :-1], out=changes[:, 1:-1])
    changes[:, 0], changes[:, -1] = rows[:, 0] != 0, rows[:, -1] != 0
    changes[-1, -1] = True  # so that there is always a run of background, to sort first
    edges = xp.flatnonzero(changes)  # waits for the device
    row, x = xp.divmod(edges, width + 1)
    values = xp.where(x < width, rows[row, xp.minimum(x, width - 1)], 0)
    order = xp.argsort(values)  # waits for the device
    values = values[order]
    firsts = xp.flatnonzero(values[1:] != values[:-1]) + 1  # waits for the device
    return Runs(labels.shape, values[firsts], edges, order, firsts)


def histograms(runs: Runs, image: Array) -> Array:
    """What `object_intensities` gives for each nucleus in `image`, on the device. Colour is averaged."""
    on = device.of(runs.edges)
    image = on.upload(image)
    if image.shape not in (runs.shape, (*runs.shape, 3)):
        raise Error(f"An image to measure has the shape {image.shape}, and its nuclei have {runs.shape}.")
    if image.shape != runs.shape:
        image = image.mean(axis=-1, dtype=np.float32)
    if image.dtype.name not in object_intensities.types:
        image = image.astype(np.float32)
    step = (sample_of(image).astype(float).std() / _LEVELS_A_DEVIATION).clip(1e-30).astype(np.float32).reshape(1)
    table = on.xp.zeros((len(runs.ids), LEVELS + 1))
    on.launch(object_intensities, image.reshape(-1, runs.shape[-1]), runs.edges, runs.order, runs.firsts, step, table)
    return table


def intensities(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From `histograms`: each nucleus's mean value, and the Shannon entropy of its values in bits."""
    shares = table[:, :LEVELS] / table[:, :LEVELS].sum(axis=1, keepdims=True)
    return table[:, LEVELS], (shares * np.log2(1 / np.where(shares > 0, shares, 1))).sum(axis=1)
