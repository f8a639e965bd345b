"""session.csv."""

import pandas as pd
import pytest
from live import toy
from live.studies import TRAINING

import gpupath
from gpupath.cli import main
from gpupath.io.manifest import as_cell, read_manifest
from gpupath.io.tables.delimited import read_table


def test_it_lists_each_specimen_that_has_data_and_keeps_text_as_text(session):
    opened = session(simulation={"faults": [{"kind": "drop", "specimen": n, "frame": 3 - n} for n in (2, 3)]})
    first, failed, _ = (opened.acquire("=007, a", 'line "one"\nand two').result() for _ in range(3))
    rows = read_manifest(opened.out / "session.csv")
    assert [(row.path, row.subject, row.label) for row in rows] == [
        (each.recording, "=007, a", None) for each in (first, failed)
    ]
    assert gpupath.load(opened.out / rows[0].columns["result"]).verdict.label == rows[0].columns["verdict"]
    assert rows[0].columns["site"] == 'line "one"\nand two'
    assert rows[1].columns["verdict"] == "failed" and "1 of 4 frames" in rows[1].columns["reasons"]
    assert ",=007" not in (opened.out / "session.csv").read_text().replace('"', "")


@pytest.mark.parametrize("resumed", [False, True])
def test_what_a_spreadsheet_saves_in_it_is_kept(session, resumed):
    opened = session()
    first, path = opened.acquire("007").result(), opened.out / "session.csv"
    pd.read_csv(path, dtype=str).assign(label="benign", ward="B").to_csv(path, sep=";", index=False)
    opened = session(options={"resume": True}) if resumed else opened
    opened.acquire("008").result()
    opened.log.annotate(first, "bled")
    rows = read_table(path, ["path"])[["subject", "label", "ward", "note"]].to_numpy().tolist()
    assert rows == [["007", "benign", "B", "bled"], ["008", "", "", ""]]


def test_with_labels_it_trains_and_with_a_folders_facts_it_is_batched(studies, tmp_path):
    folder, _ = studies("spectra")
    with gpupath.live.Session("spectra", folder / "rig.toml", tmp_path, device="cpu") as opened:
        for number in range(12):
            opened.acquire(f"P{number}")
    table = pd.read_csv(tmp_path / "session.csv").assign(label=["a", "b"] * 6)
    table.to_csv(tmp_path / "session.csv", index=False)
    assert len(gpupath.spectra.train(tmp_path / "session.csv", "cpu", **TRAINING["spectra"]).subjects) == 12

    (tmp_path / "in").mkdir()
    (tmp_path / "in/P1_left.csv").write_text("".join(f"{400 + n},{n * (40 - n)}\n" for n in range(40)))
    rig = tmp_path / "watch.toml"
    rig.write_text("[folder]\npath = 'in'\nsettle_s = 0.01\nnames = '{subject}_{site}.csv'\n[facts]\nunit = 'eV'")
    out = str(tmp_path / "run")
    assert main(["spectra", "live", str(rig), "--out", out, "--count", "1", "--device", "cpu"]) == 0
    (row,) = read_manifest(tmp_path / "run/session.csv")
    assert (row.subject, row.columns["site"], row.columns["unit"]) == ("P1", "left", "eV")
    assert (
        main(["spectra", "batch", f"{out}/session.csv", "--out", f"{out}2", "--device", "cpu", "--workers", "1"]) == 0
    )


def test_a_file_that_cannot_be_written_is_said_and_caught_up_with(session, monkeypatch):
    opened = session()
    with monkeypatch.context() as locked:  # as a spreadsheet does on Windows
        locked.setattr("gpupath.live.log.whole", lambda *_, **__: (_ for _ in ()).throw(gpupath.Error("It is locked.")))
        outcome = opened.acquire().result()
    assert outcome.saved.exists() and outcome.error == "It is locked."
    opened.acquire().result()
    assert [row.columns["verdict"] for row in read_manifest(opened.out / "session.csv")] == [
        "odd" if toy.truth(number).sum() % 2 else "even" for number in (1, 2)
    ]


@pytest.mark.parametrize("name", gpupath.PIPELINES)
def test_no_column_of_its_own_is_taken_for_a_fact_of_acquisition(session, name):
    opened = session()
    opened.acquire("007", "left").result()
    facts = gpupath.pipeline.get(name).PerSpecimen.model_fields
    (row,) = read_manifest(opened.log.path, facts)
    assert "started" in row.columns and not set(opened.log.rows[0]) & set(facts)


def test_the_time_of_an_older_run_becomes_started(session):
    opened = session()
    opened.acquire().result()
    before = opened.log.rows[0]["started"]
    opened.log.path.write_text(opened.log.path.read_text().replace("started", "time"))
    session(options={"resume": True}).acquire().result()
    table = read_table(opened.log.path, ["path"])
    assert "time" not in table and table["started"].iloc[0] == before


def test_facts_come_back_from_their_cells():
    facts = {"spacing_um": [1, 0.4, 0.4], "measure_channels": ["Channel 1", "SHG"], "time": 2}
    cells = gpupath.volume.Facts.parse({name: as_cell(fact) for name, fact in facts.items()})
    assert (cells.spacing_um, cells.measure_channels, int(cells.time)) == ((1, 0.4, 0.4), ("Channel 1", "SHG"), 2)
