"""Each export is read back by a reader that is not gpupath's, and laid on the image."""

import csv
import json
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile

from gpupath import Error, Verdict, slide, spectra, volume
from gpupath.cli import main
from gpupath.export import export
from gpupath.io.images.pyramids import write_pyramid
from gpupath.io.manifest import read_manifest


def scale(file):
    pixels = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")
    assert pixels.get("PhysicalSizeXUnit") == "µm"
    return [float(size) for axis in "ZYX" if (size := pixels.get(f"PhysicalSize{axis}"))]


def painted(path, shape):
    """The label image that a GeoJSON file's outlines cover, and their properties."""
    image, (y, x) = np.zeros(shape, int), np.indices(shape[1:]) + 0.5
    features = json.loads(path.read_text())["features"]
    for feature in features:
        geometry = shapely.geometry.shape(feature["geometry"])
        assert geometry.is_valid
        plane = image[feature["geometry"].get("plane", {"z": 0})["z"]]
        plane[shapely.contains_xy(geometry, x, y)] = int(feature["properties"]["name"])
    return image, [feature["properties"] for feature in features]


@pytest.fixture
def stack(rng):
    nuclei = np.zeros((3, 12, 15), np.int32)
    nuclei[:2, :5, 2:9], nuclei[1, 2, 4], nuclei[1:, 4:, 8:] = 2, 0, 70_000
    objects = pd.DataFrame({"id": [2, 70_000], "volume_um3": [1.5, np.nan], "note": ["=1+1", "é"]})
    arrays = {"nuclei": nuclei, "image": rng.integers(0, 4096, nuclei.shape, np.uint16)}
    facts, tables = {"spacing_um": [2, 0.5, 0.25]}, {"ranges": pd.DataFrame({"a": ["x"], "b": [1]}).set_index("a")}
    return volume.Result("volume", Verdict(), objects, {}, tables, arrays, {}, facts, {}, {"simulated": True})


def test_tables(stack, tmp_path):
    def rows(part):
        return list(csv.reader(export(stack, tmp_path / f"{part}.csv", part).read_text("utf-8").splitlines()))

    assert rows(None) == [["id", "volume_um3", "note"], ["2", "1.5", "'=1+1"], ["70000", "", "é"]]
    assert rows("ranges") == [["a", "b"], ["x", "1"]]


def test_a_stack_s_outlines_lie_on_its_nuclei(stack, tmp_path):
    image, properties = painted(export(stack, tmp_path / "n.geojson"), (3, 12, 15))
    np.testing.assert_array_equal(image, stack.arrays["nuclei"])
    assert {each["classification"]["name"] for each in properties} == {"nucleus"}


@pytest.mark.parametrize("part", [None, "image"])
def test_a_stack_s_images_have_their_scale(stack, tmp_path, part):
    with tifffile.TiffFile(export(stack, tmp_path / "n.ome.tif", part)) as file:
        np.testing.assert_array_equal(file.asarray(), stack.arrays[part or "nuclei"])
        assert (file.series[0].axes, scale(file)) == ("ZYX", [2, 0.5, 0.25])
        assert "Simulated" in file.ome_metadata


