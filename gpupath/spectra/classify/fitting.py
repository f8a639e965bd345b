"""All that is learned from one set of sites: the channels, the components, the method and the calibration."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpupath.device import CPU, Device
from gpupath.learn import folds, mahalanobis, pca, probability, svm
from gpupath.spectra.classify.classifier import Classifier, Envelope, Form, Profile, Rule, in_form
from gpupath.spectra.classify.combinations import ROUGH, Channels, Choices, best_set, up_to
from gpupath.spectra.classify.layout import Layout
from gpupath.spectra.settings import Training

_INNER_FOLDS = 4
_INNER_SITES = 250
"""The most sites of a class that an inner fold's SVM learns from, since its time and memory grow as their square."""
_COST = 30_000.0
"""Of the linear SVM, shared out among all sites, for a kernel that is the mean product of the features."""
_LEAST_SLOPE = 0.05
"""The log odds of a typical score that did no better than chance: enough to break the tie, and too close to call."""
_FORMS: dict[str, tuple[Form, ...]] = {
    "auto": ("shapes", "intensities", "components"),
    "svm": ("shapes", "intensities"),
    "mahalanobis": ("components",),
}
"""What each choice of classifier tries. The first is kept unless another clearly beats it."""


class Found(NamedTuple):
    """What the channel search found for one pair."""

    merit: np.ndarray
    """Of each combination at its best level, on all the pair's sites."""
    held_out: np.ndarray
    """Each site's score under the channels and components that the other inner folds chose."""


class Pair(NamedTuple):
    cases: np.ndarray
    positive: np.ndarray


