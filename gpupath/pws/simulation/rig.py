"""What simulated instruments see, and the made-up specimen that a live run rehearses on."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from gpupath.io.files import PathLike
from gpupath.io.store.recording import Header
from gpupath.pipeline import acquisition
from gpupath.pipeline.acquisition import SPECIMEN, Scene, Step
from gpupath.pws.acquisition import Plan
from gpupath.pws.cubes import Specimen, sweep
from gpupath.pws.route import Target
from gpupath.pws.settings import Simulation
from gpupath.pws.simulation import optics

_REHEARSED_SHAPE = (32, 32)
_TILT_UM = 2.5
"""How far a cell's focus may lie from the plan's."""
_EMPTY_EVERY = 4
"""Every fourth cell has been washed off, so that a run has to go on to further ones."""


def rehearsal(plan: Plan, header: Header) -> Specimen:
    """One small cube like those of the rig."""
    rng, wavelengths = np.random.default_rng(0), sweep(*plan.sweep_nm)
    cell = optics.as_cube(rng, optics.draw_cell(rng, _REHEARSED_SHAPE, wavelengths_nm=wavelengths)[0], wavelengths)
    bare = optics.bare_glass(rng, _REHEARSED_SHAPE, wavelengths)
    counts = cell.counts.astype(np.promote_types(header.dtype, np.uint16))
    return Specimen([replace(cell, counts=counts, pixel_um=plan.pixel_um)], replace(bare, pixel_um=plan.pixel_um))


def scene(plan: Plan, simulation: Simulation, number: int, frame_shape: tuple[int, ...]) -> Scene:
    """What the simulated instruments see of the `number`th slide: a cell at most of the plan's places, else glass."""
    seed, wavelengths = [simulation.seed, len(optics.CLASSES), number], sweep(*plan.sweep_nm)
    rng, label = np.random.default_rng(seed), optics.CLASSES[(number - 1) % len(optics.CLASSES)]
    fluctuation = optics.subject_fluctuation(rng, label, simulation.difference)
    places = {(cell.x_um, cell.y_um): n for n, cell in enumerate(plan.cells, 1) if n % _EMPTY_EVERY}

    @lru_cache(1)
    def cell_at(n: int) -> tuple[np.ndarray, float]:
        own = np.random.default_rng([*seed, n])
        reflectance = optics.draw_cell(own, frame_shape, fluctuation, wavelengths_nm=wavelengths)[0]
        return reflectance, plan.z_um + own.uniform(-_TILT_UM, _TILT_UM)

    def look(step: Step) -> tuple[np.ndarray, dict[str, float]]:
        plane = [int(np.abs(wavelengths - float(step["wavelength_nm"])).argmin())]
        reflectance, defocus_um = np.ones((1, *frame_shape), np.float32), 0.0
        if step["target"] == SPECIMEN and (n := places.get((float(step["x_um"]), float(step["y_um"])))):
            cube, focus_um = cell_at(n)
            reflectance, defocus_um = cube[plane], float(step["z_um"]) - focus_um
        return optics.photograph(rng, reflectance, wavelengths[plane], defocus_um)[0], {}

    return look


def write_rig(folder: PathLike, simulation: Simulation) -> Path:
    """Write the `rig.toml` of a simulated microscope that gives cubes like those of `simulation`."""
    plan = Plan(
        pixel_um=optics.PIXEL_UM,
        dark_counts=optics.DARK_COUNTS,
        z_um=100,
        reference_um=(-5000, 0),
        offset_um=(-8, 12),
        enough=simulation.cells,
        cells=tuple(Target(x_um=200 * (n % 10), y_um=200 * (n // 10)) for n in range(2 * simulation.cells)),
    )
    instruments = {
        "camera": {"frame": "FETC?", "shape": [simulation.side_px] * 2, "dtype": "uint16", "byte_order": "little"},
        "filter": {"set": "CONF:WAVELENGTH_NM {wavelength_nm}", "limits": {"wavelength_nm": [420, 730]}},
        "xy_stage": {
            "set": "CONF:X_UM {x_um};:CONF:Y_UM {y_um}",
            "limits": {"x_um": [-37_500, 37_500], "y_um": [-12_500, 12_500]},
        },
        "z_stage": {"set": "CONF:Z_UM {z_um}", "limits": {"z_um": [0, 200]}},
    }
    kept = simulation.model_dump(include={"seed", "difference"})
    return acquisition.write_simulated_rig(folder, plan, kept, instruments)
