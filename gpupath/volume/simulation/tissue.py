"""Simulated CARS stacks of lung tumours, with their true nuclei.

Nuclei are dim ellipsoids in textured cytoplasm, between bright lipid droplets and dark air spaces. The scene is
blurred, fades with depth, and is counted in photons. The two classes differ in the size of their nuclei alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpupath.device import CPU
from gpupath.volume.settings import SPACING_UM

SEMI_MAJOR_UM = {"adenocarcinoma": 6.0, "squamous": 5.5}
BIT_DEPTH = 12

_AXIS_RATIOS = np.array([1.0, 0.77, 0.63])
_AXIS_SPREAD, _SUBJECT_SPREAD = 0.10, 0.025
_PHOTONS = (48.0, 60.0)
"""The range, between subjects, of the cytoplasm's mean count at the top. The bottom plane gets half."""
_BLUR_UM = (0.9, 0.3, 0.3)
_TEXTURE = ((0.8, 0.10), (5.0, 0.08))
"""The scale (um) and the relative spread of each layer of texture."""

# Brightness is relative to the cytoplasm's.
_NUCLEUS_BRIGHTNESS, _DROPLET_BRIGHTNESS, _AIR_BRIGHTNESS = (0.6, 0.7), (2.0, 4.0), 0.08
_UM3_A_NUCLEUS, _UM3_A_DROPLET = 5000.0, 700.0
_DROPLET_RADIUS_UM = (0.4, 1.5)
_AIR_SCALE_UM, _AIR_SHARE = 8.0, (0.08, 0.2)
_PAIRED_SHARE = 0.15
"""Of nuclei that are put against an earlier one. With those that meet by chance, about 40 % touch another."""

Shape = tuple[int, int, int]
Window = tuple[slice, ...]


class _Irregular(NamedTuple):
    """How a nucleus departs from the usual ellipsoid, at about the same volume."""

    stretch: tuple[float, float, float]
    bend: float = 0.0
    """How far its ends lie to the side of its middle, in half-widths."""
    lobes: float = 0.0
    """The height of three lobes, as a share of its radius."""

    def radii(
        self, shape: Shape, spacing: np.ndarray, centre_um: np.ndarray, to_ball: np.ndarray
    ) -> tuple[Window, np.ndarray]:
        """As `_radii`. The columns of `to_ball` are its axes' directions over their lengths."""
        window, _ = _radii(shape, spacing, centre_um, to_ball @ to_ball.T / (1 + self.lobes + self.bend / 2) ** 2)
        a, b, c = np.tensordot(to_ball.T, (np.mgrid[window].T * spacing - centre_um).T, 1)
        b = b - self.bend * (a * a - 0.3)
        return window, (a * a + b * b) / (1 + self.lobes * np.cos(3 * np.arctan2(b, a))) ** 2 + c * c


_IRREGULAR = (
    _Irregular((1.9, 0.7, 0.75)),
    _Irregular((1.5, 0.75, 0.9), bend=1.3),
    _Irregular((1, 1.15, 0.9), lobes=0.35),
)


class Tissue(NamedTuple):
    image: np.ndarray
    """Photon counts (z, y, x), as uint16."""
    nuclei: np.ndarray
    """The true labels, as int32. Every centre lies inside the stack, and the border cuts many nuclei."""
    spacing_um: tuple[float, float, float]


