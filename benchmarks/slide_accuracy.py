"""How well slide objects are found and classified: on real Pap fields, the Herlev sheet, and simulated smears."""

import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import arguments, record
from scipy import ndimage
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gpupath import slide
from gpupath.device import choose
from gpupath.io.annotations import read_outlines, write_outlines
from gpupath.io.manifest import read_manifest
from gpupath.learn import folds
from gpupath.slide.select.validation import measured, seven_features

PAP_PIXEL_UM = 0.5


def pap_fields(folder):
    """Each field's file, its true objects as labels, and a mask for each cell."""
    for path in sorted(folder.glob("*.png")):
        cells = np.load(path.with_name(f"{path.stem}_cells.npz"))["masks"] > 0
        yield path, ndimage.label(cells.any(axis=0), np.ones((3, 3)))[0], cells


def pap_detection(fields, device):
    dice, overlaps = [], []
    for path, truth, _ in fields:
        image = device.upload(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
        found = device.download(slide.detect_objects(image, pixel_um=PAP_PIXEL_UM))
        shared = np.zeros((truth.max() + 1, found.max() + 1))
        np.add.at(shared, (truth, found), 1)
        dice.append(2 * shared[1:, 1:].sum() / (shared[1:].sum() + shared[:, 1:].sum()))
        overlaps += list((shared / (shared.sum(axis=1)[:, None] + shared.sum(axis=0) - shared))[1:, 1:].max(axis=1))
    record("Pap fields: mean Dice", np.mean(dice), at_least=0.93, note=f"{len(dice)} fields")
    found_share = 100 * np.mean(np.array(overlaps) >= 0.7)
    record("Pap fields: objects found at IoU 0.7", found_share, "%", at_least=87, note=f"{len(overlaps)} objects")


def pap_nuclei(fields):
    """Of the whole objects that hold one outlined cell. Some cells have two nuclei, or a leukocyte on them.

    The same fields are then resampled, as other cameras would have seen them.
    """
    counts = {pixel_um: [] for pixel_um in (PAP_PIXEL_UM, 0.25, 0.35, 0.4, 0.6, 0.7)}
    for path, _, cells in fields:
        result, image = slide.analyze(path, pixel_um=PAP_PIXEL_UM), cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        found = slide.label_region(result, 0, cells.shape[1], 0, cells.shape[2])
        held = np.bincount([np.bincount(found[cell]).argmax() for cell in cells], minlength=found.max() + 1)
        isolated = result.objects["id"][(held[result.objects["id"]] == 1) & ~result.objects["at_border"]]
        for pixel_um, own in counts.items():
            zoom = PAP_PIXEL_UM / pixel_um
            pixels = cv2.resize(image, None, None, zoom, zoom, cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_AREA)
            labels = cv2.resize(found * np.isin(found, isolated), pixels.shape[::-1], None, 0, 0, cv2.INTER_NEAREST)
            own += slide.measure_objects(pixels, labels, pixel_um=pixel_um)["nucleus_count"].round().tolist()
    for pixel_um, own in counts.items():
        what = (
            "Pap fields: isolated cells with one nucleus" if pixel_um == PAP_PIXEL_UM else f"  in {pixel_um} um pixels"
        )
        note = f"{own.count(1)} of {len(own)} cells; {own.count(0)} with none"
        record(what, 100 * own.count(1) / len(own), "%", at_least=95, note=note)


def pap_study(fields, folder, with_cut):
    """Our own outlines as a study. An object is suitable if it holds one outlined cell, and unknown if none."""
    folder.mkdir()
    for path, _, cells in fields:
        result = slide.analyze(path, pixel_um=PAP_PIXEL_UM)
        found = slide.label_region(result, 0, cells.shape[1], 0, cells.shape[2])
        owners = [np.bincount(found[cell]).argmax() for cell in cells]
        counts = np.bincount(owners, minlength=found.max() + 1)
        ids = [each.id for each in result.objects.itertuples() if counts[each.id] and (with_cut or not each.at_border)]
        outlines = [
            replace(outline, label="suitable" if counts[number] == 1 else "unsuitable")
            for number, outline in slide.outlines(result, ids).items()
        ]
        write_outlines(folder / f"{path.stem}.geojson", outlines)
    rows = [(path.absolute(), path.stem, f"{path.stem}.geojson", PAP_PIXEL_UM) for path, *_ in fields]
    pd.DataFrame(rows, columns=["path", "subject", "annotations", "pixel_um"]).to_csv(folder / "pap.csv", index=False)
    return folder / "pap.csv"


def pap_isolation(fields, folder, device):
    """One field left out. Objects that the border cuts are never selected, so they are reported apart."""
    for with_cut, which in ((False, "whole objects"), (True, "with those cut by the border")):
        manifest = pap_study(fields, folder / which, with_cut)
        validation = slide.train(manifest, device, folds=len(fields), comparisons=False).validation
        accuracy, note = 100 * validation.accuracy, f"{len(validation.predictions)} objects"
        record(f"Pap fields: isolated against not, {which}", accuracy, "%", at_least=95, note=note)
        record("  AUC", validation.auc, at_least=0.98)


def herlev(path, repeats):
    """Our probabilities assume equal priors, and accuracy does not, so the threshold is the abnormal cells' share."""
    table = pd.read_csv(path)
    subjects, normal = table.pop("ID").str.partition("-")[0].to_numpy(str), table.pop("Class").to_numpy() <= 3
    grid = {"svc__C": [1, 10, 100], "svc__gamma": [0.005, 0.015, 0.05, 0.15]}
    ours, theirs = [], []
    for seed in range(repeats):
        for train, test in folds.grouped(normal, subjects, 5, seed):
            known = table.iloc[train], normal[train]
            selector = slide.fit(*known, subjects[train], features=table.columns, max_features=10)
            ours += list((selector.probability(table.iloc[test]) >= 1 - normal[train].mean()) == normal[test])
            inner = folds.grouped(normal[train], subjects[train], 4)
            peer = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=inner).fit(*known)
            theirs += list(peer.predict(table.iloc[test]) == normal[test])
    note = f"chosen inside {repeats} x 5 grouped folds"
    record("Herlev: normal against abnormal, 10 features", 100 * np.mean(ours), "%", at_least=93.8, note=note)
    record("  scikit-learn's tuned SVM on all 20, on the same folds", 100 * np.mean(theirs), "%")


