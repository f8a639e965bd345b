"""The stage: where to send it for a scan, and how its axes lie in the image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpupath.errors import Error
from gpupath.io.images.slides import MAX_TILES

TILE_SHAPE = (1024, 1280)


class Convention(NamedTuple):
    """How the stage's axes lie in the image. The fields are those of `Facts`."""

    flip_y: bool = False
    flip_x: bool = False
    swap_axes: bool = False

    @property
    def matrix(self) -> np.ndarray:
        """Turns rows of stage (y, x) into rows of image (y, x). Its transpose turns them back."""
        signs = np.diag([1.0 - 2 * self.flip_y, 1.0 - 2 * self.flip_x])
        return signs[:, ::-1] if self.swap_axes else signs


def grid_indices(rows: int, columns: int, serpentine: bool = False, columns_first: bool = False) -> np.ndarray:
    """The (row, column) of each tile of a grid, in the order scanned."""
    if columns_first:
        return grid_indices(columns, rows, serpentine)[:, ::-1]
    row, column = np.divmod(np.arange(rows * columns), columns)
    return np.stack([row, np.where(serpentine & (row % 2 == 1), columns - 1 - column, column)], axis=1)


def plan_scan(
    corner_um: Sequence[float],
    opposite_um: Sequence[float],
    *,
    pixel_um: float,
    tile_shape: tuple[int, int] = TILE_SHAPE,
    overlap: float = 0.0,
    serpentine: bool = True,
) -> np.ndarray:
    """The stage positions whose tiles cover a rectangle with no gap. The scan is centred on the rectangle.

    Args:
        corner_um: The stage's y and x at the corner where the scan starts.
        opposite_um: Those at the opposite corner.
        pixel_um: The size of a pixel on the slide.
        tile_shape: In pixels along the stage's y and x.
        overlap: The least share of a tile that its neighbours repeat.
        serpentine: Scan every second row backwards.

    Returns:
        (n, 2): the y and x of each tile's centre, in microns, in the order of the scan.

    Example:
        >>> slide.plan_scan((0, 0), (4000, 6000), pixel_um=0.5, overlap=0.1).shape
        (99, 2)
    """
    corners = [np.asarray(corner, float) for corner in (corner_um, opposite_um)]
    if any(corner.shape != (2,) or not np.isfinite(corner).all() for corner in corners):
        raise Error(f"The corners are {corner_um} and {opposite_um}: each must be two numbers, y and x.")
    if not (0 < pixel_um < np.inf and 0 <= overlap < 1 and min(tile_shape) > 0):
        raise Error(
            f"pixel_um is {pixel_um}, tile_shape {tile_shape} and overlap {overlap}: "
            "the first two must be positive, and overlap at least 0 and below 1."
        )
    diagonal = corners[1] - corners[0]
    size = np.array(tile_shape) * pixel_um
    step = np.maximum(np.floor(np.array(tile_shape) * (1 - overlap) + 1e-9), 1) * pixel_um
    counts = 1 + np.ceil(np.maximum(np.abs(diagonal) - size, 0) / step - 1e-9)
    if counts.prod() > MAX_TILES:
        raise Error(
            f"This scan needs {counts.prod():,.0f} tiles, and the limit is {MAX_TILES:,}. Are the corners in µm?"
        )
    indices = grid_indices(int(counts[0]), int(counts[1]), serpentine)
    return corners[0] + diagonal / 2 + (indices - (counts - 1) / 2) * np.where(diagonal < 0, -step, step)
