"""Results, runs and validations in the formats of other tools: spreadsheets, QuPath, Fiji and Micro-Manager."""

from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from gpupath import pipeline
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.store.atomic import check_writable
from gpupath.io.store.sources import refuse_source
from gpupath.io.tables.frames import ENDINGS as TABLE_ENDINGS
from gpupath.io.tables.frames import write_frames
from gpupath.learn.statistics import statistics
from gpupath.pipeline.exports import chosen_part
from gpupath.pipeline.runs import Run
from gpupath.records import Model, Result, Validation

Source: TypeAlias = Result | Model | Validation | PathLike


def export(
    result: Source, path: PathLike, part: str | None = None, overwrite: bool = False, labels: PathLike | None = None
) -> Path:
    """Write a result, a run's table or a validation's, in the format that the ending of `path` names.

    Args:
        result: a result, a model or a validation; a saved result or model; or the folder of a batch or a live run.
        path: any table goes into `.csv` or `.parquet`. One stack's or slide's result also goes into `.geojson`
            (outlines, as QuPath reads them) and `.ome.tif`, and a slide's into `.pos` (Micro-Manager's positions).
        part: which table, as for `table`. For a stack's `.ome.tif`: `nuclei` (the default), `supervoxels` or `image`.
            For a slide's: `map` (the default) or `labels`.
        overwrite: replace the file if it exists, unless the export was made from it.
        labels: for a run, a table of further columns by `subject` and perhaps `site`.

    Example:
        >>> export("archive", "nuclei.parquet", part="objects")
    """
    path = check_writable(path, overwrite)
    ending = path.suffix.lower().replace(".tiff", ".tif").replace(".tif", ".ome.tif")
    source = _opened(result, labels, images=ending not in TABLE_ENDINGS)
    own = [result] if isinstance(result, str | Path) and Path(result).is_file() else []
    refuse_source(path, chain(own, () if isinstance(source, Validation) else source.sources()))
    if isinstance(source, Model):
        (frame,) = _parts(source, part)
        source.refuse_output(path, frame.columns)
        write_frames([frame], path, overwrite)
    elif not isinstance(source, Result) or ending == ".parquet":
        write_frames(_parts(source, part), path, overwrite)
    elif ending in (writers := pipeline.get(source.pipeline).EXPORTS):
        writers[ending](source, path, part, overwrite)
    else:
        endings = " or ".join([*writers, ".parquet"])
        raise Error(f"A {source.pipeline} result is exported as {endings}, and {path.name} is not.")
    return path


def table(source: Source, part: str | None = None, labels: PathLike | None = None) -> pd.DataFrame:
    """One table of a run, a model, a validation or a result.

    Args:
        source: as for `export`.
        part: of a run, `objects` (the default), `specimens`, `subjects` or `spectra`, each with every column of the
            manifest. Of a model or a validation, `statistics` (the default), `confusion`, `predictions`, `subjects`,
            or one of its `tables`. Of a result, `objects` (the default) or one of its `tables`.
        labels: for a run, a table of further columns by `subject` and perhaps `site`.

    Example:
        >>> gpupath.table("archive", "objects").groupby("label")["volume_um3"].median()
    """
    return pd.concat(_parts(_opened(source, labels, images=False), part), ignore_index=True)


def _opened(source: Source, labels: PathLike | None, images: bool) -> Run | Result | Model | Validation:
    if not isinstance(source, Result | Model | Validation) and Path(source).is_dir():
        return Run(source, labels)
    if labels:
        raise Error("labels are joined to the folder of a run, and this is not one.")
    return source if isinstance(source, Result | Model | Validation) else pipeline.load(source, images)


def _parts(source: Run | Result | Model | Validation, part: str | None) -> Iterable[pd.DataFrame]:
    if not isinstance(source, Run):
        tables = _tables(source)
        found = tables[chosen_part(part, tables)]()
        return [found.reset_index(drop=not all(found.index.names))]
    part = chosen_part(part, ["objects", "specimens", "subjects", "spectra"])
    if part in ("specimens", "subjects"):
        return [getattr(source, part)()]
    parts = getattr(source, part)()
    if (first := next(parts, None)) is None:
        raise Error(f"The results in {source.folder} hold no {part}. Try the part `specimens`.")
    return chain([first], parts)


def _tables(record: Result | Model | Validation) -> dict[str, Callable[[], pd.DataFrame]]:
    stored = {name: each.copy for name, each in record.tables.items()}
    if isinstance(record, Result):
        return {"objects": record.objects.copy, **stored}
    if isinstance(record, Model):
        if record.validation is None:
            raise Error("This model names no classes, so it has no validation to export.")
        return _tables(record.validation) | stored
    subjects = {"subjects": record.by_subject.predictions.copy} if record.by_subject else {}
    own = {"statistics": lambda: statistics(record), "confusion": record.confusion_table}
    return {**own, "predictions": record.predictions.copy, **subjects, **stored}
