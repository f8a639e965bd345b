"""The slide's kernels: each twin against a library or the definition, and each CUDA function against its twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from gpupath.device import CPU
from gpupath.kernels import reconstruction, resample
from gpupath.kernels.stain import mark_glass
from gpupath.slide.detect import background
from gpupath.slide.detect.masks import Masks, find_pieces, find_runs
from gpupath.slide.measure import sums
from gpupath.slide.measure.pixels import ObjectPixels


def reconstruct(device, marker, limit, steps):
    out = device.xp.empty(marker.shape, np.uint8)
    device.launch(reconstruction.reconstruct, device.upload(marker), 3, device.upload(limit), steps, out)
    return device.download(out)


@pytest.mark.parametrize("steps", [1, 2, 12])
@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (141, 67)])
def test_reconstruction_is_repeated_geodesic_dilation(gpu, rng, shape, steps):
    limit = rng.integers(0, 256, shape, np.uint8)
    marker = limit * (rng.random(shape) < 0.02)
    expected = marker.clip(3) - 3
    for _ in range(steps):
        expected = np.minimum(ndimage.maximum_filter(expected, 3), limit)
    for device in (CPU, gpu):
        np.testing.assert_array_equal(reconstruct(device, marker, limit, steps), expected)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("factor", [2, 3, 16])
def test_shrinking_takes_the_mean_of_each_square(gpu, rng, factor, channels):
    image = rng.integers(0, 256, (37, 53, channels), np.uint8)
    padded = np.pad(image, [(0, -37 % factor), (0, -53 % factor), (0, 0)], "edge")
    means = padded.reshape(len(padded) // factor, factor, -1, factor, channels).mean(axis=(1, 3))
    for device in (CPU, gpu):
        np.testing.assert_array_equal(
            device.download(background.shrink(device.upload(image), factor)), np.floor(means + 0.5)
        )


@pytest.mark.parametrize("channels", [1, 3])
def test_flattening_interpolates_its_gains(gpu, rng, channels):
    image = rng.integers(0, 256, (45, 63, channels), np.uint8)
    gains = rng.uniform(0.2, 1.2, (5, 6)).astype(np.float32) / channels
    outputs = []
    for device in (CPU, gpu):
        out = device.xp.empty((38, 63), np.uint8)
        device.launch(resample.flatten, device.upload(image), device.upload(gains), 7, out)
        outputs.append(device.download(out))
    smooth = ndimage.map_coordinates(gains, (np.indices((45, 63)) + 0.5) / resample.CELL + 0.5, order=1)
    np.testing.assert_allclose(outputs[0], (image.sum(axis=2).clip(1) * smooth).clip(0, 255)[7:], atol=0.501)
    np.testing.assert_array_equal(*outputs)


def check_pieces(device, mask):
    runs = find_runs(device.upload(mask))
    roots, extents = map(device.download, find_pieces(runs))
    masks = Masks.grouped(device.download(runs), roots)
    expected, count = ndimage.label(mask)
    painted = masks.paint(np.arange(1, count + 1), (0, mask.shape[0], 0, mask.shape[1]), device)
    np.testing.assert_array_equal(device.download(painted), expected)
    sides = [max(y.stop - y.start, x.stop - x.start) for y, x in ndimage.find_objects(expected)]
    assert extents[np.unique(roots)].tolist() == sides


@given(st.data(), array_shapes(min_dims=2, max_dims=2, max_side=14))
def test_pieces_of_runs_are_scipys_labels(data, shape):
    check_pieces(CPU, data.draw(arrays(bool, shape, fill=st.nothing())))


@pytest.mark.parametrize("share", [0, 0.3, 0.6, 1])
def test_pieces_on_the_gpu(gpu, rng, share):
    check_pieces(gpu, rng.random((45, 63)) < share)


def ragged_scene(device):
    """Objects with holes, several runs a row, and pixels on each of the image's edges."""
    rng = np.random.default_rng(1)
    labels, _ = ndimage.label(ndimage.gaussian_filter(rng.normal(size=(61, 83)), 3.5) > -0.015)
    colour = rng.integers(20, 256, (61, 83, 3), np.uint8)
    runs = find_runs(labels)
    masks = Masks.grouped(runs, labels[runs[:, 0], runs[:, 1]])
    return ObjectPixels(device.upload(colour), device.upload(colour[..., 1]), masks, 1.0), labels


BANK = np.random.default_rng(2).integers(-2, 3, (2, 2, 7, 7)).astype(np.int16)


def test_sums_over_objects_follow_their_definitions():
    scene, labels = ragged_scene(CPU)
    blobs, responses = scene.blobs(scene.density, 60, 1), scene.responses(BANK, scene.core)
    outputs = [[ndimage.correlate(scene.density.astype(int), weights) for weights in pair] for pair in BANK]
    for k in range(len(scene.masks)):
        inside = labels == k + 1
        core = ndimage.binary_erosion(inside, np.ones((7, 7)))
        np.testing.assert_array_equal(sums.grey(scene)[k], np.bincount(scene.levels[inside], minlength=256))
        y, x = (np.argwhere(inside) - np.argwhere(inside)[0]).T
        assert sums.shape(scene)[k, :6].tolist() == [term.sum() for term in (x * 0 + 1, y, x, y * y, x * y, x * x)]
        dark = inside & (scene.density > 60)
        holes = ndimage.label(~np.pad(dark, 1), np.ones((3, 3)))[1] - 1
        assert (blobs[k, 0], blobs[k, 6]) == (dark.sum(), ndimage.label(dark)[1] - holes)
        for pair, (one, other) in enumerate(outputs):
            lengths = np.hypot(one, other).astype(int)[core]
            expected = [core.sum(), lengths.sum(), (lengths**2).sum(), lengths.max(initial=0)]
            assert responses[k, pair].tolist() == expected


def test_sums_over_objects_agree_between_devices(gpu):
    def tables(device):
        scene, _ = ragged_scene(device)
        counts = [scene.cooccurrences(1), scene.histogram(scene.colour, scene.core, 3), scene.around([1, 30])]
        others = [*scene.shape, scene.blobs(scene.density, 40, 9), scene.responses(BANK, scene.core)]
        return device.download_each([*counts, scene.cooccurrences(3), sums.grey(scene), *others])

    for ours, theirs in zip(tables(CPU), tables(gpu), strict=True):
        assert ours.any()
        np.testing.assert_array_equal(ours, theirs)


def test_glass_is_marked_alike_on_both_devices(gpu, rng):
    stain, strongest, banks = rng.integers(0, 60, (3, 37, 70), np.uint8)
    down, across = rng.integers(-20, 20, (2, 37, 70), np.int16)
    laplacian = ndimage.sobel(down, 0, mode="nearest") + ndimage.sobel(across, 1, mode="nearest")
    edges = (np.maximum(abs(down), abs(across)) > 16) | (laplacian < -55)
    glass = ~((stain > 11) | (edges & (stain > 5)))
    twenty = 20 * stain.astype(int)
    floodable = glass | (twenty < 7.0 * strongest) & (stain < 28) | (twenty < 14.0 * banks) & (stain < 40)
    for device in (CPU, gpu):
        images = map(device.upload, (stain, down, across, strongest, banks))
        marks = device.xp.empty((2, *stain.shape), np.uint8)
        device.launch(mark_glass, *images, 11, *marks)
        np.testing.assert_array_equal(device.download(marks), [glass, floodable])
