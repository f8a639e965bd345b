"""How far the fitted axes are from those of true ellipsoids, in random orientations and along the grid."""

import numpy as np
from common import arguments, record
from scipy.spatial.transform import Rotation

from gpupath import device, volume

CASES = [
    ((6.0, 4.6, 3.8), (1.0, 0.4, 0.4), 3),
    ((10.0, 6.0, 4.0), (1.0, 0.25, 0.25), 3),
    ((6.0, 4.6, 3.8), (0.8, 0.3, 0.5), 3),
    ((6.0, 4.6, 3.8), (2.0, 0.5, 0.5), None),  # four planes across the minor axis: where the method ends
]
"""Semi-axes and spacing in microns, and the target in per cent."""


def errors(
    rng: np.random.Generator, semi_axes_um: tuple, spacing_um: tuple, count: int, on: device.Device
) -> np.ndarray:
    """Relative errors (ellipsoid, axis). Every fourth ellipsoid lies along the grid, and none is centred on it."""
    reach = [np.arange(-n, n + 1) * step for step in spacing_um for n in [int(max(semi_axes_um) / step) + 3]]
    points = np.stack(np.meshgrid(*reach, indexing="ij"), axis=-1)
    found = []
    for number in range(count):
        rotation = Rotation.random(random_state=rng).as_matrix() if number % 4 else rng.permutation(np.eye(3))
        inside = (((points - rng.random(3) * spacing_um) @ rotation / semi_axes_um) ** 2).sum(axis=-1) <= 1
        table = volume.measure_nuclei(on.upload(inside, np.int32), spacing_um)
        found.append(table.loc[0, ["major_axis_um", "middle_axis_um", "minor_axis_um"]].to_numpy(float))
    return np.array(found) / (2 * np.array(semi_axes_um)) - 1


def main() -> None:
    options = arguments(__doc__)
    rng, count = np.random.default_rng(options.seed), 12 if options.quick else 300
    for semi_axes_um, spacing_um, target in CASES:
        percent = 100 * errors(rng, semi_axes_um, spacing_um, count, device.choose(options.device).device)
        what = "worst axis error, semi-axes {:g} {:g} {:g} at {:g} {:g} {:g} um".format(*semi_axes_um, *spacing_um)
        note = f"mean {percent.mean():+.2f} %, sd {percent.std():.2f} %, {count} ellipsoids"
        record(what, np.abs(percent).max(), "%", at_most=target, note=note)


if __name__ == "__main__":
    main()
