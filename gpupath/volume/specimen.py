"""A stack as the analysis takes it."""

from dataclasses import dataclass
from pathlib import Path

from gpupath.errors import Error
from gpupath.io.images.stacks import Stack
from gpupath.volume.results import Result
from gpupath.volume.settings import NAME


@dataclass(frozen=True, eq=False)
class Specimen(Stack):
    """A stack that may be on the device already, with what else is known of it."""

    checksum: str | None = None
    """Of the image, where it has been taken already."""
    doubts: tuple[str, ...] = ()
    """Reasons to give no class that the pixels do not show, such as a recording that was cut short."""


def specimen_in(result: Result) -> Specimen:
    """The stack that `result` was made from."""
    if result.pipeline != NAME:
        raise Error(f"This is a {result.pipeline} result, and cannot be used by the {NAME} pipeline.")
    facts, origin = result.facts, result.provenance
    return Specimen(
        result.image,
        result.spacing_um,
        facts["bit_depth"],
        origin["simulated"],
        origin["input"] and Path(origin["input"]),
        origin["checksum"],
        tuple(facts["doubts"]),
    )
