"""A folder of tiles: which file lies where."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from gpupath.errors import Error
from gpupath.io.files import listing
from gpupath.io.images.names import without_previews
from gpupath.io.images.slides import FIELD, read_tile
from gpupath.io.images.tiffs import TIFF
from gpupath.io.tables.positions import Positions

POSITION_ENDINGS = (".csv", ".tsv", ".txt", ".pos")

_POSITION_FILES = (
    r"positions\.(csv|tsv|txt|pos)",
    r"tileconfiguration\.registered\.txt",
    r"tileconfiguration\.txt",
    r".*\.pos",
    r".*global-positions.*\.txt",
    r".*(pos|coord|tile|stage).*\.[ct]sv",
)
"""The usual names, the most trusted first."""
_ROW, _COLUMN = r"(?<![a-z])(r|row|y)[ _-]?$", r"(?<![a-z])(c|col|column|x|grid@)[ _-]?$"
_NO_PLACE = r"(?<![a-z])(ch|chan|channel|z)[ _-]?$"


@dataclass(frozen=True)
class TileFiles:
    """Image files, decoded when asked for."""

    paths: Sequence[Path]
    channels: Sequence[int] | None = None

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> np.ndarray:
        return read_tile(self.paths[index], self.channels)


def find_positions(folder: Path) -> Path | None:
    """The folder's own list of positions."""
    return next(filter(None, (_only(folder, pattern, "positions") for pattern in _POSITION_FILES)), None)


def find_blank(folder: Path) -> Path | None:
    """The folder's own blank."""
    return _only(folder, rf"blank(\.ome)?({'|'.join(map(re.escape, TIFF + FIELD))})", "blank")


def images_in(folder: Path, blank: Path | None) -> list[Path]:
    """The folder's images, but for blanks and previews, in the order of the numbers in their names."""
    if not any(file.suffix.lower() in TIFF + FIELD for file in folder.iterdir()):
        # Saving separate images, Micro-Manager makes a folder for each position.
        nested = sorted(folder.glob("*/img_*.tif"))
        if nested and len({file.parent for file in nested}) == len(nested):
            return nested
    blanks = {path.resolve() for path in (blank, find_blank(folder)) if path}
    files = without_previews([file for file in listing(folder, TIFF + FIELD) if file.resolve() not in blanks])
    if not files:
        raise Error(f"{folder} holds a blank and no tiles.")
    return sorted(files, key=lambda file: [int(part) if n % 2 else part for n, part in enumerate(_parts(file.name))])


def listed_files(folder: Path, positions: Positions, listed_in: Path, blank: Path | None) -> list[Path]:
    """The file of each position: the one that it names, the one that bears its label, or else the next in order."""
    if positions.files:
        by_name = {file.name.casefold(): file for file in folder.iterdir()}
        files = [_named(folder, name, by_name, listed_in) for name in positions.files]
    else:
        files = images_in(folder, blank)
        files = _labelled(files, positions.labels, listed_in) or _unbroken(folder, files)
        if len(files) != len(positions.yx):
            raise Error(f"{listed_in} lists {len(positions.yx)} positions, and {folder} holds {len(files)} tiles.")
    seen: set[Path] = set()
    for file in files:
        if file in seen:
            raise Error(f"{listed_in} lists the tile {file.name} twice.")
        seen.add(file)
    return files


