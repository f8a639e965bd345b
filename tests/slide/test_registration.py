import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from smears import TILE, corners, cut, field, vignette, whole

from gpupath import Error
from gpupath.slide.reading import read
from gpupath.slide.scan import grid_indices
from gpupath.slide.stitch.registration import _concordant, register_tiles
from gpupath.slide.stitch.tiles import Tiles


def places(table):
    return table[["y_px", "x_px"]].to_numpy()


@pytest.mark.parametrize("grey", [False, True])
def test_stage_errors_are_found_to_half_a_pixel(rng, grey):
    stage = corners(0.2)
    errors = rng.integers(-8, 9, stage.shape)
    tiles = cut(stage + errors, light=vignette(), noise=3)
    table = register_tiles(np.array(tiles)[..., 1] * np.uint16(16) if grey else tiles, stage)
    assert table["registered"].all()
    np.testing.assert_allclose(places(table), stage + errors - errors.mean(axis=0), atol=0.5)


def test_an_empty_tile_stays_at_its_stage_position(rng):
    stage, image = corners(0.2), field()
    true = stage + rng.integers(-4, 5, stage.shape)
    image[tuple(map(slice, true[4] - 4, true[4] + TILE + 4))] = 240
    table = register_tiles(cut(true, image, vignette(), noise=3), stage)
    assert table["status"][4] == "empty" and table["registered"].sum() >= 6
    assert places(table)[4].tolist() == stage[4].tolist()


@pytest.mark.parametrize("noise", [0, 4])
def test_shading_and_dust_on_bare_glass_match_nothing(noise):
    light, stage = vignette(), corners(0.2)
    light[60:66, 180:186] *= 0.5
    light[70:76, 14:20] *= 0.5
    tiles = cut(stage, np.full_like(field(), 240), light, noise)
    table = register_tiles(tiles, stage)
    assert set(table["status"]) == {"empty"} and (places(table) == stage).all()
    assert read(Tiles(tiles, stage), pixel_um=1).rejections == []


def test_one_tile_and_tiles_that_abut_keep_their_positions():
    for stage in (corners(0), corners(0)[:1]):
        table = register_tiles(cut(stage), stage)
        assert set(table["status"]) == {"stage"} and (places(table) == stage).all()


def test_a_match_that_contradicts_the_others_is_dropped():
    true = grid_indices(3, 3) * 100.0
    pairs = np.array([(i, j) for i in range(9) for j in range(i) if np.abs(true[i] - true[j]).sum() == 100])
    offsets = true[pairs[:, 1]] - true[pairs[:, 0]]
    wrong = pairs.tolist().index([4, 3])
    offsets[wrong] += (9, -14)
    assert set(range(12)) - set(_concordant(true, pairs, offsets, np.ones(12))) == {wrong}


def test_a_turned_camera_still_gives_true_stage_coordinates():
    stage = corners(0.25).astype(float)
    turn = np.array([[1, 0.04], [-0.04, 1]])
    true = np.round((stage - stage[4]) @ turn + stage[4]).astype(int)
    slide_map = read(Tiles(cut(true, noise=2), stage), pixel_um=1)
    centres = places(slide_map.tiles) + (TILE - 1) / 2
    np.testing.assert_allclose(np.transpose(slide_map.to_stage(*centres.T)), stage, atol=0.7)
    np.testing.assert_allclose(slide_map.shape, np.ptp(true, axis=0) + TILE, atol=1)


@pytest.mark.parametrize("overlap", [0, 0.2])
@pytest.mark.parametrize("option", ["flip_y", "flip_x", "swap_axes"])
def test_wrong_axes_are_reported_with_their_cause(option, overlap):
    stage = corners(overlap)
    stated = {"flip_y": stage * (-1, 1), "flip_x": stage * (1, -1), "swap_axes": stage[:, ::-1]}[option]
    tiles = Tiles(cut(stage, light=vignette(), noise=2), stated)
    (doubt,) = read(tiles, pixel_um=1).rejections
    assert doubt.endswith(f"({option}=True)") and doubt.count("=") == 1
    assert read(tiles, pixel_um=1, **{option: True}).rejections == []
    if overlap:
        with pytest.raises(Error, match=option):
            register_tiles(tiles.images, stated)


