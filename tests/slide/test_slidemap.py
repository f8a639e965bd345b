import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from smears import TILE, corners, cut, field, vignette, whole

from gpupath import Error
from gpupath.slide.reading import read
from gpupath.slide.stitch import tiles as tiles_module
from gpupath.slide.stitch.shading import WHITE
from gpupath.slide.stitch.tiles import Tiles


def scanned(overlap=0.0):
    """The part of the field that the tiles show."""
    return field()[tuple(map(slice, (16, 16), corners(overlap)[-1] + TILE))]


class Counted:
    """Tiles that count their reads, and may be held back."""

    def __init__(self, images, held=()):
        self.images, self.reads, self.held, self.arrived = images, Counter(), held, threading.Event()

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        assert index not in self.held or self.arrived.wait(30)
        self.reads[index] += 1
        return self.images[index].copy()


@pytest.mark.parametrize("overlap", [0, 0.2])
def test_tiled_equals_untiled(overlap):
    tiled = read(Tiles(cut(corners(overlap)), corners(overlap) * 0.5), pixel_um=0.5)
    np.testing.assert_array_equal(whole(tiled), whole(read(scanned(overlap), pixel_um=0.5)))


@given(st.integers(-50, 450), st.integers(0, 300), st.integers(-50, 550), st.integers(0, 300))
def test_a_region_is_a_crop_of_the_whole_with_glass_outside(y, height, x, width):
    slide_map = read(scanned()[:400, :500].reshape(4, 100, 500, 3), pixel_um=1, grid=(4, 1), overlap=0)
    padded = np.pad(whole(slide_map), [(50, 400), (50, 400), (0, 0)], constant_values=WHITE)
    expected = padded[y + 50 : y + 50 + height, x + 50 : x + 50 + width]
    np.testing.assert_array_equal(slide_map.region(y, y + height, x, x + width), expected)


@pytest.mark.parametrize("with_blank", [True, False])
def test_shading_is_removed(with_blank):
    stage = corners(0)
    blank = np.uint8(np.round(200 * vignette())) if with_blank else None
    slide_map = read(Tiles(cut(stage, light=vignette(), noise=1), stage, blank), pixel_um=1)
    difference = whole(slide_map) - whole(read(scanned(), pixel_um=1)).astype(float)
    assert np.abs(difference.reshape(24, 20, 30, 20, 3).mean(axis=(1, 3))).max() < (2 if with_blank else 5)


@pytest.mark.parametrize(("blank", "cause"), [(np.zeros((*TILE, 3)), "dark"), (np.ones(TILE), "160 x 200 grey")])
def test_a_wrong_blank_is_refused(blank, cause):
    with pytest.raises(Error, match=cause):
        read(Tiles(cut(corners(0)), corners(0), blank), pixel_um=1)


@pytest.mark.parametrize(("dtype", "scale"), [("u2", 16), (">u2", 256), ("f4", 2**-8), ("f8", 2), ("i2", 16)])
def test_any_type_and_scale_give_the_same_pixels(dtype, scale):
    scaled = (field().astype(float) * scale).astype(dtype)
    np.testing.assert_array_equal(whole(read(scaled, pixel_um=1)), whole(read(field(), pixel_um=1)))


def test_views_read_as_their_copies():
    for view in (field()[::-1, 3:], field()[..., 0].T, np.tile(field(), (1, 2, 1))[:9, :1025], field()[:1, :1]):
        np.testing.assert_array_equal(whole(read(view, pixel_um=1)), whole(read(view.copy(), pixel_um=1)))


def test_nan_is_refused_with_its_count():
    image = np.ones((3000, 1500))
    image[::1000, 0] = np.nan
    with pytest.raises(Error, match="has 3 values that are NaN"):
        read(image, pixel_um=1)


@pytest.mark.parametrize(("value", "expected"), [(0, 0), (7, WHITE)])
def test_constant_tiles_give_a_constant_map(value, expected):
    slide_map = read(np.full((4, 90, 90), value, np.uint8), pixel_um=1, grid=(2, 2))
    assert (whole(slide_map) == expected).all() and slide_map.rejections == []


@pytest.mark.parametrize("flip_y", [False, True])
@pytest.mark.parametrize("swap_axes", [False, True])
def test_a_tiles_centre_maps_to_its_stage_position(flip_y, swap_axes):
    stage = (corners(0)[:, ::-1] if swap_axes else corners(0)) * (0.5 - flip_y, 0.5) + (1000, -70)
    slide_map = read(Tiles(cut(corners(0)), stage), pixel_um=0.5, flip_y=flip_y, swap_axes=swap_axes)
    np.testing.assert_array_equal(whole(slide_map), whole(read(scanned(), pixel_um=1)))
    centres = corners(0) - 16 + (TILE - 1) / 2
    np.testing.assert_allclose(np.transpose(slide_map.to_stage(*centres.T)), stage, atol=1e-9)


