"""What the names of a folder's files count: planes, channels, times and positions."""

import re
from collections.abc import Sequence
from itertools import pairwise, product, takewhile
from pathlib import Path
from typing import NamedTuple

from gpupath.errors import Error

_LABELS = {
    **dict.fromkeys(["z", "slice", "plane"], "Z"),
    **dict.fromkeys(["c", "ch", "chan", "channel", "w"], "C"),
    **dict.fromkeys(["t", "tp", "time", "timepoint", "cycle"], "T"),
    **dict.fromkeys(["pos", "position", "xy", "tile", "series", "scene"], "P"),
}
"""What a number counts, by the word before it."""

_PREVIEW = re.compile(r"(?<![a-z])(preview|overview|thumb(nail)?)(?![a-z])", re.IGNORECASE)
_TOKEN = re.compile(r"[-−]?\d+|[^\W\d_]+")
_MINUS = re.compile(r"(?<![^_= ])-(?=\d)")
"""A hyphen that can only be a sign, as another separator stands before it."""
_BY_PLACE = {
    r"^(Chan[A-Z])_(\d+)_(\d+)_(\d+)_(\d+)$": r"\1 pos\2 pos\3 z\4 t\5",  # ThorImage
    r"^img_(\d{9})_(.*)_(\d{3})$": r"t\1 \2 z\3",  # Micro-Manager 1.4
}
"""Names in which the place of a number says what it counts, and the same with words."""


class Grid(NamedTuple):
    """A folder's files as an array."""

    axes: str
    labels: list[list[str]]
    """Along each axis, such as ch1 and ch2."""
    files: dict[tuple[int, ...], Path]
    doubtful: bool
    """One letter is all that says that these are not planes, and it may be the end of a specimen's name."""


class _Column(NamedTuple):
    """A part that differs between the names."""

    word: str
    """The one before it."""
    values: Sequence[int] | Sequence[str]


def without_previews(files: Sequence[Path]) -> list[Path]:
    """Microscopes leave a small picture of the whole beside the planes or tiles."""
    return [file for file in files if not _PREVIEW.search(file.stem)] or list(files)


def grid_of(files: Sequence[Path], unlabelled: str) -> Grid:
    """The files by what their names count. A number with no known word counts the axis `unlabelled`."""
    folder, parts = files[0].parent, _aligned([_tokens(file.stem) for file in files])
    has_z = any(word[0].casefold() == "z" and _is_number(number[:1]) for word, number in pairwise(parts))
    columns: dict[str, list[_Column]] = {}
    for before, part in pairwise([("",), *parts]):
        if not _is_constant(part) and not _is_number(part):
            columns.setdefault("C", []).append(_Column("", list(map(_unsigned, part))))
        elif not _is_constant(part):
            word = before[0] if _is_constant(before) and before[0].isalpha() else ""
            # Beside z, Leica and Zeiss count stage positions after s or m. On its own, s is as likely a slice.
            axis = _LABELS.get(word.casefold(), "P" if has_z and len(word) == 1 else unlabelled)
            columns.setdefault(axis, []).append(_Column(word, _numbers(part)))

    places = [list(zip(*(column.values for column in each), strict=True)) for each in columns.values()]
    named = dict(zip(zip(*places, strict=True), files, strict=False))
    counted = any(_is_number(part) and not _is_constant(part) for part in parts)
    if not counted or len(columns.get("Z", ())) > 1 or len(named) < len(files):
        raise Error(
            f"The names in {folder} ({files[0].name} to {files[-1].name}) must differ in one number, that of the "
            "slice, or in numbers that say what they count, as in z03_ch1_t2. Keep each stack in a folder of its own."
        )
    if "Z" in columns:
        _refuse_gap(dict(zip(map(int, columns["Z"][0].values), files, strict=True)))

    values = [sorted(set(each)) for each in places]
    labels = [
        [" ".join(f"{column.word}{value}" for column, value in zip(own, place, strict=True)) for place in each]
        for own, each in zip(columns.values(), values, strict=True)
    ]
    table = {}
    for index in product(*(range(len(each)) for each in values)):
        if (place := tuple(each[n] for each, n in zip(values, index, strict=True))) not in named:
            lacking = ", ".join(each[n] for each, n in zip(labels, index, strict=True))
            raise Error(f"{folder} is incomplete: it has no file for {lacking}, counting as {files[0].name} does.")
        table[index] = named[place]
    words = [column.word for each in columns.values() for column in each]
    return Grid("".join(columns), labels, table, not has_z and len(words) == len(words[0]) == 1)


def _tokens(stem: str) -> list[str]:
    for pattern, worded in _BY_PLACE.items():
        stem = re.sub(pattern, worded, stem)
    return _TOKEN.findall(_MINUS.sub("−", stem))


def _unsigned(token: str) -> str:
    return token.lstrip("-−")


def _numbers(part: Sequence[str]) -> list[int]:
    """A hyphen is a minus sign where only some numbers have one, and they reach 0: z-2, z-1, z0.

    Where all have one, nothing tells z-8 to z-1 from z-1 to z-8, and it is the separator that it nearly always is.
    """
    signed = 0 in map(int, map(_unsigned, part)) and not all(each.startswith("-") for each in part)
    return [int((each if signed else each.lstrip("-")).replace("−", "-")) for each in part]


def _is_constant(part: Sequence[str]) -> bool:
    return len({_unsigned(each).casefold() for each in part}) == 1


def _is_number(part: Sequence[str]) -> bool:
    return all(_unsigned(each).isdecimal() for each in part)


def _aligned(names: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    """Each part of the names, across them all. Where they differ in length, as Cy5 and DAPI do, that is one part."""
    if len(set(map(len, names))) == 1:
        return list(zip(*names, strict=True))

    def shared(rows: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
        return list(takewhile(lambda part: _is_constant(part) or _is_number(part), zip(*rows, strict=False)))

    end = shared([name[::-1] for name in names])[::-1]
    rest = [name[: len(name) - len(end)] for name in names]
    start = shared(rest)
    return [*start, tuple("".join(map(_unsigned, name[len(start) :])) for name in rest), *end]


def _refuse_gap(planes: dict[int, Path]) -> None:
    for (number, file), (following, after) in pairwise(sorted(planes.items())):
        if following != number + 1:
            raise Error(f"{file.parent} has no slice {number + 1}: {file.name} is followed by {after.name}.")
