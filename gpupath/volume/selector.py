"""The selector: the automatic rule, plus a correction that is learned from examples.

The correction is a sum of piecewise linear functions, one of each feature, added to the rule's score and fitted by
logistic regression. It starts at zero and is held there by a prior, so a few clicks adjust the rule without undoing it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gpupath.errors import Error
from gpupath.learn.probability import sigmoid
from gpupath.volume import outlines
from gpupath.volume.candidates import Candidates
from gpupath.volume.examples import Examples, examples_from_labels, examples_from_points

__all__ = ["Examples", "Selector", "examples_from_labels", "examples_from_points"]

_RANGES = {
    "facing": (0.7, 1.0),
    "fitting": (0.5, 1.0),
    "seen": (-2.0, 0.0),
    "size": (-1.0, 0.6),
    "elongation": (0.0, 0.4),
    "evenness": (0.0, 3.0),
    "significance": (1.0, 4.0),
    "contrast": (-1.6, 1.6),
    "lightness": (-0.6, 0.6),
    "brightness": (-1.6, 1.6),
    "sharpness": (-2.0, 0.0),
    "entropy": (-1.6, 1.6),
}
"""The span over which each feature's function bends; it is level outside."""
_PIECES = 8
_SPREAD = 0.4
"""The prior's standard deviation for the rise over one piece."""
_NONE = np.zeros(len(_RANGES) * _PIECES + 1)


@dataclass(frozen=True, eq=False)
class Selector:
    """Chooses nuclei among candidates. `Selector()` is the automatic one."""

    weights: np.ndarray = field(default_factory=_NONE.copy)

    @classmethod
    def fit(cls, examples: Sequence[Examples], start: "Selector | None" = None) -> Self:
        """Refine `start`, or the automatic rule, on any number of stacks. Marks may all be of one kind, or be none."""
        prior = _NONE if start is None else start.weights
        if not any(len(each.is_nucleus) for each in examples):
            return cls(prior.copy())
        design = np.vstack([_design(each.features) for each in examples])
        base = np.concatenate([_opinion(each.features) for each in examples]) + np.einsum("nk,k->n", design, prior)
        targets = np.concatenate([each.is_nucleus for each in examples])

        def loss(weights: np.ndarray) -> float:
            scores = base + np.einsum("nk,k->n", design, weights)
            return float((np.logaddexp(0, scores) - targets * scores).sum() + (weights**2).sum() / 2)

        weights = _NONE.copy()
        for _ in range(50):  # Newton's method, halving any step that does not descend
            fitted = sigmoid(base + np.einsum("nk,k->n", design, weights))
            curvature = np.einsum("nj,nk->jk", design * (fitted * (1 - fitted))[:, None], design)
            slope = np.einsum("nk,n->k", design, targets - fitted) - weights
            step, before = np.linalg.solve(curvature + np.eye(len(weights)), slope), loss(weights)
            while loss(weights + step) > before and np.abs(step).max() > 1e-8:
                step /= 2
            weights += step
            if np.abs(step).max() < 1e-4:
                break
        return cls(prior + weights)

    def scores(self, candidates: Candidates) -> np.ndarray:
        """How much each candidate looks like a nucleus: it is one above 0."""
        features = candidates.features
        if not self.weights.any():
            return features["score"]
        return _opinion(features) + np.einsum("nk,k->n", _design(features), self.weights)

    def choose(self, candidates: Candidates) -> np.ndarray:
        """The rows of the candidates that are nuclei, best first."""
        return outlines.winners(candidates, self.scores(candidates))

    def to_tree(self) -> dict[str, Any]:
        """As plain values and arrays, for a model's parameters."""
        return {"features": list(_RANGES), "weights": self.weights}

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> Self:
        weights = np.asarray(tree.get("weights", ()), float)
        if list(tree.get("features", ())) != list(_RANGES) or weights.shape != _NONE.shape:
            raise Error("The model's nucleus selector uses other features than this gpupath measures. Train it again.")
        return cls(weights)


def _opinion(features: Mapping[str, np.ndarray]) -> np.ndarray:
    """The rule's score with its certainty tempered, so that a few clicks can overrule it."""
    return np.arcsinh(features["score"])


def _design(features: Mapping[str, np.ndarray]) -> np.ndarray:
    """(candidate, weight): a constant, and for each piece of each feature a ramp through zero."""
    places = np.column_stack([(features[name] - low) / (high - low) for name, (low, high) in _RANGES.items()])
    ramps = (_PIECES * places[:, :, None] - np.arange(_PIECES)).clip(0, 1) - 0.5
    return _SPREAD * np.column_stack([np.ones(len(places)), ramps.reshape(len(places), len(_NONE) - 1)])
