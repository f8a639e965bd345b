"""How a slide was acquired."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from gpupath.options import NUMBERS, Options
from gpupath.slide.scan import Convention


class Facts(Options):
    """How a slide was imaged, and how many cells are wanted of it. Pairs are in the order y, x."""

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
    flip_y: bool = False
    """Stage y grows towards the top of the image."""
    flip_x: bool = False
    """Stage x grows towards the left of the image."""
    swap_axes: bool = False
    """The camera is turned: stage x runs down the image and stage y across it."""
    origin_um: Annotated[tuple[float, float], NUMBERS] = (0.0, 0.0)
    """Added to every stage position. For one image or a grid, the stage's y and x at its first corner."""
    xy_stage: str | None = None
    """Micro-Manager's name for the stage, for position lists. By default that of the input's list, or XYStage."""
    registration: bool = True
    """Refine the positions of tiles that overlap."""
    series: NonNegativeInt | None = None
    """Which image of a TIFF that holds several, from 0."""
    channels: Annotated[tuple[NonNegativeInt, ...], NUMBERS] | None = None
    """Of a TIFF with separate channels, the one to take as grey, or the three to take as red, green and blue."""
    best: PositiveInt = 30
    """How many of the best cells to visit."""
    min_cells: PositiveInt = 10
    """A slide with fewer suitable cells is indeterminate."""

    @field_validator("positions", "blank")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        """So that a result can find them again from any folder."""
        return path and path.absolute()

    @property
    def convention(self) -> Convention:
        return Convention(self.flip_y, self.flip_x, self.swap_axes)
