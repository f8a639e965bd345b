import cv2
import numpy as np
import pytest
import tifffile
from smears import TILE, corners, cut, field, vignette, whole

from gpupath import Error
from gpupath.io.tables.positions import write_position_list
from gpupath.slide.reading import companions, read

STAGE = corners(0.2)[:6]
"""Two rows of three."""


@pytest.fixture
def expected():
    return whole(read(field()[tuple(map(slice, STAGE[0], STAGE[-1] + TILE))], pixel_um=1))


def save(folder, pattern="t{n}.tif", **options):
    names = [pattern.format(n=n + 7, r=n // 3, c=n % 3) for n in range(6)]
    for name, tile in zip(names, cut(STAGE, **options), strict=True):
        cv2.imwrite(str(folder / name), tile[..., ::-1])
    return names


def listed(folder, names, file="positions.csv", header="file,x_um,y_um", row="{name},{x},{y}", scale=0.5):
    rows = [row.format(name=name, x=x, y=y) for name, (y, x) in zip(names, STAGE * scale, strict=True)]
    (folder / file).write_text("\n".join([header, *rows]))
    return folder / file


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"header": "x_um,y_um", "row": "{x},{y}"},
        {"file": "Stage Coords.CSV", "header": "Tile;X (px);Y (px)", "row": "D:\\scan\\{name};{x};{y}", "scale": 1},
        {"file": "TileConfiguration.txt", "header": "dim = 2", "row": "{name}; ; ({x}, {y})", "scale": 1},
    ],
)
def test_a_folder_with_its_own_list(tmp_path, expected, form):
    path = listed(tmp_path, [name.upper() for name in save(tmp_path)], **form)
    for source in (tmp_path, path):
        slide_map = read(source, pixel_um=0.5)
        np.testing.assert_array_equal(whole(slide_map), expected)
        assert slide_map.tiles["registered"].all() and slide_map.tiles["name"][3] == "t10.tif"


@pytest.mark.parametrize("pattern", ["scan_MMStack_Pos{c}_{r}.ome.tif", "t{n}.png"])
def test_micro_manager_positions_find_their_files(tmp_path, expected, pattern):
    save(tmp_path, pattern)
    write_position_list(tmp_path / "list.pos", [f"Pos{n % 3}_{n // 3}" for n in range(6)], *STAGE.T[::-1], "Prior")
    slide_map = read(tmp_path, pixel_um=1)
    np.testing.assert_array_equal(whole(slide_map), expected)
    assert slide_map.facts["xy_stage"] == "Prior"


@pytest.mark.parametrize(
    ("pattern", "facts"),
    [
        ("t{n}.png", {"grid": "2 x 3", "overlap": 0.2}),
        ("t{n}.png", {"grid": (2, 3)}),
        ("a[Grid@{c} {r}].png", {}),
        ("{n}_X{c}_Y{r}.png", {}),
        ("img_r{r}_c{c}.png", {}),
        ("tile_{r}_{c}.png", {}),
        ("tile_{c}_{r}.png", {"columns_first": True}),
        ("tile_{c}_{r}.png", {"grid": (2, 3)}),
    ],
)
def test_a_grid_stated_or_in_the_names(tmp_path, expected, pattern, facts):
    save(tmp_path, pattern)
    slide_map = read(tmp_path, pixel_um=1, **facts)
    np.testing.assert_array_equal(whole(slide_map), expected)
    np.testing.assert_array_equal(whole(read(slide_map.path, **slide_map.facts)), expected)


@pytest.mark.parametrize("name", ["Blank.png", "white.png"])
def test_the_blank_is_used_and_is_no_tile(tmp_path, expected, name):
    light = vignette()
    light[50:90, 60:100] *= 0.8  # a smudge that no smooth estimate would follow
    save(tmp_path, light=light)
    cv2.imwrite(str(tmp_path / name), np.uint8(np.round(240 * light))[..., ::-1])
    slide_map = read(tmp_path, pixel_um=1, grid=(2, 3), blank=tmp_path / name if name == "white.png" else None)
    assert np.abs(whole(slide_map) - expected.astype(int))[55:85, 65:95].max() <= 3


