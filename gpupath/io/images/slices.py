"""A folder with a file a plane. The names say which plane, and the microscope may leave its settings beside."""

import math
import re
import struct
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias
from xml.etree import ElementTree

import numpy as np
import tifffile

from gpupath.errors import Error
from gpupath.io.files import listing, read_bytes
from gpupath.io.images.names import grid_of, without_previews
from gpupath.io.images.ome import pattern_of
from gpupath.io.images.series import Index, Series, Spacing, even_step, microns, positions

Reach: TypeAlias = Literal["file", "set", "folder"]
"""How much is opened with a file: its own pages, the files that its metadata lists, or also those named like it."""

Opener: TypeAlias = Callable[[Path, Reach], AbstractContextManager[list[Series]]]

_THORIMAGE = re.compile(r"Chan[A-Z](_\d+){4}\.tif")
_PRAIRIE = re.compile(r"(.+)_Cycle\d+_(?:\w+_)?Ch\d_\d+(?:\.ome)?\.tif")
_NEVER_READ = (".html", ".geojson", ".csv", ".txt", ".md", ".pos", ".toml")


class _Settings(NamedTuple):
    """What the microscope's own XML file says of the folder."""

    path: Path
    spacing_um: Spacing
    planes: int | None
    """How many were to be taken; 1 in a time series."""


def files_of(folder: Path) -> list[Path]:
    """The files that the stack in a folder may be read from. None if it has a tree, all of which counts."""
    entries = [each for each in folder.iterdir() if not each.name.startswith(".")]
    files = [each for each in entries if each.is_file() and each.suffix.lower() not in _NEVER_READ]
    nested = any(each.is_dir() for each in entries) and not any(map(is_of_acquisition, files))
    return [] if nested else [file for file in files if file.suffix != ".h5" or _counted(file, files)]


def _counted(file: Path, files: Sequence[Path]) -> bool:
    """Whether a file is one of a numbered run, and so not a result that was saved among the slices."""
    return len(files) == 1 or sum(pattern_of(each.name) == pattern_of(file.name) for each in files) > 1


def is_of_acquisition(file: Path) -> bool:
    """Whether a file is named as ThorImage or PrairieView names a plane."""
    return bool(_THORIMAGE.fullmatch(file.name) or _PRAIRIE.fullmatch(file.name))


def files_of_acquisition(file: Path) -> list[Path]:
    """The planes that are named like this one, and then any settings file."""
    prefix, pattern = named[1] if (named := _PRAIRIE.fullmatch(file.name)) else "", pattern_of(file.name)
    alike = (
        each for each in file.parent.iterdir() if each.name.startswith(prefix) and pattern_of(each.name) == pattern
    )
    return [*sorted(alike), *filter(None, [_settings_file(file)])]


@contextmanager
def open_acquisition(file: Path, opener: Opener) -> Iterator[list[Series]]:
    """All the planes that were taken with this one: those that its metadata lists, or else those named like it."""
    settings, planes = _settings(file), [each for each in files_of_acquisition(file) if each.suffix == file.suffix]
    with opener(file, "set") as found:
        if len(planes) == 1 or found[0].parts or sum(page is not None for page in found[0].pages) > 1:
            yield [_with_settings(file.parent, each, settings) for each in found]
            return
    yield [_with_settings(file.parent, _by_names(file.parent, planes, opener, settings), settings)]


@contextmanager
def open_folder(folder: Path, endings: Collection[str], opener: Opener) -> Iterator[list[Series]]:
    """The images of a folder: an OME set, one file, or files whose names count planes, channels and times."""
    files = without_previews(listing(folder, endings))
    patterns = Counter(pattern_of(file.name) for file in files)
    numbered = [file for file in files if patterns[pattern_of(file.name)] > 1] or files
    settings = _settings(numbered[0])
    with opener(numbered[0], "set") as found:
        # A stray picture may lie beside a set that lists its own files.
        if len(files) == 1 or (found and set(numbered) <= set(found[0].parts)):
            yield [_with_settings(folder, each, settings) for each in found]
            return
    yield [_with_settings(folder, _by_names(folder, files, opener, settings), settings)]


