"""Images in general containers: HDF5 (also ilastik's and Imaris'), MATLAB, OME-Zarr, NumPy and plain pictures."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gpupath.errors import Error
from gpupath.io.files import optional, require_memory
from gpupath.io.images.series import Index, Series, letters_of, microns, unnamed_axes
from gpupath.io.store import hdf5

_ZARR_MARKS = ("zarr.json", ".zgroup", ".zattrs")
_LONGEST_COLOUR = 4
_AXIS_ATTRIBUTES = ("axistags", "DIMENSION_LABELS", "axes")
"""Those of ilastik and VIGRA, of HDF5 itself, and of many scripts."""
_INVERTING = list(range(255, -1, -1))
"""ImageJ's look-up table for a mask, which shows values and does not change them."""
_IMARIS_LEVEL = "DataSet/ResolutionLevel 0"
_MATLAB_NUMBERS = {
    "double",
    "single",
    "logical",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


@contextmanager
def open_hdf5(path: Path) -> Iterator[list[Series]]:
    """Each array of numbers, scaled by the attribute `element_size_um` that Fiji and ilastik write."""
    with hdf5.opened(path) as file:
        if kind := hdf5.kind_of(file):
            raise Error(f"{path} is a gpupath {kind}, not an image.")
        if _IMARIS_LEVEL in file:
            yield [_imaris_series(file)]
            return
        arrays = {name: each for name, each in hdf5.datasets(file).items() if each.dtype.kind in "buif"}
        yield [_hdf5_series(name, dataset) for name, dataset in arrays.items() if dataset.ndim >= 2]


def _hdf5_series(name: str, dataset: h5py.Dataset) -> Series:
    steps = np.ravel(dataset.attrs.get("element_size_um", ()))
    z, y, x = map(microns, [None, None, None, *steps][-3:])
    source, scale_from = next((each for each in _AXIS_ATTRIBUTES if each in dataset.attrs), ""), "element_size_um"
    if source == "axistags":
        tags = {axis["key"]: axis.get("resolution") for axis in json.loads(_text(dataset, source))["axes"]}
        names, units = list(tags), json.loads(_text(dataset, "axis_units") or "{}")
        if not len(steps):
            (z, y, x), scale_from = (microns(tags.get(axis), units.get(axis)) for axis in "zyx"), source
    else:
        names = re.findall(r"\w+", _text(dataset, source, " ")) if source else []
    if names:
        axes = letters_of(names[0] if len(names) == 1 else names)
        axes = axes if len(axes) == dataset.ndim and {"Y", "X"} <= {*axes} else "Q" * dataset.ndim
    elif len(steps) == dataset.ndim == 3 and dataset.shape[-1] > _LONGEST_COLOUR:
        source, axes = "element_size_um", "ZYX"
    else:
        source, axes = "", unnamed_axes(dataset.shape)
    return Series(
        name=name,
        axes=axes,
        shape=dataset.shape,
        dtype=dataset.dtype,
        read=dataset.__getitem__,
        spacing_um=(z, y, x),
        axes_from=source and f"the attribute {source}",
        scale_from=f"the attribute {scale_from}",
    )


def _text(node: Any, name: str, separator: str = "") -> str:
    """An attribute as text, also if it is an array of characters, as Imaris has it; empty if it is absent."""
    parts = np.ravel(node.attrs.get(name, ()) if node is not None else ()).tolist()
    return separator.join(each.decode("latin-1") if isinstance(each, bytes) else str(each) for each in parts)


def _imaris_series(file: h5py.File) -> Series:
    """The full resolution, without the padding that fills its last chunks."""
    level, image = file[_IMARIS_LEVEL], file.get("DataSetInfo/Image")
    first = level["TimePoint 0/Channel 0"]
    sizes = [int(_text(first, f"ImageSize{axis}") or _text(image, axis)) for axis in "ZYX"]
    extents = [float(_text(image, f"ExtMax{n}") or 0) - float(_text(image, f"ExtMin{n}") or 0) for n in (2, 1, 0)]
    z, y, x = (
        microns(extent / size, _text(image, "Unit") or "um") for extent, size in zip(extents, sizes, strict=True)
    )
    shape = (len(level), len(level["TimePoint 0"]), *sizes)

    def read(index: Index) -> np.ndarray:
        times, channels = (np.atleast_1d(np.arange(size)[each]) for each, size in zip(index, shape[:2], strict=False))
        inside = tuple(slice(size) if isinstance(i, slice) else i for i, size in zip(index[2:], sizes, strict=True))
        stacks = [level[f"TimePoint {time}/Channel {channel}/Data"][inside] for time in times for channel in channels]
        return stacks[0] if len(stacks) == 1 else np.array(stacks)

    placeholder = z == y == x == 1
    return Series(
        name="",
        axes="TCZYX",
        shape=shape,
        dtype=first["Data"].dtype,
        read=read,
        spacing_um=(None, None, None) if placeholder else (z, y, x),
        placeholder=placeholder,
        channels=[_text(file.get(f"DataSetInfo/Channel {number}"), "Name") for number in range(shape[1])],
        axes_from="the Imaris header",
    )


@contextmanager
def open_matlab(path: Path) -> Iterator[list[Series]]:
    """Each variable that is an array of numbers, with its dimensions in MATLAB's order: rows, columns, planes."""
    from scipy.io import loadmat, whosmat

    def series(name: str, shape: tuple[int, ...], dtype: np.dtype, read: Any) -> list[Series]:
        # An array that ends in two equal sides may well have come from Python, with its planes first.
        axes = "YX" + "Q" * (len(shape) - 2)
        if len(shape) == 3 and shape[2] > _LONGEST_COLOUR:
            axes = "QQQ" if shape[0] != shape[1] == shape[2] else "YXZ"
        source = "" if "Q" in axes else "MATLAB's order of rows, columns and planes"
        return [Series(name, axes, shape, dtype, read, axes_from=source)] if min(shape[:2]) > 1 else []

    def whole(name: str, shape: tuple[int, ...], dtype: np.dtype, index: Index) -> np.ndarray:
        require_memory(2 * math.prod(shape) * dtype.itemsize, f"Reading {path}")
        # MATLAB stores whole numbers in the narrowest type that holds them.
        values = loadmat(path, variable_names=[name])[name][index]
        if np.iscomplexobj(values):
            raise Error(f"{path} holds complex values, which are not intensities.")
        return values.astype(dtype, copy=False)

    found: list[Series] = []
    if not h5py.is_hdf5(path):
        for name, shape, kind in (variables := whosmat(path)):
            if kind in _MATLAB_NUMBERS:
                dtype = np.dtype("bool" if kind == "logical" else kind)
                found += series(name, shape, dtype, partial(whole, name, shape, dtype))
        if not found and any(kind in ("struct", "cell") for _, _, kind in variables):
            raise Error(f"{path} holds no image outside a struct or a cell. Save the image as a variable of its own.")
        yield found
        return
    with hdf5.opened(path) as file:  # version 7.3, which stores the dimensions in reverse
        for name, data in hdf5.datasets(file).items():
            if _text(data, "MATLAB_class") in _MATLAB_NUMBERS and data.ndim >= 2 and not name.startswith("#"):
                found += series(name, data.shape[::-1], data.dtype, lambda index, data=data: data[index[::-1]].T)
        yield found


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
    letters = letters_of(
        axis["type"] if axis.get("type") in ("time", "channel") else axis["name"] for axis in described
    )
    scale = np.ones(array.ndim)
    for step in (*level.get("coordinateTransformations", ()), *pyramid.get("coordinateTransformations", ())):
        scale *= step.get("scale", 1)
    steps = {a: microns(size, axis.get("unit")) for a, axis, size in zip(letters, described, scale, strict=True)}
    yield Series(
        name=group.path or pyramid.get("name") or "",
        axes=letters,
        shape=array.shape,
        dtype=array.dtype,
        read=array.__getitem__,
        spacing_um=(steps.get("Z"), steps.get("Y"), steps.get("X")),
        channels=[channel.get("label", "") for channel in header.get("omero", {}).get("channels", ())],
        axes_from="the OME-Zarr metadata",
    )


@contextmanager
def open_npy(path: Path) -> Iterator[list[Series]]:
    array = np.lib.format.open_memmap(path, "r")
    yield [Series("", unnamed_axes(array.shape), array.shape, array.dtype, lambda index: np.array(array[index]))]


@contextmanager
def open_image(path: Path) -> Iterator[list[Series]]:
    """A picture with a palette gives its indices, as label images and ImageJ's look-up tables need.

    A palette of greys, as a program that shrinks PNG files leaves, gives the greys.
    """
    from PIL import Image, ImageMode

    with Image.open(path, formats=["PNG", "JPEG", "BMP"]) as picture:
        mode = ImageMode.getmode(picture.mode)
        colours = len(mode.bands)
        if picture.mode == "CMYK" or (colours > 1 and ";16" in str(picture.tile)):
            raise Error(f"{path} is in CMYK or in 16-bit colour. Save it as TIFF.")
        axes, shape = ("YXS", (*picture.size[::-1], colours)) if colours > 1 else ("YX", picture.size[::-1])

        def read(index: Index) -> np.ndarray:
            values, palette = np.asarray(picture)[index], np.array(picture.getpalette() or (), np.uint8).reshape(-1, 3)
            is_grey = picture.mode == "P" and (palette == palette[:, :1]).all()
            return palette[values, 0] if is_grey and palette[:, 0].tolist() != _INVERTING else values

        yield [Series("", axes, shape, np.dtype(mode.typestr), read)]
