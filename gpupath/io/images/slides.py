"""Two-dimensional images of any size, read a piece at a time: TIFF, the OpenSlide formats, PNG, JPEG and WebP."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from gpupath.device import CPU, Array
from gpupath.errors import Error
from gpupath.io.files import optional, parsing
from gpupath.io.images.series import Series, choose, microns
from gpupath.io.images.tiffs import open_tiff

MAX_PIXELS = 10**11
MAX_TILES = 100_000

TIFF = (".tif", ".tiff", ".btf", ".tf8")
FIELD = (".png", ".jpg", ".jpeg", ".webp", ".bmp")
OPENSLIDE = (".svs", ".ndpi", ".vms", ".vmu", ".scn", ".mrxs", ".svslide", ".bif", ".dcm")

_PIECE = (1024, 2048)
_SIDE_IMAGES = re.compile("label|macro|thumbnail|overview|preview", re.IGNORECASE)


@dataclass(frozen=True)
class LargeImage:
    """One image, not yet read."""

    shape: tuple[int, int]
    piece_shape: tuple[int, int]
    """The grid of pieces that is cheap to read."""
    read: Callable[[int, int, int, int], Array]
    """From y0, y1, x0, x1 on that grid, to (y, x) or (y, x, 3) pixels. Safe to call from several threads."""
    pixel_um: float | None = None
    simulated: bool = False

    @classmethod
    def of(cls, image: Array) -> "LargeImage":
        """An array on either device, in bands of whole rows, which need no copy."""
        band = max(1, math.prod(_PIECE) // image.shape[1])
        return cls(image.shape[:2], (band, image.shape[1]), lambda y0, y1, x0, x1: image[y0:y1, x0:x1])

    def boxes(self) -> np.ndarray:
        """Each piece's y0, y1, x0, x1."""
        y, x = (np.arange(0, size, step) for size, step in zip(self.shape, self.piece_shape, strict=True))
        starts = np.stack(np.meshgrid(y, x, indexing="ij"), axis=-1).reshape(-1, 2)
        return np.stack([starts, np.minimum(starts + self.piece_shape, self.shape)], axis=-1).reshape(-1, 4)


def open_image(path: Path, series: int | None = None, channels: Sequence[int] | None = None) -> LargeImage:
    """The image at `path`, at its full resolution. Only PNG, JPEG, WebP and BMP are decoded at once."""
    if not path.is_file():
        raise Error(f"There is no file or folder {path}.")
    ending = path.suffix.lower()
    if ending not in TIFF + FIELD + OPENSLIDE:
        raise Error(f"{path} is not a kind of slide that gpupath reads: {', '.join(TIFF + FIELD + OPENSLIDE)}.")
    with parsing(path, "an image"):
        if ending in FIELD:
            return LargeImage.of(_decode(path))
        picture = _open_tiff(path, series, channels) if ending in TIFF else _open_vendor(path)
    if not 0 < math.prod(picture.shape) <= MAX_PIXELS:
        raise Error(f"{path} has the shape {picture.shape}. A slide must have from 1 to {MAX_PIXELS:,} pixels.")
    return replace(picture, read=parsing(path, "an image")(picture.read))


def read_tile(path: Path, channels: Sequence[int] | None = None) -> np.ndarray:
    """A small image, whole."""
    if path.suffix.lower() in TIFF and path.is_file():
        # Parsing a tile's metadata would cost more than its pixels, and Micro-Manager's describes every other tile.
        with parsing(path, "an image"), tifffile.TiffFile(path) as file:
            page = file.pages.first
            if not file.pages.is_multipage and not channels and page.samplesperpixel != 2:
                _check_page(path, page)
                CPU.require(page.nbytes, f"Reading {path}")
                pixels = page.asarray(squeeze=False, maxworkers=1)[:, 0]
                return _as_shown(page)(np.moveaxis(pixels, 0, 2).reshape(*pixels.shape[1:3], -1))
    picture = open_image(path, channels=channels)
    CPU.require(3 * math.prod(picture.shape), f"Reading {path}")
    return picture.read(0, picture.shape[0], 0, picture.shape[1])


