"""The two kernels, against LAPACK and the plain reference, on every device."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from spectra import reference

from gpupath import Error, spectra
from gpupath.device import CPU
from gpupath.learn import mahalanobis, pca
from gpupath.spectra.classify import combinations
from gpupath.spectra.classify.combinations import Channels, best_set, up_to

LEVELS = (0.65, 0.75, 0.85, 0.95)


def blocks_of(rng, sites, widths, decay):
    return [3 + rng.normal(size=(sites, width)) * decay ** np.arange(width) for width in widths]


def joined(blocks, combination):
    return np.hstack([blocks[index] for index in combination if index >= 0])


@given(
    st.integers(0, 2**32),
    st.integers(6, 70),
    st.lists(st.integers(1, 90), min_size=1, max_size=3),
    st.sampled_from([0.3, 0.8, 1.0]),
    st.sampled_from([1e-9, 1.0, 1e9]),
)
def test_components_are_those_of_a_full_decomposition(seed, sites, widths, decay, scale):
    blocks = [scale * block for block in blocks_of(np.random.default_rng(seed), sites, widths, decay)]
    every = up_to(len(blocks), 3)
    for combination, found in zip(every, Channels(blocks, LEVELS, CPU).scores(every), strict=True):
        expected = reference.components(joined(blocks, combination), 0.95)
        expected /= np.linalg.norm(expected, axis=0)
        np.testing.assert_allclose(found * np.sign((found * expected).sum(axis=0)), expected, atol=1e-8)


@given(st.integers(0, 2**32), st.integers(3, 25), st.integers(3, 25), st.booleans())
def test_choices_are_those_of_the_plain_reference(seed, negatives, positives, pooled):
    rng = np.random.default_rng(seed)
    (block,) = blocks_of(rng, negatives + positives + 4, [12], 0.8)
    labelling = rng.permutation(np.repeat([0, 1, -1], [negatives, positives, 4]))
    choices, used = Channels([block], LEVELS, CPU).choose(up_to(1, 1), labelling[None], pooled), labelling >= 0
    for index, level in enumerate(LEVELS):
        chosen, tn, tp = reference.select(reference.components(block, level)[used], labelling[used] == 1, pooled)
        assert [each for each in choices.chosen[0, 0, index] if each >= 0] == chosen
        assert choices.correct[0, index].tolist() == [tn, tp]
        assert choices.scores[0, 0, index] == tn * positives + tp * negatives


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(("sites", "widths", "decay"), [(37, (5, 41), 0.6), (290, (3,), 0.5), (25, (30,), 1.0)])
def test_kernels_match_their_twins(gpu, rng, sites, widths, decay, pooled):
    blocks, every = [*blocks_of(rng, sites, widths, decay), np.ones((sites, 2))], up_to(len(widths) + 1, 2)
    labellings = rng.choice([-1, 0, 1], (3, sites), p=[0.1, 0.5, 0.4])
    on_gpu, on_cpu = Channels(blocks, LEVELS, gpu), Channels(blocks, LEVELS, CPU)
    for found, expected in zip(*(each.choose(every, labellings, pooled, 3) for each in (on_gpu, on_cpu)), strict=True):
        np.testing.assert_array_equal(found, expected)
    for found, expected in zip(on_gpu.scores(every[:1]), on_cpu.scores(every[:1]), strict=True):
        np.testing.assert_allclose(np.abs(found), np.abs(expected), atol=1e-9)


def test_self_check_agrees_between_devices(gpu):
    found, expected = spectra.self_check(gpu), spectra.self_check(CPU)
    assert expected["components chosen"].max() > 0
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-9)


def test_batches_and_threads_change_nothing(rng, monkeypatch):
    blocks, every = blocks_of(rng, 40, (9, 30, 12, 7), 0.97), up_to(4, 3)
    labellings = rng.integers(0, 2, (4, 40))
    expected = Channels(blocks, LEVELS, CPU).choose(every, labellings, False)
    assert expected.retained[:, -1].min() < 12 < expected.retained.max()  # so some come again with more room
    monkeypatch.setattr(combinations, "_BATCH_BYTES", 100_000)
    monkeypatch.setenv("GPUPATH_THREADS", "3")
    for found, wanted in zip(Channels(blocks, LEVELS, CPU).choose(every, labellings, False), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_a_constant_channel_has_no_components_and_calls_all_negative():
    choices = Channels([np.full((10, 6), 0.1)], LEVELS, CPU).choose(up_to(1, 1), np.arange(10)[None] % 2, False)
    assert not choices.retained.any()
    assert choices.correct[0].tolist() == [[5, 0]] * 4


def test_a_component_that_is_constant_within_a_class_is_passed_over():
    x = np.column_stack([np.r_[np.zeros(5), -20, -10, 0, 10, 20], [1, -1, 2, -2, 0, 0, 0, 0, 0, 0]])
    choices = Channels([x], [0.999], CPU).choose(up_to(1, 1), np.repeat([[0, 1]], 5, axis=1), False)
    assert choices.retained.tolist() == [[2]]
    assert (choices.chosen == -1).all()


def test_the_paper_has_1350_combinations_and_a_hopeless_search_is_refused():
    assert len({frozenset(row) for row in up_to(20, 3).tolist()}) == 1350
    with pytest.raises(Error, match=r"1,584,740 combinations.*--max-channels"):
        up_to(79, 4)


@pytest.mark.parametrize("size", [1, 2, 4, 9])
def test_the_best_set_is_the_best_of_all_sets(rng, size):
    every = up_to(7, 3)
    merit = rng.random((3, len(every)))

    def total(members):
        return merit[:, np.isin(every, [*members, -1]).all(axis=1)].max(axis=1).sum()

    members, picks = best_set(every, merit, size)
    assert total(members) == max(map(total, itertools.combinations(range(7), min(size, 7))))
    assert merit[range(3), picks].sum() == total(members)


@pytest.mark.parametrize("pooled", [False, True])
def test_mahalanobis_scores_and_their_closed_form_for_leaving_one_out(rng, pooled):
    x, positive = rng.normal(size=(30, 3)), np.arange(30) < 9
    called = mahalanobis.fit(x, positive, pooled).score(x) > 0
    np.testing.assert_array_equal(called, reference.called_positive(x, positive, x, pooled))
    refitted = [mahalanobis.fit(x[rest], positive[rest], pooled).score(x[~rest])[0] for rest in ~np.eye(30, dtype=bool)]
    np.testing.assert_allclose(mahalanobis.left_out_scores(x, positive, pooled), refitted, atol=1e-10)


def test_pca_gives_the_components_asked_for_with_a_fixed_sign(rng):
    x = rng.normal(size=(500, 3)) * [1, -100, 10]
    np.testing.assert_allclose(pca.fit(x, np.array([2, 0])).axes, [[1, 0, 0], [0, 1, 0]], atol=0.02)
