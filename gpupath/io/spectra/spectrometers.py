"""Binary spectrum files: Galactic SPC, Princeton Instruments SPE 2 and 3, Renishaw WDF and Bruker OPUS."""

import struct
import warnings
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from gpupath.errors import Error
from gpupath.io.files import optional
from gpupath.io.spectra import sites
from gpupath.io.spectra.traces import MAX_VALUES, Contents, Origins, Traces, unnamed

_SPC_UNITS = {1: "1/cm", 2: "um", 3: "nm", 4: "s", 5: "min", 13: "1/cm", 14: "eV", 16: "pixel"}
_SPE_TYPES = {0: "<f4", 1: "<i4", 2: "<i2", 3: "<u2", 5: "<f8", 6: "u1", 8: "<u4"}
_SPE_HEADER_BYTES = 4100
_SPE_NANOMETRES = 4
_WDF_UNITS = {1: "1/cm", 2: "nm", 3: "nm", 4: "eV", 5: "um", 12: "s", 16: "pixel"}
_WDF_PLACES = {3: "x", 4: "y", 5: "z"}
_WDF_BLOCK_HEAD = struct.Struct("<4siQ")
"""A block's name, its id, and its size with this head."""
_OPUS_UNITS = {"WN": "1/cm", "MI": "um", "LGW": "ln(1/cm)", "MIN": "min", "PNT": "pixel"}
_OPUS_RESULTS = ("a", "t", "r", "km", "atr", "logr", "ra", "e", "pas", "pw")
"""brukeropus' names for the blocks that hold a finished spectrum: absorbance, transmittance, reflectance and so on."""


def read_spc(data: bytes, path: Path) -> Contents:
    """Each subfile as a spectrum."""
    spc_io = optional("spc_io", "spc-io", path)
    if data[1:2] != b"K":
        raise Error(f"{path} is not in the current Galactic SPC format. Export it from the instrument as text.")
    (points,), (count, unit) = struct.unpack_from("<I", data, 4), struct.unpack_from("<IB", data, 24)
    if max(points, count) > len(data):
        raise Error(f"{path} is damaged or cut short: it declares {count:,} spectra of {points:,} points.")
    file = spc_io.SPC.from_bytes_io(BytesIO(data))
    parts = [
        Traces([name], np.array(each.xarray, float), np.array([each.yarray], float), _SPC_UNITS.get(unit, "arbitrary"))
        for name, each in zip(unnamed(len(file)), file, strict=True)
    ]
    return Contents(Origins("Galactic SPC: a subfile for each channel", "the file's own", "the header", ""), parts)


def read_spe(data: bytes, path: Path) -> Contents:
    """Each row of each frame as a spectrum, on the calibrated axis if there is one."""

    def field(form: str, offset: int) -> int:
        return int(struct.unpack_from(f"<{form}", data, offset)[0])

    width, height, frames = field("H", 42), field("H", 656), field("i", 1446)
    dtype = np.dtype(_SPE_TYPES[field("h", 108)])
    stride = height * width * dtype.itemsize
    axis, unit, source = np.arange(1.0, width + 1), "pixel", "the count of the pixels, as there is no calibration"
    if field("f", 1992) >= 3:
        footer = ElementTree.fromstring(data[field("Q", 678) :])
        frame = footer.findall("{*}DataFormat/{*}DataBlock")[0]
        stride = int(frame.attrib["stride"])
        if len(frame.findall("{*}DataBlock")) > 1:
            raise Error(f"{path} has several regions of interest. Export each to a file of its own.")
        if (calibrated := _spe_wavelengths(footer, width)) is not None:
            axis, unit, source = calibrated, "nm", "the footer's WavelengthMapping"
    elif field("B", 3098) and field("B", 3100) == _SPE_NANOMETRES:
        coefficients = np.frombuffer(data, "<f8", field("B", 3101) + 1, 3263)
        axis, unit, source = np.polyval(coefficients[::-1], axis), "nm", "the header's calibration"
    if not 0 < frames * height * width <= MAX_VALUES or _SPE_HEADER_BYTES + frames * stride > len(data):
        raise Error(f"{path} is cut short or too large: it declares {frames:,} frames of {height} x {width} values.")
    strides = (stride, width * dtype.itemsize, dtype.itemsize)
    values = np.ndarray((frames, height, width), dtype, data, _SPE_HEADER_BYTES, strides)
    traces = Traces(unnamed(frames * height), axis, values.reshape(-1, width).astype(float), unit)
    return Contents(Origins("Princeton SPE: a frame for each channel", source, source, ""), [traces])


