"""Z-stacks with their scale, from whatever a microscope wrote."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tifffile

from gpupath.errors import Error
from gpupath.io.files import PathLike, parsing
from gpupath.io.formats import refuse_unread
from gpupath.io.images import containers, czi, micromanager, microscopes, slices
from gpupath.io.images.series import Choice, Series, choose_series, select, with_axes
from gpupath.io.images.tiffs import TIFF, ome_metadata, open_tiff
from gpupath.io.store.atomic import whole

_SAMPLE_STEP = 997
"""A prime, so that a sample of the voxels falls in every column."""
_USUAL_DPI = (72, 96, 150, 300)
_INCH_UM = 25_400


@dataclass(frozen=True, eq=False)
class Stack:
    """One channel of one scene at one time."""

    image: np.ndarray = field(repr=False)
    """(z, y, x), or (z, y, x, 3) in colour; contiguous, of the file's own type. A 2-D image is one plane."""
    spacing_um: tuple[float, float, float]
    """(z, y, x). A single plane with no stated depth is 1 um deep, so that its volumes read as areas."""
    bit_depth: int | None = None
    """The sensor's, where the file states one that is less than the width of the type."""
    simulated: bool = False
    path: Path | None = None


def read_stack(
    path: PathLike,
    spacing_um: Sequence[float] | None = None,
    channel: Choice = None,
    series: Choice = None,
    time: Choice = None,
    axes: str | None = None,
) -> Stack:
    """Read a stack from a file, from any file of a set that spans several, or from a folder of slices.

    `spacing_um` (z, y, x; or y, x for one plane) replaces the file's. `channel`, `series` and `time` are numbers from
    0, or names, and are needed only where there are several. `axes`, such as "ZCYX", names the dimensions of a file
    that does not, or does so wrongly.
    """
    path = Path(path)
    with open_series(path) as found:
        one, spacing, read = choose_stack(path, found, spacing_um, channel, series, time, axes)
        image = read()
    # A depth that only repeats the width of the type, or that the values exceed, says nothing of the sensor.
    bits = one.bit_depth if image.dtype.kind in "ui" else None
    stated = bits and 0 < bits < 8 * image.itemsize and int(image.ravel()[::_SAMPLE_STEP].max()) < 2**bits
    return Stack(image, spacing, bits if stated else None, one.simulated, path)


def choose_stack(
    path: Path,
    found: Sequence[Series],
    spacing_um: Sequence[float] | None = None,
    channel: Choice = None,
    series: Choice = None,
    time: Choice = None,
    axes: str | None = None,
) -> tuple[Series, tuple[float, float, float], Callable[[], np.ndarray]]:
    """All of `read_stack` that needs only headers: the series with its axes named, its spacing, and what reads it."""
    if len(found) == 1:  # the caller may say that what would count as its positions are planes
        one, position = choose_series(path, [with_axes(path, found[0], axes)], series)
    else:
        one, position = choose_series(path, found, series)
        one = with_axes(path, one, axes)
    read = select(path, one, position, channel, time)
    return one, _spacing(path, one, spacing_um), read


def write_stack(
    path: PathLike,
    image: np.ndarray,
    spacing_um: Sequence[float],
    *,
    bit_depth: int | None = None,
    simulated: bool = False,
    compress: bool = False,
    overwrite: bool = False,
) -> None:
    """Write (y, x), (z, y, x) or (z, y, x, 3) as an OME-TIFF with its scale. Every value is kept exactly."""
    if not (image.ndim in (2, 3) or image.shape[3:] == (3,)) or not image.size:
        raise Error(f"The image for {path} has the shape {image.shape}: it must be (y, x), (z, y, x) or (z, y, x, 3).")
    image = image.astype(_ome_type(path, image), copy=False)
    metadata = ome_metadata({2: "YX", 3: "ZYX", 4: "ZYXS"}[image.ndim], spacing_um, simulated)
    with whole(path, overwrite) as draft:
        tifffile.imwrite(
            draft,
            image,
            ome=True,
            photometric="rgb" if image.ndim == 4 else "minisblack",
            compression="zlib" if compress else None,
            metadata=metadata | ({"SignificantBits": bit_depth} if bit_depth else {}),
        )


