import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpupath import Error
from gpupath.io.tables.positions import read_positions, write_position_list


def version_1_4(x, y, label):
    devices = [{"DEVICE": "Z", "AXES": 1, "X": 7, "Y": 0}, {"DEVICE": "XY", "AXES": 2, "X": x, "Y": y}]
    return {"DEVICES": devices, "LABEL": label, "DEFAULT_XY_STAGE": "XY"}


LISTS = {
    "plain": "file,x_um,y_um\na.tif,1.5,-2\nb.tif,30,4\n",
    "spreadsheet": "\ufeffScan 4;;\r\n\r\nY (µm); Filename ;X (µm)\r\n-2;a.tif;1,5\r\n;;\r\n4;b.tif;30\r\n",
    "millimetres": "file\tx_mm\ty_mm\na.tif\t0.0015\t-0.002\nb.tif\t0.03\t0.004\n",
    "pixels": "file,x_px,y_px\na.tif,1.5,-2\nb.tif,30,4\n",
    "fiji": "# Define the dimensions\ndim = 2\n\na.tif; ; (1.5, -2.0)\r\nb.tif;;(3.0E1,4)\n",
    "fiji 3-D": "dim = 3\nmultiseries = false\na.tif; ; (1.5, -2.0, 0.0)\nb.tif; ; (30, 4, 0)\n",
    "mist": "file: a.tif; corr: 1; position: (1.5, -2); grid: (0, 0);\nfile: b.tif; corr: 1; position: (30, 4); grid:",
    "micro-manager": json.dumps({"POSITIONS": [version_1_4(1.5, -2, "a.tif"), version_1_4(30, 4, "b.tif")]}),
}


@pytest.mark.parametrize("kind", LISTS)
def test_every_kind_of_list_gives_the_same_places(tmp_path, kind):
    (tmp_path / "list").write_bytes(LISTS[kind].encode())
    found = read_positions(tmp_path / "list")
    np.testing.assert_allclose(found.yx, [[-2, 1.5], [4, 30]])
    assert list(found.files or found.labels) == ["a.tif", "b.tif"]
    assert found.in_pixels == (kind in ("pixels", "fiji", "fiji 3-D", "mist"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,x,y\na.tif,1,2\n", "state their unit"),
        ("file,x_um,y_um\n", "lists 0 positions"),
        ("file,x_um,y_um\na.tif,1,\n", "line 2"),
        ("x_um,y_um,pixel_um\n0,0,1\n9,9,2\n", "pixel_um"),
        ("dim = 2\na.tif; ; (1, 2)\nb.tif; ; (1", "line 3"),
        ("dim = 2\na.tif; ; (NaN, 2)", "position 1"),
        ('{"map": {}}', "Micro-Manager"),
        ('{"POSITIONS": [{"LABEL": "p", "DEVICES": []}]}', "XY stage"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "list").write_text(text)
    with pytest.raises(Error, match=cause):
        read_positions(tmp_path / "list")


@given(st.sampled_from(list(LISTS.values())), st.integers(0, 150), st.integers(0, 9), st.binary(max_size=6))
def test_damage_gives_positions_or_an_error(tmp_path_factory, text, start, removed, inserted):
    path, data = tmp_path_factory.getbasetemp() / "damaged", text.encode()
    path.write_bytes(data[:start] + inserted + data[start + removed :])
    try:
        assert np.isfinite(read_positions(path).yx).all()
    except Error as error:
        assert "damaged" in str(error)


def test_a_written_list_is_micro_managers_and_reads_back(tmp_path):
    path = tmp_path / "best.pos"
    write_position_list(path, ["one", '"two"'], np.array([1.5, 30]), np.array([-2, 4]), "TIXYDrive")
    root = json.loads(path.read_text())
    assert (root["format"], root["major_version"]) == ("Micro-Manager Property Map", 2)
    first = root["map"]["StagePositions"]["array"][0]
    (device,) = first["DevicePositions"]["array"]
    assert device == {"Device": first["DefaultXYStage"], "Position_um": {"type": "DOUBLE", "array": [1.5, -2]}}
    found = read_positions(path)
    assert (found.yx.tolist(), found.labels, found.xy_stage) == ([[-2, 1.5], [4, 30]], ["one", '"two"'], "TIXYDrive")


@pytest.mark.parametrize("label", ["a-PFS-1", "-APFS-", "x-ZPFS-", "cell-ESC-2"])
def test_labels_that_command_the_pws_plug_in_are_never_written(tmp_path, label):
    with pytest.raises(Error, match="PWS"):
        write_position_list(tmp_path / "best.pos", [label], [0], [0])
    assert not list(tmp_path.iterdir())
