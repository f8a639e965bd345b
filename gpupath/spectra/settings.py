"""The options of the spectra pipeline."""

import re
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gpupath.options import NUMBERS, Options
from gpupath.pipeline.rows import Grouping
from gpupath.pipeline.training import Validating
from gpupath.spectra.facts import NamedNumbers
from gpupath.spectra.measurement import as_channels, name_of

NAME = "spectra"

RECIPES = ("snv", "baseline+snv", "derivative+snv")
"""The preprocessing that is averaged over unless another is given."""
SHOWN_RECIPES = RECIPES[:2]
"""Those of them that still look like a spectrum."""
_STEPS_WITH_A_WIDTH = ("smooth", "baseline", "derivative", "derivative2")
_STEPS = (*_STEPS_WITH_A_WIDTH, "snv", "area", "peak", "centre", "none")


@lru_cache
def steps_of(recipe: str) -> list[tuple[str, float | None]]:
    """`smooth:8+snv` as its steps, each with its width if it has one."""
    steps = []
    for text in recipe.split("+"):
        name, _, width = text.partition(":")
        if name not in _STEPS:
            raise ValueError(f"there is no step {name!r}. The steps are {', '.join(_STEPS)}, joined by +")
        if width and not (name in _STEPS_WITH_A_WIDTH and re.fullmatch(r"\d*\.?\d+", width) and float(width) > 0):
            raise ValueError(f"only {', '.join(_STEPS_WITH_A_WIDTH)} take a width, and it is a positive number")
        steps.append((name, float(width) if width else None))
    return steps


def _as_recipes(value: Any) -> tuple[str, ...]:
    text = value if isinstance(value, str) else " ".join(map(str, value))
    recipes = tuple(dict.fromkeys(re.sub(r"\s*([+:])\s*", r"\1", text.lower()).replace(",", " ").split()))
    for recipe in recipes:
        steps_of(recipe)
    return recipes


def _as_names(value: Any) -> tuple[str, ...]:
    items: list[Any] = [value] if isinstance(value, str | int | float) else list(value)
    if len(items) == 1 and isinstance(items[0], str):
        items = items[0].split(",")
    return tuple(map(name_of, as_channels(items)))


def _as_pairs(value: Any) -> tuple[str, ...]:
    return tuple(
        pair if isinstance(pair, str) else ":".join(pair) for pair in ([value] if isinstance(value, str) else value)
    )


Share = Annotated[float, Field(gt=0, lt=1)]


class Settings(Options):
    """How sites are calibrated, checked, preprocessed and judged. They travel with a model.

    Example:
        >>> spectra.train(study, settings=spectra.Settings(crop=(600, 1800), preprocessing=["baseline+snv"]))
    """

    rayleigh_nm: float = Field(15.0, ge=0)
    """Fluorescence is masked up to this far beyond the excitation, and this near twice it. 0 masks neither."""
    raman_nm: float = Field(8.0, ge=0)
    """Fluorescence is masked this near the Raman line of water."""
    crop: Annotated[tuple[float, float], NUMBERS, AfterValidator(lambda ends: tuple(sorted(ends)))] | None = None
    """Use and check only the part of the axis between these two values."""
    repair_spikes: bool = False
    """Draw a line under cosmic rays up to three points wide, where otherwise the site would be flagged."""
    preprocessing: Annotated[tuple[str, ...], BeforeValidator(_as_recipes), Field(min_length=1)] | None = None
    """Recipes such as smooth:8+baseline+snv, of the steps smooth, baseline, derivative, derivative2 (each with an
    optional width on the axis), snv, area, peak, centre and none. By default the model averages over several."""
    calibrated_level: bool = False
    """The overall level of the signal is calibrated, and the model may use it. By default no gain changes a call."""
    scale_to_peak: bool = True
    """Scale each fluorescence spectrum to its maximum before the PCA, in the search and where the level is used."""
    standards_hours: float = Field(2.0, gt=0)
    """The blank, the microspheres and the rhodamine count only within this time of the site."""
    quality_checks: bool = True
    """Flag saturation, low signal, spikes and probe slips. A flagged site gets no class, and is not learned from."""
    margin: float = Field(0.1, ge=0, lt=1)
    """The verdict is indeterminate unless the likeliest class leads the next by this much probability."""


