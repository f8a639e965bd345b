"""Refusals in a process whose memory and disk are capped, so that one that came too late would fail."""

import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
import tifffile

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

CAPPED = """
import json, resource, signal
import numpy as np, pandas as pd, psutil
from gpupath import Error, Result, Verdict, load
from gpupath.io.annotations import read_label_image
from gpupath.io.manifest import read_manifest
from gpupath.io.spectra.reading import read_spectra
from gpupath.io.images.stacks import read_stack, write_stack
from gpupath.io.tables.delimited import write_table

big = np.arange(2.0**16)
result = Result("volume", Verdict(), pd.DataFrame({"a": big}), {}, {}, {"a": big}, {}, {}, {}, {})
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**27,) * 2)
messages = {}
for call in json.loads(input()):
    try:
        eval(call)
    except Error as error:
        messages[call] = str(error)
print(json.dumps(messages))
"""

CALLS = {
    "read_stack('huge.h5', (1, 1, 1))": "from 1 to 2,147,483,647 voxels",
    "read_stack('huge.tif', (1, 1))": "from 1 to 2,147,483,647 voxels",
    "read_label_image('huge.tif')": "from 1 to 2,147,483,647 voxels",
    "load('hollow.h5')": "far more than the file holds",
    "read_manifest('huge.csv')": "The limit for such a file is 1,073,741,824",
    "read_manifest('wide.csv')": "bytes of cpu memory",
    "read_spectra('repeats.jdx')": "from 1 to 4,194,304 points",
    "read_spectra('scattered.csv')": "over 67,108,864 values",
    "read_spectra('ragged.csv')": "The limit is 67,108,864 values",
    "result.save('kept.h5', overwrite=True)": "kept.h5 could not be written: File too large",
    "write_table(result.objects, 'new.csv')": "new.csv could not be written: File too large",
    "write_stack('new.tif', big.reshape(256, 256), (1, 1))": "new.tif could not be written",
}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    with h5py.File(folder / "huge.h5", "w") as file:
        file.create_dataset("x", (10**4,) * 3, "u1", chunks=(8, 8, 8))
    with h5py.File(folder / "hollow.h5", "w") as file:
        file.attrs.update(gpupath_kind="result", gpupath_format=1)
        file.create_dataset("metadata", (), "S1000000000")
    tifffile.imwrite(folder / "huge.tif", np.zeros((8, 8), "u1"), metadata=None)
    with tifffile.TiffFile(folder / "huge.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[tag].overwrite(10**5)
    with (folder / "huge.csv").open("wb") as file:
        file.truncate(2**30 + 1)
    (folder / "repeats.jdx").write_text("##TITLE=\n##NPOINTS=9999999999\n##XYDATA=(X++(Y..Y))\n1As999999999\n##END=")
    rows = (f"c{index // 2},{index},1\n" for index in range(12_000))
    (folder / "scattered.csv").write_text("channel,emission,intensity\n" + "".join(rows))
    (folder / "ragged.csv").write_text("1,2\n" * 10**4 + "1," * 10**4 + "1")
    (folder / "wide.csv").write_text("path" + "," * 10**5 + "\na" * 10**6)
    (folder / "kept.h5").write_text("precious")
    before = set(folder.iterdir())
    command = [sys.executable, "-c", CAPPED]
    run = subprocess.run(command, input=json.dumps([*CALLS]), cwd=folder, capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, "")
    assert set(folder.iterdir()) == before
    assert (folder / "kept.h5").read_text() == "precious"
    return json.loads(run.stdout)


@pytest.mark.parametrize("call", CALLS)
def test_refusals_under_a_cap(capped, call):
    assert CALLS[call] in capped[call]
