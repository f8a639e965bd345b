import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import gpupath
from gpupath import Error, report, volume
from gpupath.cli import main
from gpupath.io.annotations import Points, read_label_image, write_outlines, write_points
from gpupath.io.images.stacks import write_stack
from gpupath.io.manifest import read_manifest
from gpupath.io.outlines import Outline
from gpupath.pipeline.study import in_process
from gpupath.volume.classify.validation import BASELINE
from gpupath.volume.simulation.tissue import SEMI_MAJOR_UM


def small_study(folder, seed, subjects):
    """So few small stacks cannot show the simulator's own 8 % between the classes, so these differ by 25 %."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(SEMI_MAJOR_UM, "squamous", 4.5)
        return volume.simulate(folder, seed=seed, subjects=subjects, shape=(40, 90, 90), spacing_um=(1.0, 0.8, 0.8))


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return small_study(tmp_path_factory.mktemp("study"), seed=1, subjects=4)


@pytest.fixture(scope="module")
def new_manifest(tmp_path_factory):
    return small_study(tmp_path_factory.mktemp("new"), seed=2, subjects=2)


@pytest.fixture(scope="module")
def model(manifest):
    return volume.train(manifest, "cpu")


@pytest.fixture
def rows(manifest):
    """With their true nuclei, which makes them quick to measure."""
    return read_manifest(manifest.with_name("true_nuclei.csv"))


def annotated(row):
    return replace(row, annotations=row.path.parents[1] / "nuclei" / row.path.name, columns={})


def test_a_wrong_polarity_given_alone_is_refused_with_the_right_one(manifest):
    with pytest.raises(Error, match=r"wrong settings: bright .* polarity=dark"):
        volume.train(manifest, "cpu", polarity="bright")


def test_training_leaves_out_every_pair_and_reports_2d_beside_3d(model):
    validation = model.validation
    assert "16 folds" in validation.protocol and validation.confusion.sum(axis=1).tolist() == [4, 4]
    assert validation.balanced_accuracy > 0.9 and validation.others[BASELINE].confusion.sum() == 8
    assert model.simulated and len(model.feature_names) == 32 and len(model.subjects) == 8


def test_a_saved_model_gives_the_same_verdict_on_either_device(rows, new_manifest, tmp_path, gpu):
    model = volume.train(rows, "cpu")
    model.save(tmp_path / "model.h5")
    row = read_manifest(new_manifest.with_name("true_nuclei.csv"))[0]
    verdict = volume.analyze(row.path, model, "cpu", **row.columns).verdict
    assert verdict.simulated_model and set(verdict.probabilities) == set(model.classes)
    assert volume.analyze(row.path, tmp_path / "model.h5", "cuda", **row.columns).verdict == verdict


def test_evaluation_agrees_with_analysis(model, new_manifest):
    validation = volume.evaluate(new_manifest, model, "cpu")
    assert validation.protocol.endswith("new subjects, with a model of simulated data")
    verdicts = [volume.analyze(row.path, model, "cpu").verdict for row in read_manifest(new_manifest)]
    assert validation.predictions["p_squamous"].tolist() == [each.probabilities["squamous"] for each in verdicts]
    assert validation.balanced_accuracy == 1 and BASELINE in validation.others


def test_corrected_nuclei_get_a_class_and_nuclei_that_were_drawn_otherwise_get_none(model, new_manifest):
    path = read_manifest(new_manifest)[0].path
    result = volume.analyze(path, model, "cpu")
    labels, last = result.nuclei, result.objects.query("on_border")["id"].max()
    assert volume.revise(result, labels, model, "cpu").verdict == result.verdict
    corrected = volume.revise(result, labels * (labels != last), model, "cpu").verdict
    assert corrected.label == result.verdict.label != "indeterminate"
    assert volume.analyze(path, model, "cpu", nuclei=labels * (labels != last)).verdict == corrected
    narrow = labels * (ndimage.minimum_filter(labels, (1, 3, 3)) == labels)
    for other in (volume.revise(result, narrow, model, "cpu"), volume.analyze(path, model, "cpu", nuclei=narrow)):
        assert other.verdict.reasons[0].startswith("measured otherwise")


def test_nuclei_that_were_sought_otherwise_than_the_models_get_no_class(model, new_manifest):
    stack = volume.read(read_manifest(new_manifest)[0].path)
    result = volume.analyze(-1.0 * stack.image, None, "cpu", spacing_um=stack.spacing_um, polarity="bright")
    assert not result.verdict.reasons
    assert volume.revise(result, result.nuclei, model, "cpu").verdict.reasons[0].endswith("model has polarity=dark")


@pytest.mark.parametrize(
    ("wrong", "named"), [({"diameter_um": 3.5}, r"diameter_um=(9|11)"), ({"polarity": "bright"}, "polarity=dark")]
)
def test_settings_that_miss_the_annotated_nuclei_are_refused(rows, tmp_path, wrong, named):
    row = replace(annotated(rows[0]), label=None)
    centres = volume.measure_nuclei(read_label_image(row.annotations), (1, 1, 1))[["z_um", "y_um", "x_um"]].to_numpy()
    write_points(tmp_path / "points.csv", Points(centres, np.ones(len(centres), bool)))
    for path in (row.annotations, tmp_path / "points.csv"):
        with pytest.raises(Error, match=f"marked nuclei are not found.*{named}"):
            volume.train([replace(row, annotations=path)], "cpu", **{"diameter_um": 9, "polarity": "dark"} | wrong)


def test_a_model_of_given_nuclei_or_of_the_first_method_gives_found_nuclei_no_class(model, rows, new_manifest):
    first = replace(model, parameters={name: model.parameters[name] for name in ("classifier", "baseline")})
    for other, words in ((volume.train(rows, "cpu"), "trained with nuclei 'given'"), (first, "Train it again")):
        verdict = volume.analyze(read_manifest(new_manifest)[0].path, other, "cpu").verdict
        assert verdict.label == "indeterminate" and words in verdict.reasons[0]
    assert volume.evaluate(new_manifest, first, "cpu").indeterminate_share == 1


def test_a_blurred_stack_gets_no_class(model, new_manifest):
    stack = volume.read(read_manifest(new_manifest)[0].path)
    blurred = ndimage.gaussian_filter(1.0 * stack.image, 1.5 / np.array(stack.spacing_um))
    assert (
        volume.analyze(blurred, model, "cpu", spacing_um=stack.spacing_um).verdict.reasons[0].startswith("out of focus")
    )


def test_the_study_settles_the_diameter_and_the_polarity(model):
    assert model.settings["polarity"] == "dark" and 7 <= model.settings["diameter_um"] <= 11


def test_a_model_records_its_segmenter_and_never_imports_it(manifest, new_manifest, tmp_path, monkeypatch):
    source = "from gpupath import volume\ndef find(image, spacing_um):\n"
    source += "    return volume.find_nuclei(image, spacing_um, diameter_um=9, polarity='dark')\n"
    (tmp_path / "lab_nuclei.py").write_text(source, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    assert (
        main(["volume", "train", str(manifest), "--segmenter", "lab_nuclei:find", "--out", str(tmp_path / "m.h5")]) == 0
    )
    model, path = gpupath.load(tmp_path / "m.h5"), read_manifest(new_manifest)[0].path
    del sys.modules["lab_nuclei"]
    assert "segmenter lab_nuclei:find" in volume.analyze(path, model, "cpu", **model.settings).verdict.reasons[0]
    with pytest.raises(Error, match="refused"):
        volume.analyze(path, replace(model, settings=model.settings | {"segmenter": "lab_nuclei:find"}), "cpu")
    assert "lab_nuclei" not in sys.modules
    verdict = volume.analyze(path, model, "cpu", segmenter="lab_nuclei:find").verdict
    assert verdict.label in model.classes

    batch = ["volume", "batch", str(new_manifest), "--model", str(tmp_path / "m.h5"), "--out", str(tmp_path / "run")]
    assert main([*batch, "--segmenter", "lab_nuclei:find", "--workers", "1"]) == 0
    first = pd.read_csv(tmp_path / "run/results.csv").iloc[0]
    assert (first["label"], first[f"p_{verdict.label}"]) == (verdict.label, pytest.approx(verdict.probability))


def test_evaluation_refuses_what_the_model_has_seen(model, rows):
    with pytest.raises(Error, match="trained on 8 of these subjects"):
        volume.evaluate(rows, model, "cpu")
    with pytest.raises(Error, match="under other subjects' names"):
        volume.evaluate([replace(rows[0], subject="new")], model, "cpu")


def test_a_model_refuses_other_settings_and_other_features(model, rows):
    with pytest.raises(Error, match="trained with diameter_um"):
        volume.analyze(rows[0].path, model, "cpu", diameter_um=20)
    with pytest.raises(Error, match="single plane"):
        volume.analyze(np.zeros((9, 9)), model, "cpu", spacing_um=(1, 1))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows[:5], {}, "'squamous' has 1 subject"),
        (lambda rows: [replace(row, subject=None) for row in rows], {}, "no subject"),
        (lambda rows: [replace(rows[0], label=None), *rows[1:]], {}, "`label` and `annotations`"),
        (lambda rows: [replace(row, path=rows[0].path) for row in rows], {}, "same data"),
        (lambda rows: rows, {"min_nuclei": 500}, "8 of 8 stacks are indeterminate.*too few nuclei"),
        (lambda rows: [replace(rows[0], columns={}), *rows[1:]], {"diameter_um": 9}, "come about in one way"),
        (lambda rows: rows, {"nuclei": "one.tif"}, "column `nuclei`"),
    ],
)
def test_a_study_that_cannot_be_validated_is_refused(rows, change, options, message):
    with pytest.raises(Error, match=message):
        volume.train(change(rows), "cpu", **options)


def test_an_empty_stack_counts_as_missed_and_is_not_learned_from(rows, tmp_path):
    write_stack(tmp_path / "empty.tif", np.zeros((8, 16, 16), np.uint8), (1, 1, 1))
    empty = replace(
        rows[0],
        path=tmp_path / "empty.tif",
        name="empty.tif",
        subject="none",
        columns={"nuclei": tmp_path / "empty.tif"},
    )
    model = volume.train([*rows, empty], "cpu")
    assert model.validation.confusion[:, -1].tolist() == [1, 0]
    assert model.tables["left_out"]["path"].tolist() == ["empty.tif"]
    assert model.identity == volume.train(rows, "cpu").identity


def test_past_the_cap_folds_hold_whole_subjects(rows):
    validation = volume.train(rows, "cpu", max_pairings=15, folds=4).validation
    assert "whole subjects left out, 4 folds" in validation.protocol and validation.confusion.sum() == 8


def test_a_selector_is_trained_from_masks_points_or_outlines_with_no_labels(rows, tmp_path):
    row = replace(annotated(rows[0]), label=None, subject=None)
    truth = read_label_image(row.annotations)
    centres = volume.measure_nuclei(truth, (1, 1, 1))[["z_um", "y_um", "x_um"]].to_numpy()
    write_points(tmp_path / "points.csv", Points(centres, np.ones(len(centres), bool), complete=True))
    planes = enumerate(centres[:, 0].round().astype(int).tolist(), 1)
    outlines = [replace(Outline.from_mask(truth[z] == n, label="Nucleus"), plane=z) for n, z in planes]
    write_outlines(tmp_path / "outlines.geojson", outlines, complete=True)

    expected = read_label_image(rows[1].columns["nuclei"]).max()
    for path in (row.annotations, tmp_path / "points.csv", tmp_path / "outlines.geojson"):
        selector = volume.train([replace(row, annotations=path)], "cpu")
        assert (selector.classes, selector.validation, list(selector.parameters)) == ([], None, ["selector"])
        result = volume.analyze(rows[1].path, selector, "cpu")
        assert result.verdict.label is None and len(result.objects) == pytest.approx(expected, rel=0.2)
    with pytest.raises(Error, match="selector alone"):
        volume.evaluate(rows, selector, "cpu")


@pytest.mark.parametrize(("teachers", "fold_count"), [(slice(1), 16), (slice(2, 6), 2)])
def test_no_fold_is_tested_with_a_selector_that_its_subjects_taught(rows, monkeypatch, teachers, fold_count):
    study = [annotated(row) if row in rows[teachers] else replace(row, columns={}) for row in rows]
    tested = []

    def measure(rows, model, options):
        for result in in_process("volume", "cpu")(rows, model, options):
            result.provenance["simulated"] = set(model.subjects) if model else set()  # carried along, to be seen below
            yield result

    def validate(protocol, folds, study_for, margin, training, real=volume.training.validate):
        tested.extend(study_for(fold)[case] for fold in folds for case in fold.test)
        return real(protocol, folds, study_for, margin, training)

    monkeypatch.setattr(volume.training, "validate", validate)
    model = volume.train(study, "cpu", measure, folds=2)
    assert f"{fold_count} folds, each with its own selector" in model.validation.protocol
    assert all(each.row.subject not in each.simulated for each in tested) and any(each.simulated for each in tested)
    assert set(model.parameters) == {"selector", "classifier", "baseline", "method", "sharpness"}


def test_the_command_line_goes_from_a_study_to_reports(manifest, new_manifest, tmp_path, capsys):
    model, result, row = tmp_path / "model.h5", tmp_path / "result.h5", read_manifest(new_manifest)[-1]
    assert main(["volume", "train", str(manifest), "--diameter-um", "9", "--out", str(model)]) == 0
    assert BASELINE in capsys.readouterr().out
    options = ["--spacing-um", "1", "0.8", "0.8", "--model", str(model), "--out", str(result), "--json"]
    assert main(["volume", "analyze", str(row.path), *options]) == 0
    assert json.loads(capsys.readouterr().out)["label"] == gpupath.load(result).verdict.label is not None
    for path, words in ((model, "as single planes show them"), (result, "coloured by its depth")):
        assert main(["report", str(path)]) == 0
        assert words in path.with_suffix(".html").read_text(encoding="utf-8")
    assert "sim1-" not in result.with_suffix(".html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "image", [np.zeros((1, 1, 1)), np.eye(40)[None, :, :, None].repeat(3, axis=3)], ids=["voxel", "colour"]
)
def test_an_empty_result_has_a_report(image, tmp_path):
    page = report.write(volume.analyze(image, device="cpu", spacing_um=(1, 1, 1)), tmp_path / "page.html")
    assert "no nuclei were found" in page.read_text(encoding="utf-8")
