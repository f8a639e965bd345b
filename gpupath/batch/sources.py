"""The specimens of a manifest, a folder or a pattern, as rows."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from gpupath.batch.job import companion_folder
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.manifest import Row, iter_manifest

Source: TypeAlias = PathLike | Sequence[PathLike]

_MANIFESTS = (".csv", ".tsv", ".txt")
_NOT_SPECIMENS = re.compile(r"\..*|thumbs\.db|desktop\.ini|.*\.(toml|md|html|json|geojson|result\.h5)", re.IGNORECASE)


def locate(source: Source) -> Source:
    """`source`, or the manifest.csv in it if it is a folder that has one."""
    if isinstance(source, str | os.PathLike) and (manifest := Path(source, "manifest.csv")).is_file():
        return manifest
    return source


def rows_of(source: Source, facts: Collection[str], out: Path) -> Iterator[Row]:
    """A row for each specimen. In a folder, each file and each folder is one, but for `out` and for notes."""
    folder = Path()
    if not isinstance(source, str | os.PathLike):
        names = [os.fspath(path) for path in source]
    elif (path := Path(source)).is_dir():
        folder, names = path, _specimens(sorted(each.name for each in path.iterdir()), path, out)
    elif not path.exists():
        names = _specimens(sorted(glob.glob(str(path), recursive=True)), folder, out)  # noqa: PTH207
    elif path.suffix.lower() in _MANIFESTS:
        return iter_manifest(path, facts)
    else:
        names = [str(path)]
    if not names:
        raise Error(f"There are no specimens in {source}. Give a manifest, a folder, or a pattern such as '*.tif'.")
    return (Row(folder.absolute() / name, name) for name in names)


def _specimens(names: list[str], folder: Path, out: Path) -> list[str]:
    own, base = out.resolve(), folder.resolve()
    parts = {part for name in names if (part := companion_folder(Path(name)))}

    def wanted(name: Path) -> bool:
        return not (_NOT_SPECIMENS.fullmatch(name.name) or name in parts or (base / name).resolve().is_relative_to(own))

    return [name for name in names if wanted(Path(name))]
