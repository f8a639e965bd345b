"""The command line. Commands load on first use, so that `--help` imports nothing heavy."""

import gc
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import pairwise
from pathlib import Path

from cyclopts import App, CycloptsError, MissingArgumentError, Parameter

import gpupath
from gpupath import progress
from gpupath.cli.output import warn

_COMMANDS = {
    "demo": "Simulate, train and classify with every pipeline.",
    "doctor": "Check devices, libraries and kernels, and say how to mend what is missing.",
    "inspect": "Say what a file holds, and how it would be read.",
    "report": "Write one self-contained HTML page for a result or a model.",
    "export": "Write a run's tables, or a result in another program's format.",
    "join": "Join a table of labels to a folder of recordings, as a manifest.",
    "compare": "Compare every feature of a run between groups.",
    "label": "Review and label a result in napari.",
}

_STARTING_S = 3.0
"""A command has loaded its libraries by then, even on a slow machine."""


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


def _run(words: list[str]) -> int:
    run = partial(_app(), exit_on_error=False, print_error=False)
    try:
        return int(run(words) or 0)
    except MissingArgumentError as error:
        if error.argument is None or not error.argument.is_positional_only():
            raise
        return int(run(_inputs_last(words)) or 0)


def _inputs_last(words: list[str]) -> list[str]:
    """An option that takes a list has taken the input that follows it too, as in `--spacing-um 1 0.4 0.4 FILE`."""
    options = [index for index, word in enumerate(words) if word.startswith("--")]
    values = [range(start + 2, stop) for start, stop in pairwise([*options, len(words)])]
    taken = [index for run in values for index in run if Path(words[index]).exists()] or [
        run[-1] for run in values if run
    ][-1:]
    return [*(word for index, word in enumerate(words) if index not in taken), "--", *(words[index] for index in taken)]


@contextmanager
def _collecting_late() -> Iterator[None]:
    """For a process that is one command: no garbage collection while it starts, nor as it ends.

    Libraries make a great many objects as they load, and little garbage. Python would search them all several times on
    the way in and again on the way out, which takes as long as the analysis of a stack.
    """
    gc.disable()
    started = threading.Timer(_STARTING_S, gc.enable)
    started.start()
    try:
        yield
    finally:
        started.cancel()
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and give its exit status. An error that the user can mend is a sentence on stderr."""
    try:
        with _collecting_late() if arguments is None else nullcontext(), progress.shown():
            return _run(list(sys.argv[1:] if arguments is None else arguments))
    except CycloptsError as error:
        message, status = str(error), 2
    except (gpupath.Error, OSError) as error:
        message, status = str(error), 1
    except MemoryError as error:
        message, status = f"Out of memory. {error}", 1
    except KeyboardInterrupt:
        message, status = "Interrupted.", 130
    warn(f"gpupath: {message}")
    return status
