"""This code beside an earlier release on the same simulated files: each side's best time, as they take turns.

EARLIER_PYTHON names the interpreter of an environment that has the earlier release. Each side uses a model of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import tifffile
from common import arguments, record

from gpupath import slide, volume

TURNS = 3
TIMER = """
import glob, json, subprocess, sys, timeit
from gpupath import slide, spectra, volume

sites = spectra.train("sites/manifest.csv", "cpu")
smears = slide.train("smears/manifest.csv", "cpu", folds=2, comparisons=False)
(path,) = glob.glob("stack/stacks/*squamous*")
stack, site = volume.read(path), spectra.read("sites/site-001.h5")
command = [sys.executable, "-m", "gpupath", "volume", "analyze", path, "--device=cpu"]
command += ["--diameter-um=9", "--polarity=dark"]
given = {"diameter_um": 9, "polarity": "dark"}
work = {
    "A stack, with its diameter and polarity": lambda: volume.analyze(stack, None, "cpu", **given),
    "A stack, with neither": lambda: volume.analyze(stack, None, "cpu"),
    "The command `volume analyze`, with both": lambda: subprocess.check_output(command),
    "Overlapping tiles from disk": lambda: slide.analyze("scan/sim2-slide00", smears, "cpu"),
    "A JPEG slide from disk": lambda: slide.analyze("slide.tif", smears, "cpu", pixel_um=0.5),
    "A site in memory": lambda: spectra.analyze(site, sites, "cpu"),
}
repeats = {name: 50 if "site" in name else 3 if "command" in name else 8 for name in work}
times = {name: timeit.repeat(each, number=1, repeat=repeats[name]) for name, each in work.items()}
print(json.dumps({name: min(each) for name, each in times.items()}))
"""


def main(folder: Path, earlier: str, seed: int, quick: bool) -> None:
    volume.simulate(folder / "stack", seed=seed, subjects=1, shape=(40, 160, 160) if quick else (80, 512, 512))
    sites = ["spectra", "simulate", folder / "sites", f"--seed={seed}", "--subjects=60"]
    subprocess.check_output([earlier, "-m", "gpupath", *sites], cwd=folder)  # in a format that both read
    slide.simulate(folder / "smears", seed=1, subjects=4, objects=40)
    slide.simulate(folder / "scan", seed=2, subjects=1, objects=60 if quick else 600)
    tiles = slide.read(folder / "scan" / "sim2-slide00")
    pixels = tiles.region(0, tiles.shape[0], 0, tiles.shape[1])
    tifffile.imwrite(folder / "slide.tif", pixels, tile=(256, 256), compression="jpeg", photometric="rgb")
    # Both sides keep their bytecode, as after `pip install`, even where this machine is set to write none.
    keeping = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    turns = [
        json.loads(subprocess.check_output([each, "-c", TIMER], cwd=folder, env=keeping))
        for each in (earlier, sys.executable) * TURNS
    ]
    for name in turns[0]:
        theirs, ours = (min(each[name] for each in turns[side::2]) for side in range(2))
        record(name, theirs / ours, "x", note=f"{ours:.4f} s against {theirs:.4f} s")


if __name__ == "__main__":
    options = arguments(__doc__)
    if python := os.environ.get("EARLIER_PYTHON"):
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch), python, options.seed, options.quick)
