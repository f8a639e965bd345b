"""A fourth pipeline whose specimen is a text file: a number, or a word that says how to go wrong.

Each analysis adds a line to `calls.log` beside the study, so that tests see what ran, where, and on how many threads.
"""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_info

import gpupath
from gpupath.device import threads
from gpupath.options import Options
from gpupath.pipeline import acquisition, rows, study
from gpupath.pipeline.analysis import Analysis
from gpupath.records import Result, Verdict
from gpupath.records.signature import Signature

NAME = "toy"
UNUSED_IN_TRAINING = ("image",)
Plan, Training = acquisition.Plan, rows.Grouping


class Settings(Options):
    gain: int = 1


class Facts(Options):
    offset: int = 0
    blank: Path | None = None
    pause_s: float = 0.0


class Simulation(Options):
    pass


PerSpecimen = Facts


def companions(path):
    return [path.with_suffix(".oif.files")] if path.suffix == ".oif" else []


def analyze(source, model=None, device="auto", **options):
    run = Analysis(NAME, Settings, Facts, model, device, options)
    facts = Facts.parse(run.given_facts)
    log = next(folder / "calls.log" for folder in source.parents if (folder / "calls.log").exists())
    earlier = [call for call in calls(log.parent) if call[0] == source.name]
    blas = max(pool["num_threads"] for pool in threadpool_info())
    with log.open("a") as file:
        file.write(f"{source.name} {os.getpid()} {threads.count()} {blas}\n")
    time.sleep(facts.pause_s)
    words = [
        word for file in (source.rglob("*.txt") if source.is_dir() else [source]) for word in file.read_text().split()
    ]
    if "crash" in words or ("crash-once" in words and not earlier):
        os.kill(os.getpid(), signal.SIGKILL)
    if "huge" in words or ("huge-once" in words and not earlier):
        raise MemoryError("It needs 1 TB.")
    if "stall" in words:
        time.sleep(3600)
    if "bad" in words:
        raise gpupath.Error("It is cut short.")
    if "bug" in words:
        raise KeyError("oops")
    value = sum(int(word) for word in words if word.isdigit()) * run.settings.gain + facts.offset
    value += int(facts.blank.read_text()) if facts.blank else 0
    shares = {}
    if run.model:
        high = 0.9 if value >= run.model.parameters["threshold"] else 0.1
        shares = {"high": high, "low": 1 - high}
    verdict = Verdict.of(shares, ["it is blurred"] * ("blurred" in words))
    arrays = {"image": np.full((512, 1024), value, np.uint8) if "large" in words else np.zeros(1), "mask": np.ones(2)}
    origin = {"path": source, "checksum": f"sum {value}", "simulated": True, "facts": {}}
    return run.result(
        Result, verdict, pd.DataFrame({"value": [value]}), arrays=arrays, features={"total": value}, **origin
    )


def model(threshold, subjects=("someone",), checksums=()):
    """Calls a specimen high from `threshold` on."""
    return study.new_model(
        NAME,
        classes=["high", "low"],
        feature_names=["value"],
        parameters={"threshold": threshold},
        settings=Settings(),
        training=Training(),
        validation=None,
        subjects=subjects,
        signatures=list(map(Signature, checksums)),
        simulated=True,
        device="cpu",
    )


def write_study(folder, contents, **columns):
    """A file for each of `contents`, named 0.txt and so on, and their manifest."""
    (folder / "study").mkdir()
    (folder / "calls.log").touch()
    names = [f"{number}.txt" for number in range(len(contents))]
    for name, content in zip(names, contents, strict=True):
        (folder / "study" / name).write_text(str(content))
    pd.DataFrame({"path": names, **columns}).to_csv(folder / "study" / "manifest.csv", index=False)
    return folder / "study" / "manifest.csv"


def calls(folder):
    """Each analysis so far: the file's name, the process, gpupath's threads and those of BLAS."""
    return [line.split(" ") for line in (folder / "calls.log").read_text().splitlines()]


def table(out, name="results.csv"):
    return pd.read_csv(out / name, dtype=str, keep_default_na=False)


def register(put=dict.__setitem__):
    put(gpupath.PIPELINES, NAME, "A toy.")
    put(sys.modules, f"gpupath.{NAME}", sys.modules[__name__])


def dask_setup(_worker):
    register()


if __name__ == "__main__":
    from gpupath.cli import main

    register()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    sys.exit(main([NAME, *sys.argv[1:]]))
