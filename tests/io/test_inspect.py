from pathlib import Path

import numpy as np
import pytest
import tifffile

from gpupath.cli import main
from gpupath.io.images.stacks import write_stack


@pytest.fixture
def inspect(capsys):
    def run(path):
        assert main(["inspect", str(path)]) == 0
        return " ".join(capsys.readouterr().out.split())

    return run


def test_a_stack_with_where_its_scale_came_from(tmp_path, inspect):
    write_stack(tmp_path / "s.ome.tif", np.ones((5, 8, 9), np.uint16), (2, 0.5, 0.5), bit_depth=12)
    text = inspect(tmp_path / "s.ome.tif")
    assert "uint16 with z 5, y 8, x 9" in text
    assert "scale z 2, y 0.5, x 0.5 um, from the OME-XML bit depth 12" in text
    assert "as a stack 5 x 8 x 9 voxels" in text


def test_what_is_missing_is_said_and_names_stay_text(tmp_path, inspect):
    metadata = {"axes": "CYX", "Channel": {"Name": ["a\u202eb", "SHG"]}}
    tifffile.imwrite(tmp_path / "s.ome.tif", np.ones((2, 8, 9), np.uint8), metadata=metadata)
    text = inspect(tmp_path / "s.ome.tif")
    assert "channels 0 (a\\u202eb), 1 (SHG) scale not given" in text
    assert "as a stack not as it stands. It has more than one channel. Choose with --channel" in text


def test_a_tile_scan_and_a_list(tmp_path, inspect):
    for number in range(2):
        plane = {"PositionX": 100 + 4 * number, "PositionY": 50}
        metadata = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "Plane": plane}
        tifffile.imwrite(tmp_path / f"tile{number}.ome.tif", np.ones((8, 9), np.uint8), metadata=metadata)
    assert "2 tiles, at 0.5 um a pixel positions centres at y 50.0 to 50.0, x 100.0 to 104.0 um" in inspect(tmp_path)
    (tmp_path / "positions.csv").write_text("x_px,y_px\n0,0\n8,0\n")
    assert "2 positions, at y 0.0 to 0.0, x 0.0 to 8.0 pixels" in inspect(tmp_path / "positions.csv")


def test_spectra_and_manifests(tmp_path, inspect):
    (tmp_path / "site.csv").write_text("nm,330,340\n400,1,2\n410,3,4\n420,5,6\n")
    text = inspect(tmp_path / "site.csv")
    assert "400 to 420 nm" in text and "330 nm, 340 nm" in text
    (tmp_path / "study.csv").write_text("path,label,subject\na.tif,normal,p\nb.tif,normal,q\n")
    assert "2 specimens, of 2 subjects labels normal (2)" in inspect(tmp_path / "study.csv")


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("format1").glob("*.h5")), ids=lambda path: path.name)
def test_gpupaths_own_files(path, inspect):
    assert f"in format 1 pipeline {path.name.split('.')[0]}" in inspect(path)


@pytest.mark.parametrize(("name", "cause"), [("s.vsi", "Olympus VSI"), ("s.tif", "cannot be read")])
def test_a_file_that_cannot_be_read_is_an_error(tmp_path, capsys, name, cause):
    (tmp_path / name).write_bytes(b"\0\x1b[2J" * 9)
    assert main(["inspect", str(tmp_path / name)]) == 1
    message = capsys.readouterr().err
    assert cause in message and "\x1b" not in message
