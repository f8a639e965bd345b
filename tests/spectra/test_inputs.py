"""Measurements and studies as users bring them."""

from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpupath
from gpupath import Error, spectra
from gpupath.batch.job import Planner
from gpupath.batch.sources import rows_of
from gpupath.pipeline.rows import Grouping
from gpupath.spectra import Measurement
from gpupath.spectra.facts import named_numbers
from gpupath.spectra.measurement import resample
from gpupath.spectra.simulation.probe import Visit


@pytest.fixture(scope="module")
def plain_model(bands):
    return spectra.train(bands(points=47), "cpu", max_channels=1)


@pytest.fixture
def one(bands):
    study = bands(points=47, seed=5)
    return Measurement(study.channels, study.emission_nm, study.intensity[-1])


def write_csv(path, site, header="wavelength", **style):
    pd.DataFrame(site.intensity.T, pd.Index(site.emission_nm, name=header), site.channels).to_csv(path, **style)
    return path


def verdict(site, model):
    return spectra.analyze(site, model, "cpu").verdict


def test_a_site_file_keeps_everything(tmp_path):
    site = replace(Visit().site().measurement, rejections=("incomplete",))
    spectra.write_site(tmp_path / "site.h5", site)
    back = spectra.read(tmp_path / "site.h5")
    for written, found in [(site, back), *zip(site.standards.values(), back.standards.values(), strict=True)]:
        for name in vars(written).keys() - {"standards", "path"}:
            np.testing.assert_equal(getattr(found, name), getattr(written, name))
    with pytest.raises(Error, match="exists already"):
        spectra.write_site(tmp_path / "site.h5", site)


def test_other_and_damaged_files_are_refused(tmp_path, model):
    model.save(tmp_path / "model.h5")
    with pytest.raises(Error, match="is a model"):
        spectra.read(tmp_path / "model.h5")
    spectra.write_site(tmp_path / "site.h5", Visit().site().measurement)
    with h5py.File(tmp_path / "site.h5", "r+") as file:
        file["short"] = file["controls"][:7]
        del file["controls"]
        file.move("short", "controls")
    with pytest.raises(Error, match="damaged"):
        spectra.read(tmp_path / "site.h5")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"channels": (330, "330.0")}, "none twice"),
        ({"emission_nm": [1, 1, 2]}, "all different"),
        ({"emission_nm": [1, np.nan, 2]}, "all different"),
        ({"intensity": np.ones((3, 2))}, r"shape \(3, 2\)"),
        ({"intensity": np.full((2, 3), np.inf)}, "6 infinite"),
        ({"intensity": [["a"] * 3] * 2}, "numbers"),
        ({"exposure_s": [1, 0]}, "positive"),
        ({"separations_mm": {"R9": 1}}, "R9"),
    ],
)
def test_a_bad_measurement_names_the_cause(changes, message):
    with pytest.raises(Error, match=message):
        Measurement(**{"channels": (330, "R"), "emission_nm": [1, 2, 3], "intensity": np.ones((2, 3)), **changes})


def test_order_decimal_commas_language_and_views_do_not_change_the_verdict(tmp_path, one, plain_model):
    expected = verdict(one, plain_model)
    assert expected.label == "Q"
    descending = tmp_path / "descending.csv"
    table = pd.read_csv(write_csv(tmp_path / "plain.csv", one), dtype=str)
    table[::-1].to_csv(descending, index=False)
    german = write_csv(tmp_path / "german.csv", one, "Wellenlänge", sep=";", decimal=",")
    for path in (tmp_path / "plain.csv", descending, german):
        assert verdict(path, plain_model).probabilities == pytest.approx(expected.probabilities, abs=1e-9)
    view = {"channels": one.channels[::-1], "emission_nm": one.emission_nm[::-1]}
    assert spectra.analyze(one.intensity.astype(">f8")[::-1, ::-1], plain_model, "cpu", **view).verdict == expected
    with pytest.raises(Error, match="channels and emission_nm"):
        spectra.analyze(one.intensity, plain_model, "cpu")


def test_another_grid_is_interpolated_and_a_narrower_one_never_extrapolated(one, plain_model):
    axis = np.arange(394.0, 640, 3)
    fine = Measurement(one.channels, axis, [np.interp(axis, one.emission_nm, row) for row in one.intensity])
    assert verdict(fine, plain_model).probability == pytest.approx(verdict(one, plain_model).probability, abs=0.02)
    narrow = verdict(Measurement(one.channels, axis[6:], fine.intensity[:, 6:]), plain_model)
    assert narrow.label == "indeterminate"
    assert "lacks 2 points from 400 to 405 nm" in narrow.reasons[0]


