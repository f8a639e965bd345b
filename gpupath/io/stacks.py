"""Z-stacks with their scale, from whatever a microscope wrote."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import tifffile

from gpupath.errors import Error
from gpupath.io import hdf5
from gpupath.io.files import PathLike, numbered, parsing, whole
from gpupath.io.series import Choice, Index, Series, choose_series, microns, select, unnamed_axes, with_axes
from gpupath.io.tiffs import ome_metadata, open_tiff


@dataclass(frozen=True, eq=False)
class Stack:
    """One channel of one scene at one time."""

    image: np.ndarray = field(repr=False)
    """(z, y, x), or (z, y, x, 3) in colour; contiguous, of the file's own type. A 2-D image is one plane."""
    spacing_um: tuple[float, float, float]
    """(z, y, x). A single plane with no stated depth is 1 um deep, so that its volumes read as areas."""
    bit_depth: int | None = None
    """The sensor's, where the file states it."""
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
        return Stack(read(), spacing, one.bit_depth, one.simulated, path)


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
    """Write (y, x), (z, y, x) or (z, y, x, 3) as an OME-TIFF with its scale."""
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


@contextmanager
def open_series(path: Path) -> Iterator[list[Series]]:
    """The images at `path`, by its ending. Whatever goes wrong in a reader is an error that names the file."""
    if not path.exists():
        raise Error(f"There is no file or folder {path}.")
    with parsing(path, "an image"), _opener(path) as found:
        yield found


def _opener(path: Path) -> AbstractContextManager[list[Series]]:
    if path.is_dir():
        return _open_slices(path)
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
        raise Error(f"{path} {lacks}. Give --spacing-um (spacing_um=) as {'y x' if flat else 'z y x'}, in microns.")
    steps = [1.0] * (flat and np.shape(given) == (2,)) + np.ravel(given).tolist()
    if len(steps) != 3 or not all(isinstance(step, int | float) and 0 < step < math.inf for step in steps):
        raise Error(f"spacing_um is {given!r}: {path} needs positive numbers for {'y, x' if flat else 'z, y, x'}.")
    return float(steps[0]), float(steps[1]), float(steps[2])


@contextmanager
def _open_hdf5(path: Path) -> Iterator[list[Series]]:
    with hdf5.opened(path) as file:
        if kind := hdf5.kind_of(file):
            raise Error(f"{path} is a gpupath {kind}, not an image.")
        found = []
        for name, dataset in hdf5.datasets(file).items():
            if dataset.ndim >= 2 and dataset.dtype.kind in "buif":
                steps = np.ravel(dataset.attrs.get("element_size_um", ()))
                z, y, x = map(microns, [None, None, None, *steps][-3:])
                axes = "ZYX" if len(steps) == dataset.ndim == 3 and dataset.shape[-1] > 4 else None
                shape, read = dataset.shape, dataset.__getitem__
                found.append(Series(name, axes or unnamed_axes(len(shape)), shape, dataset.dtype, read, (z, y, x)))
        yield found


@contextmanager
def _open_slices(folder: Path) -> Iterator[list[Series]]:
    files = numbered(folder, _OPENERS)
    with open_series(files[0]) as found:
        first = found[0]

    def read(index: Index) -> np.ndarray:
        return np.stack([read_one(file, index[1:]) for file in np.ravel(np.array(files)[index[0]])])

    def read_one(file: Path, index: Index) -> np.ndarray:
        with open_series(file) as found:
            if [(each.shape, each.dtype) for each in found] != [(first.shape, first.dtype)]:
                raise Error(f"{file} is not one {first.dtype} image of the shape {first.shape}, like {files[0].name}.")
            return found[0].read(index)

    yield [replace(first, name=folder.name, axes="Z" + first.axes, shape=(len(files), *first.shape), read=read)]


_OPENERS = {
    **dict.fromkeys([".tif", ".tiff", ".btf", ".tf8", ".lsm"], open_tiff),
    **dict.fromkeys([".h5", ".hdf5", ".hdf"], _open_hdf5),
}
