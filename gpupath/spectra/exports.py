"""A site's result for a spreadsheet."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from gpupath.pipeline.exports import Writer, table_as_csv
from gpupath.spectra.measurement import name_of
from gpupath.spectra.results import Result


def _site_table(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    unit = result.unit
    # Beside an axis in another unit, a bare number would be read as an id.
    titles = [name_of(each) + " nm" * (unit != "nm" and not isinstance(each, str)) for each in result.channels]
    spectra = pd.DataFrame(result.intensity.T, columns=titles)
    spectra.insert(0, "emission_nm" if unit == "nm" else f"axis ({unit})", result.emission_nm, True)
    part = part or ("spectra" if result.objects.empty else "objects")
    table_as_csv(replace(result, tables={"spectra": spectra, **result.tables}), path, part, overwrite)


EXPORTS: dict[str, Writer] = {".csv": _site_table}
