"""The options of the slide pipeline."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from gpupath.kernels.resample import CELL
from gpupath.options import NUMBERS, Options
from gpupath.pipeline.training import Validating
from gpupath.slide.scan import TILE_SHAPE, Convention

NAME = "slide"
CLASSES = ["suitable", "unsuitable"]

_Side = Annotated[int, Field(ge=64, le=8192)]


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


class Facts(Options):
    """How a slide was imaged. Pairs are in the order y, x."""

    pixel_um: PositiveFloat | None = None
    """The size of a pixel on the slide, where the files do not give it."""
    positions: Path | None = None
    """The tiles' positions: a CSV, a Fiji TileConfiguration or a Micro-Manager list. By default, the folder's own."""
    blank: Path | None = None
    """An image of bare glass. By default, the folder's `blank.*`; with none, shading is estimated from the tiles."""
    grid: Annotated[tuple[PositiveInt, PositiveInt], NUMBERS] | None = None
    """Rows and columns, for tiles that have no positions. Files are taken in the order of their numbers."""
    overlap: Annotated[float, Field(ge=0, lt=0.9)] | None = None
    """The share of a tile that its neighbour in a grid repeats, such as 0.1. By default it is measured."""
    serpentine: bool = False
    """Every second line of the grid was scanned backwards."""
    columns_first: bool = False
    """The grid was scanned a column at a time; or, in names with two numbers, the first is the column."""
    flip_y: bool | None = None
    """Stage y grows towards the top of the image. Giving any of these three, true or false, states the axes."""
    flip_x: bool | None = None
    """Stage x grows towards the left of the image."""
    swap_axes: bool | None = None
    """The camera is turned: stage x runs down the image and stage y across it."""
    origin_um: Annotated[tuple[float, float], NUMBERS] | None = None
    """Added to every stage position. For one image or a grid, the stage's y and x at its first corner."""
    xy_stage: str | None = None
    """Micro-Manager's name for the stage, for position lists. By default that of the input's list, or XYStage."""
    registration: bool = True
    """Refine the positions of tiles that overlap."""
    series: NonNegativeInt | None = None
    """Which image of a TIFF that holds several, from 0."""
    channels: Annotated[tuple[NonNegativeInt, ...], NUMBERS] | None = None
    """Of a TIFF with separate channels, the one to take as grey, or the three to take as red, green and blue."""

    @field_validator("positions", "blank")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        """So that a result can find them again from any folder."""
        return path and path.absolute()

    @property
    def convention(self) -> Convention:
        """How the stage's axes lie in the image: as stated, or else x to the right and y downwards."""
        return Convention(bool(self.flip_y), bool(self.flip_x), bool(self.swap_axes))

    @property
    def states_axes(self) -> bool:
        """Whether the convention was stated, and not just assumed."""
        return any(getattr(self, name) is not None for name in Convention._fields)


class Choices(Options):
    """How many cells are wanted of a slide."""

    best: PositiveInt = 30
    """How many of the best cells to visit."""
    min_cells: PositiveInt = 10
    """A slide with fewer suitable cells is indeterminate."""


class PerSpecimen(Choices, Facts):
    """All that may differ from slide to slide under one model."""


class Training(Validating):
    """How the classifier is fitted and validated."""

    positive: str | None = CLASSES[0]
    """The class of objects that sensitivity and specificity speak of."""
    max_features: Annotated[int, Field(ge=1, le=100)] = 10
    """How many of the 100 features the model uses. Its report shows how other numbers would do."""
    folds: Annotated[int, Field(ge=2)] = 5
    """Folds of whole subjects for the validation."""
    comparisons: bool = True
    """Also validate other kernels and classifiers, each number of features, and the paper's own protocol."""


class Simulation(Options):
    """A simulated study, with one slide a subject."""

    seed: NonNegativeInt = 0
    """Studies with different seeds share no subjects."""
    subjects: int = Field(10, ge=1, le=10_000)
    """How many slides."""
    objects: int = Field(100, ge=0, le=10_000)
    """On each slide, which is made large enough for them. About 45 % are suitable."""
    pixel_um: float = Field(0.5, ge=0.2, le=2)
    """The size of a pixel on the slide."""
    tile_shape: Annotated[tuple[_Side, _Side], NUMBERS] = TILE_SHAPE
    """The camera's height and width in pixels."""
    overlap: float = Field(0.1, ge=0, le=0.5)
    """The share of a tile that its neighbour repeats."""
    stage_error_um: float = Field(2.0, ge=0, le=10)
    """The most by which the stage misses a position, along each axis."""
