"""Finding nuclei: supervoxels propose them, a selector chooses among the proposals, and the chosen are outlined."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from gpupath.device import Array, Labels
from gpupath.keywords import takes
from gpupath.volume.segment import estimation, working
from gpupath.volume.segment.candidates import Candidates
from gpupath.volume.segment.outlines import Pieces
from gpupath.volume.segment.prepare import checked, voxel_size
from gpupath.volume.segment.search import Polarity, Search, SearchSettings
from gpupath.volume.selector import Selector


class NucleusSettings(SearchSettings):
    """How nuclei are looked for."""

    diameter_um: float | None = Field(default=None, gt=0)
    """A typical nucleus's diameter, or else it is estimated. Two thirds to twice this size is found."""
    polarity: Polarity | None = None
    """Nuclei are darker than what surrounds them, as in CARS, or brighter, as with a stain. Or else it is estimated."""

    @model_serializer(mode="wrap")
    def _without_the_unknown(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in dump(self).items() if value is not None}

    @property
    def unknown(self) -> list[str]:
        """Those of `diameter_um` and `polarity` that are still to be estimated."""
        return [name for name in ("diameter_um", "polarity") if getattr(self, name) is None]

    def completed(self, diameter_um: float, polarity: Polarity) -> Self:
        """With these in place of what is unknown."""
        return self.model_copy(
            update={"diameter_um": self.diameter_um or diameter_um, "polarity": self.polarity or polarity}
        )


class Segmentation(NamedTuple):
    """The nuclei of one stack, and what they were chosen from."""

    nuclei: Labels
    """(z, y, x), on the image's device."""
    supervoxels: Labels
    """(z, y, x), on the image's device."""
    candidates: Candidates
    settings: NucleusSettings
    """With the diameter and the polarity that were used."""
    search: Search
    pieces: Pieces
    """The candidates that the nuclei were drawn from."""
    doubts: tuple[str, ...]
    """Reasons not to trust what was estimated."""

    def reselect(self, selector: Selector) -> "Segmentation":
        """The same stack under another selector. It needs no new search."""
        pieces = selector.choose(self.candidates)
        return self._replace(nuclei=selector.draw(self.candidates, pieces), pieces=pieces)

    def contradiction(self, *, size_estimated: bool = False) -> list[str]:
        """The reason to withhold a verdict if the image plainly suits another diameter or polarity, or none."""
        assert self.settings.diameter_um and self.settings.polarity
        choice = self.settings.diameter_um, self.settings.polarity
        given = estimation.Trial.of(self.candidates, self.pieces.rows, self.search, *choice)
        return estimation.contradiction(self.search, given, size_estimated=size_estimated)


@takes(settings=NucleusSettings)
def find_nuclei(
    image: Array, spacing_um: Sequence[float], *, selector: Selector | None = None, **settings: Any
) -> Labels:
    """Label the nuclei of an image. Their diameter and polarity are estimated, unless they are given.

    Args:
        image: (y, x), (z, y, x) or (z, y, x, 3), of any type and scale, on either device.
        spacing_um: the voxel's size as (z, y, x), or (y, x) for a single plane.
        selector: one that was fitted to labels or clicks, in place of the automatic one.

    Returns:
        int32 labels with the image's spatial shape, on its device; 0 is the background.

    Example:
        >>> image, _, spacing_um = volume.simulate_stack(seed=1, shape=(32, 128, 128))
        >>> labels = volume.find_nuclei(image, spacing_um=spacing_um)
    """
    labels = segment(image, spacing_um, NucleusSettings.parse(settings), selector).nuclei
    return labels[0] if np.ndim(image) == 2 else labels


def segment(
    image: Array, spacing_um: Sequence[float], settings: NucleusSettings, selector: Selector | None = None
) -> Segmentation:
    """As `find_nuclei`, keeping the supervoxels, and the candidates that a selector learns from."""
    search, estimate = search_of(image, spacing_um, settings), None
    if settings.unknown:
        estimate = estimation.estimate(search, settings.diameter_um, settings.polarity)
        settings = settings.completed(*estimation.settled([estimate and estimate.choice]))
    assert settings.diameter_um and settings.polarity
    candidates, supervoxels = search.run(settings.diameter_um, settings.polarity)
    supervoxels, selector = working.enlarge(supervoxels, candidates.grid), selector or Selector()
    pieces = selector.choose(candidates)
    doubts = estimate.doubts if estimate else ()
    return Segmentation(selector.draw(candidates, pieces), supervoxels, candidates, settings, search, pieces, doubts)


def search_of(image: Array, spacing_um: Sequence[float], settings: SearchSettings) -> Search:
    """An image and its voxel size, checked."""
    image, limits = checked(image)
    return Search(image, limits, voxel_size(spacing_um, len(image)), settings)
