"""A stage position is right, or it is withheld."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from smears import TILE, corners, cut, field

from gpupath import live, slide
from gpupath.slide.scan import Convention, grid_indices
from gpupath.slide.simulation.rig import write_rig
from gpupath.slide.simulation.smear import draw_smear
from gpupath.slide.stitch import conventions

EVERY = [Convention(*flags) for flags in itertools.product([False, True], repeat=3)]


@pytest.mark.parametrize("seed", range(4))
def test_sparse_abutting_tiles_of_a_turned_stage_never_pass(seed):
    smear, places = draw_smear((600, 600), 4 + 3 * seed, 1.0, seed), (grid_indices(3, 3) + 0.5) * 200
    images = [smear.capture(y, x, (200, 200)) for y, x in places]
    for convention in EVERY[1:]:
        tiles = slide.Tiles(images, places @ convention.matrix.T)
        doubts = slide.read(tiles, pixel_um=1).doubts
        assert doubts.stage and (doubts.rejections or doubts.layout)
        assert not slide.read(tiles, pixel_um=1, **convention._asdict()).doubts.stage
        for reason in doubts.rejections:
            if "only if" in reason and "too few objects" not in reason:
                assert Convention(*(f"{name}=True" in reason for name in Convention._fields)) == convention


def test_where_the_order_of_tiles_is_in_doubt_only_objects_on_seams_are_set_aside():
    y, x = np.mgrid[:400, :400]
    discs = [np.hypot(y - row, x - column) < 25 for row, column in [(100, 100), (300, 174), (100, 300)]]
    image, places = np.uint8(230 - 80 * np.any(discs, axis=0)), grid_indices(2, 2) * 200
    tiles = slide.Tiles([image[y : y + 200, x : x + 200] for y, x in places], places + 100.0)
    unstated, stated = (slide.analyze(tiles, pixel_um=1, **axes) for axes in ({}, {"flip_x": False}))
    assert unstated.positions_withheld
    assert not unstated.verdict.reasons
    assert unstated.objects["at_border"].tolist() == [False, False, True]
    assert not stated.objects["at_border"].any()


@pytest.mark.parametrize("overlap", [0, 0.2])
def test_a_crowded_scan_shows_its_axes_and_one_row_of_it_does_not(overlap):
    places = corners(overlap)
    tiles = slide.Tiles(cut(places), places)
    assert not any(slide.read(tiles, pixel_um=1).doubts)
    row = slide.read(slide.Tiles(tiles.images[3:6], places[3:6]), pixel_um=1).doubts
    assert "axes are not known" in row.stage[0]
    assert not row.layout
    assert len(slide.read(replace(tiles, on_stage=False), pixel_um=1).doubts.stage) == 2


@pytest.mark.parametrize("convention", EVERY)
def test_one_small_move_shows_the_axes_despite_dust(convention):
    move, dust = np.array([24.0, 64.0]), np.ones((*TILE, 1))
    dust[40:46, 50:56] = dust[100:108, 120:125] = 0.4
    frames = cut([(150, 150), np.add(move @ convention.matrix, (153, 147)).astype(int)], light=dust, noise=2)
    assert conventions.from_moves([frames], move) == convention
    bare = cut([(0, 0), (24, 64)], np.full_like(field(), 230), light=dust, noise=2)
    assert conventions.from_moves([bare], move) is None


def test_a_live_scan_finds_that_its_stage_is_flipped(tmp_path, monkeypatch):
    def mirrored(*arguments, scene=slide.scene):
        look = scene(*arguments)
        return lambda step: (look(step)[0][:, ::-1].copy(), {})

    rig = write_rig(tmp_path, slide.Simulation(objects=12, pixel_um=1, tile_shape=(200, 256), overlap=0))
    (straight,) = live.run("slide", rig, tmp_path / "straight", None, "cpu", 1)
    monkeypatch.setattr(slide, "scene", mirrored)
    (flipped,) = live.run("slide", rig, tmp_path / "flipped", None, "cpu", 1)
    assert (straight.result.facts["flip_x"], flipped.result.facts["flip_x"]) == (False, True)
    one, other = (each.result.objects[["stage_y_um", "stage_x_um"]].to_numpy() for each in (straight, flipped))
    assert np.median(np.linalg.norm(one[:, None] - other, axis=2).min(axis=1)) < 2
