"""Slides: one image of any size, read a piece at a time, or the tiles of a scan with the stage's positions."""

import math
import re
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, cast

import numpy as np
import tifffile

from gpupath.device import CPU, memory
from gpupath.errors import Error
from gpupath.io.files import parsing, require_memory
from gpupath.io.formats import refuse_unread
from gpupath.io.images.decoders import (
    OPENSLIDE,
    decode_field,
    needs_openslide,
    open_plane,
    open_vendor,
    square_pixel_um,
)
from gpupath.io.images.micromanager import ndtiff_index
from gpupath.io.images.pieces import (
    LargeImage,
    as_shown,
    check_page,
    correct_photometric,
    is_colour,
    piece_shape,
)
from gpupath.io.images.series import Series, Stage, choose, stage_axes
from gpupath.io.images.slices import Reach
from gpupath.io.images.stacks import open_series
from gpupath.io.images.tiffs import TIFF

__all__ = ["LargeImage", "Scan", "describe_tile", "open_image", "open_scan", "open_slide", "read_tile"]

MAX_PIXELS = 10**11
MAX_TILES = 100_000

FIELD = (".png", ".jpg", ".jpeg", ".webp", ".bmp")
MICROSCOPE = (".czi", ".nd2", ".lif", ".oir", ".ome")
ENDINGS = TIFF + FIELD + MICROSCOPE + OPENSLIDE

_SIDE_IMAGES = re.compile("label|macro|thumbnail|overview|preview", re.IGNORECASE)
_STAGE_TOLERANCE = 0.1
"""A mosaic's tiles lie where the stage says if they are within this share of a tile."""


class _Fields:
    """Planes of open files, decoded when asked for. The files are closed when this is dropped."""

    def __init__(
        self, path: Path, fields: Sequence[tuple[Series, int]], channels: Sequence[int] | None, files: ExitStack
    ) -> None:
        self._path, self._fields, self._channels = path, fields, channels
        _choose_planes(path, fields[0][0], channels)
        self._lock = threading.Lock()  # the libraries seek in one handle
        weakref.finalize(self, files.pop_all().close)

    def __len__(self) -> int:
        return len(self._fields)

    def __getitem__(self, index: int) -> np.ndarray:
        with self._lock, parsing(self._path, "an image"):
            return _read_field(self._path, *self._fields[index], self._channels)


@dataclass(frozen=True)
class Scan:
    """Tiles whose files say where they lie."""

    images: _Fields
    """Has a length, and gives each tile as (y, x) or (y, x, 3). Safe to use from several threads."""
    stage: Stage
    names: Sequence[str]
    pixel_um: float | None
    simulated: bool


def open_slide(
    path: Path, series: int | None = None, channels: Sequence[int] | None = None, pixel_um: float | None = None
) -> LargeImage | Scan:
    """The slide in a file or an NDTiff dataset, at its full resolution. Only small pictures are decoded at once.

    Args:
        path: The file, or any file of a set.
        series: Which of several images, scans or positions. By default, positions together are one scan.
        channels: The one to take as grey, or the three to take as red, green and blue.
        pixel_um: Replaces the file's pixel size where tiles are placed in pixels.
    """
    return _open(path, series, channels, pixel_um, "set")


def open_image(path: Path, series: int | None = None, channels: Sequence[int] | None = None) -> LargeImage:
    """One image of this file alone, whatever set or scan it belongs to."""
    return cast(LargeImage, _open(path, series, channels, None, "file"))


def _open(
    path: Path, series: int | None, channels: Sequence[int] | None, pixel_um: float | None, reach: Reach
) -> LargeImage | Scan:
    ending = path.suffix.lower()
    if not path.exists():
        raise Error(f"There is no file or folder {path}.")
    if ending not in ENDINGS and not ndtiff_index(path):
        refuse_unread(path)
        raise Error(f"{path} is not a kind of slide that gpupath reads: {', '.join(ENDINGS)}.")
    with parsing(path, "an image"), ExitStack() as files:
        if ending in FIELD:
            return LargeImage.of(decode_field(path))
        if needs_openslide(path):
            picture = open_vendor(path)
        else:
            fields = _choose_fields(path, files.enter_context(open_series(path, reach)), series)
            if reach == "set" and (scan := _scan(path, fields, channels, pixel_um, files)):
                return scan
            header, position = fields[choose(path, "series", None, len(fields), [each.name for each, _ in fields])]
            picture = _large_image(path, header, position, channels, files)
    if not 0 < math.prod(picture.shape) <= MAX_PIXELS:
        raise Error(f"{path} has the shape {picture.shape}. A slide must have from 1 to {MAX_PIXELS:,} pixels.")
    return replace(picture, read=parsing(path, "an image")(picture.read))


def open_scan(files: Sequence[Path], channels: Sequence[int] | None = None) -> Scan | None:
    """The scan that these files make together, if they are one set and it gives the stage's positions."""
    with parsing(files[0], "an image"), ExitStack() as held:
        if files[0].suffix.lower() in FIELD:
            return None
        found = held.enter_context(open_series(files[0], "set"))
        if len(files) > 1 and not (found and set(files) <= set(found[0].parts)):
            return None
        return _scan(files[0], _choose_fields(files[0], found, None), channels, None, held)


