"""Stacks that must get no class, and good ones that must."""

import numpy as np
import pytest
from scipy import ndimage

from gpupath import volume
from gpupath.pipeline.quality import measured_otherwise, out_of_focus, saturated_share
from gpupath.volume.measure.quality import inspect_scan

PHOTONS = np.random.default_rng(0).poisson(60, (8, 96, 96))


@pytest.mark.parametrize(
    ("gain", "offset", "dtype"),
    [(1, 0, "u1"), (47, 100, "u2"), (16, -32768, "i2"), (0.0137, -0.3, "f4"), (0.7, 3, "u1")],
)
def test_clipping_is_seen_whatever_the_offset_sign_or_gain(gain, offset, dtype):
    clipped = (PHOTONS.clip(0, 68) * gain + offset).astype(dtype)
    clipped[0, 0, :3] = (90 * gain + offset) // 1 + 1  # hot pixels
    assert saturated_share(clipped) == pytest.approx((PHOTONS >= 68).mean(), abs=0.03)
    assert saturated_share((PHOTONS * gain + offset).astype(dtype)) == 0


def test_few_levels_are_not_taken_for_clipping(gpu):
    for image in (PHOTONS // 20, 7 * (PHOTONS > 50), np.full(9, np.nan), np.arange(4000) % 10):
        assert saturated_share(image) == 0
    assert saturated_share(gpu.upload(PHOTONS.clip(0, 68))) == (PHOTONS >= 68).mean()


def test_only_a_specimen_well_below_the_training_range_is_out_of_focus():
    assert out_of_focus(0.7, [1.0, 1.02, 0.98])[0].startswith("out of focus")
    for sharpness, trained in [(0.9, [1.0, 1.02]), (0.7, [0.9, 1.5, 2.0]), (np.nan, [1.0]), (0.1, []), (3.0, [1.0])]:
        assert out_of_focus(sharpness, trained) == []


def test_any_difference_in_the_method_is_named():
    assert measured_otherwise({"version": 1}, {"version": 1}) == []
    (reason,) = measured_otherwise({"version": 1}, {"version": 2, "segmenter": "a:b"})
    assert "version 1, and here it is 2" in reason
    assert "a:b" in reason


@pytest.fixture(scope="module")
def stack():
    return volume.simulate_stack(3, (32, 160, 160)).image


def inspect(image):
    return inspect_scan(image, (1, 0.4, 0.4), None, 0.02)


def with_planes(stack, planes, values):
    changed = stack.copy()
    changed[planes] = values
    return changed


def with_offset_lines(stack, pixels):
    return with_planes(stack, np.s_[:, 1::2], np.roll(stack[:, 1::2], pixels, axis=2))


def taken_again(planes):
    """The same scenes with new noise."""
    return np.random.default_rng(0).poisson(planes)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda a: a[::2].repeat(2, axis=0), "stuck focus"),
        (lambda a: with_planes(a, np.s_[20:], a[19]), "stuck focus: 12 of"),
        (lambda a: taken_again(ndimage.uniform_filter(1.0 * a, (1, 3, 3))[::2].repeat(2, axis=0)), "stuck focus"),
        (lambda a: with_planes(a, np.s_[10:13], 0), "blank planes: 3 inside the stack, from plane 10"),
        (lambda a: with_planes(a, 20, taken_again(np.full(a.shape[1:], 3))), "blank planes: 1"),
        (lambda a: with_offset_lines(a, 4), "offset lines: alternate lines lie 4 pixels"),
        (lambda a: with_offset_lines(a, -2), "offset lines: alternate lines lie 2 pixels"),
        (lambda a: with_offset_lines(a, 15), "offset lines: alternate lines lie 12 or more pixels"),
        (lambda a: with_offset_lines(a, 4).swapaxes(1, 2), "offset lines: alternate lines lie 4 pixels"),
        (lambda a: (a * 80).clip(0, 3895) + 100, "saturated"),
    ],
)
def test_a_fault_of_the_scan_is_named(stack, spoil, reason):
    (fault,) = inspect(spoil(stack)).faults
    assert fault.startswith(reason)


def test_a_sound_scan_has_no_fault(stack, rng):
    oversampled, dim = taken_again(ndimage.zoom(1.0 * stack[:8], (4, 1, 1), order=1)), rng.binomial(stack, 0.02)
    for image in (stack, stack[:1], stack[:2], np.pad(stack, ((4, 4), (0, 0), (0, 0))), oversampled, dim, PHOTONS):
        assert inspect(image).faults == []


def test_sharpness_falls_with_blur_and_ignores_gain_and_noise(stack, gpu):
    sharp = inspect(stack).sharpness
    assert inspect(gpu.upload(stack * 7 + 100)).sharpness == pytest.approx(sharp, rel=1e-3)
    assert inspect(taken_again(stack)).sharpness == pytest.approx(sharp, rel=0.15)
    assert inspect(ndimage.gaussian_filter(1.0 * stack, (1.5, 3.75, 3.75))).sharpness < 0.5 * sharp
