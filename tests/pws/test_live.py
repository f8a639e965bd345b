"""Live runs against the simulated instruments."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpupath
from gpupath import Error, live, pws, slide, views
from gpupath.io.store.recording import read_recording
from gpupath.pws.simulation.rig import write_rig
from gpupath.records import Verdict
from gpupath.views.pictures import CHOSEN

PLACES = np.array([0, 3000 + 100j, 1000 + 2000j, 4000 + 2500j, 500 + 900j, 2000 + 300j, 700j])


@pytest.fixture
def rig(tmp_path):
    path = write_rig(tmp_path, pws.Simulation(cells=4, side_px=32))
    path.write_text(path.read_text().replace("[scan]", "[scan]\nsweep_nm = [510, 690, 3]"))
    return path


def slide_result(path, places=PLACES, withheld=""):
    """Four selected cells, two that are next best, and one that is unsuitable."""
    objects = pd.DataFrame({"id": [11, 12, 13, 14, 15, 16, 17], "rank": range(1, 8), "visit": [1, 4, 2, 3, 0, 0, 0]})
    objects = objects.assign(probability=[0.99, 0.98, 0.97, 0.96, 0.9, 0.8, 0.1], selected=objects["visit"] > 0)
    objects = objects.assign(stage_x_um=places.real, stage_y_um=places.imag, label=["suitable"] * 6 + ["unsuitable"])
    provenance = {"input": None, "checksum": "abc", "model": {}, "positions_withheld": withheld}
    result = slide.Result("slide", Verdict("adequate"), objects, {}, {}, {}, {}, {}, {}, provenance)
    result.save(path)
    return result


def acquire(rig, device="cpu", **inputs):
    with live.Session("pws", rig, rig.parent / "run", device=device, min_cells=4, **inputs) as session:
        return session.acquire("ann").result()


def test_the_rig_runs_alone_until_enough_cells_are_good_and_replays_the_same(rig):
    outcome = acquire(rig)
    cells, recording = outcome.result.objects, read_recording(outcome.recording)
    assert cells["used"].tolist() == [True, True, True, False, True] and not outcome.result.verdict.reasons
    assert recording.complete and recording.count == 5 * (11 + 61) < recording.header.shape[0]
    assert cells["z_um"][cells["used"]].std() > 0.3 and (cells["sharpness"][cells["used"]] > 0.9).all()
    pd.testing.assert_frame_equal(pws.analyze(outcome.recording, device="cpu").objects, cells)


def test_a_slides_cells_are_visited_in_travel_order_with_the_offset_and_joined(rig, gpu):
    chosen = slide_result(rig.parent / "slide.h5")
    acquire(rig, "cuda", cells=rig.parent / "slide.h5")
    result = gpupath.load(next(rig.parent.glob("run/*.result.h5")))
    joined = result.joined(chosen)
    assert joined["slide_id"].tolist() == [11, 13, 14, 12, 15] and joined["slide_rank"].tolist() == [1, 3, 4, 2, 5]
    assert (joined["x_um"] == joined["slide_stage_x_um"] + 12).all()
    assert (joined["y_um"] == joined["slide_stage_y_um"] - 8).all()
    with pytest.raises(Error, match="not the result of the slide"):
        result.joined(replace(chosen, provenance={"checksum": "other"}))


def test_a_cell_beyond_the_focus_sweep_is_withheld(rig):
    rig.write_text(rig.read_text().replace("[scan]", "[scan]\nfocus_steps = 1\nfocus_step_um = 1.2"))
    cells = acquire(rig).result.objects
    beyond = np.isclose((cells["z_um"] - 100).abs(), 1.2)
    assert beyond.any() and cells["withheld"][beyond].str.contains("end of the focus sweep").all()


def test_a_recording_that_was_cut_short_keeps_its_whole_cubes(rig):
    rig.write_text(rig.read_text() + '\n[[simulation.faults]]\nkind = "short"\nframe = 170\n')
    result = pws.analyze(acquire(rig).recording, min_cells=1)
    assert len(result.cells) == 2 and result.verdict.reasons[0].startswith("incomplete")


def planned(tmp_path, marks=None, places=PLACES):
    slide_result(tmp_path / "slide.h5", places)
    inputs = {"cells": tmp_path / "slide.h5"}
    if marks:
        rows = [f"{number},{place.real},{place.imag}" for number, place in marks.items()]
        inputs["landmarks"] = tmp_path / "marks.csv"
        inputs["landmarks"].write_text("\n".join(["id,x_um,y_um", *rows]))
    return pws.Plan(pixel_um=1, dark_counts=0, z_um=0, offset_um=(-8, 12)).given(pws.Plan.Inputs(**inputs))


@pytest.mark.parametrize("degrees", [1.5, 180])
def test_a_slide_that_was_put_back_is_registered_from_two_cells(tmp_path, degrees):
    now = PLACES * np.exp(1j * np.radians(degrees)) + (310 - 95j)
    plan = planned(tmp_path, {11: now[0], 14: now[3]})
    np.testing.assert_allclose([c.x_um + 1j * c.y_um for c in plan.cells], now[[0, 2, 3, 1, 4, 5]], atol=0.01)


@pytest.mark.parametrize(
    ("marks", "places", "message"),
    [
        ({11: PLACES[0]}, PLACES, "two or more"),
        ({11: PLACES[0], 99: PLACES[1]}, PLACES, "two or more"),
        ({11: PLACES[0], 12: PLACES[2]}, PLACES, "um off"),
        ({11 + n: PLACES[n].conjugate() for n in range(3)}, PLACES, "face up"),
        ({11: PLACES[0], 17: PLACES[6]}, PLACES, "too close together"),
    ],
)
def test_no_stage_moves_on_doubtful_positions(tmp_path, marks, places, message):
    with pytest.raises(Error, match=message):
        planned(tmp_path, marks, places)


def test_positions_that_the_slide_withholds_are_not_visited(rig):
    slide_result(rig.parent / "slide.h5", withheld="the stitch failed")
    with pytest.raises(Error, match="withholds its stage positions, because the stitch failed"):
        acquire(rig, cells=rig.parent / "slide.h5")


def test_a_cell_beyond_the_stages_limits_is_refused_before_anything_moves(rig):
    slide_result(rig.parent / "slide.h5", PLACES * 10)
    with pytest.raises(Error, match="outside its limits"):
        acquire(rig, cells=rig.parent / "slide.h5")


def test_the_console_outlines_the_cells_that_count(rig, gpu):
    findings = views.find("pws")[1](acquire(rig, "cuda").result)
    picture = findings.picture()
    outlined = (picture.pixels == CHOSEN).all(axis=2).reshape(2, 240, 3, 240).any(axis=(1, 3))
    assert outlined.ravel().tolist() == [True, True, True, False, True, False] and "4 of 5" in picture.caption
