"""From a simulated study to a model, a ranked list and reports."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import ndimage

import gpupath
from gpupath import Error, report, slide
from gpupath.io.annotations import Outlines, read_outlines, write_outlines
from gpupath.io.manifest import read_manifest
from gpupath.io.outlines import Outline
from gpupath.io.tables.positions import read_positions
from gpupath.learn import svm
from gpupath.slide.examples import match
from gpupath.slide.measure import features
from gpupath.slide.select import ranking, validation
from gpupath.slide.select.selector import Selector, standardised
from gpupath.slide.simulator import simulated_slide

SMALL = {"pixel_um": 1.0, "tile_shape": (256, 320)}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return read_manifest(slide.simulate(tmp_path_factory.mktemp("slide") / "study", subjects=5, objects=45, **SMALL))


@pytest.fixture(scope="module")
def model(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.h5"
    slide.train(rows[:4], "cpu", folds=2, max_features=6).save(path)
    return gpupath.load(path)


@pytest.fixture(scope="module")
def result(rows, model, tmp_path_factory):
    path = tmp_path_factory.mktemp("result") / "result.h5"
    slide.analyze(rows[4].path, model, "cpu", best=8, min_cells=5).save(path)
    return gpupath.load(path)


def marked(row, folder, change, complete=False):
    """The row with other outlines."""
    path = folder / f"{row.subject}.geojson"
    write_outlines(path, change(read_outlines(row.annotations).outlines), complete=complete)
    return replace(row, annotations=path)


def test_the_model_is_validated_on_whole_subjects_beside_its_rivals(model):
    figures = model.validation
    assert figures.balanced_accuracy > 0.8
    assert len(figures.predictions) == 180
    assert len(figures.others) == 6
    assert all(other.auc > 0.7 for other in figures.others.values())
    assert figures.tables["curves"].groupby("data")["features"].max().to_dict() == {"test": 16, "training": 16}
    assert len(model.feature_names) == 6
    assert model.simulated


@pytest.mark.parametrize("aim", [{"specificity": 0.98}, {"positive": "Unsuitable", "sensitivity": 0.98}])
def test_an_operating_point_decides_which_objects_are_suitable(rows, model, aim):
    strict = slide.train(rows[:4], "cpu", folds=2, max_features=6, comparisons=False, **aim)
    usual, result = (slide.analyze(rows[4].path, each, best=3) for each in (model, strict))
    objects, threshold = result.objects, Selector.of(strict).threshold
    assert threshold > 0.6
    assert ((objects["label"] == "suitable") == (objects["probability"] >= threshold)).all()
    assert 0 < result.suitable_cells < usual.suitable_cells
    after = result.vetoed(objects["id"][objects["probability"] >= threshold])
    assert after.cells.empty
    assert f"from a probability of {threshold:.2f}" in after.verdict.cautions[0]
    tested = slide.evaluate(rows[4:], strict)
    assert ((tested.predictions["called"] == "suitable") == (tested.predictions["p_suitable"] >= threshold)).all()


def test_objects_take_their_slides_circumstances_and_give_no_subject_a_class(rows):
    study = [replace(row, columns={"centre": "ab"[k % 2], "stain": "xy"[k // 2 % 2]}) for k, row in enumerate(rows)]
    figures = slide.train(study, "cpu", max_features=2, comparisons=False, hold_out="centre", learning_curve=True)
    calls = figures.validation.predictions
    assert calls.groupby("subject")["fold"].unique().map(list).tolist() == [[1], [2], [1], [2], [1]]
    assert {"centre", "stain"} <= set(figures.validation.tables["confounders"]["column"])
    assert len(figures.validation.tables["learning_curve"]) == 4
    assert (figures.validation.positive, figures.validation.by_subject) == ("suitable", None)


def test_a_result_gives_its_measurements_and_a_preview(result, model):
    assert set(result.measurements) == {*model.feature_names, "area_um2"}
    assert len(result.measurements) == (~result.objects["at_border"]).sum()
    assert result.preview().shape == (*result.shape, 3)


def test_classes_that_mean_nothing_score_as_chance(rng):
    table = pd.DataFrame(rng.normal(size=(120, 100)), columns=slide.FEATURES)
    known = {
        "suitable": rng.random(120) < 0.5,
        "subject": np.arange(120) % 6,
        "found": True,
        "too_large": 0,
        "name": "",
    }
    table = table.assign(**known)
    final = slide.fit(table, table["suitable"], table["subject"])
    figures = validation.validate(table, final, slide.Training(folds=3))
    assert (
        figures.balanced_accuracy < 0.6 < 0.68 < figures.others["Leave one object out (optimistic)"].balanced_accuracy
    )


def test_leaving_out_only_support_vectors_equals_leaving_out_all(rng, monkeypatch):
    suitable = np.arange(60) % 2 == 0
    table = pd.DataFrame(rng.normal(size=(60, 2)) + 1.5 * suitable[:, None], columns=["solidity", "mean"])
    table = table.assign(suitable=suitable, subject=np.arange(60) % 5, found=True, too_large=0, name="")
    final, machine = slide.fit(table, suitable), svm.Candidate("rbf", 1, 1)
    monkeypatch.setattr(validation, "RBF_GRID", [machine])
    z = standardised(final.scaled(table))
    every = [svm.fit(np.delete(z, k, 0), np.delete(suitable, k), machine).score(z[[k]])[0] > 0 for k in range(60)]
    assert (validation._leave_one_out(table, final).predictions["called"] == "suitable").tolist() == every


def test_a_rare_class_still_counts(rng):
    def sample(count):
        suitable = np.arange(count) % 20 == 0
        return pd.DataFrame(rng.normal(size=(count, 3)) + 2 * suitable[:, None], columns=slide.FEATURES[:3]), suitable

    selector, (table, suitable) = slide.fit(*sample(400)), sample(2000)
    assert (selector.probability(table)[suitable] >= 0.5).mean() > 0.8
    with pytest.raises(Error, match="two objects of each class"):
        slide.fit(table, np.arange(2000) == 0)


def test_fit_takes_a_table_of_ones_own(rng):
    kind = np.where(np.arange(80) % 2, "Isolated", "clump: folded")
    own = {"size": rng.normal(size=80) + 3 * (kind == "Isolated"), "solidity": rng.random(80), "hue": rng.random(80)}
    table = pd.DataFrame(own).assign(kind=kind, code=np.arange(80) % 2, patient=np.arange(80) // 10)
    selector = slide.fit(table, table["kind"], table["patient"], positive="isolated", device="cpu")
    assert set(selector.features) == set(own)
    assert ((selector.probability(table) > 0.5) == table["code"]).mean() > 0.85
    with pytest.raises(Error, match=r"one of \['clump', 'isolated'\] with positive="):
        slide.fit(table, kind)


def test_the_best_cells_are_suitable_and_the_stage_finds_them(result):
    objects = result.objects
    assert objects["probability"].is_monotonic_decreasing
    assert (result.verdict.label, result.verdict.simulated_model) == ("adequate", True)
    assert sorted(objects.loc[objects["selected"], "visit"]) == list(range(1, 9))
    _, smear = simulated_slide(slide.Simulation(subjects=5, objects=45, **SMALL), 4)
    cells = objects.loc[objects["selected"], ["stage_y_um", "stage_x_um"]].to_numpy()
    centres = np.array([(outline.min(axis=0) + outline.max(axis=0)) / 2 for outline in smear.outlines])
    distances = np.linalg.norm(cells[:, None] - centres * smear.pixel_um, axis=2)
    assert distances.min(axis=1).max() < 6
    assert [smear.kinds[k] for k in distances.argmin(axis=1)].count("isolated") >= 7


def test_the_position_list_is_in_travel_order(result, tmp_path):
    slide.write_positions(result, tmp_path / "cells.pos")
    positions = json.loads((tmp_path / "cells.pos").read_text())["map"]["StagePositions"]["array"]
    cells = result.objects.query("selected").sort_values("visit")
    assert [each["Label"]["scalar"] for each in positions] == [f"cell-{number}" for number in cells["id"]]
    written = [each["DevicePositions"]["array"][0]["Position_um"]["array"] for each in positions]
    np.testing.assert_allclose(written, cells[["stage_x_um", "stage_y_um"]], atol=0.01)


def test_the_position_list_can_carry_an_offset_and_a_focus(result, tmp_path):
    slide.write_positions(result, tmp_path / "cells.pos", offset_um=(10, -20), z_um=np.arange(8), z_stage="Piezo")
    moved = result.cells[["stage_y_um", "stage_x_um"]] + np.array([10, -20])
    np.testing.assert_allclose(read_positions(tmp_path / "cells.pos").yx, moved, atol=0.01)
    last = json.loads((tmp_path / "cells.pos").read_text())["map"]["StagePositions"]["array"][-1]
    focus = last["DevicePositions"]["array"][1]
    assert (last["DefaultZStage"]["scalar"], focus["Device"]["scalar"]) == ("Piezo", "Piezo")
    assert focus["Position_um"]["array"] == [7]
    with pytest.raises(Error, match="one for each of the 8"):
        slide.write_positions(result, tmp_path / "other.pos", z_um=[1, 2])


def test_an_image_gives_positions_only_with_its_origin_and_axes(result, model, tmp_path):
    image = slide.reopen(result).region(0, result.shape[0], 0, result.shape[1])
    for facts, cause in [({"flip_x": False}, "--origin-um"), ({"origin_um": (0, 0)}, "--flip-x=false")]:
        bare = slide.analyze(image, model, pixel_um=1, min_cells=5, **facts)
        assert bare.verdict.label == "adequate"
        assert bare.objects["stage_x_um"].isna().all()
        with pytest.raises(Error, match=cause):
            slide.write_positions(bare, tmp_path / "cells.pos")
    placed = slide.analyze(image, model, pixel_um=1, origin_um=(100, 200), flip_x=True).cells
    np.testing.assert_allclose(placed["stage_x_um"], 200 - placed["x_px"] - 0.5)


def test_a_failed_stitch_gives_no_positions(model, tmp_path):
    tiles, _ = simulated_slide(slide.Simulation(seed=2, objects=30, **SMALL))
    failed = slide.analyze(tiles, model, pixel_um=1, flip_y=True)
    as_released = replace(failed, provenance={"model": failed.provenance["model"]})
    for each in (failed, as_released):
        with pytest.raises(Error, match="withheld, because the stitch failed"):
            slide.write_positions(each, tmp_path / "cells.pos")


def test_a_blurred_smear_is_out_of_focus(result, model):
    image = slide.reopen(result).region(0, result.shape[0], 0, result.shape[1])
    faded = np.uint8(240 * (image / 240) ** 0.7)
    assert slide.analyze(faded, pixel_um=1).sharpness_per_um == pytest.approx(result.sharpness_per_um, rel=0.1)
    blurred = slide.analyze(ndimage.gaussian_filter(image, (1.5, 1.5, 0)), model, pixel_um=1, min_cells=1)
    assert any(reason.startswith("out of focus") for reason in blurred.verdict.reasons)


def test_a_cell_without_a_nucleus_is_never_selected(model, monkeypatch):
    monkeypatch.setattr(Selector, "probability", lambda self, table: np.full(len(table), 0.99))
    monkeypatch.setattr(Selector, "unfamiliar", lambda self, table: np.zeros(len(table), bool))
    y, x = np.mgrid[:100, :400]
    radii = [np.hypot(y - 50, x - centre) for centre in (50, 150, 250, 350)]
    density = 0.15 * (np.min(radii, axis=0) < 28) + 0.3 * (radii[0] < 5) + 1.2 * (radii[1] < 3)
    density += 0.6 * np.exp(-0.5 * (radii[2] / 9) ** 2)
    image = np.uint8(230 * np.exp(-ndimage.gaussian_filter(density, 0.6)))
    assert slide.analyze(image, pixel_um=1).objects["nucleus_count"].tolist() == [1, 1, 0, 0]
    assert sorted(slide.analyze(image, model, pixel_um=1).cells["id"]) == [1, 2]


def test_a_model_is_given_its_features_as_they_were_measured_for_it(model):
    new = replace(model, feature_names=["nucleus_count", *slide.FEATURES[:5]])
    old = replace(new, parameters={name: value for name, value in model.parameters.items() if name != "revision"})
    radius = np.hypot(*np.mgrid[-50:50, -50:50])
    pale = np.uint8(230 * np.exp(-0.15 * (radius < 28) - 0.3 * (radius < 5)))
    assert slide.analyze(pale, new, pixel_um=1).objects["nucleus_count"].tolist() == [1]
    assert slide.analyze(pale, old, pixel_um=1).objects["dense_spot_count"].tolist() == [0]
    with pytest.raises(Error, match="measured by a later gpupath"):
        slide.analyze(pale, replace(model, parameters=model.parameters | {"revision": 99}), pixel_um=1)


def test_the_next_best_take_the_place_of_vetoed_cells(result):
    gone, spare = result.cells["id"].tolist()[:2], result.next_best["id"].tolist()[:2]
    after = result.vetoed(gone[:1]).vetoed(gone[1:])
    assert set(after.cells["id"]) == set(result.cells["id"]) - set(gone) | set(spare)
    assert after.cells["visit"].tolist() == list(range(1, 9))
    assert set(gone) < set(result.cells["id"])
    assert result.vetoed([]).verdict == result.verdict
    few = result.vetoed(result.objects["id"][3:])
    assert (few.verdict.label, few.verdict.probability, len(few.verdict.reasons)) == ("indeterminate", 0, 1)
    assert few.vetoed(few.cells["id"][:1]).verdict.reasons[0].startswith("too few suitable cells: 2 of")
    with pytest.raises(Error, match="no object with the id 999"):
        result.vetoed([999])


def test_every_object_has_a_picture_and_is_in_one_gallery_at_most(result):
    gallery = result.tables["gallery"]
    assert gallery["id"].is_unique
    assert {*result.cells["id"], *result.next_best["id"][:12]} <= set(gallery["id"])
    number, bare = gallery["id"][0], replace(result, tables={"gallery": gallery[:0]})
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


def test_prediction_computes_only_what_the_model_uses(rows, model, monkeypatch):
    def refuse(scene):
        raise AssertionError("an unused family was computed")

    used = {
        family: names
        for family, names in features.FAMILIES.items()
        if set(names) & {*model.feature_names, "nucleus_count"}
    }
    unused = [name for name in slide.FEATURES if not any(name in names for names in used.values())]
    monkeypatch.setattr(features, "FAMILIES", {**used, refuse: unused})
    assert set(slide.analyze(rows[4].path, model).objects) & set(slide.FEATURES) == {*model.feature_names, "area_um2"}


def test_outlines_return_to_their_objects(result):
    traced = slide.outlines(result)
    assert match(result, list(traced.values())).tolist() == list(traced) == result.objects["id"].tolist()


def test_evaluation_counts_an_undetected_object_as_missed(rows, model, tmp_path):
    before = slide.evaluate(rows[4:], model)
    ghost = Outline([[np.array([[0, 0], [0, 4], [4, 0]])]], "Suitable")
    after = slide.evaluate([marked(rows[4], tmp_path, lambda outlines: [*outlines, ghost])], model)
    assert before.accuracy > 0.8
    cells = marked(replace(rows[4], subject="cells"), tmp_path, lambda all: [o for o in all if o.label == "suitable"])
    assert slide.evaluate([cells], model).by_subject is None
    assert (after.confusion - before.confusion).tolist() == [[0, 0, 1], [0, 0, 0]]
    assert len(after.tables["missed"]) == len(before.tables["missed"]) + 1


def test_what_is_not_marked_is_unknown_unless_the_outlines_are_complete(rows, result):
    cells = [outline for outline in read_outlines(rows[4].annotations).outlines if outline.label == "suitable"]
    assert slide.label_objects(result, Outlines(cells, False))["suitable"].tolist() == [True] * len(cells)
    complete = slide.label_objects(result, Outlines(cells, True))
    assert (len(complete), complete["suitable"].sum()) == (len(result.objects), len(cells))


def both_ways(outlines):
    return [replace(outline, label=label) for outline in outlines for label in ("suitable", "unsuitable: folded")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda outlines: [replace(outlines[0], label="suitible")], "has the class 'suitible'"),
        (
            lambda outlines: [replace(outline, label=None) for outline in outlines],
            "No outline of the study has a class",
        ),
        (
            lambda outlines: [replace(each, polygons=[[each.polygons[0][0] / 2]]) for each in outlines],
            "match an object",
        ),
        (lambda outlines: [outline for outline in outlines if outline.label == "suitable"], "two classes"),
        (both_ways, "as suitable and as unsuitable"),
    ],
)
def test_bad_outlines_are_refused_with_the_cause(rows, tmp_path, change, message):
    with pytest.raises(Error, match=message):
        slide.train([marked(rows[0], tmp_path, change)])


def test_a_model_refuses_its_own_subjects_other_settings_and_other_features(rows, model):
    with pytest.raises(Error, match="trained on 1 of these subjects"):
        slide.evaluate(rows[3:], model)
    with pytest.raises(Error, match="under other subjects' names"):
        slide.evaluate([replace(rows[0], subject="new")], model)
    with pytest.raises(Error, match="hold the same data"):
        slide.evaluate([rows[4], replace(rows[4], subject="twin")], model)
    with pytest.raises(Error, match=r"trained with contrast=0\.04"):
        slide.analyze(rows[4].path, model, contrast=0.1)
    with pytest.raises(Error, match="does not measure: girth"):
        slide.analyze(rows[4].path, replace(model, feature_names=["girth", *model.feature_names[1:]]))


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
    assert traffic.waits < 40 * bands
