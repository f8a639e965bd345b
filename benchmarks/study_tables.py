"""A run's tables and pages at scale, on copies of one simulated stack's result; and an operating point on real skin."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, peak_bytes, record, seconds

from gpupath import spectra, volume
from gpupath.export import export

OBJECTS_A_SPECIMEN = 1000
CANCERS = ["CBC", "CEC", "MEL"]


def tables(folder, specimens, seed):
    tissue = volume.simulate_stack(seed, (24, 128, 128), spacing_um=(1, 0.8, 0.8))
    result = volume.analyze(tissue.image, device="cpu", nuclei=tissue.nuclei, spacing_um=tissue.spacing_um)
    objects = result.objects.sample(OBJECTS_A_SPECIMEN, replace=True, random_state=seed, ignore_index=True)
    replace(result, objects=objects, arrays={}).save(folder / "result.h5")

    def exporting(count, ending):
        rows = pd.DataFrame({"path": range(count), "result": "result.h5", "expected": "a", "subject": range(count)})
        rows.to_csv(folder / "results.csv", index=False)
        return lambda: export(folder, folder / f"objects{ending}", "objects", overwrite=True)

    total = f"{specimens * OBJECTS_A_SPECIMEN:,} objects of {objects.shape[1]} columns"
    exporting(specimens // 10, ".parquet")()
    for ending in (".parquet", ".csv"):
        record(f"{total} to {ending}", seconds(exporting(specimens, ending), 1, warm=False), "s", at_most=10)
    record("  memory taken, over a run a tenth as long", peak_bytes(exporting(specimens, ".parquet")) / 1e6, "MB")


def operating_point(data, seed):
    """Train on two thirds of the subjects and test on the rest, in three rotations of three shuffles."""
    skin = np.load(data / "spectra" / "nir_skin_lesions.npz")
    labels, found = np.where(np.isin(skin["label"], CANCERS), "cancer", "benign"), []
    once = np.zeros(len(labels), bool)  # four spectra stand in the set twice
    once[np.unique(skin["intensity"], axis=0, return_index=True)[1]] = True
    names, subject_of = np.unique(skin["subject"], return_inverse=True)

    def study(cases):
        own = cases & once
        return spectra.Study(
            skin["intensity"][own], skin["channel"], skin["emission"], labels[own], skin["subject"][own]
        )

    for shuffle in range(3):
        third = (np.random.default_rng([seed, shuffle]).permutation(len(names)) % 3)[subject_of]
        for held_out in range(3):
            model = spectra.train(study(third != held_out), "cpu", positive="cancer", sensitivity=0.9)
            tested = spectra.evaluate(study(third == held_out), model, "cpu")
            found.append((tested.sensitivity, tested.specificity))
    for name, values, least in zip(("sensitivity", "specificity"), 100 * np.transpose(found), (87, 45), strict=True):
        note = f"{values.min():.0f} to {values.max():.0f} over 9 splits"
        record(f"Skin at --sensitivity 0.9, new subjects: {name}", values.mean(), "%", at_least=least, note=note)


if __name__ == "__main__":
    options = arguments(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        tables(Path(scratch), 20 if options.quick else 1000, options.seed)
    if options.data:
        operating_point(options.data, options.seed)
