"""Stacks that span several files: OME sets, ThorImage and PrairieView folders, and names that count."""

import numpy as np
import pytest
import tifffile

from gpupath import Error
from gpupath.io.images.stacks import read_stack
from gpupath.io.images.tiffs import other_parts

SPACING = (2.0, 0.5, 0.5)
DATA = np.arange(2 * 11 * 6 * 7, dtype=np.uint16).reshape(2, 11, 6, 7)
"""(channel, z, y, x)."""
PRAIRIE = "ZSeries-001_Cycle00001_Ch{c}_{z:06}.ome.tif"
THORIMAGE = "Chan{letter}_001_001_{z:03}_001.tif"


def ome(body):
    return f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">{body}</OME>'


def names(pattern):
    return {
        (c, z): pattern.format(c=c + 1, z=z + 1, letter="AB"[c], word=["Cy5", "SHG"][c]) for c, z in np.ndindex(2, 11)
    }


def describe(files):
    planes = "".join(
        f'<TiffData FirstC="{c}" FirstZ="{z}"><UUID FileName="{name}">urn:uuid:0</UUID></TiffData>'
        for (c, z), name in files.items()
    )
    sizes = 'SizeX="7" SizeY="6" SizeZ="11" SizeC="2" SizeT="1" PhysicalSizeX=".5" PhysicalSizeY=".5" PhysicalSizeZ="2"'
    return ome(f'<Image><Pixels DimensionOrder="XYCZT" Type="uint16" {sizes}>{planes}</Pixels></Image>')


def save(folder, pattern, first=None, others=None):
    for index, name in names(pattern).items():
        tifffile.imwrite(
            folder / name, DATA[index], description=others if any(index) else first, metadata=None, ome=False
        )
    return [folder / name for name in names(pattern).values()]


@pytest.mark.parametrize("holder", ["each", "first", "first, unannounced", "companion"])
def test_any_file_of_an_ome_set_gives_the_whole_stack(tmp_path, holder):
    pattern = THORIMAGE if "unannounced" in holder else PRAIRIE
    xml, first = describe(names(pattern)), names(pattern)[0, 0]
    pointer = ome(f'<BinaryOnly MetadataFile="{"s.companion.ome" if holder == "companion" else first}"/>')
    others = {"each": xml, "first, unannounced": None}.get(holder, pointer)
    files = save(tmp_path, pattern, pointer if holder == "companion" else xml, others)
    if holder == "companion":
        files.append(tmp_path / "s.companion.ome")
        files[-1].write_text(xml)
    for stray in ("ChanA_Preview.tif", "snapshot.tif"):
        tifffile.imwrite(tmp_path / stray, DATA[0, 0, :3])
    for path in (tmp_path, files[0], files[14], files[-1]):
        stack = read_stack(path, channel=1)
        np.testing.assert_array_equal(stack.image, DATA[1], strict=True)
        assert stack.spacing_um == SPACING
        assert {path, *other_parts(path)} >= set(files)
    files[3].unlink()
    with pytest.raises(Error, match=f"{files[3].name} is missing"):
        read_stack(files[14], channel=1)


def test_one_positions_stack_may_be_copied_from_its_set(tmp_path):
    images = [describe(dict.fromkeys(np.ndindex(2, 11), f"Pos{n}.ome.tif")) for n in range(3)]
    xml = ome("".join(each[each.index("<Image>") : each.index("</OME>")] for each in images))
    for page, (c, z) in enumerate(np.ndindex(2, 11)):
        xml = xml.replace(f'FirstC="{c}" FirstZ="{z}"', f'IFD="{page}" PlaneCount="1" FirstZ="{z}" FirstC="{c}"')
    tifffile.imwrite(tmp_path / "Pos1.ome.tif", DATA, description=xml, metadata=None, ome=False)
    np.testing.assert_array_equal(read_stack(tmp_path / "Pos1.ome.tif", channel=1).image, DATA[1])
    tifffile.imwrite(tmp_path / "Pos2.ome.tif", DATA, description=xml, metadata=None, ome=False)
    with pytest.raises(Error, match=r"Pos0\.ome\.tif is missing"):
        read_stack(tmp_path / "Pos1.ome.tif", channel=1)


def test_a_file_without_its_companion_is_not_one_plane(tmp_path):
    pointer = ome('<BinaryOnly MetadataFile="s.companion.ome"/>')
    with pytest.raises(Error, match=r"s\.companion\.ome.*not beside it"):
        read_stack(save(tmp_path, PRAIRIE, pointer, pointer)[3], SPACING)


def test_ome_xml_that_cannot_be_parsed_leaves_no_stack_of_pages(tmp_path):
    tifffile.imwrite(tmp_path / "s.tif", DATA.reshape(-1, 6, 7), description=ome("<Image>"), metadata=None)
    with pytest.raises(Error, match="damaged"):
        read_stack(tmp_path / "s.tif", SPACING)


def prairie_settings(kind):
    steps = "".join(
        f'<IndexedValue index="{axis}Axis" value="{step}"/>' for axis, step in zip("XYZ", (0.5, 0.5, 1), strict=True)
    )
    focus = '<PVStateValue key="positionCurrent"><SubindexedValues index="ZAxis"><SubindexedValue value="{}"/>'
    frames = "".join(
        f"<Frame><PVStateShard>{focus.format(2 * z)}</SubindexedValues></PVStateValue></PVStateShard></Frame>"
        for z in range(11)
    )
    scale = f'<PVStateShard><PVStateValue key="micronsPerPixel">{steps}</PVStateValue></PVStateShard>'
    return f'<PVScan>{scale}<Sequence type="{kind}">{frames}</Sequence></PVScan>'


