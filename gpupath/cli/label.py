"""`gpupath label`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gpupath.cli.options import DeviceOption
from gpupath.cli.output import say
from gpupath.errors import Error

_MODEL = "The model that the result was made with, to see a stack's class change as its nuclei are corrected."
_LABELS = "The folder that keeps the labels. By default, volume-labels or slide-labels beside the result."


def label(
    result: Annotated[Path, Parameter(help="The result of a stack or a slide (.h5).")],
    /,
    *,
    model: Annotated[Path | None, Parameter(help=_MODEL)] = None,
    labels: Annotated[Path | None, Parameter(help=_LABELS)] = None,
    device: DeviceOption = "auto",
) -> None:
    """Review and label a result in napari. Labels are saved as they are made, and opening it again resumes."""
    try:
        import napari

        from gpupath.viewer.window import open_window
    except ImportError as error:
        raise Error(
            f"Labelling needs napari and Qt ({error}). Run `pip install 'napari[pyside6]'`, or "
            "`pip install '.[viewer]'` in gpupath's source folder."
        ) from error
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise Error("Labelling opens a window, and there is no display. Run it on a desktop, or over `ssh -X`.")
    dock = open_window(result, model, labels, device)
    napari.run()
    if dock.panel and (files := dock.panel.review.files).settings.exists():
        train = ["gpupath", dock.panel.review.result.pipeline, "train", files.manifest, "--settings", files.settings]
        say(f"To learn from the labels:\n{shlex.join(map(str, train))} --out MODEL.h5")
