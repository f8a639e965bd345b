"""Which points of which channels are features, and the forms in which the classifiers see them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gpupath.errors import Error
from gpupath.spectra.measurement import UNTITLED, Channel, excitations, name_of, names, resample


@dataclass(frozen=True, eq=False)
class Layout:
    """A site's features are its used points, channel after channel."""

    channels: tuple[Channel, ...]
    emission_nm: np.ndarray
    unit: str
    points: np.ndarray
    """(channel, emission), true where used."""
    scale_to_peak: bool
    uses_level: bool = True
    """Whether the overall level of the signal is left in the features."""
    lone: bool = False
    """Whether the training sites had one plain channel and no other, so that its name says nothing."""

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each channel's features begin, and lastly where they all end."""
        return np.r_[0, self.points.sum(axis=1).cumsum()]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of features in each channel."""
        return np.diff(self.starts)

    @cached_property
    def channel_of(self) -> np.ndarray:
        """Of each feature, as an index."""
        return np.nonzero(self.points)[0]

    @cached_property
    def emission_of(self) -> np.ndarray:
        return self.emission_nm[np.nonzero(self.points)[1]]

    @property
    def axes(self) -> list[np.ndarray]:
        """The used points of each channel."""
        return np.split(self.emission_of, self.starts[1:-1])

    @cached_property
    def fluorescent(self) -> np.ndarray:
        """Of each channel. The others are reflectance or plain, and may have a gain of their own."""
        return ~np.isnan(excitations(self.channels))

    @cached_property
    def feature_names(self) -> list[str]:
        places = zip(self.channel_of, self.emission_of, strict=True)
        return [f"channel {name_of(self.channels[row])} at {at:g} {self.unit}" for row, at in places]

    def only(self, rows: Sequence[int]) -> tuple[Self, np.ndarray]:
        """The layout of these ascending channels alone, and where its features are among this one's."""
        columns = np.flatnonzero(np.isin(self.channel_of, rows))
        return self.keeping(columns), columns

    def keeping(self, columns: np.ndarray) -> Self:
        """The layout of these features alone."""
        points = np.zeros_like(self.points)
        points.flat[np.flatnonzero(self.points)[columns]] = True
        rows = np.flatnonzero(points.any(axis=1))
        return replace(self, channels=tuple(self.channels[row] for row in rows), points=points[rows])

    def columns_of(self, part: "Layout") -> np.ndarray:
        """Where the features of a layout that was cut from this one are."""
        points = np.zeros_like(self.points)
        points[[self.channels.index(channel) for channel in part.channels]] = part.points
        return np.flatnonzero(points[self.points])

    def lacking(self, channels: Sequence[Channel]) -> list[Channel]:
        """Its channels that are not among a site's. One plain spectrum stands for another, whatever its title.

        Only a channel that was picked from among several by its name must keep that name, or have none.
        """
        both = (*self.channels, *channels)
        if len(both) == 2 and all(isinstance(each, str) for each in both) and (self.lone or UNTITLED in both):
            return []
        return [channel for channel in self.channels if channel not in channels]

    def rows_in(self, channels: Sequence[Channel]) -> list[int]:
        """Where its channels are among a site's."""
        if missing := self.lacking(channels):
            hint = " Choose one with --spectrum-number." * (f"{UNTITLED} 2" in channels)
            raise Error(
                f"The model needs the channel(s) {names(missing)}, and the spectra have {names(channels)}.{hint}"
            )
        return [channels.index(channel) for channel in self.channels] if len(channels) > 1 else [0]

    def features(self, channels: Sequence[Channel], axis: np.ndarray, unit: str, intensity: np.ndarray) -> np.ndarray:
        """Of spectra (..., channel, axis), interpolated where need be. NaN where that would take extrapolation."""
        if unit != self.unit:
            raise Error(f"The model's axis is in {self.unit}, and these spectra's in {unit}. If not so, give --unit.")
        rows = self.rows_in(channels)
        sites = intensity.reshape(-1, *intensity.shape[-2:])
        x = np.full((len(sites), self.starts[-1]), np.nan)
        same_axis = np.array_equal(axis, self.emission_nm)
        for own, site in zip(x, sites, strict=True):
            if same_axis:
                own[:] = site[rows][self.points]
            if np.isnan(own).any():
                own[:] = resample(axis, site[rows], self.emission_nm, tolerant=True)[self.points]
        return x.reshape(*intensity.shape[:-2], -1)

    def gaps(self, x: np.ndarray) -> list[str]:
        """A reason if one site lacks some features."""
        missing = np.isnan(x)
        if not missing.any():
            return []
        rows = np.unique(self.channel_of[missing])
        lacking = self.emission_of[missing & (self.channel_of == rows[0])]
        where = f"{name_of(self.channels[rows[0]])} lacks {len(lacking)} points from {lacking[0]:g} to {lacking[-1]:g}"
        return [
            f"missing data: channel {where} {self.unit}" + f", and {len(rows) - 1} more lack some" * (len(rows) > 1)
        ]

    def unreadable(self, x: np.ndarray) -> np.ndarray:
        """Whether each site lacks points in every channel. Its probabilities would then be those of no data at all."""
        return np.isnan(self.means(x)).all(axis=1)

    def blocks(self, x: np.ndarray) -> list[np.ndarray]:
        """Features (site, feature), split by channel."""
        return np.split(x, self.starts[1:-1], axis=1)

    def means(self, x: np.ndarray) -> np.ndarray:
        """(site, channel)."""
        return np.add.reduceat(x, self.starts[:-1], axis=1) / self.sizes

    def centred(self, x: np.ndarray) -> np.ndarray:
        """Each spectrum less its mean."""
        return x - self.means(x)[:, self.channel_of]

    def levels(self, x: np.ndarray) -> np.ndarray:
        """(site, channel): the level of all the fluorescence, or of all the other channels, as the channel is either.

        It is the spectra's root mean square about their own means, and so does not depend on an offset.
        """
        return self.pooled(self.means(self.centred(x) ** 2))

    def pooled(self, variances: np.ndarray) -> np.ndarray:
        """`levels` from the variance of each spectrum (site, channel). One if there is no signal."""
        known = ~np.isnan(variances)
        weights = self.sizes[:, None] * (self.fluorescent[:, None] == self.fluorescent)
        levels = np.sqrt(np.where(known, variances, 0) @ weights / np.maximum(known @ weights, 1))
        return np.where(levels > 0, levels, 1)

    def level_free(self, x: np.ndarray) -> np.ndarray:
        """Divided by the `levels`, unless they are to be used."""
        return x if self.uses_level else x / self.levels(x)[:, self.channel_of]

    def scaled(self, x: np.ndarray) -> np.ndarray:
        """The paper's form: each fluorescence spectrum over its maximum; and all others, unless the level is used."""
        peaks = np.fmax.reduceat(np.abs(x), self.starts[:-1], axis=1)
        scaled = (self.fluorescent & self.scale_to_peak) | (not self.uses_level)
        return x / np.where(scaled & (peaks > 0), peaks, 1)[:, self.channel_of]

    def snv(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each spectrum at mean 0 and deviation 1, NaN if it is flat; and the means and deviations (site, channel)."""
        mean = self.means(x)
        centred = x - mean[:, self.channel_of]
        spread = np.sqrt(self.means(centred**2))
        spread[spread <= 1e-12 * np.abs(mean)] = np.nan
        centred /= spread[:, self.channel_of]
        return centred, mean, spread

    def shapes(self, x: np.ndarray) -> np.ndarray:
        """The SVM's form: `snv`, and then the means and log deviations."""
        shapes, mean, spread = self.snv(x)
        return np.hstack([shapes, mean, np.log(spread)])

    def rises(self, x: np.ndarray) -> np.ndarray:
        """From each channel to the next, the change in the logarithm of the mean signal. NaN between two gains."""
        signal = self.means(np.abs(x))
        rises = np.diff(np.log(np.where(signal > 0, signal, np.nan)), axis=1)
        return rises if self.uses_level else np.where(np.diff(self.fluorescent), np.nan, rises)

    def to_tree(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> Self:
        return cls(**{**tree, "channels": tuple(tree["channels"])})
