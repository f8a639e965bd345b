"""How well nuclei are found: on the real development sets, on simulated CARS, and by a selector that was taught."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import h5py
import numpy as np
import pandas as pd
import tifffile
from common import arguments, record
from scipy import ndimage, optimize

from gpupath import device
from gpupath.volume import measure_nuclei
from gpupath.volume.nuclei import NucleusSettings, Segmentation, segment
from gpupath.volume.selector import Selector, examples_from_labels
from gpupath.volume.simulation import tissue
from gpupath.volume.simulation.tissue import SEMI_MAJOR_UM, simulate_stack

TARGETS = {"embryo": 0.88, "plant": 0.87, "worm": 0.97, "label_free": 0.80, "simulated CARS": 0.95}
NEAR_UM = 2.5


class Case(NamedTuple):
    image: np.ndarray
    truth: np.ndarray
    """A label image (z, y, x), or centroids (nucleus, 3) in voxels."""
    spacing_um: tuple[float, ...]
    diameter_um: float
    polarity: str

    def segment(self, on: device.Device, diameter: float = 1.0, **settings: Any) -> Segmentation:
        given = {"diameter_um": diameter * self.diameter_um, "polarity": self.polarity, **settings}
        return segment(on.upload(self.image), self.spacing_um, NucleusSettings.parse(given))


class Matches(NamedTuple):
    found: np.ndarray
    true: np.ndarray
    """The ids of each matched pair."""
    false: np.ndarray
    missed: np.ndarray


def real_sets(folder: Path) -> dict[str, list[Case]]:
    read = tifffile.imread
    embryo = [
        Case(read(path), read(folder / "embryo/labels" / path.name), (1.75, 0.8, 0.8), 15, "bright")
        for path in sorted((folder / "embryo/images").glob("*.tif"))
    ]
    with h5py.File(folder / "plant/1135_mini.h5") as file:
        plant = Case(file["raw"][()], file["label"][()], tuple(file["raw"].attrs["element_size_um"]), 3.5, "bright")
    centroids = pd.read_csv(folder / "worm/t100_centroids.csv")[["z", "y", "x"]].to_numpy()
    worm = Case(read(folder / "worm/t100.tif"), centroids, (1, 0.25, 0.25), 4, "bright")
    image, mask = (read(folder / f"label_free/HPDE_2DG_10n_{name}.tiff")[None] for name in ("photons", "mask_nuclei"))
    return {
        "embryo": embryo,
        "plant": [plant],
        "worm": [worm],
        "label_free": [Case(image, mask, (1, 1, 1), 10, "dark")],
    }


def simulated(seed: int, count: int, shape: tuple[int, int, int]) -> list[Case]:
    labels = list(SEMI_MAJOR_UM)
    return [Case(*simulate_stack(seed + k, shape, labels[k % 2]), 9, "dark") for k in range(count)]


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


def with_few_photons(case: Case, rng: np.random.Generator) -> Case:
    """Keeps one photon in 40."""
    return case._replace(image=rng.binomial(case.image, 1 / 40))


def sparse_planes(seed: int, count: int) -> list[Case]:
    """Single planes with a tenth of the usual nuclei, about two each."""
    with mock.patch.object(tissue, "_UM3_A_NUCLEUS", 10 * tissue._UM3_A_NUCLEUS):
        return simulated(seed, count, (1, 256, 256))


def match(found: Segmentation, case: Case) -> Matches:
    """One to one: at IoU above 0.5, or for centroids within `NEAR_UM`."""
    labels, truth = device.to_host(found.nuclei), case.truth
    ids = np.flatnonzero(np.bincount(labels.ravel())[1:]) + 1
    if truth.ndim == 2:
        centres = np.reshape(ndimage.center_of_mass(labels > 0, labels, ids), (-1, 3))
        far = np.linalg.norm((centres[:, None] - truth) * case.spacing_um, axis=2) > NEAR_UM
        rows, columns = optimize.linear_sum_assignment(far)
        near = ~far[rows, columns]
        ours, theirs, true_ids = ids[rows[near]], columns[near], np.arange(len(truth))
    else:
        either, width = (labels > 0) | (truth > 0), int(truth.max()) + 1
        shared = np.bincount(labels[either] * width + truth[either], minlength=(labels.max() + 1) * width)
        shared = shared.reshape(-1, width)
        ours, theirs = np.argwhere((3 * shared > shared.sum(axis=1)[:, None] + shared.sum(axis=0))[1:, 1:]).T + 1
        true_ids = np.flatnonzero(shared.sum(axis=0)[1:]) + 1
    return Matches(ours, theirs, np.setdiff1d(ids, ours), np.setdiff1d(true_ids, theirs))


def errors(matches: Sequence[Matches]) -> int:
    return sum(len(each.false) + len(each.missed) for each in matches)


def f1(matches: Sequence[Matches]) -> float:
    right = 2 * sum(len(each.true) for each in matches)
    return right / (right + errors(matches))


def axis_ratios(found: Segmentation, case: Case, pairs: Matches) -> pd.DataFrame:
    """Found over true length of each axis, for the matched nuclei."""
    axes = ["major_axis_um", "middle_axis_um", "minor_axis_um"]
    ours, theirs = (measure_nuclei(each, case.spacing_um).set_index("id")[axes] for each in (found.nuclei, case.truth))
    return ours.loc[pairs.found].reset_index(drop=True) / theirs.loc[pairs.true].reset_index(drop=True)


def teach(name: str, cases: list[Case], teacher: int, on: device.Device) -> None:
    """Learn from one stack's label image, and find the nuclei of the others."""
    found = [case.segment(on) for case in cases]
    selector = Selector.fit([examples_from_labels(found[teacher].candidates, cases[teacher].truth)])
    others = [k for k in range(len(cases)) if k != teacher]
    before = [match(found[k], cases[k]) for k in others]
    after = [match(found[k].reselect(selector), cases[k]) for k in others]
    note = f"automatic {f1(before):.3f}; {errors(before)} errors become {errors(after)}"
    record(f"F1 after one label image, {name}", f1(after), note=note)


