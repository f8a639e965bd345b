"""The repair of cosmic rays and hot pixels, for those who ask for it."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpupath.spectra.calibrate.quality import Points
from gpupath.spectra.measurement import Measurement

_WIDEST = 3
_SIDE = 3
"""The points on each side of a spike that show how rough the spectrum is there."""
_NOISES, _CONTRAST = 6.0, 4.0
"""A spike rises by this many times its channel's noise, and the largest step beside it. A real band has flanks."""


def repaired(site: Measurement, masked: np.ndarray) -> tuple[Measurement, int]:
    """The site with a straight line under each spike up to three points wide, and the number of points replaced."""
    rows, columns = np.nonzero(~masked & ~np.isnan(site.intensity))
    if len(rows) < _WIDEST + 2 * _SIDE:
        return site, 0
    points = Points(rows, site.emission_nm[columns], site.intensity[rows, columns], len(site.channels))
    spiked = np.zeros(len(rows), bool)
    for width in range(1, _WIDEST + 1):
        windows = sliding_window_view(points.y, width + 2 * _SIDE)
        left, middle, right = np.split(windows, [_SIDE, -_SIDE], axis=1)
        height = middle.min(axis=1) - np.maximum(left[:, -1], right[:, 0])
        roughness = np.abs(np.hstack([np.diff(left), np.diff(right)])).max(axis=1)
        own = rows[: len(windows)]
        found = (own == rows[-len(windows) :]) & (
            height > np.maximum(_NOISES * points.noise[own], _CONTRAST * roughness)
        )
        spiked[np.flatnonzero(found)[:, None] + _SIDE + np.arange(width)] = True
    if not spiked.any():
        return site, 0
    intensity = site.intensity.copy()
    intensity[rows[spiked], columns[spiked]] = np.interp(
        np.flatnonzero(spiked), np.flatnonzero(~spiked), points.y[~spiked]
    )
    return replace(site, intensity=intensity), int(spiked.sum())