def simulate_stack(
    seed: int | np.random.SeedSequence = 0,
    shape: Shape = (80, 512, 512),
    label: str = "adenocarcinoma",
    spacing_um: tuple[float, float, float] = SPACING_UM,
    irregular_share: float = 0.0,
) -> Tissue:
    """One subject's simulated stack. The same seed gives the same stack, whatever the number of threads.

    Args:
        seed: of the subject.
        shape: voxels as (z, y, x).
        label: `adenocarcinoma`, or `squamous`, whose nuclei are 8 % shorter.
        spacing_um: the voxel size as (z, y, x).
        irregular_share: of the nuclei, those that are long, bent or lobed in place of plain ellipsoids.

    Example:
        >>> image, nuclei, spacing_um = volume.simulate_stack(seed=1, shape=(32, 128, 128))
    """
    import cv2

    rng, spacing = np.random.default_rng(seed), np.array(spacing_um)
    semi_axes_um = SEMI_MAJOR_UM[label] * rng.normal(1, _SUBJECT_SPREAD) * _AXIS_RATIOS
    photons = rng.uniform(*_PHOTONS) * 0.5 ** np.linspace(0, 1, shape[0])

    air = _air(rng, shape, spacing)
    scene = np.where(air, np.float32(_AIR_BRIGHTNESS), np.float32(1))
    _add_droplets(rng, scene, air, spacing)
    nuclei = _add_nuclei(rng, scene, air, spacing, semi_axes_um, irregular_share)
    layers = [(_field(rng, shape, spacing, scale_um), spread) for scale_um, spread in _TEXTURE]
    sigma = _BLUR_UM / spacing
    image, plane_rngs = np.empty(shape, np.uint16), rng.spawn(shape[0])

    def texture(z: int) -> None:
        scene[z] *= np.exp(sum(spread * field(z) - spread**2 / 2 for field, spread in layers))
        scene[z] = cv2.GaussianBlur(scene[z], (0, 0), sigmaX=sigma[2], sigmaY=sigma[1])

    def expose(z: int) -> None:
        near, weights = _gaussian_weights(z, sigma[0], shape[0])
        image[z] = plane_rngs[z].poisson(np.einsum("z,zyx->yx", weights / weights.sum(), scene[near]) * photons[z])

    CPU.map(texture, range(shape[0]))
    CPU.map(expose, range(shape[0]))
    return Tissue(image, nuclei, spacing_um)


def _gaussian_weights(centre: float, sigma: float, count: int) -> tuple[slice, np.ndarray]:
    near = slice(max(int(centre - 3 * sigma), 0), min(int(centre + 3 * sigma) + 2, count))
    return near, np.exp(-0.5 * ((np.arange(count)[near] - centre) / sigma) ** 2).astype(np.float32)


def _field(rng: np.random.Generator, shape: Shape, spacing: np.ndarray, scale_um: float) -> Callable[[int], np.ndarray]:
    """A smooth Gaussian field of unit variance, as a function from z to a plane. It is drawn on a coarse grid."""
    import cv2

    step = spacing / scale_um
    coarse = rng.standard_normal(np.ceil(shape * step).astype(int) + 8, np.float32)
    taps = cv2.getGaussianKernel(7, 1.0)
    taps = taps / np.linalg.norm(taps)
    to_coarse = np.array([[step[2], 0, 4], [0, step[1], 4]])

    def plane(z: int) -> np.ndarray:
        near, weights = _gaussian_weights(z * step[0] + 4, 1.0, len(coarse))
        smooth = cv2.sepFilter2D(
            np.einsum("z,zyx->yx", weights / np.linalg.norm(weights), coarse[near]), -1, taps, taps
        )
        return cv2.warpAffine(smooth, to_coarse, shape[:0:-1], flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)

    return plane


def _air(rng: np.random.Generator, shape: Shape, spacing: np.ndarray) -> np.ndarray:
    field = _field(rng, shape, spacing, _AIR_SCALE_UM)
    heights = np.stack([field(z) for z in range(shape[0])])
    return heights > np.quantile(heights[:, ::8, ::8], 1 - rng.uniform(*_AIR_SHARE))


