"""From the instrument to a verdict: acquire, record and classify specimens as a rig file says."""

import itertools
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from gpupath.io.files import PathLike
from gpupath.live.checking import check
from gpupath.live.drivers.driver import Driver
from gpupath.live.outcome import Outcome, Status
from gpupath.live.session import Session
from gpupath.pipeline import ModelLike

__all__ = ["Driver", "Outcome", "Session", "Status", "check", "run"]


def run(
    pipeline: str,
    rig: PathLike,
    out: PathLike,
    model: ModelLike | None = None,
    device: str = "auto",
    count: int | None = None,
    **options: Any,
) -> Iterator[Outcome]:
    """Acquire `count` specimens, or all that the source has, and yield their outcomes in order.

    The other arguments are those of `Session`. Acquisition does not wait for the verdicts.

    Example:
        >>> for outcome in live.run("spectra", "rig.toml", "run", model="model.h5", count=2):
        ...     print(outcome.name, outcome.result.verdict)
    """
    with Session(pipeline, rig, out, model, device, **options) as session:
        pending: deque[Future[Outcome]] = deque()
        for _ in itertools.count() if count is None else range(count):
            if (future := session.acquire()) is None:
                break
            pending.append(future)
            while pending and (pending[0].done() or session.watches):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
