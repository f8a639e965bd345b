"""What a session reports."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gpupath.records import Result

BY_STOP = "It was stopped."
"""Why a recording is incomplete if the operator pressed Stop."""


@dataclass(frozen=True)
class Outcome:
    """What became of one specimen."""

    name: str
    subject: str | None = None
    site: str | None = None
    recording: Path | None = None
    """Its raw data: the `.raw.h5`, or the file in a watched folder."""
    result: Result | None = None
    error: str | None = None
    """Why there is no result, or why it was not saved."""
    lag_s: float | None = None
    """From the last frame to the verdict."""
    saved: Path | None = None
    """The result's file, once it is written. That is just after the verdict has been announced."""

    @property
    def stopped(self) -> bool:
        """Whether it has no result because the operator pressed Stop, which is no fault of the rig."""
        return self.result is None and (self.error or "").endswith(BY_STOP)

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {
            "name": self.name,
            "subject": self.subject,
            "site": self.site,
            "status": "stopped" if self.stopped else "failed" if self.error else "ok",
            "error": self.error,
            "recording": self.recording and str(self.recording),
            "lag_s": self.lag_s,
            **(self.result.summary() if self.result else {"label": None, "probability": None, "reasons": []}),
        }

    def __str__(self) -> str:
        if self.result is None:
            return f"{self.name}: {'stopped' if self.stopped else 'failed'}: {self.error}"
        return f"{self.name}: {self.result.verdict}" + (f", but {self.error}" if self.error else "")


class Status(NamedTuple):
    """A session at one moment."""

    name: str
    """Of the specimen being acquired, or empty."""
    frames: int
    """Recorded so far."""
    planned: int
    flags: dict[str, int]
    """How many of its frames were `saturated` and how many `empty`."""
    waiting: int
    """Specimens that are acquired and have no verdict yet."""
    lag_s: float
    """How long the first of them has waited."""
