"""Classify tissue from optical measurements on the GPU.

The pipelines are `gpupath.volume`, `gpupath.slide` and `gpupath.spectra`. They load on first use, so that
importing this package is instant and touches no CUDA.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpupath.errors import DeviceError, Error

if TYPE_CHECKING:
    from gpupath.io.records import Model, Result, Validation, Verdict, load

__version__ = "0.1.0"
__all__ = ["DeviceError", "Error", "Model", "Result", "Validation", "Verdict", "load"]

PIPELINES = {
    "volume": "Label-free z-stacks: nuclei, their shape and arrangement, the tumour type.",
    "slide": "Tiles of a stained smear: a ranked stage list of cells fit for PWS.",
    "spectra": "Probe spectra: the tissue class of a site, the wavelengths worth measuring.",
}


def __getattr__(name: str) -> Any:
    if name in PIPELINES:
        return import_module(f"gpupath.{name}")
    if name in __all__:
        return getattr(import_module("gpupath.io.records"), name)
    raise AttributeError(f"module 'gpupath' has no attribute {name!r}")
