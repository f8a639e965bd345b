"""The paper's PCA + Mahalanobis and the linear SVM, as scorers of the shared estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpupath.device import CPU, Device
from gpupath.learn import mahalanobis, pca, svm
from gpupath.learn.classifier import Pair, Scorer
from gpupath.learn.folds import Fold
from gpupath.learn.mahalanobis import OnComponents
from gpupath.spectra.classify.combinations import ROUGH, Channels, Choices, best_set, up_to
from gpupath.spectra.classify.layout import Layout
from gpupath.spectra.settings import Selection

_SAMPLED_SITES = 250
"""The most sites of a class in a sample for the SVM, since its time and memory grow as their square."""
_COST = 30_000.0
"""Of the linear SVM, shared out among all sites, for a kernel that is the mean product of the features."""


@dataclass(frozen=True)
class LinearSvm(Scorer):
    """Nothing is tuned. Each of the `class_count` classes weighs the same, whatever its size."""

    class_count: int
    seed: int
    all_sites: bool
    """Whether the last machine learns from all sites, or like the inner ones from a sample."""

    def fit_pairs(self, z: np.ndarray, pairs: Sequence[Pair], device: Device) -> list[tuple[svm.Svm, np.ndarray]]:
        return device.map(lambda pair: self._with_held_out(z, pair, device), pairs)

    def _with_held_out(self, z: np.ndarray, pair: Pair, device: Device) -> tuple[svm.Svm, np.ndarray]:
        held_out, every = np.zeros(len(pair.cases)), np.arange(len(pair.cases))

        def fit(train: np.ndarray, device: Device) -> svm.Svm:
            cost = 2 * _COST / z.shape[1] / self.class_count / len(train)
            return svm.fit_linear(z[pair.cases[train]], pair.positive[train], cost, device)

        def score(fold: Fold) -> None:
            if 0 < pair.positive[fold.train].sum() < len(fold.train):
                held_out[fold.test] = fit(self._sample(pair, fold.train), CPU).score(z[pair.cases[fold.test]])

        CPU.map(score, pair.inner)
        return fit(every if self.all_sites else self._sample(pair, every), device), held_out

    def _sample(self, pair: Pair, train: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(self.seed)
        sides = [rng.permutation(train[pair.positive[train] == side])[:_SAMPLED_SITES] for side in (False, True)]
        return np.sort(np.concatenate(sides))


class _Found(NamedTuple):
    """What the channel search found for one pair."""

    merit: np.ndarray
    """Of each combination at its best level, on all the pair's sites."""
    held_out: np.ndarray
    """Each site's score under the channels and components that the other inner folds chose."""


@dataclass(frozen=True)
class BestComponents(Scorer):
    """The paper's method: each pair's best combination of channels, its best components, and Mahalanobis distances."""

    layout: Layout
    options: Selection
    device: Device
    """Where the search runs."""

    standardises = False

    def fit_pairs(self, z: np.ndarray, pairs: Sequence[Pair], device: Device) -> list[tuple[OnComponents, np.ndarray]]:
        searches = zip(pairs, self._searches(z, pairs), strict=True)
        return [(self._rule(z, pair, found, device), found.held_out) for pair, found in searches]

    def best_channels(self, z: np.ndarray, pairs: Sequence[Pair], count: int) -> list[int]:
        """The set of this many channels that does best over all pairs."""
        return best_set(self._combinations, np.array([found.merit for found in self._searches(z, pairs)]), count)[0]

    @property
    def pooled(self) -> bool:
        return self.options.covariance == "pooled"

    @property
    def _combinations(self) -> np.ndarray:
        return up_to(len(self.layout.channels), self.options.max_channels)

    def _rule(self, z: np.ndarray, pair: Pair, found: _Found, device: Device) -> OnComponents:
        columns = self.layout.only([row for row in self._combinations[found.merit.argmax()].tolist() if row >= 0])[1]
        x = z[np.ix_(pair.cases, columns)]
        exact = Channels([x], self.options.variance_levels, self.device)
        choices = exact.choose(up_to(1, 1), pair.positive[None], self.pooled)
        chosen = choices.chosen[0, 0, _merit(choices, pair.positive[None]).argmax()]
        axes = pca.fit(x, chosen[chosen >= 0], device)
        return OnComponents(columns, *axes, *mahalanobis.fit(axes.scores(x), pair.positive, self.pooled))

    def _searches(self, z: np.ndarray, pairs: Sequence[Pair]) -> list[_Found]:
        """Each channel is first reduced to its leading components, less a fifth of what the highest level leaves."""
        level = 1 - (1 - self.options.variance_levels[-1]) / 5
        blocks = Channels(self.layout.blocks(z), [level], self.device, ROUGH).reduced()
        return [self._search(pair, [block[pair.cases] for block in blocks]) for pair in pairs]

    def _search(self, pair: Pair, blocks: list[np.ndarray]) -> _Found:
        """The PCA sees no labels, so the inner folds share it. Each is one more labelling, without its own sites."""
        tested = np.array([np.isin(np.arange(len(pair.cases)), fold.test) for fold in pair.inner])
        labellings, combinations = np.vstack([pair.positive, np.where(tested, -1, pair.positive)]), self._combinations
        channels = Channels(blocks, self.options.variance_levels, self.device, ROUGH)
        choices = channels.choose(combinations, labellings, self.pooled, len(labellings))
        merit = _merit(choices, labellings)
        best, levels = np.divmod(merit[1:].reshape(len(tested), -1).argmax(axis=1), merit.shape[2])
        held_out = np.zeros(len(pair.cases))
        for fold, (test, scores) in enumerate(zip(tested, channels.scores(combinations[best]), strict=True)):
            chosen = choices.chosen[best[fold], 1 + fold, levels[fold]]
            x = scores[:, chosen[chosen >= 0]]
            held_out[test] = mahalanobis.fit(x[~test], pair.positive[~test], self.pooled).score(x[test])
        return _Found(merit[0].max(axis=1), held_out)


def _merit(choices: Choices, labellings: np.ndarray) -> np.ndarray:
    """(labelling, combination, level): sensitivity plus specificity, less what chance would add to it.

    In place of shuffles: d components set two samples of one population about sqrt(d (1/m + 1/n)) standard
    deviations apart, and each of those is worth 1 / sqrt(2 pi) of sensitivity plus specificity.
    """
    negatives, positives = ((labellings == side).sum(axis=1).clip(1)[:, None, None] for side in (0, 1))
    chance = np.sqrt(choices.retained * (1 / negatives + 1 / positives) / (2 * np.pi))
    return choices.scores.transpose(1, 0, 2) / (negatives * positives) - chance
