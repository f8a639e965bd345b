import sys
import threading
import time

import pytest

from gpupath import Error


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
