import json
import sys

import h5py
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat

from gpupath import Error
from gpupath.io.images.stacks import read_stack, write_stack

SPACING = (2.0, 0.5, 0.5)


def ramp(*shape, dtype=np.uint16):
    return (np.arange(np.prod(shape)) % 251 + 1).reshape(shape).astype(dtype)


def imagej(path, image, per_um=1.0, unit="um", axes="ZYX", **options):
    metadata = {"axes": axes, "spacing": 2 * per_um, "unit": unit}
    tifffile.imwrite(path, image, imagej=True, resolution=(2 / per_um, 2 / per_um), metadata=metadata, **options)
    return path


@pytest.mark.parametrize("shape", [(1, 8, 9), (3, 8, 9), (4, 8, 9), (7, 8, 3), (2, 8, 9, 3)])
@pytest.mark.parametrize("compress", [False, True])
def test_a_written_stack_comes_back(tmp_path, shape, compress):
    write_stack(tmp_path / "s.ome.tif", ramp(*shape), (1, 1, 1), bit_depth=12, simulated=True, compress=compress)
    stack = read_stack(tmp_path / "s.ome.tif")
    np.testing.assert_array_equal(stack.image, ramp(*shape), strict=True)
    assert (stack.spacing_um, stack.bit_depth, stack.simulated) == ((1, 1, 1), 12, True)


def test_units_agree(tmp_path):
    sizes = {f"PhysicalSize{axis}": 1000 * step for axis, step in zip("ZYX", SPACING, strict=True)}
    units = {f"{name}Unit": "nm" for name in sizes}
    tifffile.imwrite(tmp_path / "nm.ome.tif", ramp(5, 8, 9), metadata={"axes": "ZYX", **sizes, **units})
    imagej(tmp_path / "um.tif", ramp(5, 8, 9), unit="\\u00B5m")
    imagej(tmp_path / "cm.tif", ramp(5, 8, 9), 1e-4, "cm")
    for path in tmp_path.iterdir():
        stack = read_stack(path)
        assert (stack.spacing_um, stack.simulated, stack.bit_depth) == (SPACING, False, None)


@pytest.mark.parametrize(
    "options",
    [
        {"resolution": (72, 72), "resolutionunit": "inch"},
        {"imagej": True, "resolution": (2e4, 2e4), "metadata": {"axes": "ZYX", "unit": "cm"}},
        {"imagej": True, "metadata": {"axes": "ZYX", "unit": "pixel", "spacing": 1}},
        {"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeX": 1, "PhysicalSizeY": 1, "PhysicalSizeZ": 1}},
    ],
)
def test_a_scale_is_never_guessed(tmp_path, options):
    tifffile.imwrite(tmp_path / "s.tif", ramp(5, 8, 9), **options)
    with pytest.raises(Error, match="spacing_um"):
        read_stack(tmp_path / "s.tif")
    assert read_stack(tmp_path / "s.tif", SPACING).spacing_um == SPACING


@pytest.mark.parametrize("spacing", [(1, 1), (1, 0, 1), (1, np.nan, 1), 0.5, "1 1 1"])
def test_a_bad_spacing_is_refused(tmp_path, spacing):
    with pytest.raises(Error, match="positive numbers for z, y, x"):
        read_stack(imagej(tmp_path / "s.tif", ramp(5, 8, 9)), spacing)


@pytest.mark.parametrize("planes", [3, 4])
@pytest.mark.parametrize("options", [{"photometric": "minisblack"}, {"photometric": "rgb", "planarconfig": "separate"}])
def test_three_or_four_unnamed_planes_are_ambiguous(tmp_path, planes, options):
    tifffile.imwrite(tmp_path / "s.tif", ramp(planes, 8, 9), **options)
    with pytest.raises(Error, match="--axes"):
        read_stack(tmp_path / "s.tif", SPACING)
    np.testing.assert_array_equal(read_stack(tmp_path / "s.tif", SPACING, axes="zyx").image, ramp(planes, 8, 9))
    assert read_stack(tmp_path / "s.tif", SPACING, channel=1, axes="CYX").image.shape == (1, 8, 9)
    with pytest.raises(Error, match="a letter for each dimension"):
        read_stack(tmp_path / "s.tif", SPACING, axes="ZZX")


