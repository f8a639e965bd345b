"""Registration of tiles cut from real fields, with shading, noise and stage error; and beside MIST on its own tiles."""

from pathlib import Path

import cv2
import numpy as np
from common import arguments, record, seconds

from gpupath.io.images.slides import read_tile
from gpupath.io.tables.positions import read_positions
from gpupath.slide.reading import read
from gpupath.slide.scan import grid_indices
from gpupath.slide.settings import Simulation
from gpupath.slide.simulator import simulated_slide
from gpupath.slide.stitch.registration import register_tiles

ERROR_PX = 8
TILE = np.array([256, 256])
NOISE = 3.0


def cut(field, overlap, rng):
    """Tiles with 30 % of vignetting and noise, their stage positions, and where they truly lie."""
    step = np.round(TILE * (1 - overlap)).astype(int)
    stage = grid_indices(*((field.shape[:2] - TILE - 2 * ERROR_PX) // step + 1)) * step + ERROR_PX
    true = stage + rng.integers(-ERROR_PX, ERROR_PX + 1, stage.shape)
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in TILE), indexing="ij")
    light = (1 - 0.15 * (y**2 + x**2)).reshape(*TILE, *[1] * (field.ndim - 2))
    tiles = [field[y : y + TILE[0], x : x + TILE[1]] * light for y, x in true]
    return [np.clip(tile + rng.normal(0, NOISE, tile.shape), 0, 255).astype(np.uint8) for tile in tiles], stage, true


def pairs_with_content(field, true):
    """Neighbours whose true overlap is at least 8 pixels deep and has 100 pixels a tenth darker than the glass."""
    grey = field.mean(axis=2) if field.ndim == 3 else field
    dark = grey < 0.9 * np.quantile(grey, 0.9)
    for i, j in zip(*np.triu_indices(len(true), 1), strict=True):
        low, high = np.maximum(true[i], true[j]), np.minimum(true[i], true[j]) + TILE
        if min(high - low) >= 8 and max(high - low) > TILE[0] / 2 and dark[tuple(map(slice, low, high))].sum() >= 100:
            yield i, j


def real_fields(files, rng):
    """Tiles cut from one image share its own noise, which helps; the blurred fields have lost that and fine texture."""
    sharp = [read_tile(file) for file in files]
    blurred = [cv2.GaussianBlur(field, (0, 0), 1.5) for field in sharp]
    for kind, fields, overlap in (("real", sharp, 0.1), ("real", sharp, 0.2), ("blurred real", blurred, 0.1)):
        errors, registered = [], []
        for field in fields:
            tiles, stage, true = cut(field, overlap, rng)
            table = register_tiles(tiles, stage)
            off = table[["y_px", "x_px"]].to_numpy() - true
            errors += [np.abs(off[i] - off[j]).max() for i, j in pairs_with_content(field, true)]
            registered += table["registered"].tolist()
        what, note = f"{len(fields)} {kind} fields, {overlap:.0%} overlap", f"{len(errors)} overlaps that hold anything"
        target = 100 if fields is sharp else None
        record(f"{what}: within 1 px", 100 * np.mean(np.less_equal(errors, 1)), "%", at_least=target, note=note)
        record(f"{what}: median error", np.median(errors), "px")
        record(f"{what}: tiles registered", 100 * np.mean(registered), "%")


def beside_mist(folder: Path):
    mist = read_positions(folder / "global-positions-1.txt")
    ours = read(folder, pixel_um=1, grid=(5, 5), columns_first=True, overlap=0.06).tiles.set_index("name")
    ours = ours.loc[list(mist.files)]
    apart = ours[["y_px", "x_px"]].to_numpy() - mist.yx
    distance = np.hypot(*(apart - np.median(apart, axis=0)).T)
    found = ours["registered"].to_numpy()
    record("tiles_mist: tiles registered", found.sum(), "of 25")
    record("tiles_mist: median distance from MIST, registered tiles", np.median(distance[found]), "px")
    record("tiles_mist: median distance from MIST, all tiles", np.median(distance), "px")
    record("tiles_mist: largest distance from MIST", distance.max(), "px", note="MIST's positions are not the truth")


def beside_scikit_image(seed, quick):
    from skimage.registration import phase_cross_correlation

    tiles, _ = simulated_slide(Simulation(seed=seed, objects=100 if quick else 400))
    corners = tiles.positions_um / 0.5
    offsets = corners[None] - corners[:, None]

    def peer():
        for i, j in np.argwhere((offsets.min(axis=2) == 0) & (offsets.max(axis=2) > 0) & (offsets.max(axis=2) < 1280)):
            y, x = offsets[i, j].astype(int)
            first = tiles.images[i][y:, x:].mean(axis=2)
            second = tiles.images[j][: first.shape[0], : first.shape[1]].mean(axis=2)
            phase_cross_correlation(first, second, upsample_factor=10)

    ours = seconds(lambda: register_tiles(tiles.images, corners))
    record("registration of simulated 1024 x 1280 RGB tiles", len(corners) * 1024 * 1280 / ours / 1e6, "Mpx/s")
    record("  against scikit-image's unchecked phase correlation", seconds(peer) / ours, "x")


if __name__ == "__main__":
    options = arguments(__doc__)
    if options.data:
        root = options.data / "slide"
        files = sorted([*root.glob("pap_colour/*.webp"), *root.glob("pap_outlined/*.png")])
        real_fields(files[: 3 if options.quick else None], np.random.default_rng(options.seed))
        beside_mist(root / "tiles_mist")
    beside_scikit_image(options.seed, options.quick)
