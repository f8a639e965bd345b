"""Outlines, the reasons to withhold a cell, and reading."""

import json
import shutil
from dataclasses import replace
from datetime import datetime

import h5py
import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

from gpupath import Error, pws, report
from gpupath.device import to_host
from gpupath.export import export
from gpupath.pws.simulation import optics
from gpupath.pws.simulation.study import write_cube

SHAPE, RNG = (48, 56), np.random.default_rng(0)
REFERENCE = replace(optics.bare_glass(RNG, SHAPE), taken=datetime(2027, 1, 1, 9))
DRAWN = [optics.draw_cell(RNG, SHAPE) for _ in range(4)]
GOOD = [optics.as_cube(RNG, reflectance) for reflectance, _ in DRAWN[:3]]
REFLECTANCE, MASK = DRAWN[3]


def seen(reflectance=REFLECTANCE, defocus_um=0, **fields):
    return replace(optics.as_cube(np.random.default_rng(1), reflectance, defocus_um=defocus_um), **fields)


def analyze(cubes, reference=REFERENCE, device="cpu", **options):
    return pws.analyze(pws.Specimen(cubes, reference), device=device, **{"min_cells": 3, **options})


def moved(shift_at):
    return np.array([ndimage.shift(plane, (0, shift_at(n)), mode="nearest") for n, plane in enumerate(REFLECTANCE)])


def test_a_cell_is_outlined_and_averaged():
    result = analyze(GOOD)
    assert result.verdict.label is None and result.objects["used"].all()
    for cell, (_, mask) in zip(result.objects.itertuples(), DRAWN, strict=False):
        found = result.labels[cell.plane] == cell.id
        assert 2 * (found & mask).sum() / (found.sum() + mask.sum()) > 0.96
        assert cell.sigma == pytest.approx(result.sigma[cell.plane][found].mean(), rel=1e-5)
    assert result.features["ld_mean"] == pytest.approx(result.objects["ld"].mean())


def test_of_two_cells_the_one_at_the_centre_is_measured():
    wide = np.concatenate([DRAWN[0][0][..., 10:], REFLECTANCE, np.ones((101, 48, 46), "f4")], axis=2)
    result = analyze([seen(wide, aimed=True)], optics.bare_glass(RNG, wide.shape[1:]))
    assert result.objects["used"].all() and result.labels[0, :, 46:102].sum() == result.objects["area_px"][0] > 500


def test_fine_pixels_give_the_same_cell():
    def finer(cube):
        return replace(cube, counts=cube.counts.repeat(3, 1).repeat(3, 2)[:, 1:, 1:], pixel_um=1 / 3)

    fine, coarse = analyze([finer(GOOD[0])], finer(REFERENCE)).objects, analyze(GOOD[:1]).objects
    assert fine["used"].all() and fine["area_px"][0] == 9 * coarse["area_px"][0]
    assert fine["sigma"][0] == pytest.approx(coarse["sigma"][0], rel=0.01)


def grainy(side=64, pixel_um=1.0, radius_um=20, sigma=0.05, photons=8000, depth_um=4, stop=np.inf):
    """Unlike the simulator's: a round cell as bright as the glass, with a grain of 0.35 um; its reference and mask."""
    rng, k = np.random.default_rng(0), 2000 * np.pi / optics.WAVELENGTHS_NM
    distances = np.hypot(*(np.indices((side, side)) - side / 2))
    waves, mask = np.exp(1j * np.outer(k, np.linspace(0.3, depth_um, 8))), distances * pixel_um < radius_um
    grain = ndimage.gaussian_filter(rng.standard_normal((16, side, side)), 0.35 / pixel_um, axes=(1, 2))
    fringes = np.tensordot(np.hstack([waves.real, waves.imag]), grain, 1)
    light = photons * (distances < stop * side) * np.ones_like(fringes)
    cube, bare = (
        pws.Cube(rng.poisson(each + 100).astype("u2"), (500, 700, 2), 100, pixel_um=pixel_um)
        for each in (light * (1 + sigma * mask * fringes / fringes.std()), light)
    )
    return cube, bare, mask


