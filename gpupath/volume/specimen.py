"""A stack as the analysis takes it."""

from dataclasses import dataclass

import numpy as np

from gpupath.io.images.stacks import Stack

_SAMPLED = 8
"""Voxels along each axis."""


@dataclass(frozen=True, eq=False)
class Specimen(Stack):
    """A stack that may be on the device already, with what else is known of it."""

    checksum: str | None = None
    """Of the image, where it has been taken already."""
    rejections: tuple[str, ...] = ()
    """Reasons to give no class that the pixels do not show, such as a recording that was cut short."""

    def sample(self) -> np.ndarray | None:
        """A coarse grid of the voxels, by which a copy of the stack is known. None if they are on a GPU."""
        if not isinstance(self.image, np.ndarray):
            return None
        return self.image[tuple(slice(None, None, -(-length // _SAMPLED)) for length in self.image.shape[:3])]
