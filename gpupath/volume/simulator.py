"""A simulated study on the disk."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpupath import progress
from gpupath.device import CPU
from gpupath.io.annotations import write_label_image
from gpupath.io.files import PathLike, new_folder
from gpupath.io.stacks import write_stack
from gpupath.io.tables import write_table
from gpupath.volume.settings import Simulation
from gpupath.volume.tissue import BIT_DEPTH, SEMI_MAJOR_UM, Tissue, simulate_stack

CLASSES = tuple(SEMI_MAJOR_UM)


def simulate_subject(simulation: Simulation, label: str, number: int) -> Tissue:
    """The stack of the `number`th subject of a class. A study counts its own from 1 to `simulation.subjects`."""
    voxels = math.prod(simulation.shape)
    CPU.require(int(voxels * (20 + 8 * math.prod(simulation.spacing_um))), f"Simulating {simulation.shape} voxels")
    seed = np.random.SeedSequence([simulation.seed, CLASSES.index(label), number])
    return simulate_stack(seed, simulation.shape, label, simulation.spacing_um)


def simulate(folder: PathLike, **options: Any) -> Path:
    """Write a simulated study into a new folder, and give its `manifest.csv`. Options are those of `Simulation`.

    `true_nuclei.csv` beside it is the same study with each stack's true label image in the column `nuclei`.
    """
    from gpupath.volume.acquisition import write_rig

    simulation = Simulation.parse(options)
    folder, rows = new_folder(folder), []
    subjects = [(label, number) for label in CLASSES for number in range(1, simulation.subjects + 1)]
    for label, number in progress.track(subjects, "Simulating stacks"):
        subject = f"sim{simulation.seed}-{label}-{number:02d}"
        image, nuclei, spacing_um = simulate_subject(simulation, label, number)
        row = {"path": f"stacks/{subject}.ome.tif", "label": label, "subject": subject}
        rows.append(row | {"nuclei": f"nuclei/{subject}.ome.tif"})
        write_stack(folder / row["path"], image, spacing_um, bit_depth=BIT_DEPTH, simulated=True)
        write_label_image(folder / rows[-1]["nuclei"], nuclei, spacing_um, simulated=True)
    write_rig(folder, simulation)
    write_table(pd.DataFrame(rows), folder / "true_nuclei.csv")
    write_table(pd.DataFrame(rows).drop(columns="nuclei"), folder / "manifest.csv")
    return folder / "manifest.csv"
