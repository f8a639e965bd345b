"""Real clicks and keys in napari's window. test_command.py runs these in a process of their own."""

import os
import sys
from pathlib import Path

import napari
import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog, QOpenGLWidget

from gpupath import load, slide
from gpupath.cli import main
from gpupath.viewer import review
from gpupath.viewer.window import TITLE, Dock

LEFT = Qt.MouseButton.LeftButton


class User:
    """Works the window with the mouse and the keyboard."""

    def __init__(self, dock):
        self.dock, self.viewer, self.window = dock, dock.viewer, dock.window()
        self.canvas = self.window.findChild(QOpenGLWidget)
        self.window.activateWindow()
        assert QTest.qWaitForWindowActive(self.window, 60_000)

    def choose(self, button, path):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
            QTest.mouseClick(button, LEFT)
        QTest.qWait(50)
        return self.dock.panel

    def keys(self, keys):
        for key in keys:
            QTest.keyClick(self.window, key)

    def place(self, layer, index):
        """Bring an index of a layer's data into view, off centre, and give its place on the canvas."""
        point, camera = np.multiply(index, self.viewer.layers[layer].scale), self.viewer.scene.camera
        self.viewer.dims.point = tuple(point)
        camera.center = tuple(point[-2:] - np.array([30, -40]) / camera.zoom)
        QTest.qWait(20)
        return self.canvas.rect().center() + QPoint(-40, 30)

    def click(self, layer, index):
        QTest.mouseClick(self.canvas, LEFT, pos=self.place(layer, index))

    def drag(self, start, step):
        QTest.mousePress(self.canvas, LEFT, pos=start)
        for count in (1, 2, 3):
            QTest.qWait(30)
            QTest.mouseMove(self.canvas, start + step * count)
        QTest.mouseRelease(self.canvas, LEFT, pos=start + step * 3)
        QTest.qWait(30)

    def picture(self):
        return self.viewer.screenshot(flash=False)[..., :3].astype(int)


@pytest.fixture(scope="session")
def originals():
    return Path(os.environ["GPUPATH_TEST_ORIGINALS"])


@pytest.fixture(autouse=True)
def nothing_raises_inside_qt(monkeypatch):
    raised = []
    monkeypatch.setattr(sys, "excepthook", lambda _, error, __: raised.append(error))
    yield
    assert not raised


@pytest.fixture(scope="module")
def user():
    """The plug-in, opened as napari's menu opens it."""
    viewer = napari.Viewer()
    yield User(viewer.window.add_plugin_dock_widget("gpupath", TITLE)[1])
    viewer.close()


def test_a_stack_is_corrected_with_clicks_and_keys(user, results, middles):
    user.choose(user.dock.open_button, results / "stack.h5")
    assert "with its model" in user.dock.panel.headline.text()
    panel = user.choose(user.dock.model_button, results / "model.h5")
    opened, start = panel.review, panel.review.nuclei.copy()
    assert panel.headline.text() == str(opened.result.verdict)
    assert [tuple(layer.scale) for layer in user.viewer.layers] == [(1.25, 0.8, 0.8)] * 5
    a, b, c = middles(start)[:3]

    user.drag(user.place("nuclei", a), QPoint(10, 0))
    assert not opened.marks
    user.place("nuclei", a)
    before = user.picture()
    user.click("nuclei", a)
    assert opened.marks == {a: False}
    assert (user.picture() != before).any(axis=2).sum() > 100
    assert panel.headline.text() == str(opened.revised().verdict)

    user.keys("d")
    for x in (-2, 2):
        user.click("nuclei", np.add(b, (0, 0, x)))
    assert len(np.unique(opened.nuclei[start == start[b]])) == 2
    QTest.mouseClick(panel.buttons["J"], LEFT)
    for x in (-2, 2):
        user.click("nuclei", np.add(b, (0, 0, x)))
    np.testing.assert_array_equal(opened.nuclei == start[b], start == start[b])
    for _ in range(2):
        user.click("nuclei", b)
    assert "two different nuclei" in panel.message.text()
    user.keys("s")
    user.click("nuclei", c)
    assert 0 < (opened.nuclei == start[c]).sum() < (start == start[c]).sum()

    user.keys("ww")
    assert load(results / "stack.corrected-2.h5").verdict == opened.revised().verdict != opened.result.verdict
    np.testing.assert_array_equal(review(results / "stack.h5").nuclei, user.viewer.layers["nuclei"].data)
    user.keys("uuu")
    QTest.keyClick(user.window, "z", Qt.KeyboardModifier.ControlModifier)
    np.testing.assert_array_equal(user.viewer.layers["nuclei"].data, start)


