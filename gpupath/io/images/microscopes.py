"""The formats of Nikon, Leica and Olympus, through the libraries of the extra `formats`."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from gpupath.errors import Error
from gpupath.io.files import optional, require_memory
from gpupath.io.images.series import Index, Series, Stage, gather, letters_of, microns, stage_axes


@contextmanager
def open_nd2(path: Path) -> Iterator[list[Series]]:
    """Nikon NIS-Elements."""
    with optional("nd2", "nd2", path).ND2File(path) as file:
        axes, shape = letters_of(file.sizes, "TPZCYXS"), file.shape
        loops = tuple(size for axis, size in file.sizes.items() if axis not in "CYXS")

        def frame(*position: int) -> np.ndarray:
            number = int(np.ravel_multi_index(position, loops)) if loops else 0
            pixels = file.read_frame(number)
            # A frame of the file is a read-only view of it. For a missing one, the library makes up zeros.
            if pixels.flags.writeable and not pixels.any():
                raise Error(f"{path} is incomplete or cut short: frame {number} is missing.")
            return pixels[..., ::-1] if "S" in axes else pixels  # NIS-Elements stores blue first

        def stage() -> Stage | None:
            if "P" not in axes or not channels:
                return None
            stride = math.prod(loops[axes.index("P") + 1 :])
            frames = (file.frame_metadata(number * stride) for number in range(file.sizes["P"]))
            places = [each.channels[0].position.stagePositionUm for each in frames]
            matrix = channels[0].volume.pixelToStageTransformationMatrix
            lie = stage_axes(*matrix[:2], *matrix[3:5]) if matrix and any(matrix[:2]) else None
            return Stage(np.array([(place.y, place.x) for place in places]), "the ND2 frames' stagePositionUm", lie)

        channels = file.metadata.channels or []
        x, y, z = file.voxel_size()
        flat, _, deep = channels[0].volume.axesCalibrated if channels else (x != 1, None, z != 1)
        yield [
            Series(
                name="",
                axes=axes,
                shape=shape,
                dtype=file.dtype,
                read=partial(gather, frame, len(loops), shape, file.dtype),
                spacing_um=(microns(deep and "Z" in axes and z), microns(flat and y), microns(flat and x)),
                channels=[each.channel.name for each in channels],
                bit_depth=file.attributes.bitsPerComponentSignificant,
                axes_from="the ND2 header",
                stage=stage,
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
        return gather(frame, image.ndim - 2 - (image.dims[-1] == "S"), image.shape, image.dtype, index)

    description = image.xml_element.find("Data/Image/ImageDescription")
    steps = {
        each.get("DimID"): microns(float(each.get("Length", 0)) / intervals, each.get("Unit"))
        for each in description.iter("DimensionDescription")
        if (intervals := int(each.get("NumberOfElements")) - 1)
    }
    return Series(
        name=image.path,
        axes=letters_of(image.dims, "TCZYXS", M="P", λ="C", Λ="C"),
        shape=image.shape,
        dtype=image.dtype,
        read=read,
        spacing_um=(steps.get("3"), steps.get("2"), steps.get("1")),
        bit_depth=max(int(each.get("Resolution", 0)) for each in description.iter("ChannelDescription")) or None,
        axes_from="the LIF header",
        stage=partial(_lif_stage, image),
    )


def _lif_stage(image: Any) -> Stage | None:
    scan = image.tilescan
    if scan is None or len(scan.tiles) != image.sizes.get("M"):
        return None
    # Leica swaps first, so its flips are of the image's axes.
    flip_y, flip_x = (scan.flip_x, scan.flip_y) if scan.swap_xy else (scan.flip_y, scan.flip_x)
    metres = np.column_stack([scan.tiles["pos_y"], scan.tiles["pos_x"]])
    return Stage(1e6 * metres, "the LIF header's TileScanInfo", (flip_y, flip_x, scan.swap_xy))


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
                axes=letters_of(planes.axes, "TCZ", L="C") + "YX",
                shape=shape,
                dtype=file.dtype,
                read=partial(gather, frame, len(planes.shape), shape, file.dtype),
                spacing_um=(depth, height, width),
                bit_depth=int(pixel["ValidBitCounts"]),
                axes_from="the FluoView header",
            )
        ]


@contextmanager
def open_oir(path: Path) -> Iterator[list[Series]]:
    """Olympus FluoView since the FV3000 and FVMPE-RS. The library reads a file whole, whichever planes are chosen."""
    if sys.version_info < (3, 12):
        raise Error(
            f"{path} is an Olympus OIR image. Reading one needs Python 3.12 or later; or export it as OME-TIFF."
        )
    with optional("oirfile", "oirfile", path).OirFile(path) as file:

        def read(index: Index) -> np.ndarray:
            # Of a series that has lost a continuation file, the library gives the planes that are left.
            if file.sizes.get("Z", 1) < (planned := _oir_planes(file)):
                raise Error(
                    f"{path} is incomplete: it holds {file.sizes.get('Z', 1)} planes of {planned}. "
                    f"Any files named {path.stem}_00001 and so on must lie beside it."
                )
            require_memory(file.nbytes, f"Reading {path}")
            return file.asarray()[index]

        z, y, x = (microns(file.coord_scales.get(axis)) for axis in "ZYX")
        series = Series(
            name="",
            axes=letters_of(file.dims, "TCZYXS", L="Q" if "C" in file.dims else "C"),
            shape=file.shape,
            dtype=file.dtype,
            read=read,
            spacing_um=(z, y, x),
            channels=[str(name) for name in file.coords.get("C", ())],
            bit_depth=file.bitspersample or None,
            axes_from="the OIR header",
        )
        yield [series] if file.sizes else []


def _oir_planes(file: Any) -> int:
    """How many planes the microscope was set to take."""
    for kind, texts in file.xml_metadata.items():
        for axis in ElementTree.fromstring(texts[0]).iterfind(".//{*}axis") if kind.name == "LSMIMAGE" else ():
            if axis.get("enable") == "true" and axis.findtext("{*}axis") == "ZSTACK":
                return int(axis.findtext("{*}maxSize") or 1)
    return 1
