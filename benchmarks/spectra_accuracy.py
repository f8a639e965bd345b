"""The spectra pipeline's accuracy: calibration, quality flags, honest validation, and real data beside baselines."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
from common import arguments, record
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import PredefinedSplit, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import gpupath
from gpupath import spectra
from gpupath.spectra.simulation import optics, probe
from gpupath.spectra.training import PAPER

SKIN_CANCERS = ("CBC", "CEC", "MEL")


def sites(count: int, seed: int, fault: Any = None) -> Iterator[probe.Site]:
    classes = list(optics.CLASSES)
    return (probe.Visit((seed, number)).site(classes[number % 4], fault) for number in range(count))


def variance(counts: np.ndarray) -> np.ndarray:
    return (counts - probe.BIAS_COUNTS).clip(0) + probe.READ_NOISE_COUNTS**2


def calibration(count: int, seed: int) -> None:
    """Each point's error in units of the shot and read noise that its counts and its standards' counts carry."""
    errors = []
    for site in sites(count, seed):
        raw, found = site.measurement, spectra.analyze(site.measurement, device="cpu").arrays["intensity"]
        blank, spheres = (raw.standards[name].intensity for name in ("blank", "microspheres"))
        net, named = raw.intensity - blank, slice(-len(spheres), None)
        relative = (variance(raw.intensity) + variance(blank)) / net.clip(1) ** 2
        relative[named] += variance(spheres) / (spheres - blank[named]) ** 2
        errors.append(np.where(net > 0, (found - site.truth) / (np.abs(found).clip(1e-12) * np.sqrt(relative)), np.nan))
    errors = np.array(errors)[~np.isnan(errors)]
    record("calibration error, root mean square", np.sqrt(np.mean(errors**2)), "noises", at_most=1.1)
    record("calibration error, mean", abs(errors.mean()), "noises", at_most=0.1)


def flagged(site: spectra.Measurement, word: str = "", model: gpupath.Model | None = None) -> bool:
    return any(word in reason for reason in spectra.analyze(site, model, "cpu").verdict.reasons)


def is_masked(spiked: spectra.Measurement, clean: spectra.Measurement) -> bool:
    """Did the spike fall in the scatter, where it can do no harm?"""
    place = np.nanargmax(spiked.intensity - clean.intensity)
    return bool(np.isnan(spectra.analyze(clean, device="cpu").arrays["intensity"].flat[place]))


def quality(count: int, seed: int, model: gpupath.Model) -> None:
    good = [site.measurement for site in sites(3 * count, seed)]
    found = [flagged(site) or flagged(site, "slip", model) for site in good]
    record("good sites flagged", 100 * np.mean(found), "%", at_most=2)
    faulty = {fault: [site.measurement for site in sites(count, seed, fault)] for fault in get_args(probe.Fault)}
    harmful = [spiked for spiked, clean in zip(faulty["spike"], good, strict=False) if not is_masked(spiked, clean)]
    for fault, own in (faulty | {"spike": harmful}).items():
        found, note = [flagged(site, fault) for site in own], f"{count - len(own)} more fell in masked scatter"
        record(
            f"injected {fault} flagged as such", 100 * np.mean(found), "%", at_least=95, note=note * (len(own) < count)
        )
    for what, given in (("no model", None), ("a model", model)):
        found = [flagged(replace(site, repeat=None), "slip", given) for site in faulty["slip"]]
        record(f"the slips, with {what} and no repeat of the first channel", 100 * np.mean(found), "%")


def linear_svm() -> Any:
    return make_pipeline(StandardScaler(), SVC(kernel="linear", class_weight="balanced"))


def fingerprints(repeats: int, seed: int, device: str) -> None:
    rng, figures = np.random.default_rng(seed), []
    subjects = np.arange(40).repeat(6)
    for _ in range(repeats):
        labels = rng.permutation(np.arange(40) % 2)[subjects]
        intensity = rng.normal(size=(40, 3, 50))[subjects] + 0.1 * rng.normal(size=(len(subjects), 3, 50))
        model = spectra.train(spectra.Study(intensity, ("a", "b", "c"), np.arange(50), labels, subjects), device)
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        leaky = cross_val_predict(linear_svm(), intensity.reshape(len(labels), -1), labels, cv=folds)
        figures.append((model.validation.balanced_accuracy, balanced_accuracy_score(labels, leaky)))
    ours, leaky = 100 * np.mean(figures, axis=0)
    # Forty coin tosses a study: chance is 50 %, to within three standard errors.
    limit, note = 50 + 150 / np.sqrt(40 * repeats), f"ungrouped folds score {leaky:.0f} %"
    record("subjects' fingerprints with labels that they do not predict", ours, "%", at_most=round(limit, 1), note=note)


def simulated(subjects: int, seed: int, device: str) -> gpupath.Model:
    with tempfile.TemporaryDirectory() as folder:
        first, second = (spectra.simulate(Path(folder, str(k)), seed=seed + k, subjects=subjects) for k in range(2))
        model = spectra.train(first, device)
        new = spectra.evaluate(second, model, device)
    record("simulated study, nested", 100 * model.validation.balanced_accuracy, "%")
    record("simulated study, the paper's protocol", 100 * model.validation.others[PAPER].balanced_accuracy, "%")
    record("simulated study, new subjects", 100 * new.balanced_accuracy, "%")
    return model


def real_study(path: Path) -> spectra.Study:
    data = np.load(path)
    labels, kept = data["label"], data["label"] != "Others"
    if set(SKIN_CANCERS) <= set(labels):
        labels = np.where(np.isin(labels, SKIN_CANCERS), "cancer", "benign")
    return spectra.Study(
        data["intensity"][kept], data["channel"], data["emission"], labels[kept], data["subject"][kept]
    )


def real(folder: Path, splits: int, seed: int, device: str) -> None:
    """Each baseline runs on the folds that `train` made. The best of them is picked for each set afterwards."""
    gains = []
    for path in sorted(folder.glob("*.npz")):
        study, figures = real_study(path), []
        x = np.nan_to_num(study.intensity.reshape(len(study.labels), -1))
        baselines = [make_pipeline(PCA(size, svd_solver="full"), LinearDiscriminantAnalysis()) for size in (10, 0.95)]
        for split in range(splits):
            model = spectra.train(study, device, seed=seed + split)
            folds = PredefinedSplit(model.validation.predictions.sort_values("case")["fold"])
            calls = [cross_val_predict(each, x, study.labels, cv=folds) for each in (*baselines, linear_svm())]
            figures.append(
                [model.validation.balanced_accuracy, *(balanced_accuracy_score(study.labels, c) for c in calls)]
            )
        ours, *lda, svm = 100 * np.mean(figures, axis=0)
        gains.append(ours - max(*lda, svm))
        note = f"{ours:.1f} %; PCA + LDA {max(lda):.1f}, linear SVM {svm:.1f}; {len(model.tables['left_out'])} flagged"
        least = -3 if len(set(study.subjects)) >= 20 else None
        record(f"{path.stem}, over the better baseline", gains[-1], "points", at_least=least, note=note)
    record("real sets, mean over the better baseline", np.mean(gains), "points", at_least=0)


def main() -> None:
    options = arguments(__doc__)
    quick, seed = options.quick, options.seed
    calibration(10 if quick else 100, seed)
    fingerprints(1 if quick else 8, seed, options.device)
    model = simulated(30 if quick else 161, seed, options.device)
    quality(20 if quick else 400, seed + 2, model)
    if options.data:
        real(options.data / "spectra", 1 if quick else 3, seed, options.device)


if __name__ == "__main__":
    main()
