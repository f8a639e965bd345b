"""The classifier of a model of format 1, in today's terms. It gives the same probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpupath.spectra.classify.layout import Layout

_RECIPES = {"components": "scaled", "shapes": "shapes", "intensities": "none"}


def converted(tree: Mapping[str, Any]) -> dict[str, Any]:
    """The tree that `SiteClassifier.from_tree` reads. The stored one is left as it is."""
    layout = Layout.from_tree(tree["layout"])
    rules = [
        {"columns": layout.only(rule["channels"])[1], "centre": rule["pca"]["mean"], "axes": rule["pca"]["axes"]}
        | rule["distances"]
        for rule in tree["rules"]
    ]
    estimator: dict[str, Any] = _envelope(tree["envelope" if rules else "standard"]) | {
        "classes": tree["classes"],
        "machines": rules or tree["machines"],
        "sigmoids": tree["sigmoids"],
        "standardises": not rules,
    }
    form, means = tree["form"], estimator["mean"][None]
    spreads = means[:, -len(layout.channels) :]  # of `shapes`, the last features are the log deviations
    return {name: tree[name] for name in ("layout", "profile", "priors")} | {
        "method": "mahalanobis" if rules else "svm",
        "recipes": [_RECIPES[form]],
        "estimator": estimator,
        "envelope": _envelope(tree["envelope"]),
        "usual_levels": layout.pooled(np.exp(2 * spreads)) if form == "shapes" else layout.levels(means),
    }


def _envelope(rows: np.ndarray) -> dict[str, Any]:
    mean, scale, low, high = rows
    return {"mean": mean, "scale": scale, "low": (low - mean) / scale, "high": (high - mean) / scale}
