"""Every kernel of the pipeline on a small fixed cube, for comparing one device with another."""

import numpy as np

from gpupath.device import Device
from gpupath.pws.maps import Analyzer
from gpupath.pws.simulation import optics


def self_check(device: Device) -> dict[str, np.ndarray]:
    """The maps of a simulated cell, on the host."""
    rng, shape = np.random.default_rng(0), (24, 24)
    reflectance, cell = optics.draw_cell(rng, shape)
    maps = Analyzer(optics.bare_glass(rng, shape), device=device.name)(optics.as_cube(rng, reflectance))
    return {name: np.nan_to_num(device.download(each)[cell]) for name, each in maps._asdict().items()}