@pytest.mark.parametrize(
    "how", [{"sigma": 0.016}, {"stop": 0.5}, {"side": 128, "radius_um": 6.5}, {"pixel_um": 0.2, "radius_um": 4}]
)
def test_a_good_cell_counts_if_faint_within_a_field_stop_small_or_of_unknown_scale(how):
    *cubes, mask = grainy(**how)
    cube, bare = (replace(each, pixel_um=None) if "pixel_um" in how else each for each in cubes)
    result = analyze([cube], bare)
    found = result.labels[0] > 0
    assert result.objects["withheld"][0] == "" and 2 * (found & mask).sum() / (found.sum() + mask.sum()) > 0.93


def test_a_tilted_slide_is_no_cell_and_nor_is_a_lamp_whose_colour_varies_over_the_field():
    cube, bare, mask = grainy(sigma=0.02, photons=20_000)
    y, x = np.indices(mask.shape) / 32 - 1
    lamp = 1 + 0.08 * np.linspace(-1, 1, 101)[:, None, None] * (y**2 + x**2)
    result = analyze(
        [replace(cube, counts=cube.counts * lamp * (1 + 0.04 * x))], replace(bare, counts=bare.counts * lamp)
    )
    assert result.objects["withheld"][0] == "" and ((result.labels[0] > 0) == mask).mean() > 0.98


@pytest.mark.parametrize(
    ("how", "fault"), [({"sigma": 0.016}, "too noisy"), ({"depth_um": 16}, "no Ld"), ({"sigma": 0}, "no cell")]
)
def test_a_cell_of_noise_or_with_ld_in_few_pixels_is_withheld(how, fault):
    cube, bare, _ = grainy(**how)
    assert fault in analyze([cube], bare, max_noise=0.6).objects["withheld"][0]


def test_measurements_and_the_preview():
    result = analyze([*GOOD, seen(defocus_um=5)])
    pd.testing.assert_frame_equal(result.measurements, result.objects.loc[:2, ["sigma", "ld", "reflectance"]])
    np.testing.assert_array_equal(result.montage("sigma", 112)[48:, :56], result.sigma[2])
    assert result.preview().shape == (220, 256) and replace(result, arrays={}).preview() is None


@pytest.mark.parametrize(
    ("cube", "fault"),
    [
        (lambda: seen(counts=seen().counts.clip(0, 22_000)), "saturated"),
        (lambda: seen(defocus_um=5), "out of focus: its sharpness"),
        (lambda: seen(defocus_um=2.3), "less sharp than the slide's other cells"),
        (lambda: seen(moved(lambda n: n / 40)), "moved"),
        (lambda: seen(moved(lambda n: 4 * (n > 80))), "moved"),
        (lambda: seen(taken=datetime(2027, 1, 2, 9)), "stale reference"),
        (lambda: seen(exposure_ms=40), "125% as bright"),
        (lambda: seen(REFLECTANCE * np.linspace(0.9, 1.1, 101)[:, None, None]), "another spectrum"),
        (lambda: seen(wavelengths_nm=optics.WAVELENGTHS_NM + 2), "other wavelengths"),
        (lambda: seen(REFLECTANCE[:, 1:]), "its shape"),
        (lambda: seen(np.ones_like(REFLECTANCE)), "no cell"),
        (lambda: seen(counts=np.zeros_like(REFERENCE.counts)), "unlike the reference"),
        (lambda: seen(moved(lambda n: 24), aimed=True), "off target"),
        (lambda: GOOD[0], "a copy"),
    ],
)
def test_a_faulty_cell_is_withheld_and_moves_no_mean(cube, fault):
    result = analyze([*GOOD, cube()], min_cells=4)
    assert fault in result.objects["withheld"][3] and result.objects["used"].tolist() == [True] * 3 + [False]
    assert result.features["sigma_mean"] == result.objects["sigma"][:3].mean()
    assert "too few good cells: 3 of 4" in result.verdict.reasons[0]


