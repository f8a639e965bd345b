"""The selector: the automatic rule, plus a correction that is learned from examples.

The correction is a sum of piecewise linear functions, one of each feature, added to the rule's score. It is the
smallest that puts the marked candidates well on their side of zero, so confirming a plain nucleus changes nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gpupath.errors import Error
from gpupath.volume.segment import outlines, rule
from gpupath.volume.segment.candidates import Candidates
from gpupath.volume.segment.examples import Examples, examples_from_labels, examples_from_points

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
_SPREAD = 0.25
"""A rise of this much over one piece costs as much as a mark that falls short by 1."""
_YES, _NO = 1.5, -1.2
"""The scores that marked candidates should reach."""
_LEEWAY = 6.0
"""How far below the standing of a stack with marked nuclei others are believed."""
_NONE = np.zeros(len(_RANGES) * _PIECES + 1)


@dataclass(frozen=True, eq=False)
class Selector:
    """Chooses nuclei among candidates. `Selector()` is the automatic one."""

    weights: np.ndarray = field(default_factory=_NONE.copy)
    least_standing: float = 0.0
    """A stack that stands lower is doubted. Nuclei marked in a faint stack show that such stacks do hold some."""

    @classmethod
    def fit(cls, examples: Sequence[Examples], start: "Selector | None" = None) -> Self:
        """Refine `start`, or the automatic rule, on any number of stacks. Marks may all be of one kind, or be none."""
        start = start or cls()
        prior = start.weights
        shown = [each.features["standing"][0] - _LEEWAY for each in examples if each.is_nucleus.any()]
        least = float(min([start.least_standing, *shown]))
        if not any(len(each.is_nucleus) for each in examples):
            return cls(prior.copy(), least)
        goals = np.where(np.concatenate([each.is_nucleus for each in examples]), _YES, _NO)
        design = np.vstack([_design(each.features) for each in examples])
        scores = np.concatenate([_opinion(each.features, least) for each in examples])
        scores += np.einsum("nk,k->n", design, prior)
        weights = _least_change(np.sign(goals)[:, None] * design, np.sign(goals) * (goals - scores))
        return cls(prior + weights, least)

    def scores(self, candidates: Candidates) -> np.ndarray:
        """How much each candidate looks like a nucleus: it is one above 0."""
        features = candidates.features
        if not self.weights.any():
            return rule.score(features, self.least_standing)
        return _opinion(features, self.least_standing) + np.einsum("nk,k->n", _design(features), self.weights)

    def choose(self, candidates: Candidates) -> np.ndarray:
        """The rows of the candidates that are nuclei, best first. Of those that overlap, the rule picks the outline."""
        return outlines.best_of(candidates, self.scores(candidates) > 0)

    def to_tree(self) -> dict[str, Any]:
        """As plain values and arrays, for a model's parameters."""
        return {"features": list(_RANGES), "weights": self.weights, "least_standing": self.least_standing}

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> Self:
        weights = np.asarray(tree.get("weights", ()), float)
        if list(tree.get("features", ())) != list(_RANGES) or weights.shape != _NONE.shape:
            raise Error("The model's nucleus selector uses other features than this gpupath measures. Train it again.")
        return cls(weights, float(tree.get("least_standing", 0)))


def _opinion(features: Mapping[str, np.ndarray], least_standing: float) -> np.ndarray:
    """The rule's score with its certainty tempered, so that a few clicks can overrule it."""
    return np.arcsinh(rule.score(features, least_standing))


def _least_change(design: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Small weights by which each row of `design` gains nearly what is `wanted`, or more: a squared hinge loss."""

    def shortfalls(weights: np.ndarray) -> np.ndarray:
        return (wanted - np.einsum("nk,k->n", design, weights)).clip(0)

    def loss(weights: np.ndarray) -> float:
        return float((shortfalls(weights) ** 2).sum() + (weights**2).sum())

    weights = _NONE.copy()
    for _ in range(50):  # ridge regression on the rows that fall short, until they stay the same
        short = shortfalls(weights) > 0
        curvature = np.einsum("nj,nk->jk", design[short], design[short]) + np.eye(len(weights))
        step = np.linalg.solve(curvature, np.einsum("nk,n->k", design[short], wanted[short])) - weights
        if np.abs(step).max() < 1e-9:
            break
        while loss(weights + step) > loss(weights):
            step /= 2
        weights += step
    return weights


def _design(features: Mapping[str, np.ndarray]) -> np.ndarray:
    """(candidate, weight): a constant, and for each piece of each feature a ramp through zero."""
    places = np.column_stack([(features[name] - low) / (high - low) for name, (low, high) in _RANGES.items()])
    ramps = (_PIECES * places[:, :, None] - np.arange(_PIECES)).clip(0, 1) - 0.5
    return _SPREAD * np.column_stack([np.full(len(places), 2.0), ramps.reshape(len(places), len(_NONE) - 1)])
