"""`gpupath compare`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import gpupath.report.compare
from gpupath.cli.options import LabelsOption
from gpupath.cli.output import say
from gpupath.io.store.atomic import new_folder


def compare(
    run: Annotated[Path, Parameter(help="The folder of a batch or a live run.")],
    /,
    *,
    by: Annotated[str, Parameter(help="The column of the manifest that holds the groups, such as label.")],
    out: Annotated[Path, Parameter(help="A new folder, for the tables, the figures and the page.")],
    labels: LabelsOption = None,
) -> None:
    """Compare every feature between groups, with the subject as the unit."""
    comparison = gpupath.report.compare.compare(run, by, new_folder(out), labels)
    say(comparison, f"Report: {out / gpupath.report.compare.PAGE}")
