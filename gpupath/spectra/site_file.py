"""gpupath's own file for one site. It has four datasets, whatever its standards, so that it opens quickly.

`emission` is the axis, and `intensity` the site's spectra. `controls` holds the rows of each standard in turn, and
then the repeat. `metadata` is JSON with the channels, exposures, powers and times of the site and of each standard.
"""

from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.spectra.reading import read_spectra
from gpupath.io.spectra.traces import Rows
from gpupath.io.store import hdf5
from gpupath.spectra.measurement import Measurement

_KIND = "site"


def write_site(path: PathLike, site: Measurement, overwrite: bool = False) -> None:
    """Write a measurement with its standards."""
    controls = [standard.intensity for standard in site.standards.values()]
    controls += [] if site.repeat is None else [site.repeat[None]]
    tree = {
        "emission": site.emission_nm,
        "intensity": _compact(site.intensity),
        "controls": _compact(np.vstack([site.intensity[:0], *controls])),
        "site": _facts(site),
        "standards": {name: _facts(standard) for name, standard in site.standards.items()},
    }
    hdf5.write_tree(path, _KIND, tree, overwrite)


def read_site(path: PathLike) -> Measurement:
    """What `write_site` wrote."""
    with hdf5.opened(path) as file:
        hdf5.require_kind(file, _KIND)
        try:
            tree = hdf5.read_tree(file)
            axis, rows, standards = tree["emission"], tree["controls"], {}
            for name, facts in tree["standards"].items():
                count = len(facts["channels"])
                standards[name], rows = _measurement(facts, axis, rows[:count]), rows[count:]
            more = {"standards": standards, "repeat": rows[0] if len(rows) else None, "path": Path(path)}
            return _measurement(tree["site"] | more, axis, tree["intensity"])
        except (TypeError, ValueError, AttributeError, Error) as error:
            raise Error(f"{path} is damaged: it does not hold a whole site ({error}).") from error


def _compact(values: np.ndarray) -> np.ndarray:
    single = values.astype(np.float32)
    return single if np.array_equal(single, values, equal_nan=True) else values


def _facts(measurement: Measurement) -> dict[str, Any]:
    exposure_s, power_mw, taken = measurement.exposure_s, measurement.power_mw, measurement.taken
    return {
        "channels": measurement.channels,
        "unit": measurement.unit,
        "separations_mm": measurement.separations_mm,
        "exposure_s": None if exposure_s is None else exposure_s.tolist(),
        "power_mw": None if power_mw is None else power_mw.tolist(),
        "saturation_counts": measurement.saturation_counts,
        "taken": taken and taken.isoformat(),
        "doubts": measurement.rejections,
        "simulated": measurement.simulated,
    }


def _measurement(facts: dict[str, Any], axis: np.ndarray, intensity: np.ndarray) -> Measurement:
    parsed: dict[str, Any] = {
        "taken": facts["taken"] and datetime.fromisoformat(facts["taken"]),
        "rejections": tuple(facts.pop("doubts")),
    }
    return Measurement(emission_nm=axis, intensity=intensity, **facts | parsed)


def read_measurement(
    path: Path, rows: Rows | None = None, unit: str | None = None, number: int | None = None
) -> Measurement:
    """A site file, or else anything that `io.spectra` reads."""
    if path.suffix.lower() in (".h5", ".hdf5"):
        return read_site(path)
    found = read_spectra(path, rows, unit, number)
    return Measurement(tuple(found.channels), found.axis, found.intensity, found.unit, path=path)
