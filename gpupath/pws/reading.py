"""A slide's cubes from wherever they come: pwspy's folders, stacks of any format, or a recording."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from glob import escape
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gpupath.errors import Error
from gpupath.io.annotations import read_label_image
from gpupath.io.files import PathLike, parsing, read_text
from gpupath.io.images.series import choose_series, select, with_axes
from gpupath.io.images.stacks import open_series
from gpupath.io.store import hdf5
from gpupath.io.store.recording import is_recording
from gpupath.io.tables.delimited import flags, numbers, plain, read_table
from gpupath.keywords import takes
from gpupath.pws.acquisition import Plan
from gpupath.pws.cubes import Cube, Lazily, Specimen
from gpupath.pws.settings import Facts

METADATA, CELLS = "pwsmetadata.json", "cells.csv"
_TIME_FORMAT = "%d-%m-%Y %H:%M:%S"
_IMAGES = ("MMStack.ome.tif", "pws.tif")
_NOTES = (".txt", ".json", ".xml", ".csv")
_OF_A_CUBE = {"wavelengths_nm", "dark_counts", "linearity", "exposure_ms", "pixel_um", "bit_depth"}
_OF_THE_CAMERA = {"dark_counts", "linearity", "pixel_um", "bit_depth"}


@takes(facts=Facts)
def read(path: PathLike, **facts: Any) -> Specimen:
    """Open one slide's cubes. Only the reference is read at once, and each other cube when it is reached.

    Args:
        path: a folder of pwspy's folders (`Cell1`, `Cell2`, ...) or of stacks; one such folder or stack; or a
            `.raw.h5` recording. In a folder, `Reference` is the reference and `Stray` the stray light, and a
            `cells.csv` may give for each `cube` its `slide_id` and whether it is `suitable`.
        facts: those of `Facts`. Stacks need `wavelengths_nm` and `dark_counts`.

    Example:
        >>> specimen = pws.read("slide-07", reference="slide-07/Cell999")
    """
    path, given = Path(path), Facts.parse(facts)
    if is_recording(path):
        for name in sorted(given.model_fields_set - _OF_THE_CAMERA):
            raise Error(f"{path} is a recording, which has its own reference and sweep. Leave out {name}.")
        plan, recording = Plan.open(path)
        return plan.model_copy(update=given.model_dump(exclude_unset=True)).specimen(recording)
    for each in (path, given.reference):
        if each and not each.exists():
            raise Error(f"There is no file or folder {each}.")
    entries = [] if path.is_file() or _pwspy_folder(path) else sorted(path.glob("[!.]*"), key=_naturally)
    references, strays = _named(entries, "reference"), _named(entries, "stray")
    if len(strays) > 1 or (not given.reference and len(references) != 1):
        raise Error(
            f"{path} must hold one cube named Reference, of bare substrate, and at most one named Stray. Or give the "
            "reference with --reference (reference=), or in a manifest's column `reference`."
        )
    bare = given.reference or references[0]
    of_standards = given.model_copy(update={"exposure_ms": given.reference_exposure_ms or given.exposure_ms})
    reference, *stray = (read_cube(each, of_standards) for each in (bare, *strays))
    standards = {each.resolve() for each in (bare, *references, *strays)}
    paths = [each for each in entries if _kind(each) == _kind(bare) and each.resolve() not in standards]
    if entries and not paths:
        raise Error(f"{path} holds no cubes in the format of the reference, {bare.name}. Give one slide's folder.")
    known = _known(path / CELLS, paths) if (path / CELLS).is_file() else {}

    def cubes() -> Iterator[Cube]:
        for each in paths or [path]:
            cube = read_cube(each, given)
            mask = _outlines(each, given.roi, cube.counts.shape[1:]) if given.roi else None
            yield replace(cube, mask=mask, known=known.get(each.name, {}))

    return Specimen(Lazily(cubes), reference, stray[0] if stray else None, path)


def companions(path: Path) -> list[Path]:
    """A single stack has its outlines beside it."""
    return sorted(path.parent.glob(f"{escape(path.name)}.ROI_*")) if path.is_file() else []


def read_cube(path: Path, facts: Facts) -> Cube:
    """One of pwspy's folders, or a stack in any format of `gpupath.io`."""
    folder, image, stated = _pwspy_folder(path), path, {}
    if folder:
        image = next((folder / name for name in _IMAGES if (folder / name).is_file()), folder / _IMAGES[-1])
        if (folder / METADATA).is_file():
            with parsing(folder / METADATA, "pwspy's metadata"):
                stated = _stated(json.loads(read_text(folder / METADATA)))
    stated |= facts.model_dump(include=_OF_A_CUBE, exclude_none=True)
    for name, example in (("wavelengths_nm", "500 700 2"), ("dark_counts", "100")):
        if name not in stated:
            raise Error(f"{path} does not give its {name}. Give --{name.replace('_', '-')} ({name}=), as in {example}.")
    with open_series(image) as found:
        series, position = choose_series(image, found, None)
        longer = [axis for axis, size in zip(series.axes, series.shape, strict=True) if size > 1]
        # Programs file a sweep under channels, planes or time points. Its length is checked against the wavelengths.
        swept = "".join(axis if axis in "YX" else "Z" for axis in longer) if len(longer) == 3 else None
        counts = select(image, with_axes(image, series, facts.axes or swept), position, None, None)()
    of_image: dict[str, Any] = {"pixel_um": None if folder else series.spacing_um[2], "simulated": series.simulated}
    return Cube(counts, name=path.name, **(of_image | stated))


