"""Finding and measuring objects in drawn images, whose answers are known."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats
from skimage import draw, feature, measure

from gpupath import Error, slide
from gpupath.device import CPU, to_host
from gpupath.slide.measure.features import PAPER_FEATURES


def drawn(cells, shape=(240, 320), noise=1.5, seed=0):
    """Cells given as (y, x, radius, density), each with a nucleus: the blurred image, and the true mask."""
    y, x = np.indices(shape)
    density = np.zeros(shape)
    for row, column, radius, stain in cells:
        distance = np.hypot(y - row, x - column)
        density += stain * (distance < radius) + 0.9 * (distance < 8)
    image = ndimage.gaussian_filter(225 * np.exp(-density), 0.8) + np.random.default_rng(seed).normal(0, noise, shape)
    return image.clip(0, 255).round().astype(np.uint8), density > 0


def detect(image, **settings):
    return slide.detect_objects(image, pixel_um=0.5, **settings)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


@pytest.mark.parametrize("stain", [0.08, 0.3, 1.2])
def test_the_outline_lies_on_the_rim_however_strong_the_stain(stain):
    image, truth = drawn([(120, 150, 50, stain)])
    labels = detect(image)
    assert (labels.dtype, labels.shape, labels.max()) == (np.int32, image.shape, 1)
    assert iou(labels > 0, truth) > 0.95


def test_overlapping_cells_are_one_object_and_close_neighbours_two():
    image, _ = drawn([(60, 60, 45, 0.3), (60, 140, 45, 0.3), (175, 100, 45, 0.4), (175, 193, 45, 0.4)])
    assert detect(image)[[60, 60, 175, 175], [60, 140, 100, 193]].tolist() == [1, 1, 2, 3]


def test_a_nucleus_at_the_rim_takes_no_cytoplasm_with_it():
    image, truth = drawn([(120, 150, 50, 0.15), (120, 189, 0, 0)])
    assert (detect(image) > 0)[ndimage.binary_erosion(truth, iterations=3)].all()


def test_glass_within_a_ring_of_cells_stays_glass():
    ring = [(150 + 90 * np.sin(angle), 150 + 90 * np.cos(angle), 45, 0.3) for angle in np.arange(8) * np.pi / 4]
    labels = detect(drawn([*ring, (150, 150, 25, 0.3)], (300, 300))[0])
    assert labels[150, [240, 185, 150]].tolist() == [1, 0, 2]


def test_dust_and_small_pale_scraps_are_left_out():
    image = np.full((200, 300), 230, np.uint8)
    for column, radius, level in [(30, 11, 60), (80, 20, 60), (140, 20, 190), (230, 45, 190)]:
        image[draw.disk((100, column), radius)] = level
    assert (detect(image)[100, [30, 80, 140, 230]] > 0).tolist() == [False, True, False, True]
    assert detect(image, smallest_um=5).max() == 4


def test_uneven_light_changes_neither_objects_nor_features():
    image, _ = drawn([(100, 120, 50, 0.3), (400, 560, 55, 0.2), (0, 700, 70, 0.15)], (520, 700))
    y, x = np.indices(image.shape)
    lit = (image * (1 - 0.25 * x / 700 - 0.1 * (y / 520) ** 2)).astype(np.float32)
    even, uneven = detect(image), detect(lit)
    assert even.max() == uneven.max() == 3
    assert iou(even > 0, uneven > 0) > 0.97
    means = [slide.measure_objects(each, even, pixel_um=0.5)["mean"] for each in (image, lit)]
    np.testing.assert_allclose(means[0][1:], means[1][1:], rtol=0.03)


@pytest.mark.parametrize("kind", ["white", "black", "noise", "heavy noise", "static", "one pixel"])
def test_an_empty_field_has_no_objects_and_is_indeterminate(rng, kind):
    image = {
        "white": np.full((200, 200), 255),
        "black": np.zeros((200, 200)),
        "noise": rng.normal(220, 4, (400, 400)),
        "heavy noise": rng.normal(180, 15, (400, 400)),
        "static": rng.integers(0, 256, (400, 400)),
        "one pixel": np.full((1, 1), 200),
    }[kind].astype(np.uint8)
    result = slide.analyze(image, pixel_um=0.5)
    assert (len(result.objects), result.verdict.label) == (0, "indeterminate")
    assert set(slide.FEATURES) < set(result.objects)


def test_type_scale_and_layout_do_not_matter():
    image, _ = drawn([(70, 80, 45, 0.3), (150, 900, 50, 0.2)], (230, 1025))
    expected = detect(image)
    wide = image.astype(np.uint16)
    for same in (wide * 16, (wide * 256).astype(">u2"), image.astype(np.int16), np.dstack([image] * 3)):
        np.testing.assert_array_equal(detect(same), expected)
    assert iou(detect(image / np.float32(255)) > 0, expected > 0) > 0.999
    for view in (image.T, image[::-1, ::-1], image[5:-8, 3:]):
        np.testing.assert_array_equal(detect(view), detect(view.copy()))
    with pytest.raises(Error, match="2 values that are NaN"):
        detect(np.where(np.arange(1025 * 230).reshape(230, -1) < 2, np.nan, image))


def test_pixel_size_does_not_matter():
    image, _ = drawn([(200, 200, 120, 0.3)], (420, 420))
    rows = []
    for step in (1, 2, 3, 4):
        pixels, pixel_um = image[::step, ::step], step / 4
        rows.append(slide.analyze(pixels, pixel_um=pixel_um).objects[["area_um2", "perimeter_um", "median"]])
    np.testing.assert_allclose(pd.concat(rows), [[np.pi * 900, np.pi * 60, 240 * np.exp(-0.3)]] * 4, rtol=0.04)


@settings(max_examples=12)
@given(st.integers(0, 99), st.integers(150, 620), st.integers(150, 420), st.sampled_from([16, 32, 112]))
def test_blocked_equals_whole(seed, height, width, block_px):
    """Cells crowd and overlap, so that some objects are larger than the largest, and wind through many blocks."""
    rng = np.random.default_rng(seed)
    cells = rng.uniform((0, 0, 8, 0.04), (height, width, 32, 0.5), (height * width // 3000, 4))
    image = (drawn(cells, (height, width), 3, seed)[0] * np.linspace(0.85, 1, height)[:, None]).astype(np.uint8)
    whole, blocked = (slide.analyze(image, pixel_um=1, largest_um=90, block_px=size) for size in (1024, block_px))
    pd.testing.assert_frame_equal(blocked.objects, whole.objects, check_exact=True)
    for name in ("runs", "offsets", "overview"):
        np.testing.assert_array_equal(to_host(blocked.arrays[name]), to_host(whole.arrays[name]))


def test_a_winding_object_beyond_the_largest_is_listed_once_and_flagged():
    image = np.full((400, 300), 230, np.uint8)
    image[20:380, 30:50] = image[60:380, 250:270] = image[360:380, 30:270] = image[100:140, 130:170] = 120
    objects = slide.analyze(image, pixel_um=1, largest_um=100, block_px=32).objects
    assert objects["too_large"].tolist() == [True, False]
    np.testing.assert_allclose(objects["area_um2"], [17600, 1600], rtol=0.02)
    assert objects["solidity"].isna().tolist() == [True, False]


def test_analyze_measures_what_the_two_functions_do():
    image, _ = drawn([(60, 60, 45, 0.3), (80, 130, 40, 0.2), (220, 250, 50, 0.4)], (241, 323))
    labels, result = detect(image), slide.analyze(image, pixel_um=0.5)
    table = slide.measure_objects(image, labels, pixel_um=0.5)
    pd.testing.assert_frame_equal(result.objects[table.columns], table, check_exact=True)
    np.testing.assert_array_equal(slide.label_region(result, 31, 241, 17, 300), labels[31:, 17:300])
    assert result.objects["at_border"].tolist() == [False, True]


def test_there_are_100_features_and_each_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "methods" / "slide.md").read_text(encoding="utf-8")
    assert len(set(slide.FEATURES)) == len(slide.FEATURES) == 100
    assert set(PAPER_FEATURES) < set(slide.FEATURES) <= set(re.findall(r"`(\w+)`", page))


def test_features_agree_with_scikit_image(rng):
    labels = np.zeros((260, 300), np.int32)
    labels[draw.ellipse(70, 80, 30, 55, rotation=0.5)] = 1
    labels[draw.polygon([150, 140, 185, 240, 230], [40, 140, 90, 130, 30])] = 2
    labels[30:90, 190:230], labels[30:90, 230:260] = 6, 7
    image = np.where(labels > 0, rng.integers(120, 200, labels.shape), 240).astype(np.uint8)
    table = slide.measure_objects(image, labels, pixel_um=1)
    names = {"area_um2": "area", "eccentricity": "eccentricity", "major_axis_um": "axis_major_length"}
    names |= {"minor_axis_um": "axis_minor_length", "perimeter_um": "perimeter_crofton", "mean": "intensity_mean"}
    assert table["id"].tolist() == [1, 2, 6, 7]
    for row, region in zip(table.itertuples(), measure.regionprops(labels, image), strict=True):
        assert [getattr(row, name) for name in names] == pytest.approx([region[name] for name in names.values()])
        assert (row.solidity, row.max_feret_um) == pytest.approx((region.solidity, region.feret_diameter_max), rel=0.03)
        values = region.image_intensity[region.image]
        assert (row.variance, row.kurtosis) == pytest.approx((values.var(), stats.kurtosis(values, fisher=False)))
    assert table["crowding_6um"].gt(0).tolist() == [False, False, True, True]


def test_texture_agrees_with_scikit_image(rng):
    image, labels = np.full((150, 150), 240, np.uint8), np.zeros((150, 150), int)
    inner = np.s_[40:110, 40:110]
    image[inner], labels[inner] = ndimage.uniform_filter(rng.integers(30, 240, (70, 70)), 3), 1
    ours = slide.measure_objects(image, labels, pixel_um=1).iloc[0]
    levels = np.round(-100 * np.log(image[43:108, 43:108] / 240)).astype(np.uint8) // 4
    table = feature.graycomatrix(levels.clip(0, 31), [1], [0, np.pi / 2], 32, symmetric=True).sum(3, keepdims=True)
    for name in ("contrast", "dissimilarity", "homogeneity", "correlation", "energy"):
        assert ours[name] == pytest.approx(feature.graycoprops(table, name).item(), rel=0.01)
    assert ours["entropy"] * np.log(2) == pytest.approx(feature.graycoprops(table, "entropy").item(), rel=0.01)


def test_features_tell_the_faults_that_they_are_named_for():
    def features(cells, change=None):
        image, truth = drawn(cells)
        if change:
            change(image, truth)
        return slide.measure_objects(image, truth, pixel_um=0.5).iloc[0]

    def fold(image, truth):
        image[truth & (np.arange(320) > 180)] = 225 * np.exp(-0.6)

    def tear(image, truth):
        image[115:125, 170:], truth[115:125, 170:] = 225, False

    def stripe(image, truth):
        image[truth & (np.arange(320) % 8 < 4)] -= 30

    cell = [(120, 150, 60, 0.3)]
    sound, two = features(cell), features([*cell, (120, 220, 60, 0.3)])
    assert [sound.nucleus_count, two.nucleus_count] == pytest.approx([1, 2], abs=0.1)
    assert [sound.cytoplasm_density, sound.layering, sound.nucleus_scatter] == pytest.approx([0.3, 1, 1], rel=0.1)
    assert sound.doubled_share < 0.02 < 0.15 < features(cell, fold).doubled_share
    assert sound.notch_depth_um < 1.5 < 15 < features(cell, tear).notch_depth_um
    striped = features(cell, stripe)
    assert striped.gabor_anisotropy > 0.5 > 0.1 > sound.gabor_anisotropy
    assert striped.gabor_mean > 2 * sound.gabor_mean


def test_each_feature_alone_is_what_it_is_among_all():
    image, truth = drawn([(120, 150, 60, 0.3)])
    table = slide.measure_objects(image, truth, pixel_um=0.5)
    for name in slide.FEATURES[::7]:
        pd.testing.assert_frame_equal(
            slide.measure_objects(image, truth, pixel_um=0.5, features=[name]), table[["id", name]]
        )
    with pytest.raises(Error, match="Did you mean 'solidity'"):
        slide.measure_objects(image, truth, pixel_um=0.5, features=["solidty"])


def test_a_point_a_line_and_no_objects_at_all():
    image, labels = drawn([])[0], np.zeros((240, 320), np.uint32)
    empty = slide.measure_objects(image, labels, pixel_um=0.5)
    labels[11, 11], labels[51, 20:80] = 7, 3_000_000_000
    table = slide.measure_objects(image, labels, pixel_um=0.5)
    assert list(empty) == list(table) == ["id", *slide.FEATURES]
    assert (len(empty), table["id"].tolist()) == (0, [7, 3_000_000_000])
    assert table["entropy"].isna().all()
    assert table["mean"].notna().all()


def test_90000_objects_keep_their_ids():
    labels = np.arange(1, 90_001).reshape(300, 300).repeat(2, 1)
    table = slide.measure_objects(np.full((300, 600), 200, np.uint8), labels, pixel_um=1, features=["area_um2"])
    np.testing.assert_array_equal(table, np.column_stack([np.arange(1, 90_001), np.full(90_000, 2)]))


@pytest.mark.parametrize("labels", [np.zeros((5, 5), int), np.full((240, 320), 0.5), np.full((240, 320), -1)])
def test_bad_labels_are_refused(labels):
    with pytest.raises(Error, match=r"whole numbers, none negative, in the image's shape \(240, 320\)"):
        slide.measure_objects(drawn([])[0], labels, pixel_um=0.5)


def test_the_gpu_passes_the_self_check(gpu):
    ours, theirs = slide.self_check(CPU), slide.self_check(gpu)
    assert ours["objects"].max() == 2
    for step in ours:
        np.testing.assert_allclose(theirs[step], ours[step], rtol=1e-7)


def test_lists_and_whole_floats_are_measured_as_their_arrays():
    image, _ = drawn([(120, 160, 50, 0.3)])
    labels = detect(image)
    np.testing.assert_array_equal(detect(image.tolist()), labels)
    expected = slide.measure_objects(image, labels, pixel_um=0.5)
    assert len(expected) == 1
    assert slide.measure_objects(image, labels.astype(float).tolist(), pixel_um=0.5).equals(expected)


@pytest.mark.parametrize("pixel_um", [0.25, 0.5, 1])
def test_a_small_even_cell_with_no_nucleus_is_no_scrap(pixel_um):
    image = np.full((200, 300), 230, np.uint8)
    image[draw.disk((100, 150), 10 / pixel_um)] = 170
    assert slide.detect_objects(image, pixel_um=pixel_um).max() == 1
