"""`gpupath demo`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gpupath.cli.options import DeviceOption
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
    print(f"Device: {chosen.describe()} ({reason})")
    print("All data here is simulated. A first run also compiles the kernels.", flush=True)
    chapters = []
    for model, result, truth in run(folder, device):
        print(f"\n{model.pipeline}\n  validation: {str(model.validation).splitlines()[0]}")
        print(f"  a new specimen{f', simulated as {truth}' if truth else ''}: {result.verdict}", flush=True)
        chapters += [chapter(result), chapter(model)]
    print(f"\nReport: {write_page(chapters, folder / 'report.html').absolute()}")