class Fit:
    """One training set. Each part is worked out when it is first needed."""

    def __init__(
        self,
        layout: Layout,
        x: np.ndarray,
        labels: np.ndarray,
        subjects: np.ndarray,
        training: Training,
        device: Device,
    ) -> None:
        self.layout, self.x, self.labels, self.subjects = layout, x, labels, subjects
        self.training, self.device, self.pooled = training, device, training.covariance == "pooled"
        self.classes, self._class_of = np.unique(labels, return_inverse=True)
        self.scaled = layout.scaled(x)
        self._folds = folds.grouped(labels, subjects, _INNER_FOLDS, training.seed)
        self._combinations = up_to(len(layout.channels), training.max_channels)
        self.pairs = []
        for first, second in probability.pairs(len(self.classes)):
            cases = np.flatnonzero((self._class_of == first) | (self._class_of == second))
            self.pairs.append(Pair(cases, self._class_of[cases] == second))

    def narrowed(self) -> "Fit":
        """On the best set of channels alone, if `training` asks for that."""
        if self.training.best_channels is None:
            return self
        merit = np.array([found.merit for found in self._searches])
        layout, columns = self.layout.only(best_set(self._combinations, merit, self.training.best_channels)[0])
        return Fit(layout, self.x[:, columns], self.labels, self.subjects, self.training, self.device)

    def classifier(self, priors: np.ndarray, device: Device) -> Classifier:
        """The best of the methods that `training` allows, with its last fit on `device`."""
        forms = _FORMS[self.training.classifier]
        held_out = dict(zip(forms, self.device.map(self._held_out, forms), strict=True))
        form = max(forms, key=lambda form: self._sure_gain(held_out[form], held_out[forms[0]]))
        used, rules, machines, standard = list(range(len(self.layout.channels))), [], [], None
        if form == "components":
            rules = self.rules(device)
            used = sorted({channel for rule in rules for channel in rule.channels})
            rules = [rule._replace(channels=[used.index(channel) for channel in rule.channels]) for rule in rules]
        else:
            standard, z = self._standardised(form)
            for cases, positive in self.pairs:
                # Each class weighs as much as it did among all classes in the inner folds.
                cost = _COST / z.shape[1] / len(self.classes) / (len(cases) / 2)
                machines.append(svm.fit(z[cases], positive, svm.Candidate("linear", cost), device))
        layout, columns = self.layout.only(used)
        return Classifier(
            classes=self.classes.tolist(),
            layout=layout,
            envelope=Envelope.of(self.scaled[:, columns]),
            profile=Profile.of(layout.rises(self.x[:, columns])),
            form=form,
            rules=rules,
            machines=machines,
            standard=standard,
            sigmoids=self._sigmoids(held_out[form]),
            priors=priors,
        )

    def rules(self, device: Device) -> list[Rule]:
        """The paper's classifier for each pair, on its best combination of channels."""
        rules = []
        for pair, found in zip(self.pairs, self._searches, strict=True):
            rows = [row for row in self._combinations[found.merit.argmax()].tolist() if row >= 0]
            x = self.scaled[np.ix_(pair.cases, self.layout.only(rows)[1])]
            exact = Channels([x], self.training.variance_levels, self.device)
            choices = exact.choose(up_to(1, 1), pair.positive[None], self.pooled)
            chosen = choices.chosen[0, 0, _merit(choices, pair.positive[None]).argmax()]
            axes = pca.fit(x, chosen[chosen >= 0], device)
            rules.append(Rule(rows, axes, mahalanobis.fit(axes.scores(x), pair.positive, self.pooled)))
        return rules

    def _held_out(self, form: Form) -> list[np.ndarray]:
        """For each pair, its sites' scores from the inner folds that did not hold them."""
        if form == "components":
            return [found.held_out for found in self._searches]
        z = self._standardised(form)[1]
        scores = np.zeros((len(z), len(self.pairs)))
        for fold, own in zip(self._folds, CPU.map(lambda fold: self._svm_scores(z, fold), self._folds), strict=True):
            scores[fold.test] = own
        return [scores[pair.cases, index] for index, pair in enumerate(self.pairs)]

    def _svm_scores(self, z: np.ndarray, fold: folds.Fold) -> np.ndarray:
        """(test site, pair). libsvm fits all pairs in one call, which costs less than the calls of a pair each."""
        from sklearn.svm import SVC

        every, scores = probability.pairs(len(self.classes)), np.zeros((len(fold.test), len(self.pairs)))
        present = np.unique(self._class_of[fold.train]).tolist()
        if len(present) < 2:
            return scores
        members = [fold.train[self._class_of[fold.train] == index] for index in present]
        rng = np.random.default_rng(self.training.seed)
        train = np.sort(np.concatenate([rng.permutation(own)[:_INNER_SITES] for own in members]))
        cost, known = _COST / z.shape[1] / len(train), z[train]
        machine = SVC(kernel="precomputed", C=cost, class_weight="balanced", decision_function_shape="ovo")
        found = machine.fit(known @ known.T, self._class_of[train]).decision_function(z[fold.test] @ known.T)
        columns = [every.index((present[i], present[j])) for i, j in probability.pairs(len(present))]
        # With more than two classes, scikit-learn's scores favour the first of each pair.
        scores[:, columns] = -found if len(present) > 2 else found[:, None]
        return scores

    def _sigmoids(self, held_out: list[np.ndarray]) -> np.ndarray:
        """Platt's slope and offset for each pair.

        They are only as sure as the number of subjects makes them, however many sites there are. So offsets shrink
        towards zero, and slopes towards the mean of all pairs, by the variance that this number leaves.
        """
        slopes, offsets = np.transpose(
            [*map(probability.fit_sigmoid, held_out, (each.positive for each in self.pairs))]
        )
        subjects = np.array([len(set(self.subjects[self.labels == name])) for name in self.classes])
        variances = (1 / subjects)[np.array(probability.pairs(len(self.classes)))].sum(axis=1)
        offsets *= 1 - variances / np.maximum(offsets**2, variances)
        slopes += np.minimum(2 * variances, 1) * (slopes.mean() - slopes)
        least = [_LEAST_SLOPE / (np.abs(scores).mean() or 1) for scores in held_out]
        return np.column_stack([np.maximum(slopes, least), offsets])

    def _standardised(self, form: Form) -> tuple[Envelope, np.ndarray]:
        features = in_form(form, self.layout, self.x)
        standard = Envelope.of(features)
        return standard, standard.standardised(features)

    def _sure_gain(self, scores: list[np.ndarray], others: list[np.ndarray]) -> float:
        """The gain in balanced accuracy, summed over the pairs, less two standard errors between subjects."""
        subject_of = np.unique(self.subjects, return_inverse=True)[1]
        gains = np.zeros(subject_of.max() + 1)
        for (cases, positive), own, other in zip(self.pairs, scores, others, strict=True):
            gain = ((own > 0) == positive) * 1.0 - ((other > 0) == positive)
            np.add.at(gains, subject_of[cases], gain * probability.balanced_weights(positive) / len(gain))
        return round(float(gains.sum() - 2 * gains.std() * np.sqrt(len(gains))), 9)

    @cached_property
    def _searches(self) -> list[Found]:
        """Each channel is first reduced to its leading components, less a fifth of what the highest level leaves."""
        level = 1 - (1 - self.training.variance_levels[-1]) / 5
        blocks = Channels(self.layout.blocks(self.scaled), [level], self.device, ROUGH).reduced()
        return [self._search(pair, [block[pair.cases] for block in blocks]) for pair in self.pairs]

    def _search(self, pair: Pair, blocks: list[np.ndarray]) -> Found:
        """The PCA sees no labels, so the inner folds share it. Each is one more labelling, without its own sites."""
        tested = np.array([np.isin(pair.cases, fold.test) for fold in self._folds])
        labellings = np.vstack([pair.positive, np.where(tested, -1, pair.positive)])
        channels = Channels(blocks, self.training.variance_levels, self.device, ROUGH)
        choices = channels.choose(self._combinations, labellings, self.pooled, len(labellings))
        merit = _merit(choices, labellings)
        best, levels = np.divmod(merit[1:].reshape(len(tested), -1).argmax(axis=1), merit.shape[2])
        held_out = np.zeros(len(pair.cases))
        for fold, (test, scores) in enumerate(zip(tested, channels.scores(self._combinations[best]), strict=True)):
            chosen = choices.chosen[best[fold], 1 + fold, levels[fold]]
            x = scores[:, chosen[chosen >= 0]]
            held_out[test] = mahalanobis.fit(x[~test], pair.positive[~test], self.pooled).score(x[test])
        return Found(merit[0].max(axis=1), held_out)


def _merit(choices: Choices, labellings: np.ndarray) -> np.ndarray:
    """(labelling, combination, level): sensitivity plus specificity, less what chance would add to it.

    In place of shuffles: d components set two samples of one population about sqrt(d (1/m + 1/n)) standard
    deviations apart, and each of those is worth 1 / sqrt(2 pi) of sensitivity plus specificity.
    """
    negatives, positives = ((labellings == side).sum(axis=1).clip(1)[:, None, None] for side in (0, 1))
    chance = np.sqrt(choices.retained * (1 / negatives + 1 / positives) / (2 * np.pi))
    return choices.scores.transpose(1, 0, 2) / (negatives * positives) - chance
