"""The operator's console: one page, served on this machine alone, from which a run is started and watched."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any, Self

from gpupath.io.files import PathLike
from gpupath.live.console.desk import Desk
from gpupath.live.console.review import Review
from gpupath.live.console.server import Server
from gpupath.live.outcome import Outcome
from gpupath.live.session import Session
from gpupath.pipeline import ModelLike

__all__ = ["Console"]


class Console:
    """A `Session` with its page. Use it in a `with` block. The page only asks and watches: the run needs none open.

    Args:
        pipeline: This and the next four, and `options`, are those of `Session`.
        subject: What the page's field holds at first.
        site: Likewise.
        port: On 127.0.0.1; by default any that is free.
        on_outcome: As for `Session`.

    Example:
        >>> with Console("spectra", "rig.toml", "run", "model.h5") as console:
        ...     print(console.address)
        ...     console.run()
    """

    _review: Review
    _desk: Desk

    def __init__(
        self,
        pipeline: str,
        rig: PathLike,
        out: PathLike,
        model: ModelLike | None = None,
        device: str = "auto",
        *,
        subject: str | None = None,
        site: str | None = None,
        port: int = 0,
        on_outcome: Callable[[Outcome], object] = lambda outcome: None,
        **options: Any,
    ) -> None:
        def tell(outcome: Outcome) -> None:
            self._review.tell(outcome)
            on_outcome(outcome)

        options |= {"operator": lambda instruction: self._desk.instruct(instruction), "on_outcome": tell}
        with ExitStack() as opened:
            self.session = opened.enter_context(Session(pipeline, rig, out, model, device, **options))
            self._review = opened.enter_context(closing(Review(pipeline, self.session)))
            opened.callback(self.session.close)  # the last verdicts come while there is a review to take them
            self._desk = Desk(pipeline, self.session, self._review, subject or "", site or "")
            self.address = opened.enter_context(closing(Server(self._desk, port))).address
            """The page's, with the secret that admits to it."""
            self.close = opened.pop_all().close

    def run(self, count: int | None = None) -> None:
        """Do what the page asks, until it or Ctrl-C ends the run. With `count`, take so many unasked, and end.

        Call it from the main thread, where Stop and Ctrl-C end even the wait for an instrument.
        """
        self._desk.run(count)
        self.session.wait()
        self._review.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
