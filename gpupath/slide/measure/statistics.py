"""Statistics of many objects at once, from their histograms or sums. What is undefined comes out as NaN.

No matrix products are used, so that an object's values do not depend on which others are measured with it.
"""

import numpy as np

from gpupath.slide.concurrency import lazy


class Histograms:
    """Counts (..., bin) of integer values, in bins of `step` values."""

    def __init__(self, counts: np.ndarray, step: int = 1) -> None:
        self.step = step
        self.values = np.arange(counts.shape[-1]) * step + (step - 1) / 2
        self.shares = counts / counts.sum(axis=-1, keepdims=True)

    @lazy
    def below(self) -> np.ndarray:
        return self.shares.cumsum(axis=-1)

    @lazy
    def mean(self) -> np.ndarray:
        return self.expect(self.values)

    @lazy
    def variance(self) -> np.ndarray:
        return self.expect(self._squares)

    @lazy
    def _deviations(self) -> np.ndarray:
        return self.values - self.mean[..., None]

    @lazy
    def _squares(self) -> np.ndarray:
        return self._deviations**2

    def expect(self, values: np.ndarray) -> np.ndarray:
        """The mean of a function that has these values at the bins."""
        return (self.shares * values).sum(axis=-1)

    @property
    def skewness(self) -> np.ndarray:
        return self.expect(self._squares * self._deviations) / self.variance**1.5

    @property
    def kurtosis(self) -> np.ndarray:
        return self.expect(self._squares**2) / self.variance**2

    @property
    def entropy(self) -> np.ndarray:
        return -self.expect(np.log2(np.maximum(self.shares, 1e-30)))

    @property
    def bimodality(self) -> np.ndarray:
        """The share of the variance that Otsu's threshold explains."""
        between = (self.shares * self._deviations).cumsum(axis=-1) ** 2 / (self.below * (1 - self.below) + 1e-9)
        return between.max(axis=-1) / self.variance

    def quantile(self, share: float) -> np.ndarray:
        """Interpolated within its bin."""
        index = (self.below >= share).argmax(axis=-1)[..., None]
        below, own = (np.take_along_axis(each, index, axis=-1)[..., 0] for each in (self.below, self.shares))
        return self.values[index[..., 0]] + self.step * (0.5 - (below - share) / own)


class Moments:
    """The centre and the axes of a weighted region, from its sums of 1, y, x, yy, xy and xx."""

    def __init__(self, sums: np.ndarray) -> None:
        self.mass = sums[:, 0]
        y, x, yy, xy, xx = sums[:, 1:6].T / self.mass
        self.centre = np.column_stack([y, x])
        yy, xy, xx = yy - y * y, xy - x * y, xx - x * x
        middle, apart = (yy + xx) / 2, np.hypot((yy - xx) / 2, xy)
        self.major, self.minor = (middle + apart).clip(0), (middle - apart).clip(0)
        """The variances along the two axes."""

    def distance(self, other: "Moments") -> np.ndarray:
        """Between the two centres."""
        return np.hypot(*(self.centre - other.centre).T)
