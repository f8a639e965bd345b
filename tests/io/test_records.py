import json
import sys

import h5py
import numpy as np
import pandas as pd
import pytest

import gpupath
from gpupath.io.store import hdf5
from gpupath.learn import validation
from gpupath.learn.classifier import Classifier
from gpupath.records import Model, Result, Verdict


@pytest.fixture
def result():
    objects = pd.DataFrame({"id": [1, 70_000], "cut": [True, False], "size": [1.5, np.nan], "note": ["é", "=1+1"]})
    verdict = Verdict.of({"a/b": 0.3, "NA": 0.7}, ["too few nuclei"])
    arrays = {"labels": np.arange(2**17, dtype=np.int32).reshape(2, 256, 256), "names": np.array(["330", "ü"])}
    return Result("volume", verdict, objects, {"x": 1.0}, {"none": objects[:0]}, arrays, {}, {}, {"read": 0.1}, {})


def test_a_result_comes_back_as_it_was_saved(result, tmp_path):
    result.save(tmp_path / "r.h5")
    loaded = gpupath.load(tmp_path / "r.h5")
    assert loaded.verdict == result.verdict
    pd.testing.assert_frame_equal(loaded.objects, result.objects)
    assert list(loaded.tables["none"]) == list(result.objects)
    np.testing.assert_equal(loaded.arrays, result.arrays)


def test_a_model_predicts_the_same_after_saving(rng, tmp_path):
    labels, subjects = np.repeat(["a", "b", "c"], 8), np.arange(24).astype(str)
    x = rng.normal(size=(24, 3)) + 3 * np.repeat(np.eye(3), 8, axis=0)
    classifier = Classifier().fit(x, labels, subjects)
    figures = validation.score("on itself", list("abc"), labels, subjects, classifier.predict_proba(x), np.zeros(24))
    model = Model("volume", list("abc"), list("xyz"), classifier.to_tree(), {}, figures, ["s"], True, {}, {})
    model.save(tmp_path / "m.h5")
    loaded = gpupath.load(tmp_path / "m.h5")
    assert loaded.identity == model.identity
    assert loaded.validation.summary() == figures.summary()
    np.testing.assert_array_equal(Classifier.from_tree(loaded.parameters).predict_proba(x), classifier.predict_proba(x))


def test_saving_never_overwrites_unasked(result, tmp_path):
    path = tmp_path / "r.h5"
    path.write_text("precious")
    with pytest.raises(gpupath.Error, match="exists already"):
        result.save(path)
    assert path.read_text() == "precious"
    result.save(path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path]


def test_a_newer_format_is_refused_by_name(result, tmp_path):
    result.save(tmp_path / "r.h5")
    with h5py.File(tmp_path / "r.h5", "r+") as file:
        file.attrs["gpupath_format"] = 99
    with pytest.raises(gpupath.Error, match="result in format 99"):
        gpupath.load(tmp_path / "r.h5")


@pytest.mark.parametrize("columns", [0, 1, 3000])
def test_tables_of_any_width(result, tmp_path, rng, columns):
    result.objects = pd.DataFrame({f"feature é {index}": rng.random(3) for index in range(columns)})
    result.tables = {
        name: pd.DataFrame({"class": ["a", ""], "n": [1, 2]}).set_index("class") for name in ("", ".", "/")
    }
    result.save(tmp_path / "r.h5")
    loaded = gpupath.load(tmp_path / "r.h5")
    pd.testing.assert_frame_equal(loaded.objects, result.objects)
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(loaded.tables[name], table)


@pytest.mark.parametrize(("low", "high"), [(0, 200), (0, 90_000), (-1, 5)])
def test_h5py_alone_reads_a_result(result, tmp_path, rng, low, high):
    result.arrays["labels"] = labels = rng.integers(low, high, (7, 200, 230), np.int32)[:, ::-1]
    result.save(tmp_path / "r.h5")
    with h5py.File(tmp_path / "r.h5") as file:
        assert json.loads(file["metadata"][()])["verdict"]["label"] == "indeterminate"
        assert file["objects"]["id"].tolist() == [1, 70_000]
        np.testing.assert_array_equal(file["arrays/labels"], labels)
    np.testing.assert_array_equal(gpupath.load(tmp_path / "r.h5").arrays["labels"], labels, strict=True)


