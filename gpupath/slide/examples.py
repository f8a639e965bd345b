"""Objects with known classes, from a study's outlines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpupath.device import CPU
from gpupath.errors import Error
from gpupath.io.annotations import Outlines, read_outlines
from gpupath.io.manifest import Row
from gpupath.io.outlines import Outline
from gpupath.pipeline.training import Circumstances, circumstances
from gpupath.records.signature import Signature
from gpupath.slide.objects import label_image
from gpupath.slide.results import Result, masks_of
from gpupath.slide.settings import CLASSES

LEAST_IOU = 0.5
"""An outline belongs to the object that it overlaps by more than this, of which there can only be one."""


@dataclass(frozen=True)
class Examples:
    """A study, measured."""

    table: pd.DataFrame
    """A row a known object: `slide`, `specimen`, `subject`, `name`, `suitable`, `found`, and its result's columns."""
    signatures: list[Signature]
    simulated: bool
    sharpness: list[float]
    """Of each slide that has objects."""
    circumstances: list[Circumstances]
    """Of each slide."""

    @property
    def missed(self) -> pd.DataFrame:
        """The outlines that match no object."""
        columns = ["specimen", "name", "suitable", "y_px", "x_px"]
        return self.table.loc[~self.table["found"], columns].reset_index(drop=True)


def read_marks(rows: Sequence[Row]) -> list[Outlines]:
    """Each row's outlines that have a class, checked before any slide is measured."""
    marks = []
    for row in rows:
        marked = read_outlines(str(row.annotations))
        known = [outline for outline in marked.outlines if outline.label]
        if strange := [outline.label for outline in known if class_of(outline) not in CLASSES]:
            raise Error(
                f"{row.annotations} has the class {strange[0]!r}. An outline is 'suitable', 'unsuitable', or a "
                "subclass such as 'unsuitable: folded'."
            )
        marks.append(Outlines(known, marked.complete and len(known) == len(marked.outlines)))
    if not any(marked.outlines for marked in marks):
        raise Error("No outline of the study has a class. Mark objects as 'suitable' or 'unsuitable'.")
    return marks


def gather(rows: Sequence[Row], marks: Sequence[Outlines], results: Iterable[Result]) -> Examples:
    tables, signatures, sharpness, simulated = [], [], [], False
    known: list[Circumstances] = []
    for number, (row, marked, result) in enumerate(zip(rows, marks, results, strict=True)):
        table = label_objects(result, marked)
        if (table["found"] & table["id"].duplicated()).any():
            y, x = table.loc[table["found"] & table["id"].duplicated(), ["y_px", "x_px"]].iloc[0]
            raise Error(f"{row.annotations} marks the object at x {x:.0f}, y {y:.0f} as suitable and as unsuitable.")
        tables.append(table.assign(specimen=row.name, subject=row.subject, slide=number))
        signatures.append(result.signature)
        sharpness.append(result.sharpness_per_um)
        known.append(circumstances(row, result))
        simulated |= result.simulated
    sharpness = sorted(filter(np.isfinite, sharpness))
    return Examples(pd.concat(tables, ignore_index=True), signatures, simulated, sharpness, known)


def match(result: Result, outlines: Sequence[Outline]) -> np.ndarray:
    """The id of the object that each outline belongs to, or 0."""
    return _overlay(result, outlines)[0]


def label_objects(result: Result, marked: Outlines) -> pd.DataFrame:
    """Join outlines that have classes to a result's objects, as a table for `fit`.

    Args:
        result: Of `analyze`.
        marked: Outlines in the slide-map's pixels. If they are complete, each whole object that none of them touches
            is added as unsuitable.

    Returns:
        A row an outline: `name`, `suitable`, `found`, and the columns of its object, which are NaN if it has none.

    Example:
        >>> table = slide.label_objects(result, gpupath.io.annotations.read_outlines("patient7.geojson"))
    """
    ids, touched = _overlay(result, marked.outlines)
    rows = [
        (number, outline.name or "", class_of(outline) == CLASSES[0], *outline.polygons[0][0].mean(axis=0))
        for number, outline in zip(ids, marked.outlines, strict=True)
    ]
    if marked.complete:
        rest = result.objects[~result.objects["at_border"] & ~touched[result.objects["id"] - 1]]
        rows += [(each.id, "", False, each.y_px, each.x_px) for each in rest.itertuples()]
    kinds = {"id": int, "name": str, "suitable": bool, "y_px": float, "x_px": float}
    known = pd.DataFrame(rows, columns=list(kinds)).astype(kinds)
    known = known[(known["id"] == 0) | ~known.duplicated(["id", "suitable"])].assign(found=known["id"] > 0)
    flags = {"at_border": float, "too_large": float, "unusual": float}
    objects = result.objects.drop(columns=["y_px", "x_px", "label", "selected"]).astype(flags)
    return known.merge(objects, on="id", how="left").copy()  # the copy joins pandas' many blocks of columns


def _overlay(result: Result, outlines: Sequence[Outline]) -> tuple[np.ndarray, np.ndarray]:
    """Each outline's object, and whether each object is touched by any outline."""
    masks, factor = masks_of(result)
    numbers, areas = np.arange(1, len(masks) + 1), masks.areas * factor**2
    ids, touched = np.zeros(len(outlines), int), np.zeros(len(masks), bool)
    for index, outline in enumerate(outlines):
        (ys, xs), inside = outline.mask(result.shape)
        under = label_image(masks, numbers, factor, (ys.start, ys.stop, xs.start, xs.stop), CPU)[inside]
        shared = np.bincount(under, minlength=len(masks) + 1)[1:]
        ids[index] = numbers[shared > LEAST_IOU * (areas + len(under) - shared)].sum()
        touched |= shared > 0
    return ids, touched


def class_of(outline: Outline) -> str:
    """Its class in lower case, without any subclass."""
    return (outline.label or "").partition(":")[0].strip().casefold()
