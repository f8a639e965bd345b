"""CZI, LIF, LSM and OIR files are built here byte by byte. For ND2 and OIB the library is replaced."""

import struct
import sys
from contextlib import nullcontext
from types import SimpleNamespace as Fake

import numpy as np
import pytest
import tifffile

from gpupath import Error
from gpupath.io.images.slides import open_slide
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


def write_lif(path, outer=4, planes=3, attachment=""):
    """DATA, with its first axis as the dimension numbered `outer`: 4 is time, and 10 the tile."""
    data = DATA[:, :planes].copy()
    time, z, channel, y, x = data.strides
    dimensions = "".join(
        f'<DimensionDescription DimID="{axis}" NumberOfElements="{count}" Origin="0" Length="{(count - 1) * step}" '
        f'Unit="m" BytesInc="{stride}" BitInc="0"/>'
        for axis, count, step, stride in [(1, 6, 5e-7, x), (2, 5, 5e-7, y), (3, planes, -2e-6, z), (outer, 2, 1, time)]
        if count > 1
    )
    channels = "".join(
        '<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" NameOfMeasuredQuantity="" Min="0" Max="4095" '
        f'Unit="" LUTName="Green" IsLUTInverted="0" BytesInc="{offset}" BitInc="0"/>'
        for offset in (0, channel)
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children><Element Name="Series001"><Data><Image>'
        f"<ImageDescription><Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions></ImageDescription>"
        f'{attachment}</Image></Data><Memory Size="{data.nbytes}" MemoryBlockID="M"/></Element></Children></Element>'
        "</LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, data.nbytes, 0x2A, 1) + "M".encode("utf-16-le")
    path.write_bytes(header + block + data.tobytes())
    return path


def test_lif(tmp_path):
    pytest.importorskip("liffile")
    path = write_lif(tmp_path / "s.lif")
    stack = read_stack(path, time=1, channel=1)
    np.testing.assert_array_equal(stack.image, DATA[1, :, 1], strict=True)
    assert (stack.spacing_um, stack.bit_depth) == ((2, 0.5, 0.5), 12)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(Error, match="cut short"):
        read_stack(path, time=1, channel=1)


def test_a_lif_tile_scan_has_its_positions_and_axes(tmp_path):
    pytest.importorskip("liffile")
    tiles = "".join(f'<Tile FieldX="{n}" FieldY="0" PosX="{0.012 + n * 3e-6}" PosY="0.034"/>' for n in (0, 1))
    attachment = f'<Attachment Name="TileScanInfo" FlipX="1" FlipY="0" SwapXY="0">{tiles}</Attachment>'
    scan = open_slide(write_lif(tmp_path / "s.lif", 10, 1, attachment), channels=[1])
    np.testing.assert_allclose(scan.stage.positions_um, [(34000, 12000), (34000, 12003)])
    assert (scan.stage.axes, scan.pixel_um) == ((False, True, False), 0.5)
    np.testing.assert_array_equal(scan.images[1], DATA[1, 0, 1])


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


def test_nd2_positions_are_the_tiles_of_a_scan_and_colours_are_stored_blue_first(tmp_path, monkeypatch):
    tiles = np.arange(2 * 5 * 6 * 3, dtype=np.uint8).reshape(2, 5, 6, 3)
    volume = Fake(axesCalibrated=(True,) * 3, pixelToStageTransformationMatrix=(-0.5, 0.003, 1.5, 0.003, 0.5, -1.2))
    file = Fake(
        sizes=dict(zip("PYXS", tiles.shape, strict=True)),
        shape=tiles.shape,
        dtype=tiles.dtype,
        read_frame=tiles.__getitem__,
        frame_metadata=lambda n: Fake(channels=[Fake(position=Fake(stagePositionUm=Fake(x=100 - 3 * n, y=7)))]),
        voxel_size=lambda: (0.5, 0.5, 1.0),
        metadata=Fake(channels=[Fake(volume=volume, channel=Fake(name="colour"))]),
        attributes=Fake(bitsPerComponentSignificant=8),
    )
    monkeypatch.setitem(sys.modules, "nd2", Fake(ND2File=lambda path: nullcontext(file)))
    (path := tmp_path / "s.nd2").touch()
    scan = open_slide(path)
    assert (scan.stage.positions_um.tolist(), scan.stage.axes) == ([[7, 100], [7, 97]], (False, True, False))
    np.testing.assert_array_equal(scan.images[1], tiles[1, ..., ::-1])
    np.testing.assert_array_equal(open_slide(path, series=1).read(0, 5, 0, 6), tiles[1, ..., ::-1])


def write_oir(path, stack, planned):
    """`stack` is (z, channel, y, x)."""

    def xml(root, body):
        return f'<?xml version="1.0"?><{root}:p xmlns:{root}="urn:{root}">{body}</{root}:p>'.encode()

    channels = "".join(f'<channel id="{n}a" order="{n}"><name>CH{n + 1}</name></channel>' for n in (0, 1))
    axis = f'<axis enable="true"><axis>ZSTACK</axis><step>2</step><maxSize>{planned}</maxSize></axis>'
    blocks = [(0, xml("lsmimage", f"{channels}{axis}<length><x>0.5</x><y>0.5</y></length>"))]
    for z, plane in enumerate(stack):
        depth = f"<axisValue><axisType>ZSTACK</axisType><position>{90 + 2 * z}</position></axisValue>"
        size = "<width>6</width><height>5</height><depth>2</depth><bitCounts>12</bitCounts>"
        blocks.append((1, xml("frame", size + depth)))
        for channel, pixels in enumerate(plane):
            name = f"z{z + 1:03}_0_1_{channel}a_0".encode()
            blocks += [(3, struct.pack("<III", 0, pixels.nbytes, len(name)) + name), (4, pixels.tobytes())]
    stored = [struct.pack("<II", len(body), kind) + body for kind, body in blocks]
    *starts, end = 96 + np.cumsum([0, *map(len, stored)])
    index = struct.pack(f"<I{len(starts)}Q", 2**32 - 1, *starts)
    header = struct.pack("<16s16xQQ", b"OLYMPUSRAWFORMAT", end + len(index), end).ljust(96, b"\0")
    path.write_bytes(header + b"".join(stored) + index)
    return path


def test_oir(tmp_path):
    if sys.version_info < (3, 12):
        with pytest.raises(Error, match=r"Olympus OIR.*Python 3\.12"):
            read_stack(write_oir(tmp_path / "s.oir", DATA[0], 3))
    pytest.importorskip("oirfile")
    stack = read_stack(write_oir(tmp_path / "s.oir", DATA[0], 3), channel="CH2")
    np.testing.assert_array_equal(stack.image, DATA[0, :, 1], strict=True)
    assert (stack.spacing_um, stack.bit_depth) == ((2, 0.5, 0.5), 12)
    with pytest.raises(Error, match=r"3 planes of 5.*s_00001"):
        read_stack(write_oir(tmp_path / "s.oir", DATA[0], 5), channel=0)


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
