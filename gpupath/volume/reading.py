"""A stack from wherever it comes: a file, a recording, an array or a result."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpupath.device import Array
from gpupath.errors import Error
from gpupath.io.arrays import as_array
from gpupath.io.files import PathLike
from gpupath.io.recording import is_recording
from gpupath.io.records import Result
from gpupath.io.series import Choice
from gpupath.io.stacks import Stack, read_stack
from gpupath.io.tiffs import other_parts
from gpupath.volume.prepare import voxel_size
from gpupath.volume.settings import NAME, Facts

_OF_FILES = ("channel", "series", "time", "axes")


@dataclass(frozen=True, eq=False)
class Specimen(Stack):
    """A stack that may be on the device already, with what else is known of it."""

    checksum: str | None = None
    """Of the image, where it has been taken already."""
    doubts: tuple[str, ...] = ()
    """Reasons to give no class that the pixels do not show, such as a recording that was cut short."""


def read(
    path: PathLike,
    spacing_um: Sequence[float] | None = None,
    channel: Choice = None,
    series: Choice = None,
    time: Choice = None,
    **facts: Any,
) -> Stack:
    """Read a stack from a file, a folder of numbered slices or a `.raw.h5` recording.

    `spacing_um` (z, y, x) replaces the file's. `channel`, `series` and `time` are names or numbers from 0, and are
    needed only where there are several. The other `Facts` are `axes` and `bit_depth`.
    """
    given = Facts.parse({"spacing_um": spacing_um, "channel": channel, "series": series, "time": time, **facts})
    if is_recording(path):
        from gpupath.volume.acquisition import from_recording

        return from_recording(path, **given.model_dump(exclude_none=True))
    stack = read_stack(path, given.spacing_um, given.channel, given.series, given.time, given.axes)
    return replace(stack, bit_depth=given.bit_depth or stack.bit_depth)


def companions(path: Path) -> list[Path]:
    """An Olympus .oif file keeps its planes in a folder beside it, and an OME-TIFF may span several files."""
    return [path.with_name(f"{path.name}.files")] if path.suffix.lower() == ".oif" else other_parts(path)


def specimen_of(source: PathLike | Stack | Array, facts: Mapping[str, Any]) -> Specimen:
    """`source` with its image as (z, y, x) or (z, y, x, 3), and with the `facts` applied."""
    if isinstance(source, str | os.PathLike):
        source, facts = read(source, **facts), {}
    given = Facts.parse(facts)
    for name in _OF_FILES:
        if getattr(given, name) is not None:
            raise Error(f"{name} chooses from a file. An array must be (y, x), (z, y, x) or (z, y, x, 3) already.")
    image = as_array(source.image if isinstance(source, Stack) else source, "The stack")
    shape = image.shape
    if not (len(shape) in (2, 3) or shape[3:] == (3,)) or 0 in shape:
        raise Error(f"The stack has the shape {shape}. It must be (y, x), (z, y, x) or (z, y, x, 3).")
    if shape[2:] in [(3,), (4,)] and not isinstance(source, Stack):
        raise Error(
            f"An array of the shape {shape} is more like one colour plane than a stack {shape[2]} voxels wide. "
            "Give a colour plane as (1, y, x, 3), and a stack as (z, y, x)."
        )
    known: dict[str, Any] = {**vars(source)} if isinstance(source, Stack) else {}
    known |= given.model_dump(include={"spacing_um", "bit_depth"}, exclude_none=True)
    if "spacing_um" not in known:
        raise Error("An array has no voxel size. Give spacing_um=(z, y, x), in microns.")
    known["image"] = image[None] if len(shape) == 2 else image
    known["spacing_um"] = voxel_size(known["spacing_um"], len(known["image"]))
    return Specimen(**known)


def specimen_in(result: Result) -> Specimen:
    """The stack that `result` was made from."""
    if result.pipeline != NAME:
        raise Error(f"This is a {result.pipeline} result, and cannot be used by the {NAME} pipeline.")
    facts, origin = result.facts, result.provenance
    return Specimen(
        result.arrays["image"],
        tuple(facts["spacing_um"]),
        facts["bit_depth"],
        origin["simulated"],
        origin["input"] and Path(origin["input"]),
        origin["checksum"],
        tuple(facts["doubts"]),
    )
