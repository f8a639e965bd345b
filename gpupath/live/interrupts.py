"""Ctrl-C and termination take effect only while waiting, never half way through a write or a light's turning off."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class _State(threading.local):
    deferring = False
    allowed = False
    pending: int | None = None


_state = _State()


@contextmanager
def deferred() -> Iterator[None]:
    """Hold signals back until this block ends or an `allowed` block begins. Only the main thread gets signals."""
    if _state.deferring or threading.current_thread() is not threading.main_thread():
        yield
        return
    former = {each: signal.signal(each, _note) for each in _SIGNALS if signal.getsignal(each) != signal.SIG_IGN}
    _state.deferring = True
    try:
        yield
    finally:
        _state.deferring = False
        for each, handler in former.items():
            signal.signal(each, handler or signal.SIG_DFL)
        _raise_pending()


@contextmanager
def allowed() -> Iterator[None]:
    """Inside `deferred`, a block that may be cut short anywhere."""
    try:
        _state.allowed = True
        _raise_pending()
        yield
    finally:
        _state.allowed = False


def _note(number: int, _frame: Any) -> None:
    _state.pending = number
    if _state.allowed:
        _raise_pending()


def _raise_pending() -> None:
    number, _state.pending = _state.pending, None
    if number is not None:
        _state.allowed = False
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
