"""Classify tissue from optical measurements on the GPU.

Start from a pipeline, such as `gpupath.volume`. `gpupath.load` opens what was saved, `gpupath.batch` reprocesses an
archive, and `gpupath.live` runs instruments. Each loads on first use, so importing this package is instant and touches
no CUDA.
"""

import importlib as _importlib
import typing as _typing

from gpupath.errors import DeviceError, Error

if _typing.TYPE_CHECKING:
    from gpupath import batch, device, export, live, pws, report, slide, spectra, volume
    from gpupath.export import table
    from gpupath.learn.statistics import statistics
    from gpupath.pipeline import load
    from gpupath.records import Model, Result, Validation, Verdict
    from gpupath.report.compare import compare

__version__ = "0.3.0"
__all__ = [
    "PIPELINES",
    "DeviceError",
    "Error",
    "Model",
    "Result",
    "Validation",
    "Verdict",
    "batch",
    "compare",
    "device",
    "export",
    "live",
    "load",
    "pws",
    "report",
    "slide",
    "spectra",
    "statistics",
    "table",
    "volume",
]

PIPELINES = {
    "volume": "Label-free z-stacks: nuclei, their shape and arrangement, the tumour type.",
    "slide": "Tiles of a stained smear: a ranked stage list of cells fit for PWS.",
    "spectra": "Probe spectra: the tissue class of a site, the wavelengths worth measuring.",
    "pws": "Spectral cubes of a slide's cells: their disorder strength, the subject's class.",
}

_HOMES = {
    "table": "export",
    "compare": "report.compare",
    "statistics": "learn.statistics",
    "load": "pipeline",
    **dict.fromkeys(["Model", "Result", "Validation", "Verdict"], "records"),
}


def __getattr__(name: str) -> _typing.Any:
    if name in _HOMES:
        return getattr(_importlib.import_module(f"gpupath.{_HOMES[name]}"), name)
    if name in __all__:
        return _importlib.import_module(f"gpupath.{name}")
    raise AttributeError(f"module 'gpupath' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
