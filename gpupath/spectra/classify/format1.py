"""The classifier of a model of format 1, in today's terms. It gives the same probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpupath.spectra.classify.layout import Layout


def converted(tree: Mapping[str, Any]) -> dict[str, Any]:
    """The tree that `SiteClassifier.from_tree` reads. The stored one is left as it is."""
    layout = Layout.from_tree(tree["layout"])
    rules = [
        {"columns": layout.only(rule["channels"])[1], "centre": rule["pca"]["mean"], "axes": rule["pca"]["axes"]}
        | rule["distances"]
        for rule in tree["rules"]
    ]
    estimator = _envelope(tree["envelope" if rules else "standard"]) | {
        "classes": tree["classes"],
        "machines": rules or tree["machines"],
        "sigmoids": tree["sigmoids"],
        "standardises": not rules,
    }
    same = {name: tree[name] for name in ("layout", "form", "profile", "priors")}
    return same | {"estimator": estimator, "envelope": _envelope(tree["envelope"])}


def _envelope(rows: np.ndarray) -> dict[str, Any]:
    mean, scale, low, high = rows
    return {"mean": mean, "scale": scale, "low": (low - mean) / scale, "high": (high - mean) / scale}