@pytest.mark.parametrize("name", ["tile.tif", "tile.png"])
def test_colour_stays_colour_unless_a_channel_is_chosen(tmp_path, name):
    image = ramp(8, 9, 3, dtype=np.uint8)
    Image.fromarray(image).save(tmp_path / name)
    stack = read_stack(tmp_path / name, (0.5, 0.5))
    np.testing.assert_array_equal(stack.image, image[None])
    assert stack.spacing_um == (1, 0.5, 0.5)
    np.testing.assert_array_equal(read_stack(tmp_path / name, SPACING, "Green").image[0], image[..., 1])


@pytest.mark.parametrize("dtype", [">u2", "<i2", ">f4", "i1"])
def test_values_keep_their_type_in_native_order(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "s.tif", ramp(5, 8, 9, dtype=dtype))
    np.save(tmp_path / "s.npy", ramp(5, 8, 9, dtype=dtype))
    for path in tmp_path.iterdir():
        expected = ramp(5, 8, 9, dtype=np.dtype(dtype).newbyteorder("="))
        np.testing.assert_array_equal(read_stack(path, SPACING).image, expected, strict=True)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_the_user_chooses_series_channel_and_time(tmp_path, compression):
    path, data = tmp_path / "s.ome.tif", ramp(2, 5, 3, 8, 9)
    with tifffile.TiffWriter(path, byteorder=">") as file:
        for name, image in {"left": data, "right": data + 1}.items():
            metadata = {"axes": "TZCYX", "Name": name, "Channel": {"Name": ["CARS", "SHG", "TPEF"]}}
            file.write(image, photometric="minisblack", compression=compression, metadata=metadata)
    with pytest.raises(Error, match=r"--series.*0 \(left\), 1 \(right\)"):
        read_stack(path, SPACING)
    with pytest.raises(Error, match=r"--channel.*0 \(CARS\), 1 \(SHG\), 2 \(TPEF\)"):
        read_stack(path, SPACING, series="right")
    with pytest.raises(Error, match=r"no time -1.*0 to 1"):
        read_stack(path, SPACING, "shg", "right", -1)
    np.testing.assert_array_equal(read_stack(path, SPACING, "shg", "1", 1).image, data[1, :, 1] + 1)


def test_planes_appended_one_by_one_are_a_stack(tmp_path):
    for plane in ramp(6, 8, 9):
        tifffile.imwrite(tmp_path / "s.tif", plane, append=True)
    np.testing.assert_array_equal(read_stack(tmp_path / "s.tif", SPACING).image, ramp(6, 8, 9))


def test_imagej_with_one_page_entry_gives_all_planes(tmp_path):
    data = ramp(6, 2, 8, 9)
    path = imagej(tmp_path / "s.tif", data, axes="ZCYX", truncate=True)
    np.testing.assert_array_equal(read_stack(path, channel=1).image, data[:, 1])


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "truncate": True, "metadata": {"axes": "ZYX"}},
        {"imagej": True, "metadata": {"axes": "ZYX"}},
        {"imagej": True, "compression": "zlib", "metadata": {"axes": "ZYX"}},
        {"ome": True, "metadata": {"axes": "ZYX"}},
        {"ome": True, "compression": "zlib", "metadata": {"axes": "ZYX"}},
        {},
        {"compression": "lzw"},
        {"metadata": None},
        {"metadata": None, "compression": "zlib"},
    ],
)
def test_a_file_cut_anywhere_is_whole_or_refused(tmp_path, options):
    path, image = tmp_path / "cut.tif", ramp(7, 8, 9)
    tifffile.imwrite(path, image, **options)
    data = path.read_bytes()
    for length in range(0, len(data), 23):
        path.write_bytes(data[:length])
        try:
            np.testing.assert_array_equal(read_stack(path, SPACING).image, image)
        except Error as error:
            assert "cut.tif" in str(error)
            assert "--axes" not in str(error)