@pytest.mark.parametrize(
    ("counts", "fault"),
    [(seen().counts, "shows a cell"), (REFERENCE.counts.clip(0, 17_000), "saturated"), (REFERENCE.counts * 0, "dark")],
)
def test_a_bad_reference_withholds_every_cell(counts, fault):
    result = analyze(GOOD, replace(REFERENCE, counts=counts))
    assert result.objects["withheld"].str.contains(fault).all() and result.verdict.label == "indeterminate"
    assert "0 of 3 cells count" in report.chapter(result)["Cells"]._repr_html_()


def test_a_fold_raises_sigma_and_is_not_taken_for_motion():
    rng = np.random.default_rng(3)
    folded = [seen(optics.draw_cell(rng, SHAPE, suitable=False)[0], known={"suitable": False}) for _ in range(4)]
    result = analyze([*GOOD, *folded])
    assert not result.objects["withheld"].str.contains("moved").any() and result.features["cells"] == 3
    assert result.features["unsuitable_sigma_mean"] > 1.2 * result.features["sigma_mean"]


def test_the_gpu_gives_the_same_cells_from_one_upload(gpu):
    found, expected = analyze(GOOD, device="cuda"), analyze(GOOD)
    if hasattr(gpu, "traffic"):
        assert gpu.traffic.uploaded < 4.2 * REFERENCE.counts.nbytes and gpu.traffic.downloaded < 1000
    pd.testing.assert_frame_equal(found.objects, expected.objects, rtol=1e-4)
    np.testing.assert_array_equal(to_host(found.labels), expected.labels)


@pytest.fixture
def folder(tmp_path):
    for name, cube in zip(["Reference", "Cell1", "Cell2", "Cell10"], [REFERENCE, *GOOD], strict=True):
        write_cube(tmp_path / "slide" / name, cube)
    return tmp_path / "slide"


def test_pwspys_folders_read_as_the_plug_in_writes_them(folder):
    for each in folder.glob("*/PWS"):
        metadata = json.loads((each / "pwsmetadata.json").read_text())
        del metadata["binning"], metadata["pixelSizeUm"]
        camera = {"Binning": {"type": "INTEGER", "scalar": 2}, "PixelSizeUm": {"type": "DOUBLE", "scalar": 1.0}}
        metadata |= {"darkCounts": 25, "linearityPoly": None, "MicroManagerMetadata": camera}
        (each / "pwsmetadata.json").write_text(json.dumps(metadata))
        tifffile.imwrite(each / "pws.tif", tifffile.imread(each / "pws.tif"), imagej=True)  # as channels
    (folder / "Reference").rename(folder / "Cell999")
    (folder / "notes.txt").write_text("")
    with pytest.raises(Error, match="--reference"):
        pws.read(folder)
    result = pws.analyze(folder, reference=folder / "Cell999", device="cpu")
    assert result.objects["cube"].tolist() == ["Cell1", "Cell2", "Cell10"]
    np.testing.assert_array_equal(result.sigma, analyze(GOOD).sigma)
    one = pws.analyze(folder / "Cell2", reference=folder / "Cell999", device="cpu")
    assert one.objects["ld"].tolist() == [result.objects["ld"][1]]


