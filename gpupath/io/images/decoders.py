"""Slides that other libraries decode: small pictures by OpenCV, and scanners' formats by OpenSlide."""

import math
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from gpupath.errors import Error
from gpupath.io.files import optional
from gpupath.io.images.pieces import LargeImage, Plane, piece_shape
from gpupath.io.images.series import microns
from gpupath.io.images.tiffs import TIFF

OPENSLIDE = (".svs", ".ndpi", ".vms", ".vmu", ".scn", ".mrxs", ".svslide", ".bif", ".dcm")
_OPENSLIDE_TIFFS = ("svs", "philips", "bif", "ndpi", "scn")
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_JPEG_IS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
"""Adobe's marker for colours that are not transformed. A TIFF says that in a tag, which libjpeg does not see."""


def needs_openslide(path: Path) -> bool:
    """Whether this is a slide scanner's own format, some of which end in .tif."""
    if path.suffix.lower() not in TIFF:
        return path.suffix.lower() in OPENSLIDE
    with tifffile.TiffFile(path) as file:
        return not file.is_ome and any(getattr(file, f"is_{kind}") for kind in _OPENSLIDE_TIFFS)


def decode_field(path: Path) -> np.ndarray:
    """A PNG, JPEG, WebP or BMP file, as grey or RGB."""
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


def square_pixel_um(path: Path, y_um: float | None, x_um: float | None) -> float | None:
    """The size of a slide's pixels, if the file gives both their sides."""
    if not (y_um and x_um):
        return None
    if not math.isclose(y_um, x_um, rel_tol=0.02):
        raise Error(f"{path} has pixels of {y_um:g} x {x_um:g} um. Slides must have square pixels.")
    return (y_um + x_um) / 2


def open_vendor(path: Path) -> LargeImage:
    """A scanner's slide at its full resolution."""
    slide = optional("openslide", "openslide-python openslide-bin", path).OpenSlide(path)
    properties = slide.properties
    # Like QuPath, start at the corner of the scanned part, so that annotations agree.
    top, left = (int(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "yx")
    height = int(properties.get("openslide.bounds-height", slide.dimensions[1]))
    width = int(properties.get("openslide.bounds-width", slide.dimensions[0]))
    chunk = [int(properties.get(f"openslide.level[0].tile-{side}", 1)) for side in ("height", "width")]

    def read(y0: int, y1: int, x0: int, x1: int) -> np.ndarray:
        return _on_white(np.asarray(slide.read_region((left + x0, top + y0), 0, (x1 - x0, y1 - y0))))

    pixel_um = square_pixel_um(path, *(microns(properties.get(f"openslide.mpp-{axis}")) for axis in "yx"))
    quick = _plain_jpeg(path, (height, width), read) if properties.get("openslide.vendor") == "aperio" else read
    return LargeImage((height, width), piece_shape(chunk), quick, pixel_um)


def open_plane(path: Path, page: Any) -> Plane:
    """A page of any other TIFF."""
    return (_JpegPlane if page.keyframe.compression == tifffile.COMPRESSION.JPEG else Plane)(path, page)


class _JpegPlane(Plane):
    """Refuses a tile that has lost its end, which libjpeg would fill with grey."""

    def __init__(self, path: Path, page: Any) -> None:
        super().__init__(path, page)
        decode, is_whole = self._decode, not page.keyframe.jpegheader  # else its tiles are cuts of one long stream

        def checked(data: bytes, index: int, **tables: Any) -> Any:
            if is_whole and data.rfind(_JPEG_END) < 0:
                raise ValueError(f"JPEG tile {index} has no end")
            return decode(data, index, **tables)

        self._decode = checked


class _StrictPlane(Plane):
    """RGB in JPEG tiles. Like OpenSlide, and unlike tifffile, it refuses whatever libjpeg warns of."""

    def __init__(self, path: Path, page: Any) -> None:
        import simplejpeg

        super().__init__(path, page)
        start = (page.jpegtables or _JPEG_START).removesuffix(_JPEG_END)
        start += _JPEG_IS_RGB * (page.photometric == tifffile.PHOTOMETRIC.RGB)

        def decode(data: bytes, index: int, **tables: Any) -> Any:
            if not data.startswith(_JPEG_START):
                raise ValueError(f"JPEG tile {index} has no start")
            room = np.empty((1, *self.chunk, 3), np.uint8)
            if simplejpeg.decode_jpeg(start + data[2:], buffer=room, strict=True).shape != room.shape[1:]:
                raise ValueError(f"JPEG tile {index} has another size")
            return (room,)

        self._decode = decode


def _plain_jpeg(path: Path, shape: tuple[int, int], read: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """What gives the pixels of `read` several times sooner, if they are the JPEG tiles of the file's first page.

    Libraries settle a JPEG's colour space in different ways, so one tile is decoded by both first. Where a tile seems
    damaged, `read` has the last word.
    """
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        is_jpeg = page.compression == tifffile.COMPRESSION.JPEG and page.is_tiled and page.shape == (*shape, 3)
        if not (is_jpeg and all(page.databytecounts) and find_spec("simplejpeg")):
            return read
        plane = _StrictPlane(path, page)

    def quick(*box: int) -> np.ndarray:
        try:
            return plane.read(*box)
        except ValueError:
            return read(*box)

    y, x = (size // 2 // side * side for size, side in zip(shape, plane.chunk, strict=True))
    box = (y, min(y + plane.chunk[0], shape[0]), x, min(x + plane.chunk[1], shape[1]))
    with suppress(ValueError):
        if np.array_equal(plane.read(*box), read(*box)):
            return quick
    return read
