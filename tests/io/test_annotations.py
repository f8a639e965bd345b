import json

import h5py
import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpupath import Error
from gpupath.io import annotations
from gpupath.io.outlines import Outline

SQUARE = {"type": "Polygon", "coordinates": [[[4, 1], [7, 1], [7, 3], [4, 3], [4, 1]]]}


def drawn(outline, shape):
    image = np.zeros(shape, bool)
    box, mask = outline.mask(shape)
    image[box] = mask
    return image


def holds_centres(geometry, shape):
    y, x = np.indices(shape) + 0.5
    return shapely.contains_xy(geometry, x, y)


@given(mask=arrays(bool, (6, 7), fill=st.nothing()).filter(np.any))
def test_a_mask_is_a_valid_outline_that_gives_it_back(tmp_path_factory, mask):
    path, expected = tmp_path_factory.getbasetemp() / "mask.geojson", np.pad(mask, [(2, 0), (5, 1)])
    annotations.write_outlines(path, [Outline.from_mask(mask, (2, 5))], overwrite=True)
    geometry = shapely.from_geojson(path.read_text()).geoms[0]
    assert geometry.is_valid
    assert geometry.area == mask.sum()
    np.testing.assert_array_equal(holds_centres(geometry, expected.shape), expected)
    np.testing.assert_array_equal(drawn(annotations.read_outlines(path).outlines[0], expected.shape), expected)


def test_a_slanted_outline_over_the_edge_holds_the_pixels_that_shapely_says(rng):
    angles = np.linspace(0, 2 * np.pi, 30, endpoint=False)
    ring = 10 + rng.uniform(4, 16, (30, 1)) * np.column_stack([np.sin(angles), np.cos(angles)])
    expected = holds_centres(shapely.Polygon(ring[:, ::-1]), (18, 21))
    np.testing.assert_array_equal(drawn(Outline([[ring]]), (18, 21)), expected)
    assert Outline([[ring + 100]]).mask((18, 21))[1].size == 0


def test_class_plane_and_completeness_come_back(tmp_path):
    outline = Outline.from_mask(np.ones((2, 2)), label="<b>é", plane=3, name="7", measurements={"a": 1, "b": np.nan})
    annotations.write_outlines(tmp_path / "a.geojson", [outline], complete=True)
    found = annotations.read_annotations(tmp_path / "a.geojson")
    assert (found.complete, found.outlines[0].label, found.outlines[0].plane) == (True, "<b>é", 3)
    assert json.loads((tmp_path / "a.geojson").read_text())["features"][0]["properties"]["measurements"] == {"a": 1}


def test_the_forms_that_qupath_writes(tmp_path):
    classes = [{"name": "Suitable", "colorRGB": -1}, {"name": "suitable "}, {"names": ["a", "b"]}, None]
    features = [{"type": "Feature", "geometry": SQUARE, "properties": {"classification": each}} for each in classes]
    for root, count in [({"type": "FeatureCollection", "features": features}, 4), (features, 4), (features[0], 1)]:
        (tmp_path / "a.json").write_text(json.dumps(root), encoding="utf-8-sig")
        found = annotations.read_annotations(tmp_path / "a.json")
        assert [each.label for each in found.outlines] == ["Suitable", "Suitable", "a: b", None][:count]
        assert found.outlines[0].mask((9, 9))[0] == (slice(1, 3), slice(4, 7))
        assert not found.complete


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        ({"type": "LineString", "coordinates": [[0, 0], [1, 1]]}, "feature 2 is a LineString"),
        ({"type": "Polygon", "coordinates": [[[0, 0], [1, 1]]]}, "three or more corners"),
        ({"type": "Polygon", "coordinates": [[[0, 0], [1, 1], [1e300, 0]]]}, "three or more corners"),
        ({"type": "Polygon", "coordinates": []}, "three or more corners"),
    ],
)
def test_what_is_no_outline_is_refused(tmp_path, geometry, message):
    (tmp_path / "a.json").write_text(json.dumps([{"geometry": SQUARE}, {"geometry": geometry}]))
    with pytest.raises(Error, match=message):
        annotations.read_outlines(tmp_path / "a.json")


