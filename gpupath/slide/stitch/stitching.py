"""From tiles with positions, or from one picture, to a slide-map."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from gpupath.device import CPU, Array, Device, to_host
from gpupath.errors import Error
from gpupath.io.images.slides import MAX_PIXELS, MAX_TILES, LargeImage, read_tile
from gpupath.slide.concurrency import beside
from gpupath.slide.settings import Facts
from gpupath.slide.stitch import conventions, shading, unscanned
from gpupath.slide.stitch.matching import neighbours
from gpupath.slide.stitch.registration import Registration, check_positions, register
from gpupath.slide.stitch.slidemap import Doubts, SlideMap
from gpupath.slide.stitch.tiles import TileCache, Tiles, as_pixels, describe

NO_AXES = (
    "the stage's axes are not known, and the images do not show them: give --flip-x=false (flip_x=False) if stage x "
    "grows to the right of the image and stage y downwards, or else --flip-x, --flip-y or --swap-axes"
)
_NO_ORIGIN = "the image's place on the stage is not known: give --origin-um Y X (origin_um=) for its first corner"

_MOST_EMPTINESS = 1000
"""A slide-map may be this many times the area of its tiles."""


def stitch(
    tiles: Tiles, cache: TileCache, facts: Facts, pixel_um: float, layouts: Iterable[conventions.Layout] | None = None
) -> SlideMap:
    """The slide-map of `tiles`. `layouts` are the other ways in which their positions could have been meant.

    The map spans the tiles' expected places, so its frame, and annotations on it, do not move with the stage's errors.
    """
    axes, size = facts.convention.matrix, np.array(cache.shape[:2])
    stage_um = tiles.positions_um + np.array(facts.origin_um or (0, 0))
    nominal = stage_um @ axes / pixel_um
    _check_layout(cache, nominal)
    cache.span(round(np.ptp(nominal[:, 1])) + size[1])
    first = cache.home.map(cache.__getitem__, range(min(len(cache), shading.SAMPLED_TILES)))
    gain = functools.cache(functools.partial(shading.gain, first, _blank(tiles.blank, cache.shape), len(cache) > 1))
    found = beside(lambda: register(cache, nominal, facts.registration), [gain] if cache.home is CPU else [])
    origin = found.expected.min(axis=0)
    corners = np.round(found.corners - origin).astype(int)
    boxes, sources = _parts(corners, size)
    height, width = (np.round(found.expected.max(axis=0) - origin).astype(int) + size).tolist()
    linear = np.linalg.inv(found.drift) @ axes.T * pixel_um
    centre = found.expected.mean(axis=0) - origin + (size - 1) / 2

    table = _table(cache.names, found.columns(origin), stage_um)

    def find_doubts() -> Doubts:
        support = conventions.support(cache, nominal, known=found.matches)
        other_axes = list(conventions.of_axes(stage_um / pixel_um, facts.convention))
        failures = _failures(cache, nominal, support, layouts or other_axes, table, tiles.on_stage)
        rejections = [*tiles.rejections, *failures]
        if failures or facts.states_axes or not tiles.on_stage:
            return Doubts(rejections, failures or ([] if tiles.on_stage else _off_stage(facts)))
        rivals = np.array([each for _, each in other_axes])
        leads = conventions.leads(cache, nominal, support, list(rivals))
        reordered = np.ptp(rivals - nominal, axis=1).max(axis=1) > size.min() / 2
        return Doubts(rejections, [NO_AXES] * int(leads.min() < conventions.PROOF), bool((leads[reordered] <= 0).any()))

    return SlideMap(
        shape=(height, width),
        pixel_um=pixel_um,
        tiles=table,
        facts={**facts.model_dump(mode="json"), "pixel_um": pixel_um},
        path=tiles.path,
        simulated=tiles.simulated,
        to_stage_matrix=np.vstack([linear, stage_um.mean(axis=0) - centre @ linear]),
        pieces=cache,
        boxes=boxes,
        sources=sources,
        gain=gain(),
        find_checksum=tiles.checksum or (lambda: cache.checksum(tiles.positions_um)),
        find_doubts=find_doubts,
    )


def from_image(picture: LargeImage, path: Path | None, facts: Facts, pixel_um: float, blank: Array | None) -> SlideMap:
    """The slide-map of an image that is already whole."""
    boxes = picture.boxes() if blank is None else np.array([[0, picture.shape[0], 0, picture.shape[1]]])
    name = str(path or "The image")
    cache = TileCache(_Pieces(picture.read, boxes), [name] * len(boxes), alike=False)
    sampled = _scanned_pieces(cache, CPU if path else cache.home)
    cache.span(picture.shape[1])
    photograph = unscanned.is_photograph(sampled)
    sampled, fills = unscanned.with_fills(sampled) if photograph else (sampled, ())
    gain = shading.gain(sampled, _blank(blank, (*picture.shape, cache.shape[2])), estimate=False, skipped=fills)
    background = shading.WHITE / gain[len(gain) // 2, gain.shape[1] // 2]

    @functools.cache
    def find_fill(index: int) -> np.ndarray:
        return unscanned.find_fill(cache[index], background) + boxes[index, [0, 0, 2, 2]]

    linear, origin_um = facts.convention.matrix.T * pixel_um, np.array(facts.origin_um or (0, 0))
    centre_um = origin_um + np.divide([picture.shape], 2) @ linear
    table = _table([name], Registration.at_stage(np.zeros((1, 2))).columns(), centre_um)
    return SlideMap(
        shape=picture.shape,
        pixel_um=pixel_um,
        tiles=table,
        facts={**facts.model_dump(mode="json"), "pixel_um": pixel_um},
        path=path,
        simulated=picture.simulated,
        to_stage_matrix=np.vstack([linear, origin_um + np.full(2, 0.5) @ linear]),
        pieces=cache,
        boxes=boxes,
        sources=np.arange(len(boxes))[:, None] * (1, 0, 0),
        gain=gain if blank is not None else np.tile(gain[:, :1], (1, cache.shape[1], 1)),
        find_checksum=lambda: cache.checksum(boxes),
        find_doubts=lambda: Doubts(stage=_off_stage(facts)),
        find_fill=find_fill if photograph else None,
    )


def _table(names: Sequence[str], places: dict[str, np.ndarray], stage_um: np.ndarray) -> pd.DataFrame:
    stage = {"stage_y_um": stage_um[:, 0], "stage_x_um": stage_um[:, 1]}
    return pd.DataFrame({"name": [Path(name).name for name in names], **places, **stage})


def _off_stage(facts: Facts) -> list[str]:
    """What is missing to place on the stage a picture, a grid, or positions in pixels. None of them shows it."""
    return [_NO_ORIGIN] * (facts.origin_um is None) + [NO_AXES] * (not facts.states_axes)


def _scanned_pieces(cache: TileCache, home: Device) -> Sequence[Array]:
    """A few pieces from all over an image, in which to find the glass. Those of one colour are passed over."""
    count, looked_at = shading.SAMPLED_TILES, set[int]()
    found: list[Array] = []
    while not found and len(looked_at) < len(cache):
        indices = [index for index in conventions.spread(len(cache), count).tolist() if index not in looked_at]
        even = home.map(lambda index: unscanned.is_even(cache[index]), [*indices, 0])[:-1]  # the first sets the shape
        found = [cache[index] for index in np.compress(np.logical_not(even), indices)[: shading.SAMPLED_TILES]]
        looked_at.update(indices)
        count *= 4
    return found or [cache[0]]


@dataclass(frozen=True)
class _Pieces:
    read: Callable[[int, int, int, int], Array]
    boxes: np.ndarray

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: int) -> Array:
        return self.read(*self.boxes[index].tolist())


def _parts(corners: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `boxes` and `sources` of a map of tiles.

    Tiles that abut may round to a pixel or two apart, and a white line would cut every object on it. So, beneath all
    tiles, each one's last rows and columns are repeated across the widest such gap.
    """
    pairs = neighbours(corners, tuple(size))
    gap = (np.abs(corners[pairs[:, 1]] - corners[pairs[:, 0]]) - size).max(axis=0, initial=0)
    boxes, sources = [], []
    for beyond in np.array([(1, 1), (1, 0), (0, 1), (0, 0)]):
        start, extent = corners + beyond * size, np.where(beyond, gap, size)
        if extent.all():
            boxes.append(np.stack([start, start + extent], axis=-1).reshape(-1, 4))
            sources.append(np.column_stack([np.arange(len(corners)), np.tile(size - extent, (len(corners), 1))]))
    return np.vstack(boxes), np.vstack(sources)