def _spe_wavelengths(footer: ElementTree.Element, width: int) -> np.ndarray | None:
    """LightField's calibration: a list of wavelengths, or of pairs of a wavelength and its error."""
    for tag, step in (("Wavelength", 1), ("WavelengthError", 2)):
        if listed := footer.findtext(f".//{{*}}WavelengthMapping/{{*}}{tag}", "").replace(",", " ").split():
            axis = np.array(listed, float)[::step]
            if len(axis) == width:
                return axis
            region = footer.findall(".//{*}SensorMapping")[0].attrib  # the calibration is of the whole sensor
            binning = int(region.get("xBinning") or int(region["width"]) // width)
            return np.asarray(axis[int(region["x"]) :][: width * binning].reshape(width, binning).mean(axis=1))
    return None


def read_wdf(data: bytes, path: Path) -> Contents:
    """A Renishaw measurement: one spectrum, or a map or series with the stage's position for each."""
    blocks, start = {}, 0
    while start + _WDF_BLOCK_HEAD.size <= len(data):
        name, _, size = _WDF_BLOCK_HEAD.unpack_from(data, start)
        if size < _WDF_BLOCK_HEAD.size:
            break
        blocks[name] = memoryview(data)[start + _WDF_BLOCK_HEAD.size : start + size]
        start += size
    # A run that was stopped has room for more spectra than it holds.
    points, room, count, _, _, width, lists = struct.unpack_from("<IQQ4I", data, 60)
    if not 0 < count * points <= MAX_VALUES:
        raise Error(f"{path} has {count:,} spectra of {points:,} points. It must have from 1 to {MAX_VALUES:,} values.")
    if points != width:
        raise Error(f"{path} holds images of the detector, and no spectra. Export spectra from WiRE.")
    values = np.frombuffer(blocks[b"DATA"], "<f4", count * points).reshape(count, points).astype(float)
    axis = np.frombuffer(blocks[b"XLST"], "<f4", points, 8).astype(float)
    unit = _WDF_UNITS.get(struct.unpack_from("<I", blocks[b"XLST"], 4)[0], "arbitrary")
    columns = {}
    for index in range(lists if b"ORGN" in blocks else 0):
        start = 4 + index * (24 + 8 * room)
        kind, _, own_unit = struct.unpack_from("<HHI", blocks[b"ORGN"], start)
        if kind in _WDF_PLACES:
            name = _WDF_PLACES[kind] + "_um" * (_WDF_UNITS.get(own_unit) == "um")
            columns[name] = sites.as_cells(np.frombuffer(blocks[b"ORGN"], "<f8", count, start + 24))
    return sites.series(Origins("Renishaw WDF", "the block XLST", "the block XLST", ""), axis, values, unit, columns)


def read_opus(data: bytes, path: Path) -> Contents:
    """The last finished spectrum that OPUS saved or, if there is none, the sample's single-channel spectrum."""
    with warnings.catch_warnings(action="ignore"):  # about an escape in its own docstring
        brukeropus = optional("brukeropus", "brukeropus", path)
    file = brukeropus.read_opus(str(path))
    if any(entry["start"] + entry["size"] > len(data) for entry in file.directory.toc):
        raise Error(f"{path} is cut short: its directory lists blocks past its end.")
    kinds = {key: key.partition("_")[0] for key in file.all_data_keys}
    found = [key for key in kinds if kinds[key] in _OPUS_RESULTS] or [key for key in kinds if kinds[key] == "sm"]
    if not found:
        raise Error(f"{path} holds no spectrum of a sample. In OPUS, compute one from the interferogram and save it.")
    block = getattr(file, found[0])
    origins = Origins(f"Bruker OPUS: the block {block.label!r}", "the block's FXV, LXV and NPT", "its DXU", "")
    unit = _OPUS_UNITS.get(block.params.dxu, "arbitrary")
    return sites.series(origins, block.x, np.atleast_2d(block.y).astype(float), unit, {})
