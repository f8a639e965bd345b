"""The CPU: NumPy arrays, and twins on the thread pool."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import psutil
from numpy.typing import DTypeLike

from gpupath.device import threads
from gpupath.device.base import Array, Device, R, T, Transfer, native, on_a_gpu
from gpupath.device.operations import Operations
from gpupath.kernels import Kernel

_CHUNKS_A_THREAD, _MOST_CHUNKS = 8, 64
"""More chunks share the work more evenly, and each costs a call into Numba."""
_mapping: set[int] = set()
"""The threads that are at work in a `map`."""


class _Finished:
    def synchronize(self) -> None:
        """A host copy has ended by the time that it returns."""


class Cpu(Device):
    name = "cpu"
    xp = np
    ops = Operations("cpu")

    def _run(self, kernel: Kernel, args: Sequence[Any], values: Sequence[Any]) -> None:
        items = int(kernel.items(*args))
        if len(_mapping) >= threads.count():  # no thread is free to help
            kernel.twin(0, items, *values)
            return
        step = -(-items // min(1 + _CHUNKS_A_THREAD * (threads.count() - 1), _MOST_CHUNKS))
        starts = iter(range(0, items, step))

        def work() -> list[Any]:
            own = list(values)
            for index, ufunc in kernel.merge.items():
                own[index] = np.zeros_like(own[index]) if ufunc is np.add else own[index].copy()
            for start in starts:
                kernel.twin(start, min(start + step, items), *own)
            return own

        for own in threads.together(work, items):
            for index, ufunc in kernel.merge.items():
                ufunc(values[index], own[index], out=values[index])

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        tasks = list(items)
        results: list[Any] = [None] * len(tasks)
        indices = iter(range(len(tasks)))

        def work() -> None:
            thread = threading.get_ident()
            outermost = thread not in _mapping
            try:
                _mapping.add(thread)
                for index in indices:
                    results[index] = function(tasks[index])
            finally:
                if outermost:
                    _mapping.discard(thread)
                list(indices)  # after a failure, leave nothing for the other threads

        threads.together(work, len(tasks))
        return results

    def describe(self) -> str:
        return f"CPU, {threads.count()} thread{'s' * (threads.count() > 1)}"

    def free_bytes(self) -> int:
        return int(psutil.virtual_memory().available)

    def upload(self, array: Any, dtype: DTypeLike | None = None) -> np.ndarray:
        return native(array.get() if on_a_gpu(array) else array, dtype)

    def download(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        return np.empty(shape, dtype)

    def begin_upload(self, source: np.ndarray, target: Array) -> Transfer:
        target[...] = source
        return _Finished()

    def synchronize(self) -> None:
        """CPU work has ended by the time that it returns."""