def test_the_command(stack, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stack.save("r.h5")
    assert main(["export", "r.h5", "r.csv"]) == 0
    for arguments, message in [
        (["r.csv"], "exists already"),
        (["r.pos"], "exported as .csv or .geojson or .ome.tif"),
        (["r.ome.tif", "--part", "nucli"], "Did you mean 'nuclei'"),
    ]:
        assert main(["export", "r.h5", *arguments]) == 1
        assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r.csv", "r.h5"]


@pytest.fixture(scope="module")
def smear(tmp_path_factory):
    """A simulated slide's saved result, with three objects chosen as a model would choose them."""
    folder = tmp_path_factory.mktemp("smear")
    result = slide.analyze(
        read_manifest(slide.simulate(folder, subjects=1, objects=12))[0].path, None, "cpu", flip_x=False
    )
    chosen = result.objects.index[:3]
    result.objects.loc[chosen, "visit"] = np.array([2, 3, 1], result.objects["visit"].dtype)
    result.objects.loc[chosen, "selected"], result.objects.loc[chosen, "label"] = True, "suitable"
    result.save(folder / "r.h5")
    return folder / "r.h5", result


def test_a_slide_s_outlines_and_labels_lie_on_its_map(smear, tmp_path):
    path, result = smear
    with tifffile.TiffFile(export(path, tmp_path / "map.ome.tif")) as file:
        image = file.asarray()
        assert scale(file) == [0.5, 0.5]
        assert "Simulated" in file.ome_metadata
    labels = tifffile.imread(export(path, tmp_path / "labels.ome.tif", "labels"))
    outlined, properties = painted(export(path, tmp_path / "o.geojson"), (1, *image.shape[:2]))
    np.testing.assert_array_equal(outlined[0], labels)
    assert [each["name"] for each in properties if "classification" in each] == list(map(str, result.objects["id"][:3]))
    for number, y, x in result.objects[["id", "y_px", "x_px"]].itertuples(index=False):
        np.testing.assert_allclose(np.argwhere(labels == number).mean(axis=0), (y, x), atol=1)
        assert image[labels == number].mean() < image[labels == 0].mean() - 10


def test_a_slide_s_positions_are_its_chosen_cells_in_travel_order(smear, tmp_path):
    path, result = smear
    entries = json.loads(export(path, tmp_path / "cells.pos").read_text())["map"]["StagePositions"]["array"]
    positions = [entry["DevicePositions"]["array"][0]["Position_um"]["array"] for entry in entries]
    np.testing.assert_allclose(positions, result.objects.iloc[[2, 0, 1]][["stage_x_um", "stage_y_um"]], atol=1e-3)


@pytest.mark.parametrize("shape", [(30, 40, 3), (1025, 513, 3), (9, 4099, 1)])
@pytest.mark.parametrize("labels", [False, True])
def test_each_level_of_a_pyramid_is_half_the_last(tmp_path, rng, shape, labels):
    image = rng.integers(0, 256, shape, np.uint8)
    write_pyramid(tmp_path / "p.ome.tif", lambda a, b, c, d: image[a:b, c:d], shape, np.uint8, 0.3, labels=labels)
    with tifffile.TiffFile(tmp_path / "p.ome.tif") as file:
        assert scale(file) == [0.3, 0.3]
        for level in file.series[0].levels:
            np.testing.assert_array_equal(level.asarray().squeeze(), image.squeeze())
            even = np.pad(image, [(0, len(image) % 2), (0, image.shape[1] % 2), (0, 0)], "edge").astype(int)
            mean = (even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2] + 2) // 4
            image = image[::2, ::2] if labels else mean
        assert max(level.shape[:2]) <= 512


def test_a_pyramid_is_never_held_whole(tmp_path):
    def region(y0, y1, x0, x1):
        return np.zeros((y1 - y0, x1 - x0), np.uint32)

    tracemalloc.start()
    write_pyramid(tmp_path / "p.ome.tif", region, (2**15, 1024, 1), np.uint32, 0.3, labels=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**15 * 1024 * 4 / 3


def test_ids_that_no_label_image_holds_are_refused_and_never_wrapped(stack, tmp_path):
    stack.arrays["nuclei"] = stack.arrays["nuclei"].astype(np.int64) + 2**32
    with pytest.raises(Error, match="32 bits"):
        export(stack, tmp_path / "n.ome.tif")


def test_overwriting_never_reaches_the_specimen(stack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (specimen := tmp_path / "s.ome.tif").write_text("precious")
    stack.provenance["input"] = str(specimen)
    for write in (stack.save, lambda path, overwrite: export(stack, path, overwrite=overwrite)):
        with pytest.raises(Error, match="is the input"):
            write("s.ome.tif", overwrite=True)
    assert specimen.read_text() == "precious"


@pytest.mark.parametrize("unit", ["nm", "1/cm"])
def test_a_site_with_no_model_gives_its_spectra(tmp_path, rng, unit):
    site = spectra.Measurement((330, 340.5, "white"), np.arange(400, 600, 10), rng.random((3, 20)), unit)
    result = spectra.analyze(site, device="cpu")
    again = spectra.read(export(result, tmp_path / "s.csv"))
    assert (again.channels, again.unit) == (site.channels, unit)
    np.testing.assert_allclose(again.intensity, result.arrays["intensity"])
