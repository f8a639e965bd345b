"""Where labels are kept: a folder that is also a study, with a manifest that `train` reads."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from filelock import FileLock

from gpupath import pipeline
from gpupath.errors import Error
from gpupath.io.files import parsing, read_text
from gpupath.io.manifest import as_cell
from gpupath.io.store.atomic import check_writable, numbered_names, whole
from gpupath.io.tables.delimited import read_table, write_table
from gpupath.records import Result

_LISTED = ".listed.json"
"""The cells that each specimen's last result gave the manifest. They tell its facts from what was entered by hand."""


class LabelFiles:
    """One specimen's files in the folder. Their names hold its checksum, so no other specimen's can be taken for them.

    `endings` gives each file's ending, by the manifest's column for it. Nothing is written before the first label.
    """

    def __init__(self, result: Result, folder: Path, endings: Mapping[str, str]) -> None:
        source, checksum = result.provenance["input"], result.checksum
        if not checksum:
            raise Error("The result was made from pixels that never left the GPU. Save them, and analyze that file.")
        self.manifest = check_writable(folder.absolute() / "manifest.csv", overwrite=True)
        self._result = result
        key, name = f"-{checksum[:12]}", Path(source or "array").name.partition(".")[0].lstrip(" =+-@") or "specimen"
        earlier = min(folder.glob(f"*{key}{endings['annotations']}"), default=None)
        name = earlier.name.rpartition(key)[0] if earlier else name
        self.paths = {column: self.manifest.with_name(name + key + ending) for column, ending in endings.items()}
        self._stamps = self._stamp()
        self._listed = False
        self._settings_text = "".join(f"{name} = {json.dumps(value)}\n" for name, value in result.settings.items())

    @property
    def settings(self) -> Path:
        """The file with the result's settings, for `train --settings`. Other settings get another file."""
        paths = numbered_names(self.manifest.with_name("settings.toml"))
        return next(path for path in paths if not path.exists() or read_text(path) == self._settings_text)

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Put around the writing of `paths`. Refuses to replace what another window or program has written."""
        self.manifest.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.manifest.with_name(".lock")):
            if self._stamp() != self._stamps:
                raise Error(
                    f"Another window or program has changed {self.paths['annotations']} or its label image, so this "
                    "label was not saved. Open the result again."
                )
            if not self._listed:
                self._list()
            try:
                yield
            finally:
                self._stamps = self._stamp()

    def _stamp(self) -> list[tuple[int, int, int] | None]:
        found = [path.stat() if path.exists() else None for path in self.paths.values()]
        return [each and (each.st_ino, each.st_mtime_ns, each.st_size) for each in found]

    def _list(self) -> None:
        """Give the specimen a row in the manifest with this result's path and facts, and keep what else is there."""
        result, settings = self._result, self.settings
        if not settings.exists():
            with whole(settings) as draft:
                draft.write_text(self._settings_text, encoding="utf-8")
        if result.provenance["input"]:
            self._enter(self._cells())
        self._listed = True

    def _cells(self) -> dict[str, str]:
        known = pipeline.get(self._result.pipeline).PerSpecimen.model_construct().model_dump(mode="json")
        facts = {name: value for name, value in self._result.facts.items() if known.get(name, value) != value}
        files = {column: path.name for column, path in self.paths.items()}
        row = {"path": self._result.provenance["input"], "subject": "", **facts, **files}
        return {column: as_cell(cell) for column, cell in row.items()}

    def _enter(self, cells: dict[str, str]) -> None:
        """A row that is there takes the cells in which this result differs from the one that was labelled before."""
        table = read_table(self.manifest, ["path"]) if self.manifest.exists() else pd.DataFrame()
        record, key = self.manifest.with_name(_LISTED), cells["annotations"]
        with parsing(record, "JSON"):
            listed = dict(json.loads(read_text(record))) if record.exists() else {}
        if key not in list(table.get("annotations", ())):
            table = pd.concat([table, pd.DataFrame([cells])])
        else:
            before = listed.get(key, {})
            changed = [column for column in before | cells if before.get(column, "") != cells.get(column, "")]
            if not changed or not Path(cells["path"]).exists():  # the row may have followed the file to a new place
                return
            for column in changed:
                table.loc[table["annotations"] == key, column] = cells.get(column, "")
        write_table(table, self.manifest, overwrite=True)
        with whole(record, overwrite=True) as draft:
            draft.write_text(json.dumps(listed | {key: cells}), encoding="utf-8")
