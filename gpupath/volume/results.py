"""What the analysis of a stack gives."""

from gpupath import records
from gpupath.device import Array, Labels


class Result(records.Result):
    """One stack's nuclei and verdict. `objects` has a row a nucleus, and `features` their statistics.

    Images stay on the device that made them: `gpupath.device.to_host` fetches one.
    """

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
