"""From a cube and its reference to maps of reflectance, sigma and disorder strength."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpupath import device as devices
from gpupath.device import CPU, Array, Device
from gpupath.errors import Error
from gpupath.kernels.blur import blur_axis
from gpupath.kernels.fringes import fringe_sums
from gpupath.keywords import takes
from gpupath.pws.cubes import Cube
from gpupath.pws.settings import Spectral

LD_SCALE = 500 * 1.38**2 / (2 * (2 * math.pi / 0.55) ** 2)
"""The field's conventional factor, for cells of refractive index 1.38 at a wavelength of 0.55 um."""

_GPU_THREADS = 2**18
"""Enough to fill the largest GPU. Each needs room for one pixel's spectrum."""
_BLUR_SIGMAS, _PLANES_AT_ONCE = 4, 4
_UNEVEN = 0.25
"""By what share the steps between wavelengths may differ from their mean, for the filter to take them as even."""


class Maps(NamedTuple):
    """Float32 images (y, x), on the device that made them. A pixel where the reference has no light is NaN."""

    sigma: Array
    """The standard deviation of the reflectance over wavenumber."""
    ld: Array
    """The disorder strength, on its conventional scale. NaN where the autocorrelation does not stay above zero."""
    reflectance: Array
    """The mean over the band, as a share of the reference's."""


@takes(spectral=Spectral)
def disorder(
    cube: Array,
    reference: Array,
    *,
    wavelengths_nm: Sequence[float] | np.ndarray,
    dark_counts: float = 0.0,
    linearity: Sequence[float] = (1.0,),
    exposure_ms: float = 1.0,
    reference_exposure_ms: float | None = None,
    pixel_um: float | None = None,
    stray: Array | None = None,
    device: str = "auto",
    **options: Any,
) -> Maps:
    """Each pixel's sigma, disorder strength and reflectance. For many cubes with one reference, use `Analyzer`.

    Args:
        cube: the camera's counts, (wavelength, y, x), as a NumPy or a CuPy array.
        reference: the same of bare substrate.
        wavelengths_nm: of the planes, rising or falling; or the first, the last and the step.
        dark_counts: what a pixel reads with no light.
        linearity: the camera's correction, as the coefficients of x, x^2, ... where x is the counts above the dark.
        exposure_ms: of the cube.
        reference_exposure_ms: by default the cube's.
        pixel_um: the size of a pixel. Without it, the reference is not blurred against dust.
        stray: counts from a sample that reflects nothing, at the reference's exposure. They are taken off both.
        device: `auto`, `cpu` or `cuda`.
        options: those of `Spectral`.

    Returns:
        `sigma`, `ld` and `reflectance`, each (y, x). They stay on the device: `gpupath.device.to_host` fetches one.

    Example:
        >>> maps = pws.disorder(cube, reference, wavelengths_nm=range(500, 701, 2), dark_counts=100)
        >>> float(maps.sigma[cell].mean())
    """
    bare_ms = exposure_ms if reference_exposure_ms is None else reference_exposure_ms

    def taken(counts: Array, name: str, exposure: float) -> Cube:
        return Cube(counts, wavelengths_nm, dark_counts, linearity, exposure, pixel_um, name=name)

    own, bare = taken(cube, "", exposure_ms), taken(reference, "`reference`", bare_ms)
    unwanted = None if stray is None else taken(stray, "`stray`", bare_ms)
    return Analyzer(bare, unwanted, Spectral.parse(options), device)(own)


