"""What the lines above a table of spectra say: which column is which, and the unit of the axis."""

import re

import numpy as np

from gpupath.io.spectra.blocks import SPACES, Block
from gpupath.io.spectra.traces import SHORTEST_NM, channel_of
from gpupath.io.tables.delimited import column_name
from gpupath.io.tables.numerals import is_number

# These match a title after `column_name`.
_EXCITATION = re.compile(r"(?:channel|excitation|exc?)(?:_wavelengths?)?(?:_nm)?")
_AXIS = re.compile(
    r"(?:emission|em)(?:_wavelengths?)?(?:_nm)?|(?:wave_?lengths?|wave_?numbers?|wave|lambda|wl|wn|raman_?shifts?"
    r"|x_axis|nm|(?:rel_)?(?:1_cm|cm_?1))(?:_\w*)?"
)
_COUNTER = re.compile(r"|index|no|point|unnamed_0|[xy]?pixels?|row|column|frame|roi")

_UNITS = {
    "nm": r"(?<![a-z])(?<!\d{3})(?<!\d{3} )nm(?![a-z])|nanomet",  # `785 nm` is the laser's
    "1/cm": r"1[/_]cm|cm[ _]?\^?\{?[-−⁻_][1¹]|wave.?number|raman.?shift|^wn(?![a-z])|^#wave$",  # `#Wave`: Renishaw
    "um": r"(?<![a-z])[uµμ]m(?![a-z])|micro(?:n|met)",
    "eV": r"(?<![a-z])ev(?![a-z])",
    "pixel": r"pixel|^px(?![a-z])",
    "s": r"^s(?:ec(?:onds?)?)?$",
    "Å": r"^å$|[aå]ngstr",
}
_BRACKETED = re.compile(r"[\[(]\s*([^\[\]()]+?)\s*[\])]$")
_OTHER_UNIT = re.compile(r"[kMGT]?Hz|[mk]eV|[nuµμm]s|min|ppm|m/z")
_UNIT_CELL = re.compile(r"[\[(]?(?:rel\.? ?)?(?:nm|1/cm|cm\^?[-−⁻][1¹]|[uµμ]m|m?eV|px|s)[\])]?")
_STATED = re.compile(
    r'^[#"\s]*(x[ _-]?(?:axis)?[ _-]?(?:units?|mode)|axisunit\[1\])[\s"]*?[=:,;\t][ \t=:,;"]*([^\n\t,;"]+)',
    re.IGNORECASE | re.MULTILINE,
)
"""As JCAMP-DX, Jasco, Shimadzu, WITec, OceanView and LabSpec state the unit."""
_NO_UNIT = re.compile(r"[\[(]?(?:[-–—]+|n/?a|nan|none)?[\])]?", re.IGNORECASE)
_HEADER_ROWS = 6
"""Of names, units and notes, above a block."""


def unit_of(title: str) -> str | None:
    """The unit that the title of an axis names, if any. What it has in brackets comes first."""
    for words in [*_BRACKETED.findall(title[-100:]), title.strip()]:
        if _OTHER_UNIT.fullmatch(words):
            return str(words)
        if known := next((unit for unit, pattern in _UNITS.items() if re.search(pattern, words.lower())), None):
            return known
    return None


def declared_unit(words: str) -> str | None:
    """The unit that a field for it holds. One that is not known keeps its name, as it is not nm."""
    return unit_of(words) or (None if "wavelength" in words.lower() else words.strip().lower()[:30] or None)


def find_unit(above: str, *titles: str) -> tuple[str | None, str]:
    """The unit of the axis and where it is stated: in the lines `above` the table, or in one of its `titles`."""
    if (
        ("unit" in above.lower() or "mode" in above.lower())
        and (stated := _STATED.search(above))
        and (unit := declared_unit(stated[2]))
    ):
        return unit, f"the header's {stated[1]}"
    return next(((unit, f"the title {title!r}") for title in titles if (unit := unit_of(title))), (None, ""))


def names_axis(title: str) -> bool:
    """Whether a column's title is that of an axis, as `Wavelength (nm)` and `Raman shift` are."""
    return _AXIS.fullmatch(column_name(title)) is not None


def names_channels(title: str) -> bool:
    """Whether a column's title is `channel`, `excitation` or the like."""
    return _EXCITATION.fullmatch(column_name(title)) is not None


def names_counter(title: str) -> bool:
    """Whether a column's title is that of a table's index, or of a place on the detector."""
    return _COUNTER.fullmatch(column_name(title)) is not None


def is_unit(cell: str) -> bool:
    """Whether a cell holds the unit of an axis and nothing else."""
    return _UNIT_CELL.fullmatch(cell) is not None


def is_excitation(title: str) -> bool:
    """Whether a title could name an excitation."""
    return isinstance(channel_of(title), float)


def separator_of_titles(line: str) -> str:
    """Commas count for less than the other marks, as they may be decimal ones."""
    bare = re.sub(r'"[^"]*"', "0", line)
    counts = {mark: bare.count(mark) * (1 if mark == "," else 3) for mark in "\t;|,"}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else SPACES


