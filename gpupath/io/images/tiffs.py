"""TIFF and its dialects: OME in one file or many, ImageJ, Micro-Manager, ScanImage and Zeiss LSM."""

import glob
import logging
import math
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import tifffile

from gpupath.errors import Error
from gpupath.io.files import parsing
from gpupath.io.images import micromanager, ome, scanimage, slices
from gpupath.io.images.pieces import correct_photometric, held_open, is_cut_short
from gpupath.io.images.series import Index, Series, Spacing, Stage, letters_of, microns

TIFF = (".tif", ".tiff", ".btf", ".tf8")

_PAGES_ONLY = ("generic", "uniform", "shaped")
"""The kinds of series that tifffile makes without a microscope's metadata."""
_HEADERS = {"imagej": "the ImageJ header", "lsm": "the LSM header", "mmstack": "Micro-Manager's index"}
_OTHER_DIMENSIONS = re.compile(r"(?:channels|time_?points|size_?[ct])\W{1,4}(?:[2-9]|[1-9]\d)", re.IGNORECASE)
_SIGN = 2**15

# What tifffile logs of a damaged file is an error here, and need not reach the terminal twice.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def other_parts(path: Path) -> list[Path]:
    """The other files that the image at `path` is read from, or those of a folder. None if it cannot be read."""
    parts: set[Path] = set()
    with suppress(Error), parsing(path, "an image"):
        if index := micromanager.ndtiff_index(path):
            parts = {index, *index.parent.glob("*.tif")}
        elif path.is_dir():
            parts = set(slices.files_of(path))
        elif path.suffix.lower() == ".oir":
            parts = set(path.parent.glob(f"{glob.escape(path.stem)}_{'[0-9]' * 5}"))
        elif slices.is_of_acquisition(path):
            parts = set(slices.files_of_acquisition(path))
        if path.is_file() and path.suffix.lower() in (*TIFF, ".ome"):
            with ExitStack() as stack:
                file = None if path.suffix.lower() == ".ome" else stack.enter_context(scanimage.open_plain(path))
                if described := ome.description(path, file):
                    parts |= set(_files_of_set(path, *described))
                elif file and (header := scanimage.header_of(file)):
                    parts |= set(scanimage.files_of(path, header))
    return sorted(part for part in parts - {path} if part.is_file())


@contextmanager
def open_tiff(path: Path, alone: bool = False) -> Iterator[list[Series]]:
    """The images of a TIFF file or an OME companion, with those of the rest of its set unless it is wanted `alone`."""
    with ExitStack() as stack:
        file = None if path.suffix.lower() == ".ome" else stack.enter_context(scanimage.open_plain(path))
        if file is not None and not file.pages:
            raise Error(f"{path} is damaged or cut short: it holds no image.")
        try:
            described = ome.description(path, file, alone)
        except (Error, ParseError):
            if file is None or not file.is_imagej:
                raise
            described, alone = None, True  # Micro-Manager also describes each file's own pages, for ImageJ
        parts = _files_of_set(path, *described) if described else []
        if described and parts and not alone:
            yield _open_set(path, described[0], parts, stack)
        elif file is None:
            raise Error(f"{path} holds no image, and names no file that does.")
        elif described and not parts and not (alone and _describes_more(file, described[0])):
            file.is_shaped = False  # type: ignore[attr-defined]
            yield _ome_series(path, file, described[0], ())
        elif not file.is_imagej and (header := scanimage.header_of(file)):
            _refuse_broken_chain(path, file)
            yield stack.enter_context(scanimage.open_scanimage(path, file, header))
        else:
            file.is_ome = False
            yield _other_series(path, _reopened(path, file, stack, alone), described[0] if described else None)


def ome_metadata(axes: str, spacing_um: Sequence[float], simulated: bool) -> dict[str, Any]:
    """What tifffile needs to write a scale into an OME-TIFF. `spacing_um` is (z, y, x) or (y, x)."""
    metadata: dict[str, Any] = {"axes": axes, "Creator": "gpupath"}
    for axis, step in zip("XYZ", reversed(spacing_um), strict=False):
        metadata |= {f"PhysicalSize{axis}": float(step), f"PhysicalSize{axis}Unit": "µm"}
    return metadata | ({"Description": ome.SIMULATED} if simulated else {})


def _files_of_set(path: Path, root: Element, holder: Path) -> list[Path]:
    """The file with the XML, then those with the planes. None for a file that is whole, whatever it is now called."""
    names = ome.file_names(root)
    whole = holder == path and len(names) < 2 and path.suffix.lower() != ".ome"
    return [] if whole else [holder, *(holder.parent / name for name in names)]


