"""The panel and the layers for a stack."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.utils import CyclicLabelColormap
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QButtonGroup

from gpupath.io.store.atomic import unused
from gpupath.viewer import regions
from gpupath.viewer.panel import ASKED, NO, YES, Panel
from gpupath.viewer.regions import Voxel
from gpupath.viewer.stack import StackReview

_TOOLS = {
    "A": ("Nucleus", "A click removes a nucleus, or adds one that was missed."),
    "S": ("Supervoxel", "A click takes a supervoxel out of its nucleus, or adds it to the one that it touches."),
    "D": ("Split", "Click the middle of each of the two parts. They may be in different slices."),
    "J": ("Merge", "Click the two nuclei. They may be in different slices."),
}
_COLOURS = ["transparent", "#4dd2ff", "#ff7ad9", "#b6ff5c", "#b79cff", "#ffb84d", "#5cffe4", "#ff8a8a", "#7aa7ff"]


class StackPanel(Panel):
    review: StackReview

    def __init__(self, viewer: Viewer, review: StackReview, path: Path) -> None:
        super().__init__(viewer)
        self.review, self._path = review, path
        self._tool = "A"
        self._first: Voxel | None = None
        """The first of the two clicks that split or merge."""
        self._asked: Voxel | None = None
        self._passed: set[Voxel] = set()
        self._stale = True
        """The nuclei may have changed since they were last shown."""
        self._add_layers()

        self.heading("Correct")
        tools = [(key, title, partial(self._take_tool, key)) for key, (title, _) in _TOOLS.items()]
        self.row(*tools[:2])
        self.row(*tools[2:])
        group = QButtonGroup(self)
        for key in _TOOLS:
            self.buttons[key].setCheckable(True)
            group.addButton(self.buttons[key])
        self._hint = self.text()
        self.heading("Teach")
        self.row(("Q", "Show the least certain", self._ask))
        self.row(("Y", "Yes", partial(self._answer, True)), ("N", "No", partial(self._answer, False)))
        self.row(("R", "Retrain", self._retrain), ("U", "Undo", self._undo))
        self.key("Ctrl+Z", self._undo)
        self.heading("Finish")
        self.row(("W", "Write the corrected result", self._write))
        if review.marks:
            self.message.setText("Resumed from the labels that were saved for this stack.")
        self.finish()

    def _add_layers(self) -> None:
        viewer, review = self.viewer, self.review
        place = {"scale": review.spacing_um, "units": ("um",) * 3}
        low, high = np.quantile(review.image[:, ::4, ::4].astype(np.float32), [0.002, 0.998])
        shades = {"rgb": review.image.ndim == 4, "contrast_limits": (low, high) if high > low else None}
        image = viewer.add_image(review.image, name="stack", rendering="average", **shades, **place)
        lines = {"colormap": "gray", "blending": "additive", "contrast_limits": (0, 1)}
        self._supervoxels = viewer.add_image(np.zeros(review.shape, np.uint8), name="supervoxels", **lines, **place)
        colours = CyclicLabelColormap(colors=_COLOURS)
        self._nuclei = viewer.add_labels(review.nuclei.copy(), name="nuclei", colormap=colours, opacity=1, **place)
        self._nuclei.contour, self._nuclei.selected_label = 1, int(review.nuclei.max()) + 1
        warnings.filterwarnings("ignore", "Contours are not displayed")  # in 3-D, nuclei are meant to be solid
        self._nuclei.events.paint.connect(self._painted)
        self._marks = viewer.add_points(name="marks", ndim=3, **place)
        self._ring = viewer.add_points(name="question", ndim=3, **place)
        self.layers += [image, self._supervoxels, self._nuclei, self._marks, self._ring]
        self._take_tool(self._tool)
        viewer.dims.set_axis_label((-3, -2, -1), tuple("zyx"))
        viewer.dims.events.ndisplay.connect(self._view_changed)
        viewer.dims.events.order.connect(self._view_changed)
        self._view_changed()

    def leave(self) -> None:
        self.viewer.dims.events.ndisplay.disconnect(self._view_changed)
        self.viewer.dims.events.order.disconnect(self._view_changed)
        super().leave()

    def clicked(self, event: Any) -> str | None:
        if self.viewer.dims.ndisplay == 3:
            return self._slice_through(event)
        voxel = tuple(np.rint(self._nuclei.world_to_data(event.position)).astype(int).tolist())
        if min(voxel) < 0 or np.greater_equal(voxel, self.review.shape).any():
            return None
        first, self._first, self._asked = self._first, None, None
        if self._tool in "DJ" and first is None:
            self._first = voxel
            return "Now click the other."
        self._stale = True
        if first is None:
            (self.review.toggle if self._tool == "A" else self.review.toggle_supervoxel)(voxel)
        else:
            (self.review.split if self._tool == "D" else self.review.merge)(first, voxel)
        return None

    def refresh(self) -> None:
        self.buttons[self._tool].setChecked(True)
        self._hint.setText(_TOOLS[self._tool][1])
        for key in "YN":
            self.buttons[key].setEnabled(self._asked is not None)
        ringed = [voxel for voxel in (self._first, self._asked) if voxel]
        diameter = self.review.diameter_um / self.review.spacing_um[-1]
        self._ring.data = np.reshape(ringed, (-1, 3))
        if ringed:
            self._ring.size, self._ring.face_color = diameter * (1.7 if self._asked else 0.3), "transparent"
            self._ring.border_color, self._ring.border_width = ASKED, 0.04 if self._asked else 0.3
        self._ring.selected_data = set()
        self._marks.editable = self._ring.editable = False
        if self._stale:
            self._show_nuclei(diameter / 4)
            self._stale = False

    def _view_changed(self) -> None:
        """A slice shows the supervoxels' boundaries in its own plane. In 3-D they would hide everything."""
        dims = self.viewer.dims
        flat = self._supervoxels.visible = dims.ndisplay == 2
        if flat:
            axes = [axis - dims.ndim for axis in dims.displayed if axis >= dims.ndim - 3]
            self._supervoxels.data = regions.boundaries(self.review.supervoxels, axes)

    def _show_nuclei(self, mark_px: float) -> None:
        review, points = self.review, self.review.points
        np.copyto(self._nuclei.data, review.nuclei)
        self._nuclei.refresh()
        self._marks.data = points.voxels
        if review.marks:
            self._marks.symbol = np.where(points.is_nucleus, "cross", "x")
            self._marks.face_color = np.where(points.is_nucleus, YES, NO).tolist()
            self._marks.size, self._marks.border_width = mark_px, 0
        self._marks.selected_data = set()
        revised, original = review.revised(), review.result
        if review.model is None and original.verdict.probabilities:
            self.headline.setText("Open this result with its model to see the class as you correct it")
        else:
            self.headline.setText(str(revised.verdict) if revised.verdict.label else "No model, so no class")
        lines = [f"Nuclei: {len(revised.objects):,}    Marks: {len(review.marks):,}"]
        if review.marks:
            before = replace(original.verdict, simulated_model=False)
            lines.append(f"Before: {len(original.objects):,} nuclei" + f", {before}" * bool(before.label))
        self.counts.setText("\n".join(lines))

    def _take_tool(self, key: str) -> None:
        self._tool, self._first = key, None
        self._supervoxels.opacity = 0.25 if key == "S" else 0.06
        if self._nuclei not in self.viewer.layers:
            self.viewer.layers.append(self._nuclei)
        self.viewer.layers.selection.active, self._nuclei.mode = self._nuclei, "pan_zoom"

    def _painted(self) -> None:
        """Napari's own brush, eraser and bucket are edits like any other."""

        def take_over() -> None:
            self._stale = True
            self.review.redraw(self._nuclei.data)

        QTimer.singleShot(0, partial(self.run, take_over))  # some tools announce a change before they make it

    def _slice_through(self, event: Any) -> str | None:
        ray = {"view_direction": event.view_direction, "dims_displayed": event.dims_displayed, "world": True}
        if number := self._nuclei.get_value(event.position, **ray):
            self._go_to(regions.middle(np.flatnonzero(self.review.nuclei == number), self.review.shape))
        return None if number else "In 3-D, a click on a nucleus opens the slice through it."

    def _go_to(self, voxel: Voxel) -> None:
        dims = self.viewer.dims
        dims.ndisplay = 2
        dims.set_point((-3, -2, -1), np.multiply(voxel, self.review.spacing_um).tolist())
        self.look_at(np.take(dims.point, dims.displayed), 8 * self.review.diameter_um)

    def _ask(self) -> str:
        self._passed |= {self._asked} if self._asked else set()
        self._first = None
        self._asked = next((voxel for voxel in self.review.questions() if voxel not in self._passed), None)
        if self._asked is None:
            self._passed.clear()
            return "There is nothing more to ask."
        self._go_to(self._asked)
        return "Is there a nucleus in the middle of the ring? Q passes over it."

    def _answer(self, is_nucleus: bool) -> str:
        if self._asked is None:
            return "Press Q for a question."
        self._stale = True
        self.review.answer(self._asked, is_nucleus)
        self._asked = None
        return self._ask()

    def _retrain(self) -> str:
        before, self._stale = self.review.nuclei.copy(), True
        self.review.retrain()
        old, new = (set(np.unique(labels[labels > 0]).tolist()) for labels in (before, self.review.nuclei))
        return f"Retrained. Nuclei added: {len(new - old)}, removed: {len(old - new)}."

    def _undo(self) -> None:
        self._first, self._asked, self._stale = None, None, True
        self.review.undo()

    def _write(self) -> str:
        path = unused(self._path.with_suffix(".corrected.h5"))
        self.review.revised().save(path)
        return f"Wrote {path.name}, beside the result."
