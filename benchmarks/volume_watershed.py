"""`find_nuclei` beside a threshold and watershed, binned alike: the time of each, and its F1 at IoU 0.5.

Each of the peer's steps is the fastest that OpenCV, SciPy, ITK or scikit-image offers: SciPy's chamfer distance takes a
tenth of the time of ITK's exact one, and scikit-image's masked flood half of ITK's. Its settings are the best of a grid
on the very stack that is scored, where gpupath has its defaults.
"""

from itertools import product

import cv2
import numpy as np
from common import arguments, record, seconds
from scipy import ndimage
from skimage.segmentation import watershed
from volume_sets import Case, f1, match, simulated

from gpupath import volume
from gpupath.volume.segment.working import Grid

SIGMAS, UPPER_LEVELS, CORES = (0.7, 1.0), (0.76, 0.8, 0.84), (2, 3)
"""The smoothing in binned voxels; a nucleus's greatest share of the cytoplasm's light; and a marker's least depth."""
AIR, SMALLEST = 0.35, 0.4
"""The share of the cytoplasm's light under which there is no nucleus, and the least share of a typical volume."""


def blurred(stack: np.ndarray, sigma: float) -> np.ndarray:
    across = np.stack([cv2.GaussianBlur(plane, (0, 0), sigma) for plane in stack])
    along = cv2.GaussianBlur(across.reshape(len(stack), -1), (1, 2 * round(2 * sigma) + 1), 0, sigmaY=sigma)
    return along.reshape(stack.shape)


def peer(case: Case, sigma: float, upper: float, core: int) -> np.ndarray:
    grid, (_, height, width) = Grid.of(case.image.shape, case.spacing_um, case.diameter_um), case.image.shape
    small = (width // grid.bins[2], height // grid.bins[1])
    binned = np.stack([cv2.resize(plane, small, interpolation=cv2.INTER_AREA) for plane in case.image])
    light = blurred(binned.astype(np.float32), sigma)
    light /= np.quantile(light[:, ::4, ::4], 0.6, axis=(1, 2), keepdims=True).astype(np.float32)
    mask = (light > AIR) & (light < upper)
    depth = ndimage.distance_transform_cdt(mask, "taxicab")
    labels = watershed(-depth, ndimage.label(depth > core)[0], mask=mask)
    large = np.bincount(labels[mask], minlength=labels.max() + 1) > SMALLEST * 4 / 3 * np.pi * grid.scale.prod()
    labels = (np.arange(len(large), dtype=np.int32) * large)[labels]
    nuclei = np.empty(case.image.shape, np.int32)
    for plane, enlarged in zip(labels, nuclei, strict=True):
        cv2.resize(plane, (width, height), enlarged, interpolation=cv2.INTER_NEAREST)
    return nuclei


def ours(case: Case) -> np.ndarray:
    return volume.find_nuclei(case.image, case.spacing_um, diameter_um=case.diameter_um, polarity=case.polarity)


def main() -> None:
    options = arguments(__doc__)
    (case,) = simulated(options.seed, 1, (40, 160, 160) if options.quick else (80, 512, 512))
    best = max(product(SIGMAS, UPPER_LEVELS, CORES), key=lambda each: f1([match(peer(case, *each), case)]))
    record("simulated CARS: find_nuclei, F1", f1([match(ours(case), case)]))
    record("  the watershed, F1", f1([match(peer(case, *best), case)]), note=f"sigma, level and core: {best}")
    mine, theirs = seconds(lambda: ours(case)), seconds(lambda: peer(case, *best))
    record("  speed against the watershed", theirs / mine, "x", note=f"{mine:.2f} s against {theirs:.2f} s")


if __name__ == "__main__":
    main()
