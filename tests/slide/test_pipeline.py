"""From a simulated slide and a model to a verdict, a result and its report."""

import shutil
import threading
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import ndimage
from smears import TILE, corners, cut

import gpupath
from gpupath import Error, report, slide
from gpupath.io.annotations import Outlines
from gpupath.io.outlines import Outline
from gpupath.slide.examples import match
from gpupath.slide.select import ranking
from gpupath.slide.select.selector import Selector
from gpupath.slide.simulator import simulated_slide
from gpupath.slide.stitch import conventions


def test_a_result_gives_its_measurements_and_a_preview(result, model):
    assert set(result.measurements) == {*model.feature_names, "area_um2"}
    assert len(result.measurements) == (~result.objects["at_border"]).sum()
    assert result.preview().shape == (*result.shape, 3)


def test_a_blurred_smear_is_out_of_focus(result, model):
    image = slide.reopen(result).region(0, result.shape[0], 0, result.shape[1])
    faded = np.uint8(240 * (image / 240) ** 0.7)
    assert slide.analyze(faded, pixel_um=1).sharpness_per_um == pytest.approx(result.sharpness_per_um, rel=0.1)
    blurred = slide.analyze(ndimage.gaussian_filter(image, (1.5, 1.5, 0)), model, pixel_um=1, min_cells=1)
    assert any(reason.startswith("out of focus") for reason in blurred.verdict.reasons)


def test_a_cell_without_a_nucleus_is_never_selected(model, monkeypatch):
    monkeypatch.setattr(Selector, "probability", lambda self, table: np.full(len(table["nucleus_count"]), 0.99))
    monkeypatch.setattr(Selector, "unfamiliar", lambda self, table: np.zeros(len(table["nucleus_count"]), bool))
    y, x = np.mgrid[:100, :400]
    radii = [np.hypot(y - 50, x - centre) for centre in (50, 150, 250, 350)]
    density = 0.15 * (np.min(radii, axis=0) < 28) + 0.3 * (radii[0] < 5) + 1.2 * (radii[1] < 3)
    density += 0.6 * np.exp(-0.5 * (radii[2] / 9) ** 2)
    image = np.uint8(230 * np.exp(-ndimage.gaussian_filter(density, 0.6)))
    assert slide.analyze(image, pixel_um=1).objects["nucleus_count"].tolist() == [1, 1, 0, 0]
    assert sorted(slide.analyze(image, model, pixel_um=1).cells["id"]) == [1, 2]


def test_every_object_has_a_picture_and_is_in_one_gallery_at_most(result):
    gallery = result.tables["gallery"]
    assert gallery["id"].is_unique
    assert {*result.cells["id"], *result.next_best["id"][:12]} <= set(gallery["id"])
    number, bare = gallery["id"][0], replace(result, tables=result.tables | {"gallery": gallery[:0]})
    moved = replace(bare, provenance=result.provenance | {"input": "/nowhere"})
    assert result.crop(number).shape == (128, 128, 3)
    np.testing.assert_array_equal(bare.crop(number), result.crop(number))
    assert moved.crop(number).mean() == pytest.approx(result.crop(number).mean(), abs=2)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30), st.integers(1, 12))
@example([0.7] * 10, 10)
def test_the_label_follows_the_probability(probabilities, min_cells):
    verdict = ranking.adequacy(pd.DataFrame({"probability": probabilities, "label": "suitable"}), min_cells, [])
    assert (verdict.label == "adequate") == (verdict.probability >= 0.5)


def test_too_few_cells_and_unfamiliar_objects_are_indeterminate(rows, model):
    few = slide.analyze(rows[4].path, model, min_cells=40)
    assert few.verdict.label == "indeterminate"
    assert "too few suitable cells" in few.verdict.reasons[0]
    assert few.verdict.probability < 0.01
    dark = np.full((300, 300), 230, np.uint8)
    dark[100:106, 100:200] = dark[100:200, 100:108] = 0
    strange = slide.analyze(dark, model, pixel_um=1, min_cells=1)
    assert "unlike the training data" in strange.verdict.reasons[-1]
    assert not strange.objects["selected"].any()


def test_a_cell_cut_by_the_border_is_listed_but_never_selected(result, model):
    best = result.objects.query("selected").iloc[0]
    outline = slide.outlines(result)[best.id].polygons[0][0]
    (top, left), (bottom, right) = outline.min(axis=0), outline.max(axis=0)
    crop = slide.reopen(result).region(top + 1, bottom + 30, left - 30, right + 30)
    objects = slide.analyze(crop, model, pixel_um=1).objects
    assert objects.loc[0, ["label", "at_border", "selected"]].tolist() == ["suitable", True, False]


def test_outlines_return_to_their_objects(result):
    traced = slide.outlines(result)
    assert match(result, list(traced.values())).tolist() == list(traced) == result.objects["id"].tolist()


def test_reopening_notices_changed_tiles(rows, tmp_path):
    folder = shutil.copytree(rows[4].path, tmp_path / "slide")
    result = slide.analyze(folder)
    assert slide.reopen(result).shape == (result.features["height_px"], result.features["width_px"])
    first, second = result.tables["tiles"]["name"][:2]
    shutil.copy(folder / first, folder / second)
    with pytest.raises(Error, match="has changed"):
        slide.reopen(result)


