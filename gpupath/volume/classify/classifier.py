"""A specimen's statistics to class probabilities: a linear SVM on features weighted by their relevance.

A study has about as many stacks as statistics, and most statistics are noise. So few cases cannot choose a kernel
or a cost, and nothing is tuned. Instead each feature is scaled by the share of its variance that the class explains.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from gpupath.device import Device
from gpupath.errors import Error
from gpupath.learn import rejection, svm
from gpupath.learn.classifier import Classifier, PairScorer
from gpupath.records import Model, Verdict
from gpupath.volume.measure.features import statistic_names

_MACHINE = svm.Candidate("linear", cost=1.0)


class WeightedLinearSvm(PairScorer):
    """The weights are folded into the machine's one vector, so it takes unweighted features."""

    def fit(self, z: np.ndarray, positive: np.ndarray, device: Device) -> svm.Svm:
        between = (z[positive].mean(axis=0) - z[~positive].mean(axis=0)) ** 2 / 4
        within = (z[positive].var(axis=0) + z[~positive].var(axis=0)) / 2
        relevance = between / (between + within + 1e-12)
        relevance /= np.linalg.norm(relevance) or 1
        machine = svm.fit(z * relevance, positive, _MACHINE, device)
        return machine._replace(support=machine.support * relevance)


def coefficients(classifier: Classifier) -> np.ndarray:
    """(pair, feature): what one standard deviation of each feature adds to each pair's score."""
    return np.array([machine.weights @ machine.support for machine in classifier.machines_])


def require_features(model: Model, dimensions: int, specimen: str) -> None:
    """Refuse a model that was trained on other features than a specimen of these `dimensions` has."""
    if model.feature_names != statistic_names(dimensions):
        kind = "a single plane" if dimensions == 2 else "a stack"
        raise Error(f"{specimen} is {kind}, and the model was trained on other features than {kind} has.")


def judge(classifier: Classifier, statistics: Mapping[str, float], reasons: Sequence[str], margin: float) -> Verdict:
    """The verdict on a specimen, against which `reasons` may speak already. Undefined statistics get no call."""
    x = np.array([list(statistics.values())])
    if np.isnan(x).any():
        return Verdict.of({}, reasons)
    shares = classifier.predict_proba(x)[0]
    # Skewness and kurtosis leap at one odd nucleus, so their range counts only where the classifier leans on them.
    influence = np.abs(coefficients(classifier)).max(axis=0)
    watched = np.array([name.endswith(("_mean", "_sd")) for name in statistics]) | (influence >= influence.max() / 4)
    return Verdict.of(
        dict(zip(classifier.classes_.tolist(), shares, strict=True)),
        reasons
        or rejection.out_of_range(classifier.excess(x)[0] * watched, list(statistics))
        or rejection.near_threshold(shares, classifier.classes_.tolist(), margin),
    )
