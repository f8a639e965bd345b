import numpy as np
import pytest
from scipy import ndimage

from gpupath.device import CPU
from gpupath.kernels import bins, blur, outlines, rays, seeds
from gpupath.volume.segment.candidates import directions

SCALE = np.array([4.0, 7.0, 6.0])
AXES = np.array([[1.2, 0.0, 0.2], [0.0, 0.8, 0.1], [0.2, 0.1, 1.0]])
CENTRE = np.array([2.3, 2.1, 3.0])


def blob(shape=(19, 31, 37)):
    places = np.moveaxis(np.indices(shape), 0, -1) / SCALE - CENTRE
    inside = np.linalg.norm(places @ np.linalg.inv(AXES), axis=-1) < 1
    return ndimage.gaussian_filter(inside.astype(np.float32), 0.6)


def grow(device, image, centres, spots_kept=1.0):
    """Every kernel's output, in turn."""
    flat, xp = len(image) == 1, device.xp
    frames = np.zeros((len(centres), 3, 4))
    frames[:, :, 3] = centres
    image, scale, frames = (device.upload(each, np.float32) for each in (image, SCALE, frames))
    ways, few_ways = (device.upload(directions(count, flat)) for count in (rays.RAYS, seeds.RAYS))
    cells, strongest = xp.arange(len(centres), dtype=np.int32) % 7, xp.zeros(7, np.int64)
    noise, least = image * image / 20, xp.full(len(centres), 0.02, np.float32)
    device.launch(seeds.size_seeds, image, scale, few_ways, frames, noise, least, cells, strongest)
    spheres = device.download(frames).copy()
    device.launch(rays.fit_ellipsoids, image, scale, ways, frames, spots_kept)
    sums, traced = (
        xp.zeros((len(frames), len(rays.SUMS)), np.float32),
        xp.empty((len(frames), len(rays.TRACED)), np.float32),
    )
    device.launch(rays.survey, image, scale, ways, frames, spots_kept, noise, sums)
    device.launch(rays.trace_edges, image, scale, ways, frames, traced)
    values = xp.empty((len(frames), 100), np.float32)
    device.launch(rays.sample_frames, image, scale, device.upload(directions(100, flat)[:, :3] / 2), frames, values)
    return spheres, *map(device.download, (frames, sums, traced, values, strongest))


def test_seeds_off_the_centre_grow_into_the_ellipsoid_and_one_outside_does_not():
    centres = CENTRE + np.array([[0, 0, 0], [0.3, -0.2, 0.2], [0, 0, 2.9]])
    spheres, fitted, sums, traced, values, strongest = grow(CPU, blob(), centres)
    assert not (spheres[2, :, :3].any() or fitted[2, :, :3].any() or sums[2].any() or strongest[2])
    for frame in fitted[:2]:
        np.testing.assert_allclose(frame[:, 3], CENTRE, atol=0.03)
        np.testing.assert_allclose(np.linalg.svd(frame[:, :3])[1], np.linalg.svd(AXES)[1], rtol=0.05)
    assert (sums[:2, :3] > 0.9 * rays.RAYS).all() and (values[:2] > 0.9).all()
    surface = (directions(rays.RAYS, False)[:, :3] @ AXES + CENTRE) * SCALE
    np.testing.assert_allclose(traced[0], [1, ndimage.map_coordinates(blob(), surface.T, order=1).mean(), 1], atol=0.05)


@pytest.mark.parametrize(("flat", "spots_kept"), [(False, 1.0), (False, 0.2), (True, 0.2)])
def test_ray_kernels_match_their_twins_exactly(gpu, rng, flat, spots_kept):
    image = blob() + rng.normal(0, 0.1, (19, 31, 37)).astype(np.float32)
    centres = np.vstack([CENTRE + rng.normal(0, 0.3, (15, 3)), rng.uniform(0, 5, (130, 3))])
    if flat:
        image, centres[:, 0] = image[9:10], 0
    results = grow(CPU, image, centres, spots_kept)
    assert 5 < results[2].any(axis=1).sum() < len(centres)
    for ours, twins in zip(grow(gpu, image, centres, spots_kept), results, strict=True):
        np.testing.assert_array_equal(ours, twins)


