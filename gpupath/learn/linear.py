"""Shrinkage LDA and PLS-DA, for more features than cases, and their average over several views of the same cases.

Each gives a whole path of linear rules, from the simplest to the most flexible, for the cost of one fit. A small
study cannot tell which rule is the best, so none is chosen: they are averaged, each by how well it did on the
inner folds. The average of linear rules is one linear rule, and that is all that is kept.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from gpupath.device import CPU, Device
from gpupath.learn import pca, probability
from gpupath.learn.classifier import Pair, Scorer, standardisation
from gpupath.learn.svm import Svm

SHRINKAGES = 10 ** np.arange(0, -6.1, -0.5)
"""What LDA adds to the variance in every direction, as shares of the total variance."""
PLS_COMPONENTS = 13
_RANK = 100
"""LDA models the covariance along this many principal components, and takes it as even in all other directions."""
_LEAST_MERIT = 0.01
"""The weight of a view that shows nothing, where one that parts the classes perfectly has 1."""


class Path(NamedTuple):
    """Linear rules for one pair of classes, that score about -1 for the negative class and 1 for the positive."""

    weights: np.ndarray
    """(feature, rule)."""
    intercepts: np.ndarray
    held_out: np.ndarray
    """(case, rule): the scores of the pair's cases, by rules that were fitted without their fold."""


Method: TypeAlias = Callable[[np.ndarray, Sequence[Pair]], list[Path]]


