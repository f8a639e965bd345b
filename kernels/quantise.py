"""Values to bytes in one pass, through a window that is already on the device."""

import numpy as np

from gpupath.kernels import cover, kernel

_RUN = 1 << 14


@kernel(items=lambda values, *_: -(-len(values) // _RUN), launch=lambda values, *_: cover((len(values),), (256,)))
def quantise(start: int, stop: int, values: np.ndarray, window: np.ndarray, greys: np.ndarray) -> None:
    """Map the flat float32 `values` from `window` (low, high) to 0..255. An empty window is taken as one wide."""
    low = window[0]
    gain = np.float32(256) / (window[1] - low if window[1] > low else np.float32(1))
    source, target = values[start * _RUN : stop * _RUN], greys[start * _RUN : stop * _RUN]
    for i in range(len(source)):
        target[i] = np.int32(min(max((source[i] - low) * gain, np.float32(0)), np.float32(255)))
