"""Training, evaluation and batches, on simulated subjects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpupath
from gpupath import Error, live, pws, report
from gpupath.cli import main
from gpupath.io.manifest import read_manifest
from gpupath.pws.simulation import optics
from gpupath.pws.simulation.rig import write_rig

SMALL = {"cells": 2, "unsuitable": 1, "side_px": 32, "difference": 1.5}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return pws.simulate(tmp_path_factory.mktemp("pws") / "study", subjects=5, **SMALL)


@pytest.fixture(scope="module")
def model(study):
    return pws.train(study, "cpu", min_cells=2, positive="cancer")


def test_a_large_difference_is_learned_and_holds_on_new_subjects(study, model, tmp_path):
    model.save(tmp_path / "m.h5")
    new = pws.simulate(tmp_path / "new", seed=1, subjects=2, **SMALL)
    assert model.validation.auc == pws.evaluate(new, tmp_path / "m.h5", "cpu").auc == 1
    with pytest.raises(Error, match="was trained on"):
        pws.evaluate(study, model, "cpu")


def test_effect_sizes_are_the_papers_and_the_report_says_simulated(model, tmp_path):
    groups = model.tables["specimens"].groupby("label")["ld_mean"]
    expected = (groups.mean()["cancer"] - groups.mean()["control"]) / np.sqrt(groups.var().sum())
    effects = model.tables["effect_sizes"].set_index("cells")["ld"]
    assert effects["suitable"] == pytest.approx(expected) and np.isfinite(effects["unsuitable"])
    assert "confirm nothing" in report.write(model, tmp_path / "m.html").read_text("utf-8")


def test_no_class_for_other_outlines_or_a_slide_that_is_blurred_throughout(study, model, rng):
    assert "measured otherwise" in pws.analyze(read_manifest(study)[0].path, model, roi="true").verdict.reasons[0]
    cubes = [optics.as_cube(rng, optics.draw_cell(rng, (32, 32), 0.025)[0], defocus_um=2.2) for _ in range(2)]
    verdict = pws.analyze(pws.Specimen(cubes, optics.bare_glass(rng, (32, 32))), model).verdict
    assert verdict.reasons[0].startswith("out of focus")


def test_no_class_for_a_slide_whose_sigma_is_raised_by_noise(model, rng):
    def noisy(cube):
        return replace(cube, counts=cube.counts + rng.normal(0, 700, cube.counts.shape))

    cubes = [noisy(optics.as_cube(rng, optics.draw_cell(rng, (32, 32))[0])) for _ in range(3)]
    verdict = pws.analyze(pws.Specimen(cubes, optics.bare_glass(rng, (32, 32))), model).verdict
    assert verdict.reasons[0].startswith("too noisy")


def slide_of(rng, wavelengths_nm=optics.WAVELENGTHS_NM, pixel_um=optics.PIXEL_UM):
    cells = (optics.draw_cell(rng, (32, 32), wavelengths_nm=wavelengths_nm)[0] for _ in range(3))
    cubes = [optics.bare_glass(rng, (32, 32), wavelengths_nm), *(optics.as_cube(rng, x, wavelengths_nm) for x in cells)]
    reference, *cubes = (replace(cube, pixel_um=pixel_um) for cube in cubes)
    return pws.Specimen(cubes, reference)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pixel_um": 1.05}, "pixels in um 1.0, and here it is 1.05"),
        ({"wavelengths_nm": np.arange(512.0, 689, 2)}, "here it is '89 wavelengths from 512 to 688 nm'"),
        ({"pixel_um": 1.01}, None),
        ({"wavelengths_nm": np.arange(450.0, 751, 2)}, None),
    ],
)
def test_no_class_for_other_pixels_or_other_wavelengths_in_the_band(model, rng, change, cause):
    verdict = pws.analyze(slide_of(rng, **change), model, "cpu").verdict
    assert bool(verdict.probabilities) == (not cause)
    assert not cause or cause in verdict.reasons[0]


def test_a_study_has_one_pixel_size(study):
    rows = read_manifest(study)
    rows[3] = replace(rows[3], columns={"pixel_um": "0.5"})
    with pytest.raises(Error, match=r"'pixels in um': 0\.5.*'pixels in um': 1\.0"):
        pws.train(rows, "cpu", min_cells=2)


@pytest.mark.parametrize("pixel_um", [0.05, 0.13])
def test_a_live_run_knows_before_its_first_frame_whether_the_model_has_its_pixels(model, tmp_path, pixel_um):
    rig = write_rig(tmp_path, pws.Simulation(cells=2, side_px=32))
    rig.write_text(rig.read_text().replace("pixel_um = 1.0", f"pixel_um = {pixel_um}"))
    with pytest.raises(Error, match="pixels in um"), live.Session("pws", rig, tmp_path / "a", model, "cpu"):
        pass
    method = model.parameters["method"] | {"pixels in um": pixel_um}
    suited = replace(model, parameters=model.parameters | {"method": method})
    with live.Session("pws", rig, tmp_path / "b", suited, "cpu") as session:
        assert session.model is suited


def test_a_study_of_unusable_slides_says_why(study):
    with pytest.raises(Error, match=r"10 slides cannot be used.*too few good cells: 2 of 3"):
        pws.train(read_manifest(study), "cpu")


def test_the_commands_train_run_a_batch_and_compare(study, tmp_path):
    assert not main(["pws", "train", str(study), "--out", str(tmp_path / "m.h5"), "--min-cells", "2"])
    words = ["pws", "batch", study, "--model", tmp_path / "m.h5", "--out", tmp_path / "run", "--workers", 1]
    assert not main(list(map(str, words)))
    table = pd.read_csv(tmp_path / "run" / "results.csv")
    assert len(table) == 10 and isinstance(gpupath.load(tmp_path / "run" / table["result"][0]), pws.Result)
    assert not main(["compare", str(tmp_path / "run"), "--by", "label", "--out", str(tmp_path / "compared")])
    assert "reflectance" in next(tmp_path.glob("compared/*.html")).read_text("utf-8")
