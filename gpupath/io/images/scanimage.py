"""ScanImage TIFF, from version 3 on.

The pages are a flat list, and only the acquisition settings in the header say what they are. From the fastest to the
slowest, they run through the channels, the saved frames of a slice, the slices, and the volumes. After each volume of
a fast stack come the frames taken while the focus flew back.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from gpupath.errors import Error
from gpupath.io.images.series import Index, Series, Spacing, even_step, microns, positions

_SETTING = re.compile(r"(?:^|(?<=[\r\n]))(?:(?:scanimage\.)?SI\d?|state)\.([\w.]+) ?= ?([^\r\n]*)")

# Each setting under its names in 2020 and later, in 2015 to 2019, in versions 4 and 5, and in version 3.
_CHANNELS = ("hChannels.channelSave", "channelsSave")
_SLICES = (
    "hStackManager.actualNumSlices",
    "hStackManager.slicesPerAcq",
    "hStackManager.numSlices",
    "stackNumSlices",
    "acq.numberOfZSlices",
)
_FRAMES = ("hStackManager.framesPerSlice", "acqNumFrames", "acq.numberOfFrames")
_AVERAGED = ("hScan2D.logAverageFactor", "acqNumAveragedFrames", "acq.numAvgFramesSave")
_FAST = ("hFastZ.enable", "fastZEnable")
_DISCARDS = ("hFastZ.discardFlybackFrames", "fastZDiscardFlybackFrames")
_FLYBACK = ("hFastZ.numDiscardFlybackFrames", "fastZNumDiscardFrames")
_VOLUMES = ("hStackManager.actualNumVolumes", "hStackManager.numVolumes")
_FAST_VOLUMES = ("hFastZ.numVolumes", "fastZNumVolumes")
_STEP = ("hStackManager.actualStackZStepSize", "hStackManager.stackZStepSize", "stackZStepSize", "acq.zStepSize")
_PER_FILE = ("hScan2D.logFramesPerFile", "loggingFramesPerFile", "acq.framesPerFile")


class Header(NamedTuple):
    """The acquisition settings as text, by their names without the version's prefix."""

    settings: Mapping[str, str]

    def numbers(self, *names: str) -> list[float]:
        """The numbers in the first of these settings that has any. True is 1, and false 0."""
        for name in names:
            text = self.settings.get(name, "").lower().replace("true", "1").replace("false", "0")
            if found := re.findall(r"-?(?:inf|\d*\.?\d+(?:e[-+]?\d+)?)", text):
                return list(map(float, found))
        return []

    def number(self, *names: str, default: float = 0) -> float:
        return next(iter(self.numbers(*names)), default)


class _Layout(NamedTuple):
    channels: list[int]
    slices: int
    repeats: int
    """Frames saved of each slice."""
    flyback: int
    volumes: float | None
    """As planned, if the header says."""


def header_of(file: tifffile.TiffFile) -> Header | None:
    """The settings of a ScanImage file; None for any other TIFF."""
    page, settings = file.pages.first, dict[str, str]()
    for text in (page.description, page.description1, page.software):
        if re.match(r'\s*\{\s*"SI"\s*:', text):
            settings |= _flattened(json.loads(text)["SI"])
        elif "state." in text or "SI" in text:
            settings |= _SETTING.findall(text)
    if file.is_bigtiff and (settings or "frameNumbers" in page.description):
        with suppress(ValueError):  # since 2016 they also stand before the first page
            stored = tifffile.read_scanimage_metadata(file.filehandle)[0]
            settings = {name.removeprefix("SI."): str(value) for name, value in stored.items()} | settings
    return Header(settings) if settings or "frameNumbers" in page.description else None


def _flattened(tree: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in tree.items():
        flat |= _flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: str(value)}
    return flat


