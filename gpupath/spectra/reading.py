"""One site from any file, with the acquisition facts that the file lacks."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.store.recording import is_recording
from gpupath.keywords import takes
from gpupath.spectra.acquisition import Plan
from gpupath.spectra.facts import Facts, named_numbers
from gpupath.spectra.measurement import STANDARDS, Measurement
from gpupath.spectra.site_file import read_measurement


@takes(facts=Facts)
def read(path: PathLike, **facts: Any) -> Measurement:
    """A site file, a recording, a CSV or workbook, an instrument's export, or a folder with one file a channel.

    Keywords are `Facts`. Nothing is calibrated yet.
    """
    given = Facts.parse(facts)
    return with_facts(_read(Path(path), given, given.spectrum_number), given)


def companions(path: Path) -> list[Path]:
    """None: a site is one file or one folder."""
    return []


def with_facts(site: Measurement, facts: Facts) -> Measurement:
    """`site`, with the facts that were given in place of its own."""
    changes = facts.model_dump(include={"unit", "exposure_s", "power_mw", "saturation_counts"}, exclude_none=True)
    if facts.separations_mm:
        changes["separations_mm"] = named_numbers(facts.separations_mm)
    files = _standards_in(facts.standards) if facts.standards else {}
    if facts.blank:
        files["blank"] = facts.blank
    if files:
        changes["standards"] = {**site.standards, **{name: _read(file, facts) for name, file in files.items()}}
    return replace(site, **changes) if changes else site


def _read(path: Path, facts: Facts, number: int | None = None) -> Measurement:
    if is_recording(path):
        plan, recording = Plan.open(path, verify=False)
        return plan.specimen(recording)
    return read_measurement(path, facts.rows, facts.unit, number)


def _standards_in(folder: Path) -> dict[str, Path]:
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    files = [(name, entry) for entry in entries if (name := entry.name.lower().partition(".")[0]) in STANDARDS]
    if not files or len(dict(files)) < len(files):
        raise Error(f"{folder} must be a folder with one file each for any of the standards: {', '.join(STANDARDS)}.")
    return dict(files)
