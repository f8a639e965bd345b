"""An object's nuclei: the spots that are about as dense as its densest, however pale or dark the stain."""

import numpy as np

from gpupath.device import Array
from gpupath.slide.measure.pixels import ObjectPixels

_PEAK_UM2 = 12
"""An object's peak is the density that this much of it reaches, so that no granule sets it."""
_FAINTEST = 22
"""In hundredths of optical density. A lower peak is a wrinkle."""
_EDGE, _LEVELS = 0.6, 3
"""Nuclei are outlined at this share of the peak, and at the next few levels."""
_SURVIVING = 0.55
"""A nucleus that keeps less of its peak among the wide spots is pyknotic, and is looked for among all spots."""
_SOFT, _LARGE_UM2, _PALE = 2.2, 130, 40
"""A large or pale patch is a smudge if it has no edge: its foot is so many times the area of its top."""


def sums(pixels: ObjectPixels) -> Array:
    """(object, 7): the sums of `ObjectPixels.blobs` over each object's nuclei. Waits for the device."""
    counts = pixels.device.download_each(
        [pixels.histogram(each, pixels.body) for each in (pixels.spots, pixels.wide_spots)]
    )
    narrow, wide = (each[:, ::-1].cumsum(axis=1)[:, ::-1] * pixels.pixel_um**2 for each in counts)
    pyknotic = _peak(wide) < np.maximum(_SURVIVING * _peak(narrow), _FAINTEST)
    found = _outlined(pixels, pixels.wide_spots, wide * ~pyknotic[:, None])
    if (_peak(narrow)[pyknotic] >= _FAINTEST).any():
        found += _outlined(pixels, pixels.spots, narrow * pyknotic[:, None])
    return found


def _peak(reaching: np.ndarray) -> np.ndarray:
    """From the area, in square microns, that reaches each density (object, 256)."""
    return (reaching[:, 1:] >= _PEAK_UM2).sum(axis=1)


def _outlined(pixels: ObjectPixels, spots: Array, reaching: np.ndarray) -> Array:
    """The sums over what in this image are each object's nuclei."""
    peak = _peak(reaching)
    foot, top = (reaching[np.arange(len(peak)), (share * peak).astype(int)] for share in (0.4, 0.8))
    found = pixels.blobs(spots, np.where(peak < _FAINTEST, 255, (_EDGE * peak).round()), _LEVELS)
    large = found[:, 0] * pixels.pixel_um**2 > _LARGE_UM2 * pixels.device.xp.maximum(found[:, 6], 1)
    soft, pale = pixels.device.upload([foot > _SOFT * top, peak < _PALE])
    return found * ~(soft & (large | pale))[:, None]
