"""The scale and the range of each feature in training."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np


def standardisation(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of each column's defined values. A constant column has scale one."""
    defined = np.isfinite(x)
    if len(x) and defined.all():
        mean, spread = x.mean(axis=0, dtype=float), x.std(axis=0, dtype=float)
    else:
        count = defined.sum(axis=0).clip(1)
        mean = np.where(defined, x, 0).sum(axis=0, dtype=float) / count
        spread = np.sqrt((np.where(defined, x - mean, 0) ** 2).sum(axis=0) / count)
    return mean, np.where(spread > 1e-12 * np.abs(mean), spread, 1.0)


class Envelope:
    """Standardises features (case, feature), and tells how far a new case lies outside the training cases.

    What is learned is in the attributes that end in an underscore, and those are what is stored.
    """

    mean_: np.ndarray
    scale_: np.ndarray
    low_: np.ndarray
    high_: np.ndarray
    """With `low_`, the range of each standardised feature in training."""

    def learn_range(self, x: np.ndarray) -> Self:
        """From the training cases. Undefined values are passed over."""
        self.mean_, self.scale_ = standardisation(x)
        self.low_, self.high_ = (self.standardised(end.reduce(x)) for end in (np.fmin, np.fmax))
        return self

    def standardised(self, x: np.ndarray) -> np.ndarray:
        """At mean 0 and deviation 1. An undefined feature counts as the training mean."""
        return np.where(np.isfinite(x), (x - self.mean_) / self.scale_, 0.0)

    def excess(self, x: np.ndarray) -> np.ndarray:
        """How far each feature (case, feature) lies outside its training range, in standard deviations."""
        z = self.standardised(x)
        return np.maximum(self.low_ - z, z - self.high_).clip(0)

    def to_tree(self) -> dict[str, Any]:
        """What was learned, as plain values and arrays, for a model's `parameters`."""
        return {name.removesuffix("_"): value for name, value in vars(self).items() if name.endswith("_")}

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> Self:
        """The fitted object that `to_tree` describes."""
        fitted = cls()
        vars(fitted).update({f"{name}_": value for name, value in tree.items()})
        return fitted
