"""`gpupath export`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import gpupath.export
from gpupath.cli.options import OverwriteOption
from gpupath.cli.output import say

_PART = (
    "What to write. For .csv: objects (the default), or another of the result's tables. For a stack's .ome.tif: "
    "nuclei (the default), supervoxels or image. For a slide's: map (the default) or labels."
)


def export(
    result: Annotated[Path, Parameter(help="A result (.h5).")],
    file: Annotated[Path, Parameter(help="The file to write: .csv, .geojson, .ome.tif or .pos.")],
    /,
    *,
    part: Annotated[str | None, Parameter(help=_PART)] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write a result for a spreadsheet, QuPath, Fiji, napari or Micro-Manager."""
    say(gpupath.export.export(result, file, part, overwrite))
