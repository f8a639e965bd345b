"""Where the cell is in a cube, and whether its measurement can be trusted.

All of this looks at cubes that were sampled about every micron, so that a live run can ask between two cells.
"""

import numpy as np

from gpupath.pipeline.quality import saturated_share
from gpupath.pws.cubes import Cube
from gpupath.pws.settings import Limits

_CONTRAST = 2.0
"""How many times further than the substrate's a cell's spectra depart from that of bare substrate, at least."""
_LEAST_AREA, _LEAST_POINTS = 0.01, 100
"""A piece is dust if it is less than this share of the field, and also has fewer grid points than this."""
_RIM = 2
"""Grid points on either side of an outline that are neither surely cell nor surely substrate."""
_PATCH = 5
"""The side, in grid points, of the patches in which grain is measured."""
_PARTS = 6
"""The parts of a sweep between which motion is measured. In a shorter part, a dark fringe would pass for substrate."""
_FAINTEST, _ABOVE_CHANCE = 0.1, 1.5
"""A silhouette ends at this share of the cell's departure, but no lower than so many times the substrate's."""
_OFF_CENTRE = 0.1
"""How far from the centre of the field, as a share of its width, a cell that was aimed at may begin."""
_LIT = 0.2
"""Where the reference has less than this share of its bright parts' light, the field stop is in the way."""
_MOST_UNLIT = 0.05
"""The share of the rest of the reference that may have no light at some wavelength."""


def inspect(
    cube: Cube, reference: Cube, limits: Limits, given: np.ndarray | None = None
) -> tuple[np.ndarray, dict[str, float], list[str]]:
    """Outline and judge a sampled cube. `given` marks the user's own cells, which serve where none is found.

    Returns:
        The mask of the cell nearest to the centre, if there is one; its measures, NaN where one cannot be taken; and
        its faults.
    """
    from scipy import ndimage

    lamp = reference.rates()
    ratio, lit = _ratio(cube.rates(), lamp), _lit(lamp)
    # Light that is only a little more or less than the reference's, as from a tilted slide, makes no outline.
    uneven = (ratio.mean(axis=0) - 1).clip(-limits.max_drift, limits.max_drift)
    cells = _cells(_departure(ratio - uneven, lit), lit)
    outline, off_centre = _most_central(cells)
    inside = outline if outline.any() or given is None else given > 0
    if not inside.any():
        return outline, {}, ["no cell: nothing stands out from the substrate"]
    bare = lit & ~ndimage.binary_dilation(cells, iterations=_RIM)
    surrounded = outline.any() and bare.any()
    glass = ratio[:, bare] if surrounded else np.full((1, 1), np.nan)
    substrate, sigma = np.median(glass, axis=1), ratio[:, inside].std(axis=0).mean() or 1
    measures = {
        "saturated": saturated_share(cube.counts[:, inside], cube.bit_depth),
        "sharpness": _sharpness(ratio, ndimage.binary_erosion(inside, iterations=_RIM)),
        "motion": _motion(ratio, lit, outline, bare) if surrounded else np.nan,
        "substrate": float(substrate.mean()),
        "noise": float(np.median((glass - substrate[:, None]).std(axis=0))),
    }
    saturated, sharpness, motion, level, noise = measures.values()
    hours = abs((cube.taken - reference.taken).total_seconds()) / 3600 if cube.taken and reference.taken else 0
    checks = {
        f"saturated: {saturated:.1%} of its values": saturated > limits.max_saturated,
        # With no scale, a blurred cell cannot be told from a sharp one at a higher magnification.
        f"out of focus: its sharpness is {sharpness:.2f}": reference.pixel_um and sharpness < limits.min_sharpness,
        f"moved during the sweep: by {motion:.1f}": motion > limits.max_motion,
        f"too noisy: bare substrate varies {noise / sigma:.0%} as much": noise > limits.max_noise * sigma,
        f"stale reference: they were taken {hours:.1f} h apart": hours > limits.max_reference_age_h,
        f"unlike the reference: bare substrate is {level:.0%} as bright": abs(level - 1) > limits.max_drift,
        "unlike the reference: bare substrate has another spectrum": substrate.std() > limits.max_ripple * sigma,
        "off target: the nearest cell is not at the centre": cube.aimed and off_centre > _OFF_CENTRE,
    }
    return outline, measures, [fault for fault, found in checks.items() if found]


def reference_faults(reference: Cube, limits: Limits) -> list[str]:
    """Why a sampled reference can serve no cell."""
    from scipy.ndimage import uniform_filter

    rates = reference.rates()
    if not (lit := _lit(rates)).any() or (rates.min(axis=0)[lit] <= 0).mean() > _MOST_UNLIT:
        return ["dark reference: at some wavelengths it has no more than the dark counts"]
    grain = _ratio(rates, uniform_filter(rates, (1, _PATCH, _PATCH)))  # the lamp's colour may vary over the field
    fringes = _ratio(grain, grain.mean(axis=0))  # and dust has none
    saturated = saturated_share(reference.counts, reference.bit_depth)
    checks = {
        f"saturated reference: {saturated:.1%} of its values": saturated > limits.max_saturated,
        "unfit reference: it shows a cell, and must be bare substrate": _cells(_departure(fringes, lit), lit).any(),
    }
    return [fault for fault, found in checks.items() if found]


