"""Results in the formats of other tools: spreadsheets, QuPath, Fiji, napari and Micro-Manager."""

from itertools import chain
from pathlib import Path

from gpupath import pipeline
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.store.atomic import check_writable
from gpupath.io.store.sources import refuse_source
from gpupath.pipeline import load
from gpupath.records import Result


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
    refuse_source(path, chain([None if isinstance(result, Result) else result], record.sources()))
    writers = pipeline.get(record.pipeline).EXPORTS
    ending = path.suffix.lower().replace(".tiff", ".tif").replace(".tif", ".ome.tif")
    if ending not in writers:
        raise Error(f"A {record.pipeline} result is exported as {' or '.join(writers)}, and {path.name} is not.")
    writers[ending](record, path, part, overwrite)
    return path
