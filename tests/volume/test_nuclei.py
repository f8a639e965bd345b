import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from gpupath import Error, volume
from gpupath.device import CPU
from gpupath.volume.nuclei import NucleusSettings, segment
from gpupath.volume.segment.frames import inverted
from gpupath.volume.segment.prepare import prepare
from gpupath.volume.selector import Selector, examples_from_labels, examples_from_points
from gpupath.volume.simulation import tissue

SPACING = (1.0, 0.5, 0.5)
CENTRES = [(8, 8, 8), (9, 10, 24), (10, 24, 9), (9, 24, 23)]


def balls(centres=CENTRES, radii=4.5, shape=(20, 65, 67)):
    """Labelled balls, with centres and radii in um."""
    places = np.moveaxis(np.indices(shape), 0, -1) * SPACING
    depths = np.array([np.linalg.norm(places - centre, axis=-1) for centre in centres]).T / radii
    return np.where(depths.min(axis=-1) < 1, depths.argmin(axis=-1) + 1, 0).T


def photograph(labels, light, seed=0):
    """`light` is the background's mean count, then each label's."""
    scene = ndimage.gaussian_filter(np.array(light, float)[labels], 0.5)
    return np.random.default_rng(seed).poisson(scene).astype(np.uint16)


def find(image, polarity="dark", spacing_um=SPACING, diameter_um=9, **options):
    return volume.find_nuclei(image, spacing_um=spacing_um, diameter_um=diameter_um, polarity=polarity, **options)


def overlaps(found, truth):
    """Each true nucleus's best IoU."""
    shared = np.zeros((truth.max() + 1, found.max() + 1))
    np.add.at(shared, (truth, found), 1)
    return (shared / (shared.sum(axis=0) + shared.sum(axis=1)[:, None] - shared).clip(1))[1:, 1:].max(axis=1, initial=0)


def assert_found(found, truth, iou=0.85):
    assert found.dtype == np.int32
    assert found.max() == truth.max()
    assert overlaps(found, truth).min() > iou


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


def test_faint_bright_nuclei_among_black_droplets_are_estimated():
    stack, truth, spacing_um = tissue.simulate_stack(1, (32, 128, 128))
    found = segment(stack.max() - stack, spacing_um, NucleusSettings())
    assert (found.settings.polarity, found.settings.diameter_um) == ("bright", pytest.approx(9, rel=0.25))
    assert (overlaps(found.nuclei, truth) > 0.5).mean() > 0.8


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


def test_small_nuclei_that_would_not_fit_in_memory_are_refused(image, monkeypatch):
    monkeypatch.setattr(type(CPU), "free_bytes", lambda _: 30 * image.size)
    with pytest.raises(Error, match="Finding nuclei of 9 um"):
        find(image)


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


def test_a_nucleolus_does_not_join_its_nucleus_to_the_next():
    truth, nucleoli = (lattice((2, 3, 3), 11.5, radius, SPACING) for radius in (5, 1.75))
    scene = ndimage.gaussian_filter(np.array([60.0, 35, 90])[np.sign(truth) + np.sign(nucleoli)], (0.9, 0.6, 0.6))
    found = find(np.random.default_rng(0).poisson(scene), diameter_um=10)
    assert found.max() > 12 and np.bincount(found.ravel())[1:].max() < 1.3 * (truth == 1).sum()


def test_in_bright_cells_on_black_the_dark_nuclei_are_taken():
    cells, truth = (lattice((1, 4, 4), 24, radius, SPACING)[12] for radius in (9, 4.5))
    plane = photograph(np.sign(cells) + np.sign(truth), [5, 120, 60])
    assert_found(volume.find_nuclei(plane, SPACING[1:]), truth, 0.7)


