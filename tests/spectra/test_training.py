from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpupath
from gpupath import Error, report, spectra
from gpupath.cli import main
from gpupath.spectra import Measurement, training
from gpupath.spectra.classify.classifier import SiteClassifier
from gpupath.spectra.simulation import probe
from gpupath.spectra.simulation.probe import Visit


def train(study, **options):
    return spectra.train(study, "cpu", **options)


def analyze(study, index, model, device="cpu"):
    return spectra.analyze(Measurement(study.channels, study.emission_nm, study.intensity[index]), model, device)


def test_the_default_study_has_the_papers_size_and_seeds_give_other_subjects():
    sites = list(probe.sites(spectra.Simulation()))
    sizes = Counter(site.subject for site in sites)
    assert (len(sites), len(sizes), max(sizes.values())) == (324, 161, 4)
    assert next(probe.sites(spectra.Simulation(seed=1))).subject not in sizes
    again = next(probe.sites(spectra.Simulation()))
    np.testing.assert_array_equal(again.measurement.intensity, sites[0].measurement.intensity)
    with pytest.raises(Error, match="10 to 40 sites"):
        spectra.Simulation.parse({"subjects": 10, "sites": 5})


def test_every_site_is_called_once_and_faulty_ones_are_not_learned_from(manifest, model):
    rows, calls = pd.read_csv(manifest), model.validation.predictions.sort_values("case")
    faulty = rows["injected_fault"].notna().to_numpy()
    assert calls["case"].tolist() == list(range(len(rows)))
    assert (calls.groupby("subject")["fold"].nunique() == 1).all()
    assert faulty.any()
    assert calls["indeterminate"][faulty].all()
    assert set(model.tables["left_out"]["site"]) == set(rows["path"][faulty])
    assert 0.45 < model.validation.balanced_accuracy < 0.95
    assert model.simulated


@pytest.mark.parametrize("options", [{}, {"classifier": "mahalanobis", "best_channels": 2}, {"best_bands": 3}])
def test_a_fold_is_predicted_exactly_as_by_a_model_that_never_saw_it(bands, options):
    study = bands((20, 20), effect=2)
    calls = train(study, **options).validation.predictions.query("fold == 2")
    rest = np.setdiff1d(np.arange(40), calls["case"])
    blind = train(
        replace(study, **{name: getattr(study, name)[rest] for name in ("intensity", "labels", "subjects")}), **options
    )
    verdicts = [analyze(study, case, blind).verdict for case in calls["case"]]
    np.testing.assert_allclose([verdict.probabilities["Q"] for verdict in verdicts], calls["p_Q"], atol=1e-9)
    assert [bool(verdict.reasons) for verdict in verdicts] == calls["indeterminate"].tolist()


def test_fingerprints_score_chance_while_the_papers_protocol_is_flattered(rng):
    subjects = np.arange(30).repeat(5)
    intensity = rng.normal(size=(30, 3, 30))[subjects] + rng.normal(0, 0.05, (150, 3, 30))
    figures = train(spectra.Study(intensity, tuple("abc"), np.arange(30), subjects % 2, subjects)).validation
    assert figures.balanced_accuracy < 0.7
    assert figures.others[training.PAPER].balanced_accuracy > 0.9


@pytest.mark.parametrize("classifier", ["svm", "mahalanobis", "lda", "pls"])
def test_three_classes_are_learned_saved_and_evaluated(tmp_path, bands, classifier):
    model = train(bands((16, 16, 16), effect=5), classifier=classifier, preprocessing="area")
    new = bands((6, 6, 6), effect=5, seed=1)
    assert model.validation.balanced_accuracy > 0.9
    model.save(tmp_path / "model.h5")
    figures = spectra.evaluate(new, tmp_path / "model.h5", "cpu")
    assert figures.balanced_accuracy > 0.9
    result = analyze(new, 17, tmp_path / "model.h5")
    assert result.verdict == analyze(new, 17, model).verdict
    assert result.verdict.probabilities["R"] == pytest.approx(figures.predictions["p_R"][17])
    assert result.objects.set_index(["negative", "positive"])["probability"]["P", "R"] > 0.8


def test_mahalanobis_is_taken_where_no_line_parts_the_classes(rng):
    axis, labels = np.linspace(0, 2 * np.pi, 30, endpoint=False), np.arange(80) % 2
    phases = rng.normal(np.pi * (labels / 2 + rng.integers(0, 2, 80)), 0.2)
    intensity = np.sin(axis + phases[:, None]) + rng.normal(0, 0.02, (80, 30))
    model = train(spectra.Study(intensity[:, None], ("a",), axis, labels, np.arange(80)), preprocessing="snv")
    assert SiteClassifier.of(model).method == "mahalanobis"
    assert model.validation.balanced_accuracy > 0.9


@pytest.mark.parametrize("options", [{"channels": ["b"]}, {"best_channels": 1}])
def test_a_model_limited_to_some_channels_needs_no_others(bands, options):
    study = bands(effect=4)
    only_b = Measurement(("b",), study.emission_nm, study.intensity[-1, 1:2])
    assert spectra.analyze(only_b, train(study, **options), "cpu").verdict.label == "Q"


