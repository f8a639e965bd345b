"""The 100 features of an object. docs/methods/slide.md defines each.

A family is the features that come from the same tables of sums. Only the families of the wanted features are computed.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gpupath.device import CPU
from gpupath.errors import Error, suggestion
from gpupath.kernels.objects import DIRECTIONS
from gpupath.slide.concurrency import lazy
from gpupath.slide.detect.masks import Masks
from gpupath.slide.measure import nuclei, sums
from gpupath.slide.measure.pixels import ANGLES, DENSITY, DIRECTION_UNIT, UNIT
from gpupath.slide.measure.statistics import Histograms, Moments
from gpupath.slide.measure.sums import FINE, Table


class Objects:
    """Objects with their tables, on the host. `objects[sums.grey]` is that table, with a row an object."""

    def __init__(self, masks: Masks, pixel_um: float, tables: Mapping[Table, np.ndarray]) -> None:
        self.masks, self.pixel_um, self._tables = masks, pixel_um, tables

    def __getitem__(self, table: Table) -> np.ndarray:
        return self._tables[table]

    @lazy
    def body(self) -> Moments:
        return Moments(self[sums.shape])

    @lazy
    def layer(self) -> np.ndarray:
        return sums.layer(self[sums.cytoplasm])


Columns = Callable[[Objects], Iterable[np.ndarray]]


class Family(NamedTuple):
    """The names of some features, the tables that they need, and the function that yields them in that order."""

    names: list[str]
    tables: Sequence[Table]
    columns: Columns


FAMILIES: list[Family] = []

PAPER_FEATURES = ["eccentricity", "solidity", "variance", "kurtosis", "entropy", "energy", "gabor_variance"]
"""The seven that the paper's search chose."""

REVISION = 2
"""Of the features' definitions. A model keeps the revision that it was trained with."""


def tables_for(names: Sequence[str]) -> list[Table]:
    """The tables that these features need."""
    return list(dict.fromkeys(table for family in _families(names) for table in family.tables))


def compute(objects: Objects, names: Sequence[str]) -> np.ndarray:
    """(object, feature), NaN where a feature is undefined."""

    def named(family: Family) -> list[tuple[str, np.ndarray]]:
        with np.errstate(divide="ignore", invalid="ignore"):
            return list(zip(family.names, family.columns(objects), strict=True))

    columns = {name: column for each in CPU.map(named, _families(names)) for name, column in each}
    table = np.column_stack([columns[name] for name in names]).astype(float)
    return np.where(np.isfinite(table), table, np.nan)


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if name not in FEATURES:
            raise Error(f"There is no feature {name!r}. {suggestion(name, FEATURES)}")


def _families(names: Sequence[str]) -> list[Family]:
    return [family for family in FAMILIES if not set(family.names).isdisjoint(names)]


def _family(names: str, *tables: Table) -> Callable[[Columns], Columns]:
    def register(columns: Columns) -> Columns:
        FAMILIES.append(Family(names.split(), tables, columns))
        return columns

    return register


@_family(
    """area_um2 equivalent_diameter_um major_axis_um minor_axis_um eccentricity ellipse_fill perimeter_um circularity
    convex_area_um2 solidity convexity notch_depth_um notch_mean_um notch_spread_um""",
    sums.corners,
    sums.shape,
)
def _outline(objects: Objects) -> Iterable[np.ndarray]:
    shape, body, um, runs = objects[sums.shape], objects.body, objects.pixel_um, objects.masks.sizes
    area = body.mass
    yield area * um**2
    yield 2 * np.sqrt(area / np.pi) * um
    yield 4 * np.sqrt(body.major) * um
    yield 4 * np.sqrt(body.minor) * um
    yield np.sqrt(1 - body.minor / body.major)
    yield area / (4 * np.pi * np.sqrt(body.major * body.minor))
    # Crofton's formula, from how often lines in four directions enter the object.
    perimeter = np.pi / 4 * (runs + area - shape[:, 7] + (2 * area - shape[:, 6] - shape[:, 8]) / np.sqrt(2))
    yield perimeter * um
    yield 4 * np.pi * area / perimeter**2
    # Pick's theorem counts the pixels whose centres lie in the hull.
    y, x = np.moveaxis(objects[sums.corners].astype(np.int64), 1, 0)
    dy, dx = np.roll(y, -1, axis=1) - y, np.roll(x, -1, axis=1) - x
    convex = np.maximum((np.abs((y * dx - x * dy).sum(axis=1)) + np.gcd(dy, dx).sum(axis=1)) / 2 + 1, area)
    yield convex * um**2
    yield area / convex
    yield (np.hypot(dy, dx).sum(axis=1) + np.pi) / perimeter
    mean, square = shape[:, 9:11].T / (2 * runs)
    yield from np.array([shape[:, 11], mean, np.sqrt((square - mean**2).clip(0))]) * (um / DIRECTION_UNIT)