@contextmanager
def open_scanimage(path: Path, file: tifffile.TiffFile, header: Header) -> Iterator[list[Series]]:
    """The acquisition that `file` holds, or is a part of. Repeated frames and volumes are both time points."""
    layout, first, parts = _layout(path, header, file.pages.first), file.pages.first, files_of(path, header)
    with ExitStack() as stack:
        files = [file if part == path else stack.enter_context(open_plain(part)) for part in parts]
        for each in files:
            each.pages.useframes = True
        pages = [(each, number) for each in files for number in range(len(each.pages))]
        channels, per_volume = len(layout.channels), layout.slices * layout.repeats + layout.flyback

        def read(index: Index) -> np.ndarray:
            chosen = positions(index[:3], shape[:3])
            planes = np.empty((len(chosen), *first.shape), dtype)
            for plane, (time, z, channel) in zip(planes, chosen, strict=True):
                volume, repeat = divmod(time, layout.repeats)
                holder, number = pages[(volume * per_volume + z * layout.repeats + repeat) * channels + channel]
                holder.pages[number].asarray(out=plane)
            return planes[(slice(None), *index[3:])]

        shape = (_volumes(path, layout, len(pages)) * layout.repeats, layout.slices, channels, *first.shape)
        dtype = np.dtype(first.dtype)
        yield [
            Series(
                name="",
                axes="TZC" + first.axes,
                shape=shape,
                dtype=dtype,
                read=read,
                spacing_um=_spacing(header, layout, first),
                channels=[f"Channel {number}" for number in layout.channels],
                bit_depth=int(header.number("hChannels.channelAdcResolution")) or None,
                axes_from="the ScanImage header",
                parts=parts if len(parts) > 1 else (),
            )
        ]


def open_plain(path: Path) -> tifffile.TiffFile:
    """Told that a file is ScanImage's, tifffile works out where its pages should be, and loses the last."""
    return tifffile.TiffFile(path, is_scanimage=False, is_mmstack=False, is_ndtiff=False)


def _not_understood(path: Path, cause: str) -> Error:
    return Error(f"{path} is a ScanImage file {cause}. Export the stack with its dimensions, as ImageJ or OME-TIFF.")


