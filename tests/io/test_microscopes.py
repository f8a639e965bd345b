"""CZI, LIF and LSM files are built here byte by byte. For ND2 and OIB the library is replaced."""

import struct
import sys
from contextlib import nullcontext
from types import SimpleNamespace as Fake

import numpy as np
import pytest
import tifffile

from gpupath import Error
from gpupath.io.images.stacks import read_stack

DATA = np.arange(2 * 3 * 2 * 5 * 6, dtype=np.uint16).reshape(2, 3, 2, 5, 6)
"""(scene or time, z, channel, y, x)."""


def write_czi(path, planes):
    """`planes` maps (scene, z, channel, tile) to an image. Scenes lie far apart, and tiles side by side."""

    def segment(name, body):
        return struct.pack("<16sqq", name, len(body), len(body)) + body

    blocks, entries = b"", b""
    for (scene, z, channel, tile), plane in planes.items():
        height, width = plane.shape
        spans = {"X": (1000 * scene + width * tile, width), "Y": (-7, height), "Z": (z, 1), "C": (channel, 1)}
        spans |= {"S": (scene, 1), "M": (tile, 1)}
        entry = struct.pack("<2siqiiBB4si", b"DV", 1, 544 + len(blocks), 0, 0, 0, 0, b"", len(spans))
        entry += b"".join(struct.pack("<4siifi", a.encode(), start, n, 0, n) for a, (start, n) in spans.items())
        entries += entry
        header = struct.pack("<iiq", 0, 0, plane.nbytes) + entry.ljust(240, b"\0")
        blocks += segment(b"ZISRAWSUBBLOCK", header + plane.tobytes())
    steps = "".join(
        f'<Distance Id="{a}"><Value>{m}</Value></Distance>' for a, m in [("X", 5e-7), ("Y", 5e-7), ("Z", 2e-6)]
    )
    xml = (
        "<ImageDocument><Metadata><Information><Image><ComponentBitCount>12</ComponentBitCount><Dimensions><Channels>"
        '<Channel Name="CARS"/><Channel Name="SHG"/></Channels></Dimensions></Image></Information>'
        f"<Scaling><Items>{steps}</Items></Scaling></Metadata></ImageDocument>"
    ).encode()
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(planes)) + entries)
    start = 544 + len(blocks)
    header = struct.pack("<iiii16s16siqqiq", 1, 0, 0, 0, b"", b"", 0, start, start + len(directory), 0, 0)
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml)
    path.write_bytes(segment(b"ZISRAWFILE", header.ljust(512, b"\0")) + blocks + directory + metadata)
    return path


def test_czi_scenes_and_mosaics(tmp_path):
    pytest.importorskip("czifile")
    planes = {(*at, tile): DATA[at][:, 3 * tile :][:, :3] for at in np.ndindex(2, 3, 2) for tile in (0, 1)}
    stack = read_stack(write_czi(tmp_path / "s.czi", planes), series=1, channel="SHG")
    np.testing.assert_array_equal(stack.image, DATA[1, :, 1], strict=True)
    assert (stack.spacing_um, stack.bit_depth) == ((2, 0.5, 0.5), 12)
    del planes[1, 2, 1, 0], planes[1, 2, 1, 1]
    with pytest.raises(Error, match="plane 2 is missing"):
        read_stack(write_czi(tmp_path / "s.czi", planes), series=1, channel="SHG")


