"""Every kernel of the pipeline on a small fixed stack, for comparing one device with another."""

import numpy as np

from gpupath.device import Device
from gpupath.volume.measure.features import measure_nuclei
from gpupath.volume.nuclei import segment
from gpupath.volume.settings import Settings
from gpupath.volume.simulation.tissue import simulate_stack


def self_check(device: Device) -> dict[str, np.ndarray]:
    """The supervoxels, nuclei and ellipsoids of a simulated stack, on the host."""
    image, truth, spacing_um = simulate_stack(0, (16, 48, 48), spacing_um=(1.5, 1.0, 1.0))
    found = segment(device.upload(image), spacing_um, Settings(diameter_um=9, polarity="dark"))
    return {
        "supervoxels": device.download(found.supervoxels),
        "nuclei": device.download(found.nuclei),
        "ellipsoids": np.nan_to_num(measure_nuclei(device.upload(truth), spacing_um, {"": image}).to_numpy(float)),
    }
