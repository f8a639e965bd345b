"""The three pipelines, from the rig that `simulate` writes."""

import re
import shutil
import threading

import h5py
import numpy as np
import pandas as pd
import pytest
from live.studies import SIZES, run

import gpupath
from gpupath import Error, live, pipeline
from gpupath.device import Device
from gpupath.io.store.recording import Header, Recorder, read_recording
from gpupath.live.drivers.simulated import SimulatedRig


def edited(folder, pattern, replacement):
    text, edits = re.subn(pattern, replacement, (folder / "rig.toml").read_text(), count=1)
    assert edits
    (folder / "edited.toml").write_text(text)
    return folder / "edited.toml"


def assert_same(one, other):
    assert one.verdict == other.verdict and len(one.objects)
    assert one.provenance["checksum"] == other.provenance["checksum"]
    pd.testing.assert_frame_equal(one.objects, other.objects, check_exact=True)


@pytest.mark.parametrize("name", SIZES)
def test_live_replay_and_analyze_agree(studies, name, tmp_path):
    folder, outcomes = studies(name)
    model = folder / "model.h5"
    for outcome in outcomes:
        assert outcome.result.provenance["simulated"] and outcome.result.verdict.simulated_model
        assert_same(outcome.result, pipeline.get(name).analyze(outcome.recording, model, "cpu"))
        assert gpupath.load(folder / "run" / f"{outcome.name}.result.h5").verdict == outcome.result.verdict
    assert not outcomes[0].result.objects.equals(outcomes[1].result.objects)
    assert_same(outcomes[1].result, run(name, outcomes[1].recording, tmp_path, model)[0].result)


@pytest.mark.parametrize("name", SIZES)
def test_live_and_analyze_agree_on_a_gpu(studies, name, gpu, tmp_path):
    folder, outcomes = studies(name)
    (outcome,) = run(name, outcomes[0].recording, tmp_path, folder / "model.h5", "cuda")
    assert_same(outcome.result, pipeline.get(name).analyze(outcome.recording, folder / "model.h5", "cuda"))


@pytest.mark.parametrize("name", SIZES)
def test_a_recording_that_lacks_its_last_frame_gets_no_class(studies, name, tmp_path):
    folder, outcomes = studies(name)
    short = shutil.copy(outcomes[0].recording, tmp_path)
    with h5py.File(short, "r+") as file:
        planned = len(file["frames"])
        file["count"][()] = planned - 1
    verdict = pipeline.get(name).analyze(short, folder / "model.h5", "cpu").verdict
    assert verdict.label == "indeterminate"
    assert f"incomplete: {planned - 1} of {planned} frames were recorded" in verdict.reasons


@pytest.mark.parametrize("name", SIZES)
def test_a_simulated_rig_passes_its_check(studies, name):
    folder, _ = studies(name)
    findings = live.check(name, folder / "rig.toml", model=folder / "model.h5", device="cpu")
    assert findings[-1].what == "frame" and [each for each in findings if not each.ok] == []


def test_another_pipelines_recording_or_model_is_refused(studies, tmp_path):
    folder, outcomes = studies("spectra")
    with pytest.raises(Error, match="is a spectra recording"):
        gpupath.volume.analyze(outcomes[0].recording)
    with pytest.raises(Error, match="is a spectra model"):
        run("volume", studies("volume")[0] / "rig.toml", tmp_path, folder / "model.h5")


@pytest.mark.parametrize(
    ("name", "pattern", "replacement"),
    [
        ("volume", r"planes = \d+", "planes = 1"),
        ("spectra", r"(?s)channels = \[.*?\n\]", "channels = [{channel = 999, exposure_ms = 1}]"),
    ],
)
def test_a_model_that_does_not_suit_the_rig_is_refused_before_any_frame(studies, tmp_path, name, pattern, replacement):
    folder, _ = studies(name)
    with pytest.raises(Error, match="could not be analysed"):
        live.Session(name, edited(folder, pattern, replacement), tmp_path, folder / "model.h5", "cpu")
    assert not any(tmp_path.iterdir())


def test_a_live_stack_is_the_simulators_own(studies):
    from gpupath.volume.simulation.study import CLASSES, simulate_subject

    truth = simulate_subject(gpupath.volume.Simulation(**SIZES["volume"]), CLASSES[0], 1001)
    stack = gpupath.volume.read(studies("volume")[1][0].recording)
    np.testing.assert_array_equal(stack.image, truth.image)
    assert (stack.spacing_um, stack.bit_depth) == (truth.spacing_um, 12)


def test_a_live_site_is_the_simulators_own_with_its_standards(studies):
    from gpupath.spectra.simulation.probe import Visit

    visit = Visit((0, 1, 1))
    truth, site = visit.site("SN").measurement, gpupath.spectra.read(studies("spectra")[1][0].recording)
    assert site.channels == truth.channels and site.separations_mm == truth.separations_mm
    for name in ("intensity", "repeat", "power_mw", "exposure_s"):
        np.testing.assert_allclose(getattr(site, name), getattr(truth, name))
    for name, standard in visit.standards.items():
        np.testing.assert_allclose(site.standards[name].intensity, standard.intensity)


