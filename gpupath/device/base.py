"""What the steps may ask of a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from types import ModuleType
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpupath.device.operations import Operations
from gpupath.errors import DeviceError
from gpupath.kernels import Kernel

Array: TypeAlias = NDArray[Any]
"""An array on either device. CuPy's have NumPy's interface, so both are typed as NumPy's."""
Labels: TypeAlias = NDArray[np.int32]
"""A label image on either device: 0 for the background, and a number of its own for each object."""

T = TypeVar("T")
R = TypeVar("R")


class Transfer(Protocol):
    """A copy to the device that may still be under way."""

    def synchronize(self) -> None:
        """Wait until the copy has ended, so that its host buffer can be used again."""


class Device(ABC):
    """Where arrays live and steps run."""

    name: str
    """`cpu` or `cuda`."""
    xp: Any
    """NumPy or CuPy."""
    ops: Operations
    """The image operations of `operations.py`."""

    def launch(self, kernel: Kernel, *args: Any) -> None:
        """Run a kernel on C-contiguous arrays of this device, and on scalars."""
        if kernel.types and args[0].dtype not in kernel.types:
            raise TypeError(f"{kernel.name} takes {kernel.types}, not {args[0].dtype}")
        values = tuple(_argument(kernel, arg) for arg in args)
        if kernel.items(*args) > 0:
            self._run(kernel, args, values)

    def require(self, needed_bytes: int, what: str) -> None:
        """Refuse work that cannot fit, before it allocates anything."""
        free = self.free_bytes()
        if needed_bytes > free:
            raise DeviceError(f"{what} needs {needed_bytes:,} bytes of {self.name} memory, and {free:,} are free.")

    def upload_each(self, arrays: Sequence[Any]) -> list[Array]:
        """`upload` of several arrays at once."""
        return [self.upload(array) for array in arrays]

    def download_each(self, arrays: Sequence[Array]) -> list[np.ndarray]:
        """`download` of several small arrays, with one wait for them all."""
        return [self.download(array) for array in arrays]

    def guarded(self) -> AbstractContextManager[None]:
        """A context in which running out of GPU memory is a `DeviceError`."""
        return nullcontext()

    def count(self) -> int:
        """How many such devices this process can see."""
        return 1

    def use_memory_pool(self) -> None:  # noqa: B027
        """Allocate from CuPy's pool again, if some library has put its own allocator in that place."""

    def library(self, name: str) -> ModuleType:
        """Import a module that computes on this device."""
        return import_module(name)

    @abstractmethod
    def _run(self, kernel: Kernel, args: Sequence[Any], values: Sequence[Any]) -> None:
        """Start `kernel`, sized from `args` as they were given, on `values` as the kernel takes them."""

    @abstractmethod
    def describe(self) -> str:
        """The hardware, in a few words."""

    @abstractmethod
    def free_bytes(self) -> int:
        """How much memory can still be allocated."""

    @abstractmethod
    def upload(self, array: Any, dtype: DTypeLike | None = None) -> Array:
        """`array` on this device, C-contiguous and in native byte order; no copy if it is so already.

        The copy may still be under way, so leave `array` unchanged until something has waited for the device.
        """

    @abstractmethod
    def download(self, array: Array) -> np.ndarray:
        """`array` on the host. Waits for the device."""

    @abstractmethod
    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """An uninitialised host buffer that uploads at full speed."""

    @abstractmethod
    def begin_upload(self, source: np.ndarray, target: Array) -> Transfer:
        """Copy a pinned buffer into the contiguous `target`, beside any computation that is running."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all work started so far."""

    @abstractmethod
    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`function` of each independent item, in order: on all CPU threads, or in turn on a GPU."""


def on_a_gpu(array: Any) -> bool:
    """Whether `array` is in GPU memory. CuPy is slow to describe its arrays, so they are known by their type."""
    return type(array).__module__ == "cupy" or hasattr(array, "__cuda_array_interface__")


def native(array: Any, dtype: DTypeLike | None) -> np.ndarray:
    """A host array, C-contiguous and in native byte order, which is all that kernels understand."""
    array = np.asarray(array)
    return np.asarray(array, dtype=np.dtype(dtype or array.dtype).newbyteorder("="), order="C")


def _argument(kernel: Kernel, arg: Any) -> Any:
    if isinstance(arg, np.generic):
        return arg
    if isinstance(arg, int):
        return np.int32(arg)
    if isinstance(arg, float):
        return np.float32(arg)
    if not arg.flags.c_contiguous:
        raise TypeError(f"{kernel.name} was given an array that is not C-contiguous")
    return arg
