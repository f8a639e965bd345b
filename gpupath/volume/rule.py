"""The automatic rule: how much each candidate looks like a nucleus, when nobody has said what one looks like."""

import numpy as np

from gpupath.volume.candidates import FEATURES, Candidates

_RELATIVE = ("contrast", "lightness", "brightness", "entropy")
"""Features that say little until they are compared with those of the stack's clearest nuclei."""


def assess(candidates: Candidates) -> dict[str, np.ndarray]:
    """Each candidate's features, some now relative to the stack's typical nucleus, and its `score`: a nucleus above 0."""
    f = dict(zip(FEATURES, candidates.features.T, strict=True))
    score = (
        10 * (f["facing"] + f["fitting"] - 1.4)
        + 0.7 * f["seen"]
        + 3 * _short_of(f["size"], -0.25)
        + _short_of(f["evenness"], 1.6)
        + 8 * _short_of(f["significance"], 1.7)
    )
    if len(candidates):
        weights = score.clip(1e-9) * np.exp(f["seen"])
        f |= {name: f[name] - np.quantile(f[name], 0.5, weights=weights, method="inverted_cdf") for name in _RELATIVE}
    return f | {"score": score + 3 * _short_of(f["contrast"], -0.6) + 8 * _short_of(f["lightness"], -0.3)}


def _short_of(values: np.ndarray, enough: float) -> np.ndarray:
    return np.minimum(values - enough, 0)
