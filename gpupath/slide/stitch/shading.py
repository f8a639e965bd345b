"""The gain that makes bare glass equally bright everywhere: from a blank, or else from the glass in the tiles."""

from collections.abc import Sequence

import numpy as np

from gpupath.device import Array, to_host
from gpupath.errors import Error

WHITE = 240
"""Bare glass on a slide-map, in every channel. The room above it keeps noise and halos from being clipped."""

SAMPLED_TILES = 8

_SAMPLES_ACROSS = 48
_BACKGROUND_TOLERANCE = 0.025
"""Glass is within this share of its own typical brightness."""
_EVEN = 0.01
"""Estimated shading that stays within this share of its mean is taken for none."""
_DIMMEST = 0.1


def gain(
    tiles: Sequence[Array], blank: np.ndarray | None = None, estimate: bool = True, skipped: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """The float32 factors for a tile: (y, x, channels), or (1, x, channels) if the light is even.

    `tiles` are a few of the slide's, as (y, x, channels). Without a blank, shading is estimated if `estimate`.
    `skipped` has, for each, the boxes that were not scanned, and so say nothing about the glass.
    """
    height, width = tiles[0].shape[:2]
    step = max(4, round(np.sqrt(height * width) / _SAMPLES_ACROSS))
    samples = [_sample(tile, step) for tile in tiles]
    flat = (
        _from_blank(blank)
        if blank is not None
        else _from_background(samples, step, (height, width))
        if estimate
        else None
    )
    if flat is not None:
        samples = [sample / flat[::step, ::step] for sample in samples]
    scanned = [np.ones(sample.shape[:2], bool) for sample in samples]
    for mask, boxes in zip(scanned, skipped, strict=False):
        for y0, y1, x0, x1 in (-(-boxes // step)).tolist():
            mask[y0:y1, x0:x1] = False
    pixels = np.concatenate([sample[mask] for sample, mask in zip(samples, scanned, strict=True)])
    level = _background_level(pixels if len(pixels) else samples[0][0])
    scale = np.tile(WHITE / np.where(level > 0, level, WHITE), (1, width, 1)).astype(np.float32)
    return scale if flat is None else scale / flat


def _sample(tile: Array, step: int) -> np.ndarray:
    """Every `step`-th pixel, with most of the noise taken off by the median of its neighbours."""
    import cv2

    sample = np.ascontiguousarray(to_host(tile[::step, ::step]), np.float32)
    return cv2.medianBlur(sample, 3).reshape(sample.shape)


def _background_level(pixels: np.ndarray) -> np.ndarray:
    """The colour of the brightest mode among (n, channels) pixels."""
    grey = pixels.mean(axis=1)
    level = np.quantile(grey, 0.98, method="lower")
    for _ in range(4):
        background = np.abs(grey - level) <= _BACKGROUND_TOLERANCE * abs(level)
        level = np.quantile(grey[background], 0.5, method="lower")
    return np.median(pixels[background], axis=0)


def _from_blank(blank: np.ndarray) -> np.ndarray:
    """Smoothed just enough to add no noise, so that dust on the optics is divided out too."""
    import cv2

    flat: np.ndarray = cv2.blur(blank.astype(np.float32), (5, 5)).reshape(blank.shape)
    typical = np.median(flat[::8, ::8], axis=(0, 1))
    if (typical <= 0).any() or (flat[::8, ::8] < _DIMMEST * typical).mean() > 0.1:
        raise Error("The blank is dark. It must be an image of bare glass, with the lamp on.")
    flat /= np.tile(typical, (blank.shape[1], 1))
    return np.maximum(flat, _DIMMEST, out=flat)


def _from_background(samples: Sequence[np.ndarray], step: int, shape: tuple[int, int]) -> np.ndarray | None:
    """A polynomial through the glass of all samples, or None if it is level.

    Objects only darken, so the fit starts from the brightest sample at each place and sheds what lies below it.
    """
    import cv2

    logs = np.log(np.maximum(samples, 1e-3 * np.max(samples) or 1), dtype=float)
    logs = logs.reshape(len(samples), -1, logs.shape[-1])
    grey = logs.mean(axis=2)
    terms = _terms(*(np.arange(0, size, step) / size for size in shape))
    if len(terms) < 10 * terms.shape[1]:
        return None

    def fit(values: np.ndarray, used: np.ndarray, count: int) -> np.ndarray:
        weighted = terms[:, :count].T * used.sum(axis=0)
        sums = terms[:, :count].T @ (values * used[..., None]).sum(axis=0)
        return np.linalg.lstsq(weighted @ terms[:, :count], sums)[0]

    background = grey >= grey.max(axis=0)
    for count, below in [(6, 0.1), (6, 0.05), (6, 0.03), (6, 0.02), (15, 0.02), (15, 0.015), (15, 0.015)]:
        residual = grey - terms[:, :count] @ fit(grey[..., None], background, count)[:, 0]
        background = (residual > -below) & (residual < 0.3)
    coefficients = fit(logs, background, terms.shape[1])
    if np.ptp(terms @ coefficients, axis=0).max() < 2 * _EVEN:
        return None
    coarse = _terms(*[(np.arange(128) + 0.5) / 128] * 2) @ coefficients
    light = np.maximum(np.exp(coarse - coarse.max(axis=0)), _DIMMEST).reshape(128, 128, -1).astype(np.float32)
    return cv2.resize(light, shape[::-1]).reshape(*shape, -1)


def _terms(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The 15 monomials up to the fourth degree, lowest first, over the grid of `y` by `x` in 0 to 1."""
    powers = [(power, degree - power) for degree in range(5) for power in range(degree + 1)]
    return np.stack([np.outer((2 * y - 1) ** i, (2 * x - 1) ** j).ravel() for i, j in powers], axis=1)
