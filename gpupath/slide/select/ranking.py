"""From each object's probability to the cells to visit, and the slide's verdict."""

from collections.abc import Iterable, Mapping

import numpy as np

from gpupath.records import Verdict
from gpupath.slide.select.selector import Columns
from gpupath.slide.select.travel import travel_order
from gpupath.slide.settings import CLASSES

ADEQUATE = "adequate"
_TOO_FEW = "too few suitable cells"


def fit_to_visit(objects: Columns) -> np.ndarray:
    """Whether each object is a suitable cell that is whole, like those of training, nucleated, and not vetoed.

    The `label` carries the model's threshold.
    """
    fit = np.asarray(objects["label"] == CLASSES[0])
    for flag in ("at_border", "unusual", "no_nucleus", "vetoed"):
        if flag in objects:
            fit = fit & ~np.asarray(objects[flag], bool)
    return fit


def visits(objects: Columns, best: int) -> np.ndarray:
    """For objects in order of rank: each one's place on the stage's route through the `best` cells, from 1, or 0."""
    fit = fit_to_visit(objects)
    chosen, visit = np.flatnonzero(fit)[:best], np.zeros(len(fit), int)
    places = np.column_stack([objects["y_px"], objects["x_px"]])[chosen]
    visit[chosen[travel_order(places)]] = range(1, len(chosen) + 1)
    return visit


def ranked(objects: Mapping[str, np.ndarray], best: int) -> dict[str, np.ndarray]:
    """The objects with the likeliest first, and the columns `rank`, `selected` and `visit`."""
    order = np.lexsort((objects["id"], -objects["probability"]))
    columns = {name: column[order] for name, column in objects.items()}
    visit = visits(columns, best)
    first = {"id": columns["id"], "rank": np.arange(1, len(order) + 1)}
    first |= {"probability": columns["probability"], "label": columns["label"], "selected": visit > 0, "visit": visit}
    return first | columns


def adequacy(objects: Columns, min_cells: int, reasons: Iterable[str]) -> Verdict:
    """`adequate` if, more likely than not, `min_cells` of the cells that are fit to visit are truly suitable.

    `reasons` withhold the verdict. One about the number of cells, from an earlier verdict, is worked out afresh.
    """
    reasons = [reason for reason in reasons if not reason.startswith(_TOO_FEW)]
    fit = fit_to_visit(objects)
    cells = np.asarray(objects["probability"])[fit]
    chance = _chance_of_at_least(min_cells, cells)
    if len(fit) and chance < 0.5:
        doubt = f"; the chance that so many of them are truly suitable is {np.floor(100 * chance):.0f} %"
        count = f"{len(cells)} of {len(fit)} objects, and {min_cells} are needed"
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
