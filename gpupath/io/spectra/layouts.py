"""The layouts in which spectra are saved as text: long, wide, an excitation-emission matrix, and pairs of columns."""

import re
from pathlib import Path

import numpy as np

from gpupath.errors import Error
from gpupath.io.spectra.blocks import SPACES, Block, read_block
from gpupath.io.spectra.traces import SHORTEST_NM, Channel, Rows, Traces, channel_of, emission_of, unit_of, unnamed
from gpupath.io.tables.delimited import as_table, column_name, numbers, spellings, split_cells

_EXCITATION = re.compile(r"(?:channel|excitation|exc?)(?:_wavelength)?(?:_nm)?")
_AXIS = re.compile(
    r"(?:emission|em)(?:_wavelength)?(?:_nm)?|(?:wavelength|wavenumber|wave|lambda|wl|raman_shift|nm)(?:_\w*)?"
)
_COUNTERS = ("", "index", "no", "pixel", "unnamed_0")
"""The titles of a first column that only numbers the rows."""
_UNIT_CELL = re.compile(r"[\[(]?(?:nm|1/cm|cm-1)[\])]?")
_LONG_HEADER = re.compile(r"^.*(?:channel|exc?(?:itation)?)(?![a-z]).*$", re.MULTILINE)
_INSTRUMENTS: dict[Rows, re.Pattern[str]] = {
    "emission": re.compile(r"\bF-\d{4}|XYDATA"),  # Hitachi, Jasco
    "excitation": re.compile(r"LabSolutions RF"),  # Shimadzu
}


def read_layout(text: str, path: Path, rows: Rows | None) -> list[Traces]:
    """The spectra of a text file. `rows` is what a matrix has down its first column, if the caller knows."""
    if columns := _long_columns(text):
        return _long(text, path, *columns)
    block = read_block(text, path)
    if ">Begin Processed" in block.above and ">End Processed" not in text[len(block.above) :]:  # Ocean Optics
        raise Error(f"{path} is cut short: the line that ends its data is missing.")
    values, titles, names_above = _titled(block)
    if len(titles) > 2 and column_name(titles[0]) in _COUNTERS and _AXIS.fullmatch(column_name(titles[1])):
        values, titles = values[:, 1:], titles[1:]
    if values.shape[1] < 2 or not len(values):
        raise Error(f"{path} needs a column of wavelengths, and one for each spectrum.")
    stated = re.search(r"XUNITS.*", block.above)
    unit = unit_of(stated[0] if stated else titles[0])
    paired = len(titles) % 2 == 0 and len(set(titles[::2])) == 1 and titles[0]
    if paired and (len(titles) > 2 or re.search(r"_E[XM]_", "".join(names_above[:1]))):
        return _pairs(values, titles, names_above, unit)

    axis, spectra = values[:, 0], values[:, 1:].T
    channels = [
        channel_of(title) if title else name for title, name in zip(titles[1:], unnamed(len(spectra)), strict=True)
    ]
    if (emissions := _emissions(titles[1:])) is not None:
        return [Traces(_excitations(axis), emissions, spectra.T, unit)]
    if unit == "nm" and all(isinstance(channel, float) for channel in channels):
        across = np.array(channels)
        if (rows or _rows_of(path, block, titles[0], axis, across)) == "excitation":
            return [Traces(_excitations(axis), across, spectra.T)]
    return [Traces(channels, axis, spectra, unit)]


def _long_columns(text: str) -> tuple[str, str, str] | None:
    """The names of the channel, the axis and the value, if a header has just such columns."""
    for line in _LONG_HEADER.findall(text[:4000].lower()):
        names = [column_name(cell) for cell in re.split(r"[,;\t|]", line)]
        channel, axis = (next(filter(pattern.fullmatch, names), None) for pattern in (_EXCITATION, _AXIS))
        rest = [name for name in names if name not in (channel, axis, "")]
        value = rest if len(rest) == 1 else [name for name in rest if name.startswith(("intensity", "value", "counts"))]
        if channel and axis and len(value) == 1:
            return channel, axis, value[0]
    return None


def _long(text: str, path: Path, channel: str, axis: str, value: str) -> list[Traces]:
    table = as_table(split_cells(text, path, [channel, axis, value]))
    if (table[channel] == "").any():
        raise Error(f"{path}, line {(table[channel] == '').idxmax()}: {channel} is empty.")
    positions, values = numbers(table, axis, path).to_numpy(), numbers(table, value, path, blanks=True).to_numpy()
    named = {name: channel_of(usual) for name, usual in spellings(table[channel].tolist()).items()}
    channels = table[channel].astype(object).map(named)
    groups = channels.groupby(channels, sort=False).indices
    unit = unit_of(axis.replace("_1_cm", " 1/cm").replace("_cm_1", " 1/cm"))
    return [Traces([name], positions[rows], values[None, rows], unit) for name, rows in groups.items()]


