"""The automatic rule: how much each candidate looks like a nucleus, when nobody has said what one looks like.

A candidate earns its score by its outline alone, which no gain, depth or contrast changes. It then loses by whatever
it falls short in. All features but `facing`, `fitting` and `entropy` are natural logarithms.
"""

from collections.abc import Mapping

import numpy as np

from gpupath.volume.segment.working import COARSE, FINE, MEDIUM, Grid

Features = dict[str, np.ndarray]

_RELATIVE = ("size", "contrast", "lightness", "brightness", "entropy")
"""Features that say little until they are compared with those of the stack's typical nucleus."""
_CLEAR = 3.0
"""A clarity that chance seldom gives."""
_BLACK = -1.35
"""The lightness of a blob that is a sixth as bright as its surroundings."""


def assess(measured: Features, depths: np.ndarray, has_air: bool, grain: float, grid: Grid) -> Features:
    """The features with `_RELATIVE` made so, and `clarity`, `merit`, `standing` and `score` added.

    `merit` is the candidate's own, and `standing` its stack's. Their `score` is above 0 for a nucleus.

    Args:
        depths: each candidate's z, in radii.
        has_air: nuclei are dark, and the stack has empty spaces, which small pockets of air would look like.
        grain: how much the image usually varies over half a radius.
    """
    f = dict(measured)
    whole = np.exp(f["seen"])  # the border hides the size of what it cuts
    above_noise = f["significance"] + f["size"] - np.log(grid.coarseness)  # noise makes blobs of that size
    above_grain = f["contrast"] - np.log(grain + 1e-9)  # texture makes blobs of any size, but seldom deep ones
    by_chance, deep = (1.43, 1.3) if grid.flat else (1.35, 1.0)  # a ring comes about more easily than a shell
    f["clarity"] = (
        10 * (f["facing"] + f["fitting"] - by_chance)
        + 0.7 * f["seen"]
        + 1.5 * whole * _short_of(f["size"], -0.25)
        + 8 * _short_of(above_noise, 1.0)
        + 8 * _short_of(above_grain, deep).clip(-0.5)
    )
    has_air = has_air or (grid.flat and _has_pockets(f))
    f["clarity"] += 12 * has_air * _short_of(f["lightness"], _BLACK)  # so that air never becomes the typical nucleus
    trust = weights(f)
    f |= {name: _levelled(f[name], depths, trust) for name in ("contrast", "brightness")}
    f |= {name: f[name] - quantile(f[name], trust) for name in _RELATIVE}
    f["merit"] = (
        f["clarity"]
        + 2.5 * whole * _short_of(f["size"], 0.0)
        + 8 * (grid.smoothing == COARSE) * _short_of(-f["size"], 0.0)  # in heavy noise, rays overshoot the edge
        + 3 * _short_of(f["contrast"], -0.7)  # texture
        + 12 * _short_of(f["lightness"], -0.3 if has_air else -1.2)  # air spaces, and gaps between cells
        + 5 * has_air * _short_of(f["evenness"], 0.8)  # partly air
    )
    f["standing"] = np.full(len(trust), _standing(f, above_noise, above_grain, trust, grid.flat))
    f["score"] = score(f)
    return f


def score(features: Mapping[str, np.ndarray], least_standing: float = 0.0) -> np.ndarray:
    """Each candidate's merit, less what its stack falls short of `least_standing` by."""
    return features["merit"] + _short_of(features["standing"], least_standing)


def _has_pockets(f: Features) -> bool:
    """Whether black blobs are a kind of their own beside grey nuclei: air, in a plane that misses the large spaces."""
    clear = (f["clarity"] > _CLEAR) & (f["significance"] > 2.2)
    black, grey = clear & (f["lightness"] < _BLACK), clear & (f["lightness"] > -0.5)
    between, like_nuclei = clear & ~black & ~grey, black & (f["size"] < 0.4)
    return bool(black.any() and grey.sum() > between.sum() + like_nuclei.sum() / 4)


def _standing(f: Features, above_noise: np.ndarray, above_grain: np.ndarray, trust: np.ndarray, flat: bool) -> float:
    """Below 0 where even the best candidates are no more than noise, or as faint and ragged as texture."""
    distinct = f["clarity"] + 3 * (f["significance"] - 2.2).clip(0)
    outlined = quantile(distinct, trust) - 2.2
    no_noise = quantile(above_noise, trust) - (1.55 if flat else 1.2) + 0.2 * outlined
    no_texture = quantile(above_grain, trust) - 1.5 + 0.3 * outlined
    return 30 * min(outlined, no_noise, no_texture)


def smoothing_needed(features: Features) -> float:
    """More than `FINE` if, under that, the typical nucleus is both faint against the noise and poorly outlined."""
    trust = weights(features)
    significance, clarity = mean(features["significance"], trust), mean(features["clarity"], trust)
    if significance >= 2.5 or clarity >= 3.5:
        return FINE
    return MEDIUM if significance >= 2.2 else COARSE


def weights(features: Features) -> np.ndarray:
    """How much each candidate counts towards what is typical of the stack: a few clear ones outweigh many poor ones."""
    return features["clarity"].clip(1e-3) ** 3 * np.exp(features["seen"])


def mean(values: np.ndarray, trust: np.ndarray) -> float:
    return float(np.average(values, weights=trust)) if len(values) else 0.0


def quantile(values: np.ndarray, trust: np.ndarray, share: float = 0.5) -> float:
    """The value below which this `share` of the `trust` lies."""
    order = np.argsort(values)
    below = np.cumsum(trust[order])
    return float(values[order[np.searchsorted(below, share * below[-1])]]) if len(values) else 0.0


def _levelled(values: np.ndarray, depths: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Without their trend along z, which is not followed beyond the nuclei, nor believed over less than a diameter."""
    depths = depths - mean(depths, trust)
    variance = mean(depths**2, trust)
    slope = mean(depths * values, trust) / (variance + 1)
    return values - slope * depths.clip(-2 * variance**0.5, 2 * variance**0.5)


def _short_of(values: np.ndarray | float, enough: float) -> np.ndarray:
    return np.minimum(values - enough, 0)
