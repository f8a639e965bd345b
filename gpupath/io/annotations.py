"""Annotations are geometry: outlines with a class, a label image, or points.

What is not marked is unknown, unless the annotation is complete. A label image always is.
"""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from gpupath.errors import Error
from gpupath.io.files import PathLike, parsing, read_text
from gpupath.io.formats import refuse_unread
from gpupath.io.images.series import choose_series, select, with_axes
from gpupath.io.images.stacks import open_series, write_stack
from gpupath.io.manifest import TABLE_ENDINGS
from gpupath.io.outlines import Outline
from gpupath.io.store.atomic import whole
from gpupath.io.tables.delimited import flags, numbers, read_table, spellings, write_table

_LARGEST = np.iinfo(np.int32).max


@dataclass(frozen=True, eq=False)
class Outlines:
    """The outlines of one image."""

    outlines: list[Outline]
    complete: bool = False


@dataclass(frozen=True, eq=False)
class Points:
    """Places in a stack that are, or are not, in a nucleus."""

    voxels: np.ndarray
    """(point, 3) as z, y, x in voxels. Whole numbers are the centres of voxels."""
    is_nucleus: np.ndarray
    complete: bool = False
    """Every nucleus has a point."""


def read_annotations(path: PathLike, shape: Sequence[int] | None = None) -> Outlines | Points | np.ndarray:
    """Outlines, points or a label image, by the file's ending, for an image of `shape`."""
    ending = Path(path).suffix.lower()
    if ending in (".geojson", ".json"):
        return read_outlines(path)
    return read_points(path, shape) if ending in TABLE_ENDINGS else read_label_image(path, shape)


def read_label_image(path: PathLike, shape: Sequence[int] | None = None) -> np.ndarray:
    """A label image as int32 with its own ids: of `shape`, which it must fit, or else (z, y, x).

    A mask, in which all objects have one value, gives each of its separate pieces an id.
    """
    path = Path(path)
    if path.suffix.lower() in (".jpg", ".jpeg"):
        raise Error(f"{path} is a JPEG picture, which does not keep values exactly. Save labels as TIFF or PNG.")
    with open_series(path) as found:
        named = [each for each in found if each.name.rpartition("/")[2].lower() in ("label", "labels")] or found
        if len(named) > 1:
            raise Error(f"{path} holds {len(named)} images. Keep only the label image, or name it `labels`.")
        series, position = choose_series(path, named, None)
        # Labels have no channels or times, so a third dimension is z, whatever else the file calls it.
        stacked = sum(size > 1 for size in series.shape) == 3 and not series.axes.endswith("S")
        axes = "ZYX" if stacked and "Z" not in series.axes else None
        labels = select(path, with_axes(path, series, axes), position, None, None)()
    if labels.ndim == 4:
        raise Error(f"{path} is a colour picture. A label image has one whole number for each object.")
    whole_numbers = labels.dtype.kind != "f" or (labels == np.rint(labels)).all()
    if not whole_numbers or labels.min().item() < 0 or labels.max().item() > _LARGEST:
        raise Error(f"{path} is not a label image: its values must be whole numbers from 0 to {_LARGEST:,}.")
    if shape is not None and labels.shape != (1, *shape)[-3:]:
        raise Error(f"{path} has the shape {labels.shape}, and the image that it labels has {tuple(shape)}.")
    return _told_apart(labels.astype(np.int32, copy=False)).reshape(labels.shape if shape is None else shape)


def _told_apart(labels: np.ndarray) -> np.ndarray:
    if np.count_nonzero(labels == labels.max()) != np.count_nonzero(labels):
        return labels
    from scipy import ndimage

    pieces, count = ndimage.label(labels)
    return pieces if count > 1 else labels


def write_label_image(
    path: PathLike, labels: np.ndarray, spacing_um: Sequence[float], *, simulated: bool = False, overwrite: bool = False
) -> None:
    """Write (y, x) or (z, y, x) labels as a compressed OME-TIFF, in 16 bits if every id fits."""
    stored = labels.astype(label_type(labels))
    write_stack(path, stored, spacing_um, simulated=simulated, compress=True, overwrite=overwrite)


def label_type(ids: np.ndarray) -> type[np.unsignedinteger]:
    """16 bits, which every viewer opens, unless an id needs more."""
    largest = int(ids.max(initial=0))
    if largest >= 2**32:
        raise Error(f"The id {largest:,} does not fit the 32 bits of an OME-TIFF label image. Renumber the objects.")
    return np.uint16 if largest < 2**16 else np.uint32


