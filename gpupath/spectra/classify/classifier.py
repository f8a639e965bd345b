"""Spectra to class probabilities: a score for each pair of classes, by one of two methods, calibrated and coupled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from gpupath.learn import probability, rejection
from gpupath.learn.classifier import standardisation
from gpupath.learn.mahalanobis import Mahalanobis
from gpupath.learn.pca import Pca
from gpupath.learn.svm import Svm
from gpupath.spectra.calibrate.quality import SLIP_STEP, step_reason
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


class Rule(NamedTuple):
    """The paper's classifier for one pair."""

    channels: list[int]
    pca: Pca
    distances: Mahalanobis

    def components(self, layout: Layout, scaled: np.ndarray) -> np.ndarray:
        starts = layout.starts
        return self.pca.scores(np.hstack([scaled[:, starts[row] : starts[row + 1]] for row in self.channels]))


class Envelope(NamedTuple):
    """The mean, the deviation and the range of each feature in training."""

    mean: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Self:
        return cls(*standardisation(x), np.fmin.reduce(x), np.fmax.reduce(x))

    def standardised(self, x: np.ndarray) -> np.ndarray:
        """A feature that is missing counts as its mean."""
        return np.where(np.isnan(x), 0, (x - self.mean) / self.scale)

    def excess(self, x: np.ndarray) -> np.ndarray:
        """How far each feature lies outside its range, in standard deviations."""
        return np.fmax(np.maximum(self.low - x, x - self.high) / self.scale, 0)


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
class Classifier:
    classes: list[str]
    layout: Layout
    envelope: Envelope
    """Of the scaled features."""
    profile: Profile
    form: Form
    rules: Sequence[Rule]
    """One a pair, or none if the SVM was taken."""
    machines: Sequence[Svm]
    standard: Envelope | None
    """Of the SVM's features."""
    sigmoids: np.ndarray
    priors: np.ndarray

    @property
    def method(self) -> str:
        return "PCA + Mahalanobis" if self.form == "components" else f"SVM on {self.form}"

    def pairwise(self, x: np.ndarray) -> np.ndarray:
        """(site, pair): the probability of each pair's second class against its first, under equal priors."""
        features = in_form(self.form, self.layout, x)
        if self.standard is None:
            features = np.where(np.isnan(features), self.envelope.mean, features)
            scores = [rule.distances.score(rule.components(self.layout, features)) for rule in self.rules]
        else:
            z = self.standard.standardised(features)
            scores = [machine.score(z) for machine in self.machines]
        return probability.sigmoid(np.column_stack(scores) * self.sigmoids[:, 0] + self.sigmoids[:, 1])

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
        return {
            **vars(self),
            "layout": self.layout.to_tree(),
            "envelope": np.array(self.envelope),
            "profile": self.profile._asdict(),
            "standard": self.standard and np.array(self.standard),
            "rules": [
                {"channels": r.channels, "pca": r.pca._asdict(), "distances": r.distances._asdict()} for r in self.rules
            ],
            "machines": [machine._asdict() for machine in self.machines],
        }

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> Self:
        parts = {
            "layout": Layout.from_tree(tree["layout"]),
            "envelope": Envelope(*tree["envelope"]),
            "profile": Profile(**tree["profile"]),
            "standard": None if tree["standard"] is None else Envelope(*tree["standard"]),
            "rules": [Rule(r["channels"], Pca(**r["pca"]), Mahalanobis(**r["distances"])) for r in tree["rules"]],
            "machines": [Svm(**machine) for machine in tree["machines"]],
        }
        return cls(**{**tree, **parts})
