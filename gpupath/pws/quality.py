"""Where the cell is in a cube, and whether its measurement can be trusted.

All of this looks at cubes that were sampled about every micron, so that a live run can ask between two cells.
"""

from typing import NamedTuple

import numpy as np

from gpupath.pipeline.quality import saturated_share
from gpupath.pws.cubes import Cube
from gpupath.pws.settings import Limits

_CONTRAST = 2.0
"""How many times further than the substrate's a cell's spectra depart from that of bare substrate, at least."""
_LEAST_AREA = 0.01
"""Of the field. What is smaller is dust."""
_RIM = 2
"""Grid points on either side of an outline that are neither surely cell nor surely substrate."""
_PATCH = 5
"""The side, in grid points, of the patches in which sharpness is measured."""
_PARTS, _AVERAGED = 6, 3
"""The parts of a sweep between which motion is measured, and the frames averaged against noise. In a shorter part, a
dark fringe would pass for substrate."""
_FAINTEST = 0.1
"""The share of a cell's usual departure from the substrate at which its silhouette ends, if noise allows."""
_OFF_CENTRE = 0.1
"""How far from the centre of the field, as a share of its width, a cell that was aimed at may begin."""
_MOST_UNLIT = 0.05
"""The share of the reference's pixels that may have no light at some wavelength."""


class Inspection(NamedTuple):
    """What was seen of one cube. A measure that cannot be taken is NaN."""

    outline: np.ndarray
    """(y, x) on the grid: the cell nearest to the centre. All false if there is none."""
    measures: dict[str, float]
    faults: list[str]


def inspect(cube: Cube, reference: Cube, limits: Limits, given: np.ndarray | None = None) -> Inspection:
    """Outline and judge a sampled cube. `given` marks the user's own cells, which serve where none is found."""
    from scipy import ndimage

    ratio = _ratio(cube.rates(), reference.rates())
    cells = _cells(_departure(ratio))
    outline, off_centre = _most_central(cells)
    inside = outline if outline.any() or given is None else given
    if not inside.any():
        return Inspection(outline, {}, ["no cell was found"])
    bare = ~ndimage.binary_dilation(cells, iterations=_RIM)
    surrounded = outline.any() and bare.any()
    substrate = np.median(ratio[:, bare], axis=1) if surrounded else np.full(1, np.nan)
    measures = {
        "saturated": saturated_share(cube.counts[:, inside], cube.bit_depth),
        "sharpness": _sharpness(ratio, ndimage.binary_erosion(inside, iterations=_RIM)),
        "motion": _motion(ratio, outline, bare) if surrounded else np.nan,
        "substrate": float(substrate.mean()),
    }
    saturated, sharpness, motion, level = measures.values()
    ripple = substrate.std() / (ratio[:, inside].std(axis=0).mean() or 1)
    hours = abs((cube.taken - reference.taken).total_seconds()) / 3600 if cube.taken and reference.taken else 0
    checks = {
        f"saturated: {saturated:.1%} of its values": saturated > limits.max_saturated,
        f"out of focus: its sharpness is {sharpness:.2f}": sharpness < limits.min_sharpness,
        f"moved during the sweep: by {motion:.1f}": motion > limits.max_motion,
        f"stale reference: they were taken {hours:.1f} h apart": hours > limits.max_reference_age_h,
        f"unlike the reference: bare substrate is {level:.0%} as bright": abs(level - 1) > limits.max_drift,
        "unlike the reference: bare substrate has another spectrum": ripple > limits.max_ripple,
        "off target: the nearest cell is not at the centre": cube.aimed and off_centre > _OFF_CENTRE,
    }
    return Inspection(outline, measures, [fault for fault, found in checks.items() if found])


