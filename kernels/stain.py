"""The decisions of the object chain that are made pixel by pixel, in one pass over its filtered images."""

import numpy as np

from gpupath.kernels import cover, kernel

_SKIRT_BELOW, _SEAM_BELOW = 28, 40
"""In grey levels under the glass: 0.35 of cytoplasm's stain, which absorbs a third; and a sixth of the light."""


@kernel(items=lambda stain, *_: len(stain), launch=lambda stain, *_: cover(stain.shape[::-1], (64, 4)))
def mark_glass(
    start: int,
    stop: int,
    stain: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    strongest: np.ndarray,
    banks: np.ndarray,
    least: int,
    glass: np.ndarray,
    floodable: np.ndarray,
) -> None:
    """Set the uint8 `glass` to 1 where a pixel is surely glass, and `floodable` where it is if glass leads to it.

    A pixel is stained if its uint8 `stain` is over `least`, or over half of that on an edge: a step by the int16 Sobel
    images `down` and `across`, or the dark side of a rim by a Laplacian of a Gaussian, which is Sobel's operator again.

    Edges and blur put stained pixels outside the rim. So the skirt is floodable: what has under 0.35 of the `strongest`
    stain near it, counting none as stronger than cytoplasm's, lest a nucleus at the rim cost the cell the cytoplasm
    around it. So is a seam between neighbours, which is pale, and has under 0.7 of the stain of both its `banks`.
    """
    full, half = np.int16(least), np.int16(least // 2)
    step, rim = np.int16(3 * least // 2), np.int16(-5 * least)
    height, width = stain.shape
    rises, sums = np.empty(width + 2, np.int16), np.empty(width + 2, np.int16)
    for y in range(start, stop):
        above, below = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            rises[x + 1] = down[below, x] - down[above, x]
            sums[x + 1] = across[above, x] + 2 * across[y, x] + across[below, x]
        rises[0], rises[-1], sums[0], sums[-1] = rises[1], rises[-2], sums[1], sums[-2]
        for x in range(width):
            laplacian = np.int16(rises[x] + 2 * rises[x + 1] + rises[x + 2] + sums[x + 2] - sums[x])
            own = np.int16(stain[y, x])
            edge = (max(abs(down[y, x]), abs(across[y, x])) > step) | (laplacian < rim)
            bare = (own <= half) | ((own <= full) & ~edge)
            skirt = (np.int16(20 * own) < np.int16(7 * strongest[y, x])) & (own < np.int16(_SKIRT_BELOW))
            seam = (np.int16(20 * own) < np.int16(14 * banks[y, x])) & (own < np.int16(_SEAM_BELOW))
            glass[y, x], floodable[y, x] = bare, bare | skirt | seam
