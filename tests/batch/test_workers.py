"""Workers that die, run out of memory or are not fit, and the cluster on this machine."""

import sys
import threading
import types
from pathlib import Path

import distributed
import psutil
import pytest
from batch import toy

from gpupath import DeviceError, Error, batch, device
from gpupath.batch import cluster, worker
from gpupath.batch.job import Planner
from gpupath.io.manifest import read_manifest


def test_only_the_specimen_that_keeps_killing_workers_fails(run, tmp_path):
    contents = [1] * 30
    contents[5], contents[12], contents[20], contents[21] = "1 crash-once", "crash", "1 huge-once", "huge"
    summary = run(toy.write_study(tmp_path, contents))
    assert [name for name, _ in summary.failures] == ["12.txt", "21.txt"]
    assert "The worker died each time" in summary.failures[0][1]
    assert summary.failures[1][1] == "Out of memory. It needs 1 TB."
    assert len(list((tmp_path / "out" / "results").glob("*.h5"))) == 28


def test_a_local_cluster_listens_on_loopback_only(client):
    client.wait_for_workers(2)
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = [link.laddr for each in processes for link in each.net_connections() if link.status == "LISTEN"]
    assert len(listening) >= 8  # the scheduler, two nannies and two workers, and the HTTP servers
    assert {address.ip for address in listening} == {"127.0.0.1"}


@pytest.mark.parametrize(("specimens", "threads"), [(1, "2"), (4, "1")])
def test_local_workers_share_the_cores(tmp_path, monkeypatch, specimens, threads):
    monkeypatch.setenv("GPUPATH_THREADS", "2")
    monkeypatch.setattr("dask.system.CPU_COUNT", 64)
    batch.run("toy", toy.write_study(tmp_path, [1] * specimens), tmp_path / "out", device="cpu")
    assert {tuple(call[2:]) for call in toy.calls(tmp_path)} == {(threads, "1")}


def test_a_finished_run_starts_no_cluster(run, tmp_path, monkeypatch):
    manifest = toy.write_study(tmp_path, [1])
    run(manifest)
    monkeypatch.delattr(cluster, "started")
    assert "Reused 1 finished result." in str(batch.run("toy", manifest, tmp_path / "out"))


def test_cuda_without_a_gpu_ends_the_run_and_fails_no_row(client, tmp_path):
    if device.choose().device is not device.CPU:
        pytest.skip("there is a GPU")
    with pytest.raises(DeviceError, match="The GPU cannot be used"):
        batch.run("toy", toy.write_study(tmp_path, [1]), tmp_path / "out", device="cuda", scheduler=client)
    assert not (tmp_path / "out" / "results.csv").exists()


@pytest.mark.parametrize("installed", [True, False])
def test_a_gpu_gets_one_worker_with_two_tasks(stand_in, monkeypatch, installed):
    asked = {}

    def refusing(name):
        def start(**options):
            asked.update(options, kind=name)
            raise RuntimeError("this is only a test")

        return start

    monkeypatch.setattr(cluster, "find_spec", lambda _: installed)
    monkeypatch.setitem(sys.modules, "dask_cuda", types.SimpleNamespace(LocalCUDACluster=refusing("cuda")))
    monkeypatch.setattr(distributed, "LocalCluster", refusing("plain"))
    with pytest.raises(Error, match=r"could not start \(this is only a test\)"), cluster.started("toy", "auto", 100):
        pass
    assert (asked["kind"], asked["n_workers"]) == (("cuda", None) if installed else ("plain", 1))
    assert (asked["threads_per_worker"], asked["host"]) == (4, "127.0.0.1")


def test_a_worker_that_joins_late_or_cannot_see_the_folder_does_nothing(tmp_path):
    recipe = Planner("toy", None, {}, tmp_path / "out")
    task = recipe.task(read_manifest(toy.write_study(tmp_path, [1]))[0])
    with recipe.job("cpu", tmp_path) as job, pytest.raises(Error, match="and this is gpupath 99"):
        worker.work(job._replace(version="99"), [task], 1)
    with pytest.raises(Error, match="A worker cannot see"):
        worker.analyse(job, task)
    assert not toy.calls(tmp_path)


def test_later_specimens_are_read_while_the_first_is_analysed(tmp_path, monkeypatch):
    recipe = Planner("toy", None, {}, tmp_path / "out")
    tasks = [recipe.task(row) for row in read_manifest(toy.write_study(tmp_path, [1, 2, 3]))]
    last_opened, overlapped, open_file, analyze = threading.Event(), [], Path.open, toy.analyze

    def spy(path, *arguments, **options):
        if path.name == "2.txt":
            last_opened.set()
        return open_file(path, *arguments, **options)

    def waiting(*arguments, **options):
        overlapped.append(last_opened.wait(20))
        return analyze(*arguments, **options)

    monkeypatch.setattr(Path, "open", spy)
    monkeypatch.setattr(toy, "analyze", waiting)
    monkeypatch.setattr(worker, "_limit_threads", lambda _: None)
    with recipe.job("cpu", tmp_path) as job:
        worker.work(job, tasks, 1)
    assert overlapped == [True] * 3
