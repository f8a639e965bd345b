"""`gpupath inspect`."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, TypeAlias

import h5py
import numpy as np
from cyclopts import Parameter

from gpupath.cli.output import say
from gpupath.errors import Error
from gpupath.io.formats import identify, refuse_unread
from gpupath.io.images import slides, stacks
from gpupath.io.images.micromanager import ndtiff_index
from gpupath.io.images.series import Series, Stage
from gpupath.io.store import hdf5

Rows: TypeAlias = Iterator[tuple[str, object]]
"""Titles, each with its text."""

_AXES = {"P": "position", "T": "time", "C": "channel", "S": "colour", "Q": "unnamed", "Z": "z", "Y": "y", "X": "x"}
_MOST_LISTED = 8
_TITLE_WIDTH = 14
_IMAGE_ENDINGS = {*stacks.ENDINGS, *slides.ENDINGS}


def inspect(
    file: Annotated[Path, Parameter(help="A stack, slide, spectrum, result or model, or a folder.")], /
) -> None:
    """Say what a file holds, and how it would be read."""
    if not file.exists():
        raise Error(f"There is no file or folder {file}.")
    failures = []
    for describe in _describers(file):
        try:
            rows = list(describe(file))
        except Error as error:
            failures.append(error)
            continue
        kind = "a folder" if file.is_dir() else (known := identify(file)) and known.name
        say(f"{file}: {kind}" if kind else file, *(f"  {title:<{_TITLE_WIDTH}}{text}" for title, text in rows))
        return
    if file.suffix.lower() not in _IMAGE_ENDINGS:
        refuse_unread(file)
    raise failures[0]


def _describers(path: Path) -> list[Callable[[Path], Rows]]:
    """What the path may be, the likeliest first."""
    if path.is_file() and h5py.is_hdf5(path):
        with hdf5.opened(path) as file:
            if hdf5.kind_of(file):
                return [_record]
    files = [each for pattern in ("*", "*/img_*") for each in path.glob(pattern)] if path.is_dir() else [path]
    if ndtiff_index(path) or path.suffix == ".zarr" or any(each.suffix.lower() in _IMAGE_ENDINGS for each in files):
        return [_images, _spectra] if path.suffix.lower() == ".mat" else [_images]
    listed = path.suffix.lower() == ".pos" or re.search("position|tileconfiguration", path.name.lower())
    return [_position_list, _spectra] if listed else [_spectra, _manifest, _position_list]


def _images(path: Path) -> Rows:
    if path.suffix.lower() in (*slides.OPENSLIDE, ".webp"):
        yield from _as_slide(path)
        return
    try:
        with stacks.open_series(path) as found:
            if not found:
                raise Error(f"{path} holds no image.")
            forms = {(each.axes, each.shape, each.dtype, each.spacing_um) for each in found}
            shown = found[: 1 if len(forms) == 1 else _MOST_LISTED]
            for number, series in enumerate(shown):
                yield from _series(series, f"series {number}" if len(found) > 1 else "holds")
            if len(found) > len(shown):
                yield "more series", f"{len(found) - len(shown)}" + ", of the same shape and scale" * (len(forms) == 1)
            if parts := found[0].parts:
                yield "files", f"{len(parts)}: {_some([part.name for part in parts], 2)}"
            yield from _or_why_not("as a stack", path, _as_stack(path, found))
    except Error as error:
        if not path.is_dir():
            raise
        yield _why_not("as a stack", path, error)  # a folder of tiles is often no stack
    if path.is_dir() or ndtiff_index(path) or path.suffix.lower() in slides.ENDINGS:
        yield from _or_why_not("as a slide", path, _as_slide(path))


def _or_why_not(title: str, path: Path, rows: Rows) -> Rows:
    try:
        yield from list(rows)
    except Error as error:
        yield _why_not(title, path, error)


def _why_not(title: str, path: Path, error: Error) -> tuple[str, str]:
    text = str(error)
    return title, f"not as it stands. {'It' + text.removeprefix(str(path)) if text.startswith(f'{path} ') else text}"


def _series(series: Series, title: str) -> Rows:
    sizes = zip(series.axes, series.shape, strict=True)
    shape = ", ".join(f"{_AXES[axis]} {size}" for axis, size in sizes if size > 1 or axis in "YX")
    name = f"{series.name}: " if series.name else ""
    yield title, f"{name}{series.dtype.name} with {shape}" + ", simulated" * series.simulated
    yield "  axes", f"from {series.axes_from}" if series.axes_from else "no metadata names them"
    if any(series.channels):
        yield "  channels", _some([f"{number} ({name})" for number, name in enumerate(series.channels)])
    steps = ", ".join(f"{axis} {step:g}" for axis, step in zip("zyx", series.spacing_um, strict=True) if step)
    absent = "a placeholder of 1 um, which is not used" if series.placeholder else "not given"
    yield "  scale", f"{steps} um, from {series.scale_from or series.axes_from}" if steps else absent
    if series.bit_depth:
        yield "  bit depth", series.bit_depth


def _as_stack(path: Path, found: Sequence[Series]) -> Rows:
    series, spacing_um, _ = stacks.choose_stack(path, found)
    shape = " x ".join(str(series.size(axis)) for axis in "ZYX")
    yield "as a stack", f"{shape} voxels (z, y, x) of {' x '.join(f'{step:g}' for step in spacing_um)} um"


def _as_slide(path: Path) -> Rows:
    from gpupath.slide.reading import is_folder_of_tiles

    if is_folder_of_tiles(path):
        yield from _tile_folder(path)
    elif isinstance(slide := slides.open_slide(path), slides.Scan):
        yield from _tiles(len(slide.images), slide.pixel_um, slide.stage)
    else:
        yield "as a slide", f"one image of {slide.shape[0]} x {slide.shape[1]} pixels, {_pixel(slide.pixel_um)}"
        if slide.scanned is not None:
            yield "  pieces", f"{len(slide.scanned)}; any ground between them was not scanned"


def _tile_folder(path: Path) -> Rows:
    from gpupath.slide.reading import locate_tiles
    from gpupath.slide.settings import Facts
    from gpupath.slide.stitch.folders import indices_in_names

    files, positions, scan, stage = locate_tiles(path, Facts())
    if scan:
        yield from _tiles(len(scan.images), scan.pixel_um, scan.stage)
        return
    if not (positions or stage or len(files) == 1 or indices_in_names(files)):
        raise Error(f"{path} gives no positions for its {len(files)} images. Tiles need --grid or --positions.")
    yield from _tiles(len(files), (positions and positions.pixel_um) or slides.describe_tile(files[0])[0], stage)
    if positions:
        yield "  positions", f"from the list, in {'pixels' if positions.in_pixels else 'microns on the stage'}"
    elif not stage and len(files) > 1:
        yield "  positions", "from rows and columns in the names"


def _position_list(path: Path) -> Rows:
    from gpupath.io.tables.positions import read_positions

    positions = read_positions(path)
    unit = "pixels" if positions.in_pixels else "um on the stage"
    yield "holds", f"{len(positions.yx)} positions, at {_span(positions.yx)} {unit}"
    if positions.files or positions.labels:
        yield "  names", _some(positions.files or positions.labels, 3)
    yield from _or_why_not("as a slide", path, _tile_folder(path))


def _span(positions: np.ndarray) -> str:
    return ", ".join(
        f"{axis} {each.min():.1f} to {each.max():.1f}" for axis, each in zip("yx", positions.T, strict=True)
    )


def _manifest(path: Path) -> Rows:
    from gpupath.io.manifest import read_manifest

    rows = read_manifest(path)
    yield "holds", f"a manifest of {len(rows)} specimens, of {len({row.subject for row in rows} - {None})} subjects"
    if labels := Counter(row.label for row in rows if row.label):
        yield "  labels", _some([f"{label} ({count})" for label, count in labels.items()])


def _tiles(count: int, pixel_um: float | None, stage: Stage | None) -> Rows:
    yield "as a slide", f"{count} tiles, {_pixel(pixel_um)}"
    if stage:
        frame = "on the stage" if stage.absolute else "relative to each other"
        yield "  positions", f"centres at {_span(stage.positions_um)} um {frame}, from {stage.source}"
        names = ("flip_y", "flip_x", "swap_axes")
        stated = ", ".join(f"{name}={value}" for name, value in zip(names, stage.axes or (), strict=False))
        yield "  stage axes", stated or "not stated"


def _pixel(pixel_um: float | None) -> str:
    return f"at {pixel_um:g} um a pixel" if pixel_um else "with no pixel size: give --pixel-um"


def _spectra(path: Path) -> Rows:
    from gpupath.io.spectra.reading import read_spectra

    spectra = read_spectra(path)
    origins, sites = spectra.origins, spectra.sites
    yield "holds", f"{len(spectra.channels)} x {len(spectra.axis)} (spectra x points), as {origins.layout}"
    yield "  axis", f"{spectra.axis[0]:g} to {spectra.axis[-1]:g} {spectra.unit}, from {origins.axis}"
    yield "  unit", f"from {origins.unit}"
    channels = [f"{each:g} nm" if isinstance(each, float) else each for each in spectra.channels]
    yield "  channels", f"{_some(channels, 4)}, from {origins.channels}"
    if sites:
        yield "  sites", len(sites)
    for name in list(sites[0] if sites else ())[:_MOST_LISTED]:
        yield "  column", f"{name}: {_some(list(dict.fromkeys(site.get(name, '') for site in sites)), 4)}"


def _record(path: Path) -> Rows:
    from gpupath.io.store.recording import is_recording, read_recording
    from gpupath.pipeline import load
    from gpupath.records.result import Result

    with hdf5.opened(path) as file:
        yield "holds", f"a gpupath {hdf5.kind_of(file)} in format {file.attrs['gpupath_format']}"
    if is_recording(path):
        recording = read_recording(path)
        header = recording.header
        yield "pipeline", header.pipeline + ", simulated" * header.simulated
        yield "frames", f"{recording.count} of {header.shape[0]}, each {header.shape[1:]} of {header.dtype}"
        return
    record = load(path)
    if isinstance(record, Result):
        yield "pipeline", record.pipeline + ", simulated" * record.simulated
        yield "input", record.path or "an array"
        yield "verdict", record.verdict
        yield "objects", len(record.objects)
        yield "facts", _options(record.facts)
    else:
        yield "pipeline", record.pipeline
        yield "classes", _some(record.classes)
    yield "settings", _options(record.settings)


def _options(values: dict[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items() if value is not None) or "none"


def _some(texts: Sequence[str], most: int = _MOST_LISTED) -> str:
    return ", ".join(texts if len(texts) <= most else [*texts[: most - 1], "...", texts[-1]])
