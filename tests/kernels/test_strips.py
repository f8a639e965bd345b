"""Registration's kernels against their definitions, on both devices."""

import numpy as np
import pytest
from scipy import ndimage

from gpupath.device import CPU
from gpupath.slide.stitch.strips import Strips, find_peaks, shift_scores

BOXES = np.array([[[2, 5], [47, 42]], [[10, 0], [13, 60]], [[0, 20], [34, 25]]])


def detail(tile, box):
    grey = tile[tuple(map(slice, *box))] @ ([0.299, 0.587, 0.114] if tile.shape[2] == 3 else [1.0])
    smooth = ndimage.gaussian_filter(grey, 1, radius=2, mode="mirror")
    return (smooth - ndimage.uniform_filter(smooth, 9, mode="mirror")) / grey.mean()


def noise(values):
    sizes = np.sort(np.abs(values[::3, ::3]), axis=None)
    return max(1.4826 * sizes[len(sizes) // 2], 1e-3)


@pytest.mark.parametrize(("dtype", "channels"), [(np.uint8, 3), (np.uint16, 1), (np.float32, 3)])
def test_strips_of_unequal_sizes_are_band_passed_alike(gpu, rng, dtype, channels):
    tile, boxes = rng.integers(0, 256, (50, 60, channels)).astype(dtype), BOXES.copy()
    boxes[1:, 1] += (4, 0), (0, 2)  # a mirror image is taken only once
    for device in (CPU, gpu):
        strips = Strips([device.upload(tile)] * 3, boxes)
        for box, ours, own_noise in zip(boxes, *map(device.download, (strips.detail, strips.noise())), strict=True):
            expected = detail(tile, box)
            padding = [(0, whole - own) for whole, own in zip(ours.shape, expected.shape, strict=True)]
            np.testing.assert_allclose(ours, np.pad(expected, padding), atol=1e-5)
            assert own_noise == pytest.approx(noise(expected), rel=1e-3)


def test_the_thinnest_strips_stay_within_their_arrays(gpu, rng):
    tile = rng.integers(0, 256, (50, 60, 3), np.uint8)
    ours, theirs = (device.download(Strips([device.upload(tile)] * 3, BOXES).detail) for device in (CPU, gpu))
    np.testing.assert_allclose(theirs, ours, atol=1e-6)


def test_scores_are_normalised_correlations_over_the_shared_pixels(gpu, rng):
    ground = rng.integers(0, 256, (60, 70, 1), np.uint8)
    first, second = ground[:50, :60].copy(), ground[3:53, 7:67].copy()
    boxes = np.array([[[[0, 0], [30, 41]], [[0, 9], [20, 45]]], [[[0, 0], [25, 22]], [[0, 0], [28, 40]]]])
    lowest, counts = np.array([[-6, -9], [-8, -7]]), np.array([[20, 45], [17, 15]])
    expected = np.zeros((2, 21, 45))
    for pair in range(2):
        a, b = (detail(tile, box) for tile, box in zip((first, second), boxes[:, pair], strict=True))
        a, b = (each / (np.abs(each) + 4 * noise(each)) for each in (a, b))
        for index in np.ndindex(*counts[pair]):
            shift = lowest[pair] + index
            start, stop = np.maximum(shift, 0), np.minimum(shift + b.shape, a.shape)
            own, other = a[tuple(map(slice, start, stop))], b[tuple(map(slice, start - shift, stop - shift))]
            energies = [(each**2 + 1e-3).sum() for each in (own, other)]
            expected[pair, *index] = (own * other).sum() * np.sqrt(own.size / np.prod(energies))
    for device in (CPU, gpu):
        scores = shift_scores([[device.upload(tile)] * 2 for tile in (first, second)], boxes, lowest, counts)
        np.testing.assert_allclose(device.download(scores), expected, rtol=2e-3, atol=1e-3)
        peaks = find_peaks(scores, counts)
        np.testing.assert_allclose(peaks.places + lowest, [[3, 7], [3, -2]], atol=0.1)
        assert (peaks.leads > 2).all()
