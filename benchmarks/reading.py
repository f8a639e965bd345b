"""Every real stack and spectrum file against its known values, and the time to read against the library's own.

The library's side is told everything that gpupath has to find out, and checks nothing.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from io import StringIO
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import tifffile
from common import arguments, peak_bytes, record, seconds

from gpupath import Result, Verdict, load
from gpupath.io.images.stacks import read_stack, write_stack
from gpupath.io.manifest import read_manifest
from gpupath.io.spectra.reading import read_spectra
from gpupath.io.store.atomic import whole

TARGET = 1.2

# The options, the library's index of the same voxels, and the voxel size (z, xy) that the file must give.
STACKS: dict[str, tuple[dict[str, Any], Any, tuple[float, float] | None]] = {
    "formats/xyz_8bit__nuclei_autothresh.tif": ({}, (), (4.0, 0.8286)),
    "formats/xyz__multiple_images.czi": ({"series": 1}, 1, (0.3, 0.1956)),
    "formats/cluster.nd2": ({"time": 2, "channel": 1}, np.s_[2, :, 1], (0.5, 0.1678)),
    "formats/LeicaLASX_wavelength-sweep_example.lif": ({"series": 2, "time": 1, "channel": 3}, (1, 3), (0.5, 0.1048)),
    "formats/scanimage_time_series.tif": ({"time": 29}, 29, None),
    "formats/test.oib": ({"channel": 2}, 2, (1.0, 0.177)),
    "formats/multi-channel-z-series.ome.tif": ({"channel": 1}, 1, None),
    "formats/cells3d2ch_legacy.tiff": ({"channel": "nuclei"}, 1, None),
    "plant/1135_mini.h5": ({"series": "raw"}, (), (0.2837, 0.1268)),
}

# Where the numbers are in each text export: lines to skip, rows, separator and decimal mark; and the first and last
# excitation, for a matrix.
TABLES: dict[str, tuple[int, int, str, str, tuple[float, float] | None]] = {
    "EEM/JASCO_FP-8500.csv": (18, 48, ",", ".", (200, 500)),
    "EEM/hitachi_F-7000.txt": (31, 141, "\t", ".", (200, 500)),
    "EEM/hitachi_F-7000_Japanese.TXT": (37, 31, "\t", ".", (200, 400)),
    "EEM/horiba_aqualog.dat": (1, 125, "\t", ".", (240, 600)),
    "EEM/shimadzu_RF-6000.txt": (41, 61, ",", ".", (200, 800)),
    "albatross/decimal_comma.tsv": (2, 5, "\t", ",", (640, 650)),
    "eemR/f1.dat": (1, 116, "\t", ".", (240, 450)),
    "eemR/nano.csv": (2, 186, ",", ".", (220, 450)),
    "eemR/sample1.csv": (2, 186, ",", ".", (220, 450)),
    "hyperSpec/ASCII-Andor-Solis.asc": (0, 63, ",", ".", None),
    "lightr/OO_comma.txt": (17, 2048, "\t", ",", None),
    "lightr/OOusb4000.txt": (17, 3648, "\t", ".", None),
    "lightr/OceanView.txt": (16, 2389, "\t", ".", None),
    "lightr/avantes_export.ttt": (7, 401, ";", ".", None),
    "lightr/avasoft8.txt": (8, 401, ";", ".", None),
    "lightr/jazspec.jaz": (18, 2048, "\t", ".", None),
    "staRdom/d441sf.csv": (1, 104, ",", ".", (230, 455)),
    "staRdom/dblank_mq11my.csv": (1, 104, ",", ".", (230, 455)),
    "staRdom/mcorrs_4nm.csv": (0, 104, ",", ".", None),
    "staRdom/xc06se06n.csv": (0, 75, ",", ".", None),
}


def compare(what: str, ours: Callable[[], object], theirs: Callable[[], object], repeats: int) -> None:
    """The ratio of the best times, taken in turns."""
    times = np.empty((repeats + 1, 2))
    for turn, side in np.ndindex(times.shape):
        start = time.perf_counter()
        (ours, theirs)[side]()
        times[turn, side] = time.perf_counter() - start
    own, other = times[1:].min(axis=0)
    record(what, own / other, "x", at_most=TARGET, note=f"{1e3 * own:.2f} ms against {1e3 * other:.2f} ms")


def library_stack(path: Path, index: Any) -> np.ndarray:
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return file["raw"][index]
    if path.suffix == ".czi":
        czifile = import_module("czifile")
        with czifile.CziFile(path) as file:
            return file.scenes[index].asarray() if hasattr(file, "scenes") else file.asarray()[0, 0, index]
    if path.suffix == ".lif":
        return import_module("liffile").imread(path, 2)[index]
    if "scanimage" in path.name:
        return tifffile.imread(path, key=index, is_scanimage=False)
    module = import_module({".nd2": "nd2", ".oib": "oiffile"}.get(path.suffix, "tifffile"))
    return module.imread(path)[index]


def library_table(path: Path, skip: int, rows: int, separator: str, decimal: str, _: object) -> np.ndarray:
    text = StringIO("\n".join(path.read_text("latin-1").split("\n")[skip : skip + rows]))
    return pd.read_csv(text, sep=separator, decimal=decimal, header=None).to_numpy(float)


def real_stacks(folder: Path, repeats: int) -> None:
    plain = [path for name in ("embryo", "worm", "label_free") for path in sorted((folder / name).rglob("*.tif*"))]
    cases = {folder / name: case for name, case in STACKS.items()} | dict.fromkeys(plain, ({}, (), None))
    right = 0
    for path, (options, index, steps) in cases.items():
        read = partial(read_stack, path, None if steps else (1, 1, 1), **options)
        stack, expected = read(), library_stack(path, index)
        scaled = steps is None or np.allclose(stack.spacing_um, (*steps, steps[1]), rtol=1e-3)
        right += scaled and np.array_equal(stack.image.squeeze(), expected.squeeze())
        if path not in plain[1:]:
            compare(f"read {path.name}", read, partial(library_stack, path, index), repeats)
    record("real stacks with the library's voxels and the known scale", right, "files", at_least=len(cases))


def real_spectra(folder: Path, repeats: int) -> None:
    found = {str(path.relative_to(folder).as_posix()): read_spectra(path) for path in folder.glob("*/*")}
    right = 0
    for name, layout in TABLES.items():
        spectra, table = found[name], library_table(folder / name, *layout)
        values = table[:, 1::2] if "eemR" in name and name.endswith(".csv") else table[:, 1:]
        # Shimadzu has the excitation down its rows, and an Aqualog's falls from left to right.
        values = values if "shimadzu" in name else values.T[:: -1 if "aqualog" in name or "albatross" in name else 1]
        values = values[tuple(map(slice, spectra.intensity.shape))]
        same = np.allclose(spectra.intensity, values, rtol=1e-12, atol=0, equal_nan=True)
        right += same and layout[-1] in (None, (spectra.channels[0], spectra.channels[-1]))
        compare(
            f"read {name}",
            partial(read_spectra, folder / name),
            partial(library_table, folder / name, *layout),
            repeats,
        )
    record("real text exports with pandas' values and the known excitations", right, "files", at_least=len(TABLES))

    cary = found["eemR/sample1.csv"].intensity - found["eemR/nano.csv"].intensity
    andor, spc = found["hyperSpec/ASCII-Andor-Solis.asc"], found["lightr/OceanOptics.spc"]
    jcamp = [found[f"lightr/OceanOptics_{mark}.jdx"] for mark in ("comma", "period")]
    known = [
        cary.shape == (47, 186) and round(cary.sum(), 2) == 14020.80,
        andor.intensity.shape == (5, 63)
        and [*andor.axis[[0, -1]], andor.intensity[0, 0]] == [161.40845, 423.65106, 3404],
        found["hyperSpec/blut1.SPE"].intensity[4, 76] == 1484,
        *(len(each.axis) == 3648 and each.intensity[0, 0] == 32822.795 for each in jcamp),
        np.allclose(spc.axis, jcamp[0].axis, rtol=0, atol=0.006),  # one spectrometer wrote both
    ]
    record("known values of the Cary, Andor, SPE, JCAMP-DX and SPC files", sum(known), "checks", at_least=len(known))


def simulated_stacks(folder: Path, image: np.ndarray, repeats: int) -> None:
    size = " x ".join(map(str, image.shape))
    write_stack(folder / "plain.ome.tif", image, (1, 0.4, 0.4), bit_depth=12)
    write_stack(folder / "deflated.ome.tif", image, (1, 0.4, 0.4), compress=True)
    tifffile.imwrite(folder / "imagej.tif", image, imagej=True, metadata={"axes": "ZYX"})
    with h5py.File(folder / "plain.h5", "w") as file:
        file["raw"] = image
    for path in sorted(folder.iterdir()):
        read = partial(read_stack, path, (1, 0.4, 0.4))
        compare(f"read simulated {size}, {path.name}", read, partial(library_stack, path, ()), repeats)


def simulated_sets(folder: Path, image: np.ndarray, repeats: int) -> None:
    """Two channels, as ScanImage and as a file a plane. The library reads the same one."""
    size, pages = " x ".join(map(str, image.shape)), np.repeat(image, 2, axis=0)
    header = f"SI.hChannels.channelSave = [1;2]\nSI.hStackManager.numSlices = {len(image)}"
    (folder / "slices").mkdir()
    with tifffile.TiffWriter(folder / "scanimage.tif", bigtiff=True) as file:
        for number, page in enumerate(pages):
            file.write(page, software=header, metadata=None)
            tifffile.imwrite(folder / "slices" / f"z{number // 2:03}_ch{number % 2}.tif", page, metadata=None)
    libraries = {
        "scanimage.tif": partial(tifffile.imread, folder / "scanimage.tif", key=range(1, len(pages), 2)),
        "slices": partial(tifffile.imread, sorted((folder / "slices").glob("*_ch1.tif"))),
    }
    for name, library in libraries.items():
        read = partial(read_stack, folder / name, (1, 0.4, 0.4), channel=1)
        compare(f"read simulated {size}, one channel of {name}", read, library, repeats)


def records(folder: Path, image: np.ndarray, rows: int, repeats: int) -> None:
    """Against h5py with the same contents, compression and flush to the disk."""
    z, y, x = np.indices(image.shape, np.int32, sparse=True)
    arrays = {"image": image, "labels": z // 8 * 2000 + (y + z) // 12 * 44 + (x + y // 3) // 12}
    objects = pd.DataFrame(np.random.default_rng(0).random((rows, 100))).add_prefix("feature_")
    result = Result("volume", Verdict(), objects, {}, {}, arrays, {}, {}, {}, {})

    def save() -> None:
        with whole(folder / "theirs.h5", overwrite=True) as draft, h5py.File(draft, "w") as file:
            file["image"], file["objects"] = image, objects.to_records(index=False)
            file.create_dataset("labels", data=arrays["labels"], compression="gzip", compression_opts=1)

    def read() -> object:
        with h5py.File(folder / "theirs.h5") as file:
            return file["image"][()], file["labels"][()], pd.DataFrame(file["objects"][()])

    compare(f"save a result with {rows:,} objects", partial(result.save, folder / "ours.h5", True), save, repeats)
    compare("load it", partial(load, folder / "ours.h5"), read, repeats)


def manifest(folder: Path, rows: int) -> None:
    lines = (f"stacks/{index}.ome.tif,class {index % 4},subject {index // 5}\n" for index in range(rows))
    (path := folder / "manifest.csv").write_text("path,label,subject\n" + "".join(lines))
    read = partial(read_manifest, path)
    record(f"memory for a manifest of {rows:,} rows", peak_bytes(read) / 1e6, "MB")
    record(f"read a manifest of {rows:,} rows", seconds(read, 1, warm=False), "s")


def main() -> None:
    options = arguments(__doc__)
    shape, rows, repeats = ((8, 128, 128), 1000, 1) if options.quick else ((80, 512, 512), 100_000, 5)
    if options.data:
        real_stacks(options.data / "volume", 3 * repeats)
        real_spectra(options.data / "spectra" / "exports", 3 * repeats)
    image = np.random.default_rng(options.seed).integers(1000, 1100, shape, np.uint16)
    with tempfile.TemporaryDirectory() as folder:
        manifest(Path(folder), rows)
        (Path(folder) / "stacks").mkdir()
        simulated_stacks(Path(folder) / "stacks", image, repeats)
        simulated_sets(Path(folder), image, repeats)
        records(Path(folder), image, rows // 5, repeats)


if __name__ == "__main__":
    main()
