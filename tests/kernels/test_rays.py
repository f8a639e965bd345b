import numpy as np
import pytest
from scipy import ndimage

from gpupath.device import CPU
from gpupath.kernels import bins, blur, outlines, rays
from gpupath.volume.segment.candidates import directions

SCALE = np.array([4.0, 7.0, 6.0])
AXES = np.array([[1.2, 0.0, 0.2], [0.0, 0.8, 0.1], [0.2, 0.1, 1.0]])
CENTRE = np.array([2.3, 2.1, 3.0])


def blob(shape=(19, 31, 37)):
    places = np.moveaxis(np.indices(shape), 0, -1) / SCALE - CENTRE
    inside = np.linalg.norm(places @ np.linalg.inv(AXES), axis=-1) < 1
    return ndimage.gaussian_filter(inside.astype(np.float32), 0.6)


def grow(device, image, centres):
    """Every kernel's output, in turn."""
    flat = len(image) == 1
    frames = np.zeros((len(centres), 3, 4))
    frames[:, :, 3] = centres
    image, scale, frames = (device.upload(each) for each in (image, SCALE, frames))
    device.launch(rays.size_seeds, image, scale, device.upload(directions(rays.SEED_RAYS, flat)), frames)
    spheres = device.download(frames).copy()
    ways = device.upload(directions(rays.RAYS, flat))
    device.launch(rays.fit_ellipsoids, image, scale, ways, frames)
    fitted = device.download(frames)
    frames = device.upload(fitted[fitted[:, 2, 2] != 0])
    sums, relief = device.xp.zeros((len(frames), len(rays.SUMS))), device.xp.zeros((len(frames), rays.RAYS), np.float32)
    device.launch(rays.survey, image, scale, ways, frames, image * image, sums, relief)
    return spheres, fitted, device.download(sums), device.download(relief)


def test_seeds_off_the_centre_grow_into_the_ellipsoid_and_one_outside_does_not():
    spheres, fitted, sums, _ = grow(CPU, blob(), CENTRE + np.array([[0, 0, 0], [0.3, -0.2, 0.2], [0, 0, 2.9]]))
    assert not spheres[2, :, :3].any()
    assert not fitted[2, :, :3].any()
    for frame in fitted[:2]:
        np.testing.assert_allclose(frame[:, 3], CENTRE, atol=0.03)
        np.testing.assert_allclose(np.linalg.svd(frame[:, :3])[1], np.linalg.svd(AXES)[1], rtol=0.05)
    assert (sums[:, :3] > 0.9 * rays.RAYS).all()


@pytest.mark.parametrize("flat", [False, True])
def test_ray_kernels_match_their_twins_exactly(gpu, rng, flat):
    image = blob() + rng.normal(0, 0.1, (19, 31, 37)).astype(np.float32)
    centres = np.vstack([CENTRE + rng.normal(0, 0.3, (15, 3)), rng.uniform(0, 5, (130, 3))])
    if flat:
        image, centres[:, 0] = image[9:10], 0
    results = grow(CPU, image, centres)
    assert 5 < len(results[2]) < len(centres)
    for ours, twins in zip(grow(gpu, image, centres), results, strict=True):
        np.testing.assert_array_equal(ours, twins)


def paint(device, forms, shape):
    words = device.xp.zeros(shape, np.int32)
    boxes = np.tile(np.int32([0, 0, 0, *shape]), (len(forms), 1))
    device.launch(outlines.paint_outlines, device.upload(forms), device.upload(boxes), words)
    return device.download(words)


def test_overlapping_balls_meet_half_way():
    forms = np.zeros((2, 13 + len(outlines.POWERS)))
    forms[:, :12] = [(np.column_stack([np.eye(3), [0, 0, -x]]) / 3.5).ravel() for x in (4, 9)]
    ids = paint(CPU, forms, (1, 1, 14)) % (1 << outlines.ID_BITS)
    assert ids.ravel().tolist() == [0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 0]


def test_paint_kernel_matches_its_twin_exactly(gpu, rng):
    forms = rng.normal(0, 0.2, (6, 13 + len(outlines.POWERS)))
    forms[:, :12] = [(np.column_stack([np.eye(3), -rng.uniform(0, 13, 3)]) / 5).ravel() for _ in forms]
    forms[:, -1] = 0.2
    words = paint(CPU, forms, (13, 15, 17))
    assert len(np.unique(words % (1 << outlines.ID_BITS))) == 7
    np.testing.assert_array_equal(paint(gpu, forms, (13, 15, 17)), words)


def shrink_and_enlarge(device, image, sizes, root):
    counts = np.array(image.shape[:3]) // sizes
    means = device.xp.empty((*counts, image.shape[3]), np.float32)
    device.launch(bins.mean_bins, device.upload(image), 3.0, 200.0, root, *sizes, means)
    large = device.xp.empty(image.shape[:3], np.int32)
    small = device.upload(np.arange(counts.prod(), dtype=np.int32).reshape(counts))
    device.launch(bins.repeat_bins, small, *sizes, large)
    return device.download(means), device.download(large)


def test_bins_by_hand():
    means, large = shrink_and_enlarge(CPU, np.uint8([3, 203, 53, 53, 99]).reshape(1, 1, 5, 1), (1, 1, 2), 1)
    assert means.ravel().tolist() == [0.5, 0.5]
    assert large.ravel().tolist() == [0, 0, 1, 1, 1]


@pytest.mark.parametrize(("dtype", "channels", "root"), [("uint8", 3, 0), ("uint16", 1, 1), ("float32", 1, 0)])
def test_bin_kernels_match_their_twins_exactly(gpu, rng, dtype, channels, root):
    image = rng.uniform(3, 203, (5, 19, 71, channels)).astype(dtype)
    twins = shrink_and_enlarge(CPU, image, (2, 3, 2), root)
    for ours, twin in zip(shrink_and_enlarge(gpu, image, (2, 3, 2), root), twins, strict=True):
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
