"""The cuML branch, on a stand-in with the signatures and the habits of cuML 26.10. It is no run of cuML itself."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np
import pytest
from sklearn import decomposition
from sklearn import svm as sklearn_svm

from gpupath import DeviceError, spectra
from gpupath.learn import backend, pca
from gpupath.learn.classifier import Classifier, TunedSvm
from gpupath.learn.svm import Candidate


class SVC:
    fits = 0

    def __init__(self, *, C=1.0, kernel="rbf", degree=3, gamma="scale", coef0=0.0, tol=1e-3, class_weight=None):
        assert kernel in ("linear", "poly", "rbf", "sigmoid")
        self._fitted = sklearn_svm.SVC(C=C, kernel=kernel, degree=degree, gamma=gamma, coef0=coef0, tol=tol)

    def fit(self, X, y, sample_weight=None):
        """Support vectors come in the order of the cases, and not class by class."""
        assert len(np.unique(y)) == 2
        SVC.fits += 1
        fitted = self._fitted.fit(X, y, sample_weight)
        order = np.argsort(fitted.support_)
        self.support_, self.dual_coef_ = fitted.support_[order], fitted.dual_coef_[:, order]
        self.intercept_, self.decision_function = fitted.intercept_, fitted.decision_function
        return self


class PCA:
    fits = 0

    def __init__(self, *, copy=True, iterated_power=15, n_components=None, svd_solver="auto", whiten=False):
        assert svd_solver in ("auto", "full", "jacobi") and isinstance(n_components, int)
        self._count = n_components

    def fit(self, X, y=None):
        """Components come in Fortran's order, with signs of their own."""
        if min(X.shape) < 2 or self._count > X.shape[1]:
            raise ValueError("a minimum of 2 is required")
        PCA.fits += 1
        fitted = decomposition.PCA(self._count, svd_solver="full").fit(X)
        self.components_, self.transform = np.asfortranarray(-fitted.components_), lambda x: -fitted.transform(x)
        return self


@pytest.fixture
def cuml(stand_in, monkeypatch):
    parts = {"cuml": {"__version__": "26.10"}, "cuml.svm": {"SVC": SVC}, "cuml.decomposition": {"PCA": PCA}}
    for name, names in parts.items():
        module = ModuleType(name)
        vars(module).update(names, __spec__=ModuleSpec(name, None))
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(SVC, "fits", 0)
    monkeypatch.setattr(PCA, "fits", 0)
    return stand_in


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_cuml_fits_each_pair_once_and_gives_the_cpus_probabilities(cuml, rng, kernel):
    labels = np.arange(60) % 3
    x, scorer = rng.normal(size=(60, 4)) + labels[:, None], TunedSvm([Candidate(kernel, 1.0)])
    found = Classifier(scorer, device=cuml).fit(x, labels).predict_proba(x)
    np.testing.assert_allclose(found, Classifier(scorer).fit(x, labels).predict_proba(x), atol=1e-9)
    assert (SVC.fits, backend.fitted_by(cuml)) == (3, "cuML 26.10")


@pytest.mark.parametrize(("features", "components"), [(5, [2, 0]), (1, [0])])
def test_components_are_the_cpus_even_of_one_feature(cuml, rng, features, components):
    x, chosen = rng.normal(size=(20, features)), np.array(components)
    np.testing.assert_allclose(pca.fit(x, chosen, cuml).scores(x), pca.fit(x, chosen).scores(x), atol=1e-12)


@pytest.mark.parametrize(("kind", "name"), [(SVC, "dual_coef_"), (SVC, "intercept_"), (PCA, "components_")])
def test_a_cuml_with_other_conventions_is_noticed(cuml, rng, monkeypatch, kind, name):
    def fit(self, *args, fit=kind.fit, **keywords):
        setattr(self, name, -getattr(fit(self, *args, **keywords), name))
        return self

    monkeypatch.setattr(kind, "fit", fit)
    x = rng.normal(size=(40, 3))
    with pytest.raises(DeviceError, match=r"cuML 26\.10 do not reproduce"):
        Classifier(device=cuml).fit(x, x[:, 0] > 0.7) if kind is SVC else pca.fit(x, np.arange(2), cuml)


@pytest.mark.parametrize(("method", "kind"), [("svm", SVC), ("mahalanobis", PCA)])
def test_spectra_reach_cuml(cuml, rng, method, kind):
    labels = np.arange(16) % 2
    intensity = 5 + rng.normal(0, 0.1, (16, 1, 8)) + np.sin(np.arange(8.0)) * (1 + labels)[:, None, None]
    intensity[:, 0, :4] += labels[:, None]
    study = spectra.Study(intensity, ("a",), np.arange(8), labels, np.arange(16))
    model = spectra.train(study, "cuda", classifier=method, folds=2, quality_checks=False)
    assert kind.fits
    assert model.provenance["fitted_by"] == "cuML 26.10"
