"""OME-XML: finding the description of a set of files, and what it says of each image."""

import os
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import tifffile

from gpupath.errors import Error
from gpupath.io.files import read_bytes
from gpupath.io.images.series import Stage, coordinate_um, even_step, microns

SIMULATED = "Simulated by gpupath"
"""The description of an OME image that was not measured."""

_COUNTERS = re.compile(r"\d+|(?<=Chan)[A-Z]")
_NO_UNIT = "reference frame"


def description(path: Path, file: tifffile.TiffFile | None, alone: bool = False) -> tuple[Element, Path] | None:
    """The XML that describes the TIFF or companion at `path`, and the file that holds it.

    The files of a set may each hold it, or point to the one that does, or (from ThorImage) say nothing at all. With
    `alone`, no other file is looked at.
    """
    root = _own(path, file)
    if root is None:
        bare = file is not None and not (alone or file.pages.first.description or file.pages.is_multipage)
        return _first_of_set(path) if bare else None
    pointer = root.find("{*}BinaryOnly")
    if pointer is None:
        return root, path
    if alone:
        return None
    holder = path.parent / pointer.get("MetadataFile", "")
    if not holder.is_file():
        raise Error(f"{path} is one file of a set, and {holder.name}, which describes the set, is not beside it.")
    root = _own(holder)
    if root is None or root.find("{*}Image") is None:
        raise Error(f"{path} is one file of a set, and {holder.name}, which should describe the set, does not.")
    return root, holder


def _own(path: Path, file: tifffile.TiffFile | None = None) -> Element | None:
    if path.suffix.lower() in (".ome", ".xml"):
        return ElementTree.fromstring(read_bytes(path))
    if file is None:
        with tifffile.TiffFile(path) as opened:
            return _own(path, opened)
    return ElementTree.fromstring(file.ome_metadata) if file.ome_metadata else None


def pattern_of(name: str) -> str:
    """A file's name without what counts planes and channels."""
    return _COUNTERS.sub("#", name)


def _first_of_set(path: Path) -> tuple[Element, Path] | None:
    pattern = pattern_of(path.name)
    if pattern == path.name:
        return None
    names = sorted(os.listdir(path.parent))  # noqa: PTH208 - a folder may hold many thousands
    alike = [name for name in names if name.endswith(path.suffix) and pattern_of(name) == pattern]
    companions = [name for name in names if name.endswith(".companion.ome") and not name.startswith(".")]
    of_channel = [name for name in alike if name.split("_")[0] == path.name.split("_")[0]]
    for name in dict.fromkeys([*companions, *alike[:1], *of_channel[:1]]):
        if (holder := path.with_name(name)) == path:
            continue
        try:
            root = _own(holder)
        except (ValueError, ElementTree.ParseError):  # a neighbour's damage is not this file's
            continue
        if root is not None and path.name in file_names(root):
            return root, holder
    return None


def file_names(root: Element) -> list[str]:
    """The files that hold the planes."""
    return list(dict.fromkeys(link.attrib["FileName"] for link in root.iterfind(".//{*}UUID[@FileName]")))


def keep_stacks_of(root: Element, name: str) -> bool:
    """Drop the other images, if there are z-stacks that lie wholly in this file. A tile is nothing without its scan."""
    images = root.findall("{*}Image")
    own = [each for each in images if file_names(each) == [name] and each.find("{*}Pixels[@SizeZ='1']") is None]
    for image in set(images) - set(own) if own else ():
        root.remove(image)
    return bool(own)


def linked_by_name(root: Element, folder: Path) -> str:
    """The XML for tifffile to open a set from its first file. It tells files apart by UUID, which not all write."""
    root.set("UUID", file_names(root)[0])
    for link in root.iterfind(".//{*}UUID[@FileName]"):
        link.text = link.attrib["FileName"]
        link.set("FileName", str(folder.absolute() / link.text))
    return ElementTree.tostring(root, encoding="unicode")


def facts(root: Element, image: Element) -> dict[str, Any]:
    """The fields of `Series` that the XML gives for one of its images."""
    pixels = image.findall("{*}Pixels")[0]
    z, y, x = (
        microns(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "um")) for axis in "ZYX"
    )
    # Several converters write a size of exactly 1 on every axis where they know none.
    placeholder = {z, y, x} <= {1.0, None} and root.get("Creator") != "gpupath"
    timed = pixels.get("TimeIncrement") or pixels.find("{*}Plane[@DeltaT]") is not None
    return {
        "spacing_um": (None, None, None) if placeholder else (z or _step_of_planes(pixels), y, x),
        "placeholder": placeholder and any((z, y, x)),
        "channels": [channel.get("Name", "") for channel in pixels.findall("{*}Channel")],
        "bit_depth": int(pixels.get("SignificantBits", 0)) or None,
        "simulated": image.findtext("{*}Description") == SIMULATED,
        "axes_from": "the OME-XML",
        "mislabelled": not timed,
    }


def _step_of_planes(pixels: Element) -> float | None:
    depths = {
        int(plane.get("TheZ", 0)): coordinate_um(plane.get("PositionZ"), plane.get("PositionZUnit", "um"))
        for plane in pixels.iterfind("{*}Plane")
        if plane.get("TheT", "0") == plane.get("TheC", "0") == "0"
    }
    return even_step([depths[z] for z in sorted(depths)]) if len(depths) == int(pixels.get("SizeZ", 1)) else None


def stage_of(image: Element) -> Stage | None:
    """From the image's first plane, or else its stage label. OME does not say how the stage's axes lie."""
    for query, prefix, source in (("{*}Pixels/{*}Plane", "Position", "planes"), ("{*}StageLabel", "", "stage labels")):
        if (node := image.find(f"{query}[@{prefix}X][@{prefix}Y]")) is not None:
            values = [(node.get(prefix + axis), node.get(f"{prefix}{axis}Unit", "um")) for axis in "YX"]
            # With no real unit, microns may place the tiles, which the stitch checks, but must not drive a stage.
            place = [coordinate_um(value, unit.replace(_NO_UNIT, "um")) for value, unit in values]
            if np.isfinite(place).all():
                return Stage(np.array([place]), f"the OME-XML's {source}", absolute=values[0][1] != _NO_UNIT)
    return None
