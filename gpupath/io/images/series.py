"""One image of a file as its header describes it, and the choice of a z-stack from it. Readers supply the first."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, permutations, product
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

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
_NUMBERED = re.compile(r"([cw]\d+)?", re.IGNORECASE)
"""A channel's name that says nothing of it."""
_AXIS_WORDS = {"TIME": "T", "CHANNEL": "C", "CHANNELS": "C", "DEPTH": "Z", "HEIGHT": "Y", "WIDTH": "X"}
_UNEVEN = 0.25
"""Planes whose steps differ from their mean by more than this share have no one z step."""


class Stage(NamedTuple):
    """Where the stage stood for each position of a series."""

    positions_um: np.ndarray
    """(n, 2): y and x at each image's centre."""
    source: str
    """The part of the file that says so."""
    axes: tuple[bool, bool, bool] | None = None
    """`flip_y`, `flip_x` and `swap_axes`, if the file says how the stage's axes lie in the image."""
    absolute: bool = True
    """These are the instrument's own coordinates, and not just places relative to each other."""
    along_image: bool = False
    """These places are measured down and across the image, and not along the stage's axes."""
    device: str | None = None
    """Micro-Manager's name for the stage."""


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
    axes_from: str = ""
    """The metadata that names the axes. Only where there is none may an unnamed axis be taken for z."""
    scale_from: str = ""
    """The metadata that gives the spacing, if it is not the same."""
    mislabelled: bool = False
    """Scripts that write this format often save planes as channels or time points, and nothing here rules that out."""
    parts: Sequence[Path] = ()
    """Every file that it is read from, if there are several."""
    stage: Callable[[], Stage | None] = lambda: None
    """Finds the positions, which may take a look at every tile."""
    mosaic: "Sequence[tuple[tuple[int, int], Series]]" = ()
    """For an image that is pieced together from tiles, each tile with the pixel (y, x) of its corner."""
    pages: Any = ()
    """Its TIFF pages, from which a large image can be read in pieces."""

    def size(self, axis: str) -> int:
        """The length of an axis; 1 if there is no such axis."""
        return math.prod(size for letter, size in zip(self.axes, self.shape, strict=True) if letter == axis)


def microns(value: Any, unit: str | None = "um") -> float | None:
    """A length from a header in microns, or None where the header gives no usable one."""
    scale = _MICRONS.get(str(unit).strip().casefold())
    length = abs(float(value)) * scale if value and scale else 0
    return float(f"{length:.9g}") if 0 < length < math.inf else None


def coordinate_um(value: Any, unit: str | None = "um") -> float:
    """A position from a header in microns, or NaN where the header gives no usable one."""
    return math.nan if value is None else float(value) * _MICRONS.get(str(unit).strip().casefold(), math.nan)


def even_step(positions_um: Sequence[float]) -> float | None:
    """The step between planes at these depths, if they are evenly spaced."""
    steps = np.diff(positions_um)
    return microns(steps.mean()) if len(steps) and np.allclose(steps, steps.mean(), rtol=_UNEVEN, atol=0) else None


def stage_axes(xx: float, xy: float, yx: float, yy: float) -> tuple[bool, bool, bool]:
    """`Stage.axes` from a calibration by which pixel (x, y) is at stage x = xx x + xy y, and y = yx x + yy y."""
    swapped = abs(xy) > abs(xx)
    return bool((yx if swapped else yy) < 0), bool((xy if swapped else xx) < 0), bool(swapped)


def choose(path: Path, option: str, choice: Choice, count: int, names: Sequence[str] = (), hint: str = "") -> int:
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
    advice = f"{hint} Or else choose" if hint else "Choose"
    raise Error(f"{path} {problem}. {advice} with --{option} ({option}=): {choices}.")


def choose_series(path: Path, found: Sequence[Series], choice: Choice) -> tuple[Series, int]:
    """A series, and a position in it. Each stage position or scene counts as a series."""
    if not found:
        raise Error(f"{path} holds no image.")
    counts = [each.size("P") for each in found]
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
        allowed = set("TCZYXS") | {a for a, n in zip(letters, longer, strict=False) if a == series.axes[n] == "P"}
        if not len(longer) == len(letters) == len(distinct) or not set("YX") <= distinct <= allowed:
            raise Error(
                f"axes is {given!r}, and {path} has the shape {shape}. Give a letter for each dimension: "
                "Y and X, and any of Z, C (channel), T (time) and S (colour)."
            )
    else:
        bare = not series.axes_from and stated == "QYX" and shape[0] > _MOST_CHANNELS
        if bare and 2 * shape[2] <= min(shape[:2]):  # as (y, x, z) is, from MATLAB or NIfTI
            bare, stated = False, "QQQ"
        letters = "ZYX" if bare else stated
        if "Q" in letters or len(set(letters)) < len(letters):
            raise _unnamed(path, series.axes_from, stated, shape)
    named = dict(zip(longer, letters, strict=True))
    return replace(series, axes="".join(named.get(index, "-") for index in range(len(series.shape))))


