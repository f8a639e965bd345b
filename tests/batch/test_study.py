"""Training on stored results, and the three pipelines under `batch`."""

import json
import os
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import tifffile
from batch import toy

import gpupath
from gpupath import Error, batch, pipeline
from gpupath.batch import study
from gpupath.batch.job import Planner
from gpupath.cli import main
from gpupath.io.manifest import Row, read_manifest
from gpupath.pipeline.rows import row_options


def values(results):
    return [result.objects.value[0] for result in results]


def test_each_specimen_is_measured_once_for_each_model_and_setting(tmp_path):
    rows = read_manifest(toy.write_study(tmp_path, [1, 2, 3], offset=["", "10", ""]))
    for _ in range(2):
        with batch.stored("toy", tmp_path / "kept", "cpu") as measure:
            assert values(measure(rows, None, {})) == [1, 12, 3]
            assert values(measure(rows[::-1], None, {"gain": 2})) == [6, 14, 2]
            assert [each.verdict.label for each in measure(rows, toy.model(3), {})] == ["low", "high", "high"]
            assert list(next(measure(rows, None, {"gain": 1})).arrays) == ["mask"]
        assert [call[1] for call in toy.calls(tmp_path)] == [str(os.getpid())] * 9


def test_a_changed_specimen_or_a_damaged_result_is_measured_again(tmp_path):
    rows = read_manifest(toy.write_study(tmp_path, [1, 2]))
    with batch.stored("toy", tmp_path / "kept", "cpu") as measure:
        assert values(measure(rows[:1], None, {})) == [1]
        os.truncate(next((tmp_path / "kept").rglob("*.h5")), 2000)
        assert values(measure(rows, None, {})) == [1, 2]
        rows[1].path.write_text("20")
        assert values(measure(rows, None, {})) == [1, 20]
        rows[1].path.write_text("bad")
        with pytest.raises(Error, match=r"^1\.txt: It is cut short\.$"):
            list(measure(rows, None, {}))


def test_a_resumed_study_reads_each_result_once_and_without_its_images(run, tmp_path, monkeypatch):
    manifest = toy.write_study(tmp_path, [1, 2])
    run(manifest)
    monkeypatch.setattr(study, "load", load := Mock(wraps=study.load))
    with batch.stored("toy", tmp_path / "out", "cpu") as measure:
        assert [list(each.arrays) for each in measure(read_manifest(manifest), None, {})] == [["mask"]] * 2
    assert load.call_count == len(toy.calls(tmp_path)) == 2


def test_the_results_of_a_batch_serve_only_under_its_settings(run, tmp_path):
    manifest = toy.write_study(tmp_path, [1, 2])
    run(manifest, gain=2)
    with batch.stored("toy", tmp_path / "out", "cpu") as measure:
        assert values(measure(read_manifest(manifest), None, {"gain": 2})) == [2, 4]
        assert len(toy.calls(tmp_path)) == 2
        assert values(measure(read_manifest(manifest), None, {})) == [1, 2]
    assert run(manifest, gain=2).calls == []


@pytest.mark.parametrize("given", [True, False])
def test_workers_take_a_study_if_they_are_given_or_it_is_long(client, tmp_path, monkeypatch, given):
    monkeypatch.setattr(study, "_WORTH_A_CLUSTER_S", 0.0)
    monkeypatch.setenv("GPUPATH_THREADS", "2")
    rows = read_manifest(toy.write_study(tmp_path, range(12)))
    with batch.stored("toy", tmp_path / "kept", "cpu", scheduler=client if given else None) as measure:
        assert values(measure(rows, None, {})) == list(range(12))
    assert [call[1] for call in toy.calls(tmp_path)].count(str(os.getpid())) == (0 if given else 2)


def test_retraining_from_the_command_line_reuses_the_results(tmp_path, monkeypatch, capsys):
    manifest = gpupath.spectra.simulate(tmp_path / "study", seed=1, subjects=30)

    def train(name):
        options = ["--max-channels", "1", "--folds", "2", "--device", "cpu", "--json"]
        assert main(["spectra", "train", str(manifest), "--out", str(tmp_path / name), *options]) == 0
        return json.loads(capsys.readouterr().out)

    direct = gpupath.spectra.train(manifest, "cpu", max_channels=1, folds=2)
    assert train("first.h5") == direct.validation.summary()
    analyze = Mock(wraps=gpupath.spectra.analyze)
    monkeypatch.setattr(gpupath.spectra, "analyze", analyze)
    assert train("second.h5") == direct.validation.summary()
    assert analyze.call_count <= 1  # the first site, to count the channels before the study is read
    assert gpupath.load(tmp_path / "second.h5").identity == direct.identity


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("volume", {"subjects": 1, "shape": (16, 64, 64)}),
        ("slide", {"subjects": 1, "objects": 8}),
        ("spectra", {"subjects": 1}),
    ],
)
def test_a_batch_gives_what_analyze_gives(client, tmp_path, name, size):
    steps = pipeline.get(name)
    manifest = steps.simulate(tmp_path / "study", seed=3, **size)
    rows = read_manifest(manifest)
    expected = [steps.analyze(row.path, None, "cpu", **row_options(name, row, {})) for row in rows]
    assert not batch.run(name, manifest, tmp_path / "out", device="cpu", scheduler=client).failures
    for file, direct in zip(toy.table(tmp_path / "out").result, expected, strict=True):
        result = gpupath.load(tmp_path / "out" / file)
        assert (result.verdict, result.settings) == (direct.verdict, direct.settings)
        pd.testing.assert_frame_equal(result.objects, direct.objects, check_exact=True, check_dtype=False)
        assert result.provenance["checksum"] == direct.provenance["checksum"]


def test_a_change_to_another_part_of_an_ome_tiff_is_seen(tmp_path):
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in (0, 1)
    )
    sizes = 'SizeX="8" SizeY="8" SizeZ="2" SizeC="1" SizeT="1" DimensionOrder="XYZCT" Type="uint8"'

    def write(z, value):
        text = f'<?xml version="1.0"?><OME UUID="urn:uuid:{z}"><Image><Pixels {sizes}>{planes}</Pixels></Image></OME>'
        tifffile.imwrite(tmp_path / f"{z}.ome.tif", np.full((8, 8), value, np.uint8), description=text, metadata=None)
        os.utime(tmp_path / f"{z}.ome.tif", (value, value))

    row, recipe = Row(tmp_path / "0.ome.tif", "0"), Planner("volume", None, {}, tmp_path / "out")
    write(0, 1)
    write(1, 2)
    before = recipe.task(row)
    write(1, 3)
    assert gpupath.volume.read(row.path, spacing_um=(1, 1, 1)).image[:, 0, 0].tolist() == [1, 3]
    assert recipe.task(row).fingerprint != before.fingerprint
