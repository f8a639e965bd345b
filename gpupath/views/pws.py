"""What the console shows of a PWS run: the default's current frame, and then the cells' maps of sigma."""

from typing import ClassVar

from gpupath.pws import Result
from gpupath.views import default
from gpupath.views.pictures import SIDE_PX, Image, coloured, limits, outlined


class Findings(default.Findings):
    result: Result
    advice: ClassVar = {
        "no cell": "Check offset_um, and give --landmarks if the slide was put back on the stage.",
        "off target": "Check offset_um, and give --landmarks if the slide was put back on the stage.",
        "out of focus": "Refocus with the preview, set z_um or widen the focus sweep, and measure again.",
        "moved": "Check that the slide is held and the table is still, and measure again.",
        "too noisy": "Lengthen the exposure or brighten the lamp, and take a new reference.",
        "reference": "Let the lamp settle, check that the reference's place is bare, and measure again.",
        **default.Findings.advice,
        "too few good cells": "Visit more cells: raise `enough` or `spares` in the rig file.",
    }

    def picture(self) -> Image:
        result = self.result
        sigma, labels = result.montage("sigma", SIDE_PX), result.montage("labels", SIDE_PX)
        top = limits(sigma)[1]
        pixels = outlined(coloured(sigma, (0, top)), labels, result.cells["id"])
        counted = f"{len(result.cells)} of {len(result.objects)} cells count, and are outlined in yellow"
        return Image(pixels, f"sigma from 0 to {top:.2g}, in the order of the visits · {counted}")
