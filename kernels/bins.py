"""Between an image and its bins. A last, partial bin is left out going down, and joins its neighbour going up."""

import numpy as np

from gpupath.kernels import Launch, cover, kernel


def _rows(*args: np.ndarray) -> int:
    return args[-1].shape[0] * args[-1].shape[1]


def _launch(*args: np.ndarray) -> Launch:
    return cover(args[-1].shape[2::-1], (32, 8, 1))


@kernel(items=_rows, launch=_launch, types=("uint8", "uint16", "float32"))
def mean_bins(
    start: int,
    stop: int,
    image: np.ndarray,
    limits: np.ndarray,
    dz: int,
    dy: int,
    dx: int,
    means: np.ndarray,
) -> None:
    """The float32 mean of (image - low) / span in each bin, for `limits` (low, span). Arrays are (z, y, x, channel)."""
    low, span = limits
    _, height, width, channels = means.shape
    columns = np.empty(width * dx * channels, np.float32)
    for item in range(start, stop):
        z, y = divmod(item, height)
        columns[:] = 0
        for line in range(dz * dy):
            row = image[z * dz + line // dy, y * dy + line % dy].reshape(-1)
            for n in range(len(columns)):
                columns[n] += (np.float32(row[n]) - low) / span
        for channel in range(channels):
            for x in range(width):
                total = np.float32(0)
                for k in range(dx):
                    total += columns[np.uint64((x * dx + k) * channels + channel)]
                means[z, y, x, channel] = total / np.float32(dz * dy * dx)


@kernel(items=_rows, launch=_launch)
def repeat_bins(start: int, stop: int, small: np.ndarray, dz: int, dy: int, dx: int, large: np.ndarray) -> None:
    """Give each voxel of the int32 `large` its bin's value."""
    sources = np.empty(large.shape[2], np.uint32)
    for x in range(len(sources)):
        sources[x] = min(x // dx, small.shape[2] - 1)
    for item in range(start, stop):
        z, y = divmod(item, large.shape[1])
        row = small[min(z // dz, small.shape[0] - 1), min(y // dy, small.shape[1] - 1)]
        for x in range(len(sources)):
            large[z, y, x] = row[sources[x]]
