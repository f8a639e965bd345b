"""Host memory that is quick to fill for the first time."""

import math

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
    if spare > _MOST_WASTE * size:
        return np.empty(shape, dtype)
    memory = np.empty(size + spare + _HUGE_PAGE, np.uint8)
    return memory[-memory.ctypes.data % _HUGE_PAGE :][:size].view(dtype).reshape(shape)
