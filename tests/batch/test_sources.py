"""Which files of a folder or a pattern are a batch's specimens."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile

from gpupath.batch.job import RealPaths
from gpupath.batch.sources import rows_of
from gpupath.pipeline import get
from gpupath.pipeline.rows import Grouping


def specimens(pipeline, source, out):
    return [row.path.name for row in rows_of(source, get(pipeline), out, Grouping())]


@pytest.mark.parametrize("pattern", ["", "*.tif"])
def test_a_set_of_files_is_one_specimen(tmp_path, pattern):
    names = [f"{stack}_Cycle00001_Ch1_{plane:06}.ome.tif" for stack in ("a-001", "b-002") for plane in (1, 2, 3)]
    for name in [*names, "c1.tif", "c2.tif"]:
        tifffile.imwrite(tmp_path / name, np.ones((5, 6), np.uint16), ome=False, metadata=None)
    assert specimens("volume", tmp_path / pattern, tmp_path / "out") == [names[0], names[3], "c1.tif", "c2.tif"]


def test_slides_that_are_only_named_alike_stay_apart(tmp_path):
    for name in ("slide1", "slide10"):
        (tmp_path / f"{name}.mrxs").touch()
        (tmp_path / name).mkdir()
    (tmp_path / "slide11.svs").touch()
    assert specimens("slide", tmp_path, tmp_path / "out") == ["slide1.mrxs", "slide10.mrxs", "slide11.svs"]


def test_real_paths_are_the_system_s(tmp_path):
    (tmp_path / "real" / "inner").mkdir(parents=True)
    (tmp_path / "folder").symlink_to(tmp_path / "real" / "inner")
    (tmp_path / "real" / "inner" / "link").symlink_to(tmp_path / "elsewhere")
    paths = [tmp_path / name for name in ("folder", "folder/a", "folder/link", "folder/..", "folder/../b", "none/c")]
    real_paths = RealPaths()
    for path in (*paths, Path("near"), Path(), Path("/")):
        assert real_paths.of(path) == os.path.realpath(path)
