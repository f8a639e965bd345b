"""A simulated study on the disk."""

from pathlib import Path
from typing import Any

import pandas as pd

from gpupath import progress
from gpupath.io.files import PathLike
from gpupath.io.store.atomic import new_folder
from gpupath.io.tables.delimited import write_table
from gpupath.keywords import takes
from gpupath.spectra.settings import Simulation
from gpupath.spectra.simulation.probe import sites
from gpupath.spectra.simulation.rig import write_rig
from gpupath.spectra.site_file import write_site


@takes(simulation=Simulation)
def simulate(folder: PathLike, **options: Any) -> Path:
    """Write a simulated study of raw site files, with a rig file for simulated instruments.

    Args:
        folder: a new or empty one.

    Returns:
        The path of its manifest.

    Example:
        >>> model = spectra.train(spectra.simulate("study", subjects=40))
    """
    simulation = Simulation.parse(options)
    folder = new_folder(folder)
    rows = []
    for number, site in enumerate(progress.track(sites(simulation), "Simulating sites", simulation.site_count), 1):
        name = f"site-{number:03}.h5"
        write_site(folder / name, site.measurement)
        rows.append({"path": name, "label": site.label, "subject": site.subject, "injected_fault": site.fault})
    write_rig(folder, simulation)
    write_table(pd.DataFrame(rows), folder / "manifest.csv")
    return folder / "manifest.csv"
