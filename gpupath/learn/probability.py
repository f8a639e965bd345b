"""From scores to probabilities: a sigmoid for each pair of classes, and the pairs coupled into one answer."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

_FLOOR = 1e-7
_LEAST_SLOPE = 0.05
"""The log odds of a typical score that did no better than chance: enough to break the tie, and too close to call."""


def pairs(class_count: int) -> list[tuple[int, int]]:
    """Every pair (i, j) with i < j. A pair's score and probability are those of j, against i."""
    return list(combinations(range(class_count), 2))


def balanced_weights(positive: np.ndarray) -> np.ndarray:
    """Case weights, one on average, that give both classes the same total."""
    share = positive.mean()
    return np.where(positive, 0.5 / max(share, _FLOOR), 0.5 / max(1 - share, _FLOOR))


def sigmoid(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * values)


def fit_sigmoid(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Platt's slope and offset under equal priors, from scores of cases that the scorer was not fitted on.

    The slope is never negative: scores that point the wrong way carry no information, and give one half.
    """
    positives = int(positive.sum())
    if positives in (0, len(positive)):
        return np.zeros(2)
    targets = np.where(positive, (positives + 1) / (positives + 2), 1 / (len(positive) - positives + 2))
    weights = balanced_weights(positive)
    scale = float(np.abs(scores).mean()) or 1.0
    design = np.column_stack([scores / scale, np.ones(len(scores))])

    def loss(line: np.ndarray) -> float:
        logits = design @ line
        return float(weights @ (np.logaddexp(0, logits) - targets * logits))

    line = np.zeros(2)
    for _ in range(50):  # Newton's method, halving any step that does not descend
        fitted = sigmoid(design @ line)
        curvature = design.T * (weights * fitted * (1 - fitted)) @ design + 1e-9 * np.eye(2)
        step = np.linalg.solve(curvature, design.T @ (weights * (targets - fitted)))
        before = loss(line)
        while loss(line + step) > before and np.abs(step).max() > 1e-8:
            step /= 2
        line += step
        if np.abs(step).max() < 1e-6:
            break
    return line / [scale, 1] if line[0] > 0 else np.zeros(2)


def shrunk(sigmoids: np.ndarray, scores: Sequence[np.ndarray], subjects: np.ndarray) -> np.ndarray:
    """The sigmoids (pair, 2) that were fitted to these `scores`, given the number of `subjects` in each class.

    They are only as sure as that number makes them, however many cases there are. So offsets shrink towards zero,
    and slopes towards the mean of all pairs, by the variance that it leaves.
    """
    slopes, offsets = sigmoids.T
    variances = (1 / subjects)[np.array(pairs(len(subjects)))].sum(axis=1)
    offsets = offsets * (1 - variances / np.maximum(offsets**2, variances))
    slopes = slopes + np.minimum(2 * variances, 1) * (slopes.mean() - slopes)
    least = [_LEAST_SLOPE / (np.abs(own).mean() or 1) for own in scores]
    return np.column_stack([np.maximum(slopes, least), offsets])


def couple(pairwise: np.ndarray, class_count: int) -> np.ndarray:
    """Class probabilities (case, class) from those of `pairs` (case, pair): Wu, Lin and Weng's second method."""
    if class_count == 2:
        return np.column_stack([1 - pairwise[:, 0], pairwise[:, 0]])
    beats = np.zeros((len(pairwise), class_count, class_count))
    first, second = np.array(pairs(class_count)).T
    beats[:, second, first] = np.clip(pairwise, _FLOOR, 1 - _FLOOR)
    beats[:, first, second] = 1 - beats[:, second, first]
    system = np.ones((len(pairwise), class_count + 1, class_count + 1))
    system[:, -1, -1] = 0
    system[:, :-1, :-1] = np.eye(class_count) * (beats**2).sum(axis=1)[:, None] - beats * beats.transpose(0, 2, 1)
    shares = np.linalg.solve(system, np.eye(class_count + 1)[-1])[:, :-1].clip(0)
    return shares / shares.sum(axis=1, keepdims=True)
