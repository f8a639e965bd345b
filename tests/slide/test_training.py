"""Training a model on a simulated study, and testing it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gpupath import Error, slide
from gpupath.io.annotations import Outlines, read_outlines, write_outlines
from gpupath.io.outlines import Outline
from gpupath.learn import svm
from gpupath.slide.measure import features
from gpupath.slide.select import validation
from gpupath.slide.select.selector import Selector, standardised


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


def test_a_model_is_given_its_features_as_they_were_measured_for_it(model):
    new = replace(model, feature_names=["nucleus_count", *slide.FEATURES[:5]])
    old = replace(new, parameters={name: value for name, value in model.parameters.items() if name != "revision"})
    radius = np.hypot(*np.mgrid[-50:50, -50:50])
    pale = np.uint8(230 * np.exp(-0.15 * (radius < 28) - 0.3 * (radius < 5)))
    assert slide.analyze(pale, new, pixel_um=1).objects["nucleus_count"].tolist() == [1]
    assert slide.analyze(pale, old, pixel_um=1).objects["dense_spot_count"].tolist() == [0]
    with pytest.raises(Error, match="measured by a later gpupath"):
        slide.analyze(pale, replace(model, parameters=model.parameters | {"revision": 99}), pixel_um=1)


def test_prediction_computes_only_what_the_model_uses(rows, model, monkeypatch):
    def refuse(scene):
        raise AssertionError("an unused family was computed")

    needed = {*model.feature_names, "nucleus_count"}
    families = [
        family if needed & set(family.names) else family._replace(tables=[refuse], columns=refuse)
        for family in features.FAMILIES
    ]
    monkeypatch.setattr(features, "FAMILIES", families)
    assert set(slide.analyze(rows[4].path, model).objects) & set(slide.FEATURES) == {*model.feature_names, "area_um2"}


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
