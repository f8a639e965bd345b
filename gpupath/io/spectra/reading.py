"""Spectra from text tables, instruments' exports, and folders with a file a channel."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

import numpy as np

from gpupath.errors import Error
from gpupath.io.files import PathLike, listing, parsing, read_bytes, read_text
from gpupath.io.spectra.jcamp import read_jcamp
from gpupath.io.spectra.layouts import read_layout
from gpupath.io.spectra.spectrometers import read_spc, read_spe
from gpupath.io.spectra.traces import MAX_VALUES, Channel, Rows, Traces, channel_of

_BINARY = {".spc": read_spc, ".spe": read_spe}
_IN_FOLDERS = (".csv", ".tsv", ".txt", ".dat", ".asc", ".jdx", ".dx", ".jaz", ".ttt", ".trt", ".tat", *_BINARY)


@dataclass(frozen=True, eq=False)
class Spectra:
    """The spectra of one file or folder, on one axis."""

    channels: list[Channel]
    """Excitations in nm, ascending, and then the named spectra in the file's order."""
    axis: np.ndarray = field(repr=False)
    """Ascending."""
    unit: str
    intensity: np.ndarray = field(repr=False)
    """(channel, axis) in float64, NaN where unmeasured."""
    path: Path


def read_spectra(path: PathLike, rows: Rows | None = None, unit: str | None = None) -> Spectra:
    """Read a file, or a folder in which each file is the channel that its name gives.

    `rows` is what an excitation-emission matrix has down its first column, and is needed only where the file does not
    settle it. `unit` replaces that of the file's axis.
    """
    path = Path(path)
    if rows not in (None, *get_args(Rows)):
        raise Error(f"rows is {rows!r}: it must be 'emission' or 'excitation'.")
    if path.is_dir():
        parts = [part for file in listing(path, _IN_FOLDERS) for part in _named_after(file, _read(file, rows))]
    else:
        parts = _read(path, rows)
    units = sorted({part.unit for part in parts})
    if not parts or (len(units) > 1 and unit is None):
        raise Error(f"{path} mixes axes in {' and '.join(units)}." if parts else f"{path} holds no spectra.")
    channels, axis, intensity = _merge(path, parts)
    return Spectra(channels, axis, unit or units[0], intensity, path)


def _read(path: Path, rows: Rows | None) -> list[Traces]:
    with parsing(path, "a spectrum"), np.errstate(all="ignore"):
        if reader := _BINARY.get(path.suffix.lower()):
            return reader(read_bytes(path), path)
        # An instrument writes its header in the computer's own encoding, and its numbers in ASCII.
        text = read_text(path, errors="replace")
        is_jcamp = text[:100].lstrip().upper().startswith("##TITLE")
        return read_jcamp(text, path) if is_jcamp else read_layout(text, path, rows)


def _named_after(file: Path, parts: list[Traces]) -> list[Traces]:
    alone = sum(len(part.channels) for part in parts) == 1

    def name(channel: Channel) -> Channel:
        if isinstance(channel, float):
            return channel
        return channel_of(file.stem) if alone else f"{file.stem} {channel}"

    return [part._replace(channels=list(map(name, part.channels))) for part in parts]


def _merge(path: Path, parts: list[Traces]) -> tuple[list[Channel], np.ndarray, np.ndarray]:
    """Put every spectrum on the union of the axes."""
    channels = [channel for part in parts for channel in part.channels]
    if len(set(channels)) < len(channels):
        raise Error(f"{path} has the channel {Counter(channels).most_common(1)[0][0]!r} more than once.")
    ordered = [_ascending(path, part) for part in parts]
    axis, intensity = ordered[0]
    if len(parts) > 1:
        axis = np.unique(np.concatenate([own for own, _ in ordered]))
    if len(channels) * len(axis) > MAX_VALUES:
        raise Error(f"{path} has {len(channels):,} channels on {len(axis):,} points: over {MAX_VALUES:,} values.")
    if len(parts) > 1:
        intensity, start = np.full((len(channels), len(axis)), np.nan), 0
        for own, values in ordered:
            intensity[start : start + len(values), np.searchsorted(axis, own)] = values
            start += len(values)
    keys = [channel if isinstance(channel, float) else np.inf for channel in channels]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    intensity = np.ascontiguousarray(intensity[order])
    intensity[np.isinf(intensity)] = np.nan
    return [channels[index] for index in order], np.ascontiguousarray(axis), intensity


def _ascending(path: Path, part: Traces) -> tuple[np.ndarray, np.ndarray]:
    axis = part.axis
    if len(axis) < 2 or not np.isfinite(axis).all():
        raise Error(f"{path}: the channel {part.channels[0]!r} needs two or more points, each with its wavelength.")
    if (axis[1:] > axis[:-1]).all():
        return axis, part.values
    order = np.argsort(axis)
    axis = axis[order]
    if (repeated := axis[1:] == axis[:-1]).any():
        raise Error(f"{path} has more than one value at {axis[1:][repeated][0]:g} for {part.channels[0]!r}.")
    return axis, part.values[:, order]
