"""Zeiss CZI, through czifile. A file is a list of subblocks, each a plane or a tile, with its place in pixels."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from gpupath.errors import Error
from gpupath.io.files import optional
from gpupath.io.images.series import Index, Series, Stage, coordinate_um, letters_of, microns

_ZSTD, _ZSTD_WITH_HEADER = 5, 6


class _Subblock(NamedTuple):
    scene: int
    axes: str
    start: Sequence[int]
    shape: Sequence[int]
    dtype: np.dtype
    read: Callable[[], np.ndarray]
    tags: Callable[[], str]
    """Its own XML."""


@contextmanager
def open_czi(path: Path) -> Iterator[list[Series]]:
    """A series a scene. The tiles of a mosaic are put where the file says."""
    with optional("czifile", "czifile", path).CziFile(path) as file:
        scenes = defaultdict(list)
        for entry in file.filtered_subblock_directory:
            if entry.shape == entry.stored_shape:  # the others are a pyramid's smaller levels
                block = _subblock(file, entry)
                scenes[block.scene].append(block)
        header = ElementTree.fromstring(file.metadata())
        image = "Metadata/Information/Image"
        z, y, x = (microns(header.findtext(f"Metadata/Scaling/Items/Distance[@Id='{a}']/Value"), "m") for a in "ZYX")
        names = {each.get("Index"): each.get("Name") for each in header.findall(f"{image}/Dimensions/S/Scenes/Scene")}
        facts = {
            "spacing_um": (z, y, x),
            "channels": [each.get("Name", "") for each in header.findall(f"{image}/Dimensions/Channels/Channel")],
            "bit_depth": int(header.findtext(f"{image}/ComponentBitCount") or 0) or None,
            "axes_from": "the CZI header",
        }
        yield [_scene(path, names.get(str(scene)) or "", scenes[scene], facts) for scene in sorted(scenes)]


def _subblock(file: Any, entry: Any) -> _Subblock:
    if hasattr(entry, "dims"):
        scene, axes, dtype = entry.scene_index, "".join(entry.dims), entry.dtype
        segment = partial(entry.read_segment_data, file)
        read, tags = lambda: segment().data(), lambda: segment().metadata()
    else:  # Python 3.11 gets the czifile of 2019, in which S is the scene and 0 the colour
        scene = entry.start[entry.axes.index("S")] if "S" in entry.axes else 0
        axes, dtype = entry.axes.replace("S", "Q").replace("0", "S"), np.dtype(entry.dtype).base
        read, tags = partial(_pixels_2019, entry, dtype), lambda: entry.data_segment().metadata(raw=True)
    return _Subblock(scene, axes, entry.start, entry.shape, dtype, read, tags)


def _pixels_2019(entry: Any, dtype: np.dtype) -> np.ndarray:
    """That czifile is older than Zstandard in CZI, which ZEN now writes by default."""
    from imagecodecs import zstd_decode

    if entry.compression not in (_ZSTD, _ZSTD_WITH_HEADER):
        return entry.data_segment().data()
    stored = entry.data_segment().data(raw=True)
    header = stored[: stored[0]] if entry.compression == _ZSTD_WITH_HEADER else b""
    data = np.frombuffer(zstd_decode(stored[len(header) :], out=math.prod(entry.shape) * dtype.itemsize), np.uint8)
    if len(header) == 3 and header[2] & 1 and dtype.itemsize == 2:  # all low bytes come before all high bytes
        data = data.reshape(2, -1).T.ravel()
    pixels = data.view(dtype).reshape(entry.shape)
    return pixels[..., [2, 1, 0, 3][: entry.shape[-1]]] if entry.shape[-1] > 1 else pixels  # stored blue first


def _scene(path: Path, name: str, blocks: list[_Subblock], facts: dict[str, Any]) -> Series:
    y, x = map(blocks[0].axes.index, "YX")
    tiles = defaultdict(list)
    for block in blocks:
        tiles[block.start[y], block.start[x]].append(block)
    whole = _series(path, name, blocks, facts)
    if len(tiles) == 1:
        return whole
    top, left = map(min, zip(*tiles, strict=True))
    mosaic = [((at[0] - top, at[1] - left), _series(path, name, own, facts)) for at, own in tiles.items()]
    # Where planes or channels were shifted against each other, a box holds only some of them, and is no tile.
    complete = all(tile.size(axis) == whole.size(axis) for _, tile in mosaic for axis in "TCZQ")
    return replace(whole, mosaic=mosaic if complete else (), stage=lambda: None)


def _series(path: Path, name: str, blocks: list[_Subblock], facts: dict[str, Any]) -> Series:
    starts = np.array([block.start for block in blocks])
    starts -= starts.min(axis=0)
    stops = starts + [block.shape for block in blocks]
    shape, dtype = tuple(stops.max(axis=0).tolist()), np.result_type(*{block.dtype for block in blocks})
    axes = letters_of(blocks[0].axes, "TCZYXS")

    def read(index: Index) -> np.ndarray:
        image = np.zeros([size for size, each in zip(shape, index, strict=True) if isinstance(each, slice)], dtype)
        depth = axes.find("Z")
        found = np.zeros(shape[depth] if depth >= 0 else 1, bool)
        for block, start, stop in zip(blocks, starts.tolist(), stops.tolist(), strict=True):
            spans = list(zip(index, start, stop, strict=True))
            if all(isinstance(each, slice) or low <= each < high for each, low, high in spans):
                source = tuple(each if isinstance(each, slice) else each - low for each, low, _ in spans)
                target = tuple(slice(low, high) for each, low, high in spans if isinstance(each, slice))
                image[target] = block.read().reshape(block.shape)[source]
                found[slice(start[depth], stop[depth]) if depth >= 0 else 0] = True
        if not found.all():
            raise Error(f"{path} is incomplete: plane {found.argmin()} is missing.")
        return image

    def stage() -> Stage | None:
        tags = dict(re.findall(r"<Stage([XY])Position>([^<]+)<", blocks[0].tags() or ""))
        place = [coordinate_um(tags.get(axis)) for axis in "YX"]
        # ZEN turns the camera's image so that its axes are the stage's.
        return Stage(np.array([place]), "the CZI subblocks' stage tags", (False,) * 3) if len(tags) == 2 else None

    return Series(name, axes, shape, dtype, read, stage=stage, **facts)
