"""The automatic rule: how much each candidate looks like a nucleus, when nobody has said what one looks like.

A candidate is judged twice by the table `weights.NUCLEUS`: first by itself, which shows what is typical of its stack's
nuclei, and then against that too. No gain, offset or depth changes a feature.
"""

import numpy as np

from gpupath.volume.segment import weights
from gpupath.volume.segment.working import COARSE, FINE, MEDIUM

Features = dict[str, np.ndarray]

_RELATIVE = ("size", "contrast", "lightness", "brightness", "modulation", "entropy")
_TYPICAL = ("prominence", "clarity")
BLACK, _GREY = -1.35, -0.5
"""The lightness of blobs that are a sixth, and a half, as bright as their surroundings."""
_SPOTLESS = 4.0
"""A prominence or clarity beyond which more means nothing, as where the background has been set to zero."""
_RANGE = 1.0
"""Nor does more than this logarithm of a ratio to the typical nucleus's light."""
_USUAL_MODULATION, _CLEAR = -1.0, 2.0
"""A contrast of about a third of the light; and the typical clarity from which a stack plainly has nuclei."""
_CLEAR_OUTLINE, _LARGE = 1.7, 0.4
"""The `outline`, of at most 2, from which an edge is plain; and a `size` of one and a half times the nominal one."""
_FAINT, _VERY_FAINT = 2.5, 2.2
"""Significances: 12 and 9 times the noise."""


def assess(measured: Features, depths: np.ndarray, flat: bool) -> Features:
    """Complete what was measured of each candidate, and add its `score`: the log-odds that it is a nucleus.

    From 0 to 1 are `gradient_alignment`, the mean cosine between the image's gradient and the surface's normal;
    `edge_fit`, how near to the surface the edges lie; and `enclosure`, how alike the contrast is all round. The others
    are natural logarithms: `size` in nominal radii; `elongation`, and `height` along z, against that; the `visible`
    share of the surface; and the contrast over the inside's spread (`evenness`), the noise (`significance`),
    the image's grain (`prominence`) and the brighter side of the edge (`modulation`). `lightness` is the inside
    over that side, and `sharpness` the edge's slope over its contrast. `relative_` is against the stack's typical
    nucleus, whose own is `typical_`. `contrast`, `brightness` (the inside's) and `entropy` count only in that form.

    `has_spaces` is true where nuclei are dark and the stack has empty spaces, which pockets of air would look like.
    `depths` are in radii, and so is `inset`, from the nearest side of a plane.
    """
    f = dict(measured)
    whole = np.exp(f["visible"])  # the border hides the size of what it cuts
    f["outline"] = f["gradient_alignment"] + f["edge_fit"]
    f["whole_size"] = whole * f["size"]
    f["blob_significance"] = f["significance"] + f["size"]  # noise makes small blobs more easily than large ones
    has_air = f["has_spaces"].any() or (flat and _has_pockets(f))
    f["air"] = has_air * (BLACK - f["lightness"]).clip(0)
    f["plane_prominence"] = np.where(flat, f["prominence"], np.inf)  # chance makes rings more easily than shells
    f["clarity"] = weights.CLARITY.log_odds(f)

    counts = typical_weights(f)
    levelled = {name: _levelled(f[name], depths, counts) for name in ("contrast", "brightness")}
    for name in _RELATIVE:
        values = levelled.get(name, f[name])
        f[f"relative_{name}"] = values - median(values, counts)
    for name in ("contrast", "brightness"):
        f[f"relative_{name}"] = f[f"relative_{name}"].clip(-_RANGE, _RANGE)
    f["relative_size"] *= whole
    f["partly_air"] = has_air * -f["relative_lightness"]
    f |= {f"typical_{name}": np.full(len(whole), min(median(f[name], counts), _SPOTLESS)) for name in _TYPICAL}
    # A few black voxels, or a padded margin, lower every modulation alike. Where the nuclei are clear, that is undone.
    lowered = max(_USUAL_MODULATION - median(f["modulation"], counts), 0)
    f["lifted_modulation"] = f["modulation"] + lowered * (1 + np.tanh(f["typical_clarity"] - _CLEAR)) / 2
    f["score"] = weights.NUCLEUS.log_odds(f)
    return f


def _has_pockets(f: Features) -> bool:
    """Whether black blobs are a kind of their own beside grey nuclei: air, in a plane that misses the large spaces."""
    clear = (f["outline"] > _CLEAR_OUTLINE) & (f["significance"] > _VERY_FAINT)
    black, grey = clear & (f["lightness"] < BLACK), clear & (f["lightness"] > _GREY)
    between, like_nuclei = clear & ~black & ~grey, black & (f["size"] < _LARGE)
    return bool(black.any() and grey.sum() > between.sum() + like_nuclei.sum() / 4)


def smoothing_needed(features: Features) -> float:
    """More than `FINE` if, under that, the typical nucleus is both faint against the noise and poorly outlined."""
    significance, outline = (median(features[name], typical_weights(features)) for name in ("significance", "outline"))
    if significance >= _FAINT or outline >= _CLEAR_OUTLINE:
        return FINE
    return MEDIUM if significance >= _VERY_FAINT else COARSE


def typical_weights(features: Features) -> np.ndarray:
    """How much each candidate counts towards what is typical of the stack: a few clear ones outweigh many poor ones."""
    return np.logaddexp(0, features["clarity"]) ** 2 * np.exp(features["visible"]) + 1e-12


def median(values: np.ndarray, counts: np.ndarray) -> float:
    """The value below which half of the `counts` lie, or 0 if there is none."""
    return quantile(values, counts, 0.5)


def quantile(values: np.ndarray, counts: np.ndarray, share: float) -> float:
    """The value below which this share of the `counts` lies, or 0 if there is none."""
    order = np.argsort(values)
    below = np.cumsum(counts[order])
    return float(values[order[np.searchsorted(below, share * below[-1])]]) if len(values) else 0.0


def _levelled(values: np.ndarray, depths: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Without their trend along z, which is not followed beyond the nuclei, nor believed over less than a diameter."""
    shares = counts / (counts.sum() or 1)
    depths = depths - shares @ depths
    variance = shares @ depths**2
    slope = shares @ (depths * values) / (variance + 1)
    return values - slope * depths.clip(-2 * variance**0.5, 2 * variance**0.5)
