"""Ground that was not scanned is neither an object nor glass."""

from functools import cache

import cv2
import numpy as np
import pytest

from gpupath import slide
from gpupath.slide.scan import grid_indices
from gpupath.slide.simulation.smear import draw_smear


@cache
def scanned():
    """Glass of about 205, under uneven light."""
    clear = draw_smear((400, 480), 12, 1.0, 1).transmission * np.linspace(0.78, 0.86, 480)[:, None]
    return np.uint8(np.random.default_rng(0).normal(clear, 1.5).clip(0, 255))


def compressed(image, quality):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1) if quality else image


def objects(image, **options):
    return slide.analyze(image, **({"device": "cpu", "pixel_um": 1} | options)).objects


@pytest.mark.parametrize("quality", [0, 75])
@pytest.mark.parametrize("colour", [255, 0, 128, (250, 200, 230)])
def test_a_fill_of_any_colour_changes_no_object(colour, quality):
    filled = np.full((900, 1000, 3), colour, np.uint8)
    filled[203:603, 405:885] = scanned()
    found, clean = objects(compressed(filled, quality)), objects(scanned())
    assert len(found) == len(clean) == 12
    np.testing.assert_allclose(found["area_um2"].sort_values(), clean["area_um2"].sort_values(), rtol=0.05)


@pytest.mark.parametrize("quality", [0, 75])
@pytest.mark.parametrize("degrees", [4, 40])
def test_the_bright_fill_around_a_turned_scan_hides_no_object(degrees, quality):
    turn = cv2.getRotationMatrix2D((240, 200), degrees, 1) + np.array([[0, 0, 200]] * 2)
    turned = cv2.warpAffine(scanned(), turn, (900, 800), borderValue=(255, 255, 255))
    assert len(objects(compressed(turned, quality))) == 12


def test_a_cell_that_the_fill_cuts_is_at_the_border_on_any_device_and_in_any_blocks(gpu):
    cell = objects(scanned()).query("120 < x_px < 400").iloc[0]
    image = scanned().copy()
    image[:, round(cell.x_px) + 12 :] = 255
    found = objects(image)
    assert found["at_border"][np.hypot(found["y_px"] - cell.y_px, found["x_px"] - cell.x_px).idxmin()]
    assert found.equals(objects(image, block_px=64))
    assert found["area_um2"].equals(objects(gpu.upload(image), device="cuda")["area_um2"])


def test_the_glass_is_found_in_a_slide_that_is_nearly_all_fill():
    filled = np.full((1000, 40_000), 255, np.uint8)
    filled[:100, 5000:5480] = scanned()[:100, :, 1]
    region = slide.read(filled, pixel_um=1).region(0, 100, 5000, 5480)
    assert np.median(region) == pytest.approx(240, abs=12)


@pytest.mark.parametrize("quality", [0, 50])
@pytest.mark.parametrize("exposure", [1, 1.25, 1.4])
def test_overexposed_or_compressed_glass_is_no_fill(exposure, quality):
    image = compressed(np.uint8((scanned() * exposure).clip(0, 255)), quality)
    assert not len(slide.read(image, pixel_um=1).unscanned(0, 400, 0, 480))


def test_a_gap_between_tiles_is_not_taken_for_glass():
    places = grid_indices(2, 2) * (650, 730)
    images = [np.uint8(scanned() * lamp) for lamp in (1, 1, 0.85, 0.85)]
    assert len(objects(slide.Tiles(images, places))) == 4 * 12