def _ome_type(path: PathLike, image: np.ndarray) -> np.dtype:
    """The image's own type, or one that holds its values: OME has no 64-bit integers and no 16-bit floats."""
    kind, size = image.dtype.kind, image.itemsize
    if kind == "f" and size <= 8:
        return np.promote_types(image.dtype, np.float32)
    if kind in "biu" and size <= 4:
        return np.dtype(np.uint8) if kind == "b" else image.dtype
    if kind in "iu":
        low, high = int(image.min()), int(image.max())
        for name, least, most in (("int32", -(2**31), 2**31 - 1), ("float64", -(2**53), 2**53)):
            if least <= low and high <= most:
                return np.dtype(name)
    raise Error(f"{path} cannot be written: OME-TIFF has no type that holds these {image.dtype} values exactly.")


@contextmanager
def open_series(path: Path, reach: slices.Reach = "folder") -> Iterator[list[Series]]:
    """The images at `path`, by its ending. Whatever goes wrong in a reader is an error that names the file.

    `reach` limits how much is opened along with a file that is one of many.
    """
    if not path.exists():
        raise Error(f"There is no file or folder {path}.")
    with parsing(path, "an image"), _opener(path, reach) as found:
        yield found


def _opener(path: Path, reach: slices.Reach) -> AbstractContextManager[list[Series]]:
    if reach != "file" and (index := micromanager.ndtiff_index(path)):
        return micromanager.open_ndtiff(index)
    if path.is_dir():
        return (
            containers.open_zarr(path) if containers.is_zarr(path) else slices.open_folder(path, ENDINGS, open_series)
        )
    ending = path.suffix.lower()
    if reach == "folder" and slices.is_of_acquisition(path):
        return slices.open_acquisition(path, open_series)
    if ending in (*TIFF, ".lsm", ".stk", ".ome"):
        return open_tiff(path, alone=reach == "file")
    if ending in _OPENERS:
        return _OPENERS[ending](path)
    refuse_unread(path)
    raise Error(f"{path} is not a kind of image that gpupath reads. It reads folders, and {', '.join(ENDINGS)}.")


def _spacing(path: Path, series: Series, given: Sequence[float] | None) -> tuple[float, float, float]:
    flat = series.size("Z") == 1
    if given is None:
        z, y, x = series.spacing_um
        dpi = next((dpi for dpi in _USUAL_DPI if x and math.isclose(x, _INCH_UM / dpi, rel_tol=1e-3)), None)
        if y and x and (z or flat) and not dpi:
            return z or 1.0, y, x
        lacks = f"gives pixels of {y:g} x {x:g} um, but no z step" if y and x else "does not give its pixel size"
        if dpi:
            lacks = f"gives pixels of {x:g} um, which is a screen's or a printer's {dpi} dots per inch"
        if series.placeholder:
            lacks = "gives a size of exactly 1 um on every axis, which converters write where they know none"
        raise Error(f"{path} {lacks}. Give --spacing-um (spacing_um=) as {'y x' if flat else 'z y x'}, in microns.")
    steps = [1.0] * (flat and np.shape(given) == (2,)) + np.ravel(given).tolist()
    if len(steps) != 3 or not all(isinstance(step, int | float) and 0 < step < math.inf for step in steps):
        raise Error(f"spacing_um is {given!r}: {path} needs positive numbers for {'y, x' if flat else 'z, y, x'}.")
    return float(steps[0]), float(steps[1]), float(steps[2])


_OPENERS: dict[str, Callable[[Path], AbstractContextManager[list[Series]]]] = {
    ".czi": czi.open_czi,
    ".nd2": microscopes.open_nd2,
    ".lif": microscopes.open_lif,
    **dict.fromkeys([".oib", ".oif"], microscopes.open_oib),
    ".oir": microscopes.open_oir,
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".ims"], containers.open_hdf5),
    ".mat": containers.open_matlab,
    ".npy": containers.open_npy,
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".bmp"], containers.open_image),
}
ENDINGS = (*TIFF, ".lsm", ".stk", *_OPENERS)
"""Of the files that hold images. An OME companion, `.ome`, is opened too."""
