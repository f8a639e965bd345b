"""How sharp a slide is, from the width of the edges in its objects' pictures."""

from functools import cache

import numpy as np

from gpupath import device
from gpupath.device import Array

TOLERANCE = 0.25
"""The share by which a slide may always be less sharp than the least sharp of a model's training slides."""

_FAR_PX = 6
_FINEST_UM = 0.5
"""Added to every width in quadrature: what is finer than this does not reach the features."""
_MOST_CROPS = 36


def sharpness(crops: Array, pixel_um: float) -> float:
    """One over the width (sigma, in um) of the strongest edges: the median over uint8 crops (crop, y, x, channel).

    A sharp edge rises as much between neighbouring pixels as over `_FAR_PX`, and a blurred one far less. Fourth
    powers make the edges outweigh the noise, and the ratio ignores the strength of the stain. NaN with no crops.
    """
    if not len(crops) or min(crops.shape[1:3]) <= _FAR_PX:
        return np.nan
    on = device.of(crops)
    green = crops[:_MOST_CROPS, ..., crops.shape[3] // 2].astype(np.float32)
    powers = []
    for lag in (1, _FAR_PX):
        for rise in (green[:, lag:] - green[:, :-lag], green[:, :, lag:] - green[:, :, :-lag]):
            rise *= rise
            rise *= rise
            powers.append(rise.sum(axis=(1, 2)))
    near, far = on.download(on.xp.stack(powers)).astype(float).reshape(2, 2, -1).sum(axis=1)
    ratios, widths_px = _ideal_edges()
    width_px = np.interp(np.median(near / np.maximum(far, 1)), ratios, widths_px)
    return round(float(1 / np.hypot(width_px * pixel_um, _FINEST_UM)), 3)


@cache
def _ideal_edges() -> tuple[np.ndarray, np.ndarray]:
    """The ratio, ascending, for steps under Gaussian blurs of known widths in pixels, seen through square pixels."""
    widths, fine = np.geomspace(12, 0.05, 80), 8
    slopes = np.exp(-0.5 * (np.arange(-48, 48, 1 / fine) / np.hypot(widths, 12**-0.5)[:, None]) ** 2)
    steps = slopes.cumsum(axis=1)
    near, far = (((steps[:, lag:] - steps[:, :-lag]) ** 4).sum(axis=1) for lag in (fine, fine * _FAR_PX))
    return near / far, widths
