"""The long form: a row for each point, with the columns that say which spectrum it is of."""

import re
from pathlib import Path

import numpy as np

from gpupath.errors import Error
from gpupath.io.spectra import sites
from gpupath.io.spectra.axes import FEWEST_POINTS, is_ordered
from gpupath.io.spectra.headers import find_unit, names_axis, names_channels, separator_of_titles
from gpupath.io.spectra.traces import Contents, Origins, Site, Traces
from gpupath.io.tables.delimited import as_table, column_name, numbers, split_cells
from gpupath.io.tables.numerals import is_number

_LAYOUT = "long: a row for each point"
_HEADER = re.compile(r"^(?:[^,;\t|\n]*+[,;\t|]){2}.*", re.MULTILINE)
_AXIS_WORDS = re.compile(r"wave|lambda|shift|em|wl|wn|nm|cm")
_DIGIT = re.compile(r"(?<![/^-])\d(?!/)")
"""One that is not part of a unit, as it is in 1/cm and cm-1."""
_LONGEST_HEADER = 1000
_VALUE = re.compile(r"(?:intensit|value|counts|signal|absorbance|reflectance|transmittance|fluorescence).*")


def read_long(text: str, path: Path) -> Contents | None:
    """A table whose titles name the axis and the value, beside other columns; or None if it is not one."""
    if not (header := _header(text)):
        return None
    channel, axis, value = header
    table = as_table(split_cells(text, path, [column_name(title) for title in header if title]))
    units = ""
    if len(table) and sites.is_summary([cell for cell in table.iloc[-1] if not is_number(cell)]):
        table = table.iloc[:-1]
    if len(table) and not _DIGIT.search("".join(table.iloc[0][[column_name(axis), column_name(value)]])):
        units, table = table[column_name(axis)].iloc[0], table.iloc[1:]
    if table.empty:
        raise Error(f"{path} has a header and no rows.")
    positions = numbers(table, column_name(axis), path).to_numpy()
    values = numbers(table, column_name(value), path, blanks=True).to_numpy()
    names = table[column_name(channel)] if channel else None
    if names is not None and (names == "").any():
        raise Error(f"{path}, line {(names == '').idxmax()}: {names.name} is empty.")
    channels = ["spectrum"] * len(table) if names is None else sites.channels_in(names.tolist())
    unit, stated = find_unit(text[: text.find(axis)], units, axis)

    which, point = sites.codes(channels), sites.codes(positions)
    others = {name: table[name].tolist() for name in table.columns.difference(list(map(column_name, header)), False)}
    found = []
    for rows, shared in sites.groups(others, sites.codes(which * len(table) + point)):
        each = (rows[which[rows] == code] for code in np.unique(which[rows]))
        found.append(
            Site([Traces([channels[own[0]]], positions[own], values[None, own], unit) for own in each], shared)
        )
    origins = Origins(_LAYOUT, f"the column {axis!r}", stated, f"the column {channel!r}" if channel else "")
    return Contents(origins, found[0].parts) if len(found) == 1 else Contents(origins, sites=found)


def stacked(path: Path, values: np.ndarray, titles: list[str], above: str) -> Contents | None:
    """Spectra one under another, as Renishaw's WiRE writes them: time or position, then the axis and the value."""
    keys, axis = values[:, :-2], values[:, -2]
    again = np.flatnonzero(axis[2:] == axis[0])
    points = int(again[0]) + 2 if again.size else len(axis)
    if len(axis) % points or not (again.size or (keys.size and keys[0, 0] == keys[-1, 0])):
        return None
    axes, keys = axis.reshape(-1, points), keys.reshape(len(axis) // points, points, -1)
    if not (is_ordered(axes[0]) and (axes == axes[0]).all() and (keys == keys[:, :1]).all()):
        return None
    if points < FEWEST_POINTS <= len(axes) and not names_axis(titles[-2]):
        raise Error(f"{path} has a row for each point. Put titles over its columns, with `wavelength` over the axis.")
    unit, stated = find_unit(above, titles[-2])
    names = sites.column_names([title.lstrip("#") for title in titles[:-2]])
    columns = dict(zip(names, map(sites.as_cells, keys[:, 0].T), strict=True))
    origins = Origins(_LAYOUT, f"column {len(titles) - 1}", stated, "")
    return sites.series(origins, axes[0], values[:, -1].reshape(axes.shape), unit, columns)


def _header(text: str) -> tuple[str, str, str] | None:
    """The titles of the channel, which may be lacking, of the axis and of the value."""
    for line in _HEADER.finditer(text, 0, 4000):
        if not _AXIS_WORDS.search(line[0].lower()) or len(line[0]) > _LONGEST_HEADER:
            continue
        separator = separator_of_titles(line[0])
        titles = [cell.strip(' "') for cell in line[0].split(separator)]
        names = list(map(column_name, titles))
        axes = [place for place, name in enumerate(names) if names_axis(name)]
        if not axes or len(set(filter(None, names))) < max(3, sum(map(bool, names))) or line[0].startswith("#"):
            continue
        channel = next((place for place, name in enumerate(names) if names_channels(name)), None)
        rest = [place for place, name in enumerate(names) if name and place not in (channel, axes[0])]
        value = rest if len(rest) == 1 else [place for place in rest if _VALUE.fullmatch(names[place])]
        value = value or rest[-1:] * (rest[-1:] == [axes[0] + 1])
        if len(value) == 1 and (channel is not None or _is_long(text[line.end() :], separator, axes[0])):
            return "" if channel is None else titles[channel], titles[axes[0]], titles[value[0]]
    return None


def _is_long(body: str, separator: str, axis: int) -> bool:
    """Whether the axis comes again and again, or the first column names one spectrum throughout."""
    if axis == 0 and (first := re.search(rf"\n *\d[^{separator}\n]*+.", body)) and body.count(first[0]) == 1:
        return False  # the common case, told without splitting
    rows = [row for line in body.split("\n") if len(row := line.split(separator, axis + 1)) > axis and row[axis]]
    return len(rows) > 1 and (
        len({row[axis] for row in rows}) <= 0.6 * len(rows) or (len({row[0] for row in rows}) == 1 and bool(rows[0][0]))
    )
