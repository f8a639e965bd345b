from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage, stats
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from gpupath import Error
from gpupath.volume.measure.arrangement import neighbours
from gpupath.volume.measure.features import FEATURES, counted, measure_nuclei, measure_sections, statistics
from gpupath.volume.simulation.tissue import simulate_stack

AXES = ["major_axis_um", "middle_axis_um", "minor_axis_um"]
UNIT = (1, 1, 1)


def ellipsoid(semi_axes_um, spacing_um, rotation=None, shift=0.0):
    """The columns of `rotation` are the axes' directions."""
    reach = [int(max(semi_axes_um) / step) + 3 for step in spacing_um]
    grid = np.meshgrid(
        *((np.arange(-n, n + 1) + shift) * s for n, s in zip(reach, spacing_um, strict=True)), indexing="ij"
    )
    points = np.stack(grid, axis=-1) @ (np.eye(len(spacing_um)) if rotation is None else rotation)
    return (((points / semi_axes_um) ** 2).sum(axis=-1) <= 1).astype(np.int32)


def dots(voxels, shape=(40, 40, 40)):
    labels = np.zeros(shape, np.int32)
    for number, (z, y, x) in enumerate(voxels, 1):
        labels[z : z + 2, y : y + 2, x : x + 4] = number
    return labels


@pytest.fixture(scope="module")
def tissue():
    return simulate_stack(3, (30, 70, 90), spacing_um=(1.5, 1.0, 1.0))


@pytest.mark.parametrize("semi_axes_um", [(4, 6, 10), (10, 4, 6)])
@pytest.mark.parametrize("spacing_um", [(0.25, 0.25, 0.25), (1, 0.25, 0.25), (0.25, 0.25, 1)])
def test_axes_and_volume_are_in_microns(semi_axes_um, spacing_um):
    row = measure_nuclei(ellipsoid(semi_axes_um, spacing_um), spacing_um).iloc[0]
    np.testing.assert_allclose(row[AXES].to_numpy(float), [20, 12, 8], rtol=0.02)
    assert row.volume_um3 == pytest.approx(1005, rel=0.02)


@given(st.integers(0, 2**31), st.floats(0, 1))
def test_axes_are_within_three_percent_in_any_orientation(seed, shift):
    rotation, spacing_um = Rotation.random(random_state=seed).as_matrix(), (1, 0.4, 0.4)
    row = measure_nuclei(ellipsoid((6, 4.6, 3.8), spacing_um, rotation, shift), spacing_um).iloc[0]
    np.testing.assert_allclose(row[AXES].to_numpy(float), [12, 9.2, 7.6], rtol=0.03)
    assert abs(row[["major_z", "major_y", "major_x"]].to_numpy(float) @ rotation[:, 0]) > np.cos(np.radians(4))


def test_a_hollow_in_a_nucleus_moves_its_volume_and_not_its_axes():
    whole = ellipsoid((4, 5, 6), (0.4, 0.4, 0.4))
    bitten = whole.copy()
    bitten[16:21, 16:21, 12:] = 0
    before, after = (measure_nuclei(labels, (0.4, 0.4, 0.4)).iloc[0] for labels in (whole, bitten))
    np.testing.assert_allclose(after[AXES].to_numpy(float), before[AXES].to_numpy(float), rtol=0.01)
    assert after.volume_um3 < 0.94 * before.volume_um3


def test_a_plane_has_ellipses():
    turn = Rotation.from_euler("z", 0.5).as_matrix()[:2, :2]
    table = measure_nuclei(ellipsoid((6, 4), (0.3, 0.5), turn, 0.3), (0.3, 0.5))
    np.testing.assert_allclose(table.loc[0, list(FEATURES[2][:3])].to_numpy(float), [np.pi * 24, 12, 8], rtol=0.02)
    assert not {"volume_um3", "middle_axis_um", "z_um"} & set(table)


def test_shapes_without_thickness_are_flagged_and_stay_out_of_the_statistics(tissue):
    labels = np.pad(tissue.nuclei, ((0, 14), (0, 0), (0, 0)))
    labels[35, 5:12, 5:12] = 1001
    labels[36, 20, 5:15] = 1002
    labels[37, 30, 30] = 1003
    labels[range(33, 41), range(40, 48), range(40, 48)] = 1004
    table = measure_nuclei(labels, tissue.spacing_um).set_index("id")
    assert table.loc[1001:, "undefined"].all() and table.loc[1001:, AXES].isna().all(axis=None)
    assert table.loc[1001:, "volume_um3"].tolist() == [1.5 * n for n in (49, 10, 1, 8)]
    assert not counted(table)[-4:].any()
    assert np.isfinite(list(statistics(table).values())).all()


@pytest.mark.parametrize(
    "voxels",
    [
        [(5, 5, 5), (20, 5, 9), (9, 25, 5), (5, 9, 30)],
        [(9, y, x) for y, x in product((5, 15, 28), repeat=2)],
        [(n, n, n) for n in range(3, 33, 5)],
    ],
    ids=["four", "coplanar", "collinear"],
)
def test_centroids_that_cannot_be_triangulated_are_flagged(voxels):
    table = measure_nuclei(dots(voxels), UNIT)
    assert table["undefined"].all() and table[list(FEATURES[3][4:])].isna().all(axis=None)
    assert table[AXES].notna().all(axis=None)