def _describes_more(file: tifffile.TiffFile, root: Element) -> bool:
    """Whether the XML on a single page is that of a whole stack."""
    sizes = (int(pixels.get(f"Size{axis}", 1)) for pixels in root.iterfind(".//{*}Pixels") for axis in "ZT")
    return not file.pages.is_multipage and max(sizes, default=1) > 1


def _open_set(path: Path, root: Element, parts: Sequence[Path], stack: ExitStack) -> list[Series]:
    missing = [part.name for part in parts if not part.is_file()]
    # Each position of a Micro-Manager acquisition describes them all, and one may have been copied on its own.
    if missing and {part.name for part in parts} - {path.name} == set(missing) and ome.keep_stacks_of(root, path.name):
        missing, parts = [], [path, path]
    if missing:
        raise Error(f"{path} belongs to a set of files that is incomplete: {missing[0]} is missing.")
    if len(parts) < 2:
        raise Error(f"{path} holds no image, and names no file that does.")
    xml = ome.linked_by_name(root, parts[0].parent)
    file = stack.enter_context(tifffile.TiffFile(parts[1], omexml=xml, is_mmstack=False, is_shaped=False))
    return _ome_series(path, file, root, list(dict.fromkeys(parts)))


def _reopened(path: Path, file: tifffile.TiffFile, stack: ExitStack, alone: bool) -> tifffile.TiffFile:
    if "IndexMap" in (file.micromanager_metadata or {}) and not alone:  # a stack whose OME-XML was never written
        return stack.enter_context(tifffile.TiffFile(path))
    forms = {(series.kind, series.axes, series.shape) for series in file.series}
    if len(file.series) > 1 and forms in [{("shaped", axes, file.series[0].shape)} for axes in ("YX", "YXS")]:
        # A script that appends a plane at a time leaves each as an image of its own.
        return stack.enter_context(tifffile.TiffFile(path, is_shaped=False))
    return file


def _ome_series(path: Path, file: tifffile.TiffFile, root: Element, parts: Sequence[Path]) -> list[Series]:
    images, found = root.findall("{*}Image"), [series for series in file.series if series.kind == "ome"]
    if len(images) != len(found):
        raise Error(f"{path} is incomplete: its OME-XML describes {len(images)} images, and {len(found)} are there.")
    of_set = {"parts": parts, "mislabelled": False} if parts else {}
    return [
        _series(path, file, series, ome.facts(root, image) | of_set, image)
        for series, image in zip(found, images, strict=True)
    ]


def _other_series(path: Path, file: tifffile.TiffFile, of_set: Element | None) -> list[Series]:
    """Where the file is one of an OME set, that gives only its scale and its position."""
    found = file.series[:1] if file.is_lsm else file.series  # the second of an LSM file is its thumbnails
    if found[0].kind in _PAGES_ONLY and not (found[0].dataoffset and found[0].kind == "shaped"):
        # Given a file that was cut short, tifffile falls back on the pages that are left.
        declared = (file.imagej_metadata or {}).get("images", 0)
        _refuse_broken_chain(path, file, declared > len(file.pages) or (file.is_shaped and found[0].kind != "shaped"))
    image, known = None, {}
    if of_set is not None:
        image = next((each for each in of_set.iterfind("{*}Image") if path.name in ome.file_names(each)), None)
        facts = ome.facts(of_set, of_set.findall("{*}Image")[0] if image is None else image)
        known = {name: facts[name] for name in ("spacing_um", "placeholder", "bit_depth", "simulated")}
        known["scale_from"] = facts["axes_from"]
    return [_series(path, file, series, _header(file, series) | known, image) for series in found]


def _refuse_broken_chain(path: Path, file: tifffile.TiffFile, short: bool = False) -> None:
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if short or struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))[0]:
        raise Error(f"{path} is damaged or cut short: some of its planes are missing.")


