"""What `gpupath label` refuses, and the real window."""

import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from gpupath import Error, load, volume
from gpupath.cli import main
from gpupath.viewer import review


def test_only_results_with_an_image_are_labelled(results):
    with pytest.raises(Error, match="is a model"):
        review(results / "model.h5")
    replace(load(results / "stack.h5"), pipeline="spectra").save(results / "site.h5")
    with pytest.raises(Error, match="no image"):
        review(results / "site.h5")
    with pytest.raises(Error, match="cannot be written"):
        review(results / "stack.h5", labels=results / "model.h5")


def test_the_model_must_be_the_results_own(results, originals):
    model = load(results / "model.h5")
    with pytest.raises(Error, match=f"made with the model {model.identity}"):
        review(results / "stack.h5", replace(model, classes=["a", "b"]))
    with pytest.raises(Error, match="volume model"):
        review(results / "slide0.h5", model)
    volume.analyze(originals / "stack.ome.tif", device="cpu", diameter_um=7).save(results / "plain.h5")
    with pytest.raises(Error, match="trained with diameter_um"):
        review(results / "plain.h5", model)


def test_a_missing_extra_gives_the_command_that_installs_it(results, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "napari", None)
    assert main(["label", str(results / "stack.h5")]) == 1
    assert "pip install 'napari[pyside6]'" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_no_display_is_a_sentence_and_not_a_crash(results, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "napari", sys)
    monkeypatch.setitem(sys.modules, "gpupath.viewer.window", type("Window", (), {"open_window": None}))
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert main(["label", str(results / "stack.h5")]) == 1
    assert "no display" in capsys.readouterr().err


def test_the_logic_imports_no_qt():
    code = "import sys, gpupath.viewer.pyramid; sys.exit(any(name in sys.modules for name in ('qtpy', 'napari')))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(not find_spec("napari"), reason="needs the extra `viewer`")
@pytest.mark.skipif(sys.platform == "linux" and not os.environ.get("DISPLAY"), reason="needs a display: use xvfb-run")
def test_the_real_window(originals, tmp_path):
    """In a process of its own, because Qt ends any that it cannot draw in."""
    private = {"NAPARI_CONFIG": "", "XDG_CONFIG_HOME": str(tmp_path), "GPUPATH_TEST_ORIGINALS": str(originals)}
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-Wignore::DeprecationWarning"]
    command = [sys.executable, "-m", "pytest", *options, Path(__file__).with_name("window.py")]
    run = subprocess.run(command, env=os.environ | private, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stdout + run.stderr
