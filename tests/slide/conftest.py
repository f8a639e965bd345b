"""One small simulated study, its model, and the result of a slide that the model has not seen."""

import pytest
from smears import SMALL

import gpupath
from gpupath import slide
from gpupath.io.manifest import read_manifest


@pytest.fixture(scope="session")
def rows(tmp_path_factory):
    return read_manifest(slide.simulate(tmp_path_factory.mktemp("slide") / "study", subjects=5, objects=45, **SMALL))


@pytest.fixture(scope="session")
def model(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.h5"
    slide.train(rows[:4], "cpu", folds=2, max_features=6).save(path)
    return gpupath.load(path)


@pytest.fixture(scope="session")
def result(rows, model, tmp_path_factory):
    path = tmp_path_factory.mktemp("result") / "result.h5"
    slide.analyze(rows[4].path, model, "cpu", best=8, min_cells=5).save(path)
    return gpupath.load(path)
