"""One image of a file as its header describes it, and the choice of a z-stack from it. Readers supply the first."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gpupath.errors import Error
from gpupath.io.files import require_memory

MAX_VOXELS = 2**31 - 1
"""In the one stack that is chosen. The file may hold any number of them."""

Choice: TypeAlias = int | str | None
"""A number from 0, or a name."""

Index: TypeAlias = tuple[int | slice, ...]
Spacing: TypeAlias = tuple[float | None, float | None, float | None]

_MICRONS = {
    **dict.fromkeys(["um", "μm", "\\u00b5m", "micron", "microns", "micrometer", "micrometre"], 1.0),
    **dict.fromkeys(["nm", "nanometer", "nanometre"], 1e-3),
    **dict.fromkeys(["mm", "millimeter", "millimetre"], 1e3),
    **dict.fromkeys(["cm", "centimeter", "centimetre"], 1e4),
    **dict.fromkeys(["m", "meter", "metre"], 1e6),
    **dict.fromkeys(["å", "angstrom"], 1e-4),
}
_MOST_CHANNELS = 4
"""An unnamed axis no longer than this could as well be channels or colours as planes."""


@dataclass(frozen=True)
class Series:
    """An image of any dimensions, not yet read."""

    name: str
    axes: str
    """A letter a dimension: Z, Y, X, C (channel), T (time), P (position), S (colour), or Q if the file does not say."""
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Index], np.ndarray]
    """Takes, for each dimension, one position or `slice(None)`."""
    spacing_um: Spacing = (None, None, None)
    channels: Sequence[str] = ()
    bit_depth: int | None = None
    simulated: bool = False
    placeholder: bool = False
    """The file states a size, but one that converters write where they know none."""


def microns(value: Any, unit: str | None = "um") -> float | None:
    """A length from a header in microns, or None where the header gives no usable one."""
    scale = _MICRONS.get(str(unit).strip().casefold())
    length = abs(float(value)) * scale if value and scale else 0
    return float(f"{length:.9g}") if 0 < length < math.inf else None


def choose(path: Path, option: str, choice: Choice, count: int, names: Sequence[str] = ()) -> int:
    """The position that `choice` names among `count`. Where there are several, none is taken for granted."""
    names = names if len(names) == count else ()
    text = str(0 if choice is None and count == 1 else choice).strip().casefold()
    if (number := re.fullmatch(r"(\d{1,9})(?:[.,]0+)?", text)) and int(number[1]) < count:
        return int(number[1])
    matches = [index for index, name in enumerate(names) if name.strip().casefold() == text]
    if choice is not None and len(matches) == 1:
        return matches[0]
    listed = ", ".join(f"{index} ({name})" if name else str(index) for index, name in enumerate(names[:20]))
    choices = listed + ", ..." * (count > 20) if any(names) else f"0 to {count - 1}" if count > 1 else "0"
    problem = f"has more than one {option}" if choice is None else f"has no {option} {choice!r}"
    raise Error(f"{path} {problem}. Choose with --{option} ({option}=): {choices}.")


def choose_series(path: Path, found: Sequence[Series], choice: Choice) -> tuple[Series, int]:
    """A series, and a position in it. Each stage position or scene counts as a series."""
    if not found:
        raise Error(f"{path} holds no image.")
    counts = [each.shape[each.axes.index("P")] if "P" in each.axes else 1 for each in found]
    index = choose(path, "series", choice, sum(counts), [each.name for each in found])
    which = int(np.searchsorted(np.cumsum(counts), index, side="right"))
    return found[which], index - sum(counts[:which])


def with_axes(path: Path, series: Series, given: str | None) -> Series:
    """`series` with every dimension named: by the caller, by the file, or because it can only be z."""
    longer = [index for index, size in enumerate(series.shape) if size > 1 or series.axes[index] in "YX"]
    shape, stated = tuple(series.shape[index] for index in longer), "".join(series.axes[index] for index in longer)
    if given is not None:
        letters = given.strip().upper()
        if len(letters) == len(series.shape):
            longer = list(range(len(letters)))
        distinct = set(letters)
        if not len(longer) == len(letters) == len(distinct) or not set("YX") <= distinct <= set("TCZYXS"):
            raise Error(
                f"axes is {given!r}, and {path} has the shape {shape}. Give a letter for each dimension: "
                "Y and X, and any of Z, C (channel), T (time) and S (colour)."
            )
    else:
        letters = "ZYX" if stated == "QYX" and shape[0] > _MOST_CHANNELS else stated
        if "Q" in letters or len(set(letters)) < len(letters):
            raise Error(
                f"{path} has the shape {shape}, and does not say which dimensions are planes, channels or colours. "
                "Name them with --axes (axes=), as in ZYX, CYX, ZCYX or, for colour, YXS."
            )
    named = dict(zip(longer, letters, strict=True))
    return replace(series, axes="".join(named.get(index, "-") for index in range(len(series.shape))))


def select(path: Path, series: Series, position: int, channel: Choice, time: Choice) -> Callable[[], np.ndarray]:
    """Check a choice against the header. Gives the function that reads it as (z, y, x) or (z, y, x, 3)."""
    sizes = dict(zip(series.axes, series.shape, strict=True))
    colour = sizes.get("S") in (3, 4)
    varying = "S" if "C" not in sizes and "S" in sizes and (channel is not None or not colour) else "C"
    names = ("red", "green", "blue", "alpha")[: sizes["S"]] if varying == "S" and colour else series.channels
    if channel is None and "Z" not in sizes and sizes.get("C", 1) > _MOST_CHANNELS and not any(names):
        planes = series.axes.replace("-", "").replace("C", "Z")
        raise Error(
            f"{path} says that it has {sizes['C']} channels of one plane each. If they are planes, give --axes "
            f"{planes} (axes=). Or else choose with --channel (channel=): 0 to {sizes['C'] - 1}."
        )
    chosen = {
        "P": position,
        "-": 0,
        varying: choose(path, "channel", channel, sizes.get(varying, 1), names),
        "T": choose(path, "time", time, sizes.get("T", 1)),
    }
    kept = [axis for axis in series.axes if axis not in chosen]
    if "S" in kept and not colour:
        raise Error(f"{path} has channels of {sizes['S']} samples each. Save each sample as a channel of its own.")
    if series.dtype.kind not in "buif":
        raise Error(f"{path} holds values of type {series.dtype}, which are not intensities.")
    voxels = math.prod(sizes[axis] for axis in kept if axis != "S")
    if not 0 < voxels <= MAX_VOXELS or 0 in series.shape:
        raise Error(f"{path} has the shape {series.shape}. A stack must have from 1 to {MAX_VOXELS:,} voxels.")
    require_memory(math.prod(sizes[axis] for axis in kept) * series.dtype.itemsize, f"Reading {path}")

    def read() -> np.ndarray:
        image = series.read(tuple(chosen.get(axis, slice(None)) for axis in series.axes))
        image = image.reshape([sizes[axis] for axis in kept]).transpose([kept.index(a) for a in "ZYXS" if a in kept])
        image = image[..., :3] if "S" in kept else image
        return np.require(image if "Z" in kept else image[None], image.dtype.newbyteorder("="), ["C", "W", "E"])

    return read


def unnamed_axes(shape: Sequence[int]) -> str:
    """The axes of a bare array. A short last one may be colours."""
    if len(shape) > 2 and shape[-1] <= _MOST_CHANNELS:
        return "Q" * (len(shape) - 3) + "YXQ"
    return "Q" * (len(shape) - 2) + "YX"
