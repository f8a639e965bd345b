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
OBJECTS_PER_MEGAPIXEL = 13


def smear_tiles(rows, columns, seed):
    """(rows, columns, y, x, 3): the tiles of one smear, evenly lit."""
    shape = (rows * TILE[0], columns * TILE[1])
    smear = draw_smear(shape, round(np.prod(shape) / 1e6 * OBJECTS_PER_MEGAPIXEL), PIXEL_UM, seed)
    noise = np.random.default_rng(seed).integers(0, 7, smear.transmission.shape, np.uint8)
    image = (smear.transmission * np.float32(237 / 255)).astype(np.uint8) + noise
    return image.reshape(rows, TILE[0], columns, TILE[1], 3).swapaxes(1, 2)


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


def on_gpu(tiles, gpu, side, folder, seed):
    """Tiles wait in pinned memory, as a camera's ring leaves them. The same few are used over and over."""
    model = slide.train(slide.simulate(folder / "study", seed=seed, subjects=4), "cuda", folds=2, comparisons=False)
    pinned = gpu.pinned(tiles.shape, np.uint8)
    pinned[...] = tiles

    def rate(side):
        places = raster(side, side)
        images = [pinned[row % tiles.shape[0], column % tiles.shape[1]] for row, column in places]
        scan = slide.Tiles(images, places * TILE * PIXEL_UM)
        taken = seconds(lambda: slide.analyze(scan, model, "cuda", pixel_um=PIXEL_UM), 3, on=gpu)
        return side**2 * np.prod(TILE) / 1e9 / taken

    note = f"{side**2} tiles that abut, so none is registered"
    record("GPU, tiles in pinned memory to a ranked list", rate(side), "GP/s", at_least=1, note=note)
    image = joined(tiles)
    ours = seconds(lambda: slide.analyze(image, model, "cuda", pixel_um=PIXEL_UM), 3, on=gpu)
    peer = seconds(lambda: slide_peers.cucim(image), 3, on=gpu)
    note = f"{image[..., 0].size / 1e9 / peer:.3f} GP/s; both start from one array in ordinary memory"
    record("  over the chain in stock cuCIM calls", peer / ours, "x", at_least=3, note=note)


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
    side, gpu = 4 if options.quick else 28, choose(options.device).device
    with tempfile.TemporaryDirectory() as scratch:
        if gpu is CPU:
            on_cpu(tiles, options.quick)
            from_disk(tiles, side, Path(scratch))
        else:
            on_gpu(tiles, gpu, side, Path(scratch), options.seed)


if __name__ == "__main__":
    main()