def read_points(path: PathLike, shape: Sequence[int] | None = None) -> Points:
    """Points from a table with `y` and `x` in voxels, and optionally `z`, `nucleus` and `complete`."""
    table = read_table(path, ["y", "x"], ["z", "nucleus", "complete"])
    if "z" not in table and shape is not None and (1, *shape)[-3] > 1:
        raise Error(f"{path} has no column z, and the stack has {shape[0]} planes.")
    voxels = np.column_stack([numbers(table, axis, path) if axis in table else np.zeros(len(table)) for axis in "zyx"])
    if shape is not None and (outside := ((voxels < -0.5) | (voxels > np.subtract((1, *shape)[-3:], 0.5)))).any():
        raise Error(
            f"{path}, line {table.index[outside.any(axis=1)][0]}: the point is outside the stack, whose shape is "
            f"{tuple(shape)}. Points are in voxels, counted from 0."
        )
    is_nucleus = flags(table, "nucleus", path) if "nucleus" in table else np.ones(len(table), bool)
    complete = "complete" in table and flags(table[table["complete"] != ""], "complete", path).any()
    return Points(voxels, is_nucleus, bool(complete))


def write_points(path: PathLike, points: Points, overwrite: bool = False) -> None:
    """Write what `read_points` reads."""
    table = pd.DataFrame(points.voxels, columns=list("zyx"))
    write_table(table.assign(nucleus=points.is_nucleus, complete=points.complete), path, overwrite)


def read_outlines(path: PathLike) -> Outlines:
    """The polygons of a GeoJSON file. Classes that differ only in letter case are one."""
    if Path(path).suffix.lower() in (".tif", ".tiff", ".png", ".npy", ".h5", *TABLE_ENDINGS):
        raise Error(f"{path} is not GeoJSON. Objects need outlines with a class each, as QuPath exports them.")
    refuse_unread(path)
    text = read_text(path)
    with parsing(path, "GeoJSON"):
        root = json.loads(text)
        features = root if isinstance(root, list) else root.get("features", [root])
        found = [_outline(feature, f"{path}, feature {number}") for number, feature in enumerate(features, 1)]
        labels = spellings(outline.label for outline in found)
        outlines = [replace(outline, label=labels.get(outline.label or "")) for outline in found]
        return Outlines(outlines, isinstance(root, dict) and root.get("complete") is True)


def write_outlines(
    path: PathLike, outlines: Iterable[Outline], *, complete: bool = False, overwrite: bool = False
) -> None:
    """Write GeoJSON as QuPath does, an outline a line."""
    with whole(path, overwrite) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(f'{{"type": "FeatureCollection", "complete": {json.dumps(bool(complete))}, "features": [')
        for index, outline in enumerate(outlines):
            file.write(f"{',' * bool(index)}\n{json.dumps(_feature(outline))}")
        file.write("\n]}\n")


def _outline(feature: dict[str, Any], where: str) -> Outline:
    geometry = feature.get("geometry", feature) or {}
    kind = geometry.get("type")
    if kind not in ("Polygon", "MultiPolygon"):
        raise Error(f"{where} is a {kind or 'feature with no geometry'}. Only outlines (polygons) can be used.")
    pieces = [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]
    polygons = [[np.array(ring, float)[:, 1::-1] for ring in piece] for piece in pieces]
    sound = (
        len(ring) >= 3 and ring.shape[1:] == (2,) and (abs(ring) <= _LARGEST).all() for p in polygons for ring in p
    )
    if not (polygons and all(polygons) and all(sound)):
        raise Error(f"{where}: each ring of an outline needs three or more corners, as x and y in pixels.")
    properties = feature.get("properties") or {}
    label = properties.get("classification") or properties.get("class") or properties.get("label") or ""
    if isinstance(label, dict):
        label = label.get("name") or ": ".join(label.get("names", ()))
    plane = int(geometry.get("plane", {}).get("z", 0))
    return Outline(polygons, str(label).strip() or None, plane, properties.get("name"))


def _feature(outline: Outline) -> dict[str, Any]:
    pieces = [[_closed(ring)[:, ::-1].tolist() for ring in polygon] for polygon in outline.polygons]
    single = len(pieces) == 1
    geometry: dict[str, Any] = {
        "type": "Polygon" if single else "MultiPolygon",
        "coordinates": pieces[0] if single else pieces,
    }
    if outline.plane:
        geometry["plane"] = {"c": -1, "z": int(outline.plane), "t": 0}
    properties: dict[str, Any] = {"objectType": "annotation"}
    if outline.name:
        properties["name"] = outline.name
    if outline.label:
        colour = list(xxhash.xxh32_digest(outline.label.encode())[:3])
        properties["classification"] = {"name": outline.label, "color": colour}
    if measurements := {name: float(value) for name, value in outline.measurements.items() if math.isfinite(value)}:
        properties["measurements"] = measurements
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _closed(ring: np.ndarray) -> np.ndarray:
    return ring if (ring[0] == ring[-1]).all() else np.concatenate([ring, ring[:1]])
