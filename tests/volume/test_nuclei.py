"""Finding nuclei of a given diameter and polarity."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import CENTRES, SPACING, assert_found, balls, find, lattice, overlaps, photograph
from scipy import ndimage

from gpupath import Error
from gpupath.device import CPU
from gpupath.volume.segment.frames import inverted
from gpupath.volume.segment.prepare import prepare
from gpupath.volume.simulation import tissue


@pytest.fixture(scope="module")
def image():
    return photograph(balls(), [60, 38, 40, 42, 36])


@pytest.fixture(scope="module")
def nuclei(image):
    return find(image)


@pytest.mark.parametrize("diameter_um", [6.75, 9, 11.25])
def test_dark_nuclei_are_found_with_a_diameter_that_is_a_quarter_off(image, diameter_um):
    assert_found(find(image, diameter_um=diameter_um), balls())


def test_bright_nuclei_of_unequal_size_and_brightness():
    truth = balls(radii=[3, 4.5, 7, 5])
    assert_found(find(photograph(truth, [10, 400, 100, 900, 200]), "bright"), truth, 0.8)


def test_nuclei_that_press_into_each_other_come_apart():
    truth = balls([(10, 16, 8), (10, 16, 16), (10, 17, 24)])
    assert_found(find(photograph(truth, [60, 40, 40, 40])), truth, 0.8)


def test_air_is_no_nucleus_but_where_there_is_none_the_darkest_nucleus_is_one():
    labels = balls(shape=(20, 65, 100))
    assert_found(find(photograph(labels, [200, 20, 70, 80, 90])), labels)
    labels[:, :, 70:] = 4
    assert_found(find(photograph(labels, [60, 40, 40, 40, 4])), labels % 4)


@pytest.mark.parametrize("planes", [1, 3])
def test_a_plane_or_a_thin_stack_gives_discs(planes):
    truth = balls([(1, y, x) for _, y, x in CENTRES], shape=(planes, 65, 67))
    assert_found(find(photograph(truth, [200, 100, 110, 120, 90])), truth)


def test_a_two_dimensional_image_keeps_its_shape(image):
    found = find(image[9], spacing_um=SPACING[1:])
    assert found.shape == image.shape[1:]
    assert_found(found, balls()[9], 0.75)


def test_colour():
    truth = balls()
    colours = np.where(truth[..., None], [90, 60, 160], [230, 170, 200])
    assert_found(find(np.random.default_rng(0).normal(colours, 15).clip(0, 255).astype(np.uint8)), truth)


@pytest.mark.parametrize("black", [np.s_[0, 0, 0], np.s_[..., :3]], ids=["a dead voxel", "a padded margin"])
@pytest.mark.parametrize(("polarity", "light"), [("dark", 38), ("bright", 100)])
def test_black_voxels_under_a_high_offset_hide_no_nucleus(black, polarity, light):
    stack = photograph(np.sign(balls()), [60, light]) + 1000
    stack[black] = 0
    assert_found(find(stack, polarity), balls())


@pytest.mark.parametrize("seed", range(3))
def test_a_large_stained_nucleus_is_not_outlined_along_its_spots(seed):
    truth = lattice((1, 3, 3), 22, 7.5, (1, 0.25, 0.25))[10]
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=truth.shape), 3)
    spots = (field > np.quantile(field, 0.88)) & (truth > 0)
    assert_found(find(photograph(np.sign(truth) + spots, [20, 60, 200]), "bright", (0.25, 0.25)), truth, 0.8)


def test_an_outline_follows_lobes_that_no_ellipse_has():
    y, x = np.indices((90, 90)) - 45
    truth = (np.hypot(y, x) < 20 * (1 + 0.12 * np.cos(3 * np.arctan2(y, x)))).astype(int)
    assert_found(find(photograph(truth, [200, 100]), spacing_um=(0.225, 0.225)), truth, 0.92)  # a disc has 0.86


@pytest.mark.parametrize("haze", [0, 0.4])
@pytest.mark.parametrize("polarity", ["dark", "bright"])
def test_nuclei_have_their_true_volume_whatever_their_brightness_and_the_haze(rng, polarity, haze):
    truth = balls([(14, y, x) for y in (9, 26) for x in (9, 26)], shape=(29, 71, 71))
    light = np.array([0, 100.0, 150, 220, 300])[truth]
    core, tail = (ndimage.gaussian_filter(light, sigma) for sigma in ((0.9, 0.6, 0.6), (4, 2.4, 2.4)))
    stack = rng.poisson((1 - haze) * core + haze * tail + 10)
    found = find(stack if polarity == "bright" else -stack, polarity)
    volumes = [(found == found[truth == number].max()).sum() / (truth == number).sum() for number in range(1, 5)]
    np.testing.assert_allclose(volumes, 1, atol=0.05)


@pytest.mark.parametrize("bend", [0, 0.012])
def test_a_long_nucleus_stays_whole_beside_two_that_touch(bend):
    y, x = np.indices((100, 130))
    truth = 1 * (((x - 65) / 34) ** 2 + ((y - 22 - bend * (x - 65) ** 2) / 6) ** 2 < 1)
    truth += 2 * (np.hypot(y - 70, x - 50) < 10) + 3 * (np.hypot(y - 70, x - 70) < 10)
    assert_found(find(photograph(truth, [10, 100, 100, 100]), "bright", (0.45, 0.45)), truth, 0.75)


def test_small_nuclei_that_would_not_fit_in_memory_are_refused(image, monkeypatch):
    monkeypatch.setattr(type(CPU), "free_bytes", lambda _: 30 * image.size)
    with pytest.raises(Error, match="Finding nuclei of 9 um"):
        find(image)


def test_a_nucleolus_does_not_join_its_nucleus_to_the_next():
    truth, nucleoli = (lattice((2, 3, 3), 11.5, radius, SPACING) for radius in (5, 1.75))
    scene = ndimage.gaussian_filter(np.array([60.0, 35, 90])[np.sign(truth) + np.sign(nucleoli)], (0.9, 0.6, 0.6))
    found = find(np.random.default_rng(0).poisson(scene), diameter_um=10)
    assert found.max() > 12 and np.bincount(found.ravel())[1:].max() < 1.3 * (truth == 1).sum()


@pytest.mark.parametrize("polarity", ["dark", "bright"])
@pytest.mark.parametrize("shape", [(20, 65, 67), (1, 300, 301), (1, 1, 1), (3, 2, 1025)])
def test_noise_and_a_constant_hold_no_nuclei(rng, shape, polarity):
    for empty in (rng.poisson(20, shape), rng.poisson(0.1, shape), rng.normal(size=shape), np.full(shape, 7)):
        assert not find(empty, polarity).any()


@pytest.mark.parametrize(("polarity", "light"), [("dark", [60, 38]), ("bright", [5, 80]), ("bright", [0, 80])])
def test_one_nucleus_between_empty_end_planes(polarity, light):
    truth = balls([(14, 12, 12)], shape=(29, 49, 49))
    stack = photograph(truth, light)
    stack[:4] = stack[-4:] = 0
    assert_found(find(stack, polarity), truth, 0.8)


@pytest.mark.parametrize(
    "change",
    [
        lambda a: a * 16,
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(np.float32) / 4096,
        lambda a: a.astype(np.int16) - 2048,
        lambda a: a.astype(">u2"),
        lambda a: a + 1e9,
        np.asfortranarray,
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.pad(a, 1)[1:-1, 1:-1, 1:-1],
    ],
)
def test_type_scale_and_layout_change_nothing(image, nuclei, change):
    np.testing.assert_array_equal(find(change(image)), nuclei)


@given(st.integers(-(2**40), 2**40), st.integers(1, 1000))
def test_prepare_undoes_any_offset_and_gain(offset, gain):
    values = np.arange(12).reshape(3, 4) ** 2
    np.testing.assert_array_equal(prepare(values * gain + offset), prepare(values.astype(np.uint8)))


def test_the_thread_count_changes_nothing(image, nuclei, monkeypatch):
    for threads in ("1", "3"):
        monkeypatch.setenv("GPUPATH_THREADS", threads)
        np.testing.assert_array_equal(find(image), nuclei)


@pytest.mark.parametrize(
    ("stack", "options", "message"),
    [
        (np.float32([[1, np.nan, np.nan], [2, 3, np.inf]]), {}, "3 NaN or infinite"),
        (np.zeros((4, 4), complex), {}, "real numbers"),
        (np.zeros((2, 4, 4, 2)), {}, "shape"),
        (np.zeros((0, 4)), {}, "not empty"),
        (np.zeros((4, 4, 3)), {"spacing_um": (1, 1)}, "One colour plane"),
        (np.zeros((4, 4)), {"spacing_um": (1, 0, 1)}, "spacing_um"),
        (np.zeros((4, 4)), {"spacing_um": (400, 400)}, "pixels wide"),
        (np.zeros((4, 4)), {"spacing_um": (4e-7, 4e-7)}, "pixels wide"),
        (np.zeros((4, 4)), {"polarity": "light"}, "polarity"),
        (np.zeros((4, 4)), {"diameter_um": -1}, "diameter_um"),
    ],
)
def test_bad_input_is_refused_with_its_cause(stack, options, message):
    with pytest.raises(Error, match=message):
        find(stack, **options)


def test_simulated_tissue_is_found_at_its_true_size_near_the_top_and_the_bottom():
    stack, truth, spacing_um = tissue.simulate_stack(1, (48, 160, 160))
    found = find(stack, spacing_um=spacing_um)
    assert 2 * (overlaps(found, truth) > 0.5).sum() / (found.max() + truth.max()) > 0.93
    found *= np.isin(found, found[truth > 0])
    for half in (slice(24), slice(24, 48)):
        assert (found[half] > 0).sum() == pytest.approx((truth[half] > 0).sum(), rel=0.06)


def test_in_tissue_with_few_nuclei_neither_air_nor_texture_takes_their_place(monkeypatch):
    monkeypatch.setattr(tissue, "_UM3_A_NUCLEUS", 60_000)
    stack, truth, spacing_um = tissue.simulate_stack(3, (40, 180, 180))
    found = find(stack, spacing_um=spacing_um)
    assert overlaps(found, truth).min() > 0.7
    assert 2 <= truth.max() <= found.max() <= truth.max() + 2


def test_a_plane_with_few_nuclei_does_not_get_its_texture_labelled(monkeypatch):
    monkeypatch.setattr(tissue, "_UM3_A_NUCLEUS", 30_000)
    right = false = true = 0
    for seed in range(6):
        plane, truth, spacing_um = tissue.simulate_stack(seed, (1, 256, 256))
        found = find(plane, spacing_um=spacing_um)
        matched = (overlaps(found, truth) > 0.5).sum()
        right, false, true = right + matched, false + found.max() - matched, true + truth.max()
    assert right > 0.85 * true
    assert false < 0.25 * true


def test_nuclei_a_few_voxels_wide_are_not_taken_for_noise(rng):
    truth = lattice((3, 4, 4), 8, 2, (1, 1, 1))
    found = find(rng.normal(np.where(truth, 80, 160), 15), spacing_um=(1, 1, 1), diameter_um=4)
    assert_found(found, truth, 0.5)


def test_a_neighbour_along_z_is_no_trail_of_light():
    truth = lattice((3, 3, 3), 9, 4, SPACING)
    assert (find(np.where(truth, 160, 30), "bright", diameter_um=8) > 0).sum() < 1.15 * (truth > 0).sum()


def test_cofactors_invert_frames(rng):
    frames = rng.normal(size=(20, 3, 4))
    inverses, determinants = inverted(frames)
    np.testing.assert_allclose(inverses, np.linalg.inv(frames[:, :, :3]))
    np.testing.assert_allclose(determinants, np.linalg.det(frames[:, :, :3]))


def test_a_stack_with_very_few_photons_is_smoothed_more():
    assert_found(find(photograph(balls(), [2.5, 1.5, 1.5, 1.5, 1.5])), balls(), 0.6)


@pytest.mark.parametrize("polarity", ["dark", "bright"])
def test_the_gpu_finds_the_same_and_keeps_the_pixels(gpu, image, polarity):
    stack = (image if polarity == "dark" else 200 - image)[2:16, :34]
    found = find(gpu.upload(stack), polarity)
    if hasattr(gpu, "traffic"):
        assert gpu.traffic.downloaded < stack.nbytes / 3
        assert gpu.traffic.waits <= 4
    expected = find(stack, polarity)
    assert expected.max() == 2
    np.testing.assert_array_equal(gpu.download(found), expected)
