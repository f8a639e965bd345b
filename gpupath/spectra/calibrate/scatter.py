"""Where scattered excitation light, and not fluorescence, reaches the detector."""

import numpy as np

from gpupath.spectra.settings import Settings

_WATER_RAMAN_PER_NM = 3400e-7


def raman_nm(excitation_nm: np.ndarray) -> np.ndarray:
    """The Raman line of water, 3400 / cm from the excitation."""
    return 1 / (1 / excitation_nm - _WATER_RAMAN_PER_NM)


def zones(excitation_nm: np.ndarray, emission_nm: np.ndarray, unit: str, settings: Settings) -> np.ndarray:
    """(channel, emission): all up to the Rayleigh line, its second order and the Raman line, by their half-widths.

    A channel whose excitation is NaN has none, nor has an axis in another unit.
    """
    excitation = np.where(unit == "nm", excitation_nm, np.nan)[:, None]
    rayleigh_nm = settings.rayleigh_nm
    rayleigh = (emission_nm < excitation + rayleigh_nm) | (np.abs(emission_nm - 2 * excitation) < rayleigh_nm)
    return (rayleigh & (rayleigh_nm > 0)) | (np.abs(emission_nm - raman_nm(excitation)) < settings.raman_nm)


def cropped(emission_nm: np.ndarray, settings: Settings) -> np.ndarray:
    """The points that lie outside `settings.crop`."""
    low, high = settings.crop or (-np.inf, np.inf)
    return (emission_nm < low) | (emission_nm > high)


def masked(excitation_nm: np.ndarray, emission_nm: np.ndarray, unit: str, settings: Settings) -> np.ndarray:
    """(channel, emission): all that is neither checked nor classified."""
    return zones(excitation_nm, emission_nm, unit, settings) | cropped(emission_nm, settings)


def zeroed(spectra: np.ndarray, scatter: np.ndarray, fluorescent: np.ndarray) -> np.ndarray:
    """The runs of exact zeros that reach into `scatter` or begin a `fluorescent` row: other programs' masks.

    Where zeros, or the values next to zero, are common elsewhere too, they are counts, clipped noise or rounding.
    """
    zero = spectra == 0
    anchors = zero & scatter
    anchors[:, 0] |= zero[:, :2].all(axis=1) & fluorescent
    if not anchors.any():
        return anchors
    sizes = np.abs(spectra)
    breaks = sizes > 0
    next_to_zero = sizes <= max(sizes.min(initial=np.inf, where=breaks), 1e-9 * np.nanmax(sizes))
    breaks[:, 0] = True
    run = breaks.cumsum().reshape(zero.shape)
    masks = zero & np.isin(run, run[anchors])
    return masks & (np.count_nonzero(next_to_zero & ~masks) <= 1 + 0.01 * zero.size)
