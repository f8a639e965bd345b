"""An NVIDIA GPU: CuPy arrays, and raw kernels compiled on first use."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpupath import kernels
from gpupath.device.base import Array, Device, R, T, Transfer, native
from gpupath.device.operations import Operations
from gpupath.errors import DeviceError
from gpupath.kernels import Kernel
from gpupath.kernels.entropy import entropy

_DEFAULT_SHARED_BYTES = 48 * 1024


def open_gpu() -> "Cuda":
    """The current GPU, after a kernel has compiled there and given the right answer."""
    for module, library in (("cupy", "CuPy"), ("cucim", "cuCIM")):
        if find_spec(module) is None:
            raise DeviceError(f"{library} is not installed (the extras cuda12 and cuda13 bring it)")
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
        gpu = Cuda(cupy, Operations("cuda"))
        gpu.self_test()
    except Exception as error:  # drivers, compilers and caches each fail in their own way
        first_line = str(error).strip().partition("\n")[0]
        raise DeviceError(f"CuPy could not run a kernel ({type(error).__name__}: {first_line})") from error
    return gpu


class Cuda(Device):
    name = "cuda"

    def __init__(self, cupy: Any, ops: Operations) -> None:
        self.xp = cupy
        self.ops = ops
        self._modules: dict[str, Any] = {}
        self._functions: dict[str, Any] = {}
        self._upload_stream = cupy.cuda.Stream(non_blocking=True)

    def self_test(self) -> None:
        """Compile and run one kernel: nine different values have an entropy of log2(9) bits."""
        bits = self.xp.zeros((1, 3, 3), np.float32)
        self.launch(entropy, self.upload(np.arange(9, dtype=np.uint8).reshape(1, 3, 3)), 256, 1, bits)
        if not math.isclose(self.download(bits)[0, 1, 1], math.log2(9), rel_tol=1e-4):
            raise DeviceError("the test kernel gave a wrong answer")

    def _function(self, kernel: Kernel, symbol: str) -> Any:
        if kernel.job not in self._modules:
            self._modules[kernel.job] = self.xp.RawModule(
                code=kernels.source(kernel.job),
                options=kernels.COMPILER_OPTIONS,
                name_expressions=[name for each in kernels.kernels_of(kernel.job) for name in each.symbols],
            )
        key = f"{kernel.job}.{symbol}"
        if key not in self._functions:
            self._functions[key] = self._modules[kernel.job].get_function(symbol)
        return self._functions[key]

    def _run(self, kernel: Kernel, args: Sequence[Any], values: Sequence[Any]) -> None:
        function = self._function(kernel, kernel.symbol(values[0].dtype.name))
        grid, block, shared_bytes = kernel.launch(*args)
        if shared_bytes > _DEFAULT_SHARED_BYTES:
            function.max_dynamic_shared_size_bytes = shared_bytes
        packed = tuple(value if isinstance(value, np.generic) else self._view(value) for value in values)
        function(grid, block, packed, shared_mem=shared_bytes)

    def _view(self, array: Array) -> np.ndarray:
        """The `View` struct of `common.cuh`. CuPy passes a NumPy array of one element by value."""
        return np.array([(array.data.ptr, array.shape)], _view_dtype(array.ndim))

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return [function(item) for item in items]

    def describe(self) -> str:
        runtime = self.xp.cuda.runtime
        return str(runtime.getDeviceProperties(runtime.getDevice())["name"].decode())

    def free_bytes(self) -> int:
        return int(self.xp.cuda.runtime.memGetInfo()[0] + self.xp.get_default_memory_pool().free_bytes())

    def upload(self, array: Any, dtype: DTypeLike | None = None) -> Array:
        if hasattr(array, "__cuda_array_interface__"):
            return self.xp.asarray(array, dtype=dtype, order="C")
        # Blocking, so that the caller may reuse its buffer at once.
        return self.xp.asarray(native(array, dtype), blocking=True)

    def download(self, array: Array) -> np.ndarray:
        return self.xp.asnumpy(array)

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        size = math.prod(shape)
        memory = self.xp.cuda.alloc_pinned_memory(max(size, 1) * np.dtype(dtype).itemsize)
        return np.frombuffer(memory, dtype, size).reshape(shape)

    def begin_upload(self, source: np.ndarray, target: Array) -> Transfer:
        target.set(source, stream=self._upload_stream)
        return self._upload_stream.record()

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()


@cache
def _view_dtype(ndim: int) -> np.dtype:
    return np.dtype([("data", np.uint64), ("shape", np.int32, (ndim,))], align=True)
