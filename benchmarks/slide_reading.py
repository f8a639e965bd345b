"""Reading slides: against each library's own time, the speed of the slide-map, and its memory on a gigapixel slide."""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import tifffile
from common import arguments, peak_bytes, record, seconds

from gpupath import device
from gpupath.device import CPU
from gpupath.io.images.slides import open_image, read_tile
from gpupath.slide.reading import read
from gpupath.slide.scan import TILE_SHAPE, grid_indices
from gpupath.slide.settings import Simulation
from gpupath.slide.simulator import simulated_slide
from gpupath.slide.stitch.tiles import Tiles

BLOCK = 3000


def pieces(path):
    picture = open_image(path)
    CPU.map(lambda box: picture.read(*box).shape, picture.boxes().tolist())


def sweep(slide_map, on=CPU):
    """Every pixel once, in rows of blocks, as the analysis asks for them; then the checks that end it."""
    height, width = slide_map.shape
    boxes = [(y, x) for y in range(0, height, BLOCK) for x in range(0, width, BLOCK)]
    on.map(
        lambda at: slide_map.region(at[0], min(at[0] + BLOCK, height), at[1], min(at[1] + BLOCK, width), on).shape,
        boxes,
    )
    return slide_map.checksum, slide_map.rejections


def against(what, ours, library):
    record(f"{what}: time against the library's own", seconds(ours) / seconds(library), "x", at_most=1.2)


def libraries(folder, tile, data):
    for name, library in (("tile.tif", tifffile.imread), ("tile.png", cv2.imread), ("tile.jpg", cv2.imread)):
        path = folder / name
        (tifffile.imwrite if library is tifffile.imread else cv2.imwrite)(path, tile)
        against(
            name,
            lambda p=path: [read_tile(p).shape for _ in range(5)],
            lambda p=path, f=library: [f(p).shape for _ in range(5)],
        )
    large, path = np.tile(tile, (5, 5, 1)), folder / "large.tif"
    for what, options in {
        "plain TIFF": {},
        "tiled JPEG TIFF": {"tile": (256, 256), "compression": "jpeg"},
        "striped LZW TIFF": {"compression": "lzw"},
    }.items():
        tifffile.imwrite(path, large[: 1024 if "LZW" in what else None], **options)
        against(what, lambda: pieces(path), lambda: tifffile.imread(path, maxworkers=device.threads.count()))
    if data:
        import openslide

        svs = data / "slide/formats/cmu-1-small-region.svs"
        whole = (0, 0), 0, openslide.OpenSlide(svs).dimensions
        against("real SVS", lambda: pieces(svs), lambda: np.asarray(openslide.OpenSlide(svs).read_region(*whole)))


def repeated(tiles, side):
    """For each tile of a larger square scan, row by row, which one of `tiles` goes on from its neighbours."""
    order = np.lexsort(tiles.positions_um.T[::-1]).reshape(len(np.unique(tiles.positions_um[:, 0])), -1)
    return np.tile(order, (side, side))[:side, :side].ravel()


def from_disk(folder, tiles, side):
    """The files are links to a few simulated tiles, so this measures gpupath and not the disk."""
    folder.mkdir()
    for index, image in enumerate(tiles.images):
        tifffile.imwrite(folder / f"source{index}.dat", image)
    tifffile.imwrite(folder / "blank.tif", tiles.blank)
    for index, source in enumerate(repeated(tiles, side)):
        (folder / f"tile{index}.tif").hardlink_to(folder / f"source{source}.dat")
    start = time.perf_counter()
    rise = peak_bytes(lambda: sweep(read(folder, pixel_um=0.5, grid=(side, side), overlap=0)))
    megapixels = side * side * np.prod(TILE_SHAPE) / 1e6
    what = f"{megapixels:.0f} megapixels of TIFF tiles to the slide-map"
    record(what, megapixels / (time.perf_counter() - start), "Mpx/s")
    record(f"{what}: rise in memory", rise / 1e9, "GB", at_most=2)


def from_memory(tiles, side, on):
    pinned = on.pinned((len(tiles.images), *TILE_SHAPE, 3), np.uint8)
    pinned[:] = tiles.images
    images = [pinned[index] for index in repeated(tiles, side)]
    source = Tiles(images, grid_indices(side, side) * TILE_SHAPE, tiles.blank)
    taken = seconds(lambda: sweep(read(source, pixel_um=1), on), 3, on=on)
    record(
        f"tiles in memory to the slide-map on the {on.name}", len(images) * np.prod(TILE_SHAPE) / taken / 1e6, "Mpx/s"
    )


if __name__ == "__main__":
    options = arguments(__doc__)
    simulation = Simulation(seed=options.seed, overlap=0)
    record("simulating a slide", simulation.objects / seconds(lambda: simulated_slide(simulation), 1), "objects/s")
    tiles, _ = simulated_slide(simulation)
    from_memory(tiles, 4 if options.quick else 14, device.choose(options.device).device)
    with tempfile.TemporaryDirectory() as name:
        for side in (4,) if options.quick else (14, 28):
            from_disk(Path(name) / str(side), tiles, side)
        libraries(Path(name), tiles.images[0], options.data)