def _layout(path: Path, header: Header, page: Any) -> _Layout:
    channels = [int(each) for each in header.numbers(*_CHANNELS)]
    if not channels:
        on = partial(header.number, default=1)
        channels = [n for n in range(1, 5) if header.number(f"acq.savingChannel{n}") and on(f"acq.acquiringChannel{n}")]
        count = int(header.number("acq.numberOfChannelsSave", default=len(channels)))
        channels = channels if len(channels) == count else list(range(1, count + 1))
    stacked = header.number("hStackManager.enable", default=1)
    if not channels or (stacked and not header.numbers(*_SLICES, *_FRAMES)):
        raise _not_understood(path, "whose header does not say which pages are channels and which are slices")
    if header.number("hRoiManager.mroiEnable") and _count_fields(page) != 1:
        raise _not_understood(path, "with several regions (mROI) on each page")
    slices = int(header.number(*_SLICES, default=1)) if stacked else 1
    if slices <= 1:
        return _Layout(channels, 1, 1, 0, math.inf)

    frames, flyback = header.number(*_FRAMES, default=1), 0.0
    averaged = header.number(*_AVERAGED, default=frames if header.number("acq.averaging") else 1) or 1
    mode = header.settings.get("hStackManager.stackMode")
    fast = "fast" in mode if mode else header.number(*_FAST)
    if fast:
        flyback = header.number(*_FLYBACK) * header.number(*_DISCARDS, default=1)
    if imaged := header.number("hStackManager.numFramesPerVolume"):
        flyback = header.number("hStackManager.numFramesPerVolumeWithFlyback", default=imaged + flyback) - imaged
    if fast:
        if imaged:
            frames = imaged / slices
        elif with_flyback := header.number("hFastZ.numFramesPerVolume"):
            frames = (with_flyback - flyback) / slices
        elif frames == math.inf or not header.numbers("hStackManager.actualNumSlices"):
            frames = 1
    repeats = float(frames / averaged)
    # In an acquisition with no end, the actual number is a default.
    volumes = max(map(header.number, (*_VOLUMES, *(_FAST_VOLUMES if fast else ())))) or None
    # The averaging runs on through the flyback, so what is left over of that is mixed into the next volume.
    if not (repeats.is_integer() and repeats > 0 and flyback >= 0) or (flyback % averaged and volumes != 1):
        raise _not_understood(path, f"whose {frames:g} frames a slice, averaged by {averaged:g}, make no stack")
    return _Layout(channels, slices, int(repeats), int(flyback // averaged), volumes)


def _count_fields(page: Any) -> int:
    groups = json.loads(page.tags.valueof("Artist") or "{}").get("RoiGroups", {})
    regions = groups.get("imagingRoiGroup", {}).get("rois", [])
    return len(regions) if isinstance(regions, list) else 1


def _volumes(path: Path, layout: _Layout, pages: int) -> int:
    """How many whole volumes there are. A series of them may have been stopped part of the way through one."""
    channels, imaged = len(layout.channels), layout.slices * layout.repeats
    count, left = divmod(pages + layout.flyback * channels, (imaged + layout.flyback) * channels)
    stopped = left not in (0, layout.flyback * channels)
    # Some tools take the flyback frames out, and leave the header as it was.
    stripped = layout.flyback and layout.volumes != 1 and pages == (layout.volumes or 0) * imaged * channels
    if count and not stripped and count + stopped <= (layout.volumes or count):
        return count
    raise Error(
        f"{path} holds {pages} pages, but its ScanImage header describes volumes of {imaged * channels} (slices: "
        f"{layout.slices}, saved frames a slice: {layout.repeats}, channels: {channels}). "
        + (
            "It was changed after it was saved."
            if count
            else "It was stopped early or cut short, or a file is missing."
        )
    )


def files_of(path: Path, header: Header) -> list[Path]:
    """With a limit on the frames in a file, ScanImage adds a second counter to the name, and goes on in the next."""
    named = re.fullmatch(r"(.*\d{3}_)\d{3,}", path.stem)
    if not named or header.number(*_PER_FILE, default=math.inf) == math.inf:
        return [path]
    pattern = re.compile(re.escape(named[1]) + r"(\d{3,})" + re.escape(path.suffix))
    parts = {int(found[1]): file for file in path.parent.iterdir() if (found := pattern.fullmatch(file.name))}
    if missing := set(range(1, len(parts) + 1)) - set(parts):
        raise Error(f"{path} is one file of a ScanImage acquisition, and file {min(missing)} of it is missing.")
    return [parts[number] for number in sorted(parts)]


def _spacing(header: Header, layout: _Layout, page: Any) -> Spacing:
    depths = [depth for depth, _ in groupby(header.numbers("hStackManager.zs"))]
    if len(depths) == layout.slices > 1:
        z = even_step(depths)
    else:
        listed = "arbitrary" in header.settings.get("hStackManager.stackDefinition", "")
        z = None if listed or layout.slices == 1 else microns(header.number(*_STEP))
    corners = np.array(header.numbers("hRoiManager.imagingFovUm"))
    if not corners.size:
        corners = np.array(header.numbers("hRoiManager.imagingFovDeg")) * header.number("objectiveResolution")
    if corners.size == 8 and not header.number("hRoiManager.mroiEnable"):
        width, height = np.linalg.norm(np.diff(corners.reshape(4, 2)[:3], axis=0), axis=1)
        return z, microns(height / page.imagelength), microns(width / page.imagewidth)
    if page.resolutionunit == tifffile.RESUNIT.CENTIMETER and min(page.resolution) > 1:
        return z, microns(1 / page.resolution[1], "cm"), microns(1 / page.resolution[0], "cm")
    return z, None, None
