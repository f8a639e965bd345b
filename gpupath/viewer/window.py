"""The dock widget, which napari's menu and `gpupath label` both open."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from gpupath import slide
from gpupath.errors import Error
from gpupath.viewer import StackReview, review
from gpupath.viewer.panel import NO, Panel
from gpupath.viewer.slide_panel import SlidePanel
from gpupath.viewer.stack_panel import StackPanel

TITLE = "Review and label"


class Dock(QWidget):
    """Opens results, one at a time, and holds the panel of the one that is open."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.viewer = napari_viewer
        self.panel: Panel | None = None
        self.path: Path | None = None
        self.labels: Path | None = None
        self.device = "auto"
        self.status = QLabel("Open the result (.h5) of a stack or a slide.", textFormat=Qt.TextFormat.PlainText)
        self.status.setWordWrap(True)
        self.open_button, self.model_button = QPushButton("Open a result…"), QPushButton("Give its model…")
        self.open_button.clicked.connect(lambda: self._choose(model=False))
        self.model_button.clicked.connect(lambda: self._choose(model=True))
        self.model_button.setEnabled(False)
        line, self._column = QHBoxLayout(), QVBoxLayout(self)
        for button in (self.open_button, self.model_button):
            button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            line.addWidget(button)
        self._column.addLayout(line)
        self._column.addWidget(self.status)
        self.setMinimumWidth(320)

    def present(self, make_panel: Callable[[napari.Viewer], Panel], path: Path) -> None:
        """Show the result at `path` in place of the last."""
        if self.panel:
            self.panel.leave()
            self.panel.setParent(None)
            self.panel.deleteLater()
        self.panel = make_panel(self.viewer)
        self._column.addWidget(self.panel, stretch=1)
        QTimer.singleShot(0, self.panel.home)  # once the canvas has its size
        self.path = path
        self.model_button.setEnabled(isinstance(self.panel, StackPanel))
        self.status.setStyleSheet("")
        self.status.setText(path.name + " (simulated)" * self.panel.review.result.simulated)

    def _choose(self, model: bool) -> None:
        folder, title = str(self.path.parent) if self.path else "", "The result's model" if model else "A result"
        name, _ = QFileDialog.getOpenFileName(self, title, folder, "gpupath files (*.h5)")
        if not name:
            return
        path, model_path = (self.path, Path(name)) if model and self.path else (Path(name), None)
        try:
            self.present(_loaded(path, model_path, self.labels, self.device), path)
        except (Error, OSError) as error:
            self.status.setStyleSheet(f"color: {NO}")
            self.status.setText(str(error))


def open_window(path: Path, model: Path | None = None, labels: Path | None = None, device: str = "auto") -> Dock:
    """A new napari window on a result. `napari.run()` then waits for it to be closed."""
    make_panel = _loaded(path, model, labels, device)
    viewer = napari.Viewer(title=f"gpupath: {path.name}")
    dock = Dock(viewer)
    dock.labels, dock.device = labels, device
    viewer.window.add_dock_widget(dock, name=TITLE, add_vertical_stretch=False)
    dock.present(make_panel, path)
    return dock


def _loaded(path: Path, model: Path | None, labels: Path | None, device: str) -> Callable[[napari.Viewer], Panel]:
    """Do all that can be refused, before anything on the screen changes."""
    opened = review(path, model, labels, device)
    if isinstance(opened, StackReview):
        return partial(StackPanel, review=opened, path=path)
    return partial(SlidePanel, review=opened, slide_map=slide.reopen(opened.result))
