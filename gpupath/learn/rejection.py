"""Reasons to withhold a class that do not depend on the pipeline."""

from collections.abc import Sequence

import numpy as np

FAR_OUTSIDE = 4.0
"""Standard deviations beyond the training range at which a model no longer knows the case."""


def near_threshold(probabilities: np.ndarray, classes: Sequence[str], margin: float) -> list[str]:
    """A reason if the likeliest class leads the next by less than `margin`."""
    second, first = np.argsort(probabilities, kind="stable")[-2:]
    if probabilities[first] - probabilities[second] >= margin:
        return []
    return [
        f"too close to call: {classes[first]} {probabilities[first]:.2f}, {classes[second]} {probabilities[second]:.2f}"
    ]


def out_of_range(excess: np.ndarray, feature_names: Sequence[str]) -> list[str]:
    """A reason if some feature lies far outside the training range, given `Classifier.excess` of one case."""
    worst = int(np.argmax(excess))
    if excess[worst] <= FAR_OUTSIDE:
        return []
    return [f"unlike the training data: {feature_names[worst]} lies {excess[worst]:.0f} standard deviations outside it"]
