import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import dask.config
import distributed  # noqa: F401 (its defaults must be there first, or leaving `dask.config.set` removes them)
import pytest
from batch import toy

from gpupath import batch
from gpupath.batch import cluster

PRELOAD = {"distributed.worker.preload": [toy.__name__]}


@pytest.fixture(autouse=True)
def toy_pipeline(monkeypatch):
    toy.register(monkeypatch.setitem)
    with dask.config.set(PRELOAD):
        yield


@pytest.fixture(scope="module")
def client():
    """Two worker processes, which a module's tests share."""
    with dask.config.set(PRELOAD), cluster.started(toy.NAME, "cpu", 2, workers=2) as started:
        yield started.client


@pytest.fixture
def run(client, tmp_path):
    """Runs a batch on the shared workers. The summary's `calls` are the files that this run analysed."""

    def run_batch(source, model=None, out="out", **options):
        before = len(toy.calls(tmp_path))
        summary = batch.run(toy.NAME, source, tmp_path / out, model, "cpu", scheduler=client, **options)
        summary.calls = sorted(call[0] for call in toy.calls(tmp_path)[before:])
        return summary

    return run_batch


@pytest.fixture
def start(tmp_path):
    """Starts `python -m ...` in a process group of its own, which ends with the test."""
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {name: value for name, value in os.environ.items() if name != "GPUPATH_THREADS"} | {
        "PYTHONPATH": os.pathsep.join(paths),
        "DASK_DISTRIBUTED__WORKER__PRELOAD": repr([toy.__name__]),
        "DASK_TEMPORARY_DIRECTORY": str(tmp_path),
    }
    started = []

    def start_module(*arguments):
        log = tmp_path / f"process-{len(started)}.log"
        with log.open("w") as file:
            command = [sys.executable, "-m", *map(str, arguments)]
            process = subprocess.Popen(command, env=environment, stdout=file, stderr=file, start_new_session=True)
        process.log = log
        started.append(process)
        return process

    yield start_module
    for process in started:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def until():
    """Waits for a condition, and gives its value."""

    def wait(condition, timeout_s=120):
        deadline = time.monotonic() + timeout_s
        while not (value := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.02)
        return value

    return wait