def _pwspy_folder(path: Path) -> Path | None:
    """Where the image and the metadata are, given that folder, its cell's, or the image."""
    if path.name in _IMAGES and path.with_name(METADATA).is_file():
        return path.parent
    if (path / "PWS").is_dir():
        return path / "PWS"
    return path if any((path / name).is_file() for name in _IMAGES) else None


def _named(entries: Sequence[Path], name: str) -> list[Path]:
    """The cubes of this name, in any case and format."""
    named = [each for each in entries if each.name.partition(".")[0].casefold() == name and ".ROI_" not in each.name]
    return [each for each in named if each.suffix.lower() not in _NOTES]


def _kind(path: Path) -> str:
    """What cubes of one slide have in common, and the notes, outlines and results beside them have not."""
    if _pwspy_folder(path):
        return "pwspy"
    return "outlines" if ".ROI_" in path.name else "folder" if path.is_dir() else path.suffix.lower()[:4]


def _naturally(path: Path) -> tuple[int, str]:
    """Puts Cell2 before Cell10."""
    return len(path.name), path.name


def _stated(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """A cube's fields from pwspy's metadata, in which the dark count is that of one pixel before binning."""
    camera = metadata.get("MicroManagerMetadata", {})
    camera = camera.get("map", camera)

    def of_camera(own: str, usual: str) -> float:
        value = camera.get(usual, metadata.get(own))
        return float((value["scalar"] if isinstance(value, dict) else value) or 0)

    stated = {
        "wavelengths_nm": [float(each) for each in metadata.get("wavelengths") or metadata["waveLengths"]],
        "exposure_ms": float(metadata["exposure"]),
        "linearity": [float(each) for each in metadata.get("linearityPoly") or [1]],
        "pixel_um": of_camera("pixelSizeUm", "PixelSizeUm") or None,
        "instrument": str(metadata.get("system", "")),
    }
    if metadata.get("darkCounts") is not None:
        stated["dark_counts"] = float(metadata["darkCounts"]) * (of_camera("binning", "Binning") or 1) ** 2
    with suppress(KeyError, ValueError):  # old files write the time otherwise
        stated["taken"] = datetime.strptime(metadata["time"], _TIME_FORMAT)
    return stated


def _outlines(path: Path, name: str, shape: Sequence[int]) -> np.ndarray:
    """A cube's label image, which is empty if it has no outlines of this name. pwspy's ROI 0 becomes label 1."""
    stem = f"ROI_{name}"
    beside = partial(Path, path) if path.is_dir() else lambda file: path.with_name(f"{path.name}.{file}")
    if (image := beside(f"{stem}.tif")).is_file():
        return read_label_image(image, shape)
    labels = np.zeros(shape, np.int32)
    if (rois := beside(f"{stem}.h5")).is_file():
        with parsing(rois, "pwspy's outlines"), hdf5.opened(rois) as file:
            for number, roi in file.items():
                labels[np.asarray(roi["mask"] if isinstance(roi, h5py.Group) else roi, bool)] = int(number) + 1
    return labels


def _known(file: Path, cubes: Sequence[Path]) -> dict[str, dict[str, Any]]:
    """What `cells.csv` says of each cube, by its name. The table may leave out a stack's ending."""
    table = read_table(file, ["cube"], ["suitable", "slide_id"])
    spelt = {plain(name): each.name for each in cubes for name in (each.stem.removesuffix(".ome"), each.name)}
    names = table["cube"].map(plain).map(spelt)
    for name in table["cube"][names.duplicated() | names.isna()]:
        raise Error(f"{file} names {name!r} twice, or it is not one of the cubes beside it.")
    known = table[[]].copy()
    if "suitable" in table:
        known["suitable"] = flags(table, "suitable", file)
    if "slide_id" in table:
        known["slide_id"] = numbers(table, "slide_id", file, blanks=True)
    return known.set_axis(names).to_dict("index")
