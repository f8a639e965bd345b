import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

import gpupath
from gpupath.learn import folds, probability, rejection, svm, validation
from gpupath.learn.classifier import Classifier


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 6)), min_size=2, max_size=20), st.integers(2, 10))
def test_folds_test_each_case_once_and_never_split_a_subject(study, count):
    labels, sizes = map(np.array, zip(*study, strict=True))
    subjects, labels = np.repeat(np.arange(len(study)), sizes), np.repeat(labels, sizes)
    made = folds.grouped(labels, subjects, count)
    assert sorted(np.concatenate([fold.test for fold in made])) == list(range(len(labels)))
    shared = {name for name in labels if len(set(subjects[labels == name])) > 1}
    for fold in made:
        assert not set(subjects[fold.train]) & set(subjects[fold.test])
        assert shared <= set(labels[fold.train])


def test_pairs_are_left_out_only_where_subjects_have_one_class_each():
    labels, subjects = np.array(list("aaabbb")), np.array(list("112345"))
    tests = [fold.test.tolist() for fold in folds.leave_pair_out(labels, subjects, 6)]
    assert tests == [[0, 1, 3], [0, 1, 4], [0, 1, 5], [2, 3], [2, 4], [2, 5]]
    assert folds.leave_pair_out(labels, subjects, 5) is None
    assert folds.leave_pair_out(labels, np.array(list("112145")), 99) is None


def test_a_class_with_one_subject_is_refused():
    with pytest.raises(gpupath.Error, match="'b' has 1 subject"):
        folds.require_subjects(np.array(list("aaabb")), np.array(list("12344")))


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_the_stored_svm_scores_as_scikit_learn_does(gpu, rng, kernel):
    x = rng.normal(size=(60, 4))
    positive = x[:, 0] + x[:, 1] ** 2 > 1.2
    theirs = SVC(kernel=kernel, C=3, gamma=0.5 / 4, coef0=1, class_weight="balanced").fit(x, positive)
    ours = svm.fit(x, positive, svm.Candidate(kernel, 3, 0.5), gpu)
    np.testing.assert_allclose(ours.score(x), theirs.decision_function(x), atol=0.02)


@given(st.lists(st.floats(0.05, 1), min_size=2, max_size=5))
def test_coupling_recovers_consistent_probabilities(weights):
    shares = np.array(weights) / sum(weights)
    pairwise = [shares[j] / (shares[i] + shares[j]) for i, j in probability.pairs(len(shares))]
    np.testing.assert_allclose(probability.couple(np.array([pairwise]), len(shares))[0], shares, atol=1e-6)


def test_the_sigmoid_finds_the_true_odds_whatever_the_class_sizes(rng):
    positive = np.arange(20_000) < 1_000
    scores = rng.normal(np.where(positive, 1, -1))  # the log odds are 2 * score under equal priors
    np.testing.assert_allclose(probability.fit_sigmoid(scores, positive), [2, 0], atol=0.12)
    assert not probability.fit_sigmoid(-scores, positive).any()


def test_a_rare_class_is_still_called(rng):
    def draw(count):
        rare = np.arange(count) < count // 20
        return rng.normal(size=(count, 2)) + 2.2 * rare[:, None], np.where(rare, "rare", "usual")

    classifier = Classifier().fit(*draw(300), subjects=np.arange(300))
    x, labels = draw(4000)
    figures = validation.score(
        "new", classifier.classes_.tolist(), labels, labels, classifier.predict_proba(x), np.zeros(4000)
    )
    assert min(figures.recall.values()) > 0.8


def test_undefined_features_reach_no_model_and_strange_ones_are_noticed(rng):
    x, labels = rng.normal(size=(20, 2)), np.repeat(["a", "b"], 10)
    x[0, 0] = np.nan
    classifier = Classifier().fit(x, labels, np.arange(20))
    assert np.isfinite(classifier.predict_proba(x)).all()
    assert rejection.out_of_range(classifier.excess(x)[3], ["u", "v"]) == []
    assert "v lies" in rejection.out_of_range(classifier.excess(np.array([[0, 50.0]]))[0], ["u", "v"])[0]


def test_figures_worked_by_hand():
    labels, subjects = np.array(list("aaaabB")), np.array(list("112233"))
    p_b = np.array([0.1, 0.2, 0.45, 0.9, 0.8, np.nan])
    doubtful = np.array([0, 0, 1, 0, 0, 0])
    figures = validation.score("by hand", ["a", "b"], labels, subjects, np.column_stack([1 - p_b, p_b]), doubtful)
    assert figures.confusion.tolist() == [[3, 1, 0], [0, 1, 1]]
    assert figures.balanced_accuracy == 0.625
    assert figures.auc == 3 / 8
    assert (figures.indeterminate_share, figures.determinate_accuracy) == (2 / 6, 3 / 4)


def test_the_interval_counts_subjects_and_is_never_empty():
    def interval(wrong, subjects):
        labels = np.resize(["a", "b"], len(subjects))
        called_b = (labels == "b") ^ wrong
        shares = np.column_stack([~called_b, called_b]).astype(float)
        return validation.score("", ["a", "b"], labels, subjects, shares, np.zeros(len(labels))).interval

    case = np.arange(400)
    assert interval(case < 100, case) == pytest.approx([0.707, 0.792], abs=0.01)  # 0.75 ± 1.96 standard errors
    assert interval(case < 100, case // 100)[0] <= 0.5  # the same errors, all in one of four subjects
    low, high = interval(False, np.arange(6))
    assert low < 0.7 and high == 1


def test_auc_counts_ties_as_scikit_learn_does(rng):
    scores, positive = rng.integers(0, 5, 200), rng.random(200) < 0.3
    assert validation.auc(scores, positive) == pytest.approx(roc_auc_score(positive, scores))
