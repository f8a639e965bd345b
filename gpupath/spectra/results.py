"""What the analysis of a site gives."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpupath import records
from gpupath.spectra.classify.layout import Layout
from gpupath.spectra.classify.preprocessing import Preprocessor
from gpupath.spectra.measurement import Channel, name_of, shown
from gpupath.spectra.settings import RECIPES, Settings

_PREVIEW_PX, _PREVIEW_POINTS = 88, 1024
_PREVIEW_COLOURS = ((0, 114, 178), (213, 94, 0), (0, 158, 115), (204, 121, 167))


class Result(records.Result):
    """One site's calibrated spectra and verdict.

    Example:
        >>> result = spectra.analyze("site.csv", "model.h5")
        >>> plt.plot(result.emission_nm, result.preprocessed("baseline+snv").T)
    """

    @property
    def intensity(self) -> NDArray[np.float64]:
        """(channel, emission): the calibrated spectra, NaN where masked or not measured."""
        return self.arrays["intensity"]

    @property
    def emission_nm(self) -> NDArray[np.float64]:
        """The axis of the spectra, in `unit`."""
        return self.arrays["emission_nm"]

    @property
    def channels(self) -> list[Channel]:
        """For each row of `intensity`, its excitation in nm or its name."""
        return self.facts["channels"]

    @property
    def unit(self) -> str:
        """Of the axis, such as nm or 1/cm."""
        return self.facts["unit"]

    @property
    def unmasked(self) -> NDArray[np.float64]:
        """`intensity` with the scatter and the cropped ends still in it."""
        return self.arrays["unmasked"]

    @property
    def calibration(self) -> list[str]:
        """The calibration steps that ran, such as `blank` and `exposure`."""
        return self.facts["calibration"]

    @property
    def pairs(self) -> pd.DataFrame:
        """With a model, a row for each two classes: the `probability` of `positive` if it is that or `negative`."""
        return self.objects

    @property
    def recipes(self) -> list[str]:
        """The preprocessing of the settings, or else the default recipes."""
        return list(self.settings.get("preprocessing") or RECIPES)

    @property
    def curves(self) -> pd.DataFrame:
        """`intensity` as a row a point, without the masked ones: `channel`, `axis`, `unit` and `intensity`.

        A lone plain spectrum is `spectrum` whatever its title, so that the sites of a study can be compared.
        """
        rows, columns = np.nonzero(~np.isnan(self.intensity))
        channels = np.array([name_of(channel) for channel in shown(self.channels, self.facts["separations_mm"])])
        places = {"channel": channels[rows], "axis": self.emission_nm[columns], "unit": self.unit}
        return pd.DataFrame({**places, "intensity": self.intensity[rows, columns]})

    def preview(self) -> NDArray[np.uint8]:
        """(y, x, colour): a small drawing of up to four channels, evenly spread, each at its own full height."""
        from PIL import Image, ImageDraw

        picture = Image.new("RGB", (_PREVIEW_PX, _PREVIEW_PX), "white")
        pen, measured = ImageDraw.Draw(picture), ~np.isnan(self.intensity)
        rows, used = np.flatnonzero(measured.any(axis=1)), self.emission_nm[measured.any(axis=0)]
        step = max(-(-len(rows) // len(_PREVIEW_COLOURS)), 1)
        for row, colour in zip(rows[step - 1 :: step], _PREVIEW_COLOURS, strict=False):
            points = np.flatnonzero(measured[row])[:: -(-len(used) // _PREVIEW_POINTS)]
            x, y = self.emission_nm[points] - used[0], self.intensity[row, points]
            shares = np.column_stack([x / (np.ptp(used) or 1), (y.max() - y) / (np.ptp(y) or 1)])
            pen.line((2 + shares * (_PREVIEW_PX - 5)).ravel().tolist(), colour)
        return np.asarray(picture)

    def preprocessed(self, recipe: str) -> NDArray[np.float64]:
        """(channel, emission): `intensity` after a recipe such as `baseline+snv`, over all the site's own points."""
        points = ~np.isnan(self.intensity)
        points &= points.sum(axis=1, keepdims=True) > 1
        uses_level, done = self.settings.get("calibrated_level", False), np.full(points.shape, np.nan)
        (recipe,) = Settings.parse({"preprocessing": recipe}).preprocessing or ()
        if points.any():
            layout = Layout(tuple(self.channels), self.emission_nm, self.unit, points, True, uses_level)
            preprocess = Preprocessor(layout.keeping(np.arange(points.sum())))
            done[points] = preprocess(self.intensity[points][None], recipe)[0]
        return done
