"""What a reviewer would discard a site for: saturation, low signal, a spike, a probe that slipped.

Masked scatter is not looked at, since it reaches no model and often saturates.
"""

import numpy as np

from gpupath.spectra.calibrate.calibration import Calibrated
from gpupath.spectra.measurement import Channel, Measurement, name_of, names

_LEAST_SIGNAL = 3.0
"""Raw counts that vary across a channel by less than this many times their noise hold no spectrum."""
_SPIKE_NOISES, _SPIKE_SHARE, _SPIKE_CONTRAST = 8.0, 0.15, 8.0
"""A spike stands out from its channel's noise, its channel's standard deviation, and the roughness around it."""
_EXPORTED_SPIKE_SHARE = 0.6
"""An export may be on so coarse a grid that a real band is one point wide, so its spikes must be higher."""
SLIP_STEP, _SLIP_CONTRAST = 0.25, 4.0
"""A slip is a step in the logarithm of the signal, that stands out from the roughness around it."""
_REPEAT_CHANGE = 0.15
_FLAT_STEPS, _FLAT_SHARE, _PILE_UP, _FEWEST_LEVELS = 3, 0.02, 5.0, 4
"""A plateau is this many level steps at the top; the rest has under that share of them, or levels so much emptier."""

_SECOND, _FOURTH = np.array([1.0, -2, 1]), np.array([1.0, -4, 6, -4, 1])
_NEIGHBOURS = 4


def flags(site: Measurement, calibrated: Calibrated) -> list[str]:
    """A reason for each kind of fault that is found."""
    rows, columns = np.nonzero(~calibrated.scatter & ~np.isnan(calibrated.net))
    if not len(rows):
        return ["low signal: nothing was measured outside the scatter"]
    spectra = Points(rows, site.emission_nm[columns], calibrated.net[rows, columns], len(site.channels))
    saturated = _saturated(site, rows, site.intensity[rows, columns])
    faults = {"saturation": saturated, "low signal": _faint(site, spectra) & ~saturated}
    reasons = [
        f"{fault}: channel {names(site.channels[row] for row in np.flatnonzero(which))}"
        for fault, which in faults.items()
        if which.any()
    ]
    if (at := _spike(spectra, site.exposure_s is not None)) is not None:
        reasons.append(f"spike: channel {name_of(site.channels[rows[at]])} at {spectra.x[at]:g} {site.unit}")
    return reasons + (_changed_repeat(site, calibrated) or ([] if reasons else _step(site, calibrated)))


