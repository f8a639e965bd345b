"""A run's folder, from `batch` or `live`, as tables of its objects, its specimens and its subjects."""

import logging
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from gpupath import progress
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.manifest import locate
from gpupath.io.store import hdf5
from gpupath.io.tables.delimited import plain, read_table, spellings
from gpupath.pipeline import load
from gpupath.records import Result, Verdict
from gpupath.records.decision import SubjectDecision

BATCH_TABLE, LIVE_TABLE = "results.csv", "session.csv"
STATE = ".batch"
"""The folder, inside a batch's, that holds its lock and its ledger."""
BATCH_SOURCE = f"{STATE}/source"
"""Holds the path of the manifest or the folder that the batch was given."""
RENAMED = "manifest_"
"""Goes before the name of a manifest's column where a table has one of its own by that name."""

_OF_A_BATCH = ["status", "label", "probability", "reasons", "cautions", "objects", "simulated_model"]
_OF_A_SESSION = ["verdict", "probability", "reasons", "cautions"]
"""The columns that are taken from the results themselves."""
_ALWAYS_TEXT = ("path", "subject", "label", "site", "result", "error")

_log = logging.getLogger("gpupath")


class Specimen(NamedTuple):
    cells: dict[str, Any]
    """Its row of the manifest."""
    result: Result | None
    """Without its images. None if it failed."""


class Run:
    """The specimens of a folder that `batch` or `live` wrote. Results are read one at a time.

    Args:
        folder: the run's `--out`.
        labels: a table with a column `subject`, and perhaps `site`, whose other columns are joined to the specimens.
    """

    def __init__(self, folder: PathLike, labels: PathLike | None = None) -> None:
        self.folder, self._labels = Path(folder), labels
        self.rows = _with_numbers(_joined(self._listed(), labels) if labels else self._listed())

    def __iter__(self) -> Iterator[Specimen]:
        return self._read()

    def _read(self, *without: str) -> Iterator[Specimen]:
        for cells in progress.track(self.rows.to_dict("records"), "Reading results"):
            result = load(self.folder / cells["result"], images=False, without=without) if cells["result"] else None
            if not isinstance(result, Result | None):
                raise Error(f"{self.folder / cells['result']} is a model, and not a specimen's result.")
            yield Specimen(cells, result)

    def sources(self) -> Iterator[PathLike | None]:
        """The files that its tables are made from, and those that its results were."""
        yield from (self.folder / BATCH_TABLE, self.folder / LIVE_TABLE, self._labels)
        if (note := self.folder / BATCH_SOURCE).is_file():  # a row that failed has no result to name its file
            source = Path(os.fsdecode(note.read_bytes()))
            yield source if source.is_file() else None
            yield from (locate(source.parent if source.is_file() else source, name) for name in self.rows["path"])
        for cells, result in self._read("arrays", "tables"):
            yield from (self.folder / cells["result"], *result.sources()) if result else ()

    def objects(self) -> Iterator[pd.DataFrame]:
        """For each specimen, a row an object, after the specimen's own cells. An object's `label` is `object_label`."""
        for cells, result in self._read("arrays", "tables"):
            if result and len(result.objects):
                yield _beside(_renamed(cells, {"verdict": result.verdict.label or ""}), result.objects)

    def spectra(self) -> Iterator[pd.DataFrame]:
        """For each specimen, a row for each point of its calibrated spectra."""
        found = self._read("tables")
        return (_beside(cells, curves) for cells, result in found if result and len(curves := result.curves))

    def specimens(self) -> pd.DataFrame:
        """A row a specimen: its cells, its verdict, and its features."""
        return pd.DataFrame(
            [_renamed(cells, _verdict(result) | features) for cells, result, features in self._summaries]
        )

    def subjects(self) -> pd.DataFrame:
        """A row a subject: the cells of its specimens, one verdict from them all, and their mean features."""
        require_subjects(self.rows)
        rows = []
        for indices in self.rows.groupby("subject", sort=False).indices.values():
            own, results, features = zip(*(self._summaries[index] for index in indices), strict=True)
            cells = {name: _agreed([each[name] for each in own]) for name in own[0] if name not in ("path", "result")}
            verdict = _verdict(_subject_verdict([each for each in results if each]))
            rows.append(_renamed(cells, {"specimens": len(own)} | verdict | pd.DataFrame(features).mean().to_dict()))
        return pd.DataFrame(rows)

    @cached_property
    def _summaries(self) -> list[tuple[dict[str, Any], "_Call | None", dict[str, float]]]:
        return [
            (
                cells,
                _Call(result.verdict, result.provenance.get("model")),
                {"objects": len(result.objects), **result.features},
            )
            if result
            else (cells, None, {})
            for cells, result in self._read("arrays", "tables")
        ]

    def _listed(self) -> pd.DataFrame:
        if (path := self.folder / BATCH_TABLE).is_file():
            table = read_table(path, ["path", "result", "expected"])
            own = [name for name in table if name in _OF_A_BATCH or is_probability(name)]
            return table.drop(columns=own).rename(columns={"expected": "label"})
        rows = []
        if (path := self.folder / LIVE_TABLE).is_file():
            table = read_table(path, ["path", "result"])
            why = table.filter(["verdict", "reasons"]).apply(
                lambda cells: ": ".join(filter(None, cells)), axis=1, result_type="reduce"
            )
            table["error"] = why.where(table["result"] == "", "")
            rows = table.drop(columns=_OF_A_SESSION, errors="ignore").to_dict("records")
        # A result that no row names was saved by `analyze`, or by a live run of the first release.
        listed = {row["result"] for row in rows}
        for file in sorted(self.folder.glob("*.h5")):
            if file.name not in listed and (row := _row_of(file)):
                rows.append(row)
        if not rows:
            raise Error(f"{self.folder} holds no results. Name the --out folder of `batch` or `live`.")
        table = pd.DataFrame(rows).fillna("")
        saved = [bool(name) and (self.folder / name).is_file() for name in table["result"]]
        return table.assign(result=table["result"].where(saved, ""))


