"""From each object's probability to the cells to visit, and the slide's verdict."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gpupath.records import Verdict
from gpupath.slide.select.travel import travel_order
from gpupath.slide.settings import CLASSES

ADEQUATE = "adequate"
_TOO_FEW = "too few suitable cells"


def fit_to_visit(objects: pd.DataFrame) -> np.ndarray:
    """Whether each object is a suitable cell that is whole, like those of training, nucleated, and not vetoed.

    The `label` carries the model's threshold.
    """
    fit = np.asarray(objects["label"] == CLASSES[0])
    for flag in ("at_border", "unusual", "no_nucleus", "vetoed"):
        if flag in objects:
            fit = fit & ~objects[flag].to_numpy(bool)
    return fit


def visits(objects: pd.DataFrame, best: int) -> np.ndarray:
    """For objects in order of rank: each one's place on the stage's route through the `best` cells, from 1, or 0."""
    chosen = np.flatnonzero(fit_to_visit(objects))[:best]
    visit = np.zeros(len(objects), int)
    visit[chosen[travel_order(objects[["y_px", "x_px"]].to_numpy()[chosen])]] = range(1, len(chosen) + 1)
    return visit


def ranked(objects: pd.DataFrame, best: int) -> pd.DataFrame:
    """The objects with the likeliest first, and the columns `rank`, `selected` and `visit`."""
    objects = objects.sort_values(["probability", "id"], ascending=[False, True], ignore_index=True)
    visit = visits(objects, best)
    objects.insert(1, "rank", np.arange(1, len(objects) + 1))
    objects.insert(4, "selected", visit > 0)
    objects.insert(5, "visit", visit)
    return objects


def adequacy(objects: pd.DataFrame, min_cells: int, reasons: Iterable[str]) -> Verdict:
    """`adequate` if, more likely than not, `min_cells` of the cells that are fit to visit are truly suitable.

    `reasons` withhold the verdict. One about the number of cells, from an earlier verdict, is worked out afresh.
    """
    reasons = [reason for reason in reasons if not reason.startswith(_TOO_FEW)]
    cells = objects["probability"].to_numpy()[fit_to_visit(objects)]
    chance = _chance_of_at_least(min_cells, cells)
    if len(objects) and chance < 0.5:
        doubt = f"; the chance that so many of them are truly suitable is {np.floor(100 * chance):.0f} %"
        count = f"{len(cells)} of {len(objects)} objects, and {min_cells} are needed"
        reasons.insert(0, f"{_TOO_FEW}: {count}{doubt * (len(cells) >= min_cells)}")
    return Verdict.of({ADEQUATE: chance}, reasons)


def _chance_of_at_least(count: int, probabilities: np.ndarray) -> float:
    """That `count` or more of these independent events happen. The likeliest come first."""
    if len(probabilities) < count:
        return 0.0
    fewer = np.ones(1)
    for probability in probabilities:
        fewer = np.convolve(fewer, [1 - probability, probability])[:count]
        if fewer.sum() < 1e-12:
            break
    return float(np.clip(1 - fewer.sum(), 0, 1))
