"""The spectra pipeline's speed and memory, on the simulated study."""

import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, peak_bytes, record, seconds

from gpupath import device, spectra
from gpupath.spectra.calibrate.calibration import calibrate
from gpupath.spectra.selection import searching
from gpupath.spectra.simulation import probe

reference = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "spectra" / "reference.py"))


def plain_search(study: spectra.Study, table: pd.DataFrame, sample: int, seed: int) -> tuple[float, float]:
    """The seconds that plain scikit-learn and NumPy would take for `table`, and the share of rows that they confirm."""
    sites, pairs, combinations = searching.prepare(study, "cpu", None, {})
    keys = ("negative", "positive", "channels", "variance_level")
    rows = {tuple(row[key] for key in keys): row for row in table.to_dict("records")}
    rng, spent, same = np.random.default_rng(seed), 0.0, []
    for pair in pairs:
        labellings = np.vstack([pair.positive, searching.shuffled(pair.positive, sites.subjects[pair.cases], 50, 0)])
        for combination in rng.choice(combinations, sample, replace=False):
            layout, columns = sites.layout.only(combination[combination >= 0])
            x = pair.x[:, columns]
            for level in pair.asked.variance_levels:
                start = time.perf_counter()
                expected = reference["row"](x, labellings, level)
                spent += time.perf_counter() - start
                same.append(reference["agrees"](rows[*pair.names.values(), layout.channels, level], expected))
    return spent * len(combinations) / sample, float(np.mean(same))


def arrays(sites: int, seed: int) -> spectra.Study:
    """A calibrated study that never touches the disk."""
    made = probe.sites(spectra.Simulation(seed=seed, subjects=sites // 2, sites=sites, fault_share=0))
    rows = [(calibrate(each.measurement, spectra.Settings()).intensity, each.label, each.subject) for each in made]
    intensity, labels, subjects = map(np.array, zip(*rows, strict=True))
    return spectra.Study(intensity, probe.CHANNELS, probe.EMISSION_NM, labels, subjects)


def main(folder: Path) -> None:
    options = arguments(__doc__)
    on, name = device.choose(options.device).device, options.device
    manifest = spectra.simulate(folder, seed=options.seed, subjects=40 if options.quick else 161)
    study, repeats = spectra.read_study(manifest), 1 if options.quick else 3
    spectra.train(study, name, max_channels=1)  # compiles, and imports scikit-learn

    found = []
    memory = peak_bytes(lambda: found.append(spectra.search(study, name)))
    search_s = seconds(lambda: spectra.search(study, name), repeats, warm=False, on=on)
    sample = 10 if on is device.CPU and not options.quick else 1
    plain_s, same = plain_search(study, found[0], sample, options.seed)
    record("full search", search_s, "s", at_most=3 if on.name == "cuda" else None, note=f"{len(found[0]):,} rows")
    note = f"which would take {plain_s / 60:.0f} min, from a sample"
    record("full search against plain scikit-learn + NumPy", plain_s / search_s, "x", at_least=400, note=note)
    record("sampled rows with the plain search's choices", 100 * same, "%", at_least=100)
    record("full search, rise in host memory", memory / 1e9, "GB", at_most=1)

    models = []
    train_s = seconds(lambda: models.append(spectra.train(study, name)), repeats, warm=False, on=on)
    limit = 2 if on.name == "cpu" else None
    record("default nested train", train_s / search_s, "searches", at_most=limit, note=f"{train_s:.1f} s")

    path = folder / "site-001.h5"
    site = spectra.read(path)
    record("reading one site file", 1000 * seconds(lambda: spectra.read(path), 200), "ms")
    for what, source in (("in memory", site), ("from its file", path)):
        site_s = seconds(lambda source=source: spectra.analyze(source, models[0], name), 200, on=on)
        record(f"one site, raw counts to verdict, {what}", 1000 * site_s, "ms", at_most=5)

    if on is not device.CPU:
        return
    small, large = (arrays(count, options.seed) for count in ((100, 300) if options.quick else (324, 3000)))
    growth = len(large.labels) / len(small.labels)
    for step in (spectra.search, spectra.train):
        small_s = seconds(lambda step=step: step(small, name), repeats, warm=False, on=on)
        start = time.perf_counter()
        memory = peak_bytes(lambda step=step: step(large, name))
        large_s, what = time.perf_counter() - start, f"{step.__name__} of {len(large.labels):,} sites"
        record(f"{what}, time over that of {len(small.labels)}", large_s / small_s, "x", at_most=round(growth, 1))
        record(f"{what}, rise in host memory", memory / 1e9, "GB", at_most=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
