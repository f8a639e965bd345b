"""The command line as a newcomer meets it."""

import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import gpupath
from gpupath import report, volume
from gpupath.cli import main
from gpupath.io.manifest import read_manifest
from gpupath.records import Verdict
from gpupath.report import names


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder, printed = tmp_path_factory.mktemp("demo"), io.StringIO()
    with contextlib.redirect_stdout(printed):
        assert main(["demo", "--out", str(folder), "--device", "cpu"]) == 0
    return folder, printed.getvalue()


@pytest.fixture
def run(capsys):
    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


def specimen(demo, name):
    return read_manifest(demo[0] / name / "new" / "manifest.csv")[0].path


def test_the_demo_ends_in_verdicts_and_a_report_with_pictures(demo):
    folder, printed = demo
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert str(folder / "report.html") in printed
    for name in gpupath.PIPELINES:
        verdict = gpupath.load(folder / name / "result.h5").verdict
        assert verdict.simulated_model and str(verdict) in printed
    assert page.count('<img src="data:image/') > 12
    assert not re.search(r'(src|href)="(?!data:|#)', page)


@pytest.mark.parametrize("name", ["volume", "spectra"])
def test_json_is_alone_on_stdout_and_repeats_the_saved_verdict(demo, run, name):
    status, out, _ = run(name, "analyze", specimen(demo, name), "--model", demo[0] / name / "model.h5", "--json")
    verdict = gpupath.load(demo[0] / name / "result.h5").verdict
    assert status == 0
    assert json.loads(out)["probabilities"] == pytest.approx(verdict.probabilities, abs=0.02)


def test_options_win_over_a_settings_file(demo, run, tmp_path):
    (tmp_path / "s.toml").write_text("diameter_um = 8\nmin_nuclei = 3\n")
    words = ["--settings", tmp_path / "s.toml", "--min-nuclei", 4, "--out", tmp_path / "r.h5"]
    assert run("volume", "analyze", specimen(demo, "volume"), "--spacing-um", "1,0.7,0.7", *words)[0] == 0
    assert gpupath.load(tmp_path / "r.h5").facts["spacing_um"] == [1, 0.7, 0.7]
    settings = gpupath.load(tmp_path / "r.h5").settings
    assert (settings["diameter_um"], settings["min_nuclei"]) == (8, 4)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("volume analyze nowhere.tif", "nowhere.tif"),
        ("volume analyze {stack} --diameter-um -3", "diameter_um is -3"),
        ("volume analyze {stack} --diamter-um 3", "Did you mean --diameter-um"),
        ("volume analyze {stack} --model {demo}/volume/model.h5 --diameter-um 5", "trained with diameter_um=9"),
        ("volume analyze {stack} --model {demo}/slide/model.h5", "a slide model"),
        ("volume analyze {stack} --model {demo}/volume/result.h5", "not a model"),
        ("volume analyze {stack} --out {demo}/volume/result.h5", "exists already"),
        ("volume evaluate {demo}/volume/study/manifest.csv --model {demo}/volume/model.h5", "was trained on"),
        ("volume analyze {stack} --model {demo}/volume/model.h5 --out {demo}/volume/model.h5 --overwrite", "the input"),
        ("volume train {demo}/volume/new/manifest.csv --out {demo}/volume/new/manifest.csv --overwrite", "the input"),
        ("report {demo}/volume/result.h5 --out {demo}/volume/result.h5 --overwrite", "the input"),
        ("report {stack}", "cannot be read as HDF5"),
        ("demo --out {demo}", "not an empty folder"),
    ],
)
def test_an_error_is_a_sentence_on_stderr(demo, run, words, message):
    status, out, err = run(*(word.format(stack=specimen(demo, "volume"), demo=demo[0]) for word in words.split()))
    assert status != 0 and out == ""
    assert message in err and err.count("\n") == 1


def test_a_report_goes_beside_its_file_and_keeps_text_as_text(demo, run, tmp_path):
    result = gpupath.load(demo[0] / "slide" / "result.h5")
    result.verdict = Verdict.of({"<b>bold</b>": 1.0})
    result.facts["note"] = "<script>"
    result.save(tmp_path / "r.h5")
    assert run("report", tmp_path / "r.h5")[0] == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;bold" in page and "<b>bold" not in page and "<script>" not in page
    assert "&lt;script&gt;" in report.chapter(result)["Provenance"]._repr_html_()


