"""Labels that come later find their recordings, and nothing goes unmentioned."""

import numpy as np
import pytest

from gpupath import Error
from gpupath.cli.join import join
from gpupath.io.joining import join_labels
from gpupath.io.manifest import read_manifest
from gpupath.io.store.recording import Header, Recorder

RECORDED = [("007", "A"), ("007", "B"), ("007", "B"), ("012", "A"), ("=p", "A"), (None, None)]
LABELS = (
    "Patient;Site;Label;Grade;Blank\n007;a ;normal;;\n007;B;HGSIL;3;w.txt\n12;A;normal;;\n=p;A;;;\n007;A;normal;;\n"
)


@pytest.fixture
def run(tmp_path):
    (folder := tmp_path / "runs" / "monday").mkdir(parents=True)
    for number, (subject, site) in enumerate(RECORDED):
        recorder = Recorder(folder / f"{number}.raw.h5", Header("toy", {}, (1, 2), "|u1", subject=subject, site=site))
        recorder.append(0, np.ones(2, np.uint8), {"time_s": 0.0})
        recorder.close("")
    (folder / "cut.raw.h5").write_bytes(b"\x89HDF")
    return folder.parent


@pytest.fixture
def save(tmp_path):
    def save(text):
        (tmp_path / "labels.csv").write_text(text)
        return tmp_path / "labels.csv"

    return save


def test_a_manifest_is_made_and_both_sides_leftovers_are_listed(run, save, tmp_path, capsys):
    (tmp_path / "study").mkdir()
    join(save(LABELS), run, out=(out := tmp_path / "study" / "manifest.csv"), subject_column="patient")
    rows = read_manifest(out)
    assert [(row.name, row.subject, row.label) for row in rows] == [
        (f"../runs/monday/{number}.raw.h5", "007", label) for number, label in enumerate(["normal", "HGSIL", "HGSIL"])
    ]
    assert rows[1].columns == {"site": "B", "grade": "3", "blank": str(out.parent / "../w.txt")}
    printed = capsys.readouterr().out
    for line in [
        "line 4: subject '12', site 'A'",
        "3.raw.h5: subject '012', site 'A' is not in the table (line 4 is spelt nearly so)",
        "4.raw.h5: subject '=p', site 'A' has no label on line 5",
        "5.raw.h5: was recorded with no subject",
        "cut.raw.h5: cannot be read",
        "3 recording(s) have a label",
    ]:
        assert line in printed


def test_a_label_goes_to_all_of_a_subject_s_sites_only_when_asked(run, save):
    labels = save("subject,label\n007,a\n=p,b\n")
    with pytest.raises(Error, match="--by-subject"):
        join_labels(labels, run)
    joined = join_labels(labels, run, by_subject=True)
    assert (joined.manifest["label"].tolist(), joined.unmatched_rows) == (list("aaab"), {})
    assert join_labels(save("subject,site,label\n007,,a\n"), run).manifest.empty


@pytest.mark.parametrize(
    ("text", "out", "message"),
    [
        ("subject,site,label\n007,A,a\n007,a,b\n", "m.csv", "lines 2 and 3 are both for .* differ in label"),
        ("subject,sites,label\n007,A,a\n", "m.csv", "Did you mean 'site'"),
        ("subject,site,label\n8,A,a\n", "m.csv", "was not written"),
        ("subject,site,label\n007,A,a\n", "labels.csv", "is the input"),
    ],
)
def test_faults_are_named_and_write_nothing(run, save, tmp_path, text, out, message):
    with pytest.raises(Error, match=message):
        join(labels := save(text), run, out=tmp_path / out, overwrite=True)
    assert ([*tmp_path.glob("*.csv")], labels.read_text()) == ([labels], text)
