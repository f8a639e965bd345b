"""Host memory that is quick to fill for the first time."""

import math
import mmap
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

_HUGE_PAGE = 2**21
_MOST_WASTE = 0.25


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """`numpy.empty` on whole huge pages, unless that would waste much memory.

    NumPy asks Linux for such pages, but an array of a few megabytes lies across their borders and gets few or none.
    The faults of its small pages then take longer than reading it from a file.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = -size % _HUGE_PAGE
    if spare >= _MOST_WASTE * size or not has_huge_pages():
        return np.empty(shape, dtype)
    # On the heap, the room that is left for alignment would be memory in use. Here it is never touched.
    mapped = mmap.mmap(-1, size + spare + _HUGE_PAGE, mmap.MAP_PRIVATE)
    mapped.madvise(mmap.MADV_HUGEPAGE)
    memory = np.frombuffer(mapped, np.uint8)
    return memory[-memory.ctypes.data % _HUGE_PAGE :][:size].view(dtype).reshape(shape)


@cache
def has_huge_pages() -> bool:
    """Whether the system gives them to a program that asks."""
    with suppress(OSError):
        return b"[never]" not in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_bytes()
    return False
