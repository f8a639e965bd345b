"""The field's usual recipes in scikit-learn, SciPy and pybaselines, for the spectra benchmarks to compare with."""

import numpy as np
from pybaselines import Baseline
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression

from gpupath import spectra
from gpupath.learn.folds import grouped

MOST_COMPONENTS = 13


def views(study: spectra.Study) -> list[np.ndarray]:
    """SNV; an asymmetric least-squares baseline, then SNV; and a first derivative, then SNV. Scatter is masked."""
    where = {"channels": study.channels, "emission_nm": study.emission_nm, "quality_checks": False}
    masked = np.array([spectra.analyze(site, device="cpu", **where).intensity for site in study.intensity])
    channels = [each[:, np.isnan(each).mean(axis=0) < 0.2] for each in masked.transpose(1, 0, 2)]
    return recipes([np.where(np.isnan(x), np.nanmean(x, axis=0), x) for x in channels if x.shape[1] >= 5])


def recipes(channels: list[np.ndarray]) -> list[np.ndarray]:
    """The three views of channels (site, point), with gpupath's default widths."""

    def less_baseline(x: np.ndarray) -> np.ndarray:
        fitter, stiffness = Baseline(), max(x.shape[1] / 30, 1.5) ** 4
        return x - [fitter.asls(row, lam=stiffness, p=0.01, max_iter=9)[0] for row in x]

    def derivative(x: np.ndarray) -> np.ndarray:
        return savgol_filter(x, max(x.shape[1] // 40, 5) | 1, 2, deriv=1)

    def snv(x: np.ndarray) -> np.ndarray:
        return (x - x.mean(axis=1, keepdims=True)) / (x.std(axis=1, keepdims=True) + 1e-300)

    return [np.hstack([snv(step(x)) for x in channels]) for step in (np.asarray, less_baseline, derivative)]


def pls_path(x: np.ndarray, targets: np.ndarray, new: np.ndarray) -> np.ndarray:
    """(components, case, class): the predictions less each class's share, from one fit for all numbers."""
    fitted = PLSRegression(min(MOST_COMPONENTS, len(x) - 2, x.shape[1])).fit(x, targets)
    path = np.einsum("ck,tk->kct", fitted.transform(new), fitted.y_loadings_).cumsum(axis=0) * targets.std(axis=0)
    return path[np.arange(MOST_COMPONENTS).clip(max=len(path) - 1)]


def three_pls(views: list[np.ndarray], labels: np.ndarray, subjects: np.ndarray, fold_of: np.ndarray) -> np.ndarray:
    """Held-out calls of PLS-DA, averaged over the views, each with its number of components from four inner folds."""
    classes = np.unique(labels)
    targets, scores = 1.0 * (labels[:, None] == classes), np.zeros((len(labels), len(classes)))
    for fold in np.unique(fold_of):
        train, test = np.flatnonzero(fold_of != fold), fold_of == fold
        for x in views:
            inner = np.zeros((MOST_COMPONENTS, len(train), len(classes)))
            for known, held in grouped(labels[train], subjects[train], 4):
                inner[:, held] = pls_path(x[train[known]], targets[train[known]], x[train[held]])
            right = classes[inner.argmax(axis=2)] == labels[train]
            best = (right @ targets[train] / targets[train].sum(axis=0)).sum(axis=1).argmax()
            scores[test] += pls_path(x[train], targets[train], x[test])[best]
    return classes[scores.argmax(axis=1)]
