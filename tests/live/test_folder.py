import os
import sys
import threading
import time
from types import SimpleNamespace

import pandas as pd
import pytest

from gpupath import Error
from gpupath.io.manifest import read_manifest
from gpupath.live.folder import Watching


@pytest.fixture
def watch(session, tmp_path):
    (tmp_path / "in").mkdir()

    def open_session(keys=""):
        (tmp_path / "watch.toml").write_text(f"[folder]\npath = 'in'\nsettle_s = 0.15\n{keys}")
        return session(tmp_path / "watch.toml")

    return open_session


def totals(opened, write=lambda: None):
    writer = threading.Thread(target=write)
    writer.start()
    outcome = opened.acquire().result()
    writer.join()
    return outcome.name, outcome.result.objects.total.tolist()


@pytest.mark.skipif(sys.platform not in ("linux", "win32"), reason="the system does not tell who is writing")
def test_a_file_is_not_read_while_its_writer_pauses(watch, tmp_path):
    def write():
        with (tmp_path / "in/site.txt").open("w") as file:
            print("1 2", file=file, flush=True)
            time.sleep(0.6)
            print("3 4", file=file)

    assert totals(watch(), write) == ("site-0001", [10])


def test_drafts_empty_files_and_other_names_are_passed_over(watch, tmp_path):
    for name, text in {"a.txt.part": "1", ".b.txt": "2", "c.txt": "", "d.log": "3", "E.TXT": "4"}.items():
        (tmp_path / "in" / name).write_text(text)
    assert totals(watch("pattern = '*.txt*'")) == ("E-0001", [4])


def test_a_file_that_changes_later_is_analysed_again(watch, tmp_path):
    (tmp_path / "in/old.txt").write_text("1")
    opened = watch("existing = false")
    assert totals(opened, lambda: (tmp_path / "in/a.txt").write_text("5")) == ("a-0001", [5])
    assert totals(opened, lambda: (tmp_path / "in/a.txt").write_text("5 6")) == ("a-0002", [11])


def test_a_folder_of_files_waits_for_their_number(watch, tmp_path):
    (tmp_path / "in/stack").mkdir()
    (tmp_path / "in/stack/z1.txt").write_text("1")
    with pytest.raises(Error, match="how many `files` make a specimen"):
        watch().acquire()

    def write():
        time.sleep(0.5)
        (tmp_path / "in/stack/z2.txt").write_text("2")

    assert totals(watch("files = 2"), write) == ("stack-0001", [1, 2])


@pytest.mark.skipif(sys.platform != "linux", reason="leases are Linux's")
def test_a_file_on_nfs_is_read_although_its_lease_is_refused(watch, tmp_path, monkeypatch):
    def refuse(*_):
        raise BlockingIOError

    mounts = [SimpleNamespace(mountpoint=at, fstype=kind) for at, kind in (("/", "ext4"), (str(tmp_path), "nfs4"))]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    monkeypatch.setattr("fcntl.fcntl", refuse)
    (tmp_path / "in/a.txt").write_text("5")
    opened = watch()
    time.sleep(0.2)
    assert opened.acquire(wait=False).result().result.objects.total.tolist() == [5]


def test_a_file_is_of_the_subject_who_was_named_when_it_appeared(watch, tmp_path):
    opened = watch()
    assert opened.acquire("first", wait=False) is None
    (tmp_path / "in/a.txt").write_text("5")
    assert opened.acquire("second").result().subject == "first"
    (tmp_path / "in/b.txt").write_text("6")
    assert opened.acquire("second").result().subject == "second"


@pytest.mark.parametrize(
    ("names", "name", "found"),
    [
        ("{subject}_{site}_*.tif", "P-01_left lobe_2_b.TIF", {"subject": "P-01", "site": "left lobe"}),
        ("scan {subject}", "scan 007", {"subject": "007"}),
        ("{subject}_{site}.tif", "P_01_left.tif", {}),
        ("*_{subject}_*", "a_b_c_d", {}),
    ],
)
def test_a_name_gives_its_subject_and_site_only_if_it_can_be_read_one_way(names, name, found):
    assert Watching(path=".", names=names).named_in(name) == found


def test_a_resumed_run_leaves_earlier_specimens_with_their_subjects(watch, session, tmp_path):
    for name, text in {"done.txt": "1", "failed.txt": "no number", "replaced.txt": "3"}.items():
        (tmp_path / "in" / name).write_text(text)
    first = watch()
    assert sum(first.acquire("A").result().result is None for _ in range(3)) == 1
    table = pd.read_csv(first.log.path, dtype=str).assign(label="benign")
    table.to_csv(first.log.path, index=False)
    os.utime(tmp_path / "in/replaced.txt", (time.time() + 5,) * 2)

    resumed = session(tmp_path / "watch.toml", options={"resume": True})
    assert [resumed.acquire("B").result().recording.stem for _ in range(2)] == ["failed", "replaced"]
    assert resumed.acquire("B", wait=False) is None
    rows = {row.path.stem: (row.subject, row.label) for row in read_manifest(resumed.log.path)}
    assert rows == {"done": ("A", "benign"), "failed": ("A", "benign"), "replaced": ("B", None)}
