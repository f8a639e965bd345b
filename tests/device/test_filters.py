"""The device's filters give SciPy's values, whoever provides them."""

from importlib import import_module

import numpy as np
import pytest
from scipy import ndimage
from skimage.color import rgb2lab

from gpuless import standin
from gpupath import slide
from gpupath.device import CPU, colour


@pytest.fixture(params=[(1, 1), (2, 9), (45, 163)])
def image(request, rng):
    return rng.integers(0, 256, request.param, np.uint8)


@pytest.mark.parametrize("name", ["minimum_filter", "maximum_filter"])
@pytest.mark.parametrize("mode", ["nearest", "constant"])
def test_extreme_filters(gpu, image, name, mode):
    for device in (CPU, gpu):
        for size in (5, (7, 3), (1, 3), 35):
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


def test_the_calls_suit_the_installed_cucim(stand_in, monkeypatch, image):
    """cuCIM's own functions run, with SciPy and NumPy in the place of the kernels beneath them."""
    pytest.importorskip("cucim", reason="needs CuPy and cuCIM")
    for name in ("filters.edges", "morphology.gray"):
        monkeypatch.setattr(import_module(f"cucim.skimage.{name}"), "cp", np)
        monkeypatch.setattr(import_module(f"cucim.skimage.{name}"), "ndi", ndimage)
    monkeypatch.setattr(standin, "CUCIM", {name: import_module(name) for name in standin.CUCIM})
    for axis, (name, mode) in enumerate([("minimum_filter", "constant"), ("maximum_filter", "nearest")]):
        test_extreme_filters(stand_in, image, name, mode)
        test_sobel_once_and_twice(stand_in, image, axis)


def test_cupy_alone_finds_the_same_objects(stand_in):
    """cupyx.scipy.ndimage mirrors SciPy's."""
    for name in ("maximum_filter", "minimum_filter", "sobel"):
        setattr(stand_in.ops, name, standin.on_device(getattr(ndimage, name)))
    np.testing.assert_array_equal(slide.self_check(stand_in)["objects"], slide.self_check(CPU)["objects"])


def test_lab_without_cucim(gpu, rng):
    rgb = rng.random((40, 30, 3), np.float32) ** 3
    np.testing.assert_allclose(gpu.download(colour.rgb2lab(gpu.upload(rgb))), rgb2lab(rgb), atol=1e-3)


def test_take(gpu, image, rng):
    table = rng.integers(0, 256, 256, np.uint8)
    for device in (CPU, gpu):
        ours = device.ops.take(device.upload(table), device.upload(image))
        np.testing.assert_array_equal(device.download(ours), table[image])
