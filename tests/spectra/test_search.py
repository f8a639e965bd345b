from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from spectra import reference

from gpupath import Error, spectra
from gpupath.cli import main
from gpupath.spectra.selection.searching import shuffled


@pytest.mark.parametrize("covariance", ["own", "pooled"])
def test_every_row_is_that_of_the_plain_search(bands, covariance):
    study = bands((14, 10))
    table = spectra.search(study, "cpu", max_channels=2, permutations=4, covariance=covariance, top=2, positive="Q")
    assert len(table) == 6 * 4
    positive, pooled = study.labels == "Q", covariance == "pooled"
    labellings = np.vstack([positive, shuffled(positive, study.subjects, 4, 0)])
    for row in table.to_dict("records"):
        x = np.hstack([study.intensity[:, study.channels.index(name)] for name in row["channels"]])
        assert reference.agrees(row, reference.row(x, labellings, row["variance_level"], pooled))
        assert np.isnan(row["loo_sensitivity"]) == (row["rank"] > 2)
        if row["rank"] <= 2:
            scores = reference.components(x, row["variance_level"])[:, np.array(row["components"]) - 1]
            called = reference.left_out_calls(scores, positive, pooled)
            assert (row["loo_sensitivity"], row["loo_specificity"]) == (
                called[positive].mean(),
                (~called[~positive]).mean(),
            )


def test_the_informative_channel_wins_and_the_gain_of_fluorescence_is_ignored(bands, rng):
    study = replace(bands((30, 30), effect=3), channels=(250, 260, 270))
    table = spectra.search(study, "cpu", permutations=10, rayleigh_nm=0)
    assert 260 in table["channels"][0]
    assert table["merit"].is_monotonic_decreasing
    brighter = replace(study, intensity=study.intensity * 2.0 ** rng.integers(-3, 3, (60, 3, 1)))
    pd.testing.assert_frame_equal(spectra.search(brighter, "cpu", permutations=10, rayleigh_nm=0), table)


def test_the_gpu_gives_the_same_table(gpu, bands):
    options = {"max_channels": 2, "permutations": 2, "top": 1}
    pd.testing.assert_frame_equal(spectra.search(bands(), "cuda", **options), spectra.search(bands(), "cpu", **options))


def test_launches_do_not_grow_with_the_combinations(stand_in, bands):
    spectra.search(bands(channels=4), "cuda", permutations=1, top=1, variance_levels=[0.65])
    assert stand_in.traffic.launches == 3  # the PCA and the choice of all, and the PCA of the top


@given(st.integers(0, 2**32), st.lists(st.integers(1, 4), min_size=1, max_size=12))
def test_shuffles_move_whole_lists_of_labels(seed, sizes):
    rng = np.random.default_rng(seed)
    subjects = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    positive = rng.random(len(subjects)) < 0.5

    def lists(labels):
        return Counter(zip(sizes, np.bincount(subjects, labels), strict=True))

    assert all(lists(shuffle) == lists(positive) for shuffle in shuffled(positive, subjects, 5, seed))


def test_shuffles_differ_between_and_within_subjects():
    across = shuffled(np.arange(40) < 20, np.arange(40) // 2, 50, 0)
    within = shuffled(np.arange(40) % 2 == 0, np.arange(40) // 2, 50, 0)
    assert len(np.unique(across, axis=0)) == len(np.unique(within, axis=0)) == 50


def test_pairs_are_the_papers_five_or_those_asked_for(study):
    def pairs(**options):
        table = spectra.search(study, "cpu", channels=[330, "R0"], permutations=0, **options)
        return list(dict.fromkeys(table["negative"] + ":" + table["positive"]))

    assert pairs() == ["SN:CN", "SN:LGSIL", "SN:HGSIL", "CN:LGSIL", "CN:HGSIL"]
    assert pairs(pairs=[("lgsil", "HGSIL")]) == ["LGSIL:HGSIL"]
    with pytest.raises(Error, match="NEGATIVE:POSITIVE"):
        pairs(pairs=["SN:cancer"])


def test_a_search_too_large_to_finish_is_refused_before_the_sites_are_read(rng, tmp_path):
    study = spectra.Study(rng.random((8, 79, 30)), 200 + np.arange(79), 700 + np.arange(30), [0, 1] * 4, range(8))
    with pytest.raises(Error, match=r"79 channels, up to 4 at a time, make 1,584,740 combinations"):
        spectra.search(study, "cpu", max_channels=4)
    spectra.write_site(tmp_path / "a.h5", spectra.Measurement(study.channels, study.emission_nm, study.intensity[0]))
    (tmp_path / "b.h5").write_text("never opened")
    (tmp_path / "manifest.csv").write_text("path,label,subject\na.h5,P,1\nb.h5,Q,2")
    with pytest.raises(Error, match="1,584,740 combinations"):
        spectra.search(tmp_path / "manifest.csv", "cpu", max_channels=4)
    with pytest.raises(Error, match=r"329,284,956 selections.*--permutations"):
        spectra.search(study, "cpu", permutations=1000)


def test_summaries_follow_from_the_table(study):
    options = {"channels": [330, 410, "R0", "R1", "R2", "R3"], "permutations": 3, "pairs": ["SN:HGSIL"]}
    tables = spectra.summarise(study, "cpu", variance_levels=[0.85], **options).tables
    pd.testing.assert_frame_equal(tables["search"], spectra.search(study, "cpu", variance_levels=[0.85], **options))
    top = tables["top"].assign(both=lambda rows: (rows["loo_sensitivity"] + rows["loo_specificity"]).round(9))
    best = top.sort_values("both", ascending=False, kind="stable")
    modalities = tables["modalities"].set_index("modality")
    assert modalities["loo_sensitivity"]["all"] == pytest.approx(best["loo_sensitivity"].head(5).mean())
    assert set(modalities["best_channels"]["fluorescence"]) <= {330, 410}
    assert set(modalities["best_channels"]["reflectance"]) <= {"R0", "R1", "R2", "R3"}
    assert tables["frequency"].set_index("channel")["count"]["R1"] == sum("R1" in own for own in best["channels"][:10])
    assert tables["sizes"]["size"].tolist() == tables["sizes"]["best_channels"].map(len).tolist() == [1, 2, 3]
    assert tables["best_sets"]["set"].map(len).tolist() == [3, 4]
    assert (tables["best_sets"]["merit"] == tables["search"]["merit"].max()).all()
    usable = Counter(study.labels) - Counter(tables["left_out"]["label"])
    row = tables["best_sets"].iloc[-1]
    wrong = (1 - row["loo_sensitivity"]) * usable["HGSIL"] + (1 - row["loo_specificity"]) * usable["SN"]
    assert tables["misclassified"]["site"].nunique() == round(wrong)


def test_the_command_writes_tables_and_a_report(manifest, tmp_path, capsys):
    command = ["spectra", "search", str(manifest), "--out", str(tmp_path / "found"), "--device", "cpu"]
    assert main([*command, "--channels", "330", "470", "R0", "--permutations", "2", "--pairs", "SN:CN"]) == 0
    assert "Best channels: 330, 470, R0" in capsys.readouterr().out
    assert "330, R0" in set(pd.read_csv(tmp_path / "found" / "search.csv")["channels"])
    assert "optimistic" in (tmp_path / "found" / "search.html").read_text(encoding="utf-8")
    assert main(command) == 1
    assert "not an empty folder" in capsys.readouterr().err
