import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from live import toy

from gpupath.cli import main
from gpupath.io.manifest import read_manifest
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
    first, killed = read_manifest(tmp_path / "out/session.csv")
    assert first.path.exists() and (killed.path, killed.columns["verdict"]) == (second, "unfinished")
    assert main(["toy", *arguments]) == 1
    assert main(["toy", *arguments, "--resume"]) == 0
    np.testing.assert_array_equal(read_recording(tmp_path / "out/specimen-0004.raw.h5").frames(), toy.truth(4))


def test_a_check_names_every_instrument_takes_a_frame_and_records_nothing(tmp_path, capsys, monkeypatch):
    assert main(["toy", *command(tmp_path, "--check")]) == 0
    out = capsys.readouterr().out
    assert "gpupath,simulated stage" in out and "6 x 10 uint16" in out and not (tmp_path / "out").exists()

    wrong = {"camera": {"resource": "TCPIP:127.0.0.1:5025"}, "meter": {"resource": "simulted"}}
    assert main(["toy", *command(tmp_path, "--check", "--json", **wrong)]) == 1
    lines = {line["what"]: line for line in map(json.loads, capsys.readouterr().out.splitlines())}
    assert lines["stage"]["ok"] and all("VISA resource name" in lines[name]["text"] for name in wrong)

    for value, word in ((4095, "saturated"), (7, "empty")):
        monkeypatch.setattr(toy, "truth", lambda *_, value=value: np.full((4, *toy.SHAPE), value))
        assert main(["toy", *command(tmp_path, "--check")]) == 1
        assert word in capsys.readouterr().out


def test_the_console_gives_its_address_on_one_line_and_keeps_it_out_of_json(tmp_path, capsys):
    assert main(["toy", *command(tmp_path, "--console", "--count", "2", "--json")]) == 0
    out, err = capsys.readouterr()
    assert [json.loads(line)["status"] for line in out.splitlines()] == ["ok", "ok"]
    assert len(re.findall(r"^Console: http://127\.0\.0\.1:\d+/[\w-]{32}/$", err, re.MULTILINE)) == 1


def test_no_text_of_a_user_is_obeyed_by_the_terminal(tmp_path, capsys, monkeypatch):
    keys, escape = iter(["", "", "", "q"]), "\x1b]0;title\x07"
    monkeypatch.setattr("builtins.input", lambda: next(keys))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(toy, "on_frame", lambda index: getattr(toy, escape))
    assert main(["toy", *command(tmp_path, "--subject", escape, "--site", escape)]) == 1
    out, err = capsys.readouterr()
    assert "\x1b" not in out + err and "\\x1b]0;title" in err and "\\x1b]0;title" in out


FILLING = """
import resource, sys
from live import toy
from gpupath.cli import main
toy.register()
for room in (2**30, *range(0, 40_000, 5000)):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    print("status", main(["toy", *sys.argv[1:], "--resume"]), file=sys.stderr)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on a file's size")
def test_a_disk_that_is_full_at_any_level_ends_a_run_in_one_error(tmp_path):
    arguments = [sys.executable, "-c", FILLING, *command(tmp_path, "--count", "2")]
    done = subprocess.run(arguments, capture_output=True, text=True, cwd=Path(__file__).parents[1], check=True)
    endings = re.findall(r"(.*)\nstatus (\d+)", done.stderr)
    assert {status for _, status in endings} == {"0", "1"} and "Traceback" not in done.stderr
    assert all(re.match("gpupath: .* could not be written", last) for last, status in endings if status == "1")
    for row in read_manifest(tmp_path / "out/session.csv"):
        assert read_recording(row.path).complete
