"""A simulated smear under a simulated microscope."""

from dataclasses import dataclass

import cv2
import numpy as np

from gpupath.errors import Error
from gpupath.slide.simulation.cells import Painter, Sheet

SHARES = {"isolated": 0.45, "overlapping": 0.15, "folded": 0.13, "torn": 0.09, "covered": 0.12, "debris": 0.06}
"""How common each kind of object is. Only the first is suitable."""

AREA_PER_OBJECT_UM2 = 10_000
"""The glass that an object needs, for all to be laid down at random without touching."""

_GAP_UM = 5.0
_TRIES = 400
_SPECKS_PER_MM2 = 300
_ELECTRONS_PER_LEVEL = 60


@dataclass(frozen=True)
class Smear:
    """A slide, and the microscope's lamp and camera. The stage's origin is at the slide's top left corner."""

    transmission: np.ndarray
    """(y, x, 3), where 255 is clean glass."""
    pixel_um: float
    outlines: list[np.ndarray]
    """Each object's true outline: (n, 2) as y and x, where the first pixel spans 0 to 1."""
    kinds: list[str]
    seed: tuple[int, ...]

    def capture(self, y_um: float, x_um: float, tile_shape: tuple[int, int]) -> np.ndarray:
        """The camera's 8-bit RGB tile with the stage truly at this position, to the nearest pixel."""
        corner = np.round(np.array([y_um, x_um]) / self.pixel_um - np.array(tile_shape) / 2).astype(int)
        low, high = np.clip([corner, corner + tile_shape], 0, self.transmission.shape[:2])
        scene = np.full((*tile_shape, 3), 255, np.uint8)
        if (high > low).all():
            (y0, x0), (y1, x1) = low - corner, high - corner
            scene[y0:y1, x0:x1] = self.transmission[low[0] : high[0], low[1] : high[1]]
        return self._expose(scene, corner % 2**31)

    def blank(self, tile_shape: tuple[int, int]) -> np.ndarray:
        """A tile of clean glass."""
        return self._expose(np.full((*tile_shape, 3), 255, np.uint8), np.array([2**31, 0]))

    def _expose(self, scene: np.ndarray, place: np.ndarray) -> np.ndarray:
        """Uneven, tinted light, and shot noise. The same place always gives the same tile."""
        height, width = scene.shape[:2]
        lamp = np.random.default_rng([*self.seed, 1])
        y, x = (np.linspace(-1, 1, 33) - lamp.uniform(-0.3, 0.3) for _ in range(2))
        falloff = 1 / (1 + lamp.uniform(0.03, 0.12) * (y[:, None] ** 2 + x**2)) ** 2
        light = falloff[..., None] * lamp.uniform(0.78, 0.92) * lamp.uniform(0.94, 1.03, 3)
        signal = cv2.multiply(scene, cv2.resize(light.astype(np.float32), (width, height)), dtype=cv2.CV_32F)
        # Drawing bytes and looking their normal deviates up is ten times faster than drawing the deviates.
        deviates = np.sort(lamp.standard_normal(256 * 64, np.float32))[32::64] / np.float32(_ELECTRONS_PER_LEVEL**0.5)
        draws = np.random.default_rng([*self.seed, 2, *place]).bit_generator.random_raw(scene.size // 8 + 1)
        noise = cv2.LUT(draws.view(np.uint8)[: scene.size].reshape(scene.shape), deviates)
        noise *= np.sqrt(signal)
        return cv2.add(signal, noise, dtype=cv2.CV_8U)


def draw_smear(shape_px: tuple[int, int], objects: int, pixel_um: float, seed: int | tuple[int, ...] = 0) -> Smear:
    """A smear of this size with this many objects, none touching another or the edge."""
    seeds = seed if isinstance(seed, tuple) else (seed,)
    rng = np.random.default_rng([*seeds, 0])
    painter = Painter(rng, pixel_um)
    kinds = [str(kind) for kind in rng.choice(list(SHARES), objects, p=list(SHARES.values()))]
    sheets = [painter.draw(kind) for kind in kinds]
    outlines = [_outline(sheet) for sheet in sheets]
    circles = np.array([(*centre, radius) for centre, radius in map(cv2.minEnclosingCircle, outlines)]).reshape(-1, 3)
    centres = _scatter(rng, circles[:, 2] + _GAP_UM / pixel_um / 2, shape_px, _GAP_UM / pixel_um)
    corners = np.round(centres - circles[:, :2]).astype(int)

    transmission = _glass(rng, shape_px, pixel_um)
    for sheet, corner in zip(sheets, corners, strict=True):
        low, high = np.clip([corner, corner + sheet.cover.shape], 0, shape_px)
        (y0, x0), (y1, x1) = low - corner, high - corner
        under = transmission[low[0] : high[0], low[1] : high[1]]
        under[...] = cv2.multiply(under, np.exp(-np.maximum(sheet.density[y0:y1, x0:x1], 0)), dtype=cv2.CV_8U)
    placed = [outline + corner for outline, corner in zip(outlines, corners, strict=True)]
    return Smear(transmission, pixel_um, placed, kinds, seeds)


def _outline(sheet: Sheet) -> np.ndarray:
    """The rim of the largest piece, traced at twice the resolution so that it runs along the pixels' edges."""
    mask = cv2.resize(sheet.cover, None, fx=2, fy=2) > 0.4
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    rim = cv2.approxPolyDP(max(contours, key=cv2.contourArea), 0.9, closed=True)
    return (rim[:, 0, ::-1].astype(np.float32) + 0.5) / 2


def _scatter(rng: np.random.Generator, radii: np.ndarray, shape: tuple[int, int], margin: float) -> np.ndarray:
    """Random centres (y, x) for discs that must not meet, the largest laid first."""
    centres = np.full(len(radii), np.inf, complex)
    for index in np.argsort(-radii, kind="stable"):
        edge = radii[index] + margin
        for _ in range(_TRIES * (2 * edge < min(shape))):
            tries = rng.uniform(edge, np.array(shape) - edge, (16, 2)) @ (1, 1j)
            free = (np.abs(tries[:, None] - centres) > radii + radii[index]).all(axis=1)
            if free.any():
                centres[index] = tries[free.argmax()]
                break
        else:
            raise Error(f"{len(radii)} objects do not fit on a smear of {shape[0]} x {shape[1]} pixels.")
    return np.stack([centres.real, centres.imag], axis=1)


def _glass(rng: np.random.Generator, shape: tuple[int, int], pixel_um: float) -> np.ndarray:
    """A faint, uneven film of mountant and stain, with specks too small to be objects."""
    film = rng.uniform(248, 255, (*(2 + round(n * pixel_um / 120) for n in shape), 1)).repeat(3, axis=2)
    glass = cv2.resize(film.astype(np.uint8), shape[::-1])
    for _ in range(rng.poisson(_SPECKS_PER_MM2 * shape[0] * shape[1] * pixel_um**2 / 1e6)):
        y, x = rng.integers(shape).tolist()
        cv2.circle(glass, (x, y), round(rng.uniform(0.2, 1) / pixel_um), [rng.uniform(150, 235)] * 3, -1, cv2.LINE_AA)
    return glass
