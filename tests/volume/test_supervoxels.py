from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import label

import gpupath
from gpupath.device import CPU
from gpupath.kernels import slic
from gpupath.volume.segment.entropy import local_entropy
from gpupath.volume.segment.supervoxels import SupervoxelSettings, cluster, supervoxels

SPACING = (1.0, 0.4, 0.4)


@pytest.fixture
def ball(rng):
    z, y, x = np.indices((14, 40, 45)) * np.reshape(SPACING, (3, 1, 1, 1))
    inside = (z - 7) ** 2 + (y - 8) ** 2 + (x - 9) ** 2 < 25
    return rng.poisson(np.where(inside, 100, 300)).astype(np.uint16), inside


def test_entropy_of_a_hand_worked_plane():
    image = np.array([[0, 0, 0], [0, 9, 9], [0, 0, 9]])
    bits = local_entropy(image)
    assert bits.dtype == np.float32
    assert bits[1, 1] == pytest.approx(-(np.log2(1 / 3) + 2 * np.log2(2 / 3)) / 3, abs=1e-5)
    assert not local_entropy(np.full((2, 4, 4), 7.0)).any()


def test_entropy_ignores_scale_and_layout(ball):
    image = ball[0]
    expected = local_entropy(image)
    for same in (image * 16, image.astype(">i4") - 500, np.asfortranarray(image.astype(np.float32))):
        np.testing.assert_array_equal(local_entropy(same), expected)


def test_each_voxel_goes_to_the_nearest_of_the_seeds_within_a_step(rng):
    shape, step, first, counts = (5, 9, 11), np.array([2, 4, 3]), np.array([0, 0, 1]), (3, 3, 4)
    features = rng.integers(0, 256, (*shape, 2), dtype=np.uint8)
    centres = np.concatenate([rng.uniform(-1, 1, (*counts, 3)), rng.uniform(0, 255, (*counts, 2))], axis=-1)
    weights, labels = np.array([200.0, 50, 80, 1, 1]), np.empty(shape, np.int32)
    CPU.launch(slic.assign, features.view(np.uint16)[..., 0], np.int32([step, first]), centres, weights, labels)
    for voxel in np.ndindex(shape):
        distances = {}
        for seed in product(*map(range, counts)):
            offset = voxel - (first + step * seed)
            if ((-step <= offset) & (offset < step)).all():
                distance = weights @ (np.concatenate([offset, features[voxel]]) - centres[seed]) ** 2
                distances[np.ravel_multi_index(seed, counts)] = distance
        assert distances[labels[voxel]] <= min(distances.values()) + 4  # slopes are rounded to 1/64


def test_supervoxels_follow_an_edge(ball):
    image, inside = ball
    labels = supervoxels(image, SPACING, size_um=3)
    share_inside = np.bincount(labels.ravel(), inside.ravel()) / np.bincount(labels.ravel()).clip(1)
    assert ((share_inside[labels] > 0.5) == inside).mean() > 0.99


def test_centres_lie_in_the_middle_of_their_supervoxels(ball):
    greys = (ball[0] // 2).astype(np.uint8)[None]
    labels, centres = cluster(greys, SPACING, 3, SupervoxelSettings(max_iterations=30, tolerance=0))
    means = [np.argwhere(labels == k).mean(axis=0) for k in range(1, labels.max() + 1)]
    assert np.median(np.abs(centres[1 : len(means) + 1, :3] - means)) < 0.1


def test_settled_centres_stop_the_iterations(ball):
    def run(**settings):
        return supervoxels(ball[0], SPACING, 3, **settings)

    np.testing.assert_array_equal(run(max_iterations=9, tolerance=1000), run(max_iterations=2))
    assert (run(max_iterations=9, tolerance=0) != run(max_iterations=2)).any()


@given(st.tuples(st.integers(1, 7), st.integers(1, 25), st.integers(1, 40)), st.floats(0.3, 8), st.integers(0, 99))
def test_every_label_is_one_piece_even_in_pure_noise(shape, size_um, seed):
    labels = supervoxels(np.random.default_rng(seed).random(shape), SPACING, size_um, compactness=3)
    assert labels.dtype == np.int32
    np.testing.assert_array_equal(np.unique(labels), np.arange(1, label(labels, connectivity=1).max() + 1))


def test_colours_of_equal_brightness_are_told_apart():
    image = np.zeros((1, 24, 24, 3), np.uint8)
    image[:, :, :11], image[:, :, 11:] = (200, 90, 90), (70, 145, 90)
    labels = supervoxels(image, (1, 1, 1), 8)
    assert not set(labels[..., :11].flat) & set(labels[..., 11:].flat)


def test_the_thread_count_changes_nothing(ball, monkeypatch):
    runs = []
    for threads in "15":
        monkeypatch.setenv("GPUPATH_THREADS", threads)
        runs.append(supervoxels(ball[0], SPACING, 2))
    np.testing.assert_array_equal(*runs)


def test_a_grid_step_past_the_limit_is_refused():
    with pytest.raises(gpupath.Error, match="limit is 128"):
        supervoxels(np.zeros((300, 300)), (0.01, 0.01), 2)


@pytest.mark.parametrize(("shape", "z_um"), [((9, 21, 37), 1.0), ((1, 9, 1025), 1.0), ((7, 13, 11, 3), 0.4)])
def test_the_gpu_gives_the_same_labels(gpu, rng, shape, z_um):
    image = rng.poisson(40, shape).astype(np.uint16)
    options = {"spacing_um": (z_um, 0.4, 0.4), "size_um": 2.2, "max_iterations": 4, "compactness": 15}
    found, expected = gpu.download(supervoxels(gpu.upload(image), **options)), supervoxels(image, **options)
    # The conversion to CIELAB is in floating point, and may round a few voxels the other way.
    assert (found == expected).mean() >= (0.98 if len(shape) == 4 else 1)
