"""What every reader of spectra gives, and the little that can be told from a name."""

import re
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

MAX_VALUES = 2**26
"""In one file's channels times the points of its axis."""

Channel: TypeAlias = float | str
"""A fluorescence excitation in nm, or the name of a plain spectrum."""

Rows: TypeAlias = Literal["emission", "excitation"]

SHORTEST_NM = 100
"""A smaller number above a column is a count or a name, and no wavelength."""

_WAVELENGTH = re.compile(
    r"(?:x|(?:.*[\W_])?(?:exc?|excitation|(?P<emission>em|emission))[\W_]*|.*[_ -](?=[\d.,]+ ?nm))?"
    r"(?P<nm>\d+(?:[.,]\d*)?(?:e\+?\d\d?)?) ?(?:nm)?",
    re.IGNORECASE,
)
_UNITS = {
    "nm": re.compile(r"(?<![a-z])nm(?![a-z])", re.IGNORECASE),
    "1/cm": re.compile(r"1/cm|cm ?\^?[-−⁻][1¹]|wavenumber|raman.shift", re.IGNORECASE),
    "um": re.compile(r"(?<![a-z])[uµ]m(?![a-z])|micro(?:n|met)", re.IGNORECASE),
    "eV": re.compile(r"(?<![a-z])ev(?![a-z])", re.IGNORECASE),
    "pixel": re.compile(r"pixel", re.IGNORECASE),
}


class Traces(NamedTuple):
    """Spectra on one axis, in the file's order."""

    channels: list[Channel]
    axis: np.ndarray
    values: np.ndarray
    """(channel, axis)."""
    unit: str = "nm"


def channel_of(name: str) -> Channel:
    """The excitation that a name such as 330, `330 nm`, `ex330` or `site_EX_330.00` stands for; or else the name."""
    match = _WAVELENGTH.fullmatch(name) if len(name) < 300 else None
    nm = float(match["nm"].replace(",", ".")) if match and not match["emission"] else 0
    return nm if nm >= SHORTEST_NM else name


def emission_of(name: str) -> float | None:
    """The emission that a name such as `site_EM_450.00` stands for."""
    match = _WAVELENGTH.fullmatch(name) if len(name) < 300 else None
    return float(match["nm"].replace(",", ".")) if match and match["emission"] else None


def unnamed(count: int) -> list[Channel]:
    """Names for spectra that have none."""
    return ["spectrum"] if count == 1 else [f"spectrum {index + 1}" for index in range(count)]


def unit_of(title: str) -> str:
    """The unit that the title of an axis names. It is nm if the title names no other."""
    return next((unit for unit, pattern in _UNITS.items() if pattern.search(title)), "nm")
