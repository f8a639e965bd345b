"""Each voxel's features for SLIC in one pass: its colour, lightly smoothed, and its entropy, as the bytes of a word."""

import numpy as np

from gpupath.kernels import cover, kernel


@kernel(
    items=lambda features, *_: features.shape[0] * features.shape[1],
    launch=lambda features, *_: cover(features.shape[::-1], (64, 4, 1)),
    types=("uint16", "uint32"),
)
def pack_features(
    start: int, stop: int, features: np.ndarray, colour: np.ndarray, across: int, bits: np.ndarray, gain: float
) -> None:
    """Smooth the uint8 `colour` (channel, z, y, x) by 1-2-1 in y and x, and in z if `across` is 1.

    The top byte is `bits` times `gain`. Edge voxels repeat outwards.
    """
    channels, depth, height, width = colour.shape
    column = np.empty(width + 2, np.uint16)
    for item in range(start, stop):
        z, y = divmod(item, height)
        words = features[z, y]
        for x in range(width):
            words[x] = np.int32(min(bits[z, y, x] * gain + np.float32(0.5), np.float32(255))) << 8 * channels
        for channel in range(channels):
            column[:] = 0
            for dz in range(-across, across + 1):
                for dy in range(-1, 2):
                    row = colour[channel, min(max(z + dz, 0), depth - 1), min(max(y + dy, 0), height - 1)]
                    weight = np.uint16((2 - abs(dy)) * (2 - abs(dz) if across else 4))
                    for x in range(width):
                        column[x + 1] += weight * row[x]
            column[0], column[width + 1] = column[1], column[width]
            for x in range(width):
                words[x] |= (
                    np.uint16(column[x] + column[x + 1] + column[x + 1] + column[x + 2] + 32) >> 6 << 8 * channel
                )
