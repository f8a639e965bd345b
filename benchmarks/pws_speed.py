"""`pws.disorder` beside pwspy: the same maps, the time, and the memory.

pwspy needs an old NumPy, so it has an environment of its own, whose Python the variable PWSPY_PYTHON names:

    uv venv -p 3.11 peer && uv pip install -p peer pwspy numpy==1.23.5
    PWSPY_PYTHON=peer/bin/python python benchmarks/pws_speed.py

Without it, only gpupath is timed. Neither side's time includes reading the files.
"""

import os
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from common import arguments, peak_bytes, record, seconds

from gpupath import device, pws
from gpupath.pws.simulation import optics
from gpupath.pws.simulation.study import write_cube

PIXEL_UM = 0.13
PEER = os.environ.get("PWSPY_PYTHON")


def cubes(folder, rng, side):
    """A simulated cell and its reference, tiled to this size and saved for pwspy."""
    reflectance, cell = optics.draw_cell(rng, (128, 128))
    pair = []
    for name, cube in (("Cell1", optics.as_cube(rng, reflectance)), ("Reference", optics.bare_glass(rng, cell.shape))):
        pair.append(np.tile(cube.counts, (1, side // 128, side // 128)))
        write_cube(folder / name, replace(cube, counts=pair[-1]))
    return pair, cell


def pwspy(folder, mode, *pixel_um):
    command = [PEER, Path(__file__).with_name("pws_peer.py"), folder, mode, *map(str, pixel_um)]
    return float(subprocess.check_output(command, text=True).split()[-1]), np.load(folder / "peer.npy")


def agreement(disorder, folder, rng):
    pair, cell = cubes(folder, rng, 128)
    for mode in ("ld", "lowest"):
        theirs = pwspy(folder, mode, PIXEL_UM)[1]
        ours = disorder(*pair, pixel_um=PIXEL_UM, subtract_lowest=mode == "lowest")
        for name, own, other in zip(ours._fields, map(device.to_host, ours), theirs, strict=True):
            error, both = np.abs(own / other - 1), np.isfinite(own + other)
            note = f"bare glass: {np.nanmax(error[~cell & both], initial=0):.1e}; "
            note += f"{(np.isfinite(own) != np.isfinite(other)).sum()} pixels defined on one side only"
            what = f"{name}{', lowest subtracted' * (mode == 'lowest')}: worst relative difference in the cell"
            record(what, error[cell & both].max(), at_most=1e-3, note=note)


def main():
    options = arguments(__doc__)
    on, rng, side = device.choose(options.device).device, np.random.default_rng(options.seed), 1024
    side = 256 if options.quick else side
    facts = {"wavelengths_nm": optics.WAVELENGTHS_NM, "dark_counts": optics.DARK_COUNTS, "device": options.device}
    disorder = partial(pws.disorder, **facts)
    with tempfile.TemporaryDirectory() as name:
        if PEER:
            agreement(disorder, Path(name, "small"), rng)
        pair, _ = cubes(folder := Path(name, "large"), rng, side)
        runs = {"sigma": ("sigma", {}), "sigma and Ld": ("ld", {})}
        runs["sigma and Ld, lowest subtracted"] = ("lowest", {"subtract_lowest": True})
        runs["sigma and Ld, with the reference's blur"] = ("ld", {"pixel_um": PIXEL_UM})
        for what, (mode, settings) in runs.items():
            taken_s = seconds(partial(disorder, *pair, **settings), 3, on=on)
            record(f"101 x {side} x {side}, {what}", taken_s, "s")
            if PEER:
                peer_s = pwspy(folder, mode, *[PIXEL_UM] * ("pixel_um" in settings))[0]
                record("  speed-up over pwspy", peer_s / taken_s, "x", at_least=40, note=f"pwspy {peer_s:.1f} s")
    for what, settings in (("", {}), (" with the blur", {"pixel_um": PIXEL_UM})):
        extra = peak_bytes(partial(disorder, *pair, **settings)) / (2 * pair[0].nbytes)
        record(f"peak memory{what}, with the two cubes, over their own", 1 + extra, "x", at_most=2)

    cube, reference = (pws.Cube(each, facts["wavelengths_nm"], optics.DARK_COUNTS, pixel_um=PIXEL_UM) for each in pair)
    pinned = on.pinned(cube.counts.shape, cube.counts.dtype)
    pinned[...] = cube.counts
    work = partial(pws.Analyzer(reference, device=options.device), replace(cube, counts=pinned))
    target = {"at_most": 10} if on.name == "cuda" else {}
    record("each further cube of a reference, from pinned memory", 1000 * seconds(work, on=on), "ms", **target)


if __name__ == "__main__":
    main()