def test_a_live_scan_covers_its_rectangle_and_is_registered(studies):
    _, outcomes = studies("slide")
    slide_map = gpupath.slide.read(outcomes[0].recording)
    plan = read_recording(outcomes[0].recording).header.plan
    first, last = slide_map.to_stage(0, 0), slide_map.to_stage(*slide_map.shape)
    assert np.less_equal(first, plan["corner_um"]).all() and np.greater_equal(last, plan["opposite_um"]).all()
    assert slide_map.tiles.registered.any() and not slide_map.rejections


@pytest.mark.parametrize("name", ["volume", "slide"])
def test_no_kernel_is_first_met_after_the_rehearsal(studies, name, tmp_path, monkeypatch):
    folder, _ = studies(name)
    met, launch = set(), Device.launch

    def noting(self, kernel, *arguments):
        met.add((kernel.name, *(getattr(each, "dtype", None) for each in arguments)))
        launch(self, kernel, *arguments)

    monkeypatch.setattr(Device, "launch", noting)
    with live.Session(name, folder / "rig.toml", tmp_path, folder / "model.h5", "cpu") as session:
        rehearsed = set(met)
        met.clear()
        assert session.acquire().result().result
    assert met and met <= rehearsed


def test_a_slide_with_a_blank_and_no_overlap_is_analysed_while_it_is_scanned(tmp_path, monkeypatch):
    from gpupath.slide.blocks import BlockDetector
    from gpupath.slide.simulation.rig import write_rig

    write_rig(tmp_path, gpupath.slide.Simulation(objects=4, pixel_um=1.0, tile_shape=(200, 256), overlap=0))
    rig = edited(tmp_path, r"opposite_um = .*", "opposite_um = [2400, 250]")
    rig.write_text(rig.read_text().replace(", 3]", "]"))  # and its camera is grey
    detected, detect, send = threading.Event(), BlockDetector.detect, SimulatedRig._send_frame

    def last_tile_waits(self, *arguments):
        assert self._frames < 11 or detected.wait(5)
        send(self, *arguments)

    with live.Session("slide", rig, tmp_path / "out", device="cpu", block_px=256) as session:
        monkeypatch.setattr(BlockDetector, "detect", lambda *arguments: (detect(*arguments), detected.set())[0])
        monkeypatch.setattr(SimulatedRig, "_send_frame", last_tile_waits)
        outcome = session.acquire().result()
    assert read_recording(outcome.recording).count == 12
    assert_same(outcome.result, gpupath.slide.analyze(outcome.recording, device="cpu", block_px=256))


def test_a_blank_file_goes_into_the_recording_and_must_suit_the_camera(studies, tmp_path):
    folder, _ = studies("slide")
    blank = shutil.copy(next(folder.glob("*/blank.*")), tmp_path / "blank.ome.tif")
    rig = edited(folder, r"blank_um = .*", f"blank = '{blank}'")
    (outcome,) = run("slide", rig, tmp_path / "out")
    rig.write_text(rig.read_text().replace("[200, 256, 3]", "[200, 250, 3]"))
    with pytest.raises(Error, match=r"could not be analysed.*blank"):
        run("slide", rig, tmp_path / "other")
    blank.unlink()
    assert_same(outcome.result, gpupath.slide.analyze(outcome.recording, device="cpu"))


def test_a_plain_spectrometer_with_a_falling_axis_and_no_standards(tmp_path):
    channels = [{"channel": 400, "exposure_ms": 5, "range_nm": [450, 600]}, {"channel": "white", "exposure_ms": 2}]
    plan = gpupath.spectra.Plan.parse(
        {"channels": channels, "emission_nm": [700, 400], "calibrate_with": [], "power": False, "repeat": False}
    )
    header = Header("spectra", plan.model_dump(mode="json"), (2, 4), "<u2")
    gpupath.spectra.analyze(gpupath.spectra.rehearsal(plan, header), device="cpu")
    recorder = Recorder(tmp_path / "a.raw.h5", header)
    for index, frame in enumerate(np.array([[1, 2, 3, 4], [5, 6, 7, 8]], np.uint16)):
        recorder.append(index, frame, {"time_s": 0})
    recorder.close()
    site = gpupath.spectra.read(tmp_path / "a.raw.h5")
    assert site.channels == (400, "white") and site.emission_nm.tolist() == [400, 500, 600, 700]
    np.testing.assert_array_equal(site.intensity, [[np.nan, 3, 2, np.nan], [8, 7, 6, 5]])
    assert site.exposure_s.tolist() == [0.005, 0.002] and site.saturation_counts == 65535 and site.repeat is None


def boxes(image, spacing_um):
    """A segmenter that cuts any stack into boxes."""
    z, y, x = np.indices(image.shape) // 8
    return (1 + z + 10 * y + 1000 * x) * ((z + y + x) % 2)


def test_a_segmenter_finds_the_nuclei_of_a_live_run(studies, tmp_path):
    folder, _ = studies("volume")
    (outcome,) = live.run("volume", folder / "rig.toml", tmp_path, device="cpu", count=1, segmenter=boxes)
    assert outcome.error is None and "from the segmenter" in outcome.result.facts["method"]["nuclei"]
    assert_same(outcome.result, gpupath.volume.analyze(outcome.recording, device="cpu", segmenter=boxes))
    assert len(outcome.result.objects) == 150


def test_a_model_that_could_give_no_class_is_refused_before_the_first_frame(studies):
    folder, _ = studies("volume")
    (finding,) = live.check("volume", folder / "rig.toml", model=folder / "model.h5", device="cpu", segmenter=boxes)
    assert not finding.ok and "no class to any specimen" in finding.text and "segmenter" in finding.text
