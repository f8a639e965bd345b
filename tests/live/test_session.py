import errno
import os
import shutil
import signal
import threading
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from live import toy

import gpupath
from gpupath import Error, live
from gpupath.device import to_host
from gpupath.io.store.recording import Recorder, read_recording
from gpupath.live.interrupts import Stop, Stopped

QUICK = {"timeout_s": 0.25}


def frames_of(outcome):
    return read_recording(outcome.recording).frames()


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_frames_readings_and_results_are_those_of_each_specimen(tmp_path):
    outcomes = list(live.run("toy", toy.rig(tmp_path), tmp_path / "out", device="cpu", count=3, gain=2))
    assert [each.name for each in outcomes] == ["specimen-0001", "specimen-0002", "specimen-0003"]
    for number, outcome in enumerate(outcomes, 1):
        recording, truth = read_recording(outcome.recording), toy.truth(number)
        assert recording.complete and recording.header.simulated
        np.testing.assert_array_equal(recording.frames(), truth)
        np.testing.assert_allclose(recording.readings()["power"], number + np.arange(4) / 10)
        np.testing.assert_array_equal(outcome.result.arrays["last"], truth[-1])  # no later specimen wrote over it
        saved = gpupath.load(tmp_path / "out" / f"{outcome.name}.result.h5")
        assert saved.objects.total.tolist() == (2 * truth.sum(axis=(1, 2))).tolist()
        assert saved.verdict == outcome.result.verdict


def test_each_frame_is_uploaded_once_and_none_comes_back(session, stand_in):
    opened = session(device="cuda", scan={"planes": 20})
    result = opened.acquire().result().result
    assert stand_in.traffic.uploaded == toy.truth(1, 20).nbytes
    assert stand_in.traffic.downloaded == 20 * 8 + toy.truth(1)[0].nbytes  # the sums, and the frame that is saved
    np.testing.assert_array_equal(to_host(result.arrays["last"]), toy.truth(1, 20)[-1])


def test_a_gpu_that_fails_during_a_specimen_leaves_no_analysis_waiting(session, stand_in, monkeypatch):
    def fail():
        raise RuntimeError("the card fell off the bus")

    outcomes = []
    opened = session(device="cuda", scan={"planes": 20}, options={"on_outcome": outcomes.append})
    monkeypatch.setattr(stand_in, "begin_upload", lambda *_: SimpleNamespace(synchronize=fail))
    with pytest.raises(RuntimeError, match="fell off"):
        opened.acquire()
    until(lambda: outcomes)
    recording = read_recording(outcomes[0].recording)
    assert "fell off" in outcomes[0].error and "fell off" in recording.reason
    np.testing.assert_array_equal(recording.frames(), toy.truth(1, 20)[: opened.rig.buffers])


def test_a_gpu_gives_the_results_of_the_cpu(session, gpu):
    outcome = session(device="cuda", scan={"planes": 20}).acquire().result()
    assert outcome.result.objects.total.tolist() == toy.truth(1, 20).sum(axis=(1, 2)).tolist()


def test_analysis_starts_before_the_last_frame_and_sees_only_recorded_ones(session, monkeypatch):
    opened = session(simulation={"frame_s": 0.1})
    recorded = []
    path = opened.out / "specimen-0001.raw.h5"
    monkeypatch.setattr(toy, "on_frame", lambda index: recorded.append(read_recording(path).count))
    opened.acquire().result()
    assert recorded[0] < 4
    assert all(count > index for index, count in enumerate(recorded))


def test_a_source_faster_than_the_analysis_loses_nothing_and_shows_its_lag(session, monkeypatch):
    opened, go_on = session(), threading.Event()
    monkeypatch.setattr(toy, "on_frame", lambda index: go_on.wait(20))
    futures = [opened.acquire() for _ in range(10)]
    status = opened.status
    assert all(read_recording(path).complete for path in opened.out.glob("*.raw.h5"))
    go_on.set()
    assert status.waiting == 10 and status.lag_s > 0
    results = [future.result().result for future in futures]
    for number, result in enumerate(results, 1):
        np.testing.assert_array_equal(result.arrays["last"], toy.truth(number)[-1])
    in_memory = [np.ndim(result.arrays["last"].base) == 3 for result in results]
    assert in_memory == [True] * 2 + [False] * 8
    assert opened.status.waiting == 0


