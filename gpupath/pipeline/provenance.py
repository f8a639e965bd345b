"""Where a result or a model came from."""

import platform
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

import gpupath
from gpupath import kernels
from gpupath.device import Choice

_LIBRARIES = {"skimage": "scikit-image"} | {name: name for name in ("numpy", "scipy", "numba", "h5py", "pandas")}
"""Each module with its distribution, which gives the version of one that need not be loaded."""
_ROOT = Path(gpupath.__file__).parent
_SHARED_CODE = (
    Path(kernels.__file__).parent,
    *(_ROOT / name for name in ("device", "io", "records", "learn", "pipeline")),
)


def checksum(*arrays: np.ndarray) -> str:
    """XXH3 of the shapes, types and values of host arrays."""
    digest = xxhash.xxh3_128()
    for array in arrays:
        digest.update(f"{array.shape}{array.dtype.str}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


@cache
def code_checksum(pipeline: str) -> str:
    """XXH3 of the source that a pipeline's results come from. An install from git changes it, and not the version."""
    digest = xxhash.xxh3_128()
    for folder in (*_SHARED_CODE, _ROOT / pipeline):
        for file in sorted(folder.rglob("*")):
            if file.suffix in (".py", ".cu", ".cuh"):
                digest.update(file.read_bytes())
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
    libraries = {module: metadata.version(distribution) for module, distribution in _LIBRARIES.items()}
    return {"gpupath": gpupath.__version__, "python": platform.python_version(), **libraries}
