"""From a ranked list to positions on the stage."""

import json
from dataclasses import replace

import numpy as np
import pytest
from smears import SMALL

from gpupath import Error, slide
from gpupath.io.tables.positions import read_positions
from gpupath.slide.simulator import simulated_slide


def test_the_best_cells_are_suitable_and_the_stage_finds_them(result):
    objects = result.objects
    assert objects["probability"].is_monotonic_decreasing
    assert (result.verdict.label, result.verdict.simulated_model) == ("adequate", True)
    assert sorted(objects.loc[objects["selected"], "visit"]) == list(range(1, 9))
    _, smear = simulated_slide(slide.Simulation(subjects=5, objects=45, **SMALL), 4)
    cells = objects.loc[objects["selected"], ["stage_y_um", "stage_x_um"]].to_numpy()
    centres = np.array([(outline.min(axis=0) + outline.max(axis=0)) / 2 for outline in smear.outlines])
    distances = np.linalg.norm(cells[:, None] - centres * smear.pixel_um, axis=2)
    assert distances.min(axis=1).max() < 6
    assert [smear.kinds[k] for k in distances.argmin(axis=1)].count("isolated") >= 7


def test_the_position_list_is_in_travel_order(result, tmp_path):
    slide.write_positions(result, tmp_path / "cells.pos")
    positions = json.loads((tmp_path / "cells.pos").read_text())["map"]["StagePositions"]["array"]
    cells = result.objects.query("selected").sort_values("visit")
    assert [each["Label"]["scalar"] for each in positions] == [f"cell-{number}" for number in cells["id"]]
    written = [each["DevicePositions"]["array"][0]["Position_um"]["array"] for each in positions]
    np.testing.assert_allclose(written, cells[["stage_x_um", "stage_y_um"]], atol=0.01)


def test_the_position_list_can_carry_an_offset_and_a_focus(result, tmp_path):
    slide.write_positions(result, tmp_path / "cells.pos", offset_um=(10, -20), z_um=np.arange(8), z_stage="Piezo")
    moved = result.cells[["stage_y_um", "stage_x_um"]] + np.array([10, -20])
    np.testing.assert_allclose(read_positions(tmp_path / "cells.pos").yx, moved, atol=0.01)
    last = json.loads((tmp_path / "cells.pos").read_text())["map"]["StagePositions"]["array"][-1]
    focus = last["DevicePositions"]["array"][1]
    assert (last["DefaultZStage"]["scalar"], focus["Device"]["scalar"]) == ("Piezo", "Piezo")
    assert focus["Position_um"]["array"] == [7]
    with pytest.raises(Error, match="one for each of the 8"):
        slide.write_positions(result, tmp_path / "other.pos", z_um=[1, 2])


def test_an_image_gives_positions_only_with_its_origin_and_axes(result, model, tmp_path):
    image = slide.reopen(result).region(0, result.shape[0], 0, result.shape[1])
    for facts, cause in [({"flip_x": False}, "--origin-um"), ({"origin_um": (0, 0)}, "--flip-x=false")]:
        bare = slide.analyze(image, model, pixel_um=1, min_cells=5, **facts)
        assert bare.verdict.label == "adequate"
        assert bare.objects["stage_x_um"].isna().all()
        with pytest.raises(Error, match=cause):
            slide.write_positions(bare, tmp_path / "cells.pos")
    placed = slide.analyze(image, model, pixel_um=1, origin_um=(100, 200), flip_x=True).cells
    np.testing.assert_allclose(placed["stage_x_um"], 200 - placed["x_px"] - 0.5)


def test_a_failed_stitch_gives_no_positions(model, tmp_path):
    tiles, _ = simulated_slide(slide.Simulation(seed=2, objects=30, **SMALL))
    failed = slide.analyze(tiles, model, pixel_um=1, flip_y=True)
    as_released = replace(failed, provenance={"model": failed.provenance["model"]})
    for each in (failed, as_released):
        with pytest.raises(Error, match="withheld, because the stitch failed"):
            slide.write_positions(each, tmp_path / "cells.pos")


def test_the_next_best_take_the_place_of_vetoed_cells(result):
    gone, spare = result.cells["id"].tolist()[:2], result.next_best["id"].tolist()[:2]
    after = result.vetoed(gone[:1]).vetoed(gone[1:])
    assert set(after.cells["id"]) == set(result.cells["id"]) - set(gone) | set(spare)
    assert after.cells["visit"].tolist() == list(range(1, 9))
    assert set(gone) < set(result.cells["id"])
    assert result.vetoed([]).verdict == result.verdict
    few = result.vetoed(result.objects["id"][3:])
    assert (few.verdict.label, few.verdict.probability, len(few.verdict.reasons)) == ("indeterminate", 0, 1)
    assert few.vetoed(few.cells["id"][:1]).verdict.reasons[0].startswith("too few suitable cells: 2 of")
    with pytest.raises(Error, match="no object with the id 999"):
        result.vetoed([999])
