"""Draw overview.jpg, the README's picture, from simulated specimens."""

import tempfile
from pathlib import Path

from matplotlib.collections import LineCollection
from skimage.measure import find_contours

from gpupath import slide, spectra, volume
from gpupath.io.manifest import read_manifest
from gpupath.report.page import COLOURS, figure, styled


def outline(axes, labels, colour_of):
    for label in set(labels.flat) - {0}:
        lines = [line[:, ::-1] for line in find_contours(labels == label, 0.5)]
        axes.add_collection(LineCollection(lines, colors=colour_of(label), linewidths=1.2))
    axes.set_axis_off()


def stack(axes):
    image, _, spacing_um = volume.simulate_stack(3, (32, 256, 256))
    axes.imshow(image[12], cmap="gray", vmax=80)
    outline(axes, volume.find_nuclei(image, spacing_um=spacing_um, diameter_um=9)[12], lambda _: "gold")
    axes.set_title("volume: nuclei in a label-free stack")


def smear(axes, folder):
    model = slide.train(slide.simulate(folder / "study", seed=1, subjects=5), folds=2, comparisons=False)
    result = slide.analyze(read_manifest(slide.simulate(folder / "new", seed=2, subjects=1))[0].path, model)
    box, suitable = (200, 1300, 200, 1300), result.objects.set_index("id")["probability"] >= 0.5
    axes.imshow(slide.reopen(result).region(*box))
    outline(axes, slide.label_region(result, *box), lambda label: COLOURS[2 if suitable[label] else 1])
    axes.set_title("slide: cells fit for PWS, in green")


def site(axes, folder):
    result = spectra.analyze(read_manifest(spectra.simulate(folder / "sites", seed=2, subjects=1))[0].path)
    excitations = [channel for channel in result.facts["channels"] if not isinstance(channel, str)]
    intensity = result.arrays["intensity"][: len(excitations), 10::2]
    axes.pcolormesh(result.arrays["emission_nm"][10::2], excitations, intensity)
    axes.set(title="spectra: a calibrated probe site", xlabel="emission (nm)", ylabel="excitation (nm)")


with tempfile.TemporaryDirectory() as scratch, styled():
    plot = figure(3.9, 11.5)
    panels = plot.subplots(1, 3)
    stack(panels[0])
    smear(panels[1], Path(scratch))
    site(panels[2], Path(scratch))
    plot.savefig(Path(__file__).with_suffix(".jpg"), pil_kwargs={"quality": 85})