def describe_tile(path: Path) -> tuple[float | None, bool]:
    """The pixel size that a tile's header gives, and whether it says that it is simulated."""
    if path.suffix.lower() not in TIFF:
        return None, False
    with parsing(path, "an image"), open_tiff(path) as found:
        return _square(path, *found[0].spacing_um[1:]), found[0].simulated


def _decode(path: Path) -> np.ndarray:
    import cv2

    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise ValueError("no image could be decoded")
    if image.ndim == 2:
        return image
    return _on_white(cv2.cvtColor(image, cv2.COLOR_BGR2RGB if image.shape[2] == 3 else cv2.COLOR_BGRA2RGBA))


def _on_white(image: np.ndarray) -> np.ndarray:
    """RGB from RGBA, where transparent means not imaged."""
    import cv2

    if image.shape[2] != 4:
        return image
    colours = cv2.cvtColor(image, cv2.COLOR_RGBA2RGB)
    if not image[..., 3].all():
        colours[image[..., 3] == 0] = np.iinfo(image.dtype).max
    return colours


def _square(path: Path, y_um: float | None, x_um: float | None) -> float | None:
    if not (y_um and x_um):
        return None
    if not math.isclose(y_um, x_um, rel_tol=0.02):
        raise Error(f"{path} has pixels of {y_um:g} x {x_um:g} um. Slides must have square pixels.")
    return (y_um + x_um) / 2


