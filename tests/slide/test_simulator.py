import numpy as np
import pytest
from scipy import ndimage
from smears import whole

from gpupath import Error
from gpupath.io.annotations import read_outlines
from gpupath.io.manifest import read_manifest
from gpupath.slide.reading import read
from gpupath.slide.settings import Simulation
from gpupath.slide.simulation.cells import KINDS, Painter
from gpupath.slide.simulation.smear import draw_smear
from gpupath.slide.simulation.study import simulate
from gpupath.slide.simulator import simulated_slide

SMALL = {"objects": 30, "pixel_um": 1, "tile_shape": (300, 360), "stage_error_um": 6}


def test_a_study_reads_with_no_options_and_its_outlines_lie_on_its_objects(tmp_path):
    rows = read_manifest(simulate(tmp_path, subjects=2, seed=5, overlap=0.2, **SMALL))
    assert [row.subject for row in rows] == ["sim5-slide00", "sim5-slide01"]
    for row in rows:
        slide_map, outlines = read(row.path), read_outlines(row.annotations).outlines
        assert slide_map.simulated and slide_map.pixel_um == 1 and not slide_map.rejections
        assert len(outlines) == 30 and {outline.label for outline in outlines} == {"suitable", "unsuitable"}
        marked = np.zeros(slide_map.shape, bool)
        for outline in outlines:
            box, mask = outline.mask(slide_map.shape)
            marked[box] |= mask
        stained = whole(slide_map).mean(axis=2) < 225
        assert ndimage.label(marked)[1] == 30
        assert (marked & stained).sum() / (marked | stained).sum() > 0.9


def test_a_seed_repeats_and_slides_differ():
    first, again, other = (simulated_slide(Simulation(**SMALL), index)[0].images for index in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("pixel_um", [0.2, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_objects_fit_on_their_patches(rng, kind, pixel_um):
    painter = Painter(rng, pixel_um)
    for _ in range(round(20 * pixel_um)):
        cover = painter.draw(kind).cover
        assert cover.max() > 0.99 and cover[1:-1, 1:-1].sum() == pytest.approx(cover.sum())


def test_the_camera_has_shading_and_shot_noise_and_sees_glass_off_the_slide():
    smear = draw_smear((100, 100), 0, 1.0)
    blank, outside = (np.float32(tile) for tile in (smear.blank((200, 200)), smear.capture(-900, 0, (200, 200))))
    assert blank[90:110, 90:110].mean() > 1.05 * min(blank[:9, :9].mean(), blank[-9:, -9:].mean())
    assert np.std(blank - outside) == pytest.approx(np.sqrt(2 * blank.mean() / 60), rel=0.1)


def test_too_many_objects_for_the_glass_are_refused():
    with pytest.raises(Error, match="do not fit"):
        draw_smear((120, 120), 9, 1.0)
