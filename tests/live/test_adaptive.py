"""Plans that choose their steps from the frames, end early, and take inputs."""

import numpy as np
import pytest
from live import toy

from gpupath import Error, live
from gpupath.cli import main
from gpupath.io.store.recording import read_recording
from gpupath.options import Options


class Search(toy.Plan):
    """Sweeps three planes, goes back to the brightest or to `then_um`, and stops."""

    tags = ("phase",)
    then_um: float | None = None

    class Inputs(Options):
        then_um: float | None = None
        """Where to go after the sweep."""

    def given(self, inputs):
        return self.model_copy(update=inputs.model_dump())

    def steps(self, frame_shape):
        return [{"phase": 0, "z_um": 0.0}] * self.planes

    def course(self, header):
        totals = []
        for z_um in range(3):
            totals.append((yield {"phase": 0, "z_um": z_um}).frame.sum())
        yield {"phase": 1, "z_um": self.then_um or int(np.argmax(totals))}
        yield {"phase": 2}


@pytest.fixture(autouse=True)
def searching(monkeypatch):
    monkeypatch.setattr(toy, "Plan", Search)


def test_a_plan_steers_by_its_frames_and_ends_early_with_a_complete_recording(session, tmp_path, monkeypatch):
    opened, followed = session(scan={"planes": 2000}), []
    monkeypatch.setattr(Search, "specimen", lambda _, recording: followed.extend(recording.follow()) or recording)
    outcome, truth = opened.acquire().result(), toy.truth(1, 2000)
    best = truth[:3].sum(axis=(1, 2)).argmax()
    _, recording = Search.open(outcome.recording)
    assert recording.complete and not outcome.result.verdict.reasons
    np.testing.assert_array_equal(recording.frames(), truth[[0, 1, 2, best, best]])
    assert recording.readings()["z_um"].tolist() == [0, 1, 2, best, best]
    assert [each["phase"] for each in followed] == [0, 0, 0, 1, 2] and followed == list(recording.follow())
    (again,) = live.run("toy", outcome.recording, tmp_path / "again", device="cpu")
    assert read_recording(again.recording).checksum() == recording.checksum()
    assert again.result.objects.equals(outcome.result.objects)


@pytest.mark.parametrize(
    ("planes", "then_um", "cause", "frames"), [(9, 101, "outside its limits", 3), (4, 1, "more than the 4 frames", 4)]
)
def test_a_step_that_was_not_allowed_for_is_never_sent(session, planes, then_um, cause, frames):
    opened = session(scan={"planes": planes}, options={"then_um": then_um})
    recording = read_recording(opened.acquire().result().recording)
    assert cause in recording.reason and recording.count == frames and not opened.source.simulated.light


def test_an_input_is_an_option_that_reaches_the_plan_and_its_recording(tmp_path):
    rig, out = toy.rig(tmp_path, scan={"planes": 9}), tmp_path / "out"
    assert main(["toy", "live", str(rig), "--out", str(out), "--count", "1", "--device", "cpu", "--then-um", "7"]) == 0
    plan, recording = Search.open(out / "specimen-0001.raw.h5")
    assert plan.then_um == recording.readings()["z_um"][-1] == 7
    with pytest.raises(Error, match="then_um would steer instruments"):
        live.Session("toy", recording.path, tmp_path / "again", then_um=7)
