"""A simulated study of Pap-stained smears: tiles as a microscope would save them, with true outlines."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tifffile

from gpupath import progress
from gpupath.device import CPU, threads
from gpupath.io.annotations import write_outlines
from gpupath.io.files import PathLike
from gpupath.io.images.tiffs import ome_metadata
from gpupath.io.outlines import Outline
from gpupath.io.store.atomic import new_folder, whole
from gpupath.io.tables.delimited import write_table
from gpupath.keywords import takes
from gpupath.slide.settings import Simulation
from gpupath.slide.simulation.rig import write_rig
from gpupath.slide.simulation.scanning import simulated_slide


@takes(simulation=Simulation)
def simulate(folder: PathLike, **options: Any) -> Path:
    """Write a simulated study, and give its manifest.

    Each slide is a folder of tiles with `positions.csv` and a blank, and a GeoJSON of its objects' true outlines.

    Args:
        folder: A new or empty folder.

    Example:
        >>> model = slide.train(slide.simulate("study", subjects=5, objects=60))
    """
    simulation = Simulation.parse(options)
    root = new_folder(folder)
    names = [f"sim{simulation.seed}-slide{index:02d}" for index in range(simulation.subjects)]
    batches = np.array_split(np.arange(len(names)), -(-len(names) // threads.count()))
    for batch in progress.track(batches, "Simulating slides"):
        CPU.map(lambda index: _write_slide(root / names[index], simulation, index), batch.tolist())
    manifest = pd.DataFrame({"path": names, "subject": names, "annotations": [f"{name}.geojson" for name in names]})
    write_rig(root, simulation)
    write_table(manifest, root / "manifest.csv")
    return root / "manifest.csv"


def _write_slide(folder: Path, simulation: Simulation, index: int) -> None:
    tiles, smear = simulated_slide(simulation, index)
    files = [f"tile_{number:04d}.ome.tif" for number in range(len(tiles.images))]
    for file, image in [*((file, tiles.images[n]) for n, file in enumerate(files)), ("blank.ome.tif", tiles.blank)]:
        metadata = ome_metadata("YXS", [simulation.pixel_um] * 2, simulated=True)
        with whole(folder / file) as draft:
            tifffile.imwrite(draft, image, ome=True, photometric="rgb", metadata=metadata)
    y_um, x_um = tiles.positions_um.T
    write_table(pd.DataFrame({"file": files, "x_um": x_um, "y_um": y_um}), folder / "positions.csv")
    outlines = (
        Outline([[ring]], "suitable" if kind == "isolated" else "unsuitable", name=f"simulated {kind}")
        for ring, kind in zip(smear.outlines, smear.kinds, strict=True)
    )
    write_outlines(folder.with_suffix(".geojson"), outlines, complete=True)
