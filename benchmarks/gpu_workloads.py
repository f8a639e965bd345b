"""The simulated full-size work that gpu_kernels.py times and gpu_traffic.py counts."""

from argparse import Namespace
from collections.abc import Callable, Iterator

import numpy as np
from slide_speed import PIXEL_UM, TILE, raster, smear_tiles
from spectra_speed import arrays

from gpupath import device, slide, spectra, volume


def workloads(options: Namespace, name: str) -> Iterator[tuple[str, Callable[[], object]]]:
    """A title and the work, for the device `name`. Each input is made only when its turn comes."""
    on = device.choose(name).device

    image, _, spacing_um = volume.simulate_stack(options.seed, (24, 128, 128) if options.quick else (80, 512, 512))
    size = " x ".join(map(str, image.shape))
    yield f"volume.analyze, {size}", lambda: volume.analyze(image, device=name, spacing_um=spacing_um)
    resident = on.upload(image)
    yield f"volume.supervoxels, {size} on the device", lambda: volume.supervoxels(resident, spacing_um, 3.0)

    # A few tiles in pinned memory, as a camera's ring leaves them, are used over and over.
    period, side = (1, 2) if options.quick else (2, 12)
    tiles = on.pinned((period, period, *TILE, 3), np.uint8)
    tiles[...] = smear_tiles(period, period, options.seed)
    places = raster(side, side)
    scan = slide.Tiles([tiles[row, column] for row, column in places % period], places * TILE * PIXEL_UM)
    megapixels = side**2 * np.prod(TILE) / 1e6
    yield f"slide.analyze, {megapixels:.0f} megapixels", lambda: slide.analyze(scan, device=name, pixel_um=PIXEL_UM)

    study = arrays(100 if options.quick else 324, options.seed)
    limits = {"max_channels": 2} if options.quick else {}
    yield f"spectra.search, {len(study.labels)} sites", lambda: spectra.search(study, name, **limits)
