"""Draws the pictures of the volume tutorial, from simulated stacks. Run it in this folder."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from gpupath import report, volume
from gpupath.report.page import Picture

image, _, spacing_um = volume.simulate_stack(3, (48, 200, 200), irregular_share=0.25)
nuclei = volume.find_nuclei(image, spacing_um)
figure, panels = plt.subplots(1, 2, figsize=(7, 2.9), width_ratios=(3, 5), layout="constrained")
for axes, cut, step_um, title in zip(panels, (24, np.s_[:, 100]), (0.4, 1), ("above", "the side"), strict=True):
    axes.imshow(image[cut], cmap="gray", vmax=70, aspect=step_um / 0.4)
    for number in np.unique(nuclei[cut])[1:]:
        axes.contour(nuclei[cut] == number, [0.5], colors="gold", linewidths=0.8)
    axes.set(title=f"from {title}", xticks=[], yticks=[])
figure.savefig("volume-nuclei.png", dpi=90)

with tempfile.TemporaryDirectory() as folder:
    study = volume.simulate(Path(folder, "study"), seed=1, subjects=5, shape=(40, 112, 112), spacing_um=(1, 0.8, 0.8))
    densities = report.chapter(volume.train(study))["Features by class"].blocks[0]
assert isinstance(densities, Picture)
densities.figure.savefig("volume-features.png", dpi=80)