class Points:
    """All usable points of a site in one row, with each channel's standard deviation and noise."""

    def __init__(self, rows: np.ndarray, x: np.ndarray, y: np.ndarray, channels: int) -> None:
        self.rows, self.x, self.y = rows, x, y
        self.sizes = np.bincount(rows, minlength=channels)
        mean = np.bincount(rows, y, channels) / self.sizes.clip(1)
        self.spread = np.sqrt(np.bincount(rows, (y - mean[rows]) ** 2, channels) / self.sizes.clip(1))
        self.even = _evenly_spaced(x, len(_FOURTH))
        self.noise = self.noise_over(np.ones(len(y)))

    def noise_over(self, scale: np.ndarray) -> np.ndarray:
        """For each channel, the standard deviation of its noise divided by `scale`, from the median difference."""
        middles = np.flatnonzero(self.even) + len(_FOURTH) // 2
        if not len(middles):
            return np.zeros(len(self.sizes))
        own, rough = self.rows[middles], np.abs(np.convolve(self.y, _FOURTH, "same")[middles]) / scale[middles]
        counts = np.bincount(own, minlength=len(self.sizes))
        by_channel = np.full((len(counts), counts.max()), np.inf)
        by_channel[np.arange(counts.max()) < counts[:, None]] = rough
        median = np.sort(by_channel)[np.arange(len(counts)), counts // 2]
        return np.where(counts > 0, median, 0) / (0.6745 * np.linalg.norm(_FOURTH))


def _evenly_spaced(x: np.ndarray, width: int) -> np.ndarray:
    """Which windows of `width` points have no gap, and so also lie in one channel."""
    if len(x) < width:
        return np.zeros(0, bool)
    steps = np.diff(x)
    uneven = np.abs(np.diff(steps)) > 0.2 * np.abs(steps[1:])
    return np.convolve(uneven, np.ones(width - 2), "valid") == 0


def _outliers(values: np.ndarray, even: np.ndarray, difference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each value lies off the smooth curve through the others, and that against the roughness left near it.

    One stray value shows in a difference as a copy of its weights. That copy is fitted, and what it does not
    explain is the roughness, so that a narrow but real peak does not stand out.
    """
    differences = np.convolve(values, difference, "valid") * even
    weight = np.convolve(even, difference**2)
    height = np.convolve(differences, difference) / weight.clip(1)
    window, own = np.ones(len(difference) + 2 * _NEIGHBOURS), slice(_NEIGHBOURS, -_NEIGHBOURS)
    explained, count = height**2 * weight, np.convolve(even, window)[own]
    left = (np.convolve(differences**2, window)[own] - explained).clip(0) / (count - 1).clip(1)
    return height, np.sqrt(explained / (left + 1e-12 * explained + 1e-300)) * (count > 3)


def _saturated(site: Measurement, rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """At the detector's limit, or flat on top, whatever offset and gain the counts were saved with.

    Coarse counts are flat in many places. There a top must also be piled up: far fuller than the level below it.
    """
    channels = len(site.channels)
    clipped = np.bincount(rows, counts >= (site.saturation_counts or np.inf), channels) > 0
    peak = np.full(channels, -np.inf)
    np.maximum.at(peak, rows, counts)
    flat, top = np.diff(counts) == 0, (counts == peak[rows])[1:]
    for row in np.flatnonzero(np.bincount(rows[1:], flat & top, channels) >= _FLAT_STEPS):
        own = counts[rows == row]
        sizes, inside = np.unique(own, return_counts=True)[1], own[1:][np.diff(own) == 0]
        elsewhere = np.count_nonzero((inside > own.min()) & (inside < own.max()))
        if len(sizes) >= _FEWEST_LEVELS:
            clipped[row] |= elsewhere < _FLAT_SHARE * sizes[:-1].sum() or sizes[-1] >= _PILE_UP * sizes[-3:-1].mean()
    return clipped


def _faint(site: Measurement, spectra: Points) -> np.ndarray:
    """Raw channels without a spectrum. An export may have dark channels by design, and is faint only if all flat."""
    if site.exposure_s is not None:
        return (spectra.sizes > 0) & (spectra.spread <= _LEAST_SIGNAL * spectra.noise)
    return np.full(len(site.channels), not np.diff(spectra.y)[np.diff(spectra.rows) == 0].any())


def _spike(spectra: Points, raw: bool) -> int | None:
    if not spectra.even.any():
        return None
    height, contrast = _outliers(spectra.y, spectra.even, _FOURTH)
    spread = spectra.spread[spectra.rows]
    if not ((contrast > _SPIKE_CONTRAST) & (height > _SPIKE_SHARE * spread)).any():  # as at nearly every site
        return None
    shot = np.sqrt(np.abs(spectra.y - height) + spread / 100 + 1e-300)  # shot noise grows as the signal's root
    noise = np.maximum(spectra.noise[spectra.rows], spectra.noise_over(shot)[spectra.rows] * shot)
    # The end of a run of points is only extrapolated to, and may be the tail of the scatter beside it.
    is_end = np.convolve(spectra.even, [0, 1, 1, 1, 0]) == 0
    share = np.where(is_end, 1, _SPIKE_SHARE) if raw else np.where(is_end, np.inf, _EXPORTED_SPIKE_SHARE)
    contrast *= (height > _SPIKE_NOISES * noise) & (height / share > spread)
    return int(contrast.argmax()) if contrast.max() > _SPIKE_CONTRAST else None


def _changed_repeat(site: Measurement, calibrated: Calibrated) -> list[str]:
    if site.repeat is None:
        return []
    used = ~calibrated.scatter[0] & ~np.isnan(site.repeat + calibrated.net[0])
    before, change = calibrated.net[0, used].sum(), (site.repeat - site.intensity[0])[used].sum()
    if before <= 0 or abs(change) <= _REPEAT_CHANGE * before:
        return []
    return [f"probe slip: channel {name_of(site.channels[0])} changed by {change / before:+.0%} when it was repeated"]


def _step(site: Measurement, calibrated: Calibrated) -> list[str]:
    """Once the source's power is divided out, fluorescence is smooth across excitations unless the probe moves."""
    rows = np.flatnonzero(~np.isnan(site.excitation_nm))
    even = _evenly_spaced(site.excitation_nm[rows], len(_SECOND) + 1)
    if "power" not in calibrated.applied or even.sum() < 4:
        return []
    light = np.where(calibrated.scatter[rows], np.nan, calibrated.intensity[rows])
    bright = light > 0.1 * np.abs(np.fmax.reduce(light, axis=1, keepdims=True))
    shared = bright[1:] & bright[:-1]
    rises = np.diff(np.log(np.where(bright, light, 1)), axis=0)
    rise = (rises * shared).sum(axis=1) / shared.sum(axis=1).clip(1)
    even &= np.convolve(shared.sum(axis=1) < 5, np.ones(len(_SECOND)), "valid") == 0
    height, contrast = _outliers(rise, even, _SECOND)
    contrast *= np.abs(height) > SLIP_STEP
    if contrast.max() <= _SLIP_CONTRAST:
        return []
    return [step_reason(height[contrast.argmax()], site.channels[rows[contrast.argmax() + 1]])]


def step_reason(step: float, channel: Channel) -> str:
    return f"probe slip: the signal steps by {np.expm1(step):+.0%} at channel {name_of(channel)}"


def reasons_against(site: Measurement, calibrated: Calibrated, checks: bool) -> list[str]:
    """All that is wrong with a site, whatever the model."""
    return [*site.rejections, *calibrated.rejections, *(flags(site, calibrated) if checks else [])]
