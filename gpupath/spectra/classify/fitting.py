"""All that is learned from one set of sites: the channels or bands, the method and the estimator."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from gpupath.device import Device
from gpupath.learn import folds, linear, probability
from gpupath.learn.classifier import Classifier, Envelope, Scorer, pairs_of
from gpupath.spectra.classify.bands import BEST, Bands
from gpupath.spectra.classify.classifier import Profile, SiteClassifier
from gpupath.spectra.classify.layout import Layout
from gpupath.spectra.classify.preprocessing import Preprocessor
from gpupath.spectra.classify.scorers import BestComponents, LinearSvm
from gpupath.spectra.classify.shift import Shapes
from gpupath.spectra.settings import RECIPES, Settings, Training

_INNER_FOLDS = 4
_METHODS = ("average", "svm", "mahalanobis")
"""What `auto` tries. The first is kept unless another clearly beats it."""
_CONFIDENCE = 0.975


class Views:
    """All sites of a study under each recipe that is asked for. A recipe learns nothing, so the folds share them."""

    def __init__(self, layout: Layout, x: np.ndarray, band_width: float | None) -> None:
        self.layout, self.x, self.bands = layout, x, Bands(layout, band_width)
        self._preprocess, self._made = Preprocessor(layout), dict[str, np.ndarray]()

    def __getitem__(self, recipe: str) -> np.ndarray:
        if recipe not in self._made:
            self._made[recipe] = self._preprocess(self.x, recipe)
        return self._made[recipe]

    @cached_property
    def binned(self) -> np.ndarray:
        return self.bands.binned(self.x)


@dataclass(eq=False)
class Fit:
    """One training set: the `cases` of `views`, with their labels and subjects."""

    views: Views
    cases: np.ndarray
    labels: np.ndarray
    subjects: np.ndarray
    settings: Settings
    training: Training
    device: Device
    """Where the channel search runs."""
    last: Device
    """Where the last machines are fitted."""
    _fitted: dict[str, Classifier] = field(default_factory=dict, init=False)

    @property
    def methods(self) -> tuple[str, ...]:
        """Those that are tried."""
        return _METHODS if self.training.classifier == "auto" else (self.training.classifier,)

    @cached_property
    def best_bands(self) -> tuple[list[int], np.ndarray]:
        """`Bands.ranked` of these sites."""
        return self.views.bands.ranked(self.views.binned[self.cases], self.labels, self.training.best_bands or BEST)

    def narrowed(self) -> Self:
        """On the best channels or bands alone, if `training` asks for that."""
        views, training = self.views, self.training
        if training.best_bands:
            columns = np.sort(np.concatenate([views.bands.members[band] for band in self.best_bands[0]]))
        elif training.best_channels:
            pairs = pairs_of(self.labels, self.subjects, self._folds)
            rows = self._paper.best_channels(self.features("mahalanobis"), pairs, training.best_channels)
            columns = views.layout.only(rows)[1]
        else:
            return self
        return replace(self, views=Views(views.layout.keeping(columns), views.x[:, columns], None))

    def recipes(self, method: str) -> list[str]:
        """What a method reads."""
        given = self.settings.preprocessing
        if method == "mahalanobis":
            return [given[0] if given else "scaled"]
        return list(given or ["shapes"]) if method == "svm" else [*dict.fromkeys(r for _, r in self._members(method))]

    def features(self, method: str, cases: np.ndarray | None = None) -> np.ndarray:
        """Of the training sites, or of other `cases`."""
        return np.hstack([self.views[each][self.cases if cases is None else cases] for each in self.recipes(method)])

    def estimator(self, method: str) -> Classifier:
        """The fitted estimator of one method."""
        if method not in self._fitted:
            estimator = Classifier(self._scorer(method), device=self.last, shrink=True)
            self._fitted[method] = estimator.fit(self.features(method), self.labels, self.subjects, self._folds)
        return self._fitted[method]

    def classifier(self, priors: np.ndarray) -> SiteClassifier:
        """The best of the `methods`."""
        for recipe in {recipe for method in self.methods for recipe in self.recipes(method)}:
            self.views[recipe]  # made once, before the threads ask for it
        fitted = dict(zip(self.methods, self.device.map(self.estimator, self.methods), strict=True))
        method = max(self.methods, key=lambda method: self._sure_gain(fitted[method], fitted[self.methods[0]]))
        layout, x = self.views.layout, self.views.x[self.cases]
        estimator, recipes = fitted[method], self.recipes(method)
        if recipes == ["scaled"]:  # the model needs only the channels that some pair has chosen
            used = layout.channel_of[np.concatenate([rule.columns for rule in estimator.machines_])]
            layout, columns = layout.only(np.unique(used).tolist())
            rules = [rule._replace(columns=columns.searchsorted(rule.columns)) for rule in estimator.machines_]
            x, estimator = x[:, columns], Classifier.from_tree(estimator.to_tree())
            estimator.learn_range(layout.scaled(x)).machines_ = rules
        checks = Envelope().learn_range(layout.scaled(x)), Profile.of(layout.rises(x)), Shapes.of(layout, x)
        return SiteClassifier(layout, method, recipes, estimator, priors, *checks)

    def _members(self, method: str) -> list[tuple[linear.Method, str]]:
        """The linear methods that are averaged, each with its recipe."""
        given, level = self.settings.preprocessing, ["none"] * self.settings.calibrated_level
        if method == "average" and not given:
            # `centre` keeps the ratios between the channels, which `snv` takes away.
            return [*((linear.lda, recipe) for recipe in (*RECIPES, *level)), (linear.pls, "centre")]
        kinds = {"average": [linear.lda, linear.pls], "lda": [linear.lda], "pls": [linear.pls]}[method]
        return [(kind, recipe) for kind in kinds for recipe in given or (*RECIPES, "centre", *level)]

    def _scorer(self, method: str) -> Scorer:
        if method == "mahalanobis":
            return self._paper
        if method == "svm":
            return LinearSvm(len(set(self.labels)), self.training.seed, all_sites=len(self.methods) == 1)
        size, places = self.views.x.shape[1], self.recipes(method)
        starts = [(kind, size * places.index(recipe)) for kind, recipe in self._members(method)]
        return linear.Average([(kind, slice(start, start + size)) for kind, start in starts])

    @property
    def _paper(self) -> BestComponents:
        return BestComponents(self.views.layout, self.training, self.device)

    @cached_property
    def _folds(self) -> list[folds.Fold]:
        return folds.grouped(self.labels, self.subjects, _INNER_FOLDS, self.training.seed)

    def _sure_gain(self, one: Classifier, other: Classifier) -> float:
        """The gain in balanced accuracy, summed over the pairs, at the low end of its interval between subjects.

        The interval is Student's, so that two or three subjects cannot overrule the average by luck.
        """
        from scipy.special import stdtrit

        subject_of = np.unique(self.subjects, return_inverse=True)[1]
        gains = np.zeros(subject_of.max() + 1)
        for (pair, own), (_, others) in zip(one.held_out, other.held_out, strict=True):
            gain = ((own > 0) == pair.positive) * 1.0 - ((others > 0) == pair.positive)
            np.add.at(gains, subject_of[pair.cases], gain * probability.balanced_weights(pair.positive) / len(gain))
        freedom = max(len(gains) - 1, 1)
        return round(float(gains.sum() - stdtrit(freedom, _CONFIDENCE) * gains.std() * len(gains) / freedom**0.5), 9)
