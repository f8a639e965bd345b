"""A simulated study on the disk, in the folders that pwspy reads."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpupath import progress
from gpupath.io.annotations import write_label_image
from gpupath.io.files import PathLike
from gpupath.io.images.stacks import write_stack
from gpupath.io.store.atomic import new_folder
from gpupath.io.tables.delimited import write_table
from gpupath.keywords import takes
from gpupath.pws.cubes import Cube
from gpupath.pws.reading import CELLS, METADATA
from gpupath.pws.settings import Simulation
from gpupath.pws.simulation import optics
from gpupath.pws.simulation.rig import write_rig

_SPACING_UM = (optics.PIXEL_UM,) * 2


@takes(simulation=Simulation)
def simulate(folder: PathLike, **options: Any) -> Path:
    """Write a simulated study into a new folder, and give its `manifest.csv`. Options are those of `Simulation`.

    Each cell's folder has its true outline as `ROI_true.tif`, and each slide's `cells.csv` says which are suitable.

    Example:
        >>> model = pws.train(pws.simulate("study", subjects=8))
    """
    simulation = Simulation.parse(options)
    folder, rows = new_folder(folder), []
    shape, suitable = (simulation.side_px,) * 2, [True] * simulation.cells + [False] * simulation.unsuitable
    subjects = [(label, number) for label in optics.CLASSES for number in range(1, simulation.subjects + 1)]
    for label, number in progress.track(subjects, "Simulating slides"):
        subject = f"sim{simulation.seed}-{label}-{number:02d}"
        rng = np.random.default_rng([simulation.seed, optics.CLASSES.index(label), number])
        fluctuation, slide = optics.subject_fluctuation(rng, label, simulation.difference), folder / subject
        write_cube(slide / "Reference", optics.bare_glass(rng, shape))
        cells = pd.DataFrame({"cube": [f"Cell{n + 1}" for n in range(len(suitable))], "suitable": suitable})
        for name, fit in cells.itertuples(index=False):
            reflectance, mask = optics.draw_cell(rng, shape, fluctuation, fit)
            write_cube(slide / name, optics.as_cube(rng, reflectance))
            write_label_image(slide / name / "ROI_true.tif", mask.view(np.uint8), _SPACING_UM, simulated=True)
        write_table(cells, slide / CELLS)
        rows.append({"path": subject, "label": label, "subject": subject})
    write_rig(folder, simulation)
    write_table(pd.DataFrame(rows), folder / "manifest.csv")
    return folder / "manifest.csv"


def write_cube(folder: Path, cube: Cube) -> None:
    """Write a simulated cube as one of pwspy's folders."""
    metadata = {
        "system": "simulated",
        "time": "01-01-2000 12:00:00",
        "wavelengths": np.asarray(cube.wavelengths_nm).tolist(),
        "exposure": cube.exposure_ms,
        "darkCounts": cube.dark_counts,
        "linearityPoly": list(cube.linearity),
        "pixelSizeUm": cube.pixel_um,
        "binning": 1,
    }
    write_stack(folder / "PWS" / "pws.tif", cube.counts, _SPACING_UM, simulated=True)
    (folder / "PWS" / METADATA).write_text(json.dumps(metadata), encoding="utf-8")
