"""`gpupath doctor`."""

import platform
import time
from importlib import metadata
from importlib.util import find_spec

import numpy as np

import gpupath
from gpupath import device, pipeline
from gpupath.cli.options import DeviceOption
from gpupath.device import CPU, Device
from gpupath.learn.backend import fitted_by

_CORE = ("numpy", "scipy", "numba", "scikit-image", "scikit-learn", "h5py", "tifffile", "pandas", "dask", "pyvisa")
_FILTERS = {"cpu": "OpenCV", "cucim": "cuCIM", "cupy": "CuPy, since cuCIM is not installed"}
_RAPIDS = ("cucim", "cuml", "dask_cuda") if platform.system() == "Linux" else ()
"""They are built for Linux alone, and a GPU works without them."""
_READERS = ("brukeropus", "czifile", "liffile", "nd2", "oiffile", "openslide", "pymatreader", "spc_io", "zarr")
_EXTRAS = {
    "cuda13": ("an NVIDIA GPU (cuda12 for an older driver)", ("cupy", *_RAPIDS)),
    "formats": ("vendors' files", _READERS),
    "micromanager": ("Micro-Manager cameras and stages", ("pymmcore_plus",)),
    "ocean": ("Ocean spectrometers", ("seabreeze",)),
    "viewer": ("`gpupath label`", ("napari",)),
}


def doctor(*, device: DeviceOption = "auto") -> int:
    """Check devices, libraries and kernels, and say how to mend what is missing."""
    print(f"gpupath {gpupath.__version__} on Python {platform.python_version()}, {platform.platform()}")
    _libraries()
    return _kernels(_device(device))


def _libraries() -> None:
    print("\nLibraries\n  " + ", ".join(f"{name} {metadata.version(name)}" for name in _CORE))
    for extra, (use, modules) in _EXTRAS.items():
        if missing := [module for module in modules if find_spec(module) is None]:
            print(f'  For {use}: {", ".join(missing)} missing. In the source folder, run: pip install ".[{extra}]"')
        else:
            print(f"  For {use}: installed")


def _device(name: str) -> Device:
    chosen, reason = device.choose(name)
    print(f"\nDevice\n  {chosen.describe()}, {chosen.free_bytes() / 1e9:.1f} GB free; because: {reason}")
    if chosen is CPU and name == "auto":
        print("  For a GPU, `nvidia-smi` must list one, and the CUDA extra must match the CUDA version that it shows.")
    print(f"  Edges and morphology are by {_FILTERS[chosen.ops.provider]}")
    print(f"  Models are fitted by {fitted_by(chosen)}")
    return chosen


def _kernels(chosen: Device) -> int:
    against = "against the CPU" if chosen is not CPU else "run twice on the CPU, which must repeat"
    print(f"\nKernels, {against}")
    failures = 0
    for name in gpupath.PIPELINES:
        steps = pipeline.get(name)
        expected = steps.self_check(CPU)
        start = time.perf_counter()
        found = steps.self_check(chosen)
        seconds = time.perf_counter() - start
        wrong = [step for step in expected if not _agree(found[step], expected[step])]
        failures += len(wrong)
        outcome = f"DIFFERENT: {', '.join(wrong)}" if wrong else f"ok: {', '.join(expected)}"
        print(f"  {name} ({seconds:.2f} s) {outcome}", flush=True)
    if failures:
        print("\nDo not trust this device. Use --device cpu, and report this output.")
    return int(failures > 0)


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    """Labels and counts may differ in 1 % of places, where floating-point filters round apart; numbers by 0.1 %."""
    if found.shape != expected.shape:
        return False
    if expected.dtype.kind != "f":
        return bool(np.count_nonzero(found != expected) <= 0.01 * expected.size)
    return np.allclose(found, expected, rtol=1e-3, atol=1e-4, equal_nan=True)
