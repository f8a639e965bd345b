"""The options of the pws pipeline."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from gpupath.options import NUMBERS, Options
from gpupath.pipeline.training import Validating

NAME = "pws"


class Spectral(Options):
    """How a pixel's spectrum becomes its sigma and its Ld."""

    band_nm: Annotated[tuple[PositiveFloat, PositiveFloat], NUMBERS] = (510.0, 690.0)
    """The first and the last wavelength that count."""
    cutoff_per_nm: NonNegativeFloat = 0.2
    """Of the Butterworth filter that takes noise out of each spectrum; 0 for no filter."""
    filter_order: int = Field(default=2, ge=1, le=8)
    """The order of that filter."""
    trend_order: int = Field(default=0, ge=0, le=6)
    """The order of the polynomial that is subtracted from each spectrum."""
    lags: int = Field(default=7, ge=2, le=64)
    """How many lags of the autocorrelation, from lag 0, give the slope for Ld."""
    subtract_lowest: bool = False
    """First subtract the lowest autocorrelation of the whole cube, as pwspy does. Ld then depends on the crop."""
    dust_um: float = Field(default=0.75, ge=0, le=20)
    """The reference is blurred by a Gaussian of this standard deviation, where the pixel size is known."""


class Limits(Options):
    """When a cell is withheld."""

    max_saturated: float = Field(default=0.002, ge=0, le=1)
    """The greatest share of a cell's values, or the reference's, that may be clipped. Chance can give 0.001."""
    min_sharpness: float = Field(default=0.4, ge=0, le=1)
    """Of the fringes' grain: 1 is as fine as can be seen on a grid of 1 um, and 0.25 is wholly blurred."""
    max_motion: PositiveFloat = 1.0
    """How far a cell may move during the sweep: in microns or, with no pixel size, in 64ths of the field."""
    max_noise: PositiveFloat = 0.8
    """The most that bare substrate's unfiltered spectra may vary, as a share of the cell's."""
    max_drift: PositiveFloat = 0.05
    """By what share the bare substrate around a cell may be brighter or darker than the reference."""
    max_ripple: PositiveFloat = 0.3
    """The greatest sigma of that substrate's mean spectrum, as a share of the cell's. 0.3 adds 4 % to the cell's."""
    max_reference_age_h: PositiveFloat = 8.0
    """The most hours between a cube and its reference, where both say when they were taken."""


class Settings(Limits, Spectral):
    """How cubes are analysed. They travel with a model."""

    min_relative_sharpness: float = Field(default=0.8, ge=0, le=1)
    """A suitable cell is withheld if its sharpness is less than this share of the upper quartile of its slide's."""
    min_ld_defined: float = Field(default=0.5, gt=0, le=1)
    """A suitable cell is withheld if Ld is defined in less than this share of its pixels."""
    min_cells: int = Field(default=5, ge=1)
    """A specimen with fewer good cells is indeterminate."""
    margin: float = Field(default=0.2, ge=0, le=1)
    """The verdict is indeterminate unless the likeliest class leads the next by this much probability."""


class Facts(Options):
    """How cubes were acquired. What is given here replaces what their files say."""

    reference: Path | None = None
    """A cube of bare substrate. By default the one named Reference in the specimen's folder."""
    roi: str | None = None
    """Measure within the outlines of this name, ROI_NAME.h5 or ROI_NAME.tif, in place of finding each cell."""
    wavelengths_nm: Annotated[tuple[PositiveFloat, ...] | None, NUMBERS] = None
    """Of the planes: the first, the last and the step, such as 500 700 2; or every one."""
    dark_counts: NonNegativeFloat | None = None
    """What a pixel of the cube reads with no light."""
    linearity: Annotated[tuple[float, ...] | None, NUMBERS] = None
    """The camera's correction a1 x + a2 x^2 + ... of the counts x above the dark, as a1 a2 ..."""
    exposure_ms: PositiveFloat | None = None
    """Of the cells' cubes. Needed only where the reference's is another."""
    reference_exposure_ms: PositiveFloat | None = None
    """Of the reference; by default `exposure_ms`."""
    pixel_um: PositiveFloat | None = None
    """The size of a pixel."""
    bit_depth: int | None = Field(default=None, ge=1, le=32)
    """The sensor's depth, against which saturation is judged."""
    axes: str | None = None
    """The dimensions of stacks that are not (wavelength, y, x), with Z for the wavelength: such as YXZ."""


class Training(Validating):
    """How a model is validated."""

    folds: int = Field(default=5, ge=2)
    """The number of folds of whole subjects."""


class Simulation(Options):
    """A simulated study of controls and cancers, with one slide a subject."""

    seed: int = Field(default=0, ge=0)
    """Studies with different seeds have different subjects."""
    subjects: int = Field(default=10, ge=1, le=1000)
    """Subjects in each class."""
    cells: int = Field(default=8, ge=1, le=200)
    """Suitable cells on each slide."""
    unsuitable: int = Field(default=4, ge=0, le=200)
    """Folded or overlapped cells that are measured besides."""
    difference: float = Field(default=0.2, ge=0, le=2)
    """By what share the refractive index fluctuates more in the cancers' cells. With 0 the classes are the same."""
    side_px: int = Field(default=64, ge=32, le=1024)
    """The width and the height of a cube, whose pixels are 1 um."""