def lda(x: np.ndarray, pairs: Sequence[Pair]) -> list[Path]:
    """Linear discriminants of the standardised features at each of the `SHRINKAGES`. All classes share a covariance."""
    mean, scale = standardisation(x)
    z = (x - mean) / scale
    axes = pca.leading_axes(z, _RANK)
    scores = z @ axes
    lengths = np.einsum("ij,ij->i", z, z)
    class_of, trains = _joined(pairs, len(x))
    first, second = np.array(probability.pairs(class_of.max() + 1)).T

    def fit(train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights (pair, feature, rule) and the intercepts (pair, rule)."""
        members = (class_of == np.arange(class_of.max() + 1)[:, None]) & train
        means = members / members.sum(axis=1, keepdims=True).clip(1) @ z
        within = scores[train] - (means @ axes)[class_of[train]]
        variances, turn = np.linalg.eigh(within.T @ within / len(within))
        total = (lengths[train].sum() - members.sum(axis=1) @ (means**2).sum(axis=1)) / len(within)
        rest = max(total - variances.sum(), 0) / max(len(axes) - len(variances), 1)
        added, differences = SHRINKAGES * max(total, 1e-9), means[second] - means[first]
        along = differences @ axes
        weights = axes @ (turn @ ((along @ turn)[..., None] / (variances.clip(0)[:, None] + added)))
        weights += (differences - along @ axes.T)[..., None] / (rest + added)
        weights *= 2 / (differences[:, None] @ weights).clip(1e-12)
        return weights, -((means[first] + means[second])[:, None] / 2 @ weights)[:, 0]

    held_out = [np.zeros((len(pair.cases), len(SHRINKAGES))) for pair in pairs]
    for number, train in enumerate(trains):
        for pair, own, weights, intercepts in zip(pairs, held_out, *fit(train), strict=True):
            known, test = pair.inner[number]
            if 0 < pair.positive[known].sum() < len(known):
                own[test] = z[pair.cases[test]] @ weights + intercepts
    whole = zip(*fit(np.ones(len(x), bool)), held_out, strict=True)
    return [Path(w / scale[:, None], intercepts - mean / scale @ w, own) for w, intercepts, own in whole]


def pls(x: np.ndarray, pairs: Sequence[Pair]) -> list[Path]:
    """Partial least squares on the centred features, with 1 to `PLS_COMPONENTS` components and classes of equal weight.

    With one response, PLS is the method of conjugate gradients. So all folds advance together, two products a step.
    """
    return [_pls(x if len(pair.cases) == len(x) else x[pair.cases], pair) for pair in pairs]


def _pls(x: np.ndarray, pair: Pair) -> Path:
    shares = np.zeros((1 + len(pair.inner), len(x)))
    for own, train in zip(shares, [np.arange(len(x)), *(fold.train for fold in pair.inner)], strict=True):
        if 0 < pair.positive[train].sum() < len(train):
            own[train] = probability.balanced_weights(pair.positive[train]) / len(train)
    target, fitted, intercepts = 2.0 * pair.positive - 1, np.zeros_like(shares), np.zeros(len(shares))
    weights, direction = np.zeros((2, len(shares), x.shape[1]))
    earlier, size, floor = np.zeros((len(shares), PLS_COMPONENTS, x.shape[1])), np.ones(len(shares)), 0.0
    rules, held_out = [], np.zeros((len(x), PLS_COMPONENTS))
    for step in range(PLS_COMPONENTS):
        gradient = shares * (target - fitted) @ x
        gradient -= (gradient[:, None] @ earlier.transpose(0, 2, 1) @ earlier)[:, 0]  # undoes the drift of rounding
        before, size = size, (gradient**2).sum(axis=1)
        floor = floor if step else 1e-20 * size + 1e-100
        live = size > floor  # with fewer cases or features than components, a fit is complete early
        size = np.where(live, size, 1)
        earlier[:, step] = gradient * (live / np.sqrt(size))[:, None]
        direction = (gradient + (size / before)[:, None] * direction) * live[:, None]
        scores = direction @ x.T
        centre = (shares * scores).sum(axis=1)
        scores -= centre[:, None]
        length = live * size / (shares * scores**2).sum(axis=1).clip(1e-200)
        weights, intercepts = weights + length[:, None] * direction, intercepts - length * centre
        fitted += length[:, None] * scores
        rules.append((weights[0], intercepts[0]))
        for own, fold in zip(fitted[1:], pair.inner, strict=True):
            held_out[fold.test, step] = own[fold.test]
    return Path(np.transpose([each for each, _ in rules]), np.array([each for _, each in rules]), held_out)


@dataclass(frozen=True)
class Average(Scorer):
    """The average of some methods, each on its own columns. It runs on the host: a fit is a few small products.

    Example:
        >>> Classifier(Average([(lda, slice(0, 500)), (pls, slice(500, None))])).fit(x, labels, subjects)
    """

    members: Sequence[tuple[Method, slice]] = ((lda, slice(None)),)

    standardises = False
    shares_folds = True

    def fit_pairs(self, z: np.ndarray, pairs: Sequence[Pair], device: Device) -> list[tuple[Svm, np.ndarray]]:
        weights, intercepts, total = np.zeros((len(pairs), z.shape[1])), np.zeros(len(pairs)), 0.0
        held_out = [np.zeros(len(pair.cases)) for pair in pairs]
        found = CPU.map(lambda member: member[0](z[:, member[1]], pairs), self.members)
        for (_, columns), paths in zip(self.members, found, strict=True):
            shares, merit = _shares(paths, pairs)
            total += merit
            for index, path in enumerate(paths):
                weights[index, columns] += merit * path.weights @ shares
                intercepts[index] += merit * path.intercepts @ shares
                held_out[index] += merit * path.held_out @ shares
        return [
            (Svm("linear", 1.0, own[None] / total, np.ones(1), float(intercept / total)), scores / total)
            for own, intercept, scores in zip(weights, intercepts, held_out, strict=True)
        ]


def _shares(paths: Sequence[Path], pairs: Sequence[Pair]) -> tuple[np.ndarray, float]:
    """Each rule's share of one method, by its likelihood on the inner folds; and the merit of the method.

    Both come from the share of the classes' variance that the held-out scores explain. The cases of one subject are
    neither independent nor one case, so their number is taken as the geometric mean of the two.
    """
    explained, counts = [], []
    for path, pair in zip(paths, pairs, strict=True):
        weights = probability.balanced_weights(pair.positive) / len(pair.cases)
        spread = np.sqrt(weights @ (path.held_out - weights @ path.held_out) ** 2)
        explained.append((weights * (2 * pair.positive - 1) @ path.held_out / (spread + 1e-12)).clip(0, 0.999) ** 2)
        subjects = sum(len(np.unique(pair.subjects[pair.positive == side])) for side in (False, True))
        counts.append(np.sqrt(subjects * len(pair.cases)))
    pairs_a_case = sum(len(pair.cases) for pair in pairs) / (1 + max(pair.cases[-1] for pair in pairs))
    likelihood = -0.5 * np.array(counts) @ np.log1p(-np.array(explained)) / pairs_a_case
    shares = np.exp(likelihood - likelihood.max())
    shares /= shares.sum()
    return shares, _LEAST_MERIT + float(np.mean(explained, axis=0) @ shares)


def _joined(pairs: Sequence[Pair], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each case's class, and (fold, case) whether it is trained on, from pairs that share their folds."""
    class_of, trains = np.zeros(count, int), np.zeros((len(pairs[0].inner), count), bool)
    for pair in pairs:
        class_of[pair.cases] = np.array(pair.classes)[pair.positive.astype(int)]
        for own, fold in zip(trains, pair.inner, strict=True):
            own[pair.cases[fold.train]] = True
    return class_of, trains
