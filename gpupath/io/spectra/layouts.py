"""The layouts in which spectra are saved as text, and those with the axis down a column: wide, matrix and pairs."""

import re
from pathlib import Path

import numpy as np

from gpupath.errors import Error
from gpupath.io.spectra import axes, edges, long_tables, row_tables, sites
from gpupath.io.spectra.blocks import Block, read_block
from gpupath.io.spectra.headers import (
    find_unit,
    is_excitation,
    names_axis,
    names_channels,
    names_counter,
    titled,
    unit_of,
)
from gpupath.io.spectra.traces import (
    SHORTEST_NM,
    Channel,
    Contents,
    Origins,
    Rows,
    Traces,
    channel_of,
    emission_of,
    unnamed,
)
from gpupath.io.tables.delimited import column_name
from gpupath.io.tables.numerals import is_number

_INSTRUMENTS: dict[Rows, re.Pattern[str]] = {
    "emission": re.compile(r"\bF-\d{4}|XYDATA"),  # Hitachi, Jasco
    "excitation": re.compile(r"LabSolutions RF"),  # Shimadzu
}
_TWO_COLUMNS = re.compile(r"(?:\n(?:[-+\d.,eE ]++[\t;][-+\d.,eE ]++|[-+\d.eE]++[, ]++[-+\d.eE]++)(?=\n)){3}")
"""Three such rows in the middle of a file show one spectrum, and spare the search for other layouts."""
_LEADING_ZERO = re.compile(r"\d,0\d")
_MATRIX_CORNER = re.compile(r"|nan|0|(?:.*_)?(?:exc?|em|excitation|emission|nm)(?:_.*)?")
_LONGEST_EMISSION_NM = 1100
"""Where a silicon detector ends. Numbers beyond are more often wavenumbers or ids."""
_WIDEST_SHIFT_NM = 250
"""From the last excitation of a matrix to its first emission."""
_FEWEST_FINE_STEPS = 20
"""Fewer excitations than this are not taken 1 nm apart."""
_MOST_EXCITATIONS_PER_EMISSION = 5
_SAME_STEP_SHARE = 0.5
"""A scan of the excitation takes more of its steps than this alike."""
_BACKWARD_SHARE = 0.1
"""Of an axis' steps, how many may go back, as they do where two detectors overlap."""