def main() -> None:
    options = arguments(__doc__)
    on, rng = device.choose(options.device).device, np.random.default_rng(options.seed)
    sets = real_sets(options.data / "volume") if options.data else {}
    sets["simulated CARS"] = cars = simulated(
        options.seed, *((2, (24, 128, 128)) if options.quick else (4, (48, 256, 256)))
    )
    variations: dict[str, dict[str, Any]] = {
        "diameter 25 % low": {"diameter": 0.75},
        "diameter 25 % high": {"diameter": 1.25},
        "no entropy": {"entropy_weight": 0},
        **{f"{levels} entropy levels": {"entropy_levels": levels} for levels in (4, 32)},
        "supervoxels not iterated": {"max_iterations": 1},
    }
    for name, cases in sets.items():
        matches = [match(case.segment(on), case) for case in cases]
        nuclei = sum(len(each.true) + len(each.missed) for each in matches)
        note = f"{nuclei} nuclei" + ", development data" * (cases is not cars)
        record(f"nuclei F1, {name}", f1(matches), at_least=TARGETS[name], note=note)
        for what, settings in {} if options.quick else variations.items():
            record(f"  {what}", f1([match(case.segment(on, **settings), case) for case in cases]))

    ratios = pd.concat(axis_ratios(case.segment(on), case, pairs) for case, pairs in zip(cars, matches, strict=True))
    for axis, values in ratios.items():
        record(f"simulated CARS: {axis}, found over true", values.median(), note=f"median; s.d. {values.std():.3f}")

    for name, planes in (
        ("", simulated(options.seed, 20, (1, 256, 256))),
        ("sparse ", sparse_planes(options.seed, 40)),
    ):
        matches = [match(case.segment(on), case) for case in planes]
        right, false, missed = (sum(map(len, column)) for column in list(zip(*matches, strict=True))[1:])
        record(f"nuclei F1, simulated {name}planes", f1(matches), note=f"{right} right, {false} false, {missed} missed")

    if "embryo" in sets:
        teach("embryo", sets["embryo"], int(np.argmax([case.truth.max() for case in sets["embryo"]])), on)
    for name, harden in (("vacuoles", with_vacuoles), ("few photons", with_few_photons)):
        teach(f"simulated CARS with {name}", [harden(case, rng) for case in cars], 0, on)


if __name__ == "__main__":
    main()