def test_the_least_of_pwspys_metadata_will_do_and_the_reference_is_never_guessed(folder):
    least = {"wavelengths": optics.WAVELENGTHS_NM.tolist(), "exposure": 50, "darkCounts": 100, "linearityPoly": [1]}
    for each in folder.glob("*/PWS/pwsmetadata.json"):
        each.write_text(json.dumps(least))
    (folder / "reference.txt").write_text("")
    assert pws.analyze(folder, device="cpu").objects["used"].all()
    assert pws.read(folder / "Cell1/PWS/pws.tif", reference=folder / "Reference/PWS/pws.tif").reference.dark_counts
    with pytest.raises(Error, match="no file or folder Cell999"):
        pws.read(folder, reference="Cell999")
    shutil.copytree(folder / "Reference", folder / "Reference.old")
    with pytest.raises(Error, match="one cube named Reference"):
        pws.read(folder)


def test_stacks_read_given_their_wavelengths(tmp_path):
    for name, cube in zip(["reference", "a", "b", "c"], [REFERENCE, *GOOD], strict=True):
        np.save(tmp_path / f"{name}.npy", np.moveaxis(cube.counts, 0, 2))
    facts = {"wavelengths_nm": "500 700 2", "dark_counts": 100, "pixel_um": 1, "axes": "YXZ"}
    np.testing.assert_allclose(pws.analyze(tmp_path, device="cpu", **facts).sigma, analyze(GOOD).sigma, atol=1e-6)
    for missing, message in [("wavelengths_nm", "--wavelengths-nm"), ("dark_counts", "--dark"), ("axes", "101 wav")]:
        with pytest.raises(Error, match=message):
            pws.read(tmp_path, **facts | {missing: None})


def test_given_outlines_and_a_table_of_cells(folder):
    halves = [DRAWN[0][1] & side for side in (np.arange(56) < 28, np.arange(56) >= 28)]
    with h5py.File(folder / "Cell1" / "ROI_cell.h5", "w") as file:
        file["0/mask"], file["1/mask"] = (each.astype(np.uint8) for each in halves)
    tifffile.imwrite(folder / "Cell2" / "ROI_cell.tif", DRAWN[1][1].astype(np.uint8))
    (folder / "cells.csv").write_text("Cube;Suitable;slide_id\nCell2;no;17\n")
    cells = pws.analyze(folder, roi="cell", device="cpu").objects
    assert cells["area_px"].tolist() == [*(each.sum() for each in halves), DRAWN[1][1].sum(), 0]
    assert cells["used"].tolist() == [True, True, False, False] and cells["slide_id"][2] == 17
    assert cells["withheld"][3] == "it has no outline"


def test_damage_is_named(folder):
    shutil.copy(folder / "Cell1/PWS/pws.tif", folder / "Cell2/PWS/pwsmetadata.json")
    with pytest.raises(Error, match="pwsmetadata"):
        pws.analyze(folder)
    (folder / "Cell1/PWS/pws.tif").unlink()
    with pytest.raises(Error, match=r"no file.*Cell1"):
        pws.analyze(folder)


def test_exports_hold_the_results_values(folder, tmp_path):
    result = pws.analyze(folder, device="cpu")
    np.testing.assert_array_equal(tifffile.imread(export(result, tmp_path / "ld.ome.tif", "ld")), result.ld)
    np.testing.assert_allclose(pd.read_csv(export(result, tmp_path / "c.csv"))["ld"], result.objects["ld"])
    assert export(result, tmp_path / "c.geojson").read_text().count('"sigma"') == 3
    with pytest.raises(Error, match="input"):
        export(result, folder / "Cell1/PWS/pws.tif", overwrite=True)


def test_cells_csv_may_name_a_stack_without_its_ending(tmp_path):
    for name, cube in {"Reference.tif": REFERENCE, "A.ome.tif": GOOD[0], "b.tif": GOOD[1]}.items():
        tifffile.imwrite(tmp_path / name, cube.counts)
    (tmp_path / "cells.csv").write_text("cube,suitable\na,no\nB.TIF,yes\n")
    specimen = pws.read(tmp_path, wavelengths_nm=(500, 700, 2), dark_counts=100)
    assert {cube.name: cube.known["suitable"] for cube in specimen.cubes} == {"A.ome.tif": False, "b.tif": True}
