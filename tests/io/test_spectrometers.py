"""Instruments' binary files and MATLAB's, built here to each format's description."""

import struct

import h5py
import numpy as np
import pytest
import scipy.io

from gpupath import Error
from gpupath.io.manifest import read_manifest
from gpupath.io.spectra.reading import read_spectra

AXIS = [400, 402.5, 405]
VALUES = [[1.5, 2, 3], [4, 5.25, -6]]


@pytest.fixture
def read(tmp_path):
    def read(data, name, **options):
        (tmp_path / name).write_bytes(data)
        return read_spectra(tmp_path / name, **options)

    return read


def found(spectra):
    return spectra.axis.tolist(), spectra.unit, spectra.intensity.tolist()


def spe(calibrations=None):
    """Version 2 with a polynomial, or version 3 with these calibrations."""
    header, frames, version = bytearray(4100), np.float32(VALUES), 2.5 if calibrations is None else 3
    for offset, form, value in [(42, "H", 3), (656, "H", 1), (1446, "i", 2), (1992, "f", version)]:
        struct.pack_into(f"<{form}", header, offset, value)
    if calibrations is None:
        header[3098:3102] = [1, 4, 4, 1]
        struct.pack_into("<2d", header, 3263, 397.5, 2.5)
        return bytes(header) + frames.tobytes()
    struct.pack_into("<Q", header, 678, 4100 + 2 * 20)
    footer = (
        '<SpeFormat xmlns="http://www.princetoninstruments.com/spe/2009"><DataFormat><DataBlock stride="20"/>'
        f"</DataFormat><Calibrations>{calibrations}</Calibrations>"
        '<DataHistories><Laser><Wavelength type="Double">785</Wavelength></Laser></DataHistories></SpeFormat>'
    )
    return bytes(header) + b"".join(frame.tobytes() + b"its time" for frame in frames) + footer.encode()


@pytest.mark.parametrize(
    "calibrations",
    [
        None,
        "<WavelengthMapping><Wavelength>400,402.5,405</Wavelength></WavelengthMapping>",
        "<WavelengthMapping><WavelengthError>400,0.1 402.5,0.1 405,0.2</WavelengthError></WavelengthMapping>",
        "<WavelengthMapping><Wavelength>1,399,401,402,403,404,406,9</Wavelength></WavelengthMapping>"
        '<SensorMapping x="1" width="7" xBinning="2"/>',
    ],
)
def test_spe(read, calibrations):
    assert found(read(spe(calibrations), "site.SPE")) == (AXIS, "nm", VALUES)
    assert found(read(spe(calibrations), "site.SPE", number=2)) == (AXIS, "nm", VALUES[1:])
    with pytest.raises(Error, match="cut short"):
        read(spe(calibrations)[:-1], "site.SPE")


def test_an_spe_with_no_calibration_is_in_pixels(read):
    assert found(read(spe(""), "site.spe")) == ([1, 2, 3], "pixel", VALUES)


def test_spc(read):
    pytest.importorskip("spc_io")
    header = struct.pack("<BBBbIddIB", 0, 0x4B, 0, -128, 3, 405, 400, 1, 3).ljust(512, b"\0")
    data = header + struct.pack("<Bb30x3f", 0, -128, 3, 2, 1.5)
    assert found(read(data, "site.spc")) == (AXIS, "nm", VALUES[:1])
    with pytest.raises(Error, match="cut short"):
        read(data[:-1], "site.spc")


def wdf(room=3):
    """A map that was stopped after two spectra."""

    def block(name, body):
        return struct.pack("<4siQ", name, 0, 16 + len(body)) + body

    def origin(kind, *values):
        return struct.pack(f"<II16s{room}d", kind | 2**31, 5, b"", *values, *[0] * (room - 2))

    header = (bytes(44) + struct.pack("<IQQ4I", 3, room, 2, 1, 1, 3, 2)).ljust(496, b"\0")
    return b"".join(
        [
            block(b"WDF1", header),
            block(b"DATA", np.float32(VALUES)[:, ::-1].tobytes() + bytes(12 * (room - 2))),
            block(b"XLST", struct.pack("<II3f", 1, 1, *AXIS[::-1])),
            block(b"ORGN", struct.pack("<I", 2) + origin(3, 10, 12.5) + origin(4, -7, -7)),
        ]
    )


