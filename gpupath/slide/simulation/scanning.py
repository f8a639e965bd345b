"""A simulated smear, scanned tile by tile."""

import math

import numpy as np

from gpupath.slide.scan import grid_indices
from gpupath.slide.settings import Simulation
from gpupath.slide.simulation.smear import AREA_PER_OBJECT_UM2, Smear, draw_smear
from gpupath.slide.stitch.tiles import Tiles


def simulated_slide(simulation: Simulation, index: int = 0) -> tuple[Tiles, Smear]:
    """One slide of a study, in memory. The smear's outlines are in the pixels of the slide-map."""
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
