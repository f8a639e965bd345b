"""Local entropy, and the 8-bit grey levels that it and the supervoxels are computed from."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gpupath import device
from gpupath.device import Array
from gpupath.kernels.entropy import entropy
from gpupath.kernels.quantise import quantise
from gpupath.options import Options
from gpupath.volume.segment.prepare import prepare

_SAMPLES = 1 << 16
_CLIPPED = 0.001


class EntropySettings(Options):
    entropy_levels: Annotated[int, Field(ge=2, le=256)] = 8
    """Grey levels that entropy tells apart. With many, noise makes all neighbours differ."""
    entropy_neighbourhood: Literal["3x3", "3x3x3"] = "3x3x3"
    """The voxels that entropy looks at: those in the plane, or in the planes above and below too."""


def local_entropy(image: Array, levels: int | None = None, neighbourhood: str | None = None) -> Array:
    """The Shannon entropy of the grey levels around each voxel, in bits.

    Args:
        image: (y, x), (z, y, x) or (z, y, x, 3), of any type and scale, on either device.
        levels: how many grey levels to tell apart; 8 by default.
        neighbourhood: "3x3x3" (the default) or "3x3". The image's edge voxels repeat outwards.

    Returns:
        float32 with the image's spatial shape, on its device.
    """
    settings = EntropySettings.parse({"entropy_levels": levels, "entropy_neighbourhood": neighbourhood})
    bits = entropy_of(quantised(prepare(image)), settings)
    return bits[0] if np.ndim(image) == 2 else bits


def quantised(prepared: Array) -> Array:
    """A prepared image as uint8 (channel, z, y, x): grey alone, or CIELAB's L, a and b.

    The range leaves out the darkest and the brightest 0.1 % of a sample, so that a few hot pixels cost no contrast.
    """
    on = device.of(prepared)
    xp, values = on.xp, prepared.reshape(-1)
    # A stride with no factor in common with the size visits all columns and channels alike.
    stride = next(n for n in range(max(values.size // _SAMPLES, 1), values.size + 2) if np.gcd(n, values.size) == 1)
    sample = xp.sort(values[::stride])
    cut = int(_CLIPPED * len(sample))
    greys = xp.empty(prepared.shape, np.uint8)
    on.launch(quantise, values, xp.stack([sample[cut], sample[-1 - cut]]), greys.reshape(-1))
    if prepared.ndim == 3:
        return greys[None]
    lab = xp.empty((3, *greys.shape[:3]), np.uint8)

    def convert(z: int) -> None:
        plane = on.ops.rgb2lab(greys[z] / np.float32(255))
        lab[0, z], lab[1:, z] = plane[..., 0] * 2.55 + 0.5, xp.moveaxis(plane[..., 1:], -1, 0) + 128.5

    on.map(convert, range(len(greys)))
    return lab


def entropy_of(greys: Array, settings: EntropySettings) -> Array:
    """The local entropy (z, y, x) of the first channel of `greys`."""
    on = device.of(greys)
    bits = on.xp.empty(greys.shape[1:], np.float32)
    planes = 3 if settings.entropy_neighbourhood == "3x3x3" and len(bits) > 1 else 1
    on.launch(entropy, greys[0], settings.entropy_levels, planes, bits)
    return bits