def _blank(image: Array | None, shape: tuple[int, ...]) -> np.ndarray | None:
    if image is None:
        return None
    blank = as_pixels(to_host(image), "The blank")
    if blank.shape != shape:
        raise Error(f"The blank is {describe(blank.shape)}, and the tiles are {describe(shape)}. They must agree.")
    return blank


def _check_layout(cache: TileCache, corners: np.ndarray) -> None:
    """Refuse positions that cannot be those of a scan."""
    _, first, place = np.unique(np.round(corners), axis=0, return_index=True, return_inverse=True)
    if len(first) < len(corners):
        repeat = int(np.argmax(first[place] != np.arange(len(corners))))
        raise Error(
            f"{cache.names[int(first[place[repeat]])]} and {cache.names[repeat]} lie on the same pixel. "
            "Are the positions in the unit that they state?"
        )
    height, width = np.ptp(corners, axis=0) + cache.shape[:2]
    if height * width > min(MAX_PIXELS, _MOST_EMPTINESS * len(corners) * math.prod(cache.shape[:2])):
        farthest = np.abs(corners - np.median(corners, axis=0)).max(axis=1).argmax()
        raise Error(
            f"These positions spread {len(corners)} tiles over {height:,.0f} x {width:,.0f} pixels. "
            f"Check pixel_um, and the position of {cache.names[farthest]}, which lies farthest out."
        )