def test_a_failed_analysis_does_not_stop_the_recording(session, monkeypatch):
    opened = session()
    monkeypatch.setattr(toy, "on_frame", lambda index: 1 / 0)
    failed = opened.acquire().result()
    assert failed.result is None and "ZeroDivisionError" in failed.error
    np.testing.assert_array_equal(frames_of(failed), toy.truth(1))
    monkeypatch.setattr(toy, "on_frame", lambda index: None)
    assert opened.acquire().result().error is None


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("late", "no whole reply came in 0.25 s"),
        ("stall", "no whole reply came in 0.25 s"),
        ("drop", "the instrument closed it"),
        ("short", "the block has 60 bytes"),
        ("no_terminator", "block_termination = false"),
    ],
)
def test_a_fault_costs_one_specimen_and_never_reaches_the_next(session, kind, cause):
    opened = session(camera=QUICK, simulation={"faults": [{"kind": kind, "frame": 3}]})
    failed = opened.acquire().result()
    assert not opened.source.simulated.light
    assert failed.result is None and "incomplete, with 3 of 4 frames" in failed.error and cause in failed.error
    recording = read_recording(failed.recording)
    assert not recording.complete and cause in recording.reason
    np.testing.assert_array_equal(recording.frames(), toy.truth(1)[:3])
    assert toy.analyze(failed.recording, device="cpu").verdict.reasons == ("incomplete: 3 of 4 frames were recorded",)
    np.testing.assert_array_equal(frames_of(opened.acquire().result()), toy.truth(2))


def test_the_first_frame_after_a_change_of_exposure_is_dropped(session):
    exposures = [10, 10, 30, 20]
    camera, scan = {"set": "CONF:EXPOSURE_MS {exposure_ms}"}, {"exposures_ms": exposures}
    kept = frames_of(session(camera=camera | {"stale_frames": 0}, scan=scan, out="kept").acquire().result())
    dropped = frames_of(session(camera=camera, scan=scan).acquire().result())
    assert (kept - toy.truth(1))[:, 0, 0].tolist() == [10, 10, 10, 30]
    assert (dropped - toy.truth(1))[:, 0, 0].tolist() == exposures


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "raised"), [("SIGINT", KeyboardInterrupt), ("SIGTERM", SystemExit)])
def test_a_signal_ends_a_stalled_specimen_at_once_with_the_light_off(session, name, raised, request):
    former = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, former))
    outcomes = []
    faults = [{"kind": "stall", "frame": 2}]
    opened = session(camera={"timeout_s": 60}, simulation={"faults": faults}, options={"on_outcome": outcomes.append})

    def interrupt():
        until(lambda: opened.status.frames == 2)
        assert opened.source.simulated.light
        signal.pthread_kill(threading.main_thread().ident, getattr(signal, name))

    threading.Thread(target=interrupt).start()
    with pytest.raises(raised):
        opened.acquire()
    assert not opened.source.simulated.light
    np.testing.assert_array_equal(frames_of(opened.acquire().result()), toy.truth(2))
    assert "interrupted" in outcomes[0].error
    np.testing.assert_array_equal(frames_of(outcomes[0]), toy.truth(1)[:2])


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_stop_ends_a_stalled_specimen_at_once_with_the_light_off(session):
    opened = session(camera={"timeout_s": 600}, simulation={"faults": [{"kind": "stall", "frame": 2}]})
    stop = Stop()
    threading.Thread(target=lambda: (until(lambda: opened.status.frames == 2), time.sleep(0.05), stop.press())).start()
    with pytest.raises(Stopped):
        opened.acquire(stop=stop)
    assert not opened.source.simulated.light
    np.testing.assert_array_equal(frames_of(opened.acquire().result()), toy.truth(2))


def test_a_full_disk_is_found_before_the_light_comes_on(session, monkeypatch):
    opened = session()
    first = opened.acquire().result()
    before = sorted(opened.out.iterdir())
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100))
    with pytest.raises(Error, match=r"disk is full.* needs 480 bytes, and 100 are free"):
        opened.acquire()
    assert sorted(opened.out.iterdir()) == before and not opened.source.simulated.light
    np.testing.assert_array_equal(frames_of(first), toy.truth(1))


