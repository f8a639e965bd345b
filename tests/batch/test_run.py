"""What a run writes, and what a second run does again."""

import os
import pickle
import shutil
from functools import cache

import pytest
from batch import toy
from hypothesis import given
from hypothesis import strategies as st

import gpupath
from gpupath import Error, batch
from gpupath.batch import archive, dispatch, ledger
from gpupath.pipeline import provenance


def test_each_row_gets_a_result_and_a_bad_file_fails_alone(run, tmp_path):
    manifest = toy.write_study(tmp_path, [1, "bad", 9, "bug", "5 blurred", 3])
    (manifest.parent / "5.txt").unlink()
    summary = run(manifest, toy.model(5))
    table = toy.table(tmp_path / "out")
    assert list(table)[:6] == ["path", "status", "label", "probability", "reasons", "error"]
    assert table.path.tolist() == [f"{number}.txt" for number in range(6)]
    assert table.status.tolist() == ["ok", "failed", "ok", "failed", "ok", "failed"]
    assert table.label.tolist() == ["low", "", "high", "", "indeterminate", ""]
    assert table.error[[1, 3]].tolist() == ["It is cut short.", "KeyError: 'oops'"]
    assert table.error[5] == f"There is no file {manifest.parent / '5.txt'}."
    assert (table.reasons[4], table.probability[2], table.p_high[0]) == ("it is blurred", "0.9", "0.1")
    assert gpupath.load(tmp_path / "out" / table.result[2]).objects.value.tolist() == [9]
    assert (summary.rows, summary.failed, summary.analysed) == (6, 3, 3)
    page = (tmp_path / "out" / "summary.html").read_text()
    assert all(text in page for text in ["6 specimens, 3 failed", "It is cut short.", "it is blurred", "simulated"])


def test_only_what_changed_or_failed_is_done_again(run, tmp_path):
    manifest = toy.write_study(tmp_path, [1, 2, 3, 4, 5, "bad"])
    run(manifest)
    study, first = manifest.parent, toy.table(tmp_path / "out")
    assert run(manifest).calls == ["5.txt"]
    assert toy.table(tmp_path / "out").equals(first)

    times = (study / "0.txt").stat()
    (study / "0.txt").write_text("10")
    os.utime(study / "0.txt", ns=(times.st_atime_ns, times.st_mtime_ns))
    os.utime(study / "1.txt", ns=(0, (study / "1.txt").stat().st_mtime_ns + 1000))
    (tmp_path / "out" / first.result[2]).unlink()
    os.truncate(tmp_path / "out" / first.result[3], 100)
    (study / "5.txt").write_text("6")
    summary = run(manifest)
    assert summary.calls == ["0.txt", "1.txt", "2.txt", "3.txt", "5.txt"]
    assert (summary.failed, summary.analysed) == (0, 5)


def test_other_settings_facts_or_model_mean_another_analysis(run, tmp_path, monkeypatch):
    manifest = toy.write_study(tmp_path, [3])
    (tmp_path / "blank").write_text("1")
    monkeypatch.chdir(tmp_path)  # the workers are elsewhere

    def value(*arguments, **options):
        calls = run(manifest, *arguments, **options).calls
        return calls and gpupath.load(tmp_path / "out" / toy.table(tmp_path / "out").result[0]).objects.value[0]

    assert [value(), value(gain=1), value(gain=2), value(gain=2, offset=1), value(blank="blank")] == [3, [], 6, 7, 4]
    (tmp_path / "blank").write_text("20")
    assert [value(blank="blank"), value(toy.model(1)), value(toy.model(1)), value(toy.model(2))] == [23, 3, [], 3]


def test_other_code_of_the_same_version_reuses_nothing(run, tmp_path, monkeypatch):
    manifest, step = toy.write_study(tmp_path, [1]), tmp_path / "source" / toy.NAME / "step.py"
    step.parent.mkdir(parents=True)
    monkeypatch.setattr(provenance, "_ROOT", step.parents[1])
    monkeypatch.setattr(provenance, "code_checksum", cache(provenance.code_checksum.__wrapped__))

    def analysed(code):
        step.write_text(code)
        provenance.code_checksum.cache_clear()
        return run(manifest).analysed

    assert [analysed("gain = 1"), analysed("gain = 1"), analysed("gain = 2")] == [1, 0, 1]


