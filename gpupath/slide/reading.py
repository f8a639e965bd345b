"""Every kind of input, as a slide-map."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpupath.device import Array, Device, choose
from gpupath.errors import Error
from gpupath.io.arrays import as_array
from gpupath.io.images.micromanager import ndtiff_index
from gpupath.io.images.series import Stage
from gpupath.io.images.slides import LargeImage, Scan, describe_tile, open_scan, open_slide, read_tile, stage_of_files
from gpupath.io.images.tiffs import other_parts
from gpupath.io.store.recording import is_recording
from gpupath.io.tables.positions import Positions, read_positions
from gpupath.keywords import takes
from gpupath.slide.acquisition import Plan
from gpupath.slide.scan import Convention, grid_indices
from gpupath.slide.settings import Choices, Facts, PerSpecimen
from gpupath.slide.stitch import conventions, earlier, folders
from gpupath.slide.stitch.slidemap import SlideMap
from gpupath.slide.stitch.stitching import cache_of, from_image, from_tiles, pixel_size, stitch
from gpupath.slide.stitch.tiles import Images, TileCache, Tiles, as_pixels, is_image

_LEAST_STEP = 0.1
"""The share of a tile by which any scan moves on."""


@takes(facts=Facts, choices=Choices)
def read(source: Any, device: Device | str | None = None, **facts: Any) -> SlideMap:
    """A slide, ready to be read a region at a time. Options are `Facts`; `blank` may also be an array.

    Args:
        source: A folder of tiles or its list of positions; one image file of any size; any file of a tile scan that
            holds its stage positions; a recording; a grey or RGB array on either device; a sequence of such arrays
            with a `grid`; or `Tiles`.
        device: Where tiles that overlap are registered: `auto`, `cpu` or `cuda`. By default, where they are.

    Example:
        >>> pixels = slide.read("scans/patient7", pixel_um=0.5).region(0, 1000, 500, 1500)
    """
    on = choose(device).device if isinstance(device, str) else device
    given = {name: value for name, value in facts.items() if value is not None}
    if isinstance(source, SlideMap):
        return _unchanged(source, given)
    is_path = isinstance(source, str | os.PathLike)
    if is_path and is_recording(source):
        plan, recording = Plan.open(source)
        return plan.specimen(recording, on, **given)
    blank = given.pop("blank") if hasattr(given.get("blank"), "shape") else None
    known = PerSpecimen.parse(given)
    if isinstance(source, Tiles):
        return from_tiles(source if blank is None else replace(source, blank=blank), known, on)
    if known.blank:
        blank = read_tile(known.blank, known.channels)
    if is_path and is_folder_of_tiles(Path(source)):
        return _from_folder(Path(source), known, blank, on)
    if known.grid and not is_path:
        return _from_list(source, known, blank, on)
    if known.grid or known.positions:
        raise Error("grid and positions are for a folder of tiles. For tiles in memory, use a grid or `Tiles`.")
    path = Path(source) if is_path else None
    picture = (
        open_slide(path, known.series, known.channels, known.pixel_um) if path else LargeImage.of(_one_image(source))
    )
    if isinstance(picture, Scan):
        return _from_scan(picture, path, known, blank, on)
    return from_image(picture, path, known, pixel_size(known, picture.pixel_um, path), blank)


def is_folder_of_tiles(path: Path) -> bool:
    """Whether `path` is a folder with a file a tile, or the list of their positions."""
    return not ndtiff_index(path) if path.is_dir() else path.suffix.lower() in folders.POSITION_ENDINGS


def companions(path: Path) -> list[Path]:
    """The files of the slide at `path`: those of a folder, the tiles of a list, or the rest of a scanner's set."""
    if path.is_dir() and is_folder_of_tiles(path):
        files = [*folders.images_in(path, None), *filter(None, [folders.find_blank(path)])]
        files = list(dict.fromkeys([*files, *other_parts(files[0])]))
        listed_in = folders.find_positions(path)
        return [*files, listed_in, *companions(listed_in)] if listed_in else files
    ending = path.suffix.lower() if path.is_file() else ""
    if ending in folders.POSITION_ENDINGS:
        blank = folders.find_blank(path.parent)
        return [*folders.listed_files(path.parent, read_positions(path), path, None), *filter(None, [blank])]
    if ending == ".dcm":
        return sorted(path.parent.glob(f"*{path.suffix}"))
    if ending in (".mrxs", ".vms", ".vmu"):
        own = re.compile(rf"{re.escape(path.stem)}((?![a-z0-9]).*\.(jpg|ngr|opt))?", re.IGNORECASE)
        return sorted(file for file in path.parent.iterdir() if own.fullmatch(file.name))
    return other_parts(path)


