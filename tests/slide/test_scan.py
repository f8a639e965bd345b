import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpupath import Error
from gpupath.slide.scan import grid_indices, plan_scan
from gpupath.slide.select.travel import travel_order

points = st.tuples(st.floats(-3000, 3000), st.floats(-3000, 3000))


def length(path):
    return np.hypot(*np.diff(path, axis=0).T).sum()


def test_an_exact_fit_needs_no_extra_tile_and_goes_to_and_fro():
    plan = plan_scan((0, 0), (1024, 1280), pixel_um=0.5)
    assert plan.tolist() == [[256, 320], [256, 960], [768, 960], [768, 320]]


@given(points, points, st.floats(0.2, 2), st.sampled_from([0, 0.1, 0.33]))
def test_tiles_cover_the_rectangle_with_none_to_spare(corner, opposite, pixel_um, overlap):
    plan = plan_scan(corner, opposite, pixel_um=pixel_um, overlap=overlap)
    for axis, size in enumerate(np.array([1024, 1280]) * pixel_um):
        centres = np.unique(plan[:, axis])
        low, high = sorted([corner[axis], opposite[axis]])
        assert centres[0] - size / 2 <= low + 1e-5 and centres[-1] + size / 2 >= high - 1e-5
        assert (np.diff(centres) <= size * (1 - overlap) + 1e-6).all()
        assert len(centres) == 1 or centres[-2] - centres[0] + size < high - low
    assert np.hypot(*(plan - corner).T).argmin() == 0 or len(plan) == 1


@pytest.mark.parametrize(
    ("opposite", "options", "cause"),
    [((1e7, 1e7), {}, "limit"), ((np.nan, 0), {}, "two numbers"), ((9, 9), {"overlap": 10}, "below 1")],
)
def test_an_impossible_scan_is_refused(opposite, options, cause):
    with pytest.raises(Error, match=cause):
        plan_scan((0, 0), opposite, pixel_um=0.5, **options)


def test_a_serpentine_grid_by_columns():
    assert grid_indices(2, 2, serpentine=True, columns_first=True).tolist() == [[0, 0], [1, 0], [1, 1], [0, 1]]


@given(st.lists(points, max_size=12))
def test_travel_visits_each_point_once(stops):
    assert sorted(travel_order(stops)) == list(range(len(stops)))


def test_travel_is_near_the_shortest(rng):
    orders = np.array(list(itertools.permutations(range(7))))
    ratios = []
    for stops in rng.uniform(0, 1000, (20, 7, 2)):
        shortest = np.linalg.norm(np.diff(stops[orders], axis=1), axis=2).sum(axis=1).min()
        ratios.append(length(stops[travel_order(stops)]) / shortest)
    assert np.mean(ratios) < 1.03


def test_travel_unravels_a_shuffled_ring(rng):
    angles = rng.permutation(60) * 2 * np.pi / 60
    ring = np.column_stack([np.sin(angles), np.cos(angles)])
    assert length(ring[travel_order(ring)]) == pytest.approx(59 * 2 * np.sin(np.pi / 60))
