"""The specimens of a manifest, a folder or a pattern, as rows."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from gpupath.batch.job import RealPaths
from gpupath.errors import Error
from gpupath.io.files import PathLike
from gpupath.io.manifest import SERIES_ENDINGS, SPECTRUM_NUMBER, TABLE_ENDINGS, Row, iter_manifest
from gpupath.io.spectra.reading import read_sites
from gpupath.pipeline import Pipeline
from gpupath.pipeline.rows import Grouping
from gpupath.pipeline.runs import LIVE_TABLE, STATE

Source: TypeAlias = PathLike | Sequence[PathLike]

_MANIFESTS = ("manifest.csv", "manifest.xlsx", LIVE_TABLE)
_NOT_SPECIMENS = re.compile(
    r"(?:\.|~\$).*|thumbs\.db|desktop\.ini|.*\.(toml|md|html|json|geojson|result\.h5)", re.IGNORECASE
)


def locate(source: Source) -> Source:
    """`source`, or the manifest in it, or a live run's table, if it is a folder that has one."""
    inside = [Path(source, name) for name in _MANIFESTS] if isinstance(source, str | os.PathLike) else []
    return next(filter(Path.is_file, inside), source)


def rows_of(source: Source, steps: Pipeline, out: Path, grouping: Grouping) -> Iterator[Row]:
    """A row for each specimen. In a folder, each file and each folder is one, but for `out` and for notes."""
    folder = Path()
    if not isinstance(source, str | os.PathLike):
        names = [os.fspath(path) for path in source]
    elif (path := Path(source)).is_dir():
        folder, names = path, _specimens(sorted(each.name for each in path.iterdir()), path, steps, out)
    elif not path.exists():
        names = _specimens(sorted(glob.glob(str(path), recursive=True)), folder, steps, out)  # noqa: PTH207
    elif path.suffix.lower() in TABLE_ENDINGS or _holds_many(path, steps):
        return iter_manifest(path, steps.PerSpecimen.model_fields, grouping.columns)
    else:
        names = [str(path)]
    if not names:
        raise Error(f"There are no specimens in {source}. Give a manifest, a folder, or a pattern such as '*.tif'.")
    return (Row(folder.absolute() / name, name) for name in names)


def _holds_many(path: Path, steps: Pipeline) -> bool:
    """Whether it is a map or a study of spectra, in an instrument's file or MATLAB's."""
    takes_spectra = SPECTRUM_NUMBER in steps.PerSpecimen.model_fields
    return takes_spectra and path.suffix.lower() in SERIES_ENDINGS and len(read_sites(path)) > 1


def _specimens(names: list[str], folder: Path, steps: Pipeline, out: Path) -> list[str]:
    """Without notes, the folders of this run and of others, and whatever is read along with another file."""
    own, real_paths = f"{out.resolve()}{os.sep}", RealPaths()
    parts: set[Path] = set()
    paths = [folder / name for name in names]
    for path in paths:
        with suppress(Error, OSError):  # the row fails later, with this cause
            if path not in parts and path.is_file():
                parts.update(_parts_of(path, steps))

    def wanted(path: Path) -> bool:
        is_output = f"{real_paths.of(path)}{os.sep}".startswith(own) or os.access(f"{path}/{STATE}", os.F_OK)
        return not (is_output or path in parts or _NOT_SPECIMENS.fullmatch(path.name))

    return [name for name, path in zip(names, paths, strict=True) if wanted(path)]


def _parts_of(path: Path, steps: Pipeline) -> list[Path]:
    """The rest of a file's set. Files of its own kind must name it in turn, or they are only named like it."""
    others = [each for each in steps.companions(path) if each != path]
    alike = [each for each in others if each.suffix == path.suffix]
    if alike and path not in steps.companions(alike[-1]):
        return [each for each in others if each.suffix != path.suffix]
    return others
