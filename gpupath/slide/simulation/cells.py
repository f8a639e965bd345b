"""Simulated objects of a Papanicolaou-stained smear, each drawn as the optical density of a small patch.

Densities add where things lie on one another (Beer and Lambert). A squamous cell is a thin sheet, so a fold is the
sheet mirrored onto itself and a tear is a piece taken out. Every fault is drawn from mild to severe, and sound cells
vary too: in size, outline, thickness, stain, focus, wrinkles and granules.
"""

from collections.abc import Callable

import cv2
import numpy as np

# Optical densities in red, green and blue.
_EOSIN = np.array([0.08, 0.85, 0.8], np.float32)
_ORANGE_G = np.array([0.2, 0.95, 1.6], np.float32)
_LIGHT_GREEN = np.array([0.85, 0.55, 0.48], np.float32)
_HAEMATOXYLIN = np.array([0.95, 1.25, 0.8], np.float32)
_GRIME = np.array([0.9, 1.0, 1.0], np.float32)

_HALF_UM = 80
"""No object reaches further than this from its patch's centre."""
_NOISE_SIDE = 512
_SUBPIXEL = 4


class Sheet:
    """One cell or one piece of debris: how much of each pixel it covers, and its density there."""

    def __init__(self, cover: np.ndarray, density: np.ndarray) -> None:
        self.cover, self.density = cover, density

    def keep(self, share: np.ndarray) -> "Sheet":
        return Sheet(self.cover * share, self.density * _rgb(share))

    def __add__(self, other: "Sheet") -> "Sheet":
        return Sheet(np.maximum(self.cover, other.cover), self.density + other.density)


