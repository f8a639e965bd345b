"""Every writer, with room for any part of its file, ends in one error and leaves the old file as it was."""

import os
import subprocess
import sys

import pytest

from gpupath.io.store import atomic

WRITERS = """
import resource, sys
from pathlib import Path
import numpy as np
import gpupath
from gpupath import report, spectra
from gpupath.export import export
from gpupath.io.images.stacks import write_stack
from gpupath.io.store.recording import Header, Recorder

kept = {file.name.removesuffix(".h5"): gpupath.load(file) for file in Path(sys.argv[1]).glob("*.[mr][oe]*.h5")}
site = spectra.read(Path(sys.argv[1]) / "spectra.raw.h5")
small = np.arange(600, dtype=np.uint16).reshape(2, 15, 20)
writers = {
    "site.result.h5": lambda path: kept["spectra.result"].save(path, True),
    "stack.result.h5": lambda path: kept["volume.result"].save(path, True),
    "model.h5": lambda path: kept["slide.model"].save(path, True),
    "site.h5": lambda path: spectra.write_site(path, site, True),
    "objects.csv": lambda path: export(kept["volume.result"], path, overwrite=True),
    "nuclei.ome.tif": lambda path: export(kept["volume.result"], path, overwrite=True),
    "small.ome.tif": lambda path: write_stack(path, small, (1, 1, 1), overwrite=True),
    "outlines.geojson": lambda path: export(kept["slide.result"], path, overwrite=True),
}
for name, write in writers.items():
    write(path := Path(name))
    before = path.read_bytes()
    for room in np.linspace(0, len(before) - 1, 12).astype(int).tolist():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        try:
            write(path)
            sys.exit(f"{name} was written in {room} of {len(before)} bytes")
        except gpupath.Error as error:
            assert "could not be written" in str(error), error
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert path.read_bytes() == before, name
for room in range(0, 40_000, 2_500):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    try:
        Recorder("a.raw.h5", Header("toy", {}, (40, 1000), "|u1"))
        sys.exit(f"a recording was laid out in {room} bytes")
    except gpupath.Error as error:
        assert "could not be written" in str(error), error
assert sorted(file.name for file in Path().iterdir()) == sorted(writers)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="limits a file's size by POSIX's means")
def test_at_every_fill_level(tmp_path, request):
    command = [sys.executable, "-c", WRITERS, request.path.with_name("format1")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_next_writer_clears_away_a_killed_run_s_drafts_and_no_others(tmp_path):
    code = (
        "import os, pathlib; from gpupath.io.store.atomic import new_draft as d; d(pathlib.Path()).touch(); os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False)
    (killed,) = tmp_path.iterdir()
    running = killed.with_name(f".{atomic._HOST}-{os.getpid()}-{'0' * 12}.partial")
    elsewhere, forgotten = (tmp_path / f".0000000{n}-1-{'0' * 12}.partial" for n in (1, 2))
    for draft in (running, elsewhere, forgotten, users := tmp_path / ".notes.partial"):
        draft.touch()
    for draft in (forgotten, users):
        os.utime(draft, (0, 0))
    with atomic.whole(tmp_path / "out") as draft:
        draft.touch()
    assert set(tmp_path.iterdir()) == {running, elsewhere, users, tmp_path / "out"}
