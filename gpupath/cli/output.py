"""What commands print. Users' text stays text, and under `--json` nothing else reaches stdout."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TextIO

from gpupath.errors import printable

_reserved: list[TextIO] = []
"""The real stdout, while libraries are kept off it. Any thread may print."""


def say(*lines: object) -> None:
    """Print a command's answer, on stdout."""
    print(*map(printable, lines), sep="\n", file=_reserved[-1] if _reserved else sys.stdout, flush=True)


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