def reference_faults(reference: Cube, limits: Limits) -> list[str]:
    """Why a sampled reference can serve no cell."""
    rates = reference.rates()
    if (rates.min(axis=0) <= 0).mean() > _MOST_UNLIT:
        return ["dark reference: at some wavelengths it has no more than the dark counts"]
    shapes = _ratio(rates, rates.mean(axis=0) * (rates.mean(axis=(1, 2), keepdims=True) / rates.mean()))
    saturated = saturated_share(reference.counts, reference.bit_depth)
    checks = {
        f"saturated reference: {saturated:.1%} of its values": saturated > limits.max_saturated,
        "unfit reference: it shows a cell, and must be bare substrate": _cells(_departure(shapes)).any(),
    }
    return [fault for fault, found in checks.items() if found]


def _ratio(rates: np.ndarray, bare: np.ndarray) -> np.ndarray:
    return np.divide(rates, bare, out=np.ones_like(rates), where=bare > 0)


def _departure(ratio: np.ndarray) -> np.ndarray:
    """How far each spectrum is from the typical one at the field's edge, in its mean and in its fringes alike.

    A dry cell reflects about as much as glass does, so the mean alone would often miss it.
    """
    edge = np.concatenate([ratio[:, 0], ratio[:, -1], ratio[:, :, 0], ratio[:, :, -1]], axis=1)
    return np.sqrt(np.square(ratio - np.median(edge, axis=1)[:, None, None]).mean(axis=0))


def _cells(departure: np.ndarray) -> np.ndarray:
    """A number for each piece that stands out. Its outline lies half way up to the level of its fainter parts."""
    from scipy import ndimage
    from skimage.filters import threshold_otsu

    smooth = ndimage.median_filter(departure, 3) + 1e-6
    logs = np.log(smooth)
    above = logs > threshold_otsu(logs)
    if not above.any() or (faint := np.quantile(smooth[above], 0.25)) < _CONTRAST * np.median(smooth[~above]):
        return np.zeros(departure.shape, int)
    pieces = ndimage.label(ndimage.binary_fill_holes(smooth > (np.median(smooth[~above]) + faint) / 2))[0]
    return pieces * (np.bincount(pieces.ravel()) >= _LEAST_AREA * pieces.size)[pieces]


def _most_central(cells: np.ndarray) -> tuple[np.ndarray, float]:
    """The piece that comes nearest to the centre, and how near, as a share of the field's width."""
    points = np.argwhere(cells)
    if not len(points):
        return cells > 0, np.nan
    distances = np.hypot(*(points - np.divide(cells.shape, 2)).T)
    return cells == cells[tuple(points[distances.argmin()])], distances.min() / max(cells.shape)


def _sharpness(ratio: np.ndarray, inside: np.ndarray) -> float:
    """The fringes' squared difference over one grid step, as a share of that over two: 1 for grain, 1/4 for ramps.

    Squares are taken as products of neighbouring wavelengths, which share their fringes and not their noise. The
    sharper parts of the cell count, since the broad fringes of a fold are no blur.
    """
    from scipy.ndimage import uniform_filter

    def squares(step: int) -> np.ndarray:
        differences = [ratio - np.roll(ratio, step, axis) for axis in (1, 2)]
        return uniform_filter(sum((each[1:] * each[:-1]).mean(axis=0) for each in differences), _PATCH)[inside]

    return float(np.quantile(_ratio(squares(1), squares(2)), 0.75)) if inside.any() else np.nan


def _motion(ratio: np.ndarray, outline: np.ndarray, bare: np.ndarray) -> float:
    """How far the centre of the cell's silhouette wanders over the parts of the sweep, in grid steps.

    Frames cannot simply be registered, because fringes travel with the wavelength even in a cell that lies still.
    """
    from scipy import ndimage

    centres = []
    for part in np.array_split(ndimage.uniform_filter1d(ratio, _AVERAGED, axis=0), min(_PARTS, len(ratio))):
        departure = _departure(part)
        level = max(_CONTRAST * np.median(departure[bare]), _FAINTEST * np.median(departure[outline]))
        pieces = ndimage.label(ndimage.binary_opening(ndimage.binary_fill_holes(departure > level)))[0]
        if len(points := np.argwhere(np.isin(pieces, pieces[outline]) & (pieces > 0))):
            centres.append(points.mean(axis=0))
    return float(np.hypot(*np.ptp(centres, axis=0))) if centres else np.nan