@pytest.mark.parametrize(("overlap", "stated"), [(0, 0), (0.2, 0.2), (0.2, None)])
@pytest.mark.parametrize("option", ["serpentine", "columns_first"])
def test_a_wrong_order_is_reported_with_its_cause(option, overlap, stated):
    tiles = cut(corners(overlap, **{option: True}), noise=2)
    (doubt,) = read(tiles, pixel_um=1, grid=(3, 3), overlap=stated).rejections
    assert doubt.endswith(f"({option}=True)") and doubt.count("=") == 1
    assert read(tiles, pixel_um=1, grid=(3, 3), overlap=stated, **{option: True}).rejections == []


def test_an_overlap_that_was_not_stated_is_reported():
    (doubt,) = read(Tiles(cut(corners(0.3), noise=2), corners(0)), pixel_um=1).rejections
    assert "overlap by about 30%" in doubt


def test_a_tile_from_elsewhere_is_named():
    stage = corners(0.2)
    tiles = cut(stage, noise=2)
    tiles[4] = tiles[4][::-1, ::-1]
    slide_map = read(Tiles(tiles, stage), pixel_um=1)
    assert slide_map.tiles["status"].tolist() == ["registered"] * 4 + ["unmatched"] + ["registered"] * 4
    assert "(tile 4)" in slide_map.rejections[0]


def test_a_tile_far_out_of_place_is_named():
    stage = corners(0.2)
    tiles, stage[2] = cut(stage), (3000, 3000)
    assert "touch no other" in (doubt := read(Tiles(tiles, stage), pixel_um=1).rejections[0]) and "(tile 2)" in doubt
    stage[2] = 10**6
    with pytest.raises(Error, match="tile 2"):
        read(Tiles(tiles, stage), pixel_um=1)


@pytest.mark.parametrize("positions", [np.zeros((8, 2)), np.zeros((9, 3)), np.full((9, 2), np.nan)])
def test_positions_must_suit_the_tiles(positions):
    with pytest.raises(Error, match="each of the 9 tiles"):
        register_tiles(cut(corners(0)), positions)


@pytest.mark.parametrize("option", ["flip_y", "flip_x"])
def test_a_flip_is_reported_though_it_lays_only_bare_glass_together(option):
    stage, image = corners(0.2)[[0, 1, 3, 4]], np.full_like(field(), 240)
    inside = tuple(map(slice, stage[0] + 75, stage[3] + TILE - 75))
    image[inside] = field()[inside]
    tiles, stated = cut(stage, image, noise=2), stage * {"flip_y": (-1, 1), "flip_x": (1, -1)}[option]
    (doubt,) = read(Tiles(tiles, stated), pixel_um=1).rejections
    assert doubt.endswith(f"({option}=True)") and doubt.count("=") == 1
    assert read(Tiles(tiles, stage), pixel_um=1).rejections == []
    with pytest.raises(Error, match=option):
        register_tiles(tiles, stated)


@pytest.mark.parametrize("blur", [0, 3])
def test_a_gpu_registers_as_the_cpu_does_and_keeps_the_pixels(gpu, rng, blur):
    stage = corners(0.2)[:5]
    image = ndimage.gaussian_filter(field(), (blur, blur, 0))  # weak matches must be confirmed
    tiles = cut(stage + rng.integers(-8, 9, stage.shape), image, vignette(), noise=3)
    tiles[2] = tiles[2][::-1].copy()
    ours, theirs = (read(Tiles(tiles, stage), device, pixel_um=1) for device in ("cpu", "cuda"))
    assert ours.tiles["registered"].tolist() == [True, True, False, True, True]
    pd.testing.assert_frame_equal(theirs.tiles, ours.tiles, atol=1e-3)
    np.testing.assert_array_equal(gpu.download(whole(theirs, gpu)), whole(ours))


def test_registration_sends_each_tile_up_once_and_waits_for_a_batch_of_pairs(stand_in):
    tiles = cut(corners(0.2)[:6], noise=2)
    slide_map = read(Tiles(tiles, corners(0.2)[:6]), stand_in, pixel_um=1)
    whole(slide_map, stand_in)
    assert stand_in.traffic.uploaded - slide_map.gain.nbytes < 6.1 * tiles[0].nbytes
    assert stand_in.traffic.downloaded < 1000 and stand_in.traffic.waits <= 4