def test_an_image_and_a_grid_start_at_the_origin():
    for source, grid in ((scanned(), None), (cut(corners(0)), (3, 3))):
        slide_map = read(source, pixel_um=2, origin_um=(100, 50), grid=grid)
        assert slide_map.to_stage(0, 10) == pytest.approx((101, 71))


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), min_size=1, max_size=8, unique=True), st.randoms())
def test_covered_agrees_with_a_painted_mask(places, random):
    slide_map = read(Tiles(np.zeros((len(places), 12, 20)), places), pixel_um=1, registration=False)
    imaged = slide_map.region(-2, 70, -2, 70)[..., 0] == 0
    for _ in range(30):
        y, x, height, width = random.randint(0, 50), random.randint(0, 50), random.randint(1, 14), random.randint(1, 14)
        assert (
            slide_map.covered(y - 2, y - 2 + height, x - 2, x - 2 + width)
            == imaged[y : y + height, x : x + width].all()
        )


def test_tiles_that_round_to_a_pixel_apart_leave_no_white_line():
    slide_map = read(Tiles(np.zeros((9, *TILE)), corners(0) * 1.004), pixel_um=1)
    assert slide_map.shape == (481, 602) and slide_map.covered(0, 481, 0, 602) and not whole(slide_map).any()


def test_threads_decode_each_tile_once_and_wait_only_for_their_own():
    source = Counted(cut(corners(0)), held={8})
    slide_map = read(Tiles(source, corners(0)), pixel_um=1)
    early = slide_map.region(0, 320, 0, 600)
    with ThreadPoolExecutor(4) as pool:
        rows = [pool.submit(slide_map.region, y, y + 40, 0, 600) for y in range(320, 480, 40)]
        source.arrived.set()
    np.testing.assert_array_equal(np.vstack([early, *(row.result() for row in rows)]), whole(slide_map))
    assert slide_map.checksum and not slide_map.rejections and set(source.reads.values()) == {1}


def test_the_cache_forgets_and_the_pixels_do_not_change(monkeypatch):
    monkeypatch.setattr(tiles_module, "_LEAST_BYTES", 200_000)
    monkeypatch.setattr(tiles_module, "_BAND_PX", 0)
    source = Counted(cut(corners(0)))
    slide_map = read(Tiles(source, corners(0)), pixel_um=1)
    np.testing.assert_array_equal(whole(slide_map), whole(read(scanned(), pixel_um=1)))
    assert sum(index in slide_map.pieces._source for index in range(9)) == 4


def test_the_checksum_follows_pixels_and_positions():
    tiles, stage = cut(corners(0)), corners(0)
    changed = [*tiles[:8], tiles[8] ^ 1]
    sources = [(tiles, stage), (np.array(tiles), stage), (changed, stage), (tiles, stage + 1)]
    first, *others = (read(Tiles(*source), pixel_um=1).checksum for source in sources)
    assert [other == first for other in others] == [True, False, False]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("resident", [False, True])
def test_the_gpu_gives_the_same_pixels(gpu, dtype, resident):
    stage = corners(0.2)[:5]
    tiles = [tile.astype(dtype) for tile in cut(stage + np.arange(5)[:, None] % 3, light=vignette(), noise=2)]
    expected = read(Tiles(tiles, stage), pixel_um=1).region(91, 170, -3, 401)
    slide_map = read(Tiles([gpu.upload(tile) for tile in tiles] if resident else tiles, stage), pixel_um=1)
    np.testing.assert_array_equal(gpu.download(slide_map.region(91, 170, -3, 401, gpu)), expected)


def test_an_image_on_the_gpu_stays_there(stand_in):
    image = field()[:200, :301]
    slide_map = read(stand_in.upload(image), pixel_um=1)
    pixels = whole(slide_map, stand_in)
    assert slide_map.checksum is None and stand_in.traffic.downloaded < image.nbytes / 10
    np.testing.assert_array_equal(stand_in.download(pixels), whole(read(image, pixel_um=1)))


def test_each_tile_is_uploaded_once(stand_in):
    tiles = cut(corners(0))
    slide_map = read(Tiles(tiles, corners(0)), pixel_um=1)
    for y, x in np.ndindex(2, 2):
        slide_map.region(240 * y, 240 * y + 240, 300 * x, 300 * x + 300, stand_in)
    assert stand_in.traffic.uploaded == 9 * tiles[0].nbytes + slide_map.gain.nbytes
    assert stand_in.traffic.downloaded == 0