def stage_of_files(files: Sequence[Path]) -> Stage | None:
    """The stage's positions, if each of these files is one tile and gives its own."""
    stages: list[Stage] = []
    for file in files:
        if file.suffix.lower() in FIELD:
            return None
        with open_series(file, "file") as found:
            stage = found[0].stage() if len(found) == 1 else None
        if stage is None and stages:
            raise Error(f"{file} does not give its stage position, and {files[0].name} does. Is it one of the tiles?")
        if stage is None or len(stage.positions_um) > 1:
            return None
        stages.append(stage)
    return _joined(stages)


def read_tile(path: Path, channels: Sequence[int] | None = None) -> np.ndarray:
    """A small image, whole."""
    if path.suffix.lower() in TIFF and path.is_file():
        # Parsing a tile's metadata would cost more than its pixels, and Micro-Manager's describes every other tile.
        with parsing(path, "an image"), tifffile.TiffFile(path) as file:
            page = file.pages.first
            if not file.pages.is_multipage and not channels and page.samplesperpixel != 2:
                correct_photometric(page)
                check_page(path, page)
                CPU.require(page.nbytes, f"Reading {path}")
                room = memory.empty(page.shaped, np.dtype(page.dtype))
                pixels = page.asarray(out=room, squeeze=False, maxworkers=1)[:, 0]
                return as_shown(page)(np.moveaxis(pixels, 0, 2).reshape(*pixels.shape[1:3], -1))
    picture = open_image(path, None, channels)
    CPU.require(3 * math.prod(picture.shape), f"Reading {path}")
    return picture.read(0, picture.shape[0], 0, picture.shape[1])


def describe_tile(path: Path) -> tuple[float | None, bool]:
    """The pixel size that a tile's header gives, and whether it says that it is simulated."""
    if path.suffix.lower() in FIELD:
        return None, False
    with open_series(path, "file") as found:
        return square_pixel_um(path, *found[0].spacing_um[1:]), found[0].simulated


def _choose_fields(path: Path, found: Sequence[Series], series: int | None) -> list[tuple[Series, int]]:
    """The images that may be meant, each with a position in it. A scanner's label and overview are not."""
    if not found:
        raise Error(f"{path} holds no image.")
    if series is not None and len(found) == 1:
        return [(found[0], choose(path, "series", series, found[0].size("P")))]
    main = [each for each in found if not _SIDE_IMAGES.search(each.name) and not _is_reduced(each)]
    alike = len({each.shape for each in main}) == 1 and not any(each.mosaic or each.size("P") > 1 for each in main)
    if series is not None or not (len(main) == 1 or (alike and main[0].stage())):
        main = [found[choose(path, "series", series, len(found), [each.name for each in found])]]
    return [(each, position) for each in main for position in range(each.size("P"))]


def _is_reduced(series: Series) -> bool:
    return bool(series.pages) and series.pages.keyframe.is_reduced


def _scan(
    path: Path,
    fields: Sequence[tuple[Series, int]],
    channels: Sequence[int] | None,
    pixel_um: float | None,
    files: ExitStack,
) -> Scan | None:
    """The fields as the tiles of one scan, if they are. It then takes over the open `files`."""
    first = fields[0][0]
    pixel_um = pixel_um or square_pixel_um(path, *first.spacing_um[1:])
    if max(len(fields), len(first.mosaic)) > MAX_TILES:
        raise Error(f"{path} has more than {MAX_TILES:,} tiles, which is the limit for a slide.")
    stage: Stage | None
    if len({tile.shape for _, tile in first.mosaic}) == 1:
        fields, stage = [(tile, 0) for _, tile in first.mosaic], _stage_of_mosaic(first, pixel_um or 1.0)
    else:
        stage = _joined([each.stage() for each, position in fields if position == 0]) if len(fields) > 1 else None
    if stage is None:
        return None
    named = len({each.name for each, _ in fields}) == len(fields)
    names = [each.name if named else f"{path.name}, tile {number}" for number, (each, _) in enumerate(fields)]
    return Scan(_Fields(path, fields, channels, files), stage, names, pixel_um, first.simulated)


def _joined(stages: Sequence[Stage | None]) -> Stage | None:
    """All the positions. Some programs write the same one, often 0, where they know none."""
    known = [stage for stage in stages if stage]
    if len(known) < len(stages):
        return None
    positions = np.vstack([stage.positions_um for stage in known])
    return known[0]._replace(positions_um=positions) if np.ptp(positions, axis=0).any() else None


def _stage_of_mosaic(series: Series, pixel_um: float) -> Stage:
    """The tiles go where their pixel boxes are. The stage's own readings, if they agree, give the origin and axes."""
    size = np.array([series.mosaic[0][1].size(axis) for axis in "YX"]) * pixel_um
    centres = np.array([corner for corner, _ in series.mosaic]) * pixel_um + size / 2
    if read := _joined([tile.stage() for _, tile in series.mosaic]):
        for order, signs in product(([0, 1], [1, 0]), product((1, -1), repeat=2)):
            turn = np.eye(2)[:, order] * signs
            offsets = read.positions_um - centres @ turn
            origin = np.median(offsets, axis=0)
            if np.abs(offsets - origin).max() < _STAGE_TOLERANCE * size.min():
                return Stage(centres @ turn + origin, read.source, stage_axes(*turn.T.ravel()[::-1]))
    return Stage(centres, "the tiles' boxes in pixels", (False, False, False), absolute=False, along_image=True)


