"""The two kinds of picture that the console shows, and the drawing of frames."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

SIDE_PX = 720
"""About the longest side of a picture on the screen."""
SATURATED, CHOSEN, OTHER = (255, 40, 130), (255, 214, 64), (90, 190, 255)
"""The colours of saturated pixels, and of the outlines of the objects that count and of the rest."""

_CONTRAST = (0.002, 0.998)
"""The quantiles that become black and white."""


class Image(NamedTuple):
    pixels: np.ndarray
    """uint8 (y, x, 3)."""
    caption: str


class Line(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    """NaN leaves a gap."""
    style: Literal["main", "faint", "reference"] = "main"
    name: str = ""
    """For the legend, if it is to be in it."""


class Plot(NamedTuple):
    lines: Sequence[Line]
    x_label: str
    caption: str
    ceiling: float = np.inf
    """Points at or above it are marked as saturated."""


Picture: TypeAlias = Image | Plot


def thinned(frame: np.ndarray, side_px: int = SIDE_PX) -> np.ndarray:
    """A view of every nth pixel of an image, with no side much longer than `side_px`."""
    step = max(round(max(frame.shape[:2]) / side_px), 1)
    return frame[::step, ::step]


def limits(frame: np.ndarray) -> tuple[float, float]:
    """The values to show as black and as white. A colour camera's bytes are shown as they are."""
    if frame.ndim == 3 and frame.dtype == np.uint8:
        return 0, 255
    sample = thinned(frame, 128)
    low, high = np.quantile(sample[np.isfinite(sample)], _CONTRAST) if np.isfinite(sample).any() else (0, 0)
    return float(low), float(high)


def coloured(frame: np.ndarray, span: tuple[float, float] | None = None, ceiling: float = np.inf) -> np.ndarray:
    """A grey or RGB image as uint8 RGB, from black to white over `span`, with the pixels at `ceiling` marked."""
    low, high = span or limits(frame)
    frame = np.atleast_3d(frame)
    if frame.dtype == np.uint8 and (low, high) == (0, 255):
        shades = frame
    else:
        scaled = (frame.astype(np.float32) - low) * (255 / (high - low or 1))
        shades = np.nan_to_num(scaled.clip(0, 255, out=scaled), copy=False).astype(np.uint8)
    pixels = shades.repeat(3 // shades.shape[2], axis=2)
    if (saturated := frame >= ceiling).any():
        pixels[saturated.any(axis=2)] = SATURATED
    return pixels


def outlined(pixels: np.ndarray, labels: np.ndarray, chosen: ArrayLike) -> np.ndarray:
    """RGB `pixels`, with the rim of each object of `labels` drawn in: in one colour for the `chosen` ids."""
    from skimage.segmentation import find_boundaries

    rim = find_boundaries(labels, mode="inner")
    pixels[rim] = np.where(np.isin(labels[rim], chosen)[:, None], CHOSEN, OTHER)
    return pixels


def exposure(frame: np.ndarray, ceiling: float) -> str:
    """How near a frame comes to saturation, in words."""
    peak = float(np.fmax.reduce(frame, None))
    if peak >= ceiling:
        return f"{max(np.count_nonzero(frame >= ceiling) / frame.size, 0.001):.1%} saturated, marked in pink"
    return f"peak {peak / ceiling:.0%} of full scale" if np.isfinite(ceiling) else f"peak {peak:g}"


def sharpness(frame: np.ndarray) -> float:
    """A number to focus by: the squared steps between neighbours in the image's middle, over its variance."""
    top, left = (max(side - SIDE_PX, 0) // 2 for side in frame.shape[:2])
    middle = np.atleast_3d(frame[top : top + SIDE_PX, left : left + SIDE_PX])[..., -2:][..., 0].astype(np.float32)
    steps = sum(float(np.square(np.diff(middle, axis=axis)).sum()) for axis in (0, 1))
    return 100 * steps / (float(middle.var()) * middle.size or 1)