def indices_in_names(files: Sequence[Path]) -> tuple[np.ndarray, bool] | None:
    """Each file's (row, column), if the names count both, and whether they say which is which."""
    varying = _varying(files)
    rows, columns = ([values for before, values in varying if re.search(kind, before)] for kind in (_ROW, _COLUMN))
    if len(rows) == len(columns) == 1:
        indices, stated = np.column_stack([rows[0], columns[0]]), True
    elif len(varying) > 1 and any(re.search(_NO_PLACE, before) for before, _ in varying):
        raise Error(f"The names in {files[0].parent} count channels or planes as well as tiles. Keep one image a tile.")
    elif len(varying) == 2:
        column_first = bool(re.search(_COLUMN, varying[0][0]) or re.search(_ROW, varying[1][0]))
        indices = np.column_stack([values for _, values in varying][:: -1 if column_first else 1])
        stated = bool(rows or columns)
    else:
        return None
    first, taken = indices.min(axis=0), set(map(tuple, indices.tolist()))
    if len(taken) < len(files):
        raise Error(f"Several tiles in {files[0].parent} have the same row and column. Keep one scan in a folder.")
    for row in range(first[0], indices[:, 0].max() + 1):
        for column in range(first[1], indices[:, 1].max() + 1):
            if (row, column) not in taken:
                raise Error(
                    f"{files[0].parent} has no tile for row {row}, column {column}, counting as {files[0].name} does. "
                    "If the scan is no full grid, list the tiles in a positions file."
                )
    return indices - first, stated


def check_count(folder: Path, files: Sequence[Path], grid: tuple[int, int]) -> None:
    """Refuse files that do not fill a grid, naming the missing one where their numbers show it."""
    if len(_unbroken(folder, files)) != grid[0] * grid[1]:
        raise Error(
            f"A grid of {grid[0]} x {grid[1]} has {grid[0] * grid[1]} tiles, and {folder} holds {len(files)}, "
            f"from {files[0].name} to {files[-1].name}."
        )


def _only(folder: Path, pattern: str, option: str) -> Path | None:
    found = sorted(f for f in folder.iterdir() if re.fullmatch(pattern, f.name.lower()) and not f.name.startswith("."))
    if len(found) > 1:
        raise Error(f"{folder} holds both {found[0].name} and {found[1].name}. Choose with --{option} ({option}=).")
    return found[0] if found else None


def _named(folder: Path, name: str, by_name: dict[str, Path], listed_in: Path) -> Path:
    """Lists are often made on another computer, so a name counts without its folders and in any letter case."""
    written = PureWindowsPath(name)
    if not written.anchor and ".." not in written.parts and (direct := folder.joinpath(*written.parts)).is_file():
        return direct
    for ending in ("", *TIFF, *FIELD):
        if file := by_name.get(written.name.casefold() + ending):
            return file
    raise Error(f"The tile {name!r} is missing: {listed_in} lists it, and it is not in {folder}.")


def _labelled(files: Sequence[Path], labels: Sequence[str], listed_in: Path) -> list[Path]:
    """Micro-Manager ends a file's name with its position's label."""
    by_ending: dict[str, list[Path]] = {}
    for file in files:
        stem = file.stem.casefold().removesuffix(".ome")
        for start in [0, *(found.end() for found in re.finditer(r"[\W_]", stem))]:
            by_ending.setdefault(stem[start:], []).append(file)
    found = [by_ending.get(label.casefold(), []) for label in labels]
    for label, matches in zip(labels, found, strict=True):
        if any(found) and len(matches) != 1:
            raise Error(f"{listed_in} lists the position {label!r}, and {len(matches)} tiles bear that name.")
    return [matches[0] for matches in found if matches]


def _unbroken(folder: Path, files: Sequence[Path]) -> list[Path]:
    varying = _varying(files)
    if len(varying) == 1 and (gaps := np.flatnonzero(np.diff(varying[0][1]) > 1)).size:
        raise Error(f"A tile is missing from {folder}: {files[gaps[0]].name} is followed by {files[gaps[0] + 1].name}.")
    return list(files)


def _parts(name: str) -> list[str]:
    return re.split(r"([0-9]{1,18})", name.casefold())


def _varying(files: Sequence[Path]) -> list[tuple[str, np.ndarray]]:
    """Each number that differs between names of one pattern, with the text before it."""
    parts = [_parts(file.name) for file in files]
    if len({tuple(each[::2]) for each in parts}) > 1:
        return []
    numbers = np.array([[int(part) for part in each[1::2]] for each in parts])
    return [(parts[0][2 * n], values) for n, values in enumerate(numbers.T) if np.ptp(values)]
