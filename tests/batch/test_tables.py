"""A run's folder as tables, and as a comparison of groups."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from batch import toy

import gpupath
from gpupath import Error
from gpupath.cli import main
from gpupath.export import export, table
from gpupath.io.tables import frames
from gpupath.report.compare import compare

COLUMNS = {
    "label": ["low", "low", "High", "high", "high", "low", "low"],
    "subject": ["007", "007", "Bo", "Bo", "Cy", "Di", "Ed"],
    "Age (y)": [40, 40, 61, 61, "", 35, 50],
    "status": ["=1+1", "b", "a", "a", "a", "a", "a"],
    "value": list("uvwxyzz"),
}


@pytest.fixture
def folder(run, tmp_path):
    run(toy.write_study(tmp_path, [1, 2, 30, "31 blurred", 34, 4, "bad"], **COLUMNS), toy.model(10))
    return tmp_path / "out"


def test_every_column_of_the_manifest_is_carried_along(folder):
    assert toy.table(folder).loc[0, ["age_y", "manifest_status", "value"]].tolist() == ["40", "'=1+1", "u"]
    objects = table(folder, "objects")
    assert objects["object_value"].tolist() == [1, 2, 30, 31, 34, 4]
    assert objects.loc[0, ["subject", "label", "age_y", "manifest_status", "verdict"]].tolist() == [
        "007",
        "low",
        40,
        "=1+1",
        "low",
    ]
    assert table(folder, "specimens")["verdict"].tolist() == [
        "low",
        "low",
        "high",
        "indeterminate",
        "high",
        "low",
        "failed",
    ]


def test_a_subject_has_one_row_and_one_verdict(folder):
    subjects = table(folder, "subjects").set_index("subject")
    assert subjects["verdict"].to_dict() == {"007": "low", "Bo": "high", "Cy": "high", "Di": "low", "Ed": "failed"}
    assert subjects.loc["007", ["specimens", "age_y", "value", "total"]].tolist() == [2, 40, "u; v", 1.5]


@pytest.mark.parametrize("part", ["objects", "specimens", "subjects"])
def test_files_hold_what_python_gives(folder, tmp_path, monkeypatch, part):
    monkeypatch.setattr(frames, "_ROWS_AT_ONCE", 2)
    assert main(["export", str(folder), str(tmp_path / "t.parquet"), "--part", part]) == 0
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.parquet"), table(folder, part), check_dtype=False)
    text = pd.read_csv(export(folder, tmp_path / "t.csv", part), dtype=str)
    assert text.loc[0, "subject"] == "007" and text.loc[0, "manifest_status"].startswith("'=1+1")
    with pytest.raises(Error, match="is the input"):
        export(folder, folder / "results.csv", part, overwrite=True)


def test_parts_with_other_columns_are_joined(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "_ROWS_AT_ONCE", 1)
    frames.write_frames([pd.DataFrame({"a": [1]}), pd.DataFrame({"b": ["x"], "a": [0.5]})], tmp_path / "t.csv")
    assert pd.read_csv(tmp_path / "t.csv").fillna("").to_dict("list") == {"a": [1, 0.5], "b": ["", "x"]}


def test_groups_are_compared_by_subject(folder, tmp_path):
    (tmp_path / "arms.csv").write_text("Subject;Arm\n007;<b>\nbo;B\nCy;B\nDi;<b>\n")
    comparison = compare(folder, "Arm", tmp_path / "paper", labels=tmp_path / "arms.csv")
    (row,) = comparison.table.itertuples()
    assert (row.feature, row.subjects, row.mean, row.mean_against) == ("total", 2, (1.5 + 4) / 2, (30 + 34) / 2)
    page = (tmp_path / "paper" / "comparison.html").read_text("utf-8")
    assert (
        "a fault 1" in page
        and "<b>" not in page
        and "&lt;b&gt;" in (tmp_path / "paper" / "features.svg").read_text("utf-8")
    )
    with pytest.raises(Error, match="Did you mean 'label'"):
        compare(folder, "lable")


def test_a_folder_of_the_first_release_and_its_model_are_exported(tmp_path):
    kept = Path(__file__).parents[1] / "io" / "format1"
    for name in ("spectra.result.h5", "spectra.raw.h5", "spectra.model.h5"):
        shutil.copy(kept / name, tmp_path)
    assert table(tmp_path, "specimens")["verdict"].tolist() == [gpupath.load(kept / "spectra.result.h5").verdict.label]
    model = gpupath.load(kept / "volume.model.h5")
    assert table(kept / "volume.model.h5").loc[0, "value"] == model.validation.balanced_accuracy
    assert table(model, "confusion").select_dtypes("number").sum().sum() == len(model.subjects)