def _open_vendor(path: Path) -> LargeImage:
    slide = optional("openslide", "openslide-python openslide-bin", path).OpenSlide(path)
    properties = slide.properties
    # Like QuPath, start at the corner of the scanned part, so that annotations agree.
    top, left = (int(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "yx")
    height = int(properties.get("openslide.bounds-height", slide.dimensions[1]))
    width = int(properties.get("openslide.bounds-width", slide.dimensions[0]))
    chunk = [int(properties.get(f"openslide.level[0].tile-{side}", 1)) for side in ("height", "width")]

    def read(y0: int, y1: int, x0: int, x1: int) -> np.ndarray:
        return _on_white(np.asarray(slide.read_region((left + x0, top + y0), 0, (x1 - x0, y1 - y0))))

    pixel_um = _square(path, *(microns(properties.get(f"openslide.mpp-{axis}")) for axis in "yx"))
    return LargeImage((height, width), _piece_shape(chunk), read, pixel_um)


def _open_tiff(path: Path, series: int | None, channels: Sequence[int] | None) -> LargeImage:
    with tifffile.TiffFile(path) as file:
        if file.flags & {"svs", "philips", "bif", "ndpi", "scn"} and not file.is_ome:
            return _open_vendor(path)
        with open_tiff(path) as found:
            index = _choose_image(path, found, file, series)
            header = found[index]
        pages: list[Any] = list(file.series[index].pages)
        if None in pages:
            raise Error(f"{path} is incomplete: some of its planes are missing.")
        page = pages[0].keyframe
        per_page = 1 if _is_colour(page) and "Q" not in header.axes and not channels else page.samplesperpixel
        chosen = _choose_planes(path, header, len(pages) * per_page, channels)
        show = _as_shown(page)
        planes = [(_Plane(path, pages[plane // per_page]), plane % per_page) for plane in chosen]

    def read(*box: int) -> np.ndarray:
        if per_page == len(planes) == 1:
            return show(planes[0][0].read(*box))
        picked = np.stack([plane.read(*box)[..., sample] for plane, sample in planes], axis=-1)
        return picked if len(planes) == 3 else picked[..., 0]

    shape, pixel_um = (page.imagelength, page.imagewidth), _square(path, *header.spacing_um[1:])
    return LargeImage(shape, _piece_shape(planes[0][0].chunk), read, pixel_um, header.simulated)


def _choose_image(path: Path, found: Sequence[Series], file: tifffile.TiffFile, series: int | None) -> int:
    """A scanner's pictures of the label and of the whole glass need no choosing."""
    main = [
        index
        for index, each in enumerate(found)
        if not (_SIDE_IMAGES.search(each.name) or file.series[index].keyframe.is_reduced)
    ]
    if series is None and len(main) == 1:
        return main[0]
    return choose(path, "series", series, len(found), [each.name for each in found])


def _choose_planes(path: Path, header: Series, count: int, channels: Sequence[int] | None) -> Sequence[int]:
    if any(axis in "ZTP" and size > 1 for axis, size in zip(header.axes, header.shape, strict=True)):
        raise Error(f"{path} has the axes {header.axes} and the shape {header.shape}. A slide is a single plane.")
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


def _piece_shape(chunk: Sequence[int]) -> tuple[int, int]:
    """Whole chunks, to about the area of `_PIECE`."""
    width = chunk[1] * max(1, _PIECE[1] // chunk[1])
    return chunk[0] * max(1, math.prod(_PIECE) // width // chunk[0]), width


def _is_colour(page: tifffile.TiffPage) -> bool:
    return page.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)


def _check_page(path: Path, page: Any) -> None:
    kind = page.keyframe.photometric
    jpeg = page.keyframe.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
    if kind > tifffile.PHOTOMETRIC.PALETTE and not (kind == tifffile.PHOTOMETRIC.YCBCR and jpeg):
        raise Error(f"{path} stores its colours as {getattr(kind, 'name', kind)}. Save it as RGB or grey.")
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > page.parent.filehandle.size:
        raise Error(f"{path} is cut short: some of its pixels are missing.")


def _as_shown(page: tifffile.TiffPage) -> Callable[[np.ndarray], np.ndarray]:
    """The function from a page's (y, x, sample) values to grey or RGB."""
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE:
        palette = np.asarray(page.colormap).T
        return lambda samples: palette[samples[..., 0]]
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
        return lambda samples: ~samples[..., 0]
    return lambda samples: samples[..., :3] if samples.shape[2] >= 3 else samples[..., 0]


class _Plane:
    """One page of a TIFF. It keeps no file open, so threads share nothing."""

    def __init__(self, path: Path, page: Any) -> None:
        _check_page(path, page)
        key = page.keyframe
        self._path, self._offsets, self._counts = page.parent.filehandle.path, page.dataoffsets, page.databytecounts
        self._decode, self._tables = key.decode, {"jpegtables": page.jpegtables, "jpegheader": key.jpegheader}
        self._shape = (key.shaped[0], *key.shaped[2:])  # separate samples, y, x, interleaved samples
        self._dtype = key.dtype.newbyteorder(page.parent.byteorder)
        self._plain = page.is_contiguous and key.predictor == 1 and key.fillorder == 1
        stored = (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, key.imagewidth)
        self.chunk = (1, 1) if self._plain else stored
        CPU.require(2 * math.prod(self.chunk) * key.samplesperpixel * self._dtype.itemsize, f"One strip of {path}")

    def read(self, y0: int, y1: int, x0: int, x1: int) -> np.ndarray:
        """(y, x, sample), from a corner on the grid of chunks."""
        if self._plain:
            planes = np.array(np.memmap(self._path, self._dtype, "r", self._offsets[0], self._shape)[:, y0:y1, x0:x1])
        else:
            planes = self._decode_chunks(y0, y1, x0, x1)
        return np.moveaxis(planes, 0, 2).reshape(y1 - y0, x1 - x0, -1)

    def _decode_chunks(self, y0: int, y1: int, x0: int, x1: int) -> np.ndarray:
        (separate, height, width, interleaved), (tall, wide) = self._shape, self.chunk
        rows, columns = -(-height // tall), -(-width // wide)
        planes = np.empty((separate, y1 - y0, x1 - x0, interleaved), self._dtype.newbyteorder("="))
        with Path(self._path).open("rb") as file:
            for sample, y, x in itertools.product(range(separate), range(y0, y1, tall), range(x0, x1, wide)):
                index = (sample * rows + y // tall) * columns + x // wide
                target = planes[sample, y - y0 : y - y0 + tall, x - x0 : x - x0 + wide]
                if self._counts[index]:
                    file.seek(self._offsets[index])
                    chunk = self._decode(file.read(self._counts[index]), index, **self._tables)[0]
                    target[...] = chunk[0, : target.shape[0], : target.shape[1]]
                else:  # a scanner leaves out the glass that it did not image
                    target[...] = np.iinfo(planes.dtype).max
        return planes