@pytest.mark.parametrize("margin", [(0, 2, 2), (3, 0, 0)], ids=["across", "along z"])
def test_a_label_image_teaches_how_far_out_to_draw(margin):
    truth = lattice((1, 2, 2), 20, 4.5, SPACING)
    drawn = ndimage.grey_dilation(truth, footprint=np.ones(2 * np.array(margin) + 1))
    taught, other = (segment(photograph(np.sign(truth), [60, 35], seed), SPACING, SETTINGS) for seed in (0, 1))
    selector = Selector.from_tree(Selector.fit([examples_from_labels(taught.candidates, drawn)]).to_tree())
    assert overlaps(other.nuclei, drawn).max() < 0.7
    assert_found(other.reselect(selector).nuclei, drawn, 0.8)
    as_found = Selector.fit([examples_from_labels(taught.candidates, taught.nuclei)])
    np.testing.assert_array_equal(as_found.outline, Selector().outline)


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


def lattice(counts, step_um, radius_um, spacing_um):
    """Labelled balls in rows."""
    places = np.moveaxis(np.indices((np.multiply(counts, step_um) / spacing_um).astype(int)), 0, -1) * spacing_um
    cells, within = np.divmod(places, step_um)
    ids = np.ravel_multi_index(np.moveaxis(cells.astype(int), -1, 0), counts) + 1
    return ids * (np.linalg.norm(within - step_um / 2 + 0.3, axis=-1) < radius_um)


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


SETTINGS = NucleusSettings(diameter_um=9, polarity="dark")


def with_decoys(seed):
    """Four nuclei, and five smaller and darker spots that the automatic rule takes for nuclei too."""
    centres = np.array([(8, y, x) for y in (7, 19, 31) for x in (7, 19, 31)])[
        np.random.default_rng(seed).permutation(9)
    ]
    labels = balls(centres, [4.5] * 4 + [3.4] * 5, (17, 77, 77))
    found = segment(photograph(labels, [80] + [55] * 4 + [40] * 5, seed), SPACING, SETTINGS)
    return found, labels * (labels < 5), centres / SPACING


@pytest.mark.parametrize("lesson", ["labels", "clicks", "complete points"])
def test_a_selector_taught_on_one_stack_serves_another(lesson):
    (taught, truth, points), (other, other_truth, _) = with_decoys(1), with_decoys(2)
    examples = {
        "labels": examples_from_labels(taught.candidates, truth * 1000),
        "clicks": examples_from_points(taught.candidates, points[2:7], [True, True, False, False, False]),
        "complete points": examples_from_points(taught.candidates, points[:4], [True] * 4, complete=True),
    }[lesson]
    selector = Selector.from_tree(Selector.fit([examples]).to_tree())
    assert other.nuclei.max() == 9
    assert_found(other.reselect(selector).nuclei, other_truth)


def test_what_is_not_marked_is_unknown_and_no_marks_leave_the_rule():
    found, _, points = with_decoys(1)
    assert examples_from_points(found.candidates, points[:1], [True]).is_nucleus.tolist() == [True]
    nothing = examples_from_points(found.candidates, [], [])
    np.testing.assert_array_equal(found.reselect(Selector.fit([nothing])).nuclei, found.nuclei)


def test_marks_that_agree_with_the_rule_change_nothing(image):
    found, (other, _, _) = segment(image, SPACING, SETTINGS), with_decoys(2)
    selector = Selector.fit([examples_from_points(found.candidates, np.divide(CENTRES, SPACING), [True] * 4)])
    np.testing.assert_array_equal(other.reselect(selector).nuclei, other.nuclei)


def test_a_stack_without_candidates_teaches_nothing():
    found = segment(np.zeros((9, 20, 20)), SPACING, SETTINGS)
    assert not Selector.fit([examples_from_labels(found.candidates, np.ones((9, 20, 20), int))]).weights.any()
    assert not found.reselect(Selector(Selector().weights + 1)).nuclei.any()


def test_annotations_and_selectors_that_do_not_fit_are_refused():
    found, truth, points = with_decoys(1)
    with pytest.raises(Error, match="shape"):
        examples_from_labels(found.candidates, truth[1:])
    with pytest.raises(Error, match="z, y and x"):
        examples_from_points(found.candidates, points[:, 1:], [True] * 9)
    with pytest.raises(Error, match="Train it again"):
        Selector.from_tree({"features": ["size"], "weights": np.zeros(9)})