@pytest.mark.parametrize("fault", ["missing", "size", "depth", "garbage", "stack"])
def test_a_bad_tile_is_named(tmp_path, fault):
    listed(tmp_path, save(tmp_path))
    bad = tmp_path / "t11.tif"
    tile = tifffile.imread(bad)
    bad.unlink()
    if fault == "garbage":
        bad.write_text("not an image")
    elif fault != "missing":
        tifffile.imwrite(bad, {"size": tile[1:], "depth": np.uint16(tile), "stack": np.stack([tile] * 2)}[fault])
    with pytest.raises(Error, match=r"t11\.tif"):
        whole(read(tmp_path, pixel_um=0.5))


@pytest.mark.parametrize(
    ("pattern", "removed", "facts", "cause"),
    [
        ("t{n}.png", 3, {"grid": (2, 3)}, "t9.png is followed by t11.png"),
        ("t{n}.png", 5, {"grid": (2, 3)}, "has 6 tiles.*holds 5"),
        ("t{n}.png", 5, {}, "--grid"),
        ("r{r}c{c}.png", 4, {}, "row 1, column 1"),
    ],
)
def test_a_grid_with_a_tile_missing_is_refused(tmp_path, pattern, removed, facts, cause):
    (tmp_path / save(tmp_path, pattern)[removed]).unlink()
    with pytest.raises(Error, match=cause):
        read(tmp_path, pixel_um=1, **facts)


def test_a_lists_tiles_are_its_companions(tmp_path):
    names = save(tmp_path)
    assert [file.name for file in companions(listed(tmp_path, names))] == names
    assert companions(tmp_path / names[0]) == []
    assert {file.name for file in companions(tmp_path)} >= set(names)


def test_positions_in_the_wrong_unit_are_refused(tmp_path):
    listed(tmp_path, save(tmp_path), scale=0.0005)
    with pytest.raises(Error, match="unit"):
        read(tmp_path, pixel_um=0.5)


def test_positions_in_no_unit_give_way_to_the_names_and_a_preview_is_no_tile(tmp_path):
    for row, column in np.ndindex(2, 2):
        metadata = {"Plane": {"PositionY": row * 1e-4, "PositionX": column * 1e-4}}
        tifffile.imwrite(tmp_path / f"r{row}_c{column}.ome.tif", np.ones((32, 48), np.uint8), metadata=metadata)
    tifffile.imwrite(tmp_path / "overview.tif", np.ones((8, 8), np.uint8))
    assert read(tmp_path, pixel_um=0.5, overlap=0).shape == (64, 96)


def test_channels_in_the_names_are_not_columns(tmp_path):
    for position, channel in np.ndindex(2, 2):
        tifffile.imwrite(tmp_path / f"pos{position}_ch{channel}.tif", np.ones((32, 48), np.uint8))
    with pytest.raises(Error, match="channels or planes as well as tiles"):
        read(tmp_path, pixel_um=0.5)


def test_the_pixel_size_is_never_guessed(tmp_path):
    tifffile.imwrite(tmp_path / "screen.tif", field(), resolution=(72, 72))
    tifffile.imwrite(tmp_path / "scaled.tif", field(), resolution=(4, 4), imagej=True, metadata={"unit": "um"})
    assert read(tmp_path / "scaled.tif").pixel_um == 0.25
    for source in (tmp_path / "screen.tif", field()):
        with pytest.raises(Error, match="--pixel-um"):
            read(source)


def test_tiles_without_a_layout_are_not_taken_for_an_image():
    with pytest.raises(Error, match="grid="):
        read(np.zeros((3, 50, 50)), pixel_um=1)


def test_a_slide_map_passes_through_unless_contradicted():
    slide_map = read(field(), pixel_um=1)
    assert read(slide_map, pixel_um=1, best=5) is slide_map
    with pytest.raises(Error, match="pixel_um"):
        read(slide_map, pixel_um=2)
