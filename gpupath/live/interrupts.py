"""Ctrl-C, termination and Stop take effect only while waiting: never during a write, or while a light goes off."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_ENDING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_WAKING = [signal.SIGURG] if hasattr(signal, "pthread_kill") else []
"""Cuts a wait short. Where nothing is listening for it, it is ignored."""


class Stopped(BaseException):
    """The `Stop` was pressed. Like Ctrl-C it is no `Exception`, so that no driver takes it for a fault of its own."""


class Stop:
    """A button for one piece of work, which any thread may press.

    On Linux and macOS it ends even the wait for an instrument, if the main thread is the one that waits. Otherwise the
    work ends before its next frame.
    """

    pressed = False

    def press(self) -> None:
        self.pressed = True
        for each in _WAKING:
            signal.pthread_kill(threading.main_thread().ident or 0, each)


class _State(threading.local):
    deferring = False
    allowed = False
    pending: int | None = None
    stop: Stop | None = None


_state = _State()


@contextmanager
def deferred(stop: Stop | None = None) -> Iterator[None]:
    """Hold signals back until this block ends or an `allowed` block begins. Only the main thread gets signals."""
    if _state.deferring:
        yield
        return
    heeded = [each for each in _ENDING if signal.getsignal(each) != signal.SIG_IGN] + _WAKING * bool(stop)
    is_main = threading.current_thread() is threading.main_thread()
    former = {each: signal.signal(each, _note) for each in heeded if is_main}
    _state.deferring, _state.stop = True, stop
    try:
        yield
    finally:
        _state.deferring, _state.stop = False, None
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
    if number in _ENDING:
        _state.pending = number
    if _state.allowed:
        _raise_pending()


def _raise_pending() -> None:
    number, _state.pending = _state.pending, None
    if number is not None:
        _state.allowed = False
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
    if _state.stop and _state.stop.pressed:
        _state.allowed = False
        raise Stopped
