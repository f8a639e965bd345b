"""The microscope makers' own formats, through the libraries of the extra `formats`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from gpupath.errors import Error
from gpupath.io.files import optional
from gpupath.io.images.series import Index, Series, microns

_CZI_ZSTD = (5, 6)


@contextmanager
def open_nd2(path: Path) -> Iterator[list[Series]]:
    """Nikon NIS-Elements."""
    with optional("nd2", "nd2", path).ND2File(path) as file:
        axes, shape = "".join(axis if axis in "TPZCYXS" else "Q" for axis in file.sizes), file.shape
        loops = tuple(size for axis, size in file.sizes.items() if axis not in "CYXS")

        def frame(*position: int) -> np.ndarray:
            number = int(np.ravel_multi_index(position, loops)) if loops else 0
            pixels = file.read_frame(number)
            # A frame of the file is a read-only view of it. For a missing one, the library makes up zeros.
            if pixels.flags.writeable and not pixels.any():
                raise Error(f"{path} is incomplete or cut short: frame {number} is missing.")
            return pixels

        channels = file.metadata.channels or []
        x, y, z = file.voxel_size()
        flat, _, deep = channels[0].volume.axesCalibrated if channels else (x != 1, None, z != 1)
        yield [
            Series(
                name="",
                axes=axes,
                shape=shape,
                dtype=file.dtype,
                read=partial(_gather, frame, len(loops), shape, file.dtype),
                spacing_um=(microns(deep and "Z" in axes and z), microns(flat and y), microns(flat and x)),
                channels=[each.channel.name for each in channels],
                bit_depth=file.attributes.bitsPerComponentSignificant,
            )
        ]


@contextmanager
def open_lif(path: Path) -> Iterator[list[Series]]:
    """Leica LAS X."""
    with optional("liffile", "liffile", path).LifFile(path) as file:
        yield [_lif_series(image) for image in file.images if not image.is_flim]


def _lif_series(image: Any) -> Series:
    def frame(*position: int) -> np.ndarray:
        return image.frame(**dict(zip(image.dims, position, strict=False)))

    def read(index: Index) -> np.ndarray:
        if all(isinstance(each, slice) for each in index):
            return image.asarray()
        return _gather(frame, image.ndim - 2 - (image.dims[-1] == "S"), image.shape, image.dtype, index)

    description = image.xml_element.find("Data/Image/ImageDescription")
    steps = {
        each.get("DimID"): microns(float(each.get("Length", 0)) / intervals, each.get("Unit"))
        for each in description.iter("DimensionDescription")
        if (intervals := int(each.get("NumberOfElements")) - 1)
    }
    letters = {**{axis: axis for axis in "TCZYXS"}, "M": "P", "λ": "C", "Λ": "C"}
    return Series(
        name=image.path,
        axes="".join(letters.get(axis, "Q") for axis in image.dims),
        shape=image.shape,
        dtype=image.dtype,
        read=read,
        spacing_um=(steps.get("3"), steps.get("2"), steps.get("1")),
        bit_depth=max(int(each.get("Resolution", 0)) for each in description.iter("ChannelDescription")) or None,
    )


@contextmanager
def open_oib(path: Path) -> Iterator[list[Series]]:
    """Olympus FluoView, whose planes are TIFF files inside one container."""
    with optional("oiffile", "oiffile", path).OifFile(path) as file:
        planes, header = file.series[0], file.mainfile
        names = dict(zip(map(tuple, planes.indices), planes, strict=True))

        def frame(*position: int) -> np.ndarray:
            if position not in names:
                raise Error(f"{path} is incomplete: it has no plane at {position} of its axes {planes.axes}.")
            return file.asarray(names[position])

        pixel = header["Reference Image Parameter"]
        axes = {each["AxisCode"]: each for each in (header[f"Axis {i} Parameters Common"] for i in range(8))}
        shape = (*planes.shape, int(axes["Y"]["MaxSize"]), int(axes["X"]["MaxSize"]))
        depth = microns(axes["Z"].get("Interval"), axes["Z"].get("PixUnit")) if "Z" in planes.axes else None
        height, width = (microns(pixel[f"{side}ConvertValue"], pixel[f"{side}Unit"]) for side in ("Height", "Width"))
        yield [
            Series(
                name="",
                axes="".join({"L": "C"}.get(axis, axis if axis in "TCZ" else "Q") for axis in planes.axes) + "YX",
                shape=shape,
                dtype=file.dtype,
                read=partial(_gather, frame, len(planes.shape), shape, file.dtype),
                spacing_um=(depth, height, width),
                bit_depth=int(pixel["ValidBitCounts"]),
            )
        ]


class _Subblock(NamedTuple):
    """A plane of a CZI file, or a tile of one."""

    scene: int
    axes: str
    start: Sequence[int]
    shape: Sequence[int]
    dtype: np.dtype
    read: Callable[[], np.ndarray]


@contextmanager
def open_czi(path: Path) -> Iterator[list[Series]]:
    """Zeiss ZEN. Tiles of a mosaic are put where the file says."""
    with optional("czifile", "czifile", path).CziFile(path) as file:
        scenes = defaultdict(list)
        for entry in file.filtered_subblock_directory:
            if entry.shape == entry.stored_shape:  # the others are a pyramid's smaller levels
                block = _subblock(path, file, entry)
                scenes[block.scene].append(block)
        header = ElementTree.fromstring(file.metadata())
        image = "Metadata/Information/Image"
        z, y, x = (microns(header.findtext(f"Metadata/Scaling/Items/Distance[@Id='{a}']/Value"), "m") for a in "ZYX")
        names = {each.get("Index"): each.get("Name") for each in header.findall(f"{image}/Dimensions/S/Scenes/Scene")}
        facts = {
            "spacing_um": (z, y, x),
            "channels": [each.get("Name", "") for each in header.findall(f"{image}/Dimensions/Channels/Channel")],
            "bit_depth": int(header.findtext(f"{image}/ComponentBitCount") or 0) or None,
        }
        yield [_czi_series(path, names.get(str(scene)) or "", scenes[scene], facts) for scene in sorted(scenes)]


def _subblock(path: Path, file: Any, entry: Any) -> _Subblock:
    if hasattr(entry, "dims"):
        axes = "".join(entry.dims)
        return _Subblock(
            entry.scene_index, axes, entry.start, entry.shape, entry.dtype, lambda: entry.read_segment_data(file).data()
        )
    # Python 3.11 gets the czifile of 2019, in which S is the scene and 0 the colour.
    if entry.compression in _CZI_ZSTD:
        raise Error(f"{path} is compressed with Zstandard, which czifile reads on Python 3.12 and later.")
    scene = entry.start[entry.axes.index("S")] if "S" in entry.axes else 0
    axes, dtype = entry.axes.replace("S", "Q").replace("0", "S"), np.dtype(entry.dtype).base
    return _Subblock(scene, axes, entry.start, entry.shape, dtype, lambda: entry.data_segment().data())


def _czi_series(path: Path, name: str, blocks: list[_Subblock], facts: dict[str, Any]) -> Series:
    starts = np.array([block.start for block in blocks])
    starts -= starts.min(axis=0)
    stops = starts + [block.shape for block in blocks]
    shape, dtype = tuple(stops.max(axis=0).tolist()), np.result_type(*{block.dtype for block in blocks})
    axes = "".join(axis if axis in "TCZYXS" else "Q" for axis in blocks[0].axes)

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

    return Series(name, axes, shape, dtype, read, **facts)


def _gather(
    frame: Callable[..., np.ndarray], outer: int, shape: Sequence[int], dtype: np.dtype, index: Index
) -> np.ndarray:
    """Read `index` from a file that gives one frame for each position in its first `outer` dimensions."""
    ranges = [range(size) if isinstance(each, slice) else [each] for each, size in zip(index, shape, strict=True)]
    positions = list(product(*ranges[:outer]))
    inner = [size for each, size in zip(index[outer:], shape[outer:], strict=True) if isinstance(each, slice)]
    frames = np.empty((len(positions), *inner), dtype)
    for number, position in enumerate(positions):
        frames[number] = frame(*position).reshape(shape[outer:])[index[outer:]]
    return frames
