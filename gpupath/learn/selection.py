"""Choosing features: a floating forward search by a criterion that assumes no distribution, and pruning by an SVM."""

from typing import NamedTuple

import numpy as np

from gpupath.learn import svm

_ROWS_AT_ONCE = 1024
_NEAREST = 1e-6
"""Cases closer than this, in standard deviations, count as this far apart."""
_RIDGE = 1e-6


class Scatter(NamedTuple):
    """The between-class and within-class scatter matrices."""

    between: np.ndarray
    within: np.ndarray

    def shrunk(self, share: float) -> "Scatter":
        """With this share of the correlations taken out, which few cases estimate badly."""
        return Scatter(*((1 - share) * matrix + share * np.diag(np.diag(matrix)) for matrix in self))

    def criterion(self, subsets: np.ndarray) -> np.ndarray:
        """J = tr(Sw^-1 Sb) for each row of feature indices."""
        part = subsets[:, :, None], subsets[:, None, :]
        within = self.within[part] + _RIDGE * np.eye(subsets.shape[1])
        return np.trace(np.linalg.solve(within, self.between[part]), axis1=1, axis2=2)


def scatter(x: np.ndarray, labels: np.ndarray) -> Scatter:
    """Kuo and Landgrebe's nonparametric weighted scatter (2004, doi 10.1109/TGRS.2004.825578) of standardised `x`.

    Each case is compared with a mean of each class in which near cases weigh most, and those cases count most that
    lie nearest to such a mean: the ones at the border between the classes.
    """
    members = [x[labels == name] for name in np.unique(labels)]
    between, within = np.zeros((2, x.shape[1], x.shape[1]))
    for own in members:
        for other in members:
            offsets = own - _local_means(own, other)
            weights = 1 / np.maximum(np.linalg.norm(offsets, axis=1), _NEAREST)
            total = within if other is own else between
            total += len(own) / len(x) * (offsets.T * (weights / weights.sum())) @ offsets
    return Scatter(between, (within + np.diag(np.diag(within))) / 2)


def floating_search(matrices: Scatter, most: int) -> list[list[int]]:
    """The best subset found of each size from 1 to `most` (Pudil, Novovicova and Kittler, 1994).

    The best feature is added; then features are dropped for as long as that beats the best known smaller subset.
    """
    count = len(matrices.within)
    best: dict[int, tuple[float, list[int]]] = {}

    def improves(candidates: list[list[int]]) -> bool:
        values = matrices.criterion(np.array(candidates)).round(9)
        value, subset = float(values.max()), candidates[int(values.argmax())]
        better = len(subset) not in best or value > best[len(subset)][0]
        if better:
            best[len(subset)] = value, subset
        return better

    chosen: list[int] = []
    while len(chosen) < min(most, count):
        improves([[*chosen, feature] for feature in range(count) if feature not in chosen])
        chosen = best[len(chosen) + 1][1]
        while len(chosen) > 2 and improves([chosen[:i] + chosen[i + 1 :] for i in range(len(chosen))]):
            chosen = best[len(chosen) - 1][1]
    return [best[size][1] for size in sorted(best)]


def prune(x: np.ndarray, positive: np.ndarray, start: list[int], machine: svm.Candidate) -> list[list[int]]:
    """Nested subsets of `start`, from one feature to all, dropping each time the one that an RBF SVM can best spare.

    That is the least product of the squared slope of the score near the boundary, and the variance that the other
    features do not explain. The scatter criterion sees no curved boundary, and only half sees redundancy.
    """
    subsets = [start]
    while len(chosen := subsets[0]) > 1:
        part = x[:, chosen]
        fitted = svm.fit(part, positive, machine)
        terms = svm.similarity("rbf", machine.gamma, part, fitted.support) * fitted.weights
        slopes = terms @ fitted.support - part * terms.sum(axis=1, keepdims=True)
        near = np.abs(terms.sum(axis=1) + fitted.intercept) < 1.5
        ridge = 0.05 + 3 * len(chosen) / len(x)
        unexplained = 1 / np.diag(np.linalg.inv(np.cov(part.T) + ridge * np.eye(len(chosen))))
        spare = int(np.argmin((slopes[near] ** 2).sum(axis=0) * unexplained))
        subsets.insert(0, chosen[:spare] + chosen[spare + 1 :])
    return subsets


def effect_size(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The difference of two groups' means over the root of their summed variances, by column. NaN is left out."""
    means, variances = [], []
    with np.errstate(divide="ignore", invalid="ignore"):
        for group in (np.asarray(first, float), np.asarray(second, float)):
            count = np.isfinite(group).sum(axis=0)
            means.append(np.nansum(group, axis=0) / count)
            variances.append(np.nansum((group - means[-1]) ** 2, axis=0) / (count - 1))
        return (means[0] - means[1]) / np.sqrt(variances[0] + variances[1])


def _local_means(cases: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each case, the mean of `others` weighted by inverse distance. A case is not its own neighbour."""
    means = np.empty_like(cases)
    for first in range(0, len(cases), _ROWS_AT_ONCE):
        part = cases[first : first + _ROWS_AT_ONCE]
        squares = (part * part).sum(axis=1)[:, None] + (others * others).sum(axis=1) - 2 * part @ others.T
        weights = 1 / np.sqrt(squares.clip(_NEAREST**2))
        if others is cases and len(cases) > 1:
            np.fill_diagonal(weights[:, first:], 0)
        means[first : first + _ROWS_AT_ONCE] = weights @ others / weights.sum(axis=1, keepdims=True)
    return means