def test_a_write_that_fails_ends_the_specimen_with_no_frame_out_of_place(session, monkeypatch):
    opened, write = session(scan={"planes": 30}), Recorder._write

    def fail_once(self, dataset, values, index=0):
        if (dataset, index) == ("frames", 2):
            raise self._unwritten(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
        write(self, dataset, values, index)

    monkeypatch.setattr(Recorder, "_write", fail_once)
    with pytest.raises(Error, match="after 2 frames: No space left"):
        opened.acquire()
    assert not opened.source.simulated.light
    np.testing.assert_array_equal(read_recording(opened.out / "specimen-0001.raw.h5").frames(), toy.truth(1, 30)[:2])


def test_a_result_that_cannot_be_saved_is_reported_after_its_verdict(session):
    told = []
    opened = session(options={"on_outcome": told.append})
    (opened.out / "specimen-0001.result.h5").mkdir(parents=True)
    outcome = opened.acquire().result()
    assert [each.error is None for each in told] == [True, False]
    assert outcome.result.verdict == told[0].result.verdict and "is a folder" in outcome.error


def test_a_second_run_in_a_folder_is_refused_unless_it_resumes(session):
    session().acquire().result()
    with pytest.raises(Error, match="holds an earlier run"):
        session()
    assert session(options={"resume": True}).acquire().result().name == "specimen-0002"


def test_subject_and_site_are_kept_as_typed_and_stay_out_of_paths(session):
    opened = session()
    outcome = opened.acquire("../Zoë 007", "<b>;=1+1").result()
    assert outcome.recording == opened.out / "Zoë_007-_b_1_1-0001.raw.h5"
    header = read_recording(outcome.recording).header
    assert (header.subject, header.site) == ("../Zoë 007", "<b>;=1+1")
    assert outcome.result.provenance["live"]["subject"] == "../Zoë 007"


@pytest.mark.parametrize(("valid_s", "measured_with"), [(1000, 1), (0, 2)])
def test_a_standard_is_measured_again_only_when_it_is_old(session, valid_s, measured_with):
    opened = session(scan={"dark_valid_s": valid_s})
    opened.acquire()
    dark = read_recording(opened.acquire().result().recording).header.standards["dark"]
    np.testing.assert_array_equal(dark.frames, np.full((1, *toy.SHAPE), measured_with))


def test_a_standard_needs_an_operator_where_no_holder_brings_it(session, tmp_path):
    rig = toy.rig(tmp_path, scan={"dark_valid_s": 1000})
    rig.write_text(rig.read_text().replace(";:CONF:TARGET {target}", ""))
    with pytest.raises(Error, match="'dark' needs an operator"):
        session(rig)
    asked = []
    opened = session(rig, options={"operator": asked.append})
    opened.acquire(), opened.acquire()
    assert asked == ["Cover the lens.", "Go back to the specimen."]


def test_saturated_and_empty_frames_are_flagged_as_they_come(session, monkeypatch):
    frames = toy.truth(1)
    frames[0, 0, 0], frames[1] = 4095, 7
    monkeypatch.setattr(toy, "truth", lambda *_: frames)
    opened, flags = session(simulation={"frame_s": 0.05}), []
    monkeypatch.setattr(toy, "on_frame", lambda index: flags.append(opened.status.flags))
    opened.acquire().result()
    assert flags[1] == {"saturated": 1, "empty": 1}


def test_replay_gives_the_same_results_at_its_own_pace_and_skips_what_was_cut_short(session, tmp_path):
    simulation = {"frame_s": 0.03, "faults": [{"kind": "drop", "specimen": 2, "frame": 1}]}
    opened = session(simulation=simulation)
    originals = [opened.acquire("s").result() for _ in range(3)]
    (tmp_path / "replay.toml").write_text("[replay]\nrecordings = 'out'")
    start = time.perf_counter()
    replayed = list(live.run("toy", tmp_path / "replay.toml", tmp_path / "again", device="cpu"))
    assert time.perf_counter() - start > 9 * 0.03
    assert [each.name for each in replayed] == [each.name for each in originals]
    assert "1 of 4 frames" in replayed[1].error
    for original, again in zip(originals[::2], replayed[::2], strict=True):
        pd.testing.assert_frame_equal(original.result.objects, again.result.objects)
        assert read_recording(original.recording).checksum() == read_recording(again.recording).checksum()
