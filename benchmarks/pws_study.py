"""Simulated studies: chance where the classes are the same, and the default study's figures. None is of real cells."""

import tempfile
from pathlib import Path

import numpy as np
from common import arguments, record

from gpupath import pws
from gpupath.io.manifest import read_manifest


def trained(device, **simulation):
    """The model, and the share of the suitable cells that were withheld."""
    with tempfile.TemporaryDirectory() as folder:
        manifest = pws.simulate(Path(folder, "study"), **simulation)
        model = pws.train(manifest, device, positive="cancer", min_cells=3)
        return model, 1 - model.tables["specimens"]["cells"].sum() / (
            simulation["cells"] * len(read_manifest(manifest))
        )


def main():
    options = arguments(__doc__)
    seeds, small = range(options.seed, options.seed + (2 if options.quick else 16)), {"side_px": 32, "cells": 4}
    same = [trained(options.device, seed=seed, difference=0, unsuitable=0, **small)[0].validation for seed in seeds]
    right = [each.balanced_accuracy for each in same]
    note = f"standard error {np.std(right, ddof=1) / np.sqrt(len(right)):.3f}, {len(same)} studies of 10 + 10"
    record("no difference: mean balanced accuracy", np.mean(right), at_most=0.55, note=note)
    record("no difference: studies whose interval lies above 0.5", sum(each.interval[0] > 0.5 for each in same))

    model, withheld = trained(options.device, seed=options.seed, subjects=5 if options.quick else 30, cells=8)
    figures = model.validation
    note = "95 % interval {:.2f} to {:.2f}; AUC {:.2f}".format(*figures.interval, figures.auc)
    record("default simulator: balanced accuracy", figures.balanced_accuracy, note=note)
    record("sound cells that were withheld", 100 * withheld, "%")
    for row in model.tables["effect_sizes"].itertuples():
        record(f"effect size of Ld on {row.cells} cells", row.ld, note=f"of sigma {row.sigma:.2f}")


if __name__ == "__main__":
    main()
