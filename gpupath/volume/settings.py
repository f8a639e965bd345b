"""The options of the volume pipeline."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, PositiveFloat

from gpupath.options import NUMBERS, Options
from gpupath.pipeline.training import Validating
from gpupath.volume.nuclei import NucleusSettings
from gpupath.volume.segmenter import NAMED

NAME = "volume"
SPACING_UM = (1.0, 0.4, 0.4)
"""The voxel size of simulated stacks, as z, y, x."""

_Length = Annotated[int, Field(ge=1, le=8192)]
_CHANNELS = BeforeValidator(
    lambda given: [str(each).strip() for each in (given if isinstance(given, list | tuple) else str(given).split(","))]
)
_Step = Annotated[float, Field(ge=0.05, le=4)]


class Settings(NucleusSettings):
    """How stacks are analysed. They travel with a model, all but the `segmenter`."""

    NEVER_FROM_A_MODEL = ("segmenter",)

    segmenter: Annotated[str | None, NAMED] = None
    """Your own function(image, spacing_um) -> labels, to find the nuclei. A colon joins its module and its name."""
    min_nuclei: int = Field(default=10, ge=2)
    """A stack with fewer whole nuclei is indeterminate."""
    max_saturated: float = Field(default=0.02, ge=0, le=1)
    """A stack with a greater share of its voxels at the sensor's limit is indeterminate."""
    margin: float = Field(default=0.2, ge=0, le=1)
    """The verdict is indeterminate unless the likeliest class leads the next by this much probability."""


class Facts(Options):
    """How a stack was acquired. What is given here replaces what its file says."""

    spacing_um: Annotated[tuple[PositiveFloat, ...] | None, NUMBERS] = None
    """The voxel size in microns, as z y x (or y x for a single plane)."""
    channel: int | str | None = None
    """Which channel to read, by name or by number from 0."""
    series: int | str | None = None
    """Which scene or dataset to read, by name or by number from 0."""
    time: int | str | None = None
    """Which time point to read, by number from 0."""
    axes: str | None = None
    """The file's dimensions, such as ZCYX, where it does not name them."""
    bit_depth: int | None = Field(default=None, ge=1, le=32)
    """The sensor's depth, against which saturation is judged."""
    nuclei: Path | None = None
    """A finished label image, to be measured as it is in place of finding nuclei."""
    measure_channels: Annotated[tuple[str, ...] | None, _CHANNELS] = None
    """Other channels of the file, by name or by number from 0, in which to measure each nucleus's intensity too."""


class Training(Validating):
    """How a model is validated."""

    max_pairings: int = Field(default=400, ge=0)
    """Leave out one subject of each class in every pairing, if there are no more pairings than this."""
    folds: int = Field(default=5, ge=2)
    """Otherwise, the number of folds of whole subjects."""


class Simulation(Options):
    """A simulated study of two tumour types, with one stack a subject."""

    seed: int = Field(default=0, ge=0)
    """Studies with different seeds have different subjects."""
    subjects: int = Field(default=15, ge=1, le=1000)
    """Subjects in each class."""
    shape: Annotated[tuple[_Length, _Length, _Length], NUMBERS] = (48, 256, 256)
    """Voxels as z y x. The paper's stacks are 80 512 512."""
    spacing_um: Annotated[tuple[_Step, _Step, _Step], NUMBERS] = SPACING_UM
    """The voxel size in microns, as z y x."""
