"""The cells that a run visits, taken from a slide's result and brought to where they now lie on the stage."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpupath.errors import Error
from gpupath.io.tables.delimited import numbers, read_table
from gpupath.options import Options
from gpupath.pipeline import load

_MISFIT_UM = 15.0
"""How far a landmark may lie from where the fit puts it. A cell is about 50 um wide, and is centred by eye."""
_LEVER = 5.0
"""How many times further from the landmarks than they are spread a cell may lie. Their errors grow as much."""


class Target(Options):
    """A cell to visit."""

    x_um: float
    y_um: float
    id: int | None = None
    """With `rank` and `probability`, from its row in the slide's result."""
    rank: int | None = None
    probability: float | None = None


def open_slide(path: Path) -> Any:
    """A `slide.Result`, which no other pipeline may import, whose positions may drive a stage."""
    slide: Any = load(path)
    if getattr(slide, "pipeline", "") != "slide" or not hasattr(slide, "objects"):
        raise Error(f"{path} is not the result of a slide. `gpupath slide analyze --model ... --out` makes one.")
    if "selected" not in slide.objects or not slide.objects["selected"].any():
        raise Error(f"{path} has no selected cells: {slide.verdict}.")
    if slide.positions_withheld:
        raise Error(f"{path} withholds its stage positions, because {slide.positions_withheld}.")
    return slide


def targets(slide: Any, spares: int, offset_um: tuple[float, float], landmarks: Path | None) -> list[Target]:
    """The selected cells in travel order, and then the next best by rank.

    `landmarks` were seen through the objective that measures, so they take the place of `offset_um` (y, x).
    """
    cells = pd.concat([slide.cells, slide.next_best.head(spares)])
    places = _places(cells)
    places = _registered(places, slide.objects, landmarks) if landmarks else places + complex(*offset_um[::-1])
    return [
        Target(x_um=round(place.real, 3), y_um=round(place.imag, 3), **known)
        for place, known in zip(places.tolist(), cells[["id", "rank", "probability"]].to_dict("records"), strict=True)
    ]


def _places(objects: pd.DataFrame) -> np.ndarray:
    return objects[["stage_x_um", "stage_y_um"]].to_numpy() @ (1, 1j)


def _registered(places: np.ndarray, objects: pd.DataFrame, path: Path) -> np.ndarray:
    """`places`, as complex numbers, after the turn and shift that best bring the landmarks to where they are now."""
    table = read_table(path, ["id", "x_um", "y_um"])
    ids, x_um, y_um = (numbers(table, column, path).to_numpy() for column in ("id", "x_um", "y_um"))
    if len(set(ids)) < 2 or not set(ids) <= set(objects["id"]):
        raise Error(f"{path} must give the id of two or more objects of the slide's result, and where each is now.")
    before, now = _places(objects.set_index("id").loc[ids]), x_um + 1j * y_um
    turn = np.exp(1j * np.angle(np.vdot(before - before.mean(), now - now.mean())))

    def moved(points: np.ndarray) -> np.ndarray:
        return (points - before.mean()) * turn + now.mean()

    if (misfit := np.abs(moved(before) - now).max()) > _MISFIT_UM:
        raise Error(
            f"No turn and shift of the slide brings the cells of {path} to these places: one is {misfit:.0f} um off. "
            "Check their ids, and that the slide lies face up."
        )
    if np.abs(places - before.mean()).max() > _LEVER * np.abs(before - before.mean()).max():
        raise Error(f"The cells of {path} are too close together to place the others. Take some that are far apart.")
    return moved(places)
