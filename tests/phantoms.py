"""Simulated images of balls, and how found nuclei are compared with them."""

import numpy as np
from scipy import ndimage

from gpupath import volume
from gpupath.volume.nuclei import NucleusSettings

SPACING = (1.0, 0.5, 0.5)
CENTRES = [(8, 8, 8), (9, 10, 24), (10, 24, 9), (9, 24, 23)]
SETTINGS = NucleusSettings(diameter_um=9, polarity="dark")


def balls(centres=CENTRES, radii=4.5, shape=(20, 65, 67)):
    """Labelled balls, with centres and radii in um."""
    places = np.moveaxis(np.indices(shape), 0, -1) * SPACING
    depths = np.array([np.linalg.norm(places - centre, axis=-1) for centre in centres]).T / radii
    return np.where(depths.min(axis=-1) < 1, depths.argmin(axis=-1) + 1, 0).T


def photograph(labels, light, seed=0):
    """`light` is the background's mean count, then each label's."""
    scene = ndimage.gaussian_filter(np.array(light, float)[labels], 0.5)
    return np.random.default_rng(seed).poisson(scene).astype(np.uint16)


def find(image, polarity="dark", spacing_um=SPACING, diameter_um=9, **options):
    return volume.find_nuclei(image, spacing_um=spacing_um, diameter_um=diameter_um, polarity=polarity, **options)


def overlaps(found, truth):
    """Each true nucleus's best IoU."""
    shared = np.zeros((truth.max() + 1, found.max() + 1))
    np.add.at(shared, (truth, found), 1)
    return (shared / (shared.sum(axis=0) + shared.sum(axis=1)[:, None] - shared).clip(1))[1:, 1:].max(axis=1, initial=0)


def assert_found(found, truth, iou=0.85):
    assert found.dtype == np.int32
    assert found.max() == truth.max()
    assert overlaps(found, truth).min() > iou


def lattice(counts, step_um, radius_um, spacing_um):
    """Labelled balls in rows."""
    places = np.moveaxis(np.indices((np.multiply(counts, step_um) / spacing_um).astype(int)), 0, -1) * spacing_um
    cells, within = np.divmod(places, step_um)
    ids = np.ravel_multi_index(np.moveaxis(cells.astype(int), -1, 0), counts) + 1
    return ids * (np.linalg.norm(within - step_um / 2 + 0.3, axis=-1) < radius_um)
