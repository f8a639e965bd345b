"""A table of any length as CSV or Parquet, written from its parts in memory that does not grow."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import pandas as pd

from gpupath.errors import Error
from gpupath.io.store.atomic import whole
from gpupath.io.tables.delimited import inert

ENDINGS = (".csv", ".parquet")

_ROWS_AT_ONCE = 2**15
_FORMULA = r"^( *[=+\-@\t\r])"


def write_frames(parts: Iterable[pd.DataFrame], path: Path, overwrite: bool = False) -> None:
    """Write the parts one below the other, with the columns of them all. In a CSV no text is a formula."""
    import pyarrow as arrow
    from pyarrow import csv, parquet

    if (ending := path.suffix.lower()) not in ENDINGS:
        raise Error(f"A table is exported as {' or '.join(ENDINGS)}, and {path.name} is not.")
    # Only the last part settles the columns, so the others wait on the disk.
    with whole(path, overwrite) as draft, TemporaryFile(dir=draft.parent) as waiting, draft.open("wb") as file:
        sizes, empty = [], arrow.table({})
        for table in _gathered(parts):
            empty = arrow.concat_tables([empty, table.schema.empty_table()], promote_options="permissive")
            start = waiting.tell()
            with arrow.ipc.new_stream(waiting, table.schema) as stream:
                stream.write_table(table)
            sizes.append(waiting.tell() - start)
        waiting.seek(0)
        finished = _inert if ending == ".csv" else lambda table: table
        with (csv.CSVWriter if ending == ".csv" else parquet.ParquetWriter)(file, finished(empty).schema) as writer:
            for size in sizes:
                table = arrow.ipc.open_stream(waiting.read(size)).read_all()
                writer.write_table(finished(arrow.concat_tables([empty, table], promote_options="permissive")))


def _gathered(parts: Iterable[pd.DataFrame]) -> Iterator[Any]:
    import pyarrow as arrow

    held, rows = [], 0
    for part in chain(parts, [None]):
        if part is not None:
            held.append(part)
            rows += len(part)
        if held and (part is None or rows >= _ROWS_AT_ONCE):
            yield arrow.Table.from_pandas(pd.concat(held), preserve_index=False).replace_schema_metadata()
            held, rows = [], 0


def _inert(table: Any) -> Any:
    """As `tables.delimited.inert`, a column at a time."""
    import pyarrow as arrow
    from pyarrow import compute

    texts = (arrow.string(), arrow.large_string())
    columns = [
        compute.replace_substring_regex(each, _FORMULA, r"'\1") if each.type in texts else each
        for each in table.columns
    ]
    return arrow.table(columns, names=[str(inert(name)) for name in table.column_names])