def test_distances_and_angles_worked_out_by_hand():
    centre = np.array([19, 19, 18])
    labels = dots([centre, *(centre + np.diag([8, 10, 12])), *(centre - np.diag([9, 11, 16]))])
    labels[labels == 2] = 0
    labels[26:30, 19:21, 19:21] = 2  # the same centroid, but long in z
    row = measure_nuclei(labels, UNIT).iloc[0]
    assert (row.shortest_edge_um, row.longest_edge_um, row.mean_edge_um) == (8, 16, 11)
    assert row.neighbour_angle_deg == pytest.approx(90, abs=1)


@pytest.mark.parametrize("extent_um", [(80, 200, 200), (5, 300, 300), (300, 300)])
def test_slivers_of_the_hull_stay_out_and_nearest_neighbours_stay_in(rng, extent_um):
    centres = rng.uniform(0, extent_um, (400, len(extent_um)))
    found = neighbours(centres, np.array(extent_um))
    distances, rows = KDTree(centres).query(centres, 2)
    np.testing.assert_allclose(found.shortest_um, distances[:, 1])
    np.testing.assert_array_equal(found.nearest, rows[:, 1])
    assert found.longest_um.max() < 75  # slivers span much of the field


@pytest.mark.parametrize("ids", [(1, 2, 7), (70_000, 2**31 - 1, 2**40)])
def test_ids_are_kept(ids):
    labels = np.array([0, *ids])[dots([(5, 5, 5), (15, 5, 5), (25, 9, 5)])]
    table = measure_nuclei(labels, UNIT)
    assert table["id"].tolist() == list(ids) and table["z_um"].tolist() == [5.5, 15.5, 25.5]


def test_no_nuclei_give_the_same_columns(tissue):
    empty, full = (measure_nuclei(labels, UNIT) for labels in (np.zeros((3, 4, 5), np.uint8), tissue.nuclei))
    assert empty.empty and empty.dtypes.equals(full.dtypes)
    assert np.isnan(list(statistics(empty).values())).all()


def test_ninety_thousand_nuclei_do_not_wrap():
    table = measure_nuclei(np.arange(1, 90_001).reshape(1, 300, 300), UNIT)
    np.testing.assert_array_equal(table["id"], np.arange(1, 90_001))
    assert (table["volume_um3"] == 1).all() and table.iloc[-1][["y_um", "x_um"]].tolist() == [299, 299]


@given(arrays(np.int32, array_shapes(min_dims=3, max_dims=3, max_side=6), elements=st.integers(0, 4)))
def test_counts_centroids_and_borders_match_scipy(labels):
    table, ids = measure_nuclei(labels, (2, 1, 0.5)), np.unique(labels[labels > 0])
    np.testing.assert_array_equal(table["volume_um3"], np.bincount(labels.ravel())[ids])
    centres = np.reshape(ndimage.center_of_mass(labels > 0, labels, ids), (-1, 3))
    np.testing.assert_allclose(table[["z_um", "y_um", "x_um"]], centres * (2, 1, 0.5))
    inner = labels[1:-1, 1:-1, 1:-1]
    assert table["on_border"].tolist() == [(inner == n).sum() < (labels == n).sum() for n in ids]


@pytest.mark.parametrize(
    "form",
    [lambda a: a.astype(">u2"), lambda a: a.astype(np.float32), np.asfortranarray, lambda a: a[::-1].copy()[::-1]],
)
def test_type_and_layout_change_nothing(tissue, form):
    pd.testing.assert_frame_equal(measure_nuclei(form(tissue.nuclei), UNIT), measure_nuclei(tissue.nuclei, UNIT))


@pytest.mark.parametrize("value", [-1, 0.5, np.nan, np.inf])
def test_other_images_are_refused(value):
    labels = np.zeros((3, 3, 3))
    labels[1, 1, 2] = value
    with pytest.raises(Error, match="not a label image"):
        measure_nuclei(labels, UNIT)


def test_statistics_are_the_moments_of_the_whole_nuclei(tissue):
    table = measure_nuclei(tissue.nuclei, tissue.spacing_um)
    values = table.loc[~table["on_border"], list(FEATURES[3])].to_numpy()
    assert 10 < len(values) < len(table)
    expected = [values.mean(axis=0), values.std(axis=0), stats.skew(values), stats.kurtosis(values)]
    np.testing.assert_allclose(list(statistics(table).values()), np.transpose(expected).ravel())


def test_sections_have_28_statistics_and_understate_the_axes(tissue):
    flat = statistics(measure_sections(tissue.nuclei, tissue.spacing_um))
    solid = statistics(measure_nuclei(tissue.nuclei, tissue.spacing_um))
    assert (len(flat), len(solid)) == (28, 32)
    assert flat["major_axis_um_mean"] < 0.85 * solid["major_axis_um_mean"]


@pytest.mark.parametrize("shape", [(1, 1, 1), (9, 1025), (19, 21, 37)])
def test_the_gpu_gives_the_same_table(gpu, rng, shape):
    labels = (ndimage.zoom(rng.integers(0, 9, np.maximum(shape, 4) // 4), 5, order=0) * 1000)[tuple(map(slice, shape))]
    spacing_um = (1, 0.4, 0.3)[-len(shape) :]
    expected = measure_nuclei(labels, spacing_um)
    pd.testing.assert_frame_equal(measure_nuclei(gpu.upload(labels), spacing_um), expected, check_exact=True)
