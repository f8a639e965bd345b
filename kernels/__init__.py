"""Hot loops that no library does fast enough, each as a pair: `job.cu` and its Numba twin `job.py`.

A twin `name(start, stop, *args)` does the work items `start..stop`, serially. The CUDA function `name(*args)`
takes the same arguments: an array arrives as a `View<T, N>` (see `common.cuh`), a Python `int` as `int`, a
Python `float` as `float`, and a NumPy scalar as its own type. `Device.launch` runs whichever half fits.
"""

import inspect
import pkgutil
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module, resources
from typing import Any, NamedTuple

import numpy as np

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

_one_specimen = ContextVar("one_specimen", default=False)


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


class _Deferred:
    """A function that is handed to Numba at its first call.

    Numba takes longer to load than most commands take to run, and a report, a site or a GPU has no use for it.
    """

    _lock = threading.RLock()

    def __init__(self, function: Callable[..., Any], decorate: Callable[[Callable[..., Any]], Any]) -> None:
        self.__wrapped__, self._decorate = function, decorate
        self._made: Any = None
        self._callable = False

    def __call__(self, *args: Any) -> Any:
        if not self._callable:
            with self._lock:
                self._make()
                self._callable = True
        return self._made(*args)

    def _make(self) -> Any:
        """Compiled code can call only Numba's own functions, so those take the helpers' places in the module."""
        if self._made is None:
            self._made, names = self._decorate(self.__wrapped__), self.__wrapped__.__globals__
            names |= {name: each._make() for name, each in list(names.items()) if isinstance(each, _Deferred)}
        return self._made


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile with Numba: serial, without the GIL, and cached in `NUMBA_CACHE_DIR` or else the user's cache folder.

    The helpers that it calls must be globals of its module, and made by `compiled`, `inlined` or `intrinsic`.
    """
    return _Deferred(function, partial(_cached, **{"nogil": True, "error_model": "numpy", **options}))


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a twin's small helper into its callers."""
    return _Deferred(function, lambda each: import_module("numba").njit(each, inline="always", error_model="numpy"))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """`numba.extending.intrinsic`: a helper that is written as LLVM instructions."""
    return _Deferred(function, lambda each: import_module("numba.extending").intrinsic(each))


@contextmanager
def one_specimen() -> Iterator[None]:
    """Says that the process will analyse nothing but what is in this block, so that `for_little_work` counts."""
    token = _one_specimen.set(True)
    try:
        yield
    finally:
        _one_specimen.reset(token)


def for_little_work(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `compiled` function; or under `one_specimen` the same as plain Python, which ends before Numba would load."""
    return inspect.unwrap(function) if _one_specimen.get() else function


def _cached(function: Callable[..., Any], **options: Any) -> Any:
    """Numba would cache beside the source. pip leaves such files behind, and their folder hides the next install."""
    import platformdirs

    numba = import_module("numba")
    chosen = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = chosen or platformdirs.user_cache_dir("gpupath", appauthor=False)
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)
    finally:
        numba.config.CACHE_DIR = chosen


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
