"""The spectra pipeline's speed and memory, on the simulated study."""

import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import spectra_peers
from common import arguments, peak_bytes, record, seconds
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from gpupath import device, spectra
from gpupath.learn.linear import SHRINKAGES
from gpupath.spectra.calibrate.calibration import calibrate
from gpupath.spectra.classify.combinations import Channels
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


def lanczos_against_eigh(study: spectra.Study, on: device.Device, seed: int) -> None:
    """The components of a sample of combinations, by the kernel and by `eigh` of a batch of summed Gram matrices."""
    sites, pairs, combinations = searching.prepare(study, "cpu", None, {})
    sample = np.random.default_rng(seed).choice(combinations, 100, replace=False)
    for pair in (pairs[0], pairs[-1]):
        blocks = sites.layout.blocks(pair.x - pair.x.mean(axis=0))
        channels = Channels(blocks, pair.asked.variance_levels, on)
        grams = on.upload(np.array([*(block @ block.T for block in blocks), np.zeros((len(pair.cases),) * 2)]))
        ours = seconds(lambda channels=channels: channels.scores(sample), 3, on=on)
        theirs = seconds(lambda grams=grams: on.xp.linalg.eigh(grams[sample].sum(axis=1)), 1, on=on)
        record(f"the Lanczos kernel against batched eigh, {len(pair.cases)} sites", theirs / ours, "x")


def arrays(sites: int, seed: int) -> spectra.Study:
    """A calibrated study that never touches the disk."""
    made = probe.sites(spectra.Simulation(seed=seed, subjects=sites // 2, sites=sites, fault_share=0))
    rows = [(calibrate(each.measurement, spectra.Settings()).intensity, each.label, each.subject) for each in made]
    intensity, labels, subjects = map(np.array, zip(*rows, strict=True))
    return spectra.Study(intensity, probe.CHANNELS, probe.EMISSION_NM, labels, subjects)


def raman(sites: int, points: int, seed: int) -> spectra.Study:
    """Simulated: twenty peaks on a strong background, of which three differ a little between two classes."""
    rng, axis, labels = np.random.default_rng(seed), np.linspace(-1, 1, points), np.arange(sites) // 2 % 2
    heights = rng.normal(1, 0.2, (sites, 20)) + 0.2 * labels[:, None] * (np.arange(20) < 3)
    peaks = np.exp(-0.5 * ((axis - rng.uniform(-1, 1, (20, 1))) / 0.01) ** 2)
    background = np.polynomial.legendre.legval(axis, rng.normal([20, -4, 1], [4, 1, 0.5], (sites, 3)).T)
    intensity = heights @ peaks + background + rng.normal(0, 0.05, (sites, points))
    return spectra.Study(intensity[:, None], ["raman"], 1200 + 600 * axis, labels, np.arange(sites) // 2, "1/cm")


def long_spectra(sites: int, name: str, seed: int, growth: bool) -> None:
    """Nested `train` on as many points as sites, with its checks, its bands and the two other methods."""
    study, models = raman(sites, sites, seed), []
    spectra.train(raman(20, 50, seed), name)
    ours = seconds(lambda: models.append(spectra.train(study, name)), 1, warm=False)
    start = time.perf_counter()
    views, fold_of = spectra_peers.recipes([study.intensity[:, 0]]), np.arange(sites) // 4 % 5
    views_s = time.perf_counter() - start
    pls_s = seconds(lambda: spectra_peers.three_pls(views, study.labels, study.subjects, fold_of), 1, warm=False)
    # Five outer folds and the last fit, each with four inner folds: a fit on about two thirds, timed once and scaled.
    known = np.arange(sites) < 2 * sites / 3
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1)
    lda_s = 6 * 5 * len(views) * seconds(lambda: lda.fit(views[0][known], study.labels[known]), 1, warm=False)
    what, same_s = f"nested train of {sites:,} x {sites:,}", views_s + len(SHRINKAGES) * lda_s + pls_s / 3
    record(what, ours, "s", note=f"balanced accuracy {models[0].validation.balanced_accuracy:.1%}")
    record(f"{what} against the same recipes", same_s / ours, "x", at_least=10, note=f"{same_s:.0f} s, from a sample")
    record(f"{what} against them with one shrinkage", (views_s + lda_s + pls_s / 3) / ours, "x")
    record(f"{what} against three PLS", (views_s + pls_s) / ours, "x", note="one fit for all numbers of components")
    site = spectra.Measurement(study.channels, study.emission_nm, study.intensity[0], study.unit)
    site_s = seconds(lambda: spectra.analyze(site, models[0], name), 100)
    record(f"one spectrum of {sites:,} points to its verdict", 1000 * site_s, "ms", at_most=5)
    if growth:
        large = raman(10 * sites, sites, seed)
        ratio = seconds(lambda: spectra.train(large, name), 1, warm=False) / ours
        record("the same with ten times the sites, time", ratio, "x", at_most=10)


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

    lanczos_against_eigh(study, on, options.seed)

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

    long_spectra(100 if options.quick else 1000, name, options.seed, on is device.CPU)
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
