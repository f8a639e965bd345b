"""An NVIDIA GPU: CuPy arrays, and raw kernels compiled on first use."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpupath import kernels
from gpupath.device.base import Array, Device, R, T, Transfer, native, on_a_gpu
from gpupath.device.cpu import Cpu
from gpupath.device.operations import Operations
from gpupath.errors import DeviceError, Error
from gpupath.kernels import Kernel
from gpupath.kernels.entropy import entropy

_MOST_BLOCKS = 65535
"""Along y and along z."""
_STAGED_BYTES = 2**26
"""CuPy uploads through a pinned buffer of the array's size, and keeps it. Larger arrays go without."""
_THREADED_BYTES, _COPIERS = 2**23, 8
_TYPE_CODES = "?bBhHiIlLqQefdFD"
_OUT_OF_MEMORY = ("cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY", "CUBLAS_STATUS_ALLOC_FAILED", "bad_alloc")


def open_gpu() -> "Cuda":
    """The current GPU, after a kernel has compiled there and given the right answer."""
    if find_spec("cupy") is None:
        raise DeviceError("CuPy is not installed; the extras cuda12 and cuda13 bring it")
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
        gpu = Cuda(cupy, Operations("cucim" if find_spec("cucim") else "cupy"))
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
        self._functions: dict[tuple[Kernel, np.dtype], Any] = {}
        self._upload_stream = cupy.cuda.Stream(non_blocking=True)

    def self_test(self) -> None:
        """Compile and run one kernel: nine different values have an entropy of log2(9) bits."""
        bits = self.xp.zeros((1, 3, 3), np.float32)
        self.launch(entropy, self.upload(np.arange(9, dtype=np.uint8).reshape(1, 3, 3)), 256, 1, bits)
        if not math.isclose(self.download(bits)[0, 1, 1], math.log2(9), rel_tol=1e-4):
            raise DeviceError("the test kernel gave a wrong answer")

    def _function(self, kernel: Kernel, dtype: np.dtype) -> Any:
        if kernel.job not in self._modules:
            self._modules[kernel.job] = self.xp.RawModule(
                code=kernels.source(kernel.job),
                options=kernels.COMPILER_OPTIONS,
                name_expressions=[name for each in kernels.kernels_of(kernel.job) for name in each.symbols],
            )
        if (kernel, dtype) not in self._functions:
            self._functions[kernel, dtype] = self._modules[kernel.job].get_function(kernel.symbol(dtype.name))
        return self._functions[kernel, dtype]

    def _run(self, kernel: Kernel, args: Sequence[Any], values: Sequence[Any]) -> None:
        function = self._function(kernel, values[0].dtype)
        grid, block = kernel.launch(*args)
        if max(grid[1:], default=0) > _MOST_BLOCKS:
            raise DeviceError(f"The image is too long for a GPU: {kernel.name} would need {grid} blocks. Crop it.")
        if values[0].data.device_id != self.xp.cuda.runtime.getDevice():
            raise DeviceError("The array is on another GPU than the one in use. Choose one with CUDA_VISIBLE_DEVICES.")
        packed = tuple(value if isinstance(value, np.generic) else self._view(value) for value in values)
        function(grid, block, packed)

    def _view(self, array: Any) -> np.ndarray:
        """The `View` struct of `common.cuh`. CuPy passes a NumPy array of one element by value."""
        layout, whole = _view_layout(array.ndim)
        try:
            return np.frombuffer(layout.pack(array.data.ptr, *array.shape), whole)
        except struct.error:
            raise DeviceError(f"The image is too large for a GPU: {max(array.shape):,} values. Crop it.") from None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, RuntimeError) as error:
            if type(error).__name__ != "OutOfMemoryError" and not any(code in str(error) for code in _OUT_OF_MEMORY):
                raise
            remedy = "Close other programs that use it, crop the input, or choose the device 'cpu'."
            raise DeviceError(f"The GPU ran out of memory ({str(error).rstrip('.')}). {remedy}") from error

    def count(self) -> int:
        return int(self.xp.cuda.runtime.getDeviceCount())

    def use_memory_pool(self) -> None:
        self.xp.cuda.set_allocator(self.xp.get_default_memory_pool().malloc)

    def library(self, name: str) -> ModuleType:
        """Importing cuML puts a bare cudaMalloc in the place of CuPy's pool, which would slow every later step."""
        allocator = self.xp.cuda.get_allocator()
        try:
            return super().library(name)
        finally:
            if self.xp.cuda.get_allocator() != allocator:
                self.xp.cuda.set_allocator(allocator)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return [function(item) for item in items]

    def describe(self) -> str:
        return self._model

    @cached_property
    def _model(self) -> str:
        runtime = self.xp.cuda.runtime
        return str(runtime.getDeviceProperties(runtime.getDevice())["name"].decode())

    def free_bytes(self) -> int:
        free, pool = int(self.xp.cuda.runtime.memGetInfo()[0]), self.xp.get_default_memory_pool()
        if self.xp.cuda.get_allocator() != pool.malloc:
            return free
        return int(min(free + pool.free_bytes(), (pool.get_limit() or math.inf) - pool.used_bytes()))

    def upload(self, array: Any, dtype: DTypeLike | None = None) -> Array:
        if on_a_gpu(array):
            return self.xp.asarray(array, dtype=dtype, order="C")
        source = native(array, dtype)
        if source.dtype.char not in _TYPE_CODES:
            raise Error(f"The array holds {source.dtype} values: a GPU takes real numbers of up to 64 bits.")
        if source.nbytes <= _STAGED_BYTES:
            return self.xp.asarray(source)
        target = self.xp.empty(source.shape, source.dtype)
        target.set(source)
        self.synchronize()  # nothing else keeps `source` alive
        return target

    def upload_each(self, arrays: Sequence[Any]) -> list[Array]:
        """The copy into pinned memory is slower than the bus, so threads share it, on the caller's GPU and stream."""
        cuda = self.xp.cuda
        gpu, stream = cuda.runtime.getDevice(), cuda.get_current_stream()

        def upload(array: Any) -> Array:
            with cuda.Device(gpu), stream:
                return self.upload(array)

        return Cpu().map(upload, arrays)

    def download(self, array: Array) -> np.ndarray:
        if not (isinstance(array, self.xp.ndarray) and _THREADED_BYTES <= array.nbytes <= 4 * _STAGED_BYTES):
            return self.xp.asnumpy(array)
        # The driver would fill new memory from one thread, which takes far longer than the bus does.
        staged, host = array.get(out=self.pinned(array.shape, array.dtype)), np.empty(array.shape, array.dtype)
        parts = zip(*(np.array_split(each.reshape(-1), _COPIERS) for each in (host, staged)), strict=True)
        Cpu().map(lambda pair: np.copyto(*pair), parts)
        return host

    def download_each(self, arrays: Sequence[Array]) -> list[np.ndarray]:
        """Their bytes are joined on the device, the widest elements first, which keeps every part aligned."""
        order = sorted(range(len(arrays)), key=lambda index: -arrays[index].itemsize)
        parts = [self.xp.ascontiguousarray(arrays[index]).reshape(-1).view(np.uint8) for index in order]
        joined = self.download(self.xp.concatenate(parts))
        found = dict(
            zip(order, np.split(joined, np.cumsum([len(part) for part in parts[:-1]], dtype=int)), strict=True)
        )
        return [found[index].view(array.dtype).reshape(array.shape) for index, array in enumerate(arrays)]

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        size = math.prod(shape)
        with self.guarded():
            memory = self.xp.cuda.alloc_pinned_memory(max(size, 1) * np.dtype(dtype).itemsize)
        return np.frombuffer(memory, dtype, size).reshape(shape)

    def begin_upload(self, source: np.ndarray, target: Any) -> Transfer:
        with target.device:  # a new thread starts on the first GPU
            target.set(source, stream=self._upload_stream)
            return self._upload_stream.record()

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()


@cache
def _view_layout(ndim: int) -> tuple[struct.Struct, np.dtype]:
    """A pointer and the shape, padded to whole pointers; and one opaque element of that size."""
    layout = struct.Struct(f"P{ndim}i0P")
    return layout, np.dtype((np.void, layout.size))