def test_questions_retraining_the_brush_and_three_dimensions(user, results, middles):
    panel = user.choose(user.dock.open_button, results / "stack.h5")
    opened, asked = panel.review, panel.review.questions()[0]
    user.keys("q")
    assert user.viewer.dims.current_step == asked
    user.keys("ynr")
    assert list(opened.marks.values()) == [True, False]
    assert "Retrained" in panel.message.text()

    voxel = next(voxel for voxel in middles(opened.nuclei) if voxel not in opened.marks)
    user.viewer.layers["nuclei"].mode = "erase"
    user.drag(user.place("nuclei", voxel), QPoint(2, 0))
    assert not review(results / "stack.h5").nuclei[voxel]

    user.keys("a")
    user.viewer.dims.ndisplay, marks = 3, opened.marks
    user.viewer.scene.camera.center = tuple(np.multiply(middles(opened.nuclei)[1], opened.spacing_um))
    QTest.qWait(50)
    QTest.mouseClick(user.canvas, LEFT)
    assert user.viewer.dims.ndisplay == 2
    assert opened.nuclei[user.viewer.dims.current_step]
    assert opened.marks == marks


def test_a_slide_is_labelled_with_keys(user, results):
    panel = user.choose(user.dock.open_button, results / "slide0.h5")
    opened, picture = panel.review, user.picture()
    assert [layer.name for layer in user.viewer.layers] == ["slide-map", "objects", "current object"]
    (outline,) = user.viewer.layers["current object"].data
    assert np.allclose(user.viewer.scene.camera.center[1:], (outline.min(axis=0) + outline.max(axis=0)) / 2)
    y, x = np.array(picture.shape[:2]) // 2
    assert 20 < picture[y - 20 : y + 20, x - 20 : x + 20].mean() < 225

    user.keys("ynsbby")
    assert list(review(results / "slide0.h5").answers.values()) == [True, None, True]
    number = next(number for number in opened.objects.index if number not in (*opened.answers, opened.current))
    pixels = np.argwhere(slide.label_region(opened.result, 0, 2000, 0, 2000) == number)
    user.click("slide-map", pixels[len(pixels) // 2 + 3])
    QTest.mouseClick(panel.buttons["N"], LEFT)
    assert opened.answers[number] is False
    user.keys("s" * (len(opened.objects) - 4))
    assert panel.headline.text() == "Every object has been shown"

    assert user.choose(user.dock.open_button, results / "model.h5") is panel
    assert "is a model" in user.dock.status.text()


def test_the_command_opens_a_window_and_names_the_next_step(results, capsys):
    def work():
        docks = (window.findChild(Dock) for window in QApplication.topLevelWidgets())
        user = User(next(dock for dock in docks if dock and dock.path == results / "slide1.h5"))
        user.keys("yn")
        QApplication.exit()

    run = napari.run
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(napari, "run", lambda: (QTimer.singleShot(0, work), run()))
        assert main(["label", str(results / "slide1.h5"), "--labels", str(results / "mine")]) == 0
    assert f"gpupath slide train {results / 'mine' / 'manifest.csv'}" in capsys.readouterr().out
    assert list(review(results / "slide1.h5", labels=results / "mine").answers.values()) == [True, False]
    napari.current_viewer().close()