@pytest.mark.parametrize("ending", ["tif", "png"])
def test_slices_are_in_numeric_order_and_a_gap_is_an_error(tmp_path, ending):
    image = ramp(12, 8, 9)
    for number, plane in enumerate(image, 1):
        Image.fromarray(plane).save(tmp_path / f"case4_z{number}.{ending}")
    (tmp_path / f"._case4_z1.{ending}").write_text("a Mac's shadow file")
    np.testing.assert_array_equal(read_stack(tmp_path, SPACING).image, image)
    cut = tmp_path / f"case4_z7.{ending}"
    for length in (0, 30, cut.stat().st_size - 40):
        Image.fromarray(image[6]).save(cut)
        cut.write_bytes(cut.read_bytes()[:length])
        with pytest.raises(Error, match="z7"):
            read_stack(tmp_path, SPACING)
    Image.fromarray(image[0, :5]).save(tmp_path / f"case4_z7.{ending}")
    with pytest.raises(Error, match=r"z7.* is not one uint16 image of the shape"):
        read_stack(tmp_path, SPACING)
    (tmp_path / f"case4_z7.{ending}").rename(tmp_path / f"case5_z7.{ending}")
    with pytest.raises(Error, match="must differ in one number"):
        read_stack(tmp_path, SPACING)
    (tmp_path / f"case5_z7.{ending}").unlink()
    with pytest.raises(Error, match="no slice 7"):
        read_stack(tmp_path, SPACING)


def test_hdf5_is_scaled_by_element_size_um(tmp_path):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file["t0/raw"], file["label"] = ramp(3, 8, 9), np.zeros((3, 8, 9))
        file["t0/raw"].attrs["element_size_um"] = np.float32([0.3, 0.1, 0.1])
    with pytest.raises(Error, match=r"0 \(label\), 1 \(t0/raw\)"):
        read_stack(tmp_path / "s.h5")
    stack = read_stack(tmp_path / "s.h5", series="t0/raw")
    np.testing.assert_array_equal(stack.image, ramp(3, 8, 9))
    assert stack.spacing_um == pytest.approx((0.3, 0.1, 0.1))


@pytest.mark.parametrize("order", ["xyzc", "czyx", "tzxy"])
def test_ilastik_names_its_axes(tmp_path, order):
    image = ramp(5, 8, 9)
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file["data"] = image[..., None].transpose(["zyx".find(axis) for axis in order])
        file["data"].attrs["axistags"] = json.dumps({"axes": [{"key": axis} for axis in order]})
    np.testing.assert_array_equal(read_stack(tmp_path / "s.h5", SPACING).image, image)


def test_hdf5_axes_in_words_and_ilastiks_own_scale(tmp_path):
    tags = [{"key": key, "resolution": step} for key, step in zip("xyz", (250, 500, 2), strict=True)]
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file["ilastik"] = file["script"] = ramp(5, 8, 9).T
        file["ilastik"].attrs["axistags"] = json.dumps({"axes": tags})
        file["ilastik"].attrs["axis_units"] = json.dumps({"x": "nm", "y": "nm", "z": "μm"})
        file["script"].attrs["axes"] = ["width", "height", "depth"]
    assert read_stack(tmp_path / "s.h5", series="ilastik").spacing_um == (2, 0.5, 0.25)
    np.testing.assert_array_equal(read_stack(tmp_path / "s.h5", SPACING, series="script").image, ramp(5, 8, 9))


