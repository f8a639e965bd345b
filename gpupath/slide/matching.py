"""Which tiles are neighbours, and whether and where two of them fit together.

Only the strips along their common edge are looked at, on the host.
"""

from typing import NamedTuple

import numpy as np

from gpupath.device import Array, to_host

LEAST_OVERLAP_PX = 8

_DEEPEST_PX = 160
"""Of a wider overlap, only the middle is compared."""
_LEAST_SHARED_PX = 4
_PEAK_RADIUS_PX = 5
_LEAST_SCORE = 6.0
"""In standard deviations of the scores at other shifts."""
_LEAST_LEAD = 1.35
"""Over the best score outside the peak."""
_FEATURE = 0.02
"""The contrast, as a share of the brightness, of something that should be recognised."""


class Match(NamedTuple):
    """The comparison of two tiles."""

    fits: bool
    telling: bool
    """There was something to compare, so a failure to fit means that the tiles do not belong together."""
    offset: tuple[float, float] = (np.nan, np.nan)
    """Of the second tile from the first."""
    lead: float = 0.0
    """How much better they fit there than anywhere else."""


def neighbours(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The (n, 2) pairs of tiles that overlap or abut along at least a third of an edge."""
    size = np.array(shape[:2])
    order = np.argsort(corners[:, 0], kind="stable")
    ordered = corners[order]
    ends = np.searchsorted(ordered[:, 0], ordered[:, 0] + 1.01 * size[0] + 1, side="right")
    pairs = [np.empty((0, 2), int)]
    for start, end in enumerate(ends):
        shared = size - np.abs(ordered[start + 1 : end] - ordered[start])
        near = np.flatnonzero((shared >= -0.01 * size - 1).all(axis=1) & (shared > size / 3).any(axis=1))
        pairs.append(order[np.column_stack([np.full(len(near), start), start + 1 + near])])
    return np.concatenate(pairs)


def overlap_px(offsets: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The depth of the strip that tiles share at these (n, 2) offsets."""
    return (shape[:2] - np.abs(offsets)).min(axis=-1)


def match(first: Array, second: Array, offset: np.ndarray, reach: int | None = None) -> Match:
    """Find `second` within `reach` pixels of `offset` from `first`.

    The score of a shift is the normalised correlation of band-passed pixels, over just those that the tiles then
    share, times the root of their number. Transforms are padded, so it is the score in real space at every shift.
    """
    import cv2

    size, expected = np.array(first.shape[:2]), np.round(offset).astype(int)
    reach = reach or max(32, round(0.04 * size.max()))
    low, high = np.maximum(expected, 0), np.minimum(expected + size, size)
    thin = np.argmin(high - low)
    spare = max(0, high[thin] - low[thin] - max(_DEEPEST_PX, 2 * reach)) // 2
    low[thin], high[thin] = low[thin] + spare, high[thin] - spare
    boxes = [np.clip([low - start - reach, high - start + reach], 0, size) for start in (0, expected)]
    (a, a_contrast), (b, b_contrast) = (
        _band_pass(_grey(tile[y0:y1, x0:x1])) for tile, ((y0, x0), (y1, x1)) in zip((first, second), boxes, strict=True)
    )

    # At a lag, b[0, 0] lies on a[lag].
    centre = expected + boxes[1][0] - boxes[0][0]
    lags = [
        np.arange(max(c - reach, _LEAST_SHARED_PX - m), min(c + reach, n - _LEAST_SHARED_PX) + 1)
        for c, n, m in zip(centre, a.shape, b.shape, strict=True)
    ]
    if min(map(len, lags)) <= 2 * _PEAK_RADIUS_PX + 1:
        return Match(False, False)
    scores = _scores(a, b, lags)
    _, best, _, (x, y) = cv2.minMaxLoc(scores)
    others = scores.copy()
    others[
        max(y - _PEAK_RADIUS_PX, 0) : y + _PEAK_RADIUS_PX + 1, max(x - _PEAK_RADIUS_PX, 0) : x + _PEAK_RADIUS_PX + 1
    ] = 0
    lead = best / max(float(others.max()), 1e-6)
    inside = 0 < y < len(lags[0]) - 1 and 0 < x < len(lags[1]) - 1
    if inside and lead > _LEAST_LEAD and best > _LEAST_SCORE * 1.4826 * np.median(np.abs(scores[::2, ::2])):
        lag = np.array([lags[0][y] + _vertex(scores[y - 1 : y + 2, x]), lags[1][x] + _vertex(scores[y, x - 1 : x + 2])])
        return Match(True, True, tuple(expected + lag - centre), lead)

    # What lies in the middle of the overlap is in both tiles, whatever the stage's error.
    margin = (high - low) // 3 * (np.arange(2) == thin)
    middles = [
        np.array([low + margin, high - margin]) - start - box[0]
        for start, box in zip((0, expected), boxes, strict=True)
    ]
    features = [
        np.count_nonzero(contrast[y0:y1, x0:x1])
        for contrast, ((y0, x0), (y1, x1)) in zip((a_contrast, b_contrast), middles, strict=True)
    ]
    return Match(False, min(features) > 50 or max(features) > 200)


def match_seam(first: Array, second: Array, offset: np.ndarray) -> Match:
    """Whether what reaches the edge of `first` goes on in `second`, for tiles that abut."""
    import cv2

    across = int(np.argmax(np.abs(offset) / first.shape[:2]))
    slip = round(offset[1 - across])
    ends = (slice(-2, None), slice(2))[:: 1 if offset[across] > 0 else -1]
    profiles = []
    for tile, end, start in zip((first, second), ends, (slip, -slip), strict=True):
        along = slice(max(start, 0), tile.shape[1 - across] + min(start, 0))
        line = _grey(tile[(end, along)[:: 1 - 2 * across]]).mean(axis=across)[None]
        fine, broad = (cv2.GaussianBlur(line, (0, 0), sigma, sigmaY=0.1)[0] for sigma in (3, 40))
        profiles.append((fine - broad) / max(abs(float(line.mean())), 1e-30))
    a, b = profiles
    if max(a.std(), b.std()) < _FEATURE or len(a) < 64:
        return Match(False, False)
    best = np.correlate(np.pad(a, 12), b).max() / max(np.linalg.norm(a), np.linalg.norm(b)) ** 2
    return Match(bool(best > 0.5), True)


def _grey(part: Array) -> np.ndarray:
    import cv2

    pixels = to_host(part).astype(np.float32)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.shape[2] == 3 else pixels[..., 0]


def _band_pass(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Detail with the shading taken out and strong edges tamed, lest one nucleus outvote the rest; and where it is."""
    import cv2

    smooth = cv2.GaussianBlur(grey, (5, 5), 1.0)
    detail = (smooth - cv2.blur(smooth, (9, 9))) / np.float32(max(abs(cv2.mean(grey)[0]), 1e-30))
    size = np.abs(detail)
    noise = max(1.4826 * float(np.median(size[::3, ::3])), 1e-3)
    return detail / (size + np.float32(4 * noise)), size > max(_FEATURE, min(5 * noise, 3 * _FEATURE))


def _scores(a: np.ndarray, b: np.ndarray, lags: list[np.ndarray]) -> np.ndarray:
    import cv2

    padded = [
        cv2.getOptimalDFTSize(int(max(n, m, n - lag[0], m + lag[-1])))
        for n, m, lag in zip(a.shape, b.shape, lags, strict=True)
    ]
    spectra = [
        cv2.dft(
            cv2.copyMakeBorder(image, 0, padded[0] - len(image), 0, padded[1] - image.shape[1], cv2.BORDER_CONSTANT)
        )
        for image in (a, b)
    ]
    products = cv2.idft(cv2.mulSpectrums(*spectra, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
    energy = np.float64(1)
    for image, other, sign in ((a, b, 1), (b, a, -1)):
        (y0, y1), (x0, x1) = (
            np.clip([sign * lag, sign * lag + m], 0, n)
            for lag, n, m in zip(lags, image.shape, other.shape, strict=True)
        )
        sums = cv2.integral(image * image, sdepth=cv2.CV_64F)
        rows = sums[y1] - sums[y0]
        count = np.outer(y1 - y0, x1 - x0)
        # The floor is the energy of faint noise, which keeps perfectly flat glass from dividing by zero.
        energy = energy * (rows[:, x1] - rows[:, x0] + 1e-3 * count)
    return products[lags[0]][:, lags[1]] * np.sqrt(count / energy)


def _vertex(three: np.ndarray) -> float:
    """Where the parabola through three values peaks, from the middle one."""
    left, middle, right = three
    return float(0.5 * (left - right) / min(left - 2 * middle + right, -1e-12))
