"""What is easily left slow: start-up, and each pipeline's commands, saving, reports and exports, small and large.

Every specimen is simulated. Commands are timed whole, as processes, with the kernels already in Numba's cache.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from common import arguments, peak_bytes, record, seconds

import gpupath
from gpupath import pipeline, report
from gpupath.export import export
from gpupath.io.manifest import read_manifest

STUDIES = {
    "volume": {"subjects": 5, "shape": (40, 112, 112), "spacing_um": (1, 0.8, 0.8)},
    "slide": {"subjects": 5, "objects": 60},
    "spectra": {},
}
LARGE = {"volume": {"shape": (80, 512, 512)}, "slide": {"objects": 1000}}
EXPORTS = {
    "volume": (".csv", ".geojson", ".ome.tif"),
    "slide": (".csv", ".geojson", ".ome.tif", ".pos"),
    "spectra": (".csv",),
}


def command(*words, repeats=1):
    line = [sys.executable, "-m", "gpupath", *map(str, words)]
    return seconds(lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL), repeats, warm=False)


def one_specimen(name, size, path, folder, device):
    model, saved = gpupath.load(folder / "model.h5"), folder / f"{size}.h5"
    analyze = partial(pipeline.get(name).analyze, path, model, device)
    computing, result = seconds(analyze, 3), analyze()
    stages = ", ".join(f"{stage} {1000 * spent:.0f}" for stage, spent in result.timings.items())
    memory = peak_bytes(analyze) / 1e6
    record(f"{name}, {size}: analyze in Python", computing, "s", note=f"+{memory:.0f} MB; ms: {stages}")
    words = (name, "analyze", path, "--model", folder / "model.h5", "--out", saved, "--overwrite", "--device", device)
    record("  the command", command(*words, repeats=3), "s", at_most=3 if size == "small" else None)
    saving = seconds(lambda: result.save(saved, overwrite=True), 3)
    on_cpu = result.provenance["device"]["name"] == "cpu"
    record("  saving, over computing", saving / computing, "x", at_most=1 if on_cpu else None, note=f"{saving:.4f} s")
    record("  loading", seconds(lambda: gpupath.load(saved), 1), "s")
    record("  report", seconds(lambda: report.write(result, folder / "result.html", overwrite=True), 1, False), "s")
    for ending in EXPORTS[name]:
        record(f"  export {ending}", seconds(partial(export, saved, folder / f"{size}{ending}"), 1, False), "s")


def main(scratch):
    options = arguments(__doc__)
    record("gpupath --help", command("--help", repeats=7), "s", at_most=0.3)
    for name, study in STUDIES.items():
        steps, folder = pipeline.get(name), scratch / name
        manifest = steps.simulate(folder / "study", seed=options.seed, **study)
        rows = read_manifest(manifest)
        steps.analyze(rows[0].path, device=options.device)
        training = seconds(partial(steps.train, manifest, options.device), 1, warm=False)
        record(f"{name}: train and validate on {len(rows)} specimens in Python", training, "s")
        words = (name, "train", manifest, "--out", folder / "model.h5", "--overwrite", "--device", options.device)
        record("  the command", command(*words), "s")
        record("  the command again, from the kept results", command(*words), "s")
        record("  the model's report, as a command", command("report", folder / "model.h5"), "s")
        one_specimen(name, "small", rows[0].path, folder, options.device)
        if name in LARGE and not options.quick:
            large = steps.simulate(folder / "large", seed=options.seed + 1, subjects=1, **LARGE[name])
            one_specimen(name, "large", read_manifest(large)[0].path, folder, options.device)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