class Painter:
    """Draws the objects of one slide, which share a batch of stains. Lengths are in µm, points are (x, y)."""

    def __init__(self, rng: np.random.Generator, pixel_um: float) -> None:
        self.rng, self.pixel_um = rng, pixel_um
        self._side = 0
        strength = rng.lognormal(0, 0.15)
        self._eosin, self._orange, self._green, self._blue = (
            (stain * strength * rng.lognormal(0, 0.12) * rng.lognormal(0, 0.06, 3)).astype(np.float32)
            for stain in (_EOSIN, _ORANGE_G, _LIGHT_GREEN, _HAEMATOXYLIN)
        )
        self._green_share = rng.uniform(0.3, 0.7)
        self._radius_um = 25 * rng.lognormal(0, 0.06)
        side = max(_NOISE_SIDE, 2 * round(2 * _HALF_UM / pixel_um))
        self._coarse, self._medium, self._fine = (self._noise(side, scale_um) for scale_um in (9, 2.2, 0.55))

    def draw(self, kind: str) -> Sheet:
        """An object of one of the `KINDS`, as the objective sees it, on a square patch."""
        radius = self._radius_um * np.clip(self.rng.lognormal(0, 0.15), 0.65, 1.35)
        reach = {"overlapping": 2.5 * radius, "debris": 30}.get(kind, 1.5 * radius)
        self._side = round(2 * min(reach + 6, _HALF_UM) / self.pixel_um)
        sheet = KINDS[kind](self, radius)
        defocus_um = np.hypot(0.35, self.rng.normal(0, 0.3))
        return Sheet(sheet.cover, self._blur(sheet.density, defocus_um))

    def isolated(self, radius: float, centre: np.ndarray | float = 0.0) -> Sheet:
        rng = self.rng
        cover = self._fill(centre + self._outline(radius))
        inside = self._blur(cover, rng.uniform(0.8, 3))
        thickness = 1 + rng.uniform(0, 0.7) * (inside - 1)
        for noise, most in ((self._coarse, 0.16), (self._medium, 0.1), (self._fine, 0.16)):
            thickness += rng.uniform(0.3, 1) * most * self._sample(noise)
        thickness += self._wrinkles(centre, radius, rng.poisson(1.2)) * rng.uniform(0.1, 0.45)
        thickness *= cover * (0.36 * rng.lognormal(0, 0.28))

        green = rng.normal(0.5 + 1.6 * ((rng.random() < self._green_share) - 0.5), 0.3)
        green = np.clip(green + 0.18 * self._sample(self._coarse), 0.08, 0.95)
        orange = rng.beta(0.6, 1.6)
        pink = (1 - orange) * self._eosin + orange * self._orange

        nucleus_um = np.clip(rng.lognormal(np.log(3.6), 0.22), 2.2, 5.5)
        nucleus = self._fill(centre + rng.normal(0, 0.16 * radius, 2) + self._blob(nucleus_um, 0.03))
        chromatin = nucleus * (1 + 0.13 * self._sample(self._fine)) * (4.2 / nucleus_um * rng.lognormal(0, 0.2))
        if rng.random() < 0.25:  # keratohyalin granules, which a sound superficial cell may have
            chromatin += self._dots(centre + rng.normal(0, 0.33 * radius, (rng.integers(2, 14), 2)), 0.45) * cover * 0.6
        return Sheet(
            cover, _mix([thickness * (1 - green), thickness * green, chromatin], [pink, self._green, self._blue])
        )

    def overlapping(self, radius: float) -> Sheet:
        """From a cell that all but hides another to cells that only touch."""
        rng = self.rng
        apart = _unit(rng.uniform(0, 2 * np.pi)) * radius * rng.uniform(0.15, 0.8)
        sheet = self.isolated(radius, apart) + self.isolated(radius * rng.uniform(0.7, 1), -apart)
        for _ in range(rng.choice(3, p=[0.7, 0.22, 0.08])):
            place = _unit(rng.uniform(0, 2 * np.pi)) * radius * rng.uniform(0.4, 1)
            sheet += self.isolated(radius * rng.uniform(0.7, 1), place)
        return sheet

    def folded(self, radius: float) -> Sheet:
        """From a turned edge to a cell folded nearly in half."""
        sheet = self.isolated(radius)
        for _ in range(1 + (self.rng.random() < 0.25)):
            normal = _unit(self.rng.uniform(0, 2 * np.pi))
            along, crease = self._cut(sheet, normal, self.rng.uniform(0.05, 0.35))
            flap = sheet.keep(np.clip(along - crease + 0.5, 0, 1))
            body = Sheet(sheet.cover - flap.cover, sheet.density - flap.density)
            mirror = np.column_stack([np.eye(2) - 2 * np.outer(normal, normal), 2 * crease * normal])
            turned = (cv2.warpAffine(plane, mirror, (self._side,) * 2) for plane in (flap.cover, flap.density))
            sheet = body + Sheet(*turned)
            # The light crosses more of the sheet where it bends.
            bend = np.exp(-np.minimum(np.abs(along - crease) * (self.pixel_um / 1.2), 20))
            sheet.density *= _rgb(1 + self.rng.uniform(0.1, 0.6) * bend)
        return sheet

    def torn(self, radius: float) -> Sheet:
        """From a nick to the loss of nearly half the cell, along a ragged edge."""
        rng = self.rng
        sheet = self.isolated(radius)
        normal = _unit(rng.uniform(0, 2 * np.pi))
        across = self._ramp(normal[::-1] * (1, -1))
        wedge = np.abs(across - across.mean() - rng.normal(0, 0.2 * radius / self.pixel_um)) * rng.uniform(0.3, 3)
        ragged = (rng.uniform(1, 2.5) * self._sample(self._medium) + 0.4 * self._sample(self._fine)) / self.pixel_um
        depth, edge = self._cut(sheet, normal, rng.uniform(0.06, 0.35), ragged - wedge)
        return sheet.keep(np.clip(edge - depth + 0.5, 0, 1))

    def covered(self, radius: float) -> Sheet:
        """From one leukocyte or a few bacteria on the cell to a heap."""
        sheet = self.isolated(radius)
        for _ in range(self.rng.geometric(0.55)):
            place = _unit(self.rng.uniform(0, 2 * np.pi)) * radius * self.rng.uniform(0.2, 0.85)
            litter = (self._leukocyte, self._bacteria, self._grime, self._fibre)[
                self.rng.choice(4, p=[0.4, 0.2, 0.25, 0.15])
            ]
            sheet += litter(place)
        return sheet

    def debris(self, radius: float) -> Sheet:
        """A clump of leukocytes, a lump of grime, or a scrap of cytoplasm."""
        rng = self.rng
        choice = rng.integers(3)
        if choice == 0:
            places = np.cumsum(
                [_unit(angle) * 7.5 for angle in rng.normal(rng.uniform(0, 7), 1, rng.integers(4, 7))], 0
            )
            first, *others = (self._leukocyte(place) for place in places - places.mean(axis=0))
            return sum(others, first)
        size = rng.uniform(12, 18)
        if choice == 1:
            return self._grime(np.zeros(2), size)
        cover = self._fill(self._blob(size, 0.16))
        thickness = cover * (1 + 0.2 * self._sample(self._medium) + self._wrinkles(0.0, size, 3) * 0.5)
        return Sheet(cover, _mix([thickness * rng.uniform(0.3, 0.7)], [rng.choice([self._eosin, self._green])]))

    def _leukocyte(self, centre: np.ndarray) -> Sheet:
        cover = self._fill(centre + self._blob(self.rng.uniform(4.5, 6), 0.06))
        lobes = self._dots(centre + self.rng.normal(0, 1.5, (self.rng.integers(2, 5), 2)), 1.6) * cover
        return Sheet(cover, _mix([0.25 * cover, lobes * self.rng.uniform(0.9, 1.7)], [self._green, self._blue]))

    def _bacteria(self, centre: np.ndarray) -> Sheet:
        colony = self._dots(centre + self.rng.normal(0, self.rng.uniform(3, 7), (self.rng.integers(25, 120), 2)), 0.4)
        return Sheet(np.zeros_like(colony), _mix([colony * self.rng.uniform(0.4, 0.9)], [self._blue]))

    def _grime(self, centre: np.ndarray, radius: float | None = None) -> Sheet:
        cover = self._fill(centre + self._blob(radius or self.rng.uniform(3, 9), 0.16))
        lumps = np.maximum(1 + 0.3 * self._sample(self._medium) + 0.25 * self._sample(self._fine), 0.3)
        tint = self.rng.random()
        return Sheet(cover, _mix([cover * lumps * self.rng.uniform(0.3, 1)], [tint * _GRIME + (1 - tint) * self._blue]))

    def _fibre(self, centre: np.ndarray) -> Sheet:
        path = self._curve(centre, self.rng.uniform(20, 45))
        cover = self._paint(cv2.polylines, [self._pixels(path)], False, 255, max(1, round(1.8 / self.pixel_um)))
        return Sheet(cover, _mix([cover * self.rng.uniform(0.3, 0.9)], [_GRIME]))

    def _outline(self, radius: float) -> np.ndarray:
        """A polygon of five to eight sides with its corners more or less rounded, stretched a little."""
        rng, sides = self.rng, self.rng.integers(5, 9)
        corners = _unit((np.arange(sides) + rng.uniform(-0.28, 0.28, sides)) * 2 * np.pi / sides)
        corners *= rng.uniform(0.9, 1.1, (sides, 1))
        steps = np.linspace(0, sides, 64, endpoint=False)
        polygon = np.interp(steps, np.arange(sides), corners @ (1, 1j), period=sides)
        order = np.abs(np.fft.fftfreq(64, 1 / 64))
        spectrum = np.fft.fft(polygon) * np.exp(-((order / rng.uniform(5, 22)) ** 2))
        ripple = (rng.normal(size=(64, 2)) @ (1, 1j)) * (order > 2) * rng.uniform(1, 3.5) / (1 + order) ** 1.2
        points = np.fft.ifft(spectrum + ripple)
        points *= radius / np.abs(points).mean()
        stretch = min(np.exp(abs(rng.normal(0, 0.12))), 1.3)
        points = (points.real * stretch + 1j * points.imag / stretch) * np.exp(1j * rng.uniform(0, 2 * np.pi))
        return np.stack([points.real, points.imag], axis=1)

    def _blob(self, radius: float, roughness: float) -> np.ndarray:
        angles, order = np.linspace(0, 2 * np.pi, 40, endpoint=False), np.arange(2, 9)
        waves = np.cos(np.outer(angles, order) + self.rng.uniform(0, 7, 7)) @ (self.rng.normal(0, 2.2, 7) / order)
        return _unit(angles) * (radius * np.exp(np.clip(roughness * waves, -0.5, 0.4)))[:, None]

    def _curve(self, centre: np.ndarray, length: float) -> np.ndarray:
        steps = _unit(self.rng.uniform(0, 7) + np.cumsum(self.rng.normal(0, 0.15, 8))) * length / 8
        path = np.cumsum(steps, axis=0)
        return centre + path - path.mean(axis=0)

    def _wrinkles(self, centre: np.ndarray | float, radius: float, count: int) -> np.ndarray:
        places = centre + self.rng.normal(0, 0.4 * radius, (count, 2))
        paths = [self._pixels(self._curve(place, radius * self.rng.uniform(0.4, 1.2))) for place in places]
        return self._paint(cv2.polylines, paths, False, 255, max(1, round(0.6 / self.pixel_um)))

    def _cut(
        self, sheet: Sheet, normal: np.ndarray, share: float, offset: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, float]:
        """Each pixel's distance along `normal` plus `offset`, and the distance beyond which `share` of `sheet` lies."""
        along = self._ramp(normal) + offset
        inside = np.sort(along[sheet.cover > 0.5])
        return along, float(inside[int((1 - share) * len(inside))])

    def _ramp(self, direction: np.ndarray) -> np.ndarray:
        axis = np.arange(self._side, dtype=np.float32)
        return axis * float(direction[0]) + axis[:, None] * float(direction[1])

    def _pixels(self, points: np.ndarray) -> np.ndarray:
        return np.round((points / self.pixel_um + self._side / 2) * 2**_SUBPIXEL).astype(np.int32)

    def _paint(self, shape: Callable[..., object], *arguments: object) -> np.ndarray:
        canvas = np.zeros((self._side, self._side), np.uint8)
        shape(canvas, *arguments, lineType=cv2.LINE_AA, shift=_SUBPIXEL)
        return canvas * np.float32(1 / 255)

    def _fill(self, outline: np.ndarray) -> np.ndarray:
        return self._paint(cv2.fillPoly, [self._pixels(outline)], 255)

    def _dots(self, centres: np.ndarray, radius: float) -> np.ndarray:
        points = np.repeat(self._pixels(centres)[:, None], 2, axis=1)
        return self._paint(cv2.polylines, list(points), False, 255, max(1, round(2 * radius / self.pixel_um) - 1))

    def _blur(self, image: np.ndarray, sigma_um: float) -> np.ndarray:
        sigma = sigma_um / self.pixel_um
        return cv2.GaussianBlur(image, (2 * round(2.5 * sigma) + 1,) * 2, sigma)

    def _noise(self, side: int, scale_um: float) -> np.ndarray:
        """A large field of unit variance, from which objects take their textures."""
        coarse = max(4, round(side / max(scale_um / self.pixel_um / 1.5, 1)))
        white = self.rng.standard_normal((coarse, coarse), np.float32)
        field = cv2.resize(self._blur(white, scale_um * coarse / side), (side, side), interpolation=cv2.INTER_CUBIC)
        return (field - field.mean()) / field.std()

    def _sample(self, noise: np.ndarray) -> np.ndarray:
        y, x = self.rng.integers(0, len(noise) - self._side, 2)
        return noise[y : y + self._side, x : x + self._side]


KINDS: dict[str, Callable[[Painter, float], Sheet]] = {
    "isolated": Painter.isolated,
    "overlapping": Painter.overlapping,
    "folded": Painter.folded,
    "torn": Painter.torn,
    "covered": Painter.covered,
    "debris": Painter.debris,
}


def _unit(angle: np.ndarray | float) -> np.ndarray:
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


def _rgb(plane: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(plane.astype(np.float32, copy=False), cv2.COLOR_GRAY2RGB)


def _mix(amounts: list[np.ndarray], stains: list[np.ndarray]) -> np.ndarray:
    """The density (y, x, 3) of these amounts of these stains."""
    planes = cv2.merge([amount.astype(np.float32, copy=False) for amount in amounts])
    return cv2.transform(planes, np.transpose(stains))