@pytest.mark.parametrize(("shape", "offered"), [((8, 9, 4), "YXS or YXZ or YXC"), ((8, 9, 2, 6), "YXZC or YXZT")])
def test_the_axes_that_an_error_offers_keep_the_rows_and_columns(tmp_path, shape, offered):
    savemat(tmp_path / "s.mat", {"stack": ramp(*shape)})
    with pytest.raises(Error, match=f"as in {offered}"):
        read_stack(tmp_path / "s.mat", SPACING)


def test_axes_that_are_named_and_not_understood_are_not_planes(tmp_path):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file["data"] = ramp(7, 8, 9)
        file["data"].attrs["axistags"] = json.dumps({"axes": [{"key": axis} for axis in "eyx"]})
    tifffile.imwrite(tmp_path / "lifetime.tif", ramp(7, 8, 9), metadata={"axes": "HYX"})
    tifffile.imwrite(tmp_path / "own.tif", ramp(8, 8, 9), description="MyScope\nChannels: 2", metadata=None)
    for path in tmp_path.iterdir():
        with pytest.raises(Error, match="not understood"):
            read_stack(path, SPACING)


def test_imaris_loses_its_padding_and_keeps_its_scale(tmp_path):
    def note(group, **texts):
        group.attrs.update({name: np.frombuffer(str(text).encode(), "S1") for name, text in texts.items()})

    image = ramp(2, 5, 6, 7)
    with h5py.File(tmp_path / "s.ims", "w") as file:
        for number, name in enumerate(["CARS", "SHG"]):
            group = file.create_group(f"DataSet/ResolutionLevel 0/TimePoint 0/Channel {number}")
            group["Data"] = np.pad(image[number], [(0, 3), (0, 2), (0, 1)])
            note(group, ImageSizeZ=5, ImageSizeY=6, ImageSizeX=7)
            note(file.create_group(f"DataSetInfo/Channel {number}"), Name=name)
        extents = {"ExtMin0": -500, "ExtMax0": 3000, "ExtMin1": 0, "ExtMax1": 3000, "ExtMin2": 1000, "ExtMax2": 11000}
        note(file.create_group("DataSetInfo/Image"), Unit="nm", **extents)
    stack = read_stack(tmp_path / "s.ims", channel="SHG")
    np.testing.assert_array_equal(stack.image, image[1], strict=True)
    assert stack.spacing_um == SPACING


def test_matlab_has_rows_columns_and_then_planes(tmp_path):
    image = ramp(5, 8, 9)
    savemat(tmp_path / "old.mat", {"stack": image.transpose(1, 2, 0), "scale": [2, 0.5, 0.5], "note": "text"})
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["stack"] = image.transpose(0, 2, 1)
        file["stack"].attrs["MATLAB_class"] = np.bytes_("uint16")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_stack(path, SPACING).image, image, strict=True)
    savemat(tmp_path / "python.mat", {"stack": ramp(5, 8, 8)})
    with pytest.raises(Error, match="--axes"):
        read_stack(tmp_path / "python.mat", SPACING)
    np.testing.assert_array_equal(read_stack(tmp_path / "python.mat", SPACING, axes="ZYX").image, ramp(5, 8, 8))


def test_imagej_leaves_out_a_z_step_of_one_and_shifts_signed_values(tmp_path):
    signed = ramp(5, 8, 9, dtype=np.int16) - 100
    metadata = {"axes": "ZYX", "unit": "micron", "cf": 0, "c0": -32768.0, "c1": 1.0}
    stored = (signed.astype(int) + 32768).astype(np.uint16)
    tifffile.imwrite(tmp_path / "s.tif", stored, imagej=True, resolution=(2, 2), metadata=metadata)
    stack = read_stack(tmp_path / "s.tif")
    np.testing.assert_array_equal(stack.image, signed, strict=True)
    assert stack.spacing_um == (1, 0.5, 0.5)


