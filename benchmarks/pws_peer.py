"""pwspy's side of pws_speed.py, for its own environment: python pws_peer.py FOLDER ld|sigma|lowest [PIXEL_UM]

It reads the cubes Cell1 and Reference in FOLDER, saves its maps there as peer.npy, and prints the seconds taken.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from pwspy.analysis.pws import PWSAnalysis, PWSAnalysisSettings
from pwspy.dataTypes import PwsCube

warnings.simplefilter("ignore")
folder, mode, pixel_um = Path(sys.argv[1]), sys.argv[2], float(sys.argv[3]) if sys.argv[3:] else None
settings = PWSAnalysisSettings.loadDefaultSettings("Recommended")
settings.referenceMaterial, settings.skipAdvanced, settings.autoCorrMinSub = None, mode == "sigma", mode == "lowest"
cube, reference = (PwsCube.fromTiff(str(folder / name / "PWS")) for name in ("Cell1", "Reference"))
reference.metadata.dict["pixelSizeUm"] = pixel_um
start = time.perf_counter()
results, _ = PWSAnalysis(settings, None, reference).run(cube)
print(time.perf_counter() - start)
np.save(folder / "peer.npy", [results.rms, results.rms if mode == "sigma" else results.ld, results.meanReflectance])
