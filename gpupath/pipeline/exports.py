"""What the exports of all pipelines share."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeAlias

from gpupath.errors import Error, suggestion
from gpupath.io.tables.delimited import write_table
from gpupath.records import Result

Writer: TypeAlias = Callable[[Any, Path, str | None, bool], None]
"""Writes a part of a pipeline's result to a path, and is told whether it may overwrite."""


def chosen_part(part: str | None, parts: Collection[str]) -> str:
    """`part`, which must be one of `parts`; by default the first."""
    if part is not None and part not in parts:
        raise Error(f"This result has no part {part!r} for that format. {suggestion(part, parts)}")
    return part or next(iter(parts))


def table_as_csv(result: Result, path: Path, part: str | None, overwrite: bool) -> None:
    """Write the objects, or the table that `part` names."""
    tables = {"objects": result.objects, **result.tables}
    table = tables[chosen_part(part, tables)]
    write_table(table.reset_index(drop=not all(table.index.names)), path, overwrite)