def _by_names(folder: Path, files: Sequence[Path], opener: Opener, settings: _Settings | None) -> Series:
    with opener(files[0], "file") as found:
        if len(found) != 1:
            raise Error(f"{files[0]} holds {len(found)} images, so {folder} is not a folder of slices. Give one file.")
        first = found[0]
    # PrairieView's last number counts the frames of a cycle. In a TSeries of one cycle, they are seldom planes.
    one_cycle = len({file.name.partition("_Ch")[0] for file in files}) == 1
    likely_timed = one_cycle and is_of_acquisition(files[0]) and files[0].name.startswith("TSeries")
    timed = settings.planes == 1 if settings else likely_timed
    axes, labels, table, doubtful = grid_of(files, "T" if timed else "P" if first.size("Z") > 1 else "Z")
    outer = tuple(map(len, labels))

    def read(index: Index) -> np.ndarray:
        chosen, inner = [table[at] for at in positions(index[: len(outer)], outer)], index[len(outer) :]
        size = math.prod(size for each, size in zip(inner, first.shape, strict=True) if isinstance(each, slice))
        planes = np.empty((len(chosen), size), first.dtype)
        for plane, file in zip(planes, chosen, strict=True):
            if first.pages and first.axes == "YX" and _read_page(file, plane.reshape(first.shape)):
                continue
            with opener(file, "file") as found:
                if [(each.shape, each.dtype) for each in found] != [(first.shape, first.dtype)]:
                    like = f"of the shape {first.shape}, like {files[0].name}"
                    raise Error(f"{file} is not one {first.dtype} image {like}.")
                if any(a and b and a != b for a, b in zip(found[0].spacing_um, first.spacing_um, strict=True)):
                    raise Error(f"{file} has another scale than {files[0].name}, so they are not one image.")
                plane[:] = found[0].read(inner).ravel()
        return planes

    # Where the names count channels, the pages of each file can only be planes.
    pages_are_planes = first.axes == "QYX" and not first.axes_from and "C" in axes and "Z" not in axes
    return Series(
        name=folder.name,
        axes=axes + ("ZYX" if pages_are_planes else first.axes),
        shape=(*outer, *first.shape),
        dtype=first.dtype,
        read=read,
        spacing_um=first.spacing_um,
        channels=labels[axes.index("C")] if "C" in axes else first.channels,
        bit_depth=first.bit_depth,
        simulated=first.simulated,
        placeholder=first.placeholder,
        axes_from="the files' names",
        scale_from=files[0].name,
        mislabelled=doubtful or likely_timed,
        parts=files,
    )


def _read_page(file: Path, out: np.ndarray) -> bool:
    """Fill `out` from a TIFF that is one such page and no more. Its metadata would cost as much as its pixels."""
    with suppress(ValueError, IndexError, struct.error), tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        if page.is_contiguous and (page.shape, page.dtype) == (out.shape, out.dtype) and not tiff.pages.is_multipage:
            page.asarray(out=out)
            return True
    return False


def _settings_file(file: Path) -> Path | None:
    prairie = _PRAIRIE.fullmatch(file.name)
    name = f"{prairie[1]}.xml" if prairie else "Experiment.xml" if _THORIMAGE.fullmatch(file.name) else None
    return file.with_name(name) if name and file.with_name(name).is_file() else None


def _settings(file: Path) -> _Settings | None:
    if (path := _settings_file(file)) is None:
        return None
    root = ElementTree.fromstring(read_bytes(path))

    def value(query: str, name: str = "value") -> float:
        node = root.find(query)
        return 0.0 if node is None else float(node.get(name) or 0)

    if _THORIMAGE.fullmatch(file.name):
        # The pixel size is rounded to three decimals, and the field's size is not.
        y, x = (
            microns(value("LSM", side) / (value("LSM", count) or math.inf) or value("LSM", "pixelSizeUM"))
            for side, count in (("heightUM", "pixelY"), ("widthUM", "pixelX"))
        )
        stacked = root.find("ZStage[@enable='0']") is None
        planes = int(value("ZStage", "steps")) if stacked else 1
        return _Settings(path, (microns(value("ZStage", "stepSizeUM")), y, x), planes or None)
    z, y, x = (microns(value(f".//*[@key='micronsPerPixel']/*[@index='{axis}Axis']")) for axis in "ZYX")
    if (sequence := root.find("Sequence")) is None:
        return _Settings(path, (z, y, x), None)
    frames = sequence.findall("Frame")
    # The focus is the sum of the motor and any piezo. A frame lists it only where it differs from the start.
    query = "PVStateShard/*[@key='positionCurrent']/*[@index='ZAxis']/*"
    depths = [
        sum(float(each.get("value", 0)) for each in frame.findall(query) or root.findall(query)) for frame in frames
    ]
    z = even_step(depths) if len(set(depths)) > 1 else z
    return _Settings(path, (z, y, x), (len(frames) or None) if "ZSeries" in sequence.get("type", "") else 1)


def _with_settings(folder: Path, series: Series, settings: _Settings | None) -> Series:
    """The settings give the scale where the images lack it, and show whether the last planes are missing."""
    if settings is None:
        return series
    if 1 < series.size("Z") < (settings.planes or 0):
        raise Error(f"{folder} is incomplete: it holds {series.size('Z')} of the {settings.planes} planes taken.")
    series = replace(series, parts=[*series.parts, settings.path], mislabelled=False)
    z, y, x = (own or stated for own, stated in zip(series.spacing_um, settings.spacing_um, strict=True))
    if (z, y, x) == series.spacing_um:
        return series
    return replace(series, spacing_um=(z, y, x), placeholder=False, scale_from=settings.path.name)
