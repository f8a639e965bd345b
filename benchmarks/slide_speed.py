"""The slide pipeline's speed beside stock libraries, and its memory and time on a gigapixel slide. Simulated smears."""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import slide_peers
import tifffile
from common import arguments, record, seconds

from gpupath import slide
from gpupath.device import CPU, choose
from gpupath.slide.simulation.smear import draw_smear

PIXEL_UM = 0.5
TILE = (1024, 1280)
STEP = (922, 1152)
"""Between tiles that overlap by 10 %."""
STAGE_ERROR_PX = 4
JPEG_TILE = 256
OBJECTS_PER_MEGAPIXEL = 13


def smear(shape, seed):
    """Evenly lit, with no noise. No object touches its edges, so copies of it fit side by side."""
    drawn = draw_smear(shape, round(np.prod(shape) / 1e6 * OBJECTS_PER_MEGAPIXEL), PIXEL_UM, seed)
    return (drawn.transmission * np.float32(237 / 255)).astype(np.uint8)


def noisy(image, seed):
    return image + np.random.default_rng(seed).integers(0, 7, image.shape, np.uint8)


def smear_tiles(rows, columns, seed):
    """(rows, columns, y, x, 3): the tiles of one smear, which abut."""
    image = noisy(smear((rows * TILE[0], columns * TILE[1]), seed), seed)
    return image.reshape(rows, TILE[0], columns, TILE[1], 3).swapaxes(1, 2)


def overlapping_tiles(rows, columns, seed):
    """The same at steps of `STEP`. Each has its own noise and stage error, and the last overlap the first."""
    image = np.pad(smear((rows * STEP[0], columns * STEP[1]), seed), [(0, TILE[0]), (0, TILE[1]), (0, 0)], "wrap")
    corners = raster(rows, columns) * STEP
    corners += np.random.default_rng(seed).integers(0, 2 * STAGE_ERROR_PX + 1, corners.shape)
    tiles = np.array([image[y : y + TILE[0], x : x + TILE[1]] for y, x in corners])
    return noisy(tiles, seed).reshape(rows, columns, *TILE, 3)


def pinned_scan(tiles, step, side, on):
    """`side` x `side` tiles that wait in pinned memory, as a camera's ring leaves them. The same few come again."""
    pinned, places = on.pinned(tiles.shape, np.uint8), raster(side, side)
    pinned[...] = tiles
    return slide.Tiles([pinned[row, column] for row, column in places % tiles.shape[:2]], places * step * PIXEL_UM)


def joined(tiles):
    return np.ascontiguousarray(np.hstack(np.hstack(tiles)))


def raster(rows, columns):
    return np.indices((rows, columns)).reshape(2, -1).T


def on_cpu(tiles, quick):
    image = joined(tiles)
    megapixels = image[..., 0].size / 1e6
    ours = megapixels / seconds(lambda: slide.analyze(image, device="cpu", pixel_um=PIXEL_UM))
    peer = megapixels / seconds(lambda: slide_peers.opencv_and_simpleitk(image), 1 if quick else 3)
    corner = joined(tiles[:2, :2])
    plain = corner[..., 0].size / 1e6 / seconds(lambda: slide_peers.scikit_image(corner), 1, warm=False)
    record("CPU, slide-map to 100 features", ours, "MP/s", note=f"{megapixels:.0f} megapixels")
    record("  over OpenCV + SimpleITK + scikit-image", ours / peer, "x", at_least=2, note=f"{peer:.1f} MP/s")
    record("  over plain scikit-image", ours / plain, "x", note=f"{plain:.2f} MP/s")


def to_a_ranked_list(tiles, side, on, model, folder, seed):
    """Each source is `side` x `side` tiles' worth of pixels. The targets are those of an H100."""

    def rate(what, source, target):
        result = slide.analyze(source, model, on.name, pixel_um=PIXEL_UM)
        taken = seconds(lambda: slide.analyze(source, model, on.name, pixel_um=PIXEL_UM), 3, warm=False, on=on)
        stages = ", ".join(f"{name} {1000 * each:.0f} ms" for name, each in result.timings.items())
        found = f"{result.tiles['registered'].sum()} tiles registered, {len(result.objects)} objects"
        note = f"{found}, {result.verdict.label}; {stages}"
        speed = side**2 * np.prod(TILE) / 1e9 / taken
        record(f"{on.name}, {what}, to a ranked list", speed, "GP/s", at_least=None if on is CPU else target, note=note)

    rate("pinned tiles that abut", pinned_scan(tiles, TILE, side, on), 1)
    rate("pinned tiles with 10 % overlap", pinned_scan(overlapping_tiles(*tiles.shape[:2], seed), STEP, side, on), 3)
    rate("a JPEG slide from disk", write_jpeg(joined(tiles), side, folder / "slide.tif"), 1.5)