def test_lif(tmp_path):
    pytest.importorskip("liffile")
    time, z, channel, y, x = DATA.strides
    dimensions = "".join(
        f'<DimensionDescription DimID="{axis}" NumberOfElements="{count}" Origin="0" Length="{(count - 1) * step}" '
        f'Unit="m" BytesInc="{stride}" BitInc="0"/>'
        for axis, count, step, stride in [(1, 6, 5e-7, x), (2, 5, 5e-7, y), (3, 3, -2e-6, z), (4, 2, 1, time)]
    )
    channels = "".join(
        '<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" NameOfMeasuredQuantity="" Min="0" Max="4095" '
        f'Unit="" LUTName="Green" IsLUTInverted="0" BytesInc="{offset}" BitInc="0"/>'
        for offset in (0, channel)
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children><Element Name="Series001"><Data><Image>'
        f"<ImageDescription><Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions></ImageDescription>"
        f'</Image></Data><Memory Size="{DATA.nbytes}" MemoryBlockID="M"/></Element></Children></Element>'
        "</LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, DATA.nbytes, 0x2A, 1) + "M".encode("utf-16-le")
    (path := tmp_path / "s.lif").write_bytes(header + block + DATA.tobytes())
    stack = read_stack(path, time=1, channel=1)
    np.testing.assert_array_equal(stack.image, DATA[1, :, 1], strict=True)
    assert (stack.spacing_um, stack.bit_depth) == ((2, 0.5, 0.5), 12)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(Error, match="cut short"):
        read_stack(path, time=1, channel=1)


def test_lsm(tmp_path):
    info = struct.pack("<Ii8i3d", 0x0400494C, 512, 6, 5, 3, 3, 1, 2, 2, 2, 5e-7, 5e-7, 2e-6).ljust(512, b"\0")
    with tifffile.TiffWriter(tmp_path / "s.lsm") as file:
        for z, plane in enumerate(DATA[0][:, [0, 1, 0]]):
            tags = [(34412, "B", len(info), info, True)] * (z == 0)
            file.write(plane, photometric="minisblack", planarconfig="separate", metadata=None, extratags=tags)
            file.write(np.zeros((3, 2, 2), np.uint8), photometric="rgb", planarconfig="separate", metadata=None)
    stack = read_stack(tmp_path / "s.lsm", channel=1)
    np.testing.assert_array_equal(stack.image, DATA[0, :, 1], strict=True)
    assert (stack.spacing_um, stack.bit_depth) == ((2, 0.5, 0.5), 12)


def test_nd2_positions_calibration_and_missing_frames(tmp_path, monkeypatch):
    frames = list(np.frombuffer(DATA.tobytes(), DATA.dtype).reshape(6, 2, 5, 6))
    volume = Fake(axesCalibrated=(True, True, True))
    file = Fake(
        sizes=dict(zip("PZCYX", DATA.shape, strict=True)),
        shape=DATA.shape,
        dtype=DATA.dtype,
        read_frame=frames.__getitem__,
        voxel_size=lambda: (0.5, 0.5, 2.0),
        metadata=Fake(channels=[Fake(volume=volume, channel=Fake(name=name)) for name in "ab"]),
        attributes=Fake(bitsPerComponentSignificant=12),
    )
    monkeypatch.setitem(sys.modules, "nd2", Fake(ND2File=lambda path: nullcontext(file)))
    (path := tmp_path / "s.nd2").touch()
    stack = read_stack(path, series=1, channel="b")
    np.testing.assert_array_equal(stack.image, DATA[1, :, 1])
    assert stack.spacing_um == (2, 0.5, 0.5)
    frames[5] = np.zeros((2, 5, 6))
    with pytest.raises(Error, match="frame 5 is missing"):
        read_stack(path, series=1, channel="b")
    volume.axesCalibrated = (False, False, True)
    with pytest.raises(Error, match="spacing_um"):
        read_stack(path, series=0, channel="b")


def test_oib_with_a_z_axis(tmp_path, monkeypatch):
    class Planes(list):
        axes, shape, indices = "CZ", (2, 3), list(np.ndindex(2, 3))

    sizes = {"X": 6, "Y": 5, "C": 2, "Z": 3, **dict.fromkeys("TALP", 0)}
    header = {
        f"Axis {index} Parameters Common": {"AxisCode": axis, "MaxSize": size, "Interval": 2000, "PixUnit": "nm"}
        for index, (axis, size) in enumerate(sizes.items())
    }
    pixel = {"HeightConvertValue": 0.5, "HeightUnit": "um", "WidthConvertValue": 0.5, "WidthUnit": "um"}
    header["Reference Image Parameter"] = {**pixel, "ValidBitCounts": 12}
    file = Fake(
        series=[Planes(Planes.indices)], mainfile=header, dtype=DATA.dtype, asarray=lambda i: DATA[0, i[1], i[0]]
    )
    monkeypatch.setitem(sys.modules, "oiffile", Fake(OifFile=lambda path: nullcontext(file)))
    (path := tmp_path / "s.oib").touch()
    stack = read_stack(path, channel=1)
    np.testing.assert_array_equal(stack.image, DATA[0, :, 1])
    assert (stack.spacing_um, stack.bit_depth) == ((2, 0.5, 0.5), 12)
