"""What differs between days and instruments: the level of the signal, and the axis."""

import base64
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpupath
from gpupath import Error, batch, spectra
from gpupath.report.batch import Summary, write_summary
from gpupath.spectra import Measurement
from gpupath.spectra.simulation.probe import Visit

FORMAT_1 = Path(__file__).parents[1] / "io" / "format1"


def verdict(study, index, model, gain=1.0):
    site = Measurement(study.channels, study.emission_nm, gain * study.intensity[index], study.unit)
    return spectra.analyze(site, model, "cpu").verdict


def with_gain(site, gain):
    blank = site.standards["blank"].intensity
    return replace(site, intensity=blank + gain * (site.intensity - blank), repeat=None, saturation_counts=None)


@pytest.mark.parametrize("gain", [0.3, 3, np.repeat([[0.5], [2]], [16, 4], axis=0)])
def test_no_gain_changes_a_call(model, gain):
    for seed, label in enumerate(["SN", "CN", "LGSIL", "HGSIL"]):
        site = Visit(50 + seed).site(label).measurement
        usual, other = (spectra.analyze(with_gain(site, each), model, "cpu").verdict for each in (1, gain))
        assert other.label == usual.label
        assert other.probabilities == pytest.approx(usual.probabilities, abs=1e-6)


@pytest.mark.parametrize("classifier", ["svm", "mahalanobis", "lda", "pls"])
@pytest.mark.parametrize("preprocessing", [None, "smooth"])
def test_nor_under_any_method_or_recipe(bands, classifier, preprocessing):
    study = bands((8, 8))
    model = spectra.train(study, "cpu", classifier=classifier, preprocessing=preprocessing, folds=2, max_channels=1)
    assert verdict(study, 3, model, 0.3).probabilities == pytest.approx(verdict(study, 3, model).probabilities)


def test_the_level_counts_only_where_it_is_declared_calibrated(rng):
    axis, labels = np.arange(420.0, 620, 2), np.arange(60) % 2
    shape = np.exp(-(((axis - 520) / 50) ** 2)) + rng.normal(0, 0.02, (60, 2, 100))
    intensity = np.exp(rng.normal(labels * 0.5, 0.1))[:, None, None] * shape
    study = spectra.Study(intensity, (330, 340), axis, labels, np.arange(60))
    assert spectra.train(study, "cpu").validation.balanced_accuracy < 0.7
    assert spectra.train(study, "cpu", calibrated_level=True).validation.balanced_accuracy > 0.93


def test_the_level_of_raw_counts_needs_its_standards(study):
    bare = replace(study, origins=[each._replace(applied=("blank", "exposure")) for each in study.origins])
    with pytest.raises(Error, match="calibrated_level needs the calibration"):
        spectra.train(bare, "cpu", calibrated_level=True)
    model = spectra.train(study, "cpu", calibrated_level=True, classifier="pls", channels=[330, "R0"], folds=2)
    assert verdict(study, 0, model).reasons[0].startswith("missing standard")


def test_a_model_of_format_1_keeps_its_probabilities_and_gives_no_class_that_the_level_decides():
    model, kept = (gpupath.load(FORMAT_1 / f"spectra.{kind}.h5") for kind in ("model", "result"))

    def again(intensity):
        return spectra.analyze(intensity, model, "cpu", channels=kept.channels, emission_nm=kept.emission_nm).verdict

    assert again(kept.unmasked).probabilities == pytest.approx(kept.verdict.probabilities, abs=1e-6)
    decided = 0
    for seed in range(12):
        site = spectra.analyze(Visit(seed).site("LGSIL").measurement, device="cpu")
        site = site.unmasked[[site.channels.index(channel) for channel in kept.channels]]
        verdicts = [again(gain * site) for gain in (0.3, 0.7, 1, 1.5, 3)]
        assert len({each.label for each in verdicts} - {"indeterminate"}) <= 1
        decided += any("the signal level decides" in str(each) for each in verdicts)
    assert decided


@pytest.mark.parametrize("offset", [0.02, -0.02, 0.55, 0.96, -1.5])
def test_an_axis_that_is_a_little_off_is_aligned(raman, raman_model, offset):
    new = raman(10, seed=1, axis=np.arange(800, 1400, 1.2) + offset)
    assert [verdict(new, index, raman_model).label for index in range(10)] == new.labels.tolist()


def test_a_narrower_axis_is_not_extrapolated(raman, raman_model):
    narrow = verdict(raman(2, axis=np.arange(806, 1400, 1.2)), 0, raman_model)
    assert narrow.reasons[0].startswith("missing data")
    assert not narrow.probabilities


def test_a_site_with_nothing_to_read_is_never_right_by_luck(raman):
    study = raman(24)
    study.intensity[:2, :, 100:120] = np.nan
    figures = spectra.train(study, "cpu", classifier="pls", folds=2).validation
    assert figures.predictions["p_cancer"].isna().sum() == 2
    assert figures.accuracy == pytest.approx(22 / 24)


