"""A simulated study on the disk."""

from pathlib import Path
from typing import Any

import pandas as pd

from gpupath import progress
from gpupath.io.annotations import write_label_image
from gpupath.io.files import PathLike
from gpupath.io.images.stacks import write_stack
from gpupath.io.store.atomic import new_folder
from gpupath.io.tables.delimited import write_table
from gpupath.keywords import takes
from gpupath.volume.settings import Simulation
from gpupath.volume.simulation.rig import write_rig
from gpupath.volume.simulation.subjects import CLASSES, simulate_subject
from gpupath.volume.simulation.tissue import BIT_DEPTH


@takes(simulation=Simulation)
def simulate(folder: PathLike, **options: Any) -> Path:
    """Write a simulated study into a new folder, and give its `manifest.csv`. Options are those of `Simulation`.

    `true_nuclei.csv` beside it is the same study with each stack's true label image in the column `nuclei`.
    """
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
