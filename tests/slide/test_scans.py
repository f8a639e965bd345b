"""Tile scans that hold their own stage positions: six tiles of the simulated smear, in each format."""

import json
import struct

import numpy as np
import pytest
import tifffile
from imagecodecs import zstd_encode
from smears import TILE, corners, cut, field, whole

from gpupath import Error
from gpupath.slide.reading import companions, read
from gpupath.slide.scan import Convention

CORNERS = corners(0.2)[:6] - 16
ORIGIN = np.array([34000.0, 12000.0])
PIXEL = 0.5


@pytest.fixture
def tiles():
    return cut(CORNERS + 16)


@pytest.fixture
def expected():
    return whole(read(field()[16:, 16:][tuple(map(slice, CORNERS[-1] + TILE))], pixel_um=1))


def stage(convention=()):
    return ORIGIN + (CORNERS + TILE / 2) * PIXEL @ Convention(*convention).matrix.T


def check(slide_map, expected, convention=()):
    """The pixels, and the stage at the first corner and at a far one."""
    np.testing.assert_array_equal(whole(slide_map), expected)
    far = ORIGIN + np.array([100, 300]) * PIXEL @ Convention(*convention).matrix.T
    np.testing.assert_allclose(np.transpose(slide_map.to_stage([-0.5, 99.5], [-0.5, 299.5])), [ORIGIN, far], atol=0.1)
    assert not slide_map.rejections


def ome_tags(y, x, unit="µm", per_um=1):
    plane = {"PositionY": y * per_um, "PositionX": x * per_um, "PositionYUnit": unit, "PositionXUnit": unit}
    return {"PhysicalSizeY": PIXEL, "PhysicalSizeX": PIXEL, "Plane": plane}


def notes(y, x, convention=()):
    (yy, yx), (xy, xx) = Convention(*convention).matrix * PIXEL
    affine = ";".join(map(str, [xx, xy, 0, yx, yy, 0]))
    return {
        "YPositionUm": y,
        "XPositionUm": x,
        "PixelSizeUm": PIXEL,
        "PixelSizeAffine": affine,
        "Core-XYStage": "Prior",
    }


def tagged(values):
    return [(51123, "s", 0, json.dumps(values), True)]


@pytest.mark.parametrize("unit", [("µm", 1), ("mm", 1e-3)])
def test_ome_positions_in_one_file(tmp_path, tiles, expected, unit):
    with tifffile.TiffWriter(path := tmp_path / "scan.ome.tif") as file:
        for tile, place in zip(tiles, stage(), strict=True):
            file.write(tile, metadata=ome_tags(*place, *unit))
    for source in (path, tmp_path):
        slide_map = read(source)
        check(slide_map, expected)
        check(read(slide_map.path, **slide_map.facts), expected)
    assert read(path, series=4).shape == tuple(TILE)


def test_positions_that_are_all_the_same_are_none(tmp_path, tiles):
    with tifffile.TiffWriter(tmp_path / "scan.ome.tif") as file:
        for tile in tiles:
            file.write(tile, metadata=ome_tags(0, 0))
    with pytest.raises(Error, match="--series"):
        read(tmp_path / "scan.ome.tif")


def test_ome_files_that_each_give_their_own_position(tmp_path, tiles, expected):
    for name, tile, place in zip("fcabed", tiles, stage(), strict=True):
        tifffile.imwrite(tmp_path / f"{name}.ome.tif", tile, metadata=ome_tags(*place))
    check(read(tmp_path), expected)
    tifffile.imwrite(tmp_path / "snapshot.tif", tiles[0])
    with pytest.raises(Error, match=r"snapshot\.tif does not give its stage position"):
        read(tmp_path)