def beside_cucim(tiles, gpu, model):
    image = joined(tiles)
    ours = seconds(lambda: slide.analyze(image, model, "cuda", pixel_um=PIXEL_UM), 3, on=gpu)
    peer = seconds(lambda: slide_peers.cucim(image), 3, on=gpu)
    note = f"{image[..., 0].size / 1e9 / peer:.3f} GP/s; both start from one array in ordinary memory"
    record("An array, over the chain in stock cuCIM calls", peer / ours, "x", at_least=3, note=note)


def write_jpeg(image, side, path):
    """A tiled TIFF of copies of `image`. Each of its tiles is encoded only once."""
    import imagecodecs

    rows, columns = (size // JPEG_TILE for size in image.shape[:2])
    parts = image.reshape(rows, JPEG_TILE, columns, JPEG_TILE, 3).swapaxes(1, 2)
    encoded = [[imagecodecs.jpeg_encode(np.ascontiguousarray(part), 90) for part in row] for row in parts]
    shape = (side * TILE[0], side * TILE[1])
    chunks = (encoded[y % rows][x % columns] for y, x in raster(*(size // JPEG_TILE for size in shape)))
    layout = {"shape": (*shape, 3), "dtype": np.uint8, "tile": (JPEG_TILE,) * 2}
    tifffile.imwrite(path, chunks, **layout, compression="jpeg", photometric="ycbcr", bigtiff=True)
    return path


def write_slide(tiles, folder, rows, columns):
    """A folder of uncompressed tiles. Repeats are hard links, to spare the disk."""
    folder.mkdir()
    places, period = raster(rows, columns), len(tiles)
    names = [f"tile_{row}_{column}.tif" for row, column in places]
    for name, (row, column) in zip(names, places, strict=True):
        if max(row, column) < period:
            tifffile.imwrite(folder / name, tiles[row, column], photometric="rgb")
        else:
            (folder / name).hardlink_to(folder / f"tile_{row % period}_{column % period}.tif")
    y, x = (places * TILE * PIXEL_UM).T
    pd.DataFrame({"file": names, "y_um": y, "x_um": x}).to_csv(folder / "positions.csv", index=False)


def analyze_alone(folder, warm_up):
    """In a process of its own: the seconds taken, and the most memory that the process ever held."""
    slide.analyze(warm_up, device="cpu", pixel_um=PIXEL_UM)
    start = time.perf_counter()
    slide.analyze(folder, device="cpu", pixel_um=PIXEL_UM)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def from_disk(tiles, side, folder):
    runs = {}
    for count in (side // 2, side):
        write_slide(tiles, folder / str(count), count, count)
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            runs[count] = pool.apply(analyze_alone, (folder / str(count), tiles[0, 0]))
    (small, _), (large, peak) = runs.values()
    gigapixels = side**2 * np.prod(TILE) / 1e9
    record(f"CPU, {gigapixels:.2f} gigapixels from disk", large, "s", note=f"{1000 * gigapixels / large:.0f} MP/s")
    record("  peak memory of the process", peak / 1e9, "GB", at_most=2)
    record("  time a pixel, over that of a quarter of it", large / small / 4, "x", at_most=1.25)


def main():
    options = arguments(__doc__)
    tiles = smear_tiles(*[2 if options.quick else 4] * 2, options.seed)
    side, on = 4 if options.quick else 28, choose(options.device).device
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        study = slide.simulate(folder / "study", seed=options.seed, subjects=4, objects=40)
        model = slide.train(study, on.name, folds=2, comparisons=False)
        if on is CPU:
            on_cpu(tiles, options.quick)
            to_a_ranked_list(tiles, min(side, 8), on, model, folder, options.seed)
            from_disk(tiles, side, folder)
        else:
            print(f"# filters by {on.ops.provider}")
            to_a_ranked_list(tiles, side, on, model, folder, options.seed)
            beside_cucim(tiles, on, model)


if __name__ == "__main__":
    main()
