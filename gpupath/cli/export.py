"""`gpupath export`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import gpupath.export
from gpupath.cli.options import LabelsOption, OverwriteOption
from gpupath.cli.output import say

_PART = (
    "What to write. Of a run: objects (the default), specimens, subjects or spectra. Of a model: statistics (the "
    "default), confusion, predictions or another of its tables. Of a result: objects or another of its tables; for a "
    "stack's .ome.tif, nuclei (the default), supervoxels or image; for a slide's, map (the default) or labels."
)


def export(
    source: Annotated[Path, Parameter(help="The folder of a batch or a live run, a result, or a model.")],
    file: Annotated[Path, Parameter(help="The file to write: .csv, .parquet, .geojson, .ome.tif or .pos.")],
    /,
    *,
    part: Annotated[str | None, Parameter(help=_PART)] = None,
    labels: LabelsOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write a run's tables, or one result for a spreadsheet, QuPath, Fiji, napari or Micro-Manager."""
    say(gpupath.export.export(source, file, part, overwrite, labels))