@pytest.mark.parametrize("timing", [{}, {"finterval": 0.1}])
def test_frames_are_offered_as_planes_only_if_they_have_no_times(tmp_path, timing):
    tifffile.imwrite(tmp_path / "s.tif", ramp(6, 8, 9), imagej=True, metadata={"axes": "TYX", **timing})
    with pytest.raises(Error, match="--time") as error:
        read_stack(tmp_path / "s.tif", SPACING)
    assert ("--axes ZYX" in str(error.value)) == (not timing)


def test_a_format_that_is_not_read_is_named(tmp_path):
    (tmp_path / "s.vsi").touch()
    with pytest.raises(Error, match=r"Olympus VSI.*OME-TIFF"):
        read_stack(tmp_path / "s.vsi")


def ome_zarr(path, version, **options):
    zarr = pytest.importorskip("zarr")
    axes = [{"name": "c", "type": "channel"}, *({"name": a, "type": "space", "unit": "nanometer"} for a in "zyx")]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 2000, 500, 500]}]}
    header = {"multiscales": [{"axes": axes, "datasets": [level]}], "omero": {"channels": [{"label": a} for a in "ab"]}}
    group = zarr.open_group(path, mode="w", zarr_format=version)
    group.attrs.update({"ome": header} if version == 3 else header)
    group.create_array("0", data=ramp(2, 3, 8, 9), **options)
    return path


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr(tmp_path, version):
    stack = read_stack(ome_zarr(tmp_path / "s.ome.zarr", version), channel="b")
    np.testing.assert_array_equal(stack.image, ramp(2, 3, 8, 9)[1])
    assert stack.spacing_um == SPACING


@pytest.mark.filterwarnings("ignore:The Pickle codec is deprecated")
def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "s.npy", np.full((5, 5), None))
    with pytest.raises(Error, match="Python objects"):
        read_stack(tmp_path / "s.npy", SPACING)
    pickle = pytest.importorskip("numcodecs").Pickle()
    with pytest.raises(Error, match="pickle"):
        read_stack(ome_zarr(tmp_path / "s.zarr", 2, filters=[pickle]), channel=0)


