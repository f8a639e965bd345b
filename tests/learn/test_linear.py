import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression

from gpupath.learn import folds, linear, probability
from gpupath.learn.classifier import Classifier, pairs_of


def study(rng, cases, features, classes=2):
    labels, subjects = np.arange(cases) % classes, np.arange(cases) // classes
    x = rng.normal(size=(cases, features)).cumsum(axis=1) + labels[:, None] * rng.normal(size=features)
    return x, labels, pairs_of(labels, subjects, folds.grouped(labels, subjects, 3))


@pytest.mark.parametrize("features", [20, 200])
def test_pls_is_scikit_learns_in_the_whole_fit_and_in_each_fold(rng, features):
    x, labels, (pair,) = study(rng, 48, features)
    (path,), (train, test) = linear.pls(x, [pair]), pair.inner[1]
    for count in (1, 4, linear.PLS_COMPONENTS):
        theirs = PLSRegression(count, scale=False)
        ours = x @ path.weights[:, count - 1] + path.intercepts[count - 1]
        np.testing.assert_allclose(ours, theirs.fit(x, 2.0 * labels - 1).predict(x), atol=1e-7)
        expected = theirs.fit(x[train], 2.0 * labels[train] - 1).predict(x[test])
        np.testing.assert_allclose(path.held_out[test, count - 1], expected, atol=1e-7)


@pytest.mark.parametrize(("cases", "features"), [(60, 12), (45, 300)])
def test_lda_solves_the_shrunk_covariance_of_all_classes(rng, cases, features):
    x, labels, pairs = study(rng, cases, features, 3)
    z, paths = (x - x.mean(axis=0)) / x.std(axis=0), linear.lda(x, pairs)

    def plain(train, first, second, shrinkage):
        means = np.array([z[train][labels[train] == k].mean(axis=0) for k in range(3)])
        covariance = np.cov((z - means[labels])[train].T, bias=True)
        difference = means[second] - means[first]
        weights = np.linalg.solve(covariance + shrinkage * covariance.trace() * np.eye(features), difference)
        return (z - (means[first] + means[second]) / 2) @ weights * 2 / (difference @ weights)

    for pair, path in zip(pairs, paths, strict=True):
        test = pair.inner[0].test
        train = np.flatnonzero(~np.isin(np.arange(cases) // 3, pair.subjects[test]))
        for rule in (0, 6, 12):
            ours, shrinkage = x @ path.weights[:, rule] + path.intercepts[rule], linear.SHRINKAGES[rule]
            np.testing.assert_allclose(ours, plain(np.arange(cases), *pair.classes, shrinkage), atol=1e-6)
            expected = plain(train, *pair.classes, shrinkage)[pair.cases[test]]
            np.testing.assert_allclose(path.held_out[test, rule], expected, atol=1e-6)


def test_lda_finds_a_difference_that_no_leading_component_holds(rng):
    def draw(count):
        labels, x = np.arange(count) % 2, rng.normal(size=(count, 600))
        x[:, :3] += 1.5 * labels[:, None]
        return x, labels

    x, labels = draw(1000)
    assert (Classifier(linear.Average()).fit(*draw(600)).predict_proba(x).argmax(axis=1) == labels).mean() > 0.8


def test_a_view_that_shows_nothing_hardly_counts(rng):
    labels = np.arange(200) % 2
    x = np.hstack([rng.normal(2 * labels[:, None], 1, (200, 3)), rng.normal(size=(200, 300))])
    scorer = linear.Average([(linear.lda, slice(3)), (linear.lda, slice(3, 150)), (linear.pls, slice(150, None))])
    (weights,) = Classifier(scorer).fit(x, labels).machines_[0].support
    assert (x[:, 3:] @ weights[3:]).std() < 0.1 * (x[:, :3] @ weights[:3]).std()


@given(st.integers(2, 4), st.integers(2, 5), st.integers(1, 30), st.sampled_from([0, 1e-9, 1, 1e9]))
def test_any_small_or_constant_study_gives_probabilities(classes, each, features, scale):
    labels = np.arange(classes * each) % classes
    x = scale * np.random.default_rng(features).normal(size=(len(labels), features))
    fitted = Classifier(linear.Average([(linear.lda, slice(None)), (linear.pls, slice(None))]), shrink=True).fit(
        x, labels
    )
    np.testing.assert_allclose(Classifier.from_tree(fitted.to_tree()).predict_proba(x).sum(axis=1), 1)
    assert len(fitted.machines_) == len(probability.pairs(classes))
