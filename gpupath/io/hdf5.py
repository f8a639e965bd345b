"""A tree of plain values, arrays and tables as an HDF5 file.

Each array is a dataset at its path in the tree, and each table a compound dataset. Everything else is one JSON
text, the dataset `metadata`, in which `{"$dataset": path}` stands for an array or a table.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import h5py
import numpy as np
import pandas as pd

from gpupath.device import CPU, to_host
from gpupath.errors import Error
from gpupath.io.files import PathLike, whole

FORMAT_VERSION = 1


def stamp(file: h5py.File, kind: str) -> None:
    """Mark a file as gpupath's: a `result`, a `model` or a `recording`."""
    file.attrs["gpupath_kind"] = kind
    file.attrs["gpupath_format"] = FORMAT_VERSION


@contextmanager
def opened(path: PathLike) -> Iterator[h5py.File]:
    """Open anyone's HDF5 file to read, refusing one that points at other files."""
    if not Path(path).is_file():
        raise Error(f"There is no file {path}.")
    try:
        with h5py.File(path, "r", locking=False) as file:
            _refuse_outside_data(file)
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise Error(f"{path} is damaged, or is not an HDF5 file ({error}).") from error


def kind_of(file: h5py.File) -> str | None:
    """What `stamp` wrote, or None for another program's file. A newer format is refused."""
    if "gpupath_kind" not in file.attrs:
        return None
    kind, version = str(file.attrs["gpupath_kind"]), int(file.attrs["gpupath_format"])
    if version > FORMAT_VERSION:
        raise Error(
            f"{file.filename} is a {kind} in format {version}, and this gpupath reads formats up to "
            f"{FORMAT_VERSION}. Upgrade gpupath."
        )
    return kind


def datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """Every dataset of a file, by its path."""
    nodes: dict[str, Any] = {}
    file.visititems(nodes.__setitem__)
    return {name: node for name, node in nodes.items() if isinstance(node, h5py.Dataset)}


def write_tree(path: PathLike, kind: str, tree: Mapping[str, Any], overwrite: bool = False) -> None:
    """Write `tree`, whole or not at all."""
    with whole(path, overwrite) as draft, h5py.File(draft, "w", locking=False) as file:
        stamp(file, kind)
        file["metadata"] = json.dumps(_write(file, "", tree))


def read_tree(file: h5py.File) -> dict[str, Any]:
    """What `write_tree` wrote."""

    def resolve(node: dict[str, Any]) -> Any:
        return _read(file[node["$dataset"]]) if "$dataset" in node else node

    return dict(json.loads(file["metadata"][()], object_hook=resolve))


def _write(file: h5py.File, name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _write(file, f"{name}/{quote(key, safe=' ')}", item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_write(file, f"{name}/{index}", item) for index, item in enumerate(value)]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, pd.DataFrame):
        file[name] = _as_records(value)
    elif hasattr(value, "dtype"):
        array = _storable(to_host(value))
        is_label_image = array.dtype == np.int32 and array.size > 2**16
        file.create_dataset(name, data=array, compression="lzf" if is_label_image else None)
    else:
        return value
    return {"$dataset": name}


def _storable(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "OUT":
        return array
    return np.where(pd.isna(array), "", array).astype(str).astype(h5py.string_dtype())


def _as_records(table: pd.DataFrame) -> np.ndarray:
    columns = {str(name): _storable(column.to_numpy()) for name, column in table.items()}
    records = np.empty(len(table), [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        records[name] = column
    return records


def _read(dataset: h5py.Dataset) -> Any:
    CPU.require(dataset.nbytes, f"Reading {dataset.name} of {dataset.file.filename}")
    data = dataset[...]
    if data.dtype.names is None:
        return _decoded(data)
    return pd.DataFrame({name: _decoded(data[name]) for name in data.dtype.names})


def _decoded(array: np.ndarray) -> np.ndarray:
    if array.dtype != object:
        return array
    return np.array([text.decode() for text in array.flat], dtype=str).reshape(array.shape)


def _refuse_outside_data(file: h5py.File) -> None:
    def outside(name: str, link: Any) -> str | None:
        if isinstance(link, h5py.ExternalLink):
            return name
        node = file[name] if isinstance(link, h5py.HardLink) else None
        return name if isinstance(node, h5py.Dataset) and (node.is_virtual or node.external) else None

    if name := file.visititems_links(outside):
        raise Error(f"{file.filename} keeps {name!r} in another file, and gpupath follows no such link.")
