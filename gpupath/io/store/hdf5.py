"""A tree of plain values, arrays and tables as an HDF5 file, and the safe opening of anyone's HDF5 file.

Each array is a dataset at its path in the tree, and each table a compound dataset. Everything else is one JSON
text, the dataset `metadata`, in which `{"$dataset": path}` stands for an array or a table. From format 2
on, each such reference has the checksum of its data as `xxh3`, and the file's attribute `xxh3` is that of the text.
"""

import io
import json
import math
import os
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from itertools import zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import quote

import h5py
import numpy as np
import pandas as pd
import xxhash

from gpupath.device import CPU, to_host
from gpupath.errors import Error
from gpupath.io.files import PathLike, parsing, require_memory
from gpupath.io.store.atomic import whole

FORMAT_VERSION = 2

_CHECKSUM = "xxh3"
_BUILT_IN_FILTERS = {*range(1, 7), h5py.h5z.FILTER_LZF}
_BEST_COMPRESSION = 1100
"""Deflate cannot shrink anything further. A dataset that claims to is mostly not in the file."""
_HARMLESS_BYTES = 2**18
"""Even the smallest file could hold this much compressed, and asking takes longer than reading it."""
_CHUNK_VALUES = 2**18
_TYPE_BYTES = 60_000
"""HDF5 describes a dataset's type in at most 64 KiB, so a wider table is stored in parts."""
_COLUMN_BYTES = 110
"""What the description of a column takes, at most, besides its name."""


def stamp(file: h5py.File, kind: str) -> None:
    """Mark a file as gpupath's: a `result`, a `model` or a `recording`."""
    file.attrs["gpupath_kind"] = kind
    file.attrs["gpupath_format"] = FORMAT_VERSION


@contextmanager
def opened(path: PathLike) -> Iterator[h5py.File]:
    """Open anyone's HDF5 file to read, refusing one that points at other files or would load a plug-in."""
    if not Path(path).is_file():
        raise Error(f"There is no file {path}.")
    with parsing(path, "HDF5"), h5py.File(path, "r", locking=False) as file:
        _refuse_outside_data(file)
        yield file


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


def require_kind(file: h5py.File, *kinds: str) -> str:
    """The file's kind, which must be one of these."""
    if (kind := kind_of(file)) in kinds:
        return str(kind)
    found = f"a {kind}" if kind else "another program's HDF5 file"
    raise Error(f"{file.filename} is {found}, not a gpupath {' or '.join(kinds)}.")


def datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """Every dataset of a file, by its path."""
    nodes: dict[str, Any] = {}
    file.visititems(nodes.__setitem__)
    return {name: node for name, node in nodes.items() if isinstance(node, h5py.Dataset)}


class _Patient(io.FileIO):
    """A file that keeps its first failure to itself. HDF5 drops one that comes as it closes, or crashes on it."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        count = len(left)
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return count

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0


@contextmanager
def created(path: Path) -> Iterator[h5py.File]:
    """A new HDF5 file to fill. If any of it could not be written, the block ends in that `OSError`."""
    with _Patient(path, "w+") as raw:
        try:
            with h5py.File(raw, "w") as file:
                yield file
        finally:
            if raw.failure:
                raise raw.failure


def write_tree(path: PathLike, kind: str, tree: Mapping[str, Any], overwrite: bool = False) -> None:
    """Write `tree`, whole or not at all."""
    with whole(path, overwrite) as draft, created(draft) as file:
        store_tree(file, kind, tree)


def store_tree(file: h5py.File, kind: str, tree: Mapping[str, Any]) -> None:
    """Put `tree` in a file that is open to write."""
    stamp(file, kind)
    text = json.dumps(_write(file, "", tree), default=os.fspath)
    file["metadata"] = text
    file.attrs[_CHECKSUM] = np.uint64(xxhash.xxh3_64_intdigest(text.encode()))


def read_tree(file: h5py.File, images: bool = True, without: Collection[str] = ()) -> dict[str, Any]:
    """What `write_tree` wrote.

    A dataset is not read, and is None, if it lies under a path in `without`, or has three axes or more and no `images`
    are wanted.
    """

    @cache
    def read(name: str, dtype: str | None, checksum: int | None) -> Any:
        dataset = file[name]
        return _read(dataset, dtype, checksum) if images or dataset.ndim < 3 else None

    def left_out(name: str) -> bool:
        return f"{name}/".startswith(tuple(f"/{each}/" for each in without))

    def resolve(node: dict[str, Any]) -> Any:
        if isinstance(node.get("$dataset"), str):
            if left_out(node["$dataset"]):
                return None
            value = read(node["$dataset"], node.get("dtype"), node.get(_CHECKSUM))
        elif isinstance(node.get("$datasets"), list):
            checksums = dict(zip_longest(node["$datasets"], node.get(_CHECKSUM, ())))
            parts = [read(name, None, checksum) for name, checksum in checksums.items()]
            value = pd.concat(parts, axis=1) if parts else pd.DataFrame()
        else:
            return node
        return value.set_index(node["index"]) if "index" in node else value

    return read_metadata(file, resolve)


def read_metadata(file: h5py.File, resolve: Callable[[dict[str, Any]], Any] | None = None) -> dict[str, Any]:
    """The tree's plain values. Each array and table is a reference, unless `resolve` puts something in its place."""
    dataset = file["metadata"]
    _check_size(dataset)
    text = dataset[()]
    if _CHECKSUM in file.attrs or file.attrs["gpupath_format"] > 1:
        _verify(dataset, xxhash.xxh3_64_intdigest(text), file.attrs[_CHECKSUM])
    return dict(json.loads(text, object_hook=resolve))


