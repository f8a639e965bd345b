"""From the stage's positions to where the tiles really lie."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpupath.errors import Error
from gpupath.slide.scan import Convention
from gpupath.slide.stitch import conventions
from gpupath.slide.stitch.matching import LEAST_OVERLAP_PX, Match, match, neighbours, overlap_px
from gpupath.slide.stitch.tiles import Images, TileCache

_MOST_DISCORD_PX = 1.0
_DRIFT_P_VALUE = 1e-3


@dataclass(frozen=True, eq=False)
class Registration:
    """Where tiles lie. Corners are (n, 2), as y and x in pixels."""

    corners: np.ndarray
    status: np.ndarray
    """`registered`; or at its stage position because its overlaps are `empty`, because it is `unmatched` although they
    are not, because it stands `apart` from every other tile, or because there is only the `stage` to go by."""
    drift: np.ndarray
    """The 2 x 2 matrix from stage corners, as rows, to expected ones: the camera's turn and the pixel size's error."""
    expected: np.ndarray
    """The stage's corners after the drift."""
    unfitted: int = 0
    """Pairs of neighbours that show different things, or nothing."""
    matches: Mapping[tuple[int, int], Match] = field(default_factory=dict)
    """Of each pair of tiles that was compared."""

    @classmethod
    def at_stage(cls, corners: np.ndarray) -> "Registration":
        return cls(corners, np.full(len(corners), "stage", object), np.eye(2), corners)

    def columns(self, origin: np.ndarray | int = 0) -> dict[str, np.ndarray]:
        """For a table of the tiles, with their corners measured from `origin`."""
        y, x = (self.corners - origin).T
        return {"y_px": y, "x_px": x, "registered": self.status == "registered", "status": self.status}


def register_tiles(tiles: Images, positions_px: np.ndarray) -> pd.DataFrame:
    """Refine the positions of overlapping tiles. Flipped or swapped axes are an error.

    The tiles of each connected group keep their mean position, and one that matches nothing stays where it was.

    Args:
        tiles: Grey or RGB images of one shape.
        positions_px: (n, 2): each tile's first corner, as y down the image and x across it.

    Returns:
        A row a tile: `y_px`, `x_px`, `registered` and `status`.

    Example:
        >>> slide.register_tiles([left, right], [[0, 0], [0, 1152]])
    """
    corners = check_positions(positions_px, len(tiles), "positions_px")
    cache = TileCache(tiles, [f"Tile {index}" for index in range(len(tiles))], hashed=False)
    found = register(cache, corners)
    layouts = conventions.of_axes(corners, Convention())
    if found.unfitted and (
        cause := conventions.likely_cause(cache, conventions.support(cache, corners, known=found.matches), layouts)
    ):
        raise Error(
            f"The tiles do not fit together at these positions. They do if {cause}. Correct positions_px, whose y "
            "runs down the image and x across it; or give `read` the tiles and that option."
        )
    return pd.DataFrame(found.columns())


def check_positions(positions: np.ndarray, count: int, name: str) -> np.ndarray:
    """`positions` as floats, if there is a y and an x for each of `count` tiles."""
    values = np.asarray(positions, float)
    if not count or values.shape != (count, 2) or not (np.abs(values) < 1e9).all():
        raise Error(f"{name} has the shape {values.shape}. It needs a finite y and x for each of the {count} tiles.")
    return values


def register(tiles: TileCache, corners: np.ndarray, refine: bool = True) -> Registration:
    """Match every pair of tiles that overlap, and find the places that best agree with all matches."""
    pairs = neighbours(corners, tiles.shape)
    status = np.full(len(corners), "apart" if len(pairs) else "stage", object)
    status[pairs] = "stage"
    pairs = pairs[refine & (overlap_px(corners[pairs[:, 1]] - corners[pairs[:, 0]], tiles.shape) >= LEAST_OVERLAP_PX)]
    matches = match(tiles, pairs, corners[pairs[:, 1]] - corners[pairs[:, 0]], tiles.device)
    fits, telling = (np.array([each[part] for each in matches], bool) for part in (0, 1))
    compared = {(first, second): each for (first, second), each in zip(pairs.tolist(), matches, strict=True)}
    misfits, unfitted = pairs[telling & ~fits], int((~fits).sum())
    tried, fitted, failed = (
        np.bincount(each.ravel(), minlength=len(corners)) for each in (pairs, pairs[fits], misfits)
    )
    # A lone match among failures is more likely a coincidence than the truth.
    unmatched = (failed > 1) & (2 * failed > tried) & (fitted < 2)
    status[pairs] = "empty"
    status[unmatched] = "unmatched"
    fits &= ~unmatched[pairs].any(axis=1)
    if not fits.any():
        return Registration(corners, status, np.eye(2), corners, unfitted, compared)

    offsets, leads = (np.array([each[part] for each in matches])[fits] for part in (2, 3))
    pairs = pairs[fits]
    kept = _concordant(corners, pairs, offsets, (leads - 1) ** 2)
    pairs, offsets, weights = pairs[kept], offsets[kept], (leads[kept] - 1) ** 2
    drift = _drift(corners, pairs, offsets)
    expected = (corners - corners.mean(axis=0)) @ (drift - np.eye(2)) + corners
    status[pairs] = "registered"
    return Registration(_solve(expected, pairs, offsets, weights), status, drift, expected, unfitted, compared)


def _solve(corners: np.ndarray, pairs: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted least squares on the offsets. A faint pull towards `corners` fixes each connected group's mean."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    rows = np.arange(len(pairs)).repeat(2)
    differences = sparse.csr_array(
        (np.tile([-1.0, 1.0], len(pairs)), (rows, pairs.ravel())), (len(pairs), len(corners))
    )
    weighted = differences.T * np.minimum(weights, 4)
    normal = weighted @ differences + 1e-8 * sparse.eye_array(len(corners))
    return corners + splu(normal.tocsc()).solve(weighted @ (offsets - differences @ corners))


def _concordant(corners: np.ndarray, pairs: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The matches that are left when those that contradict the rest have been dropped, the worst first."""
    kept = np.arange(len(pairs))
    while True:
        solved = _solve(corners, pairs[kept], offsets[kept], weights[kept])
        discord = np.abs(solved[pairs[kept, 1]] - solved[pairs[kept, 0]] - offsets[kept]).max(axis=1)
        if discord.max() <= _MOST_DISCORD_PX:
            return kept
        # One bad match strains its neighbours, so each round drops only the worst of a neighbourhood.
        worst = np.zeros(len(corners))
        np.maximum.at(worst, pairs[kept], discord[:, None])
        candidates = np.flatnonzero((discord >= worst[pairs[kept]].max(axis=1)) & (discord > 0.8 * discord.max()))
        kept = np.delete(kept, candidates[np.unique(discord[candidates].round(3), return_index=True)[1]])


def _drift(corners: np.ndarray, pairs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The turn and scale that the matches share, if it is beyond what random stage errors would give."""
    steps, found = (corners[pairs[:, 1]] - corners[pairs[:, 0]]) @ (1, 1j), offsets @ (1, 1j)
    factor = np.vdot(steps, found) / max(np.vdot(steps, steps).real, 1)
    before, after = (np.sum(np.abs(found - each * steps) ** 2) + 0.1 * len(pairs) for each in (1, factor))
    independent = min(len(pairs), len(np.unique(pairs)) - 1)
    if (after / before) ** (independent - 1) > _DRIFT_P_VALUE:  # the F test, which has a closed form here
        return np.eye(2)
    return np.array([[factor.real, factor.imag], [-factor.imag, factor.real]])