class Analyzer:
    """A reference, made ready once on a device, that gives the `Maps` of any number of cubes.

    Args:
        reference: a cube of bare substrate.
        stray: a cube of the instrument's own reflections, if they are to be subtracted.
        settings: by default those of `Spectral()`.
        device: `auto`, `cpu` or `cuda`.

    Example:
        >>> specimen = pws.read("slide-07")
        >>> sigmas = [maps.sigma for maps in map(pws.Analyzer(specimen.reference), specimen.cubes)]
    """

    def __init__(
        self, reference: Cube, stray: Cube | None = None, settings: Spectral | None = None, device: str = "auto"
    ) -> None:
        self._settings = settings = settings or Spectral()
        self._on = on = devices.choose(device).device
        wavelengths = np.asarray(reference.wavelengths_nm)
        self._first, places, wavenumbers = _resampling(wavelengths, settings)
        sections, self._padding = _butterworth(wavelengths, settings)
        trends = np.linalg.qr(np.vander(np.linspace(-1, 1, len(places)), settings.trend_order + 1))[0].T
        self._sections, self._places, self._trends = (on.upload(x, np.float32) for x in (sections, places, trends))
        squared_lags = (wavenumbers[: settings.lags] - wavenumbers[0]) ** 2
        self._slope_weights = np.linalg.pinv(np.vander(squared_lags, 2))[0].astype(np.float32)

        blur_px = settings.dust_um / reference.pixel_um if reference.pixel_um else 0
        on.require(4 * reference.counts.size * (2 + bool(blur_px) + bool(stray)), "Analysing these cubes")
        self._reference = reference.uploaded(on)
        self._rates = _rates(self._reference, blur_px, on) if blur_px else None
        if stray and (difference := unlike(stray, reference)):
            raise Error(f"The cube of stray light is {difference}.")
        self._stray = _rates(stray.uploaded(on), 0, on) if stray else None

    def __call__(self, cube: Cube) -> Maps:
        """The maps of one cube, which is uploaded once, or not at all if it is on the device."""
        if difference := unlike(cube, self._reference):
            raise Error(f"The cube is {difference}.")
        on, xp, settings, reference = self._on, self._on.xp, self._settings, self._reference
        cube = cube.uploaded(on)
        if self._rates is None and cube.counts.dtype != reference.counts.dtype:
            self._rates = _rates(reference, 0, on)
        (length, *shape), count = cube.counts.shape, len(self._places)
        pixels, terms = math.prod(shape), max(len(cube.camera), len(reference.camera))
        cameras = [[dark, *[0] * (terms - 1 - len(rest)), *rest] for dark, *rest in (cube.camera, reference.camera)]

        def flat(array: Array | None, dtype: Any = np.float32) -> Array:
            return xp.empty((0, pixels), dtype) if array is None else array.reshape(length, pixels)

        sums = xp.empty((2 + settings.lags, pixels), np.float32)
        on.launch(
            fringe_sums,
            flat(cube.counts),
            flat(reference.counts if self._rates is None else None, cube.counts.dtype),
            flat(self._rates),
            flat(self._stray),
            on.upload(cameras, np.float32),
            self._sections,
            self._padding,
            self._first,
            self._places,
            self._trends,
            count if settings.subtract_lowest else settings.lags,
            xp.empty((length + 2 * self._padding + count, 0 if on is CPU else min(pixels, _GPU_THREADS)), np.float32),
            sums,
        )
        with np.errstate(all="ignore"):
            reflectance, lowest, power = sums[:3]
            sigma = xp.sqrt(power / np.float32(count))
            floor = xp.nanmin(xp.minimum(lowest / power, 1)) if settings.subtract_lowest else np.float32(0)
            slope = sum(
                weight * xp.log(sums[2 + lag] / power - floor) for lag, weight in enumerate(self._slope_weights)
            )
            ld = np.float32(-LD_SCALE) * sigma / slope
        return Maps(*(xp.where(xp.isfinite(x), x, np.float32("nan")).reshape(shape) for x in (sigma, ld, reflectance)))


