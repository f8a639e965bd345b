"""The slide's 2-D filters for a GPU, where cupyx takes two floating-point passes and compiles each size anew.

The CPU has OpenCV for them, so these twins serve only as the definitions.
"""

import numpy as np

from gpupath.kernels import Launch, cover, kernel

WIDEST = 35
"""The longest side of a box."""


@kernel(
    items=lambda image, *_: len(image),
    launch=lambda image, *_: Launch(cover(image.shape[::-1], (128, 32)).grid, (32, 8)),
    types=("uint8", "float32"),
)
def box_extreme(
    start: int, stop: int, image: np.ndarray, height: int, width: int, largest: int, repeat: int, out: np.ndarray
) -> None:
    """The `largest` or else the least value in a box with odd sides. Edges `repeat` outwards, or else meet zeros."""
    for y in range(start, stop):
        for x in range(image.shape[1]):
            top, left = y - height // 2, x - width // 2
            box = image[max(top, 0) : top + height, max(left, 0) : left + width]
            out[y, x] = box.max() if largest else box.min()
            if box.size < height * width and not repeat:
                out[y, x] = max(out[y, x], 0) if largest else min(out[y, x], 0)


@kernel(
    items=lambda image, *_: len(image),
    launch=lambda image, *_: cover(image.shape[::-1], (64, 4)),
    types=("uint8", "int16"),
)
def sobel(start: int, stop: int, image: np.ndarray, axis: int, out: np.ndarray) -> None:
    """The difference along `axis`, smoothed by 1-2-1 across it, as int16. Edges repeat outwards."""
    height, width = image.shape
    for y in range(start, stop):
        for x in range(width):
            total = 0
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    weight = dx * (2 - abs(dy)) if axis else dy * (2 - abs(dx))
                    total += weight * image[min(max(y + dy, 0), height - 1), min(max(x + dx, 0), width - 1)]
            out[y, x] = total