def _large_image(
    path: Path, header: Series, position: int, channels: Sequence[int] | None, files: ExitStack
) -> LargeImage:
    if header.pages and header.size("P") == 1:
        picture = _from_pages(path, header, channels)
    elif header.mosaic:
        picture = _from_mosaic(path, header, channels, files)
    else:
        picture = LargeImage.of(_read_field(path, header, position, channels))
    pixel_um = square_pixel_um(path, *header.spacing_um[1:])
    return replace(picture, pixel_um=pixel_um, simulated=header.simulated)


def _from_pages(path: Path, header: Series, channels: Sequence[int] | None) -> LargeImage:
    pages: list[Any] = list(header.pages)
    if None in pages:
        raise Error(f"{path} is incomplete: some of its planes are missing.")
    page = pages[0].keyframe
    per_page = 1 if is_colour(page) and "Q" not in header.axes and not channels else page.samplesperpixel
    chosen = _choose_planes(path, header, channels, len(pages) * per_page)
    show = as_shown(page)
    planes = [(open_plane(path, pages[plane // per_page]), plane % per_page) for plane in chosen]

    def read(*box: int) -> np.ndarray:
        if per_page == len(planes) == 1:
            return show(planes[0][0].read(*box))
        picked = np.stack([plane.read(*box)[..., sample] for plane, sample in planes], axis=-1)
        return picked if len(planes) == 3 else picked[..., 0]

    picture = LargeImage((page.imagelength, page.imagewidth), piece_shape(planes[0][0].chunk), read)
    too_large = math.prod(picture.shape) > MAX_PIXELS
    return picture if too_large else replace(picture, scanned=planes[0][0].scanned(picture.boxes()))


def _from_mosaic(path: Path, header: Series, channels: Sequence[int] | None, files: ExitStack) -> LargeImage:
    """Parts of differing sizes are no camera's tiles, but those of an image that was stitched already."""
    boxes = [(y, y + part.size("Y"), x, x + part.size("X")) for (y, x), part in header.mosaic]
    numbers = {box: number for number, box in enumerate(boxes)}
    fields = _Fields(path, [*((part, 0) for _, part in header.mosaic), (header, 0)], channels, files)

    def read(y0: int, y1: int, x0: int, x1: int) -> np.ndarray:
        number = numbers.get((y0, y1, x0, x1))
        return fields[-1][y0:y1, x0:x1] if number is None else fields[number]

    shape = (header.size("Y"), header.size("X"))
    return LargeImage(shape, shape, read, scanned=np.array(boxes))


def _read_field(path: Path, header: Series, position: int, channels: Sequence[int] | None) -> np.ndarray:
    """One position of a series, whole, as grey or RGB."""
    require_memory(header.size("Y") * header.size("X") * 3 * header.dtype.itemsize, f"Reading {path}")
    kept = [axis for axis in header.axes if axis in "YXS"]
    samples = header.size("S")

    def channel(number: int) -> np.ndarray:
        at = {"P": position, "C": number}
        pixels = header.read(tuple(slice(None) if axis in kept else at.get(axis, 0) for axis in header.axes))
        pixels = pixels.reshape([header.size(axis) for axis in kept])
        return np.moveaxis(pixels, kept.index("S"), -1) if "S" in kept else pixels[..., None]

    chosen = _choose_planes(path, header, channels)
    if samples in (3, 4) and not channels:
        return channel(0)[..., :3]
    picked = [channel(plane // samples)[..., plane % samples] for plane in chosen]
    return np.stack(picked, axis=-1) if len(picked) == 3 else picked[0]


def _choose_planes(path: Path, header: Series, channels: Sequence[int] | None, count: int = 0) -> Sequence[int]:
    """Which planes to show, of the `count` in a TIFF's pages, or else of the header's channels and samples."""
    for axis, things in (("Z", "planes"), ("T", "time points"), ("Q", "images")):
        if header.size(axis) > 1 and not (count and axis == "Q"):
            raise Error(f"{path} has {header.size(axis)} {things}. A slide is a single plane.")
    samples = header.size("S")
    count = count or header.size("C") * (1 if samples in (3, 4) and not channels else samples)
    if channels and len(channels) in (1, 3) and max(channels) < count:
        return channels
    names = [name.strip().casefold() for name in header.channels]
    if not channels and count == 3 and sorted(names) == ["blue", "green", "red"]:
        return [names.index(colour) for colour in ("red", "green", "blue")]
    if not channels and count == 1:
        return [0]
    raise Error(
        f"{path} has {count} planes or channels. With --channels (channels=), choose one of 0 to {count - 1} as grey, "
        "or three as red, green and blue."
    )
