"""Recipes, cropping, spike repair and plateaus."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import savgol_filter

import gpupath
from gpupath import Error, report, spectra
from gpupath.cli import main
from gpupath.kernels import one_specimen
from gpupath.spectra import Measurement
from gpupath.spectra.classify.baseline import baselines, stiffness

AXIS = np.arange(500.0, 800)
PEAK = np.exp(-0.5 * ((AXIS - 640) / 4) ** 2)


def analyze(spectrum, axis=AXIS, model=None, facts=None, **options):
    site = Measurement(("a", "b")[: len(np.atleast_2d(spectrum))], axis, np.atleast_2d(spectrum), **facts or {})
    return spectra.analyze(site, model, "cpu", **options)


def after(recipe, spectrum, axis=AXIS):
    return analyze(spectrum, axis, calibrated_level=True).preprocessed(recipe).squeeze()


@pytest.mark.parametrize(("step", "order"), [("smooth", 0), ("derivative", 1), ("derivative2", 2)])
def test_filters_are_savitzky_and_golays(rng, step, order):
    spectrum = rng.normal(size=300)
    np.testing.assert_allclose(
        after(f"{step}:22", spectrum, 2 * AXIS), savgol_filter(spectrum, 11, 2, order, 2), atol=1e-9
    )


def test_the_baseline_is_that_of_pybaselines(rng):
    spectrum = np.sin(AXIS / 90) + 3 * PEAK + rng.normal(0, 0.02, 300)
    theirs = pytest.importorskip("pybaselines").Baseline().asls(spectrum, lam=12**4, p=0.01, max_iter=9, tol=0)[0]
    np.testing.assert_allclose(after("baseline:12", spectrum), spectrum - theirs, atol=1e-8)


def test_scalings():
    spectrum = 2 + PEAK
    np.testing.assert_allclose(after("snv", spectrum), (spectrum - spectrum.mean()) / spectrum.std())
    np.testing.assert_allclose(after("peak", spectrum), spectrum / 3)
    np.testing.assert_allclose(after("area", spectrum, AXIS / 2), spectrum / spectrum.sum() * 2)


@given(st.integers(0, 2**32))
def test_ragged_uneven_and_masked_channels_keep_a_line_a_line(seed):
    rng = np.random.default_rng(seed)
    axis = 400 + rng.uniform(0.7, 1.3, 120).cumsum()
    lines = np.array([3 * axis - 5, 100 - axis])
    lines[0, : rng.integers(40)] = lines[1, 50 : rng.integers(51, 100)] = np.nan
    np.testing.assert_allclose(after("derivative", lines, axis), 0 * lines + [[3], [-1]], atol=1e-6)
    np.testing.assert_allclose(after("baseline", lines, axis), 0 * lines, atol=1e-6)


@pytest.mark.parametrize(("recipe", "message"), [("baselin", "no step 'baselin'"), ("snv:3", "take a width")])
def test_a_bad_recipe_names_the_cause(recipe, message):
    with pytest.raises(Error, match=message):
        analyze(PEAK, preprocessing=recipe)


def test_a_cropped_end_is_neither_checked_nor_read(rng):
    spectrum = PEAK + rng.normal(0, 0.01, 300)
    spectrum[8] = 50
    assert analyze(spectrum).verdict.reasons
    result = analyze(spectrum, crop=(750, 520))
    assert not result.verdict.reasons
    assert AXIS[~np.isnan(result.intensity[0])][[0, -1]].tolist() == [520, 750]
    with pytest.raises(Error, match="leaves nothing of an axis from 500 to 799 nm"):
        analyze(spectrum, crop=(100, 200))


@pytest.mark.parametrize("heights", [[9], [9, 4], [3, 12, 5]])
def test_spikes_are_repaired_and_a_narrow_band_is_not(rng, heights):
    clean = PEAK + 2 * np.exp(-0.5 * ((AXIS - 700) / 1.2) ** 2) + rng.normal(0, 0.01, 300)
    spiked = clean.copy()
    spiked[60 : 60 + len(heights)] += heights
    result = analyze(spiked, repair_spikes=True)
    assert (result.verdict.reasons, result.facts["repaired_points"]) == ((), len(heights))
    np.testing.assert_allclose(result.intensity[0], clean, atol=0.05)


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1, -100), (0.37, 12.5), (1e-4, -3)])
@pytest.mark.parametrize("facts", [{}, {"saturation_counts": 65535}])
@pytest.mark.parametrize("noise", [0.4, 20])
def test_a_plateau_is_saturation_whatever_the_offset_or_gain(rng, gain, offset, facts, noise):
    counts = (5000 * np.exp(-0.5 * ((AXIS - 640) / 15) ** 2) + rng.normal(0, noise, 300)).round().clip(0)
    assert not analyze(gain * counts + offset, facts=facts).verdict.reasons
    clipped = gain * counts.clip(max=3995) + offset
    assert analyze(clipped, facts=facts).verdict.reasons == ("saturation: channel a",)


def test_preprocessing_travels_with_the_model(raman, tmp_path, capsys):
    study, new = raman(), raman(6, seed=1)
    new.intensity[:, 0, 200] += 40
    options = {"crop": (900, 1350), "repair_spikes": True, "preprocessing": "Smooth:6 + baseline + area"}
    spectra.train(study, "cpu", **options).save(tmp_path / "model.h5")
    model = gpupath.load(tmp_path / "model.h5")
    site = Measurement(new.channels, new.emission_nm, new.intensity[1], new.unit)
    result = spectra.analyze(site, model, "cpu")
    assert (result.verdict.label, result.recipes) == ("cancer", ["smooth:6+baseline+area"])
    assert spectra.evaluate(new, model, "cpu").predictions["p_cancer"][1] == pytest.approx(result.verdict.probability)
    assert "smooth:6+baseline+area" in report.write(model, tmp_path / "model.html").read_text("utf-8")
    spectra.write_site(tmp_path / "site.h5", site)
    command = ["spectra", "analyze", str(tmp_path / "site.h5"), "--model", str(tmp_path / "model.h5")]
    assert main([*command, "--preprocessing", "snv", "peak"]) == 1
    assert "was trained with preprocessing" in capsys.readouterr().err


def test_the_default_sees_a_peak_under_a_background_and_shows_the_others_beside_it(raman_model):
    figures = raman_model.validation
    assert figures.balanced_accuracy > 0.95
    assert {"Linear SVM", "PCA + Mahalanobis"} < set(figures.others)


def test_a_level_that_misleads_between_subjects_does_not_take_the_model_below_chance(raman):
    study = raman(90, effect=0.3)
    subjects, cancer = np.arange(90) // 30, study.labels == "cancer"
    gains = np.where(cancer, np.array([1.5, 0.6, 1.1])[subjects], 1)
    study = replace(study, intensity=study.intensity * gains[:, None, None], subjects=subjects)
    assert spectra.train(study, "cpu").validation.balanced_accuracy > 0.8


def test_one_specimen_s_baseline_is_the_same_without_numba(rng):
    x, starts = rng.normal(size=(1, 70)).cumsum(axis=1), np.array([0, 2, 70])
    bands = np.hstack([stiffness(np.arange(float(size)), None) for size in np.diff(starts)])
    with one_specimen():
        interpreted = baselines(x, bands, starts)
    np.testing.assert_array_equal(interpreted, baselines(x, bands, starts))