def read_layout(text: str, path: Path, rows: Rows | None) -> Contents:
    """The spectra of a text file. `rows` is what the table has down its first column, if the caller knows."""
    if not _TWO_COLUMNS.match(text, text.find("\n", len(text) // 2)):
        if found := long_tables.read_long(text, path):
            return found
        if rows in (None, "spectra") and (found := row_tables.read_row_table(text, path, told=bool(rows))):
            return found
    block = read_block(text, path)
    _require_end(text, block, path)
    if rows == "spectra":
        origins = Origins(row_tables.LAYOUT, "the count of the columns", "the lack of an axis", "")
        return sites.series(origins, np.arange(1.0, block.values.shape[1] + 1), block.values, "pixel", {})
    contents = _down_columns(text, path, block._replace(values=edges.own_rows(block.values)), rows)
    for part in () if rows else contents.parts:
        edges.refuse_strays(path, part.axis)
    return contents


def _down_columns(text: str, path: Path, block: Block, rows: Rows | None) -> Contents:
    values, titles, names_above = titled(block)
    if values.shape[1] < 2 or not len(values):
        raise Error(f"{path} needs a column of wavelengths, and one for each spectrum.")
    edges.refuse_lost_point(path, block, values)
    _refuse_split_decimals(text, path, block, titles)
    alike = titles[0] and len(set(titles[::2])) == 1
    paired = len(titles) % 2 == 0 and (alike or (all(map(names_axis, titles[::2])) and not names_axis(titles[1])))
    if paired and (len(titles) > 2 or re.search(r"_E[XM]_", "".join(names_above[:1]))):
        unit, stated = find_unit(block.above, titles[0])
        origins = Origins("pairs: each spectrum beside its own axis", "every other column", stated, "the titles")
        return Contents(origins, _pairs(values, titles, names_above, unit))
    stacked = long_tables.stacked(path, values, titles, block.above)
    return stacked or _columns(path, block, *_from_axis(*_axis_first(values, titles)), rows)


def _refuse_split_decimals(text: str, path: Path, block: Block, titles: list[str]) -> None:
    """`400,52,34` under two titles is 400 and 52.34, from a program that writes a comma for both purposes."""
    if block.separator != "," or len(titles) < 3 or titles[-1] or (block.values % 1).any():
        return
    if titles[1] or _LEADING_ZERO.search(text, len(block.above)):
        raise Error(
            f"{path} has only whole numbers, in columns that lack titles, and its commas seem to be decimal marks too. "
            "Save it with decimal points, or give every column a title."
        )


def _axis_first(values: np.ndarray, titles: list[str]) -> tuple[np.ndarray, list[str]]:
    """Bring a column that is titled as the axis to the front. One before it that counts rows or seconds is dropped."""
    named = (place for place, title in enumerate(titles) if names_axis(title))
    rising = (place for place in named if axes.is_axis(values[np.isfinite(values[:, place]), place]))
    if names_axis(titles[0]) or not (place := next(rising, 0)):
        return values, titles
    counts = [axes.is_axis(each) and (axes.is_count(each) or axes.is_consecutive(each)) for each in values.T[:place]]
    spectra = [*(each for each in range(place) if not counts[each]), *range(place + 1, len(titles))]
    order = [place, *(spectra or [place - 1])]
    return values[:, order], [titles[each] for each in order]


def _from_axis(values: np.ndarray, titles: list[str]) -> tuple[np.ndarray, list[str]]:
    """The axis and the spectra, without the columns that count rows or pixels, or give the axis in another unit."""
    if len(titles) < 3 or is_excitation(titles[1]):
        return values, titles
    kept = list(range(len(titles)))
    titled_axis = names_axis(titles[1]) or names_channels(titles[1])
    if names_counter(titles[0]) and (titled_axis or (axes.is_index(values[:, 0]) and axes.is_axis(values[:, 1]))):
        del kept[0]
    if not names_axis(titles[kept[0]]):
        return values[:, kept[0] :], titles[kept[0] :]
    counters = [
        each for each in kept if titles[each] and names_counter(titles[each]) and not (values[:, each] % 1).any()
    ]
    if len(kept) - len(counters) > 1:
        kept = [each for each in kept if each not in counters]
    while len(kept) > 2 and (names_axis(titles[kept[1]]) or unit_of(titles[kept[1]]) == "eV"):
        calibrated = values[np.isfinite(values[:, kept[:2]]).all(axis=1)]
        first, second = calibrated[:, kept[:2]].T
        if not axes.is_axis(second):
            break
        # A Raman shift rises with the wavelength, and is the better axis. An energy falls with it.
        is_shift = (first[-1] - first[0]) * (second[-1] - second[0]) > 0
        values = calibrated
        del kept[0 if is_shift else 1]
    return values[:, kept], [titles[each] for each in kept]


def _require_end(text: str, block: Block, path: Path) -> None:
    """Ocean's SpectraSuite counts its rows, and closes them with a line. One must show that all are there."""
    if ">Begin Processed" in block.above and ">End Processed" not in text[len(block.above) :]:
        count = re.search(r"Number of Pixels in Processed Spectrum:\W*(\d+)", block.above)
        if not count:
            raise Error(f"{path} is cut short: the line that ends its data is missing.")
        if int(count[1]) > len(block.values):
            raise Error(f"{path} is cut short: it declares {count[1]} points, and holds {len(block.values)}.")


def _columns(path: Path, block: Block, values: np.ndarray, titles: list[str], rows: Rows | None) -> Contents:
    """A column for each channel; or a matrix, which may lie either way."""
    down, spectra = values[:, 0], values[:, 1:].T
    unit, stated = find_unit(block.above, titles[0])
    if unit in ("s", "ms", "min") and all(map(is_number, titles[1:])):
        unit = None  # the corner says what the first row is: the times of a series
    transposed = Origins("a matrix with an excitation a row", "the titles", stated, "the first column")
    if (emissions := _emissions(titles[1:])) is not None:
        return Contents(transposed, [Traces(_excitations(down), emissions, spectra.T, unit)])
    channels = _channels(titles[1:], unit)
    layout = "wide: a column for each channel"
    if unit in (None, "nm") and all(isinstance(channel, float) for channel in channels):
        across, layout = np.array(channels), "a matrix with an excitation a column"
        if (rows or _rows_of(path, block, titles[0], down, across)) == "excitation":
            return Contents(transposed, [Traces(_excitations(down), across, spectra.T, unit)])
    rises, falls = (down[1:] > down[:-1]).sum(), (down[1:] < down[:-1]).sum()
    if min(rises, falls) > max(1, _BACKWARD_SHARE * len(down)) and not (axes.is_even(down) or names_axis(titles[0])):
        raise Error(
            f"{path} has no axis: neither its first column nor its first row rises or falls. Add one; or, if each "
            "row is a spectrum and every cell a point of it, give --rows spectra (rows=)."
        )
    origins = Origins(
        layout, f"the column {titles[0]!r}" if titles[0] else "the first column", stated, "the titles" * any(titles[1:])
    )
    return Contents(origins, [Traces(channels, down, spectra, unit)])


def _channels(titles: list[str], unit: str | None) -> list[Channel]:
    """The channel of each column. Bare numbers are ids or seconds unless all of them can be excitations."""
    channels = [channel_of(title) if title else name for title, name in zip(titles, unnamed(len(titles)), strict=True)]
    if len(titles) == 1 and titles[0].isdecimal() and int(titles[0]) > _LONGEST_EMISSION_NM:
        return unnamed(1)  # the specimen's number
    if unit in (None, "nm") and all(isinstance(channel, float) for channel in channels):
        return channels
    if len(set(titles)) < len(titles) and all(isinstance(channel, str) for channel in channels) and all(titles):
        return unnamed(len(titles))  # such as their classes
    bare = [place for place, title in enumerate(titles) if is_number(title.removeprefix("X"))]
    if unit not in (None, "nm") or any(isinstance(channels[place], str) for place in bare):
        for place in bare:
            channels[place] = titles[place]
    return channels


def _pairs(values: np.ndarray, titles: list[str], above: list[str], unit: str | None) -> list[Traces]:
    """Each spectrum beside its own axis, as a Cary Eclipse saves them."""
    count = len(titles) // 2
    names = next((row for row in (above[::2], titles[1::2]) if len(set(filter(None, row))) == len(row) == count), [])
    own, spectra = values[:, ::2].T, values[:, 1::2].T
    if (own == own[0]).all():
        emissions = _emissions(names)
        if emissions is not None:
            return [Traces(_excitations(own[0]), emissions, spectra.T, unit)]
        return [Traces(list(map(channel_of, names)) or unnamed(count), own[0], spectra, unit)]
    channels: list[Channel] = list(map(channel_of, names)) or unnamed(count)
    measured = (pair[~np.isnan(pair[:, 0])] for pair in np.hsplit(values, count))
    return [
        Traces([channel], pair[:, 0], pair[None, :, 1], unit)
        for channel, pair in zip(channels, map(edges.own_rows, measured), strict=True)
    ]


def _excitations(column: np.ndarray) -> list[Channel]:
    return [nm if SHORTEST_NM <= nm < np.inf else f"{nm:g}" for nm in column.tolist()]


def _emissions(names: list[str]) -> np.ndarray | None:
    """The wavelengths of columns that are all named as emissions: each is then a scan of the excitation."""
    named = len(names) > 1 and all(map(emission_of, names))
    return np.array(list(map(emission_of, names))) if named else None


def _rows_of(path: Path, block: Block, corner: str, down: np.ndarray, across: np.ndarray) -> Rows:
    """What a matrix has down its first column."""
    if len(across) == 1:
        return "emission"
    name = column_name(corner)
    said: set[Rows] = {"excitation"} if names_channels(name) else {"emission"} if names_axis(name) else set()
    known = {rows for rows, mark in _INSTRUMENTS.items() if mark.search(block.above)}
    found = said.copy()
    # Light is emitted at longer wavelengths than those that excite it.
    starts_later, ends_later = np.sign(down.min() - across.min()), np.sign(down.max() - across.max())
    if axes.is_round(across) and not axes.is_round(down):
        found = {"emission"}  # the wavelengths of a detector's pixels, as from an Aqualog
    elif ends_later and starts_later != -ends_later:
        found.add("emission" if ends_later > 0 else "excitation")
    if len(found := found or known) == 1:
        (rows,) = found
        excitations, emissions = (across, down) if rows == "emission" else (down, across)
        stated = said or unit_of(corner)
        unclear = _is_odd(excitations, emissions) or (
            rows == "excitation" and _may_be_series(block, name, down, across)
        )
        if known or said == {"excitation"} or not (_are_ids(excitations, emissions) or (unclear and not stated)):
            return rows
    raise axes.undecided(path, down, across)


def _may_be_series(block: Block, corner: str, down: np.ndarray, across: np.ndarray) -> bool:
    """Whether the first column may hold ids, seconds or positions, though its range is that of excitations."""
    from_labspec = not corner and block.separator == "\t" and not axes.is_round(across)
    steps = np.diff(down)
    is_scan = len(steps) < axes.FEWEST_POINTS or np.mean(steps == np.median(steps)) > _SAME_STEP_SHARE
    is_set = axes.is_round(down) and is_scan and (len(down) == 1 or axes.is_ordered(down))
    # Instruments put a sample's name in the corner, but only above emissions. Other words there may head ids.
    return from_labspec or not is_set or not _MATRIX_CORNER.fullmatch(corner)


def _are_ids(excitations: np.ndarray, emissions: np.ndarray) -> bool:
    """Numbers that rise by one are excitations only in a fine scan, which reaches into the emissions."""
    is_scan = len(excitations) >= _FEWEST_FINE_STEPS and excitations.max() >= emissions.min()
    return len(excitations) > 1 and axes.is_consecutive(excitations) and not is_scan


def _is_odd(excitations: np.ndarray, emissions: np.ndarray) -> bool:
    """Whether a matrix that says nothing of itself is too unlike one of fluorescence to be taken for that."""
    return bool(
        not excitations.min() < emissions.max() <= _LONGEST_EMISSION_NM
        or emissions.min() - excitations.max() > _WIDEST_SHIFT_NM
        or len(excitations) > _MOST_EXCITATIONS_PER_EMISSION * len(emissions)
    )