def _unchanged(slide_map: SlideMap, given: dict[str, Any]) -> SlideMap:
    asked = PerSpecimen.parse(given).model_dump(mode="json", include=set(given) - {"best", "min_cells", "xy_stage"})
    if differing := [name for name, value in asked.items() if value != slide_map.facts[name]]:
        raise Error(f"The slide-map was read with another {differing[0]}. Give that option to `read`.")
    return slide_map


def _one_image(source: Any) -> Array:
    image = as_array(source, "The slide")
    if not is_image(image.shape):
        raise Error(
            f"The slide has the shape {image.shape}. One image is an array of (y, x) or (y, x, 3); "
            "several tiles need grid=(rows, columns), or `Tiles` with their positions."
        )
    # Floats are checked whole, so that an error gives the full count of NaN.
    return as_pixels(image, "The image") if image.dtype.kind == "f" else image


def _from_list(images: Images, facts: Facts, blank: Array | None, on: Device | None) -> SlideMap:
    rows, columns = facts.grid or (0, 0)
    if len(images) != rows * columns:
        raise Error(f"A grid of {rows} x {columns} has {rows * columns} tiles, and there are {len(images)}.")
    tiles = Tiles(images, np.empty((0, 2)), blank)
    return _from_grid(tiles, cache_of(tiles, on), facts, pixel_size(facts, None, None))


def locate_tiles(path: Path, facts: Facts) -> tuple[list[Path], Positions | None, Scan | None, Stage | None]:
    """The files of a folder of tiles, and at most one thing that places them: a list, their set, or their headers."""
    folder = path if path.is_dir() else path.parent
    listed_in = facts.positions if path.is_dir() else path
    asked = listed_in or facts.grid
    listed_in = listed_in or (None if facts.grid else folders.find_positions(folder))
    if listed_in and facts.grid:
        raise Error("Give either positions or a grid, not both.")
    # Micro-Manager's list is what was planned, and its files hold what was done.
    if not asked and (not listed_in or listed_in.suffix.lower() == ".pos"):
        files = folders.images_in(folder, facts.blank)
        if scan := open_scan(files, facts.channels):
            return files, None, scan, None
        if stage := stage_of_files(files):
            return files, None, None, stage
    if not listed_in:
        return folders.images_in(folder, facts.blank), None, None, None
    positions = read_positions(listed_in)
    return folders.listed_files(folder, positions, listed_in, facts.blank), positions, None, None


def _from_folder(path: Path, facts: Facts, blank: Array | None, on: Device | None) -> SlideMap:
    folder = path if path.is_dir() else path.parent
    files, positions, scan, stage = locate_tiles(path, facts)
    if blank is None and (own := folders.find_blank(folder)):
        blank = read_tile(own, facts.channels)
    if scan:
        return _from_scan(scan, path, facts, blank, on)
    stated_um, simulated = describe_tile(files[0])
    pixel_um = pixel_size(facts, (positions and positions.pixel_um) or stated_um, folder)
    images = folders.TileFiles(files, facts.channels)
    tiles = Tiles(images, np.empty((0, 2)), blank, [str(file) for file in files], simulated, path)
    cache = cache_of(tiles, on)
    if positions:
        centres = _centres(positions.yx, cache, facts, pixel_um) if positions.in_pixels else positions.yx
        facts = facts.model_copy(update={"xy_stage": facts.xy_stage or positions.xy_stage})
        return stitch(replace(tiles, positions_um=centres, on_stage=not positions.in_pixels), cache, facts, pixel_um)
    if stage and _spreads(stage, min(cache.shape[:2]) * pixel_um):
        return _on_stage(tiles, cache, stage, facts, pixel_um)
    if named := folders.indices_in_names(files):
        return _from_grid(tiles, cache, facts, pixel_um, *named)
    if not facts.grid and len(files) > 1:
        raise Error(
            f"{folder} has no list of positions, and its tiles' names give no row and column. "
            "Give --positions FILE (positions=), or --grid ROWS COLUMNS (grid=)."
        )
    folders.check_count(folder, files, facts.grid or (1, 1))
    return _from_grid(tiles, cache, facts, pixel_um)


