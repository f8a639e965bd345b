"""Files of simulated specimens that release 0.2.0 wrote. Every later release opens them, so never write them again."""

from pathlib import Path

import numpy as np
import pytest

import gpupath
from gpupath import pws, report, slide, spectra, volume
from gpupath.export import export

FOLDER = Path(__file__).with_name("format2")


def kept(pipeline):
    return gpupath.load(FOLDER / f"{pipeline}.model.h5"), gpupath.load(FOLDER / f"{pipeline}.result.h5")


@pytest.mark.parametrize("pipeline", ["volume", "slide", "spectra", "pws"])
def test_they_open_report_and_export(pipeline, tmp_path):
    model, result = kept(pipeline)
    assert model.identity == result.provenance["model"]["identity"]
    assert gpupath.table(model).loc[0, "value"] == model.validation.balanced_accuracy
    assert result.verdict.label in report.write(result, tmp_path / "r.html").read_text("utf-8")
    assert len(export(result, tmp_path / "r.csv").read_text("utf-8").splitlines()) == 1 + len(result.objects)


def test_the_volume_model_still_gives_its_verdict_and_none_for_nuclei_that_are_found_otherwise():
    model, result = kept("volume")
    again = volume.revise(result, result.nuclei, model, "cpu").verdict
    assert again.probabilities == pytest.approx(result.verdict.probabilities, abs=0.01)
    assert again.reasons == result.verdict.reasons
    anew = volume.analyze(result.image, model, "cpu", spacing_um=result.spacing_um).verdict
    assert anew.label == "indeterminate" and anew.reasons[0].endswith("Train it again")


def test_the_slide_model_still_gives_its_probabilities():
    model, result = kept("slide")
    np.testing.assert_allclose(
        slide.Selector.of(model).probability(result.objects), result.objects["probability"], atol=1e-6
    )


@pytest.mark.parametrize("steps", [spectra, pws])
def test_a_recording_still_gives_its_result(steps):
    model, result = kept(steps.NAME)
    again = steps.analyze(FOLDER / f"{steps.NAME}.raw.h5", model, "cpu")
    assert again.checksum == result.checksum and result.verdict.probabilities
    assert again.verdict.probabilities == pytest.approx(result.verdict.probabilities, abs=1e-4)


def test_a_model_still_knows_its_subjects_and_its_operating_point():
    model, _ = kept("spectra")
    assert model.was_trained_on("sim1-001") and not model.was_trained_on("sim2-001")
    assert model.validation.positive == "HGSIL" and 0 < model.threshold < 1
