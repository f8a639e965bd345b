"""The thumbnails of a run's page, and what the page keeps to itself."""

import base64
import io
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from batch import toy
from PIL import Image

from gpupath import Error
from gpupath.batch import gallery
from gpupath.batch.job import Receipt
from gpupath.batch.ledger import Entry
from gpupath.batch.thumbnails import SIDE_PX, thumbnail
from gpupath.export import export, table
from gpupath.learn.validation import score
from gpupath.report import names
from gpupath.report.batch import Summary, write_summary


@pytest.mark.parametrize("pixels", [np.full((900, 300), np.nan), np.eye(500) * 1e6, np.ones((40, 400, 3), np.uint8)])
def test_any_preview_becomes_a_small_picture(pixels):
    jpeg = base64.b64decode(thumbnail(SimpleNamespace(preview=lambda: pixels)))
    assert max(Image.open(io.BytesIO(jpeg)).size) == SIDE_PX


def test_outliers_come_first_and_only_the_first_hundred_are_unfolded(tmp_path, rng):
    features = [{"size": size, "same": 1.0, "lacking": np.nan, "kurtosis": 9**size} for size in rng.normal(size=250)]
    features[76]["size"], features[199]["same"] = -40, 2
    receipts = [Receipt(label="<b>", features=each, thumbnail="AAAA") for each in features] + [Receipt("It is cut.")]
    entries = [Entry("Ann.tif", "/Lee/Ann.tif", None, None, None, each, {}) for each in receipts]
    book = SimpleNamespace(entries=lambda number=None: entries[number - 1 : number] if number else entries)
    summary = Summary("toy", "", tmp_path, None, {}, None)
    page = write_summary(summary, tmp_path / "page.html", gallery.cards(book)).read_text("utf-8")
    rows = re.findall(r">row (\d+)\n&lt;b&gt;", page)
    assert rows[:2] == ["77", "200"] and sorted(map(int, rows)) == list(range(1, 251))
    assert page.count("class=marked") == 2 and page.count('"cards" open') == 1 and "Ann" not in page


@pytest.mark.parametrize("subject", ["Ann Lee", "LEE, Ann", "scans/ann_lee.tif"])
def test_a_part_of_a_name_in_any_of_a_specimen_s_files_is_withheld(subject):
    text = names.shareable("/x/lee_2.tif differs from /x/Lee-mask.ome.tif by 0.5 um.", "lee_2.tif", subject)
    assert text == "the specimen differs from a file by 0.5 um."


def test_a_row_that_is_its_own_subject_is_one_in_the_tables_and_is_not_named(run, tmp_path):
    manifest = toy.write_study(tmp_path, [1, 9, "bad"], label=["low", "high", "low"])
    trained = toy.model(5, subjects=[str(manifest.with_name("0.txt"))])
    assert run(manifest, trained, row_subjects=True).left_out == {"the model was trained on the subject": 1}
    assert table(tmp_path / "out", "subjects")["verdict"].tolist() == ["low", "high", "failed"]
    assert "2.txt" not in (tmp_path / "out" / "summary.html").read_text("utf-8")


def test_an_export_replaces_neither_the_manifest_nor_a_file_that_failed(run, tmp_path):
    manifest = toy.write_study(tmp_path, [1])
    manifest.with_name("bad.csv").write_text("bad")
    manifest.write_text("path\n0.txt\nbad.csv\n")
    run(manifest)
    for path in (manifest, manifest.with_name("bad.csv")):
        with pytest.raises(Error, match="is the input"):
            export(tmp_path / "out", path, "specimens", overwrite=True)


def test_a_doubtful_model_is_called_so_in_the_table_and_on_the_page(run, tmp_path):
    labels, shares = np.array(["high", "low"] * 2), np.eye(2)[[0, 1, 0, 0]]
    validation = score("four", ["high", "low"], labels, np.arange(4), shares, np.zeros(4))
    summary = run(toy.write_study(tmp_path, [1]), replace(toy.model(5), validation=validation))
    texts = str(summary), toy.table(tmp_path / "out").cautions[0], (tmp_path / "out" / "summary.html").read_text()
    assert all("may be no better than chance" in text for text in texts)