def _spreads(stage: Stage, tile_um: float) -> bool:
    """Whether positions can be those of tiles this wide. Converters leave metres or indices there, with no unit."""
    least_steps = math.sqrt(len(stage.positions_um)) - 1
    return bool(np.ptp(stage.positions_um, axis=0).max() > least_steps * _LEAST_STEP * tile_um)


def _from_scan(scan: Scan, path: Path | None, facts: Facts, blank: Array | None, on: Device | None) -> SlideMap:
    tiles = Tiles(scan.images, scan.stage.positions_um, blank, scan.names, scan.simulated, path)
    return _on_stage(tiles, cache_of(tiles, on), scan.stage, facts, pixel_size(facts, scan.pixel_um, path))


def _on_stage(tiles: Tiles, cache: TileCache, stage: Stage, facts: Facts, pixel_um: float) -> SlideMap:
    """Tiles at the positions that their files give. What the caller states comes before what the files do."""
    stated: dict[str, Any] = dict(zip(Convention._fields, stage.axes or (), strict=False))
    stated = {name: value for name, value in stated.items() if name not in facts.model_fields_set}
    facts = facts.model_copy(update=stated | {"xy_stage": facts.xy_stage or stage.device})
    positions_um = stage.positions_um @ facts.convention.matrix.T if stage.along_image else stage.positions_um
    tiles = replace(tiles, positions_um=positions_um, on_stage=stage.absolute)
    return stitch(tiles, cache, facts, pixel_um)


def _centres(corners_px: np.ndarray, cache: TileCache, facts: Facts, pixel_um: float) -> np.ndarray:
    """The stage at the centres of tiles whose first corners are given in pixels along the stage's axes."""
    return (corners_px + np.divide(cache.shape[:2], 2) @ facts.convention.matrix.T) * pixel_um


def _from_grid(
    tiles: Tiles, cache: TileCache, facts: Facts, pixel_um: float, named: np.ndarray | None = None, stated: bool = False
) -> SlideMap:
    """Tiles in the order scanned, or with the indices in their names, of which the row may be `stated` or not."""
    size = np.array(cache.shape[:2])
    if named is not None and facts.grid:
        counts = tuple((named.max(axis=0) + 1).tolist())
        if facts.grid not in (counts, counts[::-1]) or (stated and facts.grid != counts):
            raise Error(f"grid is {facts.grid}, and the names in {tiles.path} count {counts[0]} x {counts[1]} tiles.")
        if counts[0] != counts[1] and not stated:
            named, stated = named if facts.grid == counts else named[:, ::-1], True

    def abutting(meant: Facts) -> np.ndarray:
        """The tiles' corners, if they did not overlap."""
        if named is None:
            indices = grid_indices(*(meant.grid or (1, 1)), meant.serpentine, meant.columns_first)
        else:
            indices = named[:, ::-1] if meant.columns_first and not stated else named
        return indices @ meant.convention.matrix * size

    def overlap(grid: np.ndarray) -> np.ndarray:
        return conventions.measure_overlap(cache, grid) if facts.overlap is None else np.full(2, facts.overlap)

    def layouts() -> Iterator[conventions.Layout]:
        order = ["serpentine", "columns_first"] if named is None else [] if stated else ["columns_first"]
        for changes in conventions.alternatives({name: getattr(facts, name) for name in [*order, "flip_y", "flip_x"]}):
            other = abutting(facts.model_copy(update=changes))
            yield changes, other * (1 - overlap(other))

    def place(steps: np.ndarray) -> np.ndarray:
        return _centres(grid * steps @ facts.convention.matrix.T, cache, facts, pixel_um)

    grid = abutting(facts)
    shares = overlap(grid)
    tiles = replace(tiles, positions_um=place(1 - shares), on_stage=False)
    slide_map = stitch(tiles, cache, facts, pixel_um, layouts())
    if facts.overlap is not None or not shares.any():
        return slide_map
    # The last digits of a measurement differ between devices, so they stay out of the checksum.
    return replace(
        slide_map,
        measured_overlap=shares.tolist(),
        find_checksum=lambda: cache.checksum(grid),
        earlier_checksums=partial(earlier.checksums, cache, place, facts),
    )
