"""TIFF and its dialects: OME, ImageJ and Zeiss LSM."""

import logging
import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from gpupath.errors import Error
from gpupath.io.files import parsing
from gpupath.io.images.series import Index, Series, Spacing, microns

SIMULATED = "Simulated by gpupath"
"""The description of an OME image that was not measured."""

_AXES = {**{axis: axis for axis in "ZYXCTSP"}, "R": "P", "M": "P", "E": "C"}
_NO_SPACING = (None, None, None)

# What tifffile logs of a damaged file is an error here, and need not reach the terminal twice.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def other_parts(path: Path) -> list[Path]:
    """The other files of an OME-TIFF that spans several. None for any other file, or for one that cannot be read."""
    names: set[str] = set()
    if path.suffix.lower() in (".tif", ".tiff", ".btf", ".tf8") and path.is_file():
        with suppress(Error), parsing(path, "TIFF"), tifffile.TiffFile(path) as file:
            if file.ome_metadata:
                links = ElementTree.fromstring(file.ome_metadata).iterfind(".//{*}UUID[@FileName]")
                names = {link.attrib["FileName"] for link in links} - {path.name}
    return [part for name in sorted(names) if (part := path.parent / name).is_file()]


@contextmanager
def open_tiff(path: Path) -> Iterator[list[Series]]:
    """The images of a TIFF file."""
    with _opened(path) as file:
        found = file.series[:1] if file.is_lsm else file.series  # the second of an LSM file is its thumbnails
        _refuse_cut(path, file, found)
        is_ome = found[0].kind == "ome"
        images = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image") if is_ome else []
        if len(images) not in (0, len(found)):
            raise Error(f"{path} is incomplete: it describes {len(images)} images, and holds {len(found)}.")
        yield [
            Series(
                name=series.name,
                axes=_axes(file, series),
                shape=series.shape,
                dtype=series.dtype,
                read=partial(_read, path, file, series),
                **(_ome(file, images[index]) if is_ome else _header(file)),
            )
            for index, series in enumerate(found)
        ]


def ome_metadata(axes: str, spacing_um: Sequence[float], simulated: bool) -> dict[str, Any]:
    """What tifffile needs to write a scale into an OME-TIFF. `spacing_um` is (z, y, x) or (y, x)."""
    metadata: dict[str, Any] = {"axes": axes, "Creator": "gpupath"}
    for axis, step in zip("XYZ", reversed(spacing_um), strict=False):
        metadata |= {f"PhysicalSize{axis}": float(step), f"PhysicalSize{axis}Unit": "µm"}
    return metadata | ({"Description": SIMULATED} if simulated else {})


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    # Micro-Manager's files are OME-TIFF too, and read as such they carry their scale.
    with tifffile.TiffFile(path, is_mmstack=False) as file:
        forms = {(series.kind, series.axes, series.shape) for series in file.series}
        if len(file.series) < 2 or forms not in [{("shaped", axes, file.series[0].shape)} for axes in ("YX", "YXS")]:
            yield file
            return
    # A script that appends a plane at a time leaves each as an image of its own.
    with tifffile.TiffFile(path, is_shaped=False) as file:
        yield file


def _axes(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> str:
    axes = "".join(_AXES.get(axis, "Q") for axis in series.axes)
    # Told nothing, tifffile stores an array of three or four planes as separate colours.
    guessed = series.kind == "shaped" and "axes" not in (file.shaped_metadata or [{}])[0] and not axes.endswith("S")
    return axes.replace("S", "Q") if guessed else axes


def _refuse_cut(path: Path, file: tifffile.TiffFile, found: Sequence[tifffile.TiffPageSeries]) -> None:
    """Given a file that was cut short, tifffile falls back on the pages that are left."""
    if not found:
        raise Error(f"{path} is damaged or cut short: it holds no image.")
    if found[0].kind not in ("generic", "uniform", "shaped") or (found[0].dataoffset and found[0].kind == "shaped"):
        return
    file.filehandle.seek(file.pages.next_page_offset or 0)
    (next_page,) = struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))
    declared = (file.imagej_metadata or {}).get("images", 0)
    if next_page or declared > len(file.pages) or (file.is_shaped and found[0].kind != "shaped"):
        raise Error(f"{path} is damaged or cut short: some of its planes are missing.")


def _read(path: Path, file: tifffile.TiffFile, series: tifffile.TiffPageSeries, index: Index) -> np.ndarray:
    whole = all(isinstance(each, slice) or size == 1 for each, size in zip(index, series.shape, strict=True))
    if series.dataoffset is not None and series.keyframe.parent is file:
        if series.dataoffset + series.nbytes > file.filehandle.size:
            raise Error(f"{path} is cut short: some of its planes are missing.")
        if whole:
            return series.asarray()
        dtype = series.dtype.newbyteorder(file.byteorder)
        return np.array(np.memmap(path, dtype, "r", series.dataoffset, series.shape)[index])
    outer = next(n for n in range(len(index) + 1) if math.prod(series.shape[n:]) == series.keyframe.size)
    numbers = np.arange(len(series)).reshape(series.shape[:outer])[index[:outer]]
    for number in numbers.ravel().tolist():
        if not _is_whole(series[number]):
            raise Error(f"{path} is incomplete or cut short: plane {number} is missing.")
    if whole:
        return series.asarray()
    planes = file.asarray(key=numbers.ravel().tolist(), series=series)
    return planes.reshape(numbers.shape + series.shape[outer:])[(..., *index[outer:])]


def _is_whole(page: Any) -> bool:
    """For strips that are absent, tifffile gives zeros."""
    if page is None or not any(page.databytecounts) or len(page.dataoffsets) < math.prod(page.keyframe.chunked):
        return False
    return bool(max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) <= page.parent.filehandle.size)


def _ome(file: tifffile.TiffFile, image: ElementTree.Element) -> dict[str, Any]:
    pixels = image.findall("{*}Pixels")[0]
    sizes = (microns(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "um")) for axis in "ZYX")
    spacing = tuple(sizes)
    # Several converters write a size of exactly 1 on every axis where they know none.
    placeholder = set(spacing) <= {1.0, None} and 'Creator="gpupath"' not in (file.ome_metadata or "")
    return {
        "spacing_um": _NO_SPACING if placeholder else spacing,
        "placeholder": placeholder and any(spacing),
        "channels": [channel.get("Name", "") for channel in pixels.findall("{*}Channel")],
        "bit_depth": int(pixels.get("SignificantBits", 0)) or None,
        "simulated": image.findtext("{*}Description") == SIMULATED,
    }


def _header(file: tifffile.TiffFile) -> dict[str, Any]:
    if lsm := file.lsm_metadata:
        return {
            "spacing_um": tuple(microns(lsm.get(f"VoxelSize{axis}"), "m") for axis in "ZYX"),
            "channels": lsm.get("ChannelColors", {}).get("ColorNames", ()),
            "bit_depth": 12 if lsm.get("DataType") == 2 else None,
        }
    bits = file.pages.first.bitspersample
    return {"spacing_um": _imagej_spacing(file), "bit_depth": bits if bits % 8 else None}


def _imagej_spacing(file: tifffile.TiffFile) -> Spacing:
    """Without ImageJ's unit, a resolution is that of a screen or a printer, and is not used."""
    header, tags = file.imagej_metadata or {}, file.pages.first.tags
    unit = header.get("unit")
    (y_count, y_length), (x_count, x_length) = (tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "YX")
    return (
        microns(header.get("spacing"), header.get("zunit", unit)),
        microns(y_count and y_length / y_count, header.get("yunit", unit)),
        microns(x_count and x_length / x_count, unit),
    )