def _titled(block: Block) -> tuple[np.ndarray, list[str], list[str]]:
    """The numbers without an empty margin, a title for each column, and the cells of the line above the titles."""
    margin = int(np.isnan(block.values).all(axis=0).argmin()) if np.isnan(block.values[0, 0]) else 0
    values = block.values[:, margin:]
    if _starts_with_titles(values):
        return values[1:], ["", *map(repr, values[0, 1:].tolist())], []
    width = values.shape[1]
    nearest, second, third = (_trimmed(cells[margin:]) for cells in block.titles(3))
    titles = _title_row(nearest, second, third, width) if nearest else []
    corner = column_name(titles[0]) if titles else ""
    if len(titles) > width and block.separator == SPACES:
        excitations = titles[1 - width :]  # after a corner of several words
        titles = [" ".join(titles[: 1 - width]), *excitations] if all(map(_is_excitation, excitations)) else []
    elif len(titles) != width and corner and not _AXIS.fullmatch(corner):
        titles = []
    if len(titles) > width:  # the last columns were not measured
        values = np.pad(values, [(0, 0), (0, len(titles) - width)], constant_values=np.nan)
    return values, titles + [""] * (width - len(titles)), second


def _title_row(nearest: list[str], second: list[str], third: list[str], width: int) -> list[str]:
    """The titles, from the three lines above a block of `width` columns."""
    corner = nearest[0]
    if _UNIT_CELL.fullmatch(corner) and len(second) == width and not second[0].endswith(":"):
        return [f"{second[0]} {corner}", *second[1:]]
    if not corner and second and _UNIT_CELL.fullmatch(second[0]):
        # Origin, in which Horiba's software runs, writes names, units and comments. Either may be the excitations.
        return [second[0], *(third if len(third) == width and not _is_excitation(nearest[1]) else nearest)[1:]]
    if len(nearest) == width - 1 > 1 and _is_excitation(corner):
        return ["", *nearest]
    is_setting = len(nearest) == 2 and (corner.endswith((":", "=")) or (corner and nearest[1][0].isdigit()))
    return [] if is_setting and not _AXIS.match(column_name(corner)) else nearest


def _is_excitation(title: str) -> bool:
    return isinstance(channel_of(title), float)


def _starts_with_titles(values: np.ndarray) -> bool:
    """Whether the first row holds wavelengths, with nothing in its corner or with a 0 there, as MATLAB writes it."""
    if min(values.shape) < 2:
        return False
    return bool(np.isnan(values[0, 0]) or (values[0, 0] == 0 and min(values[0, 1], values[1, 0]) >= SHORTEST_NM))


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _pairs(values: np.ndarray, titles: list[str], above: list[str], unit: str) -> list[Traces]:
    """Each spectrum beside its own axis, as a Cary Eclipse saves them."""
    count = len(titles) // 2
    names = next((row for row in (above[::2], titles[1::2]) if len(set(filter(None, row))) == len(row) == count), [])
    axes, spectra = values[:, ::2].T, values[:, 1::2].T
    if (axes == axes[0]).all():
        emissions = _emissions(names)
        if emissions is not None:
            return [Traces(_excitations(axes[0]), emissions, spectra.T, unit)]
        return [Traces(list(map(channel_of, names)) or unnamed(count), axes[0], spectra, unit)]
    channels: list[Channel] = list(map(channel_of, names)) or unnamed(count)
    return [
        Traces([channel], axis[~np.isnan(axis)], spectrum[None, ~np.isnan(axis)], unit)
        for channel, axis, spectrum in zip(channels, axes, spectra, strict=True)
    ]


def _excitations(column: np.ndarray) -> list[Channel]:
    return [nm if SHORTEST_NM <= nm < np.inf else f"{nm:g}" for nm in column.tolist()]


def _emissions(names: list[str]) -> np.ndarray | None:
    """The wavelengths of columns that are all named as emissions: each is then a scan of the excitation."""
    named = len(names) > 1 and all(map(emission_of, names))
    return np.array(list(map(emission_of, names))) if named else None


def _is_round(wavelengths: np.ndarray) -> bool:
    return not (wavelengths % 0.25).any()


def _rows_of(path: Path, block: Block, corner: str, down: np.ndarray, across: np.ndarray) -> Rows:
    """What a matrix has down its first column."""
    if len(across) == 1 or (_is_round(across) and not _is_round(down)):
        return "emission"  # the wavelengths of a detector's pixels, as from an Aqualog
    name = column_name(corner)
    said: set[Rows] = (
        {"excitation"} if _EXCITATION.fullmatch(name) else {"emission"} if _AXIS.fullmatch(name) else set()
    )
    # Light is emitted at longer wavelengths than those that excite it.
    starts_later, ends_later = np.sign(down.min() - across.min()), np.sign(down.max() - across.max())
    if ends_later and starts_later != -ends_later:
        said.add("emission" if ends_later > 0 else "excitation")
    said = said or {rows for rows, mark in _INSTRUMENTS.items() if mark.search(block.above)}
    if len(said) == 1:
        return said.pop()
    raise Error(
        f"{path} has {down.min():g} to {down.max():g} nm down its rows and {across.min():g} to {across.max():g} nm "
        "across, and does not say which is the excitation. Say what the rows are with --rows (rows=): emission or "
        "excitation."
    )
