"""Which tiles are neighbours, and whether and where two of them fit together.

Only the strips along their common edge are looked at, on the host.
"""

from typing import NamedTuple

import numpy as np

from gpupath.device import Array, to_host

LEAST_OVERLAP_PX = 8

_DEEPEST_PX = 160
"""Of a wider overlap, only the middle is compared."""
_WIDEST_MOVED_PX = 1024
_LEAST_SHARED_PX = 4
_PEAK_RADIUS_PX = 5
_LEAST_SCORE = 5.0
"""In standard deviations of the scores at other shifts."""
_LEAST_LEAD = 1.35
"""Over the next peak."""
_CLEAR_LEAD, _SURE_LEAD = 3.0, 6.0
"""Chance does not reach the first, nor dust the second."""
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
    """How much better they fit there than anywhere else (over 1), or how alike a seam's two sides are (up to 1)."""


def neighbours(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The (n, 2) pairs of tiles that overlap or abut along at least a third of an edge."""
    size = np.array(shape[:2])
    order = np.argsort(corners[:, 0], kind="stable")
    ordered = corners[order]
    ends = np.searchsorted(ordered[:, 0], ordered[:, 0] + 1.01 * size[0] + 1, side="right")
    reaches, pairs = ends - np.arange(len(ends)), [np.empty((0, 2), int)]
    for lag in range(1, reaches.max(initial=0)):
        first = np.flatnonzero(reaches > lag)
        shared = size - np.abs(ordered[first + lag] - ordered[first])
        near = (shared >= -0.01 * size - 1).all(axis=1) & (shared > size / 3).any(axis=1)
        pairs.append(first[near, None] + (0, lag))
    return order[np.unique(np.concatenate(pairs), axis=0)]


def overlap_px(offsets: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The depth of the strip that tiles share at these (n, 2) offsets."""
    return (shape[:2] - np.abs(offsets)).min(axis=-1)


def match(first: Array, second: Array, offset: np.ndarray, reach: int | None = None) -> Match:
    """Find `second` within `reach` pixels of `offset` from `first`.

    The score of a shift is the normalised correlation of band-passed pixels, over just those that the tiles then
    share, times the root of their number. Transforms are padded, so it is the score in real space at every shift.
    """
    size, expected = np.array(first.shape[:2]), np.round(offset).astype(int)
    reach = reach or max(32, round(0.04 * size.max()))
    strip = _shared(size, expected, max(_DEEPEST_PX, 2 * reach))
    boxes = [np.clip(strip - start + [[-reach], [reach]], 0, size) for start in (0, expected)]
    a, b = _detail(first, boxes[0]), _detail(second, boxes[1])
    # At a lag, b[0, 0] lies on a[lag].
    centre = expected + boxes[1][0] - boxes[0][0]
    lags = [
        np.arange(max(c - reach, _LEAST_SHARED_PX - m), min(c + reach, n - _LEAST_SHARED_PX) + 1)
        for c, n, m in zip(centre, a.shape, b.shape, strict=True)
    ]
    if min(map(len, lags)) <= 2 * _PEAK_RADIUS_PX + 1:
        return Match(False, False)
    if peak := _peak(_scores(_tame(a), _tame(b), lags)):
        place, lead = peak
        found = expected - centre + (lags[0][0], lags[1][0]) + place
        if _confirmed(first, second, found, lead):
            return Match(True, True, tuple(found), lead)
    # What lies in the middle of the overlap is in both tiles, whatever the stage's error.
    middle = _shared(size, expected, max(np.ptp(strip, axis=0).min() // 3, 3))
    features = _own_features(first, second, middle), _own_features(second, first, middle - expected)
    return Match(False, min(features) > 50 or max(features) > 200)


def match_move(first: Array, second: Array, reach: int) -> Match:
    """Find `second` within `reach` pixels of `first`, which is nearly the same field, after the stage has moved."""
    size = np.array(first.shape[:2])
    spare = np.maximum(size - _WIDEST_MOVED_PX, 0) // 2
    a, b = (_tame(_detail(frame, np.array([spare, size - spare]))) for frame in (first, second))
    if min(a.shape) < reach + LEAST_OVERLAP_PX:
        return Match(False, False)
    scores = _scores(a, b, [np.arange(-reach, reach + 1)] * 2)
    still = slice(reach - 2 * _PEAK_RADIUS_PX, reach + 2 * _PEAK_RADIUS_PX + 1)
    scores[still, still] = 0  # dust on the optics does not move
    peak = _peak(scores)
    if peak and _confirmed(first, second, peak[0] - reach, peak[1]):
        return Match(True, True, tuple(peak[0] - reach), peak[1])
    return Match(False, False)


def match_seam(first: Array, second: Array, offset: np.ndarray) -> Match:
    """Whether what reaches the edge of `first` goes on in `second`, for tiles that abut."""
    across = int(np.argmax(np.abs(offset) / first.shape[:2]))
    slip = round(offset[1 - across])
    ends = (slice(-2, None), slice(2))[:: 1 if offset[across] > 0 else -1]
    profiles = []
    for tiles, end, start in zip(((first, second), (second, first)), ends, (slip, -slip), strict=True):
        along = slice(max(start, 0), first.shape[1 - across] + min(start, 0))
        own, other = (_profile(_grey(tile[(end, along)[:: 1 - 2 * across]]).mean(axis=across)) for tile in tiles)
        profiles.append(own * (np.abs(own - other) > 0.3 * np.abs(own)))  # dust is the same in both
    a, b = profiles
    if max(a.std(), b.std()) < _FEATURE or len(a) < 64:
        return Match(False, False)
    best = np.correlate(np.pad(a, 12), b).max() / max(a @ a, b @ b)
    return Match(bool(best > 0.45), True, lead=float(best))


def _shared(size: np.ndarray, offset: np.ndarray, deepest: int) -> np.ndarray:
    """The first tile's part of an overlap, as its two corners; of one deeper than `deepest`, the middle."""
    box = np.array([np.maximum(offset, 0), np.minimum(offset + size, size)])
    thin = np.argmin(box[1] - box[0])
    spare = max(0, box[1, thin] - box[0, thin] - deepest) // 2
    box[:, thin] += (spare, -spare)
    return box


def _grey(part: Array) -> np.ndarray:
    import cv2

    pixels = to_host(part).astype(np.float32)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.shape[2] == 3 else pixels[..., 0]


def _profile(line: np.ndarray) -> np.ndarray:
    import cv2

    fine, broad = (cv2.GaussianBlur(line[None], (0, 0), sigma, sigmaY=0.1)[0] for sigma in (3, 40))
    return (fine - broad) / max(abs(float(line.mean())), 1e-30)


def _detail(tile: Array, box: np.ndarray) -> np.ndarray:
    """A box of a tile without its noise and its shading, as a share of its brightness."""
    import cv2

    (y0, x0), (y1, x1) = box.tolist()
    smooth = cv2.GaussianBlur(_grey(tile[y0:y1, x0:x1]), (5, 5), 1.0)
    return (smooth - cv2.blur(smooth, (9, 9))) / np.float32(max(abs(cv2.mean(smooth)[0]), 1e-30))


def _noise(detail: np.ndarray) -> float:
    sizes = np.abs(detail[::3, ::3]).ravel()
    sizes.partition(half := len(sizes) // 2)  # `np.median` selects several values at once, which is far slower
    return max(1.4826 * float(sizes[half] + sizes[: (len(sizes) + 1) // 2].max()) / 2, 1e-3)


def _tame(detail: np.ndarray) -> np.ndarray:
    """Strong edges levelled off, lest one nucleus outvote everything else."""
    return detail / (np.abs(detail) + np.float32(4 * _noise(detail)))


def _own_features(tile: Array, other: Array, box: np.ndarray) -> int:
    """How many pixels in a box of `tile` show something. What `other` has at the same pixels is dust on the optics."""
    own = _detail(tile, box)
    least = max(_FEATURE, min(5 * _noise(own), 3 * _FEATURE))
    return int(np.count_nonzero(np.minimum(np.abs(own), np.abs(own - _detail(other, box))) > least))


def _confirmed(first: Array, second: Array, offset: np.ndarray, lead: float) -> bool:
    """Whether what stands out in either tile is in the other too, and is not just dust on the optics.

    One speck of dust can look like another, but then the tiles fit as well with their places exchanged.
    """
    if lead > _SURE_LEAD:
        return True
    whole = np.round(offset).astype(int)
    box = _shared(np.array(first.shape[:2]), whole, _DEEPEST_PX)
    a, b = _detail(first, box), _detail(second, box - whole)
    exchanged = np.vdot(_detail(second, box), _detail(first, box - whole))
    strong = np.maximum(np.abs(a), np.abs(b)) > max(_FEATURE, 4 * _noise(a))
    agree = 2 * a[strong] @ b[strong] >= 0.4 * (a[strong] @ a[strong] + b[strong] @ b[strong])
    return bool((agree or lead > _CLEAR_LEAD) and exchanged < 0.5 * np.vdot(a, b))


def _peak(scores: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The place of the best score to a fraction of a pixel, and its lead, if it stands clear of all the others."""
    import cv2

    y, x = np.unravel_index(scores.argmax(), scores.shape)
    others = scores * (scores == cv2.dilate(scores, np.ones((3, 3))))
    others[tuple(slice(max(each - _PEAK_RADIUS_PX, 0), each + _PEAK_RADIUS_PX + 1) for each in (y, x))] = 0
    lead = scores[y, x] / max(others.max(), 1e-6)
    inside = 0 < y < scores.shape[0] - 1 and 0 < x < scores.shape[1] - 1
    if not (inside and lead > _LEAST_LEAD and scores[y, x] > _LEAST_SCORE * _noise(scores)):
        return None
    return np.array([y + _vertex(scores[y - 1 : y + 2, x]), x + _vertex(scores[y, x - 1 : x + 2])]), float(lead)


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
    products = cv2.idft(
        cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE
    )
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
