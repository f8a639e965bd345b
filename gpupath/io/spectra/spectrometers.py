"""Binary spectrum files: Galactic SPC, and Princeton Instruments SPE 2 and 3."""

import struct
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from gpupath.errors import Error
from gpupath.io.files import optional
from gpupath.io.spectra.traces import MAX_VALUES, Traces, unnamed

_SPC_UNITS = {1: "1/cm", 2: "um", 3: "nm", 13: "1/cm", 14: "eV", 16: "pixel"}
_SPE_TYPES = {0: "<f4", 1: "<i4", 2: "<i2", 3: "<u2", 5: "<f8", 6: "u1", 8: "<u4"}
_SPE_HEADER_BYTES = 4100
_SPE_NANOMETRES = 4


def read_spc(data: bytes, path: Path) -> list[Traces]:
    """Each subfile as a spectrum."""
    spc_io = optional("spc_io", "spc-io", path)
    if data[1:2] != b"K":
        raise Error(f"{path} is not in the current Galactic SPC format. Export it from the instrument as text.")
    (points,), (count, unit) = struct.unpack_from("<I", data, 4), struct.unpack_from("<IB", data, 24)
    if max(points, count) > len(data):
        raise Error(f"{path} is damaged or cut short: it declares {count:,} spectra of {points:,} points.")
    file = spc_io.SPC.from_bytes_io(BytesIO(data))
    return [
        Traces([name], np.array(each.xarray, float), np.array([each.yarray], float), _SPC_UNITS.get(unit, "arbitrary"))
        for name, each in zip(unnamed(len(file)), file, strict=True)
    ]


def read_spe(data: bytes, path: Path) -> list[Traces]:
    """Each row of each frame as a spectrum, on the calibrated axis if there is one."""

    def field(form: str, offset: int) -> int:
        return int(struct.unpack_from(f"<{form}", data, offset)[0])

    width, height, frames = field("H", 42), field("H", 656), field("i", 1446)
    dtype = np.dtype(_SPE_TYPES[field("h", 108)])
    stride = height * width * dtype.itemsize
    axis, unit = np.arange(1.0, width + 1), "pixel"
    if field("f", 1992) >= 3:
        footer = ElementTree.fromstring(data[field("Q", 678) :])
        frame = footer.findall("{*}DataFormat/{*}DataBlock")[0]
        stride = int(frame.attrib["stride"])
        if len(frame.findall("{*}DataBlock")) > 1:
            raise Error(f"{path} has several regions of interest. Export each to a file of its own.")
        if wavelengths := footer.findtext(".//{*}Wavelength"):
            axis, unit = np.array(wavelengths.split(","), float), "nm"
        if len(axis) != width:  # the calibration is of the whole sensor
            region = footer.findall(".//{*}SensorMapping")[0].attrib
            axis = axis[int(region["x"]) :][: int(region["width"])].reshape(width, -1).mean(axis=1)
    elif field("B", 3098) and field("B", 3100) == _SPE_NANOMETRES:
        coefficients = np.frombuffer(data, "<f8", field("B", 3101) + 1, 3263)
        axis, unit = np.polyval(coefficients[::-1], axis), "nm"
    if not 0 < frames * height * width <= MAX_VALUES or _SPE_HEADER_BYTES + frames * stride > len(data):
        raise Error(f"{path} is cut short or too large: it declares {frames:,} frames of {height} x {width} values.")
    strides = (stride, width * dtype.itemsize, dtype.itemsize)
    values = np.ndarray((frames, height, width), dtype, data, _SPE_HEADER_BYTES, strides)
    return [Traces(unnamed(frames * height), axis, values.reshape(-1, width).astype(float), unit)]
