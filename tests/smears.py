"""One small simulated smear, and tiles cut from it."""

from functools import cache

import numpy as np

from gpupath.slide.scan import grid_indices
from gpupath.slide.simulation.smear import draw_smear

TILE = np.array([160, 200])
SMALL = {"pixel_um": 1.0, "tile_shape": (256, 320)}
"""Options that make a simulated study quick."""


@cache
def _field():
    layers = [draw_smear((520, 640), 20, 1.0, seed).transmission / 248 for seed in range(3)]
    return np.round(240 * np.minimum(layers, 1).prod(axis=0)).astype(np.uint8)


def field():
    """Crowded enough that most edges of a tile cross a cell."""
    return _field().copy()


def vignette():
    y, x = np.meshgrid(np.linspace(-0.8, 1, TILE[0]), np.linspace(-1, 1, TILE[1]), indexing="ij")
    return (1 - 0.15 * (y**2 + x**2))[..., None] * [0.9, 1, 0.8]


def corners(overlap, serpentine=False, columns_first=False):
    """Of 3 x 3 tiles."""
    return grid_indices(3, 3, serpentine, columns_first) * np.round(TILE * (1 - overlap)).astype(int) + 16


def cut(places, image=None, light=1.0, noise=0.0):
    image, rng = field() if image is None else image, np.random.default_rng(0)
    tiles = [image[y : y + TILE[0], x : x + TILE[1]] * light for y, x in places]
    return [np.clip(np.round(tile + rng.normal(0, noise, tile.shape)), 0, 255).astype(np.uint8) for tile in tiles]


def whole(slide_map, *device):
    return slide_map.region(0, slide_map.shape[0], 0, slide_map.shape[1], *device)
