"""The picture on the page. Frames are read back from their recording, so drawing costs the acquisition no wait."""

import base64
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gpupath import pipeline, views
from gpupath.errors import Error
from gpupath.io.store.recording import Header, Recording
from gpupath.live.console.desk import Desk
from gpupath.views.default import Frames
from gpupath.views.pictures import Image, Line, Picture, Plot

_MOST_POINTS = 20_000
"""In a plot, over all of its lines."""
_HEIGHT = 1000
"""A plot's values are sent as whole numbers up to this, which is finer than a screen."""


class Screen:
    """One thread uses it."""

    def __init__(self, desk: Desk) -> None:
        self.picture: dict[str, Any] | None = None
        self._desk = desk
        self._plan = pipeline.get(desk.pipeline).Plan
        self._kind, _ = views.find(desk.pipeline)
        self._frames: tuple[Path | None, Frames] | None = None
        self._shown: tuple[str, Any] = ("", None)

    def is_stale(self) -> bool:
        """Quick, and safe from any thread."""
        what, source = self._due()
        if isinstance(source, Recording) and isinstance(shown := self._shown[1], Recording):
            return (source.path, source.count) != (shown.path, shown.count)
        return source is not self._shown[1] or what != self._shown[0]

    def refresh(self) -> None:
        self._shown = what, source = self._due()
        try:
            picture = self._draw(what, source)
        except Exception as error:  # a picture that cannot be drawn must not leave an older one in its place
            self.picture = {"of": what, "caption": f"No picture: {error}"}
            return
        frames = {"frames": source.count} if isinstance(source, Recording) else {}
        self.picture = picture and {"of": what, "caption": picture.caption, **frames, **_encoded(picture)}

    def crop(self, name: str, id: int) -> bytes:
        """The JPEG of an object in the gallery."""
        review = self._desk.review
        outcome, gallery = review.outcome, review.gallery
        if not (outcome and gallery and outcome.name == name and id in (each.id for each in gallery["choices"])):
            raise Error("The gallery has no such object.")
        return _jpeg(review.findings(outcome.result).crop(id))

    def _due(self) -> tuple[str, Any]:
        """The newest of a preview, a result, and a specimen's frames."""
        shot, outcome, recording = self._desk.shot, self._desk.review.outcome, self._desk.session.latest
        if shot:
            return "preview", shot
        if outcome and outcome.result and (recording is None or recording.path == outcome.recording):
            return "result", outcome.result
        return "frames", recording

    def _draw(self, what: str, source: Any) -> Picture | None:
        if what == "preview" and (bench := self._desk.bench):
            shot, step = source
            return self._view(None, bench.header).preview(shot.frame, step)
        if what == "result":
            if picture := self._desk.review.findings(source).picture():
                return picture
            source = self._desk.session.latest
        return self._view(source.path, source.header).so_far(source) if source and source.count else None

    def _view(self, path: Path | None, header: Header) -> Frames:
        if not self._frames or self._frames[0] != path:
            self._frames = path, self._kind(self._plan.parse(header.plan), header)
        return self._frames[1]


def _encoded(picture: Picture) -> dict[str, Any]:
    if isinstance(picture, Image):
        return {"jpeg": base64.b64encode(_jpeg(picture.pixels)).decode()}
    return {"plot": _plot(picture)}


def _jpeg(pixels: np.ndarray) -> bytes:
    quality = [cv2.IMWRITE_JPEG_QUALITY, 85, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), quality)[1].tobytes()


def _plot(plot: Plot) -> dict[str, Any]:
    x, y = (_span(np.concatenate([line[axis] for line in plot.lines])) for axis in (0, 1))
    y = min(y[0], 0), y[1]
    most = _MOST_POINTS // len(plot.lines)
    lines = [_line(line, x, y, plot.ceiling, most) for line in plot.lines]
    return {"x": x, "y": y, "x_label": plot.x_label, "lines": lines}


def _span(values: np.ndarray) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0, 0)
    return low, high if high > low else low + 1


def _line(line: Line, x: tuple[float, float], y: tuple[float, float], ceiling: float, most: int) -> dict[str, Any]:
    """A long line is thinned to the highest of each few points, so that none that is saturated is lost."""
    starts = np.arange(0, len(line.y), -(-len(line.y) // most))
    along, values = line.x[starts], np.fmax.reduceat(line.y.astype(float), starts)
    heights = np.where(np.isfinite(values), (values - y[0]) * (_HEIGHT / (y[1] - y[0])), -1)  # -1 is a gap
    return {
        "x": ((along - x[0]) * (2 * _HEIGHT / (x[1] - x[0]))).round().astype(int).tolist(),
        "y": heights.round().astype(int).tolist(),
        "saturated": np.flatnonzero(values >= ceiling).tolist(),
        "style": line.style,
        "name": line.name,
    }
