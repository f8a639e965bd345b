"""From an image to its candidate nuclei, for one diameter and one polarity."""

import math
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from gpupath import device
from gpupath.device import Array
from gpupath.volume.segment import rule, working
from gpupath.volume.segment.candidates import Candidates, propose
from gpupath.volume.segment.entropy import quantised, usual_range
from gpupath.volume.segment.prepare import Spacing
from gpupath.volume.segment.supervoxels import SupervoxelSettings, cluster

Polarity = Literal["dark", "bright"]

_BYTES_A_VOXEL, _BYTES_A_WORKING_VOXEL = 8, 40
"""What finding nuclei needs on its device, beside the image. Small nuclei allow no binning, and so need the most."""


class SearchSettings(SupervoxelSettings):
    supervoxels_across: Annotated[float, Field(ge=1, le=6)] = 3.0
    """How many supervoxels span a nucleus's diameter."""


class Search(NamedTuple):
    """An image as `prepare.checked` gives it, with its voxel size and the settings to search it by."""

    image: Array
    limits: Array
    spacing_um: Spacing
    settings: SearchSettings

    def grid(self, diameter_um: float) -> working.Grid:
        """How the working image for this diameter lies on the image."""
        return working.Grid.of(self.image.shape, self.spacing_um, diameter_um)

    def run(self, diameter_um: float, polarity: Polarity) -> tuple[Candidates, Array]:
        """The candidates, and the supervoxels of the working image."""
        grid, settings, bright = self.grid(diameter_um), self.settings, polarity == "bright"
        needed = math.prod(grid.shape) * (_BYTES_A_VOXEL + _BYTES_A_WORKING_VOXEL // int(grid.bins.prod()))
        device.of(self.image).require(needed, f"Finding nuclei of {diameter_um:g} um in this stack")
        binned = working.block_means(self.image, grid.bins, self.limits)
        ends = usual_range(binned)
        supervoxels = cluster(
            quantised(binned, ends), (1 / grid.scale).tolist(), 2 / settings.supervoxels_across, settings
        )
        centres = supervoxels.centres[1:]
        centres[:, -1] /= np.float64(settings.entropy_weight or 1)
        candidates = propose(binned, ends[0], centres, grid, bright)
        if (smoothing := rule.smoothing_needed(candidates.features)) > grid.smoothing:
            candidates = propose(binned, ends[0], centres, grid._replace(smoothing=smoothing), bright)
        return candidates, supervoxels.labels
