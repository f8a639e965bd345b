"""Which wavelengths matter: bands within the channels, ranked by what each adds to those before it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gpupath.errors import Error
from gpupath.learn import probability
from gpupath.spectra.classify.layout import Layout
from gpupath.spectra.measurement import name_of

BEST = 3
"""How many bands are ranked, unless a number is asked for."""

_BANDS, _BANDS_A_CHANNEL = 24, 4
"""By default a study has this many bands, and at least so many a channel."""
_LEAST_POINTS, _MOST_BANDS = 3, 1000
_BINS = 5
"""A band is summed up by the means of this many parts, so that its slope and its peaks count too."""
_SHRINKAGE = 0.1
"""Added to each variance, as a share of that between neighbouring parts: a background hardly adds to it."""
_UNKNOWN = 1e4
"""The variance, against the mean one, that makes the gain as good as unknown."""


class Bands:
    """A layout's channels, cut into neighbouring bands of about one width.

    Args:
        layout: the points to cut up.
        width: in the axis's unit; by default a channel has 24 bands, or fewer if there are several channels.
    """

    def __init__(self, layout: Layout, width: float | None) -> None:
        self.layout, self.members = layout, []
        count = max(_BANDS // len(layout.channels), _BANDS_A_CHANNEL)
        for start, axis in zip(layout.starts, layout.axes, strict=False):
            parts = round(len(axis) * np.median(np.diff(axis)) / width) if width else count
            self.members += np.array_split(start + np.arange(len(axis)), max(min(parts, len(axis) // _LEAST_POINTS), 1))
        if len(self.members) > max(_MOST_BANDS, count * len(layout.channels)):
            raise Error(f"band_width={width:g} makes {len(self.members):,} bands, and the limit is {_MOST_BANDS:,}.")
        bins = [np.array_split(own, min(_BINS, len(own))) for own in self.members]
        self._starts = np.array([part[0] for own in bins for part in own])
        self._bins_of = np.split(np.arange(len(self._starts)), np.cumsum([len(own) for own in bins])[:-1])

    @property
    def places(self) -> pd.DataFrame:
        """Each band's `channel`, and its first and last point as `start` and `end`."""
        layout, (first, last) = self.layout, np.array([own[[0, -1]] for own in self.members]).T
        channels = [name_of(layout.channels[row]) for row in layout.channel_of[first]]
        return pd.DataFrame({"channel": channels, "start": layout.emission_of[first], "end": layout.emission_of[last]})

    @property
    def names(self) -> list[str]:
        """Such as `530-550 nm`, after the channel if there are several."""
        return band_names(self.places, self.layout.unit)

    def binned(self, x: np.ndarray) -> np.ndarray:
        """Sites (site, feature) as the means of the bands' parts, which is what `ranked` takes."""
        sums = np.add.reduceat(self.layout.level_free(x), self._starts, axis=1)
        return sums / np.diff(np.r_[self._starts, x.shape[1]])

    def ranked(self, binned: np.ndarray, labels: np.ndarray, count: int) -> tuple[list[int], np.ndarray]:
        """The best `count` bands in the order chosen, and how far each band alone sets the classes apart.

        That is the Mahalanobis distance between two classes' means, as the mean over the pairs. The first band is
        the one that differs most. Unless the level is calibrated, the others are chosen for what the set shows by
        itself at an unknown gain, as a probe that measures nothing else would see it: so one may be a reference.
        """
        classes, class_of = np.unique(labels, return_inverse=True)
        binned = np.nan_to_num(binned)
        means = np.array([binned[class_of == index].mean(axis=0) for index in range(len(classes))])
        within, (first, second) = binned - means[class_of], np.array(probability.pairs(len(classes))).T
        covariance, differences = within.T @ within / len(within), (means[second] - means[first]).T
        usual = covariance.diagonal().mean() + 1e-12 * (means**2).mean() + 1e-100
        between_neighbours = np.median((np.diff(within) ** 2).mean(axis=0))
        covariance += (_SHRINKAGE * between_neighbours + 1e-8 * usual) * np.eye(len(covariance))
        at_known_gain = covariance
        if not self.layout.uses_level:
            channel, mean = self.layout.channel_of[self._starts], means.mean(axis=0)
            kind, mean = self.layout.fluorescent[channel], mean / (np.abs(mean).mean() or 1)
            covariance = covariance + _UNKNOWN * usual * np.outer(mean, mean) * (kind[:, None] == kind)

        def squared_distances(bands: Sequence[int], covariance: np.ndarray) -> np.ndarray:
            own = np.concatenate([self._bins_of[band] for band in bands])
            return (differences[own] * np.linalg.solve(covariance[own[:, None], own], differences[own])).sum(axis=0)

        chosen, left = list[int](), list(range(len(self.members)))
        alone = np.sqrt(np.abs([squared_distances([band], at_known_gain) for band in left])).mean(axis=1)
        while left and len(chosen) < count:
            assumed = covariance if chosen or count == 1 else at_known_gain
            # The logarithm keeps one easy pair of classes from deciding for all.
            merits = np.log1p([squared_distances([*chosen, band], assumed) for band in left]).sum(axis=1)
            chosen.append(left.pop(int(merits.round(9).argmax())))
        return chosen, alone

    def table(self, chosen: Sequence[int], alone: np.ndarray, by_fold: Sequence[Sequence[int]]) -> pd.DataFrame:
        """A row a band, the best first: its place, its `rank`, its `separation` alone, and its `stability`.

        The `chosen` come first, and the others follow by their separation. Stability is the share of the folds that
        chose the band from their own training subjects.
        """
        order = [*chosen, *(band for band in np.argsort(-alone, kind="stable") if band not in chosen)]
        stability = np.mean([np.isin(np.arange(len(alone)), own) for own in by_fold], axis=0)
        table = self.places.assign(separation=alone, stability=stability).iloc[order].reset_index(drop=True)
        return table.assign(rank=table.index + 1, chosen=table.index < len(chosen))


def band_names(places: pd.DataFrame, unit: str) -> list[str]:
    """The bands of a table in words."""
    several = places["channel"].nunique() > 1
    rows = zip(places["channel"], places["start"], places["end"], strict=True)
    digits = max(0, math.ceil(np.log10(_LEAST_POINTS / (places["end"] - places["start"]).min())))
    return [f"{channel}: " * several + f"{start:.{digits}f}-{end:.{digits}f} {unit}" for channel, start, end in rows]


def class_spectra(layout: Layout, views: Mapping[str, np.ndarray], labels: np.ndarray) -> pd.DataFrame:
    """A row a point: each class's mean and the `deviation` within classes, after the `recipe` that parts them most."""
    classes, tables = np.unique(labels), {}
    channels = np.array([*map(name_of, layout.channels)])[layout.channel_of]
    for recipe, x in views.items():
        sites = pd.DataFrame(x, copy=False).groupby(labels)
        means, deviation = sites.mean().to_numpy(), np.sqrt(sites.var().mean().to_numpy())
        contrast = np.nan_to_num(np.ptp(means, axis=0) / np.where(deviation > 0, deviation, np.inf)).max()
        columns = {f"mean_{name}": own for name, own in zip(classes, means, strict=True)} | {"deviation": deviation}
        tables[contrast] = {"recipe": recipe, "channel": channels, "emission_nm": layout.emission_of, **columns}
    return pd.DataFrame(tables[max(tables)])
