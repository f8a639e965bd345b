"""The simulated full-size work that gpu_kernels.py times and gpu_traffic.py counts."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from slide_speed import PIXEL_UM, STEP, TILE, overlapping_tiles, pinned_scan, smear_tiles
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

    period, side = (1, 2) if options.quick else (2, 12)
    megapixels = side**2 * np.prod(TILE) / 1e6
    for kind, make, step in (("that abut", smear_tiles, TILE), ("with 10 % overlap", overlapping_tiles, STEP)):
        scan = pinned_scan(make(period, period, options.seed), step, side, on)
        title = f"slide.analyze, {megapixels:.0f} megapixels of tiles {kind}"
        yield title, partial(slide.analyze, scan, device=name, pixel_um=PIXEL_UM)

    study = arrays(100 if options.quick else 324, options.seed)
    limits = {"max_channels": 2} if options.quick else {}
    yield f"spectra.search, {len(study.labels)} sites", lambda: spectra.search(study, name, **limits)