def _series(
    path: Path,
    file: tifffile.TiffFile,
    series: tifffile.TiffPageSeries,
    facts: dict[str, Any],
    image: Element | None = None,
) -> Series:
    axes = letters_of(series.axes, "TPZCYXS", R="P", M="P", E="C")
    # Told nothing, tifffile stores an array of three or four planes as separate colours.
    if series.kind == "shaped" and "axes" not in (file.shaped_metadata or [{}])[0] and not axes.endswith("S"):
        axes = axes.replace("S", "Q")
    correct_photometric(series.keyframe)
    noted = micromanager.notes_of(series.keyframe)
    facts["bit_depth"] = noted.get("BitDepth") or facts["bit_depth"]
    if not facts["spacing_um"][2] and (size := micromanager.pixel_um(noted)):
        facts |= {"spacing_um": (facts["spacing_um"][0], size, size), "placeholder": False}
        facts["scale_from"] = "Micro-Manager's notes on each image"

    def stage() -> Stage | None:
        count = series.shape[axes.index("P")] if "P" in axes else 1
        stride = math.prod(series.shape[axes.index("P") + 1 :]) // series.keyframe.size if "P" in axes else 0
        pages = [series[number * stride] for number in range(count)]
        notes = [{} if page is None else micromanager.notes_of(page) for page in pages]
        return micromanager.stage_of(notes, ome.stage_of(image) if image is not None and count == 1 else None)

    read, dtype = partial(_read, path, file, series), series.dtype
    header = (series.kind == "imagej" and file.imagej_metadata) or {}
    if dtype == np.uint16 and (header.get("cf"), header.get("c0"), header.get("c1")) == (0, -_SIGN, 1):
        # ImageJ keeps signed values shifted up, with a calibration that shifts them back.
        return Series(series.name, axes, series.shape, np.dtype(np.int16), partial(_signed, read), **facts)
    return Series(series.name, axes, series.shape, dtype, read, stage=stage, pages=series, **facts)


def _signed(read: Any, index: Index) -> np.ndarray:
    return (read(index) ^ np.uint16(_SIGN)).view(np.int16)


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
    if numbers.size == 1:
        page: Any = series[numbers.item()]
        with held_open(page):
            planes = page.asarray()
    elif whole:
        return series.asarray()
    else:
        planes = file.asarray(key=numbers.ravel().tolist(), series=series)
    return planes.reshape(numbers.shape + series.shape[outer:])[(..., *index[outer:])]


def _is_whole(page: Any) -> bool:
    """For strips that are absent, tifffile gives zeros."""
    if page is None or not any(page.databytecounts) or len(page.dataoffsets) < math.prod(page.keyframe.chunked):
        return False
    return not is_cut_short(page)


def _header(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> dict[str, Any]:
    """The fields of `Series` for a TIFF that is not OME."""
    if lsm := file.lsm_metadata:
        return {
            "spacing_um": tuple(microns(lsm.get(f"VoxelSize{axis}"), "m") for axis in "ZYX"),
            "channels": lsm.get("ChannelColors", {}).get("ColorNames", ()),
            "bit_depth": 12 if lsm.get("DataType") == 2 else None,
            "axes_from": _HEADERS["lsm"],
        }
    bits, imagej = file.pages.first.bitspersample, file.imagej_metadata or {}
    return {
        "spacing_um": _imagej_spacing(file),
        "bit_depth": bits if bits % 8 else None,
        "axes_from": _axes_source(file, series),
        "scale_from": _HEADERS["imagej"] if imagej else "",
        "mislabelled": series.kind == "imagej" and not {"finterval", "fps"} & set(imagej),
    }


def _axes_source(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> str:
    """The metadata that has something to say about the pages, whether or not it is understood."""
    page = file.pages.first
    if series.kind not in (*_PAGES_ONLY, "imagej"):
        return _HEADERS.get(series.kind, f"the {series.kind} header")
    if set(series.axes) - set("QIYXS"):
        return _HEADERS.get(series.kind, "the TIFF's description")
    if series.kind != "imagej" and (page.is_micromanager or page.is_metaseries):
        return "the acquisition software's metadata"
    return "the TIFF's description" if _OTHER_DIMENSIONS.search(page.description) else ""


def _imagej_spacing(file: tifffile.TiffFile) -> Spacing:
    """Without ImageJ's unit, a resolution is that of a screen or a printer, and is not used."""
    header, tags = file.imagej_metadata or {}, file.pages.first.tags
    unit = header.get("unit")
    (y_count, y_length), (x_count, x_length) = (tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "YX")
    z_unit = header.get("zunit", unit)
    # ImageJ leaves out a z step of 1. In any unit but microns, that is a step that nobody set.
    implied = 1 if header.get("slices", 1) > 1 and microns(1, z_unit) == 1 else None
    # Beside this one spelling, ImageJ obeys a resolution that says it is in pixels a centimetre.
    in_plane = "cm" if unit == "um" and tags.valueof("ResolutionUnit") == tifffile.RESUNIT.CENTIMETER else unit
    return (
        microns(header.get("spacing", implied), z_unit),
        microns(y_count and y_length / y_count, header.get("yunit", in_plane)),
        microns(x_count and x_length / x_count, in_plane),
    )
