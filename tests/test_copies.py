"""The same data counts once, whatever it is called and however it was saved."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpupath import Error, batch, live, spectra
from gpupath.io.manifest import read_manifest
from gpupath.records.signature import Signature, first_copies, sketch


@given(st.integers(0, 999), st.integers(20, 3000), st.floats(0.01, 100), st.floats(-50, 50))
def test_a_sketch_outlasts_rounding_gain_and_offset_but_not_noise(seed, length, gain, offset):
    rng = np.random.default_rng(seed)
    smooth = np.sin(np.linspace(0, 6, length))
    values, remeasured = smooth + 0.003 * rng.normal(size=(2, length))
    forms = [values, remeasured, values.astype(np.float32), gain * values + offset, values.round(6), np.ones(length)]
    assert first_copies([Signature(None, sketch(each)) for each in forms]).tolist() == [0, 1, 0, 0, 0, 5]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    rows, new = (
        read_manifest(spectra.simulate(folder / str(seed), seed=seed, subjects=n)) for seed, n in [(1, 30), (2, 4)]
    )
    spectra.train(rows, "cpu", max_channels=1).save(folder / "model.h5")
    return rows, new, folder / "model.h5"


def listed(rows, path):
    pd.DataFrame([(row.path, row.label, row.subject) for row in rows], columns=["path", "label", "subject"]).to_csv(
        path
    )
    return path


def test_a_file_listed_many_times_counts_once(study, tmp_path):
    rows, new, model = study
    many = [replace(row, subject=f"{row.subject}-{n}") for n in range(3) for row in new]
    with pytest.raises(Error, match="hold the same data"):
        spectra.evaluate(many, model, "cpu")
    summary = batch.run("spectra", listed(many, tmp_path / "m.csv"), tmp_path / "out", model, "cpu", workers=1)
    assert summary.validation.confusion.sum() == len(new) and f"same data: {2 * len(new)}" in str(summary)
    twice = spectra.train([*rows, *(replace(row, subject="twin") for row in rows[:1])], "cpu", max_channels=1)
    assert twice.validation.confusion.sum() == len(rows) and "counted once" in twice.validation.protocol


def test_a_training_site_saved_again_is_not_new(study, tmp_path):
    rows, new, model = study
    site = spectra.read(rows[0].path)
    spectra.write_site(tmp_path / "again.h5", replace(site, intensity=(site.intensity / 3).astype(np.float32)))
    with pytest.raises(Error, match="trained on 1 of these specimens"):
        spectra.evaluate([*new, replace(rows[0], path=tmp_path / "again.h5", subject="stranger")], model, "cpu")


def test_a_recording_knows_its_subject(study, tmp_path):
    rows, new, model = study
    with live.Session("spectra", new[0].path.with_name("rig.toml"), tmp_path, device="cpu") as session:
        paths = [session.acquire(subject).result().recording for subject in ("P1", "P2", rows[0].subject)]
    unnamed = [replace(new[0], path=path, name=path.name, subject=None) for path in paths]
    assert set(spectra.evaluate(unnamed[:2], model, "cpu").predictions["subject"]) == {"P1", "P2"}
    with pytest.raises(Error, match="trained on 1 of these subjects"):
        spectra.evaluate(unnamed, model, "cpu")

    swapped = [replace(unnamed[0], subject="P2"), replace(unnamed[1], subject="P1")]
    with pytest.raises(Error, match="recorded from the subject 'P1'"):
        spectra.evaluate(swapped, model, "cpu")
    summary = batch.run("spectra", listed(swapped, tmp_path / "m.csv"), tmp_path / "out", model, "cpu")
    assert summary.failed == 2 and "P1" not in (tmp_path / "out" / "summary.html").read_text("utf-8").split("base64")[0]

    corrected = replace(swapped[0], columns={"recorded_subject": "p1"})
    assert spectra.evaluate([corrected], model, "cpu").predictions["subject"].tolist() == ["P2"]
