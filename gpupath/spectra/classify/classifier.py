"""A site's spectra to class probabilities, and the reasons why a model should give none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from gpupath.learn import probability, rejection
from gpupath.learn.classifier import Classifier, Envelope, standardisation
from gpupath.learn.mahalanobis import OnComponents
from gpupath.records import Model
from gpupath.spectra.calibrate.quality import SLIP_STEP, step_reason
from gpupath.spectra.classify import format1
from gpupath.spectra.classify.layout import Layout
from gpupath.spectra.classify.preprocessing import Preprocessor
from gpupath.spectra.classify.shift import Aligned, Shapes
from gpupath.spectra.measurement import Channel
from gpupath.spectra.settings import Settings

METHODS = {
    "average": "LDA and PLS-DA, averaged",
    "lda": "Shrinkage LDA",
    "pls": "PLS-DA",
    "svm": "Linear SVM",
    "mahalanobis": "PCA + Mahalanobis",
}

_LEAST_SPREAD = 0.25
_LEAST_RISE_NOISE = 0.02
_SLIP_SURPRISE = 6.0
"""In standard deviations."""


class Profile(NamedTuple):
    """How the signal rises from channel to channel in training. A probe that slips puts a step in it."""

    mean: np.ndarray
    precision: np.ndarray

    @classmethod
    def of(cls, rises: np.ndarray) -> Self:
        mean = standardisation(rises)[0]
        centred = np.nan_to_num(rises - mean)
        covariance = centred.T @ centred / len(rises)
        # Few sites make a covariance look tighter than it is.
        widening = covariance.diagonal() * (1 + len(mean)) / len(rises) + _LEAST_RISE_NOISE**2
        return cls(mean, np.linalg.inv(covariance + np.diag(widening)))

    def slips(self, rises: np.ndarray, channels: Sequence[Channel]) -> list[str]:
        """A reason if one rise of a site is far from what its other rises lead one to expect."""
        steps = self.precision @ np.where(np.isnan(rises), 0, rises - self.mean) / self.precision.diagonal()
        surprise = np.abs(steps) * np.sqrt(self.precision.diagonal()) * (np.abs(steps) > SLIP_STEP)
        if not (surprise > _SLIP_SURPRISE).any():
            return []
        return [step_reason(steps[surprise.argmax()], channels[surprise.argmax() + 1])]


@dataclass(frozen=True, eq=False)
class SiteClassifier:
    """The shared estimator, with what it needs to read a site and to know when it should not."""

    layout: Layout
    method: str
    """A key of `METHODS`."""
    recipes: Sequence[str]
    """The estimator's features are those of each in turn."""
    estimator: Classifier
    priors: np.ndarray
    envelope: Envelope
    """Of the scaled features."""
    profile: Profile
    shapes: Shapes | None = None
    usual_levels: np.ndarray | None = None
    """Of each channel in training, for a model of format 1: it reads the level, which nobody said was calibrated."""

    @staticmethod
    def of(model: Model) -> "SiteClassifier":
        """A model's classifier. It is kept as long as the model is, with the filters that it builds."""
        if model not in _OF_MODELS:
            _OF_MODELS[model] = SiteClassifier.from_tree(model.parameters["classifier"])
        return _OF_MODELS[model]

    @property
    def classes(self) -> list[str]:
        return self.estimator.classes_.tolist()

    @cached_property
    def preprocess(self) -> Preprocessor:
        return Preprocessor(self.layout)

    @cached_property
    def channels_by_pair(self) -> tuple[tuple[Channel, ...], ...]:
        """The channels that each pair of classes is told apart by."""
        every, channel_of = self.layout.channels, self.layout.channel_of
        rows = [channel_of[m.columns] if isinstance(m, OnComponents) else channel_of for m in self.estimator.machines_]
        return tuple(tuple(every[row] for row in np.unique(own)) for own in rows)

    def aligned(self, x: np.ndarray) -> Aligned:
        """`Shapes.aligned`, which comes before all else. A model of format 1 moves nothing."""
        return self.shapes.aligned(x) if self.shapes else Aligned(x, np.zeros(len(x)), [[]] * len(x))

    def pairwise(self, x: np.ndarray) -> np.ndarray:
        """(site, pair): the probability of each pair's second class against its first, under equal priors."""
        return self.estimator.predict_pairs(self.preprocess.joined(x, self.recipes))

    def probabilities(self, pairwise: np.ndarray) -> np.ndarray:
        """(site, class)."""
        weighted = probability.couple(pairwise, len(self.classes)) * self.priors
        return weighted / weighted.sum(axis=1, keepdims=True)

    def rejections(
        self, sites: Aligned, shares: np.ndarray, faults: Sequence[Sequence[str]], settings: Settings
    ) -> list[list[str]]:
        """All reasons to withhold each site's class. Of a site with `faults` or gaps, the model has no opinion."""
        layout, classes, x, found = self.layout, self.classes, sites.x, []
        excesses, rises = self.envelope.excess(layout.scaled(x)) * self._excess_weights, layout.rises(x)
        by_level = self._decided_by_level(x, shares)
        for site, fault in enumerate(faults):
            found.append(
                [*fault, *layout.gaps(x[site])]
                or sites.reasons[site]
                or rejection.out_of_range(excesses[site], layout.feature_names)
                or (self.profile.slips(rises[site], layout.channels) if settings.quality_checks else [])
                or rejection.near_threshold(shares[site], classes, settings.margin)
                or by_level[site]
            )
        return found

    @cached_property
    def _excess_weights(self) -> np.ndarray | float:
        """A point that a baseline correction pinned to zero has no spread, so that any resampling is far outside it.

        It is judged by a share of its channel's usual spread, unless a recipe hands it to the estimator as it is.
        """
        if not all(recipe.endswith(("snv", "centre", "shapes", "scaled")) for recipe in self.recipes):
            return 1.0
        spreads = self.envelope.scale_
        usual = np.array([np.median(own) for own in self.layout.blocks(spreads[None])])
        return spreads / np.maximum(spreads, _LEAST_SPREAD * usual[self.layout.channel_of])

    def _decided_by_level(self, x: np.ndarray, shares: np.ndarray) -> list[list[str]]:
        """A reason for each site that would have another class at the training sites' level."""
        if self.usual_levels is None:
            return [[]] * len(x)
        gains = self.usual_levels / self.layout.levels(x)
        usual = self.probabilities(self.pairwise(x * gains[:, self.layout.channel_of])).argmax(axis=1)
        reason = "the signal level decides: at the training sites' level it would be {}; train the model again"
        return [
            [reason.format(self.classes[k])] * bool(k != own.argmax()) for k, own in zip(usual, shares, strict=True)
        ]

    def to_tree(self) -> dict[str, Any]:
        """Plain values and arrays, for a model's `parameters`."""
        assert self.shapes is not None
        tree = {name: getattr(self, name).to_tree() for name in ("layout", "estimator", "envelope")}
        tree["profile"] = self.profile._asdict()
        tree["shapes"] = {"axes": self.shapes.axes, "misfits": self.shapes.misfits}
        return tree | {"method": self.method, "recipes": list(self.recipes), "priors": self.priors}

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> Self:
        tree = tree if "estimator" in tree else format1.converted(tree)
        layout = Layout.from_tree(tree["layout"])
        parts = {
            "layout": layout,
            "estimator": Classifier.from_tree(tree["estimator"]),
            "envelope": Envelope.from_tree(tree["envelope"]),
            "profile": Profile(**tree["profile"]),
            "shapes": Shapes(layout, **tree["shapes"]) if "shapes" in tree else None,
        }
        return cls(**{**tree, **parts})


_OF_MODELS: WeakKeyDictionary[Model, SiteClassifier] = WeakKeyDictionary()
