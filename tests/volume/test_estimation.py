"""Estimating the diameter and the polarity, and doubting given ones."""

import numpy as np
import pytest
from phantoms import SETTINGS, SPACING, assert_found, balls, find, lattice, overlaps, photograph

from gpupath import Error, volume
from gpupath.device import CPU
from gpupath.io.manifest import Row
from gpupath.volume import teaching
from gpupath.volume.nuclei import NucleusSettings, segment
from gpupath.volume.simulation import tissue


def test_faint_bright_nuclei_among_black_droplets_are_estimated():
    stack, truth, spacing_um = tissue.simulate_stack(1, (32, 128, 128))
    found = segment(stack.max() - stack, spacing_um, NucleusSettings())
    assert (found.settings.polarity, found.settings.diameter_um) == ("bright", pytest.approx(9, rel=0.25))
    assert (overlaps(found.nuclei, truth) > 0.5).mean() > 0.8


@pytest.mark.parametrize(
    ("polarity", "light", "pixel_um"), [("dark", 30, 0.5), ("bright", 200, 0.5), ("bright", 200, 1.3)]
)
def test_diameter_and_polarity_are_estimated_and_wrong_ones_are_contradicted(polarity, light, pixel_um):
    truth = lattice((1, 4, 4), 15, 4.5, SPACING)[7]
    plane, spacing_um = photograph(np.sign(truth), [60, light]), (pixel_um, pixel_um)
    result = volume.analyze(plane, device="cpu", spacing_um=spacing_um)
    assert (result.polarity, result.estimated, result.verdict.reasons) == (polarity, ["diameter_um", "polarity"], ())
    assert result.diameter_um == pytest.approx(18 * pixel_um, rel=0.2)  # it comes in steps of a quarter
    assert_found(result.nuclei[0], truth)

    other = "dark" if polarity == "bright" else "bright"
    for wrong, named in [
        ({"diameter_um": 6.5 * pixel_um}, f"={result.diameter_um:g}"),
        ({"polarity": other}, polarity),
    ]:
        reason = volume.analyze(plane, None, "cpu", spacing_um=spacing_um, **result.settings | wrong).verdict.reasons[0]
        assert reason.startswith("wrong settings") and reason.endswith(named)


def test_a_diameter_of_over_twice_the_nucleis_is_contradicted_though_they_are_found():
    stack = photograph(np.sign(lattice((1, 4, 4), 20, 4.5, SPACING)), [60, 20])
    result = volume.analyze(stack, device="cpu", spacing_um=SPACING, diameter_um=19.5, polarity="dark")
    assert len(result.objects) > 10 and result.verdict.reasons[0].endswith("diameter_um=9")


def test_a_few_clear_holes_do_not_vouch_for_the_wrong_polarity():
    nuclei = np.sign(lattice((1, 6, 6), 16, 4.5, SPACING)[8])
    nuclei[:32, :96] *= 2
    result = volume.analyze(photograph(nuclei, [60, 200, 30]), None, "cpu", spacing_um=SPACING[1:], **dict(SETTINGS))
    assert result.verdict.reasons[0].endswith("the image suits polarity=bright")


def test_a_layer_of_nuclei_at_the_top_of_a_deep_stack_is_estimated():
    truth = np.pad(lattice((1, 4, 4), 14, 4.5, SPACING), [(2, 90), (0, 0), (0, 0)])
    found = segment(photograph(np.sign(truth), [10, 100]), SPACING, NucleusSettings())
    assert found.settings.diameter_um == pytest.approx(9, rel=0.25)
    assert_found(found.nuclei, truth)


def test_no_diameter_is_tried_that_fine_pixels_rule_out():
    assert not volume.find_nuclei(np.zeros((3100, 3100), np.uint8), (0.1, 0.1), polarity="dark").any()


def with_giants(small_um, large_um):
    """Small nuclei in rows, and two large ones in the middle in place of some."""
    truth = lattice((3, 6, 6), 3.5 * small_um, small_um, SPACING)
    centres = np.multiply(truth.shape, SPACING) * [(0.5, 1 / 3, 1 / 3), (0.5, 2 / 3, 2 / 3)]
    truth *= ~np.isin(truth, truth[balls(centres, large_um + 1, truth.shape) > 0])
    truth += 1000 * balls(centres, large_um, truth.shape)
    return np.unique(truth, return_inverse=True)[1].reshape(truth.shape)


def test_the_estimate_suits_the_few_large_nuclei_of_a_mix_too():
    truth = with_giants(3, 8)
    assert_found(volume.find_nuclei(photograph(np.sign(truth), [10, 100]), SPACING), truth, 0.7)


def test_a_giant_nucleus_is_no_air_space_that_would_hide_the_others():
    truth = with_giants(4.5, 9.5)
    assert (overlaps(find(photograph(np.sign(truth), [60, 35])), truth) > 0.7).mean() > 0.95


def test_in_bright_cells_on_black_the_dark_nuclei_are_taken():
    cells, truth = (lattice((1, 4, 4), 24, radius, SPACING)[12] for radius in (9, 4.5))
    plane = photograph(np.sign(cells) + np.sign(truth), [5, 120, 60])
    assert_found(volume.find_nuclei(plane, SPACING[1:]), truth, 0.7)


def test_an_image_with_bright_and_dark_bodies_leaves_the_polarity_open_until_it_is_given(tmp_path):
    bodies = lattice((1, 6, 6), 16, 4.5, SPACING)[8]
    plane = photograph(np.sign(bodies) * (1 + bodies % 2), [100, 140, 60])
    (reason,) = volume.analyze(plane, None, "cpu", spacing_um=SPACING[1:]).verdict.reasons
    assert reason.startswith("unsure polarity")
    assert not volume.analyze(plane, None, "cpu", spacing_um=SPACING[1:], polarity="dark").verdict.reasons

    np.save(tmp_path / "plane.npy", plane)
    rows = [Row(tmp_path / "plane.npy", "plane", None, None)]
    with pytest.raises(Error, match="unsure polarity"):
        teaching.estimated(rows, volume.Settings(), {"spacing_um": SPACING}, CPU)
