"""Numbers as they are written around the world: with a decimal point or comma, and perhaps with thousands marked."""

import math
import re
import unicodedata

_BLANK = frozenset(["", "-", "na", "n/a", "#n/a", "null", "none", "∞", "-∞"])
_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")
_SPACED = re.compile(r"(?<=\d)[ \u00a0\u202f'\u2019](?=\d{3}(?!\d))")


def _patterns(mark: str, other: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Where `mark` can only be a decimal mark, and where it can only mark thousands."""
    m, o = re.escape(mark), re.escape(other)
    decimal = rf"{m}(?:(?!\d{{3}}(?![\deE]))|(?<=\d{{4}}.)|(?<!\d.)|(?<=(?<!\d)0.)|(?<={o}\d{{3}}.))"
    return re.compile(decimal), re.compile(rf"{m}\d{{3}}[.,]\d")


_MARKS = {".": _patterns(".", ","), ",": _patterns(",", ".")}


class Ambiguous(ValueError):
    """A number that could be read in two ways, `position` characters into the text."""

    def __init__(self, number: re.Match[str]) -> None:
        super().__init__(
            f"{number[0]} could be a decimal or a number with its thousands marked. "
            "Save the file with decimal points, commas between the cells, and no thousands separator"
        )
        self.position = number.start()


def with_points(text: str, separator: str) -> str:
    """`text`, which is all numbers, rewritten with decimal points and no thousands marks.

    The numbers settle which mark is which. If all are like 1,234 the `separator` of the file's cells does, where it
    can: a spreadsheet writes semicolons because its decimal mark is the comma.
    """
    present = [mark for mark in _MARKS if mark in text]
    if present != ["."] or separator == ";":
        decimal = [mark for mark in present if _MARKS[mark][0].search(text)]
        usual = "," if separator == ";" else "."
        for mark in present:
            if mark in decimal:
                continue
            if _MARKS[mark][1].search(text):
                text = text.replace(mark, "")
            elif mark != usual or decimal:
                raise Ambiguous(next(re.finditer(rf"(?<!\d)\d+{re.escape(mark)}\d+", text)))
    return text.replace(",", ".")


def number(cell: str) -> float:
    """One cell that has been through `with_points`. It is NaN if it says that nothing was measured."""
    if "_" in cell:
        raise ValueError(cell)
    try:
        return float(cell)
    except ValueError:
        cell = unspaced(cell)
        return math.nan if cell.casefold() in _BLANK else float(cell)


def unspaced(cell: str) -> str:
    """A number without the spaces that mark its thousands, in plain digits and with a plain minus."""
    return unicodedata.normalize("NFKC", _SPACED.sub("", cell)).replace("−", "-").strip()


def is_blank(cell: str) -> bool:
    """Whether a cell says that nothing was measured."""
    return cell.strip().casefold() in _BLANK or cell.strip().casefold() == "nan"


def is_number(cell: str) -> bool:
    """Whether a cell is one number, with whichever marks."""
    return _NUMBER.fullmatch(cell) is not None