def _ratio(rates: np.ndarray, bare: np.ndarray) -> np.ndarray:
    return np.divide(rates, bare, out=np.ones_like(rates), where=bare > 0)


def _lit(lamp: np.ndarray) -> np.ndarray:
    light = lamp.mean(axis=0)
    return light > max(_LIT * np.quantile(light, 0.95), 0)


def _departure(ratio: np.ndarray, lit: np.ndarray) -> np.ndarray:
    """How far each spectrum is from the typical one at the field's edge, in its mean and in its fringes alike.

    A dry cell reflects about as much as glass does, so the mean alone would often miss it. Squares are taken as
    products of neighbouring wavelengths, which share their fringes and not their noise. Bare substrate then gets the
    level that chance leaves in so many products.
    """
    from scipy import ndimage

    edge = ratio[:, lit & ~ndimage.binary_erosion(lit)] if lit.any() else ratio[:, 0]
    apart = (ratio - np.median(edge, axis=1)[:, None, None]) * lit
    chance = np.median(np.diff(edge, axis=0).var(axis=0)) / 2 / np.sqrt(len(ratio))
    return np.sqrt(ndimage.median_filter((apart[1:] * apart[:-1]).mean(axis=0), 3).clip(0) + chance) + 1e-6


def _cells(departure: np.ndarray, lit: np.ndarray) -> np.ndarray:
    """A number for each piece that stands out. Its outline lies half way up to the level of its fainter parts."""
    from scipy import ndimage
    from skimage.filters import threshold_otsu

    values = departure[lit]
    above = np.log(values) > (threshold_otsu(np.log(values)) if lit.any() else 0)
    if not above.any() or (faint := np.quantile(values[above], 0.25)) < _CONTRAST * np.median(values[~above]):
        return np.zeros(departure.shape, int)
    pieces = ndimage.label(ndimage.binary_fill_holes(departure > (np.median(values[~above]) + faint) / 2))[0]
    return pieces * (np.bincount(pieces.ravel()) >= min(_LEAST_AREA * pieces.size, _LEAST_POINTS))[pieces]


def _most_central(cells: np.ndarray) -> tuple[np.ndarray, float]:
    """The piece that comes nearest to the centre, and how near, as a share of the field's width."""
    points = np.argwhere(cells)
    if not len(points):
        return cells > 0, np.nan
    distances = np.hypot(*(points - np.divide(cells.shape, 2)).T)
    return cells == cells[tuple(points[distances.argmin()])], distances.min() / max(cells.shape)


def _sharpness(ratio: np.ndarray, inside: np.ndarray) -> float:
    """The fringes' squared difference over one grid step, as a share of that over two: 1 for grain, 1/4 for ramps.

    Squares are taken as in `_departure`. The sharper parts count, since the broad fringes of a fold are no blur.
    """
    from scipy.ndimage import uniform_filter

    def squares(step: int) -> np.ndarray:
        differences = [ratio - np.roll(ratio, step, axis) for axis in (1, 2)]
        return uniform_filter(sum((each[1:] * each[:-1]).mean(axis=0) for each in differences), _PATCH)[inside]

    return float(np.quantile(_ratio(squares(1), squares(2)), 0.75)) if inside.any() else np.nan


def _motion(ratio: np.ndarray, lit: np.ndarray, outline: np.ndarray, bare: np.ndarray) -> float:
    """How far the centre of the cell's silhouette wanders over the parts of the sweep, in grid steps.

    Frames cannot simply be registered, because fringes travel with the wavelength even in a cell that lies still.
    Noise and dark fringes eat into the silhouette, so a change in its radius excuses as much wandering.
    """
    from scipy import ndimage

    nearest_bare = tuple(ndimage.distance_transform_edt(~bare, return_distances=False, return_indices=True))
    centres, radii = [], []
    for part in np.array_split(ratio - ratio.mean(axis=0)[nearest_bare], min(_PARTS, len(ratio) // 2)):
        departure = _departure(part, lit)
        level = max(_ABOVE_CHANCE * np.median(departure[bare]), _FAINTEST * np.median(departure[outline]))
        pieces = ndimage.label(ndimage.binary_fill_holes(ndimage.binary_dilation(departure > level)))[0]
        if len(points := np.argwhere(np.isin(pieces, pieces[outline]) & (pieces > 0))):
            centres.append(points.mean(axis=0))
            radii.append(np.sqrt(len(points) / np.pi))
    return float(max(np.hypot(*np.ptp(centres, axis=0)) - np.ptp(radii), 0)) if centres else np.nan