class _Call(NamedTuple):
    verdict: Verdict
    model: dict[str, Any] | None = None


def is_probability(column: str) -> bool:
    """Whether it is named like a `p_CLASS`. That of the class `+` is read back as `p`."""
    return column.partition("_")[0] == "p"


def require_subjects(rows: pd.DataFrame) -> None:
    """Refuse rows of which some name no subject."""
    if (unnamed := rows["subject"] == "").any():
        raise Error(
            f"{unnamed.sum()} specimen(s) have no subject, such as {rows['path'][unnamed].iloc[0]}. Run the batch "
            "again, with a column `subject` in the manifest or with --row-subjects: finished results are reused."
        )


def _row_of(file: Path) -> dict[str, Any] | None:
    with hdf5.opened(file) as opened:
        if hdf5.kind_of(opened) != "result":
            return None
        origin = hdf5.read_metadata(opened)["provenance"]
    live = origin.get("live", {})
    return {"path": origin["input"], "subject": live.get("subject"), "site": live.get("site"), "result": file.name}


def _joined(rows: pd.DataFrame, path: PathLike) -> pd.DataFrame:
    labels = read_table(path, ["subject"], ["site", "label"]).drop(columns=["path", "result"], errors="ignore")
    keys = [name for name in ("subject", "site") if name in labels and name in rows]
    ours, theirs = (pd.MultiIndex.from_frame(table[keys].map(plain)) for table in (rows, labels))
    if theirs.has_duplicates:
        raise Error(f"{path}, line {labels.index[theirs.duplicated()][0]} repeats an earlier {' and '.join(keys)}.")
    places = theirs.get_indexer(ours)
    if (places < 0).any() or len(set(places)) < len(labels):
        _log.warning(
            f"{(places < 0).sum()} specimen(s) have no row in {path}, and "
            f"{len(labels) - len(set(places) - {-1})} of its rows have no specimen."
        )
    added = labels.drop(columns=keys).reset_index(drop=True).reindex(places).fillna("")
    return rows.assign(**{name: column.to_numpy() for name, column in added.items()})


def _with_numbers(rows: pd.DataFrame) -> pd.DataFrame:
    """Columns of plain numbers as numbers. A code such as 007 stays text."""
    rows = rows.reset_index(drop=True)
    for name, column in rows.items():
        filled = column[column != ""]
        if name in ("subject", "label"):
            rows[name] = column.map(spellings(column) | {"": ""})
        elif name not in _ALWAYS_TEXT and len(filled) and filled.str.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?").all():
            rows[name] = pd.to_numeric(column.replace("", None))
    first = [name for name in ("path", "subject", "label") if name in rows]
    return rows[[*first, *rows.columns.drop(first)]]


def _renamed(cells: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    return {RENAMED * (name in own) + name: value for name, value in cells.items()} | own


def _beside(cells: dict[str, Any], table: pd.DataFrame) -> pd.DataFrame:
    own = table.rename(columns=lambda name: f"object_{name}" if name in cells else name)
    shared = pd.DataFrame({name: value for name, value in cells.items() if name != "error"}, index=own.index)
    return pd.concat([shared, own], axis=1)


def _verdict(call: _Call | None) -> dict[str, Any]:
    if call is None:
        return {"verdict": "failed", "simulated_model": None}
    verdict = call.verdict
    words = {"reasons": "; ".join(verdict.reasons), "cautions": "; ".join(verdict.cautions)}
    shares = {f"p_{name}": share for name, share in verdict.probabilities.items()}
    own = {"verdict": verdict.label or "", "probability": verdict.probability, **words}
    return own | {"simulated_model": verdict.simulated_model} | shares


def _subject_verdict(calls: list[_Call]) -> _Call | None:
    models = [call.model or {} for call in calls]
    if not calls or (len(calls) == 1 and "subject_decision" not in models[0]):
        return next(iter(calls), None)
    if not any(models):
        return _Call(Verdict())
    if len({model.get("identity") for model in models}) > 1 or "subject_decision" not in models[0]:
        return _Call(
            Verdict.of({}, ["its results are of several models, or of the first release: run the batch again"])
        )
    return _Call(SubjectDecision(**models[0]["subject_decision"]).of_all([call.verdict for call in calls]))


def _agreed(values: list[Any]) -> Any:
    """The one value of a subject's specimens; where they differ, the mean of numbers, or all the texts."""
    distinct = list(dict.fromkeys(value for value in values if value != "" and not pd.isna(value)))
    if isinstance(values[0], str):
        return "; ".join(distinct)
    return distinct[0] if len(distinct) == 1 else pd.Series(values, dtype=float).mean()
