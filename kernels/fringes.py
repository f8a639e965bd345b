"""From a spectral cube to each pixel's mean reflectance and the autocovariance of its interference fringes.

The whole chain is one matrix, but the filter's own recursion takes an eighth of that matrix's arithmetic.
"""

import numpy as np

from gpupath.kernels import cover, inlined, kernel

TILE = 256
"""Pixels that the twin takes through all steps together, so that their spectra stay in the cache."""


@inlined
def _count_rates(counts: np.ndarray, camera: np.ndarray, rates: np.ndarray) -> None:
    """`camera` is the dark count, then the coefficients of the powers of what is left, from the highest down."""
    dark, highest = camera[0], camera[1]
    for x in range(len(counts)):
        rates[x] = highest * (np.float32(counts[x]) - dark)
    for coefficient in camera[2:]:
        for x in range(len(counts)):
            rates[x] = (rates[x] + coefficient) * (np.float32(counts[x]) - dark)


@inlined
def _filter(spectra: np.ndarray, section: np.ndarray, backwards: bool, state: np.ndarray) -> None:
    """One second-order section of unit gain, in place, settled on the first value that it meets."""
    b0, b1, b2, a1, a2 = section[0], section[1], section[2], section[4], section[5]
    last, near, far = len(spectra) - 1, state[0], state[1]
    row = spectra[last * backwards]
    for x in range(TILE):
        near[x], far[x] = (np.float32(1) - b0) * row[x], (b2 - a2) * row[x]
    for i in range(last + 1):
        row = spectra[last - i if backwards else i]
        for x in range(TILE):
            value = row[x]
            filtered = b0 * value + near[x]
            near[x] = b1 * value + far[x] - a1 * filtered
            far[x] = b2 * value - a2 * filtered
            row[x] = filtered


@inlined
def _combine(target: np.ndarray, first: np.ndarray, a: float, second: np.ndarray, b: float) -> None:
    for x in range(TILE):
        target[x] = a * first[x] + b * second[x]


@inlined
def _add(total: np.ndarray, row: np.ndarray, weight: float) -> None:
    for x in range(TILE):
        total[x] += weight * row[x]


@kernel(
    items=lambda cube, *_: -(-cube.shape[1] // TILE),
    launch=lambda *args: cover((args[-2].shape[1],), (128,)),
    types=("uint16", "float32"),
)
def fringe_sums(
    start: int,
    stop: int,
    cube: np.ndarray,
    reference: np.ndarray,
    reference_rates: np.ndarray,
    stray_rates: np.ndarray,
    cameras: np.ndarray,
    sections: np.ndarray,
    padding: int,
    first: int,
    places: np.ndarray,
    trends: np.ndarray,
    lags: int,
    work: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Cubes are (wavelength, pixel), and one that is not used has no rows.

    The reference comes as raw counts or as `reference_rates`. `cameras` turn the cube's counts, and the reference's,
    into rates. The ratio is extended by `padding` values at each end, and filtered both ways by SciPy's `sections`. The
    band begins at the wavelength `first`, and is resampled at the fractional `places` in it. The orthonormal `trends`
    are then taken out.

    `sums` gets the band's mean, the lowest sum of products over `lags` lags, and those sums for as many lags as it has
    further rows. `work` is for CUDA, with a column a thread.
    """
    length, count, one = len(cube), len(places), np.float32(1)
    spectra, fringes = np.zeros((length + 2 * padding, TILE), np.float32), np.zeros((count, TILE), np.float32)
    state, total = np.zeros((2, TILE), np.float32), np.zeros(TILE, np.float32)
    for tile in range(start, stop):
        low, high = tile * TILE, min((tile + 1) * TILE, cube.shape[1])
        width = high - low
        for i in range(length):
            row, bare = spectra[padding + i], total
            _count_rates(cube[i, low:high], cameras[0], row)
            if len(reference):
                _count_rates(reference[i, low:high], cameras[1], total)
            else:
                bare = reference_rates[i, low:high]
            if len(stray_rates):
                stray = stray_rates[i, low:high]
                for x in range(width):
                    row[x] = (row[x] - stray[x]) / max(bare[x] - stray[x], np.float32(0))
            else:
                for x in range(width):
                    row[x] /= max(bare[x], np.float32(0))
        end = padding + length - 1
        for i in range(1, padding + 1):
            _combine(spectra[padding - i], spectra[padding], one + one, spectra[padding + i], -one)
            _combine(spectra[end + i], spectra[end], one + one, spectra[end - i], -one)
        for backwards in (False, True):
            for section in sections:
                _filter(spectra, section, backwards, state)

        band = spectra[padding + first :]
        total[:] = 0
        for i in range(count):
            _add(total, band[i], one)
            below = min(int(places[i]), count - 2)
            share = places[i] - np.float32(below)
            _combine(fringes[i], band[below], one - share, band[below + 1], share)
        for x in range(width):
            sums[0, low + x] = total[x] / np.float32(count)
        for trend in trends:
            total[:] = 0
            for i in range(count):
                _add(total, fringes[i], trend[i])
            for i in range(count):
                _add(fringes[i], total, -trend[i])
        for lag in range(lags):
            total[:] = 0
            for i in range(lag, count):
                row, earlier = fringes[i], fringes[i - lag]
                for x in range(TILE):
                    total[x] += row[x] * earlier[x]
            lowest, kept = sums[1, low:high], sums[min(2 + lag, len(sums) - 1), low:high]
            for x in range(width):
                lowest[x] = min(lowest[x], total[x]) if lag else total[x]
            for x in range(width * (2 + lag < len(sums))):
                kept[x] = total[x]
