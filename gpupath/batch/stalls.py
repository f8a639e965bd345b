"""Noticing a worker that is alive and answers no more: on a dead network drive, say."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from gpupath.batch.job import Task
from gpupath.errors import printable

if TYPE_CHECKING:
    from distributed import Client

TIME_LIMIT_S = 1800.0
"""For one specimen. The largest slide that can be read takes minutes on one core."""

_SLOW_S = 30.0
_SLOW_FACTOR = 10
"""A group is slow after `_SLOW_S`, and after this many times what its specimens have taken of late."""
_RESTART_S = 30

_log = logging.getLogger("gpupath")


class Watch:
    """Times the groups that workers are running."""

    def __init__(self, client: Client, limit_s: float) -> None:
        self._client, self._limit_s = client, limit_s
        self._since: dict[str, float] = {}
        self._told: set[str] = set()

    def overdue(
        self, flying: Mapping[str, Sequence[Task]], threads: Mapping[str, int], usual_s: float
    ) -> dict[str, str]:
        """The keys of the groups that are past the limit, each with its worker. A slow one is reported, once.

        `flying` is in the order of submission, which is the order in which a worker's `threads` take them.
        """
        now, running = time.monotonic(), dict[str, str]()
        for worker, held in self._client.processing().items():
            running |= dict.fromkeys([key for key in flying if key in held][: threads.get(worker, 1)], worker)
        self._since = {key: self._since.get(key, now) for key in running}
        late = {}
        for key, since in self._since.items():
            group, waited_s = flying[key], now - since
            expected_s = usual_s * len(group)
            if waited_s > self._limit_s + expected_s - usual_s:
                late[key] = running[key]
            elif waited_s > min(max(_SLOW_S, _SLOW_FACTOR * expected_s), self._limit_s / 2) and key not in self._told:
                self._told.add(key)
                which = printable(group[0].path) + f" and {len(group) - 1} more" * (len(group) > 1)
                _log.warning(f"No answer for {waited_s:.0f} s on {which}. A specimen fails after {self._limit_s:g} s.")
        return late

    def replace(self, worker: str) -> None:
        """A thread cannot be stopped, so its process is: restarted where a nanny can, and otherwise retired."""
        with suppress(OSError, ValueError):  # it has no nanny, or has gone
            self._client.restart_workers([worker], timeout=_RESTART_S, raise_for_error=False)
            return
        self._client.retire_workers([worker], close_workers=True)
