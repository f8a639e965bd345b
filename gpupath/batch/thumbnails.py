"""A specimen at the size of a postage stamp, made by the worker that has it in memory."""

import base64
import io

import numpy as np
from PIL import Image

from gpupath.records import Result

SIDE_PX = 88
_QUALITY = 55
_PERCENTILES = (0.5, 99.5)


def thumbnail(result: Result) -> str:
    """Its preview as a JPEG in base 64, or nothing if it has none."""
    if (pixels := result.preview()) is None:
        return ""
    step = max(1, max(pixels.shape[:2]) // (2 * SIDE_PX))
    pixels = pixels[::step, ::step]
    if pixels.dtype != np.uint8 or pixels.ndim == 2:
        low, high = np.percentile(pixels := np.nan_to_num(pixels.astype(float)), _PERCENTILES)
        pixels = (255 * ((pixels - low) / (high - low or 1)).clip(0, 1)).astype(np.uint8)
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((SIDE_PX, SIDE_PX))
    image.save(buffer, "JPEG", quality=_QUALITY, optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()
