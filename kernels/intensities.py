"""The mean and the histogram of an image within each object, from the object's runs along x (see `hulls`)."""

import numpy as np

from gpupath.kernels import Launch, kernel

LEVELS = 32


@kernel(
    items=lambda *args: len(args[3]),
    launch=lambda *args: Launch((len(args[3]),), (LEVELS,)),
    types=("uint8", "uint16", "float32"),
)
def object_intensities(
    start: int,
    stop: int,
    image: np.ndarray,
    edges: np.ndarray,
    runs: np.ndarray,
    firsts: np.ndarray,
    step: np.ndarray,
    table: np.ndarray,
) -> None:
    """A row of `table`, float64 zeros at first, gets the object's counts at `LEVELS` levels, and last its mean.

    `image` is (row, x). The levels are `step[0]` apart and centred on that mean, and the outermost hold all beyond.
    """
    width = image.shape[1]
    for k in range(start, stop):
        first, end = firsts[k], firsts[k + 1] if k + 1 < len(firsts) else len(runs)
        total, count = 0.0, 0
        for lane in range(LEVELS):  # summed in the order in which a GPU's threads do
            own = 0.0
            for i in range(first + lane, end, LEVELS):
                row, x = divmod(edges[runs[i]], width + 1)
                for value in image[row, x : x + edges[runs[i] + 1] - edges[runs[i]]]:
                    own, count = own + value, count + 1
            total += own
        table[k, LEVELS] = total / count
        mean, gain = np.float32(total / count), np.float32(1) / step[0]
        for i in range(first, end):
            row, x = divmod(edges[runs[i]], width + 1)
            for value in image[row, x : x + edges[runs[i] + 1] - edges[runs[i]]]:
                level = (np.float32(value) - mean) * gain + np.float32(LEVELS / 2 + 0.5)
                table[k, int(min(level, LEVELS - 1)) if level > 0 else 0] += 1
