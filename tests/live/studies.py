"""Small simulated studies of the real pipelines."""

from gpupath import live

SIZES = {
    "volume": {"subjects": 3, "shape": (24, 80, 80), "spacing_um": (1.5, 1.0, 1.0)},
    "slide": {"subjects": 3, "objects": 16, "pixel_um": 1.0, "tile_shape": (200, 256)},
    "spectra": {"subjects": 24},
}
TRAINING = {"slide": {"comparisons": False, "max_features": 4}, "spectra": {"classifier": "lda", "folds": 2}}
PWS = {"subjects": 4, "cells": 5, "unsuitable": 1, "side_px": 32}


def run(name, rig, out, model=None, device="cpu", count=1):
    outcomes = list(live.run(name, rig, out, model, device, count))
    assert [each.error for each in outcomes] == [None] * count
    return outcomes