def _write(file: h5py.File, name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _write(file, f"{name}/{_link_name(str(key))}", item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_write(file, f"{name}/{index}", item) for index, item in enumerate(value)]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, pd.DataFrame):
        return _write_table(file, name, value)
    if not hasattr(value, "dtype"):
        return value
    array = to_host(value)
    if array.dtype == np.int32 and array.size >= _CHUNK_VALUES // 4:
        _write_labels(file, name, array)
        return {"$dataset": name, "dtype": "int32", _CHECKSUM: _checksum(array)}
    return {"$dataset": name, _CHECKSUM: _write_array(file, name, _storable(array))}


def _write_array(file: h5py.File, name: str, array: np.ndarray) -> int:
    file[name] = array
    return _checksum(array)


def _checksum(array: np.ndarray) -> int:
    digest = xxhash.xxh3_64(repr(array.shape).encode())
    digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.intdigest()


def _verify(dataset: h5py.Dataset, found: int, written: int) -> None:
    if found != written:
        raise Error(f"{dataset.file.filename} is damaged: {dataset.name} is no longer what was written.")


def _link_name(key: str) -> str:
    return {"": "%", ".": "%2E"}.get(key) or quote(key, safe=" ")


def _write_labels(file: h5py.File, name: str, labels: np.ndarray) -> None:
    """Deflated in the narrowest type that holds them. HDF5 would use one thread, so the chunks are made here."""
    top = labels.view(np.uint32).max()  # so a negative label is the largest of all
    dtype = np.min_scalar_type(top) if top < 2**31 else labels.dtype
    step = min(len(labels), math.ceil(_CHUNK_VALUES / (labels.size // len(labels))))
    chunks, starts = (step, *labels.shape[1:]), range(0, len(labels), step)
    compress = _compressor()

    def deflate(start: int) -> bytes:
        chunk = np.zeros(chunks, dtype)
        chunk[: len(labels) - start] = labels[start : start + step]
        return compress(chunk)

    dataset = file.create_dataset(name, labels.shape, dtype, chunks=chunks, compression="gzip", compression_opts=1)
    for start, data in zip(starts, CPU.map(deflate, starts), strict=True):
        dataset.id.write_direct_chunk((start, *[0] * (labels.ndim - 1)), data)


@cache
def _compressor() -> Callable[[np.ndarray], bytes]:
    """zlib-ng makes a smaller stream of the same format in a third of the time. Not every imagecodecs has it."""
    with suppress(ImportError):
        codecs = import_module("imagecodecs")
        if codecs.ZLIBNG.available:
            return lambda chunk: codecs.zlibng_encode(chunk, 2)
    return lambda chunk: zlib.compress(chunk.data, 1)


def _write_table(file: h5py.File, name: str, table: pd.DataFrame) -> dict[str, Any]:
    index = {"index": [str(level) for level in table.index.names]} if all(table.index.names) else {}
    parts: list[dict[str, np.ndarray]] = []
    used = _TYPE_BYTES
    for title, column in (table.reset_index() if index else table).items():
        cost = len(str(title).encode()) + _COLUMN_BYTES
        if used + cost > _TYPE_BYTES:
            parts.append({})
            used = 0
        used += cost
        parts[-1][str(title)] = _storable((column.infer_objects() if column.dtype == object else column).to_numpy())
    names = [name] if len(parts) == 1 else [f"{name}/{number}" for number in range(len(parts))]
    sums = [_write_array(file, each, _as_records(part, len(table))) for each, part in zip(names, parts, strict=True)]
    return (
        {"$dataset": name, _CHECKSUM: sums[0]} if len(parts) == 1 else {"$datasets": names, _CHECKSUM: sums}
    ) | index


def _as_records(columns: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    records = np.empty(count, [(name, column.dtype) for name, column in columns.items()])
    for rows in _cached_rows(records):
        some = records[rows]
        for name, column in columns.items():
            some[name] = column[rows]
    return records


def _cached_rows(records: np.ndarray) -> Iterator[slice]:
    """Runs of records that stay in the cache while one column after another is copied."""
    step = max(1024, 2**19 // records.itemsize)
    return (slice(start, start + step) for start in range(0, len(records), step))


def _storable(array: np.ndarray) -> np.ndarray:
    """Text as UTF-8 of a fixed length, which HDF5 copies with no conversion."""
    if array.dtype.kind not in "OUT":
        return array
    texts = np.where(pd.isna(array), "", array.astype(object)).flat
    encoded = np.array([str(text).encode(errors="replace") for text in texts], "S").reshape(array.shape)
    return encoded.view(h5py.string_dtype("utf-8", encoded.itemsize))


def _check_size(dataset: h5py.Dataset, growth: int = 1) -> None:
    declared = max(dataset.nbytes, math.prod(dataset.chunks or [0]) * dataset.dtype.itemsize)
    if declared <= _HARMLESS_BYTES:
        return
    where = f"{dataset.name} of {dataset.file.filename}"
    if declared > _BEST_COMPRESSION * dataset.file.id.get_filesize():
        raise Error(f"{where} is damaged: it declares {declared:,} bytes, far more than the file holds.")
    require_memory(growth * declared, f"Reading {where}")


def _read(dataset: h5py.Dataset, dtype: str | None, checksum: int | None) -> Any:
    if dtype not in (None, "int32"):
        raise ValueError(f"{dataset.name} has an unknown type")
    _check_size(dataset, 1 if dataset.dtype.kind in "biuf" and not dtype else 5)
    data = dataset[...].astype(dtype, copy=False) if dtype else dataset[...]
    if checksum is not None:
        _verify(dataset, _checksum(data), checksum)
    if data.dtype.names is None:
        return _decoded(data)
    columns = {name: np.empty(len(data), data.dtype[name]) for name in data.dtype.names}
    for rows in _cached_rows(data):
        some = data[rows]
        for name, column in columns.items():
            column[rows] = some[name]
    return pd.DataFrame({name: _decoded(column) for name, column in columns.items()})


def _decoded(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "OS":
        return array
    texts = [text.decode(errors="replace") for text in array.ravel().tolist()]
    return np.array(texts, dtype=str).reshape(array.shape)


def _refuse_outside_data(file: h5py.File) -> None:
    links: list[tuple[bytes, int]] = []
    file.id.links.visit(lambda name, info: links.append((name, info.type)), info=True)
    for name, kind in links:
        node = h5py.h5o.open(file.id, name) if kind == h5py.h5l.TYPE_HARD else None
        outside = node is None and kind != h5py.h5l.TYPE_SOFT
        if isinstance(node, h5py.h5d.DatasetID):
            storage = node.get_create_plist()
            outside = storage.get_layout() == h5py.h5d.VIRTUAL or storage.get_external_count()
            if unknown := {storage.get_filter(i)[0] for i in range(storage.get_nfilters())} - _BUILT_IN_FILTERS:
                raise Error(
                    f"{file.filename} needs the HDF5 plug-in for filter {min(unknown)}, and gpupath loads none. "
                    "Save it with gzip compression, or with none."
                )
        if outside:
            place = name.decode(errors="replace")
            raise Error(f"{file.filename} keeps {place!r} in another file, and gpupath follows no such link.")
