"""Where a result or a model came from."""

import platform
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import xxhash

import gpupath
from gpupath.device import Choice

_LIBRARIES = ("numpy", "scipy", "skimage", "numba", "h5py", "pandas")


def checksum(*arrays: np.ndarray) -> str:
    """XXH3 of the shapes, types and values of host arrays."""
    digest = xxhash.xxh3_128()
    for array in arrays:
        digest.update(f"{array.shape}{array.dtype.str}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def environment(choice: Choice) -> dict[str, Any]:
    """The device and why it was taken, the libraries' versions, and the time."""
    device = choice.device
    return {
        "device": {"name": device.name, "hardware": device.describe(), "reason": choice.reason},
        "versions": {**_versions(), device.xp.__name__: device.xp.__version__},
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }


@cache
def _versions() -> dict[str, str]:
    libraries = {name: import_module(name).__version__ for name in _LIBRARIES}
    return {"gpupath": gpupath.__version__, "python": platform.python_version(), **libraries}
