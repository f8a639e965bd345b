"""Micro-Manager: what it notes with each image, and the NDTiff datasets of Pycro-Manager and Micro-Magellan."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from gpupath.errors import Error
from gpupath.io.images.pieces import held_open
from gpupath.io.images.series import Series, Stage, coordinate_um, even_step, gather, letters_of, microns, stage_axes

_INDEX = "NDTiff.index"
_PLACE_AXES = ("position", "row", "column")
_GREY_8, _RGB_8 = 0, 2
"""NDTiff's pixel types. The others are stored in 16 bits."""
_AFFINE_TOLERANCE = 0.1
"""An affine whose scale is not the pixel size is a default, and no calibration."""


def notes_of(page: Any) -> dict[str, Any]:
    """What Micro-Manager noted with the image on a TIFF page; nothing for another program's."""
    if not page.parent.pages.first.is_micromanager:
        return {}
    with held_open(page):
        notes = page.aspage().tags.valueof("MicroManagerMetadata")
    return notes if isinstance(notes, dict) else {}


def pixel_um(notes: Mapping[str, Any]) -> float | None:
    """It is 0 where no objective was calibrated."""
    return microns(notes.get("PixelSizeUm") or notes.get("PixelSize_um"))


def stage_of(notes: Sequence[Mapping[str, Any]], fallback: Stage | None = None) -> Stage | None:
    """The stage from each position's notes. Where they lack the positions, those are the `fallback`'s."""
    places = np.array([[_coordinate(each, axis) for axis in "YX"] for each in notes])
    stage = Stage(places, "Micro-Manager's notes on each image") if np.isfinite(places).all() else fallback
    if stage is None:
        return None
    affine = [float(each) for each in str(notes[0].get("PixelSizeAffine") or "0").split(";")]
    if len(affine) == 6:
        xx, xy, _, yx, yy, _ = affine
        if math.isclose(abs(xx * yy - xy * yx) ** 0.5, pixel_um(notes[0]) or -1, rel_tol=_AFFINE_TOLERANCE):
            stage = stage._replace(axes=stage_axes(xx, xy, yx, yy))
    return stage._replace(device=notes[0].get("Core-XYStage") or None)


def _coordinate(notes: Mapping[str, Any], axis: str) -> float:
    return coordinate_um(notes.get(f"{axis}PositionUm", notes.get(f"{axis}Position_um_Intended")))


def ndtiff_index(path: Path) -> Path | None:
    """The index of the NDTiff dataset that `path` is the folder of, or a file of."""
    if path.is_dir():
        folders = [path, path / "Full resolution"]
    else:
        folders = [path.parent] if path.name == _INDEX or "NDTiffStack" in path.name else []
    return next((folder / _INDEX for folder in folders if (folder / _INDEX).is_file()), None)


@contextmanager
def open_ndtiff(index: Path) -> Iterator[list[Series]]:
    """The dataset as one series. Only the places that were imaged are positions, so a scan may have gaps."""
    entries = list(tifffile.read_ndtiff_index(index))
    if not entries:
        raise Error(f"{index} lists no image.")
    _, first_name, _, width, height, kind, *_ = entries[0]
    if any(entry[3:7] != (width, height, kind, 0) for entry in entries):
        raise Error(f"{index} lists images that are compressed, or that differ in size or type.")
    files = {name: index.with_name(Path(name).name) for name in {entry[1] for entry in entries}}
    if missing := sorted(file.name for file in files.values() if not file.is_file()):
        raise Error(f"{index.parent} is incomplete: {missing[0]} is missing.")
    axes, values, at = _ndtiff_axes([entry[0] for entry in entries])
    table = dict(zip(at, entries, strict=True))  # an image that was taken again replaces the first
    plane = (height, width, 3) if kind == _RGB_8 else (height, width)
    dtype = np.dtype("u1" if kind in (_GREY_8, _RGB_8) else "<u2")

    def frame(*position: int) -> np.ndarray:
        if position not in table:
            raise Error(f"{index.parent} is incomplete: it has no image at {position} of its axes {axes}.")
        return np.fromfile(files[table[position][1]], dtype, math.prod(plane), offset=table[position][2])

    def notes(entry: Any) -> dict[str, Any]:
        return dict(json.loads(np.fromfile(files[entry[1]], np.uint8, entry[8], offset=entry[7]).tobytes() or "{}"))

    def along(axis: int) -> list[Any]:
        """An entry for each place on an axis."""
        return [entry for _, entry in sorted({position[axis]: entry for position, entry in table.items()}.items())]

    def stage() -> Stage | None:
        grid = np.array([[entry[0].get(name, math.nan) for name in ("row", "column")] for entry in along(0)], float)
        step = np.subtract((height, width), [summary.get(f"GridPixelOverlap{axis}", 0) for axis in "YX"])
        noted = stage_of([notes(entry) for entry in along(0)])
        if noted or not (size and np.isfinite(grid).all()):
            return noted
        places = ((grid - grid.min(axis=0)) * step + np.divide((height, width), 2)) * size
        return Stage(places, "the NDTiff index's rows and columns", absolute=False, along_image=True)

    with files[first_name].open("rb") as handle:
        summary = tifffile.read_micromanager_metadata(handle, {"Summary"}).get("Summary", {})
    noted = notes(entries[0])
    size = pixel_um(noted) or pixel_um(summary)
    depths = [_coordinate(notes(entry), "Z") for entry in along(axes.index("Z"))] if "Z" in axes else []
    shape = (*map(len, values), *plane)
    yield [
        Series(
            name="",
            axes=axes + "YXS"[: len(plane)],
            shape=shape,
            dtype=dtype,
            read=partial(gather, frame, len(axes), shape, dtype),
            spacing_um=(even_step(depths) or microns(depths and summary.get("z-step_um")), size, size),
            channels=[str(name) for name in values[axes.index("C")]] if "C" in axes else (),
            bit_depth=noted.get("BitDepth"),
            axes_from="the NDTiff index",
            scale_from="Micro-Manager's notes on each image",
            parts=[index, *sorted(files.values())],
            stage=stage,
        )
    ]


def _ndtiff_axes(coordinates: Sequence[Mapping[str, Any]]) -> tuple[str, list[list[Any]], list[tuple[int, ...]]]:
    """The letters of the axes, the values on each, and each image's index. P comes first; the others must vary."""
    columns: list[list[Any]] = [[tuple(map(each.get, _PLACE_AXES)) for each in coordinates]]
    axes, values = "P", [list(dict.fromkeys(columns[0]))]
    for name in dict.fromkeys(name for each in coordinates for name in each if name not in _PLACE_AXES):
        column = [each.get(name) for each in coordinates]
        distinct: list[Any] = list(dict.fromkeys(column))
        if len(distinct) > 1:
            counted = all(isinstance(value, int) for value in distinct)
            axes += letters_of([name], "TCZ")
            columns.append(column)
            # A number that is skipped stays on the axis, so that it is missed when it is read.
            values.append(list(range(min(distinct), max(distinct) + 1)[: len(column) + 1]) if counted else distinct)
    places = [{value: number for number, value in enumerate(each)} for each in values]
    at = [
        tuple(place.get(value, -1) for place, value in zip(places, row, strict=True))
        for row in zip(*columns, strict=True)
    ]
    return axes, values, at
