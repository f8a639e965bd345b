import numpy as np
import pytest
from scipy import ndimage

from gpupath.device import CPU
from gpupath.kernels.entropy import entropy


def run(device, levels, planes, level_count=256):
    bits = device.xp.empty(levels.shape, np.float32)
    device.launch(entropy, device.upload(levels), level_count, planes, bits)
    return device.download(bits)


def by_histogram(values):
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return -(shares * np.log2(shares)).sum()


@pytest.mark.parametrize("planes", [1, 3])
@pytest.mark.parametrize("level_count", [1, 3, 256])
def test_twin_matches_the_definition(rng, planes, level_count):
    levels = rng.integers(0, level_count, (4, 5, 7), dtype=np.uint8)
    expected = ndimage.generic_filter(levels.astype(float), by_histogram, (planes, 3, 3), mode="nearest")
    np.testing.assert_allclose(run(CPU, levels, planes), expected, atol=1e-5)


@pytest.mark.parametrize("planes", [1, 3])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 9, 1025), (19, 21, 37)])
@pytest.mark.parametrize("level_count", [2, 12, 13])
def test_kernel_matches_twin(gpu, rng, shape, planes, level_count):
    greys = rng.integers(0, 256, shape, dtype=np.uint8)
    greys[:, :4] = 255
    found, expected = (run(device, greys, planes, level_count) for device in (gpu, CPU))
    np.testing.assert_allclose(found, expected, atol=1e-5)
