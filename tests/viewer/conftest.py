import shutil

import numpy as np
import pytest

from gpupath import slide, volume
from gpupath.io.images.stacks import write_stack
from gpupath.viewer.regions import middle
from gpupath.volume.simulation.tissue import SEMI_MAJOR_UM


@pytest.fixture(scope="session")
def tissue():
    return volume.simulate_stack(3, (28, 100, 120), spacing_um=(1.25, 0.8, 0.8))


@pytest.fixture(scope="session")
def originals(tmp_path_factory, tissue):
    """A simulated stack's result with its model, and the results of three simulated slides."""
    folder = tmp_path_factory.mktemp("originals")
    with pytest.MonkeyPatch.context() as patch:  # so few small stacks cannot show the simulator's own 8 %
        patch.setitem(SEMI_MAJOR_UM, "squamous", 4.5)
        study = volume.simulate(folder / "stacks", seed=1, subjects=3, shape=(28, 90, 90), spacing_um=tissue.spacing_um)
    model = volume.train(study, "cpu", min_nuclei=3, margin=0, max_pairings=0, folds=2)
    write_stack(folder / "stack.ome.tif", tissue.image, tissue.spacing_um, simulated=True)
    slide.simulate(folder / "slides", subjects=3, objects=24, pixel_um=1, tile_shape=(400, 500))
    (folder / "results").mkdir()
    model.save(folder / "results" / "model.h5")
    volume.analyze(folder / "stack.ome.tif", model, "cpu").save(folder / "results" / "stack.h5")
    for index in range(3):
        result = slide.analyze(folder / "slides" / f"sim0-slide0{index}", device="cpu")
        result.save(folder / "results" / f"slide{index}.h5")
    return folder


@pytest.fixture
def results(originals, tmp_path):
    """A folder with `stack.h5`, `model.h5` and `slide0.h5` to `slide2.h5`, and no labels yet."""
    return shutil.copytree(originals / "results", tmp_path / "results")


@pytest.fixture
def middles():
    """Gives the middle voxel of each nucleus of a label image, the largest first."""

    def of(labels):
        ids, sizes = np.unique(labels[labels > 0], return_counts=True)
        return [middle(np.flatnonzero(labels == number), labels.shape) for number in ids[np.argsort(-sizes)]]

    return of
