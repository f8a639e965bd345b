"""Spectra from tables, workbooks, instruments' files, and folders with a file a channel."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import get_args

import numpy as np

from gpupath.errors import Error
from gpupath.io.files import PathLike, listing, parsing, read_bytes, read_text, version_of
from gpupath.io.formats import identify, refuse_unread
from gpupath.io.spectra.jcamp import is_jcamp, read_jcamp
from gpupath.io.spectra.layouts import read_layout
from gpupath.io.spectra.matlab import read_matlab
from gpupath.io.spectra.spectrometers import read_opus, read_spc, read_spe, read_wdf
from gpupath.io.spectra.traces import MAX_VALUES, Channel, Contents, Origins, Rows, Site, Traces, channel_of, unnamed
from gpupath.io.tables.numerals import is_number

_BINARY = {".spc": read_spc, ".spe": read_spe, ".wdf": read_wdf}
_IN_FOLDERS = (".csv", ".tsv", ".txt", ".dat", ".asc", ".jdx", ".dx", ".jaz", ".ttt", ".trt", ".tat", ".spc", ".spe")
_ELSE_IN_FOLDERS = (".dpt", ".wdf", ".xlsx", ".mat", *(f".{number}" for number in range(10)))
"""These count only in a folder with none of the others, as they often lie beside their own exports."""

_LOWEST_NM = 80
"""No optical spectrometer goes lower. An axis that does is not in nm, whatever it is in."""
_LONGEST_REPEAT = 8
"""How often an axis may give one value in a row, as it does when it was rounded for printing."""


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
    origins: Origins
    """The file's `layout`, and where the `axis`, the `unit` and the `channels` came from, each as a phrase."""
    sites: list[dict[str, str]] = field(repr=False)
    """For a study, a map or a time series, the other cells of each site that was read, such as its label or time."""


def read_spectra(
    path: PathLike, rows: Rows | None = None, unit: str | None = None, number: int | None = None
) -> Spectra:
    """Read a file, or a folder in which each file is the channel that its name gives.

    Args:
        path: a text table, a workbook, an instrument's file, or a folder.
        rows: what a table has down its first column. It is needed only where the file does not settle it.
        unit: replaces that of the file's axis.
        number: which one to read of a study, a map or a time series, from 1. The file is parsed once for all of them.
            Without it they are all read, as the channels `spectrum 1`, `spectrum 2` and so on.

    Example:
        >>> spectra = read_spectra("study.csv", number=3)  # doctest: +SKIP
        >>> spectra.intensity.shape, spectra.sites  # doctest: +SKIP
        ((1, 61), [{'subject': 'p2', 'label': 'normal'}])
    """
    path = Path(path)
    if rows not in (None, *get_args(Rows)):
        raise Error(f"rows is {rows!r}: it must be 'emission', 'excitation' or 'spectra'.")
    if path.is_dir():
        contents = _read_folder(path, rows)
    else:
        contents = _read(path, rows) if number is None else _read_once(path, version_of(path), rows)
    if number is not None:
        contents = _numbered(path, contents, number)
    parts = _parts(contents)
    units = sorted({part.unit for part in parts if part.unit})
    if not parts or (len(units) > 1 and unit is None):
        raise Error(f"{path} mixes axes in {' and '.join(units)}." if parts else f"{path} holds no spectra.")
    channels, axis, intensity = _merge(path, parts)
    unit, source = _unit(unit, units, axis)
    origins = contents.origins
    origins = origins._replace(
        unit=source or origins.unit, channels=origins.channels or "their order: they have no names"
    )
    return Spectra(channels, axis, unit, intensity, path, origins, [site.columns for site in contents.sites])


def read_sites(path: PathLike) -> Sequence[Site]:
    """The sites of a study, a map or a time series, in the order of their `number`. Any other file has none."""
    return _read_once(Path(path), version_of(path), None).sites


@lru_cache(maxsize=4)
def _read_once(path: Path, _version: object, rows: Rows | None) -> Contents:
    return _read(path, rows)


def _read(path: Path, rows: Rows | None) -> Contents:
    ending = path.suffix.lower()
    with parsing(path, "a spectrum"), np.errstate(all="ignore"):
        if reader := _BINARY.get(ending):
            refuse_unread(path)
            return reader(read_bytes(path), path)
        if ending == ".mat":
            return read_matlab(read_bytes(path), path, rows)
        if ending[1:].isdigit() and (found := identify(path)) and "OPUS" in found.name:
            return read_opus(read_bytes(path), path)
        # An instrument writes its header in the computer's own encoding, and its numbers in ASCII.
        text = read_text(path, errors="replace", sheet=_is_mostly_numbers)
        try:
            return read_jcamp(text, path) if is_jcamp(text) else read_layout(text, path, rows)
        except Error:
            refuse_unread(path)
            raise


