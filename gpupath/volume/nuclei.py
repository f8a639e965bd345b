"""Finding nuclei: supervoxels propose them, a selector chooses among the proposals, and the chosen are outlined."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from gpupath import device
from gpupath.device import Array
from gpupath.keywords import takes
from gpupath.volume.segment import outlines, rule, working
from gpupath.volume.segment.candidates import Candidates, propose
from gpupath.volume.segment.entropy import shades_of
from gpupath.volume.segment.prepare import checked, voxel_size
from gpupath.volume.segment.supervoxels import SupervoxelSettings, cluster
from gpupath.volume.selector import Selector


class NucleusSettings(SupervoxelSettings):
    diameter_um: Annotated[float, Field(gt=0)] = 9.0
    """A typical nucleus's diameter. Nuclei from half to twice this size are found."""
    polarity: Literal["dark", "bright"] = "dark"
    """Whether nuclei are darker than what surrounds them, as in CARS, or brighter, as with a nuclear stain."""
    supervoxels_across: Annotated[float, Field(ge=1, le=6)] = 3.0
    """How many supervoxels span a nucleus's diameter."""


class Segmentation(NamedTuple):
    nuclei: Array
    """int32 (z, y, x), on the image's device. Id i + 1 is the candidate `rows[i]`."""
    supervoxels: Array
    """int32 (z, y, x), on the image's device."""
    candidates: Candidates
    rows: np.ndarray
    """The candidates that were chosen, best first."""

    def reselect(self, selector: Selector) -> "Segmentation":
        """The same stack under another selector. It needs no pass over the image."""
        rows = selector.choose(self.candidates)
        return self._replace(nuclei=outlines.draw(device.of(self.supervoxels), self.candidates, rows), rows=rows)


@takes(settings=NucleusSettings)
def find_nuclei(
    image: Array, spacing_um: Sequence[float], *, selector: Selector | None = None, **settings: Any
) -> Array:
    """Label the nuclei of an image.

    Args:
        image: (y, x), (z, y, x) or (z, y, x, 3), of any type and scale, on either device.
        spacing_um: the voxel's size as (z, y, x), or (y, x) for a single plane.
        selector: one that was fitted to labels or clicks, in place of the automatic one.
        settings: `diameter_um`, `polarity` ("dark" or "bright"), and the other fields of `NucleusSettings`.

    Returns:
        int32 labels with the image's spatial shape, on its device; 0 is the background.
    """
    candidates, _ = _propose(image, spacing_um, NucleusSettings.parse(settings))
    labels = outlines.draw(device.of(image), candidates, (selector or Selector()).choose(candidates))
    return labels[0] if np.ndim(image) == 2 else labels


def segment(
    image: Array, spacing_um: Sequence[float], settings: NucleusSettings, selector: Selector | None = None
) -> Segmentation:
    """As `find_nuclei`, keeping the supervoxels, and the candidates that a selector learns from."""
    candidates, supervoxels = _propose(image, spacing_um, settings)
    enlarged, rows = working.enlarge(supervoxels, candidates.grid), (selector or Selector()).choose(candidates)
    return Segmentation(outlines.draw(device.of(enlarged), candidates, rows), enlarged, candidates, rows)


def _propose(image: Array, spacing_um: Sequence[float], settings: NucleusSettings) -> tuple[Candidates, Array]:
    """The candidates, and the supervoxels of the working image."""
    image, low, span = checked(image)
    grid = working.Grid.of(image.shape, voxel_size(spacing_um, len(image)), settings.diameter_um)
    bright = settings.polarity == "bright"
    # Stained nuclei differ tenfold in brightness and hold brighter spots, which the square root evens out.
    binned = working.block_means(image, grid.bins, low, span, root=bright)
    supervoxels = cluster(shades_of(binned), (1 / grid.scale).tolist(), 2 / settings.supervoxels_across, settings)
    centres = supervoxels.centres[1 : int(supervoxels.labels.max()) + 1]  # waits for the device
    centres[:, -1] /= settings.entropy_weight or 1
    candidates = propose(binned, centres, grid, bright)
    if (smoothing := rule.smoothing_needed(candidates.features)) > grid.smoothing:
        candidates = propose(binned, centres, grid._replace(smoothing=smoothing), bright)
    return candidates, supervoxels.labels
