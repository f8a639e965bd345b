"""All that is learned from one set of sites: the channels, the method and the estimator."""

import numpy as np

from gpupath.device import Device
from gpupath.learn import folds, probability
from gpupath.learn.classifier import Classifier, pairs_of
from gpupath.learn.scaling import Envelope
from gpupath.spectra.classify.classifier import Form, Profile, SiteClassifier, in_form
from gpupath.spectra.classify.layout import Layout
from gpupath.spectra.classify.scorers import BestComponents, LinearSvm
from gpupath.spectra.settings import Training

_INNER_FOLDS = 4
_INNER_SITES = 250
"""The most sites of a class that an inner fold's SVM learns from, since its time and memory grow as their square."""
_FORMS: dict[str, tuple[Form, ...]] = {
    "auto": ("shapes", "intensities", "components"),
    "svm": ("shapes", "intensities"),
    "mahalanobis": ("components",),
}
"""What each choice of classifier tries. The first is kept unless another clearly beats it."""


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
        self.training, self.device, self.classes = training, device, np.unique(labels)
        self.scaled, self.paper = layout.scaled(x), BestComponents(layout, training, device)
        self._folds = [*map(self._capped, folds.grouped(labels, subjects, _INNER_FOLDS, training.seed))]

    def narrowed(self) -> "Fit":
        """On the best set of channels alone, if `training` asks for that."""
        if self.training.best_channels is None:
            return self
        pairs = pairs_of(self.labels, self.subjects, self._folds)
        layout, columns = self.layout.only(self.paper.best_channels(self.scaled, pairs, self.training.best_channels))
        return Fit(layout, self.x[:, columns], self.labels, self.subjects, self.training, self.device)

    def estimator(self, form: Form, device: Device) -> Classifier:
        """The estimator of one form, with its last fit on `device`."""
        scorer = self.paper if form == "components" else LinearSvm(len(self.classes))
        estimator = Classifier(scorer, device=device, shrink=True)
        return estimator.fit(in_form(form, self.layout, self.x), self.labels, self.subjects, self._folds)

    def classifier(self, priors: np.ndarray, device: Device) -> SiteClassifier:
        """The best of the methods that `training` allows, with its last fit on `device`."""
        forms = _FORMS[self.training.classifier]
        fitted = dict(zip(forms, self.device.map(lambda form: self.estimator(form, device), forms), strict=True))
        form = max(forms, key=lambda form: self._sure_gain(fitted[form], fitted[forms[0]]))
        layout, columns, estimator = self.layout, np.arange(self.x.shape[1]), fitted[form]
        if form == "components":  # the model needs only the channels that some pair has chosen
            used = layout.channel_of[np.concatenate([rule.columns for rule in estimator.machines_])]
            layout, columns = layout.only(np.unique(used).tolist())
            estimator.machines_ = [r._replace(columns=columns.searchsorted(r.columns)) for r in estimator.machines_]
            estimator.learn_range(self.scaled[:, columns])
        envelope, profile = (
            Envelope().learn_range(self.scaled[:, columns]),
            Profile.of(layout.rises(self.x[:, columns])),
        )
        return SiteClassifier(layout, form, estimator, envelope, profile, priors)

    def _capped(self, fold: folds.Fold) -> folds.Fold:
        rng, labels = np.random.default_rng(self.training.seed), self.labels[fold.train]
        kept = [rng.permutation(fold.train[labels == name])[:_INNER_SITES] for name in self.classes]
        return fold._replace(train=np.sort(np.concatenate(kept)))

    def _sure_gain(self, one: Classifier, other: Classifier) -> float:
        """The gain in balanced accuracy, summed over the pairs, less two standard errors between subjects."""
        subject_of = np.unique(self.subjects, return_inverse=True)[1]
        gains = np.zeros(subject_of.max() + 1)
        for (pair, own), (_, others) in zip(one.held_out, other.held_out, strict=True):
            gain = ((own > 0) == pair.positive) * 1.0 - ((others > 0) == pair.positive)
            np.add.at(gains, subject_of[pair.cases], gain * probability.balanced_weights(pair.positive) / len(gain))
        return round(float(gains.sum() - 2 * gains.std() * np.sqrt(len(gains))), 9)
