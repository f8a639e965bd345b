"""All that is learned from one set of sites: the channels, the components, the method and the calibration."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpupath.device import Device
from gpupath.learn import folds, mahalanobis, pca, probability, svm
from gpupath.spectra.classifier import Classifier, Envelope, Profile, Rule
from gpupath.spectra.combinations import Channels, Choices, best_set, up_to
from gpupath.spectra.layout import Layout
from gpupath.spectra.settings import Training

_INNER_FOLDS = 4
_COSTS = (100.0, 10.0)
"""Of the linear SVM, for a kernel that is the mean product of the features."""


class Found(NamedTuple):
    """What the channel search found for one pair."""

    combinations: np.ndarray
    merit: np.ndarray
    """Of each combination at its best level, on all the pair's sites."""
    held_out: np.ndarray
    """Each site's score under the channels and components that the other inner folds chose."""


class Pair(NamedTuple):
    cases: np.ndarray
    positive: np.ndarray
    folds: list[folds.Fold]


class Fit:
    """One training set. Each part is worked out when it is first needed."""

    def __init__(
        self, layout: Layout, x: np.ndarray, labels: np.ndarray, subjects: np.ndarray, plan: Training, device: Device
    ) -> None:
        self.layout, self.x, self.labels, self.subjects = layout, x, labels, subjects
        self.plan, self.device, self.pooled = plan, device, plan.covariance == "pooled"
        self.classes = np.unique(labels)
        self.scaled = layout.scaled(x)
        self.pairs = []
        for first, second in probability.pairs(len(self.classes)):
            cases = np.flatnonzero(np.isin(labels, self.classes[[first, second]]))
            positive = labels[cases] == self.classes[second]
            self.pairs.append(Pair(cases, positive, folds.grouped(positive, subjects[cases], _INNER_FOLDS, plan.seed)))

    def narrowed(self) -> "Fit":
        """On the best set of channels alone, if the plan asks for that."""
        if self.plan.best_channels is None:
            return self
        merit = np.array([found.merit for found in self.searches])
        layout, columns = self.layout.only(best_set(self.searches[0].combinations, merit, self.plan.best_channels)[0])
        return Fit(layout, self.x[:, columns], self.labels, self.subjects, self.plan, self.device)

    def classifier(self, priors: np.ndarray, device: Device) -> Classifier:
        """The better method, or the one asked for, with its last fit on `device`."""
        used, rules, machines, shape_envelope = list(range(len(self.layout.channels))), [], [], None
        if self._svm_is_taken():
            shape_envelope, z = self._shapes
            for pair, (best, _) in zip(self.pairs, self._tuned, strict=True):
                machines.append(svm.fit(z[pair.cases], pair.positive, best, device))
            held_out = [scores for _, scores in self._tuned]
        else:
            rules = self.rules(device)
            used = sorted({channel for rule in rules for channel in rule.channels})
            rules = [rule._replace(channels=[used.index(channel) for channel in rule.channels]) for rule in rules]
            held_out = [found.held_out for found in self.searches]
        layout, columns = self.layout.only(used)
        sigmoids = [probability.fit_sigmoid(own, pair.positive) for own, pair in zip(held_out, self.pairs, strict=True)]
        return Classifier(
            classes=self.classes.tolist(),
            layout=layout,
            envelope=Envelope.of(self.scaled[:, columns]),
            profile=Profile.of(layout.rises(self.x[:, columns])),
            rules=rules,
            machines=machines,
            shape_envelope=shape_envelope,
            sigmoids=np.array(sigmoids),
            priors=priors,
        )

    def rules(self, device: Device) -> list[Rule]:
        """The paper's classifier for each pair, on its best combination of channels."""
        rules = []
        for pair, found in zip(self.pairs, self.searches, strict=True):
            rows = [row for row in found.combinations[found.merit.argmax()].tolist() if row >= 0]
            x = self.scaled[np.ix_(pair.cases, self.layout.only(rows)[1])]
            exact = Channels([x], self.plan.variance_levels, self.device)
            choices = exact.choose(up_to(1, 1), pair.positive[None], self.pooled)
            chosen = choices.chosen[0, 0, _merit(choices, pair.positive[None]).argmax()]
            axes = pca.fit(x, chosen[chosen >= 0], device)
            rules.append(Rule(rows, axes, mahalanobis.fit(axes.scores(x), pair.positive, self.pooled)))
        return rules

    @cached_property
    def searches(self) -> list[Found]:
        combinations = up_to(len(self.layout.channels), self.plan.max_channels)
        return [self._search(pair, combinations) for pair in self.pairs]

    def _search(self, pair: Pair, combinations: np.ndarray) -> Found:
        """The PCA sees no labels, so the inner folds share it. Each is one more labelling, without its own sites."""
        labellings = np.tile(pair.positive.astype(int), (1 + len(pair.folds), 1))
        for labelling, fold in zip(labellings[1:], pair.folds, strict=True):
            labelling[fold.test] = -1
        blocks = self.layout.blocks(self.scaled[pair.cases])
        channels = Channels(blocks, self.plan.variance_levels, self.device).condensed()
        choices = channels.choose(combinations, labellings, self.pooled, len(labellings))
        merit = _merit(choices, labellings)
        best, levels = np.divmod(merit[1:].reshape(len(pair.folds), -1).argmax(axis=1), merit.shape[2])
        held_out = np.zeros(len(pair.cases))
        for index, (fold, scores) in enumerate(zip(pair.folds, channels.scores(combinations[best]), strict=True)):
            chosen = choices.chosen[best[index], 1 + index, levels[index]]
            x = scores[:, chosen[chosen >= 0]]
            held_out[fold.test] = mahalanobis.fit(x[fold.train], pair.positive[fold.train], self.pooled).score(
                x[fold.test]
            )
        return Found(combinations, merit[0].max(axis=1), held_out)

    @cached_property
    def _shapes(self) -> tuple[Envelope, np.ndarray]:
        shapes = self.layout.shapes(self.x)
        envelope = Envelope.of(shapes)
        return envelope, envelope.standardised(shapes)

    @cached_property
    def _tuned(self) -> list[tuple[svm.Candidate, np.ndarray]]:
        z = self._shapes[1]
        candidates = [svm.Candidate("linear", cost / z.shape[1]) for cost in _COSTS]
        return [svm.tune(z[pair.cases], pair.positive, pair.folds, candidates) for pair in self.pairs]

    def _svm_is_taken(self) -> bool:
        """The SVM uses every channel and is the steadier, so the other must beat it by a standard error to be taken."""
        if self.plan.classifier != "auto":
            return self.plan.classifier == "svm"
        subject_of = np.unique(self.subjects, return_inverse=True)[1]
        gains = np.zeros(subject_of.max() + 1)
        for pair, found, (_, scores) in zip(self.pairs, self.searches, self._tuned, strict=True):
            gain = ((found.held_out > 0) == pair.positive) * 1.0 - ((scores > 0) == pair.positive)
            np.add.at(gains, subject_of[pair.cases], gain * probability.balanced_weights(pair.positive) / len(gain))
        return bool(gains.sum() <= gains.std() * np.sqrt(len(gains)) + 1e-9)


def _merit(choices: Choices, labellings: np.ndarray) -> np.ndarray:
    """(labelling, combination, level): sensitivity plus specificity, less what chance would add to it.

    In place of shuffles: d components set two samples of one population about sqrt(d (1/m + 1/n)) standard
    deviations apart, and each of those is worth 1 / sqrt(2 pi) of sensitivity plus specificity.
    """
    negatives, positives = ((labellings == side).sum(axis=1).clip(1)[:, None, None] for side in (0, 1))
    chance = np.sqrt(choices.retained * (1 / negatives + 1 / positives) / (2 * np.pi))
    return choices.scores.transpose(1, 0, 2) / (negatives * positives) - chance