@pytest.mark.parametrize("convention", [(), (True, False, False), (False, True, True)])
def test_micro_manager_with_a_file_a_position(tmp_path, tiles, expected, convention):
    files = [tmp_path / f"scan_MMStack_Pos{number}.ome.tif" for number in range(6)]
    pixels = f'DimensionOrder="XYCZT" Type="uint8" SizeY="{TILE[0]}" SizeX="{TILE[1]}" SizeZ="1" SizeT="1" SizeC="3"'
    images = "".join(
        f'<Image><Pixels {pixels}><Channel SamplesPerPixel="3"/>'
        f'<TiffData><UUID FileName="{file.name}">{file.stem}</UUID></TiffData></Pixels></Image>'
        for file in files
    )
    for file, tile, place in zip(files, tiles, stage(convention), strict=True):
        body = images if file == files[0] else f'<BinaryOnly MetadataFile="{files[0].name}"/>'
        options = {"description": f"<OME>{body}</OME>", "metadata": None, "ome": False}
        tifffile.imwrite(file, tile, extratags=tagged(notes(*place, convention)), **options)
    for source in (tmp_path, files[3]):
        slide_map = read(source)
        check(slide_map, expected, convention)
        assert slide_map.facts["xy_stage"] == "Prior"
        assert {source, *companions(source)} >= set(files)
    assert read(tmp_path, flip_y=not any(convention[:1])).rejections


def test_micro_manager_with_a_folder_a_position(tmp_path, tiles, expected):
    for number, (tile, place) in enumerate(zip(tiles, stage(), strict=True)):
        (folder := tmp_path / f"Pos{number}").mkdir()
        tifffile.imwrite(folder / f"img_position00{number}.tif", tile, extratags=tagged(notes(*place)), metadata=None)
    check(read(tmp_path), expected)
    assert len(companions(tmp_path)) == 6


def write_ndtiff(folder, images, summary):
    """`images` are (axes, RGB pixels, notes)."""
    folder.mkdir(exist_ok=True)
    text, name, index = json.dumps(summary).encode(), b"scan_NDTiffStack.tif", b""
    data = struct.pack("<2sHIIIIII", b"II", 42, 0, 483729, 3, 3, 2355492, len(text)) + text
    for axes, pixels, values in images:
        key, text = json.dumps(axes).encode(), json.dumps(values).encode()
        index += struct.pack("<I", len(key)) + key + struct.pack("<I", len(name)) + name
        index += struct.pack("<8I", len(data), *pixels.shape[1::-1], 2, 0, len(data) + pixels.nbytes, len(text), 0)
        data += pixels.tobytes() + text
    (folder / name.decode()).write_bytes(data)
    (folder / "NDTiff.index").write_bytes(index)
    return folder / name.decode()


@pytest.mark.parametrize("noted", [True, False])
def test_ndtiff_with_a_gap(tmp_path, tiles, expected, noted):
    images = [
        ({"row": n // 3 - 1, "column": n % 3, "z": 0}, tiles[n], notes(*stage()[n]) if noted else {}) for n in range(5)
    ]
    summary = {"PixelSize_um": PIXEL, "GridPixelOverlapY": 32, "GridPixelOverlapX": 40}
    file = write_ndtiff(tmp_path / "Full resolution", images, summary)
    for source in (tmp_path, file):
        slide_map = read(source)
        np.testing.assert_array_equal(whole(slide_map)[:160], expected[:160])
        np.testing.assert_allclose(slide_map.to_stage(-0.5, -0.5), ORIGIN if noted else (0, 0), atol=0.1)
        assert slide_map.covered([170, 170], [200, 200], [300, 400], [330, 430]).tolist() == [True, False]
        assert {source, *companions(source)} >= {file, file.with_name("NDTiff.index")}


def write_czi(path, parts, zstd=False):
    """`parts` are (corner, RGB pixels, the stage's y and x or None)."""

    def segment(name, body):
        return struct.pack("<16sqq", name, len(body), len(body)) + body

    blocks, entries = b"", b""
    for number, ((y, x), pixels, place) in enumerate(parts):
        spans = {"X": (x - 900, pixels.shape[1]), "Y": (y + 50, pixels.shape[0]), "C": (0, 1), "M": (number, 1)}
        entry = struct.pack("<2siqiiBB4si", b"DV", 3, 544 + len(blocks), 0, 6 * zstd, 0, 0, b"", len(spans))
        entry += b"".join(struct.pack("<4siifi", a.encode(), start, n, 0, n) for a, (start, n) in spans.items())
        entries += entry
        tags = "".join(f"<Stage{a}Position>{um:+018.4f}</Stage{a}Position>" for a, um in zip("YX", place, strict=False))
        xml, data = f"<METADATA><Tags>{tags}</Tags></METADATA>".encode(), pixels[..., ::-1].tobytes()
        data = b"\3\1\0" + zstd_encode(data) if zstd else data
        blocks += segment(
            b"ZISRAWSUBBLOCK", struct.pack("<iiq", len(xml), 0, len(data)) + entry.ljust(240, b"\0") + xml + data
        )
    steps = "".join(f'<Distance Id="{axis}"><Value>{PIXEL}e-6</Value></Distance>' for axis in "XY")
    xml = f"<ImageDocument><Metadata><Scaling><Items>{steps}</Items></Scaling></Metadata></ImageDocument>".encode()
    directory, start = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(parts)) + entries), 544 + len(blocks)
    header = struct.pack("<iiii16s16siqqiq", 1, 0, 0, 0, b"", b"", 0, start, start + len(directory), 0, 0)
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml)
    path.write_bytes(segment(b"ZISRAWFILE", header.ljust(512, b"\0")) + blocks + directory + metadata)
    return path


