import h5py
import numpy as np
import pandas as pd
import pytest

import gpupath
from gpupath.io.records import Model, Result, Verdict
from gpupath.learn import validation
from gpupath.learn.classifier import Classifier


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
    classifier = Classifier.fit(x, labels, subjects)
    figures = validation.score("on itself", list("abc"), labels, subjects, classifier.probabilities(x), np.zeros(24))
    model = Model("volume", list("abc"), list("xyz"), classifier.to_tree(), {}, figures, ["s"], True, {}, {})
    model.save(tmp_path / "m.h5")
    loaded = gpupath.load(tmp_path / "m.h5")
    assert loaded.identity == model.identity
    assert loaded.validation.summary() == figures.summary()
    np.testing.assert_array_equal(Classifier.from_tree(loaded.parameters).probabilities(x), classifier.probabilities(x))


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
        file.attrs["gpupath_format"] = 2
    with pytest.raises(gpupath.Error, match="result in format 2"):
        gpupath.load(tmp_path / "r.h5")
