import sys

import cv2
import numpy as np
import pytest
import tifffile

from gpupath import Error
from gpupath.io.images import pieces
from gpupath.io.images.slides import open_image, read_tile
from gpupath.io.images.tiffs import ome_metadata


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "_PIECE", (32, 64))


@pytest.fixture
def rgb(rng):
    return rng.integers(0, 256, (101, 150, 3), np.uint8)


def pieced(path, **options):
    picture = open_image(path, **options)
    parts = [(box, picture.read(*box)) for box in picture.boxes().tolist()]
    image = np.zeros(picture.shape + parts[0][1].shape[2:], parts[0][1].dtype)
    for (y0, y1, x0, x1), piece in parts:
        image[y0:y1, x0:x1] = piece
    return image


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"byteorder": ">", "bigtiff": True},
        {"tile": (16, 48)},
        {"tile": (32, 32), "compression": "zlib", "predictor": True, "byteorder": ">"},
        {"rowsperstrip": 7, "compression": "lzw"},
    ],
)
@pytest.mark.parametrize("kind", ["rgb", "planar", "grey16", "float"])
def test_a_tiff_in_pieces_equals_the_image(tmp_path, rgb, storage, kind):
    image = {"grey16": rgb[..., 0] * np.uint16(200), "float": rgb[..., 0] / np.float32(255)}.get(kind, rgb)
    layout = {"photometric": "rgb", "planarconfig": "separate", "metadata": None} if kind == "planar" else {}
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(image, 2, 0) if layout else image, **storage, **layout)
    assert len(open_image(tmp_path / "a.tif").boxes()) > 4
    np.testing.assert_array_equal(pieced(tmp_path / "a.tif"), image)
    np.testing.assert_array_equal(read_tile(tmp_path / "a.tif"), image)


def test_a_pyramid_gives_its_base_and_ignores_its_label(tmp_path, rgb):
    path, options = tmp_path / "a.ome.tif", {"tile": (32, 32), "compression": "jpeg"}
    with tifffile.TiffWriter(path) as file:
        file.write(rgb, subifds=1, metadata=ome_metadata("YXS", (0.25, 0.25), True), **options)
        file.write(rgb[::2, ::2], subfiletype=1, **options)
        file.write(rgb[:20, :20], metadata={"Name": "label"})
    assert (open_image(path).pixel_um, open_image(path).simulated) == (0.25, True)
    np.testing.assert_array_equal(pieced(path), tifffile.imread(path))


def test_bio_formats_stores_plain_colours_in_planes_that_it_calls_ycbcr(tmp_path):
    planes = np.uint8([200, 100, 30])[:, None, None].repeat(64, 1).repeat(96, 2)
    layout = {"photometric": "rgb", "planarconfig": "separate", "tile": (32, 32), "compression": "jpeg"}
    for software in ("OME Bio-Formats 7.3.1", "other"):
        tifffile.imwrite(path := tmp_path / f"{software}.ome.tif", planes, software=software, **layout)
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages.first.tags["PhotometricInterpretation"].overwrite(6)
    for reader in (pieced, read_tile):
        np.testing.assert_allclose(
            reader(tmp_path / "OME Bio-Formats 7.3.1.ome.tif"), np.moveaxis(planes, 0, 2), atol=1
        )
        with pytest.raises(Error, match="YCBCR"):
            reader(path)


def test_channels_and_series_are_chosen_not_guessed(tmp_path, rgb):
    path, planes = tmp_path / "a.ome.tif", np.moveaxis(rgb, 2, 0)
    with tifffile.TiffWriter(path) as file:
        for names in (["a", "b", "c"], ["Blue", "Green", "Red"]):
            file.write(planes, photometric="minisblack", metadata={"axes": "CYX", "Channel": {"Name": names}})
    with pytest.raises(Error, match="--series"):
        open_image(path)
    with pytest.raises(Error, match="--channels"):
        open_image(path, series=0)
    np.testing.assert_array_equal(pieced(path, series=0, channels=[1]), rgb[..., 1])
    np.testing.assert_array_equal(pieced(path, series=1), rgb[..., ::-1])


def test_a_stack_of_three_planes_is_not_taken_for_colour(tmp_path, rgb):
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(rgb, 2, 0), imagej=True, metadata={"axes": "ZYX"})
    for reader in (open_image, read_tile):
        with pytest.raises(Error, match="single plane"):
            reader(tmp_path / "a.tif")


def test_inverted_and_palette_images_show_what_a_viewer_shows(tmp_path, rgb):
    grey, ramp = rgb[..., 0], np.arange(256, dtype=np.uint16)[::-1] * np.uint16([[257], [100], [1]])
    tifffile.imwrite(tmp_path / "inverted.tif", grey, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "palette.tif", grey, colormap=ramp)
    np.testing.assert_array_equal(pieced(tmp_path / "inverted.tif"), 255 - grey)
    np.testing.assert_array_equal(pieced(tmp_path / "palette.tif")[..., 1], (255 - grey) * np.uint16(100))


