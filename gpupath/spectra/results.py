"""What the analysis of a site gives."""

import numpy as np
from numpy.typing import NDArray

from gpupath import records
from gpupath.spectra.measurement import Channel


class Result(records.Result):
    """One site's calibrated spectra and verdict. With a model, `objects` has a row for each pair of classes."""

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
