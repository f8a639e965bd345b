"""How nuclei lie among their neighbours in the Delaunay triangulation of their centroids."""

from itertools import combinations
from typing import NamedTuple

import numpy as np


class Neighbours(NamedTuple):
    """A value for each nucleus. One without neighbours has NaN distances, and itself as `nearest`."""

    longest_um: np.ndarray
    shortest_um: np.ndarray
    mean_um: np.ndarray
    nearest: np.ndarray
    """The row of the nearest neighbour; of several, the first."""


def neighbours(centres_um: np.ndarray, extent_um: np.ndarray) -> Neighbours:
    """Distances along the edges from each centre, in a field that reaches from 0 to `extent_um`."""
    count = len(centres_um)
    first, second = _edges(centres_um, extent_um)
    lengths = np.tile(np.linalg.norm(centres_um[first] - centres_um[second], axis=1), 2)
    own, other = np.concatenate([first, second]), np.concatenate([second, first])
    longest, shortest, nearest = np.full(count, np.nan), np.full(count, np.nan), np.full(count, count)
    np.fmax.at(longest, own, lengths)
    np.fmin.at(shortest, own, lengths)
    closest = lengths == shortest[own]
    np.minimum.at(nearest, own[closest], other[closest])
    degree = np.bincount(own, minlength=count)
    mean = np.bincount(own, lengths, count) / np.where(degree, degree, np.nan)
    return Neighbours(longest, shortest, mean, np.where(degree, nearest, np.arange(count)))


def angles_to_nearest(major_axes: np.ndarray, around: Neighbours) -> np.ndarray:
    """The angle, from 0 to 90 degrees, between each unit vector and the nearest neighbour's."""
    cosines = np.abs((major_axes * major_axes[around.nearest]).sum(axis=1))
    return np.where(np.isnan(around.mean_um), np.nan, np.degrees(np.arccos(cosines.clip(max=1))))


def _edges(centres: np.ndarray, extent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two ends of each Delaunay edge, without the slivers of the outer hull.

    An edge stands for a face between two Voronoi cells, and a sliver's face lies outside the field. So an edge is
    kept if a corner of its face (a circumcentre) is inside, or if the face holds the edge's own midpoint, as a
    nearest neighbour's always does.
    """
    from scipy.spatial import Delaunay

    count, dimensions = centres.shape
    if count < dimensions + 2 or np.linalg.matrix_rank(centres - centres.mean(axis=0), rtol=1e-6) < dimensions:
        return np.empty(0, int), np.empty(0, int)
    mesh = Delaunay(centres)
    # Qhull lifts the points onto a paraboloid, where the slope of a simplex's plane gives its circumcentre.
    normals, rise = mesh.equations[:, :dimensions], -2 * mesh.paraboloid_scale * mesh.equations[:, [dimensions]]
    inside = ((normals >= 0) & (normals <= extent * rise)).all(axis=1)

    ends = np.array(list(combinations(range(dimensions + 1), 2))).T
    simplices = np.sort(mesh.simplices, axis=1).astype(np.int64)
    keys = simplices[:, ends[0]] * count + simplices[:, ends[1]]
    corners = centres[simplices[~inside]]
    to_first, to_second = (corners[:, end, None] - corners[:, None] for end in ends)
    obstructed = (np.einsum("secx,secx->sec", to_first, to_second) < 0).any(axis=2)
    outer = keys[~inside]
    return np.divmod(np.union1d(keys[inside], outer[~np.isin(outer, outer[obstructed])]), count)
