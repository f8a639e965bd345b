"""Spectra to class probabilities: a score for each pair of classes, by one of two methods, calibrated and coupled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from gpupath.learn import probability, rejection
from gpupath.learn.classifier import Classifier
from gpupath.learn.mahalanobis import OnComponents
from gpupath.learn.scaling import Envelope, standardisation
from gpupath.spectra.calibrate.quality import SLIP_STEP, step_reason
from gpupath.spectra.classify import format1
from gpupath.spectra.classify.layout import Layout
from gpupath.spectra.measurement import Channel
from gpupath.spectra.settings import Settings

Form = Literal["components", "shapes", "intensities"]
"""What is classified: principal components by their Mahalanobis distance, or either of the others by an SVM."""

_LEAST_RISE_NOISE = 0.02
_SLIP_SURPRISE = 6.0
"""In standard deviations."""


def in_form(form: Form, layout: Layout, x: np.ndarray) -> np.ndarray:
    """The features as a classifier of this form takes them."""
    return x if form == "intensities" else layout.shapes(x) if form == "shapes" else layout.scaled(x)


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
        steps = self.precision @ np.nan_to_num(rises - self.mean) / self.precision.diagonal()
        surprise = np.abs(steps) * np.sqrt(self.precision.diagonal()) * (np.abs(steps) > SLIP_STEP)
        if not (surprise > _SLIP_SURPRISE).any():
            return []
        return [step_reason(steps[surprise.argmax()], channels[surprise.argmax() + 1])]


@dataclass(frozen=True, eq=False)
class SiteClassifier:
    """The shared estimator, with what it needs to read a site and to know when it should not."""

    layout: Layout
    form: Form
    estimator: Classifier
    envelope: Envelope
    """Of the scaled features."""
    profile: Profile
    priors: np.ndarray

    @property
    def classes(self) -> list[str]:
        return self.estimator.classes_.tolist()

    @property
    def method(self) -> str:
        return "PCA + Mahalanobis" if self.form == "components" else f"SVM on {self.form}"

    def channels_by_pair(self) -> list[list[Channel]]:
        """The channels that each pair of classes is told apart by."""
        every, channel_of = self.layout.channels, self.layout.channel_of
        rows = [channel_of[m.columns] if isinstance(m, OnComponents) else channel_of for m in self.estimator.machines_]
        return [[every[row] for row in np.unique(own)] for own in rows]

    def pairwise(self, x: np.ndarray) -> np.ndarray:
        """(site, pair): the probability of each pair's second class against its first, under equal priors."""
        return self.estimator.predict_pairs(in_form(self.form, self.layout, x))

    def probabilities(self, pairwise: np.ndarray) -> np.ndarray:
        """(site, class)."""
        weighted = probability.couple(pairwise, len(self.classes)) * self.priors
        return weighted / weighted.sum(axis=1, keepdims=True)

    def rejections(
        self,
        x: np.ndarray,
        shares: np.ndarray,
        faults: Sequence[Sequence[str]],
        settings: Settings,
        feature_names: Sequence[str],
    ) -> list[list[str]]:
        """All reasons to withhold each site's class. Of a site with `faults` or gaps, the model has no opinion."""
        layout, found = self.layout, []
        excesses, rises = self.envelope.excess(layout.scaled(x)), layout.rises(x)
        for site, fault in enumerate(faults):
            found.append(
                [*fault, *layout.gaps(x[site])]
                or rejection.out_of_range(excesses[site], feature_names)
                or (self.profile.slips(rises[site], layout.channels) if settings.quality_checks else [])
                or rejection.near_threshold(shares[site], self.classes, settings.margin)
            )
        return found

    def to_tree(self) -> dict[str, Any]:
        """Plain values and arrays, for a model's `parameters`."""
        trees = {name: getattr(self, name).to_tree() for name in ("layout", "estimator", "envelope")}
        return vars(self) | trees | {"profile": self.profile._asdict()}

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> Self:
        tree = tree if "estimator" in tree else format1.converted(tree)
        parts = {
            "layout": Layout.from_tree(tree["layout"]),
            "estimator": Classifier.from_tree(tree["estimator"]),
            "envelope": Envelope.from_tree(tree["envelope"]),
            "profile": Profile(**tree["profile"]),
        }
        return cls(**{**tree, **parts})
