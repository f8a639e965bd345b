"""A simulated study of Pap-stained smears: tiles as a microscope would save them, with true outlines."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import tifffile

from gpupath import progress
from gpupath.device import CPU, threads
from gpupath.io.annotations import write_outlines
from gpupath.io.files import PathLike, new_folder, whole
from gpupath.io.outlines import Outline
from gpupath.io.tables import write_table
from gpupath.io.tiffs import ome_metadata
from gpupath.slide.scan import grid_indices
from gpupath.slide.settings import Simulation
from gpupath.slide.tiles import Tiles

if TYPE_CHECKING:
    from gpupath.slide.smear import Smear


def simulate(folder: PathLike, **options: Any) -> Path:
    """Write a simulated study into a new folder, and give its manifest. Options are `Simulation`.

    Each slide is a folder of tiles with `positions.csv` and a blank, and a GeoJSON of its objects' true outlines.
    """
    from gpupath.slide.acquisition import write_rig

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


def simulated_slide(simulation: Simulation, index: int = 0) -> tuple[Tiles, "Smear"]:
    """One slide of a study, in memory. The smear's outlines are in the pixels of the slide-map."""
    from gpupath.slide.smear import AREA_PER_OBJECT_UM2, draw_smear

    pixel_um, size = simulation.pixel_um, np.array(simulation.tile_shape)
    step = np.round(size * (1 - simulation.overlap)).astype(int)
    area = max(simulation.objects + 4, 8) * AREA_PER_OBJECT_UM2 / pixel_um**2
    rows = max(1, round((math.sqrt(area) - size[0]) / step[0]) + 1)
    columns = max(1, math.ceil((area / (size[0] + (rows - 1) * step[0]) - size[1]) / step[1]) + 1)
    corners = grid_indices(rows, columns, serpentine=True) * step
    height, width = (corners.max(axis=0) + size).tolist()
    smear = draw_smear((height, width), simulation.objects, pixel_um, (simulation.seed, index))

    positions_um = (corners + size / 2) * pixel_um
    errors_um = np.random.default_rng([simulation.seed, index, 3]).uniform(-1, 1, corners.shape)
    # An error that all tiles share only moves the slide, and no image could show it.
    errors_um -= errors_um.mean(axis=0)
    errors_um *= simulation.stage_error_um / max(1, np.abs(errors_um).max())
    images = [smear.capture(y_um, x_um, simulation.tile_shape) for y_um, x_um in positions_um + errors_um]
    return Tiles(images, positions_um, smear.blank(simulation.tile_shape), simulated=True), smear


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
