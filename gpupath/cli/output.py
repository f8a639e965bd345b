"""What commands print. Users' text stays text, and under `--json` nothing else reaches stdout."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TYPE_CHECKING, TextIO

from gpupath.errors import printable

if TYPE_CHECKING:
    from gpupath.records import Result

_reserved: list[TextIO] = []
"""The real stdout, while libraries are kept off it. Any thread may print."""


def say(*lines: object) -> None:
    """Print a command's answer, on stdout. If its reader has gone, as `head` does, the command still does its work."""
    stream = _reserved[-1] if _reserved else sys.stdout
    try:
        print(*map(printable, lines), sep="\n", file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def objects_in(result: "Result") -> str:
    """How a line on a result begins: with the number of its objects, unless it has none or is a site's."""
    return f"{len(result.objects)} objects, " * (len(result.objects) > 0 and result.curves.empty)


def warn(text: object) -> None:
    """Print on stderr."""
    print(printable(text), file=sys.stderr)


@contextmanager
def reserved_stdout() -> Iterator[None]:
    """Send all that is printed other than by `say` to stderr, also by compiled libraries and child processes."""
    with ExitStack() as stack:
        real: TextIO = sys.stdout
        if real is sys.__stdout__:
            sys.stdout.flush()
            real = stack.enter_context(os.fdopen(os.dup(1), "w", encoding="utf-8"))
            os.dup2(2, 1)
            stack.callback(os.dup2, real.fileno(), 1)
        stack.enter_context(redirect_stdout(sys.stderr))
        _reserved.append(real)
        stack.callback(_reserved.pop)
        yield