@pytest.mark.parametrize(
    ("pattern", "name", "settings"),
    [
        (PRAIRIE, "ZSeries-001.xml", prairie_settings("ZSeries")),
        (THORIMAGE, "Experiment.xml", '<Thor><ZStage steps="11" stepSizeUM="-2"/><LSM pixelSizeUM="0.5"/></Thor>'),
    ],
    ids=["PrairieView", "ThorImage"],
)
def test_the_microscopes_settings_give_the_scale_and_the_count(tmp_path, pattern, name, settings):
    files = save(tmp_path, pattern)
    (tmp_path / name).write_text(settings)
    for path in (tmp_path, files[5]):
        stack = read_stack(path, channel=1)
        np.testing.assert_array_equal(stack.image, DATA[1])
        assert stack.spacing_um == SPACING
        assert {path, *other_parts(path)} >= {*files, tmp_path / name}
    files[10].unlink()
    files[21].unlink()
    with pytest.raises(Error, match="10 of the 11 planes"):
        read_stack(tmp_path, channel=1)


def test_a_plane_named_by_the_microscope_brings_the_others_even_if_nothing_lists_them(tmp_path):
    files = save(tmp_path, THORIMAGE, first=describe({}).replace("</Pixels>", "<TiffData/></Pixels>"))
    for path in (tmp_path, files[0], files[14]):
        stack = read_stack(path, channel="ChanB")
        np.testing.assert_array_equal(stack.image, DATA[1])
        assert stack.spacing_um == SPACING


def test_a_prairie_time_series_is_no_stack(tmp_path):
    save(tmp_path, PRAIRIE)
    (tmp_path / "ZSeries-001.xml").write_text(prairie_settings("TSeries Timed Element"))
    with pytest.raises(Error, match="--time") as error:
        read_stack(tmp_path, channel=0)
    assert "--axes" not in str(error.value)


@pytest.mark.parametrize(
    "pattern",
    [
        "s_z{z}_ch0{c}.tif",
        "C{c}-s_{z:03}.tif",
        "s_C00{c}Z{z:03}.tif",
        "{word} {z}.tif",
        "s_w{c}{word}_z{z}.tif",
        "img_000000000_{word}_{z:03}.tif",
        "ch{c}_v1.{z:03}.tif",
        THORIMAGE,
        PRAIRIE,
    ],
)
def test_names_count_channels_and_planes(tmp_path, pattern):
    files = save(tmp_path, pattern)
    with pytest.raises(Error, match="--channel"):
        read_stack(tmp_path, SPACING)
    np.testing.assert_array_equal(read_stack(tmp_path, SPACING, channel=1).image, DATA[1])
    assert set(other_parts(tmp_path)) == set(files)
    files[-2].unlink()
    with pytest.raises(Error, match=r"no file for .*10"):
        read_stack(tmp_path, SPACING, channel=0)


@pytest.mark.parametrize(("word", "option"), [("ch", "channel"), ("t", "time"), ("pos", "series")])
def test_a_number_that_counts_something_else_is_not_z(tmp_path, word, option):
    for number in (0, 1):
        tifffile.imwrite(tmp_path / f"field_{word}{number}.tif", DATA[number, 0])
    with pytest.raises(Error, match=f"--{option}"):
        read_stack(tmp_path, SPACING)
    np.testing.assert_array_equal(read_stack(tmp_path, SPACING, **{option: 1}).image, DATA[1, :1])


@pytest.mark.parametrize("options", [{}, {"imagej": True, "metadata": {"axes": "ZYX"}}])
def test_a_stack_a_channel(tmp_path, options):
    for number in (0, 1):
        tifffile.imwrite(tmp_path / f"C{number + 1}-s.tif", DATA[number], **options)
    np.testing.assert_array_equal(read_stack(tmp_path, SPACING, channel="c2").image, DATA[1])


@pytest.mark.parametrize(
    ("pattern", "option", "may_be_planes"),
    [
        ("img_{:09}_DAPI_000.tif", "time", False),
        ("ChanA_001_001_001_{:03}.tif", "time", False),
        ("Series001_t{:02}_z00_ch00.tif", "time", False),
        ("Series001_s{:02}_z00_ch00.tif", "series", False),
        ("field_ch{:02}.tif", "channel", False),
        ("TSeries-001_Cycle00001_Ch1_{:06}.tif", "time", True),
        ("biopsy_C_{:03}.tif", "channel", True),
    ],
)
def test_planes_are_offered_only_where_the_names_leave_a_doubt(tmp_path, pattern, option, may_be_planes):
    for number, plane in enumerate(DATA[0]):
        tifffile.imwrite(tmp_path / pattern.format(number), plane)
    with pytest.raises(Error, match=f"--{option}") as error:
        read_stack(tmp_path, SPACING)
    assert ("--axes ZYX" in str(error.value)) == may_be_planes
    np.testing.assert_array_equal(read_stack(tmp_path, SPACING, axes="ZYX").image, DATA[0])


def test_a_stack_never_takes_the_scale_of_its_neighbour(tmp_path):
    for number in (1, 2):
        metadata = {"axes": "ZYX", **{f"PhysicalSize{axis}": number / 4 for axis in "ZYX"}}
        tifffile.imwrite(tmp_path / f"biopsy{number}.ome.tif", DATA[0], metadata=metadata)
    with pytest.raises(Error, match="another scale"):
        read_stack(tmp_path, series=1)
