"""The checksums that results of format 1 have for a grid whose overlap was measured."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from gpupath.slide.settings import Facts
from gpupath.slide.stitch.tiles import TileCache

_LAST_DIGIT = 2.0**-53
"""The spacing of floats from a half to one, as is the share of a tile by which such a grid moves on."""


def checksums(
    cache: TileCache, place: Callable[[np.ndarray], np.ndarray], facts: Facts, tiles: pd.DataFrame
) -> Iterator[str | None]:
    """Each checksum that the cached tiles could have had in a result with this table of `tiles`.

    It covered their positions, to the last digit of a measurement that no other computation gives again. The result
    has those positions, but adding the origin rounded them. So every overlap that rounds to the same is tried.
    `place` gives the positions, without the origin, from the share of a tile by which the grid moves on.
    """
    stage_um, abutting = tiles[["stage_y_um", "stage_x_um"]].to_numpy(), place(np.ones(2))
    if stage_um.shape != abutting.shape:
        return
    columns = []
    for axis, (stored, origin) in enumerate(zip(stage_um.T, facts.origin_um or (0, 0), strict=True)):
        steps = np.ones(1)
        if extent := np.ptp(abutting[:, axis]):
            digits = 8 + int(4 * np.abs(stored).max() / extent)
            steps = np.ptp(stored) / extent + np.arange(-digits, digits + 1) * _LAST_DIGIT
        tried = np.unique([place(np.full(2, step))[:, axis] for step in steps], axis=0)
        columns.append(tried[(tried + origin == stored).all(axis=1)])
    for pair in itertools.product(*columns):
        yield cache.checksum(np.column_stack(pair))
