"""Spectra in a MATLAB file: a vector for the axis, and an array with a dimension as long."""

import math
import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from gpupath.errors import Error
from gpupath.io.files import optional
from gpupath.io.spectra import axes, sites
from gpupath.io.spectra.headers import find_unit, names_axis, names_channels
from gpupath.io.spectra.layouts import read_layout
from gpupath.io.spectra.traces import MAX_VALUES, Contents, Origins, Rows, Traces
from gpupath.io.store import hdf5
from gpupath.io.tables.delimited import column_name

_LAYOUT = "MATLAB"
_UNIT = re.compile(r"(?:x_?)?units?")


def read_matlab(data: bytes, path: Path, rows: Rows | None) -> Contents:
    """One site or, with a further dimension, many. Vectors with a value for each of those become their columns."""
    everything = dict(_fields(_load(data, path), ""))
    numeric = {
        name: each.astype(float) for name, each in everything.items() if each.dtype.kind in "iuf" and each.size > 1
    }
    if len(numeric) == 1 and (only := next(iter(numeric.values()))).ndim == 2:  # a table, with its axis inside
        found = read_layout("\n".join(",".join(map(repr, row)) for row in only.tolist()), path, rows)
        return found._replace(origins=found.origins._replace(layout=f"{_LAYOUT}, {found.origins.layout}"))
    vectors = {name: each for name, each in numeric.items() if each.ndim == 1}
    named = [name for name in vectors if names_axis(_last(name))] or [name for name in vectors if _last(name) == "x"]
    even = [name for name, each in vectors.items() if axes.is_axis(each)]
    if len(candidates := named or [name for name in even if not names_channels(_last(name))]) != 1:
        raise Error(f"{path} needs one variable for the axis, named `wavelength` or `wavenumber`. {_listed(numeric)}")
    axis = numeric.pop(axis_name := candidates[0])
    stated = [str(each) for name, each in everything.items() if _UNIT.fullmatch(_last(name)) and each.dtype.kind == "U"]
    unit, source = find_unit("", *stated, _last(axis_name))
    origins = Origins(_LAYOUT, f"the variable {axis_name}", source, "")
    ex_name = next((name for name in vectors if names_channels(_last(name))), None)
    excitations = numeric.pop(ex_name) if ex_name else None

    arrays = {name: each for name, each in numeric.items() if len(axis) in each.shape}
    if arrays and all(each.ndim == 1 for each in arrays.values()):
        names = list(arrays) if len(arrays) > 1 else ["spectrum"]
        traces = Traces(list(names), axis, np.stack(list(arrays.values())), unit)
        return Contents(origins._replace(channels="the variables' names" * (len(arrays) > 1)), [traces])
    if len(arrays := {name: each for name, each in arrays.items() if each.ndim > 1}) != 1:
        raise Error(f"{path} needs one array of spectra, with a dimension of {len(axis)}. {_listed(numeric)}")
    ((name, values),) = arrays.items()
    values = _axis_last(path, name, values, len(axis), rows)
    if excitations is not None and values.shape[:-1].count(len(excitations)) == 1:
        values = np.moveaxis(values, values.shape.index(len(excitations)), -2).reshape(-1, len(excitations), len(axis))
        origins = origins._replace(channels=f"the variable {ex_name}")
        columns = _columns(everything, len(values), (axis_name, ex_name))
        return sites.alike(origins, excitations.tolist(), axis, values, unit, columns)
    if excitations is not None:
        raise Error(f"{path}: {name} needs just one dimension as long as {ex_name}. {_listed(numeric)}")
    values = values.reshape(-1, len(axis))
    return sites.series(origins, axis, values, unit, _columns(everything, len(values), (axis_name,)))


def _load(data: bytes, path: Path) -> dict[str, Any]:
    import scipy.io

    if data.startswith(b"MATLAB 7.3"):
        with hdf5.opened(path) as file:
            sizes: list[int] = []
            file.visititems(lambda _, item: sizes.append(getattr(item, "size", 0) or 0))
        _require_size(path, sum(sizes))
        return dict(optional("pymatreader", "pymatreader", path).read_mat(str(path)))
    _require_size(path, sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(BytesIO(data))))
    return dict(scipy.io.loadmat(BytesIO(data), simplify_cells=True))


def _require_size(path: Path, count: int) -> None:
    if count > MAX_VALUES:
        raise Error(f"{path} holds {count:,} values. The limit is {MAX_VALUES:,}.")


def _fields(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Every array, with those in a struct under `struct.field`."""
    if isinstance(value, dict):
        for key, item in value.items():
            if not key.startswith("__"):
                yield from _fields(item, f"{name}.{key}" if name else key)
    else:
        yield name, np.squeeze(np.array(value, object) if isinstance(value, list) else value)


def _last(name: str) -> str:
    return column_name(name.rpartition(".")[2])


def _listed(numeric: dict[str, np.ndarray]) -> str:
    shapes = [f"{name} ({' x '.join(map(str, each.shape))})" for name, each in numeric.items()]
    return f"It has: {', '.join(shapes[:12])}." if shapes else "It has no plain array: a MATLAB table needs writetable."


def _axis_last(path: Path, name: str, values: np.ndarray, points: int, rows: Rows | None) -> np.ndarray:
    if values.shape.count(points) == 1:
        return np.moveaxis(values, values.shape.index(points), -1)
    if values.ndim == 2 and rows:
        return values.T if rows == "emission" else values
    raise Error(
        f"{path}: more than one dimension of {name} is as long as the axis. For a matrix, say what its rows are with "
        "--rows (rows=): emission, excitation or spectra."
    )


def _columns(everything: dict[str, np.ndarray], count: int, used: tuple[str | None, ...]) -> dict[str, list[str]]:
    found = {name: each for name, each in everything.items() if each.shape == (count,) and name not in used}
    return {
        _last(name): [f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip() for cell in each.tolist()]
        for name, each in found.items()
    }