def unlike(cube: Cube, reference: Cube) -> str:
    """Why a cube cannot be divided by this reference; or nothing."""
    if cube.counts.shape != reference.counts.shape:
        return f"unlike the reference: its shape is {cube.counts.shape}, not {reference.counts.shape}"
    if not np.allclose(cube.wavelengths_nm, reference.wavelengths_nm, rtol=0, atol=0.05):
        return "unlike the reference: it was taken at other wavelengths"
    if cube.pixel_um and reference.pixel_um and not math.isclose(cube.pixel_um, reference.pixel_um, rel_tol=0.01):
        return f"unlike the reference: its pixels are {cube.pixel_um:g} um, not {reference.pixel_um:g} um"
    if cube.instrument and reference.instrument and cube.instrument != reference.instrument:
        return "unlike the reference: it was taken on another instrument"
    return ""


def band_planes(wavelengths_nm: np.ndarray, settings: Spectral) -> tuple[int, int]:
    """The first and the last plane that count: those nearest to the ends of the band."""
    first, last = (int(np.abs(wavelengths_nm - each).argmin()) for each in sorted(settings.band_nm))
    return first, last


def _resampling(wavelengths_nm: np.ndarray, settings: Spectral) -> tuple[int, np.ndarray, np.ndarray]:
    """The band's first plane; and for evenly spaced wavenumbers, their places among its planes and their values."""
    (low, high), (first, last) = sorted(settings.band_nm), band_planes(wavelengths_nm, settings)
    needed, step = max(settings.lags, settings.trend_order + 2), np.diff(wavelengths_nm).max(initial=0)
    if last - first + 1 < needed or wavelengths_nm[0] > low + step or wavelengths_nm[-1] < high - step:
        raise Error(
            f"The cube has {len(wavelengths_nm)} wavelengths from {wavelengths_nm[0]:g} to {wavelengths_nm[-1]:g} nm, "
            f"and must cover the band from {low:g} to {high:g} nm with {needed} or more. Give --band-nm (band_nm=)."
        )
    per_um = 2000 * np.pi / wavelengths_nm[first : last + 1]
    even = np.linspace(per_um[0], per_um[-1], len(per_um))
    return first, np.interp(-even, -per_um, np.arange(len(even))), even


def _butterworth(wavelengths_nm: np.ndarray, settings: Spectral) -> tuple[np.ndarray, int]:
    """Second-order sections of unit gain, and SciPy's padding. Steps too coarse to hold such noise need no filter."""
    from scipy.signal import butter

    steps, padding = np.diff(wavelengths_nm), 3 * (settings.filter_order + 1)
    if not 0 < settings.cutoff_per_nm * steps.mean() < 0.5:
        return np.empty((0, 6)), 0
    if np.abs(steps / steps.mean() - 1).max() > _UNEVEN or len(wavelengths_nm) <= padding:
        raise Error(
            f"The filter needs more than {padding} evenly spaced wavelengths, and there are {len(wavelengths_nm)}, "
            f"{steps.min():g} to {steps.max():g} nm apart. Turn it off with --cutoff-per-nm 0 (cutoff_per_nm=0)."
        )
    sections = butter(settings.filter_order, settings.cutoff_per_nm, fs=1 / steps.mean(), output="sos")
    sections[:, :3] *= (sections[:, 3:].sum(axis=1) / sections[:, :3].sum(axis=1))[:, None]
    return sections, padding


def _rates(cube: Cube, blur_px: float, on: Device) -> Array:
    """Counts per millisecond, blurred by a Gaussian. A few planes are made at a time, to need little other memory."""
    reach = int(_BLUR_SIGMAS * blur_px + 0.5)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (blur_px or 1)) ** 2)
    taps, rates = on.upload(bell / bell.sum(), np.float32), on.xp.empty(cube.counts.shape, np.float32)

    def fill(start: int) -> None:
        planes = slice(start, start + _PLANES_AT_ONCE)
        sharp = cube.rates(planes)
        streaked = on.xp.empty_like(sharp)
        on.launch(blur_axis, sharp, taps, 1, streaked)
        on.launch(blur_axis, streaked, taps, 2, rates[planes])

    on.map(fill, range(0, len(rates), _PLANES_AT_ONCE))
    return rates
