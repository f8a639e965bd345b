"""Files of simulated specimens that release 0.1.0 wrote. Every later release opens them, so never write them again."""

from pathlib import Path

import numpy as np
import pytest

import gpupath
from gpupath import report, slide, spectra, volume
from gpupath.export import export
from gpupath.slide.select.selector import Selector

FOLDER = Path(__file__).with_name("format1")


def kept(pipeline):
    return gpupath.load(FOLDER / f"{pipeline}.model.h5"), gpupath.load(FOLDER / f"{pipeline}.result.h5")


@pytest.mark.parametrize("pipeline", ["volume", "slide", "spectra"])
def test_they_open_report_and_export(pipeline, tmp_path):
    model, result = kept(pipeline)
    assert model.identity == result.provenance["model"]["identity"]
    assert result.verdict.label in report.write(result, tmp_path / "r.html").read_text("utf-8")
    assert len(export(result, tmp_path / "r.csv").read_text("utf-8").splitlines()) == 1 + len(result.objects)


def test_the_volume_model_still_gives_its_verdict():
    model, result = kept("volume")
    again = volume.revise(result, result.arrays["nuclei"], model, "cpu").verdict
    assert again.probabilities == pytest.approx(result.verdict.probabilities, abs=0.01)


def test_the_slide_model_still_gives_its_probabilities():
    model, result = kept("slide")
    assert len(slide.outlines(result)) == len(result.objects) > 0
    np.testing.assert_allclose(Selector.of(model).probability(result.objects), result.objects["probability"], atol=1e-6)


def test_the_recording_still_gives_its_result():
    model, result = kept("spectra")
    again = spectra.analyze(FOLDER / "spectra.raw.h5", model, "cpu")
    assert again.provenance["checksum"] == result.provenance["checksum"]
    assert again.verdict.probabilities == pytest.approx(result.verdict.probabilities, abs=1e-6)


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_s_export_replaces_only_its_like(tmp_path, saved_again):
    model, manifest = FOLDER / "spectra.model.h5", tmp_path / "manifest.csv"
    if saved_again:
        gpupath.load(model).save(model := tmp_path / "again.h5")
    manifest.write_text("path,label,subject\na.h5,SN,1\n")
    with pytest.raises(gpupath.Error, match="may be an input"):
        export(model, manifest, overwrite=True)
    assert manifest.read_text().startswith("path,label")
    for part in ("statistics", "confusion", "predictions"):
        assert [export(model, tmp_path / f"{part}.csv", part, overwrite=True).is_file() for _ in range(2)] == [True] * 2