def known_objects(manifest, device):
    tables = [
        slide.label_objects(slide.analyze(row.path, device=device), read_outlines(row.annotations))
        for row in read_manifest(manifest)
    ]
    return pd.concat(tables, keys=range(len(tables)), names=["subject"]).reset_index(level=0)


def simulated(folder, options):
    subjects = 4 if options.quick else 10
    training = slide.simulate(folder / "training", seed=options.seed, subjects=subjects, objects=10 * subjects)
    test = slide.simulate(folder / "test", seed=options.seed + 1, subjects=1 if options.quick else 4, objects=90)
    model = slide.train(training, options.device, folds=2, comparisons=False)
    validation = slide.evaluate(test, model, options.device)
    taught, unseen = (known_objects(manifest, options.device) for manifest in (training, test))
    unseen, missed = unseen[measured(unseen)], len(validation.tables["missed"])
    theirs = ((seven_features(taught[measured(taught)], unseen) >= 0.5) != unseen["suitable"]).sum() + missed
    count = len(validation.predictions)
    ours = round((1 - validation.accuracy) * count)
    note = f"{len(model.feature_names)} features; {missed} of {count} objects not detected, wrong for both"
    record("Simulated: accuracy through evaluate", 100 * validation.accuracy, "%", note=note)
    record("Simulated: accuracy of an SVM on the paper's seven features", 100 * (1 - theirs / count), "%")
    record("Simulated: our errors over its errors", ours / max(theirs, 1), at_most=0.5, note=f"{ours} and {theirs}")


def main():
    options = arguments(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        if options.data:
            fields = list(pap_fields(options.data / "slide" / "pap_outlined"))
            pap_detection(fields, choose(options.device).device)
            pap_nuclei(fields)
            pap_isolation(fields, Path(scratch), options.device)
            herlev(options.data / "slide" / "herlev_features.csv", 1 if options.quick else 3)
        simulated(Path(scratch), options)


if __name__ == "__main__":
    main()
