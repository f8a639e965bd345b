"""What the console shows of a stack: the default's current plane, and then a plane under its nuclei."""

from typing import ClassVar

import numpy as np

from gpupath.device import to_host
from gpupath.views import default
from gpupath.views.pictures import SIDE_PX, Image, coloured, outlined
from gpupath.volume.measure.features import counted
from gpupath.volume.results import Result


class Findings(default.Findings):
    result: Result
    advice: ClassVar = {
        "empty": "Check with the preview that the stack lies in tissue, and measure again.",
        "too few nuclei": "Move to a field with more cells, or scan deeper, and measure again.",
        "no arrangement": "Move to a field with more cells, or scan deeper, and measure again.",
        "stuck focus": "Check that the focus drive moves, and measure again.",
        "blank planes": "Check the light and the shutter, and measure again.",
        "offset lines": "Correct the phase of the bidirectional scan, and measure again.",
        **default.Findings.advice,
    }

    def picture(self) -> Image:
        result, (z_um, *pixel_um) = self.result, self.result.spacing_um
        z = len(result.nuclei) // 2
        plane, labels = to_host(result.image[z]), to_host(result.nuclei[z])
        size_um = np.multiply(labels.shape, pixel_um)
        # Square pixels of the screen's size, so that outlines are thin whatever the stack's.
        counts = np.ceil(size_um / size_um.max() * SIDE_PX).astype(int)
        samples = np.ix_(*(np.arange(count) * side // count for count, side in zip(counts, labels.shape, strict=True)))
        whole = result.objects["id"][counted(result.objects)]
        pixels = outlined(coloured(plane)[samples], labels[samples], whole)
        counts_text = f"{len(whole):,} whole nuclei in the stack are outlined in yellow, and cut ones in blue"
        return Image(pixels, f"{z * z_um:g} µm deep, {size_um[1]:.0f} µm wide · {counts_text}")
