"""The selector: the automatic rule and outline, as examples have corrected them.

The choice is corrected by a sum of piecewise linear functions, one of each feature, added to the rule's score. It is
the smallest that puts the marked candidates well on their side of zero, so confirming a plain nucleus changes nothing.
The outline is a logistic regression of each voxel on `outlines.TERMS`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gpupath.device import Labels
from gpupath.errors import Error
from gpupath.volume.segment import joining, outlines
from gpupath.volume.segment.candidates import Candidates
from gpupath.volume.segment.examples import Examples, Voxels, examples_from_labels, examples_from_points
from gpupath.volume.segment.frames import winners
from gpupath.volume.segment.outlines import Pieces

__all__ = ["Examples", "Selector", "examples_from_labels", "examples_from_points"]

_RANGES = {
    "gradient_alignment": (0.7, 1.0),
    "edge_fit": (0.5, 1.0),
    "enclosure": (0.7, 1.0),
    "visible": (-2.0, 0.0),
    "inset": (-0.5, 3.5),
    "relative_size": (-1.0, 0.6),
    "elongation": (0.0, 0.4),
    "height": (-0.6, 0.6),
    "evenness": (0.0, 3.0),
    "significance": (1.0, 4.0),
    "sharpness": (-2.0, 0.0),
    "lifted_modulation": (-2.0, 0.0),
    "relative_contrast": (-1.6, 1.6),
    "relative_lightness": (-0.6, 0.6),
    "relative_brightness": (-1.6, 1.6),
    "relative_entropy": (-1.6, 1.6),
}
"""The span over which each feature's function bends; it is level outside."""
_PIECES = 8
_SPREAD = 0.33
"""A rise of this much over one piece costs as much as a mark that falls short by 1."""
_YES, _NO = 1.5, -1.2
"""The scores that marked candidates should reach."""
PART = -3.0
"""The rule's score from which a candidate that is no nucleus by itself may still be joined to one."""
_NONE = np.zeros(len(_RANGES) * _PIECES + 1)
_STEEPNESS, _OUTLINE_RIDGE = 10.0, 0.01
"""The log-odds of a voxel for a score of 1 before any teaching, and how firmly each weight is held there."""
_INSIDE = 1.5
"""What a voxel that is left out counts, against one too many. The overlap with a label is then near its greatest."""
_WORTH_CHANGING = 0.015
"""An outline is changed only if that puts this share of the nuclei's volume right."""


@dataclass(frozen=True, eq=False)
class Selector:
    """Chooses nuclei among candidates, and outlines them. `Selector()` is the automatic one.

    Example:
        >>> found = segment(image, spacing_um, NucleusSettings())
        >>> selector = Selector.fit([examples_from_labels(found.candidates, labels)])
        >>> volume.find_nuclei(other_image, spacing_um, settings=found.settings, selector=selector)
    """

    weights: np.ndarray = field(default_factory=_NONE.copy)
    """Of the correction to the choice."""
    outline: np.ndarray = field(default_factory=outlines.ON_THE_EDGE.copy)
    """The weights of `outlines.TERMS`."""

    @classmethod
    def fit(cls, examples: Sequence[Examples], start: "Selector | None" = None) -> Self:
        """Refine `start`, or the automatic one, on any number of stacks. Marks may all be of one kind, or be none."""
        start = start or cls()
        if not any(len(each.is_nucleus) for each in examples):
            return cls(start.weights, start.outline)
        goals = np.where(np.concatenate([each.is_nucleus for each in examples]), _YES, _NO)
        design = np.vstack([_design(each.features) for each in examples])
        scores = np.concatenate([start._scores(each.features) for each in examples])
        change = _least_change(np.sign(goals)[:, None] * design, np.sign(goals) * (goals - scores))
        voxels = Voxels(*map(np.concatenate, zip(*(each.voxels for each in examples), strict=True)))
        return cls(start.weights + change, _fit_outline(voxels, start.outline))

    def scores(self, candidates: Candidates) -> np.ndarray:
        """How much each candidate looks like a nucleus: it is one above 0."""
        return self._scores(candidates.features)

    def _scores(self, features: Mapping[str, np.ndarray]) -> np.ndarray:
        tempered = np.arcsinh(features["score"])  # so that a few clicks can overrule it
        return tempered + np.einsum("nk,k->n", _design(features), self.weights) if self.weights.any() else tempered

    def choose(self, candidates: Candidates) -> Pieces:
        """The pieces of the nuclei, with ids from the best down. Of candidates that overlap, the rule picks one."""
        by_rule, accepted = candidates.features["score"], self.scores(candidates) > 0
        rows = winners(candidates.frames, np.where(accepted, np.exp(by_rule / 10), by_rule.clip(max=0)), PART)
        first = joining.groups(len(rows), *joining.contacts(candidates, rows))
        kept = accepted[rows[first]]
        return Pieces(rows[kept], np.unique(first[kept], return_inverse=True)[1] + 1)

    def draw(self, candidates: Candidates, pieces: Pieces | None = None) -> Labels:
        """These pieces, or else the chosen ones, as a label image (z, y, x) on the candidates' device."""
        return outlines.draw(candidates, pieces or self.choose(candidates), self.outline)

    def to_tree(self) -> dict[str, Any]:
        """As plain values and arrays, for a model's parameters."""
        return {"features": [*_RANGES, *outlines.TERMS], "weights": self.weights, "outline": self.outline}

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> Self:
        """From what `to_tree` gave."""
        weights, outline = (np.asarray(tree.get(name, ()), float) for name in ("weights", "outline"))
        fitting = weights.shape == _NONE.shape and outline.shape == outlines.ON_THE_EDGE.shape
        if list(tree.get("features", ())) != [*_RANGES, *outlines.TERMS] or not fitting:
            raise Error("The model's nucleus selector uses other features than this gpupath measures. Train it again.")
        return cls(weights, outline)


def _fit_outline(voxels: Voxels, start: np.ndarray) -> np.ndarray:
    """Weights, scaled so that `depth` has 1, by Newton's method on a logistic loss with a ridge around `start`."""
    terms, inside, volumes = voxels
    volumes = np.where(inside, _INSIDE, 1) * volumes
    prior = weights = _STEEPNESS * start

    def loss(weights: np.ndarray) -> float:
        misses = np.logaddexp(0, np.where(inside, -1, 1) * (terms @ weights))
        return float(volumes @ misses + _OUTLINE_RIDGE / 2 * ((weights - prior) ** 2).sum())

    for _ in range(30):
        shares = 0.5 + 0.5 * np.tanh(terms @ weights / 2)
        curvature = (terms.T * (volumes * shares * (1 - shares))) @ terms + _OUTLINE_RIDGE * np.eye(len(start))
        step = np.linalg.solve(curvature, (volumes * (inside - shares)) @ terms - _OUTLINE_RIDGE * (weights - prior))
        if np.abs(step).max() < 1e-3:
            break
        before = loss(weights)
        while loss(weights + step) > before:
            step /= 2
        weights = weights + step
    wrong, wrong_before = (volumes @ ((terms @ each > 0) != inside) for each in (weights, start))
    if weights[-2] <= 0 or wrong_before - wrong <= _WORTH_CHANGING * (volumes @ inside):
        return start
    return np.append(weights[:-1], max(weights[-1], 0)) / weights[-2]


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