@given(st.integers(0, 2**32), st.integers(1, 8))
def test_resampling_keeps_a_line_and_bridges_only_small_gaps(seed, gap):
    rng, axis = np.random.default_rng(seed), np.arange(30.0)
    line, target = 2 * axis + 1, np.sort(rng.uniform(-3, 33, 50))
    line[10 : 10 + gap] = np.nan
    known = (target >= 0) & (target <= 29) & ((gap <= 2) | (target <= 9) | (target >= 10 + gap))
    np.testing.assert_allclose(resample(axis, line[None], target)[0], np.where(known, 2 * target + 1, np.nan))


def test_a_missing_channel_or_another_unit_is_never_guessed(one, plain_model):
    with pytest.raises(Error, match=r"needs the channel\(s\) b"):
        verdict(replace(one, channels=("a", "x", "c")), plain_model)
    with pytest.raises(Error, match="axis is in nm"):
        verdict(replace(one, unit="1/cm"), plain_model)
    empty = replace(one, intensity=one.intensity * [[1], [np.nan], [1]])
    assert "missing data: channel b" in verdict(empty, plain_model).reasons[0]
    with pytest.raises(Error, match="volume model"):
        verdict(one, replace(plain_model, pipeline="volume"))
    with pytest.raises(Error, match="trained with raman_nm=8"):
        spectra.analyze(one, plain_model, "cpu", raman_nm=3)


def test_spectra_unlike_the_training_data_get_no_class(one, plain_model):
    rippled = one.intensity * (2 + np.sin(np.arange(len(one.emission_nm))))  # a model ignores the level
    assert "unlike the training data" in verdict(replace(one, intensity=rippled), plain_model).reasons[-1]


def test_standards_and_facts_can_come_beside_a_csv(tmp_path):
    def flat(path, channels, values):
        return write_csv(path, Measurement(channels, [500, 510, 520], np.outer(values, [1, 1, 1])))

    (tmp_path / "standards").mkdir()
    flat(tmp_path / "standards" / "Blank.csv", (350, "R"), [1, 2])
    flat(tmp_path / "standards" / "microspheres.csv", ("R",), [10])
    facts = {"standards": tmp_path / "standards", "power_mw": "2 1", "separations_mm": {"R": 0.25}}
    result = spectra.analyze(flat(tmp_path / "site.csv", (350, "R"), [7, 4]), device="cpu", **facts)
    assert result.arrays["intensity"][:, 0].tolist() == [3, 0.25]
    assert result.facts["separations_mm"] == {"R": 0.25}
    with pytest.raises(Error, match="must be a folder with"):
        spectra.read(tmp_path / "site.csv", standards=tmp_path)


def test_named_numbers_as_people_type_them():
    assert named_numbers("R0=0.25, R 1 = 1,1; far=3") == {"R0": 0.25, "R 1": 1.1, "far": 3}
    for text in ("R0", "R0=0", "R0=-1", "R0=1.2.3"):
        with pytest.raises(Error, match="names with positive numbers"):
            spectra.Facts.parse({"separations_mm": text})


def test_a_manifest_of_csv_files_gives_the_study_of_the_arrays(tmp_path, bands):
    study, lines = bands(), ["Probe study;;", "", "Path;Label;Subject"]
    for site, (intensity, label, subject) in enumerate(zip(study.intensity, study.labels, study.subjects, strict=True)):
        write_csv(tmp_path / f"{site}.csv", Measurement(study.channels[::-1], study.emission_nm, intensity[::-1]))
        lines.append(f".\\{site}.csv;{label.lower() if site % 2 else label} ;{subject}")
    (tmp_path / "manifest.csv").write_text("\n".join(lines), encoding="utf-8-sig")
    found = spectra.read_study(tmp_path / "manifest.csv")
    np.testing.assert_allclose(found.intensity[:, ::-1], study.intensity)
    np.testing.assert_array_equal((found.labels, found.subjects), (study.labels, study.subjects))


