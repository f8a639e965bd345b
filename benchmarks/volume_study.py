"""Simulated 15 + 15 studies: accuracy from found nuclei beside that from the true ones, from 2-D, and by chance.

A study takes 30 stacks, so they are smaller than the paper's 80 x 512 x 512, at the same spacing.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from common import arguments, record

from gpupath import Validation, volume
from gpupath.io.manifest import Row
from gpupath.learn import folds
from gpupath.pipeline.study import labels_and_subjects
from gpupath.volume.classify.validation import BASELINE, Measured, validate
from gpupath.volume.simulation.study import CLASSES, simulate_subject

SHAPE = (48, 224, 224)
GIVEN = {"diameter_um": 9, "polarity": "dark"}
"""As `train` settles them for these stacks."""
STUDIES, SHUFFLES = 4, 5


def measured(simulation: volume.Simulation, device: str) -> list[tuple[Measured, ...]]:
    """Each subject as measured from its image, and from its true nuclei."""
    subjects = []
    for label in CLASSES:
        for number in range(1, simulation.subjects + 1):
            image, truth, spacing_um = simulate_subject(simulation, label, number)
            row = Row(Path(), "", label, f"{label} {number}")
            results = [
                volume.analyze(image, None, device, spacing_um=spacing_um, nuclei=n, **GIVEN) for n in (None, truth)
            ]
            subjects.append(tuple(Measured.of(row, result) for result in results))
    return subjects


def validated(study: list[Measured], every_pair: bool = True) -> Validation:
    labels, subjects = labels_and_subjects([each.row for each in study])
    pairs = every_pair and folds.leave_pair_out(labels, subjects, most=225)
    return validate("", pairs or folds.grouped(labels, subjects, 5), lambda _: study, volume.Settings().margin)


def shuffled(study: list[Measured], rng: np.random.Generator) -> list[Measured]:
    labels = rng.permutation([each.row.label for each in study]).tolist()
    return [replace(each, row=replace(each.row, label=label)) for each, label in zip(study, labels, strict=True)]


def main() -> None:
    options = arguments(__doc__)
    studies, subjects, shuffles = (1, 4, 2) if options.quick else (STUDIES, 15, SHUFFLES)
    rng, figures, chance, withheld = np.random.default_rng(options.seed), [], [], []
    for seed in range(options.seed, options.seed + studies):
        simulation = volume.Simulation(seed=seed, subjects=subjects, shape=SHAPE)
        found, true = map(list, zip(*measured(simulation, options.device), strict=True))
        ours = validated(found)
        figures.append([100 * each.balanced_accuracy for each in (ours, validated(true), ours.others[BASELINE])])
        withheld.append([100 * ours.indeterminate_share, 100 * ours.determinate_accuracy])
        chance += [100 * validated(shuffled(found, rng), every_pair=False).balanced_accuracy for _ in range(shuffles)]

    found, true, flat = np.transpose(figures)
    for name, each in (("found nuclei", found), ("true nuclei", true), ("found nuclei, 2-D baseline", flat)):
        record(f"simulated {subjects} + {subjects}: {name}", each.mean(), "%", note=f"by seed {each.round(1)}")
    note = f"by seed {(true - found).round(1)}; {SHAPE} voxels a stack"
    record("  short of the true nuclei's accuracy", (true - found).mean(), "points", at_most=1, note=note)
    share, rest = np.mean(withheld, axis=0)
    record("  indeterminate", share, "%", note=f"{rest:.1f} % of the rest are right")
    note = f"standard error {np.std(chance) / np.sqrt(len(chance)):.1f}, {len(chance)} shuffles in 5 folds"
    record("  shuffled labels", np.mean(chance), "%", at_most=55, note=note)


if __name__ == "__main__":
    main()
