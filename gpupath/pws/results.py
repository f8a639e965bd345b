"""What the analysis of a slide's cubes gives, and its exports."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from gpupath import records
from gpupath.device import Array, Labels, to_host
from gpupath.errors import Error
from gpupath.io.annotations import write_outlines
from gpupath.io.images.stacks import write_stack
from gpupath.io.outlines import Outline
from gpupath.pipeline.exports import Writer, chosen_part, table_as_csv
from gpupath.pws import reading
from gpupath.pws.maps import Maps

IMAGES = (*Maps._fields, "labels")
_PREVIEW_PX = 256


class Result(records.Result):
    """One slide's cells and verdict. `objects` has a row a cell, and `features` the means over those that are `used`.

    Images have a plane a cube, and stay on the device that made them: `gpupath.device.to_host` fetches one.
    """

    companions = staticmethod(reading.companions)

    @property
    def cells(self) -> pd.DataFrame:
        """The rows of `objects` that count: suitable, and with no fault."""
        return self.objects[self.objects["used"]]

    @property
    def measurements(self) -> pd.DataFrame:
        """The `sigma`, `ld` and `reflectance` of the cells that count."""
        return self.cells[list(Maps._fields)]

    @property
    def sigma(self) -> Array:
        """(cube, y, x). A cell's row names its `plane`."""
        return self.arrays["sigma"]

    @property
    def ld(self) -> Array:
        """(cube, y, x): the disorder strength."""
        return self.arrays["ld"]

    @property
    def reflectance(self) -> Array:
        """(cube, y, x), as a share of the reference's."""
        return self.arrays["reflectance"]

    @property
    def labels(self) -> Labels:
        """(cube, y, x): the `id` of each pixel's cell, or 0."""
        return self.arrays["labels"]

    def montage(self, name: str, width_px: int, columns: int | None = None) -> np.ndarray:
        """One kind of image of every cube, side by side in rows, on the host.

        Args:
            name: `sigma`, `ld`, `reflectance` or `labels`.
            width_px: about how wide it is to be.
            columns: by default as many as there are rows.

        Example:
            >>> plt.imshow(result.montage("sigma", 1000))
        """
        count, *shape = self.arrays[name].shape
        columns = columns or math.ceil(math.sqrt(count))
        sides = [math.ceil(width_px / columns * side / max(shape)) for side in shape]
        y, x = (np.arange(new) * old // new for new, old in zip(sides, shape, strict=True))
        tiles = np.pad(to_host(self.arrays[name][:, y][:, :, x]), ((0, -count % columns), (0, 0), (0, 0)))
        return np.vstack([np.hstack(row) for row in tiles.reshape(-1, columns, *sides)])

    def preview(self) -> np.ndarray | None:
        """The cells' maps of sigma."""
        return self.montage("sigma", _PREVIEW_PX) if "sigma" in self.arrays else None

    def joined(self, slide: records.Result) -> pd.DataFrame:
        """`objects`, with each cell's row of the slide's result beside it in columns that begin with `slide_`.

        Args:
            slide: the result from which the cells were chosen.

        Example:
            >>> result.joined(gpupath.load("slide.result.h5")).plot.scatter("slide_probability", "ld")
        """
        if "slide_id" not in self.objects:
            raise Error("These cells have no slide_id. A run with --cells gives one, and so does a cells.csv.")
        if slide.pipeline != "slide" or self.facts.get("slide_checksum", slide.checksum) != slide.checksum:
            raise Error("This is not the result of the slide that the cells were chosen from.")
        own = self.objects.drop(columns=["slide_rank", "slide_probability"], errors="ignore")
        return own.merge(slide.objects.add_prefix("slide_"), "left", on="slide_id")


def _cell_outlines(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    labels = to_host(result.arrays[chosen_part(part, ["labels"])])
    outlines = (
        Outline.from_mask(
            labels[cell.plane] == cell.id,
            label="used" if cell.used else "withheld",
            plane=cell.plane,
            name=str(cell.id),
            measurements=result.objects.loc[cell.Index, list(Maps._fields)].dropna().to_dict(),
        )
        for cell in result.objects[result.objects["area_px"] > 0].itertuples()
    )
    write_outlines(path, outlines, overwrite=overwrite)


def _map_image(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    image, pixel_um = to_host(result.arrays[chosen_part(part, IMAGES)]), result.facts["pixel_um"]
    spacing_um = (pixel_um, pixel_um) if pixel_um else ()
    write_stack(path, image, spacing_um, simulated=result.simulated, overwrite=overwrite)


EXPORTS: dict[str, Writer] = {".csv": table_as_csv, ".geojson": _cell_outlines, ".ome.tif": _map_image}
