"""The command line. Commands load on first use, so that `--help` imports nothing heavy."""

import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

import gpupath
from gpupath import progress

_COMMANDS = {
    "demo": "Simulate, train and classify with all three pipelines.",
    "doctor": "Check devices, libraries and kernels, and say how to mend what is missing.",
    "report": "Write one self-contained HTML page for a result or a model.",
    "export": "Write a result as .csv, .geojson, .ome.tif or .pos.",
    "label": "Review and label a result in napari.",
}


def _app() -> App:
    app = App(
        name="gpupath",
        help="Classify tissue from optical measurements on the GPU. Research software, not a medical device.",
        version=gpupath.__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for name, text in gpupath.PIPELINES.items():
        app.command(f"gpupath.cli.pipelines:{name}", name=name, help=text, group="Pipelines")
    for name, text in _COMMANDS.items():
        app.command(f"gpupath.cli.{name}:{name}", name=name, help=text)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and give its exit status. An error that the user can mend is a sentence on stderr."""
    try:
        with progress.shown():
            return int(_app()(arguments, exit_on_error=False, print_error=False) or 0)
    except CycloptsError as error:
        message, status = str(error), 2
    except (gpupath.Error, OSError) as error:
        message, status = str(error), 1
    except MemoryError as error:
        message, status = f"Out of memory. {error}", 1
    except KeyboardInterrupt:
        message, status = "Interrupted.", 130
    print(f"gpupath: {message}", file=sys.stderr)
    return status
