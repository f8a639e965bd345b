"""Progress of long work, on stderr. Silent unless the caller turns it on, as the command line does."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_shown: ContextVar[bool] = ContextVar("progress", default=False)
_one_bar = threading.Lock()


@contextmanager
def shown() -> Iterator[None]:
    """Show progress bars inside this block."""
    token = _shown.set(True)
    try:
        yield
    finally:
        _shown.reset(token)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, under a bar with the time left if progress is shown. Only the outermost loop gets one."""
    if not _shown.get() or _one_bar.locked() or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import track as bar

    with _one_bar:
        yield from bar(items, description, total, console=Console(stderr=True), transient=True)
