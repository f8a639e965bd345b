"""A small optical model of the cervix: an epithelium over a stroma that holds collagen and blood.

Bands are Gaussians at the textbook wavelengths. The differences between classes have the directions that are
reported for dysplasia, and assumed sizes. Coefficients are per mm.
"""

from typing import NamedTuple

import numpy as np


class Tissue(NamedTuple):
    """Each property as a multiple of its value in typical normal squamous tissue."""

    nadh: float = 1.0
    fad: float = 1.0
    collagen: float = 1.0
    porphyrin: float = 1.0
    blood: float = 1.0
    deoxygenation: float = 1.0
    scattering: float = 1.0
    scatter_power: float = 1.0
    thickness: float = 1.0
    """Of the epithelium."""


CLASSES = {
    "SN": Tissue(),
    "CN": Tissue(nadh=0.9, collagen=0.6, blood=2.2, scattering=0.8, thickness=0.4),
    "LGSIL": Tissue(nadh=1.25, fad=0.9, collagen=0.8, blood=1.2, deoxygenation=1.1, scattering=0.92),
    "HGSIL": Tissue(nadh=1.5, fad=0.75, collagen=0.6, porphyrin=1.3, blood=1.7, deoxygenation=1.3, scattering=0.8),
}
BETWEEN_SUBJECTS = Tissue(0.2, 0.2, 0.25, 0.7, 0.25, 0.2, 0.1, 0.1, 0.15)
BETWEEN_SITES = Tissue(0.12, 0.12, 0.15, 0.4, 0.2, 0.15, 0.07, 0.05, 0.12)
"""Standard deviations of each property's logarithm."""


def band(nm: np.ndarray, centre: float | np.ndarray, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((nm - centre) / width) ** 2)


def absorption(tissue: Tissue, nm: np.ndarray) -> np.ndarray:
    """Of the stroma: haemoglobin, with and without oxygen, over a weak background."""
    both = 0.22 * band(nm, 345, 45) + 0.04 * band(nm, 480, 45)
    oxygenated = band(nm, 419, 15) + 0.11 * band(nm, 542, 13) + 0.12 * band(nm, 577, 9)
    reduced = band(nm, 431, 15) + 0.11 * band(nm, 556, 22)
    share = min(0.2 * tissue.deoxygenation, 1.0)
    return 0.01 + 1.2 * tissue.blood * (both + (1 - share) * oxygenated + share * reduced)


def scattering(tissue: Tissue, nm: np.ndarray) -> np.ndarray:
    """The reduced scattering coefficient."""
    return 1.5 * tissue.scattering * (nm / 500) ** (-1.1 * tissue.scatter_power)


def reflectance(absorbing: np.ndarray, scatter: np.ndarray, separation_mm: np.ndarray) -> np.ndarray:
    """Diffuse reflectance at a distance from the source: the dipole solution of the diffusion equation."""
    depth = 1 / (absorbing + scatter)
    decay = np.sqrt(3 * absorbing / depth)
    total = 0.0
    for source in (depth, 5 * depth):
        distance = np.hypot(source, separation_mm)
        total = total + source * (decay + 1 / distance) * np.exp(-decay * distance) / distance**2
    return scatter * depth * total / (4 * np.pi)


def fluorescence(tissue: Tissue, excitation: np.ndarray, emission: np.ndarray) -> np.ndarray:
    """The light of both layers. The stroma's passes through the epithelium and through blood, in and out."""
    flavin = (0.8 * band(excitation, 370, 28) + band(excitation, 450, 28)) * band(emission, 530, 35)
    epithelium = (
        tissue.nadh * band(excitation, 345, 28) * band(emission, 460, 42)
        + 0.25 * tissue.fad * flavin
        + 0.04 * tissue.porphyrin * band(excitation, 408, 18) * (band(emission, 632, 9) + 0.3 * band(emission, 695, 12))
    )
    stroma = tissue.collagen * (
        4.0 * band(excitation, 335, 24) * band(emission, 400, 34)
        + 2.5 * band(excitation, 370, 32) * band(emission, 450, 45)
        + 0.8 * band(excitation, 440, 40) * band(emission, 520, 48)
    )
    for nm in (excitation, emission):
        stroma = stroma * np.exp(-0.15 * tissue.thickness * scattering(tissue, nm)) / (1 + 0.6 * absorption(tissue, nm))
    return (tissue.thickness * epithelium + stroma) / (1 + np.exp((excitation - emission + 5) / 4))
