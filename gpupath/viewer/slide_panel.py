"""The panel and the layers for a slide."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
from napari import Viewer
from napari.utils.colormaps.standardize_color import transform_color

from gpupath.slide import SlideMap
from gpupath.viewer.panel import NO, YES, Panel
from gpupath.viewer.pyramid import pyramid
from gpupath.viewer.slide import SlideReview

_WORDS = {True: "suitable", False: "unsuitable", None: "skipped"}
_FIELD_UM = 220
"""The least width of the view around an object. Most objects get just this, so that their sizes can be compared."""
_OUTLINE = "#1f4bff"
"""It is drawn on bright glass."""


class SlidePanel(Panel):
    review: SlideReview

    def __init__(self, viewer: Viewer, review: SlideReview, slide_map: SlideMap) -> None:
        super().__init__(viewer)
        self.review, self._pixel_um = review, slide_map.pixel_um
        self._shown: int | None = None
        place = {"scale": (self._pixel_um,) * 2, "units": ("um",) * 2}
        levels = pyramid(slide_map, review.result)
        picture = {"rgb": slide_map.channels == 3, "contrast_limits": (0, 255), "interpolation2d": "linear"}
        self._image = viewer.add_image(levels, name="slide-map", **picture, **place)
        centres = review.objects[["y_px", "x_px"]].to_numpy()
        widths = 1.5 * np.sqrt(review.objects["area_um2"].to_numpy()) / self._pixel_um
        self._rings = viewer.add_points(centres, name="objects", size=widths, face_color="transparent", **place)
        self._outline = viewer.add_shapes(name="current object", ndim=2, **place)
        self.layers += [self._image, self._rings, self._outline]
        viewer.layers.selection.active = self._image

        self.heading("Is it one whole, flat cell, alone?")
        self.row(("Y", "Suitable", partial(review.answer, True)), ("N", "Unsuitable", partial(review.answer, False)))
        self.row(("B", "Back", review.back), ("S", "Skip", partial(review.answer, None)))
        self.text(
            words="The least certain come first; click any other to label it. On the slide-map, green is suitable and "
            "orange is not. A thick ring is your label, and a thin one the model's guess."
        )
        if review.unmatched:
            self.message.setText(f"{len(review.unmatched)} saved outlines match no object here. They are kept.")
        self.finish()

    def clicked(self, event: Any) -> None:
        self.review.pick(*self._image.world_to_data(event.position))

    def refresh(self) -> None:
        review, answers = self.review, self.review.answers
        number, tally = review.current, Counter(answers.values())
        if number is None:
            self.headline.setText("Every object has been shown")
        else:
            self.headline.setText(f"Object {number}" + (f": {_WORDS[answers[number]]}" if number in answers else ""))
        done = ", ".join(f"{tally[answer]:,} {word}" for answer, word in _WORDS.items())
        self.counts.setText(f"{done}\n{len(review.objects) - len(answers):,} of {len(review.objects):,} not yet seen")

        guess = np.where(np.isnan(review.probability), 2, review.probability < 0.5)
        rows = review.objects.index.get_indexer(list(answers))
        guess[rows] = [list(_WORDS).index(answer) for answer in answers.values()]
        colours = transform_color([YES, NO, "gray"])[guess]
        colours[review.objects.index == number] = 0  # a guess at the current object would sway the answer
        self._rings.border_color = colours
        self._rings.border_width = np.where(review.objects.index.isin(answers), 0.12, 0.015)
        if number != self._shown:
            self.home()
        self._rings.editable = self._outline.editable = False

    def home(self) -> None:
        """Outline the current object and bring it into view; with none, show the whole slide-map."""
        self._shown, self._outline.data = self.review.current, []
        if self._shown is None:
            self.viewer.reset_view()
            return
        rings = [polygon[0] - 0.5 for polygon in self.review.outline(self._shown).polygons]
        low, high = np.vstack(rings).min(axis=0), np.vstack(rings).max(axis=0)
        closed = [np.vstack([ring, ring[:1]]) for ring in rings]
        self._outline.add_paths(closed, edge_color=_OUTLINE, edge_width=0.5 / self._pixel_um)
        self._outline.selected_data = set()
        self.look_at((low + high) / 2 * self._pixel_um, max(_FIELD_UM, 1.3 * self._pixel_um * (high - low).max()))
