"""Which of a table's rows belong together: the points of a spectrum, and the channels of a site."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gpupath.io.spectra.headers import names_channels
from gpupath.io.spectra.traces import Channel, Contents, Origins, Site, Traces, channel_of
from gpupath.io.tables.delimited import column_name, spellings

Columns = Mapping[str, Sequence[str]]

_REPEATED_SHARE = 0.25
"""Where more of the rows repeat one, with nothing to tell them apart, they are further measurements."""


def series(origins: Origins, axis: np.ndarray, values: np.ndarray, unit: str | None, columns: Columns) -> Contents:
    """`values` (spectrum, axis) as sites. Each is one spectrum, unless a column gives several channels."""
    column = next(filter(names_channels, columns), None)
    channels = channels_in(columns[column]) if column else []
    if len(set(channels)) < 2:
        return alike(origins, ["spectrum"], axis, values[:, None], unit, columns)
    others = {name: cells for name, cells in columns.items() if name != column}
    sites = [
        Site([Traces([channels[row] for row in rows], axis, values[rows], unit)], shared)
        for rows, shared in groups(others, codes(channels))
    ]
    return Contents(origins._replace(channels=f"the column {column!r}"), sites=sites)


def alike(
    origins: Origins, channels: list[Channel], axis: np.ndarray, values: np.ndarray, unit: str | None, columns: Columns
) -> Contents:
    """`values` (site, channel, axis) as sites that all have the same channels."""
    sites = [
        Site([Traces(channels, axis, own, unit)], {name: cells[row] for name, cells in columns.items()})
        for row, own in enumerate(values)
    ]
    return Contents(origins, sites=sites)


def channels_in(cells: Sequence[str]) -> list[Channel]:
    """The channel that each cell names."""
    named = {name: channel_of(usual) for name, usual in spellings(cells).items()}
    return [named.get(cell, "spectrum") for cell in cells]


def codes(cells: Sequence[object] | np.ndarray) -> np.ndarray:
    """A whole number for each cell, from 0 in the order of first appearance. Equal cells have the same."""
    return np.asarray(pd.factorize(cells if isinstance(cells, np.ndarray) else np.array(cells, object))[0])


def groups(columns: Columns, within: np.ndarray) -> list[tuple[np.ndarray, dict[str, str]]]:
    """The rows of each site, with the cells that they share. `within` codes a row's place in its site.

    A site has each place once. The columns that bring this about are the ones that tell sites apart; one with a value
    of its own on nearly every row, such as an error bar or a clock, cannot be among them.
    """

    def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return codes(first * (second.max() + 1) + second)

    def repeats(site: np.ndarray) -> int:
        return int(len(within) - 1 - joined(site, within).max())

    coded = {name: codes(list(map(spellings(cells).get, cells, cells))) for name, cells in columns.items()}
    most = min(2 * np.bincount(within).max(), len(within) - 1)
    site = np.zeros(len(within), int)
    left = repeats(site)
    for key in sorted((each for each in coded.values() if each.max() < most), key=np.max, reverse=True):
        if left and (fewer := repeats(finer := joined(site, key))) < left:
            site, left = finer, fewer
    if left > _REPEATED_SHARE * len(within):
        site = joined(site, pd.Series(site).groupby(joined(site, within)).cumcount().to_numpy())
    shared = [name for name, key in coded.items() if joined(site, key).max() == site.max()]
    found = np.split(np.argsort(site, kind="stable"), np.cumsum(np.bincount(site))[:-1])
    return [(rows, {name: columns[name][rows[0]] for name in shared}) for rows in found]


def is_summary(cells: Sequence[str]) -> bool:
    """Whether a table's last row, without its numbers, is a spreadsheet's total and no spectrum."""
    return [column_name(cell) for cell in cells if cell] in (["total"], ["sum"], ["mean"], ["average"])


def as_cells(values: np.ndarray) -> list[str]:
    """Numbers as a table would show them."""
    return ["" if np.isnan(value) else f"{value:.15g}" for value in values.tolist()]


def column_names(titles: Sequence[str]) -> list[str]:
    """`titles`, with a name for each column that has none, or has that of an earlier one."""
    return [
        title if title and title not in titles[:place] else f"column {place + 1}" for place, title in enumerate(titles)
    ]
