"""Correcting a stack, with no window."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpupath import Error, load, volume
from gpupath.cli import main
from gpupath.io.images.stacks import write_stack
from gpupath.io.manifest import read_manifest
from gpupath.io.tables.delimited import read_table, write_table
from gpupath.io.toml import read_toml
from gpupath.viewer import StackReview, regions, review
from gpupath.viewer import stack as stack_module
from gpupath.volume.selector import Selector


@pytest.fixture
def opened(results):
    return review(results / "stack.h5", results / "model.h5", device="cpu")


def beside(voxel, x):
    return (*voxel[:2], voxel[2] + x)


def test_looking_writes_nothing_and_keeps_the_verdict(opened, results):
    assert opened.revised().verdict == load(results / "stack.h5").verdict
    assert not (results / "volume-labels").exists()


def test_a_click_removes_a_nucleus_and_another_brings_it_back(opened, middles):
    start, voxel = opened.nuclei.copy(), middles(opened.nuclei)[0]
    own = start == start[voxel]
    opened.toggle(beside(voxel, 1))
    np.testing.assert_array_equal(opened.nuclei, start * ~own)
    assert opened.marks == {voxel: False}
    assert len(opened.revised().objects) == len(opened.result.objects) - 1
    assert opened.revised().verdict.probability != opened.result.verdict.probability

    opened.toggle(voxel)
    again = opened.nuclei == opened.nuclei[voxel]
    assert (again & own).sum() > 0.9 * (again | own).sum()
    assert list(opened.marks.values()) == [True]


def test_a_click_where_nothing_was_proposed_adds_a_whole_nucleus_and_never_a_speck(opened, tissue, rng):
    from scipy.ndimage import distance_transform_edt

    typical = np.median(np.bincount(opened.nuclei.ravel())[1:])
    clear = np.argwhere(
        (distance_transform_edt(np.pad(tissue.nuclei == 0, 1))[1:-1, 1:-1, 1:-1] > 5) & (tissue.image > 25)
    )
    for voxel in map(tuple, rng.choice(clear, 5)):
        opened.toggle(voxel)
        assert 0.2 * typical < (opened.nuclei == opened.nuclei[voxel]).sum() < 4 * typical
        opened.undo()


def test_a_supervoxel_leaves_its_nucleus_and_joins_it_again(opened, middles):
    start, voxel = opened.nuclei.copy(), middles(opened.nuclei)[0]
    piece = opened.supervoxels == opened.supervoxels[voxel]
    opened.toggle_supervoxel(voxel)
    np.testing.assert_array_equal(opened.nuclei, start * ~(piece & (start == start[voxel])))
    opened.toggle_supervoxel(voxel)
    np.testing.assert_array_equal(opened.nuclei, np.where(piece & (start == 0), start[voxel], start))


def test_split_then_merge(opened, middles):
    start, voxel = opened.nuclei.copy(), middles(opened.nuclei)[0]
    left, right = beside(voxel, -2), beside(voxel, 2)
    opened.split(left, right)
    assert np.nonzero(opened.nuclei == opened.nuclei[left])[2].max() == voxel[2]
    assert np.nonzero(opened.nuclei == opened.nuclei[right])[2].min() == voxel[2] + 1
    assert list(opened.marks.values()) == [True, True]
    opened.merge(left, right)
    np.testing.assert_array_equal(opened.nuclei, start)
    assert opened.marks == {voxel: True}


def test_a_split_is_halfway_in_microns():
    far = regions.far_side(np.arange(9), (3, 1, 3), (3, 1, 1), (0, 0, 0), (1, 0, 2))
    assert far.tolist() == [3, 4, 5, 6, 7, 8]


def test_senseless_edits_are_refused_and_change_nothing(opened, middles):
    first, second = middles(opened.nuclei)[:2]
    nothing = tuple(np.argwhere(opened.nuclei == 0)[0])
    for edit, voxels, words in [
        (opened.split, (first, second), "To split"),
        (opened.split, (first, first), "To split"),
        (opened.merge, (first, beside(first, 1)), "To merge"),
        (opened.merge, (first, nothing), "To merge"),
        (opened.toggle, ((-1, 0, 0),), "outside the stack"),
        (opened.undo, (), "nothing to undo"),
    ]:
        with pytest.raises(Error, match=words):
            edit(*voxels)
    assert not opened.files.manifest.exists()


def test_every_step_is_saved_resumed_and_undone(opened, results, middles):
    a, b, c, d = middles(opened.nuclei)[:4]
    painted = opened.nuclei.copy()
    painted[0, :3, :3] = 70_000
    edits = [
        lambda: opened.redraw(painted),
        lambda: opened.toggle(a),
        lambda: opened.merge(b, c),
        lambda: opened.toggle_supervoxel(d),
    ]
    history = []
    for edit in edits:
        history.append((opened.nuclei.copy(), opened.marks))
        edit()
    for nuclei, marks in [(opened.nuclei.copy(), opened.marks), *reversed(history)]:
        resumed = review(results / "stack.h5", device="cpu")
        np.testing.assert_array_equal(resumed.nuclei, nuclei)
        assert resumed.marks == marks
        if marks:
            opened.undo()


def test_retraining_spreads_the_lesson_and_spares_what_was_marked(opened, middles):
    kept, *others = middles(opened.nuclei)
    number = opened.nuclei[kept]
    opened.toggle_supervoxel(beside(kept, 2))
    for voxel in others[::2]:
        opened.answer(voxel, False)
    before = opened.nuclei.copy()
    opened.retrain()
    assert len(middles(opened.nuclei)) < len(middles(before))
    assert not any(opened.nuclei[voxel] for voxel in others[::2])
    np.testing.assert_array_equal(opened.nuclei == number, before == number)
    opened.undo()
    np.testing.assert_array_equal(opened.nuclei, before)


def test_marks_refine_the_models_selector(opened, results, middles):
    strict = Selector().weights.copy()
    strict[0] = -1000
    model = replace(opened.model, parameters=opened.model.parameters | {"selector": Selector(strict).to_tree()})
    refined = StackReview(opened.result, results / "other", model, "cpu")
    refined.answer(middles(opened.nuclei)[0], True)
    refined.retrain()
    assert len(middles(refined.nuclei)) == 1


def test_no_question_is_asked_twice(opened):
    asked = []
    for _ in range(5):
        asked.append(opened.questions()[0])
        opened.answer(asked[-1], len(asked) % 2 == 0)
        assert bool(opened.nuclei[asked[-1]]) == (len(asked) % 2 == 0)
    assert len(set(asked)) == 5
    assert not set(asked) & set(opened.questions())


def test_train_reads_the_folder(opened, results, middles):
    for voxel in middles(opened.nuclei)[::2]:
        opened.toggle(voxel)
    folder = results / "volume-labels"
    command = ["volume", "train", folder / "manifest.csv", "--settings", folder / "settings.toml"]
    assert main([*map(str, command), "--out", str(results / "taught.h5"), "--device", "cpu"]) == 0
    taught = load(results / "taught.h5")
    assert taught.settings == opened.result.settings
    (row,) = read_manifest(folder / "manifest.csv")
    assert len(volume.analyze(row.path, taught, "cpu").objects) < len(opened.result.objects)
    assert volume.analyze(row.path, opened.model, "cpu", **row.columns).verdict == opened.revised().verdict


def test_labels_follow_the_specimen_and_not_the_results_name(opened, results, tissue, middles):
    opened.toggle(middles(opened.nuclei)[0])
    write_stack(results / "renamed.tif", tissue.image, tissue.spacing_um)
    volume.analyze(results / "renamed.tif", device="cpu", diameter_um=8).save(results / "again.h5")
    again = review(results / "again.h5", device="cpu")
    assert again.marks == opened.marks
    again.toggle(middles(again.nuclei)[0])
    assert len(read_manifest(again.files.manifest)) == 1
    assert [read_toml(each.files.settings)["diameter_um"] for each in (opened, again)] == [9, 8]
    flipped = volume.analyze(tissue.image[:, ::-1], device="cpu", spacing_um=tissue.spacing_um)
    flipped.save(results / "stack.h5", overwrite=True)
    assert review(results / "stack.h5", device="cpu").marks == {}


def test_the_manifest_takes_a_new_result_s_facts_and_keeps_what_was_entered(results, tissue, middles):
    manifest = results / "volume-labels" / "manifest.csv"

    def label(name):
        opened = review(results / name, device="cpu")
        opened.toggle(middles(opened.nuclei)[0])
        (row,) = read_manifest(manifest)
        return row.path.name, row.subject, row.columns["spacing_um"], row.columns.get("bit_depth")

    write_stack(results / "copy.tif", tissue.image, tissue.spacing_um)
    volume.analyze(results / "copy.tif", device="cpu", spacing_um=(1, 0.7, 0.7), bit_depth=14).save(results / "new.h5")
    assert label("new.h5") == ("copy.tif", None, "1.0, 0.7, 0.7", "14")
    write_table(read_table(manifest, ["path"]).assign(subject="007", spacing_um="1 0.75 0.75"), manifest, True)
    assert label("new.h5") == ("copy.tif", "007", "1 0.75 0.75", "14")
    assert label("stack.h5") == ("stack.ome.tif", "007", "1.25, 0.8, 0.8", None)
    manifest.with_name(".listed.json").unlink()  # as in a folder of release 0.2.0
    assert label("new.h5") == ("copy.tif", "007", "1.0, 0.7, 0.7", "14")


def test_a_second_window_cannot_overwrite_the_first(opened, results, middles):
    other, (first, second, *_) = review(results / "stack.h5", device="cpu"), middles(opened.nuclei)
    opened.toggle(first)
    with pytest.raises(Error, match="Another window"):
        other.toggle(second)
    assert other.nuclei[second]
    assert review(results / "stack.h5", device="cpu").marks == {first: False}


def test_an_edit_that_cannot_be_saved_is_not_made(opened, middles, monkeypatch):
    def full(*_, **__):
        raise Error("No space left")

    start, voxel = opened.nuclei.copy(), middles(opened.nuclei)[0]
    with monkeypatch.context() as patch:
        patch.setattr(stack_module, "write_points", full)
        with pytest.raises(Error, match="No space"):
            opened.toggle(voxel)
    np.testing.assert_array_equal(opened.nuclei, start)
    opened.toggle(voxel)
    assert opened.marks == {voxel: False}


def test_a_single_plane(tissue, tmp_path, middles):
    result = volume.analyze(tissue.image[14], device="cpu", spacing_um=tissue.spacing_um[1:])
    flat = StackReview(result, tmp_path, device="cpu")
    voxel = middles(flat.nuclei)[0]
    flat.split(beside(voxel, -1), beside(voxel, 1))
    assert len(flat.revised().objects) == len(result.objects) + 1
    flat.retrain()
    assert flat.nuclei[beside(voxel, -1)] != flat.nuclei[beside(voxel, 1)]


def test_on_a_gpu(opened, gpu, results, middles):
    there = review(results / "stack.h5", device="cuda")
    voxel = middles(there.nuclei)[0]
    there.toggle(voxel)
    there.toggle(voxel)
    assert (there.nuclei == there.nuclei[voxel]).sum() > 0.9 * (opened.nuclei == opened.nuclei[voxel]).sum()


_LABELS = arrays(np.int32, (2, 3, 4), elements=st.integers(0, 4))


@given(_LABELS, _LABELS, st.integers(0, 4), st.integers(0, 4))
def test_a_proposal_never_alters_a_kept_nucleus_nor_joins_two(proposed, current, kept, refused):
    refused = refused if refused in proposed else 0
    labels = regions.fitted_around(proposed, current, np.array([kept]), np.array([refused]))
    fixed = (current == kept) & (kept > 0)
    np.testing.assert_array_equal((labels == kept) & (kept > 0), fixed)
    assert not labels[~fixed & np.isin(proposed, [0, refused])].any()
    pairs = set(zip(labels[~fixed & (labels > 0)], proposed[~fixed & (labels > 0)], strict=True))
    assert len(pairs) == len({new for new, _ in pairs}) == len({old for _, old in pairs})