def test_another_version_reuses_nothing_and_refuses_the_old_workers(run, tmp_path, monkeypatch):
    manifest = toy.write_study(tmp_path, [1])
    run(manifest)
    monkeypatch.setattr(gpupath, "__version__", "99")
    with pytest.raises(Error, match=r"The worker tls://127.0.0.1:\d+ has gpupath \d.*, and this is gpupath 99"):
        run(manifest)
    assert len(toy.calls(tmp_path)) == 1


def test_a_result_that_a_killed_run_replaced_is_not_taken_for_the_recorded_one(run, tmp_path, monkeypatch):
    manifest = toy.write_study(tmp_path, [3])
    run(manifest)
    with monkeypatch.context() as patch:
        patch.setattr(ledger.Ledger, "record", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(manifest, gain=2)
    assert run(manifest).calls == ["0.txt"]


def test_a_change_inside_a_folder_or_a_companion_is_seen(run, tmp_path):
    toy.write_study(tmp_path, [])
    for name in ["tiles/deep/a.txt", "scan.oif", "scan.oif.files/plane"]:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text("1")
    (tmp_path / "in/tiles/loop").symlink_to(tmp_path / "in")
    assert run(tmp_path / "in").calls == ["scan.oif", "tiles"]
    (tmp_path / "in/tiles/.DS_Store").touch()
    assert run(tmp_path / "in").calls == []
    (tmp_path / "in/tiles/deep/a.txt").write_text("22")
    (tmp_path / "in/scan.oif.files/plane").write_text("22")
    assert run(tmp_path / "in").calls == ["scan.oif", "tiles"]


def test_one_name_in_two_folders_and_one_file_in_several_rows(run, tmp_path):
    manifest = toy.write_study(tmp_path, [1])
    (tmp_path / "0.txt").write_text("2")
    manifest.write_text("path,offset\n0.txt,\n../0.txt,\n0.txt,10\n../study/0.txt,\n0.txt,ten\n")
    assert len(run(manifest).calls) == 3
    table = toy.table(tmp_path / "out")
    assert [gpupath.load(tmp_path / "out" / file).objects.value[0] for file in table.result[:4]] == [1, 2, 11, 1]
    assert table.error[4].startswith("offset is 'ten'")


def test_a_folder_a_pattern_and_a_list(run, tmp_path):
    manifest = toy.write_study(tmp_path, [1, 2])
    study = manifest.parent
    assert run(study).source == str(manifest)
    manifest.unlink()
    for name in ["rig.toml", "Thumbs.db", ".hidden"]:
        (study / name).touch()
    for out in ["study/inside", "study/inside", "out"]:
        assert run(study, out=out).rows == 2
    assert toy.table(study / "inside").path.tolist() == ["0.txt", "1.txt"]
    assert run(tmp_path / "**" / "?.txt").calls == []
    assert toy.table(tmp_path / "out").path.tolist() == [str(study / "0.txt"), str(study / "1.txt")]
    assert run([study / "1.txt"]).rows == 1
    with pytest.raises(Error, match=r"There are no specimens in .*\*.tif"):
        run(study / "*.tif")


def test_names_stay_text(run, tmp_path):
    toy.write_study(tmp_path, [])
    (tmp_path / "in").mkdir()
    for name, content in {"=1+1": "1", "<b>.txt": "bad", "x" * 250: "2"}.items():
        (tmp_path / "in" / name).write_text(content)
    assert run(tmp_path / "in").failed == 1
    assert toy.table(tmp_path / "out").path.tolist() == ["<b>.txt", "'=1+1", "x" * 250]
    assert ".txt" not in (tmp_path / "out" / "summary.html").read_text()
    assert run(tmp_path / "in", compare=tmp_path / "out").transitions.total() == 3


def test_accuracy_counts_only_new_subjects_and_takes_a_failure_as_missed(run, tmp_path):
    rows = [
        (9, "high", "new 1"),
        (1, "HIGH ", "new 1"),
        (2, "low", "new 2"),
        ("bad", "low", "new 3"),
        ("3 blurred", "low", "new 3"),
        (8, "high", "OLD"),
        (77, "high", "renamed"),
        (7, "high", ""),
        (4, "other", "new 4"),
        (6, "", "new 4"),
    ]
    contents, labels, subjects = zip(*rows, strict=True)
    manifest = toy.write_study(tmp_path, contents, label=labels, subject=subjects)
    model = toy.model(5, ["Old"], ["sum 77"])
    summary = run(manifest, model)
    assert summary.validation.confusion.tolist() == [[1, 1, 0], [0, 2, 1]]
    assert summary.validation.balanced_accuracy == pytest.approx((1 / 2 + 2 / 3) / 2)
    assert sorted(summary.left_out.values()) == [1, 1, 2]
    assert "5 specimens of 3 subjects" in (tmp_path / "out" / "summary.html").read_text()
    assert run(manifest, model, row_subjects=True).validation.confusion[0].tolist() == [2, 1, 0]


def test_changed_verdicts_are_listed_even_if_the_archive_has_moved(run, tmp_path, monkeypatch):
    manifest = toy.write_study(tmp_path, [1, 4, 5, 9, "bad"])
    run(manifest, toy.model(3), out="old")
    manifest = shutil.move(manifest.parent, tmp_path / "moved") / manifest.name
    (manifest.parent / "4.txt").write_text("2")
    (manifest.parent / "new.txt").write_text("2")
    manifest.write_text(manifest.read_text() + "new.txt\n")
    monkeypatch.setattr(archive, "_LISTED", 2)
    summary = run(manifest, toy.model(6), compare=tmp_path / "old")
    changes = toy.table(tmp_path / "out", "changes.csv")[["path", "before", "after"]].to_numpy().tolist()
    assert changes == [["1.txt", "high", "low"], ["2.txt", "high", "low"], ["4.txt", "failed", "low"]]
    assert "3 of 5 changed" in str(summary)
    assert "All 3 are in changes.csv" in (tmp_path / "out" / "summary.html").read_text()
    assert run(manifest, toy.model(9), compare=tmp_path / "out").changed == 0
    assert run(manifest, toy.model(10), compare=tmp_path / "out").changed == 1
    run(manifest, toy.model(10))
    assert not (tmp_path / "out" / "changes.csv").exists()


def test_small_specimens_travel_in_groups_and_pixels_never_pass_the_scheduler(run, client, tmp_path, monkeypatch):
    futures, sizes, submit = [], [], client.submit

    def spy(task, **options):
        futures.append(options["key"])
        return submit(task, **options)

    def record(book, task, outcome, original=ledger.Ledger.record):
        sizes.append(len(pickle.dumps((task, outcome))))
        original(book, task, outcome)

    monkeypatch.setattr(client, "submit", spy)
    monkeypatch.setattr(ledger.Ledger, "record", record)
    run(toy.write_study(tmp_path, ["1 large"] * 3 + [1] * 147))
    assert len(futures) < 60
    assert len(sizes) == 150 and max(sizes) < 1000
    assert {tuple(call[2:]) for call in toy.calls(tmp_path)} == {("1", "1")}


@given(st.none() | st.floats(0, 1000), st.integers(1, 10**6), st.integers(1, 4000))
def test_a_group_is_never_empty_and_leaves_work_for_the_others(seconds, remaining, window):
    assert 1 <= dispatch.group_size(seconds, remaining, window) <= max(1, remaining / window)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gian": 2}, "Did you mean 'gain'"),
        ({"offset": "x"}, "offset is 'x'"),
        ({"model": "threshold 1", "gain": 2}, "trained with gain=1"),
        ({"workers": 0}, "workers is 0"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "Leave them out"),
        ({"compare": "nowhere"}, "nowhere holds no results.csv"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, options, message):
    options = options | ({"model": toy.model(1)} if "model" in options else {})
    with pytest.raises(Error, match=message):
        batch.run("toy", toy.write_study(tmp_path, [1]), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_table_that_no_run_wrote_is_not_replaced(run, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(Error, match="that no batch wrote"):
        run(toy.write_study(tmp_path, [1]), out=".")
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_a_disk_that_cannot_be_written_ends_the_run(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "results").touch()
    with pytest.raises(Error, match="cannot be written"):
        run(toy.write_study(tmp_path, [1]))


def test_a_damaged_ledger_is_named(run, tmp_path):
    (tmp_path / "out" / ".batch").mkdir(parents=True)
    (tmp_path / "out" / ".batch" / "ledger.sqlite").write_text("not a database" * 20)
    with pytest.raises(Error, match=r"ledger\.sqlite is damaged"):
        run(toy.write_study(tmp_path, [1]))
