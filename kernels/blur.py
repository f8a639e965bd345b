"""A filter along one axis. Libraries' Gaussians round differently on each device, which can cost a nucleus."""

import numpy as np

from gpupath.kernels import cover, inlined, kernel


@inlined
def _mirrored(index: int, size: int) -> int:
    index %= 2 * size
    return min(index, 2 * size - 1 - index)


@kernel(
    items=lambda image, *_: image.shape[0] * image.shape[1],
    launch=lambda image, *_: cover(image.shape[::-1], (32, 8, 1)),
)
def blur_axis(start: int, stop: int, image: np.ndarray, taps: np.ndarray, axis: int, blurred: np.ndarray) -> None:
    """Correlate with an odd number of `taps`, in float32. The image is mirrored at its border, last voxel included."""
    depth, height, width = image.shape
    reach = len(taps) // 2
    padded = np.empty(width + 2 * reach, np.float32)
    for item in range(start, stop):
        z, y = divmod(item, height)
        row, totals = image[z, y], blurred[z, y]
        for x in range(width):
            padded[reach + x], totals[x] = row[x], 0
        for k in range(reach * (axis == 2)):
            padded[k], padded[-1 - k] = row[_mirrored(k - reach, width)], row[_mirrored(width + reach - 1 - k, width)]
        for k in range(len(taps)):
            if axis == 0:
                source = image[_mirrored(z + k - reach, depth), y]
            elif axis == 1:
                source = image[z, _mirrored(y + k - reach, height)]
            else:
                source = padded[k:]
            tap = taps[k]
            for x in range(width):
                totals[x] += tap * source[x]
