"""Correlation by a GPU's Fourier transforms."""

from gpupath import device
from gpupath.device import Array


def circular_correlation(first: Array, second: Array) -> Array:
    """For each plane of two float32 stacks: the sum of `first` times `second`, with that rolled by each (y, x)."""
    xp = device.of(first).xp
    spectra = xp.fft.rfft2(first) * xp.fft.rfft2(second).conj()
    return xp.ascontiguousarray(xp.fft.irfft2(spectra, first.shape[1:]))