def test_a_wdf_map_has_a_site_for_each_place(read, tmp_path):
    spectra = read(wdf(), "map.wdf")
    assert found(spectra) == (AXIS, "1/cm", VALUES)
    assert spectra.sites == [{"x_um": "10", "y_um": "-7"}, {"x_um": "12.5", "y_um": "-7"}]
    assert [row.name for row in read_manifest(tmp_path / "map.wdf")] == ["map.wdf #1", "map.wdf #2"]
    for broken in (wdf()[:530], wdf()[:512] + bytes(100)):
        with pytest.raises(Error, match="damaged or cut short"):
            read(broken, "map.wdf")


def opus():
    """The sample's single-channel spectrum, and the absorbance that was made from it."""

    def status(values):
        numbers = {"FXV": 405, "LXV": 400, "CSF": 1, "MXY": max(values), "MNY": min(values)}
        doubles = b"".join(struct.pack("<4shhd", name.encode(), 1, 4, value) for name, value in numbers.items())
        whole = struct.pack("<4shhi4shhi", b"DPF", 0, 2, 1, b"NPT", 0, 2, 3)
        return whole + doubles + struct.pack("<4shh4s4s4x", b"DXU", 3, 2, b"WN", b"END")

    bodies = {}
    for kind, values in [(0x0407, VALUES[1]), (0x100F, VALUES[0])]:
        bodies |= {kind: np.float32(values[::-1]).tobytes(), kind | 0x10: status(values)}
    directory, start = b"", 24 + 12 * len(bodies)
    for kind, body in bodies.items():
        directory, start = directory + struct.pack("<3I", kind, len(body) // 4, start), start + len(body)
    head = b"\n\n\xfe\xfe" + struct.pack("<d3I", 920622, 24, len(bodies), len(bodies))
    return head + directory + b"".join(bodies.values())


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_opus_gives_the_finished_spectrum_or_an_error(read):
    pytest.importorskip("brukeropus")
    assert found(read(opus(), "sample.12")) == (AXIS, "1/cm", VALUES[:1])
    with pytest.raises(Error, match="cut short"):
        read(opus()[:-60], "sample.0")


@pytest.mark.parametrize(
    ("variables", "channels"),
    [
        ({"wavelength": AXIS, "counts": VALUES}, ["spectrum 1", "spectrum 2"]),
        ({"run": {"wl": AXIS, "data": np.transpose(VALUES)}}, ["spectrum 1", "spectrum 2"]),
        ({"Em": AXIS, "Ex": [330, 340], "X": np.transpose(VALUES)}, [330, 340]),
        ({"lambda": AXIS, "dark": VALUES[0], "light": VALUES[1]}, ["dark", "light"]),
        ({"eem": np.c_[[0, *AXIS], np.c_[[330, 340], VALUES].T]}, [330, 340]),
    ],
)
def test_matlab(tmp_path, variables, channels):
    scipy.io.savemat(tmp_path / "a.mat", variables)
    spectra = read_spectra(tmp_path / "a.mat")
    assert (spectra.channels, *found(spectra)) == (channels, AXIS, "nm", VALUES)


def test_a_matlab_study_has_its_labels_and_an_unclear_file_lists_its_variables(tmp_path):
    cube = np.arange(24.0).reshape(4, 3, 2)
    study = {"wavenumber": AXIS, "ex": [330, 340], "X": cube, "label": np.array(list("abab"), object)}
    scipy.io.savemat(path := tmp_path / "a.mat", study | {"subject": [7, 7, 8, 8]})
    assert [(row.label, row.subject) for row in read_manifest(path)][1:3] == [("b", "7"), ("a", "8")]
    assert found(read_spectra(path, number=4)) == (AXIS, "1/cm", cube[3].T.tolist())
    scipy.io.savemat(path, {"a": AXIS, "b": VALUES})
    with pytest.raises(Error, match=r"named `wavelength`.*a \(3\), b \(2 x 3\)"):
        read_spectra(path)


def test_matlab_7_3(tmp_path):
    pytest.importorskip("pymatreader")
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        for name, values in {"wavelength": [AXIS], "counts": VALUES}.items():
            file.create_dataset(name, data=np.transpose(values)).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert found(read_spectra(path)) == (AXIS, "nm", VALUES)
