"""`gpupath report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gpupath.cli.options import OverwriteOption, PrevalenceOption
from gpupath.cli.output import say
from gpupath.io.store.atomic import check_writable
from gpupath.io.store.sources import refuse_source
from gpupath.kernels import one_specimen
from gpupath.pipeline import load
from gpupath.report import write


def report(
    file: Annotated[Path, Parameter(help="A result or a model (.h5).")],
    /,
    *,
    out: Annotated[Path | None, Parameter(help="The page to write. By default it goes beside the file.")] = None,
    prevalence: PrevalenceOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write one self-contained HTML page for a result or a model."""
    record, page = load(file), out or file.with_suffix(".html")
    refuse_source(page, [file])
    with one_specimen():
        say(write(record, check_writable(page, overwrite), overwrite, prevalence))
