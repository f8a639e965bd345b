"""The labelled stacks that nuclei are measured against, real and simulated, and how found nuclei are matched."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import h5py
import numpy as np
import pandas as pd
import tifffile
from scipy import ndimage, optimize

from gpupath import device
from gpupath.volume.nuclei import NucleusSettings, Segmentation, segment
from gpupath.volume.simulation import tissue

NEAR_UM = 2.5
FOLDERS = {
    "embryo": ((1.75, 0.8, 0.8), 15, "bright"),
    "microct": ((1, 1, 1), 13, "dark"),
    "organoid": ((5, 0.65, 0.65), 11, "bright"),
    "colon": ((0.21, 0.21, 0.21), 7, "bright"),
    "hela": ((1, 1, 1), 22, "bright"),
}
"""The spacing, the diameter and the polarity that each set comes with."""
UNLABELLED_MARGIN = {"hela": 25}
"""Pixels along the border in which the Cell Tracking Challenge need not label a nucleus."""


class Case(NamedTuple):
    image: np.ndarray
    truth: np.ndarray
    """A label image (z, y, x), or centroids (nucleus, 3) in voxels."""
    spacing_um: tuple[float, ...]
    diameter_um: float
    polarity: str

    def segment(self, on: device.Device = device.CPU, diameter: float = 1.0, **settings: Any) -> Segmentation:
        given = {"diameter_um": diameter * self.diameter_um, "polarity": self.polarity, **settings}
        return segment(on.upload(self.image), self.spacing_um, NucleusSettings.parse(given))


class Matches(NamedTuple):
    found: np.ndarray
    true: np.ndarray
    """The ids of each matched pair."""
    false: np.ndarray
    missed: np.ndarray


def real_sets(folder: Path) -> dict[str, list[Case]]:
    def read(path: Path) -> np.ndarray:
        image = tifffile.imread(path)
        return image.reshape((1, *image.shape)[-3:])

    sets = {
        name: [
            Case(read(path), read(folder / name / "labels" / path.name).astype(np.int32), *given)
            for path in sorted((folder / name / "images").glob("*.tif"))
        ]
        for name, given in FOLDERS.items()
    }
    with h5py.File(folder / "plant/1135_mini.h5") as file:
        plant = Case(file["raw"][()], file["label"][()], tuple(file["raw"].attrs["element_size_um"]), 3.5, "bright")
    centroids = pd.read_csv(folder / "worm/t100_centroids.csv")[["z", "y", "x"]].to_numpy()
    worm = Case(read(folder / "worm/t100.tif"), centroids, (1, 0.25, 0.25), 4, "bright")
    image, mask = (read(folder / f"label_free/HPDE_2DG_10n_{name}.tiff") for name in ("photons", "mask_nuclei"))
    return sets | {"plant": [plant], "worm": [worm], "label_free": [Case(image, mask, (1, 1, 1), 10, "dark")]}


def simulated(seed: int, count: int, shape: tuple[int, int, int], **options: Any) -> list[Case]:
    labels = list(tissue.SEMI_MAJOR_UM)
    return [Case(*tissue.simulate_stack(seed + k, shape, labels[k % 2], **options), 9, "dark") for k in range(count)]


def simulated_sets(seed: int, quick: bool = False) -> dict[str, list[Case]]:
    count, shape, plane = (2, (24, 128, 128), (1, 256, 256)) if quick else (4, (40, 192, 192), (1, 256, 256))
    rng, cars = np.random.default_rng(seed), simulated(seed, count, shape)
    with mock.patch.object(tissue, "_UM3_A_NUCLEUS", 10 * tissue._UM3_A_NUCLEUS):
        sparse = simulated(seed + 200, 5 * count, plane) + simulated(seed + 300, 2, shape)
    return {
        "simulated CARS": cars,
        "simulated, a third long, bent or lobed": simulated(seed + 50, count, shape, irregular_share=1 / 3),
        "simulated, few photons": [with_few_photons(case, rng, (40, 15)[k // 2 % 2]) for k, case in enumerate(cars)],
        "simulated planes": simulated(seed + 100, 4 * count, plane),
        "simulated, a tenth of the nuclei": sparse,
    }


def with_few_photons(case: Case, rng: np.random.Generator, one_in: int) -> Case:
    return case._replace(image=rng.binomial(case.image, 1 / one_in).astype(np.uint16))


def with_vacuoles(case: Case, rng: np.random.Generator) -> Case:
    """Adds as many round dim spots as there are nuclei, 4 to 9 um wide, and 0.35 to 0.55 as bright as the cytoplasm."""
    light, taken = np.ones(case.image.shape, np.float32), case.truth > 0
    z, y, x = np.ix_(*(np.arange(n) * size for n, size in zip(light.shape, case.spacing_um, strict=True)))
    for _ in range(case.truth.max()):
        for _attempt in range(20):
            centre, radius = rng.uniform(0, [z.max(), y.max(), x.max()]), rng.uniform(2, 4.5)
            spot = (z - centre[0]) ** 2 + (y - centre[1]) ** 2 < radius**2 - (x - centre[2]) ** 2
            if not taken[spot].any():
                light[spot], taken[spot] = rng.uniform(0.35, 0.55), True
                break
    return case._replace(image=rng.binomial(case.image, ndimage.gaussian_filter(light, 0.8).clip(0, 1)))


def match(nuclei: Any, case: Case, iou: float = 0.5) -> Matches:
    """One to one: above this IoU, or for centroids within `NEAR_UM`."""
    labels, truth = device.to_host(nuclei), case.truth
    if truth.ndim == 2:
        ids, true_ids = np.unique(labels[labels > 0]), np.arange(len(truth))
        centres = np.reshape(ndimage.center_of_mass(labels > 0, labels, ids), (-1, 3))
        fitting = np.linalg.norm((centres[:, None] - truth) * case.spacing_um, axis=2) <= NEAR_UM
    else:
        either, width = (labels > 0) | (truth > 0), int(truth.max()) + 1
        shared = np.bincount(labels[either] * width + truth[either], minlength=(labels.max() + 1) * width)
        shared = shared.reshape(-1, width)
        ids, true_ids = (np.flatnonzero(shared.sum(axis=axis)[1:]) + 1 for axis in (1, 0))
        fitting = (shared > iou * (shared.sum(axis=1)[:, None] + shared.sum(axis=0) - shared))[np.ix_(ids, true_ids)]
    rows, columns = optimize.linear_sum_assignment(~fitting)
    ours, theirs = ids[rows[fitting[rows, columns]]], true_ids[columns[fitting[rows, columns]]]
    return Matches(ours, theirs, np.setdiff1d(ids, ours), np.setdiff1d(true_ids, theirs))


def of_whole_nuclei(matches: Matches, nuclei: Any, case: Case) -> Matches:
    """Without those that the border cuts, which enter no stack's statistics."""

    def cut(labels: np.ndarray) -> np.ndarray:
        return np.concatenate([labels.take([0, -1], axis).ravel() for axis in range(len(labels) == 1, 3)])

    ours, theirs = cut(device.to_host(nuclei)), cut(case.truth)
    pairs = ~np.isin(matches.true, theirs)
    false, missed = np.setdiff1d(matches.false, ours), np.setdiff1d(matches.missed, theirs)
    return Matches(matches.found[pairs], matches.true[pairs], false, missed)


def errors(matches: Sequence[Matches]) -> int:
    return sum(len(each.false) + len(each.missed) for each in matches)


def f1(matches: Sequence[Matches]) -> float:
    right = 2 * sum(len(each.true) for each in matches)
    return right / max(right + errors(matches), 1)