def _radii(shape: Shape, spacing: np.ndarray, centre_um: np.ndarray, form: np.ndarray) -> tuple[Window, np.ndarray]:
    """A box around the ellipsoid x' form x = 1 with a margin, and that quadratic at its voxels."""
    reach = 1.25 * np.sqrt(np.diag(np.linalg.inv(form)))
    low = np.ceil((centre_um - reach) / spacing).astype(int).clip(0)
    high = np.minimum(np.floor((centre_um + reach) / spacing).astype(int) + 1, shape)
    z, y, x = np.ix_(*(np.arange(low[k], high[k]) * spacing[k] - centre_um[k] for k in range(3)))
    in_plane = form[1, 1] * y * y + 2 * form[1, 2] * y * x + form[2, 2] * x * x
    return tuple(map(slice, low, high)), in_plane + z * (form[0, 0] * z + 2 * form[0, 1] * y) + 2 * form[0, 2] * z * x


def _add_droplets(rng: np.random.Generator, scene: np.ndarray, air: np.ndarray, spacing: np.ndarray) -> None:
    count = rng.poisson(scene.size * spacing.prod() / _UM3_A_DROPLET)
    centres_um = rng.uniform(0, (np.array(scene.shape) - 1) * spacing, (count, 3))
    for centre_um, radius_um in zip(centres_um, rng.uniform(*_DROPLET_RADIUS_UM, count), strict=True):
        window, radii = _radii(scene.shape, spacing, centre_um, np.eye(3) / radius_um**2)
        scene[window][(radii <= 1) & ~air[window]] = rng.uniform(*_DROPLET_BRIGHTNESS)


def _add_nuclei(
    rng: np.random.Generator,
    scene: np.ndarray,
    air: np.ndarray,
    spacing: np.ndarray,
    semi_axes_um: np.ndarray,
    irregular_share: float,
) -> np.ndarray:
    """Paint nuclei into the tissue and give their labels.

    A nucleus that does not fit keeps its shape and tries another place, so that crowding does not favour small ones.
    """
    labels = np.zeros(scene.shape, np.int32)
    extent_um = (np.array(scene.shape) - 1) * spacing
    placed: list[tuple[np.ndarray, np.ndarray]] = []
    # A stack thinner than a nucleus still shows every nucleus that it cuts.
    tissue_um3 = (1 - air.mean()) * np.maximum(extent_um + spacing, 2 * semi_axes_um[1]).prod()
    for _ in range(round(tissue_um3 / _UM3_A_NUCLEUS)):
        rotation = np.linalg.qr(rng.standard_normal((3, 3)))[0]
        irregular = _IRREGULAR[rng.integers(3)] if irregular_share and rng.random() < irregular_share else None
        axes_um = semi_axes_um * rng.normal(1, _AXIS_SPREAD, 3) * (irregular.stretch if irregular else 1)
        form = rotation / axes_um**2 @ rotation.T
        paired = bool(placed) and rng.random() < _PAIRED_SHARE
        for _attempt in range(100):
            centre_um = _against(rng, *placed[rng.integers(len(placed))], form) if paired else rng.uniform(0, extent_um)
            if (centre_um < 0).any() or (centre_um > extent_um).any():
                continue
            if irregular:
                window, radii = irregular.radii(scene.shape, spacing, centre_um, rotation / axes_um)
            else:
                window, radii = _radii(scene.shape, spacing, centre_um, form)
            inside, taken = radii <= 1, labels[window] > 0
            if air[window][radii <= 1.25**2].any() or taken[inside].sum() > 0.02 * paired * inside.sum():
                continue
            placed.append((centre_um, form))
            labels[window][inside & ~taken] = len(placed)
            scene[window][inside & ~taken] = rng.uniform(*_NUCLEUS_BRIGHTNESS)
            break
    return labels


def _against(rng: np.random.Generator, centre_um: np.ndarray, form: np.ndarray, new_form: np.ndarray) -> np.ndarray:
    """A centre for a new nucleus, at which it presses slightly into the given one."""
    direction = rng.standard_normal(3)
    return centre_um + 0.97 * direction * sum((direction @ each @ direction) ** -0.5 for each in (form, new_form))
