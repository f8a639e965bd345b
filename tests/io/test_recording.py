import os
import subprocess
import sys

import h5py
import numpy as np
import pytest

from gpupath import Error
from gpupath.io.store.recording import Header, Recorder, Standard, read_recording

WRITER = """
import os, resource, signal, sys
import numpy as np
from gpupath import Error
from gpupath.io.store.recording import Header, Recorder

def record(name, frames, before_write=lambda: None):
    recorder = Recorder(os.path.join(sys.argv[1], name), Header("toy", {}, (frames, 40, 50), "<u2"))
    write = recorder._write
    recorder._write = lambda *arguments: (before_write(), write(*arguments))
    for index in range(frames):
        recorder.append(index, np.full((40, 50), index + 1, np.uint16), {"time_s": index})
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")


def run(script, folder):
    command = [sys.executable, "-c", WRITER + script, folder]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)


def record(path, frames, count=None, **facts):
    recorder = Recorder(path, Header("toy", {"planes": 3}, frames.shape, frames.dtype.str, **facts))
    for index, frame in enumerate(frames[:count]):
        recorder.append(index, frame, {"time_s": index / 2})
    recorder.close("" if count is None else "The link failed.")
    return path


@pytest.mark.parametrize(("shape", "dtype"), [((3, 5, 7), "u2"), ((3, 5, 7, 3), "u1"), ((3, 9), "f4")])
def test_a_recording_reads_back_and_needs_only_h5py(tmp_path, rng, shape, dtype):
    frames = rng.uniform(0, 255, shape).astype(dtype)
    blank = Standard(frames[:1], {"time_s": np.zeros(1)}, 12.5)
    path = record(tmp_path / "a.raw.h5", frames[:, ::-1], standards={"blank": blank}, subject="007")
    recording = read_recording(path)
    assert recording.complete and not recording.rejections and len(recording.checksum()) == 32
    assert (recording.header.plan, recording.header.subject) == ({"planes": 3}, "007")
    np.testing.assert_array_equal(recording.frames(), frames[:, ::-1])
    np.testing.assert_array_equal(recording.frame(2), frames[2, ::-1])
    np.testing.assert_array_equal(recording.header.standards["blank"].frames, frames[:1])
    with h5py.File(path) as file:
        assert file["count"][()] == 3 and file["readings"][:, 0].tolist() == [0, 0.5, 1]
        np.testing.assert_array_equal(file["frames"], frames[:, ::-1])


def test_nine_frames_of_ten_are_incomplete(tmp_path):
    recording = read_recording(record(tmp_path / "a.raw.h5", np.ones((10, 4), np.uint8), 9))
    assert (
        recording.rejections == ("incomplete: 9 of 10 frames were recorded",) and recording.reason == "The link failed."
    )
    assert recording.frames().shape == (9, 4)
    assert recording.checksum() == read_recording(record(tmp_path / "b.raw.h5", np.ones((9, 4), np.uint8))).checksum()
    with pytest.raises(IndexError):
        recording.frame(9)


def test_a_recording_is_never_replaced(tmp_path):
    path = record(tmp_path / "a.raw.h5", np.ones((2, 4), np.uint8))
    before = path.read_bytes()
    with pytest.raises(Error, match="never replaced"):
        record(path, np.zeros((2, 4), np.uint8))
    assert path.read_bytes() == before


@posix
def test_a_kill_between_any_two_writes_leaves_every_acknowledged_frame(tmp_path):
    script = """
for writes in range(19):
    if not os.fork():
        left = iter(range(writes, -1, -1))
        record(f"{writes}.raw.h5", 6, lambda: next(left) or os.kill(os.getpid(), signal.SIGKILL))
        os._exit(0)
    assert os.wait()[1] == signal.SIGKILL
"""
    run(script, tmp_path)
    for writes in range(19):
        recording = read_recording(tmp_path / f"{writes}.raw.h5")
        assert recording.count == min(writes // 3, 5) and not recording.complete
        assert [np.unique(frame).tolist() for frame in recording.frames()] == [[n + 1] for n in range(recording.count)]
        assert recording.readings()["time_s"].tolist() == list(range(recording.count))


@posix
def test_no_room_is_a_sentence_and_leaves_nothing_behind(tmp_path):
    script = """
record("first.raw.h5", 2)
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
try:
    record("second.raw.h5", 100)
except Error as error:
    print(error)
"""
    done = run(script, tmp_path)
    assert "second.raw.h5 could not be written" in done.stdout and "File too large" in done.stdout and not done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["first.raw.h5"]
    assert read_recording(tmp_path / "first.raw.h5").complete


@pytest.mark.parametrize(
    ("name", "value"),
    [("count", 99), ("count", -1), ("count", "a"), ("frames", ["a", "b"]), ("readings", [1.0]), ("metadata", "{}")],
)
def test_a_damaged_recording_is_refused(tmp_path, name, value):
    path = record(tmp_path / "a.raw.h5", np.ones((2, 4), np.uint8))
    with h5py.File(path, "r+") as file:
        del file[name]
        file[name] = value
    with pytest.raises(Error, match="damaged"):
        read_recording(path)


def test_a_copy_that_was_cut_short_never_gives_zeros(tmp_path):
    path = record(tmp_path / "a.raw.h5", np.ones((4, 5000), np.uint8))
    recording = read_recording(path)
    os.truncate(path, path.stat().st_size - 100)
    with pytest.raises(Error, match="cut short"):
        recording.frames()
    with pytest.raises(Error, match="damaged"):
        read_recording(path)


@pytest.mark.parametrize("dataset", ["frames", "readings"])
def test_damage_to_a_complete_recording_is_noticed(tmp_path, dataset):
    recorder = Recorder(path := tmp_path / "a.raw.h5", Header("toy", {}, (2, 5), "|u1"))
    for index in range(2):
        recorder.append(index, np.ones(5, np.uint8), {"time_s": 1.0})
    recorder.close()
    read_recording(path).verify()
    with h5py.File(path, "r+") as file:
        file[dataset][1] = 0
    for reading in ("verify", "frames"):
        with pytest.raises(Error, match=f"damaged.*its {dataset} are no longer"):
            getattr(read_recording(path), reading)()
