"""What the two labelling panels share: text, buttons with keys, clicks on the image, and errors as a sentence."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from napari import Viewer
from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QApplication, QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from gpupath.errors import Error
from gpupath.viewer import SlideReview, StackReview

YES, NO, ASKED = "#2ee6a8", "#ff6f3c", "#ffe14d"
"""Colours that stay apart with any common kind of colour blindness."""

_DRAG_PX = 4
"""A pointer that moves further with its button down pans the view, and does not click."""

Action = Callable[[], str | None]
"""Does something, and may give a sentence to show."""


class Panel(QWidget):
    """A column of text and buttons beside the image. Subclasses add their layers, and give `clicked` and `refresh`."""

    review: StackReview | SlideReview

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.viewer = viewer
        self.layers: list[Any] = []
        self.buttons: dict[str, QPushButton] = {}
        """By key."""
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 0, 0)
        self.headline = self.text("font-size: 16px; font-weight: 600")
        self.counts = self.text()
        self.message = QLabel(textFormat=Qt.TextFormat.PlainText, wordWrap=True)
        viewer.mouse_drag_callbacks.append(self._pressed)
        viewer.canvas.overlays.scale_bar.visible = viewer.canvas.overlays.scale_bar.box = True

    def clicked(self, event: Any) -> str | None:
        """Act on a click of the left button."""
        raise NotImplementedError

    def refresh(self) -> None:
        """Show the review as it is now."""
        raise NotImplementedError

    def home(self) -> None:
        """Set the view in which the work starts."""
        self.viewer.reset_view()

    def text(self, style: str = "", words: str = "") -> QLabel:
        label = QLabel(words, textFormat=Qt.TextFormat.PlainText, wordWrap=True)
        label.setStyleSheet(style)
        self._column.addWidget(label)
        return label

    def heading(self, words: str) -> None:
        self._column.addSpacing(10)
        self.text("font-weight: 600", words)

    def row(self, *buttons: tuple[str, str, Action]) -> None:
        """Buttons side by side, each from its key, its title and its action."""
        line = QHBoxLayout()
        for key, title, action in buttons:
            button = self.buttons[key] = QPushButton(f"{title}  [{key}]")
            button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            button.setStyleSheet(f"QPushButton {{padding: 6px}} :checked {{background: {ASKED}; color: black}}")
            button.clicked.connect(lambda _=False, action=action: self.run(action))
            self.key(key, action)
            line.addWidget(button)
        self._column.addLayout(line)

    def key(self, key: str, action: Action) -> None:
        """A key that is held down acts once, so that it cannot label what nobody has seen."""
        QShortcut(QKeySequence(key), self, autoRepeat=False).activated.connect(partial(self.run, action))

    def finish(self) -> None:
        """End the column, and show the review."""
        self._column.addSpacing(10)
        self._column.addWidget(self.message)
        self._column.addStretch()
        folder = self.review.files.manifest.parent
        self.text("font-size: 11px", f"Labels are saved as you make them, in {folder.name}.").setToolTip(str(folder))
        self.refresh()

    def run(self, action: Action) -> None:
        QApplication.setOverrideCursor(Qt.CursorShape.BusyCursor)
        try:
            words, style = action(), ""
        except (Error, OSError) as error:
            words, style = str(error), f"color: {NO}"
        finally:
            QApplication.restoreOverrideCursor()
        self.message.setText(words or "")
        self.message.setStyleSheet(style)
        self.refresh()

    def look_at(self, centre_um: Any, width_um: float) -> None:
        """Centre the view, with a field of `width_um` along the canvas's shorter side."""
        self.viewer.scene.camera.center = tuple(centre_um)
        self.viewer.scene.camera.zoom = min(self.viewer.canvas.size) / width_um

    def leave(self) -> None:
        """Take the layers and the clicks away from the viewer."""
        self.viewer.mouse_drag_callbacks.remove(self._pressed)
        for layer in self.layers:
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)

    def _pressed(self, viewer: Viewer, event: Any) -> Iterator[None]:
        """Clicks count only while the panel shows and one of our layers is selected, with no tool of napari's own."""
        active, start, dragged = viewer.layers.selection.active, tuple(event.pos), False
        if event.button != 1 or not self.isVisible() or active not in self.layers or active.mode != "pan_zoom":
            return
        yield
        while event.type == "mouse_move":
            dragged |= max(abs(event.pos[0] - start[0]), abs(event.pos[1] - start[1])) > _DRAG_PX
            yield
        if not dragged:
            self.run(partial(self.clicked, event))
