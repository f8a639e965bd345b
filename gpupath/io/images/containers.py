"""Images in general containers: HDF5, OME-Zarr, NumPy files and plain pictures."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gpupath.errors import Error
from gpupath.io.files import optional
from gpupath.io.images.series import Series, microns, unnamed_axes
from gpupath.io.store import hdf5

_ZARR_MARKS = ("zarr.json", ".zgroup", ".zattrs")
_ZARR_AXES = {"time": "T", "channel": "C"}
_LONGEST_COLOUR = 4


@contextmanager
def open_hdf5(path: Path) -> Iterator[list[Series]]:
    """Each array of numbers, scaled by the attribute `element_size_um` that Fiji and ilastik write."""
    with hdf5.opened(path) as file:
        if kind := hdf5.kind_of(file):
            raise Error(f"{path} is a gpupath {kind}, not an image.")
        arrays = {name: each for name, each in hdf5.datasets(file).items() if each.dtype.kind in "buif"}
        yield [_hdf5_series(name, dataset) for name, dataset in arrays.items() if dataset.ndim >= 2]


def _hdf5_series(name: str, dataset: h5py.Dataset) -> Series:
    steps = np.ravel(dataset.attrs.get("element_size_um", ()))
    z, y, x = map(microns, [None, None, None, *steps][-3:])
    axes = "".join(map(str, dataset.attrs.get("DIMENSION_LABELS", ()))).upper()
    if len(axes) != dataset.ndim or not set("YX") <= set(axes) <= set("TCZYX"):
        is_stack = len(steps) == dataset.ndim == 3 and dataset.shape[-1] > _LONGEST_COLOUR
        axes = "ZYX" if is_stack else unnamed_axes(dataset.shape)
    return Series(name, axes, dataset.shape, dataset.dtype, dataset.__getitem__, (z, y, x))


def is_zarr(folder: Path) -> bool:
    return any((folder / mark).is_file() for mark in _ZARR_MARKS)


@contextmanager
def open_zarr(path: Path) -> Iterator[list[Series]]:
    """The full resolution of each image of an OME-Zarr folder, or of each field of a plate."""
    zarr = optional("zarr", "zarr", path)
    with zarr.storage.LocalStore(path, read_only=True) as store:
        yield list(_zarr_images(path, zarr.open_group(store, mode="r", use_consolidated=False), 3))


def _zarr_images(path: Path, group: Any, depth: int) -> Iterator[Series]:
    header = group.attrs.get("ome", group.attrs)
    if "multiscales" not in header:
        for _, inner in sorted(group.groups() if depth else (), key=lambda item: (len(item[0]), item[0])):
            yield from _zarr_images(path, inner, depth - 1)
        return
    pyramid = header["multiscales"][0]
    level = pyramid["datasets"][0]
    array = group[level["path"]]
    if "pickle" in str(array.metadata.to_dict()).lower():
        raise Error(f"{path} is stored with pickle, which could run code, and is not read.")
    described = [{"name": axis} if isinstance(axis, str) else axis for axis in pyramid.get("axes", "tczyx")]
    letters = [_ZARR_AXES.get(axis.get("type", ""), axis["name"].upper()) for axis in described]
    scale = np.ones(array.ndim)
    for step in (*level.get("coordinateTransformations", ()), *pyramid.get("coordinateTransformations", ())):
        scale *= step.get("scale", 1)
    steps = {a: microns(size, axis.get("unit")) for a, axis, size in zip(letters, described, scale, strict=True)}
    yield Series(
        name=group.path or pyramid.get("name") or "",
        axes="".join(letter if letter in tuple("TCZYX") else "Q" for letter in letters),
        shape=array.shape,
        dtype=array.dtype,
        read=array.__getitem__,
        spacing_um=(steps.get("Z"), steps.get("Y"), steps.get("X")),
        channels=[channel.get("label", "") for channel in header.get("omero", {}).get("channels", ())],
    )


@contextmanager
def open_npy(path: Path) -> Iterator[list[Series]]:
    array = np.lib.format.open_memmap(path, "r")
    yield [Series("", unnamed_axes(array.shape), array.shape, array.dtype, lambda index: np.array(array[index]))]


@contextmanager
def open_image(path: Path) -> Iterator[list[Series]]:
    """A picture with a palette gives its indices, which is how label images are often saved."""
    from PIL import Image, ImageMode

    with Image.open(path, formats=["PNG", "JPEG", "BMP"]) as picture:
        mode = ImageMode.getmode(picture.mode)
        colours = len(mode.bands)
        if picture.mode == "CMYK" or (colours > 1 and ";16" in str(picture.tile)):
            raise Error(f"{path} is in CMYK or in 16-bit colour. Save it as TIFF.")
        axes, shape = ("YXS", (*picture.size[::-1], colours)) if colours > 1 else ("YX", picture.size[::-1])
        yield [Series("", axes, shape, np.dtype(mode.typestr), lambda index: np.asarray(picture)[index])]
