"""How well slide objects are found and classified: on real Pap fields, the Herlev sheet, and simulated smears."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import arguments, record
from scipy import ndimage

from gpupath import slide
from gpupath.device import choose
from gpupath.io.annotations import read_outlines, write_outlines
from gpupath.io.manifest import read_manifest
from gpupath.io.outlines import Outline
from gpupath.learn import folds
from gpupath.learn.validation import auc
from gpupath.slide.validation import measured, seven_features

PAP_PIXEL_UM = 0.5


def pap_fields(folder):
    """Each field's file, its true objects as labels, and how many cells each holds."""
    for path in sorted(folder.glob("*.png")):
        cells = np.load(path.with_name(f"{path.stem}_cells.npz"))["masks"] > 0
        truth, count = ndimage.label(cells.any(axis=0), np.ones((3, 3)))
        owners = [np.bincount(truth[cell]).argmax() for cell in cells]
        yield path, truth, np.bincount(owners, minlength=count + 1)[1:]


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


def pap_study(fields, folder):
    """The fields as a study in which a suitable object is one that holds one cell."""
    for path, truth, cell_counts in fields:
        outlines = [
            Outline.from_mask(truth[box] == k, (box[0].start, box[1].start), label="un" * int(cells > 1) + "suitable")
            for k, (box, cells) in enumerate(zip(ndimage.find_objects(truth), cell_counts, strict=True), 1)
        ]
        write_outlines(folder / f"{path.stem}.geojson", outlines)
    rows = [(path.absolute(), path.stem, f"{path.stem}.geojson", PAP_PIXEL_UM) for path, *_ in fields]
    pd.DataFrame(rows, columns=["path", "subject", "annotations", "pixel_um"]).to_csv(folder / "pap.csv", index=False)
    return folder / "pap.csv"


def pap_isolation(manifest, field_count, device):
    validation = slide.train(manifest, device, folds=field_count, comparisons=False).validation
    calls = validation.predictions.dropna(subset="p_suitable")
    right, isolated = calls["called"] == calls["label"], (calls["label"] == "suitable").to_numpy()
    note = f"{len(calls)} matched objects, one field left out"
    record("Pap fields: isolated against not, accuracy", 100 * right.mean(), "%", at_least=95, note=note)
    record("Pap fields: isolated against not, AUC", auc(calls["p_suitable"].to_numpy(), isolated), at_least=0.98)
    record("Pap fields: the same, unmatched objects counted as wrong", 100 * validation.accuracy, "%")


def herlev(path, repeats):
    table = pd.read_csv(path)
    subjects, normal = table.pop("ID").str.partition("-")[0].to_numpy(str), table.pop("Class").to_numpy() <= 3
    right, sizes = [], []
    for seed in range(repeats):
        for train, test in folds.grouped(normal, subjects, 5, seed):
            selector = slide.fit(
                table.iloc[train], normal[train], subjects[train], features=table.columns, max_features=10
            )
            right += list((selector.probability(table.iloc[test]) >= 0.5) == normal[test])
            sizes.append(len(selector.features))
    note = f"{min(sizes)} to {max(sizes)} features, chosen inside {repeats} x 5 grouped folds"
    record("Herlev: normal against abnormal", 100 * np.mean(right), "%", at_least=93.8, note=note)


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
            pap_isolation(pap_study(fields, Path(scratch)), len(fields), options.device)
            herlev(options.data / "slide" / "herlev_features.csv", 1 if options.quick else 3)
        simulated(Path(scratch), options)


if __name__ == "__main__":
    main()