def _failures(
    cache: TileCache,
    nominal: np.ndarray,
    support: conventions.Support,
    layouts: Iterable[conventions.Layout],
    table: pd.DataFrame,
    on_stage: bool,
) -> list[str]:
    if cause := conventions.likely_cause(cache, support, layouts, on_stage):
        return [f"the stitch failed: the tiles fit together only if {cause}"]
    if support.fails:
        overlap = conventions.measure_overlap(cache, nominal)
        hint = f"they overlap by about {overlap.mean():.0%}" if overlap.any() else "check their order"
        return [f"the stitch failed: neighbouring tiles do not fit together ({hint}; check overlap and pixel_um)"]
    rejections = []
    for status, meaning in (("unmatched", "match none of their neighbours"), ("apart", "touch no other")):
        names = table["name"][table["status"] == status].tolist()
        if names and (status == "unmatched" or 4 * len(names) <= len(table)):
            listed = ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)
            rejections.append(
                f"the stitch failed: some tiles {meaning}, so their positions are probably wrong ({listed})"
            )
    return rejections


def from_tiles(tiles: Tiles, facts: Facts, on: Device | None = None) -> SlideMap:
    """The slide-map of tiles that bring their stage positions. A blank among the `facts` replaces their own."""
    if facts.blank:
        tiles = replace(tiles, blank=read_tile(facts.blank, facts.channels))
    pixel_um = pixel_size(facts, None, tiles.path)
    tiles = replace(tiles, positions_um=check_positions(tiles.positions_um, len(tiles.images), "positions_um"))
    return stitch(tiles, cache_of(tiles, on), facts, pixel_um)


def cache_of(tiles: Tiles, on: Device | None) -> TileCache:
    """A cache for these tiles, which must not be too many."""
    count = len(tiles.images)
    if not 0 < count <= MAX_TILES:
        raise Error(f"There are {count:,} tiles. A slide must have from 1 to {MAX_TILES:,}.")
    names = tiles.names or [f"tile {n}" for n in range(count)]
    return TileCache(tiles.images, names, on, hashed=tiles.checksum is None)


def pixel_size(facts: Facts, stated: float | None, path: Path | None) -> float:
    """The pixel size that was given, or else the one that the file states."""
    if pixel_um := facts.pixel_um or stated:
        return pixel_um
    raise Error(f"{path or 'An array'} does not give its pixel size. Give --pixel-um (pixel_um=), in microns.")
