"""Hot loops that no library does fast enough, each as a pair: `job.cu` and its Numba twin `job.py`.

A twin `name(start, stop, *args)` does the work items `start..stop`, serially. The CUDA function `name(*args)`
takes the same arguments: an array arrives as a `View<T, N>` (see `common.cuh`), a Python `int` as `int`, a
Python `float` as `float`, and a NumPy scalar as its own type. `Device.launch` runs whichever half fits.
"""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module, resources
from typing import Any, NamedTuple

import numba
import numpy as np
import platformdirs
from numba.core import config

C_TYPES = {
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
    "int64": "long long",
    "float32": "float",
    "float64": "double",
}

# Without fused multiply-adds the GPU rounds as the twins do.
COMPILER_OPTIONS = ("--std=c++17", "--fmad=false")


class Launch(NamedTuple):
    """How a CUDA function is started. Dimensions are in CUDA's order: x, y, z."""

    grid: tuple[int, ...]
    block: tuple[int, ...]


def cover(extent: tuple[int, ...], block: tuple[int, ...]) -> Launch:
    """The launch with one thread for each element of `extent` (x, y, z)."""
    return Launch(tuple(-(-n // b) for n, b in zip(extent, block, strict=True)), block)


@dataclass(frozen=True, eq=False)
class Kernel:
    """One CUDA function and its twin."""

    name: str
    job: str
    """The stem of the pair's two files."""
    twin: Callable[..., None]
    items: Callable[..., int]
    """From the arguments, the number of independent work items that the twin can be given."""
    launch: Callable[..., Launch]
    types: tuple[str, ...] = ()
    """For a template, the element types of its first argument that the `.cu` instantiates."""
    merge: Mapping[int, np.ufunc] = field(default_factory=dict)
    """Integer arguments that CUDA updates with atomics. CPU threads get a copy each, combined by the ufunc."""

    def symbol(self, dtype: str) -> str:
        """The C++ name of the function for a first argument of this type."""
        return f"{self.name}<{C_TYPES[dtype]}>" if self.types else self.name

    @property
    def symbols(self) -> list[str]:
        return [self.symbol(dtype) for dtype in self.types] or [self.name]


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile with Numba: serial, without the GIL, and cached in `NUMBA_CACHE_DIR` or else the user's cache folder.

    Numba would cache beside the source. pip leaves such files behind, and their folder then hides the next install.
    """
    options = {"nogil": True, "error_model": "numpy", **options}
    chosen = config.CACHE_DIR  # type: ignore[attr-defined]
    config.CACHE_DIR = chosen or platformdirs.user_cache_dir("gpupath", appauthor=False)  # type: ignore[attr-defined]
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)
    finally:
        config.CACHE_DIR = chosen  # type: ignore[attr-defined]


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a twin's small helper into its callers."""
    return numba.njit(inline="always", error_model="numpy")(function)


def kernel(
    *,
    items: Callable[..., int],
    launch: Callable[..., Launch],
    types: tuple[str, ...] = (),
    merge: Mapping[str, np.ufunc] | None = None,
) -> Callable[[Callable[..., None]], Kernel]:
    """Pair the decorated twin with the CUDA function of the same name in the `.cu` beside it."""

    def pair(twin: Callable[..., None]) -> Kernel:
        arguments = list(inspect.signature(twin).parameters)[2:]
        merged = {arguments.index(name): ufunc for name, ufunc in (merge or {}).items()}
        job = twin.__module__.rpartition(".")[2]
        return Kernel(twin.__name__, job, compiled(twin), items, launch, types, merged)

    return pair


def jobs() -> list[str]:
    """The name of every pair."""
    return [module.name for module in pkgutil.iter_modules(__path__)]


def kernels_of(job: str) -> list[Kernel]:
    """The kernels that one pair of files defines."""
    module = import_module(f"{__name__}.{job}")
    return [value for value in vars(module).values() if isinstance(value, Kernel) and value.job == job]


def source(job: str) -> str:
    """A job's CUDA source with the header pasted in, so that CuPy's cache notices a change to either."""
    folder = resources.files(__name__)
    header = (folder / "common.cuh").read_text(encoding="utf-8")
    body = (folder / f"{job}.cu").read_text(encoding="utf-8").replace('#include "common.cuh"', "")
    return f'#line 1 "common.cuh"\n{header}\n#line 1 "{job}.cu"\n{body}'
