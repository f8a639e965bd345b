"""Results in the formats of other tools: spreadsheets, QuPath, Fiji, napari and Micro-Manager."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

import gpupath
from gpupath.device import to_host
from gpupath.errors import Error, suggestion
from gpupath.io.annotations import label_type, write_label_image, write_outlines
from gpupath.io.files import PathLike, check_writable, refuse_source
from gpupath.io.outlines import Outline
from gpupath.io.pyramids import write_pyramid
from gpupath.io.records import Result, load
from gpupath.io.stacks import write_stack
from gpupath.io.tables import write_table


def export(result: Result | PathLike, path: PathLike, part: str | None = None, overwrite: bool = False) -> Path:
    """Write a result, or a saved one, in the format that the ending of `path` names.

    - `.csv`: the objects, or the result's table that `part` names. Of a site, the part `spectra` is the
      calibrated spectra, which is the default where there was no model.
    - `.geojson`: outlines with their classes, in pixels, as QuPath reads them.
    - `.ome.tif`: of a stack, the part `nuclei` (the default), `supervoxels` or `image`; of a slide, a pyramid of the
      `map` (the default) or of its `labels`.
    - `.pos`: a slide's selected cells in travel order, as a Micro-Manager position list.
    """
    path = check_writable(path, overwrite)
    record = result if isinstance(result, Result) else load(result)
    if not isinstance(record, Result):
        raise Error(f"{result} is a model. Only a result can be exported.")
    refuse_source(path, record.provenance.get("input"))
    writers = {".csv": _table, **_WRITERS.get(record.pipeline, {})}
    ending = path.suffix.lower().replace(".tiff", ".tif").replace(".tif", ".ome.tif")
    if ending not in writers:
        raise Error(f"A {record.pipeline} result is exported as {' or '.join(writers)}, and {path.name} is not.")
    writers[ending](record, path, part, overwrite)
    return path


def _chosen(part: str | None, parts: Collection[str]) -> str:
    if part is not None and part not in parts:
        raise Error(f"This result has no part {part!r} for that format. {suggestion(part, parts)}")
    return part or next(iter(parts))


def _table(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    tables = {"objects": result.objects, **result.tables}
    table = tables[_chosen(part, tables)]
    write_table(table.reset_index(drop=not all(table.index.names)), path, overwrite)


def _site_table(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    from gpupath.spectra.measurement import name_of

    unit = result.facts["unit"]
    spectra = pd.DataFrame(result.arrays["intensity"].T, columns=[name_of(each) for each in result.facts["channels"]])
    spectra.insert(0, "emission_nm" if unit == "nm" else f"axis ({unit})", result.arrays["emission_nm"], True)
    part = part or ("spectra" if result.objects.empty else "objects")
    _table(replace(result, tables={"spectra": spectra, **result.tables}), path, part, overwrite)


def _stack_outlines(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    from scipy.ndimage import value_indices

    labels = to_host(result.arrays[_chosen(part, ["nuclei"])])

    def outlines() -> Iterator[Outline]:
        for z, plane in enumerate(labels):
            for number, (y, x) in value_indices(plane, ignore_value=0).items():
                mask = plane[y.min() : y.max() + 1, x.min() : x.max() + 1] == number
                yield Outline.from_mask(mask, (y.min(), x.min()), label="nucleus", plane=z, name=str(number))

    write_outlines(path, outlines(), overwrite=overwrite)


def _stack_image(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    part = _chosen(part, [name for name in ("nuclei", "supervoxels", "image") if name in result.arrays])
    write = write_stack if part == "image" else write_label_image
    array, simulated = to_host(result.arrays[part]), result.provenance["simulated"]
    write(path, array, result.facts["spacing_um"], simulated=simulated, overwrite=overwrite)


def _slide_outlines(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    _chosen(part, ["objects"])
    shapes = gpupath.slide.outlines(result)
    outlines = (
        replace(
            shapes[number], label=label or None, name=str(number), measurements={"rank": rank, "probability": share}
        )
        for number, label, rank, share in result.objects[["id", "label", "rank", "probability"]].itertuples(index=False)
    )
    write_outlines(path, outlines, overwrite=overwrite)


def _slide_image(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    height, width = int(result.features["height_px"]), int(result.features["width_px"])
    write = partial(
        write_pyramid,
        path,
        pixel_um=result.facts["pixel_um"],
        simulated=result.provenance["simulated"],
        overwrite=overwrite,
    )
    if _chosen(part, ["map", "labels"]) == "map":
        slide_map = gpupath.slide.reopen(result)
        write(slide_map.region, (height, width, slide_map.channels), "uint8")
    else:
        dtype = label_type(result.objects["id"].to_numpy())
        write(partial(gpupath.slide.label_region, result), (height, width, 1), dtype, labels=True)


def _slide_positions(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    _chosen(part, ["objects"])
    gpupath.slide.write_positions(result, path, overwrite)


_WRITERS: dict[str, dict[str, Callable[[Result, Path, str | None, bool], None]]] = {
    "volume": {".geojson": _stack_outlines, ".ome.tif": _stack_image},
    "slide": {".geojson": _slide_outlines, ".ome.tif": _slide_image, ".pos": _slide_positions},
    "spectra": {".csv": _site_table},
}
