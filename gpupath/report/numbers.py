"""The numbers behind a figure, read back from what it draws, so that the two cannot differ."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

_MOST_POINTS = 20_000
"""A figure with more has none beside it: `gpupath export` gives those."""
_WORDS = re.compile(r"^(?![-−]?[\d.]).")


def plotted(figure: Figure) -> pd.DataFrame:
    """A row for each point of each line, scatter and set of bars: `panel`, `series`, `x` and `y`."""
    found = [
        (_title(axes) or f"panel {place}", name, _named(axes.xaxis, x), _named(axes.yaxis, y))
        for place, axes in enumerate(figure.axes, 1)
        for name, x, y in _series(axes)
    ]
    if not 0 < sum(len(x) for _, _, x, _ in found) <= _MOST_POINTS:
        return pd.DataFrame()
    return pd.concat(
        pd.DataFrame({"panel": panel, "series": f"series {number}" if name[:1] in "_" else name, "x": x, "y": y})
        for number, (panel, name, x, y) in enumerate(found, 1)
    )


def _title(axes: Axes) -> str:
    return axes.get_title() or axes.get_ylabel() or axes.get_xlabel()


def _named(axis: Axis, values: np.ndarray) -> np.ndarray:
    """On an axis of names, such as groups or features, a point has the name that it stands nearest to."""
    names = np.array([label.get_text() for label in axis.get_ticklabels()], object)
    if not isinstance(axis.get_major_locator(), FixedLocator) or not any(map(_WORDS.search, names)):
        return values
    return names[np.abs(np.subtract.outer(values, axis.get_ticklocs())).argmin(axis=1)]


def _series(axes: Axes) -> Iterator[tuple[Any, ...]]:
    for line in axes.lines:
        if line.get_transform() == axes.transData:
            yield str(line.get_label()), *np.asarray(line.get_xydata()).T
    for points in axes.collections:
        if isinstance(points, PathCollection):
            yield str(points.get_label()), *np.asarray(points.get_offsets()).T
    for bars in axes.containers:
        if isinstance(bars, BarContainer):
            upright = bars.orientation == "vertical"
            places = np.array([bar.get_center()[0 if upright else 1] for bar in bars])
            values = np.asarray(bars.datavalues)
            yield str(bars.get_label()), *((places, values) if upright else (values, places))
