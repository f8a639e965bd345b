"""How a slide is analysed, and how its model is trained."""

from typing import Annotated

from pydantic import Field

from gpupath.kernels.resample import CELL
from gpupath.options import Options
from gpupath.pipeline.study import Grouping

CLASSES = ["suitable", "unsuitable"]


class Settings(Options):
    """How objects are found and measured."""

    resolution_um: Annotated[float, Field(ge=0.5, le=5)] = 1.4
    """Pixels are merged in squares of up to this size. Those of 0.47 to 0.7 um give half the resolution."""
    contrast: Annotated[float, Field(ge=0.01, le=0.5)] = 0.04
    """The share of the light that the palest part of an object absorbs."""
    smallest_um: Annotated[float, Field(ge=0, le=200)] = 14.0
    """Anything with less area than a disc of this diameter is dust; so is anything pale, up to 2.5 times as wide."""
    largest_um: Annotated[float, Field(ge=50, le=2000)] = 400.0
    """An object higher or wider than this is listed and flagged, but not measured."""
    block_px: Annotated[int, Field(ge=CELL, le=8192, multiple_of=CELL)] = 1024
    """The height of a block, in merged pixels. It decides speed and memory, and never the objects."""

    def factor(self, pixel_um: float) -> int:
        """The side of the squares that are merged."""
        return min(max(1, int(self.resolution_um / pixel_um + 1e-6)), CELL)


class Training(Grouping):
    """How the classifier is fitted and validated."""

    max_features: Annotated[int, Field(ge=1, le=100)] = 10
    """How many of the 100 features the model uses. Its report shows how other numbers would do."""
    folds: Annotated[int, Field(ge=2)] = 5
    """Folds of whole subjects for the validation."""
    comparisons: bool = True
    """Also validate other kernels and classifiers, each number of features, and the paper's own protocol."""