def test_doctor_passes_a_sound_device(gpu, run):
    status, out, _ = run("doctor", "--device", "cuda")
    assert status == 0, out
    assert out.count(" ok: ") == len(gpupath.PIPELINES)


def test_doctor_fails_a_device_that_computes_wrongly(stand_in, run, monkeypatch):
    sound = volume.self_check
    monkeypatch.setattr(gpupath, "PIPELINES", {"volume": ""})
    monkeypatch.setattr(volume, "self_check", lambda on: {k: v + (on is stand_in) for k, v in sound(on).items()})
    status, out, _ = run("doctor")
    assert status == 1 and "DIFFERENT: supervoxels" in out


def test_help_imports_nothing_heavy():
    code = "import sys, gpupath.cli; gpupath.cli.main(['--help']); print({'numpy', 'pydantic'} & set(sys.modules))"
    out = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "doctor" in out and out.endswith("set()\n")


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        ("volume analyze --help", "numba scipy cv2 matplotlib"),
        ("spectra analyze {site} --model {demo}/spectra/model.h5", "numba scipy cv2 tifffile matplotlib"),
        ("volume analyze {stack} --model {demo}/volume/model.h5", "cv2 matplotlib scipy.ndimage"),
        ("export {demo}/volume/result.h5 {new}.csv", "numba scipy cv2 matplotlib"),
        ("report {demo}/volume/result.h5 --out {new}.html", "numba matplotlib.pyplot"),
        ("inspect {stack}", "numba scipy matplotlib"),
    ],
)
def test_a_command_loads_only_what_it_uses(demo, tmp_path, words, unwanted):
    paths = {"site": specimen(demo, "spectra"), "stack": specimen(demo, "volume"), "demo": demo[0]}
    code = "import sys, gpupath.cli; assert not gpupath.cli.main(); print(*sys.modules)"
    words = [word.format(new=tmp_path / "new", **paths) for word in words.split()]
    words += ["--device=cpu"] * ("--model" in words)
    loaded = subprocess.check_output([sys.executable, "-c", code, *words], text=True).splitlines()[-1].split()
    assert "numpy" in loaded and not {*unwanted.split(), "sklearn", "scipy.stats", "distributed"} & set(loaded)


@pytest.mark.parametrize(
    ("words", "victim"),
    [
        ("export {demo}/slide/result.h5 {victim}", "slide/new/*/positions.csv"),
        ("export {demo}/slide/result.h5 {victim}", "slide/new/*/tile_0000.ome.tif"),
        ("export {demo}/slide/result.h5 {victim}", "slide/new/*/blank.ome.tif"),
        ("slide analyze {victim.parent} --out {victim}", "slide/new/*/tile_0000.ome.tif"),
        ("spectra train {demo}/spectra/study/manifest.csv --out {victim}", "spectra/study/site-002.h5"),
        ("slide train {demo}/slide/study/manifest.csv --out {victim}", "slide/study/*01.geojson"),
        ("volume analyze {stack} --nuclei {victim} --out {victim}", "volume/new/nuclei/*adeno*"),
        ("report {demo}/spectra/model.h5 --out {victim}", "spectra/study/site-002.h5"),
    ],
)
def test_no_input_is_ever_replaced(demo, run, words, victim):
    (victim,) = demo[0].glob(victim)
    before, values = victim.read_bytes(), {"demo": demo[0], "victim": victim, "stack": specimen(demo, "volume")}
    status, _, err = run(*(word.format(**values) for word in words.split()), "--overwrite")
    assert status == 1 and "input" in err and victim.read_bytes() == before