def link(file, other):
    file["arrays/labels"] = h5py.ExternalLink(other, "x")


def storage(file, other):
    file.create_dataset("arrays/labels", (4,), "u1", external=[(other, 0, 4)])


def virtual(file, other):
    layout = h5py.VirtualLayout((4,), "u1")
    layout[:] = h5py.VirtualSource(other, "x", (4,))
    file.create_virtual_dataset("arrays/labels", layout)


def plug_in(file, other):
    file.create_dataset("arrays/labels", (4,), "u1", compression=32001, allow_unknown_filter=True)


def hollow(file, other):
    file.create_dataset("arrays/labels", (2**30,), "u1", chunks=(1024,))


def table(file, other):
    del file["objects"]
    file["objects"] = file["arrays/labels"] = [1, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (link, "in another file"),
        (storage, "in another file"),
        (virtual, "in another file"),
        (plug_in, "plug-in for filter 32001"),
        (hollow, "declares 1,073,741,824 bytes"),
        (table, "/objects is no longer what was written"),
    ],
)
def test_a_stranger_s_file_is_refused(result, tmp_path, change, message):
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["x"] = np.arange(4, dtype="u1")
    result.save(tmp_path / "r.h5")
    with h5py.File(tmp_path / "r.h5", "r+") as file:
        del file["arrays/labels"]
        change(file, str(tmp_path / "other.h5"))
    with pytest.raises(gpupath.Error, match=message):
        gpupath.load(tmp_path / "r.h5")


def test_a_file_cut_short_is_refused(result, tmp_path):
    result.save(path := tmp_path / "r.h5")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(gpupath.Error, match="cut short"):
        gpupath.load(path)


def test_a_notebook_shows_names_as_text(result):
    result.verdict, result.provenance = Verdict.of({"<b>": 0.9, "x": 0.1}), {"input": "<b>.tif", "simulated": True}
    result.objects["<b>"] = "<b>"
    model = Model("volume", ["<b>", "x"], [], {}, {}, None, ["s"], True, {}, {})
    for html, count in [(result._repr_html_(), 6), (model._repr_html_(), 1)]:
        assert "<b>" not in html
        assert html.count("&lt;b&gt;") == count
        assert "(simulated)" in html


def test_a_part_of_the_wrong_kind_is_refused(result, tmp_path):
    result.objects = [1, 2]
    result.save(tmp_path / "r.h5")
    with pytest.raises(gpupath.Error, match="result's objects lacks a part, or has one of the wrong kind"):
        gpupath.load(tmp_path / "r.h5")


def test_damage_anywhere_in_the_data_is_noticed(result, tmp_path):
    result.save(path := tmp_path / "r.h5")
    sound = path.read_bytes()
    with h5py.File(path) as file:
        stored = [each.id for name, each in hdf5.datasets(file).items() if name != "metadata" and each.size]
        places = [each.get_offset() or each.get_chunk_info(0).byte_offset + 5 for each in stored]
    assert len(places) > 1
    for place in [*places, sound.index(b'"volume"') + 1]:
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :])
        with pytest.raises(gpupath.Error, match="damaged"):
            gpupath.load(path)


@pytest.mark.parametrize("top", [-5, 200, 300, 70_000, 2**31 - 1])
@pytest.mark.parametrize("plain_zlib", [False, True])
def test_a_label_image_comes_back_whole_with_either_compressor(tmp_path, monkeypatch, top, plain_zlib):
    labels = np.arange(3 * 200 * 200, dtype=np.int32).reshape(3, 200, 200) // 7 % 5
    labels[1, 2, 3] = top
    monkeypatch.setattr(hdf5, "_compressor", hdf5._compressor.__wrapped__)
    if plain_zlib:
        monkeypatch.setitem(sys.modules, "imagecodecs", None)
    hdf5.write_tree(tmp_path / "r.h5", "result", {"arrays": {"labels": labels[..., ::-1], "other": labels}})
    with hdf5.opened(tmp_path / "r.h5") as file:
        arrays = hdf5.read_tree(file, without=["arrays/other"])["arrays"]
    np.testing.assert_array_equal(arrays["labels"], labels[..., ::-1], strict=True)
    assert arrays["other"] is None
