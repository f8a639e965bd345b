"""The command, a real `dask scheduler` and separate `dask worker`s, killed as they would be in use."""

import json
import os
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from batch import toy

import gpupath
from gpupath import Error, batch
from gpupath.batch import cluster, dispatch, stalls, worker
from gpupath.batch.job import Planner
from gpupath.cli import main

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs process groups")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def test_a_run_outlives_a_worker_and_reports_a_lost_scheduler(start, until, tmp_path):
    manifest, file = toy.write_study(tmp_path, range(60)), tmp_path / "scheduler.json"
    scheduler = start("dask", "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", file)
    workers = [
        start("dask", "worker", *LOOPBACK, "--scheduler-file", file, "--nthreads", 1, "--no-nanny") for _ in "ab"
    ]
    until(lambda: all("Registered to" in each.log.read_text() for each in workers))
    address = json.loads(file.read_text())["address"]

    def running(pool, out, scheduler):
        options = {"scheduler": scheduler, "pause_s": 0.05}
        return pool.submit(batch.run, "toy", manifest, tmp_path / out, toy.model(30), "cpu", **options)

    with ThreadPoolExecutor(1) as pool:
        run = running(pool, "out", address)
        until(lambda: len(calls := toy.calls(tmp_path)) > 10 and len({call[1] for call in calls}) == 2)
        workers[0].kill()
        assert not run.done()
        assert run.result(120).verdicts == {"low": 30, "high": 30}
        assert toy.table(tmp_path / "out").label.tolist() == ["low"] * 30 + ["high"] * 30
        assert {tuple(call[2:]) for call in toy.calls(tmp_path)} == {("1", "1")}

        before = len(toy.calls(tmp_path))
        run = running(pool, "again", str(file))
        until(lambda: len(toy.calls(tmp_path)) > before + 3)
        scheduler.kill()
        with pytest.raises(Error, match="The cluster was lost"):
            run.result(120)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_after_a_kill_a_rerun_gives_the_table_of_an_unbroken_run(start, until, run, tmp_path, stop):
    manifest, out = toy.write_study(tmp_path, [*range(30), "bad"]), tmp_path / "out"
    toy.model(10).save(tmp_path / "model.h5")
    options = ["--model", tmp_path / "model.h5", "--pause-s", 0.05, "--device", "cpu", "--workers", 1]
    driver = start(toy.__name__, "batch", manifest, "--out", out, *options)
    until(lambda: len(toy.calls(tmp_path)) > 12)
    with pytest.raises(Error, match="Another run is using"):
        run(manifest)
    family = psutil.Process(driver.pid).children(recursive=True)
    if stop == signal.SIGKILL:
        driver.kill()
    else:
        os.killpg(driver.pid, stop)  # as a terminal does
        assert driver.wait(60) == 130
        assert driver.log.read_text() in ("", "gpupath: Interrupted.\n")
    until(lambda: all(map(_has_ended, family)))
    assert not (out / "results.csv").exists()
    (out / "results" / ".0123.partial").touch()

    resumed = run(manifest, toy.model(10), pause_s=0.05)
    assert 0 < resumed.analysed < 30
    run(manifest, toy.model(10), out="unbroken")
    assert (out / "results.csv").read_bytes() == (tmp_path / "unbroken" / "results.csv").read_bytes()
    assert sorted(os.listdir(out / "results")) == sorted(os.listdir(tmp_path / "unbroken" / "results"))  # noqa: PTH208


def _has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_exit_status_says_whether_a_row_failed(tmp_path, capsys):
    manifest = toy.write_study(tmp_path, [1, "bad"])
    command = ["toy", "batch", str(manifest), "--out", str(tmp_path / "out"), "--device", "cpu", "--json"]
    command += ["--workers", "1"]
    assert main(command) == 1
    printed = capsys.readouterr()
    assert json.loads(printed.out)["failed"] == 1
    assert printed.err.startswith("1.txt: It is cut short.\ngpupath: 1 of 2 specimens failed.")
    (manifest.parent / "1.txt").write_text("2")
    assert main(command) == 0


def test_a_local_cluster_takes_no_orders_from_a_stranger(client):
    address = client.scheduler.address
    assert address.startswith("tls://") and client.submit(abs, -1).result() == 1
    for listening in [address, *client.nthreads()]:
        host, port = listening.removeprefix("tls://").split(":")
        stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
        # One with no certificate is dropped. One that is let in is sent Dask's greeting.
        plain = socket.create_connection((host, int(port)), 20)
        with plain, suppress(ssl.SSLError, ConnectionError), stranger.wrap_socket(plain) as secured:
            assert secured.recv(1) == b""


def test_a_stalled_specimen_is_reported_and_fails_alone(tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr(stalls._log, "warning", said.append)
    monkeypatch.setattr(dispatch, "_CENSUS_S", 0.2)
    manifest = toy.write_study(tmp_path, [1, "stall", 2, 3])
    summary = batch.run(toy.NAME, manifest, tmp_path / "out", device="cpu", workers=1, time_limit_s=4)
    ((name, cause),) = summary.failures
    assert name == "1.txt" and "no answer in 4 s" in cause and summary.analysed == 3
    assert "No answer for" in said[0] and "1.txt" in said[0]


def test_more_workers_than_gpus_is_said_plainly(stand_in, monkeypatch):
    monkeypatch.setattr(cluster, "find_spec", lambda name: name == "dask_cuda")
    monkeypatch.setattr(type(stand_in), "count", lambda _: 2)
    with (
        pytest.raises(gpupath.Error, match="workers is 3, and there are 2 GPU"),
        cluster.started("toy", "cuda", 9, workers=3),
    ):
        pass


def test_our_own_gpu_worker_takes_its_memory_pool_back(stand_in, monkeypatch, tmp_path):
    taken = []
    monkeypatch.setattr(type(stand_in), "use_memory_pool", lambda _: taken.append(True))
    monkeypatch.setattr(worker, "_limit_threads", lambda _: None)
    with Planner(toy.NAME, None, {}, tmp_path).job("cuda", tmp_path) as job:
        worker.work(job, [], threads=None)
        assert not taken
        worker.work(job, [], threads=1)
    assert taken
