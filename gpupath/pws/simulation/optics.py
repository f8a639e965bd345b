"""Cubes from the physics: the light that a dry cell's top surface reflects interferes with that scattered inside it.

Each pixel is a column whose refractive index varies at random with depth, and scatters once (the Born approximation).
The numbers are plausible orders of magnitude for buccal cells. None was fitted to a measurement or to a classifier.
"""

from collections.abc import Sequence

import numpy as np

from gpupath.pws.cubes import Cube

CLASSES = ("control", "cancer")
WAVELENGTHS_NM = np.arange(500.0, 701.0, 2.0)
DARK_COUNTS, BIT_DEPTH, EXPOSURE_MS, PIXEL_UM = 100.0, 16, 50.0, 1.0

_CELL_INDEX, _GLASS_INDEX = 1.53, 1.52
_FLUCTUATION, _CORRELATION_UM = 0.01, 0.04
"""The standard deviation of a control's refractive index, and the depth over which it forgets its value."""
_THICKNESS_UM, _LAYER_UM = 1.0, 0.025
_BETWEEN_SUBJECTS, _BETWEEN_CELLS = 0.10, 0.15
"""Standard deviations of the logarithm: of the fluctuation between subjects; of it and the thickness between cells."""
_RADIUS = 0.3
"""Of a cell, as a share of the field's width."""
_GAP_UM = 0.03
"""The most air that is trapped between two layers of cell."""
_PHOTONS, _READ_NOISE = 20_000, 3.0
"""Counts from bare glass at the lamp's brightest, one a photon; and the camera's own noise."""
_BLUR_A_MICRON = 0.25
"""The standard deviation of the blur for each micron of defocus: half of a numerical aperture of 0.5."""


def subject_fluctuation(rng: np.random.Generator, label: str, difference: float) -> float:
    """How much the refractive index typically varies in one subject's cells."""
    return _FLUCTUATION * (1 + difference * (label == "cancer")) * rng.lognormal(0, _BETWEEN_SUBJECTS)


def draw_cell(
    rng: np.random.Generator,
    shape: Sequence[int],
    fluctuation: float = _FLUCTUATION,
    suitable: bool = True,
    wavelengths_nm: np.ndarray = WAVELENGTHS_NM,
) -> tuple[np.ndarray, np.ndarray]:
    """A cell's reflectance (wavelength, y, x) as a share of bare glass's, and its true mask.

    An unsuitable cell is either folded over at one edge or overlapped by another. Both put a second layer on a part
    of it, over a film of air.
    """
    y, x = (np.indices(shape) - np.reshape(shape, (2, 1, 1)) / 2) / (_RADIUS * min(shape))
    turned = (x + 1j * y) * np.exp(2j * np.pi * rng.random())
    first = _sheet(rng, turned)
    layers = [first]
    if not suitable and rng.random() < 0.5:
        crease = rng.uniform(0.2, 0.6)
        layers = [each * (turned.real < crease) for each in (first, _sheet(rng, turned - 2 * crease))]
    elif not suitable:
        layers.append(_sheet(rng, turned - rng.uniform(0.6, 1.3)))
    mask, doubled = np.sum(layers, axis=0) > 0, np.count_nonzero(layers, axis=0) > 1
    thickness, upper = np.sum(layers, axis=0)[mask], layers[-1][mask]

    k = 2000 * np.pi / np.asarray(wavelengths_nm)[:, None]
    depths = np.arange(_LAYER_UM / 2, thickness.max(), _LAYER_UM)
    profiles, memory = rng.standard_normal((len(depths), len(thickness))), np.exp(-_LAYER_UM / _CORRELATION_UM)
    for layer in range(1, len(depths)):
        profiles[layer] = memory * profiles[layer - 1] + np.sqrt(1 - memory**2) * profiles[layer]
    profiles *= fluctuation * rng.lognormal(0, _BETWEEN_CELLS) * (depths[:, None] < thickness)

    def echo(depth_um: np.ndarray) -> np.ndarray:
        return np.exp(2j * k * _CELL_INDEX * depth_um)

    top, gap_um = _fresnel(1, _CELL_INDEX), rng.uniform(0, _GAP_UM)
    inner = -1j * k * _LAYER_UM * (echo(depths) @ profiles) + _fresnel(_CELL_INDEX, _GLASS_INDEX) * echo(thickness)
    inner += top * (np.exp(2j * k * gap_um) - 1) * echo(upper) * doubled[mask]
    reflectance = np.ones((len(k), *shape), np.float32)
    reflectance[:, mask] = np.abs((top + (1 - top**2) * inner) / _fresnel(1, _GLASS_INDEX)) ** 2
    return reflectance, mask


def photograph(
    rng: np.random.Generator, reflectance: np.ndarray, wavelengths_nm: np.ndarray, defocus_um: float = 0.0
) -> np.ndarray:
    """The camera's uint16 counts, under an uneven lamp with a broad peak at 580 nm, with shot noise and read noise."""
    from scipy.ndimage import gaussian_filter

    blur_px = abs(defocus_um) * _BLUR_A_MICRON / PIXEL_UM
    y, x = (np.linspace(-1, 1, size) for size in reflectance.shape[1:])
    lamp = 0.3 + 0.7 * np.exp(-(((np.asarray(wavelengths_nm) - 580) / 80) ** 2))
    light = gaussian_filter(reflectance, (0, blur_px, blur_px)) * (1 - 0.1 * (y[:, None] ** 2 + x**2)).astype("f4")
    light *= (_PHOTONS * lamp[:, None, None]).astype(np.float32)
    # At thousands of photons, Poisson's distribution is the normal one.
    light += np.sqrt(light + _READ_NOISE**2) * rng.standard_normal(light.shape, np.float32)
    return np.rint(light + DARK_COUNTS).clip(0, 2**BIT_DEPTH - 1).astype(np.uint16)


def as_cube(
    rng: np.random.Generator,
    reflectance: np.ndarray,
    wavelengths_nm: np.ndarray = WAVELENGTHS_NM,
    defocus_um: float = 0.0,
) -> Cube:
    """What the simulated microscope saves of a reflectance."""
    counts = photograph(rng, reflectance, wavelengths_nm, defocus_um)
    return Cube(counts, wavelengths_nm, DARK_COUNTS, (1.0,), EXPOSURE_MS, PIXEL_UM, BIT_DEPTH, simulated=True)


def bare_glass(rng: np.random.Generator, shape: Sequence[int], wavelengths_nm: np.ndarray = WAVELENGTHS_NM) -> Cube:
    """A reference."""
    return as_cube(rng, np.ones((len(wavelengths_nm), *shape), np.float32), wavelengths_nm)


def _sheet(rng: np.random.Generator, points: np.ndarray) -> np.ndarray:
    """The thickness in microns of a flat cell with a wavy rim, at complex points in units of its radius."""
    waves = sum(rng.uniform(0, 0.08) * np.cos(n * np.angle(points) + rng.uniform(0, 2 * np.pi)) for n in (2, 3, 5))
    radius = np.abs(points) / (1 + waves)
    return _THICKNESS_UM * rng.lognormal(0, _BETWEEN_CELLS) * (1.2 - 0.4 * radius**2) * (radius < 1)


def _fresnel(index: float, beyond: float) -> float:
    return (index - beyond) / (index + beyond)
