"""Who fits the SVM and the PCA: cuML on a GPU where it is installed, and scikit-learn otherwise."""

from importlib.util import find_spec
from typing import Any

from gpupath.device import Device


def _library(device: Device) -> str:
    return "cuml" if device.name == "cuda" and find_spec("cuml") else "sklearn"


def fitted_by(device: Device) -> str:
    """The library and its version, for a model's record."""
    library = _library(device)
    why = " (cuML is not installed)" if device.name == "cuda" and library == "sklearn" else ""
    return f"{'cuML' if library == 'cuml' else 'scikit-learn'} {device.library(library).__version__}{why}"


def estimator(device: Device, module: str, name: str) -> Any:
    """The class `module.name`. Given NumPy arrays, both libraries give their fitted attributes as NumPy arrays."""
    return getattr(device.library(f"{_library(device)}.{module}"), name)
