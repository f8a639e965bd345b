"""The numbers behind a figure, read back from what it draws, so that the two cannot differ."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.figure import Figure

_MOST_POINTS = 20_000
"""A figure with more has none beside it: `gpupath export` gives those."""


def plotted(figure: Figure) -> pd.DataFrame:
    """A row for each point of each line, scatter and set of bars: `panel`, `series`, `x` and `y`."""
    found = [
        (axes.get_title() or axes.get_ylabel() or axes.get_xlabel() or f"panel {place}", *series)
        for place, axes in enumerate(figure.axes, 1)
        for series in _series(axes)
    ]
    if not 0 < sum(len(x) for _, _, x, _ in found) <= _MOST_POINTS:
        return pd.DataFrame()
    return pd.concat(
        pd.DataFrame({"panel": panel, "series": f"series {number}" if name[:1] in "_" else name, "x": x, "y": y})
        for number, (panel, name, x, y) in enumerate(found, 1)
    )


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