@settings(max_examples=150)
@given(
    place=st.sampled_from(["ROOT", "GEOMETRY", "RING", "CLASS", "PLANE"]),
    value=st.recursive(
        st.none() | st.floats() | st.integers() | st.text(max_size=3),
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["z", "name", "features"]), inner),
        max_leaves=8,
    ),
)
def test_any_json_gives_outlines_or_an_error(tmp_path_factory, place, value):
    parts = {place: value}
    ring = parts.get("RING", SQUARE["coordinates"][0])
    geometry = parts.get("GEOMETRY", {"type": "Polygon", "coordinates": [ring], "plane": parts.get("PLANE", {})})
    root = parts.get("ROOT", [{"geometry": geometry, "properties": {"classification": parts.get("CLASS")}}])
    (path := tmp_path_factory.getbasetemp() / "fuzz.json").write_text(json.dumps(root))
    try:
        for outline in annotations.read_outlines(path).outlines:
            assert drawn(outline, (9, 9)).shape == (9, 9)
    except Error as error:
        assert "fuzz.json" in str(error)


@pytest.mark.parametrize("ids", [[0, 0, 0], [1, 2, 7], [1, 65_536, 90_000]])
@pytest.mark.parametrize("shape", [(5, 6), (3, 5, 6)])
def test_label_ids_are_kept(tmp_path, ids, shape):
    labels = np.resize(np.int32([0, *ids]), shape)
    annotations.write_label_image(tmp_path / "l.ome.tif", labels, (1,) * len(shape))
    np.testing.assert_array_equal(annotations.read_annotations(tmp_path / "l.ome.tif", shape), labels, strict=True)
    with pytest.raises(Error, match=r"the image that it labels has \(4, 5, 6\)"):
        annotations.read_label_image(tmp_path / "l.ome.tif", (4, 5, 6))


def test_a_label_image_needs_no_axes_but_must_hold_ids(tmp_path):
    with h5py.File(tmp_path / "l.h5", "w") as file:
        file["raw"], file["label"] = np.zeros((3, 5, 6)), np.ones((3, 5, 6))
    assert annotations.read_label_image(tmp_path / "l.h5").sum() == 90
    for value in (0.5, -1, np.nan, 2.0**31):
        tifffile.imwrite(tmp_path / "l.tif", np.full((5, 6), value, np.float32))
        with pytest.raises(Error, match="not a label image"):
            annotations.read_label_image(tmp_path / "l.tif")


def test_a_label_image_s_own_axes_count(tmp_path):
    labels = np.arange(5**3).reshape(5, 5, 5)
    with h5py.File(tmp_path / "l.h5", "w") as file:
        file["labels"] = labels.T
        file["labels"].attrs["axistags"] = json.dumps({"axes": [{"key": axis} for axis in "xyz"]})
    np.testing.assert_array_equal(annotations.read_label_image(tmp_path / "l.h5"), labels)


def test_points(tmp_path):
    points = annotations.Points(np.array([[0, 1.5, 2], [2, 4, 5]]), np.array([True, False]), complete=True)
    annotations.write_points(tmp_path / "a.csv", points)
    (tmp_path / "b.csv").write_text("X;Y;Z;Nucleus;Complete\n2;1,5;0;yes;yes\n5;4;2;0;\n")
    for path in tmp_path.iterdir():
        np.testing.assert_equal(vars(annotations.read_annotations(path, (3, 5, 6))), vars(points))
    with pytest.raises(Error, match="line 3: the point is outside the stack"):
        annotations.read_points(tmp_path / "a.csv", (3, 4, 6))
    (tmp_path / "b.csv").write_text("x,y\n1,2\n")
    with pytest.raises(Error, match="no column z"):
        annotations.read_points(tmp_path / "b.csv", (3, 5, 6))


def test_a_label_image_is_not_taken_for_outlines_in_another_encoding(tmp_path):
    annotations.write_label_image(tmp_path / "a.tif", np.ones((4, 4), int), (1, 1))
    with pytest.raises(Error, match="outlines with a class"):
        annotations.read_outlines(tmp_path / "a.tif")


def test_a_mask_gives_each_piece_an_id_and_a_jpeg_is_refused(tmp_path):
    def read(row):
        tifffile.imwrite(tmp_path / "labels.tif", np.array([row] * 2, np.uint8))
        return annotations.read_label_image(tmp_path / "labels.tif", (2, len(row)))[0].tolist()

    assert read([255, 0, 255, 255]) == [1, 0, 2, 2]
    for labels in ([7, 0, 7, 2], [0, 7, 7, 0], [0, 0, 0, 0]):
        assert read(labels) == labels
    with pytest.raises(Error, match="does not keep values exactly"):
        annotations.read_label_image(tmp_path / "labels.jpg")
