"""What every reader of spectra gives, and the little that can be told from a name."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

MAX_VALUES = 2**26
"""In one file's channels times the points of its axis."""

Channel: TypeAlias = float | str
"""A fluorescence excitation in nm, or the name of a plain spectrum."""

Rows: TypeAlias = Literal["emission", "excitation", "spectra"]

SHORTEST_NM = 180
"""Air absorbs shorter light. So a smaller number above a column is a count or a name, and no excitation."""

_WAVELENGTH = re.compile(
    r"(?:x|(?:.*[\W_])?(?:exc?|excitation|(?P<emission>em|emission))[\W_]*|.*[_ -](?=[\d.,]+ ?nm))?"
    r"(?P<nm>\d+(?:[.,]\d*)?(?:e\+?\d\d?)?) ?(?:nm)?",
    re.IGNORECASE,
)


class Traces(NamedTuple):
    """Spectra on one axis, in the file's order."""

    channels: list[Channel]
    axis: np.ndarray
    values: np.ndarray
    """(channel, axis)."""
    unit: str | None = None
    """None if the file does not say."""


class Site(NamedTuple):
    """One of many in a file: a row of a study, a place in a map, or a moment of a time series."""

    parts: list[Traces]
    columns: dict[str, str]
    """What else the file says of it, such as its label, position or time."""


class Origins(NamedTuple):
    """How a file was read, in words for its owner."""

    layout: str
    axis: str
    """Where the axis came from; and likewise the next two."""
    unit: str
    channels: str


class Contents(NamedTuple):
    """All that a file holds: the channels of one site, or else a series of sites."""

    origins: Origins
    parts: Sequence[Traces] = ()
    sites: Sequence[Site] = ()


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
