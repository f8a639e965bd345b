"""Draws the pictures of the spectra tutorial, from its simulated study."""

import tempfile
from pathlib import Path

from PIL import Image

from gpupath import report, spectra
from gpupath.report.page import Picture

with tempfile.TemporaryDirectory() as folder:
    manifest = spectra.simulate(Path(folder, "study"), subjects=60)
    site = spectra.analyze(spectra.simulate(Path(folder, "new"), subjects=15, seed=1).with_name("site-001.h5"))
    sections = {
        "preprocessing": report.chapter(site)["Preprocessing"],
        "bands": report.chapter(spectra.train(manifest, positive="HGSIL"))["Which wavelengths matter"],
    }
for name, section in sections.items():
    path = Path(__file__).with_name(f"spectra-{name}.png")
    next(each for each in section.blocks if isinstance(each, Picture)).figure.savefig(path, dpi=90, bbox_inches="tight")
    Image.open(path).convert("RGB").quantize(96).save(path, optimize=True)