def _unnamed(path: Path, source: str, stated: str, shape: Sequence[int]) -> Error:
    """The error for dimensions that are not known. Its examples keep what is known of them."""
    problem = f"what {source} says of them is not understood" if source else "does not name them"
    if source and stated == "QYX":
        advice = (
            "Export it with its dimensions, as ImageJ or OME-TIFF. Only if you know that it has one channel and one "
            "time point, give --axes ZYX (axes=)"
        )
    else:
        unknown = "Q" * (len(shape) - 2)
        forms = [stated] if "Q" in stated and "Y" in stated else [unknown + "YX", "YX" + unknown]
        examples = [stated.replace("Q", "Z")[:-1] + "S"] * (stated in ("YXQ", "QYXQ") and shape[-1] in (3, 4))
        for form in forms:
            free = permutations([axis for axis in "ZCT" if axis not in form], form.count("Q"))
            examples += [form.replace("Q", "{}").format(*each) for each in islice(free, 2 // len(forms))]
        advice = (
            "Name them in that order with --axes (axes=), from Z, Y, X, C (channel), T (time) and S (colour)"
            + f", as in {' or '.join(examples)}" * bool(examples)
        )
    return Error(f"{path} has dimensions of {shape}, and {problem}. {advice}.")


def select(path: Path, series: Series, position: int, channel: Choice, time: Choice) -> Callable[[], np.ndarray]:
    """Check a choice against the header. Gives the function that reads it as (z, y, x) or (z, y, x, 3)."""
    sizes = dict(zip(series.axes, series.shape, strict=True))
    colour = sizes.get("S") in (3, 4)
    varying = "S" if "C" not in sizes and "S" in sizes and (channel is not None or not colour) else "C"
    names = ("red", "green", "blue", "alpha")[: sizes["S"]] if varying == "S" and colour else series.channels

    def hint(axis: str, least: int) -> str:
        doubt = series.mislabelled and "Z" not in sizes and sizes.get(axis, 1) > least
        planes = series.axes.replace("-", "").replace(axis, "Z")
        return f"If these are the planes of one stack, give --axes {planes} (axes=)." if doubt else ""

    named = any(not _NUMBERED.fullmatch(name) for name in names)
    many_unnamed = "" if named or "T" in sizes else hint("C", _MOST_CHANNELS)
    chosen = {
        "P": position,
        "-": 0,
        varying: choose(path, "channel", channel, sizes.get(varying, 1), names, many_unnamed),
        "T": choose(path, "time", time, sizes.get("T", 1), hint=hint("T", 1)),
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


def letters_of(names: Iterable[str], known: str = "TCZYX", **others: str) -> str:
    """`Series.axes` from a format's own names. Those that are not `known`, nor among the `others`, are unnamed."""
    meanings = _AXIS_WORDS | {axis: axis for axis in known}
    return "".join(others.get(name) or meanings.get(name.upper(), "Q") for name in names)


def unnamed_axes(shape: Sequence[int]) -> str:
    """The axes of a bare array. A short last one may be colours."""
    if len(shape) > 2 and shape[-1] <= _MOST_CHANNELS:
        return "Q" * (len(shape) - 3) + "YXQ"
    return "Q" * (len(shape) - 2) + "YX"


def positions(index: Index, shape: Sequence[int]) -> list[tuple[int, ...]]:
    """Every position that `index` takes in an array of this shape, in order."""
    return list(
        product(*(range(n) if isinstance(each, slice) else [each] for each, n in zip(index, shape, strict=True)))
    )


def gather(
    frame: Callable[..., np.ndarray], outer: int, shape: Sequence[int], dtype: np.dtype, index: Index
) -> np.ndarray:
    """Read `index` from a file that gives one frame for each position in its first `outer` dimensions."""
    chosen = positions(index[:outer], shape[:outer])
    inner = [size for each, size in zip(index[outer:], shape[outer:], strict=True) if isinstance(each, slice)]
    frames = np.empty((len(chosen), *inner), dtype)
    for number, position in enumerate(chosen):
        frames[number] = frame(*position).reshape(shape[outer:])[index[outer:]]
    return frames
