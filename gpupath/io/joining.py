"""Labels that come later: a table of subject, site and label, joined to the recordings that it speaks of."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.manifest import PATH_COLUMNS, locate
from gpupath.io.store.recording import SUFFIX, is_recording, read_recording
from gpupath.io.store.sources import refuse_source
from gpupath.io.tables.delimited import column_name, plain, read_table, write_table

_Key = tuple[str, str]
"""A subject and a site, without letter case or stray spaces."""


@dataclass(frozen=True, eq=False)
class Joined:
    """What `join_labels` found."""

    manifest: pd.DataFrame
    """A row for each recording that has a label: `path`, `label`, `subject`, `site` and the table's other columns."""
    unmatched_rows: dict[int, str]
    """For each line of the table that no recording has, whom it names."""
    unmatched_recordings: dict[Path, str]
    """For each recording that got no label, why."""


def join_labels(
    labels: PathLike,
    folder: PathLike,
    out: PathLike | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    by_subject: bool = False,
    overwrite: bool = False,
) -> Joined:
    """Give each recording the row of a table that has the subject and the site in its header.

    Letter case and spacing do not count. All else does, so `7` is not `007`; such a near miss is pointed out.

    Args:
        labels: a CSV or a workbook with `subject`, `site`, `label` and any other columns.
        folder: is searched for recordings, with its subfolders.
        out: the manifest to write, as CSV. Its paths are relative to it. It is not written if nothing matched.
        columns: the table's own names for `subject`, `site` and `label`.
        by_subject: give a row to every recording of its subject, whatever the site.
        overwrite: replace `out` if it exists.

    Example:
        >>> joined = join_labels("histology.xlsx", "runs", "manifest.csv")  # doctest: +SKIP
        >>> joined.unmatched_rows  # doctest: +SKIP
        {5: "subject '012', site 'B'"}
    """
    if out is not None and Path(out).suffix.lower() != ".csv":
        raise Error(f"{out} must end in .csv, as the manifest is written as CSV.")
    table = _read_labels(labels, columns or {})
    recordings, unmatched = _read_recordings(Path(folder))
    if "site" not in table and not by_subject:
        _require_one_site_each(labels, recordings)
    has_sites = "site" in table and not by_subject

    def key_of(subject: str, site: str) -> _Key:
        return plain(subject), plain(site) if has_sites else ""

    rows = _by_key(labels, table, [key_of(row["subject"], row.get("site", "")) for _, row in table.iterrows()])
    near = {_loosely(key): line for key, (line, _) in rows.items()}
    home, found, used = Path(out or "manifest.csv").absolute().parent, [], set()
    for path, (subject, site) in recordings.items():
        used.add(key := key_of(subject, site))
        line, cells = rows.get(key, (0, {}))
        if cells.get("label"):
            files = {name: locate(Path(labels).parent, cells[name]) for name in PATH_COLUMNS if cells.get(name)}
            paths = {name: _relative(file, home) for name, file in {"path": path, **files}.items()}
            found.append(cells | paths | {"subject": subject, "site": site})
        elif line:
            unmatched[path] = f"{_named(subject, site)} has no label on line {line}"
        else:
            hint = f" (line {near[_loosely(key)]} is spelt nearly so)" if _loosely(key) in near else ""
            unmatched[path] = f"{_named(subject, site)} is not in the table{hint}"
    manifest = pd.DataFrame(found, columns=list(dict.fromkeys(["path", "label", "subject", "site", *table])))
    if out is not None and found:
        refuse_source(out, [labels])
        write_table(manifest, out, overwrite)
    left = {line: _named(row["subject"], row.get("site", "")) for key, (line, row) in rows.items() if key not in used}
    return Joined(manifest, left, dict(sorted(unmatched.items())))


def _read_labels(path: PathLike, columns: Mapping[str, str]) -> pd.DataFrame:
    """The table, with the usual names for its columns."""
    renamed = {column_name(own): usual for usual, own in columns.items() if column_name(own) != usual}
    required = [*renamed, *(name for name in ("subject", "label") if name not in renamed.values())]
    table = read_table(path, required, ["site"] * ("site" not in renamed.values()))
    return table.rename(columns={usual: f"other_{usual}" for usual in [*renamed.values(), "path"]} | renamed)


def _read_recordings(folder: Path) -> tuple[dict[Path, tuple[str, str]], dict[Path, str]]:
    """The subject and the site of each recording; and for those that have no subject, why."""
    paths = sorted(path for path in folder.rglob("*") if is_recording(path) and not path.name.startswith("."))
    if not paths:
        raise Error(f"There are no recordings (*{SUFFIX}) in {folder}. Give the folder that a live run wrote.")
    named, unnamed = {}, {}
    for path in paths:
        try:
            header = read_recording(path).header
        except Error as error:
            unnamed[path] = str(error).removeprefix(f"{path} ").rstrip(".")
            continue
        if header.subject:
            named[path] = header.subject, header.site or ""
        else:
            unnamed[path] = "was recorded with no subject"
    return named, unnamed


def _require_one_site_each(labels: PathLike, recordings: Mapping[Path, tuple[str, str]]) -> None:
    sites: dict[str, str] = {}
    for subject, site in recordings.values():
        if sites.setdefault(plain(subject), plain(site)) != plain(site):
            raise Error(
                f"{labels} has no column `site`, and the subject {subject!r} was recorded at several. Name the column "
                "with --site-column; or, if a label holds for all of its subject's sites, give --by-subject."
            )


def _by_key(labels: PathLike, table: pd.DataFrame, keys: list[_Key]) -> dict[_Key, tuple[int, dict[str, str]]]:
    """The line and the cells of each row. One that is given twice counts once; two that differ are an error."""
    rows: dict[_Key, tuple[int, dict[str, str]]] = {}
    for key, line, values in zip(keys, table.index, table.to_numpy().tolist(), strict=True):
        cells = dict(zip(table.columns, values, strict=True))
        if not (cells["subject"] or cells["label"]):
            continue  # units, or a note
        if not cells["subject"]:
            raise Error(f"{labels}, line {line}: the subject is empty.")
        first, earlier = rows.setdefault(key, (line, cells))
        if differing := [name for name in cells if name != "site" and plain(cells[name]) != plain(earlier[name])]:
            raise Error(
                f"{labels}, lines {first} and {line} are both for {_named(cells['subject'], key[1])}, and differ in "
                f"{differing[0]}. Keep one."
            )
    return rows


def _loosely(key: _Key) -> tuple[str, ...]:
    """Without punctuation, and without the leading zeros that a spreadsheet drops."""
    return tuple(re.sub(r"(?<!\d)0+(?=\d)|[\W_]", "", part) for part in key)


def _named(subject: str, site: str) -> str:
    return f"subject {subject!r}" + f", site {site!r}" * bool(site)


def _relative(path: Path, home: Path) -> str:
    try:
        return Path(os.path.relpath(path.resolve(), home.resolve())).as_posix()
    except ValueError:  # on another drive
        return path.resolve().as_posix()
