"""`gpupath demo`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gpupath import PIPELINES
from gpupath import pipeline as pipelines
from gpupath.cli.options import DeviceOption
from gpupath.cli.output import say
from gpupath.cli.pipelines.live import live_command
from gpupath.demo import run
from gpupath.device import choose
from gpupath.io.store.atomic import new_folder, unused
from gpupath.report import chapter
from gpupath.report.page import write_page

_FRAME_S = 0.05
"""How long the console's simulated instruments take over a frame, so that there is something to watch."""


def demo(
    *,
    out: Annotated[Path | None, Parameter(help="A new folder; gpupath-demo by default.")] = None,
    device: DeviceOption = "auto",
    console: Annotated[bool, Parameter(help="Serve the operator's console on simulated instruments.")] = False,
    pipeline: Annotated[str | None, Parameter(help="Only this one. The console's is volume by default.")] = None,
) -> None:
    """Simulate, train and classify with every pipeline."""
    steps = pipelines.get(pipeline or "volume")
    names = [steps.NAME] if pipeline or console else PIPELINES
    chosen, reason = choose(device)
    folder = new_folder(out or unused(Path("gpupath-demo")))
    say(f"Device: {chosen.describe()} ({reason})")
    say("All data here is simulated. A first run also compiles the kernels.")
    if console:
        next(run(folder, device, names))
        own = folder / steps.NAME
        with (rig := own / "study/rig.toml").open("a", encoding="utf-8") as file:
            print(f"frame_s = {_FRAME_S}", file=file)  # its last table is `simulation`
        say("Open this address, type a subject and press Start. Ctrl-C ends the run.")
        live_command(steps)(rig, out=own / "run", model=own / "model.h5", device=device, console=True)
        return
    chapters = []
    for model, result, truth in run(folder, device, names):
        say(f"\n{model.pipeline}\n  validation: {str(model.validation).splitlines()[0]}")
        say(f"  a new specimen{f', simulated as {truth}' if truth else ''}: {result.verdict}")
        chapters += [chapter(result), chapter(model)]
    say(f"\nReport: {write_page(chapters, folder / 'report.html').absolute()}")