def test_an_earlier_export_among_the_tiles_is_no_input(demo, run):
    table = specimen(demo, "slide") / "objects.csv"
    assert [run("export", demo[0] / "slide" / "result.h5", table, "--overwrite")[0] for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("name", gpupath.PIPELINES)
def test_a_model_and_its_report_name_nobody(demo, name, tmp_path):
    path, rows = demo[0] / name / "model.h5", read_manifest(demo[0] / name / "study" / "manifest.csv")
    model = gpupath.load(path)
    shared = path.read_bytes() + report.write(model, tmp_path / "m.html").read_bytes()
    for secret in {demo[0].name, *(row.subject for row in rows), *(row.path.name for row in rows)}:
        assert secret.encode() not in shared
    assert all(model.was_trained_on(row.subject.upper()) for row in rows) and not model.was_trained_on("stranger")
    assert model.validation.predictions["label"].is_monotonic_increasing  # and so not in the manifest's order
    assert str(demo[0]) not in (demo[0] / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", gpupath.PIPELINES)
def test_a_result_s_report_names_no_file(demo, name, tmp_path):
    result = gpupath.load(demo[0] / name / "result.h5")
    page = report.write(result, tmp_path / "r.html").read_text("utf-8")
    assert f"specimen {result.checksum[:8]}" in page
    assert not [path for path in result.sources() if path.exists() and path.name in page]


def test_the_named_cases_stay_beside_the_model(demo, run, tmp_path):
    manifest = demo[0] / "spectra" / "study" / "manifest.csv"
    assert run("spectra", "train", manifest, "--out", tmp_path / "m.h5", "--max-channels", 1)[0] == 0
    cases = pd.read_csv(tmp_path / "m.cases.csv").sort_values("case")[["specimen", "subject", "label"]]
    assert cases.to_numpy().tolist() == [[row.name, row.subject, row.label] for row in read_manifest(manifest)]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/data/Ann Lee/a.tif is cut short.", "the specimen is cut short."),
        (
            r"C:\Ann Lee\ann lee 2.csv lists 3 positions, and C:\Ann Lee\a.tif is in 1/cm.",
            "a file lists 3 positions, and the specimen is in 1/cm.",
        ),
        (
            "/data/lee has no slice 3: Ann Lee 2.tif is followed by lee_4.ome.tif.",
            "a file has no slice 3: a file is followed by a file.",
        ),
        ("There is no file /x/data.tif.", "There is no file a file."),
        ("It is 0.5 um from 1/cm, at 3 mW/s.", "It is 0.5 um from 1/cm, at 3 mW/s."),
        ("It was recorded from the subject 'Ann Lee'.", "It was recorded from the subject (withheld)."),
    ],
)
def test_a_page_shows_a_message_without_its_folders_and_subjects(text, shown):
    assert names.shareable(text, "a.tif") == shown
    assert (
        names.shareable("There is no file /x/ann_lee-2.tif.", "ann_lee-2.tif", "Ann Lee")
        == "There is no file the specimen."
    )


def test_a_list_option_may_come_before_the_input(demo, run):
    status, out, _ = run("volume", "analyze", "--spacing-um", 1, 0.8, 0.8, specimen(demo, "volume"), "--json")
    assert status == 0 and json.loads(out)["input"] == str(specimen(demo, "volume"))
    assert "nowhere.tif" in run("volume", "analyze", "--spacing-um", 1, 0.8, 0.8, "nowhere.tif")[2]


def test_escape_characters_never_reach_the_terminal(demo, run, tmp_path):
    shutil.copy(specimen(demo, "spectra"), site := tmp_path / "\x1b[2Ja.h5")
    for path in (site, site.with_suffix(".absent")):
        printed = "".join(run("spectra", "analyze", path)[1:])
        assert "\x1b" not in printed and r"\x1b[2Ja" in printed


def test_a_reader_that_leaves_early_is_no_error():
    reading, writing = os.pipe()
    os.close(reading)
    code = "from gpupath.cli.output import say; say('one'); say('two')"
    ended = subprocess.run([sys.executable, "-c", code], stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_under_json_no_library_reaches_stdout(demo):
    code = """if True:
        import os, sys, gpupath.cli, gpupath.spectra as steps
        quiet = steps.analyze
        steps.analyze = lambda *a: (print("Python's"), os.write(1, b"C's"), quiet(*a))[2]
        gpupath.cli.main(["spectra", "analyze", sys.argv[1], "--json"])"""
    done = subprocess.run([sys.executable, "-c", code, specimen(demo, "spectra")], capture_output=True, check=True)
    assert json.loads(done.stdout)["pipeline"] == "spectra" and b"Python's" in done.stderr and b"C's" in done.stderr
