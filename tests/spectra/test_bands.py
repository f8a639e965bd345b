"""Which wavelengths matter, and the words for the figures."""

from dataclasses import replace

import numpy as np
import pytest

from gpupath import Error, report, spectra
from gpupath.report import spectra_search
from gpupath.report.page import write_page

QUICK = {"permutations": 3, "max_channels": 2, "top": 3, "variance_levels": [0.9]}


def test_the_band_that_tells_the_classes_apart_comes_first_in_every_fold(raman_model):
    table = raman_model.tables["bands"]
    assert table["start"][0] < 1210 < table["end"][0]
    assert (table["stability"][0], len(table), table["chosen"].sum()) == (1, 24, 3)


def test_a_model_of_the_best_bands_needs_no_other_wavelengths(raman):
    model, new = spectra.train(raman(), "cpu", best_bands=2, band_width=30), raman(20, seed=1)
    bands = model.tables["bands"].query("chosen")
    kept = np.any(
        [(start <= new.emission_nm) & (new.emission_nm <= end) for start, end in bands[["start", "end"]].values], 0
    )
    assert kept.sum() == len(model.feature_names) == 50
    cheap = replace(new, intensity=new.intensity[..., kept], emission_nm=new.emission_nm[kept])
    figures = spectra.evaluate(cheap, model, "cpu")
    assert min(model.validation.balanced_accuracy, figures.balanced_accuracy) >= 0.9
    assert figures.indeterminate_share <= 0.1


def test_bands_chosen_inside_the_folds_do_not_flatter_noise(rng):
    study = spectra.Study(5 + rng.normal(size=(80, 1, 240)), ("a",), np.arange(240), np.arange(80) % 2, np.arange(80))
    model = spectra.train(study, "cpu", best_bands=5, band_width=3, classifier="lda")
    assert model.validation.balanced_accuracy < 0.65


@pytest.mark.parametrize(
    ("options", "message"),
    [({"best_bands": 25}, "has 24 bands"), ({"best_bands": 2, "best_channels": 1}, "not both")],
)
def test_bands_that_cannot_be_had_are_refused(raman, options, message):
    with pytest.raises(Error, match=message):
        spectra.train(raman(12), "cpu", **options)


def test_the_search_of_one_channel_ranks_its_bands_and_gives_recall_by_class(raman, tmp_path):
    findings = spectra.summarise(raman(), "cpu", **QUICK)
    chapter, table = spectra_search.chapter(findings), findings.tables["search"]
    band = chapter.banner.headline.removeprefix("Best bands: ").partition(",")[0]
    assert band in table["channels"][0]
    assert table[["recall_cancer", "recall_normal"]].iloc[0].min() > 0.9
    texts = write_page([chapter], tmp_path / "search.html").read_text("utf-8").lower()
    texts += " ".join(name for each in findings.tables.values() for name in each)
    assert "sensitivity" not in texts
    assert "specificity" not in texts


def test_sensitivity_is_that_of_the_class_that_is_sought(bands):
    study = bands((20, 12), effect=1.5)
    by_name, sought = (spectra.search(study, "cpu", **QUICK, positive=name) for name in (None, "p"))
    assert set(sought["positive"]) == {"P"}
    assert sought["sensitivity"].tolist() == by_name["recall_P"].tolist() != by_name["recall_Q"].tolist()
    figures = spectra.train(study, "cpu", positive="p", sensitivity=0.9, classifier="lda").validation
    (row,) = figures.tables["pairs"].itertuples(index=False)
    assert tuple(row) == ("Q", "P", figures.sensitivity, figures.specificity)
    assert figures.sensitivity >= 0.85


def test_with_no_positive_class_a_report_gives_recall_by_name(raman_model, tmp_path):
    table = raman_model.validation.tables["pairs"]
    assert table.iloc[0].to_dict() == {"first": "cancer", "second": "normal"} | {
        f"recall_{name}": share for name, share in raman_model.validation.recall.items()
    }
    page = report.write(raman_model, tmp_path / "model.html").read_text("utf-8")
    assert "recall cancer" in page
    assert "Which wavelengths matter" in page
    assert "sensitivity" not in page.partition("Provenance")[0]


def test_each_centre_of_a_manifest_can_be_held_out(study):
    centres = [
        each._replace(known={"centre": "ab"[int(name[-1]) % 2]})
        for each, name in zip(study.origins, study.subjects, strict=True)
    ]
    figures = spectra.train(
        replace(study, origins=centres), "cpu", hold_out="centre", classifier="pls", channels=[330]
    ).validation
    assert "each of 2 values of centre left out" in figures.protocol
    assert "the file's day" in study.origins[0].known