def _is_mostly_numbers(sheet: str) -> bool:
    cells = list(filter(None, re.split(r"[,\n]", sheet[: 2**16])))
    return 2 * sum(is_number(cell.strip('"')) for cell in cells) > len(cells)


def _read_folder(folder: Path, rows: Rows | None) -> Contents:
    files = listing(folder, _IN_FOLDERS + _ELSE_IN_FOLDERS)
    files = [file for file in files if file.suffix.lower() in _IN_FOLDERS] or files
    found = [_read(file, rows) for file in files]
    parts = [part for file, each in zip(files, found, strict=True) for part in _named_after(file, _parts(each))]
    origins = found[0].origins._replace(layout="a folder: a file for each channel", channels="the files' names")
    return Contents(origins, parts)


def _named_after(file: Path, parts: list[Traces]) -> list[Traces]:
    alone = sum(len(part.channels) for part in parts) == 1
    stem = file.name if file.suffix[1:].isdigit() else file.stem  # OPUS counts its measurements in the ending

    def name(channel: Channel) -> Channel:
        if isinstance(channel, float):
            return channel
        return channel_of(stem) if alone else f"{stem} {channel}"

    return [part._replace(channels=list(map(name, part.channels))) for part in parts]


def _numbered(path: Path, contents: Contents, number: int) -> Contents:
    """One site of a series. Plain spectra, such as a detector's frames, count as a series too."""
    sites = contents.sites
    if not sites and not any(isinstance(each, float) for part in contents.parts for each in part.channels):
        pairs = [(part, own) for part in contents.parts for own in part.values]
        sites = [Site([part._replace(channels=unnamed(1), values=own[None])], {}) for part, own in pairs]
    sites = sites or [Site(list(contents.parts), {})]
    if not 1 <= number <= len(sites):
        raise Error(f"spectrum_number is {number}, and {path} has only 1 to {len(sites):,}.")
    return Contents(contents.origins, sites=[sites[number - 1]])


def _parts(contents: Contents) -> list[Traces]:
    """The channels of a file. Those of several sites are named by their site's number."""
    if len(contents.sites) < 2:
        return list(contents.sites[0].parts if contents.sites else contents.parts)

    def name(number: int, channel: Channel) -> str:
        own = f"{channel:g} nm" if isinstance(channel, float) else channel
        return f"spectrum {number}" if own == "spectrum" else f"spectrum {number}, {own}"

    return [
        part._replace(channels=[name(number, channel) for channel in part.channels])
        for number, site in enumerate(contents.sites, 1)
        for part in site.parts
    ]


def _unit(given: str | None, stated: list[str], axis: np.ndarray) -> tuple[str, str]:
    """The unit, and where it came from if not from the file."""
    if given or stated:
        return given or stated[0], "the option `unit`" if given else ""
    if axis[0] < _LOWEST_NM:
        return "unknown", "nowhere: the file does not say, and the axis cannot be in nm. Give --unit"
    return "nm", "the default, as the file does not say. Give --unit if it is another"


def _merge(path: Path, parts: list[Traces]) -> tuple[list[Channel], np.ndarray, np.ndarray]:
    """Put every spectrum on the union of the axes."""
    # A name that is only a number would be taken for an excitation from here on.
    names = (channel for part in parts for channel in part.channels)
    channels = [f"spectrum {each}" if isinstance(each, str) and is_number(each) else each for each in names]
    if len(set(channels)) < len(channels):
        raise Error(f"{path} has the channel {Counter(channels).most_common(1)[0][0]!r} more than once.")
    if len(parts) > 1 and all(part.axis is parts[0].axis for part in parts):
        parts = [Traces(channels, parts[0].axis, np.concatenate([part.values for part in parts]))]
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
    return [channels[index] for index in order], axis.copy(), intensity


def _ascending(path: Path, part: Traces) -> tuple[np.ndarray, np.ndarray]:
    """The axis in order. Neighbours at one wavelength are averaged; a wavelength that comes back later is an error."""
    axis, values = part.axis, part.values
    if len(axis) < 2 or not np.isfinite(axis).all() or axis.min() == axis.max():
        raise Error(f"{path}: the channel {part.channels[0]!r} needs two or more points, each with its wavelength.")
    if (axis[1:] > axis[:-1]).all():
        return axis, values
    starts = np.flatnonzero(np.r_[True, axis[1:] != axis[:-1]])
    if len(starts) < len(axis) and np.diff(starts, append=len(axis)).max() <= _LONGEST_REPEAT:
        measured = np.isfinite(values)
        sums, counts = (np.add.reduceat(each, starts, 1, float) for each in (np.where(measured, values, 0), measured))
        axis, values = axis[starts], sums / np.where(counts, counts, np.nan)
    order = np.argsort(axis)
    axis = axis[order]
    if (repeated := axis[1:] == axis[:-1]).any():
        raise Error(f"{path} has more than one value at {axis[1:][repeated][0]:g} for {part.channels[0]!r}.")
    return axis, values[:, order]