@pytest.mark.parametrize("shift", [2.4, -6, 36])
def test_a_real_shift_is_noticed_and_measured(raman, raman_model, shift):
    (reason,) = verdict(raman(2, seed=1, shift=shift), 0, raman_model).reasons
    assert reason.startswith("shifted axis")
    assert float(reason.split()[6]) == pytest.approx(shift, rel=0.15)


@pytest.mark.parametrize("shift", [-0.96, 0.48, 0.96])
def test_a_shift_of_less_than_a_point_is_undone_and_told(raman, raman_model, shift):
    usual, moved = raman(6, seed=1), raman(6, seed=1, shift=shift)
    verdicts = [verdict(moved, index, raman_model) for index in range(6)]
    for index, found in enumerate(verdicts):
        expected = verdict(usual, index, raman_model)
        assert found.label == expected.label != "indeterminate" and not expected.cautions
        assert found.probabilities == pytest.approx(expected.probabilities, abs=0.05)
        assert float(found.cautions[0].split()[4]) == pytest.approx(shift, abs=0.13)
    calls = spectra.evaluate(moved, raman_model, "cpu").predictions
    np.testing.assert_allclose(calls["p_cancer"], [each.probabilities["cancer"] for each in verdicts])


def test_a_point_that_was_pinned_to_zero_does_not_make_another_axis_foreign(raman, rng):
    study, new = raman(30), raman(2, seed=1, axis=np.arange(799.5, 1400, 1.2))
    for each in (study, new):
        each.intensity[:] -= each.intensity[..., :1] + rng.normal(0, 1e-12, (len(each.labels), 1, 1))
    assert not verdict(new, 0, spectra.train(study, "cpu", classifier="pls", folds=2)).reasons


def test_evaluate_batch_and_analyze_agree_on_files_with_their_own_axes(raman, raman_model, tmp_path):
    rows = []
    for number, offset in enumerate([0.6, 0.6, 0.6, 0.02, 0, -0.4, 9, 0]):
        new = raman(2, seed=1 + number, axis=np.arange(800, 1400, 1.2) + offset, effect=0.35)
        channels = (785,) if number == 7 else new.channels
        site = Measurement(channels, new.emission_nm, new.intensity[number % 2], new.unit)
        spectra.write_site(tmp_path / f"{number}.h5", site)
        rows.append({"path": f"{number}.h5", "label": new.labels[number % 2], "subject": f"new {number}"})
    pd.DataFrame(rows).to_csv(tmp_path / "manifest.csv", index=False)
    figures = spectra.evaluate(tmp_path / "manifest.csv", raman_model, "cpu")
    verdicts = [spectra.analyze(tmp_path / f"{number}.h5", raman_model, "cpu").verdict for number in range(7)]
    assert "2 sites lack data" in figures.protocol
    calls = figures.predictions
    expected = [each.probabilities.get("cancer", np.nan) for each in verdicts]
    np.testing.assert_allclose(calls["p_cancer"], [*expected, np.nan])
    assert calls["indeterminate"].tolist() == [*(bool(each.reasons) for each in verdicts), True]
    pd.DataFrame(rows[:7]).to_csv(tmp_path / "whole.csv", index=False)
    figures = spectra.evaluate(tmp_path / "whole.csv", raman_model, "cpu")
    summary = batch.run("spectra", tmp_path / "whole.csv", tmp_path / "out", raman_model, "cpu", workers=1)
    for name in ("balanced_accuracy", "indeterminate_share", "auc"):
        assert getattr(summary.validation, name) == pytest.approx(getattr(figures, name))


def test_a_peak_that_no_training_site_had_withholds_the_class(raman, raman_model):
    new = raman(2, seed=1)
    new.intensity[:] += 3 * np.exp(-0.5 * ((new.emission_nm - 1060) / 8) ** 2)
    assert verdict(new, 0, raman_model).reasons[0].startswith("unlike the training data")


def test_a_lone_spectrum_s_title_is_on_no_page(raman, raman_model, tmp_path):
    new = raman(2, seed=1)
    new.intensity[0, 0, 200] += 50
    result = spectra.analyze(Measurement(("Ann Lee",), new.emission_nm, new.intensity[0], new.unit), raman_model, "cpu")
    assert result.channels == ["Ann Lee"] and list(result.features) == ["peak_spectrum"]
    assert result.verdict.reasons[0].startswith("spike: channel Ann Lee")
    summary = Summary("spectra", "", tmp_path, None, {}, None, rejections=[("a", result.verdict.reasons[0])])
    summary.verdicts["indeterminate"], summary.places["a"] = 1, (1, None)
    pages = gpupath.report.write(result, tmp_path / "r.html"), write_summary(summary, tmp_path / "s.html")
    page = "".join(each.read_text("utf-8") for each in pages)
    assert "channel spectrum at" in page and "a channel at" in page
    pictures = [base64.b64decode(each) for each in re.findall(r'base64,([^"]*)', page)]
    assert pictures and not [each for each in (page.encode(), *pictures) if b"Ann Lee" in each]