def trimmed(cells: list[str]) -> list[str]:
    """A row without the empty cells at its end."""
    while cells and not cells[-1]:
        cells.pop()
    return cells


def titled(block: Block) -> tuple[np.ndarray, list[str], list[str]]:
    """The numbers without an empty margin, a title for each column, and the cells of the second line above them."""
    margin = int(np.isnan(block.values).all(axis=0).argmin()) if np.isnan(block.values[0, 0]) else 0
    values = block.values[:, margin:]
    if _starts_with_titles(values):
        return values[1:], ["", *map(repr, values[0, 1:].tolist())], []
    width = values.shape[1]
    rows = [trimmed(cells[margin:]) for cells in block.titles(_HEADER_ROWS)]
    if _has_no_units(rows[0], rows[1]):
        rows = [*rows[1:], []]
    titles = _title_row([_undoubled(row, width) for row in rows], width)
    if width == len(titles) == len(rows[0]) == 2 and "\nGraphName" in block.above and not is_excitation(titles[1]):
        titles = [titles[0], rows[0][1]]  # WITec titles a lone spectrum with its own name, which no other file shares
    corner = titles[0] if titles else ""
    if len(titles) > width and block.separator == SPACES:
        excitations = titles[1 - width :]  # after a corner of several words
        titles = [" ".join(titles[: 1 - width]), *excitations] if all(map(is_excitation, excitations)) else []
    elif len(titles) != width and column_name(corner) and not names_axis(corner):
        titles = []
    if not titles and names_axis(line := " ".join(rows[0])):  # titles that are not set apart as the numbers are
        titles = [line]
    if len(titles) > width:  # the last columns were not measured
        values = np.pad(values, [(0, 0), (0, len(titles) - width)], constant_values=np.nan)
    titles = ["" if not title.strip("-") else title for title in titles] + [""] * (width - len(titles))
    if block.separator == "\t" and np.isnan(values[0, 1::2]).all() and not any(titles[1::2]):
        kept = ~np.isnan(values).all(axis=0) | (np.arange(len(titles)) % 2 == 0)  # the tabs are doubled throughout
        values, titles = values[:, kept], [title for title, keep in zip(titles, kept, strict=True) if keep]
    return values, titles, rows[1]


def _has_no_units(row: list[str], above: list[str]) -> bool:
    """Whether `row` is one of units that says nothing of the axis, as `-,-` is, and `-,counts` under titles."""
    if not row or not _NO_UNIT.fullmatch(row[0]):
        return False
    under_titles = row[0] and len(above) == len(row) and names_axis(above[0]) and not any(map(is_excitation, row))
    return bool(under_titles) or all(map(_NO_UNIT.fullmatch, row))


def _undoubled(row: list[str], width: int) -> list[str]:
    """Renishaw's WiRE puts two tabs between the titles, and one between the numbers."""
    filled = list(filter(None, row))
    return filled if len(row) > len(filled) == width else row


def _title_row(rows: list[list[str]], width: int) -> list[str]:
    """The titles, from the rows above a block of `width` columns, the nearest first."""
    for place, row in enumerate(rows[:-1]):
        if row and is_unit(row[0]) and (titles := _around_units(rows[place + 1], row, rows[:place], width)):
            return titles
    nearest = rows[0]
    if len(nearest) == 1 and not is_excitation(nearest[0]):  # a note, which may have the titles above it
        above = next((row for row in rows if len(row) != 1), [])
        if len(above) == width > 1 and (names_axis(above[0]) or all(map(is_excitation, above[1:]))):
            nearest = above
    if not nearest:
        return []
    corner = nearest[0]
    if len(nearest) == width - 1 > 1 and is_excitation(corner):
        return ["", *nearest]
    is_setting = len(nearest) == 2 and (corner.endswith((":", "=")) or (corner and nearest[1][0].isdigit()))
    return [] if is_setting and not _AXIS.match(column_name(corner)) else nearest


def _around_units(names: list[str], units: list[str], notes: list[list[str]], width: int) -> list[str]:
    """Names stand over units, and notes under them. In Origin, which runs Horiba's software, notes may be the names."""
    if len(units) == width < len(names):  # AvaSoft names a column that it does not write
        names = names[:width]
    is_setting = len(set(names[1:])) < len(names[1:]) and all(map(is_number, names[1:]))
    named = len(names) == width and not names[0].endswith(":") and not is_setting
    candidates = [note for note in notes if len(note) == width and not note[0]] + [names] * named
    if len(units) == width > 1 and is_excitation(units[1]):
        candidates.append(units)
    if not candidates or any(len(note) == width and names_axis(note[0]) for note in notes):
        return []
    chosen = next((row for row in candidates if all(map(is_excitation, row[1:2]))), names if named else candidates[0])
    return [f"{names[0] if named else ''} ({units[0].strip('[]()')})".strip(), *chosen[1:]]


def _starts_with_titles(values: np.ndarray) -> bool:
    """Whether the first row holds wavelengths, with nothing in its corner or with a 0 there, as MATLAB writes it."""
    if min(values.shape) < 2:
        return False
    return bool(np.isnan(values[0, 0]) or (values[0, 0] == 0 and min(values[0, 1], values[1, 0]) >= SHORTEST_NM))
