"""The spectra pipeline's accuracy: calibration, quality flags, honest validation, and real data beside baselines."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import spectra_peers
from common import arguments, record
from scipy.interpolate import CubicSpline
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import gpupath
from gpupath import spectra
from gpupath.spectra.classify.classifier import SiteClassifier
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
    faulty = {fault: [site.measurement for site in sites(count, seed, fault)] for fault in get_args(probe.Artefact)}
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
    """The peer runs on the folds that `train` made."""
    means = []
    for path in sorted(folder.glob("*.npz")):
        study, figures = real_study(path), []
        views = spectra_peers.views(study)
        for split in range(splits):
            validation = spectra.train(study, device, seed=seed + split).validation
            calls = validation.predictions
            cases, labels = calls["case"].to_numpy(), calls["label"].to_numpy(str)
            peer = spectra_peers.three_pls(
                [x[cases] for x in views], labels, study.subjects[cases], calls["fold"].to_numpy()
            )
            others = [validation.others[name].balanced_accuracy for name in ("Linear SVM", "PCA + Mahalanobis")]
            ours = validation.balanced_accuracy, validation.indeterminate_share
            figures.append([*ours, balanced_accuracy_score(labels, peer), *others])
        means.append(100 * np.mean(figures, axis=0))
        note = "{:.1f} %, {:.0f} % withheld; three PLS {:.1f}, linear SVM {:.1f}, PCA + Mahalanobis {:.1f}"
        least = -3 if len(set(study.subjects)) >= 20 else None
        gain = means[-1][0] - means[-1][2]
        record(f"{path.stem}, over three PLS", gain, "points", at_least=least, note=note.format(*means[-1]))
    mean = np.mean(means, axis=0)
    record("real sets, mean", mean[0], "%", at_least=81, note=note.format(*mean))


def slightly_shifted(path: Path, device: str, points: float = 0.8) -> None:
    """Up to 50 sites of held-out subjects, moved along their axis: as `analyze` calls them, and if left so."""
    study = real_study(path)
    train, test = next(
        StratifiedGroupKFold(4, shuffle=True, random_state=0).split(study.labels, study.labels, study.subjects)
    )
    parts = {name: getattr(study, name)[train] for name in ("intensity", "labels", "subjects")}
    model = spectra.train(replace(study, **parts), device, folds=2, classifier="average")
    classifier, places = SiteClassifier.of(model), np.arange(len(study.emission_nm))
    usual = study.intensity[test[:: -(-len(test) // 50)]]
    moved = CubicSpline(places, usual, axis=2)((places + points).clip(max=places[-1]))
    where = {"channels": study.channels, "emission_nm": study.emission_nm}
    before, after = ([spectra.analyze(site, model, "cpu", **where).verdict for site in each] for each in (usual, moved))
    first, second = (np.argmax([list(each.probabilities.values()) for each in own], axis=1) for own in (before, after))
    x = classifier.layout.features(study.channels, study.emission_nm, study.unit, moved)
    left = classifier.probabilities(classifier.pairwise(x)).argmax(axis=1)
    named = sum("shifted axis" in str(each) for each in after)
    note = f"of {len(usual)}; {(left != first).sum()} if not moved back; {named} withheld as shifted"
    record(f"{path.stem}: likeliest classes changed by {points} of a point", (second != first).sum(), note=note)


def robustness(count: int, seed: int, model: gpupath.Model) -> None:
    """Calls of new, good sites, at another gain and on another axis."""
    calibrated = [spectra.analyze(site.measurement, device="cpu").unmasked for site in sites(count, seed)]

    def verdicts(gain: float = 1, shift_nm: float = 0) -> list[gpupath.Verdict]:
        where = {"channels": probe.CHANNELS, "emission_nm": probe.EMISSION_NM}
        moved = (np.array([_shifted(row, shift_nm) for row in site]) for site in calibrated)
        return [spectra.analyze(gain * site, model, "cpu", **where).verdict for site in moved]

    usual = np.array([each.label for each in verdicts()])
    record("good new sites withheld", 100 * np.mean(usual == "indeterminate"), "%")
    for gain in (0.3, 3):
        changed = usual != [each.label for each in verdicts(gain)]
        record(f"calls changed by a gain of {gain}", 100 * changed.mean(), "%", at_most=1)
    for shift_nm in (1, 2.5, 5):
        found = verdicts(shift_nm=shift_nm)
        labels = np.array([each.label for each in found])
        changed = (labels != usual) & (labels != "indeterminate") & (usual != "indeterminate")
        named = np.mean(["shifted axis" in str(each) for each in found])
        aligned = np.mean(["were aligned" in str(each) for each in found])
        note = f"{aligned:.0%} aligned, {named:.0%} named as shifted; {changed.mean():.0%} got another class"
        record(f"sites withheld at a shift of {shift_nm} nm", 100 * np.mean(labels == "indeterminate"), "%", note=note)


def _shifted(spectrum: np.ndarray, shift_nm: float) -> np.ndarray:
    measured = ~np.isnan(spectrum)
    moved = np.interp(probe.EMISSION_NM - shift_nm, probe.EMISSION_NM[measured], spectrum[measured])
    return np.where(measured, moved, np.nan)


def main() -> None:
    options = arguments(__doc__)
    quick, seed = options.quick, options.seed
    calibration(10 if quick else 100, seed)
    fingerprints(1 if quick else 8, seed, options.device)
    model = simulated(30 if quick else 161, seed, options.device)
    quality(20 if quick else 400, seed + 2, model)
    robustness(8 if quick else 100, seed + 3, model)
    if options.data:
        real(options.data / "spectra", 1 if quick else 3, seed, options.device)
        for name in ("ftir_brain_tumour", "nir_skin_lesions", "raman_serum"):
            slightly_shifted(options.data / "spectra" / f"{name}.npz", options.device)


if __name__ == "__main__":
    main()