class Selection(Grouping):
    """What the search and the training share."""

    channels: Annotated[tuple[str, ...], BeforeValidator(_as_names)] | None = None
    """Use only these channels."""
    max_channels: int = Field(3, ge=1)
    """Try every combination of up to this many channels."""
    variance_levels: Annotated[
        tuple[Share, ...], Field(min_length=1), NUMBERS, AfterValidator(lambda levels: tuple(sorted(set(levels))))
    ] = (0.65, 0.75, 0.85, 0.95)
    """Choose among the principal components that reach each of these shares of the variance."""
    covariance: Literal["own", "pooled"] = "own"
    """Whether the Mahalanobis distance uses each class's own covariance, or that of both."""
    band_width: float | None = Field(None, gt=0)
    """Of the bands that are ranked, in the unit of the axis. By default a lone channel has 24 bands."""
    seed: int = Field(0, ge=0)
    """For the shuffles and the folds."""


class Search(Selection):
    """How combinations of channels are scored."""

    permutations: int = Field(50, ge=0, le=10_000)
    """How often the labels are shuffled, to find what a combination scores by chance."""
    pairs: Annotated[tuple[str, ...], BeforeValidator(_as_pairs), Field(min_length=1)] | None = None
    """The pairs of classes, each as NEGATIVE:POSITIVE. By default all; of the paper's classes, its five."""
    positive: str | None = None
    """The class that is sought, against each of the others. Without it or `pairs`, figures go by class name."""
    top: int = Field(25, ge=1)
    """How many of the best combinations of each pair and level are cross-validated."""


class Training(Selection, Validating):
    """How the classifier is fitted and validated."""

    classifier: Literal["auto", "average", "lda", "pls", "mahalanobis", "svm"] = "auto"
    """With auto, the average of LDA and PLS-DA, unless a fold's own subjects clearly favour the SVM or Mahalanobis."""
    best_channels: int | None = Field(None, ge=1)
    """Use only the set of this many channels that does best over all pairs. Each fold finds its own."""
    best_bands: int | None = Field(None, ge=1, le=50)
    """Use only this many bands of wavelengths. Each fold finds its own."""
    folds: int = Field(5, ge=2)
    """The number of outer folds."""
    priors: NamedNumbers | None = None
    """How common each class is, such as 'SN=60; CN=10; LGSIL=20; HGSIL=10'. By default all count as equal."""

    @model_validator(mode="after")
    def _channels_or_bands(self) -> Self:
        if self.best_channels and self.best_bands:
            raise ValueError("Give best_channels or best_bands, not both: the best bands have their own channels")
        return self


class Simulation(Options):
    """A simulated study of four classes of tissue."""

    seed: int = Field(0, ge=0)
    """Studies with different seeds have different subjects."""
    subjects: int = Field(161, ge=1, le=50_000)
    """The number of patients."""
    sites: int | None = Field(None, ge=1)
    """The number of sites, one to four a subject. By default 324 for every 161 subjects."""
    fault_share: float = Field(0.03, ge=0, le=1)
    """The share of sites with a probe slip, saturation or a spike."""

    @property
    def site_count(self) -> int:
        return self.sites or round(self.subjects * 324 / 161)

    @model_validator(mode="after")
    def _one_to_four_sites_each(self) -> Self:
        if not self.subjects <= self.site_count <= 4 * self.subjects:
            raise ValueError(
                f"{self.subjects} subjects have {self.subjects} to {4 * self.subjects} sites, not {self.sites}"
            )
        return self
