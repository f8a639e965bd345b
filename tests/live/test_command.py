import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from live import toy

from gpupath.cli import main
from gpupath.io.store.recording import read_recording


def command(tmp_path, *more, **rig):
    return ["live", str(toy.rig(tmp_path, **rig)), "--out", str(tmp_path / "out"), "--device", "cpu", *more]


def test_json_gives_a_line_a_specimen_and_a_failure_shows_in_the_status(tmp_path, capsys):
    faults = {"faults": [{"kind": "drop", "specimen": 2}]}
    assert main(["toy", *command(tmp_path, "--count", "3", "--json", "--subject", "007", simulation=faults)]) == 1
    out, err = capsys.readouterr()
    lines = [json.loads(line) for line in out.splitlines()]
    assert [(line["name"], line["status"]) for line in lines] == [
        ("007-0001", "ok"),
        ("007-0002", "failed"),
        ("007-0003", "ok"),
    ]
    assert lines[2]["label"] == ("odd" if toy.truth(3).sum() % 2 else "even")
    assert err.endswith("gpupath: 1 of 3 specimens failed.\n")


def test_with_no_terminal_a_count_is_needed(tmp_path, capsys):
    assert main(["toy", *command(tmp_path)]) == 1
    assert "--count N" in capsys.readouterr().err


def test_an_operator_names_and_starts_each_specimen(tmp_path, capsys, monkeypatch):
    keys = iter(["Ann", "left", "", "", "[bold]right", "", "q"])
    monkeypatch.setattr("builtins.input", lambda: next(keys))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    assert main(["toy", *command(tmp_path)]) == 0
    out, err = capsys.readouterr()
    assert [line.partition(":")[0] for line in out.splitlines()] == ["Ann-left-0001", "Ann-_bold_right-0002"]
    assert "Subject [Ann]:" in err


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_run_that_is_killed_keeps_its_frames_and_can_be_resumed(tmp_path):
    arguments = command(
        tmp_path,
        "--count",
        "2",
        simulation={"faults": [{"kind": "stall", "specimen": 2, "frame": 3}]},
        camera={"timeout_s": 100},
    )
    second, deadline = tmp_path / "out/specimen-0002.raw.h5", time.monotonic() + 100
    with subprocess.Popen([sys.executable, "-P", toy.__file__, *arguments], stdout=subprocess.DEVNULL) as process:
        try:
            while not (second.exists() and read_recording(second).count == 3):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
        finally:
            process.kill()
    assert not read_recording(second).complete
    np.testing.assert_array_equal(read_recording(second).frames(), toy.truth(2)[:3])
    assert main(["toy", *arguments]) == 1
    assert main(["toy", *arguments, "--resume"]) == 0
    np.testing.assert_array_equal(read_recording(tmp_path / "out/specimen-0004.raw.h5").frames(), toy.truth(4))