def test_a_rare_class_weighs_as_much_and_priors_shift_the_call(bands):
    study = bands((190, 10), effect=3, sites_each=1)
    equal, given = (train(study, max_channels=1, priors=priors).validation for priors in (None, {"P": 95, "q": 5}))
    assert min(equal.recall.values()) >= 0.8
    odds = [each.predictions["p_Q"] / each.predictions["p_P"] for each in (equal, given)]
    np.testing.assert_allclose(odds[1], odds[0] * 5 / 95)
    assert ((given.predictions["called"] == "Q") == (odds[1] > 1)).all()


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"labels": ["P"] * 30 + ["Q"] * 2}, {}, "'Q' has 1 subject"),
        ({"labels": ["P"] * 32}, {}, "two classes"),
        ({"labels": ["P"] * 31 + [None]}, {}, "no empty one"),
        ({"subjects": None}, {}, "row_subjects"),
        ({"intensity": np.zeros((32, 3, 24))}, {}, "32 of the 32 sites are flagged"),
        ({"channels": (700, 710, 720)}, {}, "Nothing is left"),
        ({}, {"channels": ["z"]}, "no channel 'z'"),
        ({}, {"best_channels": 4}, "has 3 channels"),
        ({}, {"priors": "P=1"}, "each of the classes"),
        ({}, {"blank": "water.csv"}, "read already"),
    ],
)
def test_a_study_that_cannot_be_validated_names_the_cause(bands, changes, options, message):
    with pytest.raises(Error, match=message):
        train(replace(bands(), **changes), **options)


@pytest.mark.parametrize("classifier", ["auto", "mahalanobis"])
def test_three_subjects_a_class_are_enough(bands, classifier):
    figures = train(bands((3, 3, 3), sites_each=1), classifier=classifier).validation
    assert np.isfinite(figures.predictions.filter(like="p_")).all(axis=None)
    assert figures.confusion[:, :3].sum() == 9


def test_a_site_that_lacks_a_channel_is_tested_but_withheld(bands):
    study = bands()
    study.intensity[3, 1] = np.nan
    model = train(study)
    assert model.tables["left_out"]["site"].tolist() == ["site 3"]
    assert model.validation.predictions.set_index("case")["indeterminate"][3]


def test_subjects_that_share_a_site_share_a_fold(bands):
    study = bands()
    study.intensity[2:8:2] = study.intensity[0]
    model = train(study)
    assert model.validation.predictions.query("case < 8")["fold"].nunique() == 1
    assert len(model.subjects) == 16


def test_evaluation_refuses_the_training_subjects_under_any_name(manifest, study, model):
    with pytest.raises(Error, match="trained on 30 of these subjects"):
        spectra.evaluate(manifest, model, "cpu")
    with pytest.raises(Error, match="under other subjects' names"):
        spectra.evaluate(replace(study, subjects=np.char.add("new ", study.subjects)), model, "cpu")


def test_end_to_end_on_the_gpu(gpu, bands):
    study, options = bands((8, 8), channels=2, points=8), {"max_channels": 1, "folds": 2, "classifier": "mahalanobis"}
    on_gpu, on_cpu = spectra.train(study, "cuda", **options), train(study, **options)
    pd.testing.assert_frame_equal(on_gpu.validation.predictions, on_cpu.validation.predictions, atol=1e-6)
    result = analyze(study, 0, on_gpu, "cuda")
    assert result.provenance["device"]["name"] == "cuda"
    assert result.verdict == analyze(study, 0, on_gpu).verdict
    assert result.verdict.probabilities == pytest.approx(analyze(study, 0, on_cpu).verdict.probabilities, abs=1e-6)


def test_reports_keep_users_text_as_text(tmp_path, bands):
    study = bands(effect=4)
    study = replace(study, labels=np.where(study.labels == "P", "<b>", "$=1+1_$"), channels=("_a", "<i>", "c"))
    model = train(study, classifier="mahalanobis")
    for name, record in {"model": model, "result": analyze(study, 0, model)}.items():
        page = report.write(record, tmp_path / f"{name}.html").read_text(encoding="utf-8")
        assert "&lt;b&gt;" in page
        assert "<b>" not in page
        assert "<i>" not in page


def test_through_the_command_line(tmp_path, manifest, capsys):
    model, site, result = (str(tmp_path / name) for name in ("model.h5", "site.h5", "result.h5"))
    spectra.write_site(site, Visit(99).site("CN", "slip").measurement)
    assert (
        main(["spectra", "train", str(manifest), "--out", model, "--channels", "330", "410", "R1", "--folds", "3"]) == 0
    )
    assert "optimistic" in capsys.readouterr().out
    assert main(["spectra", "analyze", site, "--model", model, "--out", result]) == 0
    assert "indeterminate: probe slip" in capsys.readouterr().out
    assert gpupath.load(result).verdict.simulated_model
    assert main(["report", result]) == 0
    assert "Probe slip" in (tmp_path / "result.html").read_text(encoding="utf-8")


def test_a_model_of_fluorescence_needs_no_reflectance_standard(study):
    site, rows = Visit(3).site("CN").measurement, [0, 8]
    parts = {name: getattr(site, name)[rows] for name in ("intensity", "exposure_s", "power_mw")}
    standards = {name: own for name, own in site.standards.items() if name != "microspheres"}
    short = replace(site, channels=(330, 410), separations_mm={}, standards=standards, **parts)
    model = train(study, channels=[330, 410])
    assert spectra.analyze(short, model, "cpu").verdict == spectra.analyze(site, model, "cpu").verdict


def test_a_study_that_was_checked_under_other_settings_is_refused(study):
    with pytest.raises(Error, match="read with quality_checks=True"):
        train(study, quality_checks=False)


def test_a_study_of_copies_says_why_it_has_too_few_subjects(bands):
    study = bands()
    study.intensity[:16] = study.intensity[0]
    with pytest.raises(Error, match=r"The class 'P' has 1 subject.*hold the same data"):
        train(study)


def test_names_as_bytes_are_text(bands):
    study = bands()
    names = {name: np.array(getattr(study, name), "S") for name in ("channels", "labels", "subjects")}
    read = replace(study, **names)
    for name in names:
        assert list(getattr(read, name)) == list(getattr(study, name))
