"""Every kernel of the pipeline on a small fixed slide, for comparing one device with another."""

import numpy as np

from gpupath.device import Device
from gpupath.slide.objects import detect_objects, measure_objects
from gpupath.slide.reading import read
from gpupath.slide.stitch.registration import register_tiles


def self_check(device: Device) -> dict[str, np.ndarray]:
    """The slide-map, registered halves, labels and features of two cells that overlap, one alone, and a speck."""
    y, x = np.mgrid[:180, :270]
    density = np.random.default_rng(0).normal(0, 0.01, y.shape)
    for row, column, radius, stain in [(60, 60, 42, 0.3), (110, 95, 38, 0.2), (90, 205, 45, 0.25), (165, 20, 4, 0.8)]:
        distance = np.hypot(y - row, x - column)
        density += stain * (distance < radius) + 0.9 * (distance < radius / 5)
    image = device.upload(220 * np.exp(-density[..., None] * [0.7, 1.2, 1.0]), np.uint8)
    labels = detect_objects(image, pixel_um=0.5)
    tiles = register_tiles([image[:, :160], image[:, 110:]], np.array([[0, 0], [4, 104]]))
    return {
        "tiles": tiles[["y_px", "x_px"]].to_numpy().round().astype(int),
        "slide-map": device.download(read(image, pixel_um=0.5).region(0, 180, 0, 270, device)),
        "objects": device.download(labels),
        "features": measure_objects(image, labels, pixel_um=0.5).to_numpy(float),
    }
