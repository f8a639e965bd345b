"""A slide's result in the formats of other tools."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from gpupath.io.annotations import label_type, write_outlines
from gpupath.io.images.pyramids import write_pyramid
from gpupath.pipeline.exports import Writer, chosen_part, table_as_csv
from gpupath.slide import results
from gpupath.slide.results import Result


def _slide_outlines(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    chosen_part(part, ["objects"])
    shapes = results.outlines(result)
    outlines = (
        replace(
            shapes[number], label=label or None, name=str(number), measurements={"rank": rank, "probability": share}
        )
        for number, label, rank, share in result.objects[["id", "label", "rank", "probability"]].itertuples(index=False)
    )
    write_outlines(path, outlines, overwrite=overwrite)


def _slide_image(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    height, width = result.shape
    write = partial(
        write_pyramid,
        path,
        pixel_um=result.pixel_um,
        simulated=result.simulated,
        overwrite=overwrite,
    )
    if chosen_part(part, ["map", "labels"]) == "map":
        slide_map = results.reopen(result)
        write(slide_map.region, (height, width, slide_map.channels), "uint8")
    else:
        dtype = label_type(result.objects["id"].to_numpy())
        write(partial(results.label_region, result), (height, width, 1), dtype, labels=True)


def _slide_positions(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    chosen_part(part, ["objects"])
    results.write_positions(result, path, overwrite)


EXPORTS: dict[str, Writer] = {
    ".csv": table_as_csv,
    ".geojson": _slide_outlines,
    ".ome.tif": _slide_image,
    ".pos": _slide_positions,
}