@_family(
    """max_feret_um min_feret_um feret_ratio rectangularity radius_ratio triangularity squareness pentagonality
    straight_edge sharpest_corner""",
    sums.corners,
    sums.shape,
)
def _hull(objects: Objects) -> Iterable[np.ndarray]:
    corners, body = objects[sums.corners], objects.body
    y, x = np.moveaxis(corners - body.centre[..., None], 1, 0)
    support = y * np.sin(ANGLES) + x * np.cos(ANGLES) + 0.5
    widths = support[:, : DIRECTIONS // 2] + support[:, DIRECTIONS // 2 :]
    yield widths.max(axis=1) * objects.pixel_um
    yield widths.min(axis=1) * objects.pixel_um
    yield widths.min(axis=1) / widths.max(axis=1)
    yield body.mass / (widths[:, : DIRECTIONS // 4] * widths[:, DIRECTIONS // 4 :]).min(axis=1)
    yield support.min(axis=1) / support.max(axis=1)
    for order in (3, 4, 5):
        yield 2 * np.abs((support * np.exp(1j * order * ANGLES)).sum(axis=1)) / support.sum(axis=1)
    for turn, extreme in ((2, np.max), (DIRECTIONS // 4, np.min)):
        chords = np.hypot(np.roll(y, turn, axis=1) - y, np.roll(x, turn, axis=1) - x)
        yield extreme(chords, axis=1) / widths.mean(axis=1)


@_family(
    """mean variance skewness kurtosis histogram_entropy uniformity grey_p05 grey_p25 median grey_p75 grey_p95
    total_density_um2""",
    sums.grey,
)
def _histogram(objects: Objects) -> Iterable[np.ndarray]:
    grey = Histograms(objects[sums.grey])
    yield from (grey.mean, grey.variance, grey.skewness, grey.kurtosis, grey.entropy, grey.expect(grey.shares))
    yield from (grey.quantile(share) for share in (0.05, 0.25, 0.5, 0.75, 0.95))
    yield grey.expect(DENSITY / UNIT) * objects.masks.areas * objects.pixel_um**2


@_family("red_share green_share blue_share red_variation green_variation blue_variation saturation", sums.colour)
def _colour(objects: Objects) -> Iterable[np.ndarray]:
    counts = objects[sums.colour]
    channels = Histograms(np.broadcast_to(counts, (len(counts), 3, counts.shape[2])), step=8)
    yield from channels.mean.T / channels.mean.sum(axis=1)
    yield from (np.sqrt(channels.variance) / channels.mean).T
    yield 1 - channels.mean.min(axis=1) / channels.mean.max(axis=1)


def _texture(table: np.ndarray) -> Iterable[np.ndarray]:
    total = table[:, 0]
    contrast, dissimilarity, homogeneity, mean, square, product, energy, information = table[:, 1:].T / total
    yield from (contrast, dissimilarity, homogeneity / FINE, (product - mean**2) / (square - mean**2))
    yield from (np.sqrt(energy / total), np.log2(total) - information / FINE)


@_family("contrast dissimilarity homogeneity correlation energy entropy", sums.near_texture)
def _near_texture(objects: Objects) -> Iterable[np.ndarray]:
    return _texture(objects[sums.near_texture])


@_family("far_contrast far_dissimilarity far_homogeneity far_correlation far_energy far_entropy", sums.far_texture)
def _far_texture(objects: Objects) -> Iterable[np.ndarray]:
    return _texture(objects[sums.far_texture])


def _responses(table: np.ndarray) -> np.ndarray:
    """The mean, the mean square and the largest response (3, object, pair), in optical density."""
    count, total, squares, largest = np.moveaxis(table, 2, 0)
    return np.array([total / count, squares / count / (100 * UNIT), largest * count / count]) / (100 * UNIT)


def _gabor(table: np.ndarray) -> Iterable[np.ndarray]:
    mean, square, largest = _responses(table)
    yield from (mean.mean(axis=1), square.mean(axis=1) - mean.mean(axis=1) ** 2, largest.max(axis=1))
    yield np.hypot(square[:, 0] - square[:, 2], square[:, 1] - square[:, 3]) / square.sum(axis=1)


@_family("gabor_mean gabor_variance gabor_peak gabor_anisotropy", sums.fine_gabor)
def _fine_gabor(objects: Objects) -> Iterable[np.ndarray]:
    return _gabor(objects[sums.fine_gabor])


@_family("coarse_gabor_mean coarse_gabor_variance coarse_gabor_peak coarse_gabor_anisotropy", sums.coarse_gabor)
def _coarse_gabor(objects: Objects) -> Iterable[np.ndarray]:
    return _gabor(objects[sums.coarse_gabor])


@_family(
    "gradient_mean gradient_spread gradient_peak ridge_mean ridge_spread ridge_peak", sums.roughness, sums.cytoplasm
)
def _roughness(objects: Objects) -> Iterable[np.ndarray]:
    (mean, square, largest), layer = _responses(objects[sums.roughness]), objects.layer / UNIT
    for pair in range(2):
        spread = np.sqrt((square[:, pair] - mean[:, pair] ** 2).clip(0))
        yield from (mean[:, pair] / layer, spread / mean[:, pair], largest[:, pair] / layer)


@_family("speck_count speck_area_um2", sums.specks)
def _specks(objects: Objects) -> Iterable[np.ndarray]:
    yield from (objects[sums.specks][:, 6], objects[sums.specks][:, 0] * objects.pixel_um**2)


@_family(
    """cytoplasm_density cytoplasm_share cytoplasm_variation cytoplasm_skewness bimodality layering thickest
    rim_ratio rim_peak rim_variation""",
    sums.cytoplasm,
    sums.rim,
)
def _layers(objects: Objects) -> Iterable[np.ndarray]:
    cytoplasm, layer = Histograms(objects[sums.cytoplasm]), objects.layer
    yield from (layer / UNIT, objects[sums.cytoplasm].sum(axis=1) / objects.masks.areas)
    yield from (np.sqrt(cytoplasm.variance) / layer, cytoplasm.skewness, cytoplasm.bimodality)
    yield from (cytoplasm.quantile(0.9) / layer, cytoplasm.quantile(0.99) / layer)
    rim = Histograms(objects[sums.rim], step=2)
    yield from (rim.quantile(0.5) / layer, rim.quantile(0.97) / layer, np.sqrt(rim.variance) / rim.mean)


@_family("doubled_share doubled_offset", sums.doubled, sums.shape)
def _doubling(objects: Objects) -> Iterable[np.ndarray]:
    doubled, body = Moments(objects[sums.doubled]), objects.body
    yield doubled.mass / body.mass
    yield np.nan_to_num(doubled.distance(body)) * doubled.mass / body.mass**1.5


def _blobs(objects: Objects, table: Table) -> Iterable[np.ndarray]:
    blobs, body = Moments(objects[table]), objects.body
    yield from (objects[table][:, 6], blobs.mass * objects.pixel_um**2)
    yield np.nan_to_num(np.sqrt(2 * np.pi * (blobs.major + blobs.minor) / blobs.mass))
    yield np.nan_to_num(blobs.distance(body) / np.sqrt(body.mass / np.pi))


def _blob_family(kind: str, table: Table) -> list[str]:
    names = [f"{kind}_{each}" for each in ("count", "area_um2", "scatter", "offset")]
    FAMILIES.append(Family(names, (table, sums.shape), lambda objects: _blobs(objects, table)))
    return names


_NUCLEUS = _blob_family("nucleus", nuclei.sums)
_blob_family("spot", sums.spots)
_blob_family("wide_spot", sums.wide_spots)


@_family("crowding_3um crowding_6um crowding_12um crowding_24um surround_density", sums.surroundings)
def _isolation(objects: Objects) -> Iterable[np.ndarray]:
    density = DENSITY[objects[sums.surroundings]]
    yield from (density > 8).mean(axis=2).T
    yield density.mean(axis=(1, 2)) / UNIT


FEATURES = [name for family in FAMILIES for name in family.names]

FIRST_REVISION = dict(zip(_NUCLEUS, _blob_family("dense_spot", sums.dense_spots), strict=True))
"""What a model of revision 1 means by these names. It is measured as it was then, and so gives the same answers."""