def form(centre, radius, scores=(1, 0, 0, -1, 1)):
    return [*np.eye(3).ravel() / radius, *centre, *[radius] * 3, *scores, 1.5]


def paint(device, forms, image, traced=(1, 0, 1)):
    words, ids = device.xp.zeros(image.shape, np.int32), device.xp.arange(1, len(forms) + 1, dtype=np.int32)
    floats = forms, np.broadcast_to(traced, (len(forms), 3)), image, [1, 1, 1, 0, 0, 0]
    forms, traced, image, place = (device.upload(each, np.float32) for each in floats)
    device.launch(outlines.paint_outlines, forms, traced, ids, image, place, words)
    return device.download(words)


def test_overlapping_balls_meet_half_way():
    ids = paint(CPU, [form((0, 0, x), 3.5) for x in (4, 9)], np.zeros((1, 1, 14))) % (1 << outlines.ID_BITS)
    assert ids.ravel().tolist() == [0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 0]


def test_an_outline_follows_the_image_and_leaps_over_no_gap():
    image = np.ones((1, 1, 41))
    image[..., 32:34] = -1
    painted = np.flatnonzero(paint(CPU, [form((0, 0, 20), 10.1)], image))
    assert painted.tolist() == list(range(5, 32))


def test_paint_kernel_matches_its_twin_exactly(gpu, rng):
    scores = rng.normal([1, 0, 0, -1, 1], 0.1, (6, 5))
    forms = [form(rng.uniform(0, 13, 3), 5, each) for each in scores] + [form((-9, 30, 5), 3)]
    traced = rng.normal([1, 0, 1], 0.1, (7, 3))
    image = rng.normal(0.2, 0.3, (13, 15, 17))
    words = paint(CPU, forms, image, traced)
    assert len(np.unique(words % (1 << outlines.ID_BITS))) == 7
    np.testing.assert_array_equal(paint(gpu, forms, image, traced), words)


def shrink_and_enlarge(device, image, sizes):
    counts = np.array(image.shape[:3]) // sizes
    means = device.xp.empty((*counts, image.shape[3]), np.float32)
    device.launch(bins.mean_bins, device.upload(image), device.upload([3, 200], np.float32), *sizes, means)
    large = device.xp.empty(image.shape[:3], np.int32)
    small = device.upload(np.arange(counts.prod(), dtype=np.int32).reshape(counts))
    device.launch(bins.repeat_bins, small, *sizes, large)
    return device.download(means), device.download(large)


def test_bins_by_hand():
    means, large = shrink_and_enlarge(CPU, np.uint8([3, 203, 53, 53, 99]).reshape(1, 1, 5, 1), (1, 1, 2))
    assert means.ravel().tolist() == [0.5, 0.25]
    assert large.ravel().tolist() == [0, 0, 1, 1, 1]


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("uint16", 1), ("float32", 1)])
def test_bin_kernels_match_their_twins_exactly(gpu, rng, dtype, channels):
    image = rng.uniform(3, 203, (5, 19, 71, channels)).astype(dtype)
    twins = shrink_and_enlarge(CPU, image, (2, 3, 2))
    for ours, twin in zip(shrink_and_enlarge(gpu, image, (2, 3, 2)), twins, strict=True):
        np.testing.assert_array_equal(ours, twin)


def blurred(device, image, taps, axis):
    result = device.xp.empty(image.shape, np.float32)
    device.launch(blur.blur_axis, device.upload(image), device.upload(taps), axis, result)
    return device.download(result)


@pytest.mark.parametrize("shape", [(5, 11, 37), (1, 2, 3)])
@pytest.mark.parametrize("axis", range(3))
def test_blur_is_scipys_and_the_kernel_matches_its_twin_exactly(gpu, rng, shape, axis):
    image, taps = rng.random(shape, np.float32), rng.random(9, np.float32)
    twin = blurred(CPU, image, taps, axis)
    np.testing.assert_allclose(twin, ndimage.correlate1d(image, taps, axis), rtol=1e-5)
    np.testing.assert_array_equal(blurred(gpu, image, taps, axis), twin)