def test_a_result_reopens_with_its_verdict_and_spectra(tmp_path, model):
    result = spectra.analyze(Visit(7).site("CN").measurement, model, "cpu")
    result.save(tmp_path / "result.h5")
    back = gpupath.load(tmp_path / "result.h5")
    assert back.verdict == result.verdict
    assert back.verdict.simulated_model
    assert back.provenance["simulated"]
    np.testing.assert_array_equal(back.arrays["intensity"], result.arrays["intensity"])
    pd.testing.assert_frame_equal(back.objects, result.objects)
    assert list(spectra.analyze(Visit(7).site().measurement, device="cpu").objects) == list(result.objects)


def as_one_table(path, study):
    table = pd.DataFrame(study.intensity[:, 0], columns=study.emission_nm)
    table.insert(0, "Diagnosis", study.labels)
    table.assign(patient=study.subjects).to_csv(path, index=False)
    return path


def test_a_study_in_one_table_gives_the_model_of_its_arrays(tmp_path, bands):
    study = bands(points=47)
    study = replace(study, intensity=study.intensity[:, :1], channels=("spectrum",))
    table, columns = as_one_table(tmp_path / "study.csv", study), {"label_column": "diagnosis"}
    model = spectra.train(table, "cpu", subject_column="patient", **columns)
    site = Measurement(study.channels, study.emission_nm, study.intensity[2])
    expected = verdict(site, spectra.train(study, "cpu")).probabilities
    assert spectra.analyze(table, model, "cpu", spectrum_number=3).verdict.probabilities == pytest.approx(expected)
    assert len(set(spectra.read_study(table, row_subjects=True, **columns).subjects)) == len(study.labels)


def test_a_batch_takes_each_row_of_a_table_as_a_specimen(tmp_path, bands):
    table = as_one_table(tmp_path / "study.csv", study := bands(points=47))
    rows = list(rows_of(table, spectra, tmp_path / "out", Grouping(row_subjects=True, label_column="diagnosis")))
    assert [row.label for row in rows] == study.labels.tolist()
    planner = Planner("spectra", None, {}, tmp_path / "out")
    assert len({planner.task(row).file for row in rows}) == len(rows)


def test_one_plain_spectrum_stands_for_another_whatever_its_title(raman, tmp_path):
    study, rows = raman(16), ["path,label,subject"]
    for number, (own, label) in enumerate(zip(study.intensity, study.labels, strict=True)):
        table = np.column_stack([study.emission_nm, own[0]])
        np.savetxt(tmp_path / f"{number}.csv", table, delimiter=",", header=f"cm-1,Sample {chr(65 + number)}")
        rows.append(f"{number}.csv,{label},{number}")
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    assert spectra.read_study(tmp_path / "manifest.csv").channels == ("spectrum",)
    assert set(spectra.analyze(tmp_path / "0.csv", device="cpu").curves["channel"]) == {"spectrum"}
    model = spectra.train(replace(raman(16, seed=1), channels=("counts",)), "cpu", classifier="pls", folds=2)
    assert spectra.evaluate(tmp_path / "manifest.csv", model, "cpu").balanced_accuracy > 0.8


def test_a_channel_that_was_picked_by_name_stands_for_no_other(bands):
    study = bands((8, 8))
    model = spectra.train(study, "cpu", channels="b", classifier="pls", folds=2)
    named, untitled, other = (
        spectra.Measurement([name], study.emission_nm, study.intensity[0, [1]]) for name in ("b", "spectrum", "a")
    )
    assert verdict(untitled, model).probabilities == verdict(named, model).probabilities
    with pytest.raises(Error, match=r"needs the channel\(s\) b"):
        verdict(other, model)


def test_a_result_s_curves_and_preview():
    site = spectra.Measurement([330, "white"], [340, 400, 410, 420], [[9, 1, 2, 1], [4, 3, np.nan, 1]])
    result = spectra.analyze(site, device="cpu")
    assert result.curves.to_dict("list") == {
        "channel": ["330"] * 3 + ["white"] * 3,
        "axis": [400, 410, 420, 340, 400, 420],
        "unit": ["nm"] * 6,
        "intensity": [1, 2, 1, 4, 3, 1],
    }
    assert len(np.unique(result.preview().reshape(-1, 3), axis=0)) == 3
    empty = spectra.analyze(replace(site, intensity=np.full((2, 4), np.nan)), device="cpu")
    assert empty.curves.empty
    assert (empty.preview() == 255).all()
