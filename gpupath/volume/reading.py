"""A stack from wherever it comes: a file, a recording, an array or a result."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpupath.device import Array
from gpupath.errors import Error
from gpupath.io.arrays import as_array
from gpupath.io.files import PathLike
from gpupath.io.images.series import Choice
from gpupath.io.images.stacks import Stack, read_stack
from gpupath.io.images.tiffs import other_parts
from gpupath.io.store.recording import is_recording
from gpupath.keywords import takes
from gpupath.volume.acquisition import Plan
from gpupath.volume.segment.prepare import voxel_size
from gpupath.volume.settings import Facts
from gpupath.volume.specimen import Specimen

_OF_FILES = ("channel", "series", "time", "axes")


@takes(facts=Facts)
def read(
    path: PathLike,
    spacing_um: Sequence[float] | None = None,
    channel: Choice = None,
    series: Choice = None,
    time: Choice = None,
    **facts: Any,
) -> Stack:
    """Read a stack from a file, a folder of numbered slices or a `.raw.h5` recording.

    Args:
        path: of the file or folder.
        spacing_um: the voxel size as (z, y, x), in place of the file's.
        channel: by name or by number from 0. Like `series` and `time`, it is needed only where there are several.
        series: the scene or dataset.
        time: the time point.

    Returns:
        A stack whose `image` is (z, y, x) or (z, y, x, 3), on the host, with its `spacing_um`.

    Example:
        >>> stack = volume.read("stack.czi", channel="CARS")
        >>> stack.image.shape, stack.spacing_um
    """
    given = Facts.parse({"spacing_um": spacing_um, "channel": channel, "series": series, "time": time, **facts})
    if is_recording(path):
        for name in sorted(given.model_fields_set & set(_OF_FILES)):
            raise Error(f"{path} is a recording of one stack, so it has no {name} to choose.")
        plan, recording = Plan.open(path, verify=False)
        return specimen_of(plan.specimen(recording), given.model_dump(exclude_none=True))
    stack = read_stack(path, given.spacing_um, given.channel, given.series, given.time, given.axes)
    return replace(stack, bit_depth=given.bit_depth or stack.bit_depth)


def companions(path: Path) -> list[Path]:
    """The other files of a stack: a folder's slices, the rest of a set, or the folder beside an Olympus .oif file."""
    return [path.with_name(f"{path.name}.files")] if path.suffix.lower() == ".oif" else other_parts(path)


def other_channels(source: PathLike | Stack | Array, facts: Facts) -> dict[str, Array]:
    """The images of the `measure_channels`, by the names that they were asked for by."""
    if not facts.measure_channels:
        return {}
    if not isinstance(source, str | os.PathLike):
        raise Error("measure_channels chooses from a file. For arrays, give `images` to volume.measure_nuclei.")
    given = facts.model_dump(exclude_none=True, exclude={"channel"})
    return {name: read(source, channel=name, **given).image for name in facts.measure_channels}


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
