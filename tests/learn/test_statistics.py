"""The statistics against scikit-learn and SciPy, and their intervals' coverage on simulated studies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from gpupath import Error
from gpupath.learn import statistics as module
from gpupath.learn.groups import compare_groups
from gpupath.learn.statistics import differences, statistics
from gpupath.learn.validation import score


def study(rng, count=40, sites=3, separation=1.5):
    """Half of a score's variance is its subject's, so that a subject's sites are far from independent."""
    subjects = np.repeat(np.arange(count), sites)
    ill = subjects % 2 == 0
    scores = separation * (ill - 0.5) + (rng.normal(size=count)[subjects] + rng.normal(size=len(ill))) / 2**0.5
    shares = (1 / (1 + np.exp(-scores))).round(2)
    labels, calls = np.where(ill, "ill", "well"), np.column_stack([shares, 1 - shares])
    return replace(score("", ["ill", "well"], labels, subjects, calls, 0 * ill), positive="ill")


def test_the_figures_are_scikit_learn_s(rng):
    validation = study(rng)
    found = statistics(validation, prevalence=0.5).set_index("figure")["value"]
    ill, called = (validation.predictions[name] == "ill" for name in ("label", "called"))
    assert found.tolist() == pytest.approx(
        [
            metrics.balanced_accuracy_score(ill, called),
            metrics.recall_score(ill, called),
            metrics.recall_score(~ill, ~called),
            metrics.precision_score(ill, called),
            metrics.precision_score(~ill, ~called),
            metrics.roc_auc_score(ill, validation.predictions["p_ill"]),
            metrics.brier_score_loss(ill, validation.predictions["p_ill"]),
        ]
    )
    assert "recall of well" in statistics(replace(validation, positive=None))["figure"].tolist()
    with pytest.raises(Error, match="--positive"):
        statistics(replace(validation, positive=None), 0.1)


def test_the_subjects_names_change_no_interval_and_a_lone_subject_has_one(rng):
    validation = study(rng)
    calls = validation.predictions
    renamed = replace(validation, predictions=calls.assign(subject=calls["subject"].str[::-1]))
    pd.testing.assert_frame_equal(statistics(renamed), statistics(validation))
    alone = statistics(replace(validation, predictions=calls.assign(subject="one")))
    assert (alone["low"] < alone["high"]).all()


def test_a_perfect_handful_is_not_certain(rng):
    table = statistics(study(rng, 10, 1, separation=20)).set_index("figure").drop("Brier score")
    assert (table["value"] == 1).all() and (table["low"] < 0.9).all()


def test_intervals_cover_the_truth_though_sites_are_not_independent(rng, monkeypatch):
    monkeypatch.setattr(module, "_RESAMPLES", 200)
    truth = pd.Series({"sensitivity": stats.norm.cdf(0.75), "AUC": stats.norm.cdf(1.5 / 2**0.5)})
    tables = [statistics(study(rng)).set_index("figure").loc[truth.index] for _ in range(80)]
    assert (np.mean([truth.between(table["low"], table["high"]) for table in tables], axis=0) > 0.87).all()


def test_two_models_are_compared_on_the_same_resamples(rng):
    good, poor = (study(np.random.default_rng(1), separation=each) for each in (2, 1.5))
    gain = differences(good, poor).set_index("figure").loc["AUC"]
    assert 0 < gain["low"] < gain["value"] == pytest.approx(good.auc - poor.auc)
    assert not differences(good, good)[["value", "low", "high"]].to_numpy().any()
    with pytest.raises(Error, match="same cases"):
        differences(good, study(rng, count=10))


def test_a_case_counts_once_however_often_it_was_left_out():
    cases, b = np.array([0, 0, 0, 1, 1, 2]), np.array([0.1, 0.2, 0.9, 0.8, 0.7, 0.55])
    validation = score("", ["a", "b"], np.array(list("aaabbb")), cases, np.column_stack([1 - b, b]), b == 0.55, cases)
    assert validation.confusion.tolist() == [[1, 0, 0], [0, 2, 0]]
    assert validation.confusion_table().to_dict("list") == {"a": [1, 0], "b": [0, 1], "withheld": [0, 1]}


def groups(first, second, shared):
    """The second group's first `shared` subjects are the first group's."""
    names = [("a", n) for n in range(len(first))] + [("b", n if n < shared else -n - 1) for n in range(len(second))]
    return compare_groups(pd.DataFrame(np.vstack([first, second]), pd.MultiIndex.from_tuples(names))).sort_values(
        "feature"
    )


@pytest.mark.parametrize("paired", [False, True])
def test_groups_are_tested_as_scipy_tests_them(rng, paired):
    first, second = rng.normal(1, 2, (8, 5)), rng.normal(0, 1, (8 if paired else 12, 5))
    expected = stats.ttest_rel(first, second) if paired else stats.ttest_ind(first, second, equal_var=False)
    table = groups(first, second, 8 * paired)
    np.testing.assert_allclose(table["p_value"], expected.pvalue)
    np.testing.assert_allclose(table["difference_low"], expected.confidence_interval().low)
    np.testing.assert_allclose(table["q_value"], stats.false_discovery_control(expected.pvalue))


@pytest.mark.parametrize("shared", [0, 6, 12])
def test_the_intervals_of_groups_cover_the_truth(rng, shared):
    own = rng.normal(size=(24, 3000))
    first, second = (
        own[each] + rng.normal(size=(12, 3000)) for each in (range(12), [*range(shared), *range(12 + shared, 24)])
    )
    table = groups(first + 2**0.5, second, shared)
    assert 0.935 < ((table["difference_low"] < 2**0.5) & (table["difference_high"] > 2**0.5)).mean() < 0.975
    assert 0.935 < ((table["effect_size_low"] < 1) & (table["effect_size_high"] > 1)).mean() < 0.985
