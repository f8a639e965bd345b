"""`gpupath demo`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gpupath.cli.options import DeviceOption
from gpupath.cli.output import say
from gpupath.demo import run
from gpupath.device import choose
from gpupath.io.store.atomic import new_folder, unused
from gpupath.report import chapter
from gpupath.report.page import write_page


def demo(
    *,
    out: Annotated[Path | None, Parameter(help="A new folder; gpupath-demo by default.")] = None,
    device: DeviceOption = "auto",
) -> None:
    """Simulate, train and classify with all three pipelines."""
    chosen, reason = choose(device)
    folder = new_folder(out or unused(Path("gpupath-demo")))
    say(f"Device: {chosen.describe()} ({reason})")
    say("All data here is simulated. A first run also compiles the kernels.")
    chapters = []
    for model, result, truth in run(folder, device):
        say(f"\n{model.pipeline}\n  validation: {str(model.validation).splitlines()[0]}")
        say(f"  a new specimen{f', simulated as {truth}' if truth else ''}: {result.verdict}")
        chapters += [chapter(result), chapter(model)]
    say(f"\nReport: {write_page(chapters, folder / 'report.html').absolute()}")
