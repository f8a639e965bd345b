"""Stacks that must get no class, and good ones that must."""

import numpy as np
import pytest

from gpupath.pipeline.quality import measured_otherwise, out_of_focus, saturated_share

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