def test_reports(result, model, tmp_path, monkeypatch):
    monkeypatch.setattr("gpupath.report.slide._MOST_OUTLINES", 20)
    pages = [report.write(record, tmp_path / f"{k}.html").read_text() for k, record in enumerate((result, model))]
    assert all(words in pages[0] for words in ("The best objects", "The least certain", "The worst", "Cells to visit"))
    assert {"Validation", "Classifier", "Features"} <= {section.title for section in report.chapter(model).sections}
    assert all(words in pages[1] for words in ("Random forest", "Against the number of features", "simulated"))


@pytest.mark.parametrize("level", [230, 120])
def test_a_saved_grey_field_without_a_model(tmp_path, level):
    image = np.full((90, 200), 230, np.uint8)
    image[30:60, 30:60] = level
    slide.analyze(image, pixel_um=1).save(tmp_path / "result.h5")
    result = gpupath.load(tmp_path / "result.h5")
    page = report.write(result, tmp_path / "page.html").read_text()
    square = Outline([[np.array([[30, 30], [30, 60], [60, 60], [60, 30]])]], "suitable")
    assert slide.label_objects(result, Outlines([square], True))["found"].tolist() == [level == 120]
    with pytest.raises(Error, match="without a model"):
        slide.write_positions(result, tmp_path / "cells.pos")
    assert ("The most convex objects" in page) == (level == 120)


def test_the_gpu_ranks_as_the_cpu_does(gpu, model):
    tiles, _ = simulated_slide(slide.Simulation(seed=9, objects=12, overlap=0, tile_shape=(256, 320)))
    ours, theirs = (slide.analyze(tiles, model, device, pixel_um=0.5, min_cells=2) for device in ("cpu", "cuda"))
    pd.testing.assert_frame_equal(theirs.objects, ours.objects, rtol=1e-6)
    np.testing.assert_array_equal(gpu.download(theirs.arrays["crops"]), ours.arrays["crops"])


def test_pixels_go_up_once_and_stay(stand_in):
    tiles, _ = simulated_slide(slide.Simulation(seed=9, objects=12, overlap=0, tile_shape=(256, 320)))
    pixels = sum(tiles.images[k].nbytes for k in range(len(tiles.images)))
    gain = 4 * tiles.images[0].nbytes
    result = slide.analyze(tiles, device="cuda", pixel_um=0.5, block_px=192)
    traffic, bands = stand_in.traffic, -(-result.features["height_px"] // (2 * 192))
    assert bands > 1
    assert pixels <= traffic.uploaded - gain < 1.05 * pixels
    assert traffic.downloaded < 10_000 * len(result.objects)
    assert traffic.waits <= 9 * bands


@pytest.mark.parametrize(
    "facts", [{}, {"origin_um": (-20_000.3, 5_000.7)}, {"origin_um": (3.3, 9e3), "grid": (1, 3), "serpentine": False}]
)
def test_a_grid_whose_overlap_was_measured_reopens_unless_a_pixel_has_changed(tmp_path, monkeypatch, facts):
    facts = {"pixel_um": 0.9, "grid": (3, 3)} | facts
    tiles, measure = cut(corners(0.2), noise=2)[: 3 * facts["grid"][0]], conventions.measure_overlap
    for number, tile in enumerate(tiles):
        tifffile.imwrite(tmp_path / f"{number}.tif", tile)
    result = slide.analyze(tmp_path, **facts)
    assert result.provenance["measured_overlap"] == pytest.approx([0.2, 0.2], abs=1e-3)
    unmoved = slide.read(tmp_path, **facts | {"origin_um": None})
    of_format_1 = unmoved.pieces.checksum(unmoved.tiles[["stage_y_um", "stage_x_um"]].to_numpy())
    earlier = replace(result, provenance=result.provenance | {"checksum": of_format_1})
    monkeypatch.setattr(conventions, "measure_overlap", lambda *arguments: measure(*arguments) + 1e-7)
    assert slide.reopen(result).shape == slide.reopen(earlier).shape == result.shape
    tiles[1][len(tiles[1]) // 2, tiles[1].shape[1] // 2] //= 2
    tifffile.imwrite(tmp_path / "1.tif", tiles[1])
    for each in (result, earlier):
        with pytest.raises(Error, match="has changed"):
            slide.reopen(each)


def test_tiles_on_a_gpu_are_touched_only_by_the_caller_whose_stream_they_are_on(gpu, monkeypatch):
    monkeypatch.setenv("GPUPATH_THREADS", "3")
    callers, places = set(), corners(0.2)

    class Watched(list):
        def __getitem__(self, index):
            callers.add(threading.get_ident())
            time.sleep(0.005)  # time for another thread to take the next
            return super().__getitem__(index)

    tiles = slide.Tiles(Watched(map(gpu.upload, cut(places, noise=2))), places.astype(float))
    assert slide.analyze(tiles, device="cuda", pixel_um=1).tiles["registered"].all()
    assert callers == {threading.get_ident()}


def test_reading_ahead_decodes_each_tile_once_and_passes_its_errors_on(monkeypatch):
    class Counted(list):
        def __getitem__(self, index):
            asked.append(index)
            return super().__getitem__(index)

    monkeypatch.setenv("GPUPATH_THREADS", "3")
    asked, places = [], np.arange(14)[:, None] * (TILE[0], 0)
    tiles = Counted(cut(corners(0)[np.arange(14) % 9], noise=2))
    slide.analyze(slide.Tiles(tiles, places), pixel_um=1, block_px=320)
    assert sorted(asked) == list(range(14))
    tiles[12] = tiles[12][1:]
    with pytest.raises(Error, match="tile 12 is 159 x 200"):
        slide.analyze(slide.Tiles(tiles, places), pixel_um=1, block_px=320)
