"""Z-stacks with their scale, from whatever a microscope wrote."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import tifffile

from gpupath.errors import Error
from gpupath.io.files import PathLike, numbered, parsing
from gpupath.io.images import containers, microscopes
from gpupath.io.images.series import Choice, Index, Series, choose_series, select, with_axes
from gpupath.io.images.tiffs import ome_metadata, open_tiff
from gpupath.io.store.atomic import whole

_SAMPLE_STEP = 997
"""A prime, so that a sample of the voxels falls in every column."""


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
    """Read a stack from a file, or from a folder of numbered slices.

    `spacing_um` (z, y, x; or y, x for one plane) replaces the file's. `channel`, `series` and `time` are numbers from
    0, or names, and are needed only where there are several. `axes`, such as "ZCYX", names the dimensions of a file
    that does not, or does so wrongly.
    """
    path = Path(path)
    with open_series(path) as found:
        one, position = choose_series(path, found, series)
        one = with_axes(path, one, axes)
        read = select(path, one, position, channel, time)
        spacing = _spacing(path, one, spacing_um)
        image = read()
    # A depth that only repeats the width of the type, or that the values exceed, says nothing of the sensor.
    bits = one.bit_depth if image.dtype.kind in "ui" else None
    stated = bits and 0 < bits < 8 * image.itemsize and int(image.ravel()[::_SAMPLE_STEP].max()) < 2**bits
    return Stack(image, spacing, bits if stated else None, one.simulated, path)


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
def open_series(path: Path) -> Iterator[list[Series]]:
    """The images at `path`, by its ending. Whatever goes wrong in a reader is an error that names the file."""
    if not path.exists():
        raise Error(f"There is no file or folder {path}.")
    with parsing(path, "an image"), _opener(path) as found:
        yield found


def _opener(path: Path) -> AbstractContextManager[list[Series]]:
    if path.is_dir():
        return containers.open_zarr(path) if containers.is_zarr(path) else _open_slices(path)
    if opener := _OPENERS.get(path.suffix.lower()):
        return opener(path)
    raise Error(f"{path} is not a kind of image that gpupath reads. It reads folders, and {', '.join(_OPENERS)}.")


def _spacing(path: Path, series: Series, given: Sequence[float] | None) -> tuple[float, float, float]:
    flat = "Z" not in series.axes or series.shape[series.axes.index("Z")] == 1
    if given is None:
        z, y, x = series.spacing_um
        if y and x and (z or flat):
            return z or 1.0, y, x
        lacks = f"gives pixels of {y:g} x {x:g} um, but no z step" if y and x else "does not give its pixel size"
        if series.placeholder:
            lacks = "gives a size of exactly 1 um on every axis, which converters write where they know none"
        raise Error(f"{path} {lacks}. Give --spacing-um (spacing_um=) as {'y x' if flat else 'z y x'}, in microns.")
    steps = [1.0] * (flat and np.shape(given) == (2,)) + np.ravel(given).tolist()
    if len(steps) != 3 or not all(isinstance(step, int | float) and 0 < step < math.inf for step in steps):
        raise Error(f"spacing_um is {given!r}: {path} needs positive numbers for {'y, x' if flat else 'z, y, x'}.")
    return float(steps[0]), float(steps[1]), float(steps[2])


@contextmanager
def _open_slices(folder: Path) -> Iterator[list[Series]]:
    files = numbered(folder, _OPENERS)
    with open_series(files[0]) as found:
        first = found[0]

    def read(index: Index) -> np.ndarray:
        chosen = files if isinstance(index[0], slice) else [files[index[0]]]
        plane = read_one(chosen[0], index[1:])
        planes = np.empty((len(chosen), *plane.shape), plane.dtype)
        for number, file in enumerate(chosen):
            planes[number] = read_one(file, index[1:]) if number else plane
        return planes

    def read_one(file: Path, index: Index) -> np.ndarray:
        with open_series(file) as found:
            if [(each.shape, each.dtype) for each in found] != [(first.shape, first.dtype)]:
                raise Error(f"{file} is not one {first.dtype} image of the shape {first.shape}, like {files[0].name}.")
            return found[0].read(index)

    yield [replace(first, name=folder.name, axes="Z" + first.axes, shape=(len(files), *first.shape), read=read)]


_OPENERS: dict[str, Callable[[Path], AbstractContextManager[list[Series]]]] = {
    **dict.fromkeys([".tif", ".tiff", ".btf", ".tf8", ".lsm"], open_tiff),
    ".czi": microscopes.open_czi,
    ".nd2": microscopes.open_nd2,
    ".lif": microscopes.open_lif,
    **dict.fromkeys([".oib", ".oif"], microscopes.open_oib),
    **dict.fromkeys([".h5", ".hdf5", ".hdf"], containers.open_hdf5),
    ".npy": containers.open_npy,
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".bmp"], containers.open_image),
}
