"""Labelling a slide, with no window."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gpupath import Error, load, slide
from gpupath.io.annotations import read_outlines, write_outlines
from gpupath.io.manifest import read_manifest
from gpupath.io.outlines import Outline
from gpupath.viewer import SlideReview, review
from gpupath.viewer.order import Learner
from gpupath.viewer.pyramid import pyramid


def answer_truly(opened, count):
    truth = slide.label_objects(opened.result, read_outlines(f"{opened.result.provenance['input']}.geojson"))
    suitable = set(truth.loc[truth["suitable"], "id"])
    for _ in range(count):
        opened.answer(opened.current in suitable)


def test_answers_are_saved_and_resumed(results):
    opened, shown = review(results / "slide0.h5"), []
    for answer in (True, None, False, True):
        shown.append(opened.current)
        opened.answer(answer)
    resumed = review(results / "slide0.h5")
    assert list(resumed.answers.items()) == list(zip(shown, (True, None, False, True), strict=True))
    assert resumed.current == opened.current not in shown
    np.testing.assert_array_equal(resumed.probability, opened.probability)


def test_a_cell_labelled_unsuitable_leaves_the_position_list(results):
    path, bare = results / "slide0.h5", load(results / "slide0.h5")
    objects = bare.objects.assign(probability=0.9, label="suitable")
    replace(bare, objects=objects, facts=bare.facts | {"best": 5}).vetoed([]).save(path, overwrite=True)
    opened, cell = review(path), load(path).cells["id"].iloc[0]
    for suitable in (False, True):
        opened.current = cell
        opened.answer(suitable)
        cells = load(path).cells["id"].tolist()
        assert (cell in cells, len(cells)) == (suitable, 5)
        assert cells == opened.vetted.cells["id"].tolist()


def test_a_live_run_s_position_list_follows_too(results, monkeypatch):
    path, bare = results / "a.result.h5", load(results / "slide0.h5")
    objects = bare.objects.assign(probability=0.9, label="suitable", stage_x_um=bare.objects["x_px"], stage_y_um=0.0)
    replace(bare, objects=objects, provenance=bare.provenance | {"live": {}, "positions_withheld": ""}).vetoed([]).save(
        path
    )
    (results / "a.pos").touch()
    opened = review(path)
    opened.current = cell = load(path).cells["id"].iloc[0]
    opened.answer(False)
    listed = (results / "a.pos").read_text()
    assert f'"cell-{cell}"' not in listed and f'"cell-{load(path).cells["id"].iloc[0]}"' in listed

    def full(*_, **__):
        raise Error("The disk is full.")

    monkeypatch.setattr(slide, "write_positions", full)
    opened.current = load(path).cells["id"].iloc[0]
    with pytest.raises(Error, match="disk is full"):
        opened.answer(False)
    assert not (results / "a.pos").exists()


def test_back_changes_a_label_only_when_another_is_given(results):
    opened = review(results / "slide0.h5")
    with pytest.raises(Error, match="no earlier"):
        opened.back()
    opened.answer(True)
    opened.answer(True)
    first, second = opened.answers
    opened.back()
    assert opened.current == second
    opened.back()
    opened.answer(False)
    opened.back()
    opened.answer(None)
    assert review(results / "slide0.h5").answers == {first: False, second: True}


def test_a_click_picks_the_object_under_it(results):
    opened = review(results / "slide0.h5")
    labels = slide.label_region(opened.result, 0, 400, 0, 500)
    number = next(n for n in opened.objects.index if n in labels and n != opened.current)
    opened.pick(*np.argwhere(labels == number)[0])
    opened.pick(-50, 1e6)
    assert opened.current == number


def test_train_reads_the_folder_and_what_was_typed_into_its_manifest(results):
    manifest, labelled = results / "slide-labels" / "manifest.csv", 0
    for index in range(3):
        opened = review(results / f"slide{index}.h5")
        opened.answer(None)
        answer_truly(opened, len(opened.objects) - 1)
        labelled += len(opened.objects) - 1
        pd.read_csv(manifest, dtype=str).fillna({"subject": f"00{index}"}).to_csv(manifest, index=False, sep=";")
    assert opened.current is None
    with pytest.raises(Error, match="Every object"):
        opened.answer(True)
    assert [row.subject for row in read_manifest(manifest)] == ["000", "001", "002"]
    model = slide.train(manifest, "cpu", folds=3, max_features=2, comparisons=False)
    assert len(model.validation.predictions) == labelled
    assert model.validation.tables["missed"].empty

    slide.analyze(opened.result.provenance["input"], model, "cpu").save(results / "ranked.h5")
    ranked = review(results / "ranked.h5", model, results / "fresh")
    assert ranked.current == (ranked.objects["probability"] - 0.5).abs().idxmin()
    with pytest.raises(Error, match="made without a model"):
        review(results / "slide0.h5", model)


def test_the_next_slide_starts_from_what_the_last_taught(results):
    assert np.isnan(review(results / "slide1.h5").probability).all()
    answer_truly(review(results / "slide0.h5"), 15)
    following = review(results / "slide1.h5")
    assert following.current == following.objects.index[np.abs(following.probability - 0.5).argmin()]
    assert np.ptp(following.probability) > 0.5


def test_outlines_from_elsewhere_are_kept(results):
    opened = review(results / "slide0.h5")
    opened.answer(True)
    path = opened.files.paths["annotations"]
    (own,) = read_outlines(path).outlines
    stray = Outline([[np.array([[0, 0], [0, 3], [3, 3]])]], "suitable", name="mine")
    write_outlines(path, [stray, replace(own, label="Unsuitable: folded")], complete=True, overwrite=True)
    with pytest.raises(Error, match="Another window or program"):
        opened.answer(True)
    resumed = review(results / "slide0.h5")
    assert list(resumed.answers.values()) == [False]
    resumed.answer(True)
    saved = read_outlines(path)
    assert [(each.name, each.label) for each in saved.outlines] == [
        ("mine", "suitable"),
        (None, "Unsuitable: folded"),
        (None, "suitable"),
    ]
    assert saved.complete


def test_labels_outlive_a_change_of_settings(results):
    opened = review(results / "slide0.h5")
    answer_truly(opened, 10)
    coarser = slide.analyze(opened.result.provenance["input"], device="cpu", resolution_um=2)
    resumed = SlideReview(coarser, results / "slide-labels")
    assert list(resumed.answers.values()) == list(opened.answers.values())


def test_a_slide_with_nothing_on_it(tmp_path):
    with pytest.raises(Error, match="no whole objects"):
        SlideReview(slide.analyze(np.full((200, 200), 240, np.uint8), device="cpu", pixel_um=1), tmp_path)


def test_questions_close_in_on_the_boundary(rng):
    x = rng.uniform(-1, 1, (600, 2))
    learner, seen = Learner(pd.DataFrame(x, columns=slide.FEATURES[:2]).assign(probability=np.nan)), np.empty(0, int)
    for _ in range(30):
        seen = np.append(seen, learner.least_certain(seen))
        learner.fit(seen, x[seen, 0] > 0)
    assert len(set(seen)) == 30
    assert np.abs(x[seen[15:], 0]).mean() < 0.15
    assert ((learner.probability > 0.5) == (x[:, 0] > 0)).mean() > 0.95


@pytest.mark.parametrize("channels", [1, 3])
def test_a_gigapixel_map_is_read_only_where_it_is_looked_at(results, channels):
    class Ramp:
        shape, asked = (30_001, 40_003), 0

        def region(self, y0, y1, x0, x1):
            self.asked += (y1 - y0) * (x1 - x0)
            return np.tile((np.arange(x0, x1) // 200).astype(np.uint8)[:, None], (y1 - y0, 1, channels))

    ramp, result = Ramp(), load(results / "slide0.h5")
    ramp.channels = channels
    result.features["overview_px"], result.arrays["overview"] = 16, np.zeros((1876, 2501, channels), np.uint8)
    levels = pyramid(ramp, result)
    assert [level.shape[1] for level in levels] == [40_003, 20_002, 10_001, 5001, 2501, 1250, 625]
    assert ramp.asked == 0
    for power, level in enumerate(levels[:4]):
        corner = np.asarray(level[-9:, 20_100 >> power : (20_100 >> power) + 5])
        assert corner.shape == (9, 5, 3)[: 2 + (channels == 3)]
        assert (corner == 100).all()
    assert ramp.asked <= 4 * 1024**2
