"""What the analysis of a stack gives."""

from pathlib import Path

import numpy as np
import pandas as pd

from gpupath import records
from gpupath.device import Array, Labels, to_host
from gpupath.errors import Error
from gpupath.volume import reading
from gpupath.volume.measure.features import FEATURES, counted, dimensions_of
from gpupath.volume.settings import NAME
from gpupath.volume.specimen import Specimen


class Result(records.Result):
    """One stack's nuclei and verdict. `objects` has a row a nucleus, and `features` their statistics.

    Images stay on the device that made them: `gpupath.device.to_host` fetches one.
    """

    companions = staticmethod(reading.companions)

    @property
    def image(self) -> Array:
        """The stack, (z, y, x) or (z, y, x, 3)."""
        return self.arrays["image"]

    @property
    def nuclei(self) -> Labels:
        """(z, y, x): the `id` of each voxel's nucleus, or 0."""
        return self.arrays["nuclei"]

    @property
    def supervoxels(self) -> Labels | None:
        """(z, y, x): each voxel's supervoxel. None where the nuclei were given."""
        return self.arrays.get("supervoxels")

    @property
    def spacing_um(self) -> tuple[float, float, float]:
        """The voxel size in microns, as z, y, x."""
        return tuple(self.facts["spacing_um"])

    @property
    def diameter_um(self) -> float | None:
        """The diameter that nuclei were looked for at, as given or estimated. None if they came from elsewhere."""
        return self.settings.get("diameter_um")

    @property
    def polarity(self) -> str | None:
        """`dark` or `bright`, likewise."""
        return self.settings.get("polarity")

    @property
    def estimated(self) -> list[str]:
        """Those of `diameter_um` and `polarity` that were estimated from this stack."""
        return list(self.facts.get("estimated", ()))

    @property
    def sharpness(self) -> float:
        """Fine detail over coarse detail, which falls with blur. NaN if it is not known."""
        return float(self.facts.get("sharpness") or "nan")

    @property
    def measurements(self) -> pd.DataFrame:
        """The size, shape and arrangement of the nuclei that count in the stack's statistics."""
        return self.objects.loc[counted(self.objects), list(FEATURES[dimensions_of(self.objects)])]

    def preview(self) -> np.ndarray:
        """The middle plane, on the host."""
        return to_host(self.image[len(self.image) // 2])


def specimen_in(result: Result) -> Specimen:
    """The stack that `result` was made from."""
    if result.pipeline != NAME:
        raise Error(f"This is a {result.pipeline} result, and cannot be used by the {NAME} pipeline.")
    facts, origin = result.facts, result.provenance
    return Specimen(
        result.image,
        result.spacing_um,
        facts["bit_depth"],
        origin["simulated"],
        origin["input"] and Path(origin["input"]),
        origin["checksum"],
        tuple(facts["doubts"]),
    )
