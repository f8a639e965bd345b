"""From a label image to a table of nuclei, and from that to the statistics that describe a specimen."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gpupath import device
from gpupath.device import Array
from gpupath.errors import Error
from gpupath.volume.measure.arrangement import angles_to_nearest, neighbours
from gpupath.volume.measure.ellipsoids import fit_ellipsoids, hulls
from gpupath.volume.measure.runs import histograms, intensities, runs_of
from gpupath.volume.segment.prepare import voxel_size

AXES = {2: ("major", "minor"), 3: ("major", "middle", "minor")}
_ARRANGEMENT = ("longest_edge_um", "shortest_edge_um", "mean_edge_um", "neighbour_angle_deg")
FEATURES = {
    dimensions: (size, *(f"{axis}_axis_um" for axis in AXES[dimensions]), *_ARRANGEMENT)
    for dimensions, size in ((2, "area_um2"), (3, "volume_um3"))
}
"""What is measured of each nucleus, in a plane and in a stack."""
MOMENTS = ("mean", "sd", "skewness", "kurtosis")


def measure_nuclei(
    labels: Array, spacing_um: Sequence[float], images: Mapping[str, Array] | None = None
) -> pd.DataFrame:
    """The size, shape and arrangement of every nucleus, measured on the device that holds `labels`.

    Args:
        labels: (z, y, x) or (y, x) whole numbers, with 0 for background. Ids are kept, and may have gaps.
        spacing_um: the voxel size, (z, y, x) or (y, x).
        images: by name, images of the labels' shape in which to measure each nucleus too.

    Returns:
        A row a nucleus, by ascending `id`. `volume_um3` counts its voxels. `major_axis_um`, `middle_axis_um` and
        `minor_axis_um` are the full lengths of the ellipsoid that fits its convex hull, and `major_z` to `minor_x`
        their unit vectors. `longest_edge_um`, `shortest_edge_um` and `mean_edge_um` are distances to its Delaunay
        neighbours, and `neighbour_angle_deg` lies between its major axis and the nearest one's. `z_um`, `y_um` and
        `x_um` are its centroid. `on_border` marks a nucleus that the border cuts, and `undefined` one with a feature
        that is NaN. A plane has `area_um2` for the volume, and no middle axis and no z. Each image adds
        `intensity_NAME`, the nucleus's mean value, and `entropy_NAME`, the Shannon entropy of its values in bits, at
        levels a quarter of the image's standard deviation apart. The name "" gives `intensity` and `entropy`.

    Example:
        >>> image, labels, spacing_um = volume.simulate_stack(seed=1, shape=(32, 128, 128))
        >>> volume.measure_nuclei(labels, spacing_um, {"cars": image})[["volume_um3", "intensity_cars"]]
    """
    on, images = device.of(labels), images or {}
    labels = on.upload(labels)
    dimensions = labels.ndim
    if dimensions not in FEATURES or not labels.size or labels.dtype.kind not in "biuf":
        raise Error(f"The nuclei are {labels.dtype} of the shape {labels.shape}: give (z, y, x) or (y, x) integers.")
    spacing = voxel_size(spacing_um, planes=(1, *labels.shape)[-3])[-dimensions:]
    runs = runs_of(labels)
    measured = [runs.ids, *hulls(runs, spacing), *(histograms(runs, image) for image in images.values())]
    ids, extents, sums, *tables = on.download_each(measured)  # waits for the device
    if not ((ids > 0) & (ids < 2.0**63) & (ids == np.rint(ids))).all():
        raise Error("The nuclei are not a label image: their values must be whole numbers, with 0 for background.")
    shapes = fit_ellipsoids(extents, sums, labels.shape, spacing)
    around = neighbours(shapes.centres_um, (np.array(labels.shape) - 1) * spacing)
    angles = angles_to_nearest(shapes.directions[:, 0], around)
    values = [shapes.voxels * np.prod(spacing), *shapes.axes_um.T, *around[:3], angles]
    coordinates = "zyx"[-dimensions:]
    return pd.DataFrame(
        {
            "id": ids.astype(np.int64),
            **dict(zip(FEATURES[dimensions], values, strict=True)),
            "on_border": shapes.on_border,
            "undefined": np.isnan(values).any(axis=0),
            **{f"{name}_um": shapes.centres_um[:, k] for k, name in enumerate(coordinates)},
            **{
                f"{axis}_{name}": shapes.directions[:, j, k]
                for j, axis in enumerate(AXES[dimensions])
                for k, name in enumerate(coordinates)
            },
            **{
                f"{kind}_{name}" if name else kind: column
                for name, table in zip(images, tables, strict=True)
                for kind, column in zip(("intensity", "entropy"), intensities(table), strict=True)
            },
        }
    )


def measure_sections(labels: Array, spacing_um: Sequence[float]) -> pd.DataFrame:
    """The 2-D baseline: the nuclei as three planes show them, at a quarter, a half and three quarters of the depth."""
    planes = sorted({len(labels) * quarter // 4 for quarter in (1, 2, 3)})
    return pd.concat([measure_nuclei(labels[z], spacing_um[1:]) for z in planes], ignore_index=True)


def dimensions_of(nuclei: pd.DataFrame) -> int:
    """Whether a table was measured in 2 or in 3 dimensions."""
    return 3 if "z_um" in nuclei else 2


def counted(nuclei: pd.DataFrame) -> np.ndarray:
    """Which nuclei enter the statistics: the whole ones that have a shape. The others are only neighbours."""
    return ~nuclei["on_border"].to_numpy() & ~np.isnan(nuclei["major_axis_um"].to_numpy())


def statistic_names(dimensions: int) -> list[str]:
    """The keys of `statistics`, in order."""
    return [f"{feature}_{moment}" for feature in FEATURES[dimensions] for moment in MOMENTS]


def statistics(nuclei: pd.DataFrame) -> dict[str, float]:
    """The four moments of each feature: 32 numbers for a stack and 28 for a plane.

    Kurtosis is the excess over a normal distribution's. A feature with fewer than two values has NaN moments, and
    one that does not vary has a skewness and a kurtosis of zero.
    """
    dimensions, rows = dimensions_of(nuclei), counted(nuclei)
    moments = [_moments(nuclei[feature].to_numpy()[rows]) for feature in FEATURES[dimensions]]
    return dict(zip(statistic_names(dimensions), np.ravel(moments).tolist(), strict=True))


def _moments(values: np.ndarray) -> tuple[float, ...]:
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return (np.nan,) * len(MOMENTS)
    mean, spread = values.mean(), values.std()
    if spread <= 1e-4 * max(mean, 1):
        return mean, 0, 0, 0
    scores = (values - mean) / spread
    squares = scores * scores
    return mean, spread, (squares * scores).mean(), (squares * squares).mean() - 3
