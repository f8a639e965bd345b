"""The Python interface shows itself."""

import inspect

import numpy as np
import pytest

import gpupath
from gpupath import slide, volume


def test_the_package_shows_its_parts_and_nothing_else():
    assert {*gpupath.PIPELINES, "batch", "live", "load"} < set(dir(gpupath)) and "Any" not in dir(gpupath)
    assert all(getattr(gpupath, name) for name in dir(gpupath))


@pytest.mark.parametrize("name", gpupath.PIPELINES)
def test_every_option_is_a_keyword_that_help_explains(name):
    steps = gpupath.pipeline.get(name)
    parameters = inspect.signature(steps.analyze).parameters
    assert {*steps.Settings.model_fields, *steps.PerSpecimen.model_fields} < parameters.keys()
    assert not [each for each in parameters.values() if each.kind == each.VAR_KEYWORD]
    assert all(f"{field}: " in steps.analyze.__doc__ for field in steps.Settings.model_fields)


def test_options_come_as_objects_and_keywords_win(tmp_path):
    image, settings = np.zeros((4, 16, 16), np.uint8), volume.Settings(diameter_um=5, min_nuclei=3)
    result = volume.analyze(image, settings=settings, facts=volume.Facts(spacing_um=(2, 1, 1)), min_nuclei=4)
    assert (result.settings["diameter_um"], result.settings["min_nuclei"], result.spacing_um) == (5, 4, (2, 1, 1))
    result.save(tmp_path / "r.h5")
    assert gpupath.load(tmp_path / "r.h5").nuclei.shape == image.shape
    with pytest.raises(gpupath.Error, match=r"settings must be a gpupath\.volume"):
        volume.analyze(image, settings=slide.Settings())
