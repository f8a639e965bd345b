"""Objects that tiles cut are those of the whole image, each once."""

import numpy as np
import pandas as pd
import pytest
import tifffile

from gpupath import slide

TILE = 200


@pytest.mark.parametrize("overlap_px", [0, 30])
def test_a_cell_on_a_corner_a_cell_wider_than_the_overlap_and_an_empty_tile(tmp_path, rng, overlap_px):
    step = TILE - overlap_px
    seam = step + overlap_px // 2
    y, x = np.indices((step + TILE, 2 * step + TILE))
    image = np.full(y.shape, 230, np.uint8)
    for row, column, radius in [(seam, seam, 45), (70, seam + step, 50), (60, 60, 36)]:
        inside = np.hypot(y - row, x - column) < radius
        image[inside] = rng.integers(120, 160, inside.sum())
    rows = [(f"{top}-{left}.tif", top, left) for top in (0, step) for left in (0, step, 2 * step)]
    for name, top, left in rows:
        tifffile.imwrite(tmp_path / name, image[top : top + TILE, left : left + TILE])
    assert np.ptp(tifffile.imread(tmp_path / rows[-1][0])) == 0
    pd.DataFrame(rows, columns=["file", "y_px", "x_px"]).to_csv(tmp_path / "positions.csv", index=False)

    tiled, untiled = (slide.analyze(source, device="cpu", pixel_um=0.5) for source in (tmp_path, image))
    assert tiled.verdict == untiled.verdict and len(untiled.objects) == 3
    pd.testing.assert_frame_equal(tiled.objects, untiled.objects, atol=0.1, rtol=1e-6)
