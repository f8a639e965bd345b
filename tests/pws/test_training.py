"""Training, evaluation and batches, on simulated subjects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpupath
from gpupath import Error, pws, report
from gpupath.cli import main
from gpupath.io.manifest import read_manifest
from gpupath.pws.simulation import optics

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
