"""Local entropy, and the 8-bit grey levels that it and the supervoxels are computed from."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gpupath import device
from gpupath.device import Array
from gpupath.kernels.entropy import entropy
from gpupath.kernels.quantise import quantise
from gpupath.options import Options
from gpupath.pipeline.quality import sample_of
from gpupath.volume.segment.prepare import prepare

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


def usual_range(prepared: Array) -> Array:
    """The least and the greatest value, without a sample's outer 0.1 %, so that hot or dead pixels cost no contrast."""
    xp = device.of(prepared).xp
    sample = xp.sort(sample_of(prepared))  # waits for the device
    cut = int(_CLIPPED * len(sample))
    return xp.stack([sample[cut], sample[-1 - cut]])


def quantised(prepared: Array, ends: Array | None = None) -> Array:
    """A prepared image as uint8 (channel, z, y, x), over its `usual_range`: grey alone, or CIELAB's L, a and b."""
    on = device.of(prepared)
    xp, ends = on.xp, usual_range(prepared) if ends is None else ends
    greys = xp.empty(prepared.shape, np.uint8)
    on.launch(quantise, prepared.reshape(-1), ends, greys.reshape(-1))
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
