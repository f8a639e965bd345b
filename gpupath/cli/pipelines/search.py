"""`gpupath spectra search`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from gpupath.cli.options import DeviceOption, with_options
from gpupath.cli.output import say
from gpupath.io.store.atomic import new_folder
from gpupath.spectra import Facts, Search, Settings, summarise


@with_options(search=Search, acquisition=Facts, analysis=Settings)
def search(
    manifest: Annotated[Path, Parameter(help="A CSV with a site a row: path, label, subject, ...")],
    /,
    *,
    out: Annotated[Path, Parameter(help="A new folder, for the tables and search.html.")],
    device: DeviceOption = "auto",
    **options: Any,
) -> None:
    """Find the channels, and the bands within them, that best tell each pair of classes apart."""
    folder = new_folder(out)
    findings = summarise(manifest, device, **options)
    findings.save(folder)
    from gpupath.report.page import write_page
    from gpupath.report.spectra_search import chapter

    page = chapter(findings)
    say(page.banner.headline, *page.banner.lines, *page.banner.cautions)
    say(f"Tables and report: {write_page([page], folder / 'search.html')}")
