"""The device's filters give SciPy's values, whoever provides them."""

import numpy as np
import pytest
from scipy import ndimage

from gpupath.device import CPU
from gpupath.kernels import filters


@pytest.fixture(params=[(1, 1), (2, 9), (45, 163)])
def image(request, rng):
    return rng.integers(0, 256, request.param, np.uint8)


@pytest.mark.parametrize("name", ["minimum_filter", "maximum_filter"])
@pytest.mark.parametrize("mode", ["nearest", "constant"])
def test_extreme_filters(gpu, image, name, mode):
    for device in (CPU, gpu):
        for size in (5, (7, 3), (1, 3), filters.WIDEST):
            ours = getattr(device.ops, name)(device.upload(image), size, mode=mode)
            np.testing.assert_array_equal(device.download(ours), getattr(ndimage, name)(image, size, mode=mode))


@pytest.mark.parametrize("axis", [0, 1])
def test_sobel_once_and_twice(gpu, image, axis):
    for device in (CPU, gpu):
        ours, expected = device.upload(image), image
        for _ in range(2):
            ours = device.ops.sobel(ours, axis, output=np.int16, mode="nearest")
            expected = ndimage.sobel(expected, axis, output=np.int16, mode="nearest")
            np.testing.assert_array_equal(device.download(ours), expected)


def test_the_twins_define_the_same_filters(image):
    out, slopes = np.empty_like(image), np.empty(image.shape, np.int16)
    for largest, repeat in np.ndindex(2, 2):
        CPU.launch(filters.box_extreme, image, 3, 5, largest, repeat, out)
        theirs = ndimage.maximum_filter if largest else ndimage.minimum_filter
        np.testing.assert_array_equal(out, theirs(image, (3, 5), mode="nearest" if repeat else "constant"))
    for axis in (0, 1):
        CPU.launch(filters.sobel, image, axis, slopes)
        np.testing.assert_array_equal(slopes, ndimage.sobel(image, axis, output=np.int16, mode="nearest"))


def test_take(gpu, image, rng):
    table = rng.integers(0, 256, 256, np.uint8)
    for device in (CPU, gpu):
        ours = device.ops.take(device.upload(table), device.upload(image))
        np.testing.assert_array_equal(device.download(ours), table[image])
