"""A slide's result, and what is made from it: outlines, label images, the slide-map, and the position list."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpupath import records
from gpupath.device import CPU, to_host
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.outlines import Outline
from gpupath.io.store.sources import refuse_source
from gpupath.io.tables.positions import DEFAULT_FOCUS, write_position_list
from gpupath.slide import reading
from gpupath.slide.detect.masks import Masks
from gpupath.slide.gallery import CROP_UM
from gpupath.slide.measure.features import FAMILIES
from gpupath.slide.objects import label_image
from gpupath.slide.select import ranking
from gpupath.slide.stitch.slidemap import SlideMap


class Result(records.Result):
    """One slide's objects and verdict. `objects` has a row an object, the likeliest suitable cell first."""

    companions = staticmethod(reading.companions)

    @property
    def cells(self) -> pd.DataFrame:
        """The rows of `objects` that were selected, in the order in which to visit them."""
        return self.objects[self.objects["selected"]].sort_values("visit")

    @property
    def next_best(self) -> pd.DataFrame:
        """The suitable cells that were not selected, likeliest first. They take the place of vetoed ones."""
        return self.objects[ranking.fit_to_visit(self.objects) & ~self.objects["selected"]]

    @property
    def tiles(self) -> pd.DataFrame:
        """A row a tile: where it lies in the slide-map, and how that was found."""
        return self.tables["tiles"]

    @property
    def shape(self) -> tuple[int, int]:
        """The slide-map's height and width, in pixels."""
        return int(self.features["height_px"]), int(self.features["width_px"])

    @property
    def pixel_um(self) -> float:
        """The size of the slide-map's pixels, in microns."""
        return self.facts["pixel_um"]

    @property
    def suitable_cells(self) -> int:
        """How many objects are fit to visit, of which the best are `cells`."""
        return int(self.features["suitable_cells"])

    @property
    def sharpness_per_um(self) -> float:
        """One over the width of the objects' edges. NaN if there is no whole object, or it was not measured."""
        return self.features.get("sharpness_per_um", np.nan)

    @property
    def positions_withheld(self) -> str:
        """Why no stage may be sent to these objects: a failed stitch, an unknown origin, or unknown axes. Or empty."""
        failed = "; ".join(reason for reason in self.verdict.reasons if reason.startswith("the stitch failed"))
        return self.provenance.get("positions_withheld", failed)

    @property
    def measurements(self) -> pd.DataFrame:
        """The features of the objects that are whole and not too large: all 100, or with a model only its own."""
        whole = self.objects[~self.objects["at_border"] & ~self.objects["too_large"]]
        return whole.filter([name for family in FAMILIES for name in family.names])

    def preview(self) -> np.ndarray:
        """The overview of the slide-map: uint8 (y, x, 3) on the host, whether the slide is in colour or grey."""
        overview = to_host(self.arrays["overview"])
        return overview.repeat(3 // overview.shape[2], axis=2)

    def vetoed(self, ids: Iterable[int]) -> Self:
        """A copy in which these objects are not selected, and the next best cells take their place.

        The order of the visits and the verdict follow. The column `vetoed` of `objects` records the vetoes, which add
        to earlier ones. To take a veto back, start from the original result, which is not changed.

        Args:
            ids: Values of the column `id`.

        Example:
            >>> slide.write_positions(result.vetoed([17, 42]), "cells.pos")
        """
        objects = self.objects.copy()
        objects["vetoed"] = objects["id"].isin(self._known(ids)) | objects.get("vetoed", False)
        objects["visit"] = ranking.visits(objects, self.facts["best"])
        objects["selected"] = objects["visit"] > 0
        verdict = self.verdict
        if self.provenance["model"]:
            verdict = ranking.adequacy(objects, self.facts["min_cells"], verdict.reasons)
        return replace(
            self,
            objects=objects,
            verdict=replace(verdict, cautions=self.verdict.cautions, simulated_model=self.verdict.simulated_model),
            features=self.features | {"suitable_cells": int(ranking.fit_to_visit(objects).sum())},
        )

    def crop(self, id: int) -> np.ndarray:
        """A picture of an object, about 128 um square: uint8 (y, x, channel) on the host, with 1 or 3 channels.

        The result holds those of the selected cells and of the next best. Any other is read from the slide's files,
        or, if they are gone, cut from the overview, which is coarser.

        Args:
            id: A value of the column `id`.

        Example:
            >>> pictures = [result.crop(id) for id in result.cells["id"]]
        """
        (number,) = self._known([id])
        if len(held := np.flatnonzero(self.tables["gallery"]["id"] == number)):
            return to_host(self.arrays["crops"][int(held[0])])
        centre = self.objects.loc[self.objects["id"] == number, ["y_px", "x_px"]].to_numpy()[0]
        side = np.minimum(round(CROP_UM / self.pixel_um), self.shape)
        first = np.clip(centre - side / 2, 0, self.shape - side).astype(int)
        (y0, x0), (y1, x1) = first.tolist(), (first + side).tolist()
        try:
            return reopen(self).region(y0, y1, x0, x1)
        except Error:
            step = int(self.features["overview_px"])
            return to_host(self.arrays["overview"][y0 // step : -(-y1 // step), x0 // step : -(-x1 // step)])

    def _known(self, ids: Iterable[int]) -> list[int]:
        ids = list(ids)
        if unknown := set(ids) - set(self.objects["id"]):
            raise Error(f"The slide has no object with the id {unknown.pop()!r}. Its ids are 1 to {len(self.objects)}.")
        return ids


def masks_of(result: Result) -> tuple[Masks, int]:
    """The objects in the order of their ids, and the side of their pixels in the slide-map's."""
    return Masks(result.arrays["runs"], result.arrays["offsets"]), int(result.features["merged_px"])


def outlines(result: Result, ids: Iterable[int] | None = None) -> dict[int, Outline]:
    """Each object's outline, by id. Its rings are (n, 2) arrays of y and x in the slide-map's pixels.

    Args:
        result: Of `analyze`.
        ids: The objects that are wanted; by default, all.

    Example:
        >>> ring = slide.outlines(result, [17])[17].polygons[0][0]
    """
    masks, factor = masks_of(result)
    traced = {}
    for number in result.objects["id"] if ids is None else ids:
        box = masks.boxes[number - 1]
        mask = masks[number - 1 : number].paint(np.ones(1, np.int32), box, CPU, np.uint8)
        polygons = Outline.from_mask(mask, box[::2]).polygons
        traced[int(number)] = Outline(
            [[np.minimum(ring * factor, result.shape) for ring in rings] for rings in polygons]
        )
    return traced


def label_region(result: Result, y0: int, y1: int, x0: int, x1: int) -> np.ndarray:
    """The objects' ids in the rows `y0` to `y1` and columns `x0` to `x1` of the slide-map: int32 (y, x), 0 for none.

    Example:
        >>> labels = slide.label_region(result, 0, 1000, 500, 1500)
    """
    masks, factor = masks_of(result)
    return label_image(masks, np.arange(1, len(masks) + 1), factor, (y0, y1, x0, x1), CPU)


def reopen(result: Result) -> SlideMap:
    """The slide-map that a result was made from, if its files are still there and the same.

    Example:
        >>> pixels = slide.reopen(result).region(0, 1000, 500, 1500)
    """
    if not result.provenance["input"]:
        raise Error("The result was made from pixels in memory, so there is no slide-map to reopen.")
    slide_map = reading.read(result.provenance["input"], **result.facts)
    if result.checksum != slide_map.checksum and result.checksum not in slide_map.earlier_checksums(result.tiles):
        raise Error(f"{slide_map.path} has changed since the result was made from it.")
    return slide_map


def write_positions(
    result: Result,
    path: PathLike,
    overwrite: bool = False,
    *,
    offset_um: tuple[float, float] = (0.0, 0.0),
    z_um: ArrayLike | None = None,
    z_stage: str = DEFAULT_FOCUS,
) -> None:
    """Write the selected cells, in travel order, as a Micro-Manager 2.0 position list. Labels are `cell-ID`.

    Nothing is written unless the stitch held, and the stage's origin and axes are known.

    Args:
        result: Of an analysis with a model.
        path: The `.pos` file.
        overwrite: Replace the file if it is there.
        offset_um: The y and x to add to every position: where the stage stands when a cell is centred under the
            objective that will visit it, less where it stands under the one that scanned the slide.
        z_um: The focus, for all cells or for each row of `result.cells`. By default the list leaves the focus alone.
        z_stage: Micro-Manager's name for the focus drive.

    Example:
        >>> slide.write_positions(result, "cells.pos", offset_um=(12.5, -40.0), z_um=3120.0, z_stage="ZDrive")
    """
    cells = result.cells
    if cells.empty and not result.provenance["model"]:
        raise Error("There are no positions to write: the slide was analysed without a model.")
    if result.positions_withheld:
        raise Error(f"The positions are withheld, because {result.positions_withheld}.")
    if cells.empty:
        raise Error("There are no positions to write: no cell is suitable.")
    if np.shape(offset_um) != (2,):
        raise Error(f"offset_um is {offset_um}: it must be two numbers, y and x.")
    refuse_source(path, result.sources())
    y_um, x_um = (cells[["stage_y_um", "stage_x_um"]].to_numpy() + offset_um).T
    labels = [f"cell-{number}" for number in cells["id"]]
    write_position_list(path, labels, x_um, y_um, result.facts["xy_stage"], overwrite, z_um=z_um, z_stage=z_stage)
