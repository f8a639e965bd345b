"""What the console shows of a slide: its map as it grows, and then the chosen cells, which may be vetoed."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np

from gpupath import slide
from gpupath.device import to_host
from gpupath.errors import Error
from gpupath.io.store.recording import Header, Recording
from gpupath.slide.scan import Convention
from gpupath.views import default
from gpupath.views.default import Choice
from gpupath.views.pictures import SIDE_PX, Image, coloured, exposure, limits, thinned

_UNSCANNED, _CURRENT, _CHOSEN = (24, 30, 38), (90, 190, 255), (0, 70, 200)
_TILES_AT_ONCE = 64
"""A page that opens late gets the map in parts of so many tiles, the latest first."""
_MAP_PX = 1000
"""The longest side of the finished map."""


class Frames(default.Frames):
    """Tiles lie where the stage was sent. They are matched only by the analysis."""

    def __init__(self, plan: slide.Plan, header: Header) -> None:
        super().__init__(plan, header)
        stage_um = np.array([(step["y_um"], step["x_um"]) for step in plan.steps(header.shape[1:])], float)
        corners = stage_um @ Convention(*(bool(getattr(plan, name)) for name in Convention._fields)).matrix
        corners = (corners - corners.min(axis=0)) / plan.pixel_um
        scale = min(SIDE_PX / (corners.max(axis=0) + header.shape[1:3]).max(), 1)
        self._corners = (scale * corners).astype(int)
        self._size = np.ceil(np.multiply(scale, header.shape[1:3])).astype(int)
        self._map = np.full((*self._corners.max(axis=0) + self._size, 3), _UNSCANNED, np.uint8)
        self._drawn = np.zeros(len(corners), bool)
        self._span: tuple[float, float] | None = None

    def so_far(self, recording: Recording) -> Image:
        (height, width), text = self._size.tolist(), ""
        for index in np.flatnonzero(~self._drawn[: recording.count])[::-1][:_TILES_AT_ONCE]:
            tile = thinned(recording.frame(index), 2 * max(height, width))
            self._span, text = self._span or (0, limits(tile)[1]), text or f" · {exposure(tile, self.ceiling)}"
            small = cv2.resize(coloured(tile, self._span, self.ceiling), (width, height), interpolation=cv2.INTER_AREA)
            y, x = self._corners[index]
            self._map[y : y + height, x : x + width], self._drawn[index] = small, True
        pixels, (y, x) = self._map.copy(), self._corners[recording.count - 1].tolist()
        if not recording.complete:
            cv2.rectangle(pixels, (x, y), (x + width - 1, y + height - 1), _CURRENT, 2)
        return Image(pixels, f"Tile {recording.count:,} of {len(self._drawn):,}{text}")


class Findings(default.Findings):
    result: slide.Result
    of_subjects = False
    advice: ClassVar = {
        "too few suitable cells": "Scan more of the slide, or another slide.",
        "no objects": "Check with the preview that the scan lies on the smear and is in focus, and scan again.",
        "stitch failed": "Check the stage's axes, pixel_um and overlap in the rig file, and scan again.",
        **default.Findings.advice,
    }

    def picture(self) -> Image:
        result, cells = self.result, self.result.cells
        overview = to_host(result.arrays["overview"])
        zoom = max(SIDE_PX, min(_MAP_PX, max(overview.shape))) / max(overview.shape)
        size = [max(round(zoom * side), 1) for side in overview.shape[1::-1]]
        pixels = coloured(cv2.resize(overview, size, interpolation=cv2.INTER_AREA), (0, 255))
        scale = zoom / result.features["overview_px"]
        for visit, outline in enumerate(slide.outlines(result, cells["id"]).values(), 1):
            rings = [(scale * ring[:, ::-1]).astype(np.int32) for polygon in outline.polygons for ring in polygon]
            cv2.polylines(pixels, rings, True, _CHOSEN, 2, cv2.LINE_AA)
            x, y = np.vstack(rings).max(axis=0).tolist()
            cv2.putText(pixels, str(visit), (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, _CHOSEN, 2, cv2.LINE_AA)
        chosen = f"the {len(cells)} chosen cells are outlined and numbered" if len(cells) else "no cell was chosen"
        return Image(pixels, f"{len(result.objects):,} objects · {chosen}")

    def choices(self) -> list[Choice]:
        cells = self.result.cells[["id", "visit", "probability"]]
        chosen = [Choice(id, f"{visit} · {share:.2f}") for id, visit, share in cells.itertuples(index=False)]
        return chosen + [Choice(id, "vetoed", True) for id in vetoes_of(self.result)]

    def crop(self, id: int) -> np.ndarray:
        return coloured(self.result.crop(id), (0, 255))

    def with_vetoes(self, ids: Collection[int]) -> slide.Result:
        return with_vetoes(self.result, ids)

    def hand_on(self, stem: Path) -> str:
        path = stem.with_name(f"{stem.name}.pos")
        try:
            replace_positions(self.result, path)
        except Error as error:
            return f"No position list. {error}"
        return f"The position list {path.name} has these {len(self.result.cells)} cells."


def vetoes_of(result: slide.Result) -> list[int]:
    """The ids of the objects that are vetoed."""
    objects = result.objects
    return objects["id"][objects["vetoed"]].tolist() if "vetoed" in objects else []


def with_vetoes(result: slide.Result, ids: Collection[int]) -> slide.Result:
    """A copy in which just these objects are vetoed, so that any other veto is taken back."""
    return replace(result, objects=result.objects.assign(vetoed=False)).vetoed(ids)


def replace_positions(result: slide.Result, path: Path) -> None:
    """Write the position list again. If that fails, the earlier one is removed, as it may hold a vetoed cell."""
    try:
        slide.write_positions(result, path, overwrite=True)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