@pytest.mark.parametrize(
    ("convention", "zstd"), [((), False), ((False, True, False), True), ((True, False, True), False)]
)
def test_a_czi_mosaic_is_on_the_stage_that_its_tiles_name(tmp_path, tiles, expected, convention, zstd):
    pytest.importorskip("czifile")
    parts = list(zip(CORNERS.tolist(), tiles, stage(convention), strict=True))
    check(read(write_czi(tmp_path / "s.czi", parts, zstd)), expected, convention)


def test_a_czi_mosaic_without_the_stage_is_placed_by_its_pixels(tmp_path, tiles, expected):
    pytest.importorskip("czifile")
    path = write_czi(
        tmp_path / "s.czi", [(corner, tile, ()) for corner, tile in zip(CORNERS.tolist(), tiles, strict=True)]
    )
    for options in ({}, {"pixel_um": 2}, {"flip_x": True}):
        np.testing.assert_array_equal(whole(read(path, **options)), expected)


def test_a_stitched_czi_has_parts_of_any_size_and_gaps(tmp_path):
    pytest.importorskip("czifile")
    image = field()
    parts = [
        ((0, 0), image[:200, :100], ()),
        ((0, 100), image[:200, 100:400], ()),
        ((200, 0), image[200:300, :250], ()),
    ]
    slide_map = read(write_czi(tmp_path / "s.czi", parts))
    np.testing.assert_allclose(whole(slide_map)[:200], whole(read(image[:200, :400], pixel_um=1)), atol=2)
    assert slide_map.covered([210, 210], [220, 220], [200, 260], [210, 270]).tolist() == [True, False]


def test_tiles_that_a_tiff_leaves_out_were_not_scanned(tmp_path):
    image = field()[:192, :256]
    stored = [
        None if (y, x) in [(0, 64), (64, 128)] else image[y : y + 64, x : x + 64]
        for y in (0, 64, 128)
        for x in (0, 64, 128, 192)
    ]
    tifffile.imwrite(tmp_path / "s.tif", iter(stored), shape=image.shape, dtype=image.dtype, tile=(64, 64))
    slide_map = read(tmp_path / "s.tif", pixel_um=1)
    y, x = np.mgrid[0:192:64, 0:256:64].reshape(2, -1)
    assert slide_map.covered(y, y + 64, x, x + 64).tolist() == [tile is not None for tile in stored]
    np.testing.assert_allclose(whole(slide_map)[128:], whole(read(image, pixel_um=1))[128:], atol=2)
