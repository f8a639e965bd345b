from itertools import combinations

import numpy as np
import pytest

from gpupath.learn import selection
from gpupath.learn.svm import Candidate


def test_scatter_follows_its_definition(rng, monkeypatch):
    monkeypatch.setattr(selection, "_ROWS_AT_ONCE", 4)
    x, labels = rng.normal(size=(23, 3)), np.arange(23) % 3
    sums = np.zeros((2, 3, 3))
    for own in range(3):
        for other in range(3):
            offsets = []
            for k in np.flatnonzero(labels == own):
                others = x[(labels == other) & (np.arange(23) != k)]
                offsets.append(x[k] - np.average(others, axis=0, weights=1 / np.linalg.norm(others - x[k], axis=1)))
            outer = [np.outer(offset, offset) for offset in offsets]
            weights = 1 / np.linalg.norm(offsets, axis=1)
            sums[int(own == other)] += np.mean(labels == own) * np.average(outer, axis=0, weights=weights)
    matrices = selection.scatter(x, labels)
    np.testing.assert_allclose(matrices.between, sums[0])
    np.testing.assert_allclose(matrices.within, (sums[1] + np.diag(np.diag(sums[1]))) / 2)


def test_shrinking_takes_out_correlation_and_keeps_variance():
    matrix = np.array([[4.0, 2], [2, 9]])
    np.testing.assert_allclose(selection.Scatter(matrix, 2 * matrix).shrunk(0.25).within, [[8, 3], [3, 18]])


def test_repeated_cases_and_constant_features_do_no_harm(rng):
    labels = np.arange(40) % 2
    x = np.tile(np.column_stack([np.zeros(40), rng.normal(size=40), 4 * labels + rng.normal(size=40)]), (2, 1))
    assert selection.floating_search(selection.scatter(x, np.tile(labels, 2)), 9) == [[2], [2, 1], [2, 1, 0]]


def test_the_search_drops_a_feature_that_was_best_alone():
    within = np.eye(4)
    within[1, 2] = within[2, 1] = -0.9
    apart = np.array([1.5, 1, 1, 0.1])
    matrices = selection.Scatter(np.outer(apart, apart), within)
    subsets = selection.floating_search(matrices, 4)
    assert subsets[:2] == [[0], [1, 2]]
    for subset in subsets:
        best = matrices.criterion(np.array(list(combinations(range(4), len(subset))))).max()
        assert matrices.criterion(np.array([subset]))[0] == pytest.approx(best)


def test_pruning_keeps_what_a_curved_boundary_needs_and_one_of_two_copies(rng):
    x = rng.normal(size=(400, 6))
    x[:, 5] = x[:, 1]
    subsets = selection.prune(x, np.hypot(x[:, 1], x[:, 3]) < 1.2, list(range(6)), Candidate("rbf", 10, 1))
    assert set(subsets[1]) in ({1, 3}, {3, 5})
    assert [len(subset) for subset in subsets] == [1, 2, 3, 4, 5, 6]


def test_effect_size():
    assert selection.effect_size([4, 7, 10, np.nan], [-2, 2, 6]) == pytest.approx(5 / np.sqrt(9 + 16))
