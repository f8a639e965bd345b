"""The simulated tissue keeps its stated numbers, and stays hard."""

import numpy as np
import pytest
from scipy import ndimage

from gpupath.volume.measure.features import counted, measure_nuclei
from gpupath.volume.simulation.tissue import simulate_stack

COARSE = (1.0, 0.8, 0.8)


@pytest.fixture(scope="module")
def tissue():
    return simulate_stack(0, (40, 200, 240))


def test_a_seed_gives_one_stack_on_any_number_of_threads(monkeypatch):
    stacks = []
    for threads, seed in (("1", 5), ("3", 5), ("1", 6)):
        monkeypatch.setenv("GPUPATH_THREADS", threads)
        stacks.append(simulate_stack(seed, (9, 30, 41)).image)
    assert np.array_equal(stacks[0], stacks[1]) and not np.array_equal(stacks[0], stacks[2])


def test_photons_are_few_and_fade_with_depth(tissue):
    top, bottom = np.median(tissue.image[[0, -1]], axis=(1, 2))
    assert 40 < top <= 60 and bottom / top == pytest.approx(0.5, abs=0.08)
    noise = np.diff(tissue.image[0].astype(float)).var() / 2
    assert noise > 0.95 * tissue.image[0].mean()


def test_nuclei_are_faint_between_darker_air_and_brighter_droplets(tissue):
    level = tissue.image / 0.5 ** np.linspace(0, 1, 40)[:, None, None]
    level = ndimage.uniform_filter(level, (1, 3, 3))
    inside = ndimage.binary_erosion(tissue.nuclei, iterations=2)
    level /= np.quantile(level[tissue.nuclei == 0], 0.57)  # the cytoplasm's median, above the air
    assert 0.6 <= level[inside].mean() < 0.75
    assert (level < 0.2).mean() > 0.04 and (level > 1.8).mean() > 0.0005


def test_many_nuclei_touch(tissue):
    grown = ndimage.maximum_filter(tissue.nuclei, footprint=ndimage.generate_binary_structure(3, 1))
    assert len(np.unique(tissue.nuclei[grown != tissue.nuclei])) > 0.1 * tissue.nuclei.max()


def test_the_classes_differ_in_size_by_the_stated_amount():
    tables = [
        measure_nuclei(simulate_stack(1, (50, 130, 130), name, COARSE).nuclei, COARSE)
        for name in ("adenocarcinoma", "squamous")
    ]
    large, small = (table.loc[counted(table), "volume_um3"] for table in tables)
    assert large.mean() == pytest.approx(4 / 3 * np.pi * 6**3 * 0.77 * 0.63, rel=0.15)
    assert (large.mean() / small.mean()) ** (1 / 3) == pytest.approx(6 / 5.5, rel=0.025)  # one seed, so one scale
    assert large.std() / large.mean() == pytest.approx(0.1 * np.sqrt(3), rel=0.25)