@pytest.mark.parametrize("library", ["czifile", "nd2", "liffile", "oiffile"])
def test_a_missing_library_gives_the_command_that_installs_it(tmp_path, monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    (path := tmp_path / f"s.{library[:3]}").touch()
    with pytest.raises(Error, match=f"`pip install {library}`"):
        read_stack(path)


@given(place=st.integers(0, 2000), noise=st.binary(min_size=1, max_size=4))
def test_a_damaged_tiff_gives_a_stack_or_an_error(tmp_path_factory, place, noise):
    path = imagej(tmp_path_factory.getbasetemp() / "damaged.tif", ramp(5, 4, 5))
    data = bytearray(path.read_bytes())
    place %= len(data)
    data[place : place + len(noise)] = noise
    path.write_bytes(data)
    try:
        assert read_stack(path, SPACING).image.ndim >= 3
    except Error as error:
        assert "damaged.tif" in str(error)


@pytest.mark.parametrize(
    ("dtype", "offset"), [("int64", -300), ("uint64", 2**40), ("float16", 0), ("bool", -1), (">u2", 0), (">f8", 0)]
)
def test_a_stack_of_any_type_is_written_with_its_values(tmp_path, dtype, offset):
    image = (ramp(5, 8, 9, dtype=np.int64) + offset).astype(dtype)
    write_stack(tmp_path / "s.ome.tif", image, SPACING)
    np.testing.assert_array_equal(read_stack(tmp_path / "s.ome.tif").image, image)


@pytest.mark.parametrize("image", [np.full((2, 2), 2**60 + 1), np.ones((2, 2), complex), np.ones(4), np.ones((0, 2))])
def test_what_ome_cannot_hold_is_refused(tmp_path, image):
    with pytest.raises(Error, match=r"s\.ome\.tif"):
        write_stack(tmp_path / "s.ome.tif", image, SPACING)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("form", ["imagej", "ome"])
def test_planes_that_were_saved_as_channels_name_the_option_that_reads_them(tmp_path, form):
    tifffile.imwrite(tmp_path / "s.tif", ramp(12, 8, 9), **{form: True})
    with pytest.raises(Error, match=r"give --axes ZYX .* --channel"):
        read_stack(tmp_path / "s.tif", SPACING)
    np.testing.assert_array_equal(read_stack(tmp_path / "s.tif", SPACING, axes="ZYX").image, ramp(12, 8, 9))


def test_a_placeholder_scale_is_named_as_one(tmp_path):
    sizes = {f"PhysicalSize{axis}": 1 for axis in "ZYX"}
    tifffile.imwrite(tmp_path / "s.ome.tif", ramp(5, 8, 9), metadata={"axes": "ZYX", **sizes})
    with pytest.raises(Error, match=r"exactly 1 um on every axis.*--spacing-um"):
        read_stack(tmp_path / "s.ome.tif")


def test_an_unnamed_array_whose_last_side_is_short_may_have_its_planes_last(tmp_path):
    np.save(tmp_path / "s.npy", ramp(6, 16, 20).transpose(1, 2, 0))
    with pytest.raises(Error, match="ZYX or YXZ"):
        read_stack(tmp_path / "s.npy", SPACING)
    np.testing.assert_array_equal(read_stack(tmp_path / "s.npy", SPACING, axes="YXZ").image, ramp(6, 16, 20))


def test_imagejs_um_beside_a_resolution_in_centimetres(tmp_path):
    metadata, in_cm = {"axes": "ZYX", "spacing": 2, "unit": "um"}, {"resolutionunit": "centimeter"}
    tifffile.imwrite(tmp_path / "s.tif", ramp(5, 8, 9), imagej=True, resolution=(2e4, 2e4), metadata=metadata, **in_cm)
    assert read_stack(tmp_path / "s.tif").spacing_um == SPACING


def test_dots_per_inch_that_were_converted_to_microns_are_no_scale(tmp_path):
    tifffile.imwrite(tmp_path / "s.ome.tif", ramp(8, 9), metadata={f"PhysicalSize{axis}": 352.7778 for axis in "XY"})
    with pytest.raises(Error, match="72 dots per inch"):
        read_stack(tmp_path / "s.ome.tif")
    assert read_stack(tmp_path / "s.ome.tif", (0.5, 0.5)).spacing_um == (1, 0.5, 0.5)


@pytest.mark.parametrize(
    ("palette", "values"),
    [
        ([[200] * 3, [7] * 3, [90] * 3], [200, 7, 90]),
        ([[255 - n] * 3 for n in range(256)], [0, 1, 2]),
        ([[0, 0, 0], [255, 0, 0], [0, 0, 255]], [0, 1, 2]),
    ],
    ids=["greys", "inverting", "labels"],
)
def test_a_palette_of_greys_gives_the_greys_and_any_other_its_indices(tmp_path, palette, values):
    picture = Image.frombytes("P", (3, 2), bytes([0, 1, 2] * 2))
    picture.putpalette(np.ravel(palette).tolist())
    picture.save(tmp_path / "s.png")
    assert read_stack(tmp_path / "s.png", (1, 1)).image[0, 0].tolist() == values


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("z{}", range(-7, 1)),
        ("case-4_z{}", range(-3, 5)),
        ("z{:+03}", range(-3, 5)),
        ("z_{}", range(-8, 0)),
        ("z={}", range(-8, 0)),
        ("{}", range(-8, 0)),
        ("z-{}", range(1, 9)),
        ("slice-{:02}", range(8)),
    ],
)
def test_a_hyphen_is_a_minus_sign_wherever_the_names_show_it(tmp_path, name, numbers):
    image = ramp(8, 8, 9)
    for number, plane in zip(numbers, image, strict=True):
        Image.fromarray(plane).save(tmp_path / f"{name.format(number)}.png")
    np.testing.assert_array_equal(read_stack(tmp_path, SPACING).image, image)
