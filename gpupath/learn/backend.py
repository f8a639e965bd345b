"""Who fits the SVM and the PCA: cuML on a GPU where it is installed, and scikit-learn otherwise."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from gpupath.device import Device
from gpupath.errors import DeviceError

_CHECKED_CASES = 256
_TOLERANCE = 1e-3
"""As a share of the largest value, or of one. A wrong sign, order or scale is far outside it."""


def library(device: Device) -> str:
    return "cuml" if device.name == "cuda" and find_spec("cuml") else "sklearn"


def fitted_by(device: Device) -> str:
    """The library and its version, for a model's record."""
    name = library(device)
    why = " (cuML is not installed)" if device.name == "cuda" and name == "sklearn" else ""
    return f"{'cuML' if name == 'cuml' else 'scikit-learn'} {device.library(name).__version__}{why}"


def estimator(device: Device, module: str, name: str) -> Any:
    """The class `module.name`. Given NumPy arrays, both libraries give their fitted attributes as NumPy arrays."""
    return getattr(device.library(f"{library(device)}.{module}"), name)


def confirm(
    device: Device, x: np.ndarray, ours: Callable[[np.ndarray], np.ndarray], theirs: Callable[[np.ndarray], Any]
) -> None:
    """After a fit by cuML, check on some cases of `x` that the arrays which we keep give cuML's own values."""
    if library(device) != "cuml":
        return
    cases = np.ascontiguousarray(x[:: -(-len(x) // _CHECKED_CASES)])
    found = ours(cases)
    expected = np.asarray(theirs(cases)).reshape(found.shape)
    if not np.abs(found - expected).max() <= _TOLERANCE * max(np.abs(expected).max(), 1):
        raise DeviceError(
            f"The arrays of a fit by {fitted_by(device)} do not reproduce its own values, so the model would be "
            "wrong. Train with --device cpu."
        )
