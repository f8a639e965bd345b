"""From a study's table to the report of a test on new subjects."""

import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from gpupath import Error, spectra
from gpupath.cli import main
from gpupath.export import export
from gpupath.report.numbers import plotted
from gpupath.report.page import figure

CLASSES = ["+", "正常\x1b[31m"]


def write_study(path, first, count):
    """Two sites a subject."""
    rng, axis, numbers = np.random.default_rng(first), np.arange(500, 540), np.repeat(first + np.arange(count), 2)
    band = np.exp(-(((axis - 520) / 5) ** 2))
    heights = 1 + 0.3 * (numbers % 2) + rng.normal(0, 0.1, len(numbers))
    values = 100 + axis / 5 + 100 * np.outer(heights, band) + rng.normal(size=(len(numbers), len(axis)))
    whose = pd.DataFrame({"subject": [f"Zorn{n}" for n in numbers], "label": np.array(CLASSES)[numbers % 2]})
    whose.join(pd.DataFrame(values, columns=axis)).to_csv(path, index=False)
    return path


def embedded(page, kind):
    return [base64.b64decode(each) for each in re.findall(rf"data:{re.escape(kind)};base64,([\w+/=]+)", page)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Secret")
    study = write_study(folder / "study.csv", 0, 16)
    spectra.train(study, "cpu", positive="+", sensitivity=0.9).save(folder / "model.h5")
    spectra.train(study, "cpu", classifier="svm").save(folder / "other.h5")
    return folder


def test_evaluate_writes_tables_and_a_page_that_names_nobody(folder, tmp_path, capsys):
    new, out = write_study(folder / "new.csv", 100, 10), tmp_path / "test"
    options = ["--model", folder / "model.h5", "--against", folder / "other.h5", "--prevalence", 0.1, "--out", out]
    assert main(["spectra", "evaluate", *map(str, [new, *options])]) == 0
    assert "\x1b" not in capsys.readouterr().out
    own, other = (spectra.evaluate(new, folder / name, "cpu") for name in ("model.h5", "other.h5"))
    figures, gains = (pd.read_csv(out / f"{name}.csv", index_col=0)["value"] for name in ("statistics", "differences"))
    assert figures[["sensitivity", "specificity"]].tolist() == pytest.approx([own.sensitivity, own.specificity])
    assert gains["AUC"] == pytest.approx(own.auc - other.auc) and figures.index.str.contains("predictive").sum() == 2
    assert pd.read_csv(out / "confusion.csv", index_col=0).sum(axis=1).tolist() == [10, 10]
    assert pd.read_csv(out / "subjects.csv")["subject"].tolist() == [f"Zorn{n}" for n in range(100, 110)]

    page = (out / "report.html").read_text("utf-8")
    pictures, tables = embedded(page, "image/svg+xml"), embedded(page, "text/csv")
    assert "正常" in "".join(ElementTree.fromstring(pictures[0]).itertext())
    assert "ROC" in pd.read_csv(io.BytesIO(tables[0]))["panel"].tolist()
    assert "Against the other model" in page and "margin = 0" in page
    words = re.sub(r"base64,[\w+/=]+", "", page).encode()
    assert not re.search(b"Zorn1|Secret|new.csv", b"".join([words, *pictures, *tables]))


def test_a_class_that_the_new_subjects_lack_is_named(folder):
    validation = spectra.evaluate(write_study(folder / "one.csv", 100, 1), folder / "model.h5", "cpu")
    assert f"No case was of {CLASSES[1]}" in str(validation) and "nan" not in str(validation)


def test_a_saved_model_holds_no_path_and_still_spares_its_study(folder):
    assert not re.search(b"Zorn|Secret|study.csv", (folder / "model.h5").read_bytes())
    with pytest.raises(Error, match="is an input of the model"):
        export(folder / "model.h5", folder / "study.csv", overwrite=True)


def test_a_plot_s_numbers_name_their_groups():
    axes = (plot := figure()).add_subplot()
    axes.scatter([0.1, 0.9], [5, 6])
    axes.set_xticks([0, 1], ["+", "-"])
    assert plotted(plot)[["x", "y"]].to_numpy().tolist() == [["+", 5], ["-", 6]]