@pytest.mark.parametrize(("name", "scale"), [("a.png", 1), ("é.PNG", np.uint16(16)), ("a.webp", 1), ("a.bmp", 1)])
def test_fields_come_as_rgb_at_their_own_depth(tmp_path, rgb, name, scale):
    cv2.imencode(name.lower(), rgb[..., ::-1] * scale)[1].tofile(tmp_path / name)
    np.testing.assert_array_equal(pieced(tmp_path / name), rgb * scale)


def test_transparent_is_not_taken_for_black(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.uint8([[[0, 0, 0, 0], [1, 2, 3, 255]]]))
    assert read_tile(tmp_path / "a.png").tolist() == [[[255, 255, 255], [3, 2, 1]]]


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp", "a.tif", "tiled.tif"])
@pytest.mark.parametrize("share", [0, 0.6])
@pytest.mark.parametrize("reader", [pieced, read_tile])
def test_a_file_cut_short_is_an_error_that_names_it(tmp_path, rgb, name, share, reader):
    path = tmp_path / name
    if name.endswith("tif"):
        tifffile.imwrite(path, rgb, tile=(32, 32) if name == "tiled.tif" else None)
    else:
        cv2.imwrite(str(path), rgb)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(Error, match=name):
        reader(path)


@pytest.mark.parametrize("name", ["a.svs", "a.tif"])
def test_an_aperio_slide_goes_through_openslide(tmp_path, rgb, name):
    pytest.importorskip("openslide")
    header = "Aperio Image Library v12\n150x101 (32x32) |AppMag = 20|MPP = 0.499"
    tifffile.imwrite(tmp_path / name, rgb, tile=(32, 32), description=header, metadata=None, compression="lzw")
    assert open_image(tmp_path / name).pixel_um == 0.499
    np.testing.assert_array_equal(pieced(tmp_path / name), rgb)


@pytest.mark.parametrize("stored", ["rgb", "ycbcr", "mislabelled"])
def test_an_aperio_slide_s_jpeg_tiles_are_decoded_as_openslide_does(tmp_path, rgb, monkeypatch, stored):
    openslide, path = pytest.importorskip("openslide"), tmp_path / "a.svs"
    pytest.importorskip("simplejpeg")
    colours = {"compressionargs": {"outcolorspace": "rgb"}, "subsampling": (1, 1)} if stored == "rgb" else {}
    header = {"description": "Aperio Image Library v12\n|MPP = 0.5", "metadata": None}
    tifffile.imwrite(path, rgb, tile=(32, 32), compression="jpeg", **colours, **header)
    if stored == "mislabelled":
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages.first.tags["PhotometricInterpretation"].overwrite(2)
    expected = np.asarray(openslide.OpenSlide(path).read_region((0, 0), 0, rgb.shape[1::-1]))[..., :3]
    picture = open_image(path)
    if stored != "mislabelled":
        monkeypatch.delattr(openslide.OpenSlide, "read_region")
    np.testing.assert_array_equal(picture.read(0, rgb.shape[0], 0, rgb.shape[1]), expected)


@pytest.mark.parametrize(("name", "lost"), [("a.svs", "end"), ("a.svs", "middle"), ("a.tif", "end")])
def test_a_damaged_jpeg_tile_is_refused(tmp_path, rgb, name, lost):
    path, header = tmp_path / name, "Aperio Image Library v12\n|MPP = 0.5" if name == "a.svs" else None
    if header:
        pytest.importorskip("openslide")
    tifffile.imwrite(path, rgb, tile=(32, 32), compression="jpeg", description=header, metadata=None)
    with tifffile.TiffFile(path) as file:
        end = file.pages.first.dataoffsets[1] + file.pages.first.databytecounts[1]
    data = bytearray(path.read_bytes())
    data[end - 100 : end] = b"\xff" * 100 if lost == "end" else data[end - 10 : end] + bytes(90)
    path.write_bytes(data)
    with pytest.raises(Error, match="damaged"):
        pieced(path)


def test_a_missing_extra_gives_the_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openslide", None)
    (tmp_path / "a.ndpi").touch()
    with pytest.raises(Error, match="pip install"):
        open_image(tmp_path / "a.ndpi")


def test_too_many_pixels_are_refused_from_the_header(tmp_path, rgb):
    tifffile.imwrite(tmp_path / "a.tif", rgb, tile=(32, 32), metadata=None, compression="zlib")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[tag].overwrite(10**6)
    with pytest.raises(Error, match="must have from 1 to"):
        open_image(tmp_path / "a.tif")
